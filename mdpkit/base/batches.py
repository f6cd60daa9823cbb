"""Tables that are held by column, and their text as JSON and CSV.

A long table comes as a series of `Batch`es, so that its text is never whole in memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Column, Listed, Numbers
from mdpkit.base.nested_columns import Nested
from mdpkit.base.output import Encoded

ROWS_AT_ONCE = 2**15
"""A batch has about this many rows, if each is short."""


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of a table."""

    columns: dict[str, Column]
    n_rows: int

    @staticmethod
    def of(records: Iterable[Mapping[str, Any]]) -> Batch:
        """The table with a row for each record, and a column for each key that any of them has."""
        rows = list(records)
        names = dict.fromkeys(name for row in rows for name in row)
        columns = {name: _column_of([row.get(name) for row in rows]) for name in names}
        return Batch(columns, len(rows))

    def records(self) -> list[dict[str, Any]]:
        """Each row as a dict by column."""
        return Nested(self.columns, self.n_rows).values()

    def headings(self) -> list[str]:
        """The header of the flat table."""
        return [each for name, column in self.columns.items() for each in column.headings(name)]

    def flat_columns(self) -> dict[str, Column]:
        """The column under each of the `headings`."""
        columns = [each for column in self.columns.values() for each in column.flat_columns()]
        return dict(zip(self.headings(), columns, strict=True))


def _column_of(items: list[Any]) -> Column:
    """The column for some values. Floats stay numbers, though some be infinite or missing."""
    are_floats = {type(item) for item in items if item is not None} == {float}
    return Numbers(np.array(items, float), is_for_python=True) if are_floats else Listed(items)


def row_ranges(n_rows: int, size: int = ROWS_AT_ONCE) -> Iterator[Array]:
    """The indices of the rows in each batch of this size. A table without rows has one batch."""
    return (np.arange(start, min(n_rows, start + size)) for start in range(0, n_rows or 1, size))


def json_rows(batches: Iterable[Batch]) -> Iterator[Encoded]:
    """The rows of a table as JSON objects, for `write_data`."""
    for batch in batches:
        yield Encoded(Nested(batch.columns, batch.n_rows).json_texts())


def csv_lines(batches: Iterable[Batch], delimiter: str) -> Iterator[list[str]]:
    """Yield the header of a table, and then the rows of each batch, without their line ends."""
    for position, batch in enumerate(batches):
        if position == 0 and batch.columns:
            yield [delimiter.join(Listed(batch.headings()).cells(delimiter))]
        if batch.n_rows:
            cells = [column.cells(delimiter) for column in batch.columns.values()]
            yield list(map(delimiter.join, zip(*cells, strict=True)))


def write_batches(batches: Iterable[Batch], out: TextIO, delimiter: str = ",") -> None:
    """Write a table as CSV, with a header."""
    for lines in csv_lines(batches, delimiter):
        out.write("\r\n".join([*lines, ""]))
