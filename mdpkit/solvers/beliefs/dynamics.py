"""A POMDP laid out block by block, as the search and its proofs read it.

A *move* is an action in a block. It has a *pair* for each state of the block, and a *branch* for
each observation that can follow, which leads into one block. Within a block or a move, states,
arrivals and branches are numbered from 0. A table with ranges has one more record, to close them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, distinct_rows, offsets_of, owners_of, ranges
from mdpkit.model.hidden.unfolded import Unfolded

BLOCK = np.dtype([("size", "i8"), ("states", "i8"), ("moves", "i8"), ("most_branches", "i8")])
MOVE = np.dtype([("block", "i8"), ("pairs", "i8"), ("arrivals", "i8"), ("branches", "i8")])
PAIR = np.dtype([("reward", "f8"), ("steps", "i8")])
STEP = np.dtype([("arrival", "i8"), ("probability", "f8")])
ARRIVAL = np.dtype([("state", "i8"), ("signals", "i8")])
SIGNAL = np.dtype([("branch", "i8"), ("probability", "f8")])
BRANCH = np.dtype([("block", "i8"), ("place", "i8")])
"""`place` is where the branch's belief begins, in a buffer for all the branches of its move."""
ENTRY = np.dtype([("state", "i8"), ("probability", "f8")])
"""One state of a belief."""


class Dynamics(NamedTuple):
    """A field that is named after another table is where the record's range there begins."""

    discount: float
    blocks: Array
    moves: Array
    pairs: Array
    steps: Array
    arrivals: Array
    signals: Array
    branches: Array


@dataclass(frozen=True, eq=False)
class Layout:
    """The dynamics, with the way back to the model. Under a horizon, blocks are in order of time.

    Attributes:
        origins: For each state, block after block, its index in the model.
        block_times: The time of each block.
        durations: For each block, a bound on the expected discounted number of steps to come. It
            falls by at least 1 with each step, after discounting.
        move_actions: Each move's action in the model.
        branch_observations: Each branch's observation.
        start_block: The block in which a run begins.
        start: The belief then. Its mass is that of the states in which something can still happen.
        reward_size: See `Unfolded`, as for `roundings`.
    """

    dynamics: Dynamics
    origins: Array
    block_times: Array
    durations: Array
    move_actions: Array
    branch_observations: Array
    start_block: int
    start: Array
    reward_size: float
    roundings: int
    has_horizon: bool

    @property
    def n_pairs(self) -> int:
        return len(self.dynamics.pairs) - 1

    @property
    def pair_moves(self) -> Array:
        return owners_of(self.dynamics.moves["pairs"])

    @property
    def pair_states(self) -> Array:
        """The state of each pair, counted over all blocks."""
        moves, blocks = self.dynamics.moves[self.pair_moves], self.dynamics.blocks
        return np.asarray(
            np.arange(self.n_pairs) - moves["pairs"] + blocks["states"][moves["block"]]
        )


def records(dtype: np.dtype[Any], **columns: Array) -> Array:
    """A table with these columns. The shorter ones are padded with zeros."""
    table = np.zeros(max(map(len, columns.values())), dtype)
    for name, column in columns.items():
        table[name][: len(column)] = column
    return table


def lay_out(model: Unfolded, blocks: Array, discount: float, horizon: int | None) -> Layout:
    """Sort the model's states into their blocks, and its pairs into moves."""
    examples, blocks = distinct_rows([model.times, blocks], model.n_states)
    order, sizes = np.argsort(blocks, kind="stable"), np.bincount(blocks)
    firsts = offsets_of(sizes)
    local = np.empty(model.n_states, np.int64)
    local[order] = np.arange(model.n_states) - np.repeat(firsts[:-1], sizes)

    block_moves = offsets_of(np.diff(model.offsets)[examples])
    move_blocks = owners_of(block_moves).astype(np.int64)
    move_pairs = offsets_of(sizes[move_blocks])
    pair_moves = owners_of(move_pairs)
    ranks = np.arange(len(move_blocks)) - block_moves[move_blocks]
    rows = model.offsets[order[ranges(firsts[move_blocks], sizes[move_blocks])]] + ranks[pair_moves]

    # Each move gets its own copy of the arrivals that it can lead to, in order of their states.
    steps = model.steps[rows]
    step_moves = pair_moves[owners_of(steps.indptr)]
    keys = [step_moves, model.arrival_states[steps.indices], steps.indices]
    first_steps, step_arrivals = distinct_rows(keys, steps.nnz)
    arrival_moves, arrivals = step_moves[first_steps], steps.indices[first_steps]
    move_arrivals = offsets_of(np.bincount(arrival_moves, minlength=len(move_blocks)))
    targets = model.arrival_states[arrivals]

    seen = model.observations[arrivals]
    signal_arrivals = owners_of(seen.indptr)
    signal_moves = arrival_moves[signal_arrivals]
    first_signals, signal_branches = distinct_rows([signal_moves, seen.indices], seen.nnz)
    branch_moves = signal_moves[first_signals]
    n_branches = np.bincount(branch_moves, minlength=len(move_blocks))
    move_branches = offsets_of(n_branches)
    places = offsets_of(np.bincount(signal_branches, minlength=len(branch_moves)))

    most_branches = np.maximum.reduceat(n_branches, block_moves[:-1])
    dynamics = Dynamics(
        discount=float(discount),
        blocks=records(
            BLOCK, size=sizes, states=firsts, moves=block_moves, most_branches=most_branches
        ),
        moves=records(
            MOVE,
            block=move_blocks,
            pairs=move_pairs,
            arrivals=move_arrivals,
            branches=move_branches,
        ),
        pairs=records(PAIR, reward=model.rewards[rows], steps=steps.indptr),
        steps=records(
            STEP, arrival=step_arrivals - move_arrivals[step_moves], probability=steps.data
        ),
        arrivals=records(ARRIVAL, state=local[targets], signals=seen.indptr),
        signals=records(
            SIGNAL, branch=signal_branches - move_branches[signal_moves], probability=seen.data
        ),
        branches=records(
            BRANCH,
            block=blocks[targets[signal_arrivals[first_signals]]],
            place=places[:-1] - places[move_branches[branch_moves]],
        ),
    )
    starts, times = np.flatnonzero(model.start), model.times[examples]
    longest = np.inf if discount == 1 else 1 / (1 - discount)
    return Layout(
        dynamics=dynamics,
        origins=model.origins[order],
        block_times=times,
        durations=np.full(len(sizes), longest) if horizon is None else (horizon - times) * 1.0,
        move_actions=model.pair_actions[rows[move_pairs[:-1]]],
        branch_observations=seen.indices[first_signals],
        start_block=int(blocks[starts[0]]),
        start=records(ENTRY, state=local[starts], probability=model.start[starts]),
        reward_size=model.reward_size,
        roundings=model.roundings,
        has_horizon=horizon is not None,
    )
