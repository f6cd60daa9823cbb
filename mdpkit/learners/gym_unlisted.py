"""Learning with features where observations are continuous, or too many to list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.learners.features.of_space import Encoder, encoder_of
from mdpkit.learners.gym_masks import allowed_by, mask_of, no_action_allowed
from mdpkit.learners.gym_rows import check_room
from mdpkit.learners.gym_task import GymTask, as_bytes
from mdpkit.learners.linear import LinearFeatures
from mdpkit.learners.task import DEFAULT_MAX_STEPS
from mdpkit.model.gym_spaces import Numbering
from mdpkit.simulation.behaviour import FixedPolicy

_SHORTER_EPISODES = "Give a smaller max_steps (--max-steps)"


@dataclass(frozen=True, eq=False, repr=False)
class LinearFunction:
    """Learned weights, with what turns any observation into features.

    Called with an observation, it gives the greedy action of those that a mask allows. The mask is
    the one that is given, or else any that the observation holds.
    """

    encoder: Encoder
    weights: Array
    """A row for each action, or just one for the values of states."""
    actions: Numbering

    def estimates(self, observation: Any) -> Array:
        """Return the estimate that each row of weights gives an observation."""
        columns, amounts = self.encoder.encode(observation)
        return np.asarray(self.weights[:, columns] @ amounts)

    def by_action(self, observation: Any, mask: Any = None) -> dict[Any, float]:
        """Return the estimate of each action that the mask allows."""
        legal, estimates = self._of_legal(observation, mask)
        return dict(
            zip((self.actions[at] for at in legal.tolist()), estimates.tolist(), strict=True)
        )

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        """Return the action with the largest estimate, of those that the mask allows."""
        legal, estimates = self._of_legal(observation, mask)
        return self.actions[int(legal[estimates.argmax()])]

    def _of_legal(self, observation: Any, mask: Any) -> tuple[Array, Array]:
        """Return the numbers of the actions that the mask allows, and their estimates."""
        estimates = self.estimates(observation)
        mask = mask_of(None, observation, {}) if mask is None else mask
        legal = np.flatnonzero(allowed_by(mask, self.actions))
        if not len(legal):
            raise no_action_allowed(observation)
        return legal, estimates[legal]

    def __getitem__(self, observation: Any) -> Any:
        return self(observation)

    def __repr__(self) -> str:
        return f"<greedy policy over {self.encoder.description}>"


class UnlistedGymTask(GymTask):
    """The `LearningTask` in which a state is one of the present episode's observations.

    States are numbered as they come, and from 0 again in each episode. Only the weights last.
    """

    states: Sequence[Any] = ()

    def __init__(self, env: Any, discount: float | None, max_steps: int | None) -> None:
        n_states = (max_steps or DEFAULT_MAX_STEPS) + 1
        n_pairs = n_states * Numbering(env.action_space).size
        check_room(n_pairs, "the actions of an episode's steps", f"{_SHORTER_EPISODES}.")
        super().__init__(env, discount, n_states)
        self._seen: dict[tuple[bytes, bytes], int] = {}
        """The state of each observation and mask in this episode."""
        self._with_fewer_actions: set[int] = set()
        """The states that have, or once had, other actions than all."""

    def features(self, given: Any, for_control: bool) -> LinearFeatures:
        """Return the features, which are worked out as observations come."""
        encoder = encoder_of(self._env.observation_space, given)
        size, remedy = (
            len(self._layout.firsts) * encoder.width,
            f"{_SHORTER_EPISODES}, or fewer features.",
        )
        check_room(size, "the features of an episode's steps", remedy)
        return self._make_rows(encoder).as_features(for_control)

    def follow(self, policy: Any) -> FixedPolicy:
        """Fix the policy to predict for: "uniform", or a function of the observation."""
        if isinstance(policy, Mapping):
            raise input_error(
                "a dict cannot hold a policy for all of these observations",
                remedy='Give "uniform", or a function from observation to action.',
            )
        return super().follow(policy)

    def reset(self, rng: Generator) -> tuple[int, float, int]:
        """Forget the last episode's states, and start another."""
        self._seen.clear()
        return super().reset(rng)

    def pair_actions(self) -> Sequence[Any]:
        """Return no actions, as no pair lasts."""
        return ()

    def state_values(self, estimates: Array, is_by_pair: bool, times: Array | None = None) -> Array:
        """Return no values, as no state lasts."""
        return np.zeros(0)

    def greedy_policy(self, preferences: Array, weights: Array) -> LinearFunction:
        """Return the function that takes the most preferred action at any observation."""
        return self.function_of(weights)

    def function_of(self, weights: Array) -> LinearFunction:
        """Return what gives the estimates of these weights at any observation."""
        assert self._rows is not None
        encoder = self._rows.encoder
        return LinearFunction(encoder, weights.reshape(-1, encoder.size), self._actions)

    def _last_state(self, observation: Any) -> int:
        return 0  # No rule reads it.

    def _state_of(self, observation: Any, info: Mapping[str, Any], truncated: bool = False) -> int:
        mask = mask_of(self._mask_method, observation, info)
        mask_key, n_seen = as_bytes(mask), len(self._seen)
        state = self._seen.setdefault((as_bytes(observation), mask_key), n_seen)
        if state < n_seen:
            return state
        assert self._rows is not None
        self._rows.encode(state, observation)
        if mask is not None or callable(self._followed) or state in self._with_fewer_actions:
            self._with_fewer_actions.add(state)
            legal = np.flatnonzero(self._allowed(mask, observation, truncated))
            every_action = np.arange(self._actions.size)
            self._lay_out(state, observation, legal if len(legal) else every_action)
        return state
