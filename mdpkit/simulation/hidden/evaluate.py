"""`evaluate` for a POMDP: with a proof where the policy allows one, and otherwise by simulation."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.simulation.hidden.evaluation import POMDPEvaluation
from mdpkit.simulation.hidden.policies import policy_for
from mdpkit.simulation.hidden.shortcuts import BeliefPolicy
from mdpkit.simulation.hidden.simulate import simulated
from mdpkit.solvers.arguments import check_settings, refuse_for_pomdp
from mdpkit.solvers.beliefs.solve import solve_pomdp
from mdpkit.solvers.controllers.exact import evaluate_exactly
from mdpkit.solvers.options import DEFAULT_TOLERANCE
from mdpkit.solvers.solution import ConvergenceError


def evaluate_pomdp(
    pomdp: POMDP,
    policy: Any,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    history: bool = False,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    share_done: Callable[[float], object] | None = None,
    **settings: Any,
) -> POMDPEvaluation:
    """Do what `evaluate` promises. `share_done` is told how far a simulation has come."""
    refuse_for_pomdp({"history": history})
    pomdp.mdp.check_criterion()
    check_settings(tolerance, max_iterations, time_limit, None)
    optimise = partial(solve_pomdp, tolerance=tolerance, time_limit=time_limit)
    followed = policy_for(pomdp, policy, optimise)
    if isinstance(followed, BeliefPolicy):
        run = simulated(pomdp, followed, episodes, max_steps, seed, share_done)
        return POMDPEvaluation(pomdp, run)
    settings |= {"max_iterations": max_iterations, "time_limit": time_limit}
    settings["tolerance"] = tolerance or DEFAULT_TOLERANCE
    try:
        return POMDPEvaluation(pomdp, evaluate_exactly(pomdp, followed, **settings))
    except ConvergenceError as error:
        best: Any = POMDPEvaluation(pomdp, error.result)
        raise ConvergenceError(str(error), best) from None
