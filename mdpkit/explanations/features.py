"""The terms that a model offers for a rule: its variables, their sums, and the spec's own."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, pieces
from mdpkit.base.errors import SpecError
from mdpkit.base.names import Names
from mdpkit.explanations.names import Naming, in_quotes
from mdpkit.explanations.terms import Kind, Points, Term, combination, kind_of_numbers
from mdpkit.expressions.finder import Finder
from mdpkit.expressions.parser import is_name
from mdpkit.expressions.tree import TIME, Node
from mdpkit.expressions.values import Categorical, Lists, Value, numbers
from mdpkit.model.domains import RangeDomain, item_names
from mdpkit.model.states import ObjectStates, VariableStates
from mdpkit.statespace.policies import STATE, as_integers
from mdpkit.statespace.vocabulary import Vocabulary

SLANTED = 3.0
"""The complexity of a line such as `x - 2 * y`. It is for tests, and not for formulas."""
_MOST_PHRASES = 16
_LONGEST_PHRASE = 40
_CHARACTERS_PER_COMPLEXITY = 12
_MOST_FOR_ALL_SIGNS = 4
"""Up to this many variables, every sum of them with signs is offered. That gives 36 terms."""
_MOST_FOR_PAIRS = 7
_MOST_FOR_SLOPES = 3


def terms_of(naming: Naming) -> list[Term]:
    """Every term that a rule for this model may use, the simplest first."""
    states = naming.mdp.states
    if isinstance(states, VariableStates):
        own = [_variable(name, states, naming) for name in states.variables]
    else:
        own = _parts_of_states(naming) or [state_term(naming)]
    amounts = [term for term in own if term.is_amount]
    times = [time_term(naming)] if naming.has_time else []
    terms = [*own, *times, *_phrases(naming)]
    if isinstance(states, VariableStates) and naming.has_functions:
        terms += _of_arrays(states, {term.text: term for term in own}, naming)
    terms += _sums(amounts)
    if len(axes := [*amounts, *times]) <= _MOST_FOR_SLOPES:
        terms += _slanted(axes)
    return list(dict.fromkeys(sorted(terms, key=lambda term: term.complexity)))


def time_term(naming: Naming) -> Term:
    """The number of decisions already made."""
    ends = 0, (naming.mdp.horizon or 1) - 1
    return Term("time", lambda points: points.times, uses_time=True, ends=ends)


def state_term(naming: Naming) -> Term:
    """For states without variables, the name: a number if all are integers, and else a label."""
    states = naming.mdp.states
    names = states.names_at(np.arange(len(states)))
    if (integers := as_integers(names)) is not None:
        return _by_state(STATE, np.array(integers), "whole")
    return Term(STATE, lambda points: points.states, "label", labels=list(map(in_quotes, names)))


def _by_state(text: str, values: Array, kind: Kind) -> Term:
    return Term(text, lambda points: values[points.states], kind, ends=_ends(values))


def _ends(values: Array) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _variable(name: str, states: VariableStates, naming: Naming) -> Term:
    domain = states.space.domains[name]
    if isinstance(domain, RangeDomain):
        low, step = domain.low, domain.step
        ends = low, low + step * (domain.size - 1)
        return Term(name, lambda points: low + step * points.indices[name], ends=ends)
    kind = _kind_of(domain.items)
    if kind == "label":
        labels = list(map(naming.value, domain.items))
        return Term(name, lambda points: points.indices[name], kind, labels=labels)
    values = np.array(domain.items, float)
    return Term(name, lambda points: values[points.indices[name]], kind, ends=_ends(values))


def _kind_of(items: Sequence[Any]) -> Kind:
    if all(isinstance(item, bool | np.bool_) for item in items):
        return "truth"
    if all(isinstance(item, int | float | np.number) for item in items):
        return kind_of_numbers(items)
    return "label"


def _parts_of_states(naming: Naming) -> list[Term]:
    """If the states are Python tuples of one length, each position is as good as a variable."""
    states = naming.mdp.states
    items: list[Any] = list(states) if isinstance(states, ObjectStates) else []
    if not all(isinstance(item, tuple) for item in items) or len(set(map(len, items))) != 1:
        return []
    names = getattr(items[0], "_fields", None) or item_names(STATE, len(items[0]))
    terms = []
    for name, column in zip(names, zip(*items, strict=True), strict=True):
        kind = _kind_of(column)
        if kind != "label":
            terms.append(_by_state(name, np.array(column, float), kind))
            continue
        known = Names(list(dict.fromkeys(column)))
        codes = _by_state(name, np.array(known.indices_of(column)), kind)
        terms.append(Term(name, codes.compute, kind, labels=list(map(in_quotes, known.names))))
    return terms


def _sums(terms: Sequence[Term]) -> Iterator[Term]:
    """Sums and differences of the variables. The more there are, the fewer kinds are tried."""
    longest = len(terms) if len(terms) <= _MOST_FOR_ALL_SIGNS else 2
    for length in range(2, longest + 1 if len(terms) <= _MOST_FOR_PAIRS else 0):
        for chosen in combinations(terms, length):
            for signs in product((1, -1), repeat=length - 1):
                yield combination(tuple(zip((1, *signs), chosen, strict=True)))
    if longest < len(terms) <= 2 * _MOST_FOR_PAIRS:
        yield combination(tuple((1, term) for term in terms))


def _slanted(axes: Sequence[Term]) -> Iterator[Term]:
    """Lines such as `x - 2 * y` near the diagonals of each plane, which switching curves follow."""

    def span(term: Term) -> float:
        return term.ends[1] - term.ends[0]

    for wide, narrow in combinations(sorted(filter(span, axes), key=span, reverse=True), 2):
        for share, sign in product((0.25, 0.5, 1, 2), (1, -1)):
            slope = share * span(wide) / span(narrow)
            sizes = (1, round(slope)) if slope >= 1 else (round(1 / slope), 1)
            first, second = (float(f"{size:.1g}") for size in sizes)
            if max(first, second) > 1 or wide.uses_time or narrow.uses_time:
                line = combination(((first, wide), (sign * second, narrow)))
                yield replace(line, complexity=SLANTED)


def _of_arrays(states: VariableStates, own: dict[str, Term], naming: Naming) -> Iterator[Term]:
    """What sums up each array, and the sum of all amounts, such as an inventory position."""
    totals = []
    for name, size in states.space.shapes.items():
        items = [own[each] for each in item_names(name, size)]
        if not items or any(item.kind == "label" for item in items):
            continue
        if len(items) == 1:
            totals += items
            continue
        summaries = list(_summaries(name, items, naming.local("i")))
        totals.append(summaries[0])
        yield from summaries
    if any(total.text not in own for total in totals):
        yield from _sums([total for total in totals if total.kind != "truth"])


def _summaries(name: str, items: list[Term], i: str) -> Iterator[Term]:
    """The sum, the extremes and their places. The sum comes first."""

    def reduced(text: str, reduce: Any, kind: Kind, complexity: float) -> Term:
        def compute(points: Points) -> Array:
            return np.asarray(reduce(np.array([points[item] for item in items]), axis=0))

        return Term(text, compute, kind, complexity)

    def places(extreme: str, first_place: Any) -> Iterator[Term]:
        def last_place(values: Array, axis: int) -> Array:
            return np.asarray(len(items) - 1 - first_place(values[::-1], axis))

        matches = f"{i} for {i} in range({len(items)}) if {name}[{i}] == {extreme}({name})"
        if are_truths:
            wanted = f"{name}[{i}]" if extreme == "max" else f"not {name}[{i}]"
            matches = f"{i} for {i} in range({len(items)}) if {wanted}"
        for end, place, default in (("min", first_place, 0), ("max", last_place, len(items) - 1)):
            text = f"{end}(({matches}), default={default})" if are_truths else f"{end}({matches})"
            yield replace(reduced(text, place, "place", 1.0), ends=(0, len(items) - 1))

    are_truths = all(item.kind == "truth" for item in items)
    kind: Kind = "real" if any(item.kind == "real" for item in items) else "whole"
    yield reduced(f"sum({name})", np.sum, kind, 0.5)
    for extreme, value, place in (("max", np.max, np.argmax), ("min", np.min, np.argmin)):
        yield reduced(f"{extreme}({name})", value, kind, 0.5)
        yield from places(extreme, place)


def _phrases(naming: Naming) -> list[Term]:
    """The spec's `let`s and the short parts of its steps, if they have a value in every state."""
    vocabulary = naming.vocabulary
    if vocabulary is None:
        return []
    terms: list[Term] = []
    for text, node in vocabulary.phrases().items():
        is_usable = naming.has_time or TIME not in node.uses
        if is_usable and len(text) <= _LONGEST_PHRASE and len(terms) < _MOST_PHRASES:
            with suppress(SpecError):
                terms += _phrase(text, node, vocabulary, naming)
    return terms


def _phrase(text: str, node: Node, vocabulary: Vocabulary, naming: Naming) -> list[Term]:
    """The term, or none if its values are arrays or tables."""

    def evaluate(points: Points) -> Value:
        return vocabulary.values(node, points.keys, points.times)

    labels: dict[Any, None] = {}
    kinds: set[Kind] = set()
    for value in map(evaluate, _wherever_it_differs(node, naming)):
        if isinstance(value, Lists):
            return []
        if isinstance(value, Categorical):
            items = [value.categories.items[code] for code in np.unique(value.codes).tolist()]
            if not all(isinstance(item, str | int | float) for item in items):
                return []
            labels |= dict.fromkeys(items)
            kinds.add(_kind_of(items))
        else:
            plain = numbers(value)
            kinds.add("truth" if plain.dtype == bool else kind_of_numbers(plain))
    complexity = 0.25 if is_name(text) else 0.5 + len(text) / _CHARACTERS_PER_COMPLEXITY
    is_compound = node.kind == "comparison" and not is_name(text)
    widest: tuple[Kind, ...] = ("label", "real", "whole", "truth")
    kind = next(each for each in widest if each in kinds)
    term = Term(
        text, lambda at: numbers(evaluate(at)), kind, complexity, (), is_compound, TIME in node.uses
    )
    if kind == "label":
        finder, written = Finder(list(labels)), list(map(naming.value, labels))
        return [replace(term, compute=lambda at: finder.find(evaluate(at)), labels=written)]
    return [term]


def _wherever_it_differs(node: Node, naming: Naming) -> Iterator[Points]:
    """Every state that is not terminal at every time, but for what the phrase does not read."""
    mdp = naming.mdp
    states = np.flatnonzero(~mdp.terminal)[: 1 if node.uses == {TIME} else None]
    n_times = mdp.horizon if TIME in node.uses and mdp.horizon else 1
    count = len(states) * n_times
    for piece in pieces(count):
        times, positions = np.divmod(np.arange(piece.start, min(piece.stop, count)), len(states))
        yield Points(mdp.states, states[positions], times)
