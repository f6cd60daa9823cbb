"""The states and times of a batch look-up, in the forms that a user may give them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import counted, listing, quote
from mdpkit.model.display import state_columns
from mdpkit.model.domains import item_names, spread
from mdpkit.model.labels import is_pandas
from mdpkit.model.matching import Values, plain
from mdpkit.model.states import States, VariableStates


@dataclass(frozen=True)
class Query:
    """Some rows, each of which is a known state.

    Attributes:
        indices: The index of each row's state.
        labels: The index of the pandas frame or series that had the rows, or else None.
        rows: The rows as they were given, but as a list if they came from an iterator.
    """

    indices: Array
    labels: Any
    rows: Any

    @staticmethod
    def of(states: States, given: Any) -> "Query":
        """Find the states in a frame, in a dict of columns, or in a list or a series."""
        if isinstance(given, str | bytes) or not isinstance(given, Iterable):
            remedy = "Give a frame, a dict of columns or a list of states."
            raise input_error(f"{quote(given)} is not a batch of states", remedy=remedy)
        labels = given.index if is_pandas(given) else None  # type: ignore[attr-defined]
        if isinstance(given, Iterator):
            given = list(given)
        if _has_columns(given):
            indices, state_at = _from_columns(states, given)
        else:
            indices, state_at = _from_list(states, given)

        query = Query(indices, labels, given)
        unknown = np.flatnonzero(indices < 0)
        if len(unknown):
            try:
                states.index(state_at(int(unknown[0])))
            except SpecError as error:
                raise query._in_rows(unknown, error) from None
        return query

    def checked_times(self, time: Any, horizon: int | None) -> Array | int:
        """One time for all rows, or an array with a time for each. None is for the rows' own."""
        if time is None:
            time = 0 if horizon is None else self._own_times()
        if not np.ndim(time):
            return checked_time(time, horizon)
        times = np.asarray(time)
        if times.shape != self.indices.shape:
            message = f"there are {counted(times.size, 'time')} for {counted(len(self), 'state')}"
            raise input_error(message, remedy="Give one time, or one for each row.")
        if times.dtype.kind in "iuf":
            is_time = (times >= 0) & (times < (horizon or 2**62)) & (times == np.rint(times))
        else:
            is_time = np.array([_is_time(each, horizon) for each in times.tolist()], bool)
        wrong = np.flatnonzero(~is_time)
        if len(wrong):
            raise self._in_rows(wrong, _no_decision(times[wrong[0]], horizon))
        return times.astype(np.int64)

    def _own_times(self) -> Any:
        """What the rows have under `time`, or 0 if none of them has that."""
        if _has_columns(self.rows):
            column = _column(self.rows, "time")
            return 0 if column is None else column
        may_have_dicts = not isinstance(self.rows, np.ndarray) or self.rows.dtype == object
        if may_have_dicts and any(isinstance(row, Mapping) and "time" in row for row in self.rows):
            return [row.get("time") if isinstance(row, Mapping) else None for row in self.rows]
        return 0

    def _in_rows(self, rows: Array, error: SpecError) -> SpecError:
        """The error of the first of these rows, with where that stands."""
        row = int(rows[0])
        label = row if self.labels is None else plain(self.labels[row])
        where = f"row {row}" if str(label) == str(row) else f"row {row} (index {quote(label)})"
        others = f"and likewise in {counted(len(rows) - 1, 'more row')}" if len(rows) > 1 else ""
        problem = error.problems[0]
        return SpecError(replace(problem, message=f"{where}: {problem.message}", witness=others))

    def __len__(self) -> int:
        return len(self.indices)


def checked_time(time: Any, horizon: int | None) -> int:
    """The time as an integer. Raises `SpecError` if there is no decision then."""
    if not _is_time(time, horizon):
        raise _no_decision(time, horizon)
    return int(time)


def _is_time(time: Any, horizon: int | None) -> bool:
    time = plain(time)
    return isinstance(time, int | float) and 0 <= time < (horizon or 2**62) and time == int(time)


def _no_decision(time: Any, horizon: int | None) -> SpecError:
    times = "from 0" if horizon is None else f"from 0 to {horizon - 1}"
    message = f"there is no decision at time {quote(plain(time))}"
    return input_error(message, remedy=f"Times are whole numbers {times}.")


_Found = tuple[Array, Callable[[int], Any]]
"""The index of each row's state, or -1, and a function from a row to its state as it was given."""


def _has_columns(given: Any) -> bool:
    return isinstance(given, Mapping) or hasattr(given, "columns")


def _from_list(states: States, given: Any) -> _Found:
    listed = np.asarray(given) if hasattr(given, "__array__") else list(given)
    if not isinstance(states, VariableStates):
        return states.indices_of(listed), listed.__getitem__  # type: ignore[arg-type]

    def own_variables(state: Any) -> Any:
        if not isinstance(state, Mapping):
            return state
        own = {name: item for name, item in spread(state).items() if name in states.variables}
        return own if len(own) == len(states.variables) else state

    indices = states.indices_of(listed)  # type: ignore[arg-type]
    again = np.flatnonzero(indices < 0)  # These may only have more keys than a state has.
    indices[again] = states.indices_of([own_variables(listed[row]) for row in again.tolist()])
    return indices, lambda row: own_variables(listed[row])


def _from_columns(states: States, table: Any) -> _Found:
    if not isinstance(states, VariableStates):
        names = _needed(table, ["state"], states)
        return states.indices_of(names), names.__getitem__  # type: ignore[arg-type]

    headings = dict(zip(states.variables, state_columns(states), strict=True))
    columns: dict[str, Values] = {}
    for name, size in states.space.shapes.items():
        items = item_names(name, size)
        is_whole = size and _column(table, items[0]) is None and _column(table, name) is not None
        if is_whole:
            columns.update(zip(items, _items_of(table, name, len(items)), strict=True))
        else:
            columns.update({item: _needed(table, [headings[item], item], states) for item in items})
    if len(set(map(len, columns.values()))) > 1:
        lengths = listing(f"{name} has {len(own):,}" for name, own in columns.items())
        raise input_error(f"the columns differ in length: {lengths}")

    def state_at(row: int) -> dict[str, Any]:
        return {name: plain(own[row]) for name, own in columns.items()}

    return states.indices_by_variable(columns), state_at


def _column(table: Any, heading: str) -> Values | None:
    """The values under a heading, which in a frame may also be a level of its index, or None."""
    if heading in (table if isinstance(table, Mapping) else table.columns):
        column = table[heading]
    elif is_pandas(table) and heading in table.index.names:
        column = table.index.get_level_values(heading)
    else:
        return None
    values = np.asarray(column) if hasattr(column, "__array__") else column
    if isinstance(values, np.ndarray) and values.ndim:
        return values
    if isinstance(values, Sequence) and not isinstance(values, str):
        return values
    remedy = "For a single state, use policy[state]."
    raise input_error(f"{heading} is {quote(column)}, and not a column", remedy=remedy)


def _needed(table: Any, headings: list[str], states: States) -> Values:
    """The column under the first of these headings that the table has."""
    for heading in headings:
        column = _column(table, heading)
        if getattr(column, "ndim", 1) > 1:
            raise input_error(f"{heading} has several values in each row")
        if column is not None:
            return column
    remedy = f"It needs {listing(states.variables or ['state'], 20)}."
    raise input_error(f"the batch has no column {quote(headings[-1])}", remedy=remedy)


def _items_of(table: Any, name: str, size: int) -> list[Values]:
    """A column for each item of an array, from a column that has a whole array in each row."""
    column: Any = _column(table, name)
    if getattr(column, "shape", ())[1:] == (size,):
        return list(column.T)
    for row, array in enumerate(column):
        with suppress(TypeError):
            if len(array) == size and not isinstance(array, str | Mapping):
                continue
        message = f"row {row}: {name} is {quote(plain(array))}, and not a list of {size}"
        raise input_error(message)
    return [[array[position] for array in column] for position in range(size)]
