"""How many episodes a simulation runs, and how long each may be."""

import math
from typing import NamedTuple

from mdpkit.base.checks import checked_integer
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.mdp import MDP
from mdpkit.simulation.returns import NEGLIGIBLE_WEIGHT
from mdpkit.simulation.rollouts import too_many_steps

_EPISODES = 1000
_EPISODES_FOR_AVERAGE = 200
_MAX_STEPS_UNDISCOUNTED = 100_000
_MAX_STEPS_FOR_AVERAGE = 20_000
_STEPS_TO_TERMINATE = 1000
"""However low the discount, an episode that may terminate is given this long to do so."""
_MAX_STEPS_UNTIL_A_TIME = 10_000_000


class Lengths(NamedTuple):
    """The number of episodes, the most steps of each, and the most steps of all together."""

    episodes: int
    max_steps: int
    step_budget: float


def checked_lengths(mdp: MDP, episodes: int | None, max_steps: int | None) -> Lengths:
    """Check these arguments of `simulate`, and fill in their defaults."""
    if episodes is None:
        episodes = _EPISODES_FOR_AVERAGE if mdp.is_average else _EPISODES
    episodes = checked_integer(episodes, "episodes")
    if episodes > mdp.limits.max_transitions:
        raise mdp.limits.exceeded("max_transitions", f"there are {episodes:,} episodes")

    step_budget = math.inf
    if max_steps is None:
        max_steps = _default_max_steps(mdp)
        # Only a huge horizon or a discount very near 1 makes the default longer than this.
        step_budget = max(mdp.limits.max_transitions, episodes * _MAX_STEPS_UNDISCOUNTED)
    max_steps = checked_integer(max_steps, "max_steps")
    if episodes * max_steps > step_budget and not mdp.terminal.any() and mdp.timing is None:
        raise too_many_steps(mdp, episodes * max_steps)

    return Lengths(episodes, max_steps, step_budget)


def _default_max_steps(mdp: MDP) -> int:
    """Return a length of episode beyond which rewards should hardly matter."""
    if mdp.horizon is not None:
        return mdp.horizon
    if mdp.timing is not None and (mdp.discount < 1 or isinstance(mdp.criterion, TimeHorizon)):
        return _MAX_STEPS_UNTIL_A_TIME
    if mdp.discount == 1:
        return _MAX_STEPS_FOR_AVERAGE if mdp.is_average else _MAX_STEPS_UNDISCOUNTED
    steps = 1
    if mdp.discount > 0:
        steps = math.ceil(math.log(NEGLIGIBLE_WEIGHT) / math.log(mdp.discount))
    return max(steps, _STEPS_TO_TERMINATE) if mdp.terminal.any() else steps
