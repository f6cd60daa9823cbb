"""What `auto` does with a large model, at a discount or for a total.

1. Modified policy iteration needs no preparation, and is enough where the chain mixes quickly.
2. If it is slow and the matrix is a narrow band, policy iteration factorises that cheaply.
3. Otherwise values must travel far, which Gauss-Seidel sweeps are good at.
4. If those are slow too, policy iteration finishes.

Work is counted in sweeps and never in seconds, so that the result is the same from run to run.
"""

import math
from collections.abc import Generator, Iterator
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.jit import has_numba
from mdpkit.solvers.kernels.gauss_seidel import GaussSeidelSweeper
from mdpkit.solvers.linear.lu import factorisation_sweeps, is_banded
from mdpkit.solvers.methods.adaptive_sweeps import RateOfConvergence, sweep_greedy_policy
from mdpkit.solvers.methods.base import Proposal
from mdpkit.solvers.methods.gauss_seidel import GaussSeidel
from mdpkit.solvers.methods.gauss_seidel_rounds import GaussSeidelRounds, sweeper_for
from mdpkit.solvers.methods.modified_policy_iteration import ModifiedPolicyIteration
from mdpkit.solvers.methods.policy_iteration import PolicyIteration
from mdpkit.solvers.methods.sweep_order import SweepOrder, sweep_order
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Backup, Operator
from mdpkit.solvers.operators.distributed import as_explicit, is_explicit, local_matrix
from mdpkit.solvers.operators.sparse import MatrixOperator, as_matrix
from mdpkit.solvers.options import SHARE, Options
from mdpkit.solvers.proofs.residual import ResidualBounds

_COPYING = 4
"""The backups that it costs to copy a model whose transitions stay near."""
_SAMPLED_ENTRIES = 200
_NEAR = 0.03
_PATIENCE = 8
"""Gauss-Seidel sweeps end once they have cost this many times what policy iteration would."""

Phase = Generator[Proposal, None, Array]
"""Proposes values, and returns the last ones when it is time to move on."""


def has_narrow_band(operator: Operator) -> bool:
    """Whether every policy's matrix factorises cheaply.

    On ranks, each one's block must, and so few values may cross that BiCGSTAB soon joins them up.
    """
    if not is_explicit(operator):
        return False
    local, tuning = local_matrix(as_explicit(operator)), operator.tuning
    n_ghosts = local.n_states - operator.n_states
    return operator.comm.all(
        n_ghosts <= tuning.narrow_band
        and is_banded(local.offsets, local.matrix, local.nonterminal, tuning)
    )


def can_reorder(operator: Operator) -> bool:
    """Gauss-Seidel sweeps need numba, which a small model imports only if it proves hard."""
    if not is_explicit(operator):
        return False
    kernels, comm = operator.kernels, operator.comm
    is_hard = comm.any(kernels.work > operator.tuning.work_worth_numba)
    return comm.all(kernels.is_compiled or (is_hard and has_numba()))


def cost_of_reordering(operator: Operator) -> int:
    """The plain sweeps from which it pays to copy a model into Gauss-Seidel order."""
    sweeps_in_a_backup = max(2, operator.whole.n_rows // operator.whole.n_states)
    cost = operator.tuning.reordering_backups * sweeps_in_a_backup
    if not is_explicit(operator):
        return cost
    if operator.comm.all(_moves_little(local_matrix(as_explicit(operator)), operator.comm.size)):
        return min(cost, operator.tuning.reordering_sweeps_if_local + _COPYING * sweeps_in_a_backup)
    return cost


def _moves_little(operator: MatrixOperator, n_ranks: int) -> bool:
    """Whether most transitions lead to a state that is near in the model's own order.

    Then the copy is quick to make, and the graph is likely deep, which suits Gauss-Seidel sweeps.
    """
    matrix = operator.matrix
    if not matrix.nnz:
        return True
    entries = np.linspace(0, matrix.nnz - 1, _SAMPLED_ENTRIES).astype(matrix.indptr.dtype)
    rows = np.searchsorted(matrix.indptr, entries, "right") - 1
    states = np.searchsorted(operator.offsets, rows, "right") - 1
    distances = np.abs(matrix.indices[entries] - states)
    return bool(np.median(distances) < _NEAR * operator.n_states * n_ranks)


class Phases:
    """One run of `auto`. `order` is the Gauss-Seidel order, once one has been needed."""

    def __init__(
        self, operator: Operator, options: Options, monitor: Monitor, order: SweepOrder | None
    ) -> None:
        self.order = order
        self._operator, self._options, self._monitor = operator, options, monitor
        self._tuning, self._bounds = operator.tuning, ResidualBounds(operator)
        self._has_matrix = isinstance(operator, MatrixOperator)
        self._n_policies = self._tuning.policies_expected if operator.has_choices else 1

    def propose(self, start: Array) -> Iterator[Proposal]:
        """The proposals of one phase after another."""
        # At discount 1, sweeps from zero have no rate to measure until they have crossed the graph.
        is_warm = self._options.is_start_close or self._operator.discount < 1
        # The search for a margin is as hard as the solve whose order it has been given.
        needs_order = self.order is not None and self._options.residual_goal is not None
        values = start
        if is_warm and not needs_order:
            values = yield from self._modified_policy_iteration(start)
        if has_narrow_band(self._operator):
            self._monitor.decide(
                "policy-iteration",
                "policy iteration, since the matrix is a narrow band and so factorises cheaply",
            )
            yield from self._policy_iteration(values)
            return
        if not can_reorder(self._operator):
            self._monitor.decide("policy-iteration", "policy iteration, since sweeps would be slow")
            for proposal in self._policy_iteration(values):
                yield proposal
                if can_reorder(self._operator):
                    break
            else:
                return
        values = yield from self._gauss_seidel(values)
        yield from self._policy_iteration(values)

    def _shortfall(self, backup: Backup) -> float:
        return self._bounds.shortfall(backup, SHARE * self._options.tolerance)

    def _modified_policy_iteration(self, values: Array) -> Phase:
        """Each round has as many sweeps as the measured rate calls for."""
        self._monitor.decide(
            "modified-policy-iteration",
            "modified policy iteration, stopped by the span of the residual, "
            "while that falls quickly",
        )
        operator, next_phase = self._operator, self._cost_of_next_phase()
        rate, spent, last_rows = RateOfConvergence(), 0, None
        while True:
            backup = operator.backup(values)
            yield Proposal.after(backup, ModifiedPolicyIteration.name)
            rate.mark(spent, backup.span)
            shortfall = self._shortfall(backup)
            is_measured = spent >= self._tuning.trial_share * next_phase
            is_slow = is_measured and rate.sweeps_needed(shortfall) > next_phase + spent
            if is_slow or operator.discount == 1 or self.order is not None:
                return backup.new_values
            # There is little use in evaluating a policy finely while much of it still changes,
            # or more finely than the tolerance needs.
            changed = 1.0 if last_rows is None else self._share_of(last_rows != backup.greedy_rows)
            reduction = min(0.5, max(changed / 4, 0.7 / shortfall if shortfall else 1.0))
            most_sweeps = min(2 + 2 * spent, self._tuning.sweeps_per_round)
            values, sweeps = sweep_greedy_policy(operator, backup, reduction, most_sweeps)
            spent, last_rows = spent + sweeps + 1, backup.greedy_rows

    def _share_of(self, states: Array) -> float:
        return self._operator.comm.count(states) / self._operator.whole.n_states

    def _cost_of_next_phase(self) -> int:
        """In sweeps: that of reordering the states if that can be done, or of policy iteration."""
        if not is_explicit(self._operator):
            return self._n_policies * self._tuning.krylov_sweeps
        if can_reorder(self._operator) or has_narrow_band(self._operator):
            return cost_of_reordering(self._operator)
        return round(self._n_policies * self._tuning.sparse_lu_sweeps)

    def _gauss_seidel(self, start: Array) -> Phase:
        """Rounds of sweeps, with a backup only when they may be done, or have run for long."""
        self._monitor.decide(
            "gauss-seidel",
            "Gauss-Seidel sweeps backwards from the rewards, since values must travel far",
        )
        operator, method = as_explicit(self._operator), GaussSeidel()
        order = self.order = self.order or sweep_order(operator, self._hint(start))
        sweeps = GaussSeidelRounds(operator, order, method.over_relaxation)
        sweeper = sweeps.sweeper
        if sweeps.begin(start, self._options, self._monitor):
            yield Proposal.after(operator.backup(sweeper.unload()), method.name)
        rate, spent, next_check, goal = RateOfConvergence(), 0, 0, math.inf
        policy_iteration_cost = None
        for change, _, next_sweeps in sweeps.rounds():
            rate.mark(spent, change)
            self._monitor.keep(sweeper.unload)
            if change <= goal or spent >= next_check or self._monitor.out_of_time():
                backup = operator.backup(sweeper.unload())
                shortfall = self._shortfall(backup)
                if shortfall <= 1 and self._options.residual_goal is None:
                    sweeper.release()  # The proof comes next, and may need a copy of its own.
                yield Proposal.after(backup, method.name)
                next_check = spent + max(self._tuning.sweeps_between_checks, spent // 2)
                goal = change / max(2.0, shortfall)
                left = min(2 * spent, rate.sweeps_needed(change / goal if goal else math.inf))
                left = max(left, spent / _PATIENCE)  # It may have seemed nearly done for long.
                if self._may_lose_to_policy_iteration(spent, left):
                    if policy_iteration_cost is None:
                        sweeper.release()
                        policy_iteration_cost = self._cost_of_policy_iteration(backup)
                    if left > policy_iteration_cost:
                        reason = f"policy iteration, since {spent:,} sweeps have left much to do"
                        self._monitor.decide("policy-iteration", reason)
                        break
            spent += next_sweeps
        return backup.values

    def _hint(self, values: Array) -> Array | None:
        """The values, if they come from some sweeps and so say something of the best policy."""
        return values if self._options.is_start_close or self._operator.discount < 1 else None

    def _may_lose_to_policy_iteration(self, spent: int, left: float) -> bool:
        """A quick test, since estimating the cost of a factorisation takes several searches."""
        cheapest = self._n_policies * self._tuning.sparse_lu_sweeps
        return spent > self._tuning.gauss_seidel_trial and left > cheapest

    def _cost_of_policy_iteration(self, backup: Backup) -> float:
        policy = self._operator.policy_operator(backup.greedy_rows)
        return self._n_policies * min(factorisation_sweeps(policy), self._tuning.krylov_sweeps)

    def _policy_iteration(self, values: Array) -> Iterator[Proposal]:
        return PolicyIteration().policies(self._operator, values, self._look_ahead)

    def _look_ahead(self, values: Array, n_policies: int) -> Array | None:
        """Where each better action shows only next to the last, a sweep finds them all at once."""
        if n_policies < self._tuning.look_ahead_from or not self._has_matrix or not has_numba():
            return None
        sweeper = self._look_ahead_sweeper
        sweeper.load(values)
        sweeper.improve()
        return sweeper.unload()

    @cached_property
    def _look_ahead_sweeper(self) -> GaussSeidelSweeper:
        self._monitor.decide(
            "look-ahead",
            "a Gauss-Seidel sweep before each improvement, since the policy changes slowly",
        )
        operator = as_matrix(self._operator)
        self.order = self.order or sweep_order(operator)
        return sweeper_for(operator, self.order)
