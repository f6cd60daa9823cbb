"""Policies that are made one time after another, each time from the actions available then."""

from collections.abc import Callable

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.model.horizons import at_time, check_schedule_size
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, rank_type, ranks_of
from mdpkit.model.time_varying import action_sets, choices_at, spread, whole_rows


def scheduled(mdp: MDP, make: Callable[[MDP, int], Policy], alike: Array | None = None) -> Policy:
    """Make a policy for every time of the horizon. A mistake is reported with its time.

    Args:
        mdp: The model.
        make: Given a model with the rows of one time, and that time, it makes a policy for those.
        alike: A number for each time, equal where `make` treats the times alike.
    """
    assert mdp.horizon is not None
    check_schedule_size(mdp.horizon, mdp.n_states, mdp.limits)
    labels = np.arange(mdp.horizon) if alike is None else alike
    sets = action_sets(mdp)
    if sets is not None:
        labels = labels * mdp.horizon + sets
    _, first_times, groups = np.unique(labels, return_index=True, return_inverse=True)

    ranks = np.zeros((len(first_times), mdp.n_states), rank_type(mdp.state_offsets))
    weights: dict[int, Array] = {}
    for group in np.argsort(first_times).tolist():
        time = int(first_times[group])
        with at_time(time):
            policy = make(choices_at(mdp, time), time)
        if policy.weights is None:
            ranks[group] = ranks_of(whole_rows(mdp, time, policy.pairs()), mdp.state_offsets)
        else:
            mdp.limits.check_transitions((len(weights) + 1) * mdp.n_pairs)
            weights[group] = spread(mdp, time, policy.weights, 0.0)
    if not weights:
        return Policy(mdp, ranks=ranks[groups])
    for group in set(range(len(ranks))) - set(weights):
        weights[group] = Policy(mdp, ranks=ranks[group : group + 1]).weights_at(0)
    by_time = [weights[group] for group in groups.tolist()]
    return Policy(mdp, weights=by_time[0], timed_weights=by_time.__getitem__)


def at_all_times(mdp: MDP, make: Callable[[MDP], Policy]) -> Policy:
    """Make a policy by a rule that ignores the time, though the available actions may not."""
    sets = action_sets(mdp)
    return make(mdp) if sets is None else scheduled(mdp, lambda model, _: make(model), sets)


def from_schedule(
    mdp: MDP, n_times: int, make: Callable[[MDP, int], Policy], alike: Array | None = None
) -> Policy:
    """Make a policy that was given for one time, which stands for all, or else for each time.

    `make` and `alike` are as for `scheduled`.
    """
    if n_times == 1:
        return at_all_times(mdp, lambda model: make(model, 0))
    if n_times != mdp.horizon:
        raise input_error(
            f"the policy is a schedule for a horizon of {n_times}, "
            f"but the model has {mdp.criterion}",
            remedy=f"Evaluate it with horizon {n_times}.",
        )
    return scheduled(mdp, make, alike)
