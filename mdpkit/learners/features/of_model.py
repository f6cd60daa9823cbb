"""The features of all the states of a model, as one sparse matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix, csr, offsets_of
from mdpkit.base.errors import input_error
from mdpkit.base.text import amount, counted, quote
from mdpkit.learners.features import supplied
from mdpkit.learners.features.kinds import Kind
from mdpkit.learners.features.layout import Layout
from mdpkit.learners.features.state_axes import variables_of
from mdpkit.learners.features.supplied import FeaturesLike
from mdpkit.model.mdp import MDP

_BATCH = 4096
"""The number of states that are decoded at once for a function."""


@dataclass(frozen=True, eq=False)
class StateFeatures:
    """The features of every state of a model.

    Attributes:
        matrix: A row for each state and a column for each feature. It is finite, has sorted indices
            and stores no zeros. A terminal state's value is known, so its row is empty.
        names: What each feature is called.
        description: A few words for output, such as "fourier (order 5)".
    """

    matrix: Matrix
    names: Sequence[str]
    description: str


def features_of(mdp: MDP, given: FeaturesLike) -> StateFeatures:
    """Work out the features of a model's states.

    Args:
        mdp: The model.
        given: The name of a list under the spec's `[features]`; a kind, such as `Tiles()` or
            `"tiles:tilings=4"`; a function from a state to a vector; or a matrix or a data frame
            with a row for each state.

    Raises:
        SpecError: If the features are not valid, and `LimitError` if they are too many.
    """
    live = np.flatnonzero(~mdp.terminal)
    if not len(live):
        raise input_error("every state is terminal, so none has features")
    if isinstance(given, str) and given in mdp.features:
        rows, names = mdp.features[given](mdp)
        description = f"{given} ({counted(len(names), 'feature')})"
    elif kind := supplied.as_kind(given, list(mdp.features)):
        rows, names, description = _of_kind(mdp, live, kind)
    elif callable(given):
        rows = _of_function(mdp, live, given)
        names = supplied.numbered(rows.shape[1])
        description = supplied.function_description(given, len(names))
    else:
        matrix, names = supplied.matrix_of(given, mdp.n_states, "state")
        rows = matrix[_rows_by_state(given, mdp)[live]]
        description = f"a matrix ({counted(len(names), 'feature')})"
    supplied.check_finite(rows, names, lambda row: f"in state {mdp.states.label(live[row])}")
    if not rows.nnz:
        raise input_error("every feature is 0 in every state that is not terminal")
    lengths = np.zeros(mdp.n_states, np.int64)
    lengths[live] = np.diff(rows.indptr)
    matrix = csr(rows.data, rows.indices, offsets_of(lengths), len(names))
    return StateFeatures(matrix, names, description)


def _of_kind(mdp: MDP, live: Array, kind: Kind) -> tuple[Matrix, Sequence[str], str]:
    variables = variables_of(mdp.states, live)
    layout = Layout(kind, [axis for axis, _ in variables])
    _check_entries(mdp, len(live) * layout.basis.width)
    rows = layout.matrix([variables[position][1] for position in layout.positions])
    return rows, layout.names, layout.description


def _of_function(mdp: MDP, live: Array, function: Callable[[Any], Any]) -> Matrix:
    """Call the function in each of these states, and keep only what is not 0."""
    indices: list[Array] = []
    amounts: list[Array] = []
    size = None
    n_entries = 0

    def where() -> str:
        return f"in state {mdp.states.label(live[len(indices)])}"

    for start in range(0, len(live), _BATCH):
        for state in mdp.states.at(live[start : start + _BATCH]):
            try:
                result = function(state)
            except Exception as error:
                error.add_note(f"The function of features failed {where()}.")
                raise
            vector = supplied.vector_of(result, size, where)
            size = len(vector)
            indices.append(vector.nonzero()[0])
            amounts.append(vector[indices[-1]])
            n_entries += len(amounts[-1])
            _check_entries(mdp, n_entries)
    offsets = offsets_of(np.array([len(each) for each in indices]))
    return csr(np.concatenate(amounts), np.concatenate(indices), offsets, size or 0)


def _rows_by_state(given: Any, mdp: MDP) -> Array:
    """The row that each state has. Rows are in order, unless a data frame's index names them."""
    in_order = np.arange(mdp.n_states)
    index: Any = getattr(given, "index", None)
    if not hasattr(index, "names"):
        return in_order
    labels = index.tolist()
    if index.names == [None] and labels == in_order.tolist():
        return in_order
    if set(index.names) == set(mdp.states.variables):
        states = mdp.states.indices_of(index.to_frame().to_dict("records"))
    else:
        by_name = {str(name): at for at, name in enumerate(mdp.states.names_at(in_order))}
        states = np.array([by_name.get(str(label), -1) for label in labels])
        states = np.where(states < 0, mdp.states.indices_of(labels), states)
    remedy = "To take the rows in the order of mdp.states, use reset_index(drop=True)."
    if states.min() < 0:
        stranger = quote(labels[int(np.argmin(states))])
        raise input_error(f"the features have a row for {stranger}, not a state", remedy=remedy)
    missing = np.setdiff1d(in_order, states)
    if len(missing):
        message = f"the features have no row for the state {mdp.states.label(missing[0])}"
        raise input_error(message, remedy=remedy)
    return np.argsort(states)


def _check_entries(mdp: MDP, count: int) -> None:
    if count > mdp.limits.max_transitions:
        finding = f"the features of all states have at least {amount(count)} entries"
        raise mdp.limits.exceeded("max_transitions", finding, remedy="Use fewer in each state.")
