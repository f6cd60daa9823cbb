"""CSV files as spreadsheets save them, read by the names of their columns.

The delimiter, a title above the header, letter case, padding and empty rows do not matter. What
cannot be read safely is refused with its line. A workbook's sheet comes here as a `WorkbookText`.
"""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice, zip_longest
from operator import itemgetter
from typing import Any

from mdpkit.base.columns import Coded
from mdpkit.base.errors import FilePosition, Problem, SpecError, input_error
from mdpkit.base.text import FORMULA, listing, nearest, quote, suggest
from mdpkit.readers.cells import (
    UnreadableCell,
    WorkbookText,
    check_computed,
    decimal_mark_of,
    number_in,
)
from mdpkit.readers.files import ENCODING_REMEDY

_USUAL_DECIMAL_MARKS = {",": ".", ";": ",", "\t": None}
"""For each delimiter, the decimal mark of the spreadsheets that save with it."""
_DELIMITERS = tuple(_USUAL_DECIMAL_MARKS)
_LINE = re.compile(r".+\n?|\n")
MOST_ROWS_TO_HEADER = 100


@dataclass(frozen=True)
class Sheet:
    """The rows under a header. `read_sheet` makes one.

    Empty rows are left out, and a row may have fewer cells than the header. Methods take a column
    by its name, and a row by its index in `rows`.
    """

    name: str
    text: str
    delimiter: str
    header: list[str]
    header_line: int
    """The header's line in the file, counted from 1."""
    rows: list[list[str]]
    _spellings: dict[str, str] = field(default_factory=dict)
    """For each name in its Unicode normal form, the spelling in which it was first met."""

    @property
    def is_workbook(self) -> bool:
        """Whether the cells come from a workbook, so that no delimiter can have split one."""
        return isinstance(self.text, WorkbookText)

    def position(self, column: str) -> int | None:
        """Return where a column stands, or None. An exact match goes before one in another case."""
        positions = self._exact_positions.get(column)
        if not positions:
            positions = self._caseless_positions.get(column.casefold(), [])
        if len(positions) > 1:
            raise self._repeated_column(column)
        return positions[0] if positions else None

    def has(self, column: str) -> bool:
        """Whether the header names this column, in any letter case."""
        return self.position(column) is not None

    def raw_cells(self, position: int) -> list[str]:
        """Return the cell at this position in each row, as it was written."""
        with suppress(IndexError):  # It is seldom that a row is short.
            return list(map(itemgetter(position), self.rows))
        return [row[position] if position < len(row) else "" for row in self.rows]

    def cells(self, column: str) -> list[str]:
        """Return a column's `texts`. A column that is absent is all blank."""
        position = self.position(column)
        if position is None:
            return [""] * len(self.rows)
        cells = self.texts(position)
        self._check_computed(cells, [cells])
        return cells

    def coded_cells(self, columns: Sequence[str]) -> Coded:
        """Return the `cells` of several columns, one row after another. None may be absent.

        Each different cell is tidied only once, which is quick for a wide table of few names.
        """
        positions = [at for at in map(self.position, columns) if at is not None]
        width = 1 + max(positions)
        rows = (row if len(row) >= width else row + [""] * width for row in self.rows)
        picked = map(itemgetter(*positions), rows)
        written = Coded.of_values(chain.from_iterable(picked) if len(positions) > 1 else picked)
        texts = Coded.of_values(self._tidied(written.items))
        self._check_computed(texts.items, map(self.texts, positions))
        return Coded(texts.items, texts.codes[written.codes])

    def _check_computed(self, texts: Iterable[str], columns: Iterable[list[str]]) -> None:
        """Refuse a workbook's formula that has no value, among these texts of these columns."""
        try:
            for text in dict.fromkeys(texts) if self.is_workbook else ():
                check_computed(text)
        except UnreadableCell as error:
            raise self._unreadable(text, columns, error) from None

    def texts(self, position: int) -> list[str]:
        """Return the text at this position in each row, without padding.

        The apostrophe that keeps a formula from running is removed, and names that differ only in
        how their accents are encoded get one spelling.
        """
        return self._tidied(self.raw_cells(position))

    def _tidied(self, written: Iterable[str]) -> list[str]:
        cells = list(map(str.strip, written))
        if self._has_apostrophes:
            cells = [
                text[1:] if text[:1] == "'" and FORMULA.match(text, 1) else text for text in cells
            ]
        if self._has_split_accents:
            cells = [
                self._spellings.setdefault(unicodedata.normalize("NFC", text), text)
                for text in cells
            ]
        return cells

    def filled(self, column: str) -> list[str]:
        """Return a column's text, or raise `SpecError` if any of its cells is blank."""
        cells = self.cells(column)
        if "" in cells:
            raise self.input_error(cells.index(""), f"the cell under {quote(column)} is empty")
        return cells

    def numbers(self, *columns: str) -> list[list[float | str | None]]:
        """Return a list for each column, of numbers, None for blanks, and other text as it is.

        The columns are read together, since a cell in one can show the decimal mark of them all.
        """
        column_cells = [self.cells(column) for column in columns]
        distinct = dict.fromkeys(chain.from_iterable(column_cells))
        decimal_mark = self.decimal_mark(distinct)
        meanings: dict[str, float | str | None] = {}
        try:
            for text in distinct:
                meanings[text] = self.number(text, decimal_mark) if text else None
        except UnreadableCell as error:
            raise self._unreadable(text, column_cells, error) from None
        return [list(map(meanings.__getitem__, cells)) for cells in column_cells]

    def number(self, text: str, decimal_mark: str | None) -> float | str:
        """Return what `number_in` makes of a cell, unless a workbook holds it as a number."""
        return float(text) if text in self._stored_numbers else number_in(text, decimal_mark)

    def decimal_mark(self, cells: Iterable[str]) -> str | None:
        """Return the mark that the cells show, or else the usual one. None if that is in doubt."""
        typed = (text for text in cells if text not in self._stored_numbers)
        marks = set(map(decimal_mark_of, typed)) - {""}
        if not marks and not self.is_workbook:
            return _USUAL_DECIMAL_MARKS[self.delimiter]
        return marks.pop() if len(marks) == 1 else None

    def check_columns(self, known: Sequence[str], lacks_one: bool) -> None:
        """Refuse a column that is there twice, or that could be a known one misnamed.

        Another column, such as one for notes, is passed over unless its name is near that of an
        absent one. If `lacks_one` says that a usual column is absent, no other is passed over.
        """
        absent = [column for column in known if not self.has(column)]
        for name in filter(None, self.header):
            if len(self._caseless_positions[name.casefold()]) > 1:
                raise self._repeated_column(name)
            if name.casefold() not in known and (lacks_one or nearest(name, absent)):
                raise self.input_error(None, f"unknown column {quote(name)}", suggest(name, known))

    def place(self, row: int | None) -> FilePosition:
        """Return where a row stands in the file. None stands for the header."""
        return self.place_of_line(self.header_line if row is None else self.row_spans[row][1])

    def place_of_line(self, line: int) -> FilePosition:
        """Return the position of a whole line, counted from 1."""
        text = self.text.split("\n", line)[line - 1]
        return FilePosition(self.name, line, 1, len(text), text)

    def input_error(self, row: int | None, message: str, remedy: str = "") -> SpecError:
        """Return an error that shows a row, or for None, the header."""
        return SpecError(Problem(message, remedy=remedy, place=self.place(row)))

    @contextmanager
    def locating(self, key: str) -> Iterator[None]:
        """Give each problem that is raised about `key[row]` of a spec the place of that row."""

        def located(problem: Problem) -> Problem:
            path = problem.site.path
            if len(path) < 2 or path[0] != key:
                return problem
            return replace(problem, place=self.place(int(path[1])))

        try:
            yield
        except SpecError as error:
            raise type(error)(*map(located, error.problems)) from None

    def _repeated_column(self, column: str) -> SpecError:
        return self.input_error(None, f"the column {quote(column)} is there twice")

    def _unreadable(
        self, text: str, columns: Iterable[list[str]], error: UnreadableCell
    ) -> SpecError:
        row = next(cells.index(text) for cells in columns if text in cells)
        return self.input_error(row, f"{quote(text)} {error.finding}", error.remedy)

    @cached_property
    def _stored_numbers(self) -> frozenset[str]:
        return self.text.numbers if isinstance(self.text, WorkbookText) else frozenset()

    @cached_property
    def _exact_positions(self) -> dict[str, list[int]]:
        return _positions_by_name(self.header)

    @cached_property
    def _caseless_positions(self) -> dict[str, list[int]]:
        return _positions_by_name(map(str.casefold, self.header))

    @cached_property
    def _has_apostrophes(self) -> bool:
        return "'" in self.text

    @cached_property
    def _has_split_accents(self) -> bool:
        return not unicodedata.is_normalized("NFC", self.text)

    @cached_property
    def row_spans(self) -> list[tuple[int, int]]:
        """The first and the last line of each row. It is seldom needed, so it is found anew."""
        reader = csv_reader(self.text, self.delimiter)
        spans = []
        first_line = 1
        for row in reader:
            if first_line > self.header_line and "".join(row).strip():
                spans.append((first_line, reader.line_num))
            first_line = reader.line_num + 1
        return spans


def _positions_by_name(names: Iterable[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[name].append(position)
    return dict(positions)


def csv_reader(text: str, delimiter: str, *, strict: bool = False) -> Any:
    """Return an iterator of rows, whose `line_num` is the line on which the latest one ended."""
    # `StringIO` would first copy all of the text, at four bytes to a character.
    lines = map(re.Match.group, _LINE.finditer(text))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


@contextmanager
def refusing_bad_csv(name: str, reader: Any) -> Iterator[None]:
    """Turn an error of a `csv_reader` into a `SpecError` with its line."""
    try:
        yield
    except csv.Error as error:
        raise input_error(
            f"{name}: line {reader.line_num} is not CSV: {error}", remedy="Is a quote left open?"
        ) from None


def read_sheet(name: str, text: str, required: Sequence[str], remedy: str = "") -> Sheet:
    """Split a file's text into a header and rows.

    The header is the first row that has all the `required` columns, and the delimiter is the one
    that makes it so. If there is no such row, the error carries `remedy`.
    """
    wanted = {column.casefold() for column in required}
    most_found: set[str] = set()
    for delimiter in _DELIMITERS:
        reader = csv_reader(text, delimiter)
        with refusing_bad_csv(name, reader):
            for row in islice(filter(any, reader), MOST_ROWS_TO_HEADER):
                found = wanted & {cell.strip().casefold() for cell in row}
                most_found = max(most_found, found, key=len)
                if found == wanted:
                    return sheet_under(name, text, delimiter, reader.line_num)

    missing = [column for column in required if column.casefold() not in most_found]
    noun = "columns" if len(missing) > 1 else "column"
    if "\0" in text:  # UTF-16 text is full of these.
        remedy = ENCODING_REMEDY
    raise input_error(f"{name}: no header row has the {noun} {listing(missing)}", remedy=remedy)


def sheet_under(name: str, text: str, delimiter: str, header_line: int) -> Sheet:
    """Return the sheet whose header ends on this line, after checking the shape of its rows."""
    try:
        header, rows = _split(csv_reader(text, delimiter, strict=True), header_line)
        has_odd_quotes = False
    except csv.Error:
        reader = csv_reader(text, delimiter)
        with refusing_bad_csv(name, reader):
            header, rows = _split(reader, header_line)
        has_odd_quotes = True
    if isinstance(text, WorkbookText):
        return Sheet(f"{name}[{text.sheet}]", text, delimiter, header, header_line, rows)
    sheet = Sheet(name, text, delimiter, header, header_line, rows)
    if has_odd_quotes:
        _check_quotes(sheet)
    _check_row_lengths(sheet)
    return sheet


def _split(reader: Any, header_line: int) -> tuple[list[str], list[list[str]]]:
    """Return the header that ends on this line, and the rows under it that are not empty."""
    header = next(row for row in reader if reader.line_num == header_line)
    rows = [row for row in reader if row and (row[0].strip() or "".join(row).strip())]
    return [cell.strip() for cell in header], rows


def _check_quotes(sheet: Sheet) -> None:
    """Refuse a quote that is left open, since it swallows the rows up to the next quote."""
    # Padding after a closing quote is harmless, but a strict reader refuses it.
    unpadded = re.sub(r'" +', '"', sheet.text)
    reader = csv_reader(unpadded, sheet.delimiter, strict=True)
    while True:
        first_line = reader.line_num + 1
        try:
            next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            # A stray quote within one line swallows nothing, and is let pass.
            if reader.line_num > first_line or "end of data" in str(error):
                problem = Problem(
                    "a quote in this row is left open",
                    remedy='Close it. Within a quoted cell, write a quote as "".',
                    place=sheet.place_of_line(first_line),
                )
                raise SpecError(problem) from None


def _check_row_lengths(sheet: Sheet) -> None:
    """Refuse a filled cell with no name above it, which an unquoted comma may have pushed there.

    The first column may be nameless, as the index that pandas writes is.
    """
    header = sheet.header
    longest_row = max(map(len, sheet.rows), default=0)
    if all(header[1:]) and longest_row <= len(header):
        return
    for index, row in enumerate(sheet.rows):
        named_cells = zip_longest(header[1 : len(row)], row[1:])
        if any(cell.strip() for name, cell in named_cells if not name):
            raise sheet.input_error(
                index,
                "this row has more cells than the header has names",
                "If a name or a number has a comma in it, put that cell in quotes.",
            )
