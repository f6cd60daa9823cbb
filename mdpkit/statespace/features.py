"""A list of features that a spec writes as expressions, each of which gives numbers in a state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import PIECE, Array, Matrix, offsets_of
from mdpkit.base.clock import checkpoint
from mdpkit.base.errors import KeyLocation, SpecError, input_error
from mdpkit.base.source import Source, locating
from mdpkit.base.text import amount, quote, shorten
from mdpkit.expressions.evaluate import evaluate
from mdpkit.expressions.frame import Frame, RowError
from mdpkit.expressions.tree import Node
from mdpkit.expressions.unrolling.arrays import is_array, items_of
from mdpkit.expressions.values import Value, as_floats, is_of_type, quoted, require
from mdpkit.model.mdp import MDP
from mdpkit.model.states import VariableStates
from mdpkit.statespace.variables import Variables


class Feature(NamedTuple):
    """An expression, with the text by which it is known."""

    name: str
    node: Node


@dataclass(frozen=True)
class FeatureList:
    """One list under `[features]`, which is evaluated only when it is asked for.

    It keeps the spec's `source`, so that a mistake found then can still be shown in its line.
    """

    expressions: Sequence[Feature]
    site: KeyLocation
    variables: Variables
    source: Source | None = None

    def __call__(self, mdp: MDP) -> tuple[Matrix, Sequence[str]]:
        """Return a row of features for each state that is not terminal, and the features' names.

        Raises:
            SpecError: If an expression fails in one of those states, or gives no finite number.
        """
        from scipy.sparse import csr_array, vstack

        live = np.flatnonzero(~mdp.terminal)
        keys = mdp.states.keys[live] if isinstance(mdp.states, VariableStates) else live
        with locating(self.source):
            features = [item for each in self.expressions for item in _items_of(each)]
            if not features:
                raise input_error("there are no features in this list", self.site)
            pieces = [csr_array((0, len(features)))]
            room = mdp.limits.max_transitions
            for start in range(0, len(keys), PIECE):
                own = slice(start, start + PIECE)
                pieces.append(self._rows(mdp, features, live[own], keys[own], room))
                room -= pieces[-1].nnz
        return vstack(pieces, format="csr"), tuple(feature.name for feature in features)

    def _rows(
        self, mdp: MDP, features: Sequence[Feature], states: Array, keys: Array, room: int
    ) -> Matrix:
        """Evaluate the features in some states, where they may have `room` entries in all."""
        from scipy.sparse import csc_array

        frame = self.variables.frame(keys)
        rows, amounts = [], []
        for feature in features:
            checkpoint()
            column = _column(feature, frame, mdp, states)
            rows.append(np.flatnonzero(column).astype(np.int32))
            amounts.append(column[rows[-1]])
            room -= len(rows[-1])
            if room < 0:
                count = amount(mdp.limits.max_transitions - room)
                finding = f"the features of all states have at least {count} entries"
                raise mdp.limits.exceeded("max_transitions", finding, self.site)
        offsets = offsets_of(np.array([len(each) for each in rows]))
        parts = np.concatenate(amounts), np.concatenate(rows), offsets
        return csc_array(parts, shape=(len(keys), len(features))).tocsr()


def _items_of(feature: Feature) -> Iterator[Feature]:
    """Yield the feature itself, or if it is an array, each number in it."""
    if not is_array(feature.node):
        yield feature
        return
    name = feature.name
    is_atom = " " not in name or (name.startswith("[") and name.endswith("]"))
    for position, node in enumerate(items_of(feature.node, "a feature")):
        own = f"{name}[{position}]" if is_atom else f"({name})[{position}]"
        yield from _items_of(Feature(own, node))


def _column(feature: Feature, frame: Frame, mdp: MDP, states: Array) -> Array:
    """Return a feature's value in each row of the frame, whose rows are these states."""
    try:
        return np.broadcast_to(evaluate(feature.node, frame, _finite_numbers), len(states))
    except RowError as error:
        state = mdp.states.label(states[error.root_rows[0]])
        witness = f"in state {state}, for the feature {shorten(feature.name)}"
        raise SpecError(replace(error.problems[0], witness=witness)) from None


def _finite_numbers(value: Value) -> Array:
    require(
        ~is_of_type(value, list),
        lambda _: "an array of features must have the same length in every state",
    )
    require(
        is_of_type(value, float),
        lambda row: f"a feature must be a number or a condition, not {quoted(value, row)}",
        "To use a label, compare with it, as in colour == red.",
    )
    floats = as_floats(value)
    require(np.isfinite(floats), lambda row: f"a feature must be finite, not {quote(floats[row])}")
    return floats
