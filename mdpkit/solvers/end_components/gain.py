"""Finding the best gain within each end component. `proofs.gain` bounds what a method proposes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mdpkit.base.arrays import EPSILON, Array, freeze, max_abs
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.methods.base import GaveUp, Method, checked_proposals
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Backup, Operator
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import pinned
from mdpkit.solvers.proofs.gain import (
    GainBounds,
    prove_gain,
    remainder,
    tightened_by_gth,
    tightest,
    with_remainder,
)
from mdpkit.solvers.rounding import inflated
from mdpkit.solvers.stagnation import StagnationMonitor, check_finite

Goal = Callable[[Array, Array], bool]
"""Whether these lower and upper bounds on the gains will do."""

_DEEPER_REFINEMENTS = (2, 4, 8)
"""Each level of refinement gains about 16 digits, for a gain far below the rewards' rounding."""
_POOR_BIAS = 1e-6
"""A bias whose rounding is above this share of the rewards belongs to a poor policy."""
_FEW_DIGITS = 1e-3


def to_within(tolerance: float, unit: float = 1.0) -> Goal:
    """The goal that the bounds are this close, relative to the gain, or to a larger `unit`."""
    return lambda low, high: bool((high - low <= tolerance * np.maximum(unit, np.abs(low))).all())


def hides_rewards(operator: Operator, relative_values: Array) -> bool:
    """Whether these values are so large that their rounding blurs the rewards."""
    noise = operator.rounding * max_abs(relative_values)
    return not noise <= _POOR_BIAS * max_abs(operator.rewards)


def spoils_bias(operator: Operator, relative_values: Array) -> bool:
    """Whether these values are so large that the bias should be sought in decimals at once.

    Those are dear for a large model, so there floats are tried while the rewards keep three digits.
    """
    if operator.n_states <= operator.tuning.always_factorised:
        return hides_rewards(operator, relative_values)
    return not EPSILON * max_abs(relative_values) <= _FEW_DIGITS * max_abs(operator.rewards)


def best_gains(
    problem: EndComponentProblem,
    method: Method,
    options: Options,
    monitor: Monitor,
    *,
    needed: Goal,
    wanted: Goal | None = None,
    guess: Array | None = None,
) -> GainBounds:
    """Bounds on each component's gain, with a policy that earns the lower one.

    The method goes on to what is `wanted` while it makes progress. Dearer proofs follow only if it
    falls short of what is `needed`. The `guess` is of the relative values.
    """
    bounds = searched_gains(problem, method, options, monitor, wanted or needed, guess)
    if bounds.failure or needed(bounds.low, bounds.high):
        return bounds
    monitor.decide("refinement", "corrections by auto, since the last gains fell short of a proof")
    search = method if isinstance(method, Auto) else Auto()  # It may have factors at hand.
    refined = _refined(problem, bounds, search, options, monitor.aside(), depth=1)
    if not needed(refined.low, refined.high) and not problem.operator.has_choices:
        return tightened_by_gth(problem, refined)
    for depth in _DEEPER_REFINEMENTS if options.is_relative else ():
        if needed(refined.low, refined.high) or monitor.out_of_time():
            break
        refined = _refined(problem, bounds, search, options, monitor.aside(), depth)
    return refined


def tightened_in_decimals(
    problem: EndComponentProblem, bounds: GainBounds, tolerance: float, monitor: Monitor
) -> GainBounds:
    """The last resort for bounds that are further apart than the tolerance.

    If it is needed, the result has relative values that are NaN.
    """
    if bounds.failure or to_within(tolerance)(bounds.low, bounds.high):
        return bounds
    from mdpkit.solvers.precise.answers import precise_gains

    found = precise_gains(problem, bounds.policy_rows, to_within(tolerance / 100), monitor)
    if found is None or not (found[1] - found[0]).max() < (bounds.high - bounds.low).max():
        return bounds
    low, high, policy_rows = found
    unknown = np.full(len(policy_rows), np.nan)
    return replace(bounds, low=low, high=high, policy_rows=policy_rows, relative_values=unknown)


def searched_gains(
    problem: EndComponentProblem,
    method: Method,
    options: Options,
    monitor: Monitor,
    goal: Goal,
    guess: Array | None = None,
) -> GainBounds:
    """Run the method until the goal is proved, or until it stalls. This is `converge` for gains."""
    operator, stagnation = problem.operator, StagnationMonitor(problem.operator)
    if guess is not None:
        bounds = prove_gain(problem, guess)
        if goal(bounds.low, bounds.high):
            return bounds
    best_values = operator.terminal_values if guess is None else freeze(guess.view())
    narrowest, failure = np.inf, None
    options = replace(options, is_start_close=guess is not None)
    try:
        proposals = method.propose_relative(problem, best_values, options, monitor)
        for proposal in checked_proposals(proposals, method, operator):
            backup, name = proposal.backup_by(operator), proposal.method or method.name
            check_finite(backup.size, name)
            low, high = problem.lowest(backup.residual), problem.highest(backup.residual)
            gains = (low + high)[problem.labels] / 2
            rows = backup.greedy_rows if proposal.policy_rows is None else proposal.policy_rows
            monitor.count(
                name, gains, rows, partial(_error_of_gains, problem, backup.values, gains)
            )
            monitor.keep(partial(np.asarray, backup.values))
            if goal(low, high):
                bounds = prove_gain(problem, backup.values)
                if goal(bounds.low, bounds.high):
                    return bounds
                # The method's backup promised too much, so it must not pass for a stall either.
                backup = operator.full_backup(pinned(operator, backup.values))
            # The bounds do not narrow steadily, so the best values so far are kept.
            noise = operator.rounding * backup.size
            width = problem.widest_span(backup.residual) / 2 + noise + operator.largest_reward_error
            is_among_best, narrowest = width <= 2 * narrowest, min(narrowest, width)
            if is_among_best:
                best_values = backup.values
            stagnation.see(Backup(backup.values, backup.new_values - gains, backup.greedy_rows))
            failure = stagnation.why_stop(monitor, name)
            has_stalled = stagnation.has_stalled and is_among_best
            if failure or (has_stalled and not hides_rewards(operator, backup.values)):
                break
    except GaveUp as reason:
        failure = str(reason)
    return replace(prove_gain(problem, best_values), failure=failure)


def _error_of_gains(problem: EndComponentProblem, relative_values: Array, gains: Array) -> float:
    """A proven bound on the error of an estimate of each state's gain, for progress and history."""
    bounds, labels = prove_gain(problem, relative_values), problem.labels
    return inflated(max(max_abs(gains - bounds.low[labels]), max_abs(bounds.high[labels] - gains)))


def _refined(
    problem: EndComponentProblem,
    bounds: GainBounds,
    search: Auto,
    options: Options,
    monitor: Monitor,
    depth: int,
) -> GainBounds:
    """Tighter bounds, from the gain of the advantages, and so on for `depth` levels."""

    def one_side(outer: EndComponentProblem, known: GainBounds, side: int, left: int) -> GainBounds:
        inner = remainder(outer, known, side)
        rest = searched_gains(
            inner, search, options.for_subproblem(), monitor, goal=lambda *_: False
        )
        if left > 1:
            rest = one_side(inner, rest, side, left - 1)
        return with_remainder(known, rest)

    below, above = one_side(problem, bounds, -1, depth), one_side(problem, bounds, 1, depth)
    return tightest(problem, bounds, below, above)
