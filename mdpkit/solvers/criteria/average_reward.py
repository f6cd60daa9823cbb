"""The long-run average reward, for any number of recurrent classes (Puterman, 1994, chapter 9).

1. Find the best gain within each maximal end component.
2. Find the best component to end in. That is a total-reward problem, where staying in a component
   is worth its gain and nothing else is paid.
3. Among the policies with those gains, find one with the best bias, and that bias.
4. Prove that this policy earns the gains.

The values of the result are the gains. The bias has no proven bound. It is NaN if it is out of
reach, which leaves the gains and the policy proved.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array, max_abs
from mdpkit.solvers.criteria.best_bias import OptimalGains, best_in_bias, tie_widths
from mdpkit.solvers.criteria.common_bias import common_bias
from mdpkit.solvers.criteria.problem import CriterionResult
from mdpkit.solvers.end_components.collapsed import solve_collapsed
from mdpkit.solvers.end_components.gain import (
    best_gains,
    hides_rewards,
    searched_gains,
    spoils_bias,
    tightened_in_decimals,
    to_within,
)
from mdpkit.solvers.end_components.zero_gain import FINER
from mdpkit.solvers.linear.markov_chain import MarkovChain
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.methods.average_phases import Learnt
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.rounding import relative_error
from mdpkit.solvers.transforms.recurrent import RestrictionToComponents
from mdpkit.solvers.transforms.zero_gain import ZeroGainComponents


def solve_average(
    operator: MatrixOperator,
    method: Method,
    options: Options,
    monitor: Monitor,
    guess: Array | None = None,
) -> CriterionResult:
    """The optimal gains, a policy with the best bias among those that earn them, and that bias.

    The guess is of the bias.
    """
    search = Auto(learnt=Learnt())
    is_auto = isinstance(method, Auto)
    # The bias comes from the relative values, so those are found more finely than the gains need.
    fine_aim = FINER * options.fine_tolerance
    aim = fine_aim if is_auto or operator.has_choices else options.tolerance / 2
    optimal = _optimal_gains(operator, search if is_auto else method, options, monitor, aim, guess)
    answer = options.judged(optimal.answer, monitor.out_of_time())
    unknown = np.full(operator.n_states, np.nan)
    if answer.failure:
        return CriterionResult(answer, next_values=unknown)
    h = optimal.within.relative_values
    if aim != fine_aim and not hides_rewards(optimal.problem.operator, h):
        goal = to_within(fine_aim, _unit(operator))
        finer = searched_gains(optimal.problem, search, options, monitor.aside(), goal, h)
        optimal = replace(optimal, within=finer)

    for biased in _best_biases(operator, optimal, search, options, monitor.aside()):
        if monitor.out_of_time():  # A linear solve may have been cut short, and nothing checks it.
            break
        earned = _with_policy(operator, optimal, biased.policy_rows, options, monitor)
        if options.for_decimals.judged(earned).failure is None:
            return CriterionResult(earned, next_values=biased.values, next_errors=biased.errors)
    if out_of_time := monitor.out_of_time():
        answer = replace(answer, failure=f"the gain is proved, but {out_of_time} before the bias")
    return CriterionResult(answer, next_values=unknown)


def solve_gain(
    operator: MatrixOperator,
    method: Method,
    options: Options,
    monitor: Monitor,
    guess: Array | None = None,
) -> CriterionResult:
    """Only the optimal gains, and a policy that earns them."""
    search = Auto(learnt=Learnt()) if isinstance(method, Auto) else method
    optimal = _optimal_gains(operator, search, options, monitor, options.tolerance / 4, guess)
    answer = options.judged(optimal.answer, monitor.out_of_time())
    return CriterionResult(answer, next_values=np.full(operator.n_states, np.nan))


def _unit(operator: MatrixOperator) -> float:
    """What counts as 1 for the bias, which is as small as the rewards if they are all tiny."""
    return min(1.0, max_abs(operator.rewards)) or 1.0


def _best_biases(
    operator: MatrixOperator,
    optimal: OptimalGains,
    search: Auto,
    options: Options,
    monitor: Monitor,
) -> Iterator[BoundedValues]:
    """Step 3, by ever dearer means. The errors say how far apart two Q values must be to differ."""
    rough = Options(options.fine_tolerance * _unit(operator), is_rough=True)
    if not spoils_bias(optimal.problem.operator, optimal.within.relative_values):
        has_one_component = len(optimal.within.low) == 1
        if has_one_component and (found := common_bias(operator, optimal, search, rough, monitor)):
            yield found
        if not monitor.out_of_time() and (found := _in_general(operator, optimal, rough, monitor)):
            yield found
    if monitor.out_of_time() or options.is_relative:  # A PRISM property asks only for the gain.
        return
    from mdpkit.solvers.precise.answers import precise_bias

    if precise := precise_bias(operator, optimal.answer.policy_rows, monitor):
        policy_rows, bias = precise
        yield BoundedValues(bias, tie_widths(operator, bias, optimal.answer.errors), policy_rows)


def _in_general(
    operator: MatrixOperator, optimal: OptimalGains, options: Options, monitor: Monitor
) -> BoundedValues | None:
    """For any end components. None if the process mixes too slowly for floats."""
    biased = replace(optimal.answer, errors=np.zeros(operator.n_states), failure=None)
    if operator.has_choices:
        biased = best_in_bias(operator, optimal, options, monitor)
    chain, rewards = MarkovChain(operator, biased.policy_rows), operator.rewards[biased.policy_rows]
    bias = chain.bias(rewards)
    is_trusted = chain.is_reliable(rewards, bias) and not (biased.failure and chain.is_slow)
    return replace(biased, values=bias) if is_trusted else None


def _optimal_gains(
    operator: MatrixOperator,
    method: Method,
    options: Options,
    monitor: Monitor,
    aim: float,
    guess: Array | None = None,
) -> OptimalGains:
    """Steps 1 and 2, to the tolerance `aim` if they can. The guess is of the relative values."""
    components = operator.graph.end_components()
    restriction = RestrictionToComponents(operator, components)
    problem = restriction.problem
    # A choice among components needs room for errors of its own.
    enough = options.tolerance / (2 if components.count == 1 else 100)
    gains = best_gains(
        problem,
        method,
        options,
        monitor.through(restriction),
        needed=to_within(max(aim, enough)),
        wanted=to_within(aim, _unit(operator)),
        guess=None if guess is None else guess[problem.states],
    )
    gains = tightened_in_decimals(problem, gains, options.for_decimals.tolerance / 2, monitor)
    labels = problem.labels
    answer = restriction.lift(
        BoundedValues(gains.middle[labels], gains.errors[labels], gains.policy_rows, gains.failure)
    )
    if components.count > 1:
        zeros = np.zeros(operator.n_states)
        endings = ZeroGainComponents(
            components,
            potential=zeros,
            potential_errors=zeros,
            stay_values=gains.middle,
            stay_errors=gains.errors,
            staying_rows=answer.policy_rows,
        )
        unpaid = operator.with_rewards(np.zeros(operator.n_rows))
        answer = solve_collapsed(
            unpaid, endings, method, options.for_subproblem(aim), monitor.aside()
        )
        answer = replace(answer, failure=gains.failure or answer.failure)
    return OptimalGains(answer, problem, gains)


def _with_policy(
    operator: MatrixOperator,
    optimal: OptimalGains,
    policy_rows: Array,
    options: Options,
    monitor: Monitor,
) -> BoundedValues:
    """The optimal gains with this policy, with errors that also cover its shortfall."""
    if np.array_equal(policy_rows, optimal.answer.policy_rows):
        return options.judged(optimal.answer)
    guess = np.zeros(operator.n_states)
    guess[optimal.problem.states] = np.nan_to_num(optimal.within.relative_values)
    chain, aim = operator.restricted(policy_rows), options.tolerance / 4
    own = _optimal_gains(
        chain, Auto(), options.for_subproblem(), monitor.aside(), aim, guess
    ).answer
    answer = optimal.answer
    shortfall = (answer.values - own.values + own.errors) * (1 + relative_error(4))
    answer = replace(answer, policy_rows=policy_rows, errors=np.maximum(answer.errors, shortfall))
    return options.judged(replace(answer, failure=None), monitor.out_of_time())
