"""What each action gives up against the best one, at some decisions.

By the performance difference lemma, what one policy loses against another is the sum, over the
first one's visits, of the differences in the other one's Q values.
"""

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, owners_of, ranges, reduce_rows
from mdpkit.explanations.formulas import Action
from mdpkit.explanations.terms import Points
from mdpkit.model.pairs import find_pairs
from mdpkit.model.time_varying import spread
from mdpkit.solvers.proofs.horizon import Stage
from mdpkit.solvers.solution import Solution
from mdpkit.solvers.timed.solution import LiftedSolution
from mdpkit.solvers.timeline import repeat_induction

_TIE = 1e-12
"""Q values that differ by less than this share of their size, or than their errors, are tied."""


class Regrets:
    """The regret of each available action at each of some points, which are in order of time.

    Attributes:
        points: The decisions.
        n_actions: The number of the model's actions.
        owners: For each available pair, its point.
        actions: For each available pair, its action.
        offsets: Where each point's pairs start.
        chosen: The action that the solution takes at each point.
        is_forced: Whether a point has only one action.
    """

    def __init__(self, solution: Solution, points: Points) -> None:
        mdp = solution.mdp
        firsts = mdp.state_offsets[points.states]
        counts = mdp.state_offsets[points.states + 1] - firsts
        rows, owners = ranges(firsts, counts), owners_of(offsets_of(counts))
        q, errors = _q_values(solution, points, rows, owners)
        is_available = ~np.isnan(q)

        self.points, self.n_actions = points, len(mdp.actions)
        self.owners, self.actions = owners[is_available], mdp.pair_actions[rows[is_available]]
        self.offsets = offsets_of(np.bincount(self.owners, minlength=len(points)))
        self.is_forced = np.diff(self.offsets) == 1
        ranks = solution.policy.ranks
        assert ranks is not None
        own_ranks = ranks[np.minimum(points.times, len(ranks) - 1), points.states]
        self.chosen = mdp.pair_actions[firsts + own_ranks]
        self._regrets = np.append(self._below_best(q[is_available], errors), np.nan)
        self._known: dict[Action, tuple[Array, Array]] = {}

    def _below_best(self, q: Array, errors: Array) -> Array:
        best = reduce_rows(np.maximum, q, self.offsets, 0.0)[self.owners]
        with np.errstate(invalid="ignore"):
            gaps = np.where(q == best, 0.0, best - q)
        width = 2 * errors[self.owners] + _TIE * np.where(np.isfinite(best), np.abs(best), 0.0)
        return np.where(gaps > width, gaps, 0.0)

    def of(self, action: Action) -> tuple[Array, Array]:
        """At each point, the regret, or NaN if it is not available; and whether it is `chosen`."""
        if action not in self._known:
            actions = action.actions(self.points)
            pairs = find_pairs(self.offsets, self.actions, np.arange(len(actions)), actions)
            self._known[action] = self._regrets[pairs], actions == self.chosen
        return self._known[action]


def _q_values(
    solution: Solution, points: Points, rows: Array, owners: Array
) -> tuple[Array, Array]:
    """The rows' Q values in rewards, with NaN for one not available; and errors by point."""
    mdp = solution.mdp
    if mdp.horizon is None:
        plain = solution.inner if isinstance(solution, LiftedSolution) else solution
        errors = np.nan_to_num(plain.next_errors[points.states], posinf=0.0)
        return mdp.sign * plain.q_values[rows], errors
    q = np.empty(len(rows))
    ends = np.searchsorted(points.times[owners], np.arange(mdp.horizon + 1))

    def keep(stage: Stage) -> None:
        now = slice(ends[stage.time], ends[stage.time + 1])
        q[now] = spread(mdp, stage.time, stage.q, np.nan)[rows[now]]

    followed = None if solution.is_optimal else solution.policy
    repeat_induction(mdp, followed, solution.tolerance, keep, set(points.times.tolist()))
    return q, np.zeros(len(points))
