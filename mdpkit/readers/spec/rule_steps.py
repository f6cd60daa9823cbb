"""Resolving one step of a rule-form spec: an action, an event, or a table under `[[then]]`."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.errors import KeyLocation, Problems, input_error
from mdpkit.expressions.build import constant
from mdpkit.expressions.finder import Finder
from mdpkit.expressions.parser import Written
from mdpkit.expressions.scope import Scope, check_name
from mdpkit.expressions.tree import Node
from mdpkit.expressions.unrolling.comprehensions import values_of
from mdpkit.expressions.values import column
from mdpkit.model.domains import Domain, Shapes, item_names
from mdpkit.readers.spec import header, schema, schema_values
from mdpkit.readers.spec.assignments import Assignments
from mdpkit.readers.spec.domains import (
    Bounds,
    define_shape,
    fixed_range,
    labels_of,
    range_bounds,
    written_values,
)
from mdpkit.readers.spec.rule_observations import Observer
from mdpkit.statespace.rules.ir import DURATION, Branch, Choice, Step

_TERMS_PER_REPEAT = 100
"""Each repeat of a step or an outcome counts against `max_terms` as this many more terms."""


@dataclass(frozen=True)
class ExpressionReader:
    """Resolves the expressions of one scope, noting each mistake in `problems` and going on.

    `shapes` and `labels` are those of the model's variables.
    """

    scope: Scope
    shapes: Shapes
    labels: Mapping[str, Mapping[str, int]]
    problems: Problems
    observer: Observer

    @property
    def assignments(self) -> Assignments:
        """What resolves a table such as `next` or `initial`."""
        return Assignments(self.scope, self.shapes, self.labels, self.problems)

    def optional(
        self, written: object, site: KeyLocation, *, after_step: bool = False
    ) -> Node | None:
        """Return an expression's tree, or None if it is absent or wrong."""
        if isinstance(written, Written):
            with self.problems.gathering():
                return self.scope.resolve(written, site, after_step=after_step)
        return None

    def observed(self, keys: schema.Effects, site: KeyLocation) -> dict[str, Node]:
        """Return the terms of the payoff that stand for a table's `observe`, by name."""
        return self.observer.terms(keys.observe, site / "observe", self.scope, self.problems)

    def repeated(self, repeats: schema.Repeats, site: KeyLocation) -> Iterator[ExpressionReader]:
        """Yield a reader for each combination of the values under `for`, in order."""
        if not repeats:
            yield self
            return
        (name, written), *later = repeats.items()
        values: list[Node] = []
        with self.problems.gathering():
            check_name(name, site / name)
            if isinstance(written, list):
                array = constant(written, site / name)
            else:
                array = self.scope.resolve(written, site / name)
            values += values_of(array)
        self.scope.allowance.spend(_TERMS_PER_REPEAT * len(values), site / name)
        for value in values:
            inner = replace(self, scope=self.scope.inner({name: value}))
            yield from inner.repeated(dict(later), site)


class StepReader:
    """Resolves one step, in a scope of its own inside that of `outer`."""

    def __init__(
        self, name: str, keys: schema.Step, site: KeyLocation, outer: ExpressionReader
    ) -> None:
        self._name = name
        self._keys = keys
        self._site = site
        self._choose = keys.choose if isinstance(keys, schema.Action) else {}
        self._scope = outer.scope.inner()
        self._problems = outer.problems
        self._expressions = replace(outer, scope=self._scope)
        self._shapes: dict[str, int | None] = {}
        self._fixed: dict[str, Choice] = {}  # The choices that are listed, whose labels come early.

    def read(self) -> Step:
        """Return the step. If any problem was noted, it is incomplete and must not be run."""
        self._define_names()
        draws = self._draws()
        header.check_lets(self._keys.let, self._scope, self._problems)
        choices = self._choices(draws)
        guards, choice_guards = self._guards(choices, draws)
        updates = self._expressions.assignments.resolve(self._keys.next, self._site / "next")
        payoffs = _payoffs(self._keys, self._site, self._expressions)
        sure_payoff = None
        if payoffs and payoffs[0].uses.isdisjoint(draws) and not payoffs[0].uses_next_state:
            sure_payoff = payoffs.pop()
        payoffs += _measures(self._keys, self._site, self._expressions)
        note = self._scope.note
        return Step(
            name=f"{self._name} ({note})" if note else self._name,
            site=self._site,
            guards=guards,
            choices=choices,
            choice_shapes=self._shapes,
            choice_guards=choice_guards,
            draws=draws,
            branches=self._branches(updates, payoffs),
            sure_payoff=sure_payoff,
        )

    def rate(self, written: Written) -> Node | None:
        """After `read`, return the rate of an event, or None if it is wrong."""
        site = self._site / "rate"
        rate = self._expressions.optional(written, site)
        if rate is not None and (drawn := rate.uses.intersection(self._scope.draws)):
            remedy = "Nothing is drawn until the event fires."
            self._problems.add(f"a rate cannot use the draw {min(drawn)}", site, remedy)
        return rate

    def while_in_force(
        self, outer: ExpressionReader, hidden: Container[str] = ()
    ) -> ExpressionReader:
        """After `read`, return a reader that sees this action's choices, and most of its `let`s.

        It does not see those that are `hidden`, or that read what only the action's own step has.
        """
        scope = outer.scope.inner()
        for name, meaning in self._scope.meanings.maps[0].items():
            node = meaning.node if meaning.role == "let" else None
            is_of_step = node and (node.uses_next_state or node.uses & self._scope.draws.keys())
            is_definition = meaning.role in ("let", "function") and name not in hidden
            if meaning.role == "choice" or (is_definition and not is_of_step):
                scope.meanings[name] = meaning
        return replace(outer, scope=scope)

    def remarks(self) -> list[str]:
        """Return a remark on each of the step's own names that `read` found no use of."""
        return [
            f"the {role} {unused} of {self._name} is never used"
            for role in ("let", "draw", "choice")
            for unused in self._scope.unused(role)
        ]

    def _define_names(self) -> None:
        for name, domain in self._choose.items():
            with self._problems.gathering():
                self._scope.define(name, "choice", self._site / "choose" / name, labels_of(domain))
        for name, written in self._keys.draw.items():
            with self._problems.gathering():
                self._scope.define(name, "draw", self._site / "draw" / name, written)
        header.define_lets(self._keys.let, self._site / "let", self._scope, self._problems)
        for name, domain in self._choose.items():
            site = self._site / "choose" / name
            with self._problems.gathering():
                self._shapes[name] = define_shape(name, domain, site, self._scope)
                if not isinstance(domain, schema_values.Range):
                    values = (
                        written_values(name, domain, site, self._scope) if domain != [] else None
                    )
                    self._fixed[name] = _listed_choice(name, values, site)

    def _choices(self, draws: Mapping[str, Node]) -> tuple[Choice, ...]:
        """Return the choices. A range cannot read the names that have no value yet."""
        names = {name: item_names(name, size) for name, size in self._shapes.items()}
        undecided = {*draws, *(each for items in names.values() for each in items)}
        choices: list[Choice] = []
        for name, items in names.items():
            domain = self._choose[name]
            site = self._site / "choose" / name
            with self._problems.gathering():
                if not isinstance(domain, list) and domain.between is not None:
                    raise input_error("only a variable has `between`", (site / "between").key)
                if isinstance(domain, schema_values.Range):
                    ranges = range_bounds(domain, self._shapes[name], site, self._scope)
                    by_range = {
                        each: self._range_choice(name, each, undecided)
                        for each in dict.fromkeys(ranges)
                    }
                    choices += [
                        replace(by_range[each], name=item)
                        for each, item in zip(ranges, items, strict=True)
                    ]
                elif name in self._fixed:
                    choices += [replace(self._fixed[name], name=item) for item in items]
            undecided.difference_update(items)
        return tuple(choices)

    def _range_choice(self, name: str, bounds: Bounds, undecided: set[str]) -> Choice:
        site = self._site / "choose" / name
        for bound in bounds.nodes:
            too_early = bound.uses & undecided
            if too_early:
                message = f"the range of {name} cannot depend on {min(too_early)}"
                remedy = "It can use the state and the choices before it."
                raise input_error(message, bound.site, remedy)
        if bounds.spacing != "integer step" and not any(bound.uses for bound in bounds.nodes):
            return _listed_choice(name, fixed_range(bounds, site, self._scope), site)
        return Choice(name, site, bounds=bounds.nodes, spacing=bounds.spacing)

    def _guards(
        self, choices: tuple[Choice, ...], draws: Mapping[str, Node]
    ) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        """Return the conjuncts of `when` before the first that reads a choice, and the rest."""
        site = self._site / "when"
        when = self._expressions.optional(self._keys.when, site)
        if when is None:
            return (), ()
        drawn = when.uses.intersection(draws)
        if drawn:
            remedy = "It is tested before anything is drawn. Use `a if condition else b` in `next`."
            self._problems.add(f"`when` cannot use the draw {min(drawn)}", site, remedy)
        chosen = {choice.name for choice in choices}
        conjuncts = when.operands if when.kind == "and" else (when,)
        for position, conjunct in enumerate(conjuncts):
            if not conjunct.uses.isdisjoint(chosen):
                return conjuncts[:position], conjuncts[position:]
        return conjuncts, ()

    def _draws(self) -> dict[str, Node]:
        """Return the single draws, each after those that it reads."""
        for name in self._keys.draw:
            with self._problems.gathering():
                meaning = self._scope.meanings.get(name)
                if meaning is not None and meaning.role == "draw":
                    self._scope.resolve_let(name)
        # Finding the structure takes time in proportion to the square of their number.
        self._scope.allowance.spend(len(self._scope.draws) ** 2 // 2, self._site / "draw")
        # A draw is resolved only after those that it reads, so they are in order already.
        return self._scope.draws

    def _branches(self, updates: dict[str, Node], payoffs: list[Node]) -> tuple[Branch, ...]:
        """Return a branch for each outcome, each with the step's own updates and payoffs too."""
        observed = self._expressions.observed(self._keys, self._site)
        if self._keys.outcomes is None:
            return (Branch(None, updates, (*payoffs, *observed.values())),)
        branches = []
        for position, outcome in enumerate(self._keys.outcomes):
            site = self._site / "outcomes" / position
            for reader in self._expressions.repeated(outcome.repeats, site / "for"):
                probability = reader.optional(outcome.probability, site / "probability")
                own_updates = reader.assignments.resolve(outcome.next, site / "next", updates)
                own_payoffs = _payoffs(outcome, site, reader) + _measures(outcome, site, reader)
                own_payoffs += (observed | reader.observed(outcome, site)).values()
                branches.append(Branch(probability, own_updates, (*payoffs, *own_payoffs)))
        if not branches:
            message = "outcomes is empty, so its probabilities sum to 0"
            self._problems.add(message, self._site / "outcomes")
        return tuple(branches)


def _listed_choice(name: str, domain: Domain | None, site: KeyLocation) -> Choice:
    """Return a choice among the values of a domain, or for None, among none."""
    items = domain.items_at(np.arange(domain.size)) if domain else []
    return Choice(name, site, Finder(items), column(items))


def _payoffs(keys: schema.Payoff, site: KeyLocation, reader: ExpressionReader) -> list[Node]:
    """Return a list of the table's reward or cost, which is empty if it has neither."""
    key = "reward" if keys.cost is None else "cost"
    node = reader.optional(getattr(keys, key), site / key, after_step=True)
    return [node] if node else []


def _measures(keys: schema.Payoff, site: KeyLocation, reader: ExpressionReader) -> list[Node]:
    """Return what the table adds to each of its measures, and to the duration."""
    accounts = {
        name: (written, site / "measures" / name) for name, written in keys.measures.items()
    }
    if keys.duration is not None:
        accounts[DURATION] = keys.duration, site / "duration"
    return [
        Node("measure", node.site, (node,), name)
        for name, (written, own_site) in accounts.items()
        if (node := reader.optional(written, own_site, after_step=True))
    ]
