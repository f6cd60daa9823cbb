"""How the processes that share one model agree on a number, or hand each other data.

In a distributed solve, every *rank* runs the same code on its own share of the states. Wherever
that code looks at all the states, as for the largest residual, it asks a `Communicator`. Each such
call is *collective*: every rank must make it, and in the same order.

This class is that of a process that works alone, for which there is nothing to agree on. So a
method or a proof is written once. `base.mpi` has the subclass for several ranks.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from operator import add
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mdpkit.base.arrays import Array, max_abs

T = TypeVar("T")
Number = TypeVar("Number", int, float, Array)


class Communicator:
    """A single process. Each method says what it does when there are several."""

    rank = 0
    size = 1
    is_distributed = False

    @property
    def is_first(self) -> bool:
        """Whether this is the rank that reads and writes the files."""
        return self.rank == 0

    def target(self, path: Path) -> Path:
        """Where this rank writes a file: the first to `path`, and the others to nowhere."""
        return path if self.is_first else Path(os.devnull)

    def together(self) -> AbstractContextManager[None]:
        """A block that, if it fails on any rank, raises the error on all of them.

        Code that catches an error and goes on needs such a block inside its `try`, so that all
        the ranks take the same branch.
        """
        return nullcontext()

    def default_threads(self) -> int | None:
        """The threads that each rank can use without crowding others out. None is one a core."""
        return None

    # Reductions, which give every rank the same result

    def gather(self, item: T) -> list[T]:
        """Each rank's item, in the order of the ranks."""
        return [item]

    def from_first(self, item: T) -> T:
        """The first rank's item."""
        return item

    def combined(self, item: T, combine: Callable[[T, T], T]) -> T:
        """All the ranks' items, combined two at a time, so that no rank need hold them all."""
        return item

    def sum(self, number: Number) -> Number:
        """The sum over the ranks, of a number or of a small array."""
        return self.combined(number, add)

    def max(self, number: float) -> float:
        """The largest of the ranks' numbers, or NaN if any is."""
        return number

    def min(self, number: float) -> float:
        """The least of the ranks' numbers, or NaN if any is."""
        return number

    def max_abs(self, items: Array) -> float:
        """The largest magnitude among all the ranks' items, or 0 if there are none."""
        return self.max(max_abs(items))

    def count(self, mask: Array) -> int:
        """How many items are true in all the ranks' masks."""
        return self.sum(int(np.count_nonzero(mask)))

    def any(self, holds: Any) -> bool:
        """Whether a condition holds on any rank."""
        return bool(holds)

    def all(self, holds: Any) -> bool:
        """Whether a condition holds on every rank."""
        return bool(holds)

    def any_each(self, mask: Array) -> Array:
        """For masks of the same length on all ranks, whether any rank has each item true."""
        return mask

    # Moving data

    def exchange(
        self, items: Array, counts: Array, expected: Array | None = None
    ) -> tuple[Array, Array]:
        """Send the first `counts[0]` items to rank 0, the next `counts[1]` to rank 1, and so on.

        Returns the items that came, in the order of their ranks, and how many came from each. If
        those numbers are `expected`, they need not be sent.
        """
        return items, counts

    def sent_to(self, rank: int, item: T) -> T | None:
        """On this `rank`, the first rank's item. Elsewhere, None."""
        return item

    def in_turn(self, items: Iterable[T]) -> Iterator[T]:
        """On the first rank, yield the items of one rank after another. Elsewhere, yield none.

        Every rank must run this to its end. An item is made only when it is sent, so no rank holds
        more than one, and making it must take no collective call.
        """
        return iter(items)


ALONE = Communicator()
