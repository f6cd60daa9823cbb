"""The features of an environment's observations, written down as the observations come."""

from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, offsets_of
from mdpkit.base.errors import LimitError, Problem
from mdpkit.base.limits import DEFAULT_LIMITS
from mdpkit.learners.features.of_space import Encoder
from mdpkit.learners.linear import LinearFeatures
from mdpkit.learners.representation import SparseRows
from mdpkit.model.gym_spaces import Numbering


def check_room(size: int, what: str, remedy: str = "Give fewer features.") -> None:
    """Raise `LimitError` for too many numbers. In an environment, no option raises the limit."""
    if size > (most := DEFAULT_LIMITS.max_transitions):
        message = f"{what} need room for {size:,} numbers, past the limit of {most:,}"
        raise LimitError(Problem(message, remedy=remedy))


class ObservationRows:
    """Room for the features of each of a task's states, which its pairs share."""

    def __init__(self, encoder: Encoder, n_states: int, actions: Numbering) -> None:
        check_room(encoder.size * actions.size, "the weights of all actions")
        self.encoder = encoder
        self._actions = actions
        n_actions, room = actions.size, n_states * encoder.width
        self._of_states = SparseRows(
            n_weights=encoder.size,
            starts=np.arange(n_states) * encoder.width,
            counts=np.zeros(n_states, np.int64),
            shifts=np.zeros(n_states, np.int64),
            columns=np.zeros(room, np.int32),
            amounts=np.zeros(room),
        )
        self._of_pairs = self._of_states._replace(
            n_weights=encoder.size * n_actions,
            starts=np.repeat(self._of_states.starts, n_actions),
            counts=np.zeros(n_states * n_actions, np.int64),
            shifts=np.tile(np.arange(n_actions) * encoder.size, n_states),
        )

    def encode(self, state: int, observation: Any) -> None:
        """Give a state the features of an observation."""
        columns, amounts = self.encoder.encode(observation)
        rows, count, n_actions = self._of_states, len(columns), self._actions.size
        start = state * self.encoder.width
        rows.columns[start : start + count] = columns
        rows.amounts[start : start + count] = amounts
        rows.counts[state] = count
        self._of_pairs.counts[state * n_actions : (state + 1) * n_actions] = count

    def set_actions(self, state: int, legal: Array) -> None:
        """Have a state's first pairs use the weights of these actions."""
        first = state * self._actions.size
        self._of_pairs.shifts[first : first + len(legal)] = legal * self.encoder.size

    def as_features(self, for_control: bool, n_known: int = 0) -> LinearFeatures:
        """Return these rows for a learner. The first `n_known` may hold every observation."""
        return LinearFeatures(
            description=self.encoder.description,
            names=self.encoder.names,
            examples=self._first_rows(n_known) if n_known else self.encoder.examples,
            has_every_state=n_known > 0,
            of_states=self._of_states,
            of_pairs=self._of_pairs if for_control else None,
            actions=self._actions,
        )

    def _first_rows(self, count: int) -> Matrix:
        rows = self._of_states
        counts = rows.counts[:count]
        entries = np.flatnonzero(np.arange(self.encoder.width) < counts[:, np.newaxis])
        return csr(rows.amounts[entries], rows.columns[entries], offsets_of(counts), rows.n_weights)
