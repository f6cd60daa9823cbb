"""Gaussian elimination without subtraction (Grassmann, Taksar and Heyman, 1985).

A plain LU computes a pivot as `1 - p`, which loses every digit on a chain that takes 1e16 steps to
stop. GTH adds up what leaves the state instead. Since nothing is ever subtracted, each result has
a small relative error however slow the chain is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, csr, owners_of, reduce_rows, row_sums
from mdpkit.solvers.operators.base import PolicyOperator
from mdpkit.solvers.rounding import EXTENDED, gth_input_error, gth_round_error, inflated

_TINY = np.sqrt(np.finfo(EXTENDED).tiny)
"""A product of two numbers above this cannot underflow."""
_MOST_WORK = 200_000_000
"""The multiplications after which the fill-in is taken to be too much."""
_LARGEST_ERROR = 0.01
"""Up to this, the errors of the rounds compound to at most 1.01 times their sum."""


@dataclass(frozen=True, eq=False)
class _Round:
    """Some states, none of which leads to another, are eliminated at once."""

    eliminated: Array
    kept: Array
    outflows: Array
    """The pivots: the probability that each eliminated state is left."""
    onward: Matrix
    """From the eliminated states to the kept ones, divided by the outflows."""
    inward: Matrix
    """From the kept states to the eliminated ones."""


@dataclass(frozen=True)
class GTHFactors:
    """A solver for `(I - discount * P) x = b`."""

    rounds: tuple[_Round, ...]
    relative_error: float
    """Where `b >= 0`, each item of a solution is within this share of itself."""

    def solve(self, b: Array, *, transposed: bool = False) -> Array:
        """The solution, by forward elimination and back substitution."""
        rest = b.astype(EXTENDED)
        set_aside = []
        for step in self.rounds:
            own = rest[step.eliminated]
            set_aside.append(own)
            passed_on = step.onward.T @ own if transposed else step.inward @ (own / step.outflows)
            rest = rest[step.kept] + passed_on
        for step, own in zip(reversed(self.rounds), reversed(set_aside), strict=True):
            whole = np.empty(len(step.eliminated) + len(step.kept), EXTENDED)
            whole[step.kept] = rest
            if transposed:
                whole[step.eliminated] = (own + step.inward.T @ rest) / step.outflows
            else:
                whole[step.eliminated] = own / step.outflows + step.onward @ rest
            rest = whole
        return rest.astype(float)


def gth_factorise(policy: PolicyOperator, roundings: int = 0) -> GTHFactors | None:
    """Eliminate every state. None if the work or the time runs out, or a probability underflows.

    Each row of the matrix sums to 1 or is empty, and its entries have been rounded `roundings`
    times. A solution is a ratio of sums of products with at most one factor from each row (the
    matrix-forest theorem). So a relative change in one row changes it by at most twice as much.
    """
    matrix, discount, kernels = policy.matrix, policy.operator.discount, policy.operator.kernels
    lengths = np.diff(matrix.indptr)
    arrays = matrix.data.astype(EXTENDED), matrix.indices.copy(), matrix.indptr.copy()
    flows = csr(*arrays, matrix.shape[1])
    # What leaves each state for good: the discount's share of a row, or all of a terminal state.
    leaks = np.where(lengths > 0, (1 - EXTENDED(discount)) * row_sums(flows), EXTENDED(1))
    flows.data *= discount
    error = gth_input_error(lengths, roundings)
    rounds, work = [], 0
    shuffle = np.random.default_rng(0)
    while len(leaks):
        if kernels.is_out_of_time():
            return None
        flows.data[flows.indices == owners_of(flows.indptr)] = 0
        flows.eliminate_zeros()
        goes = _independent_states(flows, shuffle.random(len(leaks)))
        eliminated, kept = np.flatnonzero(goes), np.flatnonzero(~goes)
        leaving, staying = flows[eliminated], flows[kept]
        outflows = leaks[eliminated] + row_sums(leaving)
        onward, inward = leaving[:, kept], staying[:, eliminated]
        n_onward, n_inward = np.diff(onward.indptr), np.diff(inward.indptr)
        work += flows.nnz + int(n_onward[inward.indices].sum())
        if work > _MOST_WORK or not outflows.min() > 0 or _smallest(flows.data, leaks) < _TINY:
            return None
        onward.data /= np.repeat(outflows, n_onward)
        flows = staying[:, kept] + inward @ onward
        leaks = leaks[kept] + inward @ (leaks[eliminated] / outflows)
        error += gth_round_error(
            rows_changed=int((n_inward > 0).sum()),
            longest_sum=int(n_onward.max(initial=0)) + int(n_inward.max(initial=0)),
            states_eliminated=len(eliminated),
            entries=onward.nnz + inward.nnz,
        )
        rounds.append(_Round(eliminated, kept, outflows, onward, inward))
    if not error < _LARGEST_ERROR:
        return None
    # Once for compounding, and once for measuring against the computed solution, not the true one.
    return GTHFactors(tuple(rounds), inflated(inflated(error)))


def _smallest(*arrays: Array) -> Any:
    """The smallest positive item."""
    return min(np.min(array, where=array > 0, initial=1) for array in arrays)


def _independent_states(flows: Matrix, tiebreak: Array) -> Array:
    """Whether each state would cause less fill-in than any of its neighbours (Markowitz's rule)."""
    incoming = np.bincount(flows.indices, minlength=len(tiebreak)).astype(float)
    fill = np.diff(flows.indptr) * incoming
    ranks = np.empty(len(fill), np.int64)
    ranks[np.lexsort((tiebreak, np.floor(np.log2(fill + 1))))] = np.arange(len(fill))
    after, before = (
        reduce_rows(np.minimum, ranks[edges.indices], edges.indptr, len(ranks))
        for edges in (flows, sparse.csc_array(flows))
    )
    return np.less(ranks, np.minimum(after, before))
