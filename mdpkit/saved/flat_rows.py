"""The states and the decisions in a flat table, which is a sheet or a Parquet file.

The decisions come from the columns `schedule[t]`, or else from `action`. A model says which columns
name its states. Without one, they are those before `value`, as mdpkit writes them.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mdpkit.base.columns import Coded
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.limits import Limits
from mdpkit.base.names import Name
from mdpkit.base.text import listing, quote
from mdpkit.model.display import RESULT_COLUMNS
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.matching import Values
from mdpkit.readers.parquet import read_parquet
from mdpkit.readers.sheets import Sheet, read_sheet
from mdpkit.saved.controllers import EDGE_COLUMNS, table_controller
from mdpkit.saved.flat_choices import ChoiceColumns, choices_in
from mdpkit.saved.rows import REMEDY, Choices, Rows

_MOST_BEFORE_HEADER = 10_000
"""A controller's header is looked for among this many characters."""
_SCHEDULE_COLUMN = re.compile(r"schedule\[\d+\]")
_FURTHER_RESULT = re.compile(r"(schedule|q|value|action)\[.*\]|choices(_then)?\..*", re.DOTALL)
_CHOICE_PREFIXES = {"action": "choices.", "action_then": "choices_then."}
"""For each column of actions, the prefix of the columns that have their choices."""


@dataclass(frozen=True)
class Expected:
    """What a model says about the file of its policy."""

    state_columns: list[str]
    actions: Sequence[Name]


@dataclass(frozen=True)
class _Table:
    """A file's headings, and the means to read one of its columns, or several as codes."""

    header: list[str]
    column: Callable[[str], list[Any]]
    coded: Callable[[list[str]], Coded]
    error_in: Callable[[int, str], SpecError]
    """Makes the error for a row, given the message."""
    is_sheet: bool

    def heading(self, name: str) -> str | None:
        """The heading that is this name, or else is that in another letter case."""
        alike = (heading for heading in self.header if heading.lower() == name)
        return name if name in self.header else next(alike, None)


def sheet_rows(name: str, text: str, expected: Expected | None) -> Rows | Controller:
    """Read the text of the sheet with this `name`."""
    naming = [] if expected is None else expected.state_columns
    if "next_node" not in naming and (edges := _sheet_of_edges(name, text)):
        columns = (edges.coded_cells([column]) for column in EDGE_COLUMNS)
        return table_controller(*columns, error_in=edges.input_error, is_sheet=True)
    sheet = read_sheet(name, text, [*naming, "action"], REMEDY)
    table = _Table(sheet.header, sheet.cells, sheet.coded_cells, sheet.input_error, is_sheet=True)
    return _rows(table, expected)


def _sheet_of_edges(name: str, text: str) -> Sheet | None:
    """Return the sheet if it is that of a controller."""
    if "next_node" not in text[:_MOST_BEFORE_HEADER].lower():
        return None
    sheet = read_sheet(name, text, ["action"], REMEDY)
    return sheet if _has_edges(sheet.header) else None


def _has_edges(header: list[str]) -> bool:
    """Whether these are a controller's columns. A model's variables could have such names too."""
    headings = {heading.lower() for heading in header}
    return headings.issuperset(EDGE_COLUMNS) and "value" not in headings


def parquet_rows(
    name: str, content: bytes, limits: Limits, expected: Expected | None
) -> Rows | Controller:
    """Read the content of the Parquet file with this `name`."""
    file = read_parquet(name, content, limits)
    naming = [] if expected is None else expected.state_columns
    if "next_node" not in naming and _has_edges(file.names):
        columns = (file.coded_values([column]) for column in EDGE_COLUMNS)
        return table_controller(*columns, error_in=_error_in_row, is_sheet=False)
    needed = naming + (_schedule_columns(file.names, naming) or ["action"])
    if missing := [column for column in needed if column not in file.names]:
        noun = "columns" if len(missing) > 1 else "column"
        raise input_error(f"the file lacks the {noun} {listing(missing)}", remedy=REMEDY)
    table = _Table(file.names, file.values, file.coded_values, _error_in_row, is_sheet=False)
    rows = _rows(table, expected)
    decisions = rows.decisions.items
    # A table of probabilities makes the whole column text.
    if any(isinstance(decision, dict) for decision in decisions):
        return rows
    return replace(rows, typed_names=[name for name in decisions if isinstance(name, str | int)])


def _error_in_row(row: int, message: str) -> SpecError:
    return input_error(f"row {row}: {message}")


def _rows(table: _Table, expected: Expected | None) -> Rows:
    if expected is None:
        states = _own_state_columns(table)
    else:
        states = {heading: table.column(heading) for heading in expected.state_columns}
    schedule = _schedule_columns(table.header, list(states))
    cells = table.coded(schedule or ["action"])

    names = () if expected is None else expected.actions
    known = {str(name).strip(): name for name in names} | {str(name): name for name in names}
    decisions = [_decision(cell, known) if isinstance(cell, str) else cell for cell in cells.items]
    has_choices = any(heading.lower().startswith("choices.") for heading in table.header)
    return Rows(
        {heading.removeprefix("state."): own for heading, own in states.items()},
        Coded(decisions, cells.codes),
        horizon=len(schedule) or None,
        choices_in=partial(_choices_in, table) if has_choices else None,
        is_sheet=table.is_sheet,
    )


def _schedule_columns(header: list[str], naming: list[str]) -> list[str]:
    """Return the headings of the form `schedule[t]` in order of time, unless they name states."""
    timed = [
        name for name in header if _SCHEDULE_COLUMN.fullmatch(name.lower()) and name not in naming
    ]
    by_time = {int(name[len("schedule[") : -len("]")]): name for name in timed}
    if missing := [time for time in range(len(by_time)) if time not in by_time]:
        raise input_error(f"the file lacks the column schedule[{missing[0]}]", remedy=REMEDY)
    return [by_time[time] for time in range(len(by_time))]


def _own_state_columns(table: _Table) -> dict[str, Values]:
    """Find the columns that name the states, where there is no model to ask.

    They stand before `value` and `action`. If the columns have been moved, so that those do not
    tell the rows apart, every full column counts that is not part of a result.
    """
    header = table.header
    ends = [header.index(name) for name in map(table.heading, ("value", "action")) if name]
    leading, rest = header[: min(ends, default=0)], header[min(ends, default=0) :]
    if _has_results(table, leading):
        leading, rest = [], header
    # pandas writes its index as a column without a name.
    columns = {name: table.column(name) for name in leading if name}
    columns = {name: cells for name, cells in columns.items() if set(_are_filled(cells)) != {False}}
    if not _tell_rows_apart(list(columns.values())):
        others = {name: table.column(name) for name in rest if name and not _is_result(name)}
        columns |= {name: cells for name, cells in others.items() if all(_are_filled(cells))}
    if not columns:
        remedy = "Put the column `state`, or one for each variable, before `action`."
        raise input_error("the file has no column that names the states", remedy=remedy)

    for name, cells in columns.items():
        if not all(_are_filled(cells)):
            row = list(_are_filled(cells)).index(False)
            raise table.error_in(row, f"the cell under {quote(name)} is empty")
    if [name.lower() for name in columns] == ["state"]:
        return {"state": next(iter(columns.values()))}
    return dict(columns)


def _has_results(table: _Table, headings: list[str]) -> bool:
    """Whether any of these is surely no variable. An array may be called `q`, or `schedule`."""
    for name in headings:
        if name in RESULT_COLUMNS or name.startswith(tuple(_CHOICE_PREFIXES.values())):
            return True
        if _SCHEDULE_COLUMN.fullmatch(name) and (action := table.heading("action")):
            return not set(table.coded([name]).items).isdisjoint(table.coded([action]).items)
    return False


def _are_filled(cells: list[Any]) -> Iterator[bool]:
    return (cell is not None and cell != "" for cell in cells)


def _is_result(heading: str) -> bool:
    return heading.lower() in RESULT_COLUMNS or bool(_FURTHER_RESULT.fullmatch(heading.lower()))


def _tell_rows_apart(columns: list[list[Any]]) -> bool:
    rows = list(zip(*columns, strict=True))
    return bool(columns) and len(Coded.of_values(rows).items) == len(rows)


def _decision(text: str, known: Mapping[str, Name]) -> Any:
    """Read a cell as an action, as a JSON table of probabilities, or as None if it is empty."""
    if text in known:
        return known[text]
    if text.lstrip().startswith("{") and ":" in text:
        try:
            return json.loads(text)
        except ValueError:
            raise input_error(
                f"{quote(text)} is neither an action nor a table of probabilities"
            ) from None
    return text.strip() or None


def _choices_in(table: _Table, labels: Sequence[str]) -> Choices:
    """Find what these actions choose, from the columns of choices."""
    groups = []
    for action, prefix in _CHOICE_PREFIXES.items():
        headings = [name for name in table.header if name.lower().startswith(prefix)]
        if headings and (heading := table.heading(action)):
            by_choice = {name[len(prefix) :]: table.coded([name]) for name in headings}
            groups.append(ChoiceColumns(table.coded([heading]), by_choice))
    return choices_in(groups, labels, has_types=not table.is_sheet)
