"""Running a method until its values are proved, or until it is clear that they will not be."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from mdpkit.base.arrays import Array, freeze
from mdpkit.base.errors import LimitError
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.methods.base import GaveUp, Method, checked_proposals
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.sparse import MatrixOperator, as_matrix, can_be_matrix
from mdpkit.solvers.options import SHARE, Options
from mdpkit.solvers.proofs.bounded import BoundedValues, pinned, unproved
from mdpkit.solvers.proofs.residual import ResidualBounds
from mdpkit.solvers.refinement import refine_and_bound
from mdpkit.solvers.stagnation import StagnationMonitor, check_finite

_AFTER_FAILED_MARGIN = 1000
"""A margin costs a solve. If one fails, the next waits for a residual this many times smaller."""


def converge(
    operator: Operator,
    method: Method,
    options: Options,
    monitor: Monitor,
    guess: Array | None = None,
) -> BoundedValues:
    """Solve a discounted problem, or one in which every policy stops or loses without limit.

    The method's own backups say only when a proof is worth trying. The proofs get nothing from it
    but values.
    """
    if not operator.whole.n_rows:
        return unproved(operator, operator.terminal_values)  # All are terminal, and so exact.
    bounds, stagnation = ResidualBounds(operator), StagnationMonitor(operator)
    bound_to_show = _bound_for_observers(operator)
    start = operator.terminal_values if guess is None else freeze(pinned(operator, guess).view())
    proposals = method.propose(
        operator, start, replace(options, is_start_close=guess is not None), monitor
    )
    values, failure, worth_proving = operator.terminal_values, None, 1.0
    search: Method = Auto()
    try:
        for proposal in checked_proposals(proposals, method, operator):
            backup, name = proposal.backup_by(operator), proposal.method or method.name
            values, search = backup.values, proposal.follow_up or search
            check_finite(backup.size, name)
            rows = backup.greedy_rows if proposal.policy_rows is None else proposal.policy_rows
            monitor.count(name, proposal.values, rows, partial(bound_to_show, values))
            monitor.keep(partial(np.asarray, backup.new_values))
            if bounds.shortfall(backup, SHARE * options.tolerance) <= worth_proving:
                if bounds.applies:
                    answer: BoundedValues | None = bounds.prove(values)
                else:
                    answer = refine_and_bound(operator, values, search, options, monitor)
                    worth_proving /= _AFTER_FAILED_MARGIN
                if answer is not None and options.is_met(answer, SHARE):
                    return answer
                # The method's backup promised too much, so it must not pass for a stall either.
                backup = operator.full_backup(pinned(operator, values))
            stagnation.see(backup)
            failure = stagnation.why_stop(monitor, name)
            if failure or stagnation.has_stalled:
                break
            del proposal, backup, rows  # They need not outlive the next factorisation.
    except GaveUp as reason:
        failure = str(reason)
    answer = _best_proof(bounds, values, search, options, monitor, is_cut_short=bool(failure))
    return options.judged(replace(answer, failure=failure or monitor.out_of_time()))


def _bound_for_observers(operator: Operator) -> Callable[[Array], float]:
    """The bound that progress and history show, worked out where it cannot affect the solve."""

    @cache
    def bounds() -> ResidualBounds:
        return ResidualBounds(replace(operator, kernels=operator.kernels.for_observers()))

    return lambda values: bounds().largest_error(values)


def _best_proof(
    bounds: ResidualBounds,
    values: Array,
    search: Method,
    options: Options,
    monitor: Monitor,
    *,
    is_cut_short: bool,
) -> BoundedValues:
    """The tightest proof for a method's last values. A dearer one is tried only if it is needed."""
    operator = bounds.operator
    answer = bounds.prove(values)
    may_work_on = not (is_cut_short or options.is_rough)
    has_no_bound = operator.comm.max_abs(answer.errors) == np.inf
    if not monitor.out_of_time() and (has_no_bound or not is_cut_short):
        refined = refine_and_bound(
            operator, values, search, options, monitor, may_correct=may_work_on
        )
        answer = min(refined or answer, answer, key=options.shortfall)
    will_do = options.is_met(answer) or (operator.discount < 1 and options.is_met_relaxed(answer))
    if will_do or not may_work_on or not can_be_matrix(operator):
        return answer
    try:
        explicit = as_matrix(operator)
    except LimitError:
        return answer
    return _by_elimination(explicit, answer, options, monitor)


def _by_elimination(
    operator: MatrixOperator, answer: BoundedValues, options: Options, monitor: Monitor
) -> BoundedValues:
    """For a process too slow for any residual in floats: GTH elimination, or else decimals."""
    from mdpkit.solvers.precise.answers import precise_values
    from mdpkit.solvers.proofs.gth_certificate import certify_by_gth

    certified = None if monitor.out_of_time() else certify_by_gth(operator)
    answer = min(certified or answer, answer, key=options.shortfall)
    if not options.for_decimals.judged(answer).failure:
        return answer
    precise = precise_values(operator, answer.policy_rows, options.tolerance, monitor)
    return min(precise or answer, answer, key=options.shortfall)
