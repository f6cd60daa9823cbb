"""Finding a gain that all states share, by sweeps alone. No end component need be known for it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdpkit.base.arrays import EPSILON, Array, freeze
from mdpkit.solvers.errors import SweepsFail
from mdpkit.solvers.linear.allowance import Allowance, Pace
from mdpkit.solvers.linear.long_run import StandsStill, stands_still
from mdpkit.solvers.methods.base import Method, Proposal, checked_proposals
from mdpkit.solvers.methods.modified_policy_iteration import ModifiedPolicyIteration
from mdpkit.solvers.methods.relative_sweeps import accelerated_sweeps, can_rise
from mdpkit.solvers.methods.value_iteration import ValueIteration
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.components import StateGroups
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.gain import CommonGain, prove_common_gain
from mdpkit.solvers.stagnation import check_finite

SweepingMethod = ValueIteration | ModifiedPolicyIteration
"""The named methods that need no matrix under the average criterion."""


@dataclass(frozen=True, eq=False)
class GainSearch:
    """One run of a method on relative values. Without a `method`, it is that of `auto`."""

    operator: Operator
    allowance: Allowance
    monitor: Monitor
    method: SweepingMethod | None = None

    def run(self, aim: float, start: Array | None = None) -> CommonGain:
        """Bounds that are `aim` apart relative to the gain, or as close as rounding allows.

        Otherwise they have a `failure`, and are the closest that were found.
        """
        operator, pace = self.operator, Pace(self.allowance)
        best_values = operator.terminal_values if start is None else freeze(start.view())
        narrowest, earlier, failure = math.inf, None, None
        try:
            for proposal in self._proposals(best_values, aim, pace):
                backup = proposal.backup_by(operator)
                check_finite(backup.size)
                if backup.span <= 2 * narrowest:
                    best_values, narrowest = backup.values, min(narrowest, backup.span)
                gain = sum(backup.extremes) / 2
                self._count(proposal, backup.values, backup.greedy_rows, gain)
                pace.see(backup.span)
                goal = max(aim * max(abs(gain), min(1.0, backup.size)), 2 * EPSILON * backup.size)
                if backup.span <= goal or pace.has_stalled(backup.span, backup.size):
                    break
                if failure := self.monitor.why_stop():
                    break
                is_still = earlier is not None and stands_still(backup.residual, earlier)
                is_still &= not pace.is_rounding(backup.span, backup.size)
                if is_still and not can_rise(operator, backup.residual):
                    raise StandsStill
                earlier = backup.residual
                pace.spend(1 + getattr(self.method, "sweeps", 0))
        except SweepsFail as reason:
            failure = str(reason)
        return replace(prove_common_gain(operator, best_values), failure=failure)

    def _proposals(self, start: Array, aim: float, pace: Pace) -> Iterator[Proposal]:
        operator = self.operator
        if self.method is None:
            return accelerated_sweeps(operator, start, pace)
        everything = StateGroups(operator, np.array([0, operator.n_states]))
        proposals = self.method.propose_relative(everything, start, Options(aim), self.monitor)
        return checked_proposals(proposals, self.method, operator)

    def _count(self, proposal: Proposal, values: Array, policy_rows: Array, gain: float) -> None:
        method: Method = self.method or ModifiedPolicyIteration()
        gains = np.broadcast_to(gain, len(values))
        bound = partial(_error_of_gain, self.operator, values, gain)
        self.monitor.count(proposal.method or method.name, gains, policy_rows, bound)
        self.monitor.keep(partial(np.asarray, values))


def _error_of_gain(operator: Operator, relative_values: Array, gain: float) -> float:
    """A proven bound on the error of an estimate of the gain, for progress and history."""
    return prove_common_gain(operator, relative_values).error_of(gain)
