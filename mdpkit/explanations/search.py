"""Local search among rules, by their costs on a sample: growing, polishing and pruning."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.explanations.conditions import as_equality
from mdpkit.explanations.families import Family
from mdpkit.explanations.fitting import Fitter
from mdpkit.explanations.formulas import Action, Computed
from mdpkit.explanations.names import Naming
from mdpkit.explanations.prices import excess_of, priced
from mdpkit.explanations.rules import Case, Rule
from mdpkit.explanations.sample import Sample
from mdpkit.explanations.splits import Split, Splitter
from mdpkit.explanations.terms import Term

_N_OPTIONS = 5
"""How many actions of each kind are tried on each side of a split."""
_LONGEST_CONDITION = 4


class Search:
    """The moves from one rule to another.

    `breadth` is how many of each kind are tried. With `is_plain`, no new part has any excess.
    """

    def __init__(
        self,
        sample: Sample,
        terms: Sequence[Term],
        families: Sequence[Family],
        naming: Naming,
        breadth: int,
        *,
        is_plain: bool,
    ) -> None:
        if is_plain:
            terms = [term for term in terms if not excess_of(term.complexity)]
        self.sample = sample
        self._breadth = breadth
        self._splitter = Splitter(terms, sample)
        self._fitter = Fitter(sample, self._splitter, terms, families, naming, is_plain=is_plain)
        self._everywhere = np.arange(len(sample.points))
        self._splits: dict[int, list[Split]] = {}
        self._best_actions: dict[tuple[Action | None, int], Action] = {}

    def score(self, rule: Rule) -> float:
        """The rule's cost, with the price of its complexity."""
        return self.sample.score(self.sample.cost(rule), rule)

    def simplest(self) -> Rule:
        """The best rule that has one case."""
        return Rule((Case((), self._best_action(self._everywhere, None)),))

    # Growing

    def grown(self, rule: Rule) -> list[Rule]:
        """Better rules with a test or a case more. Those that gain most for their length lead."""
        sample = self.sample
        cost = sample.cost(rule)

        def merit(longer: Rule) -> float:
            added = longer.length - rule.length + 0.1 * (longer.complexity - rule.complexity)
            return (cost - sample.cost(longer)) / max(added, 0.5)

        candidates = sorted(dict.fromkeys(self._longer(rule)), key=merit, reverse=True)
        spared = rule.cases if len(rule.cases) >= 2 * self._breadth else ()
        best = [self.polished(each, spared) for each in candidates[: self._breadth]]
        # Polishing may give up all of the gain for the sake of plainer parts.
        for rules in (best, candidates[:1]):
            if better := [each for each in rules if sample.cost(each) < cost - sample.negligible]:
                return sorted(dict.fromkeys(better), key=merit, reverse=True)
        return []

    def _longer(self, rule: Rule) -> Iterator[Rule]:
        costs = self.sample.costs_from(rule)
        rows = [self.sample.rows_of(rule, position) for position in range(len(rule.cases))]
        dearest = np.argsort([-costs[each].sum() for each in rows], kind="stable")
        for position in dearest[: self._breadth].tolist():
            if len(rows[position]):
                yield from self._divided(rule, position, rows[position])
                yield from self._narrowed(rule, position)
        if (turned := rule.turned()) is not None:
            yield from self._narrowed(turned, len(rule.cases) - 2)
        if len(rule.cases) > 1:
            yield from self._with_exception(rule, costs)
        yield from self._around_worst(rule, costs)

    def _divided(self, rule: Rule, position: int, rows: Array) -> Iterator[Rule]:
        """One case cut in two, each part with its best action."""
        case = rule.cases[position]
        options, costs = self._options(rows, self.sample.costs(case.action), [case.action])
        for test, inside, outside in self._best(rows, costs, costs):
            part = replace(case.narrowed(test), action=options[inside])
            yield rule.replacing(position, part, replace(case, action=options[outside]))

    def _narrowed(self, rule: Rule, position: int) -> Iterator[Rule]:
        """One case with a further test, so that it leaves more to the later ones."""
        if position == len(rule.cases) - 1:
            return
        case, rows = rule.cases[position], self.sample.rows_of(rule, position)
        own, later = self.sample.costs(case.action), self.sample.costs_from(rule, position + 1)
        for split in self._best(rows, own[rows, np.newaxis], later[rows, np.newaxis]):
            yield rule.replacing(position, case.narrowed(split.test))

    def _with_exception(self, rule: Rule, costs: Array) -> Iterator[Rule]:
        """A new first case with one test."""
        options, inside = self._options(self._everywhere, costs, [c.action for c in rule.cases])
        for split in self._best(self._everywhere, inside, costs[:, np.newaxis]):
            yield rule.replacing(0, Case((split.test,), options[split.inside]), rule.cases[0])

    def _around_worst(self, rule: Rule, costs: Array) -> Iterator[Rule]:
        """A new first case that closes in on the dearest mistake, a test at a time.

        This makes progress even where no single test does.
        """
        worst = int(costs.argmax())
        case = Case((), self._fitter.fixed(int(self.sample.regrets.chosen[worst])))
        inside, outside = np.minimum(self.sample.costs(case.action), 2 * costs.sum()), costs.copy()
        outside[worst] += 2 * inside.sum()
        rows = self._everywhere
        for _ in range(2 * _LONGEST_CONDITION):
            splits = self._best(rows, inside[rows, np.newaxis], outside[rows, np.newaxis])
            narrower = [case.narrowed(split.test) for split in splits]
            narrower = [each for each in narrower if self.sample.applies(each)[worst]]
            if not narrower:
                return
            case, rows = narrower[0], np.flatnonzero(self.sample.applies(narrower[0]))
            yield rule.replacing(0, case, rule.cases[0])
            is_gain = inside[rows].sum() < costs[rows].sum()
            if is_gain and len(case.tests) >= _LONGEST_CONDITION - 1:
                return

    def _options(self, rows: Array, now: Array, kept: list[Action]) -> tuple[list[Action], Array]:
        """The actions that could save most at these decisions, and a column of costs for each."""
        now = now[rows]
        mistaken = rows[now > self.sample.slight]
        proposed = [*self._fitter.proposals(rows), *self._fitter.proposals(mistaken)]

        def saving(action: Action) -> float:
            saved = np.maximum(now - self.sample.costs(action)[rows], 0).sum()
            return float(saved) / priced(1.0, action.complexity, action.excess)

        ranked = sorted(dict.fromkeys(proposed), key=saving, reverse=True)
        # Long formulas save in many places, and must not crowd out the plainer actions.
        short = [action for action in ranked if action.complexity and not action.excess]
        fixed = [action for action in ranked if not action.complexity]
        leading = (each for group in (kept, ranked, short, fixed) for each in group[:_N_OPTIONS])
        options = list(dict.fromkeys(leading))
        prices = [priced(1.0, action.complexity, action.excess) for action in options]
        return options, np.column_stack(
            [self.sample.costs(each)[rows] for each in options]
        ) * prices

    def _best(self, rows: Array, inside: Array, outside: Array) -> list[Split]:
        """As a rule grows, most of its parts meet the same problem again and again."""
        key = hash((rows.tobytes(), inside.tobytes(), outside.tobytes()))
        if key not in self._splits:
            self._splits[key] = self._splitter.best(rows, inside, outside)
        return self._splits[key]

    # Polishing

    def polished(self, rule: Rule, sparing: Iterable[Case] = ()) -> Rule:
        """The rule with each test and action set to its best, given the rest, and none to spare."""
        spared = set(sparing)
        for _ in range(self._breadth):
            before, position = rule, 0
            while position < len(rule.cases):
                if rule.cases[position] not in spared:
                    rule = self._with_best_case(rule, position)
                position += 1
            if rule == before:
                break
        return rule

    def _with_best_case(self, rule: Rule, position: int) -> Rule:
        sample, n_cases = self.sample, len(rule.cases)
        for index in range(len(rule.cases[position].tests)):
            options = [rule, *self._with_other_test(rule, position, index)]
            rule = min(options, key=self.score)
        rows, case = sample.rows_of(rule, position), rule.cases[position]
        if len(rows):
            rule = rule.replacing(
                position, replace(case, action=self._best_action(rows, case.action))
            )
        allowed = sample.cost(rule) + sample.negligible
        shorter = (each for each in _cut(rule, position) if sample.cost(each) <= allowed)
        if (found := next(shorter, None)) is None:
            return rule
        return self._with_best_case(found, position) if len(found.cases) == n_cases else found

    def _with_other_test(self, rule: Rule, position: int, index: int) -> Iterator[Rule]:
        case, sample = rule.cases[position], self.sample
        rows = np.flatnonzero(sample.reaches(rule, position) & sample.applies(case.without(index)))
        own, later = sample.costs(case.action), sample.costs_from(rule, position + 1)
        for split in self._best(rows, own[rows, np.newaxis], later[rows, np.newaxis]):
            tests = (*case.tests[:index], split.test, *case.tests[index + 1 :])
            yield rule.replacing(position, replace(case, tests=tests))

    def _best_action(self, rows: Array, current: Action | None) -> Action:
        key = current, hash(rows.tobytes())
        if key not in self._best_actions:
            fitter = self._fitter
            options = [*([current] if current else []), *fitter.proposals(rows)]
            options.sort(key=lambda action: fitter.score(action, rows))
            computed = [action for action in options if isinstance(action, Computed)]
            tuned = [fitter.tuned(action, rows) for action in computed[: self._breadth - 1]]
            best = min([options[0], *tuned], key=lambda action: fitter.score(action, rows))
            self._best_actions[key] = self._best_actions[best, key[1]] = best
        return self._best_actions[key]

    # Pruning

    def pruned(self, rule: Rule) -> list[Rule]:
        """Rules with a test or a case less. Those that lose least for their length lead."""
        cost = self.sample.cost(rule)

        def sacrifice(shorter: Rule) -> float:
            return (self.sample.cost(shorter) - cost) / max(rule.length - shorter.length, 0.5)

        cuts = (each for position in range(len(rule.cases)) for each in _cut(rule, position))
        best = sorted(dict.fromkeys(cuts), key=sacrifice)[: self._breadth]
        polished = (each for each in map(self.polished, best) if each.length < rule.length)
        return sorted(dict.fromkeys([*polished, *best[:1]]), key=sacrifice)


def _cut(rule: Rule, position: int) -> Iterator[Rule]:
    """The rule without this case, or with one test less in it."""
    case = rule.cases[position]
    if len(rule.cases) > 1:
        yield rule.replacing(position)
    for index in range(len(case.tests)):
        yield rule.replacing(position, case.without(index))
    for (first, low), (second, high) in permutations(enumerate(case.tests), 2):
        if (equality := as_equality(low, high)) is not None:
            rest = case.without(max(first, second)).without(min(first, second))
            yield rule.replacing(position, rest.narrowed(equality))
