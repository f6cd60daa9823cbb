"""A POMDP as a Gymnasium environment, which shows only its observations."""

from typing import Any

import gymnasium
import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import listing
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.time_varying import choices_at
from mdpkit.simulation.gym_env import LegalActions
from mdpkit.simulation.hidden.draws import Lottery, Sampler


class HiddenEnv(gymnasium.Env[int, Any]):
    """The environment that `to_gymnasium` returns for a POMDP.

    Observations index `pomdp.observations`, and actions `pomdp.actions`. `reset` gives
    `len(pomdp.observations)`, since nothing has been observed yet. Costs come as negative rewards.
    """

    def __init__(self, pomdp: POMDP, max_steps: int | None = None) -> None:
        prior = pomdp.initial * ~pomdp.mdp.terminal
        if not prior.any():
            raise input_error("the model stops before its first step, which an environment cannot")
        self.pomdp = pomdp
        self.discount = pomdp.discount
        self._max_steps = max_steps
        self._sampler = Sampler(pomdp)
        self._prior = Lottery(prior, np.array([0, pomdp.n_states]))
        # The action space needs a state to sample in, even before the first reset.
        self._state = self._draw_start(np.random.default_rng(0))
        self._time = 0
        self._is_running = False
        size = len(pomdp.observations) + 1
        self.observation_space = gymnasium.spaces.Discrete(size)  # type: ignore[assignment]
        self.action_space = LegalActions(self, len(pomdp.actions))

    def action_masks(self) -> Array:
        """Return whether each action is legal, which is the same in all the possible states."""
        return self._mask_of(self._state, self._time).astype(bool)

    def mask_at_start(self, seed: Any) -> Array:
        """Return 1 for each action that is legal after a reset with this seed, and else 0."""
        return self._mask_of(self._draw_start(np.random.default_rng(seed)), 0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode, and return the number that stands for its start, and `info`."""
        super().reset(seed=seed)
        self._state = self._draw_start(self.np_random)
        self._time = 0
        self._is_running = True
        return len(self.pomdp.observations), self._info()

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Take a legal action, and return `(observation, reward, terminated, truncated, info)`."""
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("the episode has not begun, or is over: call reset")
        legal = np.flatnonzero(self.action_masks()).tolist()
        if action not in legal:
            choices = listing((f"{index} ({self.pomdp.actions[index]})" for index in legal), 20)
            message = f"the action {action} is not legal now"
            raise input_error(message, remedy=f"The legal actions are {choices}.")
        states, actions = np.array([self._state]), np.array([int(action)])
        drawn = self._sampler.step(states, actions, self._time, self.np_random)
        self._state = int(drawn.next_states[0])
        self._time += 1
        terminated = bool(drawn.stopped[0])
        self._is_running = not terminated
        is_out_of_steps = self._max_steps is not None and self._time >= self._max_steps
        observation, reward = int(drawn.observations[0]), float(drawn.rewards[0])
        return observation, reward, terminated, not terminated and is_out_of_steps, self._info()

    def _draw_start(self, rng: np.random.Generator) -> int:
        return int(self._prior.draw(np.zeros(1, np.int64), rng)[0])

    def _mask_of(self, state: int, time: int) -> Array:
        """At the horizon every action is allowed, so that the mask tells nothing of the state."""
        mdp = self.pomdp.mdp
        if time == mdp.horizon:
            return np.ones(len(mdp.actions), np.int8)
        choices, mask = choices_at(mdp, time), np.zeros(len(mdp.actions), np.int8)
        mask[choices.pair_actions[slice(*choices.state_offsets[state : state + 2])]] = 1
        return mask

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self._mask_of(self._state, self._time), "time": self._time}
