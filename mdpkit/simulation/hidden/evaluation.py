"""The result of `evaluate` for a POMDP."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mdpkit.model.display import Displayed
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.simulation.hidden.result import POMDPSimulation
from mdpkit.solvers.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class POMDPEvaluation(Displayed):
    """What a policy earns from the start of a POMDP: proved, or estimated by simulation.

    Values are costs if the model's objective is cost.

    Attributes:
        pomdp: The model.
        evidence: The `Solution` of an ordinary model with the same value from its start, or else
            the episodes on which the estimate rests.
    """

    pomdp: POMDP
    evidence: Solution | POMDPSimulation

    @property
    def is_estimate(self) -> bool:
        """Whether the figures are means of episodes, and so have no proven bounds."""
        return isinstance(self.evidence, POMDPSimulation)

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The overrides with which the model was loaded."""
        return self.pomdp.parameters

    @property
    def converged(self) -> bool:
        """Whether the tolerance was met. It does not apply to an estimate."""
        return isinstance(self.evidence, POMDPSimulation) or self.evidence.converged

    @property
    def initial_value(self) -> float:
        """The expected value at the start. It is NaN if that mixes inf and -inf."""
        if isinstance(self.evidence, POMDPSimulation):
            return self.evidence.mean_return
        value = self.evidence.mean_over(self.evidence.mdp.start)
        return math.nan if value is None else value

    @property
    def error_bound(self) -> float | None:
        """A proven bound on the error of `initial_value`, or None for an estimate."""
        if isinstance(self.evidence, POMDPSimulation):
            return None
        return float(self.evidence.errors[self.evidence.mdp.start > 0].max())

    @property
    def standard_error(self) -> float | None:
        """That of `initial_value` if it is an estimate, and otherwise None."""
        return self.evidence.standard_error if isinstance(self.evidence, POMDPSimulation) else None

    @property
    def interval(self) -> tuple[float, float]:
        """Where the value lies: by proof, or for an estimate with 95% confidence."""
        if isinstance(self.evidence, POMDPSimulation):
            return self.evidence.interval
        error = self.error_bound or 0.0
        return self.initial_value - error, self.initial_value + error

    @property
    def measures(self) -> dict[str, float]:
        """Each measure's expectation under this policy and the model's criterion."""
        return self.evidence.measures

    @property
    def measure_error_bounds(self) -> dict[str, float]:
        """A proven bound on the error of each of `measures`. An estimate has none."""
        return self.evidence.measure_error_bounds if isinstance(self.evidence, Solution) else {}

    @property
    def measure_intervals(self) -> dict[str, tuple[float, float]]:
        """The `interval` of each of `measures`."""
        if isinstance(self.evidence, POMDPSimulation):
            return self.evidence.measure_intervals
        means, errors = self.measures, self.measure_error_bounds
        return {name: (mean - errors[name], mean + errors[name]) for name, mean in means.items()}

    @property
    def summary(self) -> dict[str, float | None]:
        """The figures of `[summary]`. One that cannot be computed, such as 0 / 0, is None."""
        return self.evidence.summary

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """The one row of a data frame, unless `most` is 0."""
        record: dict[str, Any] = {
            "initial_value": self.initial_value,
            "estimated": self.is_estimate,
            "error_bound": self.error_bound,
            "standard_error": self.standard_error,
            "seed": self.evidence.seed if isinstance(self.evidence, POMDPSimulation) else None,
        }
        record["low"], record["high"] = self.interval
        record |= {f"measures.{name}": mean for name, mean in self.measures.items()}
        record |= {f"summary.{name}": figure for name, figure in self.summary.items()}
        return iter([record][:most])

    def __repr__(self) -> str:
        if self.is_estimate:
            facts = f"{self.initial_value:.6g} (estimate), standard_error={self.standard_error:.2g}"
        else:
            facts = f"{self.initial_value:.10g}, error_bound={self.error_bound:.2g}"
        status = "" if self.converged else ", NOT CONVERGED"
        return f"<POMDPEvaluation: initial_value={facts}{status}>"
