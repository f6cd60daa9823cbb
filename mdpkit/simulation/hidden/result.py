"""The result of `simulate` for a POMDP."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, csr, offsets_of
from mdpkit.base.errors import SpecError
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.simulation.hidden.beliefs import Beliefs, episodes_at_once
from mdpkit.simulation.hidden.episodes import Episodes
from mdpkit.simulation.hidden.policies import Followed
from mdpkit.simulation.hidden.shortcuts import BeliefPolicy
from mdpkit.simulation.returns import Returns
from mdpkit.simulation.rollouts import Steps
from mdpkit.solvers.controllers.exact import evaluate_exactly
from mdpkit.solvers.solution import ConvergenceError, Solution

_MOST_EXACT_TRANSITIONS = 5_000_000
"""A controller that has more in its model is not evaluated unless `evaluate` is asked to."""


class _Log(NamedTuple):
    steps: Steps
    observations: Array
    nodes: Array
    measures: dict[str, Array]


@dataclass(frozen=True, eq=False, repr=False)
class POMDPSimulation(Returns):
    """The episodes that `simulate` ran in a POMDP. It has the statistics of a `Simulation`.

    `exact_value` is None for a policy that chooses by the belief, and for a very large controller.

    Attributes:
        pomdp: The model.
        policy: The policy that was followed.
        returns: Each episode's discounted return, which is a cost if the objective is cost. Under
            the average criterion it is the mean over the first `max_steps` steps.
        lengths: Each episode's number of steps.
        were_cut: Whether each episode was truncated at `max_steps`.
        max_steps: The most steps that an episode was allowed.
        seed: The seed that gives these episodes again.
        measure_totals: For each measure, what each episode collected, added up as its return is.
    """

    pomdp: POMDP
    policy: Followed
    returns: Array
    lengths: Array
    were_cut: Array
    max_steps: int
    seed: int
    measure_totals: Mapping[str, Array]

    def __post_init__(self) -> None:
        vars(self)["times"] = self.lengths

    @property
    def mdp(self) -> MDP:
        """The model with the state in sight."""
        return self.pomdp.mdp

    @property
    def is_partial(self) -> bool:
        """Whether `interval` is for the first `max_steps` steps, and not for the value.

        Under the average criterion it always is, since the episodes start from the prior.
        """
        return self.mdp.is_average or super().is_partial

    @cached_property
    def _exact(self) -> Solution | None:
        if isinstance(self.policy, BeliefPolicy):
            return None
        try:
            return evaluate_exactly(self.pomdp, self.policy, _MOST_EXACT_TRANSITIONS)
        except (SpecError, ConvergenceError):
            return None

    @property
    def steps(self) -> Steps:
        """Every step of every episode, found by running them again from the seed.

        States are the hidden ones, and pairs are rows of `pomdp.mdp`. Rewards are costs if the
        objective is cost. A last one includes the discounted final value.
        """
        return self._log.steps

    @property
    def step_observations(self) -> Array:
        """The index in `pomdp.observations` of what was observed after each of `steps`."""
        return self._log.observations

    @property
    def step_nodes(self) -> Array | None:
        """The node that took each of `steps`, if the policy is a controller."""
        return self._log.nodes if isinstance(self.policy, Controller) else None

    @property
    def step_measures(self) -> dict[str, Array]:
        """Each measure's amount in each of `steps`, drawn jointly with the reward."""
        return self._log.measures

    @cached_property
    def step_beliefs(self) -> Matrix:
        """A sparse matrix with the belief before each of `steps`, and a column for each state."""
        nothing = csr(np.zeros(0), np.zeros(0), np.zeros(1), self.pomdp.n_states)
        positions, parts, n_entries = [np.zeros(0, np.int64)], [nothing], 0
        for steps, beliefs in self.beliefs_in_turn():
            positions.append(steps)
            parts.append(beliefs)
            n_entries += beliefs.nnz
            if n_entries > self.mdp.limits.max_transitions:
                finding = f"the beliefs have at least {n_entries:,} probabilities"
                raise self.mdp.limits.exceeded("max_transitions", finding)
        return sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(positions))]

    def beliefs_in_turn(self) -> Iterator[tuple[Array, Matrix]]:
        """Yield some positions in `steps` with their rows of `step_beliefs`, to spare memory."""
        firsts, actions = offsets_of(self.lengths), self.mdp.pair_actions[self.steps.pairs]
        running, size = np.flatnonzero(self.lengths), episodes_at_once(self.pomdp)
        for first in range(0, len(running), size):
            episodes = running[first : first + size]
            beliefs = Beliefs.at_start(self.pomdp, len(episodes))
            for time in range(self.max_steps):
                yield firsts[episodes] + time, beliefs.matrix[beliefs.rows]
                going_on = self.lengths[episodes] > time + 1
                episodes = episodes[going_on]
                if not len(episodes):
                    break
                steps = firsts[episodes] + time
                seen = self.step_observations[steps]
                beliefs = beliefs.after(going_on, actions[steps], seen, time)

    @cached_property
    def _log(self) -> _Log:
        mdp, firsts = self.mdp, offsets_of(self.lengths)
        n_steps = int(firsts[-1])
        if n_steps > mdp.limits.max_transitions:
            raise mdp.limits.exceeded("max_transitions", f"the episodes have {n_steps:,} steps")
        states, pairs, next_states, observations, nodes = np.zeros((5, n_steps), np.int64)
        rewards = np.zeros(n_steps)
        measures = {name: np.zeros(n_steps) for name in self.measure_totals}
        run = Episodes(self.pomdp, self.policy, len(self.returns), self.max_steps, self.seed)
        for moment in run.moments():
            steps, drawn = firsts[moment.episodes] + moment.time, moment.drawn
            states[steps] = moment.states
            pairs[steps] = mdp.pairs_of(moment.states, moment.actions)
            rewards[steps] = mdp.sign * drawn.rewards + 0.0  # Adding 0.0 turns -0.0 into 0.0.
            next_states[steps] = drawn.next_states
            observations[steps] = drawn.observations
            if moment.nodes is not None:
                nodes[steps] = moment.nodes
            for name, amounts in drawn.measures.items():
                measures[name][steps] = amounts
        return _Log(Steps(states, pairs, rewards, next_states), observations, nodes, measures)
