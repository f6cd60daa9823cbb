"""Among the policies with the optimal gains, one with the best bias.

The bias is the expected total of `reward - gain`. So this is a total-reward problem on the rows
that keep the gain, whose zero-gain components are those in which a policy earns the optimal gain.
It only chooses a policy. The caller proves that the policy earns the gains.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array, owners_of, sum_rows
from mdpkit.model.graphs.graph import EndComponents
from mdpkit.solvers.end_components.collapsed import solve_collapsed
from mdpkit.solvers.end_components.ties import prefer_first_without_idling
from mdpkit.solvers.end_components.zero_gain import with_stay_values
from mdpkit.solvers.linear.allowance import is_product_small
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.operators.sparse import FactoredOperator, MatrixOperator, as_matrix
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.proofs.gain import GainBounds
from mdpkit.solvers.transforms.zero_gain import ZeroGainComponents

_TIE_WIDTH = 100
"""Figures that differ by less than this many times a gain's error count as equal."""
_MOST_LEVELS = 32
"""Without the matrix, the different gains whose states are searched for the slightest leak."""


@dataclass(frozen=True, eq=False)
class OptimalGains:
    """Each state's optimal gain, and the best gain `within` each maximal end component."""

    answer: BoundedValues
    problem: EndComponentProblem
    within: GainBounds


def keeps_gain(operator: FactoredOperator, gains: Array, errors: Array) -> Array:
    """The rows after which the expected gain is still the same. No leak is too slight to count."""
    if gains.min() == gains.max():
        return np.ones(operator.n_rows, bool)
    if not isinstance(operator, MatrixOperator) and not is_product_small(operator):
        return _keeps_gain_by_products(operator, gains, errors)
    matrix = as_matrix(operator).matrix
    heads, tails = matrix.indices, operator.pair_states[owners_of(matrix.indptr)]
    steps, step_errors = gains[heads] - gains[tails], errors[heads] + errors[tails]
    # Steps between equal gains are left out, so that their errors cannot hide a rare real one.
    weights = np.where(np.abs(steps) > step_errors, matrix.data, 0.0)
    change = sum_rows(weights * steps, matrix.indptr)
    error = sum_rows(weights * (2 * step_errors + operator.rounding * np.abs(steps)), matrix.indptr)
    return np.less_equal(np.abs(change), error)


def _keeps_gain_by_products(operator: Operator, gains: Array, errors: Array) -> Array:
    """The same without the matrix. Only in the most common gains does every slight leak count."""

    def balances(steps: Array, step_errors: Array, own: Array | float = 0.0) -> Array:
        change = np.abs(operator.expected(steps) - own)
        return change <= operator.expected(2 * step_errors + operator.rounding * np.abs(steps))

    own_gains = np.repeat(gains, operator.row_counts)
    is_kept = balances(gains, errors + errors.max(), own_gains)
    levels, counts = np.unique(gains, return_counts=True)
    for level in levels[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]:
        steps, step_errors = gains - level, errors + errors[gains == level].max()
        is_real = np.abs(steps) > step_errors
        is_own = own_gains == level
        is_kept[is_own] = balances(steps * is_real, step_errors * is_real)[is_own]
    return is_kept


def best_in_bias(
    operator: MatrixOperator, optimal: OptimalGains, options: Options, monitor: Monitor
) -> BoundedValues:
    """A policy with the best bias. Its errors say how far apart two biases must be to differ."""
    answer, problem = optimal.answer, optimal.problem
    is_kept = keeps_gain(operator, answer.values, answer.errors)
    is_kept[answer.policy_rows] = True
    kept_rows = np.flatnonzero(is_kept)
    excess = operator.with_rewards(operator.rewards - answer.values[operator.pair_states])
    excess = excess.restricted(kept_rows)

    # Where the optimal gain is earned, the relative values are a potential for `reward - gain`.
    components = operator.graph.end_components(_rows_earning_gain(operator, optimal, options))
    components = EndComponents(components.labels, components.inside[kept_rows])
    guess = np.zeros(operator.n_states)
    guess[problem.states] = optimal.within.relative_values
    potential = np.where(components.members, guess, 0.0)
    if components.count == 1 and components.inside.sum() == components.members.sum():
        # With only one way to end, what that is worth shifts every total alike.
        free = replace(ZeroGainComponents.without_rewards(excess, components), potential=potential)
    else:
        exact = np.zeros(operator.n_states)
        free = with_stay_values(excess, components, potential, exact, options, monitor)
    guess[problem.states] += free.stay_values[0]
    totals = best_totals(excess, free, answer.errors, options, monitor, guess)
    return replace(totals, policy_rows=kept_rows[totals.policy_rows])


def best_totals(
    excess: MatrixOperator,
    free: ZeroGainComponents,
    gain_errors: Array,
    options: Options,
    monitor: Monitor,
    guess: Array | None = None,
) -> BoundedValues:
    """The best totals of `reward - gain`, with the first of the rows that tie in them."""
    totals = solve_collapsed(excess, free, Auto(), options, monitor, guess)
    errors = np.fmin(totals.errors, options.allowed(totals.values))
    errors += tie_widths(excess, totals.values, gain_errors)
    tidied = prefer_first_without_idling(
        excess, free.components, replace(totals, errors=errors, failure=None), options, monitor
    )
    return replace(tidied, failure=totals.failure)


def tie_widths(operator: Operator, bias: Array, gain_errors: Array) -> Array:
    """The gain's error is not in the rewards, and would split ties between long and short ways."""
    return np.asarray(_TIE_WIDTH * (operator.rounding * np.abs(bias) + gain_errors))


def tied_rows(problem: EndComponentProblem, within: GainBounds, options: Options) -> Array:
    """Whether each row's advantage may be the best, at little risk to the gain."""
    residuals = problem.highest(np.abs(within.advantages[within.policy_rows]))
    errors = np.maximum(within.errors, residuals)
    widths = np.minimum(_TIE_WIDTH * errors, options.allowed(within.middle) / 8)
    is_best = within.advantages >= -(widths[problem.row_labels] + 2 * within.rounding_errors)
    is_best[within.policy_rows] = True
    return np.asarray(is_best)


def _rows_earning_gain(operator: MatrixOperator, optimal: OptimalGains, options: Options) -> Array:
    """The rows with no advantage below the best, in components that are not worth leaving."""
    answer, problem, within = optimal.answer, optimal.problem, optimal.within
    lowest_gains = (answer.values - answer.errors)[problem.states]
    is_final = problem.highest(lowest_gains <= within.high[problem.labels])
    rows = np.zeros(operator.n_rows, bool)
    rows[problem.rows] = tied_rows(problem, within, options) & is_final[problem.row_labels]
    return rows
