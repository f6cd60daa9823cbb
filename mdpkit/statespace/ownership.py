"""Which rank owns which state, when several compile one model.

Each rank owns a range of keys, and the ranges rise with the ranks. So the model's states are those
of one rank after another, in the same order as without ranks. All the functions here are
collective, and take sorted keys. For a process that works alone, they have next to nothing to do.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, positions_in, sorted_set
from mdpkit.base.communicator import Communicator
from mdpkit.base.shares import Share


@dataclass(frozen=True, eq=False)
class Owners:
    """The ranks that own any keys, and the key from which each does. The first has all below."""

    comm: Communicator
    ranks: Array
    first_keys: Array

    @staticmethod
    def of(keys: Array, comm: Communicator) -> Owners:
        """The ranges in which the ranks' keys lie now."""
        firsts = comm.gather(keys[:1])
        ranks = np.flatnonzero([len(first) for first in firsts])
        return Owners(comm, ranks, np.concatenate(firsts))

    def counts(self, keys: Array) -> Array:
        """How many of these keys each rank owns."""
        counts = np.zeros(self.comm.size, np.int64)
        cuts = np.searchsorted(keys, self.first_keys[1:])
        counts[self.ranks] = np.diff(cuts, prepend=0, append=len(keys))
        return counts

    def routed(self, keys: Array) -> Array:
        """Send each key to its owner, and return those that came here, each once."""
        if self.comm.size == 1:
            return keys
        received, counts = self.comm.exchange(keys, self.counts(keys))
        return sorted_set(received) if np.count_nonzero(counts) > 1 else received


def balanced(keys: Array, comm: Communicator) -> Array:
    """Pass keys on to other ranks until all own equally many, and return this rank's."""
    if comm.size == 1:
        return keys
    offsets = offsets_of(np.array(comm.gather(len(keys))))
    cuts = offsets[-1] * np.arange(comm.size + 1) // comm.size
    counts = np.diff(np.clip(cuts - offsets[comm.rank], 0, len(keys)))
    return comm.exchange(keys, counts)[0]


def are_states(keys: Array, states: Array, comm: Communicator) -> Array:
    """Whether each key is among the `states` of any rank."""
    if comm.size == 1:
        return positions_in(states, keys) >= 0
    counts = Owners.of(states, comm).counts(keys)
    asked, n_asked = comm.exchange(keys, counts)
    return comm.exchange(positions_in(states, asked) >= 0, n_asked, counts)[0]


def by_state(keys: Array, amounts: Array, states: Array, comm: Communicator) -> Array:
    """An amount for each of this rank's states, from those that any rank has for some keys."""
    counts = Owners.of(states, comm).counts(keys)
    keys, n_received = comm.exchange(keys, counts)
    result = np.zeros(len(states))
    result[positions_in(states, keys)] = comm.exchange(amounts, counts, n_received)[0]
    return result


def share_of(states: Array, targets: Array, comm: Communicator) -> tuple[Share, Array]:
    """The share of a rank whose `states` lead to `targets`, and the column of each target."""
    counts = Owners.of(states, comm).counts(targets)
    before, own, after = np.split(targets, offsets_of(counts)[comm.rank : comm.rank + 2])
    counts[comm.rank] = 0
    asked, n_asked = comm.exchange(np.append(before, after), counts)
    sizes = np.array(comm.gather(len(states)))
    share = Share(comm, sizes, counts, positions_in(states, asked), n_asked)
    ghosts = np.split(share.ghost_columns, [len(before)])
    return share, np.concatenate([ghosts[0], len(before) + positions_in(states, own), ghosts[1]])
