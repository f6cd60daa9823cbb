"""Learning in a Gymnasium environment whose observations can all be listed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.limits import DEFAULT_LIMITS
from mdpkit.learners.features.of_space import encoder_of
from mdpkit.learners.gym_masks import mask_of
from mdpkit.learners.gym_rows import check_room
from mdpkit.learners.gym_task import GymTask, as_bytes
from mdpkit.learners.linear import LinearFeatures
from mdpkit.model.gym_spaces import Numbering

_SPARE_PAIRS = 2**18
"""Room in the tables for observations that come with more than one mask."""


class ListedGymTask(GymTask):
    """The `LearningTask` of an environment that has a state for each observation.

    A learner's state is an observation together with the actions that its mask allows. With the
    first mask that it is seen with, an observation is the state of its own number. With each
    further mask it is a spare state, numbered after all the observations.
    """

    def __init__(self, env: Any, discount: float | None) -> None:
        self._observations = Numbering(env.observation_space)
        self.states: Sequence[Any] = self._observations
        n_observations = self._observations.size
        n_actions = Numbering(env.action_space).size
        DEFAULT_LIMITS.check_states(n_observations)
        DEFAULT_LIMITS.check_transitions(n_observations * n_actions)
        # Of all the sets of actions, one is empty and one is the observation's first.
        further_masks = 2 ** min(n_actions, 30) - 2
        n_spares = min(n_observations * further_masks, _SPARE_PAIRS // n_actions)
        super().__init__(env, discount, n_observations + n_spares)

        self._is_seen = np.zeros(n_observations, bool)
        # A state is found by the observation's number, and by the bytes either of the mask as it
        # came, which is quick, or of the actions that it allows.
        self._states_by_mask: dict[tuple[int, bytes], int] = {}
        self._states_by_allowed: dict[tuple[int, bytes], int] = {}
        # Each spare state's name is its observation and its legal actions.
        self._spare_names: list[tuple[Any, tuple[Any, ...]]] = []

    def features(self, given: Any, for_control: bool) -> LinearFeatures:
        """Return the features, with those of every observation worked out."""
        encoder = encoder_of(self._env.observation_space, given)
        check_room(len(self.states) * encoder.width, "the features of all observations")
        rows = self._make_rows(encoder)
        for number in range(len(self.states)):
            rows.encode(number, self._observations.sample(number))
        return rows.as_features(for_control, n_known=len(self.states))

    def pair_actions(self) -> Sequence[Any]:
        """Return each pair's action, leaving out the spare states."""
        n_pairs = len(self.states) * self._actions.size
        return [self._actions[action] for action in self._pair_actions[:n_pairs].tolist()]

    def state_values(self, estimates: Array, is_by_pair: bool, times: Array | None = None) -> Array:
        """Return each observation's value, with the first mask that it was seen with."""
        values = self._legal_by_state(estimates).max(axis=1) if is_by_pair else estimates
        return np.array(values[: len(self.states)])

    def greedy_policy(self, preferences: Array, weights: Array) -> dict[Any, Any]:
        """Return the greedy action for each observation, and for each spare state in use."""
        best_pairs = self._layout.firsts + self._legal_by_state(preferences).argmax(axis=1)
        best_actions = self._pair_actions[best_pairs].tolist()
        names = [*self.states, *self._spare_names]
        return {
            name: self._actions[action] for name, action in zip(names, best_actions, strict=False)
        }

    def _last_state(self, observation: Any) -> int:
        return self._observations.index(observation)

    def _state_of(self, observation: Any, info: Mapping[str, Any], truncated: bool = False) -> int:
        """Return the state of this observation with its present mask, adding it if it is new."""
        number = self._observations.index(observation)
        mask = mask_of(self._mask_method, observation, info)
        mask_key = (number, as_bytes(mask))
        if mask_key in self._states_by_mask:
            return self._states_by_mask[mask_key]

        allowed = self._allowed(mask, self.states[number], truncated)
        if not allowed.any():
            return number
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
        if state != number and self._rows is not None:
            self._rows.encode(state, self._observations.sample(number))
        self._lay_out(state, observation, legal)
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

    def _legal_by_state(self, by_pair: Array) -> Array:
        """Return a table of pairs with a row for each state, and -inf after its legal actions."""
        n_actions = self._actions.size
        n_legal = self._layout.ends - self._layout.firsts
        is_legal = np.arange(n_actions) < n_legal[:, np.newaxis]
        return np.where(is_legal, by_pair.reshape(-1, n_actions), -np.inf)
