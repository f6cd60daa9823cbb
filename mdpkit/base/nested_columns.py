"""Columns that have a list or a dict in each row, and keep the items in columns of their own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from operator import mul
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded, Column
from mdpkit.base.output import as_json, quoted


@dataclass(frozen=True)
class Ragged(Column):
    """A list for each row: row `i` has the values `offsets[i]:offsets[i + 1]` of `items`."""

    items: Column
    offsets: Array

    def values(self) -> list[Any]:
        """A new list for each row."""
        return list(_by_row(self.items.values(), self.offsets))

    def json_texts(self) -> list[str]:
        """A JSON array for each row."""
        return [f"[{', '.join(own)}]" for own in _by_row(self.items.json_texts(), self.offsets)]

    def cells(self, delimiter: str) -> list[str]:
        """A JSON array for each row, or nothing for an empty list."""
        return quoted(("" if text == "[]" else text for text in self.json_texts()), delimiter)


@dataclass(frozen=True)
class Keyed(Column):
    """A dict for each row: row `i` has `offsets[i]:offsets[i + 1]` of `keys` and of `items`."""

    keys: Coded
    items: Column
    offsets: Array

    def values(self) -> list[Any]:
        """A new dict for each row."""
        entries = list(zip(self.keys.values(), self.items.values(), strict=True))
        return list(map(dict, _by_row(entries, self.offsets)))

    def json_texts(self) -> list[str]:
        """A JSON object for each row."""
        keys = Coded([f"{as_json(str(key))}: " for key in self.keys.items], self.keys.codes)
        entries = list(map(str.__add__, keys.values(), self.items.json_texts()))
        return [f"{{{', '.join(own)}}}" for own in _by_row(entries, self.offsets)]

    def cells(self, delimiter: str) -> list[str]:
        """A JSON object for each row."""
        return quoted(self.json_texts(), delimiter)


@dataclass(frozen=True)
class Runs(Column):
    """A list of `width` values for each row, which a flat table spreads over that many columns.

    The lists are held as runs of equal values, since a schedule seldom changes from one time to the
    next. Row `i` has the runs `offsets[i]:offsets[i + 1]`.

    Attributes:
        items: The value of each run.
        lengths: How many times each run has its value.
    """

    items: Column
    lengths: Array
    offsets: Array
    width: int

    def values(self) -> list[Any]:
        """A new list for each row."""
        every = self._one_by_one()
        return list(_by_row(every.values(), self.width * np.arange(len(self.offsets))))

    def json_texts(self) -> list[str]:
        """A JSON array for each row."""
        return [f"[{text}]" for text in self._joined(self.items.json_texts(), ", ")]

    def cells(self, delimiter: str) -> list[str]:
        """All the cells of each row, as one text."""
        return self._joined(self.items.cells(delimiter), delimiter)

    def headings(self, name: str) -> list[str]:
        """The name with each position in its brackets: `schedule[]` gives `schedule[0]` first."""
        return [name.replace("[]", f"[{position}]") for position in range(self.width)]

    def flat_columns(self) -> list[Column]:
        """A column for each position."""
        every = self._one_by_one()
        firsts = self.width * np.arange(len(self.offsets) - 1)
        return [every.at(firsts + position) for position in range(self.width)]

    def _one_by_one(self) -> Coded:
        """The values of all lists, one list after another."""
        runs = self.items.coded()
        codes = runs.codes.astype(np.min_scalar_type(-len(runs.items)))
        return Coded(runs.items, np.repeat(codes, self.lengths))

    def _joined(self, texts: list[str], separator: str) -> list[str]:
        """The text of each row's list, given that of each run's value."""
        runs = list(map(mul, [text + separator for text in texts], self.lengths.tolist()))
        return ["".join(own).removesuffix(separator) for own in _by_row(runs, self.offsets)]


@dataclass(frozen=True)
class Nested(Column):
    """A dict for each row. Each key has a column, or for an array, a column for each item."""

    parts: Mapping[str, Column | list[Column]]
    n_rows: int

    def values(self) -> list[Any]:
        """A new dict for each row."""
        columns = [
            part.values()
            if isinstance(part, Column)
            else list(map(list, self._rows([item.values() for item in part])))
            for part in self.parts.values()
        ]
        return [dict(zip(self.parts, row, strict=True)) for row in self._rows(columns)]

    def json_texts(self) -> list[str]:
        """A JSON object for each row, made by filling in one template."""
        template, columns = self._template()
        return list(map(template.__mod__, self._rows([each.json_texts() for each in columns])))

    def _template(self) -> tuple[str, list[Column]]:
        """The JSON of a row with `%s` for each value, and the columns that have those values."""
        entries, columns = [], []
        for key, part in self.parts.items():
            if isinstance(part, Nested):
                text, own = part._template()
            elif isinstance(part, Column):
                text, own = "%s", [part]
            else:
                text, own = f"[{', '.join(['%s'] * len(part))}]", part
            entries.append(f"{as_json(key).replace('%', '%%')}: {text}")
            columns += own
        return f"{{{', '.join(entries)}}}", columns

    def _rows(self, columns: list[list[Any]]) -> Iterable[tuple[Any, ...]]:
        return zip(*columns, strict=True) if columns else [()] * self.n_rows


def _by_row(items: list[Any], offsets: Array) -> Iterable[list[Any]]:
    """Each row's part of the items."""
    return (items[start:end] for start, end in pairwise(offsets.tolist()))
