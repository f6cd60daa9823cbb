"""Learning in a Gymnasium environment, by the same rules as in a model, uncompiled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from mdpkit.arrays import Array
from mdpkit.errors import mistake
from mdpkit.interop.spaces import Numbering
from mdpkit.learners.actors import Follower
from mdpkit.learners.methods import Task
from mdpkit.learners.settings import LONGEST_EPISODE
from mdpkit.learners.world import CUT, FINISHED, GOES_ON, Layout
from mdpkit.limits import DEFAULT_LIMITS
from mdpkit.model.criterion import checked_criterion
from mdpkit.model.mdp import MDP
from mdpkit.solvers.solution import Solution
from mdpkit.text import quote

_DISCOUNT = 0.99


class InEnvironment:
    """A state's actions are those of its `action_mask`, once it has been seen with one."""

    is_compiled = False
    mdp: MDP | None = None
    exact: Solution | None = None

    def __init__(self, env: Any, discount: float | None) -> None:
        if not all(hasattr(env, name) for name in ("observation_space", "action_space", "reset", "step")):
            remedy = "Make a model with load or from_spec."
            raise mistake(f"an MDP or a Gymnasium environment is needed, not {type(env).__name__}", remedy=remedy)
        self._env = env
        self._seed: int | None = None
        self._observations, self._actions = Numbering(env.observation_space), Numbering(env.action_space)
        self.states: Sequence[Any] = self._observations
        n_states, self._width = self._observations.size, self._actions.size
        DEFAULT_LIMITS.check_states(n_states)
        DEFAULT_LIMITS.check_transitions(n_states * self._width)
        own = getattr(getattr(env, "unwrapped", env), "discount", _DISCOUNT)
        self._discount = checked_criterion(own if discount is None else discount, None, False).discount
        firsts = np.arange(n_states) * self._width
        self._layout = Layout(firsts, firsts + self._width, n_states * self._width)
        self._pair_actions = np.tile(np.arange(self._width), n_states)
        self._is_seen = np.zeros(n_states, bool)
        self._followed: Any = None
        self._ranks = np.zeros(0, np.int32)

    def task(self, episodes: int, most_steps: int | None) -> Task:
        outcomes = min(self._layout.n_pairs * (len(self.states) + 1), 2**25)
        return Task(
            self._layout, 1, self._width, outcomes, self._discount, False, 1.0, episodes, most_steps or LONGEST_EPISODE
        )

    def follower(self, policy: Any) -> Follower:
        if not (isinstance(policy, Mapping) or callable(policy) or (isinstance(policy, str) and policy == "uniform")):
            raise mistake(
                'in an environment, the policy is "uniform", or a dict or a function from observation to action'
            )
        self._followed, self._ranks = policy, np.zeros(len(self.states) * (policy != "uniform"), np.int32)
        return Follower(self._layout, self._ranks, np.zeros(0))

    def world(self, rng: Generator) -> Any:
        self._seed = int(rng.integers(2**31))
        return self

    def reset(self, rng: Generator) -> tuple[int, float, int]:
        observation, info = self._env.reset(seed=self._seed)
        self._seed = None
        return self._seen(observation, info), 0.0, GOES_ON

    def step(self, pair: int, time: int, rng: Generator) -> tuple[int, float, int]:
        observation, reward, terminated, truncated, info = self._env.step(
            self._actions.sample(self._pair_actions[pair])
        )
        if terminated:
            return self._observations.index(observation), float(reward), FINISHED
        return self._seen(observation, info), float(reward), CUT if truncated else GOES_ON

    def _seen(self, observation: Any, info: Mapping[str, Any]) -> int:
        state = self._observations.index(observation)
        if self._is_seen[state]:
            return state
        self._is_seen[state], first = True, self._layout.firsts[state]
        mask = np.asarray(info.get("action_mask", ()))
        legal = np.flatnonzero(mask) if mask.shape == (self._width,) and np.any(mask) else np.arange(self._width)
        if len(self._ranks):
            name = self.states[state]
            action = self._followed(name) if callable(self._followed) else self._followed.get(name)
            if action is None:
                raise mistake(f"the policy has no action for the observation {quote(name)}")
            legal = np.array([self._actions.index(action)])
        self._pair_actions[first : first + len(legal)], self._layout.ends[state] = legal, first + len(legal)
        return state

    def pair_actions(self) -> Sequence[Any]:
        return [self._actions[action] for action in self._pair_actions.tolist()]

    def _legal(self, by_pair: Array) -> Array:
        is_legal = np.arange(self._width) < (self._layout.ends - self._layout.firsts)[:, np.newaxis]
        return np.where(is_legal, by_pair.reshape(-1, self._width), -np.inf)

    def values_of(self, estimates: Array, is_by_pair: bool) -> Array:
        return np.array(self._legal(estimates).max(axis=1) if is_by_pair else estimates)

    def policy_of(self, preferences: Array | None) -> Any:
        if preferences is None:
            return self._followed
        chosen = self._pair_actions[self._layout.firsts + self._legal(preferences).argmax(axis=1)]
        return {state: self._actions[action] for state, action in zip(self.states, chosen.tolist(), strict=True)}

    def value_of(self, policy: Any) -> float:
        return np.nan
