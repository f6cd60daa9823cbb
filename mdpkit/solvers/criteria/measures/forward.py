"""Under a horizon: the probability of each state, carried forwards from the start.

A step of a Markov chain never enlarges the sum of the errors of a distribution. So that sum is at
most the rounding of all the steps so far, and one pass bounds all the measures.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.criteria.measures.flow import Flow, Inflow, inner
from mdpkit.solvers.criteria.measures.one_by_one import Expectation
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.rounding import error_of, inflated, roundings_in_mixture


class _Step(NamedTuple):
    """What a policy does at one time."""

    model: MDP
    rows: Array
    """The rows of `model` that it takes."""
    states: Array
    weights: Array | float
    """Each row's probability in its state."""
    flow: Flow
    first: Inflow


class Moment(NamedTuple):
    """One time of a run."""

    model: MDP
    rows: Array
    taken: Array
    """The probability of taking each of those rows of the model."""
    error: float
    """A bound on the sum of the errors of those."""
    arrivals: Array
    """The probability of arriving in each state by this step."""


def moments(policy: Policy) -> Iterator[Moment]:
    """Each time from 0 to the last decision."""
    now, error = policy.mdp.start, 0.0
    for step in _steps(policy):
        taken = now[step.states] * step.weights
        now, rounding = step.flow.bounded(taken, step.first)
        error += rounding
        yield Moment(step.model, step.rows, taken, error, now)


def _steps(policy: Policy) -> Iterator[_Step]:
    """What has not changed since the time before is not prepared again."""
    mdp, ranks = policy.mdp, policy.ranks
    flow, factors = None, None
    assert mdp.horizon is not None
    for time in range(mdp.horizon):
        model = mdp.at_time(time)
        if flow is None or mdp.comm.any(factors is not model.factors):
            operator = operator_of(model)
            mixing = roundings_in_mixture(int(operator.row_counts.max(initial=0)), 0)
            flow, factors = Flow(operator, mixing), model.factors
        is_as_before = policy.n_times == 1 or (
            ranks is not None and np.array_equal(ranks[time], ranks[time - 1])
        )
        if not time or mdp.depends_on_time or not is_as_before:
            step = _step(model, policy.at_time(time), flow)
        yield step


def _step(model: MDP, policy: Policy, flow: Flow) -> _Step:
    if policy.weights is not None:
        rows = np.flatnonzero(policy.weights)
        states = np.searchsorted(model.state_offsets, rows, side="right") - 1
        return _Step(model, rows, states, policy.weights[rows], flow, flow.of_rows(rows))
    assert policy.ranks is not None
    states = np.flatnonzero(~model.terminal)
    rows = (model.state_offsets[:-1] + policy.ranks[0])[states].astype(np.intp)
    return _Step(model, rows, states, 1.0, flow, flow.of_rows(rows))


def expectations_until_horizon(policy: Policy, names: Sequence[str]) -> list[Expectation]:
    """The discounted sum of each of these measures over the decisions."""
    values, errors, comm = np.zeros(len(names)), np.zeros(len(names)), policy.mdp.comm
    for model, rows, visits, error in _visits(policy):
        n_operations = 3 * (model.horizon or 1) + comm.sum(len(rows))
        rounding = error_of(n_operations, comm.sum(float(visits.sum())))
        for index, name in enumerate(names):
            amounts = model.measures[name][rows]
            values[index] += comm.sum(inner(visits, amounts))
            errors[index] += (error + rounding) * comm.max_abs(amounts)
    return [
        Expectation(value + 0.0, inflated(error))
        for value, error in zip(values.tolist(), errors.tolist(), strict=True)
    ]


def _visits(policy: Policy) -> Iterator[tuple[MDP, Array, Array, float]]:
    """Each time's model, or the only one, with some rows, their discounted visits and the error."""
    mdp, weight = policy.mdp, 1.0
    visits, error = np.zeros(mdp.n_pairs), 0.0
    for moment in moments(policy):
        if mdp.depends_on_time:
            yield moment.model, moment.rows, weight * moment.taken, weight * moment.error
        else:
            visits[moment.rows] += weight * moment.taken
            error += weight * moment.error
        weight *= mdp.discount
    if not mdp.depends_on_time:
        rows = np.flatnonzero(visits)
        yield mdp, rows, visits[rows], error
