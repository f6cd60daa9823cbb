"""The variables of a Gymnasium space, and its observations as vectors of their values.

Spaces are recognised by the names of their classes, so Gymnasium need not be imported.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.learners.features.axes import Axis
from mdpkit.model.domains import item_name
from mdpkit.model.gym_spaces import kind_among

_NESTED_KINDS = ("Tuple", "Dict")
_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", *_NESTED_KINDS)

_NO_BOUND = 1e18
"""Environments write the largest number of a type for "unbounded". Any bound past this is that."""
_MOST_EXAMPLES = 256
_MOST_EXAMPLE_VALUES = 2**20
_CORNER_AXES = 6
"""With up to this many variables, every corner is an example."""
_UNBOUNDED_MARGIN = 0.05
"""Examples keep this far from an end of the unit cube that stands for infinity."""


class Flattening:
    """Turns the members of a space into flat vectors, and back.

    Attributes:
        lows: The least value of each item of the vector.
        highs: The greatest.
        is_whole: Whether each takes only whole values.
    """

    def __init__(self, space: Any) -> None:
        self._space = space
        self._kind = _kind_of(space)
        self._parts: dict[Any, Flattening] = {}
        self.lows: Array
        self.highs: Array
        self.is_whole: Array
        if self._kind in _NESTED_KINDS:
            subspaces = space.items() if self._kind == "Dict" else enumerate(space)
            self._parts = {key: Flattening(subspace) for key, subspace in subspaces}
            parts = self._parts.values()
            self.lows = np.concatenate([[], *(part.lows for part in parts)])
            self.highs = np.concatenate([[], *(part.highs for part in parts)])
            self.is_whole = np.concatenate([[], *(part.is_whole for part in parts)]).astype(bool)
        else:
            lows, highs = (np.ravel(end).astype(float) for end in _ends_of(space, self._kind))
            self.lows = np.where(lows < -_NO_BOUND, -np.inf, lows)
            self.highs = np.where(highs > _NO_BOUND, np.inf, highs)
            self.is_whole = np.full(len(lows), np.dtype(space.dtype).kind != "f")

    def vector(self, member: Any) -> Array:
        """The values in a member of the space."""
        if self._parts:
            return np.concatenate([part.vector(member[key]) for key, part in self._parts.items()])
        return np.asarray(member, np.float64).ravel()

    def member(self, vector: Array) -> Any:
        """The inverse of `vector`, in the form that an environment gives."""
        if self._kind == "Discrete":
            return int(vector[0])
        if self._kind not in _NESTED_KINDS:
            return vector.astype(self._space.dtype).reshape(self._space.shape)
        ends = np.cumsum([len(part.lows) for part in self._parts.values()])
        pieces = zip(self._parts.items(), np.split(vector, ends[:-1]), strict=True)
        members = {key: part.member(piece) for (key, part), piece in pieces}
        return members if self._kind == "Dict" else tuple(members.values())

    def axes(self) -> list[Axis]:
        """A variable for each item: `x0`, `x1` and so on, or in a `Dict` named by the keys."""
        columns = (self.lows.tolist(), self.highs.tolist(), self.is_whole.tolist())
        axes = []
        for name, low, high, is_whole in zip(self._names(""), *columns, strict=True):
            is_finite = low == high or (is_whole and math.isfinite(high - low))
            axes.append(
                Axis(name, low, high, int(high - low) + 1 if is_finite else None, is_finite)
            )
        return axes

    def _names(self, own: str) -> list[str]:
        if self._kind == "Dict":
            prefix = f"{own}." if own else ""
            parts = self._parts.items()
            return [name for key, part in parts for name in part._names(f"{prefix}{key}")]
        positions = range(len(self.lows))
        if not own:
            return [f"x{at}" for at in positions]
        return [own] if len(positions) == 1 else [item_name(own, at) for at in positions]


def example_values(axes: Sequence[Axis]) -> Array:
    """Return rows of values that are spread over these variables, and are the same every time.

    They are all the combinations if there are few, and otherwise corners and points inside.
    """
    n_axes = len(axes)
    counts = [axis.n_values if axis.is_even and axis.n_values else math.inf for axis in axes]
    if n_axes <= _MOST_EXAMPLES and math.prod(map(float, counts)) <= _MOST_EXAMPLES:
        points = np.array(list(product(*(np.linspace(0, 1, int(count)) for count in counts))))
    else:
        n_examples = max(4, min(_MOST_EXAMPLES, _MOST_EXAMPLE_VALUES // n_axes))
        points = np.random.default_rng(0).random((n_examples, n_axes))
        if n_axes <= _CORNER_AXES:
            points[: 2**n_axes] = list(product((0, 1), repeat=n_axes))
        else:
            points[: n_examples // 4] = points[: n_examples // 4].round()
            points[:2] = [[0], [1]]
    columns = []
    for axis, units in zip(axes, points.T, strict=True):
        least = 0 if math.isfinite(axis.low) else _UNBOUNDED_MARGIN
        most = 1 if math.isfinite(axis.high) else 1 - _UNBOUNDED_MARGIN
        values = axis.value_at(units.clip(least, most)).clip(axis.low, axis.high)
        columns.append(values.round() if axis.is_even and axis.low < axis.high else values)
    return np.column_stack(columns)


def _kind_of(space: Any) -> str:
    if kind := kind_among(space, _KINDS):
        return kind
    raise input_error(
        f"features cannot be made of the space {space}",
        remedy="Wrap the environment so that its observations are a Box of numbers.",
    )


def _ends_of(space: Any, kind: str) -> tuple[Any, Any]:
    """The least and the greatest member of a space that is not nested."""
    if kind == "Box":
        return space.low, space.high
    if kind == "MultiBinary":
        return np.zeros(space.shape), np.ones(space.shape)
    return space.start, space.start + (space.n if kind == "Discrete" else space.nvec) - 1
