"""Evaluating a policy of a POMDP with a proven bound."""

from typing import Any

from mdpkit.base.limits import Limits
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.controllers.chain import chain_of
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solve import evaluate


def evaluate_exactly(
    pomdp: POMDP, policy: Controller | Policy, limits: Limits | None = None, **settings: Any
) -> Solution:
    """Evaluate an ordinary model whose value from the start, and measures, are the policy's.

    Args:
        pomdp: The model.
        policy: A controller, or a policy of `pomdp.mdp` that has passed `check_blind`.
        limits: The size past which a controller's process is refused. By default, the model's.
        settings: Keywords of `evaluate`.
    """
    if isinstance(policy, Policy):
        return evaluate(pomdp.mdp, policy, **settings)
    controller = policy.over(pomdp.actions, pomdp.observations)
    return evaluate(chain_of(pomdp, controller, limits or pomdp.mdp.limits), **settings)
