"""What a `Solution` says of the measures. Nothing is worked out, or imported, until it is asked."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.states import States

if TYPE_CHECKING:
    from mdpkit.solvers.criteria.measures.distributions import Distribution
    from mdpkit.solvers.criteria.measures.one_by_one import Expectation


@dataclass(frozen=True)
class ConstraintResult:
    """How a policy stands with one constraint.

    Attributes:
        slack: By how much the inequality holds. It is negative if the policy breaks it.
        price: How much the optimum improves for each unit by which the inequality is loosened. It
            is None for a policy that was evaluated.
    """

    slack: float
    price: float | None = None


class Measured:
    """The part of a `Solution` that follows its policy from the start of its model."""

    mdp: MDP
    policy: Policy
    tolerance: float
    prices: Mapping[str, float] | None

    def mean_over(self, probabilities: Array) -> float | None:
        raise NotImplementedError

    @cached_property
    def visits(self) -> Array:
        """The expected discounted visits to each state. Under `average`, its share of the time."""
        from mdpkit.solvers.linear.occupancy import occupancy_measure

        return occupancy_measure(self.policy)

    @cached_property
    def _expectations(self) -> dict[str, Expectation]:
        if not self.mdp.question.measures:
            return {}
        from mdpkit.solvers.criteria.measures.expectations import expected_measures

        return expected_measures(self.policy, self.tolerance)

    @property
    def measures(self) -> dict[str, float]:
        """Each measure's expectation under this policy and the model's criterion, from the start.

        A total may be infinite. One that has no limit is NaN.
        """
        return {name: each.value for name, each in self._expectations.items()}

    @property
    def measure_error_bounds(self) -> dict[str, float]:
        """A proven bound on the error of each of `measures`."""
        return {name: each.error for name, each in self._expectations.items()}

    @property
    def summary(self) -> dict[str, float | None]:
        """The figures of `[summary]`. One that cannot be computed, such as 0 / 0, is None."""
        figures = self.mdp.question.summary
        if figures is None:
            return {}
        value = self.mean_over(self.mdp.start)
        return figures(self.measures, math.nan if value is None else value)

    @property
    def constraints(self) -> dict[str, ConstraintResult]:
        """Each constraint's slack under this policy, and its price if this is the optimum."""
        prices, results = self.prices or {}, {}
        for each in self.mdp.question.constraints:
            measures = self.measures
            used = sum(weight * measures[name] for name, weight in each.weights.items() if weight)
            results[each.name] = ConstraintResult(each.bound - used, prices.get(each.name))
        return results

    def slack_error(self, name: str) -> float:
        """How far below 0 the slack of the constraint `name` may be, while it counts as met."""
        [constraint] = (each for each in self.mdp.question.constraints if each.name == name)
        measures, errors = self.measures, self.measure_error_bounds
        used = [each for each in constraint.weights if math.isfinite(measures[each])]
        size = sum(abs(constraint.weights[each] * measures[each]) for each in used)
        inherited = sum(abs(constraint.weights[each]) * errors[each] for each in used)
        return inherited + self.tolerance * max(1.0, size, abs(constraint.bound))

    @property
    def broken_constraints(self) -> list[str]:
        """The names of the constraints that this policy does not meet to the tolerance."""
        results = self.constraints.items()
        return [name for name, each in results if not each.slack >= -self.slack_error(name)]

    @cached_property
    def _means(self) -> dict[str, Expectation]:
        from mdpkit.solvers.criteria.measures.expectations import long_run_means

        return long_run_means(self.policy, self.tolerance)

    @property
    def long_run(self) -> dict[str, float]:
        """Each measure's mean per step under this policy, and as `value` the reward's or cost's.

        Raises:
            SpecError: If the process can stop, or if the model or the policy changes with time.
        """
        return {name: each.value for name, each in self._means.items()}

    @property
    def long_run_error_bounds(self) -> dict[str, float]:
        """A proven bound on the error of each of `long_run`."""
        return {name: each.error for name, each in self._means.items()}

    @property
    def long_run_summary(self) -> dict[str, float | None]:
        """The figures of `[summary]`, from the means in `long_run`."""
        figures, means = self.mdp.question.summary, self.long_run
        value = means.pop("value")
        return {} if figures is None else figures(means, value)

    @cached_property
    def distributions(self) -> dict[str, Distribution]:
        """The distribution of each variable under this policy, from the start.

        Under a horizon it is given by time, which is a cohort trace. Otherwise it is each value's
        share of `visits`. States without variables count as the values of one called `state`.
        """
        return self.distributions_up_to(math.inf)

    def distributions_up_to(self, most_numbers: float) -> dict[str, Distribution]:
        """Those of `distributions` that are small enough, at the cost of only those.

        Args:
            most_numbers: How many probabilities one variable may have, over all times.
        """
        from mdpkit.solvers.criteria.measures import distributions

        if self.mdp.horizon is not None:
            return distributions.distributions_by_time(self.policy, most_numbers)
        return distributions.distributions_over_run(*self._whole_run(), self.mdp.comm, most_numbers)

    def _whole_run(self) -> tuple[States, Array]:
        """Some states and their visits, or if any are infinite, their shares in the long run."""
        from mdpkit.solvers.linear.occupancy import long_run_occupancy

        is_endless = np.isinf(self.visits).any()
        return self.mdp.states, long_run_occupancy(self.policy) if is_endless else self.visits
