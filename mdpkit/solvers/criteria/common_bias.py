"""The best bias where the rows that attain `T h` leave just one end component.

That is the usual case, and it takes only one more gain: that of those rows with the reward `-h`.
`bias_by_sweeps` says why. This file does the same for a model with a matrix, and so with a graph.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import EPSILON, Array, Matrix, max_abs, owners_of, sum_rows
from mdpkit.model.graphs.graph import Graph
from mdpkit.solvers.criteria.best_bias import OptimalGains, best_totals, tie_widths, tied_rows
from mdpkit.solvers.criteria.expected_steps import expected_steps
from mdpkit.solvers.end_components.gain import searched_gains
from mdpkit.solvers.linear.long_run import span_of
from mdpkit.solvers.linear.markov_chain import spread
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.operators.sparse import MatrixOperator
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.proofs.gain import GainBounds
from mdpkit.solvers.transforms.zero_gain import ZeroGainComponents

_MEAN_ACCURACY = 1e-10
"""How closely the mean of `h` is bounded, relative to its span."""
_MEAN_ACCURACY_WITH_CHOICES = 1e-12
_BIAS_ACCURACY = 1e-7
"""The largest estimated error of the bias that is accepted, relative to its size."""
_MOST_STATES = 0.5
"""If more of the states than this recur, it does not pay to leave the others out."""
_REPAIRS = 8
"""How often the policy of first tied rows is mended, before the second problem's is taken."""


class _Within(NamedTuple):
    """A policy's bias and its rows, in the terms of the end component."""

    bias: Array
    rows: Array
    residual: float
    """How far the bias is from solving its equation."""


def common_bias(
    operator: MatrixOperator,
    optimal: OptimalGains,
    search: Auto,
    options: Options,
    monitor: Monitor,
) -> BoundedValues | None:
    """A policy with the best bias, and that bias. None if this is not the usual case.

    The errors say how far apart two Q values must be to differ.
    """
    problem = optimal.problem
    within = _within_component(problem, optimal.within, search, options, monitor)
    if within is None:
        return None
    bias, policy_rows = np.zeros(operator.n_states), np.full(operator.n_states, -1)
    bias[problem.states], policy_rows[problem.states] = within.bias, problem.rows[within.rows]
    step_errors = optimal.answer.errors + within.residual
    errors = tie_widths(problem.operator, bias, step_errors)
    is_transient = policy_rows < 0
    if not is_transient.any():
        return BoundedValues(bias, errors, policy_rows)

    # The other states earn a total on their way to the component.
    rows = np.flatnonzero(is_transient[operator.pair_states])
    excess = operator.with_rewards(operator.rewards - optimal.within.middle[0]).restricted(rows)
    excess = replace(excess, terminal_values=bias)
    no_loops = ZeroGainComponents.without_rewards(excess, excess.graph.no_components())
    totals = best_totals(excess, no_loops, step_errors, options, monitor)
    if totals.failure:
        return None
    # The error of the gain adds up on that way.
    doubt = optimal.within.errors[0] * _longest_time(excess, totals.policy_rows, monitor)
    if not doubt <= _allowed_error(operator, totals.values):
        return None
    policy_rows[is_transient] = rows[totals.policy_rows[is_transient]]
    return replace(totals, policy_rows=policy_rows)


def _within_component(
    problem: EndComponentProblem,
    gain: GainBounds,
    search: Auto,
    options: Options,
    monitor: Monitor,
) -> _Within | None:
    h, rows = gain.relative_values, np.flatnonzero(tied_rows(problem, gain, options))
    tied = problem.operator.restricted(rows)
    components = tied.graph.end_components()
    if components.count > 1:
        return None
    tied = tied.with_rewards(np.repeat(-h, tied.row_counts))
    # Only the states that recur matter, but a factorisation of them all may be at hand.
    is_factorised = search.learnt is not None and search.learnt.chains.chain is not None
    if is_factorised or components.members.mean() > _MOST_STATES:
        everything = np.arange(tied.n_states), np.arange(tied.n_rows)
        inner = EndComponentProblem(tied, problem.offsets, *everything)
    else:
        inner, search = EndComponentProblem.of(tied, components), Auto()
    second = _second_gain(inner, search, options, monitor)
    own_rows = tied.offsets[:-1].copy()
    own_rows[inner.states] = inner.rows[_first_rows_earning(inner.operator, second)]
    bias = h + _likeliest_gain(inner.operator, second, h[inner.states])

    # The residual of `h` adds up until the process has mixed, which the second problem measures.
    residual = span_of(gain.advantages[rows[own_rows]]) + EPSILON * max_abs(h)
    inner_span = span_of(inner.operator.rewards)
    steps = span_of(second.relative_values) / inner_span if inner_span else 0.0
    steps = max(steps, _longest_stay(tied.policy_operator(own_rows).matrix))
    if len(inner.states) < tied.n_states:
        steps += _longest_time(tied, np.delete(own_rows, inner.states), monitor)
    doubt = second.errors[0] + steps * residual
    if second.failure or not doubt <= _allowed_error(problem.operator, bias):
        return None
    return _Within(bias, rows[own_rows], residual)


def _second_gain(
    problem: EndComponentProblem, search: Auto, options: Options, monitor: Monitor
) -> GainBounds:
    """The best long-run mean of `-h`, which the problem has as its rewards."""
    operator = problem.operator
    accuracy = _MEAN_ACCURACY_WITH_CHOICES if operator.has_choices else _MEAN_ACCURACY
    width = accuracy * span_of(operator.rewards)
    return searched_gains(
        problem, search, options, monitor, goal=lambda low, high: bool((high - low <= width).all())
    )


def _longest_time(operator: MatrixOperator, rows: Array, monitor: Monitor) -> float:
    """A rough bound on the steps that these rows expect to take, until a state that has none."""
    steps = expected_steps(operator, rows, monitor)
    return max_abs(steps.values + steps.errors)


def _allowed_error(operator: MatrixOperator, bias: Array) -> float:
    return _BIAS_ACCURACY * max(max_abs(bias), max_abs(operator.rewards))


def _longest_stay(chain: Matrix) -> float:
    """The most steps that a chain expects to stay in one state, of those that it ever leaves."""
    is_onward = chain.indices != owners_of(chain.indptr)
    outflows = sum_rows(chain.data * is_onward, chain.indptr)
    return 1 / float(outflows.min(where=outflows > 0, initial=1.0))


def _first_rows_earning(tied: MatrixOperator, second: GainBounds) -> Array:
    """A policy that earns the second problem's gain, with as many first rows as it can have.

    A row that ties in that problem too costs nothing. Nor does any other, in a transient state.
    """
    rows = tied.offsets[:-1]
    if not tied.has_choices:
        return rows
    floor = -tie_widths(tied, second.relative_values, second.errors)
    safe_rows = tied.first_at_least(second.advantages, floor)
    safe_rows = np.where(safe_rows >= 0, safe_rows, second.policy_rows)
    for _ in range(_REPAIRS):
        is_lost = rows != safe_rows
        if is_lost.any():
            chain = Graph.of_chain(tied.policy_operator(rows).matrix, tied.tuning)
            is_lost &= chain.end_components().members
        if not is_lost.any():
            return rows
        rows = np.where(is_lost, safe_rows, rows)
    return safe_rows


def _likeliest_gain(tied: MatrixOperator, second: GainBounds, h: Array) -> float:
    """The mean residual where the process spends its time, which is where it is most accurate."""
    weights = np.zeros(tied.n_states)
    weights[h.argmax()] = 1.0
    weights = spread(tied.policy_operator(second.policy_rows).matrix, weights)
    residuals = tied.advantages(second.relative_values)[0][second.policy_rows]
    return float(np.sum(weights * residuals))
