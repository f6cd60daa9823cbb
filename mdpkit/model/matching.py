"""Which member of a variable's domain a user's value stands for.

An integer may come as a float or as a numpy scalar. A real number may be off in its last digits, or
be rounded as a table shows it.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, distinct, positions_in
from mdpkit.base.columns import Coded
from mdpkit.model.domains import LARGEST_EXACT, Domain, ListDomain, RangeDomain

BRIEF_DIGITS = 6
"""A table shows a real value with this many digits, or with more to tell values apart."""

Values = Sequence[Any] | Array
"""One variable's value in each of several states."""


def plain(item: object) -> object:
    """A numpy scalar as Python's own, and anything else as it is."""
    return item.item() if isinstance(item, np.generic) else item


def index_in(domain: Domain, item: object) -> int | None:
    """The index of a member, which if it is a real number may be rounded as in a table."""
    index = domain.index_of(item)
    if index is not None or not isinstance(item, int | float) or not isinstance(domain, ListDomain):
        return index
    if not abs(item) < 1e300:
        return None
    brief = f".{BRIEF_DIGITS}g"
    for index, member in domain.neighbours(item):
        if isinstance(member, float) and format(member, brief) == format(item, brief):
            return index
    return None


def indices_in(domain: Domain, items: Values) -> Array:
    """The `index_in` the domain of each item, or -1."""
    if not isinstance(items, np.ndarray) and set(map(type, items)) == {int}:
        with suppress(OverflowError):
            items = np.array(items, np.int64)
    if not isinstance(items, np.ndarray):
        return _each_once(domain, Coded.of_values(items))
    if items.dtype.kind not in "biuf":  # Text or Python objects.
        return _each_once(domain, Coded.of_values(items.tolist()))
    indices = _exact_indices(domain, items)
    inexact = np.flatnonzero(indices < 0)
    if len(inexact):
        others, codes = distinct(items[inexact])
        indices[inexact] = _each_once(domain, Coded(others.tolist(), codes))
    return indices


def _each_once(domain: Domain, coded: Coded) -> Array:
    found = [index_in(domain, plain(item)) for item in coded.items]
    return np.array([-1 if index is None else index for index in found], np.int64)[coded.codes]


def _exact_indices(domain: Domain, numbers: Array) -> Array:
    """The index of each number that equals a member, or -1. A huge number may get -1 regardless."""
    if numbers.dtype.kind != "i" or isinstance(domain, ListDomain):
        numbers = numbers.astype(float, copy=False)
        numbers = np.where(np.abs(numbers) < LARGEST_EXACT, numbers, np.nan)
    if isinstance(domain, ListDomain):
        members, their_indices = domain.sorted_numbers
        return np.append(their_indices, -1)[positions_in(members, numbers)]
    if numbers.dtype.kind == "i":
        return _indices_in_range(domain, numbers)
    is_whole = numbers == np.rint(numbers)
    return np.where(is_whole, _indices_in_range(domain, np.where(is_whole, numbers, 0)), -1)


def _indices_in_range(domain: RangeDomain, integers: Array) -> Array:
    indices = integers.astype(np.int64) - domain.low
    if domain.step != 1:
        indices, remainders = np.divmod(indices, domain.step)
        indices[remainders != 0] = -1
    indices[(indices < 0) | (indices >= domain.size)] = -1
    return indices
