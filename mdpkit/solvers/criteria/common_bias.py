"""The best bias where the rows that attain `T h` leave just one end component.

That is the usual case, and it takes only one more gain: that of those rows with the reward `-h`.
`bias_by_sweeps` says why. This file does the same for a model with a matrix, and so with a graph.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import EPSILON, Array, Matrix, max_abs, owners_of, sum_rows
from mdpkit.model.graphs.graph import Graph
from mdpkit.solvers.converge import converge
from mdpkit.solvers.criteria.best_bias import OptimalGains, best_totals, tie_widths, tied_rows
from mdpkit.solvers.end_components.gain import searched_gains
from mdpkit.solvers.linear.long_run import span_of
from mdpkit.solvers.linear.markov_chain import spread
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.methods.base import Method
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
_ROUGH = 0.2
"""The tolerance for an expected time, of which only the size matters."""
_BIAS_ACCURACY = 1e-7
"""The largest estimated error of the bias that is accepted, relative to its size."""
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
    search: Method,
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
    timed = excess.restricted(totals.policy_rows)
    timed = timed.with_rewards(np.full(timed.n_rows, -1.0))
    times = converge(timed, Auto(), Options(_ROUGH, is_rough=True), monitor)
    doubt = optimal.within.errors[0] * max_abs(times.values - times.errors)
    if not doubt <= _allowed_error(operator, totals.values):
        return None
    policy_rows[is_transient] = rows[totals.policy_rows[is_transient]]
    return replace(totals, policy_rows=policy_rows)


def _within_component(
    problem: EndComponentProblem,
    gain: GainBounds,
    search: Method,
    options: Options,
    monitor: Monitor,
) -> _Within | None:
    h, rows = gain.relative_values, np.flatnonzero(tied_rows(problem, gain, options))
    tied = problem.operator.restricted(rows)
    if tied.graph.end_components().count > 1:
        return None
    tied = tied.with_rewards(np.repeat(-h, tied.row_counts))
    width = span_of(h) * (_MEAN_ACCURACY_WITH_CHOICES if tied.has_choices else _MEAN_ACCURACY)
    second = searched_gains(
        replace(problem, operator=tied, rows=problem.rows[rows]),
        search,
        options,
        monitor,
        goal=lambda low, high: bool((high - low <= width).all()),
    )
    own_rows = _first_rows_earning(tied, second)
    bias = h + _likeliest_gain(tied, second, h)

    # The residual of `h` adds up until the process has mixed, which the second problem measures.
    residual = span_of(gain.advantages[rows[own_rows]]) + EPSILON * max_abs(h)
    steps = span_of(second.relative_values) / span_of(h) if span_of(h) else 0.0
    steps = max(steps, _longest_stay(tied.policy_operator(own_rows).matrix))
    doubt = second.errors[0] + steps * residual
    if second.failure or not doubt <= _allowed_error(problem.operator, bias):
        return None
    return _Within(bias, rows[own_rows], residual)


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
