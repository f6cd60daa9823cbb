"""What the solver of a criterion is given, and what it returns. Both are in rewards."""

from __future__ import annotations

from dataclasses import dataclass

from mdpkit.base.arrays import Array
from mdpkit.model.criterion import Criterion
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.time_varying import TimeVaryingMDP
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.operators.sparse import FactoredOperator
from mdpkit.solvers.proofs.bounded import BoundedValues


@dataclass(frozen=True, eq=False)
class Problem:
    """A model without its names."""

    operator: FactoredOperator
    criterion: Criterion
    horizon_values: Array
    """Under a horizon, what each state is worth when that ends."""
    policy: Policy | None = None
    """The policy to evaluate, or None to find the best one."""
    guess: Array | None = None
    """Values to start from."""
    varying: TimeVaryingMDP | None = None
    """The model, if it depends on time. `operator` is then that of time 0."""

    @staticmethod
    def of(
        mdp: MDP,
        operator: FactoredOperator,
        policy: Policy | None = None,
        guess: Array | None = None,
    ) -> Problem:
        """The problem of a model, given the operator of its time 0."""
        varying = mdp if isinstance(mdp, TimeVaryingMDP) else None
        return Problem(operator, mdp.criterion, mdp.horizon_values, policy, guess, varying)

    def operator_at(self, time: int) -> FactoredOperator:
        """The operator of one time, over all the rows that are available then."""
        if self.varying is None or not self.varying.periods.of_time[time]:
            return self.operator
        return operator_of(self.varying.at_time(time), self.operator.kernels, self.operator.tuning)


@dataclass(frozen=True, eq=False)
class CriterionResult:
    """The proved values, and what else a `Solution` needs."""

    answer: BoundedValues
    schedule: Array | None = None
    """Under a horizon, the rank of the chosen action among its state's, by time and state."""
    next_values: Array | None = None
    """What Q values look ahead to, if not the values: those at time 1, or the bias."""
    next_errors: Array | None = None
    """For the bias, an estimate of its errors, by which ties are told."""
    is_relaxed: bool = False
    """Whether a tolerance that is relative at the start was met only as an absolute one."""
