"""Evaluating a policy of a POMDP with a proven bound."""

from dataclasses import replace
from typing import Any

from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.controllers.chain import chain_of
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solve import evaluate

MOST_FOR_MEASURES = 50_000_000
"""A solve does not risk its result for the measures of a controller with more transitions."""


def evaluate_exactly(
    pomdp: POMDP, policy: Controller | Policy, most_transitions: int | None = None, **settings: Any
) -> Solution:
    """Evaluate an ordinary model whose value from the start, and measures, are the policy's.

    Args:
        pomdp: The model.
        policy: A controller, or a policy of `pomdp.mdp` that has passed `check_blind`.
        most_transitions: A lower limit than the model's on the size of a controller's process.
        settings: Keywords of `evaluate`.
    """
    if isinstance(policy, Policy):
        return evaluate(pomdp.mdp, policy, **settings)
    controller = policy.over(pomdp.actions, pomdp.observations)
    limits = pomdp.mdp.limits
    if most_transitions is not None and most_transitions < limits.max_transitions:
        limits = replace(limits, max_transitions=most_transitions)
    return evaluate(chain_of(pomdp, controller, limits), **settings)
