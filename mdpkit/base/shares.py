"""One rank's share of the states of a distributed model, and the exchange of its halo.

Each rank owns a run of consecutive states, with all their rows. Those rows may lead to states of
other ranks, which are its *ghosts*. The columns of its matrix are the ghosts that come before its
own states, then its own, and then the ghosts that come after:

    all states    0 1 2 3 4 5 6 7 8 9
    columns           2   4 5 6 7 8        Here it owns 4 to 7, and its rows also read 2 and 8.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.communicator import Communicator


def own_range(count: int, comm: Communicator) -> range:
    """This rank's part, if `range(count)` is cut into equal ones."""
    return range(count * comm.rank // comm.size, count * (comm.rank + 1) // comm.size)


@dataclass(frozen=True, eq=False)
class Share:
    """Which states a rank owns, and which values it swaps with each other rank.

    Attributes:
        comm: The ranks.
        sizes: How many states each rank owns.
        n_received: How many of this rank's ghosts each rank owns.
        sent: The positions among its own states that other ranks read, one rank after another.
        n_sent: How many of those each rank reads.
    """

    comm: Communicator
    sizes: Array
    n_received: Array
    sent: Array
    n_sent: Array

    @property
    def first(self) -> int:
        """The index in the whole model of this rank's first state."""
        return int(self.sizes[: self.comm.rank].sum())

    @cached_property
    def own(self) -> slice:
        """Where this rank's own states stand among its columns."""
        n_before = int(self.n_received[: self.comm.rank].sum())
        return slice(n_before, n_before + int(self.sizes[self.comm.rank]))

    @cached_property
    def n_ghosts(self) -> int:
        return int(self.n_received.sum())

    @property
    def n_columns(self) -> int:
        return int(self.sizes[self.comm.rank]) + self.n_ghosts

    @cached_property
    def ghost_columns(self) -> Array:
        """Where the ghosts stand among the columns."""
        return np.append(np.arange(self.own.start), np.arange(self.own.stop, self.n_columns))

    def ghosts_from(self, sent_values: Array) -> Array:
        """The value of each ghost, given the values of the states that are `sent`."""
        return self.comm.exchange(sent_values, self.n_sent, self.n_received)[0]

    def with_ghosts(self, values: Array) -> Array:
        """A value for each column, given one for each of this rank's own states."""
        ghosts = self.ghosts_from(values.take(self.sent))
        if not self.n_ghosts:
            return values
        return np.concatenate([ghosts[: self.own.start], values, ghosts[self.own.start :]])

    def collected(self, weights: Array) -> Array:
        """The transpose of `with_ghosts`: the weight that all the ranks put on each own state."""
        returned, _ = self.comm.exchange(weights[self.ghost_columns], self.n_received, self.n_sent)
        totals = weights[self.own].copy()
        np.add.at(totals, self.sent, returned)
        return totals
