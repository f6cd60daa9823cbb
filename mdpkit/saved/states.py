"""The states of a saved policy, where there is no model to say what they are.

They are matched as a model's states are. The classes here add only what a file has lost: the
Python values behind some names, and in a sheet, whether `1` is a number or a label.
"""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded
from mdpkit.base.errors import input_error
from mdpkit.base.names import name_of
from mdpkit.base.text import quote, spell, suggest
from mdpkit.model.domains import Domain, ListDomain, RangeDomain
from mdpkit.model.matching import Values, index_in, indices_in, plain
from mdpkit.model.states import NamedStates, States, VariableStates
from mdpkit.saved.rows import literal


class SavedNames(NamedStates):
    """States with a name each. A value that was given to `from_function` finds its name too."""

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The index of a name, or of the value that goes by it."""
        index = self._index_of(value)
        if index < 0:
            name = name_of(value)
            remedy = suggest(name, self._names)
            raise input_error(f"there is no state {quote(name)}", remedy=remedy)
        return index

    def indices_of(self, given: Values) -> Array:
        """The `index` of each, or -1."""
        if isinstance(given, np.ndarray):
            if self.are_numbered and given.dtype.kind in "iuf":
                return indices_in(RangeDomain(0, 1, len(self)), given)
            given = given.tolist()
        coded = Coded.of_values(given)
        return np.array(list(map(self._index_of, coded.items)), np.int64)[coded.codes]

    def _index_of(self, value: Any) -> int:
        if self.are_numbered and type(value) is int:
            return value if 0 <= value < len(self) else -1
        value = plain(value)
        if isinstance(value, Mapping) and value.keys() == {"state"}:
            value = plain(value["state"])  # In a flat table, a variable of this name looks alike.
        name = str(name_of(value))
        # Beside the text "1", the integer is called `1 (int)`.
        spellings = [name] if isinstance(value, str) else [f"{name} ({type(value).__name__})", name]
        if isinstance(value, float) and value.is_integer():
            spellings.append(str(int(value)))
        for spelling in spellings:
            if spelling in self._indices:
                return self._indices[spelling]
        return self._indices_if_tidied.get(_tidied(name), -1)

    @cached_property
    def _indices_if_tidied(self) -> dict[str, int]:
        return {_tidied(name): index for name, index in self._indices.items()}


@dataclass(frozen=True)
class TextDomain(ListDomain):
    """Values from a column of text, where `1` may have been a number or a label. Both match it.

    Attributes:
        texts: Each of the `items` as it is written.
    """

    texts: tuple[str, ...]

    @cached_property
    def _indices_by_text(self) -> dict[str, int]:
        tidied = {_tidied(text): index for index, text in enumerate(self.texts)}
        return tidied | {text: index for index, text in enumerate(self.texts)}

    @cached_property
    def _as_values(self) -> ListDomain:
        return ListDomain(tuple(map(literal, self.texts)))

    def index_of(self, item: object) -> int | None:
        """The index of a member or of its text, or None for anything else."""
        by_text = self._indices_by_text
        if isinstance(item, str):
            return by_text.get(item, by_text.get(_tidied(item)))
        return by_text.get(spell(item), index_in(self._as_values, item))


def _tidied(text: str) -> str:
    """The text without the padding that a sheet loses, and with its accents encoded in one way."""
    return unicodedata.normalize("NFC", text.strip())


def columns_of(states: States) -> dict[str, Values]:
    """Each variable's value in every state, as it was written. Plain names are under `state`."""
    if not isinstance(states, VariableStates):
        return {"state": states.names_at(np.arange(len(states)))}
    decoded = states.space.decode(states.keys)
    return {name: _written(own, decoded[name]) for name, own in states.space.domains.items()}


def _written(domain: Domain, indices: Array) -> Values:
    if isinstance(domain, RangeDomain):
        return np.asarray(domain.low + indices * domain.step)
    items = domain.texts if isinstance(domain, TextDomain) else domain.items
    return Coded(items, indices).values()
