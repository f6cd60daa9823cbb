"""A partially observable Markov decision process: an MDP, and what its transitions show."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.base.arrays import Array
from mdpkit.base.errors import ROOT, KeyLocation, input_error
from mdpkit.base.names import Names
from mdpkit.base.text import counted, quote, suggest
from mdpkit.model.criterion import Criterion, Objective
from mdpkit.model.hidden.blocks import in_blocks
from mdpkit.model.hidden.controller import Observation, Observations, observation_label
from mdpkit.model.hidden.signals import Signals
from mdpkit.model.hidden.unfolded import Unfolded, unfold
from mdpkit.model.labels import in_order
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.policy_input import unavailable
from mdpkit.model.probability import NOISE, is_distribution
from mdpkit.model.states import Name, States, VariableStates, state_label
from mdpkit.model.timing import Events

Belief = ArrayLike | Mapping[Any, float]
"""A probability for each state in order, or a dict from the names of states to probabilities."""


@dataclass(frozen=True, eq=False, repr=False)
class POMDP:
    """A model whose policy sees its own actions, the observations, and whether it has stopped.

    Make one with `load`, `from_spec` or `from_arrays`. It is immutable.

    Attributes:
        mdp: The same model with the state in sight.
        observations: All that can be observed.
        signals_at: For a time, the signals of the rows of `mdp.at_time(time)`.
        make_outcomes: For a time, a function that gives `outcomes_at`. It can be None unless the
            outcomes of one pair differ in reward or in a measure.
    """

    mdp: MDP
    observations: Observations
    signals_at: Callable[[int], Signals]
    make_outcomes: Callable[[int], Outcomes] | None = None

    @property
    def states(self) -> States:
        """The hidden states."""
        return self.mdp.states

    @property
    def actions(self) -> tuple[Name, ...]:
        """The names of all actions."""
        return self.mdp.actions

    @property
    def n_states(self) -> int:
        """The number of states, terminal ones included."""
        return self.mdp.n_states

    @property
    def criterion(self) -> Criterion:
        """How the rewards of a run add up to its value."""
        return self.mdp.criterion

    @property
    def discount(self) -> float:
        """The discount factor."""
        return self.mdp.discount

    @property
    def horizon(self) -> int | None:
        """The number of decisions, or None if there is no fixed end."""
        return self.mdp.horizon

    @property
    def objective(self) -> Objective:
        """Whether the user gave rewards or costs."""
        return self.mdp.objective

    @property
    def name(self) -> str | None:
        """The model's name, if it has one."""
        return self.mdp.name

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The overrides with which the model was loaded."""
        return self.mdp.parameters

    @property
    def warnings(self) -> list[str]:
        """What looks unintended."""
        return self.mdp.warnings

    @property
    def initial(self) -> Array:
        """The prior: the belief at the start, with a probability for each state."""
        return self.mdp.start

    @cached_property
    def in_blocks(self) -> tuple[Unfolded, Array]:
        """The states that matter to a solver, and the block of each. See `blocks`."""
        return in_blocks(unfold(self.mdp, self.signals_at), self.mdp)

    def outcomes_at(self, time: int = 0) -> Outcomes:
        """Give each outcome of each row of `mdp.at_time(time)`, with its own reward and measures.

        Args:
            time: The number of decisions already made.

        Returns:
            Outcomes whose targets are `next_state * len(observations) + observation`. Their amounts
            are rewards, even if the objective is cost.
        """
        if self.make_outcomes is not None:
            return self.make_outcomes(time)
        model = self.mdp.at_time(time)
        return self.signals_at(time).outcomes(model.rewards, model.measures)

    def belief(self, given: Belief) -> Array:
        """Check a belief, and give it as an array in the order of `states`.

        Args:
            given: A probability for each state; a dict from the names of some states, or from
                labels such as `"x=1, y=2"`, to their probabilities; or a list of
                (state, probability), since a dict cannot be a key.
        """
        is_listed = isinstance(given, list) and all(isinstance(each, tuple) for each in given)
        if isinstance(given, Mapping) or is_listed:
            entries: Any = given.items() if isinstance(given, Mapping) else given
            listed: list[Any] = [0.0] * self.n_states
            for state, probability in entries:
                listed[self._index_of(state)] = probability
            given = listed
        belief = np.asarray(in_order(given, "the belief", self.states))
        if belief.shape != (self.n_states,) or belief.dtype.kind not in "biuf":
            raise input_error(f"a belief must be {self.n_states:,} numbers, one for each state")
        belief = belief.astype(float)
        if not belief.min() >= -NOISE:
            raise input_error(f"a belief's probabilities must be from 0 to 1, not {belief.min():g}")
        if not is_distribution(belief):
            raise input_error(f"a belief's probabilities must sum to 1, not {belief.sum():.12g}")
        return np.asarray(np.maximum(belief, 0) / belief.sum(), float)

    def _index_of(self, state: Any) -> int:
        """The index of a state, which may be given by its label if it has variables."""
        if not (isinstance(state, str) and isinstance(self.states, VariableStates)):
            return self.states.index(state)
        if state not in self._indices_by_label:
            remedy = suggest(state, list(self._indices_by_label))
            raise input_error(f"there is no state {quote(state)}", remedy=remedy)
        return self._indices_by_label[state]

    @cached_property
    def _indices_by_label(self) -> dict[str, int]:
        return {state_label(state): index for index, state in enumerate(self.states)}

    def update(
        self,
        belief: Belief,
        action: Name,
        observation: Observation = None,
        *,
        time: int = 0,
        stopped: bool = False,
    ) -> Array:
        """Give the belief after a step, by Bayes' rule.

        Args:
            belief: That before the step. Since a step was taken, the process had not stopped.
            action: What was done.
            observation: What was then observed, or its label. By default, nothing was.
            time: The number of decisions before this one, if the model uses `time`.
            stopped: Whether the process stopped with this step.

        Raises:
            SpecError: If the action is not available, or if the observation is impossible.
        """
        seen = self.observations.index(observation)
        signals, arrivals = self._arrivals(belief, action, time)
        weights = arrivals * signals.observations[:, [seen]].toarray().ravel()
        after = np.bincount(signals.states, weights, self.n_states) * (self.mdp.terminal == stopped)
        if not after.any():
            label = quote(observation_label(observation))
            ending = "stops" if stopped else "goes on"
            finding = (
                f"after {quote(action)}, the observation {label} is impossible under this belief"
            )
            raise input_error(finding + (f" if the process {ending}" if weights.any() else ""))
        return np.asarray(after / after.sum())

    def observation_probabilities(self, belief: Belief, action: Name, *, time: int = 0) -> Array:
        """Give the probability of each of `observations` in the next step.

        Args:
            belief: That before the step.
            action: What is done.
            time: The number of decisions before this one, if the model uses `time`.
        """
        signals, arrivals = self._arrivals(belief, action, time)
        return np.asarray(arrivals @ signals.observations / arrivals.sum())

    def _arrivals(self, belief: Belief, action: Name, time: int) -> tuple[Signals, Array]:
        model, before = self.mdp.at_time(time), self.belief(belief)
        index = Names(self.actions).index_of(action)
        if index < 0:
            remedy = suggest(action, self.actions)
            raise input_error(f"there is no action {quote(action)}", remedy=remedy)
        states = np.flatnonzero((before > 0) & ~model.terminal)
        if not len(states):
            raise input_error("under this belief the process has stopped, so it takes no action")
        rows = model.pairs_of(states, np.full(len(states), index))
        if (rows < 0).any():
            raise unavailable(model, int(states[rows.argmin()]), action)
        signals = self.signals_at(time)
        return signals, before[states] @ signals.steps[rows]

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        counts = self.n_states, len(self.actions), len(self.observations)
        sizes = ", ".join(map(counted, counts, ("state", "action", "observation")))
        return f"<POMDP{name}: {sizes}, {self.criterion}, {self.objective}>"


Model: TypeAlias = MDP | Any
"""What a reader returns, which is an `MDP` or a `POMDP`.

A type checker takes it for an `MDP`, until `isinstance(model, POMDP)` says otherwise. So a program
that loads only MDPs needs no check.
"""


def without_observations(model: MDP | POMDP, command: str) -> MDP:
    """The model itself, for a command that needs an MDP. Raises `SpecError` for a POMDP."""
    if isinstance(model, POMDP):
        raise input_error(
            f"{command} does not apply to a model with observations",
            remedy="--observed, or observed=True in Python, drops them and gives the MDP in which "
            "the state is seen.",
        )
    return model


@dataclass(frozen=True)
class Always:
    """The same signals at every time. A lambda would not pickle."""

    signals: Signals

    def __call__(self, time: int) -> Signals:
        return self.signals


def check_can_observe(mdp: MDP, site: KeyLocation = ROOT) -> None:
    """Raise `SpecError` at `site` if the model has what cannot go with observations."""
    features = {
        "events or rates": isinstance(mdp.timing, Events),
        "durations": mdp.timing is not None,
        "constraints": bool(mdp.question.constraints),
        "logit": mdp.question.logit is not None,
    }
    for feature, is_used in features.items():
        if is_used:
            remedy = "With --observed, the observations are dropped."
            raise input_error(f"observations cannot go with {feature}", site, remedy)


def build_pomdp(
    mdp: MDP,
    observations: Sequence[Observation],
    signals: Signals | Callable[[int], Signals],
    make_outcomes: Callable[[int], Outcomes] | None = None,
) -> POMDP:
    """The one way in which a `POMDP` is made. The arguments are as its attributes.

    Raises:
        SpecError: If the model has what cannot go with observations, or if states that a policy
            cannot tell apart have different actions.
    """
    check_can_observe(mdp)
    signals_at = Always(signals) if isinstance(signals, Signals) else signals
    pomdp = POMDP(mdp, Observations(tuple(observations)), signals_at, make_outcomes)
    has_all_actions = (np.diff(mdp.state_offsets)[~mdp.terminal] == len(mdp.actions)).all()
    if mdp.depends_on_time or not has_all_actions:
        _ = pomdp.in_blocks  # Finding them checks the actions.
    return pomdp
