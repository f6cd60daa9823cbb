"""The forms in which a user can give the policy of a POMDP."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.base.text import listing, quote, suggest
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.policy import Policy
from mdpkit.saved.controllers import needs_the_state
from mdpkit.saved.policy import SavedPolicy
from mdpkit.saved.reading import names_a_file, read_controller
from mdpkit.simulation.hidden.shortcuts import SHORTCUTS, BeliefFunction, BeliefPolicy
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.beliefs.solve import solve_pomdp
from mdpkit.solvers.controllers.blind import check_blind
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solve import as_policy

POMDPPolicyLike = Controller | POMDPSolution | str | os.PathLike[str] | Callable[..., Any] | None

Followed = Controller | Policy | BeliefPolicy
"""A `Policy` here is one of the underlying MDP that does not depend on the hidden state."""


def policy_for(
    pomdp: POMDP, policy: Any, optimise: Callable[[POMDP], POMDPSolution] = solve_pomdp
) -> Followed:
    """The policy that any of `evaluate`'s forms stands for. `optimise` finds the optimal one."""
    if isinstance(policy, os.PathLike) or (isinstance(policy, str) and is_file(pomdp, policy)):
        policy = read_controller(Path(policy), pomdp.mdp.limits)
    elif is_optimum(pomdp, policy):
        policy = optimise(pomdp)
    if isinstance(policy, POMDPSolution):
        policy = policy.controller
    if isinstance(policy, Controller):
        return policy.over(pomdp.actions, pomdp.observations)
    if policy is None or isinstance(policy, str):
        return _named_policy(pomdp, policy)
    if callable(policy):
        return BeliefFunction(pomdp, policy)
    if isinstance(policy, Solution | Policy | SavedPolicy | Mapping):
        raise needs_the_state("this policy")
    raise input_error(
        f"a partially observable model cannot follow a {type(policy).__name__}",
        remedy="Give a Controller, a solution, a name, a file, or a function of the belief.",
    )


def is_optimum(pomdp: POMDP, policy: object) -> bool:
    """Whether this asks for a solve. The model's own names come before those that all have."""
    return isinstance(policy, str) and policy == "optimal" and policy not in pomdp.mdp.policies


def is_file(pomdp: POMDP, text: str) -> bool:
    """Whether a policy that is given as text is a file. The names of policies come first."""
    return text not in _names(pomdp) and names_a_file(text)


def _names(pomdp: POMDP) -> list[str]:
    return list(dict.fromkeys([*pomdp.mdp.policies, "optimal", *SHORTCUTS, "uniform"]))


def _named_policy(pomdp: POMDP, name: str | None) -> Policy | BeliefPolicy:
    mdp = pomdp.mdp
    if name is not None and name in mdp.policies:
        policy = as_policy(mdp, name)
        check_blind(pomdp, policy, name)
        return policy
    if name is not None and name in SHORTCUTS:
        return SHORTCUTS[name](pomdp)
    if name == "uniform" or (name is None and len(mdp.actions) <= 1):
        return Policy.uniform(mdp)
    if name is None:
        remedy = f"Choose from: {listing(_names(pomdp), 20)}."
        raise input_error("this model has choices, so it needs a policy", remedy=remedy)
    raise input_error(f"there is no policy {quote(name)}", remedy=suggest(name, _names(pomdp)))
