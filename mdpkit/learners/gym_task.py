"""Learning in a Gymnasium environment, by the same rules as in a model."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import quote
from mdpkit.learners.features.of_space import Encoder
from mdpkit.learners.gym_masks import allowed_by, mask_method_of, no_action_allowed
from mdpkit.learners.gym_rows import ObservationRows
from mdpkit.learners.task import DEFAULT_MAX_STEPS, TaskInfo
from mdpkit.model.criterion import checked_criterion
from mdpkit.model.gym_spaces import Numbering, check_single
from mdpkit.model.mdp import MDP
from mdpkit.simulation.behaviour import FixedPolicy, uniform_policy
from mdpkit.simulation.episodes import Environment
from mdpkit.simulation.simulator import RUNNING, TERMINATED, TRUNCATED, Layout
from mdpkit.solvers.solution import Solution

_DEFAULT_DISCOUNT = 0.99
_MAX_OUTCOMES = 2**25
"""The most different transitions that a learner is told to make room for."""


class GymTask(ABC):
    """Steps an environment for a learner. A subclass says which state an observation is.

    Every state has room in the layout for all actions. When it is laid out, the legal ones are
    moved to the front of that room, and the layout is shortened to end after them.
    """

    is_compiled = False
    mdp: MDP | None = None
    exact: Solution | None = None
    states: Sequence[Any]

    def __init__(self, env: Any, discount: float | None, n_states: int) -> None:
        self._env = env
        self._mask_method = mask_method_of(env)
        self._next_seed: int | None = None
        self._actions = Numbering(env.action_space)
        model = _model_of(env)
        self._in_continuous_time = model is not None and model.timing is not None
        if discount is None:
            discount = _DEFAULT_DISCOUNT if model is None else model.discount
        elif model is not None and self._in_continuous_time and discount != model.discount:
            message = "in continuous time, the rewards are already discounted within each step"
            raise input_error(message, remedy="Give the discount to load.")
        self._discount = checked_criterion(discount, None, False).discount

        n_actions = self._actions.size
        firsts = np.arange(n_states) * n_actions
        self._layout = Layout(firsts, firsts + n_actions, n_states * n_actions)
        self._pair_actions = np.tile(np.arange(n_actions), n_states)
        self._rows: ObservationRows | None = None
        self._followed: Any = "uniform"
        self._ratios = np.zeros(0)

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
        if not (_is_uniform(policy) or isinstance(policy, Mapping) or callable(policy)):
            raise input_error(
                'in an environment, the policy is "uniform", '
                "or a dict or a function from observation to action"
            )
        self._followed = policy
        if _is_uniform(policy):
            return uniform_policy(self._layout)
        # Each state will be given the policy's action as its only one, which so has rank 0.
        ranks = np.zeros(len(self._layout.firsts), np.int32)
        return FixedPolicy(self._layout, ranks, cumulative=np.zeros(0))

    def behave(self, behaviour: Any) -> tuple[FixedPolicy, Array]:
        """Return the uniform behaviour, and ratios that are set as each state is laid out."""
        if not _is_uniform(behaviour):
            raise input_error('in an environment, the behaviour can only be "uniform"')
        largest = 1 if _is_uniform(self._followed) else self._actions.size
        self._ratios = np.full(self._layout.n_pairs, float(largest))
        return uniform_policy(self._layout), self._ratios

    def followed_policy(self) -> Any:
        """Return the policy that was given to `follow`."""
        return self._followed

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
        duration = float(info["duration"]) if self._in_continuous_time else 1.0
        if terminated:
            return self._last_state(observation), float(reward), TERMINATED, duration
        status = TRUNCATED if truncated else RUNNING
        return self._state_of(observation, info, truncated), float(reward), status, duration

    @abstractmethod
    def _state_of(self, observation: Any, info: Mapping[str, Any], truncated: bool = False) -> int:
        """Return the state of this observation with its present mask, adding it if it is new."""

    @abstractmethod
    def _last_state(self, observation: Any) -> int:
        """Return a state for the observation with which an episode terminates."""

    def _make_rows(self, encoder: Encoder) -> ObservationRows:
        """Make room for the features of every state."""
        self._rows = ObservationRows(encoder, len(self._layout.firsts), self._actions)
        return self._rows

    def _allowed(self, mask: Any, observation: Any, truncated: bool) -> Array:
        """Return whether a mask allows each action. Only a truncated episode may have none."""
        allowed = allowed_by(mask, self._actions)
        # No action is taken at the end, where many environments clear the mask.
        if not (truncated or allowed.any()):
            raise no_action_allowed(observation)
        return allowed

    def _lay_out(self, state: int, observation: Any, legal: Array) -> None:
        """Give a state the actions that the learner may take, and their importance ratios."""
        first = self._layout.firsts[state]
        if not _is_uniform(self._followed):
            followed = self._followed_action(observation, legal)
            if len(self._ratios):
                self._ratios[first : first + len(legal)] = len(legal) * (legal == followed)
            else:
                legal = np.array([followed])
        end = first + len(legal)
        self._pair_actions[first:end] = legal
        self._layout.ends[state] = end
        if self._rows is not None:
            self._rows.set_actions(state, legal)

    def _followed_action(self, observation: Any, legal: Array) -> int:
        """Return the number of the followed policy's action, which must be legal."""
        policy = self._followed
        action = policy(observation) if callable(policy) else policy.get(observation)
        if action is None or self._actions.index(action) not in legal:
            raise input_error(
                f"the policy has no action that is allowed for the observation {quote(observation)}"
            )
        return self._actions.index(action)


def _is_uniform(policy: Any) -> bool:
    return isinstance(policy, str) and policy == "uniform"


def check_environment(env: Any) -> None:
    """Raise `SpecError` for anything but one Gymnasium environment with discrete actions."""
    if not all(
        hasattr(env, name) for name in ("observation_space", "action_space", "reset", "step")
    ):
        raise input_error(
            f"an MDP or a Gymnasium environment is needed, not {type(env).__name__}",
            remedy="Make a model with load or from_spec.",
        )
    check_single(env)
    try:
        Numbering(env.action_space)
    except SpecError:
        raise input_error(
            f"the space of actions {env.action_space} is not discrete",
            remedy="Wrap the environment so that it offers a few, as DiscretizeAction does.",
        ) from None


def _model_of(env: Any) -> MDP | None:
    """Return the model of an environment from `to_gymnasium`, and None for any other."""
    inner = getattr(env, "unwrapped", env)
    model = getattr(getattr(inner, "pomdp", inner), "mdp", None)
    return model if isinstance(model, MDP) else None


def as_bytes(value: Any) -> bytes:
    """Return a mask or an observation as something that can be a dict's key."""
    if value is None:
        return b""
    return value.tobytes() if isinstance(value, np.ndarray) else pickle.dumps(value)
