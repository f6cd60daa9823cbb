"""LU factorisations of `I - discount * P`, and what they would cost."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, csr, offsets_of, owners_of, pieces, sum_rows
from mdpkit.base.digraph import breadth_first, strong_components
from mdpkit.base.tuning import Tuning
from mdpkit.solvers.operators.base import PolicyOperator

_MOST_INVERTED = 30
"""Up to this many states, importing the sparse solver would take longer than all the rest."""
_SMALL_COMPONENT = 16
"""If no strongly connected component is larger, the matrix is as good as triangular."""
_BAND_PER_ENTRY = 8
"""A band may take this many times the memory of the matrix."""
_HUB = 50
"""A state with more neighbours than this makes the minimum degree ordering slow to find."""
_SMALL_SUPERNODES = {"relax": 1, "panel_size": 4}
"""SuperLU's defaults pad the factors with zeros, which costs more than its dense blocks gain."""

Factors = Callable[[Array, bool], Array]
"""Solves for a right-hand side: with the matrix, or if the flag is true, with its transpose."""


def factorise(matrix: Matrix, discount: float, tuning: Tuning) -> Factors:
    """Each row of the matrix sums to 1 or is empty. A singular system gives NaN.

    The system is diagonally dominant, so it needs no pivoting. Without any, a huge value never
    mixes its rounding into states that cannot reach it.
    """
    rows = owners_of(matrix.indptr)
    onward = np.where(matrix.indices != rows, discount * matrix.data, 0.0)
    nonterminal = np.diff(matrix.indptr) > 0
    # The diagonal is summed from what leaves the state, since `1 - discount * p` would cancel.
    diagonal = np.where(nonterminal, (1 - discount) + sum_rows(onward, matrix.indptr), 1.0)
    stops = ~nonterminal[matrix.indices]
    distances = matrix.indices - rows
    distances[stops] = 0
    if _is_narrow(distances, matrix, tuning):
        # Steps into terminal states, wherever those stand, go to the right-hand side.
        ends = sparse.coo_array((onward[stops], (rows[stops], matrix.indices[stops])), matrix.shape)
        onward[stops] = 0.0
        return _with_ends(_banded_lu(diagonal, rows, distances, onward), ends)
    try:
        if len(diagonal) <= _MOST_INVERTED:
            dense = np.diag(diagonal)
            np.subtract.at(dense, (rows, matrix.indices), onward)
            return _inverted(dense)
        off_diagonal = csr(onward, matrix.indices, matrix.indptr, len(diagonal))
        return _sparse_lu(sparse.diags_array(diagonal, format="csr") - off_diagonal)
    except (RuntimeError, np.linalg.LinAlgError):
        return lambda b, _: np.full(len(b), np.nan)


def _inverted(system: Array) -> Factors:
    inverse = np.linalg.inv(system.T)
    return lambda b, transposed: inverse @ b if transposed else b @ inverse


def _sparse_lu(system: Matrix) -> Factors:
    from scipy.sparse.linalg import splu

    components = strong_components(system.indices, system.indptr)
    if np.bincount(components).max() > _SMALL_COMPONENT:
        has_hub = (np.diff(system.indptr) + np.diff(system.tocsc().indptr)).max() > _HUB
        ordering = "COLAMD" if has_hub else "MMD_AT_PLUS_A"
        options = {"SymmetricMode": not has_hub}
        factors = splu(system.tocsc(), ordering, 0.0, options=options, **_SMALL_SUPERNODES)
        return lambda b, transposed: factors.solve(b, "T" if transposed else "N")
    # In this order the system is almost triangular, which SuperLU's own ordering would spoil.
    order = np.argsort(-components, kind="stable")
    back = np.argsort(order)
    factors = splu(system[order][:, order].tocsc(), "NATURAL", 0.0, relax=1)
    return lambda b, transposed: factors.solve(b[order], "T" if transposed else "N")[back]


def _banded_lu(diagonal: Array, rows: Array, distances: Array, onward: Array) -> Factors:
    """LAPACK's banded LU, of the transpose. That is dominant by columns, so no rows are swapped."""
    from scipy.linalg import lapack

    above, below = int(distances.max(initial=0)), -int(distances.min(initial=0))
    bands = np.zeros((len(diagonal), 2 * above + below + 1))
    for piece in pieces(len(rows)):
        bands[rows[piece], above + below + distances[piece]] = -onward[piece]
    bands[:, above + below] = diagonal
    factors, swaps, _ = lapack.dgbtrf(bands.T, above, below, overwrite_ab=True)

    def solve(b: Array, transposed: bool) -> Array:
        x: Array = lapack.dgbtrs(factors, above, below, b, swaps, trans=int(not transposed))[0]
        return x

    return solve


def _with_ends(inner: Factors, ends: Matrix) -> Factors:
    """The solver of the whole system, from one that lacks the steps `ends` into terminal states."""

    def solve(b: Array, transposed: bool) -> Array:
        if not transposed:
            return inner(b + ends @ b, False)
        x = inner(b, True)
        return np.asarray(x + ends.T @ x)

    return solve


def is_banded(offsets: Array, matrix: Matrix, nonterminal: Array, tuning: Tuning) -> bool:
    """Whether every row stays close to its own state, unless it stops."""
    n_states = len(nonterminal)
    first_entries = matrix.indptr[offsets]
    # A few short stretches show most matrices that are not, without reading all of them.
    stretches = [(k, min(k + 50, n_states)) for k in range(0, n_states, 1 + n_states // 20)]
    for start, stop in [*stretches, (0, n_states)]:
        heads = matrix.indices[first_entries[start] : first_entries[stop]]
        tails = start + owners_of(first_entries[start : stop + 1])
        if not _is_narrow((heads - tails) * nonterminal[heads], matrix, tuning):
            return False
    return True


def _is_narrow(distances: Array, matrix: Matrix, tuning: Tuning) -> bool:
    """Whether entries at these distances from the diagonal make a band that is worth using."""
    width = int(distances.max(initial=0)) - int(distances.min(initial=0))
    widest = min(tuning.narrow_band, _BAND_PER_ENTRY * matrix.nnz // matrix.shape[0])
    return matrix.shape[0] > tuning.always_factorised and width <= widest


def factorisation_sweeps(policy: PolicyOperator) -> float:
    """Roughly how many sweeps of the policy one factorisation would cost."""
    n_states, tuning = policy.operator.n_states, policy.operator.tuning
    if policy.has_matrix and n_states <= tuning.always_factorised:
        return 0.0
    if not policy.is_matrix_compact:
        return np.inf
    matrix = policy.matrix
    if is_banded(np.arange(n_states + 1), matrix, policy.policy_rows >= 0, tuning):
        return tuning.banded_lu_sweeps
    work = tuning.sparse_lu_sweeps * matrix.nnz + 0.5 * _separator_size(matrix) ** 3
    return float(work) / max(1, policy.n_entries)


def _separator_size(matrix: Matrix) -> float:
    """The widest breadth-first frontier of the largest connected part, which fills in densely."""
    if np.bincount(strong_components(matrix.indices, matrix.indptr)).max() <= _SMALL_COMPONENT:
        return 0.0
    graph = csr(np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr, matrix.shape[1])
    graph = (graph + graph.T).tocsr()
    parts = strong_components(graph.indices, graph.indptr)
    members = parts == np.bincount(parts).argmax()
    degrees = np.diff(graph.indptr)
    # A few hubs, such as a state that all others reset to, cost a row each if they go last.
    is_hub = members & (degrees > 10 * np.sqrt(members.sum()))
    heads = graph.indices[np.repeat(~is_hub, degrees)] if is_hub.any() else graph.indices
    source = np.array([np.argmax(members & ~is_hub)])
    order, parents = breadth_first(heads, offsets_of(degrees * ~is_hub), source)
    positions = np.zeros(len(members) + 1, order.dtype)
    positions[order] = np.arange(len(order), dtype=order.dtype)
    return float((positions[order] - positions[parents[order]]).max() + is_hub.sum())
