"""Backward induction in numba, with the choice among tied rows made in the same pass as the backup.

It does what `proofs.horizon` and `criteria.finite_horizon` do in numpy. A small model takes many
steps in one call, since a call costs more than its step.
"""

from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.jit import inlined, kernel
from mdpkit.solvers.rounding import error_one_step_earlier, tie_width


class Rows(NamedTuple):
    """A problem's rows, which lead to the columns of its first factor."""

    offsets: Array
    indptr: Array
    indices: Array
    data: Array
    rewards: Array
    terminal_values: Array
    discount: float
    rounding: float
    reward_error: float
    is_sure: bool
    is_scheduled: bool
    """Whether the ranks are given, and not to be chosen."""
    widest_tie: float
    """As for `tie_width`."""


@inlined
def _q(rows: Rows, row: np.uint64, onward: Array) -> float:
    if rows.is_sure:
        total: float = onward[rows.indices[row]]
    else:
        total = 0.0
        for entry in range(rows.indptr[row], rows.indptr[row + np.uint64(1)]):
            total += rows.data[entry] * onward[rows.indices[entry]]
    q: float = rows.rewards[row] + rows.discount * total
    return q


@inlined
def _step(
    start: int,
    stop: int,
    rows: Rows,
    onward: Array,
    next_size: float,
    next_error: float,
    values: Array,
    ranks: Array,
) -> tuple[float, float]:
    """Returns the largest magnitude of the values, and the most that a chosen row gives up."""
    one, size, given_up = np.uint64(1), 0.0, 0.0
    for state in range(np.uint64(start), np.uint64(stop)):
        first, end = np.uint64(rows.offsets[state]), np.uint64(rows.offsets[state + one])
        if first == end:
            best = rows.terminal_values[state]
        elif rows.is_scheduled:
            best = _q(rows, first + np.uint64(ranks[state]), onward)
        else:
            best, best_before, chosen = -np.inf, -np.inf, first
            for row in range(first, end):
                q = _q(rows, np.uint64(row), onward)
                if q > best:
                    best, best_before, chosen = q, best, np.uint64(row)
            error = rows.discount * next_error + rows.rounding * max(abs(best), next_size)
            floor = best - tie_width(error, best, rows.rounding, rows.widest_tie)
            if best_before >= floor > -np.inf:
                chosen = first
                while chosen + one < end and _q(rows, chosen, onward) < floor:
                    chosen += one
                given_up = max(given_up, best - _q(rows, chosen, onward))
            ranks[state] = chosen - first
        values[state] = best
        size = max(size, abs(best))
    return size, given_up


@inlined
def _errors_by_state(
    rows: Rows, next_values: Array, next_errors: Array, values: Array, ranks: Array, errors: Array
) -> float:
    """Fill in the `errors` of a step's values, which cover its chosen rows. Returns the largest."""
    one, largest = np.uint64(1), 0.0
    for state in range(np.uint64(len(values))):
        first, error = np.uint64(rows.offsets[state]), 0.0
        for row in range(first, np.uint64(rows.offsets[state + one])):
            is_chosen = np.uint64(row) == first + np.uint64(ranks[state])
            if rows.is_scheduled and not is_chosen:
                continue
            q = _q(rows, np.uint64(row), next_values)
            of_row = rows.rounding * abs(q) + rows.reward_error
            for entry in range(rows.indptr[row], rows.indptr[np.uint64(row) + one]):
                target = rows.indices[entry]
                of_target = rows.rounding * abs(next_values[target])
                of_row += rows.data[entry] * (of_target + rows.discount * next_errors[target])
            advantage = q - values[state]
            error = max(error, of_row + (abs(advantage) if is_chosen else advantage))
        errors[state] = error_one_step_earlier(0.0, 0.0, error, rows.rounding)
        largest = max(largest, errors[state])
    return largest


@kernel
def one_step(
    start: int,
    stop: int,
    rows: Rows,
    onward: Array,
    next_size: float,
    next_error: float,
    values: Array,
    ranks: Array,
) -> tuple[float, float]:
    """Fill in some states' `values` and `ranks`, given the `onward` value of each column."""
    return _step(start, stop, rows, onward, next_size, next_error, values, ranks)


@kernel
def many_steps(
    rows: Rows,
    by_parity: Array,
    errors_by_parity: Array,
    size: float,
    error: float,
    schedule: Array,
    late: int,
    early: int,
) -> tuple[float, float]:
    """Go back from the time `late` to `early`, and return the size and the error there.

    The values at a time are in `by_parity[time % 2]`. Each state's error is kept likewise, if there
    is room for it. It stops if the values overflow.
    """
    for time in range(late - 1, early - 1, -1):
        later, now, next_size = by_parity[(time + 1) % 2], by_parity[time % 2], size
        ranks = schedule[min(time, len(schedule) - 1)]
        size, given_up = _step(0, len(now), rows, later, next_size, error, now, ranks)
        if errors_by_parity.size:
            next_errors, errors = errors_by_parity[(time + 1) % 2], errors_by_parity[time % 2]
            error = _errors_by_state(rows, later, next_errors, now, ranks, errors)
        else:
            noise = rows.rounding * max(size, next_size) + rows.reward_error
            error = error_one_step_earlier(error, rows.discount, noise + given_up, rows.rounding)
        if not size < np.inf:
            break
    return size, error
