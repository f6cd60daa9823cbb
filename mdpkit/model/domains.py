"""The values that each variable of a state can take, and whole states packed into sortable keys.

A variable's value is held as its index in the variable's domain. The indices of all variables are
the digits of one mixed-radix number, the key. With x in 0..2 and y in 0..9, the state x=2, y=7 has
the key 2 * 10 + 7. Here 10 is the stride of x, and 1 is that of y.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, index_type
from mdpkit.base.text import listing, quote

Scalar = bool | int | float | str

Shapes = Mapping[str, int | None]
"""For each variable or choice, its size if it is an array, and otherwise None."""

MATCH_TOLERANCE = 1e-9
"""A float stands for a member of a domain if their relative difference is no more than this."""
LARGEST_EXACT = 2**53
"""A float can hold every integer below this."""

_ITEM_NAME = re.compile(r"(.+)\[\d+\]")


def item_name(array: str, position: int) -> str:
    """The name of one item of an array, such as `stock[2]`. Each item is a variable of its own."""
    return f"{array}[{position}]"


def item_names(name: str, size: int | None) -> list[str]:
    """The names of an array's items, or for the size None, just the name."""
    return [name] if size is None else [item_name(name, position) for position in range(size)]


def shapes_of(names: Iterable[str]) -> tuple[Shapes, list[str]]:
    """The inverse of `item_names`. It also gives the names again, with an array's items in order.

    `a[1]`, `b` and `a[0]` have the shapes `{"a": 2, "b": None}`. Items that are not a whole array
    stay as they are.
    """
    by_array: dict[str, list[str]] = {}
    for name in names:
        match = _ITEM_NAME.fullmatch(name)
        by_array.setdefault(match[1] if match else name, []).append(name)
    shapes: dict[str, int | None] = {}
    for array, items in by_array.items():
        is_whole = set(items) == set(item_names(array, len(items)))
        shapes |= {array: len(items)} if is_whole else dict.fromkeys(items)
    return shapes, [item for name, size in shapes.items() for item in item_names(name, size)]


def grouped(shapes: Shapes, items: Iterable[Scalar]) -> dict[str, Any]:
    """A value for each name, given the items of all of them in order. An array's is a list."""
    rest = iter(items)
    return {
        name: next(rest) if size is None else list(islice(rest, size))
        for name, size in shapes.items()
    }


def spread(values: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `grouped`: `{"a": [5, 7]}` gives `{"a[0]": 5, "a[1]": 7}`."""
    items: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
            items.update(zip(item_names(name, len(value)), value, strict=True))
        else:
            items[name] = value
    return items


@dataclass(frozen=True)
class RangeDomain:
    """The `size` integers `low`, `low + step`, `low + 2 * step` and so on."""

    low: int
    step: int
    size: int

    def items_at(self, indices: Array) -> list[Scalar]:
        """The members with these indices."""
        items: list[Scalar] = (self.low + indices * self.step).tolist()
        return items

    def index_of(self, item: object) -> int | None:
        """The index of a member, or None for anything else."""
        if not isinstance(item, int | float) or not math.isfinite(item):
            return None
        integer = round(item)
        if abs(item - integer) > MATCH_TOLERANCE * max(1, abs(item)):
            return None
        index, remainder = divmod(integer - self.low, self.step)
        return index if remainder == 0 and 0 <= index < self.size else None

    def __str__(self) -> str:
        high = self.low + (self.size - 1) * self.step
        ends = f"{self.low}..{high}"
        return ends if self.step == 1 else f"{ends} in steps of {self.step}"


@dataclass(frozen=True)
class ListDomain:
    """Values that are listed one by one, such as names, truth values or fractions."""

    items: tuple[Scalar, ...]

    @property
    def size(self) -> int:
        """The number of members."""
        return len(self.items)

    def items_at(self, indices: Array) -> list[Scalar]:
        """The members with these indices."""
        return [self.items[index] for index in indices.tolist()]

    @cached_property
    def _indices(self) -> dict[Scalar, int]:
        return {item: index for index, item in enumerate(self.items)}

    def index_of(self, item: object) -> int | None:
        """The index of a member, or None for anything else."""
        if not isinstance(item, int | float | str):
            return None
        if item in self._indices or not isinstance(item, float):
            return self._indices.get(item)
        for index, member in self.neighbours(item):
            if math.isclose(item, member, rel_tol=MATCH_TOLERANCE):
                return index
        return None

    @cached_property
    def sorted_numbers(self) -> tuple[Array, Array]:
        """The members that are not text, as floats in ascending order, and the index of each."""
        indices = np.flatnonzero([not isinstance(item, str) for item in self.items])
        numbers = np.array(self.items_at(indices), float)
        order = np.argsort(numbers)
        return numbers[order], indices[order]

    def neighbours(self, number: float) -> list[tuple[int, Any]]:
        """The members on either side of a number, the nearer first, each after its index."""
        numbers, indices = self.sorted_numbers
        above = int(numbers.searchsorted(float(number)))
        around = indices[max(above - 1, 0) : above + 1]
        members: list[tuple[int, Any]] = [(at, self.items[at]) for at in around.tolist()]
        return sorted(members, key=lambda member: abs(member[1] - number))

    def __str__(self) -> str:
        if self.size > 8 and not any(isinstance(item, str) for item in self.items):
            return f"[{', '.join(map(quote, self.items[:3]))}, ..., {quote(self.items[-1])}]"
        return f"[{listing(self.items)}]"


Domain = RangeDomain | ListDomain


class StateSpace:
    """Every combination of the variables' values, each with a key that sorts as the states do.

    A key is normally one integer. Where that would outgrow 63 bits, the variables are spread over
    several such integers, the words. A key is then a string of the words' bytes in big-endian
    order, which numpy can still sort and search.

    Attributes:
        domains: The domain of each variable, with an array's items one by one. The last variable
            changes fastest.
        shapes: The variables as the user wrote them.
        size: The number of combinations, not all of which need be states of the model.
    """

    def __init__(self, domains: Mapping[str, Domain], shapes: Shapes | None = None) -> None:
        self.domains = dict(domains)
        self.shapes: Shapes = dict.fromkeys(domains) if shapes is None else shapes
        self.size = math.prod(domain.size for domain in domains.values())
        self._words: list[list[str]] = [[]]  # The names of the variables in each word.
        self._strides: dict[str, int] = {}
        stride = 1
        for name, domain in reversed(self.domains.items()):
            if stride * domain.size >= 2**63:
                self._words.insert(0, [])
                stride = 1
            self._words[0].insert(0, name)
            self._strides[name] = stride
            stride *= domain.size

    @property
    def is_wide(self) -> bool:
        """Whether a key needs more than one word."""
        return len(self._words) > 1

    @property
    def key_type(self) -> np.dtype[Any]:
        """The type of an array of keys."""
        if self.is_wide:
            return np.dtype(f"S{8 * len(self._words)}")
        return np.dtype(index_type(self.size))

    def encode(self, indices: Mapping[str, Array]) -> Array:
        """Make keys, given each variable's indices in its domain."""
        words = [
            sum(indices[name] * self._strides[name] for name in names) for names in self._words
        ]
        if not self.is_wide:
            return np.asarray(words[0], self.key_type)
        return self.keys_of(np.column_stack(np.broadcast_arrays(*words)))

    def decode(self, keys: Array) -> dict[str, Array]:
        """Take keys apart into each variable's indices in its domain."""
        indices = {}
        for names, remainder in zip(self._words, self.words_of(keys).T, strict=True):
            for name in names[:-1]:
                stride = self._strides[name]
                indices[name] = remainder // stride
                remainder = remainder - indices[name] * stride
            indices[names[-1]] = remainder
        return indices

    def place_of(self, name: str) -> tuple[int, int]:
        """The index of the word that holds a variable, and the variable's stride there."""
        word = next(index for index, names in enumerate(self._words) if name in names)
        return word, self._strides[name]

    def keys_of(self, words: Array) -> Array:
        """Make a key from each row of a table of words."""
        if self.is_wide:
            return words.astype(">i8").view(self.key_type).ravel()
        return words[:, 0].astype(self.key_type)

    def words_of(self, keys: Array) -> Array:
        """Make a table with a row of 64-bit words for each key."""
        words = np.ascontiguousarray(keys).view(">i8") if self.is_wide else keys
        return words.astype(np.int64, copy=False).reshape(len(keys), len(self._words))

    def moved(self, keys: Array, old: Mapping[str, Array], new: Mapping[str, Array]) -> Array:
        """The keys after some variables' indices change from `old` to `new`."""
        if self.is_wide:
            return self.encode({**self.decode(keys), **new})
        for name, indices in new.items():
            keys = keys + (indices - old[name]) * self._strides[name]
        return keys
