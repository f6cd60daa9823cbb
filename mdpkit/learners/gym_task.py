"""Learning in a Gymnasium environment, by the same rules as in a model, but not compiled."""

import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.limits import DEFAULT_LIMITS
from mdpkit.base.text import quote
from mdpkit.learners.gym_masks import allowed_by, mask_of
from mdpkit.learners.task import DEFAULT_MAX_STEPS, TaskInfo
from mdpkit.model.criterion import checked_criterion
from mdpkit.model.gym_spaces import Numbering, check_single
from mdpkit.model.mdp import MDP
from mdpkit.simulation.behaviour import FixedPolicy, uniform_policy
from mdpkit.simulation.episodes import Environment
from mdpkit.simulation.simulator import RUNNING, TERMINATED, TRUNCATED, Layout
from mdpkit.solvers.solution import Solution

_DEFAULT_DISCOUNT = 0.99
_SPARE_PAIRS = 2**18
"""Room in the tables for observations that come with more than one mask."""
_MAX_OUTCOMES = 2**25
"""The most different transitions that a learner is told to make room for."""


class GymTask:
    """The `LearningTask` of a Gymnasium environment, and the `Environment` that steps it.

    A learner's state is an observation together with the actions that its mask allows. With the
    first mask that it is seen with, an observation is the state of its own number. With each
    further mask it is a spare state, numbered after all the observations.

    Every state has room in the tables for all actions. When it is first seen, the legal ones are
    moved to the front of that room, and the layout is shortened to end after them.
    """

    is_compiled = False
    mdp: MDP | None = None
    exact: Solution | None = None

    def __init__(self, env: Any, discount: float | None) -> None:
        _check_environment(env)
        self._env = env
        self._next_seed: int | None = None
        self._observations = Numbering(env.observation_space)
        self._actions = Numbering(env.action_space)
        self.states: Sequence[Any] = self._observations
        n_observations = self._observations.size
        n_actions = self._actions.size
        DEFAULT_LIMITS.check_states(n_observations)
        DEFAULT_LIMITS.check_transitions(n_observations * n_actions)
        model = _model_of(env)
        self._in_continuous_time = model is not None and model.timing is not None
        if discount is None:
            discount = _DEFAULT_DISCOUNT if model is None else model.discount
        elif model is not None and self._in_continuous_time and discount != model.discount:
            message = "in continuous time, the rewards are already discounted within each step"
            raise input_error(message, remedy="Give the discount to load.")
        self._discount = checked_criterion(discount, None, False).discount

        # Of all the sets of actions, one is empty and one is the observation's first.
        further_masks = 2 ** min(n_actions, 30) - 2
        n_spares = min(n_observations * further_masks, _SPARE_PAIRS // n_actions)
        n_states = n_observations + n_spares
        firsts = np.arange(n_states) * n_actions
        self._layout = Layout(firsts, firsts + n_actions, n_states * n_actions)
        self._pair_actions = np.tile(np.arange(n_actions), n_states)

        self._is_seen = np.zeros(n_observations, bool)
        # A state is found by the observation's number, and by the bytes either of the mask as it
        # came, which is quick, or of the actions that it allows.
        self._states_by_mask: dict[tuple[int, bytes], int] = {}
        self._states_by_allowed: dict[tuple[int, bytes], int] = {}
        # Each spare state's name is its observation and its legal actions.
        self._spare_names: list[tuple[Any, tuple[Any, ...]]] = []
        self._followed: Any = None
        self._follows_one_action = False

    def info(self, episodes: int, max_steps: int | None) -> TaskInfo:
        """Return what a learner is told."""
        n_successors = len(self.states) + 1  # One more, for termination.
        return TaskInfo(
            layout=self._layout,
            n_times=1,
            max_actions=self._actions.size,
            max_outcomes=min(self._layout.n_pairs * n_successors, _MAX_OUTCOMES),
            discount=self._discount,
            in_continuous_time=self._in_continuous_time,
            is_average=False,
            sign=1.0,
            episodes=episodes,
            max_steps=max_steps or DEFAULT_MAX_STEPS,
        )

    def follow(self, policy: Any) -> FixedPolicy:
        """Fix the policy to predict for: "uniform", or a dict or function of the observation."""
        is_uniform = isinstance(policy, str) and policy == "uniform"
        if not (is_uniform or isinstance(policy, Mapping) or callable(policy)):
            raise input_error(
                'in an environment, the policy is "uniform", '
                "or a dict or a function from observation to action"
            )
        self._followed = policy
        if is_uniform:
            return uniform_policy(self._layout)
        # Each state will be given the policy's action as its only one, which so has rank 0.
        self._follows_one_action = True
        ranks = np.zeros(len(self._layout.firsts), np.int32)
        return FixedPolicy(self._layout, ranks, cumulative=np.zeros(0))

    def environment(self, rng: Generator) -> Environment:
        """Return this task, which will seed the environment from `rng` at its next reset."""
        self._next_seed = int(rng.integers(2**31))
        return self

    def reset(self, rng: Generator) -> tuple[int, float, int]:
        """Start an episode, and return its first state, the return so far, and its status."""
        observation, info = self._env.reset(seed=self._next_seed)
        self._next_seed = None
        return self._state_of(observation, info), 0.0, RUNNING

    def step(self, pair: int, time: int, rng: Generator) -> tuple[int, float, int, float]:
        """Take an action, and return the next state, the reward, the status and the duration."""
        action = self._actions.sample(self._pair_actions[pair])
        observation, reward, terminated, truncated, info = self._env.step(action)
        duration = info["duration"] if self._in_continuous_time else 1.0
        if terminated:
            return self._observations.index(observation), float(reward), TERMINATED, duration
        status = TRUNCATED if truncated else RUNNING
        return self._state_of(observation, info, truncated), float(reward), status, duration

    def pair_actions(self) -> Sequence[Any]:
        """Return each pair's action, leaving out the spare states."""
        n_pairs = len(self.states) * self._actions.size
        return [self._actions[action] for action in self._pair_actions[:n_pairs].tolist()]

    def state_values(self, estimates: Array, is_by_pair: bool, times: Array | None = None) -> Array:
        """Return each observation's value, with the first mask that it was seen with."""
        values = self._legal_by_state(estimates).max(axis=1) if is_by_pair else estimates
        return np.array(values[: len(self.states)])

    def greedy_policy(self, preferences: Array) -> dict[Any, Any]:
        """Return the greedy action for each observation, and for each spare state in use."""
        best_pairs = self._layout.firsts + self._legal_by_state(preferences).argmax(axis=1)
        best_actions = self._pair_actions[best_pairs].tolist()
        names = [*self.states, *self._spare_names]
        return {
            name: self._actions[action] for name, action in zip(names, best_actions, strict=False)
        }

    def followed_policy(self) -> Any:
        """Return the policy that was given to `follow`."""
        return self._followed

    def _state_of(self, observation: Any, info: Mapping[str, Any], truncated: bool = False) -> int:
        """Return the state of this observation with its present mask, adding it if it is new."""
        number = self._observations.index(observation)
        mask = mask_of(self._env, observation, info)
        mask_key = (number, _as_bytes(mask))
        if mask_key in self._states_by_mask:
            return self._states_by_mask[mask_key]

        allowed = allowed_by(mask, self._actions)
        if not allowed.any():
            if truncated:
                # No action is taken from here, and many environments clear the mask at any end.
                return number
            name = quote(self.states[number])
            raise input_error(f"the mask allows no action for the observation {name}")
        allowed_key = (number, allowed.tobytes())
        if allowed_key not in self._states_by_allowed:
            self._states_by_allowed[allowed_key] = self._add_state(number, np.flatnonzero(allowed))
        state = self._states_by_allowed[allowed_key]
        self._states_by_mask[mask_key] = state
        return state

    def _add_state(self, number: int, legal: Array) -> int:
        """Lay out a state for the observation of this number with these actions, and return it."""
        observation = self.states[number]
        state = self._take_spare(observation, legal) if self._is_seen[number] else number
        self._is_seen[number] = True
        if self._follows_one_action:
            legal = np.array([self._followed_action(observation, legal)])
        first = self._layout.firsts[state]
        end = first + len(legal)
        self._pair_actions[first:end] = legal
        self._layout.ends[state] = end
        return state

    def _take_spare(self, observation: Any, legal: Array) -> int:
        """Name the next spare state, and return its number."""
        state = len(self.states) + len(self._spare_names)
        if state == len(self._layout.firsts):
            raise input_error(
                f"observations have come with over {len(self._spare_names):,} further masks",
                remedy="A table cannot hold them all. "
                "Put what decides the mask into the observation.",
            )
        actions = tuple(self._actions[action] for action in legal.tolist())
        self._spare_names.append((observation, actions))
        return state

    def _followed_action(self, observation: Any, legal: Array) -> int:
        """Return the number of the followed policy's action, which must be legal."""
        policy = self._followed
        action = policy(observation) if callable(policy) else policy.get(observation)
        if action is None or self._actions.index(action) not in legal:
            raise input_error(
                f"the policy has no action that is allowed for the observation {quote(observation)}"
            )
        return self._actions.index(action)

    def _legal_by_state(self, by_pair: Array) -> Array:
        """Return a table of pairs with a row for each state, and -inf after its legal actions."""
        n_actions = self._actions.size
        n_legal = self._layout.ends - self._layout.firsts
        is_legal = np.arange(n_actions) < n_legal[:, np.newaxis]
        return np.where(is_legal, by_pair.reshape(-1, n_actions), -np.inf)


def _check_environment(env: Any) -> None:
    if not all(
        hasattr(env, name) for name in ("observation_space", "action_space", "reset", "step")
    ):
        raise input_error(
            f"an MDP or a Gymnasium environment is needed, not {type(env).__name__}",
            remedy="Make a model with load or from_spec.",
        )
    check_single(env)


def _model_of(env: Any) -> MDP | None:
    """Return the model of an environment from `to_gymnasium`, and None for any other."""
    inner = getattr(env, "unwrapped", env)
    model = getattr(getattr(inner, "pomdp", inner), "mdp", None)
    return model if isinstance(model, MDP) else None


def _as_bytes(mask: Any) -> bytes:
    """Return a mask of any form as something that can be a dict's key."""
    if mask is None:
        return b""
    return mask.tobytes() if isinstance(mask, np.ndarray) else pickle.dumps(mask)
