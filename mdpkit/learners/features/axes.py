"""The variables on which features are laid out, and their scaling to the unit cube."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted, listing, quote, suggest
from mdpkit.learners.features.kinds import Kind, Sizes

MOST_AXES = 256
"""The most variables on which a kind of features is laid out."""


@dataclass(frozen=True)
class Axis:
    """One variable. A truth value counts as 0 or 1, and a label as its position in `labels`.

    Attributes:
        name: What the user calls it.
        low: Its least value, which may be infinite.
        high: Its greatest value, likewise.
        n_values: How many values it takes, or None if it is continuous.
        is_even: Whether those values are evenly spaced from `low` to `high`.
        labels: Its values, if they have no order.
    """

    name: str
    low: float
    high: float
    n_values: int | None = None
    is_even: bool = False
    labels: tuple[str, ...] = ()

    @classmethod
    def of_labels(cls, name: str, labels: Sequence[str]) -> "Axis":
        """The axis of a variable whose values have no order."""
        return cls(name, 0, len(labels) - 1, len(labels), True, tuple(labels))

    @property
    def is_bounded(self) -> bool:
        """Whether both ends are finite."""
        return math.isfinite(self.low) and math.isfinite(self.high)

    def value_at(self, unit: Array) -> Array:
        """The inverse of `Scale`: the values that lie at these places from 0 to 1."""
        if self.is_bounded:
            return np.asarray(self.low + unit * (self.high - self.low))
        with np.errstate(divide="ignore"):
            if math.isfinite(self.low):
                return np.asarray(self.low + unit / (1 - unit))
            if math.isfinite(self.high):
                return np.asarray(self.high - (1 - unit) / unit)
            return np.asarray((2 * unit - 1) / (1 - np.abs(2 * unit - 1)))


class Scale:
    """Maps the variables' values into the unit cube. A value beyond a range counts as its end.

    An unbounded variable is squashed by `x / (1 + |x|)`, where `x` is measured from its one finite
    end, or else from 0.
    """

    def __init__(self, axes: Sequence[Axis]) -> None:
        low = np.array([axis.low for axis in axes], float)
        high = np.array([axis.high for axis in axes], float)
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        is_bounded = has_low & has_high
        self._origins = np.where(has_low, low, np.where(has_high, high, 0.0))
        self._is_squashed = None if is_bounded.all() else ~is_bounded
        self._starts = np.where(has_low, 0.0, -1.0)
        self._widths = np.where(is_bounded, high - low, np.where(has_low | has_high, 1.0, 2.0))
        self._widths[self._widths == 0] = 1.0
        # For a single point, numpy is quicker with arrays than with scalars.
        self._zeros, self._ones = np.zeros(len(axes)), np.ones(len(axes))

    def __call__(self, values: Array) -> Array:
        """The points for these values, whose last dimension runs over the variables."""
        moved = values - self._origins
        if self._is_squashed is not None:
            moved = moved / (self._ones + np.abs(moved) * self._is_squashed) - self._starts
        points: Array = np.minimum(np.maximum(moved / self._widths, self._zeros), self._ones)
        return points


def chosen_axes(axes: Sequence[Axis], kind: Kind) -> tuple[list[int], list[Axis]]:
    """Return the positions of the variables that a kind uses, and their axes with its ranges."""
    positions = list(range(len(axes)))
    if kind.variables is not None:
        found = [position for name in kind.variables for position in _positions_of(name, axes)]
        positions = list(dict.fromkeys(found))
    if len(positions) > MOST_AXES:
        raise input_error(
            f"{kind.name} can use {MOST_AXES} variables at most, and there are {len(positions):,}",
            remedy="Choose some with variables=, or give a function that computes the features.",
        )
    chosen = {position: axes[position] for position in positions}
    for name, (low, high) in kind.ranges.items():
        for position in _positions_of(name, axes):
            axis = axes[position]
            if axis.labels or position not in chosen:
                cause = "its values are labels" if axis.labels else "it is not among the variables"
                raise input_error(f"{axis.name} cannot have a range, because {cause}")
            is_same = (low, high) == (axis.low, axis.high)
            chosen[position] = replace(axis, low=low, high=high, is_even=axis.is_even and is_same)
    return positions, list(chosen.values())


def _positions_of(name: str | int, axes: Sequence[Axis]) -> list[int]:
    """Find a variable by its name or position, or all the items of an array by the array's name."""
    names = [axis.name for axis in axes]
    text = str(name)
    found = [at for at, own in enumerate(names) if own == text or own.startswith(f"{text}[")]
    found = found or [at for at in range(len(names)) if str(at) == text]
    if not found:
        raise input_error(f"there is no variable {quote(name)}", remedy=suggest(name, names))
    return found


def sizes_by_axis(sizes: Sizes, axes: Sequence[Axis], setting: str) -> list[int]:
    """Return a setting's size for each axis. Labels take none, and get 0."""
    names = [axis.name for axis in axes if not axis.labels]
    given = [sizes] * len(names) if isinstance(sizes, int) else sizes
    if len(given) != len(names):
        raise input_error(
            f"{setting} has {counted(len(given), 'size')}, for {counted(len(names), 'variable')}",
            remedy=f"Give one size for all, or one for each of: {listing(names)}." if names else "",
        )
    rest = iter(given)
    return [0 if axis.labels else next(rest) for axis in axes]
