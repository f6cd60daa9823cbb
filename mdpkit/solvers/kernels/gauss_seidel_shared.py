"""Gauss-Seidel sweeps of one rank's share of a model.

Each rank sweeps its own states in place, and sees those of the others as they were at the last
exchange. So this is Gauss-Seidel within a rank, and block Jacobi between ranks.

Many sweeps between exchanges are quick, but where values cycle through the ranks, they can swing
for ever. So when the sweeps stall, the ranks exchange before each one, and if they stall again,
they stop overshooting.
"""

import math

import numpy as np

from mdpkit.base.arrays import Array, Matrix
from mdpkit.base.shares import Share
from mdpkit.base.tuning import Tuning
from mdpkit.solvers.kernels.gauss_seidel import GaussSeidelSweeper
from mdpkit.solvers.kernels.numpy_backend import Kernels

_PATIENCE = 10
"""The sweeps have stalled if this many improvements do not halve the change."""


class SharedSweeper(GaussSeidelSweeper):
    """The problem is on the share's columns, and `order` has those of its own states.

    The ghosts take the first positions, which are never in focus. `turn` is as in `SweepOrder`.
    """

    def __init__(
        self,
        offsets: Array,
        matrix: Matrix,
        rewards: Array,
        discount: float,
        order: Array,
        kernels: Kernels,
        tuning: Tuning,
        share: Share,
        turn: int,
    ) -> None:
        order = np.concatenate([share.ghost_columns, order], dtype=matrix.indices.dtype)
        super().__init__(offsets, matrix, rewards, discount, order, kernels, tuning)
        self._share, self._turn = share, turn
        self._sent_positions = self._positions[share.own.start + share.sent].astype(np.intp)
        self._change_to_beat, self._tries, self._n_stalls = math.inf, 0, 0
        self.focus(share.n_ghosts, share.n_columns)

    def _exchange(self) -> None:
        sent_values = self.values.take(self._sent_positions)
        self.values[: self._share.n_ghosts] = self._share.ghosts_from(sent_values)

    def load(self, values: Array) -> None:
        super().load(self._share.with_ghosts(values))

    def unload(self) -> Array:
        return super().unload()[self._share.own]

    def guess(self) -> None:
        """The ranks take turns, since a guess from values that are far off is worse than none."""
        ghosts = self.values[: self._share.n_ghosts]
        ghosts[:] = np.nan
        _ = self._first_window  # All the ranks can copy theirs at the same time.
        for turn in range(int(self._share.comm.max(self._turn)) + 1):
            if turn == self._turn:
                super().guess()
            sent_values = self.values.take(self._sent_positions)
            if turn < self._turn:
                sent_values[:] = np.nan
            ghosts[:] = self._share.ghosts_from(sent_values)

    def improve(self) -> float:
        self._exchange()
        change = self._share.comm.max(super().improve())
        self._watch_for_stall(change)
        return change

    def _watch_for_stall(self, change: float) -> None:
        self._tries += 1
        has_halved = change < self._change_to_beat
        if has_halved or self._tries == _PATIENCE:
            self._n_stalls += not has_halved
            self._change_to_beat, self._tries = change / 2, 0

    def follow(self, sweeps: int, over_relaxation: float) -> float:
        at_once = 1 if self._n_stalls else self._tuning.sweeps_between_exchanges
        if self._n_stalls > 1:
            over_relaxation = 0.0
        for done in range(0, sweeps, at_once):
            self._exchange()
            change = super().follow(min(at_once, sweeps - done), over_relaxation)
        return self._share.comm.max(change)
