"""Rounds of Gauss-Seidel sweeps, which the methods `gauss-seidel` and `auto` share."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.text import counted
from mdpkit.solvers.kernels.gauss_seidel import GaussSeidelSweeper
from mdpkit.solvers.kernels.gauss_seidel_shared import SharedSweeper
from mdpkit.solvers.methods.extrapolation import extrapolate, step_products
from mdpkit.solvers.methods.sweep_order import Part, SweepOrder
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.distributed import DistributedOperator, Explicit, local_matrix
from mdpkit.solvers.options import SHARE, Options
from mdpkit.solvers.proofs.residual import ResidualBounds

_BURSTS = 4
"""A round has this many bursts of sweeps of the policy, from whose ends it extrapolates."""
_SHORTEST_BURST, _LONGEST_BURST = 3, 16


class Round(NamedTuple):
    """What is known after a sweep that improves the policy."""

    change: float
    """The largest that the sweep made."""
    values_before: Array
    """Those in focus, by position."""
    next_sweeps: int
    """How many sweeps of the policy will follow."""


class GaussSeidelRounds:
    """One problem, copied in sweeping order, and the values that its sweeps have come to."""

    def __init__(
        self,
        operator: Explicit,
        order: SweepOrder,
        over_relaxation: float,
        *,
        is_relative: bool = False,
    ) -> None:
        self._operator, self._order, self._over_relaxation = operator, order, over_relaxation
        self.sweeper = sweeper_for(operator, order, is_relative=is_relative)

    def begin(self, start: Array, options: Options, monitor: Monitor) -> bool:
        """Give the sweeper its first values. Returns whether those may be the solution already.

        Where the order has parts, each is swept until it settles, before the next one is begun.
        Once the budget for that is spent, the rest get one sweep each.
        """
        operator, sweeper = self._operator, self.sweeper
        sweeper.load(start if options.is_start_close else operator.terminal_values)
        tuning = operator.tuning
        parts = self._order.parts(tuning.part_states)
        if not parts:
            if not options.is_start_close:
                sweeper.guess()
            return False
        monitor.decide(
            "components",
            f"components one after another, in {counted(len(parts), 'part')}, "
            "since none leads to a later one",
        )
        bounds, budget = ResidualBounds(operator), tuning.sweeps_by_parts * operator.n_states
        for part in parts:
            sweeper.focus(part.start, part.stop)
            if part.has_cycles and not options.is_start_close:
                sweeper.guess()
            size = part.stop - part.start
            most_sweeps = min(budget / size, tuning.krylov_sweeps)
            budget -= size * self._settle(part, most_sweeps, bounds, options, monitor)
        sweeper.focus(0, operator.n_states)
        return budget >= 0

    def _settle(
        self,
        part: Part,
        most_sweeps: float,
        bounds: ResidualBounds,
        options: Options,
        monitor: Monitor,
    ) -> float:
        """Sweep one part until it is still. Returns the sweeps, or infinity if they ran out."""
        states, values, spent = self.sweeper.order[part.start : part.stop], self.sweeper.in_focus, 0
        for done in self.rounds():
            if not part.has_cycles:
                return spent
            if options.residual_goal is None:
                goal = bounds.residual_goal(states, values, SHARE * options.tolerance)
            else:
                goal = options.residual_goal[states]
            allowed = (goal + bounds.operator.rounding * np.abs(values)) / 4
            if (np.abs(values - done.values_before) <= allowed).all():
                return spent
            spent += done.next_sweeps
            if spent > most_sweeps or monitor.out_of_time():
                break
        return math.inf

    def rounds(self) -> Iterator[Round]:
        """Sweep the positions in focus for ever, and pause after each policy improvement."""
        sweeper, values = self.sweeper, self.sweeper.in_focus
        saved = np.empty((_BURSTS, len(values)))
        iterates = [*saved, values]
        over_relaxation, burst = float(self._over_relaxation), _SHORTEST_BURST
        saved[0] = values
        change = sweeper.improve()
        while True:
            yield Round(change, saved[0], _BURSTS * burst)
            for iterate in saved:
                iterate[:] = values
                policy_change = sweeper.follow(burst, over_relaxation)
            products = step_products(iterates, self._operator.comm)
            is_stable = policy_change <= 20 * change and products[-1, -1] <= 2 * products[0, 0]
            if is_stable or not over_relaxation:
                extrapolate(iterates, products, values)
            else:
                # Undo the round. We try once more with half of the overshoot, and then with none.
                values[:] = saved[0]
                is_first = over_relaxation == self._over_relaxation
                over_relaxation = over_relaxation / 2 if is_first else 0.0
            saved[0] = values
            change = sweeper.improve()
            # A change far above the policy's own comes from better actions, not longer bursts.
            if change < 3 * policy_change:
                burst = min(burst + 1, _LONGEST_BURST)
            else:
                burst = max(burst - 1, _SHORTEST_BURST)


def sweeper_for(
    operator: Explicit, order: SweepOrder, *, is_relative: bool = False
) -> GaussSeidelSweeper:
    """A copy of the problem in this order, whose values are all 0."""
    local = local_matrix(operator)
    problem = local.offsets, local.matrix, local.rewards, local.discount
    if isinstance(operator, DistributedOperator):
        return SharedSweeper(
            *problem, order.states, local.kernels, local.tuning, operator.share, order.turn
        )
    return GaussSeidelSweeper(
        *problem, order.states, local.kernels, local.tuning, is_relative=is_relative
    )
