"""The figures of one point of a sweep, for a POMDP."""

from collections.abc import Mapping
from typing import Any, cast

from mdpkit.base.clock import OutOfTime, seconds_left
from mdpkit.base.errors import LimitError
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.simulation.hidden.evaluate import evaluate_pomdp
from mdpkit.simulation.hidden.evaluation import POMDPEvaluation
from mdpkit.simulation.hidden.policies import is_optimum
from mdpkit.solvers.arguments import refuse_for_pomdp
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.beliefs.solve import solve_pomdp
from mdpkit.solvers.controllers.exact import MOST_FOR_MEASURES, evaluate_exactly
from mdpkit.solvers.solution import ConvergenceError, Solution

_SEED = 0
"""Every estimate has this seed, so that a sweep can be repeated and its curves are smooth."""


def figures_for(pomdp: POMDP, policy: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return a `PointResult` for a policy, or with None for the optimum.

    One that misses the tolerance has an `error`, and keeps its bounds.
    """
    result: dict[str, Any] = {
        "error": None,
        "objective": pomdp.objective,
        "warnings": pomdp.warnings,
        "not_met": [],
    }
    if policy is None or is_optimum(pomdp, policy):
        return result | _optimum(pomdp, keywords)
    try:
        evaluation = evaluate_pomdp(pomdp, policy, seed=_SEED, **keywords)
    except ConvergenceError as error:
        if not isinstance(cast(object, error.result), POMDPEvaluation):
            raise
        evaluation = cast(POMDPEvaluation, error.result)
        result |= _missed(error)
    if evaluation.is_estimate:
        result["bounds"] = {"standard_error": evaluation.standard_error}
    result |= {"initial_value": evaluation.initial_value, "error_bound": evaluation.error_bound}
    return result | _measures(evaluation)


def _optimum(pomdp: POMDP, keywords: Mapping[str, Any]) -> dict[str, Any]:
    refuse_for_pomdp({"a method": keywords["method"] != "auto"})
    limits = {name: keywords[name] for name in ("tolerance", "max_iterations", "time_limit")}
    result: dict[str, Any] = {}
    try:
        solution = solve_pomdp(pomdp, **limits)
    except ConvergenceError as error:
        solution, result = cast(POMDPSolution, error.result), _missed(error)
    except OutOfTime as error:
        return _missed(str(error))
    result |= {
        "initial_value": float(solution.initial_value),
        "error_bound": float(solution.error_bound),
        "bounds": {
            "lower": float(solution.lower),
            "upper": float(solution.upper),
            "observed_value": solution.observed_value,
        },
        "start_actions": {str(solution.controller.action()): 1.0},
    }
    question = pomdp.mdp.question
    if (question.measures or question.summary) and "error" not in result:
        settings = {"threads": keywords["threads"], "time_limit": seconds_left()}
        try:
            followed = evaluate_exactly(pomdp, solution.controller, MOST_FOR_MEASURES, **settings)
        except (LimitError, ConvergenceError) as error:
            return result | _missed(f"there are no measures: {str(error).splitlines()[0]}")
        result |= _measures(followed)
    return result


def _missed(error: ConvergenceError | str) -> dict[str, Any]:
    return {"error": str(error), "is_unconverged": True}


def _measures(evaluation: POMDPEvaluation | Solution) -> dict[str, Any]:
    return {
        "measures": evaluation.measures,
        "measure_error_bounds": evaluation.measure_error_bounds,
        "summary": evaluation.summary,
    }
