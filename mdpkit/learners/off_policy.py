"""Importance ratios, by which the episodes of one policy stand for those of another."""

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import quote
from mdpkit.model.policy import Policy
from mdpkit.model.time_varying import rows_at
from mdpkit.simulation.simulator import slots_at


def importance_ratios(target: Policy, behaviour: Policy) -> Array:
    """Return `π(a|s) / b(a|s)` for each pair in the `Layout`, and 0 where neither takes it.

    Raises:
        SpecError: If the behaviour never takes an action that the target does.
    """
    mdp = target.mdp
    ratios = np.zeros((mdp.horizon or 1, mdp.n_pairs))
    for time in range(len(ratios)):
        wanted, taken = target.weights_at(time), behaviour.weights_at(time)
        if len(missed := np.flatnonzero((wanted > 0) & (taken == 0))):
            action = quote(mdp.actions[mdp.pair_actions[missed[0]]])
            place = f"state {mdp.states.label(mdp.pair_states[missed[0]])}"
            place += f" at time {time}" if mdp.horizon else ""
            raise input_error(
                f"the policy takes {action} in {place}, and the behaviour never does",
                remedy="The behaviour must try all that the policy does, as uniform would.",
            )
        by_row = np.divide(wanted, taken, out=np.zeros(mdp.n_pairs), where=taken > 0)
        ratios[time, slots_at(mdp, time)] = by_row[rows_at(mdp, time)]
    return ratios.ravel()
