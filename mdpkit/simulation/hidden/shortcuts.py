"""Policies that choose by the belief: the usual shortcuts, and a user's own function.

Both shortcuts solve the model with the state in sight, and so never act merely to learn it.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, first_in_rows, lengths_of, reduce_rows
from mdpkit.base.errors import input_error
from mdpkit.base.names import Names
from mdpkit.base.text import quote, suggest
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.horizons import check_schedule_size
from mdpkit.model.mdp import MDP
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.solve import solve

_TIE = 1e-9
"""Numbers that differ by less than this share of their size are taken as equal."""
_HUGE = 1e300
"""Stands for an infinite Q value, so that a mean of several is never NaN."""
_RANKS_PER_VALUE = 8
"""A value takes the memory of this many entries of a schedule."""


@dataclass(frozen=True, eq=False)
class BeliefPolicy:
    """A policy that chooses by the belief alone. It can be evaluated only by simulation."""

    pomdp: POMDP

    def actions(self, beliefs: Matrix, time: int) -> Array:
        """The index of the action for each row of `beliefs`."""
        raise NotImplementedError

    @cached_property
    def _observed(self) -> Solution:
        return solve(self.pomdp.mdp)


class QMDP(BeliefPolicy):
    """Takes the action whose Q value, with the state in sight, is best on average."""

    def actions(self, beliefs: Matrix, time: int) -> Array:
        """The first of the best actions for each row of `beliefs`."""
        model = self.pomdp.mdp.at_time(time)
        if model.horizon is None:
            by_state = self._q_by_state
        else:
            by_state = _by_state(model, operator_of(model).q(self._next_values[time]))
        scores = np.where(_are_available(model, beliefs), (beliefs @ by_state).toarray(), -np.inf)
        best = scores.max(axis=1, keepdims=True)
        return np.asarray((scores >= best - _TIE * np.abs(best)).argmax(axis=1))

    @cached_property
    def _q_by_state(self) -> Matrix:
        mdp = self.pomdp.mdp
        return _by_state(mdp, np.clip(mdp.sign * self._observed.q_values, -_HUGE, _HUGE))

    @cached_property
    def _next_values(self) -> list[Array]:
        """For each time of the horizon, the optimal values one step later."""
        mdp = self.pomdp.mdp
        assert mdp.horizon is not None
        check_schedule_size(mdp.horizon, _RANKS_PER_VALUE * mdp.n_states, mdp.limits)
        values = [mdp.horizon_values]
        for time in range(mdp.horizon - 1, 0, -1):
            model = mdp.at_time(time)
            q = operator_of(model).q(values[-1])
            values.append(reduce_rows(np.maximum, q, model.state_offsets, mdp.terminal_values))
        return values[::-1]


class LikeliestState(BeliefPolicy):
    """Acts as would be optimal if the likeliest state were certain."""

    def actions(self, beliefs: Matrix, time: int) -> Array:
        """The optimal action in the first of the likeliest states of each row of `beliefs`."""
        states = beliefs.indices[likeliest_entries(beliefs)]
        wanted = self._observed.policy.action_indices(time)[states]
        available = _are_available(self.pomdp.mdp.at_time(time), beliefs)
        # A state in which nothing matters any more may have an action that the others lack.
        is_available = available[np.arange(len(wanted)), wanted]
        return np.asarray(np.where(is_available, wanted, available.argmax(axis=1)))


@dataclass(frozen=True, eq=False)
class BeliefFunction(BeliefPolicy):
    """Asks a function for the action. One that has a parameter `time` is given that too."""

    function: Callable[..., Any]

    def actions(self, beliefs: Matrix, time: int) -> Array:
        """Call the function once for each different row of `beliefs`."""
        keywords = {"time": time} if self._takes_time else {}
        dense = beliefs.toarray()
        as_bytes = dense.view(f"V{dense.itemsize * dense.shape[1]}").ravel()
        _, firsts, rows = np.unique(as_bytes, return_index=True, return_inverse=True)
        chosen = [self.function(belief, **keywords) for belief in dense[firsts]]
        indices = np.array(self._names.indices_of(chosen))
        if (indices < 0).any():
            name = chosen[indices.argmin()]
            message = f"the policy chooses {quote(name)}, which is not the name of an action"
            raise input_error(message, remedy=suggest(name, self.pomdp.actions))
        return np.asarray(indices[rows])

    @cached_property
    def _names(self) -> Names:
        return Names(self.pomdp.actions)

    @cached_property
    def _takes_time(self) -> bool:
        try:
            return "time" in inspect.signature(self.function).parameters
        except ValueError:  # A function that is not written in Python may have no signature.
            return False


SHORTCUTS: dict[str, type[BeliefPolicy]] = {"qmdp": QMDP, "likeliest-state": LikeliestState}


def likeliest_entries(beliefs: Matrix) -> Array:
    """The position in `beliefs.data` of the first of each row's largest probabilities."""
    largest = reduce_rows(np.maximum, beliefs.data, beliefs.indptr, 0.0)
    floors = np.repeat(largest * (1 - _TIE), lengths_of(beliefs.indptr))
    return first_in_rows(beliefs.data >= floors, beliefs.indptr)


def _by_state(model: MDP, by_pair: Array) -> Matrix:
    """A number for each pair, as a matrix with a row for each state and a column for an action."""
    return csr(by_pair, model.pair_actions, model.state_offsets, len(model.actions))


def _are_available(model: MDP, beliefs: Matrix) -> Array:
    """For each belief and action, whether all the possible states have that action."""
    n_actions = len(model.actions)
    if model.n_pairs == n_actions * np.count_nonzero(~model.terminal):
        return np.ones((beliefs.shape[0], n_actions), bool)
    possible = csr(np.ones(beliefs.nnz), beliefs.indices, beliefs.indptr, model.n_states)
    counts = (possible @ _by_state(model, np.ones(model.n_pairs))).toarray()
    return np.asarray(counts == lengths_of(beliefs.indptr)[:, np.newaxis])
