"""Whether a policy that is written in terms of the state can be followed without seeing it.

The history tells which block of states the process is in. So a policy needs no more than the
history if it chooses alike throughout each block. Its value is then the same as in the MDP.
"""

import numpy as np

from mdpkit.base.arrays import any_in_rows, lengths_of, offsets_of, ranges
from mdpkit.base.errors import input_error
from mdpkit.base.text import quote
from mdpkit.model.hidden.controller import TO_SEE_THE_STATE
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.policy import Policy

_SAME_PROBABILITY = 1e-12


def check_blind(pomdp: POMDP, policy: Policy, name: str) -> None:
    """Raise `SpecError`, which names two states, if the policy depends on the hidden state."""
    model, blocks = pomdp.in_blocks
    leaders = np.zeros(len(blocks), np.int64)
    leaders[blocks] = np.arange(len(blocks))
    for time in np.unique(model.times).tolist():
        members = np.flatnonzero(model.times == time)
        states, others = model.origins[members], model.origins[leaders[blocks[members]]]
        now = policy.at_time(time)
        weights, offsets = now.weights_at(time), now.mdp.state_offsets
        counts = lengths_of(offsets)[states]  # The states of a block have the same actions.
        own, theirs = (weights[ranges(offsets[each], counts)] for each in (states, others))
        differs = any_in_rows(np.abs(own - theirs) > _SAME_PROBABILITY, offsets_of(counts))
        if differs.any():
            first, second = (pomdp.states.label(each[differs][0]) for each in (states, others))
            when = f" at time {time}" if time else ""
            raise input_error(
                f"the policy {quote(name)} depends on the hidden state",
                remedy=TO_SEE_THE_STATE,
                witness=f"it chooses differently in {first} and in {second}{when}",
            )
