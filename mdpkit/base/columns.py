"""The columns of a table, each of a kind that is quick to spell for millions of rows.

Most columns of a result have few different values. Each is spelt once, and numpy spreads the texts
over the rows. `nested_columns.py` has those whose values are lists or dicts.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, distinct, offsets_of
from mdpkit.base.output import as_json, cell, quoted

_WITHOUT_EXPONENT = (1e-4, 1e16)
"""Python spells a float without an exponent if its size is in this range."""


def number(value: float | None) -> float | str | None:
    """A float as JSON can hold it: an infinity becomes text, and NaN, for unknown, becomes None."""
    if value is None or math.isnan(value):
        return None
    return float(value) if math.isfinite(value) else str(value)


def numbers(values: Array) -> list[Any]:
    """The `number` of each value in an array."""
    listed: list[Any] = values.tolist()
    return listed if np.isfinite(values).all() else list(map(number, listed))


class Column:
    """A value for each row. A subclass gives `values`, and may have faster ways to the rest."""

    def values(self) -> list[Any]:
        """Each row's value."""
        raise NotImplementedError

    def json_texts(self) -> list[str]:
        """Each row's value as JSON."""
        return list(map(as_json, self.values()))

    def cells(self, delimiter: str) -> list[str]:
        """Each row's value as it stands in a CSV file with this delimiter."""
        return quoted(map(cell, self.values()), delimiter)

    def coded(self) -> Coded:
        """The same values, as codes."""
        values = self.values()
        return Coded(values, np.arange(len(values)))

    def headings(self, name: str) -> list[str]:
        """The headings that this column has in a flat table, where its own name is `name`."""
        return [name]

    def flat_columns(self) -> list[Column]:
        """The column under each of those headings."""
        return [self]


@dataclass(frozen=True)
class Listed(Column):
    """Any values."""

    items: list[Any]

    def values(self) -> list[Any]:
        """The items themselves."""
        return self.items


@dataclass(frozen=True)
class Numbers(Column):
    """Floats, integers or truth values. NaN stands for none.

    Attributes:
        array: The numbers.
        is_for_python: Whether `values` leaves infinities and NaN as floats.
    """

    array: Array
    is_for_python: bool = False

    def values(self) -> list[Any]:
        """The `number` of each, or for Python, the numbers themselves."""
        return list(self.array.tolist()) if self.is_for_python else numbers(self.array)

    def json_texts(self) -> list[str]:
        """The shortest text that gives each number back."""
        return self._texts(as_json)

    def cells(self, delimiter: str) -> list[str]:
        """The shortest text that gives each number back."""
        return self._texts(cell)

    def _texts(self, spell: Callable[[Any], str]) -> list[str]:
        """The `repr` of each finite number, and what `spell` makes of each other's `number`."""
        from pydantic_core import to_json

        if not len(self.array):
            return []
        # This is five times as fast as `repr`, from which it differs only in its exponents.
        texts = to_json(self.array.tolist())[1:-1].decode().split(",")
        if self.array.dtype.kind != "f":
            return texts
        sizes, (least, most) = np.abs(self.array), _WITHOUT_EXPONENT
        is_plain = (sizes == 0) | ((least <= sizes) & (sizes < most))
        rows = np.flatnonzero(~is_plain)
        others, codes = np.unique(self.array[rows], return_inverse=True)
        spelt = [repr(x) if math.isfinite(x) else spell(number(x)) for x in others.tolist()]
        return _replaced(texts, rows, _taken(spelt, codes))


@dataclass(frozen=True)
class Coded(Column):
    """Values that repeat: row `i` has `items[codes[i]]`."""

    items: Sequence[Any]
    codes: Array

    @staticmethod
    def of(keys: Array, items_at: Callable[[Array], Sequence[Any]]) -> Coded:
        """The column for these integers, where `items_at` says what some of them stand for."""
        used, codes = distinct(keys)
        return Coded(items_at(used), codes)

    @staticmethod
    def of_values(values: Iterable[Any]) -> Coded:
        """The column of these values, in which equal ones share a code.

        If any cannot be hashed, as a dict cannot, they must come as a list. Those are then told
        apart by their `repr`.
        """
        numbering: dict[Any, int] = defaultdict(count().__next__)
        try:
            codes = np.fromiter(map(numbering.__getitem__, values), np.int32)
        except TypeError:
            keys = [each if _is_hashable(each) else (repr, repr(each)) for each in values]
            by_key = dict(zip(keys, values, strict=True))
            return Coded(list(by_key.values()), Coded.of_values(keys).codes)
        return Coded(list(numbering), codes)

    @staticmethod
    def joined(parts: Sequence[Coded]) -> Coded:
        """The rows of one column after another."""
        starts = offsets_of(np.array([len(part.items) for part in parts]))
        codes = [part.codes + start for part, start in zip(parts, starts, strict=False)]
        return Coded([item for part in parts for item in part.items], np.concatenate(codes))

    def at(self, rows: Array) -> Coded:
        """The column of these rows, with only the items that they use."""
        return Coded.of(self.codes[rows], lambda used: [self.items[at] for at in used.tolist()])

    def values(self) -> list[Any]:
        """The items, which rows with the same code share."""
        return _taken(self.items, self.codes)

    def json_texts(self) -> list[str]:
        """Each item is encoded once."""
        return _taken(list(map(as_json, self.items)), self.codes)

    def cells(self, delimiter: str) -> list[str]:
        """Each item is spelt once."""
        return _taken(quoted(map(cell, self.items), delimiter), self.codes)

    def coded(self) -> Coded:
        """This column itself."""
        return self


@dataclass(frozen=True)
class Patched(Column):
    """The values of `usual`, but in `rows` those of `patch`, which has only these rows."""

    usual: Coded
    rows: Array
    patch: Column

    def values(self) -> list[Any]:
        """Each row's value, from whichever column has it."""
        return self.coded().values()

    def json_texts(self) -> list[str]:
        """Each column encodes its own rows."""
        return _replaced(self.usual.json_texts(), self.rows, self.patch.json_texts())

    def cells(self, delimiter: str) -> list[str]:
        """Each column spells its own rows."""
        return _replaced(self.usual.cells(delimiter), self.rows, self.patch.cells(delimiter))

    def coded(self) -> Coded:
        """The usual items, and then an item for each row of the patch."""
        codes = self.usual.codes.astype(np.intp)
        codes[self.rows] = len(self.usual.items) + np.arange(len(self.rows))
        return Coded([*self.usual.items, *self.patch.values()], codes)


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _taken(items: Sequence[Any], codes: Array) -> list[Any]:
    """The item for each code."""
    taken: list[Any] = np.fromiter(items, object, len(items))[codes].tolist()
    return taken


def _replaced(texts: list[str], rows: Array, new_texts: Iterable[str]) -> list[str]:
    """Put new texts in some rows of `texts`, and return that."""
    for row, text in zip(rows.tolist(), new_texts, strict=True):
        texts[row] = text
    return texts
