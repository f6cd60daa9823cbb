"""`simulate` for a POMDP."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.simulation.episodes import seed_of
from mdpkit.simulation.hidden.episodes import Episodes
from mdpkit.simulation.hidden.policies import Followed, policy_for
from mdpkit.simulation.hidden.result import POMDPSimulation
from mdpkit.simulation.lengths import checked_lengths
from mdpkit.simulation.rollouts import too_many_steps

_MAX_STEPS_UNDISCOUNTED = 5_000
"""This is fewer than for an MDP, since a step that keeps beliefs takes far longer."""


def simulate_pomdp(
    pomdp: POMDP,
    policy: Any,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> POMDPSimulation:
    """Do what `simulate` promises."""
    pomdp.mdp.check_criterion()
    return simulated(pomdp, policy_for(pomdp, policy), episodes, max_steps, seed, progress)


def simulated(
    pomdp: POMDP,
    policy: Followed,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> POMDPSimulation:
    """Run the episodes of a policy from `policy_for`, and add up what each one collects."""
    mdp = pomdp.mdp
    if max_steps is None and mdp.discount == 1 and mdp.horizon is None:
        max_steps = _MAX_STEPS_UNDISCOUNTED
    count, max_steps, step_budget = checked_lengths(mdp, episodes, max_steps)
    run = Episodes(pomdp, policy, count, max_steps, seed_of(seed))

    starts = run.first_states()
    returns, were_cut = mdp.terminal_values[starts], ~mdp.terminal[starts]
    lengths, n_steps = np.zeros(count, np.int64), 0
    totals = {name: np.zeros(count) for name in mdp.question.measures}
    for time, own, *_, drawn in run.moments(progress):
        weight = mdp.discount**time
        returns[own] += weight * drawn.rewards
        for name, amounts in drawn.measures.items():
            totals[name][own] += weight * amounts
        lengths[own] = time + 1
        were_cut[own] = ~drawn.stopped
        n_steps += len(own)
        if n_steps > step_budget:
            raise too_many_steps(mdp, count * max_steps)
    if mdp.is_average:
        returns /= max_steps
        totals = {name: own / max_steps for name, own in totals.items()}
    returns = mdp.sign * returns + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    return POMDPSimulation(pomdp, policy, returns, lengths, were_cut, max_steps, run.seed, totals)
