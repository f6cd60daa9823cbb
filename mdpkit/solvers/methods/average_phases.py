"""What `auto` does for the long-run average of a large model. Its phases are those of `phases`."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.solvers.linear.lu import factorisation_sweeps
from mdpkit.solvers.linear.markov_chain import LastChain
from mdpkit.solvers.methods.adaptive_sweeps import RateOfConvergence
from mdpkit.solvers.methods.base import Proposal
from mdpkit.solvers.methods.gauss_seidel import GaussSeidel
from mdpkit.solvers.methods.modified_policy_iteration import ModifiedPolicyIteration
from mdpkit.solvers.methods.phases import Phase, can_reorder, cost_of_reordering, has_narrow_band
from mdpkit.solvers.methods.policy_iteration import PolicyIteration
from mdpkit.solvers.methods.relative_gauss_seidel import RelativeRounds, order_within
from mdpkit.solvers.methods.sweep_order import SweepOrder
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Backup
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.options import Options

_SWEEPS = ModifiedPolicyIteration(sweeps=10)
_SOLVES_PER_POLICY = 3
"""A policy's bias takes this many linear solves, which one factorisation serves."""
_NEAR_ROUNDING = 4
"""A residual of up to this many times the rounding of a backup may be only noise."""


@dataclass
class Learnt:
    """What one run has found out about the transitions, for the next on the same states."""

    order: SweepOrder | None = None
    chains: LastChain = field(default_factory=LastChain)


@dataclass(frozen=True, eq=False)
class AveragePhases:
    """One run of `auto` on relative values."""

    problem: EndComponentProblem
    options: Options
    monitor: Monitor
    learnt: Learnt

    def propose(self, start: Array) -> Iterator[Proposal]:
        """The proposals of one phase after another, but for those that were found to be slow."""
        operator, learnt = self.problem.operator, self.learnt
        values: Array | None = start
        if learnt.chains.chain is None:
            if learnt.order is None:
                values = start = yield from self._modified_policy_iteration(start)
            if can_reorder(operator) and not has_narrow_band(operator):
                values = yield from self._gauss_seidel(start)
        if values is not None:
            self.monitor.decide("policy-iteration", "policy iteration, since mixing is slow")
            yield from self.policy_iteration(values)

    def policy_iteration(self, start: Array) -> Iterator[Proposal]:
        """Each policy with its bias, from the one that is greedy for `start`."""
        return PolicyIteration().biased_policies(self.problem, start, self.learnt.chains)

    def _modified_policy_iteration(self, start: Array) -> Phase:
        """Sweep while that seems cheaper than the next phase."""
        self.monitor.decide(
            "modified-policy-iteration",
            "modified policy iteration on relative values, "
            "while the span of the residual falls quickly",
        )
        operator, rate, spent = self.problem.operator, RateOfConvergence(), 0
        policy_cost, reordering = None, cost_of_reordering(operator)
        for proposal in _SWEEPS.propose_relative(self.problem, start, self.options, self.monitor):
            yield proposal
            backup = proposal.backup_by(operator)
            rate.mark(spent, self.problem.widest_span(backup.residual))
            left = max(rate.sweeps_needed(10.0**operator.tuning.gain_digits), spent)
            if spent > _SWEEPS.sweeps + 1 and left > reordering:
                if can_reorder(operator):
                    break
                if policy_cost is None:
                    policy_cost = self._cost_of_a_policy(backup)
                if left > self._n_policies * policy_cost:
                    break
            spent += _SWEEPS.sweeps + 1
        return backup.values

    def _gauss_seidel(self, start: Array) -> Generator[Proposal, None, Array | None]:
        """Rounds of sweeps. Returns a start for policy iteration, or None if rounding ends them."""
        self.monitor.decide(
            "gauss-seidel",
            "Gauss-Seidel sweeps backwards from the rewards, since values must travel far",
        )
        problem, operator = self.problem, self.problem.operator
        self.learnt.order = self.learnt.order or order_within(problem, start)
        rounds = RelativeRounds(problem, self.learnt.order)
        rate, policy_cost = RateOfConvergence(), None
        last_rows, changed_at = operator.offsets[:-1], 0
        for values, spent in rounds.run(start, is_close=self.options.is_start_close):
            backup = operator.backup(values)
            if not backup.size < math.inf:
                break
            yield Proposal.after(backup, GaussSeidel.name)
            span = problem.widest_span(backup.residual)
            noise = _NEAR_ROUNDING * operator.rounding * backup.size
            if span <= noise:
                return None
            rate.mark(spent, span)
            if not np.array_equal(last_rows, backup.greedy_rows):
                last_rows, changed_at = backup.greedy_rows, spent
            if spent > operator.tuning.gauss_seidel_trial:
                policy_cost = policy_cost or self._cost_of_a_policy(backup)
                # If the policy has settled, it is the only one that need be factorised.
                is_settled = spent - changed_at >= operator.tuning.sweeps_between_checks
                budget = policy_cost * (1 if is_settled else self._n_policies)
                if min(spent, rate.sweeps_needed(span / noise)) > budget or spent > 10 * budget:
                    return values
        return start

    @property
    def _n_policies(self) -> int:
        operator = self.problem.operator
        return operator.tuning.gain_policies_expected if operator.has_choices else 1

    def _cost_of_a_policy(self, backup: Backup) -> float:
        """In sweeps, by an LU or else by BiCGSTAB."""
        operator = self.problem.operator
        cost = factorisation_sweeps(operator.policy_operator(backup.greedy_rows))
        krylov = operator.tuning.krylov_sweeps
        return cost if cost <= krylov else _SOLVES_PER_POLICY * krylov
