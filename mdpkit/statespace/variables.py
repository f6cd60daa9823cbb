"""Converting between the keys of states and the values of variables that expressions see.

Exploration holds each state as one sortable key (see `StateSpace`), which packs every variable's
index in its domain. Expressions see the values themselves, such as -2 or "red".
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Self

import numpy as np

from mdpkit.base.arrays import PIECE, Array, freeze
from mdpkit.base.clock import checkpoint
from mdpkit.base.errors import SpecError
from mdpkit.base.text import quote, suggest
from mdpkit.expressions.evaluate import evaluate
from mdpkit.expressions.finder import Finder
from mdpkit.expressions.frame import Frame, RowError
from mdpkit.expressions.tree import TIME, Node
from mdpkit.expressions.values import (
    InvalidRows,
    Value,
    as_floats,
    column,
    is_of_type,
    item,
    nearest_integers,
    numbers,
    quoted,
    require,
    take,
)
from mdpkit.model.domains import Domain, ListDomain, RangeDomain, Shapes, StateSpace
from mdpkit.model.states import VariableStates, state_label
from mdpkit.statespace.placement import Grid, Placement

KEY_COLUMN = "#key"
"""The frame's column that holds each state's key. No name in a spec can start with `#`."""

_SURE = freeze(np.ones(1))
_BETWEEN = 'give the variable between = "interpolate" or "nearest".'


def index_column(name: str) -> str:
    """Return the name of the frame's column that holds a variable's index in its domain."""
    return f"#{name}#"


class Variables:
    """A model's variables, each with its domain, and with an array's items one by one.

    Attributes:
        space: Packs their indices into keys.
        grids: For each variable that has `between`, the rule for values that are off its grid.
    """

    def __init__(
        self,
        domains: Mapping[str, Domain],
        shapes: Shapes | None = None,
        grids: Mapping[str, Grid] | None = None,
    ) -> None:
        self.space = StateSpace(domains, shapes)
        self.grids = dict(grids or {})
        self._time = 0
        self._list_items: dict[str, Value] = {}
        self._list_finders: dict[str, Finder] = {}
        # The items of an array have one domain, and share what is worked out from it.
        prepared: dict[int, tuple[Value, Finder]] = {}
        for name, domain in domains.items():
            if isinstance(domain, ListDomain):
                if id(domain) not in prepared:
                    prepared[id(domain)] = column(domain.items), Finder(domain.items)
                self._list_items[name], self._list_finders[name] = prepared[id(domain)]

    def at_time(self, time: int) -> Self:
        """Return the same variables, with frames in which `time` has this value."""
        later = copy(self)
        later._time = time
        return later

    def frame(self, keys: Array) -> Frame:
        """Return a row for each of these states, with its variables, their indices and its key."""
        indices = self.space.decode(keys)
        columns = {name: self.values_at(name, indices[name]) for name in self.space.domains}
        columns |= {index_column(name): index for name, index in indices.items()}
        columns[KEY_COLUMN] = keys
        return Frame(len(keys), columns | self.time_column())

    def time_column(self) -> dict[str, Value]:
        """Return a new table of columns, with only that of `time` in it."""
        return {TIME: np.array([self._time])}

    def label(self, keys: Array, position: int) -> str:
        """Return the state `keys[position]` as a message shows it, such as `stock=3`."""
        return state_label(VariableStates(self.space, keys)[int(position)])

    def values_at(self, name: str, indices: Array) -> Value:
        """Return the values at these indices of a variable's domain."""
        domain = self.space.domains[name]
        if isinstance(domain, ListDomain):
            return take(self._list_items[name], indices)
        if domain.low == 0 and domain.step == 1:
            return indices
        values: Array = domain.low + indices * domain.step
        return values

    def indices_of(self, name: str, value: Value, verb: str = "would become") -> Array:
        """Return each row's index in a variable's domain. This is the inverse of `values_at`.

        A row outside the domain fails with a message such as "stock would become 4, outside 0..3".
        For a value that no step has computed, pass the verb "is".
        """
        domain = self.space.domains[name]

        def message(row: int) -> str:
            return f"{name} {verb} {quoted(value, row)}, outside {domain}"

        if isinstance(domain, RangeDomain):
            return _range_indices(domain, value, message, suggests_clipping=verb != "is")
        indices = self._list_finders[name].find(value)
        if indices.min() < 0:
            row = int(np.argmin(indices))
            raise InvalidRows(indices < 0, message(row), _remedy(item(value, row), domain))
        return indices

    def n_placements(self, names: Iterable[str]) -> int:
        """Return among how many states a new value for each of these variables is shared out."""
        rules = [self.grids[name].between for name in names if name in self.grids]
        return int(2 ** rules.count("interpolate"))

    def placements(self, name: str, value: Value, verb: str = "would become") -> list[Placement]:
        """Do as `indices_of`, but place a value that is off a grid as its `between` says."""
        grid = self.grids.get(name)
        if grid is None:
            return [Placement(self.indices_of(name, value, verb), _SURE)]
        values = as_floats(value)
        ends = f"{quote(grid.low)}, {quote(grid.high)}"
        require(
            grid.covers(values),
            lambda row: f"{name} {verb} {quoted(value, row)}, beyond the ends of its grid, {ends}",
            f"Nothing is clipped silently. Use clip(..., {ends}), or widen the grid.",
        )
        return grid.place(values)


def corners(placements: Mapping[str, list[Placement]]) -> Iterator[tuple[dict[str, Array], Array]]:
    """Yield each way to pick one placement for every variable: the indices, and their weight."""
    for picked in product(*placements.values()):
        indices = {name: each.indices for name, each in zip(placements, picked, strict=True)}
        shares = [each.weights for each in picked if each.weights is not _SURE]
        yield indices, reduce(np.multiply, shares, _SURE)


def _remedy(value: object, domain: ListDomain) -> str:
    """Return advice on a value that is not in a list."""
    points = [point for point in domain.items if not isinstance(point, bool | str)]
    if len(points) < domain.size or not isinstance(value, int | float) or domain.size < 2:
        return suggest(value, domain.items)
    if min(points) < value < max(points):
        return f"To place a value that is off the grid, {_BETWEEN}"
    return (
        f"Nothing is clipped silently. Use clip(..., {quote(min(points))}, {quote(max(points))})."
    )


def _range_indices(
    domain: RangeDomain, value: Value, message: Callable[[int], str], *, suggests_clipping: bool
) -> Array:
    """Return each row's index in a range, failing with `message(row)` where it has none."""
    require(is_of_type(value, float), message)
    whole, is_whole = nearest_integers(numbers(value))
    remedy = f"A range holds whole numbers. Use //, round, floor or ceil, or {_BETWEEN}"
    require(is_whole, message, remedy)
    low = domain.low
    high = low + (domain.size - 1) * domain.step
    if whole.min() < low or whole.max() > high:
        remedy = (
            f"Nothing is clipped silently. Use clip(..., {low}, {high}), "
            "or limit the step with `when`."
        )
        require((whole >= low) & (whole <= high), message, remedy if suggests_clipping else "")
    offsets: Array = whole - low if low else whole
    if domain.step == 1:
        return offsets
    require(offsets % domain.step == 0, message, f"To place a value between steps, {_BETWEEN}")
    return offsets // domain.step


def evaluate_on_states(
    node: Node, variables: Variables, keys: Array, convert: Callable[[Value], Array]
) -> Array:
    """Return an expression's value in each of these states, through `convert` as in `evaluate`.

    Raises:
        SpecError: If the expression fails. One state in which it does is the witness.
    """
    results = []
    for start in range(0, len(keys), PIECE):
        checkpoint()
        piece = keys[start : start + PIECE]
        try:
            frame = variables.frame(piece) if node.uses else Frame(len(piece), {})
            results.append(np.broadcast_to(evaluate(node, frame, convert), len(piece)))
        except RowError as error:
            witness = f"in state {variables.label(piece, error.root_rows[0])}"
            raise SpecError(replace(error.problems[0], witness=witness)) from None
    return np.concatenate(results) if results else np.zeros(0, np.int64)
