"""Long-run means. Each is proved by its own relative values, but one factorisation serves all."""

from functools import cached_property

import numpy as np

from mdpkit.solvers.criteria.measures.chain import Chain
from mdpkit.solvers.criteria.measures.one_by_one import UNDEFINED, Expectation
from mdpkit.solvers.end_components.gain import searched_gains, to_within
from mdpkit.solvers.errors import SweepsFail
from mdpkit.solvers.linear.allowance import Allowance, is_product_small
from mdpkit.solvers.linear.long_run import levelled
from mdpkit.solvers.methods.auto import Auto
from mdpkit.solvers.methods.average_phases import Learnt
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.components import EndComponentProblem
from mdpkit.solvers.operators.sparse import MatrixOperator, as_matrix
from mdpkit.solvers.options import Options
from mdpkit.solvers.proofs.gain import prove_common_gain


class Gains:
    """The means per step of a chain that never stops. They are close if it has only one gain."""

    def __init__(self, chain: Chain, tolerance: float, monitor: Monitor) -> None:
        self._operator, self._tolerance, self._monitor = chain.operator, tolerance, monitor
        self._search = Auto(learnt=Learnt())
        self._allowance = Allowance(chain.operator, monitor.out_of_time)
        self._may_sweep = True

    def expectation(self, paid: Operator) -> Expectation:
        """The long-run mean of the chain's rewards."""
        if isinstance(self._operator, MatrixOperator) or is_product_small(self._operator):
            return self._in_recurrent_class(paid)
        return self._by_sweeps(paid) if self._may_sweep else UNDEFINED

    @cached_property
    def _recurrent_class(self) -> EndComponentProblem | None:
        """The only one that there is."""
        explicit = as_matrix(self._operator)
        classes = explicit.graph.end_components()
        return EndComponentProblem.of(explicit, classes) if classes.count == 1 else None

    def _in_recurrent_class(self, paid: Operator) -> Expectation:
        if self._recurrent_class is None:
            return UNDEFINED
        problem = self._recurrent_class.with_rewards(paid.rewards[self._recurrent_class.rows])
        options, goal = Options(self._tolerance), to_within(self._tolerance)
        gain = searched_gains(problem, self._search, options, self._monitor.aside(), goal)
        error = float(gain.errors[0]) + 2 * paid.largest_reward_error
        return Expectation(float(gain.middle[0]) + 0.0, error)

    def _by_sweeps(self, paid: Operator) -> Expectation:
        amounts, policy = paid.rewards, paid.policy_operator(np.arange(paid.n_states))
        # The mean is at least this large, and the tolerance is relative to it.
        goal = self._tolerance / 2 * max(1.0, float(amounts.min()), -float(amounts.max()))
        try:
            h = levelled(policy.apply, amounts, np.zeros(len(amounts)), goal, self._allowance)
        except SweepsFail:
            self._may_sweep = False
            return UNDEFINED
        gain = prove_common_gain(paid, h)
        return Expectation(gain.middle + 0.0, gain.error)
