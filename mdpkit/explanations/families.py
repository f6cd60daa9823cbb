"""The actions that share a name and differ in their choices, such as `order(0)` to `order(9)`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce

import numpy as np

from mdpkit.base.arrays import Array, positions_in
from mdpkit.base.errors import SpecError
from mdpkit.base.names import Names
from mdpkit.explanations.names import Naming
from mdpkit.explanations.terms import Term, down_to_grid, number_text, to_multiple
from mdpkit.expressions.finder import Finder
from mdpkit.expressions.parser import is_name
from mdpkit.model.domains import MATCH_TOLERANCE, Scalar, item_names
from mdpkit.model.states import ChosenAction, VariableStates
from mdpkit.statespace.policies import as_integers

_LONGEST_WRITTEN_GRID = 12


@dataclass(frozen=True, eq=False)
class Choice:
    """One argument of an action. A value's *code* is its index in `values`.

    Attributes:
        name: What the spec calls it.
        values: Those that some action has. Numbers are in order.
        written: Each of them as an expression writes it.
        snap: For a number, turns any term into one whose values are among the choice's own.
    """

    name: str
    values: Sequence[Scalar]
    written: Sequence[str]
    snap: Callable[[Term], Term] | None

    def codes_of(self, numbers: Array) -> Array:
        """The code of each number, or -1 for one that is no value of this choice."""
        if self._is_run and np.array_equal(whole := numbers.astype(np.int64), numbers):
            codes = whole - int(self.values[0])
            return np.where((codes >= 0) & (codes < len(self.values)), codes, -1)
        return self._finder.find(numbers)

    @cached_property
    def _is_run(self) -> bool:
        first = self.values[0]
        return type(first) is int and list(self.values) == [*range(first, first + len(self.values))]

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.values)

    @cached_property
    def gap(self) -> float:
        """For a number, the usual distance between two of its values."""
        return float(np.median(np.diff(np.array(self.values, float))))


@dataclass(frozen=True, eq=False)
class Family:
    """The actions of one name. The name is empty for actions that are themselves just numbers.

    Attributes:
        name: The name before the brackets.
        choices: The arguments, with an array's items one by one.
        actions: The index of each member in the model's actions.
        codes: A row for each member, with the code of each choice.
    """

    name: str
    choices: Sequence[Choice] = field(repr=False)
    actions: Array = field(repr=False)
    codes: Array = field(repr=False)

    def actions_with(self, codes: Sequence[Array]) -> Array:
        """The model's action with each combination of codes, or -1 if there is none."""
        keys, actions = self._sorted_keys
        positions = positions_in(keys, self._keys_of(codes))
        is_found = (positions >= 0) & (reduce(np.minimum, codes) >= 0)
        return np.where(is_found, actions[positions], -1)

    def _keys_of(self, codes: Sequence[Array] | Array) -> Array:
        keys = np.zeros(len(codes[0]), np.int64)
        for choice, own in zip(self.choices, codes, strict=True):
            keys = keys * len(choice.values) + own
        return keys

    @cached_property
    def _sorted_keys(self) -> tuple[Array, Array]:
        keys = self._keys_of(self.codes.T)
        order = np.argsort(keys)
        return keys[order], self.actions[order]


def families_of(naming: Naming) -> list[Family]:
    """The model's actions whose choices a rule can give by formulas."""
    mdp = naming.mdp
    if not naming.has_functions:
        return []
    if not isinstance(mdp.states, VariableStates):
        integers = as_integers(Names(mdp.actions).names)
        if integers is not None:
            return [_family("", ["action"], dict(enumerate(zip(integers))), naming)]
    members: dict[str, dict[int, Sequence[Scalar]]] = {}
    choices: dict[str, list[str]] = {}
    for index, action in enumerate(mdp.actions):
        if isinstance(action, ChosenAction) and action.chosen and is_name(name := action.name):
            members.setdefault(name, {})[index] = action.chosen
            if name not in choices:
                choices[name] = [
                    item for each in action.shapes.items() for item in item_names(*each)
                ]
    families = [_family(name, choices[name], members[name], naming) for name in members]
    return [
        family
        for family in families
        if 1 < math.prod(len(choice.values) for choice in family.choices) < 2**62
    ]


def _family(
    name: str, names: list[str], members: dict[int, Sequence[Scalar]], naming: Naming
) -> Family:
    choices, codes = [], []
    for own_name, column in zip(names, zip(*members.values(), strict=True), strict=True):
        values, snap = list(dict.fromkeys(column)), None
        if not any(isinstance(value, str | bool) for value in values):
            values.sort()
            snap = _snapping(np.array(values, float), name, own_name, naming)
        choices.append(Choice(own_name, values, list(map(naming.value, values)), snap))
        code_of = {value: code for code, value in enumerate(values)}
        codes.append([code_of[value] for value in column])
    return Family(name, choices, np.array(list(members)), np.array(codes).T)


def _snapping(values: Array, action: str, choice: str, naming: Naming) -> Callable[[Term], Term]:
    """Rounding to a multiple if the values are evenly spaced, and else down to their grid."""
    step = float(f"{np.diff(values).min():.12g}") if len(values) > 1 else 1.0
    multiples = np.rint(values[0] / step) + np.arange(len(values))
    if np.allclose(values, step * multiples, rtol=MATCH_TOLERANCE / 10, atol=0):
        return partial(to_multiple, step=step)
    grid = _named_grid(action, choice.partition("[")[0], naming)
    if grid is None and len(values) <= _LONGEST_WRITTEN_GRID:
        grid = values, f"[{', '.join(map(number_text, values))}]"
    if grid is None:
        return lambda term: term  # The grid moves with the state. A share of its end may be on it.
    locals_ = naming.local("g"), naming.local("x")
    return partial(down_to_grid, grid=grid[0], grid_text=grid[1], locals_=locals_)


def _named_grid(action: str, choice: str, naming: Naming) -> tuple[Array, str] | None:
    vocabulary = naming.vocabulary
    if vocabulary is None or (text := vocabulary.grids.get((action, choice))) is None:
        return None
    try:
        return np.sort(np.array(vocabulary.constant(text), float)), text
    except SpecError:  # Its ends depend on the state.
        return None
