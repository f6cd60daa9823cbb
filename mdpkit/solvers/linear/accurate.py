"""The most accurate solver of a policy's system that is affordable."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import EPSILON, Array, Matrix, csr, max_abs, owners_of, reduce_rows
from mdpkit.solvers.linear.gth import GTHFactors, gth_factorise
from mdpkit.solvers.linear.policy_system import PolicySystem
from mdpkit.solvers.rounding import EXTENDED

_LARGEST_PRODUCT = 25_000_000
"""Factors are not multiplied out for an elimination if that could give more entries."""
_MOST_CORRECTIONS = 6


@dataclass(frozen=True, eq=False)
class RefinedSystem:
    """A slow chain's system, whose solutions are corrected by residuals in extended floats.

    Each correction gains as many digits as the first solution had. Rates that are far apart make a
    chain slow in this way, and an elimination without subtraction would cost far more.
    """

    system: PolicySystem

    @cached_property
    def _moves(self) -> tuple[Matrix, Array]:
        """The matrix without its self-loops, and the diagonal that goes with it."""
        matrix, discount = self.system.policy.matrix, self.system.policy.operator.discount
        is_move = matrix.indices != owners_of(matrix.indptr)
        weights = discount * (matrix.data * is_move).astype(EXTENDED)
        outflows = (1 - discount) + reduce_rows(np.add, weights, matrix.indptr, discount)
        return csr(weights, matrix.indices, matrix.indptr, matrix.shape[1]), outflows

    def solve(self, b: Array, *, transposed: bool = False) -> Array:
        """As `PolicySystem.solve`."""
        moves, diagonal = self._moves
        x, last = self.system.solve(b, transposed=transposed).astype(EXTENDED), np.inf
        for _ in range(_MOST_CORRECTIONS):
            residual = b + (moves.T if transposed else moves) @ x - diagonal * x
            step = self.system.solve(residual.astype(float), transposed=transposed)
            size = max_abs(step)
            if not size < last / 2:
                break
            x, last = x + step, size
            if size <= EPSILON**0.75 * max_abs(x):
                break
        return x.astype(float)


Solver = PolicySystem | RefinedSystem | GTHFactors


def accurate_solver(system: PolicySystem) -> Solver:
    """The system itself, or for a slow chain, the first that will do of the other solvers."""
    if not (system.is_slow and system.policy.has_matrix):
        return system
    if system.can_be_refined:
        return RefinedSystem(system)
    policy = system.policy
    if not policy.is_matrix_compact and policy.operator.n_states**2 > _LARGEST_PRODUCT:
        return system.regularised()
    return gth_factorise(policy) or system.regularised()
