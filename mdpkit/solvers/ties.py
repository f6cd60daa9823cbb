"""Of the actions that a solve cannot tell apart, the first as written wins.

That makes the policy the same for every method. But two actions within the error of each other may
still differ, and a small loss on every step can add up. So a changed policy needs a proof of its
own that it earns the values to within the tolerance. Where there is none, the change is undone.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, first_in_rows, max_abs, row_pieces
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.proofs.floor import rows_keeping, states_keeping

_ATTEMPTS = 3
_BATCHES = 6


class FirstTied(NamedTuple):
    """Each state's first tied row, and whether that policy is proved to earn the values."""

    policy_rows: Array
    is_proved: bool


def tie_floor(operator: Operator, best: Array, errors: Array) -> Array:
    """In each state, the lowest Q value that may still be the best, given the values' errors."""
    width = 2 * errors + 2 * operator.rounding * np.abs(best)
    return np.asarray(best - np.where(np.isfinite(best), width, 0.0))


def first_tied(
    operator: Operator, answer: BoundedValues, options: Options, passed_over: Array | None = None
) -> FirstTied:
    """The policy that takes the first tied row everywhere, leaving out any `passed_over` rows."""
    is_tied = _tied_rows(operator, answer, passed_over)
    first = first_in_rows(is_tied, operator.offsets)
    np.copyto(first, answer.policy_rows, where=first < 0)
    is_large = operator.whole.n_entries >= operator.tuning.ties_by_backup_from
    if not is_large or operator.comm.all(np.array_equal(first, answer.policy_rows)):
        return FirstTied(first, False)
    return _first_keeping_floor(operator, answer, options, first, is_tied)


def _tied_rows(operator: Operator, answer: BoundedValues, passed_over: Array | None) -> Array:
    """Whether each row may be the best of its state. None is, where the value is infinite."""
    is_finite = np.isfinite(answer.values)
    size = max_abs(answer.values[is_finite])
    q, best = operator.q_near_best(
        answer.values, 3 * (max_abs(answer.errors) + operator.rounding * size)
    )
    is_tied = np.empty(operator.n_rows, bool)
    for states, rows, offsets in row_pieces(operator.offsets):
        own_q, own_best = q[rows], best[states]
        if passed_over is not None:
            own_q = np.where(passed_over[rows] | np.isnan(own_q), -np.inf, own_q)
            own_best = operator.kernels.best(offsets, own_q, 0.0)
        lowest = tie_floor(operator, own_best, answer.errors[states])
        lowest = np.where(is_finite[states], lowest, np.nan)
        is_tied[rows] = own_q >= np.repeat(lowest, np.diff(offsets))
    return is_tied


def _first_keeping_floor(
    operator: Operator, answer: BoundedValues, options: Options, first: Array, is_tied: Array
) -> FirstTied:
    """On a large model a second solve would cost too much, so one backup must prove the policy.

    A tied row then counts only if it keeps a floor that is as far below the values as the tolerance
    allows. The floor follows the shape of the errors, which the proved policy is known to keep.
    """
    comm, is_finite = operator.comm, np.isfinite(answer.values)
    floor = np.where(is_finite, answer.values, 0.0)
    room = np.min(options.allowed(floor) / answer.errors, where=answer.errors > 0, initial=1e6)
    floor -= 0.99 * comm.min(room) * answer.errors
    is_open = (first != answer.policy_rows) | ~states_keeping(operator, floor, answer.policy_rows)
    is_open &= is_finite & operator.nonterminal

    keeps = is_tied & np.repeat(is_open, operator.row_counts)
    # A batch of rows is copied in order to be tested, so the batches are kept to a share of all.
    batch = max(operator.n_rows // _BATCHES, operator.tuning.rows_at_once)
    n_batches = 1 + int(comm.max(int(np.count_nonzero(keeps)) // batch))
    for rows in np.array_split(np.flatnonzero(keeps), n_batches):
        keeps[rows] = rows_keeping(operator, floor, rows)
    first_keeping = first_in_rows(keeps, operator.offsets)
    if comm.any((is_open & (first_keeping < 0)).any()):
        return FirstTied(first, False)
    np.copyto(first, first_keeping, where=is_open)
    return FirstTied(first, True)


def prefer_first(
    answer: BoundedValues,
    first: FirstTied,
    options: Options,
    earned_by: Callable[[Array], BoundedValues],
) -> BoundedValues:
    """The answer with the first tied rows, wherever they are proved to keep its values.

    `earned_by` gives a policy's own values with their bounds.
    """
    rows, comm = first.policy_rows, answer.comm
    if first.is_proved:
        return replace(answer, policy_rows=rows)
    allowed = options.allowed(np.where(np.isfinite(answer.values), answer.values, 0.0))
    needed = answer.values - np.where(answer.errors <= allowed, allowed, 2 * answer.errors)
    for _ in range(_ATTEMPTS):
        is_changed = rows != answer.policy_rows
        if not comm.any(is_changed.any()):
            break
        earned = earned_by(rows)
        falls_short = ~(earned.values - earned.errors >= needed)
        if not comm.any(falls_short.any()):
            return replace(answer, policy_rows=rows)
        if not comm.any((falls_short & is_changed).any()):
            break
        rows = np.where(falls_short, answer.policy_rows, rows)
    return answer
