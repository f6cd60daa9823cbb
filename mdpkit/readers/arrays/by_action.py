"""Models from a transition matrix for each action, as in pymdptoolbox."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, owners_of, reduce_rows, row_sums
from mdpkit.base.blocks import written_out
from mdpkit.base.errors import input_error
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.model.build import Draft, build
from mdpkit.model.criterion import Objective, checked_criterion
from mdpkit.model.hidden.pomdp import Model
from mdpkit.model.labels import in_order, is_pandas, names_along
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.probability import without_noise
from mdpkit.model.states import Name
from mdpkit.readers.arrays.keywords import checked_names
from mdpkit.readers.arrays.numeric import CleanMatrix, as_float64, clean_matrix
from mdpkit.readers.arrays.observations import with_observations
from mdpkit.readers.arrays.pairs import draft_of_pairs


def from_arrays(
    P: Any,
    R: Any,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    states: Sequence[Name] | None = None,
    actions: Sequence[Name] | None = None,
    initial: Any = None,
    terminal: Any = None,
    objective: Objective = "reward",
    observations: Any = None,
    observation_names: Sequence[Name] | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Model:
    """Make a model from a transition matrix for each action, and an array of rewards.

    pandas frames and series are matched by their labels, which become the names if none are given.
    A sparse matrix is never made dense, and the arguments are never changed.

    Args:
        P: Dense or sparse matrices, in which `P[a][s, s']` is the probability that the action `a`
            leads from `s` to `s'`. A masked item is 0.
        R: The rewards or costs, as `R[s]`, `R[s, a]` or `R[a][s, s']`. A reward of -inf, a cost of
            inf, or a masked item of `R[s, a]` marks an action that the state lacks.
        discount: The discount, from 0 to 1. At 1, with no horizon, the total is optimised.
        horizon: The number of decisions. It may go with a discount.
        average: Whether to optimise the long-run average per step, in place of those two.
        states: The states' names. By default they are a frame's labels, or the numbers from 0.
        actions: The actions' names, with the same default.
        initial: The first state, a dict from states to probabilities, or a vector of those.
        terminal: The states in which the process stops, as a list or a mask. Their rows must be
            empty, or self-loops with no reward.
        objective: "reward" to maximise `R`, or "cost" to minimise it.
        observations: Dense or sparse matrices, in which `observations[a][s', o]` is the probability
            of observing `o` when the action `a` leads to `s'`. One matrix serves for all actions.
        observation_names: The observations' names, with the same default as the states' names.
        limits: The sizes past which the input is refused.

    Returns:
        The model, which is a `POMDP` if it has observations, and otherwise an `MDP`.

    Raises:
        SpecError: If no criterion is given, the shapes or labels disagree, a row is not a
            distribution, or a state has no action and is not terminal.
        LimitError: If the model is larger than `limits` allows.
    """
    draft = draft_of_arrays(
        P,
        R,
        discount=discount,
        horizon=horizon,
        average=average,
        states=states,
        actions=actions,
        initial=initial,
        terminal=terminal,
        objective=objective,
        limits=limits,
    )
    return with_observations(build(draft), observations, observation_names)


def draft_of_arrays(
    P: Any,
    R: Any,
    *,
    discount: float | None,
    horizon: int | None,
    average: bool,
    limits: Limits,
    states: Sequence[Name] | None = None,
    actions: Sequence[Name] | None = None,
    objective: Objective = "reward",
    initial: Any = None,
    terminal: Any = None,
) -> Draft:
    """Check the arguments of `from_arrays`, and return the draft of their model."""
    if states is None:
        states = _state_labels(P, R)
    if actions is None:
        actions = names_along(R, 1)
    matrices, precision = _matrix_per_action(P, "P", limits, states, holds_probabilities=True)
    _check_square(matrices)
    n_states = matrices[0].shape[0]
    n_actions = len(matrices)

    R = in_order(
        R,
        "R",
        range(n_states) if states is None else states,
        range(n_actions) if actions is None else actions,
    )
    missing_mark = np.inf if objective == "cost" else -np.inf
    if _is_by_outcome(R, n_states, n_actions):
        outcome_payoffs, _ = _matrix_per_action(R, "R", limits, states, holds_probabilities=False)
        payoffs = _mean_payoff_table(matrices, outcome_payoffs)
    else:
        outcome_payoffs = None
        payoffs = _payoff_table(R, n_states, n_actions, missing_mark)

    pair_states, pair_actions = np.nonzero(payoffs != missing_mark)
    rows = sparse.vstack(matrices, format="csr")[pair_actions * n_states + pair_states]
    action_names = checked_names(actions, n_actions, "actions")
    draft = draft_of_pairs(
        pair_states,
        pair_actions,
        CleanMatrix(rows, precision),
        payoffs[pair_states, pair_actions],
        checked_criterion(discount, horizon, average),
        states=states,
        actions=action_names,
        initial=initial,
        terminal=terminal,
        objective=objective,
        limits=limits,
    )
    if outcome_payoffs is None or not len(draft.payoffs):
        return draft
    return replace(draft, make_outcomes=_outcomes(draft, outcome_payoffs))


def _has_items(given: Any) -> bool:
    """Whether this is a sequence or an array, and is not empty."""
    is_array = isinstance(given, np.ndarray) and given.ndim > 0
    return (is_array or isinstance(given, Sequence)) and len(given) > 0


def _state_labels(P: Any, R: Any) -> list[Any] | None:
    """Return the row labels of the first frame in `P` that has some, or else those of `R`."""
    if _has_items(P):
        for matrix in P:
            if labels := names_along(matrix, 0):
                return labels
    return names_along(R, 0)


def _matrix_per_action(
    given: Any,
    what: str,
    limits: Limits,
    states: Sequence[Name] | None,
    *,
    holds_probabilities: bool,
) -> tuple[list[Matrix], float]:
    """Return a clean matrix for each action, and the coarsest of their precisions."""
    if sparse.issparse(given) and given.ndim == 3:
        given = [given[action] for action in range(given.shape[0])]
    if not _has_items(given):
        raise input_error(
            f"{what} must hold a matrix for each action", remedy=f"For one action, pass [{what}]."
        )
    matrices = []
    precision = 0.0
    n_entries = 0
    for action, matrix in enumerate(given):
        names = range(len(matrix)) if states is None and is_pandas(matrix) else states
        clean = clean_matrix(
            matrix,
            f"{what}[{action}]",
            limits,
            row_names=names,
            column_names=names,
            holds_probabilities=holds_probabilities,
        )
        matrices.append(clean.matrix)
        precision = max(precision, clean.precision)
        n_entries += clean.matrix.nnz
        limits.check_transitions(n_entries)
    return matrices, precision


def _check_square(matrices: list[Matrix]) -> None:
    """Every matrix must have a row and a column for each state."""
    n_states = matrices[0].shape[0]
    for action, matrix in enumerate(matrices):
        if matrix.shape != (n_states, n_states):
            remedy = "P[a][s, s'] has the action first. For P[s, a, s'], pass P.transpose(1, 0, 2)."
            raise input_error(
                f"P[{action}] has shape {matrix.shape}, not {(n_states, n_states)}", remedy=remedy
            )


def _is_by_outcome(R: Any, n_states: int, n_actions: int) -> bool:
    """Whether the payoffs are given as `R[a][s, s']`."""
    if sparse.issparse(R):
        return bool(R.shape != (n_states, n_actions))
    if not _has_items(R):
        return False
    return bool(sparse.issparse(R[0]) or as_float64(R[0], "R").ndim == 2)


def _payoff_table(R: Any, n_states: int, n_actions: int, missing_mark: float) -> Array:
    """Return `R[s]` or `R[s, a]` as a table by state and action."""
    if isinstance(R, list | tuple) and any(map(is_pandas, R)):
        raise input_error(
            "R is a list of series, whose labels cannot be matched", remedy="Make it one frame."
        )
    payoffs = as_float64(R, "R", masked=missing_mark)
    by_state = (n_states,)
    by_pair = (n_states, n_actions)
    if payoffs.shape not in (by_state, by_pair):
        raise input_error(
            f"R has shape {payoffs.shape}",
            remedy=f"Give R[s] {by_state}, R[s, a] {by_pair} or R[a][s, s'].",
        )
    return np.broadcast_to(payoffs.reshape(n_states, -1), by_pair)


def _mean_payoff_table(matrices: list[Matrix], outcome_payoffs: list[Matrix]) -> Array:
    """Return the means of `R[a][s, s']` as a table by state and action."""
    if [payoffs.shape for payoffs in outcome_payoffs] != [matrix.shape for matrix in matrices]:
        raise input_error("R[a][s, s'] must have the same shapes as P")
    by_action = zip(matrices, outcome_payoffs, strict=True)
    return np.column_stack([_mean_payoffs(matrix, payoffs) for matrix, payoffs in by_action])


def _mean_payoffs(matrix: Matrix, payoffs: Matrix) -> Array:
    """Return one action's mean payoff in each state: sum(P[s, s'] R[s, s']) / sum(P[s, s']).

    Only outcomes that can happen count. A row without any has the mean 0, unless its payoffs hold
    an infinity anywhere, which may be the mark of a missing action.
    """
    offsets = matrix.indptr
    if matrix.nnz:
        paid = np.asarray(payoffs[owners_of(offsets), matrix.indices]).ravel()
    else:
        paid = np.zeros(0)
    sums = row_sums(matrix)
    with np.errstate(all="ignore"):
        means = reduce_rows(np.add, matrix.data * paid, offsets, 0) / sums
        magnitudes = reduce_rows(np.add, matrix.data * np.abs(paid), offsets, 0) / sums
        means = np.where(np.isfinite(means), without_noise(means, magnitudes), means)
        infinities = np.where(np.isinf(payoffs.data), payoffs.data, 0)
        marks = reduce_rows(np.add, infinities, payoffs.indptr, 0)
    return np.where(sums == 0, marks, means)


def _outcomes(draft: Draft, outcome_payoffs: list[Matrix]) -> Outcomes:
    """Return the draft's transitions with each one's own payoff, for simulation."""
    [matrix] = map(written_out, draft.factors)
    stacked = sparse.vstack(outcome_payoffs, format="csr")
    pair_states = owners_of(draft.state_offsets)
    stacked_rows = draft.pair_actions.astype(np.int64) * len(draft.states) + pair_states
    paid = stacked[np.repeat(stacked_rows, np.diff(matrix.indptr)), matrix.indices]
    return Outcomes(matrix.indptr, matrix.indices, matrix.data, paid)
