"""The rows of the listed form as columns, from a spec or from a CSV file beside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from operator import attrgetter
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from mdpkit.base.errors import ROOT, KeyLocation, SpecError, input_error
from mdpkit.base.source import Source
from mdpkit.base.text import quote, suggest
from mdpkit.readers.spec.schema import Row

if TYPE_CHECKING:
    from mdpkit.readers.sheets import Sheet

_NAME_COLUMNS = ("from", "action", "to")
_NUMBER_COLUMNS = ("probability", "reward", "cost")
COLUMNS = _NAME_COLUMNS + _NUMBER_COLUMNS
"""The keys of a row that hold one cell each, and that are read from any sheet that has them."""
_ON_REQUEST = ("rate", "duration", "observation")
"""Those that are read from a sheet only if the spec lists them under `columns`."""
_KEYS = COLUMNS + _ON_REQUEST
_FIELDS = ("source", *_KEYS[1:])

_MANY_ROWS = 1_000
"""From this many rows, validating by column repays the time that it takes to set up."""


@dataclass(frozen=True)
class Columns:
    """A list for each key of a `Row`, with every row's value as it was written, or None.

    `measures` has such a list for each measure, in the order in which they are first written.
    """

    source: list[Any]
    action: list[Any]
    to: list[Any]
    probability: list[Any]
    reward: list[Any]
    cost: list[Any]
    rate: list[Any]
    duration: list[Any]
    observation: list[Any]
    measures: dict[str, list[Any]]
    remarks: tuple[str, ...]

    @cached_property
    def has_rates(self) -> bool:
        """Whether any row has a rate."""
        return self.first_row_with("rate") is not None

    @cached_property
    def has_durations(self) -> bool:
        """Whether any row has a duration."""
        return self.first_row_with("duration") is not None

    def first_row_with(self, key: str) -> int | None:
        """Return the first row that has this key, if any does."""
        cells = getattr(self, key)
        if cells.count(None) == len(cells):
            return None
        return next(row for row, cell in enumerate(cells) if cell is not None)

    @staticmethod
    def of_rows(rows: Sequence[Row]) -> Columns:
        """Return the columns of rows that have been validated."""
        cells = {name: list(map(attrgetter(name), rows)) for name in _FIELDS}
        return Columns(**cells, measures=_by_measure([row.measures for row in rows]), remarks=())

    @staticmethod
    def of_many_tables(rows: object) -> Columns | None:
        """Validate plain rows a column at a time, which is several times faster than row by row.

        The result is None if the rows are few, or if any is wrong. They should then be validated
        as `Row`s, which says where the mistake is.
        """
        if not isinstance(rows, list) or len(rows) < _MANY_ROWS or set(map(type, rows)) != {dict}:
            return None
        keys = set(chain.from_iterable(rows))
        if keys - {*_KEYS, "measures"}:
            return None
        absent = {name: [None] * len(rows) for name in _ON_REQUEST if name not in keys}
        try:
            cells = {name: absent.get(name) or _validated_column(name, rows) for name in _FIELDS}
            tables = _validated_column("measures", rows) if "measures" in keys else []
            return Columns(**cells, measures=_by_measure(tables), remarks=())
        except ValidationError:
            return None

    @staticmethod
    def of_sheet(sheet: Sheet, measures: Sequence[str], requested: Sequence[str]) -> Columns:
        """Return the columns of a CSV file, after checking it.

        Besides the usual ones, it has these `measures`, and those that are `requested`.
        """
        from mdpkit.readers.spills import check_spills

        _check_measure_columns(sheet, measures)
        _check_header(sheet, measures, requested)
        numeric = [*_NUMBER_COLUMNS, *(key for key in requested if key != "observation")]
        named = [*_NAME_COLUMNS, *(key for key in requested if key == "observation")]
        check_spills(sheet, [*numeric, *measures], named)
        action = [name or None for name in sheet.cells("action")]
        source = sheet.filled("from")
        to = sheet.filled("to")
        if "rate" in requested:
            sheet.filled("rate")
        numbers = sheet.numbers(*numeric, *measures)
        cells: dict[str, list[Any]] = {key: [None] * len(to) for key in _ON_REQUEST}
        cells |= zip(numeric, numbers, strict=False)
        by_measure = dict(zip(measures, numbers[len(numeric) :], strict=True))
        remarks: tuple[str, ...] = ()
        if "observation" in requested:
            cells["observation"] = [name or None for name in sheet.cells("observation")]
        elif sheet.has("observation") and "observation" not in map(str.casefold, measures):
            remarks = (f"the column observation is passed over. {_request(sheet, 'observation')}",)
        return Columns(source, action, to, **cells, measures=by_measure, remarks=remarks)

    def measure_sites(self) -> dict[str, KeyLocation]:
        """Return where each measure is first written. A blank column counts as in the first row."""
        sites = {}
        for name, cells in self.measures.items():
            first = next((row for row, cell in enumerate(cells) if cell is not None), 0)
            sites[name] = ROOT / "transitions" / first / "measures" / name
        return sites

    def tables(self) -> list[dict[str, Any]]:
        """Return the rows as a spec's tables, without the blank cells."""

        def filled(columns: dict[str, list[Any]], row: int) -> dict[str, Any]:
            return {key: cells[row] for key, cells in columns.items() if cells[row] is not None}

        plain = dict(zip(_KEYS, attrgetter(*_FIELDS)(self), strict=True))
        return [
            filled(plain, row) | ({"measures": own} if (own := filled(self.measures, row)) else {})
            for row in range(len(self.to))
        ]


def _by_measure(tables: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Turn each row's table of measures into a column for each measure."""
    names = dict.fromkeys(chain.from_iterable(tables))
    return {name: list(map(dict.get, tables, repeat(name))) for name in names}


def _check_header(sheet: Sheet, measures: Sequence[str], requested: Sequence[str]) -> None:
    """Refuse a sheet that lacks a requested column, or has one that should not be passed over."""
    for position, name in enumerate(requested):
        if not sheet.has(name):
            site = ROOT / "transitions" / "columns" / position
            message = f"{sheet.name} has no column {quote(name)}"
            raise input_error(message, site, suggest(name, sheet.header))
    usual = [key for key in COLUMNS if key != "probability" or "rate" not in requested]
    lacks_one = [key for key in usual if not sheet.has(key)] not in ([], ["reward"], ["cost"])
    known = [*COLUMNS, *requested, *map(str.casefold, measures)]
    for name in map(str.casefold, sheet.header):
        if lacks_one and name in _ON_REQUEST and name not in known:
            raise unread_column_error(sheet, name)
    sheet.check_columns(known, lacks_one)


def unread_column_error(sheet: Sheet, name: str) -> SpecError:
    """Return the error for a column that is read on request, and that is not asked for."""
    message = f"the column {quote(name)} is read only on request"
    return sheet.input_error(None, message, _request(sheet, name))


def _request(sheet: Sheet, name: str) -> str:
    return (
        "Ask for it in a spec beside the sheet: "
        f'transitions = {{ file = "{PurePath(sheet.name).name}", columns = ["{name}"] }}.'
    )


def _check_measure_columns(sheet: Sheet, measures: Sequence[str]) -> None:
    if measures and not sheet.rows:
        raise sheet.input_error(None, "there are no rows under this header")
    for position, name in enumerate(measures):
        site = ROOT / "transitions" / "measures" / position
        if name.casefold() in _NAME_COLUMNS:
            raise input_error(f"the column {quote(name)} holds names, and not a measure", site)
        if not sheet.has(name):
            message = f"{sheet.name} has no column {quote(name)}"
            raise input_error(message, site, suggest(name, sheet.header))


def _validated_column(name: str, rows: list[dict[str, Any]]) -> list[Any]:
    """Return every row's value for one field of `Row`, validated as that field would be."""
    field = Row.model_fields[name]
    item_type: Any = field.rebuild_annotation()
    adapter = TypeAdapter(list[item_type], config=Row.model_config)
    key = field.alias or name
    absent = None if field.is_required() else field.default
    return adapter.validate_python(list(map(dict.get, rows, repeat(key), repeat(absent))))


def parse_rows_sheet(source: Source) -> Sheet:
    """Parse the text of a CSV file of rows, which must have the columns `from` and `to`."""
    from mdpkit.readers.sheets import read_sheet

    remedy = f"The columns are {', '.join(COLUMNS)}."
    return read_sheet(source.name, source.text, ("from", "to"), remedy)
