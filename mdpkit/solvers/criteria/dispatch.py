"""Which solver serves which criterion. Each is imported when it is needed, to start up sooner."""

from typing import assert_never

from mdpkit.model.criterion import (
    Average,
    Discounted,
    FiniteHorizon,
    TimeHorizon,
    Total,
    Unspecified,
)
from mdpkit.solvers.criteria.problem import CriterionResult, Problem
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.sparse import FactoredOperator, MatrixOperator, as_matrix
from mdpkit.solvers.options import Options


def solve_problem(
    problem: Problem, method: Method, options: Options, monitor: Monitor
) -> CriterionResult:
    """The optimal values, or those of the problem's policy."""
    match problem.criterion:
        case Discounted():
            from mdpkit.solvers.criteria.discounted import solve_discounted

            operator = _stationary(problem)
            return CriterionResult(
                solve_discounted(operator, method, options, monitor, problem.guess)
            )
        case Total(never_stopping):
            from mdpkit.solvers.criteria.total_reward import solve_total

            explicit = as_matrix(_stationary(problem))
            answer = solve_total(explicit, never_stopping, method, options, monitor, problem.guess)
            return CriterionResult(answer)
        case Average(needs_bias):
            operator = _stationary(problem)
            if isinstance(operator, MatrixOperator):
                from mdpkit.solvers.criteria.average_reward import solve_average, solve_gain

                solver = solve_average if needs_bias else solve_gain
                return solver(operator, method, options, monitor, problem.guess)
            from mdpkit.solvers.criteria.average_by_sweeps import solve_factored_average

            return solve_factored_average(operator, method, options, monitor, problem.guess)
        case FiniteHorizon(horizon):
            from mdpkit.solvers.criteria.finite_horizon import solve_finite_horizon

            return solve_finite_horizon(problem, horizon, options, monitor)
        case TimeHorizon():
            raise ValueError("only a model in continuous time has a length of time as its horizon")
        case Unspecified():
            raise problem.criterion.error()
        case _:
            assert_never(problem.criterion)


def _stationary(problem: Problem) -> FactoredOperator:
    """Evaluating a policy is solving the problem that it leaves, which has no choices."""
    operator = problem.operator
    return operator if problem.policy is None else operator.induced_by(problem.policy)
