"""For states that have only names: which of them take each action."""

from itertools import pairwise

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.explanations.conditions import Condition, Membership, Threshold
from mdpkit.explanations.features import state_term, time_term
from mdpkit.explanations.formulas import Fixed
from mdpkit.explanations.names import Naming
from mdpkit.explanations.rules import Case, Rule
from mdpkit.explanations.terms import Points
from mdpkit.model.policy import Policy


def states_by_action(actions: Array) -> dict[int, Array]:
    """Given each state's action, or -1, the states of each action."""
    order = np.argsort(actions, kind="stable")
    used, starts = np.unique(actions[order], return_index=True)
    groups = zip(used.tolist(), np.split(order, starts[1:]), strict=True)
    return {action: states for action, states in groups if action >= 0}


def grouping_rule(policy: Policy, naming: Naming) -> Rule:
    """The policy itself as a rule, with a case for each action and each run of equal times."""
    mdp, ranks = policy.mdp, policy.ranks
    assert ranks is not None
    state, time = state_term(naming), time_term(naming)
    members = Points(mdp.states, np.arange(mdp.n_states))[state].astype(np.int64)
    has_choice = np.diff(mdp.state_offsets) > 1
    changes = 1 + np.flatnonzero((ranks[1:] != ranks[:-1]).any(axis=1))
    cases = []
    for first, end in pairwise([0, *changes.tolist(), len(ranks)]):
        until: tuple[Condition, ...] = (Threshold(time, end - 1),) if end < len(ranks) else ()
        groups = states_by_action(np.where(has_choice, policy.action_indices(first), -1))
        by_size = sorted(groups, key=lambda action: len(groups[action]))
        for action in by_size:
            among = Membership(state, frozenset(members[groups[action]].tolist()))
            tests = until if action == by_size[-1] else (*until, among)
            cases.append(Case(tests, Fixed(action, naming.action(mdp.actions[action]))))
    return Rule(tuple(cases))
