"""Finding a good action, fixed or with formulas, for some decisions of a sample."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, reduce_rows
from mdpkit.explanations.families import Choice, Family
from mdpkit.explanations.features import SLANTED
from mdpkit.explanations.formulas import Action, Computed, Constant, Fixed, Formula, Linear, Switch
from mdpkit.explanations.names import Naming
from mdpkit.explanations.offsets import Fitted, shares_of, shifted, with_offsets
from mdpkit.explanations.regression import linear_guesses
from mdpkit.explanations.sample import Sample
from mdpkit.explanations.splits import Splitter
from mdpkit.explanations.terms import Term, clipped, combination, constant

_N_FIXED = 12
_N_FAMILIES = 3
_MOST_ROWS_FITTED = 600
_MOST_SWITCHED = 8
_MOST_TUNING_STEPS = 12


class Range(NamedTuple):
    """The least and the greatest value of a choice that is available: by point, and as terms."""

    least: Array
    greatest: Array
    low: Term
    high: Term


class Fitter:
    """Proposes actions for the decisions of one sample, and tunes their formulas.

    With `is_plain`, it proposes no formula that has any excess.
    """

    def __init__(
        self,
        sample: Sample,
        splitter: Splitter,
        terms: Sequence[Term],
        families: Sequence[Family],
        naming: Naming,
        *,
        is_plain: bool,
    ) -> None:
        self._is_plain = is_plain
        self._sample, self._splitter = sample, splitter
        self._families, self._naming = families, naming
        amounts = [term for term in terms if term.is_amount and term.complexity < SLANTED]
        # Of terms with the same values, the first is the simplest.
        distinct = {sample.points[term].tobytes(): term for term in reversed(amounts) if families}
        self._amounts = sorted(distinct.values(), key=amounts.index)
        self._places = [term for term in terms if term.kind == "place"]
        self._values = np.array([sample.points[term] for term in self._amounts]).T
        self._weights = sample.weights + sample.blame
        self._weights += 1e-6 * (self._weights.mean() or 1)
        self._ranges: dict[Choice, Range] = {}
        self._codes: dict[Family, Array] = {}
        self._proposed: dict[bytes, list[Action]] = {}

    def fixed(self, index: int) -> Fixed:
        """The model's action with this index."""
        return Fixed(index, self._naming.action(self._naming.mdp.actions[index]))

    def score(self, action: Action, rows: Array) -> float:
        """What the action costs at these decisions, with the price of its complexity."""
        return self._sample.score(float(self._sample.costs(action)[rows].sum()), action)

    def proposals(self, rows: Array) -> list[Action]:
        """Actions that may suit these decisions, or a part of them."""
        key = rows.tobytes()
        if key not in self._proposed:
            found = dict.fromkeys(self._proposals(rows))
            self._proposed[key] = [each for each in found if not (self._is_plain and each.excess)]
        return self._proposed[key]

    def _proposals(self, rows: Array) -> Iterator[Action]:
        regrets = self._sample.regrets
        shares = np.bincount(regrets.chosen[rows], self._weights[rows], regrets.n_actions)
        is_own = np.zeros(len(self._weights), bool)
        is_own[rows] = True
        reach = np.bincount(regrets.actions[is_own[regrets.owners]], minlength=regrets.n_actions)
        # The favourites of the solution, and what is available most widely, such as to do nothing.
        favourites = np.argsort(-shares, kind="stable")[: min(_N_FIXED, np.count_nonzero(shares))]
        widest = np.lexsort((-shares, -reach))[: _N_FIXED // 2]
        yield from map(self.fixed, [*favourites.tolist(), *widest.tolist()])
        ranked = sorted(self._families, key=lambda family: -shares[family.actions].sum())
        for family in ranked[:_N_FAMILIES]:
            if shares[family.actions].any():
                member = int(shares[family.actions].argmax())
                yield from self._of_family(family, member, rows)

    def _of_family(self, family: Family, member: int, rows: Array) -> Iterator[Action]:
        """Starting from one member, give each choice in turn its best formula."""
        constants = map(Constant, family.choices, family.codes[member].tolist())
        action = Computed(family, tuple(constants))
        own = rows[self._codes_of(family)[self._sample.regrets.chosen[rows], 0] >= 0]
        if len(family.choices) == 1:
            yield from (action.with_formula(0, each) for each in self._linear(family, 0, own))
            return
        for position in range(len(family.choices)):
            formulas = [*self._linear(family, position, own), *self._others(action, position, own)]
            options = [action, *(action.with_formula(position, each) for each in formulas)]
            action = min(options, key=lambda option: self.score(option, own))
            if action.complexity:
                yield action

    def _codes_of(self, family: Family) -> Array:
        """A row for each of the model's actions, with its choices' codes, or -1 for a stranger."""
        if family not in self._codes:
            codes = np.full((self._sample.regrets.n_actions, len(family.choices)), -1)
            codes[family.actions] = family.codes
            self._codes[family] = codes
        return self._codes[family]

    # Formulas for one choice

    def _linear(self, family: Family, position: int, rows: Array) -> Iterator[Linear]:
        """Formulas fitted to what the solution chooses, where no bound holds that back."""
        choice = family.choices[position]
        if choice.snap is None or len(choice.values) < 2:
            return
        least, greatest, low, high = self._range_of(family, position)
        codes = self._codes_of(family)[self._sample.regrets.chosen, position]
        targets = np.array(choice.values, float)[codes]
        for place in self._places:
            # The choice may number them from 0 or from 1, and may have a value for "none".
            size = place.ends[1] + 1
            for first in (0.0, 1.0) if size <= len(choice.values) <= size + 1 else ():
                yield Linear(choice, ((1.0, place),), first, None, None)
        n_values = len(np.unique(codes[rows]))
        # Actions that are plain numbers may be mere names, unless the solution uses many of them.
        if not self._amounts or len(choice.values) < 3 or (not family.name and n_values < 5):
            return
        is_free = (least[rows] < targets[rows]) & (targets[rows] < greatest[rows])
        # The form of a formula may show only in the states that are seldom visited.
        evenly = 1 + np.random.default_rng(0).random(len(targets)) / 1000
        is_above = targets[rows] > least[rows]
        for fitted, weights in (
            (rows[is_above], self._weights),
            (rows[is_free], self._weights),
            (rows[is_free], evenly),
        ):
            fitted = fitted[np.argsort(-weights[fitted])[:_MOST_ROWS_FITTED]]
            if not len(fitted):
                continue
            own = Fitted(self._sample.points.select(fitted), targets[fitted], weights[fitted])
            for parts in linear_guesses(
                self._amounts, self._values[fitted], own.targets, own.weights
            ):
                # Between two values, a rounded slope would only be a threshold in disguise.
                if n_values > 2 or all(abs(size) == 1 for size, _ in parts):
                    yield from with_offsets(Linear(choice, parts, 0.0, low, high), own)
        for bound in (low, high):
            if np.ptp(self._sample.points[bound]):
                yield Linear(choice, ((1.0, bound),), 0.0, None, None)
        if high.kind == "real" and np.ptp(self._sample.points[high]):
            own = Fitted(self._sample.points.select(rows), targets[rows], self._weights[rows])
            yield from shares_of(high, choice, own)

    def _others(self, action: Computed, position: int, rows: Array) -> Iterator[Formula]:
        """For one of several choices, its likeliest values, and the best switch between two."""
        choice = action.family.choices[position]
        codes = self._codes_of(action.family)[self._sample.regrets.chosen[rows], position]
        shares = np.bincount(codes[codes >= 0], self._weights[rows][codes >= 0], len(choice.values))
        constants = [Constant(choice, int(code)) for code in np.argsort(-shares)[:_MOST_SWITCHED]]
        yield from constants
        options = [action.with_formula(position, each) for each in constants]
        costs = np.column_stack([self._sample.costs(option)[rows] for option in options])
        for test, inside, outside in self._splitter.best(rows, costs, costs):
            if inside != outside:
                yield Switch(choice, test, constants[inside].code, constants[outside].code)

    def _range_of(self, family: Family, position: int) -> Range:
        choice, regrets = family.choices[position], self._sample.regrets
        if choice not in self._ranges:
            codes = self._codes_of(family)[regrets.actions, position]
            values = np.append(np.array(choice.values, float), np.nan)[codes]
            least = reduce_rows(np.fmin, values, regrets.offsets, np.nan)
            greatest = reduce_rows(np.fmax, values, regrets.offsets, np.nan)
            low = self._bound(least, float(choice.values[0]), is_upper=False)
            high = self._bound(greatest, float(choice.values[-1]), is_upper=True)
            self._ranges[choice] = Range(least, greatest, low, high)
        return self._ranges[choice]

    def _bound(self, ends: Array, extreme: float, *, is_upper: bool) -> Term:
        """A term for one end of a choice's range, such as `min(30 - stock, 8)`, or the extreme."""
        limit, points = constant(extreme), self._sample.points
        is_known = ~np.isnan(ends)
        inner = np.flatnonzero(is_known & (ends != extreme))
        for term in self._amounts if len(inner) else []:
            for sign in (-1.0, 1.0):
                offset = float(f"{ends[inner[0]] - sign * points[term][inner[0]]:.12g}")
                if not np.allclose(offset + sign * points[term][inner], ends[inner], 1e-12, 0):
                    continue
                line = combination(((sign, term),), offset)
                capped = clipped(line, None, limit) if is_upper else clipped(line, limit, None)
                for bound in (line, capped):
                    if np.allclose(points[bound][is_known], ends[is_known], 1e-12, 0):
                        return bound
        return limit

    # Tuning

    def tuned(self, action: Action, rows: Array) -> Action:
        """The action after small changes to its formulas, for as long as those lower its cost."""
        for _ in range(_MOST_TUNING_STEPS):
            if isinstance(action, Fixed):
                break
            options = [action, *self._neighbours(action, rows)]
            best = min(options, key=lambda option: self.score(option, rows))
            if best == action:
                break
            action = best
        return action

    def _neighbours(self, action: Computed, rows: Array) -> Iterator[Computed]:
        for position, formula in enumerate(action.formulas):
            nearby: list[Formula] = []
            if isinstance(formula, Linear):
                nearby += shifted(formula, self._sample.points.select(rows), self._weights[rows])
            elif len(action.formulas) > 1:
                nearby += self._others(action, position, rows)
            options = (action.with_formula(position, each) for each in nearby)
            yield from (option for option in options if option.complexity)
