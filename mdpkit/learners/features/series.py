"""Smooth features: the terms of a Fourier cosine series, or of a polynomial.

A term is a row of whole numbers, which are the frequencies or the powers of the variables. Labels
have no order to be smooth in, so each combination of them has its own copy of all the terms.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array, freeze, ranges
from mdpkit.base.text import listing
from mdpkit.learners.features.axes import Axis, sizes_by_axis
from mdpkit.learners.features.basis import MOST_ACTIVE, TIMES, check_size
from mdpkit.learners.features.kinds import Fourier, Polynomial, Sizes

_DEFAULT_ORDER = 5
_DEFAULT_DEGREE = 3
_USUAL_TERMS = 500
"""By default, the order or the degree is lowered until there are no more terms than this."""


@dataclass(frozen=True)
class _Terms:
    """The rows of whole numbers up to `highest`, whose costs add up to no more than `budget`.

    A number costs itself if `is_by_degree`, and otherwise 1 unless it is 0.
    """

    highest: Sequence[int]
    budget: int
    is_by_degree: bool

    def count(self) -> int:
        """How many rows there are, or a lower bound if that is past `MOST_ACTIVE`."""
        budget = min(self.budget, sum(self.highest))
        if self.is_by_degree and budget > MOST_ACTIVE:
            return budget + 1
        by_cost = np.zeros(budget + 1, object)  # Python's integers do not overflow.
        by_cost[0] = 1
        for highest in self.highest:
            if self.is_by_degree:
                by_cost = by_cost.cumsum()
                by_cost[highest + 1 :] -= by_cost[: max(0, budget - highest)].copy()
            else:
                by_cost[1:] += highest * by_cost[:-1]
            if by_cost.sum() > MOST_ACTIVE**2:
                break
        return int(by_cost.sum())

    def rows(self) -> Array:
        """The rows, in ascending order of their sums, so that the constant comes first."""
        rows = np.zeros((1, 0), np.int32)
        for highest in self.highest:
            left = self.budget - (rows if self.is_by_degree else rows > 0).sum(axis=1)
            counts = 1 + (np.minimum(highest, left) if self.is_by_degree else highest * (left > 0))
            numbers = ranges(np.zeros_like(counts), counts).astype(np.int32)
            rows = np.column_stack([rows.repeat(counts, axis=0), numbers])
        rows = rows[::-1]
        return rows[np.argsort(rows.sum(axis=1), kind="stable")]


class _Series(ABC):
    """The `Basis` that has some terms for each combination of labels."""

    def __init__(self, name: str, axes: Sequence[Axis], terms: _Terms, settings: str) -> None:
        self._axes = axes
        self._copies = [len(axis.labels) or 1 for axis in axes]
        self.width = terms.count()
        self.size = self.width * math.prod(self._copies)
        remedy = "Use a lower order or degree, or choose some variables with variables=."
        check_size(name, self.size, self.width, remedy)
        self._terms = terms.rows().astype(float)
        self._indices = freeze(np.arange(self.width))
        self._last_labels = np.array(self._copies) - 1
        strides = [self.width * math.prod(self._copies[at + 1 :]) for at in range(len(axes))]
        self._strides = np.array(strides, np.int64)
        labelled = [axis.name for axis in axes if len(axis.labels) > 1]
        self.settings = settings + (f", for each {listing(labelled, 3)}" if labelled else "")

    @abstractmethod
    def _amounts(self, points: Array) -> Array:
        """The value of each term at each point."""

    @abstractmethod
    def _term_text(self, numbers: dict[str, int]) -> str:
        """Write a term, given each of its numbers that is not 0 by the variable's name."""

    def at(self, points: Array) -> tuple[Array, Array]:
        """The terms of the copy that belongs to each point's labels."""
        if self.size == self.width:
            return self._indices, self._amounts(points)
        firsts = np.rint(points * self._last_labels).astype(np.int64).dot(self._strides)
        return firsts[..., None] + self._indices, self._amounts(points)

    def name_of(self, index: int) -> str:
        """The term in the scaled variables, and the labels to which it applies."""
        copy, term = divmod(index, self.width)
        numbers = zip(self._axes, self._terms[term].tolist(), strict=True)
        used = {axis.name: int(number) for axis, number in numbers if number}
        text = self._term_text(used) if used else "1"
        labels: list[str] = []
        for axis in reversed([axis for axis in self._axes if len(axis.labels) > 1]):
            copy, position = divmod(copy, len(axis.labels))
            labels.insert(0, f"{axis.name}={axis.labels[position]}")
        return f"{text} if {', '.join(labels)}" if labels else text


class _Cosines(_Series):
    def _amounts(self, points: Array) -> Array:
        return np.asarray(np.cos((np.pi * points).dot(self._terms.T)))

    def _term_text(self, numbers: dict[str, int]) -> str:
        parts = [name if times == 1 else f"{times} * {name}" for name, times in numbers.items()]
        return f"cos(pi * {parts[0]})" if len(parts) == 1 else f"cos(pi * ({' + '.join(parts)}))"


class _Powers(_Series):
    def _amounts(self, points: Array) -> Array:
        return np.asarray((points[..., None, :] ** self._terms).prod(axis=-1))

    def _term_text(self, numbers: dict[str, int]) -> str:
        parts = (name if power == 1 else f"{name} ** {power}" for name, power in numbers.items())
        return " * ".join(parts)


def fourier_basis(kind: Fourier, axes: Sequence[Axis]) -> _Series:
    """Lay out the Fourier basis on these variables."""

    def terms_of(order: Sizes, coupling: int) -> _Terms:
        return _Terms(_highest(axes, order, "order"), min(coupling, len(axes)), is_by_degree=False)

    if kind.order is None:
        couplings = [kind.coupling] if kind.coupling else [len(axes), 2, 1]
        orders = range(_DEFAULT_ORDER, 0, -1)
        terms = _first_usual([terms_of(order, most) for most in couplings for order in orders])
    else:
        terms = terms_of(kind.order, kind.coupling or len(axes))
    used = [order for order, axis in zip(terms.highest, axes, strict=True) if not axis.labels]
    shown = used if len(set(used)) > 1 and len(used) <= 8 else [max(used, default=0)]
    settings = f"order {TIMES.join(map(str, shown))}"
    if terms.budget < np.count_nonzero(used):
        settings += f", coupling {terms.budget}"
    return _Cosines(kind.name, axes, terms, settings)


def polynomial_basis(kind: Polynomial, axes: Sequence[Axis]) -> _Series:
    """Lay out polynomials on these variables."""
    degrees = range(_DEFAULT_DEGREE, 0, -1) if kind.degree is None else [kind.degree]
    terms = _first_usual(
        [_Terms(_highest(axes, degree, "degree"), degree, is_by_degree=True) for degree in degrees]
    )
    return _Powers(kind.name, axes, terms, f"degree {min(terms.budget, sum(terms.highest))}")


def _highest(axes: Sequence[Axis], sizes: Sizes, setting: str) -> list[int]:
    """On n values, the terms up to n - 1 already make every function, so higher ones are cut."""
    return [
        size if axis.n_values is None else min(size, axis.n_values - 1)
        for axis, size in zip(axes, sizes_by_axis(sizes, axes, setting), strict=True)
    ]


def _first_usual(candidates: Sequence[_Terms]) -> _Terms:
    """The first that has no more than the usual number of terms, or else the last."""
    return next((each for each in candidates if each.count() <= _USUAL_TERMS), candidates[-1])
