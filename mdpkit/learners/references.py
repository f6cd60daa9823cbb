"""What linear features could achieve in a model: the best fit, and the TD fixed point.

Both weight a state by `μ`, its share of the steps in an episode of the behaviour. With `X` for the
features, `D` for `μ` on a diagonal, `P` for the predicted policy's discounted transitions and `v`
for its values:

    Xᵀ D (X w - v) = 0                the best fit, where Monte Carlo settles
    Zᵀ (I - P) (X w - v) = 0          the fixed point, where TD settles

A row of `Z` is a state's share times its mean trace, so that `Z = (I - λ Pᵀ)⁻¹ D X`. If
episodes are cut, the term `(λ Pᵀ)ᵏ D X` of that sum leaves the last `k` steps out of `D`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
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
_NEGLIGIBLE_CUTS = 1e-8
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

    @property
    def looks_ahead(self) -> bool:
        """Whether a return has more than one reward."""
        return self.trace_decay > 0 or (
            self.return_weights is not None and len(self.return_weights) > 1
        )

    def error_weights(self, discount: float, most: int) -> Array:
        """Return what the TD errors 0, 1, ... steps after a visit count for, before the discount.

        There are at most `most`, and those that would be negligible are left out.
        """
        if self.return_weights is not None:
            # The error `k` steps after a visit counts in each return that is longer than `k`.
            return np.cumsum(self.return_weights[::-1])[::-1][:most]
        fading = max(discount * self.trace_decay, _NEGLIGIBLE_SHARE)
        n_terms = math.log(_NEGLIGIBLE_SHARE, fading) if fading < 1 else most
        return self.trace_decay ** np.arange(min(most, math.ceil(n_terms)))


@dataclass(frozen=True, eq=False)
class _Episodes:
    """The behaviour's episodes. `backwards` is the transpose of its moves."""

    backwards: Matrix
    start: Array
    max_steps: int

    def visits(self) -> tuple[Array | None, float]:
        """Return each state's mean visits, or None if too much work, and the chance of a cut."""
        visits, present = np.zeros(len(self.start)), self.start
        for time in range(self.max_steps):
            visits += present
            previous, present = present, self.backwards @ present
            steps_left = self.max_steps - time - 1
            if steps_left * np.abs(present - previous).sum() <= _NEGLIGIBLE_SHARE * visits.sum():
                visits += steps_left * present
                break
            if time * (self.backwards.nnz + 5 * len(visits)) > _MOST_WORK:
                return None, 0.0
        return visits, float(present.sum())

    def visits_so_far(self) -> Iterator[Array]:
        """Yield the mean visits to each state in the first step, the first two, and so on."""
        visits, present = np.zeros(len(self.start)), self.start
        for _ in range(self.max_steps):
            visits, present = visits + present, self.backwards @ present
            yield visits


def references_for(
    exact: Solution, behaviour: Policy, features: Matrix, target: Target, max_steps: int
) -> References:
    """Work out the references for predicting the `exact` values, from episodes of a behaviour."""
    mdp = exact.mdp
    if mdp.horizon or mdp.timing is not None:
        return _missing("under a horizon" if mdp.horizon else "in continuous time")
    try:
        episodes = _Episodes(_moves_of(behaviour).T.tocsr(), mdp.start * ~mdp.terminal, max_steps)
        visits, cut_share = episodes.visits()
        moves = mdp.discount * _moves_of(exact.policy)
    except LimitError:
        visits = None
    if visits is None:
        return _missing("for a model this large")
    shares = visits / (visits.sum() or 1.0)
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
    if cut_share > _NEGLIGIBLE_CUTS and target.looks_ahead:
        per_step = features / visits.sum()
        traces = _traces_until_cut(per_step, moves, target, mdp.discount, episodes)
    else:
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


def _orthonormal_basis(gram: Array) -> Array:
    """Return columns of weights whose values are orthonormal under `μ`, and span all others."""
    sizes = np.sqrt(np.diag(gram))
    scales = np.divide(1.0, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    eigenvalues, vectors = np.linalg.eigh(scales * gram * scales[:, np.newaxis])
    is_kept = eigenvalues > _NEGLIGIBLE_EIGENVALUE * eigenvalues.max()
    return np.asarray(scales[:, np.newaxis] * vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))


def _mean_traces(weighted: Matrix, moves: Matrix, target: Target) -> Matrix | Array | None:
    """Return `Z`, given `D X`, or None if it would be too large."""
    if not target.looks_ahead:
        return weighted
    n_terms = 1 if target.return_weights is None else len(target.return_weights)
    if _is_too_much(weighted, moves, n_terms):
        return None
    term = weighted.toarray()
    if target.return_weights is None:
        return _geometric_sum(target.trace_decay * moves.T, term)
    traces = np.zeros_like(term)
    for weight in target.error_weights(1.0, n_terms):
        traces += weight * term
        term = moves.T @ term
    return traces


def _traces_until_cut(
    features: Matrix, moves: Matrix, target: Target, discount: float, episodes: _Episodes
) -> Array | None:
    """Return `Z` for episodes that may be cut, or None if it would be too large.

    The features are divided by the mean length of an episode. The sum is by Horner's rule.
    """
    weights = target.error_weights(discount, episodes.max_steps)
    work_of_step = episodes.backwards.nnz + 5 * len(episodes.start) + 10**4
    if (
        _is_too_much(features, moves, len(weights))
        or episodes.max_steps * work_of_step > _MOST_WORK
    ):
        return None
    dense, traces, backwards = features.toarray(), np.zeros(features.shape), moves.T.tocsr()
    last_visits = islice(episodes.visits_so_far(), episodes.max_steps - len(weights), None)
    for weight, visits in zip(weights[::-1], last_visits, strict=True):
        traces = backwards @ traces
        traces += (weight * visits)[:, np.newaxis] * dense
    return traces


def _is_too_much(features: Matrix, moves: Matrix, n_terms: int) -> bool:
    """Return whether a sum of this many dense terms would take too much room or work."""
    n_states, n_features = features.shape
    work = n_terms * ((moves.nnz + 5 * n_states) * n_features + 10**5)
    return bool(n_states * n_features > _MOST_DENSE_NUMBERS or work > _MOST_WORK)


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
