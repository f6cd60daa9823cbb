"""Numbers for the members of Gymnasium's discrete spaces, so that they can index a table.

Spaces are recognised by the names of their classes, so Gymnasium need not be imported.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.base.errors import input_error
from mdpkit.base.text import quote

_ARRAY_KINDS = ("MultiDiscrete", "MultiBinary")
_NESTED_KINDS = ("Tuple", "Dict")
_KINDS = ("Discrete", *_ARRAY_KINDS, *_NESTED_KINDS)


def check_single(env: Any) -> None:
    """Raise `SpecError` for a vector environment."""
    if hasattr(env, "single_observation_space"):
        raise input_error(
            f"{type(env).__name__} is a vector environment, which steps several at once",
            remedy="Pass one environment, from gymnasium.make and not make_vec.",
        )


class Numbering(Sequence[Any]):
    """The members of a space in order: integers for `Discrete`, and tuples for the other kinds.

    The last part changes fastest, so `MultiDiscrete([2, 3])` is (0, 0), (0, 1), (0, 2), (1, 0) and
    so on. A space that is not discrete raises `SpecError`.

    Attributes:
        space: Gymnasium's space.
        kind: The name of the class of Gymnasium's that the space is an instance of.
        parts: The values that each position of a member can take.
        size: The number of members. Unlike `len`, it may pass 63 bits.
    """

    def __init__(self, space: Any) -> None:
        self.space = space
        self.kind = _kind_of(space)
        self.parts = _parts_of(space, self.kind)
        self.size: int = math.prod(
            part.size if isinstance(part, Numbering) else len(part) for part in self.parts
        )

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        remainder = range(self.size)[index]  # This checks the index, and handles a negative one.
        items = []
        for part in reversed(self.parts):
            remainder, digit = divmod(remainder, len(part))
            items.append(part[digit])
        return items[0] if self.kind == "Discrete" else tuple(reversed(items))

    def sample(self, index: int) -> Any:
        """The member with this number, in the form that an environment takes."""
        return self._in_gymnasium_form(self[index])

    def _in_gymnasium_form(self, member: Any) -> Any:
        """Turn a member's tuples into the arrays and dicts that the space holds."""
        if self.kind == "Discrete":
            return member
        if self.kind in _ARRAY_KINDS:
            return np.array(member, self.space.dtype).reshape(self.space.shape)
        items = tuple(
            part._in_gymnasium_form(item)
            for part, item in zip(self.parts, member, strict=True)
            if isinstance(part, Numbering)
        )
        return items if self.kind == "Tuple" else dict(zip(self.space, items, strict=True))

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The number of a member in either form. Raises `SpecError` for anything else."""
        try:
            if self.kind == "Discrete":
                return self.parts[0].index(int(value))
            if isinstance(value, dict):
                value = [value[key] for key in self.space]
            items = np.ravel(value).tolist() if self.kind in _ARRAY_KINDS else value
            position = 0
            for part, item in zip(self.parts, items, strict=True):
                position = position * len(part) + part.index(item)
        except (KeyError, TypeError, ValueError):
            raise input_error(f"{quote(value)} is not in the space {self.space}") from None
        return position


def kind_among(space: Any, kinds: Sequence[str]) -> str | None:
    """The name of the space's class, or of its nearest ancestor, that is one of `kinds`."""
    names = (ancestor.__name__ for ancestor in type(space).__mro__)
    return next((name for name in names if name in kinds), None)


def _kind_of(space: Any) -> str:
    if kind := kind_among(space, _KINDS):
        return kind
    raise input_error(
        f"the space {space} is not discrete",
        remedy="Wrap the environment so that it gives a cell's number.",
    )


def _parts_of(space: Any, kind: str) -> list[range | Numbering]:
    if kind == "Discrete":
        return [range(int(space.start), int(space.start + space.n))]
    if kind == "MultiDiscrete":
        extents = zip(space.start.flat, space.nvec.flat, strict=True)
        return [range(int(start), int(start + count)) for start, count in extents]
    if kind == "MultiBinary":
        return [range(2)] * math.prod(space.shape)
    subspaces = space.values() if kind == "Dict" else space
    return [Numbering(subspace) for subspace in subspaces]
