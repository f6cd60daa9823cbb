"""Policies: deterministic, stochastic, or changing with time.

A chosen action can be given in three ways. Its index is its position in `mdp.actions`. Its pair is
the model's row for that state and action. Its rank is its position among the state's own actions,
so that `pair = state_offsets[state] + rank`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, index_type, reduce_rows
from mdpkit.base.errors import input_error
from mdpkit.base.text import listing
from mdpkit.model.mdp import MDP
from mdpkit.model.states import Name, choices_of
from mdpkit.model.time_varying import action_sets, choices_at, rows_at, spread


def rank_type(state_offsets: Array) -> np.dtype[Any]:
    """The smallest type that holds every rank. It matters for a schedule over many times."""
    most_actions = int(np.diff(state_offsets).max(initial=0))
    return np.min_scalar_type(most_actions)


def ranks_of(pairs: Array, state_offsets: Array) -> Array:
    """Turn each state's chosen pair into a rank. The -1 of a terminal state becomes 0."""
    ranks = np.maximum(pairs - state_offsets[:-1], 0)
    return np.asarray(ranks, rank_type(state_offsets))


def pairs_at(ranks: Array, state_offsets: Array) -> Array:
    """Turn each state's chosen rank into a pair, or into -1 for a terminal state."""
    has_actions = state_offsets[1:] > state_offsets[:-1]
    pairs = np.where(has_actions, state_offsets[:-1] + ranks, -1)
    return pairs.astype(index_type(int(state_offsets[-1])))


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """What to do in each state of a model. `policy[state]` is the action at time 0.

    Every `Solution` has one. To try a policy of your own, give `evaluate` a dict, a function or an
    array. A deterministic policy has `ranks`, and a stochastic one has `weights` instead.

    Attributes:
        mdp: The model that the policy belongs to.
        ranks: `ranks[time, state]` is the position of the chosen action among the state's own. A
            policy that does not change with time has only time 0.
        weights: For each state-action pair, the probability of that action in that state.
        timed_weights: For a stochastic policy that changes with time, a function from a time to
            its weights. `weights` are then those of time 0.
    """

    mdp: MDP
    ranks: Array | None = None
    weights: Array | None = None
    timed_weights: Callable[[int], Array] | None = None

    @classmethod
    def from_pairs(cls, mdp: MDP, pairs: Array) -> Policy:
        """Make a deterministic policy, without checking it.

        Args:
            mdp: The model.
            pairs: For each state, the row of the model to take, or -1 in a terminal state.
        """
        ranks = ranks_of(pairs, mdp.state_offsets)
        return cls(mdp, ranks=ranks[np.newaxis])

    @classmethod
    def from_weights(cls, mdp: MDP, weights: Array) -> Policy:
        """Make a policy from probabilities, without checking them.

        Args:
            mdp: The model.
            weights: A probability for each row of the model. Those of a state must sum to 1. If
                all are 0 or 1, the policy is a deterministic one.
        """
        if not np.isin(weights, (0, 1)).all():
            return cls(mdp, weights=weights)
        pairs = np.full(mdp.n_states, -1)
        pairs[~mdp.terminal] = np.flatnonzero(weights)
        return cls.from_pairs(mdp, pairs)

    @classmethod
    def uniform(cls, mdp: MDP) -> Policy:
        """Make the policy that takes each of a state's actions with the same probability.

        Args:
            mdp: The model.
        """
        weights = _uniform_weights(mdp, 0)
        if action_sets(mdp) is None:
            return cls.from_weights(mdp, weights)
        return cls(mdp, weights=weights, timed_weights=partial(_uniform_weights, mdp))

    @property
    def n_times(self) -> int:
        """The number of times that have choices of their own: the horizon, or else 1."""
        if self.timed_weights is not None:
            return self.mdp.horizon or 1
        return 1 if self.ranks is None else len(self.ranks)

    def weights_at(self, time: int = 0) -> Array:
        """Give the probability of each of the model's rows, for a policy of either kind.

        Args:
            time: The number of decisions already made.
        """
        self.mdp.check_time(time)
        if self.timed_weights is not None:
            return self.timed_weights(time)
        if self.weights is not None:
            return self.weights
        weights = np.zeros(self.mdp.n_pairs)
        weights[self.pairs(time)[~self.mdp.terminal]] = 1.0
        return weights

    def at_time(self, time: int) -> Policy:
        """Give the choices of one time, as a policy over the rows of `mdp.at_time(time)`.

        Args:
            time: The number of decisions already made.
        """
        stored_time = self._stored_time(time)
        if action_sets(self.mdp) is None:
            if self.ranks is None:
                return Policy(self.mdp, weights=self.weights_at(time))
            return Policy(self.mdp, ranks=self.ranks[stored_time : stored_time + 1])
        choices, rows = choices_at(self.mdp, time), rows_at(self.mdp, time)
        if self.ranks is None:
            return Policy(choices, weights=self.weights_at(time)[rows])
        pairs = self.pairs(time)
        return Policy.from_pairs(choices, np.where(pairs < 0, -1, np.searchsorted(rows, pairs)))

    def pairs(self, time: int = 0) -> Array:
        """Give the choices as rows of the model, such as those of `mdp.transitions`.

        Args:
            time: The number of decisions already made.

        Returns:
            For each state, the row that is taken, or -1 in a terminal state.

        Raises:
            SpecError: If the policy is stochastic, or there is no decision at that time.
        """
        if self.ranks is None:
            raise input_error(
                "a stochastic policy has no single action in each state", remedy="Use its weights."
            )
        return pairs_at(self.ranks[self._stored_time(time)], self.mdp.state_offsets)

    def action_indices(self, time: int = 0) -> Array:
        """Give the choices as indices into `mdp.actions`.

        Args:
            time: The number of decisions already made.

        Returns:
            For each state, the index of its action, or -1 in a terminal state.

        Raises:
            SpecError: If the policy is stochastic, or there is no decision at that time.
        """
        # The pair -1 of a terminal state picks the item that is added at the end.
        return np.append(self.mdp.pair_actions, -1)[self.pairs(time)]

    def action(self, state: object, time: int = 0) -> Name | dict[Name, float] | None:
        """Look up what to do in one state.

        Args:
            state: The state's name, or a dict with a value for each variable.
            time: The number of decisions already made.

        Returns:
            The action's name, or if the policy draws one here, a dict of probabilities by name. It
            is None in a terminal state, and in a model without actions.

        Raises:
            SpecError: If there is no such state, or no decision at that time.
        """
        return self.action_at(self.mdp.states.index(state), time)

    def choices(self, state: object, time: int = 0) -> dict[str, Any] | None:
        """Look up the values that the action in one state chooses, such as `{"units": 4}`.

        Args:
            state: The state's name, or a dict with a value for each variable.
            time: The number of decisions already made.

        Returns:
            Each choice by its name, with a list for an array. An action without choices gives an
            empty dict. It is None where there is no action, and where the policy draws one: each
            key of what `action` gives there has its own `choices`.

        Raises:
            SpecError: If there is no such state, or no decision at that time.
        """
        index = self.mdp.states.index(state)
        action = self.action_at(index, time)
        is_sure = not self.mdp.terminal[index] and not isinstance(action, dict)
        return choices_of(action) if is_sure and self.mdp.has_actions else None

    def action_at(self, index: int, time: int = 0) -> Name | dict[Name, float] | None:
        """The same as `action` at this `time`, for the state with this `index` in `mdp.states`."""
        stored_time = self._stored_time(time)
        names = self.mdp.actions_of(index)
        if not names or not self.mdp.has_actions:
            return None
        if self.weights is None:
            assert self.ranks is not None
            return names[int(self.ranks[stored_time, index])]
        start = self.mdp.state_offsets[index]
        weights = self.weights_at(time)[start : start + len(names)].tolist()
        possible = {name: weight for name, weight in zip(names, weights, strict=True) if weight}
        return possible if len(possible) > 1 else next(iter(possible))

    def _stored_time(self, time: int) -> int:
        """Check a time, and return the row of `ranks` that applies then."""
        self.mdp.check_time(time)
        return min(int(time), self.n_times - 1)

    def __getitem__(self, state: object) -> Name | dict[Name, float] | None:
        return self.action(state)

    def __len__(self) -> int:
        return self.mdp.n_states

    def __iter__(self) -> Any:
        """The actions at time 0, in the order of `mdp.states`."""
        return map(self.action_at, range(len(self)))

    def __eq__(self, other: object) -> bool:
        """Whether both make the same choices, in models with the same states and actions."""
        if not isinstance(other, Policy):
            return NotImplemented
        return (
            self.mdp.states == other.mdp.states
            and self.mdp.actions == other.mdp.actions
            and _are_equal(self.ranks, other.ranks)
            and _are_equal(self.mdp.pair_actions, other.mdp.pair_actions)
            and self.n_times == other.n_times
            and (
                self.ranks is not None
                or all(
                    _are_equal(self.weights_at(time), other.weights_at(time))
                    for time in range(self.n_times)
                )
            )
        )

    def __repr__(self) -> str:
        choices = (
            f"{self.mdp.states[index]!r}: {self.action_at(index)!r}" for index in range(len(self))
        )
        times = f" over {self.n_times} times, at first" if self.n_times > 1 else ""
        return f"<Policy{times} {{{listing(choices, 5)}}}>"


def alike_on_all_ranks(policy: Policy) -> Policy:
    """The same choices, in the form that the rank with the most general ones needs.

    In a distributed model, a policy may draw its action or heed the time on only some of the ranks.
    """
    mdp = policy.mdp
    n_times = int(mdp.comm.max(policy.n_times))
    if mdp.comm.any(policy.ranks is None):
        if policy.ranks is None and policy.n_times == n_times:
            return policy
        timed_weights = policy.weights_at if n_times > 1 else None
        return Policy(mdp, weights=policy.weights_at(0), timed_weights=timed_weights)
    assert policy.ranks is not None
    return policy if policy.n_times == n_times else Policy(mdp, policy.ranks.repeat(n_times, 0))


def likeliest_actions(policy: Policy, time: int) -> Array:
    """Return what `action_indices` does. Where the policy draws, that is its likeliest action."""
    if policy.ranks is not None:
        return policy.action_indices(time)
    mdp, weights = policy.mdp, policy.weights_at(time)
    largest = reduce_rows(np.maximum, weights, mdp.state_offsets, 0.0)
    rows = np.where(weights == largest[mdp.pair_states], np.arange(mdp.n_pairs), mdp.n_pairs)
    first = reduce_rows(np.minimum, rows, mdp.state_offsets, mdp.n_pairs)
    return np.asarray(np.append(mdp.pair_actions, -1)[first])


def _uniform_weights(mdp: MDP, time: int) -> Array:
    choices = choices_at(mdp, time)
    return spread(mdp, time, 1 / np.diff(choices.state_offsets)[choices.pair_states], 0.0)


def _are_equal(first: Array | None, second: Array | None) -> bool:
    if first is None or second is None:
        return first is second
    return np.array_equal(first, second)
