"""What follows a policy in many episodes at once, with its memory of each."""

from typing import Protocol

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.policy import Policy
from mdpkit.model.time_varying import action_sets
from mdpkit.simulation.hidden.beliefs import Beliefs
from mdpkit.simulation.hidden.draws import Lottery
from mdpkit.simulation.hidden.policies import Followed
from mdpkit.simulation.hidden.shortcuts import BeliefPolicy


class Agent(Protocol):
    """Its arrays have an item for each episode that is still going on."""

    nodes: Array | None
    """The present nodes, if the policy is a controller."""

    def act(self, states: Array, time: int, rng: Generator) -> Array:
        """Choose the actions. They may not depend on what is hidden of the states."""

    def observe(self, going_on: Array, actions: Array, observations: Array, time: int) -> None:
        """Keep the episodes that are `going_on`, which took these actions and observed this."""


def agent_for(policy: Followed, n_episodes: int) -> Agent:
    """An agent at the start of this many episodes."""
    if isinstance(policy, Controller):
        return _ByNode(policy, n_episodes)
    return _Blind(policy) if isinstance(policy, Policy) else _ByBelief(policy, n_episodes)


class _ByNode:
    def __init__(self, controller: Controller, n_episodes: int) -> None:
        self._controller = controller
        self.nodes: Array | None = np.full(n_episodes, controller.start)

    def act(self, states: Array, time: int, rng: Generator) -> Array:
        return np.asarray(self._controller.node_actions[self.nodes])

    def observe(self, going_on: Array, actions: Array, observations: Array, time: int) -> None:
        assert self.nodes is not None
        self.nodes = self._controller.successors(self.nodes[going_on], observations)


class _ByBelief:
    nodes: Array | None = None

    def __init__(self, policy: BeliefPolicy, n_episodes: int) -> None:
        self._policy = policy
        self._beliefs = Beliefs.at_start(policy.pomdp, n_episodes)

    def act(self, states: Array, time: int, rng: Generator) -> Array:
        return np.asarray(self._policy.actions(self._beliefs.matrix, time)[self._beliefs.rows])

    def observe(self, going_on: Array, actions: Array, observations: Array, time: int) -> None:
        self._beliefs = self._beliefs.after(going_on, actions, observations, time)


class _Blind:
    """Looks the action up by the state, for a policy that is the same in all that are possible."""

    nodes: Array | None = None

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._is_steady = policy.n_times == 1 and action_sets(policy.mdp) is None
        self._lottery: Lottery | None = None

    def act(self, states: Array, time: int, rng: Generator) -> Array:
        mdp = self._policy.mdp
        if self._lottery is None or not self._is_steady:
            self._lottery = Lottery(self._policy.weights_at(time), mdp.state_offsets)
        return np.asarray(mdp.pair_actions[self._lottery.draw(states, rng)])

    def observe(self, going_on: Array, actions: Array, observations: Array, time: int) -> None:
        pass
