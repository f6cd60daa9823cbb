"""A measure as the reward of a problem of its own. This costs a solve, and always applies."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.clock import seconds_left
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.model.criterion import Average, Criterion, Total
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.criteria.dispatch import solve_problem
from mdpkit.solvers.criteria.problem import Problem
from mdpkit.solvers.errors import NoLimit
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.sparse import FactoredOperator
from mdpkit.solvers.options import Options
from mdpkit.solvers.rounding import error_of, inflated

Amounts = Callable[[MDP], Array]
"""From the model of one time, gives the expected amount of something for each of its rows."""


class Expectation(NamedTuple):
    """An expected amount and a proven bound on its error. It is NaN if there is none."""

    value: float
    error: float

    def meets(self, tolerance: float) -> bool:
        """Whether the error is within the tolerance, which is relative to a value above 1."""
        return math.isfinite(self.value) and self.error <= tolerance * max(1.0, abs(self.value))


UNDEFINED = Expectation(math.nan, math.inf)


@dataclass(frozen=True, eq=False, kw_only=True)
class _MeasureProblem(Problem):
    amounts: Amounts

    def operator_at(self, time: int) -> FactoredOperator:
        if self.varying is None:
            return self.operator
        return super().operator_at(time).with_rewards(self.amounts(self.varying.at_time(time)))


def expectation_by_solve(
    policy: Policy,
    operator: FactoredOperator,
    criterion: Criterion,
    amounts: Amounts,
    tolerance: float,
) -> Expectation:
    """Evaluate the policy with these amounts as rewards. The operator is that of time 0."""
    mdp = policy.mdp
    paid = replace(operator.with_rewards(amounts(mdp.at_time(0))), discount=criterion.discount)
    problem = _MeasureProblem(
        paid,
        criterion,
        np.zeros(mdp.n_states),
        policy,
        varying=Problem.of(mdp, paid).varying,
        amounts=amounts,
    )
    return _solved(problem, mdp.start, tolerance)


def expectation_of_chain(
    paid: FactoredOperator, criterion: Criterion, start: Array, tolerance: float
) -> Expectation:
    """The value from the start of a problem without choices, and without a horizon."""
    return _solved(Problem(paid, criterion, paid.terminal_values), start, tolerance)


def on_the_clock(comm: Communicator = ALONE) -> Monitor:
    """A monitor with what is left of a command's time limit, which its measures count against."""
    return Monitor(time_limit=seconds_left(), comm=comm).aside()


def _solved(problem: Problem, start: Array, tolerance: float) -> Expectation:
    if isinstance(problem.criterion, Total):
        problem = replace(problem, criterion=Total())  # Never stopping adds nothing to a measure.
    if isinstance(problem.criterion, Average):
        problem = replace(problem, criterion=Average(needs_bias=False))
    comm = problem.operator.comm
    try:
        answer = solve_problem(problem, Auto(), Options(tolerance / 2), on_the_clock(comm)).answer
    except NoLimit:
        return UNDEFINED
    return mean_over(start, answer.values, answer.errors, comm)


def mean_over(
    probabilities: Array, values: Array, errors: Array, comm: Communicator = ALONE
) -> Expectation:
    """The expected value of a random state, from each state's value and error."""
    possible = np.flatnonzero(probabilities)
    terms = probabilities[possible] * values[possible]
    total = comm.sum(float(terms.sum()))
    if not comm.all(np.isfinite(terms).all()):
        return UNDEFINED if math.isnan(total) else Expectation(total, 0.0)
    inherited = comm.sum(float((probabilities[possible] * errors[possible]).sum()))
    rounding = error_of(comm.sum(len(terms)) + 2, comm.sum(float(np.abs(terms).sum())))
    return Expectation(total + 0.0, float(inflated(inherited + rounding)))
