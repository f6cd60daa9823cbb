"""A model as a Gymnasium environment."""

from functools import cached_property
from typing import Any, Protocol

import gymnasium
import numpy as np

from mdpkit.base.arrays import Array, distinct
from mdpkit.base.errors import input_error
from mdpkit.base.text import listing, spell
from mdpkit.model.domains import ListDomain
from mdpkit.model.mdp import MDP
from mdpkit.model.states import VariableStates
from mdpkit.model.time_varying import choices_at
from mdpkit.simulation.simulator import TERMINATED
from mdpkit.simulation.timed_simulator import check_steps_are_finite, fresh, simulator_for


class _Masked(Protocol):
    """An environment that can tell which actions are legal."""

    def action_masks(self) -> Array: ...

    def mask_at_start(self, seed: Any) -> Array: ...


class LegalActions(gymnasium.spaces.Discrete[np.int64]):
    """An action space whose samples are legal in the environment's current state."""

    def __init__(self, env: _Masked, n_actions: int) -> None:
        self._env = env
        self._fresh_seed: Any = None  # The seed, until the first sample after it.
        super().__init__(max(1, n_actions))

    def seed(self, seed: Any = None) -> int:
        """Seed the space's samples."""
        self._fresh_seed = seed
        return int(super().seed(seed))

    def sample(self, mask: Any = None, probability: Any = None) -> np.int64:
        """Draw a legal action, unless a mask or probabilities say what to draw from."""
        if mask is None and probability is None:
            mask = self._default_mask()
        self._fresh_seed = None
        return super().sample(mask, probability)

    def _default_mask(self) -> Array:
        """Return the actions that are legal now, and after seeding, also at that seed's start."""
        legal_now = self._env.action_masks().astype(np.int8)
        if self._fresh_seed is None:
            return legal_now
        # Gymnasium's checker seeds the space, samples, and only then resets with the same seed.
        legal_at_start = self._env.mask_at_start(self._fresh_seed)
        legal_in_both: Array = legal_now & legal_at_start
        return legal_in_both if legal_in_both.any() else legal_at_start


class ModelEnv(gymnasium.Env[Any, Any]):
    """The environment that `to_gymnasium` returns.

    Observations index `mdp.states`, and actions `mdp.actions`. Costs come as negative rewards.
    """

    def __init__(self, mdp: MDP, max_steps: int | None = None) -> None:
        if mdp.terminal[np.flatnonzero(mdp.start)].all():
            raise input_error("the model stops before its first step, which an environment cannot")
        check_steps_are_finite(mdp, "to_gymnasium")
        self.mdp = mdp
        self.discount = mdp.discount
        self._max_steps = max_steps
        self._simulator = simulator_for(mdp)
        # The action space needs a state to sample in, even before the first reset.
        self._state = self.draw_start(np.random.default_rng(0))
        self._time = 0
        self._clock = self._duration = 0.0
        self._is_running = False
        self.observation_space = gymnasium.spaces.Discrete(mdp.n_states)
        self.action_space = LegalActions(self, len(mdp.actions))

    @cached_property
    def legal_actions(self) -> Array:
        """Whether each action is ever legal in each state, with a row for each of `mdp.states`."""
        is_legal = np.zeros((self.mdp.n_states, len(self.mdp.actions)), bool)
        is_legal[self.mdp.pair_states, self.mdp.pair_actions] = True
        is_legal.flags.writeable = False
        return is_legal

    def draw_start(self, rng: np.random.Generator) -> int:
        """Draw a start state that is not terminal, as an episode must have at least one step."""
        while True:
            state, _, status = fresh(self._simulator).reset(rng)
            if status != TERMINATED:
                return int(state)

    def mask_of(self, state: int, time: int | None = None) -> Array:
        """Return 1 for each action that is legal in the state, now or at this time, and else 0."""
        mask = np.zeros(len(self.mdp.actions), np.int8)
        mask[self._legal_actions(state, self._time if time is None else time)] = 1
        return mask

    def mask_at_start(self, seed: Any) -> Array:
        """Return the `mask_of` the state that a reset with this seed gives."""
        return self.mask_of(self.draw_start(np.random.default_rng(seed)), 0)

    def action_masks(self) -> Array:
        """Return whether each action is legal in the current state."""
        return self.mask_of(self._state).astype(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and return its first observation and `info`."""
        super().reset(seed=seed)
        self._simulator = fresh(self._simulator)
        self._state = self.draw_start(self.np_random)
        self._time = 0
        self._clock = self._duration = 0.0
        self._is_running = True
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take a legal action, and return `(observation, reward, terminated, truncated, info)`."""
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("the episode has not begun, or is over: call reset")
        pair = self._pair_of(action)
        state, reward, status, duration = self._simulator.step(pair, self._time, self.np_random)
        self._duration = float(duration)
        self._clock += self._duration
        self._state = int(state % self.mdp.n_states)
        self._time += 1
        terminated = status == TERMINATED
        self._is_running = not terminated
        is_out_of_steps = self._max_steps is not None and self._time >= self._max_steps
        truncated = not terminated and is_out_of_steps
        return self._observation(), float(reward), terminated, truncated, self._info()

    def _observation(self) -> Any:
        return self._state

    def _pair_of(self, action: Any) -> int:
        """Return the simulator's number for the action in the current state, at this time."""
        mdp = self.mdp
        legal = self._legal_actions(self._state, self._time).tolist()
        if action not in legal:
            choices = listing((f"{index} ({mdp.actions[index]})" for index in legal), 20)
            when = f" at time {self._time}" if mdp.depends_on_time else ""
            raise input_error(
                f"the action {action} is not legal in state {mdp.states.label(self._state)}{when}",
                remedy=f"Its actions are {choices}.",
            )
        earlier_pairs = self._time * mdp.n_pairs if mdp.horizon else 0
        rank: int = legal.index(action)
        return earlier_pairs + int(mdp.state_offsets[self._state]) + rank

    def _legal_actions(self, state: int, time: int) -> Array:
        """Return the state's actions. After the horizon, they are those of its last time."""
        choices = choices_at(self.mdp, min(time, (self.mdp.horizon or 1) - 1))
        offsets = choices.state_offsets
        return choices.pair_actions[offsets[state] : offsets[state + 1]]

    def _info(self) -> dict[str, Any]:
        info = {"action_mask": self.mask_of(self._state), "time": self._time}
        if self.mdp.timing is None:
            return info
        return info | {"time": self._clock, "duration": self._duration}


class VariablesEnv(ModelEnv):
    """A `ModelEnv` that shows the state's variables as a vector, for a neural network to read.

    Attributes:
        observations: The observation of each of `mdp.states`, as a row of float32.
        observation_names: What each column holds, such as `stock[0]` or `weather=rain`.
    """

    def __init__(self, mdp: MDP, max_steps: int | None = None) -> None:
        if not isinstance(mdp.states, VariableStates):
            raise input_error(
                "the states of this model have no variables to make a vector of",
                remedy='Use observation="index", or a spec with [variables].',
            )
        super().__init__(mdp, max_steps)
        columns = _columns_of(mdp.states)
        self.observation_names = tuple(columns)
        self.observations = np.column_stack(list(columns.values()))
        self.observations.flags.writeable = False
        low, high = self.observations.min(axis=0), self.observations.max(axis=0)
        # A constant gets a range too, so that rescaling by the bounds does not divide by 0.
        high = np.where(low < high, high, low + np.maximum(1, np.abs(low)))
        self.observation_space = gymnasium.spaces.Box(low, high, dtype=np.float32)

    def _observation(self) -> Array:
        row: Array = self.observations[self._state].copy()
        return row


def _columns_of(states: VariableStates) -> dict[str, Array]:
    """Return each variable's number in every state, or for one of labels, 0 or 1 for each label."""
    columns = {}
    for name, indices in states.space.decode(states.keys).items():
        domain = states.space.domains[name]
        if isinstance(domain, ListDomain) and any(isinstance(item, str) for item in domain.items):
            for index, label in enumerate(domain.items):
                columns[f"{name}={spell(label)}"] = (indices == index).astype(np.float32)
        else:
            used, codes = distinct(indices)
            columns[name] = np.array(domain.items_at(used), np.float32)[codes]
    return columns
