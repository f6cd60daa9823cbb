"""Backward induction by compiled kernels, for a large model or a long horizon without `time`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.jit import csr_arrays, has_numba, readonly_view
from mdpkit.model.policy import pairs_at
from mdpkit.solvers.kernels.induction import Rows, many_steps, one_step
from mdpkit.solvers.methods.backward_induction import BackwardInduction
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.sparse import FactoredOperator, MatrixOperator
from mdpkit.solvers.rounding import error_one_step_earlier
from mdpkit.solvers.stagnation import check_finite

_ENTRIES_PER_NUMPY_STEP = 75_000
"""The overhead of one step in numpy, as the entries that it could multiply in that time."""
_ENTRIES_PER_CALL = 5_000_000
"""The work after which a run of steps pauses, to heed the limits and show progress."""


def _is_small(operator: FactoredOperator) -> bool:
    """Whether one call of a kernel can take many steps."""
    return isinstance(operator, MatrixOperator) and not operator.kernels.is_compiled


def is_worth_compiling(operator: FactoredOperator, horizon: int, by_state: bool) -> bool:
    """Whether numba is there, and numpy would take longer than importing it."""
    if by_state and not _is_small(operator):
        return False
    work = horizon * (operator.whole.n_entries + _ENTRIES_PER_NUMPY_STEP)
    is_long = work > operator.tuning.work_worth_numba
    return operator.comm.all(operator.kernels.is_compiled or (is_long and has_numba()))


@dataclass(frozen=True, eq=False)
class Reached:
    """The earliest time that has been planned so far."""

    time: int
    values: Array
    next_values: Array
    errors: Array | float
    """One for each state, or one for all."""


def compiled_induction(
    operator: FactoredOperator,
    horizon: int,
    final_values: Array,
    final_errors: float | Array,
    schedule: Array,
    widest_tie: float | None,
    monitor: Monitor,
    by_state: bool,
) -> Iterator[Reached]:
    """Go back in time, and pause now and then. Each step is counted as an iteration.

    The ranks are written to `schedule`, unless `widest_tie` is None, when they are read from it. If
    it has only one time, that stands for all.
    """
    rows = Rows(
        readonly_view(operator.offsets),
        *csr_arrays(operator.factors[0]),
        readonly_view(operator.rewards),
        readonly_view(operator.terminal_values),
        discount=float(operator.discount),
        rounding=operator.rounding,
        reward_error=operator.largest_reward_error,
        is_sure=operator.is_sure,
        is_scheduled=widest_tie is None,
        widest_tie=widest_tie or 0.0,
    )
    by_parity = np.stack([final_values, final_values]).astype(float)
    time, size, error = horizon, operator.comm.max_abs(final_values), float(np.max(final_errors))
    errors_by_parity = np.full((2, operator.n_states if by_state else 0), final_errors)
    is_small = _is_small(operator)
    at_once = _ENTRIES_PER_CALL // (operator.n_entries + operator.n_states) if is_small else 1
    while time:
        steps = monitor.iterations_at_once(min(time - 1, at_once))  # It pauses at time 1.
        time -= steps
        values, next_values = by_parity[time % 2], by_parity[(time + 1) % 2]
        ranks = schedule[min(time, len(schedule) - 1)]
        if is_small:
            size, error = many_steps(
                rows, by_parity, errors_by_parity, size, error, schedule, time + steps, time
            )
        else:
            size, error = _shared_step(operator, rows, next_values, size, error, values, ranks)
        check_finite(size)
        # Nothing is known of the values at time 0 until the last step.
        bound = partial(float, np.inf if time else error)
        policy_rows = pairs_at(ranks, operator.offsets) if monitor.keeps_history else ranks
        monitor.count(BackwardInduction.name, values, policy_rows, bound, steps)
        yield Reached(time, values, next_values, errors_by_parity[time % 2] if by_state else error)


def _shared_step(
    operator: FactoredOperator,
    rows: Rows,
    next_values: Array,
    next_size: float,
    next_error: float,
    values: Array,
    ranks: Array,
) -> tuple[float, float]:
    """One step by all the threads. Returns the size and the error of the values."""
    onward = operator.after_first_step(next_values)
    arguments = rows, onward, next_size, next_error, values, ranks
    by_piece = operator.kernels.run(one_step, len(values), len(rows.data), *arguments)
    size, given_up = map(operator.comm.max, np.max(by_piece, axis=0).tolist())
    noise = rows.rounding * max(size, next_size) + rows.reward_error
    return size, error_one_step_earlier(next_error, rows.discount, noise + given_up, rows.rounding)
