"""Features that say in which cell of a grid a point lies: tile coding, and state aggregation.

Tile coding follows Sutton and Barto, section 9.5.4. Aggregation is the case of one tiling.
"""

import math
from collections.abc import Sequence
from itertools import count

import numpy as np

from mdpkit.base.arrays import Array, freeze
from mdpkit.learners.features.axes import Axis, sizes_by_axis
from mdpkit.learners.features.basis import TIMES, check_size
from mdpkit.learners.features.kinds import Aggregate, Sizes, Tiles

_DEFAULT_TILES = 8
_DEFAULT_GROUPS = 10
_USUAL_TILES = 2**16
"""By default, a side has fewer tiles until there are no more than this in all the tilings."""
_USUAL_GROUPS = 1000
"""The same, for groups."""
_DEFAULT_MEMORY = 2**18
"""Where even two tiles a side make more features than this, the default is to hash them."""
_NUDGE = 1e-9
"""A point on the edge between two cells is in the upper one, even if rounding puts it below."""


class Tilings:
    """The `Basis` of grids that are offset from each other by fractions of a cell.

    Along a variable that has a cell for each of its values, nothing is offset. Along any other, an
    offset grid needs one more cell to cover the range.

    Attributes:
        sides: How many cells span the range of each variable.
        is_hashed: Whether cells share features, to fit in the memory.
    """

    def __init__(
        self, axes: Sequence[Axis], sides: Sequence[int], tilings: int, memory: int | None = None
    ) -> None:
        self._axes = axes
        self.sides = sides
        self._extents = _extents(axes, sides, tilings)
        n_cells = math.prod(self._extents)
        self.is_hashed = memory is not None and tilings * n_cells > memory
        self._per_tiling = n_cells if memory is None else min(n_cells, memory // tilings)
        self.size = tilings * self._per_tiling
        self.width = tilings
        self.settings = ""

        is_offset = np.greater(self._extents, sides)
        steps = np.zeros(len(axes), np.int64)
        # Steps of 1, 3, 5... keep the tilings off the diagonal. One that shares a factor with the
        # number of tilings would repeat its offsets.
        odd = (step for step in count(1, 2) if math.gcd(step, tilings) == 1)
        steps[is_offset] = [next(odd) for _ in range(is_offset.sum())]
        self._offsets = np.outer(np.arange(tilings), steps) % tilings / tilings
        self._nudged_offsets = self._offsets + _NUDGE
        self._scales = np.array(sides, float)
        self._tops = self._scales - np.maximum(2 * _NUDGE, 4 * np.spacing(self._scales))
        self._firsts = np.arange(tilings) * self._per_tiling
        self._ones = freeze(np.ones(tilings))
        if self.is_hashed:
            self._strides = np.random.PCG64(0).random_raw(len(axes)).view(np.int64)
        else:
            strides = [math.prod(self._extents[at + 1 :]) for at in range(len(axes))]
            self._strides = np.array(strides, np.int64)

    def at(self, points: Array) -> tuple[Array, Array]:
        """The cell of each tiling that holds each point."""
        scaled = np.minimum(points * self._scales, self._tops)
        cells = (scaled[..., None, :] + self._nudged_offsets).astype(np.int64).dot(self._strides)
        if self.is_hashed:  # The products wrap around, and their high bits are well mixed.
            cells = (cells >> 32) % self._per_tiling
        return cells + self._firsts, self._ones

    def name_of(self, index: int) -> str:
        """The tiling, and the cell's extent along each variable."""
        tiling, cell = divmod(index, self._per_tiling)
        if self.is_hashed:
            return f"tiling {tiling}: slot {cell}"
        places = np.unravel_index(cell, self._extents) - self._offsets[tiling]
        parts = map(_cell_text, self._axes, self.sides, places.tolist())
        text = ", ".join(filter(None, parts)) or "1"
        return text if self.width == 1 else f"tiling {tiling}: {text}"


def tiles_basis(kind: Tiles, axes: Sequence[Axis]) -> Tilings:
    """Lay out tile coding on these variables."""
    tilings, memory = kind.tilings, kind.memory
    if kind.tiles is None:
        sides = _default_sides(axes, _DEFAULT_TILES, tilings, _USUAL_TILES)
        memory = memory or max(_DEFAULT_MEMORY, tilings)
    else:
        sides = _sides(axes, kind.tiles, "tiles")
    n_tiles = tilings * math.prod(_extents(axes, sides, tilings))
    remedy = "Use fewer tiles, tilings or variables, or let tiles share features by memory=65536."
    check_size(kind.name, min(n_tiles, memory or n_tiles), tilings, remedy)
    basis = Tilings(axes, sides, tilings, memory)
    basis.settings = f"{tilings} tiling{'s' * (tilings > 1)} of {_grid_text(sides)}"
    if basis.is_hashed:
        basis.settings += f", hashed to {basis.size:,}"
    return basis


def aggregate_basis(kind: Aggregate, axes: Sequence[Axis]) -> Tilings:
    """Lay out state aggregation on these variables."""
    if kind.groups is None:
        sides = _default_sides(axes, _DEFAULT_GROUPS, 1, _USUAL_GROUPS)
    else:
        sides = _sides(axes, kind.groups, "groups")
    check_size(kind.name, math.prod(sides), 1, "Use fewer groups, or choose some with variables=.")
    basis = Tilings(axes, sides, 1)
    basis.settings = f"{_grid_text(sides)} group{'s' * (basis.size > 1)}"
    return basis


def _sides(axes: Sequence[Axis], sizes: Sizes, setting: str) -> list[int]:
    """The cells along each variable: one for each label, and never more than can be occupied."""
    return [
        len(axis.labels) or (min(size, axis.n_values or size) if axis.is_even else size)
        for axis, size in zip(axes, sizes_by_axis(sizes, axes, setting), strict=True)
    ]


def _default_sides(axes: Sequence[Axis], most: int, tilings: int, usual_size: int) -> list[int]:
    """The finest grid within the usual size, or failing that, the one with two cells a side."""
    for size in range(most, 1, -1):
        sides = _sides(axes, size, "")
        if tilings * math.prod(_extents(axes, sides, tilings)) <= usual_size:
            break
    return sides


def _extents(axes: Sequence[Axis], sides: Sequence[int], tilings: int) -> list[int]:
    """The cells along each variable, with the extra one that an offset needs."""
    return [
        side + (tilings > 1 and not _has_cell_for_each_value(axis, side))
        for axis, side in zip(axes, sides, strict=True)
    ]


def _has_cell_for_each_value(axis: Axis, side: int) -> bool:
    return axis.is_even and side == axis.n_values


def _grid_text(sides: Sequence[int]) -> str:
    if len(sides) > 4 and len(set(sides)) == 1:
        return f"{sides[0]}^{len(sides)}"
    return TIMES.join(map(str, sides))


def _cell_text(axis: Axis, side: int, place: float) -> str:
    """Describe the cell that begins `place` cells above the low end of an axis."""
    if axis.labels:
        return f"{axis.name}={axis.labels[round(place)]}"
    if _has_cell_for_each_value(axis, side):
        return f"{axis.name}={axis.value_at(np.array(place / max(1, side - 1))):g}"
    ends = np.clip([place / side, (place + 1) / side], 0, 1)
    if axis.is_even and axis.n_values:  # Name the first and the last value that it holds.
        last = axis.n_values - 1
        above = np.ceil(ends * last - _NUDGE)
        if above[0] < above[1]:
            ends = np.array([above[0], last if ends[1] == 1 else above[1] - 1]) / last
    low, high = axis.value_at(ends).tolist()
    return f"{axis.name}={low:g}" if low == high else f"{axis.name}={low:g}..{high:g}"
