"""The compiled loops of `GaussSeidelSweeper`, which says what their arrays hold."""

from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined, kernel

_NEGLIGIBLE_FLOW = 1e-40


@kernel
def lay_out(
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
def reorder(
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
def guess(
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
    """The values of later positions are not known yet, and nor are any that are NaN."""
    one = np.uint64(1)
    for own in range(np.uint64(len(offsets) - 1)):
        position = np.uint64(start) + own
        best = -np.inf
        for row in range(offsets[own], offsets[own + one]):
            total, weight_known = _net_reward(rewards, durations, row, gains, position), 1.0
            for entry in range(indptr[row], indptr[row + one]):
                if indices[entry] < position and not np.isnan(values[indices[entry]]):
                    total += weights[entry] * values[indices[entry]]
                else:
                    weight_known -= weights[entry]
            if weight_known > 1e-9:
                best = max(best, total / weight_known)
        if best > -np.inf:
            values[position] = best


@kernel
def improve(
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
def follow(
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
def push(
    indptr: Array, indices: Array, weights: Array, durations: Array, flows: Array, times: Array
) -> None:
    for position in range(len(flows) - 1, -1, -1):
        flow, flows[position] = flows[position], 0.0
        times[position] = flow * durations[position]
        if flow > _NEGLIGIBLE_FLOW:
            for entry in range(indptr[position], indptr[position + 1]):
                flows[indices[entry]] += flow * weights[entry]
