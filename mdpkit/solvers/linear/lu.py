"""LU factorisations of `I - discount * P`, and what they would cost."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import (
    Array,
    Matrix,
    csr,
    offsets_of,
    owners_of,
    pieces,
    row_pieces,
    sum_rows,
)
from mdpkit.base.digraph import breadth_first, strong_components
from mdpkit.base.tuning import Tuning
from mdpkit.solvers.operators.base import PolicyOperator

_MOST_INVERTED = 30
"""Up to this many states, importing the sparse solver would take longer than all the rest."""
_SMALL_COMPONENT = 16
"""If no strongly connected component is larger, the matrix is as good as triangular."""
_BAND_PER_ENTRY = 8
"""A band may take this many times the memory of the matrix."""
_HUB = 10
"""A state with this many times the usual neighbours makes the minimum degree ordering slow."""
_SUPERLU = {"diag_pivot_thresh": 0.0, "relax": 1, "panel_size": 4}
"""Its default supernodes pad the factors with zeros, which costs more than dense blocks gain."""
_AS_IF_SYMMETRIC = {"options": {"SymmetricMode": True}}
_MINIMUM_DEGREE = {"permc_spec": "MMD_AT_PLUS_A", **_AS_IF_SYMMETRIC, **_SUPERLU}

Factors = Callable[[Array, bool], Array]
"""Solves for a right-hand side: with the matrix, or if the flag is true, with its transpose."""


class _Band(NamedTuple):
    """How far a matrix's entries reach from the diagonal."""

    above: int
    below: int


def factorise(matrix: Matrix, discount: float, tuning: Tuning) -> Factors:
    """Each row of the matrix sums to 1 or is empty. A singular system gives NaN.

    The system is diagonally dominant, so it needs no pivoting. Without any, a huge value never
    mixes its rounding into states that cannot reach it.
    """
    nonterminal = np.diff(matrix.indptr) > 0
    band = _band(np.arange(len(nonterminal) + 1), matrix, nonterminal, tuning)
    if band is not None:
        return _banded_lu(matrix, discount, nonterminal, band)
    rows, onward, diagonal = _system_rows(matrix.indptr, matrix.indices, matrix.data, 0, discount)
    try:
        if len(diagonal) <= _MOST_INVERTED:
            dense = np.diag(diagonal)
            np.subtract.at(dense, (rows, matrix.indices), onward)
            return _inverted(dense)
        off_diagonal = csr(onward, matrix.indices, matrix.indptr, len(diagonal))
        return _sparse_lu(sparse.diags_array(diagonal, format="csr") - off_diagonal)
    except (RuntimeError, np.linalg.LinAlgError):
        return lambda b, _: np.full(len(b), np.nan)


def _system_rows(
    indptr: Array, heads: Array, probabilities: Array, first_row: int, discount: float
) -> tuple[Array, Array, Array]:
    """Of consecutive rows: each entry's row and its weight off the diagonal; and the diagonal."""
    rows = first_row + owners_of(indptr)
    onward = np.where(heads != rows, discount * probabilities, 0.0)
    # The diagonal is summed from what leaves the state, since `1 - discount * p` would cancel.
    diagonal = np.where(np.diff(indptr) > 0, (1 - discount) + sum_rows(onward, indptr), 1.0)
    return rows, onward, diagonal


def _inverted(system: Array) -> Factors:
    inverse = np.linalg.inv(system.T)
    return lambda b, transposed: inverse @ b if transposed else b @ inverse


def _sparse_lu(system: Matrix) -> Factors:
    from scipy.sparse.linalg import splu

    components = strong_components(system.indices, system.indptr)
    if np.bincount(components).max() <= _SMALL_COMPONENT:
        # In this order the system is almost triangular, which SuperLU's own ordering would spoil.
        return _lu_in_order(system, np.argsort(-components, kind="stable"))
    by_column = system.tocsc()
    degrees = np.diff(system.indptr) + np.diff(by_column.indptr)
    is_hub = degrees > _HUB * np.median(degrees)
    if is_hub.any():
        return _lu_in_order(system, _with_hubs_last(system, is_hub), **_AS_IF_SYMMETRIC)
    factors = splu(by_column, **_MINIMUM_DEGREE)
    return lambda b, transposed: factors.solve(b, "T" if transposed else "N")


def _with_hubs_last(system: Matrix, is_hub: Array) -> Array:
    """The minimum degree ordering of the other states, and then the hubs."""
    from scipy.sparse.linalg import spilu

    others = np.flatnonzero(~is_hub)
    # scipy gives an ordering only with factors. These keep next to nothing, and so cost little.
    rough = spilu(system[others][:, others].tocsc(), drop_tol=1, fill_factor=1, **_MINIMUM_DEGREE)
    return np.append(others[np.argsort(rough.perm_c)], np.flatnonzero(is_hub))


def _lu_in_order(system: Matrix, order: Array, **options: Any) -> Factors:
    from scipy.sparse.linalg import splu

    factors = splu(system[order][:, order].tocsc(), "NATURAL", **_SUPERLU, **options)
    back = np.argsort(order)
    return lambda b, transposed: factors.solve(b[order], "T" if transposed else "N")[back]


def _banded_lu(matrix: Matrix, discount: float, nonterminal: Array, band: _Band) -> Factors:
    """LAPACK's banded LU, of the transpose. That is dominant by columns, so no rows are swapped."""
    from scipy.linalg import lapack

    above, below = band
    bands = np.zeros((len(nonterminal), 2 * above + below + 1))
    # Steps into terminal states, wherever those stand, go to the right-hand side.
    endings = []
    for states, entries, indptr in row_pieces(matrix.indptr):
        heads = matrix.indices[entries]
        rows, onward, diagonal = _system_rows(
            indptr, heads, matrix.data[entries], states.start, discount
        )
        stops = ~nonterminal[heads]
        endings.append((onward[stops], rows[stops], heads[stops]))
        bands[rows, above + below + np.where(stops, 0, heads - rows)] = -onward
        bands[states, above + below] = diagonal
    weights, rows, heads = map(np.concatenate, zip(*endings, strict=True))
    ends = sparse.coo_array((weights, (rows, heads)), matrix.shape)
    factors, swaps, _ = lapack.dgbtrf(bands.T, above, below, overwrite_ab=True)

    def solve(b: Array, transposed: bool) -> Array:
        x: Array
        if transposed:
            x = lapack.dgbtrs(factors, above, below, b, swaps)[0]
            x += ends.T @ x
        else:
            x = ends @ b
            x += b
            x = lapack.dgbtrs(factors, above, below, x, swaps, trans=1, overwrite_b=True)[0]
        return x

    return solve


def is_banded(offsets: Array, matrix: Matrix, nonterminal: Array, tuning: Tuning) -> bool:
    """Whether every row stays close to its own state, unless it stops."""
    return _band(offsets, matrix, nonterminal, tuning) is not None


def _band(offsets: Array, matrix: Matrix, nonterminal: Array, tuning: Tuning) -> _Band | None:
    """The band of the entries that do not stop, or None if it is not worth using."""
    if matrix.shape[0] <= tuning.always_factorised:
        return None
    widest = min(tuning.narrow_band, _BAND_PER_ENTRY * matrix.nnz // matrix.shape[0])
    n_states, above, below = len(nonterminal), 0, 0
    # A few short stretches show most matrices that have none, without reading all of them.
    stretches = [slice(k, k + 50) for k in range(0, n_states, 1 + n_states // 20)]
    for states in [*stretches, *pieces(n_states)]:
        first_entries = matrix.indptr[offsets[states.start : states.stop + 1]]
        heads = matrix.indices[first_entries[0] : first_entries[-1]]
        distances = (heads - states.start - owners_of(first_entries)) * nonterminal[heads]
        above = max(above, int(distances.max(initial=0)))
        below = max(below, -int(distances.min(initial=0)))
        if above + below > widest:
            return None
    return _Band(above, below)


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
