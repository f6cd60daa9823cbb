"""The names of states. Solvers know a state only by its index, and names are for the user.

A state is a plain name, a Python object, or a dict with a value for each variable. Millions of such
dicts would fill the memory, so they are held as keys and decoded on demand.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import Any, Self, overload

import numpy as np

from mdpkit.base.arrays import Array, distinct
from mdpkit.base.columns import Coded
from mdpkit.base.errors import input_error
from mdpkit.base.names import Name as Name
from mdpkit.base.names import Names, text_of
from mdpkit.base.text import listing, quote, shorten, spell, suggest
from mdpkit.model.domains import Scalar, Shapes, StateSpace, grouped, spread
from mdpkit.model.matching import BRIEF_DIGITS as BRIEF_DIGITS
from mdpkit.model.matching import Values, index_in, indices_in, plain

State = Name | dict[str, Any]

_BATCH = 65_536
"""The number of states that are decoded at once in a loop over all of them."""


class States(Sequence[State]):
    """A read-only list of states, whose `index` is fast and says what is wrong with a bad one."""

    variables: tuple[str, ...] = ()
    """The variables, with an array's items one by one. States with plain names have none."""

    @abstractmethod
    def at(self, indices: Array) -> list[State]:
        """The states with these indices."""

    @abstractmethod
    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The index of a state. Raises `SpecError`, a `ValueError`, if there is no such state.

        `start` and `stop` are there to match `Sequence.index`, and are ignored.
        """

    @abstractmethod
    def indices_of(self, given: Sequence[Any]) -> Array:
        """The `index` of each of several states, or -1 where there is no such state."""

    @overload
    def __getitem__(self, index: int) -> State: ...
    @overload
    def __getitem__(self, index: slice) -> list[State]: ...
    def __getitem__(self, index: int | slice) -> State | list[State]:
        chosen = range(len(self))[index]  # This checks the index, and handles a negative one.
        if isinstance(chosen, range):
            return self.at(np.array(chosen, np.int64))
        return self.at(np.array([chosen]))[0]

    def __iter__(self) -> Iterator[State]:
        for start in range(0, len(self), _BATCH):
            yield from self.at(np.arange(start, min(start + _BATCH, len(self))))

    def __contains__(self, state: object) -> bool:
        try:
            self.index(state)
        except ValueError:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        if self is other:
            return True
        if len(self) != len(other):
            return False
        return all(mine == theirs for mine, theirs in zip(self, other, strict=True))

    def names_at(self, indices: Array) -> list[Name]:
        """The states with these indices, each as text or an integer that no other state has."""
        return [state_label(each) if isinstance(each, dict) else each for each in self.at(indices)]

    def label(self, index: int) -> str:
        """The name of the state with this index, as text."""
        return str(self.names_at(np.array([index]))[0])

    def examples(self, indices: Array, most: int = 5) -> str:
        """The labels of the first few of these states, for a message."""
        labels = [self.label(index) for index in indices[: most + 1]]
        if len(self.variables) > 1:
            labels = [f"({label})" for label in labels]
        return listing(labels, most)

    def __repr__(self) -> str:
        # `listing` shows eight, and a ninth tells it that there are more.
        return f"[{listing(map(repr, self[:9]))}]"


def state_label(state: State) -> str:
    """A state as text: its name, or its variables as in `x=2, door=true`."""
    if isinstance(state, dict):
        return ", ".join(f"{name}={spell(value)}" for name, value in state.items())
    return str(state)


def action_label(name: str, choices: Iterable[Scalar]) -> str:
    """The name of an action with the values that are chosen for it, as in `move(2,north)`."""
    spelt = [spell(choice) for choice in choices]
    return f"{name}({','.join(spelt)})" if spelt else name


class ChosenAction(str):
    """The label of an action with choices, such as `order(4)`, which also knows their values."""

    __slots__ = ("chosen", "shapes")
    chosen: Sequence[Scalar]
    """The chosen values in order, with an array's items one by one."""
    shapes: Shapes

    @classmethod
    def of(cls, name: str, shapes: Shapes, items: Sequence[Scalar]) -> Self:
        """The label, given the chosen values in order, with an array's items one by one."""
        action = cls(action_label(name, items))
        action.shapes, action.chosen = shapes, items
        return action

    @property
    def name(self) -> str:
        """The action's name, without the choices."""
        return self.removesuffix(action_label("", self.chosen))

    @property
    def choices(self) -> dict[str, Any]:
        """The value of each choice by its name, such as `{"units": 4}`."""
        return grouped(self.shapes, self.chosen)


def choices_of(action: object) -> dict[str, Any]:
    """An action's choices by name, of which a plain action has none."""
    return action.choices if isinstance(action, ChosenAction) else {}


class NamedStates(States):
    """States with a name each. `2` and `"2"` are one name."""

    def __init__(self, names: Sequence[Name]) -> None:
        self._names = names
        self.are_numbered = isinstance(names, range) and names == range(len(names))
        """Whether each state's name is its index."""

    def __len__(self) -> int:
        return len(self._names)

    def at(self, indices: Array) -> list[State]:
        """The names with these indices."""
        return [self._names[index] for index in indices.tolist()]

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {str(name): index for index, name in enumerate(self._names)}

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The index of a name. States that are only numbered from 0 need no table for this."""
        if self.are_numbered and isinstance(value, int | np.integer) and 0 <= value < len(self):
            return int(value)
        index = self._indices.get(str(value))
        if index is None:
            remedy = suggest(value, self._names)
            raise input_error(f"there is no state {quote(value)}", remedy=remedy)
        return index

    def indices_of(self, given: Sequence[Any]) -> Array:
        """The index of each name, or -1."""
        return np.array([self._indices.get(name, -1) for name in map(str, given)], np.int64)


class ObjectStates(States):
    """States that are any hashable Python values. Each is also known by its name in `Names`."""

    def __init__(self, items: Sequence[Any]) -> None:
        self._known = Names(items)

    def __len__(self) -> int:
        return len(self._known.items)

    def at(self, indices: Array) -> list[Any]:
        """The values with these indices."""
        return [self._known.items[index] for index in indices.tolist()]

    def names_at(self, indices: Array) -> list[Name]:
        """The names of the values with these indices."""
        return [self._known.names[index] for index in indices.tolist()]

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The index of a value, or of its name."""
        index = self._known.index_of(value)
        if index < 0:
            remedy = f"The states are {listing(map(text_of, self), 5)}"
            raise input_error(f"there is no state {shorten(text_of(value))}", remedy=remedy)
        return index

    def indices_of(self, given: Sequence[Any]) -> Array:
        """The index of each value or name, or -1."""
        return np.array(self._known.indices_of(given), np.int64)


class VariableStates(States):
    """States that have a value for each variable.

    Attributes:
        space: The variables and their domains, which turn a key into values and back.
        keys: The key of each state. Pass `is_sorted=False` unless they are in ascending order.
    """

    def __init__(self, space: StateSpace, keys: Array, *, is_sorted: bool = True) -> None:
        self._is_sorted = is_sorted
        self.space = space
        self.keys = keys
        self.variables = tuple(space.domains)

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def _sorter(self) -> Array | None:
        """The order that sorts the keys, or None if they are sorted."""
        return None if self._is_sorted else np.argsort(self.keys)

    def at(self, indices: Array) -> list[State]:
        """Decode the states with these indices, each into a new dict."""
        decoded = self.space.decode(self.keys[indices])
        columns = [domain.items_at(decoded[name]) for name, domain in self.space.domains.items()]
        rest = iter(columns)
        by_variable = [
            next(rest) if size is None else _arrays(list(islice(rest, size)), len(indices))
            for size in self.space.shapes.values()
        ]
        names = list(self.space.shapes)
        return [dict(zip(names, row, strict=True)) for row in zip(*by_variable, strict=True)]

    def names_at(self, indices: Array) -> list[Name]:
        """The `state_label` of each of these states, made a variable at a time."""
        decoded = self.space.decode(self.keys[indices])
        columns = []
        for name, domain in self.space.domains.items():
            used, codes = distinct(decoded[name])
            columns.append(Coded(list(map(spell, domain.items_at(used))), codes).values())
        shapes = {name.replace("%", "%%"): size for name, size in self.space.shapes.items()}
        template = state_label(grouped(shapes, ["%s"] * len(columns)))
        return list(map(template.__mod__, zip(*columns, strict=True)))

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        """The index of a state that is given as a dict, found by binary search for its key."""
        position = int(self._positions_of(self._key_of(value))[0])
        if position < 0:
            raise input_error(
                f"there is no state {state_label(dict(value))}",
                remedy="It cannot be reached from `initial`, or `where` rules it out.",
            )
        return position

    def indices_of(self, given: Sequence[Any]) -> Array:
        """The index of each state that is given as a dict, or -1."""
        variables = set(self.variables)
        nothing = dict.fromkeys(variables)

        def by_variable(state: Any) -> Mapping[str, Any]:
            if isinstance(state, dict) and state.keys() == variables:
                return state
            items = spread(state) if isinstance(state, Mapping) else {}
            return items if items.keys() == variables else nothing

        states = list(map(by_variable, given))
        return self.indices_by_variable(
            {name: list(map(itemgetter(name), states)) for name in self.variables}
        )

    def indices_by_variable(self, values: Mapping[str, Values]) -> Array:
        """The same as `indices_of`, given each variable's value in each of the states."""
        domains = self.space.domains
        indices = {name: indices_in(domains[name], values[name]) for name in domains}
        is_outside = np.any([own < 0 for own in indices.values()], axis=0)
        keys = self.space.encode({name: np.maximum(own, 0) for name, own in indices.items()})
        return np.where(is_outside, -1, self._positions_of(keys))

    def _positions_of(self, keys: Array) -> Array:
        """The index of the state with each key, or -1."""
        if self._is_sorted and len(self) == self.space.size:
            return keys.astype(np.int64)  # Every combination is a state, so its key is its index.
        if not len(self):  # A rank has none, if the states are fewer than the ranks.
            return np.full(len(keys), -1)
        ranks = np.minimum(np.searchsorted(self.keys, keys, sorter=self._sorter), len(self) - 1)
        positions = ranks if self._sorter is None else self._sorter[ranks]
        return np.where(self.keys[positions] == keys, positions, -1)

    def _key_of(self, state: Any) -> Array:
        """An array of one key, for a dict that gives every variable a value from its domain."""
        items = spread(state) if isinstance(state, Mapping) else {}
        if set(items) != set(self.variables):
            # A rank's share may have no state to show, so the example comes from the domains.
            firsts = (
                domain.items_at(np.zeros(1, int))[0] for domain in self.space.domains.values()
            )
            remedy = f"A state is a dict like {grouped(self.space.shapes, firsts)}."
            raise input_error(f"{quote(state)} is not a state", remedy=remedy)
        indices = {}
        for name, domain in self.space.domains.items():
            item = plain(items[name])
            index = index_in(domain, item)
            if index is None:
                raise input_error(
                    f"there is no state with {name}={quote(item)}, which is outside {domain}"
                )
            indices[name] = np.array([index])
        return self.space.encode(indices)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, VariableStates):
            # Keys mean the same only if the variables have the same order and domains.
            has_same_order = list(self.space.shapes.items()) == list(other.space.shapes.items())
            if has_same_order and self.space.domains == other.space.domains:
                return np.array_equal(self.keys, other.keys)
        return super().__eq__(other)


def _arrays(columns: Sequence[list[Scalar]], n_states: int) -> list[list[Scalar]]:
    """Each state's array, given a column for each of its items."""
    if not columns:
        return [[] for _ in range(n_states)]
    return list(map(list, zip(*columns, strict=True)))
