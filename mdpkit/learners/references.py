"""What linear features could achieve in a model: the best fit, and the TD fixed point.

Both weight a state by `μ`, its share of the steps in an episode of the behaviour. With `X` for the
features, `D` for `μ` on a diagonal, `P` for the predicted policy's discounted transitions and `v`
for its values:

    Xᵀ D (X w - v) = 0                the best fit, where Monte Carlo settles
    Zᵀ (I - P) (X w - v) = 0          the fixed point, where TD settles

A row of `Z` is a state's share times its mean trace, so that `Z = (I - λ Pᵀ)⁻¹ D X`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, csr
from mdpkit.base.errors import LimitError
from mdpkit.model.policy import Policy
from mdpkit.solvers.solution import Solution

_MOST_FEATURES = 2_000
_MOST_FEATURES_FOR_STABILITY = 500
_MOST_DENSE_NUMBERS = 30_000_000
_MOST_WORK = 10**10
_NEGLIGIBLE_SHARE = 1e-11
_NEGLIGIBLE_EIGENVALUE = 1e-14


@dataclass(frozen=True, eq=False)
class Reference:
    """Values that the features can express, to set a learner's beside.

    Attributes:
        weights: A weight for each feature. Where several give these values, it is one of them.
        values: Each state's value.
        error: The root of the mean square error, weighted by how often each state is visited.
    """

    weights: Array
    values: Array
    error: float


@dataclass(frozen=True, eq=False)
class References:
    """All that is known exactly about predicting with some features. What is not known is None."""

    shares: Array | None = None
    """Each state's `μ`."""
    best_fit: Reference | None = None
    fixed_point: Reference | None = None
    is_unstable: bool = False
    """Whether semi-gradient TD, with small equal step sizes, moves away from the fixed point."""
    why_missing: str | None = None


@dataclass(frozen=True, eq=False)
class Target:
    """How far a TD method looks ahead: by a λ-return, or by a mean of n-step returns."""

    trace_decay: float = 0.0
    return_weights: Array | None = None


def references_for(
    exact: Solution, behaviour: Policy, features: Matrix, target: Target, max_steps: int
) -> References:
    """Work out the references for predicting the `exact` values, from episodes of a behaviour."""
    mdp = exact.mdp
    if mdp.horizon or mdp.timing is not None:
        return _missing("under a horizon" if mdp.horizon else "in continuous time")
    try:
        shares = _visit_shares(_moves_of(behaviour), mdp.start * ~mdp.terminal, max_steps)
        moves = mdp.discount * _moves_of(exact.policy)
    except LimitError:
        shares = None
    if shares is None:
        return _missing("for a model this large")
    if not shares.any() or not np.isfinite(exact.values[shares > 0]).all():
        return _missing("unless some states are visited, and all those have finite values")
    if features.shape[1] > _MOST_FEATURES:
        return _missing(f"for over {_MOST_FEATURES:,} features", shares)

    values = np.where(np.isfinite(exact.values), exact.values, 0.0)
    weighted = sparse.diags_array(shares) @ features
    basis = _orthonormal_basis((weighted.T @ features).toarray())

    def reference(coordinates: Array) -> Reference:
        weights = basis @ coordinates
        fitted = np.where(mdp.terminal, exact.values, features @ weights)
        return Reference(weights, fitted, float(weighted_errors(fitted, exact.values, shares)))

    best_fit = reference(basis.T @ (weighted.T @ values))
    traces = _mean_traces(weighted, moves, target)
    if traces is None:
        return References(shares, best_fit, why_missing="the TD fixed point is too much work here")
    a_matrix = _dense(traces.T @ (features - moves @ features))
    b_vector = traces.T @ (values - moves @ values)
    solved = np.linalg.lstsq(basis.T @ a_matrix @ basis, basis.T @ b_vector, rcond=None)[0]
    return References(shares, best_fit, reference(solved), _has_unstable_direction(a_matrix))


def weighted_errors(values: Array, exact: Array, shares: Array) -> Array:
    """Return the textbook's `√VE` of some values, or of each of several rows of them."""
    visited = np.flatnonzero(shares)
    with np.errstate(over="ignore"):
        return np.asarray(np.sqrt((values[..., visited] - exact[visited]) ** 2 @ shares[visited]))


def _missing(when: str, shares: Array | None = None) -> References:
    reason = f"the best fit and the TD fixed point are not worked out {when}"
    return References(shares, why_missing=reason)


def _moves_of(policy: Policy) -> Matrix:
    """Return the probability of moving from each state to each that is not terminal."""
    mdp = policy.mdp
    choices = csr(
        policy.weights_at().copy(), np.arange(mdp.n_pairs), mdp.state_offsets.copy(), mdp.n_pairs
    )
    choices.eliminate_zeros()
    return choices @ mdp.transitions @ sparse.diags_array(1.0 * ~mdp.terminal)


def _visit_shares(moves: Matrix, start: Array, max_steps: int) -> Array | None:
    """Return each state's share of an episode's steps, or None if that is too much work."""
    backwards = moves.T.tocsr()
    visits, present = np.zeros(len(start)), start
    for time in range(max_steps):
        visits += present
        following = backwards @ present
        steps_left = max_steps - time - 1
        if steps_left * np.abs(following - present).sum() <= _NEGLIGIBLE_SHARE * visits.sum():
            visits += steps_left * following
            break
        if time * (moves.nnz + 5 * len(start)) > _MOST_WORK:
            return None
        present = following
    return visits / (visits.sum() or 1.0)


def _orthonormal_basis(gram: Array) -> Array:
    """Return columns of weights whose values are orthonormal under `μ`, and span all others."""
    sizes = np.sqrt(np.diag(gram))
    scales = np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    eigenvalues, vectors = np.linalg.eigh(scales * gram * scales[:, np.newaxis])
    is_kept = eigenvalues > _NEGLIGIBLE_EIGENVALUE * eigenvalues.max()
    return np.asarray(scales[:, np.newaxis] * vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))


def _mean_traces(weighted: Matrix, moves: Matrix, target: Target) -> Matrix | Array | None:
    """Return `Z`, given `D X`, or None if it would be too large."""
    n_terms = 1 if target.return_weights is None else len(target.return_weights)
    if target.trace_decay == 0 and n_terms == 1:
        return weighted
    n_states, n_features = weighted.shape
    if n_states * n_features > _MOST_DENSE_NUMBERS or n_terms * n_features * moves.nnz > _MOST_WORK:
        return None
    term = weighted.toarray()
    if target.return_weights is None:
        return _geometric_sum(target.trace_decay * moves.T, term)
    # The error `k` steps after a visit counts in each return that is longer than `k`.
    traces = np.zeros_like(term)
    for share_of_longer in np.cumsum(target.return_weights[::-1])[::-1]:
        traces += share_of_longer * term
        term = moves.T @ term
    return traces


def _geometric_sum(matrix: Matrix, first: Array) -> Array | None:
    """Return `first + matrix first + matrix² first + ...`, or None if that is too much work."""
    total, term = first.copy(), first
    negligible = _NEGLIGIBLE_SHARE * np.abs(first).sum(axis=0)
    work_of_term = (matrix.nnz + 5 * len(first)) * first.shape[1] + 10**5
    for _ in range(_MOST_WORK // work_of_term):
        term = matrix @ term
        total += term
        if (np.abs(term).sum(axis=0) <= negligible).all():
            return total
    return None


def _has_unstable_direction(a_matrix: Array) -> bool:
    if len(a_matrix) > _MOST_FEATURES_FOR_STABILITY:
        return False
    return bool(np.linalg.eigvals(a_matrix).real.min() < -1e-7 * np.abs(a_matrix).max())


def _dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
