"""The long-run average of a model whose factors are kept apart, without multiplying them out.

1. Find relative values `h` whose residual is the same in every state. That proves the gain.
2. Find a policy with the best bias, and that bias (`bias_by_sweeps`).
3. Prove that this policy earns the gain.

If the gain differs by state, or the process mixes slowly, `average_reward` solves the product.
"""

from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import LimitError
from mdpkit.solvers.criteria.bias_by_sweeps import aim_for_bias, best_bias_by_sweeps
from mdpkit.solvers.criteria.problem import CriterionResult
from mdpkit.solvers.end_components.common_gain import GainSearch, SweepingMethod
from mdpkit.solvers.errors import SweepsFail
from mdpkit.solvers.linear.allowance import Allowance, is_product_small, multiplied_out
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.sparse import MatrixOperator, as_matrix
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.proofs.gain import CommonGain, prove_common_gain


def solve_factored_average(
    operator: Operator,
    method: Method,
    options: Options,
    monitor: Monitor,
    guess: Array | None = None,
) -> CriterionResult:
    """As `solve_average`, but by sweeps of the factors wherever those can prove the answer."""
    if is_product_small(operator) or not isinstance(method, Auto | SweepingMethod):
        why = f"Under average, {method.name} multiplies the steps out, while auto tries sweeps."
        return _by_product(multiplied_out(operator, why), method, options, monitor, guess)
    result = _by_sweeps(
        operator, None if isinstance(method, Auto) else method, options, monitor, guess
    )
    reason = result.answer.failure
    if not reason or reason == monitor.why_stop():
        return result
    monitor.decide("product", f"multiplying the steps out, since sweeps are not enough: {reason}")
    try:
        explicit = as_matrix(operator)
    except LimitError as error:
        problem = error.problems[0]
        failure = (
            f"sweeps are not enough, since {reason}; and {problem.message} "
            f"({problem.remedy.rstrip('.')})"
        )
        return replace(result, answer=replace(result.answer, failure=failure))
    del result
    return _by_product(explicit, method, options, monitor, guess)


def _by_product(
    operator: MatrixOperator,
    method: Method,
    options: Options,
    monitor: Monitor,
    guess: Array | None,
) -> CriterionResult:
    from mdpkit.solvers.criteria.average_reward import solve_average

    return solve_average(operator, method, options, monitor, guess)


def _by_sweeps(
    operator: Operator,
    method: SweepingMethod | None,
    options: Options,
    monitor: Monitor,
    guess: Array | None,
) -> CriterionResult:
    """The result. If it has a failure, its bounds on the gain still hold, but it has no bias."""
    allowance = Allowance(operator, monitor.out_of_time)
    fine_aim = aim_for_bias(options)
    if method is None:
        monitor.decide(
            "modified-policy-iteration",
            "modified policy iteration on relative values, without multiplying the steps out",
        )
    aim = fine_aim if method is None else options.tolerance / 2
    gain = GainSearch(operator, allowance, monitor, method).run(aim, guess)
    is_cut_short = gain.failure is not None and gain.failure == monitor.why_stop()
    if gain.failure and not (is_cut_short and options.is_met(_bounded(gain))):
        return _without_bias(gain, gain.failure)
    if method is not None or gain.failure:
        finer = GainSearch(operator, allowance, monitor.aside()).run(fine_aim, gain.relative_values)
        if finer.failure:
            return _without_bias(gain, finer.failure)
        gain = finer
    try:
        biased = best_bias_by_sweeps(operator, gain, options, allowance, monitor.aside())
    except SweepsFail as reason:
        return _without_bias(gain, str(reason))
    centred = biased.values - (biased.values.max() / 2 + biased.values.min() / 2)
    gain = prove_common_gain(operator, centred, biased.policy_rows)
    answer = options.judged(_bounded(gain))
    return CriterionResult(answer, next_values=biased.values, next_errors=biased.errors)


def _bounded(gain: CommonGain) -> BoundedValues:
    def everywhere(number: float) -> Array:
        return np.full(len(gain.policy_rows), number)

    return BoundedValues(everywhere(gain.middle), everywhere(gain.error), gain.policy_rows)


def _without_bias(gain: CommonGain, failure: str) -> CriterionResult:
    unknown = np.full(len(gain.policy_rows), np.nan)
    return CriterionResult(replace(_bounded(gain), failure=failure), next_values=unknown)
