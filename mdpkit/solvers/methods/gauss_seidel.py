"""Modified policy iteration by Gauss-Seidel sweeps.

A sweep updates the states in place, one after another, so each sees the new values of those before
it. In a good order, one sweep carries a value across the whole graph. `sweep_order` finds that
order, and `gauss_seidel_rounds` has the sweeps.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.text import quote
from mdpkit.solvers.methods.base import Method, Proposal
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.base import Operator
from mdpkit.solvers.operators.distributed import as_explicit
from mdpkit.solvers.options import Options

_NEAR_ROUNDING = 64
"""A change of up to this many times the rounding of a backup may be only noise."""
_LAST_ROUNDS = 50


@dataclass(frozen=True)
class GaussSeidel(Method):
    """Rounds of one sweep with every action, many with the best one, and an extrapolation."""

    name = "gauss-seidel"

    over_relaxation: float = 0.5
    """How far each update overshoots, from 0 to 1. It is lowered if the sweeps become unstable."""

    def __post_init__(self) -> None:
        if not (isinstance(self.over_relaxation, Real) and 0 <= self.over_relaxation <= 1):
            found = quote(self.over_relaxation)
            raise input_error(f"over_relaxation must be from 0 to 1, not {found}")

    def propose(
        self, operator: Operator, start: Array, options: Options, monitor: Monitor
    ) -> Iterator[Proposal]:
        from mdpkit.solvers.methods.gauss_seidel_rounds import GaussSeidelRounds
        from mdpkit.solvers.methods.sweep_order import sweep_order

        explicit = as_explicit(operator)
        order = sweep_order(explicit, start if options.is_start_close else None)
        sweeps = GaussSeidelRounds(explicit, order, self.over_relaxation)
        sweeps.begin(start, options, monitor)
        rounds_near_rounding = 0
        for done in sweeps.rounds():
            backup = operator.backup(sweeps.sweeper.unload())
            yield Proposal.after(backup)
            # Overshooting keeps the values astir, so they might never look stalled from outside.
            rounds_near_rounding += done.change <= _NEAR_ROUNDING * operator.rounding * backup.size
            if rounds_near_rounding > _LAST_ROUNDS:
                return
