"""The method `auto`, which starts with what is cheapest and moves on when that proves slow.

Its thresholds are in `Tuning`, and each choice goes on the result as a `Decision`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from mdpkit.base.arrays import Array
from mdpkit.solvers.methods.base import INFINITE_HORIZONS, Method, Proposal
from mdpkit.solvers.methods.policy_iteration import PolicyIteration
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.options import Options

if TYPE_CHECKING:
    from mdpkit.solvers.methods.average_phases import Learnt
    from mdpkit.solvers.methods.sweep_order import SweepOrder


@dataclass(frozen=True)
class Auto(Method):
    """Policy iteration for a small model. For others, see `phases` and `average_phases`."""

    name = "auto"
    criteria = (*INFINITE_HORIZONS, "finite-horizon")
    precomputes = True

    order: SweepOrder | None = field(default=None, repr=False, kw_only=True)
    """In a `follow_up`, the Gauss-Seidel order that these transitions turned out to need."""
    learnt: Learnt | None = field(default=None, repr=False, kw_only=True)
    """Under `average`, where the runs on one set of states leave what the next can use."""

    def propose(
        self, operator: Operator, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        if _is_small(operator, monitor):
            yield from PolicyIteration().policies(operator, start)
            return
        from mdpkit.solvers.methods.phases import Phases

        phases = Phases(operator, options, monitor, self.order)
        for proposal in phases.propose(start):
            yield replace(proposal, follow_up=replace(self, order=phases.order))
            del proposal  # Its arrays need not outlive the next factorisation.

    def propose_relative(
        self, problem: EndComponentProblem, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        from mdpkit.solvers.methods.average_phases import AveragePhases, Learnt

        phases = AveragePhases(problem, options, monitor, self.learnt or Learnt())
        if _is_small(problem.operator, monitor):
            return phases.policy_iteration(start)
        return phases.propose(start)


def _is_small(operator: Operator, monitor: Monitor) -> bool:
    """Whether to go straight to policy iteration. If so, the decision is recorded."""
    n_states = operator.whole.n_states
    if n_states > operator.tuning.always_factorised:
        return False
    reason = f"policy iteration, since {n_states} states factorise at once"
    monitor.decide("policy-iteration", reason)
    return True
