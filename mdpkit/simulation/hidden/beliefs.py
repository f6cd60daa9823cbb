"""Bayes' rule for the beliefs of many episodes at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, distinct_rows, lengths_of
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.probability import normalise

_MOST_PROBABILITIES = 2**23
"""The beliefs of the episodes that run side by side have no more entries than this."""


def episodes_at_once(pomdp: POMDP) -> int:
    """How many episodes can keep a belief, or a number for each action, at the same time."""
    return max(1, _MOST_PROBABILITIES // max(pomdp.n_states, len(pomdp.actions)))


@dataclass(frozen=True, eq=False)
class Beliefs:
    """What is believed in each episode that is still going on.

    Attributes:
        matrix: A column for each state, and a row for each different history.
        rows: The row of each episode.
    """

    pomdp: POMDP
    matrix: Matrix
    rows: Array

    @staticmethod
    def at_start(pomdp: POMDP, n_episodes: int) -> Beliefs:
        """The prior, given that the process has not stopped before its first step."""
        states = np.flatnonzero((pomdp.initial > 0) & ~pomdp.mdp.terminal)
        matrix = csr(pomdp.initial[states], states, np.array([0, len(states)]), pomdp.n_states)
        normalise(matrix.data, matrix.indptr)
        return Beliefs(pomdp, matrix, np.zeros(n_episodes, np.int64))

    def after(self, going_on: Array, actions: Array, observations: Array, time: int) -> Beliefs:
        """Give the beliefs after a step.

        Args:
            going_on: Whether each episode takes another step.
            actions: The action of each of those that do, which must be available.
            observations: What each of them observed.
            time: The number of decisions before this one.
        """
        model, signals = self.pomdp.mdp.at_time(time), self.pomdp.signals_at(time)
        earlier = self.rows[going_on]
        examples, rows = distinct_rows([earlier, actions, observations], len(earlier))
        before = self.matrix[earlier[examples]]
        taken = np.repeat(actions[examples], lengths_of(before.indptr))
        pairs = model.pairs_of(before.indices, taken)
        arrivals = csr(before.data, pairs, before.indptr, model.n_pairs) @ signals.steps

        seen = np.repeat(observations[examples], lengths_of(arrivals.indptr))
        states = signals.states[arrivals.indices]
        weights = arrivals.data * signals.observations[arrivals.indices, seen]
        matrix = csr(weights * ~model.terminal[states], states, arrivals.indptr, model.n_states)
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        normalise(matrix.data, matrix.indptr)
        return Beliefs(self.pomdp, matrix, rows)
