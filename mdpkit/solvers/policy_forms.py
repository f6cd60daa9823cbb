"""The forms in which a user can give a policy, each turned into a `Policy`."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.base.errors import input_error
from mdpkit.base.text import listing, quote, suggest
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.labels import in_order
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.policy_input import (
    lists_own_actions,
    policy_from_array,
    policy_from_table,
    transferred,
)
from mdpkit.model.schedules import at_all_times
from mdpkit.model.time_varying import action_sets, choices_at
from mdpkit.saved.policy import SavedPolicy
from mdpkit.solvers.distributed import DistributedSolution, own_part
from mdpkit.solvers.solution import Solution

PolicyLike = (
    Policy
    | Solution
    | DistributedSolution
    | SavedPolicy
    | str
    | os.PathLike[str]
    | Mapping[Any, Any]
    | Callable[[Any], Any]
    | ArrayLike
    | None
)


def policy_of_form(mdp: MDP, policy: PolicyLike, optimise: Callable[[MDP], Solution]) -> Policy:
    """The policy that any of `evaluate`'s forms stands for. `optimise` finds the optimal one."""
    if isinstance(getattr(policy, "controller", policy), Controller):
        from mdpkit.saved.controllers import needs_observations

        raise needs_observations("this policy")
    if isinstance(policy, DistributedSolution):
        policy = own_part(policy, mdp)
    if isinstance(policy, Solution):
        policy = policy.policy
    if isinstance(policy, Policy):
        return transferred(policy, mdp)
    if isinstance(policy, SavedPolicy):
        from mdpkit.saved.fitting import fitted

        return fitted(policy, mdp)
    if isinstance(policy, os.PathLike) or (isinstance(policy, str) and is_file(mdp, policy)):
        from mdpkit.saved.fitting import read_policy

        return read_policy(Path(policy), mdp)
    if policy is None or isinstance(policy, str):
        return _named_policy(mdp, policy, optimise)
    return at_all_times(mdp, partial(_policy_by_state, policy=policy))


def is_file(mdp: MDP, text: str) -> bool:
    """Whether a policy that is given as text is a file. The names of policies come first."""
    if text in ("optimal", "uniform", *mdp.policies):
        return False
    from mdpkit.saved.reading import names_a_file

    return mdp.comm.from_first(names_a_file(text))


def _policy_by_state(mdp: MDP, policy: Any) -> Policy:
    """The policy that a dict, a function or an array stands for."""
    if isinstance(policy, Mapping):
        return policy_from_table(mdp, policy.items())
    if callable(policy):
        deciding = mdp.states.at(np.flatnonzero(np.diff(mdp.state_offsets) > 1))
        return policy_from_table(mdp, ((state, policy(state)) for state in deciding))
    if lists_own_actions(mdp, policy):
        return policy_from_table(mdp, zip(mdp.states, policy, strict=True))
    if np.ma.is_masked(policy):
        policy = np.ma.filled(policy, 0 if np.ndim(policy) == 2 else -1)
    policy = in_order(policy, "the policy", mdp.states, mdp.actions)
    try:
        array = np.asarray(policy)
    except ValueError:
        remedy = "Give a probability for every action."
        raise input_error("the policy's rows differ in length", remedy=remedy) from None
    return policy_from_array(mdp, array)


def _named_policy(mdp: MDP, name: str | None, optimise: Callable[[MDP], Solution]) -> Policy:
    """The model's own names come before the two that every model has."""
    if name is not None and name in mdp.policies:
        named: Policy = mdp.policies[name](mdp)
        return named
    if name == "optimal":
        return optimise(mdp).policy
    if name == "uniform" or (name is None and not _has_choices(mdp)):
        return Policy.uniform(mdp)
    names = list(dict.fromkeys([*mdp.policies, "optimal", "uniform"]))
    if name is None:
        remedy = f"Choose from: {listing(names, 20)}."
        raise input_error("this model has choices, so it needs a policy", remedy=remedy)
    raise input_error(f"there is no policy {quote(name)}", remedy=suggest(name, names))


def _has_choices(mdp: MDP) -> bool:
    """Whether any state has several actions at one time."""
    times = range(1 if action_sets(mdp) is None else mdp.horizon or 1)
    most = (np.diff(choices_at(mdp, time).state_offsets).max(initial=0) for time in times)
    return mdp.comm.any(any(count > 1 for count in most))
