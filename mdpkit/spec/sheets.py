"""CSV files as spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import Any

from mdpkit.errors import Place, Problem, SpecError, mistake
from mdpkit.text import FORMULA, listing, nearest, quote, suggest

_USUAL_POINTS = {",": ".", ";": ",", "\t": None}
"""For each delimiter, the decimal mark of the spreadsheets that save with it."""
_TITLE_ROWS = 100
_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<group>[.,' \xa0\u202f\u2019])\d{3}((?P=group)\d{3})*(?P<rest>[.,]\d+)?", re.ASCII
)
_IN_EXPRESSION = re.compile(r"(?<![\w.])[1-9]\d{0,2}\.\d{3}(?!\d)", re.ASCII)
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{1,2}[-. ]+(jan|feb|m[aä]r|apr|ma[iy]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])\w*", re.I
)


@dataclass(frozen=True)
class Sheet:
    """The rows under a header. Empty rows are left out."""

    name: str
    text: str
    delimiter: str
    header: list[str]
    header_line: int
    rows: list[list[str]]
    _spellings: dict[str, str] = field(default_factory=dict)
    """Names that look the same are one name, spelt as it was first."""

    def position(self, column: str) -> int | None:
        """Headers match in any letter case, but an exact match goes first."""
        for names, wanted in ((self.header, column), ([x.casefold() for x in self.header], column.casefold())):
            if names.count(wanted) > 1:
                raise self.mistake(None, f"the column {quote(column)} is there twice")
            if wanted in names:
                return names.index(wanted)
        return None

    def cells(self, column: str) -> list[str]:
        """Without padding, and without the apostrophe that keeps a formula from running. Blank if there are none."""
        if (position := self.position(column)) is None:
            return [""] * len(self.rows)
        cells = list(map(str.strip, map(itemgetter(position), self.rows)))
        if "'" in self.text:
            cells = [text[1:] if text[:1] == "'" and FORMULA.match(text, 1) else text for text in cells]
        if self._has_split_accents:
            cells = [self._spellings.setdefault(unicodedata.normalize("NFC", text), text) for text in cells]
        return cells

    @cached_property
    def _has_split_accents(self) -> bool:
        return not unicodedata.is_normalized("NFC", self.text)

    def filled(self, column: str) -> list[str]:
        if "" in (cells := self.cells(column)):
            raise self.mistake(cells.index(""), f"the cell under {quote(column)} is empty")
        return cells

    def numbers(self, *columns: str) -> list[list[float | str | None]]:
        """For each of the columns: numbers, None for blanks, and any other text as it is."""
        texts = [self.cells(column) for column in columns]
        distinct = {text: _bare(text) for cells in texts for text in dict.fromkeys(cells)}
        marks = {mark for bare in distinct.values() for mark in _decimal_mark(bare)}
        point = marks.pop() if len(marks) == 1 else None if marks else _USUAL_POINTS[self.delimiter]
        meanings: dict[str, float | str | None] = {}
        for text, bare in distinct.items():
            try:
                meanings[text] = _number(text, bare, point) if text else None
            except ValueError as error:
                row = next(cells.index(text) for cells in texts if text in cells)
                raise self.mistake(row, f"{quote(text)} {error.args[0]}", error.args[1]) from None
        return [list(map(meanings.__getitem__, cells)) for cells in texts]

    def check_columns(self, known: Sequence[str], lacks_one: bool) -> None:
        """Another column, such as notes, is passed over unless it could be one of the known ones, misnamed."""
        absent = [column for column in known if self.position(column) is None]
        for name in self.header:
            if name and [other.casefold() for other in self.header].count(name.casefold()) > 1:
                raise self.mistake(None, f"the column {quote(name)} is there twice")
            if name and name.casefold() not in known and (lacks_one or nearest(name, absent)):
                raise self.mistake(None, f"unknown column {quote(name)}", suggest(name, known))

    @cached_property
    def _lines(self) -> list[int]:
        reader = _reader(self.text, self.delimiter)
        return [reader.line_num for row in reader if reader.line_num > self.header_line and "".join(row).strip()]

    def place(self, row: int | None) -> Place:
        """Of a row, or of the header."""
        line = self.header_line if row is None else self._lines[row]
        text = self.text.split("\n", line)[line - 1]
        return Place(self.name, line, 1, len(text), text)

    def mistake(self, row: int | None, message: str, remedy: str = "") -> SpecError:
        return SpecError(Problem(message, remedy=remedy, place=self.place(row)))

    @contextmanager
    def locating(self, key: str) -> Iterator[None]:
        """Give its row to each problem that is raised about an item of `key`."""
        try:
            yield
        except SpecError as error:
            rows = [x.site.path[1] if x.site.path[:1] == (key,) and x.site.path[1:] else None for x in error.problems]
            pairs = zip(error.problems, rows, strict=True)
            raise type(error)(
                *(x if row is None else replace(x, place=self.place(int(row))) for x, row in pairs)
            ) from None


def _reader(text: str, delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def read_sheet(name: str, text: str, required: Sequence[str], remedy: str = "") -> Sheet:
    """The header is the first row with the required columns, and it shows which delimiter the file has."""
    wanted, closest = {column.casefold() for column in required}, set[str]()
    for delimiter in _USUAL_POINTS:
        reader = _reader(text, delimiter)
        try:
            for row in islice(filter(None, reader), _TITLE_ROWS):
                header = [cell.strip() for cell in row]
                closest = max(closest, wanted & {cell.casefold() for cell in header}, key=len)
                if closest == wanted:
                    line = reader.line_num
                    sheet = Sheet(name, text, delimiter, header, line, [x for x in reader if "".join(x).strip()])
                    _check_quotes(sheet)
                    return _checked(sheet)
        except csv.Error as error:
            raise mistake(
                f"{name}: line {reader.line_num} is not CSV: {error}", remedy="Is a quote left open?"
            ) from None
    missing = [column for column in required if column.casefold() not in closest]
    if "\0" in text:
        remedy = "Save the file as UTF-8."
    raise mistake(f"{name}: no header row has the column{'s' * (len(missing) > 1)} {listing(missing)}", remedy=remedy)


def _check_quotes(sheet: Sheet) -> None:
    """A quote that is left open swallows the rows after it, up to the end or to the next quote."""
    if '"' not in sheet.text:
        return
    # Padding after a closing quote is harmless, but a strict reader refuses it.
    reader, start = _reader(re.sub(r'" +', '"', sheet.text), sheet.delimiter, strict=True), 1
    while True:
        try:
            next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if reader.line_num > start or "end of data" in str(error):
                text = sheet.text.split("\n", start)[start - 1]
                remedy = 'Close it. Within a quoted cell, write a quote as "".'
                place = Place(sheet.name, start, 1, len(text), text)
                raise SpecError(Problem("a quote in this row is left open", remedy=remedy, place=place)) from None
        start = reader.line_num + 1


def _checked(sheet: Sheet) -> Sheet:
    width, unnamed = len(sheet.header), [k for k, name in enumerate(sheet.header) if not name and k]
    if unnamed or set(map(len, sheet.rows)) != {width}:
        for index, row in enumerate(sheet.rows):
            row += [""] * (width - len(row))
            if "".join([*row[width:], *(row[k] for k in unnamed)]).strip():
                remedy = "If a name or a number has a comma in it, put that cell in quotes."
                raise sheet.mistake(index, "this row has more cells than the header has names", remedy)
    return sheet


def _bare(text: str) -> str:
    return text.removesuffix("%").rstrip().replace("\u2212", "-")


def _decimal_mark(bare: str) -> str:
    """The one that this number proves the file to use, if any."""
    if grouped := _GROUPED.fullmatch(bare):
        return (grouped["rest"] or "")[:1]
    return "".join(mark for mark in ".," if mark in bare) if _PLAIN.fullmatch(bare) else ""


def _number(text: str, bare: str, point: str | None) -> float | str:
    if _DATE.fullmatch(bare) and not _GROUPED.fullmatch(bare):
        raise ValueError(
            "looks like a date", "A spreadsheet turns 1/3 into one. Format the column as text, and retype it."
        )
    if re.fullmatch(r"\([\d.,' ]+%?\)", bare):
        raise ValueError(
            "is ambiguous: in accounts, brackets mean a negative number", "Use a minus sign, or no brackets."
        )
    if grouped := _GROUPED.fullmatch(bare):
        mark = grouped["group"]
        if grouped["rest"] or bare.count(mark) > 1 or mark not in ".,":
            bare = bare.replace(mark, "")
        elif mark != point:
            raise ValueError(
                f"is ambiguous: {mark!r} may mark thousands or decimals", "Write it with no thousands mark."
            )
    elif not _PLAIN.fullmatch(bare):
        if point != "." and (mistakable := _IN_EXPRESSION.search(bare)):
            raise ValueError(f"is ambiguous: {mistakable[0]} may have a thousands mark", "Write it without one.")
        return text
    if abs(value := float(bare.replace(",", ".")) / (100 if text.endswith("%") else 1)) == float("inf"):
        raise ValueError("is too large for a 64-bit float", "")
    return value
