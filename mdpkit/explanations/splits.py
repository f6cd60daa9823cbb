"""The best test to divide some decisions in two, given what each would cost on either side."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, offsets_of
from mdpkit.explanations.conditions import Condition, Membership, Threshold
from mdpkit.explanations.prices import excess_of, priced
from mdpkit.explanations.sample import Sample
from mdpkit.explanations.terms import Term

_MOST_VALUES_FOR_EQUALITY = 24
_SAME_NUMBER = 1e-9


class Split(NamedTuple):
    """A test, with the columns of costs that are best where it holds and where it fails."""

    test: Condition
    inside: int
    outside: int


class Splitter:
    """Tries every test on every term at once. Each value of each term is one *bin*.

    Attributes:
        terms: Those that can tell some of the points apart, and not just as a simpler one does.
    """

    def __init__(self, terms: Sequence[Term], sample: Sample) -> None:
        self._sample, points = sample, sample.points
        self.terms: list[Term] = []
        values, codes, seen = [], [], set()
        for term in (each for each in terms if each.kind != "place"):
            own_values, own_codes = _bins(points[term])
            ordering = own_codes.tobytes()
            if len(own_values) > 1 and ordering not in seen:
                seen |= {ordering, (len(own_values) - 1 - own_codes).tobytes()}
                self.terms.append(term)
                values.append(own_values)
                codes.append(own_codes)
        sizes = np.array([len(each) for each in values], np.int64)
        starts = offsets_of(sizes)
        self._values = np.concatenate([np.zeros(0), *values])
        self._term_of_bin = np.repeat(np.arange(len(sizes)), sizes)
        by_term = np.array(codes, np.int32).reshape(len(sizes), len(points))
        self._bins = (by_term.T + starts[:-1]).astype(np.int32, order="C")
        kinds = np.array([term.kind for term in self.terms])
        self._is_label = kinds == "label"
        self._has_equality = (kinds == "whole") & (sizes <= _MOST_VALUES_FOR_EQUALITY)
        self._complexities = np.array([term.complexity for term in self.terms])

    def best(self, rows: Array, inside: Array, outside: Array) -> list[Split]:
        """The best threshold or equality, and the best set of labels.

        Args:
            rows: The points to divide.
            inside: For each of those, the cost of each option that there is where the test holds.
            outside: The same where it fails.
        """
        if len(rows) < 2 or not self.terms:
            return []
        # No cost above that of not dividing can be of use, and huge ones would swamp the sums.
        ceiling = 2 * max(inside.sum(axis=0).min(), outside.sum(axis=0).min()) + 1e-300
        bins = self._bins[rows].ravel()
        used = np.flatnonzero(np.bincount(bins, minlength=len(self._values)))
        offsets = np.arange(0, len(bins) + 1, len(self.terms), dtype=np.int32)
        shape = len(self._values), len(rows)
        members = sparse.csc_array((np.ones(len(bins)), bins, offsets), shape)
        within = (members @ np.minimum(inside, ceiling))[used]
        without = within if outside is inside else (members @ np.minimum(outside, ceiling))[used]
        return [*self._ordered(used, within, without), *self._sets(used, within, without)]

    def _ordered(self, used: Array, within: Array, without: Array) -> list[Split]:
        terms = self._term_of_bin[used]
        is_first = np.diff(terms, prepend=-1) > 0
        is_last = np.roll(is_first, -1)
        can_cut = ~is_last & ~self._is_label[terms]
        can_match = ~is_last & ~is_first & self._has_equality[terms]
        inner, outer = (_sides(sums, is_first, terms) for sums in (within, without))
        complexities, sample = self._complexities[terms], self._sample
        excess = excess_of(complexities)
        best, found = np.inf, []
        for is_equality, allowed in enumerate((can_cut, can_match)):
            if not allowed.any():
                continue
            for is_negated in (False, True):
                ins, outs = inner[is_equality][is_negated], outer[is_equality][not is_negated]
                costs = np.maximum(ins.min(axis=1) + outs.min(axis=1), 0) + sample.slight
                scores = priced(costs, complexities + is_equality / 4, excess, sample.allowed_loss)
                at = int(np.argmin(np.where(allowed, scores, np.inf)))
                if scores[at] < best:
                    test = self._test(used[at], used[at + 1], bool(is_equality), is_negated)
                    best = scores[at]
                    found = [Split(test, int(ins[at].argmin()), int(outs[at].argmin()))]
        return found

    def _test(self, own: int, following: int, is_equality: bool, is_negated: bool) -> Condition:
        term, value = self.terms[self._term_of_bin[own]], float(self._values[own])
        if is_equality:
            return Membership(term, frozenset([int(value)]), is_negated)
        if term.kind == "real":
            value = _shortest_between(value, float(self._values[following]))
        return Threshold(term, value, is_negated)

    def _sets(self, used: Array, within: Array, without: Array) -> Iterator[Split]:
        """Each label goes to its better side, given the option that is best for all outside."""
        for index in np.flatnonzero(self._is_label).tolist():
            is_own = self._term_of_bin[used] == index
            codes, ins, outs = self._values[used[is_own]], within[is_own], without[is_own]
            outside = int(outs.sum(axis=0).argmin())
            gains = np.maximum(outs[:, [outside]] - ins, 0)
            inside = int(gains.sum(axis=0).argmax())
            for members in _leading_sets(gains[:, inside]):
                is_negated = 2 * len(members) > len(codes)
                own = np.delete(codes, members) if is_negated else codes[members]
                if len(own):
                    test = Membership(self.terms[index], frozenset(map(int, own)), is_negated)
                    yield Split(test, inside, outside)


def _leading_sets(gains: Array) -> Iterator[Array]:
    """The positions that have nearly all the gain between them, and those that have any."""
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    if len(order):
        sums = np.cumsum(gains[order])
        for size in {int(np.searchsorted(sums, 0.999 * sums[-1])) + 1, len(order)}:
            yield order[:size]


def _sides(sums: Array, is_first: Array, terms: Array) -> list[list[Array]]:
    """By bin, the sums up to it and above it; and those in it and in the term's other bins."""
    running = np.cumsum(sums, axis=0)
    firsts = np.flatnonzero(is_first)
    up_to = running - (running[firsts] - sums[firsts])[terms]
    total = up_to[-1]
    return [[up_to, total - up_to], [sums, total - sums]]


def _bins(values: Array) -> tuple[Array, Array]:
    """The distinct values and each one's index. Those that only rounding parts are one."""
    distinct, codes = np.unique(values, return_inverse=True)
    gaps = np.diff(distinct)
    is_apart = (gaps >= 1) | (gaps > _SAME_NUMBER * np.abs(distinct).max())
    return distinct[np.append(is_apart, True)], np.append(0, np.cumsum(is_apart))[codes]


def _shortest_between(low: float, high: float) -> float:
    """A number with few digits that rounding cannot confuse with either of these."""
    margin, middle = (high - low) / 1000, (low + high) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((each for each in rounded if low + margin < each < high - margin), middle)
