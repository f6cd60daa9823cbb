"""What a kind of features becomes once its variables are known."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from mdpkit.base.arrays import Array
from mdpkit.base.errors import LimitError, Problem
from mdpkit.base.text import amount, listing

TIMES = " \N{MULTIPLICATION SIGN} "
"""What stands between the sizes of a grid in a description."""

MOST_FEATURES = 2**24
"""The most features of one kind. A learner keeps several numbers for each, for every action."""
MOST_ACTIVE = 2**16
"""The most of them that may differ from 0 in one state. Each step of a learner reads them all."""


class Basis(Protocol):
    """Features of the points of the unit cube.

    Attributes:
        size: The number of features.
        width: How many of them a point has. The others are 0 there.
        settings: The settings in words, such as "order 5".
    """

    size: int
    width: int
    settings: str

    def at(self, points: Array) -> tuple[Array, Array]:
        """The ascending indices of each point's features, and their amounts.

        `points` is one point, or has a row for each. The results have `width` columns, and may have
        one row that stands for all.
        """

    def name_of(self, index: int) -> str:
        """What to call one feature."""


class LazyNames(Sequence[str]):
    """Names that are made only when they are read, since there may be millions."""

    def __init__(self, count: int, name_of: Callable[[int], str]) -> None:
        self._indices = range(count)
        self._name_of = name_of

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._indices[index]
        if isinstance(chosen, range):
            return list(map(self._name_of, chosen))
        return self._name_of(chosen)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the names themselves, since `name_of` may be a closure."""
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"[{listing(map(repr, self))}]"


def check_size(name: str, size: int, width: int, remedy: str) -> None:
    """Raise `LimitError` if a basis would have too many features, in all or in one state."""
    for count, most, where in ((width, MOST_ACTIVE, " in each state"), (size, MOST_FEATURES, "")):
        if count > most:
            finding = f"{name} would have at least {amount(count)} features{where}"
            raise LimitError(Problem(f"{finding}, past the limit of {most:,}", remedy=remedy))
