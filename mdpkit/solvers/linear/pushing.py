"""The visits of a process that soon stops, by pushing its probability along until none is left.

This is the transpose of Gauss-Seidel sweeps. In order of distance from the start, one sweep carries
most of the probability a long way, as along a path to a goal, where BiCGSTAB is at its worst.
"""

import numpy as np

from mdpkit.base.arrays import EPSILON, Array
from mdpkit.base.digraph import breadth_first
from mdpkit.solvers.kernels.gauss_seidel import GaussSeidelSweeper
from mdpkit.solvers.linear.lu import is_banded
from mdpkit.solvers.operators.base import PolicyOperator
from mdpkit.solvers.operators.sparse import MatrixOperator

_LEFT_OVER = EPSILON / 1_000


def pushed_visits(policy: PolicyOperator, start: Array) -> Array | None:
    """The solution of `x = start + discount * P' x`, or None where another way is quicker."""
    operator, has_row = policy.operator, policy.policy_rows >= 0
    kernels, tuning = operator.kernels, operator.tuning
    if not (isinstance(operator, MatrixOperator) and kernels.is_compiled) or has_row.all():
        return None
    matrix = policy.matrix
    if is_banded(np.arange(len(start) + 1), matrix, has_row, tuning):
        return None
    reached, _ = breadth_first(matrix.indices, matrix.indptr, np.flatnonzero(start))
    order = np.append(np.setdiff1d(np.arange(len(start)), reached, True), reached[::-1])
    # With a row for every state, a terminal one's is empty, and so swallows what comes to it.
    offsets, rewards = np.arange(len(start) + 1), np.zeros(len(start))
    sweeper = GaussSeidelSweeper(
        offsets, matrix, rewards, operator.discount, order, kernels, tuning, is_relative=True
    )
    sweeper.improve()
    flows, visits = start[order].astype(float), sweeper.values
    for _ in range(tuning.most_pushes):
        visits += sweeper.push(flows)
        if flows.sum() <= _LEFT_OVER:
            return sweeper.unload()
        if kernels.is_out_of_time():
            break
    return None
