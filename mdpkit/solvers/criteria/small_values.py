"""Solving a model whose values are all tiny as finely as any other.

The tolerance is absolute for values below 1. With a utility such as `-c ** -4`, every value may be
under 1e-8, and then any policy at all would meet it.
"""

from dataclasses import replace

from mdpkit.model.criterion import Average
from mdpkit.solvers.criteria.dispatch import solve_problem
from mdpkit.solvers.criteria.problem import CriterionResult, Problem
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.options import Options

_TINY = 1e-3
"""Where all values and biases are below this, the largest of them takes the place of 1."""
_ATTEMPTS = 3


def solve_at_own_scale(
    problem: Problem, method: Method, options: Options, monitor: Monitor
) -> CriterionResult:
    """Solve, and if all the values turn out to be tiny, again with a tolerance to match."""
    result = solve_problem(problem, method, options, monitor)
    max_abs = problem.operator.comm.max_abs
    for _ in range(_ATTEMPTS):
        answer = result.answer
        if answer.failure or max_abs(answer.values) >= _TINY:
            break
        error = max_abs(answer.errors)
        bias = result.next_values if isinstance(problem.criterion, Average) else None
        scale = max(max_abs(answer.values) + error, 0.0 if bias is None else max_abs(bias))
        if scale >= _TINY or error <= options.tolerance * scale:
            break
        finer = solve_problem(
            problem, method, replace(options, tolerance=options.tolerance * scale / 2), monitor
        )
        if finer.answer.failure:
            break
        result = finer
    return result
