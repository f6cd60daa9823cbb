"""Ordinary solves whose reward is a weighted sum of the objective and the measures.

Weights and totals are arrays: the objective comes first, as a reward, and then each measure.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import LimitError, SpecError
from mdpkit.model.mdp import MDP, Rounding
from mdpkit.model.policy import Policy
from mdpkit.model.question import PLAIN_QUESTION
from mdpkit.model.time_varying import Periods, TimeVaryingMDP
from mdpkit.solvers.criteria.measures.one_by_one import mean_over
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.rounding import relative_error
from mdpkit.solvers.solution import ConvergenceError, Solution

METHOD = "column-generation"

_FINEST = 1e-13
_ROUGHEST = 1e-3
_MOST_EXTRAPOLATION = 3.0


def amounts_of(model: MDP) -> list[Array]:
    """What each row of one time's model adds to each total."""
    return [model.rewards, *(model.measures[name] for name in model.question.measures)]


def weighted_sum(weights: Array, totals: Array) -> float:
    """The sum, in which a total without weight does not count even if it is infinite."""
    counts = weights != 0
    with np.errstate(invalid="ignore"):
        return float(weights[counts] @ totals[counts])


def weighted_amounts(weights: Array, model: MDP) -> Array:
    """The weighted sum for each row. It is rounded up, so that an upper bound stays one."""
    total, size = np.zeros(model.n_pairs), np.zeros(model.n_pairs)
    for weight, amounts in zip(weights.tolist(), amounts_of(model), strict=True):
        if weight:
            term = weight * amounts
            total += term
            size += np.abs(term, out=term)
    n_terms = int(np.count_nonzero(weights))
    if n_terms > 1 or np.abs(weights).max() != 1:
        total += relative_error(n_terms + 3) * size
    inherited = [model.rounding.reward_errors]
    inherited += map(model.rounding.measure_errors.get, model.question.measures)
    for weight, errors in zip(weights.tolist(), inherited, strict=True):
        if weight and errors is not None:
            total += 2 * abs(weight) * errors  # Twice, to cover the rounding of this sum too.
    return total


def weighted_model(weights: Array, mdp: MDP) -> MDP:
    """The model with the weighted sum as its reward, and with nothing else to ask."""
    changes = {
        "objective": "reward",
        "question": PLAIN_QUESTION,
        "terminal_values": weights[0] * mdp.terminal_values,
        "horizon_values": weights[0] * mdp.horizon_values,
        "make_outcomes": None,
        "rounding": Rounding(mdp.rounding.operations),
    }
    if isinstance(mdp, TimeVaryingMDP):
        periods = _WeightedPeriods(weights, mdp.periods)
        return TimeVaryingMDP(mdp, periods=periods, availability=mdp.availability, **changes)
    return replace(mdp, rewards=weighted_amounts(weights, mdp), measures={}, **changes)


class _WeightedPeriods(Periods):
    def __init__(self, weights: Array, periods: Periods) -> None:
        vars(self).update(vars(periods))
        self._weights, self._periods = weights, periods

    def at(self, time: int) -> MDP:
        return weighted_model(self._weights, self._periods.at(time))


class Undecided(Exception):
    """The search cannot go on, for the reason given."""


class Furthest(NamedTuple):
    """The policy with the largest weighted sum, and a proven bound on that of any policy."""

    ranks: Array
    value: float
    upper: float


@dataclass
class WeightedSolver:
    """Solves one model under many weights, each time from the values of the time before.

    Attributes:
        solve: The ordinary solve, with the user's method and threads.
        monitor: It counts each solve as one iteration.
        guess: The values to start the next solve from.
        latest: The solution of the latest solve.
    """

    mdp: MDP
    solve: Callable[..., Solution]
    monitor: Monitor
    guess: Array | None = None
    latest: Solution | None = None
    _earlier: list[tuple[Array, Array]] = field(default_factory=list, init=False)

    def furthest(self, weights: Array, error: float, size: float) -> Furthest:
        """Solve to within about this `error`, if the value is of about this `size`."""
        seconds, self.latest = self.monitor.seconds_left, None
        try:
            solution = self.solve(
                weighted_model(weights, self.mdp),
                tolerance=min(max(error / max(1.0, size), _FINEST), _ROUGHEST),
                start=self._start(weights),
                time_limit=None if seconds == math.inf else seconds,
            )
        except ConvergenceError as missed:
            solution = missed.result  # Its bounds hold all the same.
        except LimitError:
            raise
        except SpecError as refusal:
            reason = refusal.problems[0].message
            raise Undecided(f"with prices on the measures, {reason}") from None
        self.latest = solution
        if weights[0] and np.isfinite(solution.values).all():
            self.guess = solution.values
            most = 1 + np.count_nonzero(weights)
            self._earlier = [(weights, solution.values), *self._earlier][:most]
        value, own_error = mean_over(self.mdp.start, solution.values, solution.errors)
        assert solution.policy.ranks is not None
        upper = math.inf if math.isnan(value) else value + own_error
        return Furthest(solution.policy.ranks, value, upper)

    def _start(self, weights: Array) -> Array | None:
        """The values are piecewise linear in the weights, so those of near weights are combined."""
        if not weights[0] or self.mdp.is_average:  # Gains are no guess of a bias.
            return None
        for count in range(len(self._earlier), 1, -1):
            nearest = sorted(self._earlier, key=lambda each: np.abs(each[0] - weights).sum())
            known, values = zip(*nearest[:count], strict=True)
            shares = np.linalg.lstsq(np.transpose(known), weights)[0]
            if np.abs(shares).sum() <= _MOST_EXTRAPOLATION:
                return np.asarray(sum(map(np.multiply, shares, values)))
        return self.guess

    def count(self, furthest: Furthest, gap: float) -> None:
        """Count a solve as an iteration. A history gets its values, which include the prices."""
        values = np.zeros(self.mdp.n_states) if self.guess is None else self.guess
        rows = Policy(self.mdp, furthest.ranks).pairs()
        self.monitor.count(METHOD, values, rows, lambda: abs(gap))
