"""Running episodes, and copying a rule's weights at some of them, without leaving compiled code.

Going in and out of that code costs as much as thousands of steps. So a run stays inside for as
long as it can, and its copies are checked and scored together afterwards.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.jit import allocation_free_kernel, inlined
from mdpkit.simulation.episodes import Agent, Environment, EpisodeLog, batches, run_episodes

_NUMBERS_AT_ONCE = 2**18
"""The copies of a table that are held at one time have about this many numbers."""


class Tables(NamedTuple):
    """What is scored of a rule. It holds weights, or the tables that those give.

    In snapshots, each array has a row for each time that it was copied.
    """

    estimates: Array
    preferences: Array
    """What the behaviour ranks the actions by."""
    gain: Array


def legs(checkpoints: Array, max_steps: int, table_size: int, may_gather: bool) -> list[Array]:
    """Split a run into legs, each so short that Ctrl-C is soon noticed.

    A leg has the number of episodes before it, and then those after which it takes a snapshot:
    each checkpoint, and its end. Unless it `may_gather` several, that is just one.
    """
    most_stops = max(1, _NUMBERS_AT_ONCE // max(1, table_size)) if may_gather else 1

    def parts(first: int, end: int) -> Iterator[Array]:
        within = checkpoints[(first < checkpoints) & (checkpoints < end)]
        stops = np.concatenate([[first], within, [end]])
        return (stops[at : at + most_stops + 1] for at in range(0, len(stops) - 1, most_stops))

    return [leg for span in batches(0, int(checkpoints[-1]), max_steps) for leg in parts(*span)]


def run_leg(
    environment: Environment,
    agent: Agent,
    discount: float,
    max_steps: int,
    rng: Generator,
    log: EpisodeLog,
    leg: Array,
    tables: Tables,
    snapshots: Tables,
    largest_rewards: Array,
) -> None:
    """Run a leg. At each stop, copy the tables and note the largest reward since the last one."""
    for stop in range(len(leg) - 1):
        largest_rewards[stop] = run_episodes(
            environment, agent, discount, max_steps, rng, log, leg[stop], leg[stop + 1]
        )
        _copy(tables.estimates, snapshots.estimates, stop)
        _copy(tables.preferences, snapshots.preferences, stop)
        _copy(tables.gain, snapshots.gain, stop)


run_leg_compiled = allocation_free_kernel(run_leg)
"""`run_leg` compiled, for an environment and an agent that are both named tuples."""


@inlined
def _copy(table: Array, copies: Array, row: int) -> None:
    """numba's assignment to a slice could allocate, so this is a loop."""
    for item in range(len(table)):
        copies[row, item] = table[item]
