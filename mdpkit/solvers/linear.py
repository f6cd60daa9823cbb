"""A policy's exact values: the solution of `(I - discount * P) V = R`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mdpkit.arrays import Array, Matrix, csr, offsets_of, owners_of, peak, reduce_rows
from mdpkit.model.graph import breadth_first, csgraph
from mdpkit.model.product import largest_row_sizes
from mdpkit.solvers.bellman import PolicyOperator

ALWAYS_FACTORISED = 300
"""Up to this many states, even complete fill-in is cheap."""
_NARROW_BAND = 48
_KRYLOV_SWEEPS = 2_000
"""About what a Krylov solve costs, in sweeps, when the discount does not say that it costs less."""


def _linalg() -> Any:
    from scipy.sparse import linalg

    return linalg


def policy_values(policy: PolicyOperator, guess: Array, *, must_factorise: bool = False) -> Array:
    """By sparse factorisation, or by BiCGSTAB to rounding where the factors would fill in too much."""
    if not must_factorise and factorisation_sweeps(policy) > _KRYLOV_SWEEPS:
        return krylov(policy, guess, 0.0)
    return factorised(policy.matrix, policy.bellman.discount)(policy.rewards)


def factorised(matrix: Matrix, discount: float) -> Callable[[Array], Array]:
    """A solver for `(I - discount * matrix) x = b`, where each row of the matrix sums to 1 or is empty.

    The system is diagonally dominant, so it needs no pivoting. Without any, a huge value never mixes its
    rounding into states that cannot reach it.
    """
    rows = owners_of(matrix.indptr)
    onward = np.where(matrix.indices != rows, discount * matrix.data, 0.0)
    # Summed from what leaves the state, since `1 - discount * p` would cancel.
    diagonal = (1 - discount) + reduce_rows(np.add, onward, matrix.indptr, discount)
    distances = matrix.indices - rows
    above, below = int(distances.max(initial=0)), -int(distances.min(initial=0))
    if _is_narrow(above + below, matrix):
        return _banded(diagonal, rows, distances, onward, above, below)
    system = sparse.diags_array(diagonal, format="csr") - csr(onward, matrix.indices, matrix.indptr, len(diagonal))
    solve: Callable[[Array], Array] = _linalg().splu(system.tocsc(), diag_pivot_thresh=0.0).solve
    return solve


def _is_narrow(bandwidth: int, matrix: Matrix) -> bool:
    return matrix.shape[0] > ALWAYS_FACTORISED and bandwidth <= min(_NARROW_BAND, 8 * matrix.nnz // matrix.shape[0])


def _banded(
    diagonal: Array, rows: Array, distances: Array, onward: Array, above: int, below: int
) -> Callable[[Array], Array]:
    """LAPACK's banded LU, of the transpose: that is dominant by columns, so it swaps no rows."""
    from scipy.linalg import lapack

    bands = np.zeros((len(diagonal), 2 * above + below + 1))
    bands[rows, above + below + distances] = -onward
    bands[:, above + below] = diagonal
    factors, swaps, _ = lapack.dgbtrf(bands.T, above, below, overwrite_ab=True)
    return lambda b: lapack.dgbtrs(factors, above, below, b, swaps, trans=1)[0]


def factorisation_sweeps(policy: PolicyOperator) -> float:
    """Roughly how many sweeps of the policy one factorisation would cost."""
    n_states = len(policy.rewards)
    if n_states <= ALWAYS_FACTORISED:
        return 0.0
    factors = (policy.rows, *policy.bellman.factors[1:])
    entries: int = max(1, sum(factor.nnz for factor in factors))
    if len(factors) > 1 and largest_row_sizes(factors).sum() > 20 * entries:
        return np.inf
    matrix = policy.matrix
    distances = matrix.indices - owners_of(matrix.indptr)
    if _is_narrow(int(distances.max(initial=0)) - int(distances.min(initial=0)), matrix):
        return 30.0
    return float(200.0 * matrix.nnz + 0.5 * _separator(matrix) ** 3) / entries


def _separator(matrix: Matrix) -> float:
    """The widest breadth-first frontier of the largest strongly connected part, which elimination makes dense."""
    _, parts = csgraph().connected_components(matrix, connection="strong")
    members = np.flatnonzero(parts == np.bincount(parts).argmax())
    graph = matrix[members][:, members]
    graph = (graph + graph.T).tocsr()
    # A few hubs, such as a state that all others reset to, cost one row each if they are eliminated last.
    is_hub = np.diff(graph.indptr) > 10 * np.sqrt(len(members))
    counts = np.where(is_hub, 0, np.diff(graph.indptr))
    heads = graph.indices[np.repeat(~is_hub, np.diff(graph.indptr))]
    order, parents = breadth_first(heads, offsets_of(counts), np.array([np.argmin(is_hub)]))
    positions = np.zeros(len(members) + 1, np.int64)
    positions[order] = np.arange(len(order))
    return float((positions[order] - positions[parents[order]]).max() + is_hub.sum())


def krylov(policy: PolicyOperator, guess: Array, reduction: float) -> Array:
    """Values whose residual is `reduction` times that of the guess, or as small as restarting can make it."""
    n_states = len(guess)
    system = _linalg().LinearOperator((n_states, n_states), lambda x: x - policy.discounted(x), dtype=float)
    values, residual = guess, policy.sweep(guess) - guess
    target = max(reduction * peak(residual), policy.bellman.rounding * peak(guess) / 4)
    while (size := peak(residual)) > target:
        step, _ = _linalg().bicgstab(
            system, residual / size, rtol=max(1e-8, target / size / 10), maxiter=_KRYLOV_SWEEPS
        )
        trial = np.where(policy.bellman.live, values + size * step, values)
        trial_residual = policy.sweep(trial) - trial
        if not peak(trial_residual) < size / 2:
            return _after_breakdown(policy, values, reduction)
        values, residual = trial, trial_residual
    return values


def _after_breakdown(policy: PolicyOperator, values: Array, reduction: float) -> Array:
    """BiCGSTAB can fail where plain sweeps cannot, such as on long paths with little mixing."""
    swept = policy.sweep(values)
    size = peak(swept - values)
    for _ in range(_KRYLOV_SWEEPS):
        if peak(swept - values) <= max(reduction * size, 4 * policy.bellman.rounding * peak(swept)):
            break
        values, swept = swept, policy.sweep(swept)
    return swept
