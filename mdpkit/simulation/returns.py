"""The statistics of simulated episodes, set beside the policy's exact value."""

import math
from collections.abc import Container, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.batches import Batch
from mdpkit.base.columns import Column, Numbers
from mdpkit.base.text import counted
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.model.question import Constraint
from mdpkit.simulation import statistics
from mdpkit.solvers.solution import Solution

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
NEGLIGIBLE_WEIGHT = 1e-9
"""By default, an episode is truncated when `discount ** time` has fallen to this."""


class SampledConstraint(NamedTuple):
    """How a simulated policy stands with one constraint. A slack below 0 breaks it.

    Attributes:
        slack: Its mean over the episodes.
        interval: The 95% confidence interval of that mean.
        exact_slack: Its expectation, or None where none can be proved.
        is_met: The verdict, by the exact slack or else by the interval. None if neither tells.
    """

    slack: float
    interval: tuple[float, float]
    exact_slack: float | None
    is_met: bool | None


class Returns(Displayed):
    """The base class of the results of `simulate`. `Simulation` explains the attributes."""

    returns: Array
    lengths: Array
    were_cut: Array
    max_steps: int
    seed: int
    measure_totals: Mapping[str, Array]
    times: Array
    n_unsettled: int = 0

    @property
    def mdp(self) -> MDP:
        """The model that was simulated."""
        raise NotImplementedError

    @cached_property
    def _exact(self) -> Solution | None:
        """An evaluation whose value from the start is the policy's, if one can be proved."""
        raise NotImplementedError

    @property
    def skips_idle_events(self) -> bool:
        """Whether runs of events that change nothing were drawn as single steps."""
        return False

    @property
    def starts_in_long_run(self) -> bool:
        """Whether the first states were drawn from the policy's long-run distribution."""
        return False

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The overrides of its parameters and data with which the model was loaded."""
        return self.mdp.parameters

    @property
    def mean_return(self) -> float:
        """The mean of the returns, which estimates the policy's value from the start."""
        return float(statistics.mean(self.returns))

    @property
    def standard_error(self) -> float:
        """The standard error of the mean return. It is NaN for a single episode."""
        return float(statistics.standard_error(self.returns))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean return."""
        return statistics.interval(self.returns)

    @property
    def measures(self) -> dict[str, float]:
        """Each measure's mean over the episodes."""
        return {name: float(statistics.mean(own)) for name, own in self.measure_totals.items()}

    @property
    def measure_intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% confidence interval of each of `measures`."""
        return {name: statistics.interval(totals) for name, totals in self.measure_totals.items()}

    @property
    def exact_measures(self) -> dict[str, float | None]:
        """Each measure's expectation under the policy, or None where none can be proved."""
        exact = {} if self._exact is None else self._exact.measures
        known = {name: value for name, value in exact.items() if not math.isnan(value)}
        return {name: known.get(name) for name in self.measure_totals}

    @property
    def misleading_measures(self) -> list[str]:
        """The measures whose intervals miss their exact values by far, as in `is_misleading`."""
        exact, totals = self.exact_measures, self.measure_totals
        return [name for name in totals if self._misses(totals[name], exact[name])]

    @property
    def summary(self) -> dict[str, float | None]:
        """The figures of `[summary]`, from the means of these episodes."""
        figures = self.mdp.question.summary
        return {} if figures is None else figures(self.measures, self.mean_return)

    @cached_property
    def constraints(self) -> dict[str, SampledConstraint]:
        """Each of the model's constraints, with its slack and whether the policy meets it."""
        return {each.name: self._sampled(each) for each in self.mdp.question.constraints}

    def _sampled(self, constraint: Constraint) -> SampledConstraint:
        slacks = np.full(len(self.returns), constraint.bound, float)
        for name, weight in constraint.weights.items():
            slacks -= weight * self.measure_totals[name]
        mean, (low, high) = float(slacks.mean()), statistics.interval(slacks)
        if (exact := self._exact) is not None:
            exact_slack = exact.constraints[constraint.name].slack
            if not math.isnan(exact_slack):
                is_met = constraint.name not in exact.broken_constraints
                return SampledConstraint(mean, (low, high), exact_slack, is_met)
        is_clear = (low >= 0 or high < 0) and not self.is_partial
        return SampledConstraint(mean, (low, high), None, low >= 0 if is_clear else None)

    @property
    def quantiles(self) -> dict[float, float]:
        """The 5%, 25%, 50%, 75% and 95% quantiles of the returns, keyed by 0.05 and so on."""
        method: Any = "linear" if np.isfinite(self.returns).all() else "nearest"
        quantiles = np.quantile(self.returns, QUANTILES, method=method)
        return dict(zip(QUANTILES, quantiles.tolist(), strict=True))

    @property
    def n_cut(self) -> int:
        """The number of episodes that were truncated."""
        return int(self.were_cut.sum())

    @cached_property
    def exact_value(self) -> float | None:
        """The policy's expected return, or None where it has none that can be proved."""
        exact = self._exact
        return None if exact is None else exact.mean_over(exact.mdp.start)

    @property
    def is_partial(self) -> bool:
        """Whether episodes were truncated while their rewards still counted.

        If so, `interval` is for the return of the first `max_steps` steps, and not for the value.
        """
        if self.mdp.is_average or not self.n_cut:
            return self.n_unsettled > 0
        earliest = float(self.times[self.were_cut].min())
        return bool(self.mdp.discount**earliest > 1000 * NEGLIGIBLE_WEIGHT)

    @property
    def is_misleading(self) -> bool:
        """Whether the exact value is so far outside `interval` that rare events were missed."""
        return self._misses(self.returns, self.exact_value)

    def _misses(self, samples: Array, exact: float | None) -> bool:
        if exact is None or self.is_partial:
            return False
        mean, (low, high) = float(statistics.mean(samples)), statistics.interval(samples)
        return abs(mean - exact) > 1.5 * (high - low) + 1e-6 * max(1.0, abs(mean))

    def flat_table(self, most: int | None = None) -> Batch:
        """Return a row for each of the first `most` episodes, or for all."""
        arrays = {
            "episode": np.arange(1, len(self.returns) + 1),
            "return": self.returns,
            "steps": self.lengths,
            **({} if self.mdp.timing is None else {"time": self.times}),
            "cut": self.were_cut,
        }
        arrays |= {measure_column(name, arrays): own for name, own in self.measure_totals.items()}
        columns: dict[str, Column] = {
            name: Numbers(array[:most], is_for_python=True) for name, array in arrays.items()
        }
        return Batch(columns, len(self.returns[:most]))

    def __repr__(self) -> str:
        episodes = counted(len(self.returns), "episode")
        figures = f"mean_return={self.mean_return:.6g}, standard_error={self.standard_error:.2g}"
        return f"<{type(self).__name__}: {episodes}, {self.n_cut:,} cut, {figures}>"


def measure_column(name: str, taken: Container[str]) -> str:
    """Return the heading of a measure's column, which is its name unless that is taken."""
    return f"measures.{name}" if name.casefold() in taken else name
