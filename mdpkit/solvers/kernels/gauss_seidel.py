"""Gauss-Seidel sweeps, on a copy of the problem whose states are in the order of the sweep.

A state's *position* is its place in that order. Reading memory in order is what makes a sweep fast.
"""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, Matrix
from mdpkit.base.jit import csr_arrays, inlined, kernel, readonly_view
from mdpkit.base.tuning import Tuning
from mdpkit.solvers.kernels.numpy_backend import Kernels

_STATES_SORTED_TOGETHER = 2**17
_SHORTEST_STRIP = 512
_NO_GAINS = np.zeros(0)
_NEGLIGIBLE_FLOW = 1e-40


class _Window(NamedTuple):
    """A copy of all the rows of some consecutive positions, as a CSR matrix over positions."""

    start: int
    offsets: Array
    indptr: Array
    indices: Array
    weights: Array
    """The discounted probabilities, with each row's self-loop divided out."""
    rewards: Array
    durations: Array
    """For relative values, the expected steps until each row leaves its state. Otherwise empty."""


class _PolicyRows(NamedTuple):
    """The row of a `_Window` that the current policy takes at each position in focus."""

    indptr: Array
    indices: Array
    weights: Array
    rewards: Array
    later_weights: Array
    """Each row's weight on the positions after its own, whose values are still the old ones."""
    durations: Array


class GaussSeidelSweeper:
    """Updates `values` in place, so that each state sees the new values of those before it.

    A row with the self-loop probability `p` is solved for its own value, which turns
    `V = r + g p V + rest` into `V = (r + rest) / (1 - g p)`. Sweeps cover the positions in focus,
    which at first are all. If the values are to be relative, `gains` has an estimate for each
    position, which is taken off the reward of every step.
    """

    def __init__(
        self,
        offsets: Array,
        matrix: Matrix,
        rewards: Array,
        discount: float,
        order: Array,
        kernels: Kernels,
        tuning: Tuning,
        *,
        is_relative: bool = False,
    ) -> None:
        self.order = order.astype(matrix.indices.dtype, copy=False)
        self.values = np.zeros(len(order))
        self.gains = np.zeros(len(order)) if is_relative else _NO_GAINS
        self._kernels, self._tuning = kernels, tuning
        self._farthest_ahead = 0
        positions = np.empty_like(self.order)
        positions[order] = np.arange(len(order), dtype=positions.dtype)
        offsets = readonly_view(offsets)
        indptr, indices, data = csr_arrays(matrix)
        self._problem = (offsets, indptr, indices, data, readonly_view(rewards), float(discount))
        self._positions = readonly_view(positions)
        self._first_rows, self._first_entries = np.empty((2, len(order) + 1), indptr.dtype)
        self._most_policy_entries = _lay_out(
            offsets, indptr, readonly_view(self.order), self._first_rows, self._first_entries
        )
        self.focus(0, len(order))

    def focus(self, start: int, stop: int) -> None:
        """Sweep only these positions from now on. `in_focus` is a view of their values."""
        self.release()
        entries = self._first_entries
        first_cut = int(entries[start]) + self._tuning.most_copied
        window_ends = np.arange(first_cut, int(entries[stop]), self._tuning.window)
        cuts = np.searchsorted(entries, window_ends.astype(entries.dtype))
        self._start = start
        self._cuts = sorted({*cuts.tolist(), stop})
        self.in_focus = self.values[start:stop]

    def release(self) -> None:
        """Free the copies, which are made again if the sweeps go on."""
        for name in ("_first_window", "_policy"):
            self.__dict__.pop(name, None)

    def load(self, values: Array) -> None:
        """Take these values, which are by state."""
        values.take(self.order, out=self.values, mode="clip")

    def unload(self) -> Array:
        """The current values, by state."""
        values = np.empty(len(self.order))
        values[self.order] = self.values
        return values

    def guess(self) -> None:
        """Start afresh, taking each state that comes later to be worth the same as this one."""
        for window in self._windows():
            _guess(*window, self.gains, self.values)

    def improve(self) -> float:
        """One sweep with every row, which also chooses the policy. Returns the largest change."""
        results = [
            _improve(*window, self.gains, self.values, self._start, *self._policy)
            for window in self._windows()
        ]
        self._farthest_ahead = max(ahead for _, ahead in results)
        return max(change for change, _ in results)

    def follow(self, sweeps: int, over_relaxation: float) -> float:
        """Sweeps of the policy alone. Returns the largest change of the last one.

        Each change is enlarged by `over_relaxation` times the weight on positions yet to be
        updated.
        """
        if "_policy" not in self.__dict__:
            self.improve()
        strip = max(self._farthest_ahead, _SHORTEST_STRIP)
        return _follow(*self._policy[:-1], over_relaxation, sweeps, strip, self._start, self.values)

    def push(self, flows: Array) -> Array:
        """Move `flows` along the policy in place, by the transpose of a sweep of all positions.

        Returns the time that they spend at each position on the way.
        """
        policy, times = self._policy, np.empty(len(flows))
        _push(policy.indptr, policy.indices, policy.weights, policy.durations, flows, times)
        return times

    def raise_gains(self, change: Array) -> None:
        """Add to each position's gain."""
        self.gains += change
        self._policy.rewards[:] -= change * self._policy.durations

    @cached_property
    def _policy(self) -> _PolicyRows:
        size, index = len(self.in_focus), self._first_entries.dtype
        in_focus = int(self._first_entries[self._cuts[-1]] - self._first_entries[self._start])
        room = min(self._most_policy_entries, in_focus)
        return _PolicyRows(
            indptr=np.zeros(size + 1, index),
            indices=np.empty(room, index),
            weights=np.empty(room),
            rewards=np.empty(size),
            later_weights=np.empty(size, np.float32),
            durations=np.empty(len(self.gains)),
        )

    @cached_property
    def _first_window(self) -> _Window:
        return self._window(self._start, self._cuts[0])

    def _windows(self) -> Iterator[_Window]:
        """The first window stays copied. To bound the memory, the others are made afresh."""
        yield self._first_window
        yield from itertools.starmap(self._window, itertools.pairwise(self._cuts))

    def _window(self, start: int, stop: int) -> _Window:
        offsets = self._first_rows[start : stop + 1]
        first_entries = self._first_entries[start : stop + 1]
        if start:
            offsets, first_entries = offsets - offsets[0], first_entries - first_entries[0]
        n_rows, n_entries = int(offsets[-1]), int(first_entries[-1])
        window = _Window(
            start,
            offsets,
            indptr=np.empty(n_rows + 1, offsets.dtype),
            indices=np.empty(n_entries, offsets.dtype),
            weights=np.empty(n_entries),
            rewards=np.empty(n_rows),
            durations=np.empty(n_rows if len(self.gains) else 0),
        )
        window.indptr[-1] = n_entries
        # Sorting each block of states keeps both the reads and the writes close together.
        states = self.order[start:stop].copy()
        for first in range(0, len(states), _STATES_SORTED_TOGETHER):
            states[first : first + _STATES_SORTED_TOGETHER].sort()
        inputs = (*self._problem, self._positions, readonly_view(states), first_entries)
        self._kernels.run(_reorder, len(states), n_entries, *inputs, *window)
        return window


@kernel
def _lay_out(
    offsets: Array, indptr: Array, order: Array, first_rows: Array, first_entries: Array
) -> int:
    """Find where each position's rows and entries start. Returns the most entries of a policy."""
    rows = entries = most = np.int64(0)
    for position in range(len(order)):
        first_rows[position], first_entries[position] = rows, entries
        longest = np.int64(0)
        for row in range(offsets[order[position]], offsets[order[position] + 1]):
            length = np.int64(indptr[row + np.uint64(1)] - indptr[row])
            rows += 1
            entries += length
            longest = max(longest, length)
        most += longest
    first_rows[len(order)], first_entries[len(order)] = rows, entries
    return int(most)


@kernel
def _reorder(
    start: int,
    stop: int,
    offsets: Array,
    indptr: Array,
    indices: Array,
    data: Array,
    rewards: Array,
    discount: float,
    positions: Array,
    states: Array,
    first_entries: Array,
    first_position: int,
    new_offsets: Array,
    new_indptr: Array,
    new_indices: Array,
    weights: Array,
    new_rewards: Array,
    durations: Array,
) -> None:
    """Copy the rows of `states[start:stop]` into a window."""
    one = np.uint64(1)
    for state in states[start:stop]:
        position = np.uint64(positions[state]) - np.uint64(first_position)
        new_row = np.uint64(new_offsets[position])
        at = np.uint64(first_entries[position])
        for row in range(offsets[state], offsets[state + one]):
            first, outflow, has_self_loop = at, 0.0, False
            # A self-loop stays, with weight 0, since rows of one length run faster.
            for entry in range(indptr[row], indptr[row + one]):
                weight = data[entry] * discount if indices[entry] != state else 0.0
                new_indices[at], weights[at] = positions[indices[entry]], weight
                outflow += weight
                has_self_loop |= indices[entry] == state
                at += one
            new_indptr[new_row], new_rewards[new_row] = first, rewards[row]
            outflow += 1 - discount
            if has_self_loop and outflow:
                new_rewards[new_row] /= outflow
                for entry in range(first, at):
                    weights[entry] /= outflow
            elif has_self_loop and len(durations):  # It never leaves, so it is left as it is.
                weights[first] = 1.0
            elif has_self_loop:  # It never leaves, which at discount 1 loses without limit.
                new_rewards[new_row] = -np.inf
            if len(durations):
                durations[new_row] = 1 / outflow if has_self_loop and outflow else 1.0
            new_row += one


@inlined
def _net_reward(rewards: Array, durations: Array, row: Any, gains: Array, position: Any) -> Any:
    """A row's reward, less its position's gain for as long as the row takes, if there are gains."""
    return rewards[row] - gains[position] * durations[row] if len(gains) else rewards[row]


@kernel
def _guess(
    start: int,
    offsets: Array,
    indptr: Array,
    indices: Array,
    weights: Array,
    rewards: Array,
    durations: Array,
    gains: Array,
    values: Array,
) -> None:
    one = np.uint64(1)
    for own in range(np.uint64(len(offsets) - 1)):
        position = np.uint64(start) + own
        best = -np.inf
        for row in range(offsets[own], offsets[own + one]):
            total, weight_known = _net_reward(rewards, durations, row, gains, position), 1.0
            for entry in range(indptr[row], indptr[row + one]):
                if indices[entry] < position:
                    total += weights[entry] * values[indices[entry]]
                else:
                    weight_known -= weights[entry]
            if weight_known > 1e-9:
                best = max(best, total / weight_known)
        if best > -np.inf:
            values[position] = best


@kernel
def _improve(
    start: int,
    offsets: Array,
    indptr: Array,
    indices: Array,
    weights: Array,
    rewards: Array,
    durations: Array,
    gains: Array,
    values: Array,
    focus: int,
    policy_indptr: Array,
    policy_indices: Array,
    policy_weights: Array,
    policy_rewards: Array,
    later_weights: Array,
    policy_durations: Array,
) -> tuple[float, int]:
    """Returns the largest change, and how many positions ahead a chosen row can lead."""
    one = np.uint64(1)
    at = np.uint64(policy_indptr[start - focus])
    change, ahead = 0.0, np.int64(0)
    for own in range(np.uint64(len(offsets) - 1)):
        position = np.uint64(start) + own
        best, best_row = -np.inf, np.uint64(0)
        for row in range(offsets[own], offsets[own + one]):
            total = _net_reward(rewards, durations, row, gains, position)
            for entry in range(indptr[row], indptr[row + one]):
                total += weights[entry] * values[indices[entry]]
            if total > best:
                best, best_row = total, np.uint64(row)
        # A terminal state gets an empty row, whose reward keeps its value.
        place = position - np.uint64(focus)
        policy_indptr[place], policy_rewards[place] = at, values[position]
        later = 0.0
        if best > -np.inf:
            change = max(change, abs(best - values[position]))
            values[position] = best
            policy_rewards[place] = _net_reward(rewards, durations, best_row, gains, position)
            if len(gains):
                policy_durations[place] = durations[best_row]
            for entry in range(indptr[best_row], indptr[best_row + one]):
                policy_indices[at], policy_weights[at] = indices[entry], weights[entry]
                later += weights[entry] if indices[entry] > position else 0.0
                ahead = max(ahead, np.int64(indices[entry]) - np.int64(position))
                at += one
        later_weights[place] = min(later, 0.5)
    policy_indptr[start - focus + len(offsets) - 1] = at
    return change, int(ahead)


@kernel
def _follow(
    indptr: Array,
    indices: Array,
    weights: Array,
    rewards: Array,
    later_weights: Array,
    over_relaxation: float,
    sweeps: int,
    strip: int,
    focus: int,
    values: Array,
) -> float:
    """Each sweep runs one strip behind the one before it, and so finds the rows in the cache."""
    one = np.uint64(1)
    last_change = 0.0
    for front in range(0, len(rewards) + (sweeps - 1) * strip, strip):
        for sweep in range(sweeps):
            first = front - sweep * strip
            end = min(first + strip, len(rewards))
            change = 0.0
            for place in range(np.uint64(max(first, 0)), np.uint64(max(end, 0))):
                position = place + np.uint64(focus)
                total = rewards[place]
                for entry in range(indptr[place], indptr[place + one]):
                    total += weights[entry] * values[indices[entry]]
                step = total - values[position]
                values[position] = total + over_relaxation * later_weights[place] * step
                change = max(change, abs(step))
            if sweep == sweeps - 1:
                last_change = max(last_change, change)
    return last_change


@kernel
def _push(
    indptr: Array, indices: Array, weights: Array, durations: Array, flows: Array, times: Array
) -> None:
    for position in range(len(flows) - 1, -1, -1):
        flow, flows[position] = flows[position], 0.0
        times[position] = flow * durations[position]
        if flow > _NEGLIGIBLE_FLOW:
            for entry in range(indptr[position], indptr[position + 1]):
                flows[indices[entry]] += flow * weights[entry]
