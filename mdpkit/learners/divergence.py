"""Telling when a run's estimates have diverged, and what to do about it."""

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import DivergenceError
from mdpkit.base.text import counted
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.learner import Learner
from mdpkit.learners.parts import Parts
from mdpkit.learners.references import References
from mdpkit.learners.result import UNSTABLE
from mdpkit.learners.snapshots import Tables
from mdpkit.simulation.episodes import EpisodeLog

_DIVERGENCE_FACTOR = 1e4
"""A value this many times larger than any return could be has diverged."""
_OFF_POLICY_CONTROL = ("q-learning", "double-q-learning", "q-lambda")


class DivergenceGuard:
    """Watches one run, whose estimates are given as they are before it."""

    def __init__(
        self, learner: Learner, parts: Parts, estimates: Estimates, references: References
    ) -> None:
        self._learner, self._parts, self._references = learner, parts, references
        features = parts.task.features
        largest_amount = 1.0 if features is None else features.largest_amount
        self._first_size = largest_amount * float(np.abs(estimates.weights).max(initial=0))
        self._largest_rewards = np.zeros(1)

    def note_rewards(self, largest: Array) -> None:
        """Take in the largest reward that came before each stop of a leg, since the last one."""
        so_far = np.maximum(largest, self._largest_rewards[-1])
        self._largest_rewards = np.maximum.accumulate(so_far)

    def check(self, tables: Tables, log: EpisodeLog, stops: Array) -> None:
        """Raise if an estimate is not finite, or is far beyond what the rewards could add up to."""
        task = self._parts.task
        is_geometric = task.discount < 1 and not task.in_continuous_time
        horizons = 1 / (1 - task.discount) if is_geometric else log.lengths.cumsum()[stops - 1]
        with np.errstate(over="ignore"):
            most = _DIVERGENCE_FACTOR * (self._first_size + horizons * self._largest_rewards)
        is_plausible = np.abs(tables.estimates).max(axis=1, initial=0) <= most
        is_plausible &= np.isfinite(tables.preferences).all(axis=1)
        if not is_plausible.all():
            episodes = counted(int(stops[is_plausible.argmin()]), "episode")
            remedy = self._remedy(were_cut=bool(log.truncated.any()))
            raise DivergenceError(
                f"the values of {self._learner.name} diverged within {episodes}; {remedy}"
            )

    def _remedy(self, were_cut: bool) -> str:
        learner, options = self._learner, self._parts.options
        if self._references.is_unstable:
            return UNSTABLE
        if options.get("importance") == "ordinary":
            return "use weighted importance sampling, which has far less variance"
        if not learner.takes("step_size"):
            return "its equations have no solution yet, so use more or longer episodes"
        remedy = "use a smaller step size"
        if self._parts.task.features is not None and "step_size" in options:
            full = self._parts.step_sizes.full
            remedy += f" (with these features, one above {full:.2g} overshoots its target)"
        if "features" in options and learner.name in _OFF_POLICY_CONTROL:
            return f"{remedy}, or sarsa, since off-policy learning with features can be unstable"
        if "behaviour" in options and learner.name != "tdc":
            return f"{remedy}, or tdc"
        if "features" in options and were_cut and learner.name.startswith("monte-carlo"):
            return f"{remedy}, or longer episodes, since a cut one bootstraps"
        return f"{remedy}, or replacing traces" if learner.takes("trace") else remedy
