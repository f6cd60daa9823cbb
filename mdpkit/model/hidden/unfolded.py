"""A POMDP as its solver sees it: only the states in which decisions are made and can matter.

Under a horizon, each state is there once for each time at which it can occur. Otherwise the start
has copies of its own, since a wide prior would keep apart no two of the states in it. What stopping
or the end of the horizon is worth goes into the reward of the step before, so rows may sum to less
than 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, csr, longest_row, offsets_of, owners_of, ranges
from mdpkit.base.clock import checkpoint
from mdpkit.base.digraph import reachable
from mdpkit.model.hidden.signals import Signals
from mdpkit.model.mdp import MDP


@dataclass(frozen=True, eq=False)
class Unfolded:
    """The arrays of `MDP` and `Signals`, over these states.

    Attributes:
        origins: Each state's index in the model.
        times: Each state's time, or without a horizon, 0 at the start and 1 later.
        start: The probability of each at the start. The rest is on states that have stopped.
        is_open: For each of the model's own states, whether a decision there can matter.
        reward_size: The largest sum of the magnitudes of the terms of a reward.
        roundings: How many floating-point operations lie between the model and a reward or a row.
    """

    origins: Array
    times: Array
    offsets: Array
    pair_actions: Array
    rewards: Array
    steps: Matrix
    arrival_states: Array
    observations: Matrix
    start: Array
    is_open: Array
    reward_size: float
    roundings: int

    @property
    def n_states(self) -> int:
        return len(self.origins)


class _Layer(NamedTuple):
    """The pairs of some states at one time. Arrivals still name the model's own states."""

    counts: Array
    pair_actions: Array
    rewards: Array
    steps: Matrix
    arrival_states: Array
    observations: Matrix
    reward_size: float
    roundings: int


def unfold(mdp: MDP, signals_at: Callable[[int], Signals]) -> Unfolded:
    """Keep the states that the start can lead to."""
    if mdp.horizon is None:
        goes_on = ~mdp.terminal & ~_is_idle(mdp, signals_at(0))
        starts, later = np.flatnonzero((mdp.start > 0) & ~mdp.terminal), _later(mdp, signals_at(0))
        by_time = [starts, later[goes_on[later]]]
        layers = [_layer(mdp, signals_at(0), own, goes_on, mdp.terminal_values) for own in by_time]
        arrivals = [
            len(starts) + np.searchsorted(by_time[1], each.arrival_states) for each in layers
        ]
        return _joined(mdp, by_time, layers, arrivals, goes_on)
    by_time, layers, arrivals = [np.flatnonzero((mdp.start > 0) & ~mdp.terminal)], [], []
    n_states = n_entries = 0
    is_steady = False  # Whether the next layer is the same as the last, unless it ends the run.
    for time in range(mdp.horizon):
        checkpoint(f"unfolding: time {time:,}")
        is_last = time == mdp.horizon - 1
        if is_last or not is_steady:
            goes_on = ~mdp.terminal & (not is_last)
            final_values = mdp.horizon_values if is_last else mdp.terminal_values
            layer = _layer(mdp.at_time(time), signals_at(time), by_time[-1], goes_on, final_values)
            following, positions = np.unique(layer.arrival_states, return_inverse=True)
            is_steady = not mdp.depends_on_time and np.array_equal(following, by_time[-1])
        n_states += len(by_time[-1])
        n_entries += len(layer.rewards) + layer.steps.nnz + layer.observations.nnz
        mdp.limits.check_states(n_states)
        mdp.limits.check_transitions(n_entries)
        layers.append(layer)
        arrivals.append(n_states + positions)
        if not len(following):
            break
        by_time.append(following)
    return _joined(mdp, by_time, layers, arrivals, ~mdp.terminal)


def _is_idle(mdp: MDP, signals: Signals) -> Array:
    """Whether each state has all the actions, and none of them pays or leads anywhere else.

    Files that have no terminal states end their runs so.
    """
    steps = signals.steps
    leaves = signals.states[steps.indices] != mdp.pair_states[owners_of(steps.indptr)]
    matters = (mdp.rewards != 0) | (np.bincount(owners_of(steps.indptr), leaves, mdp.n_pairs) > 0)
    has_all = np.diff(mdp.state_offsets) == len(mdp.actions)
    return np.asarray(has_all & (np.bincount(mdp.pair_states, matters, mdp.n_states) == 0))


def _later(mdp: MDP, signals: Signals) -> Array:
    """The states that can occur after the first step."""
    steps = signals.steps
    heads, offsets = signals.states[steps.indices], steps.indptr[mdp.state_offsets]
    firsts = heads[np.repeat(mdp.start > 0, np.diff(offsets))]
    return np.flatnonzero(reachable(heads, offsets, np.unique(firsts)))


def _layer(model: MDP, signals: Signals, states: Array, goes_on: Array, final: Array) -> _Layer:
    counts = np.diff(model.state_offsets)[states]
    rows = ranges(model.state_offsets[states], counts)
    steps = signals.steps[rows]
    at_end = np.where(goes_on, 0.0, final)[signals.states]
    rewards = model.rewards[rows] + model.discount * (steps @ at_end)
    size = float((np.abs(model.rewards[rows]) + steps @ np.abs(at_end)).max(initial=0))
    is_used = np.bincount(steps.indices, minlength=len(signals.states)) > 0
    kept = np.flatnonzero(is_used & goes_on[signals.states])
    roundings = signals.roundings + 2 * (longest_row(steps) + longest_row(signals.observations)) + 4
    return _Layer(
        counts,
        model.pair_actions[rows],
        rewards,
        steps[:, kept],
        signals.states[kept],
        signals.observations[kept],
        size,
        roundings,
    )


def _joined(
    mdp: MDP, by_time: list[Array], layers: list[_Layer], arrivals: list[Array], is_open: Array
) -> Unfolded:
    origins = np.concatenate(by_time)
    times = np.repeat(np.arange(len(by_time)), list(map(len, by_time)))
    firsts = offsets_of(np.array(list(map(len, arrivals))))
    steps = csr(
        np.concatenate([layer.steps.data for layer in layers]),
        np.concatenate([layer.steps.indices + firsts[at] for at, layer in enumerate(layers)]),
        offsets_of(np.concatenate([np.diff(layer.steps.indptr) for layer in layers])),
        int(firsts[-1]),
    )
    return Unfolded(
        origins=origins,
        times=times,
        offsets=offsets_of(np.concatenate([layer.counts for layer in layers])),
        pair_actions=np.concatenate([layer.pair_actions for layer in layers]),
        rewards=np.concatenate([layer.rewards for layer in layers]),
        steps=steps,
        arrival_states=np.concatenate(arrivals),
        observations=sparse.vstack([layer.observations for layer in layers], format="csr"),
        start=np.where(times == 0, mdp.start[origins], 0.0),
        is_open=is_open,
        reward_size=max(layer.reward_size for layer in layers),
        roundings=max(layer.roundings for layer in layers),
    )
