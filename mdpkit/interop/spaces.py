"""Gymnasium's discrete spaces, numbered."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpkit.errors import mistake
from mdpkit.text import quote

_KINDS = ("Discrete", "MultiDiscrete", "MultiBinary", "Tuple", "Dict")


class Numbering(Sequence[Any]):
    """The members of a space in order: integers for `Discrete`, and tuples for spaces of several parts."""

    def __init__(self, space: Any) -> None:
        self._space = space
        self._kind = next((kind.__name__ for kind in type(space).__mro__ if kind.__name__ in _KINDS), "")
        self._parts: list[range | Numbering] = []
        if self._kind == "Discrete":
            self._parts = [range(int(space.start), int(space.start + space.n))]
        elif self._kind == "MultiDiscrete":
            self._parts = [range(int(a), int(a + n)) for a, n in zip(space.start.flat, space.nvec.flat, strict=True)]
        elif self._kind == "MultiBinary":
            self._parts = [range(2)] * math.prod(space.shape)
        elif self._kind in ("Tuple", "Dict"):
            self._parts = [Numbering(part) for part in (space.values() if self._kind == "Dict" else space)]
        else:
            raise mistake(
                f"the space {space} is not discrete", remedy="Wrap the environment so that it gives a cell's number."
            )
        self.size: int = math.prod(part.size if isinstance(part, Numbering) else len(part) for part in self._parts)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        rest, items = range(self.size)[index], []
        for part in reversed(self._parts):
            rest, own = divmod(rest, len(part))
            items.append(part[own])
        return items[0] if self._kind == "Discrete" else tuple(reversed(items))

    def sample(self, index: int) -> Any:
        """The member in the form that an environment takes."""
        return self._formed(self[index])

    def _formed(self, member: Any) -> Any:
        if self._kind in ("Tuple", "Dict"):
            items = tuple(
                part._formed(x) for part, x in zip(self._parts, member, strict=True) if isinstance(part, Numbering)
            )
            return items if self._kind == "Tuple" else dict(zip(self._space, items, strict=True))
        return member if self._kind == "Discrete" else np.array(member, self._space.dtype).reshape(self._space.shape)

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        try:
            if self._kind == "Discrete":
                return self._parts[0].index(int(value))
            if isinstance(value, dict):
                value = [value[key] for key in self._space]
            position = 0
            for part, item in zip(
                self._parts, np.ravel(value).tolist() if self._kind[0] == "M" else value, strict=True
            ):
                position = position * len(part) + part.index(item)
        except (KeyError, TypeError, ValueError):
            raise mistake(f"{quote(value)} is not in the space {self._space}") from None
        return position
