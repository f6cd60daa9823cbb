"""The keywords `observations` and `observation_names` of `from_arrays`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Matrix, owners_of, reduce_rows, row_sums, sorted_set
from mdpkit.base.errors import input_error
from mdpkit.base.text import counted
from mdpkit.model.hidden.pomdp import POMDP, build_pomdp
from mdpkit.model.hidden.signals import Signals, arrival_rows, split_by_observation
from mdpkit.model.labels import is_pandas, names_along
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.probability import (
    is_entry,
    normalise,
    rounding_of,
    sum_message,
    sum_remedy,
    sums_to_one,
)
from mdpkit.model.states import Name
from mdpkit.readers.arrays.keywords import checked_names
from mdpkit.readers.arrays.numeric import as_float64, clean_matrix

_LAYOUT = "observations[a][s', o] has a row for each next state, and a column for each observation."


def with_observations(mdp: MDP, given: Any, names: Sequence[Name] | None) -> MDP | POMDP:
    """Return the POMDP of a model from arrays, or without observations, the model itself."""
    if given is None:
        if names is not None:
            raise input_error("observation_names is given, but observations is not")
        return mdp
    by_action = _by_action(given, len(mdp.actions))
    if names is None:
        names = next(filter(None, (names_along(matrix, 1) for _, matrix in by_action)), None)
    cleaned = [
        clean_matrix(
            matrix,
            what,
            mdp.limits,
            row_names=mdp.states.names_at(np.arange(mdp.n_states)) if is_pandas(matrix) else None,
            column_names=names,
            holds_probabilities=True,
        )
        for what, matrix in by_action
    ]
    shape = mdp.n_states, cleaned[0].matrix.shape[1]
    for (what, _), (matrix, _) in zip(by_action, cleaned, strict=True):
        if matrix.shape != shape:
            raise input_error(f"{what} has shape {matrix.shape}, not {shape}", remedy=_LAYOUT)
    names = checked_names(names, shape[1], "observations")

    matrices = [each.matrix for each in cleaned] * (len(mdp.actions) // len(cleaned))
    mdp.limits.check_transitions(sum(matrix.nnz for matrix in matrices))
    likelihoods = sparse.vstack(matrices, format="csr")
    _check_rows(mdp, likelihoods, max(each.precision for each in cleaned), names)
    with np.errstate(all="ignore"):  # A row that is never used may hold anything.
        normalise(likelihoods.data, likelihoods.indptr)
    signals = Signals.by_action(mdp.transitions, mdp.pair_actions, likelihoods)
    make_outcomes = None if mdp.make_outcomes is None else _JointOutcomes(mdp, likelihoods)
    return build_pomdp(mdp, names, signals, make_outcomes)


def _by_action(given: Any, n_actions: int) -> list[tuple[str, Any]]:
    """Return a matrix for each action, or one for all, each with its name for messages."""
    if sparse.issparse(given) and given.ndim == 3:
        given = [given[action] for action in range(given.shape[0])]
    is_sequence = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim)
    first = given[0] if is_sequence and len(given) else 0
    if isinstance(first, str):
        remedy = f"{_LAYOUT} Names go under observation_names."
        raise input_error("observations must hold probabilities, and not names", remedy=remedy)
    if not (sparse.issparse(first) or as_float64(first, "observations").ndim == 2):
        return [("observations", given)]
    if len(given) != n_actions:
        matrices = "1 matrix" if len(given) == 1 else f"{len(given):,} matrices"
        message = f"observations has {matrices} for {counted(n_actions, 'action')}"
        raise input_error(message, remedy=f"{_LAYOUT} One matrix alone serves for all actions.")
    return [(f"observations[{action}]", matrix) for action, matrix in enumerate(given)]


def _check_rows(mdp: MDP, likelihoods: Matrix, precision: float, names: Sequence[Name]) -> None:
    """The row of each action and each state to which it can lead must be a distribution."""
    entries = Outcomes.of_entries(mdp.transitions)
    used = sorted_set(arrival_rows(entries, mdp.pair_actions, mdp.n_states))
    matrix = likelihoods[used]

    def where(row: int) -> str:
        action, state = divmod(int(used[row]), mdp.n_states)
        return f"on arriving in state {mdp.states.label(state)} by action {mdp.actions[action]}"

    is_bad = ~is_entry(matrix.data)
    if is_bad.any():
        entry = int(is_bad.argmax())
        name, value = names[matrix.indices[entry]], matrix.data[entry]
        finding = f"the probability of the observation {name} is {value:g}"
        place = where(owners_of(matrix.indptr)[entry])
        raise input_error(f"{place}: {finding}", remedy="It must be from 0 to 1.")
    sums, largest = row_sums(matrix), reduce_rows(np.maximum, matrix.data, matrix.indptr, 0.0)
    is_wrong = ~sums_to_one(sums, largest, rounding_of(np.diff(matrix.indptr), precision))
    if is_wrong.any():
        row = int(is_wrong.argmax())
        finding = sum_message(sums[row], "the observations'")
        raise input_error(f"{where(row)}: {finding}", remedy=f"{sum_remedy(sums[row])} {_LAYOUT}")


@dataclass(frozen=True, eq=False)
class _JointOutcomes:
    """Draws an observation after each of the MDP's outcomes, which keeps its own reward."""

    mdp: MDP
    likelihoods: Matrix

    def __call__(self, time: int) -> Outcomes:
        [outcomes] = self.mdp.outcomes
        rows = arrival_rows(outcomes, self.mdp.pair_actions, self.mdp.n_states)
        return split_by_observation(outcomes, rows, self.likelihoods, self.mdp.limits)
