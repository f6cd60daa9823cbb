"""Iterative refinement: correcting values, and finding the margin that bounds each one's error.

The errors of any values are themselves the optimal values of a problem: the same one, with each
reward replaced by its advantage. Solving that problem corrects them. Solving it with the sizes of
the advantages, and a little slack, gives a margin. This file only searches, and `proofs.margin`
checks what it finds.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.methods.search import search_until
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Backup, Operator
from mdpkit.solvers.options import SHARE, Options
from mdpkit.solvers.proofs.bounded import BoundedValues
from mdpkit.solvers.proofs.margin import Estimate, MarginProof
from mdpkit.solvers.proofs.proportional import prove_in_proportion

_MOST_CORRECTIONS = 5
_FREE_CORRECTIONS = 2
"""After this many, each further correction must halve the errors."""
_ASSUMED_STEPS = 1000
"""At discount 1, the slack is sized for a process that takes this many steps."""


def refine_and_bound(
    operator: Operator,
    values: Array,
    search: Method,
    options: Options,
    monitor: Monitor,
    *,
    may_correct: bool = False,
) -> BoundedValues | None:
    """The values with a proven error for each state, or None if no margin can be found.

    `search` solves the problems of advantages. If `may_correct` is set, values that cannot be
    proved to the tolerance are corrected, and tried again.
    """
    best = prove_in_proportion(operator, values)
    if best is not None and options.is_met(best, SHARE):
        return best
    refiner = _Refiner(search, options, monitor)
    estimate = Estimate.at(operator, values)
    # The slack that every state gets, so that a search need not resolve the tiniest residuals.
    steps = _ASSUMED_STEPS if operator.discount == 1 else 1 / (1 - operator.discount)
    least_slack = 1e-3 * options.tolerance / steps
    best = refiner.with_margin(estimate, least_slack)
    if not may_correct or (best is not None and options.is_met(best, SHARE)):
        return best
    monitor.decide("refinement", "corrections by auto, since the last values fell short of a proof")
    for done in range(_MOST_CORRECTIONS):
        step = refiner.correction(estimate, least_slack)
        if step is None:
            break
        estimate = estimate.corrected(step)
        answer = refiner.with_margin(estimate, least_slack)
        least_slack *= 1e-6
        if answer is None:
            continue
        if options.is_met(answer, SHARE):
            return answer
        must_gain = best is not None and done >= _FREE_CORRECTIONS
        if must_gain and best and options.shortfall(answer) > options.shortfall(best) / 2:
            break
        best = answer
    return best


@dataclass
class _Refiner:
    """Solves the problems of advantages, all of which have the same transitions."""

    search: Method
    """Each search hands what it has learnt of the transitions to the next."""
    options: Options
    monitor: Monitor

    def correction(self, estimate: Estimate, least_slack: float) -> Array | None:
        """About what the estimate lacks of the optimal values."""
        operator = estimate.operator
        greedy_rows = operator.greedy(estimate.advantages)
        goal = operator.chosen(estimate.advantage_errors, greedy_rows) + least_slack
        return self._solved(operator.with_rewards(estimate.advantages), goal)

    def with_margin(self, estimate: Estimate, least_slack: float) -> BoundedValues | None:
        """Add slack to each row's excess, and solve to within half of it. That leaves a margin."""
        operator, proof = estimate.operator, MarginProof(estimate)
        own_excess = operator.chosen(proof.excess, proof.policy_rows)
        sizes = np.maximum(1.0, np.abs(proof.values)) if operator.discount == 1 else 1.0
        slack = own_excess / 2 + min(least_slack, operator.comm.max_abs(own_excess / sizes)) * sizes
        # This leaves room for the rounding of a margin as large as the tolerance allows.
        slack += 8 * operator.rounding * self.options.fine_tolerance * np.abs(proof.values)
        problem = operator.with_rewards(proof.excess + np.repeat(slack, operator.row_counts))
        margin = self._solved(problem, slack / 2)
        del problem, own_excess, sizes, slack  # The check needs their memory.
        return None if margin is None else proof.prove(margin)

    def _solved(self, problem: Operator, goal: Array) -> Array | None:
        """Values whose residual is within `goal`, or else the last that the search came to."""

        def is_done(backup: Backup) -> bool:
            noise = problem.rounding * np.abs(backup.values)
            return backup.comm.all((np.abs(backup.residual) <= goal + noise).all())

        options = replace(self.options.for_subproblem(), residual_goal=goal, is_start_close=True)
        last = search_until(is_done, problem, self.search, options, self.monitor.aside())
        if last is None:
            return None
        self.search = last.follow_up or self.search
        return last.backup_by(problem).values
