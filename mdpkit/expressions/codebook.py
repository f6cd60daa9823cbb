"""Numbering the different values that an expression takes, so that a number can stand for each."""

from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, distinct_rows
from mdpkit.expressions.values import Categorical, InvalidRows, Lists, Value, item, numbers, quoted


class Codebook:
    """Gives each number, boolean, label or array a code from 1, the first time that it is met.

    Numbers are the same if they agree to 12 digits, so `0.1 + 0.2` is `0.3`. As everywhere in
    expressions, `true` equals 1.
    """

    def __init__(self) -> None:
        self._codes: dict[Any, int] = {}
        self._has_numbers = False

    def codes_of(self, value: Value) -> Array:
        """Return the code of each row."""
        examples, groups = distinct_rows(_columns(value), len(value))
        codes = np.zeros(len(examples), np.int64)
        for group, row in enumerate(examples.tolist()):
            try:
                key = self._key(item(value, row))
            except TypeError:
                need = "a number, a boolean, a label or an array"
                message = f"{need} is needed here, not {quoted(value, row)}"
                raise InvalidRows(groups == group, message) from None
            codes[group] = self._codes.setdefault(key, len(self._codes) + 1)
        return np.asarray(codes[groups])

    def values(self) -> list[Any]:
        """Return the value of each code from 1. Among numbers, booleans are given as 0 and 1."""
        return list(map(self._literal, self._codes))

    def _key(self, literal: Any) -> Any:
        if isinstance(literal, list):
            return tuple(map(self._key, literal))
        if isinstance(literal, bool | str):
            return literal
        if not isinstance(literal, int | float):
            raise TypeError
        self._has_numbers = True
        if isinstance(literal, int):
            return literal
        is_whole = literal.is_integer() and abs(literal) < 2**53
        number = literal if is_whole else float(f"{literal:.12g}")
        return int(number) if number.is_integer() and abs(number) < 2**53 else number

    def _literal(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return list(map(self._literal, key))
        return int(key) if isinstance(key, bool) and self._has_numbers else key


def _columns(value: Value) -> list[Array]:
    """Return columns on all of which two rows agree only if they have the same value."""
    if isinstance(value, Categorical):
        return [value.codes]
    if not isinstance(value, Lists):
        return [numbers(value)]
    _, elements = distinct_rows(_columns(value.elements), len(value.elements))
    padded = np.append(elements, -1)
    return [
        padded[np.where(position < value.lengths, value.starts + position, -1)]
        for position in range(value.lengths.max(initial=0))
    ]
