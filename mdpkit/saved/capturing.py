"""Making a `SavedPolicy` of a model's `Policy`, so that it can be written."""

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, ranges
from mdpkit.base.names import Names
from mdpkit.model.policy import Policy
from mdpkit.model.states import choices_of
from mdpkit.saved.decisions import Decisions, with_choices
from mdpkit.saved.policy import SavedPolicy


def captured(policy: Policy) -> SavedPolicy:
    """The policy with only the actions that it takes, and its draws numbered by state and time."""
    mdp = policy.mdp
    times = range(policy.n_times)
    is_taken = np.zeros(len(mdp.actions) + 1, bool)  # The last item is for the index -1.
    for time in times if mdp.has_actions else ():
        if policy.ranks is None:
            is_taken[mdp.pair_actions[policy.weights_at(time) > 0]] = True
        else:
            is_taken[policy.action_indices(time)] = True
    is_taken[-1] = False
    is_taken = mdp.comm.any_each(is_taken)
    names = Names(mdp.actions).names
    taken = np.flatnonzero(is_taken).tolist()
    actions = [with_choices(names[at], choices_of(mdp.actions[at])) for at in taken]
    code_of = np.where(is_taken, np.cumsum(is_taken), 0).astype(np.min_scalar_type(len(actions)))

    if policy.ranks is None:
        decisions, codes = _drawing(policy, tuple(actions), code_of)
    else:
        decisions, _ = Decisions.of(actions, [])
        codes = np.array([code_of[policy.action_indices(time)] for time in times]).T
    return SavedPolicy(mdp.states, decisions, codes, mdp.horizon)


def _drawing(
    policy: Policy, actions: tuple[str | int, ...], code_of: Array
) -> tuple[Decisions, Array]:
    """The decisions of a stochastic policy, and their codes by state and time."""
    mdp = policy.mdp
    pairs, weights, counts = [], [], []
    for time in range(policy.n_times):
        all_weights = policy.weights_at(time)
        pairs.append(np.flatnonzero(all_weights))
        weights.append(all_weights[pairs[-1]])
        counts.append(np.bincount(mdp.pair_states[pairs[-1]], minlength=mdp.n_states))
    possible = code_of[mdp.pair_actions[np.concatenate(pairs)]]

    # The possible actions are listed by time and then by state, and are needed the other way round.
    by_time = np.array(counts)
    starts = offsets_of(by_time.ravel())[:-1].reshape(by_time.shape).T
    sizes = by_time.T
    is_sure, is_draw = sizes == 1, sizes > 1
    items = ranges(starts[is_draw], sizes[is_draw])
    offsets = offsets_of(sizes[is_draw])
    decisions = Decisions(actions, offsets, possible[items], np.concatenate(weights)[items])

    codes = np.zeros(sizes.shape, np.min_scalar_type(decisions.first_draw + decisions.n_draws))
    codes[is_sure] = possible[starts[is_sure]]
    codes[is_draw] = decisions.first_draw + np.arange(decisions.n_draws)
    return decisions, codes
