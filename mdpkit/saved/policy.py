"""A policy without its model, as `load_policy` gives it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.checks import checked_integer
from mdpkit.base.columns import Coded
from mdpkit.base.extras import import_optional
from mdpkit.base.names import Name
from mdpkit.base.text import counted
from mdpkit.model.states import States
from mdpkit.saved.decisions import Decision, Decisions
from mdpkit.saved.queries import Query, checked_time

Seed = int | np.random.Generator
"""What makes draws repeatable."""


@dataclass(frozen=True, eq=False, repr=False)
class SavedPolicy:
    """What to do in each state, from a file. `policy[state]` is the action at time 0.

    It answers as the `Solution` that was saved does. `evaluate` and the like take it too.

    Attributes:
        states: The states that it knows.
        decisions: Its actions and its draws among them, each of which has a code.
        codes: `codes[state, time]` is the code of a decision. A policy that does not change with
            time may have only time 0.
        horizon: The number of decisions, or None if there is no fixed end.
    """

    states: States
    decisions: Decisions
    codes: Array
    horizon: int | None

    @property
    def actions(self) -> tuple[Name, ...]:
        """The actions that the policy takes in some state."""
        return self.decisions.actions

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables, with an array's items one by one. States with plain names have none."""
        return self.states.variables

    def action(self, state: object, time: int = 0) -> Decision:
        """Look up what to do in one state.

        Args:
            state: The state's name, or a dict with a value for each variable.
            time: The number of decisions already made.

        Returns:
            The action's name, or if the policy draws one here, a dict of probabilities by name. It
            is None in a terminal state, and in a model without actions.

        Raises:
            SpecError: If there is no such state, or no decision at that time.
        """
        return self.decisions.at(self._code(state, time))

    def choices(self, state: object, time: int = 0) -> dict[str, Any] | None:
        """Look up the values that the action in one state chooses, such as `{"units": 4}`.

        Args:
            state: The state's name, or a dict with a value for each variable.
            time: The number of decisions already made.

        Returns:
            Each choice by its name, with a list for an array. An action without choices gives an
            empty dict. It is None where there is no action, and where the policy draws one.

        Raises:
            SpecError: If there is no such state, or no decision at that time, or if the file does
                not say what the choices are called.
        """
        return self.decisions.choices_at(self._code(state, time))

    def draw(self, state: object, time: int = 0, *, seed: Seed | None = None) -> Name | None:
        """Give one action to take. Where the policy randomises, that is drawn.

        Args:
            state: The state's name, or a dict with a value for each variable.
            time: The number of decisions already made.
            seed: A whole number, or a numpy `Generator`. The same number always gives the same
                action, so for a series of draws, pass one generator to all of them.

        Raises:
            SpecError: If there is no such state, or no decision at that time.
        """
        codes = np.array([self._code(state, time)])
        [code] = self.decisions.sampled(codes, _generator(seed)).tolist()
        return self.actions[code - 1] if code else None

    def lookup(self, states: Any, time: Any = None, *, seed: Seed | None = None) -> Any:
        """Look up the `action` in many states at once.

        Args:
            states: A pandas frame or a dict of columns, with a column for each variable, or else
                the column `state`. Other columns are ignored. A list of states will do too.
            time: One time for all rows, or one for each. Under a horizon, the default is the
                column `time` if there is one. Otherwise it is 0.
            seed: With a whole number or a numpy `Generator`, an action is drawn wherever the policy
                randomises. Without, such a row gets a dict of probabilities.

        Returns:
            An action for each row, in order: for a frame or a series, a series with the same index,
            and otherwise a numpy array.

        Raises:
            SpecError: If a row has no known state, or no decision at its time.
        """
        query = Query.of(self.states, states)
        actions = _as_objects(self.decisions.column(self._codes(query, time, seed)))
        if query.labels is None:
            return actions
        pandas = import_optional("pandas", "a frame")
        return pandas.Series(actions, query.labels, dtype=object, name="action", copy=False)

    def lookup_choices(self, states: Any, time: Any = None, *, seed: Seed | None = None) -> Any:
        """Look up the `choices` in many states at once.

        Args:
            states: The states, as for `lookup`.
            time: As for `lookup`.
            seed: As for `lookup`. The same number gives both the same draws.

        Returns:
            A column for each choice, with an array's items one by one: for a frame or a series, a
            frame with the same index, and otherwise a dict of numpy arrays. A row that does not
            make a choice has NaN among numbers, and otherwise None.

        Raises:
            SpecError: As for `lookup` and for `choices`.
        """
        query = Query.of(self.states, states)
        coded = self.decisions.choice_columns(self._codes(query, time, seed))
        columns = {name: _as_typed(column) for name, column in coded.items()}
        if query.labels is None:
            return columns
        return import_optional("pandas", "a frame").DataFrame(columns, query.labels, copy=False)

    def _code(self, state: object, time: int) -> int:
        index, time = self.states.index(state), checked_time(time, self.horizon)
        return int(self.codes[index, time if self._changes_with_time else 0])

    def _codes(self, query: Query, time: Any, seed: Seed | None) -> Array:
        times = query.checked_times(time, self.horizon)
        codes: Array = self.codes[query.indices, times if self._changes_with_time else 0]
        return codes if seed is None else self.decisions.sampled(codes, _generator(seed))

    @property
    def _changes_with_time(self) -> bool:
        return bool(self.codes.shape[1] > 1)

    def __getitem__(self, state: object) -> Decision:
        return self.action(state)

    def __contains__(self, state: object) -> bool:
        """Whether the policy knows this state."""
        return state in self.states

    def __len__(self) -> int:
        return len(self.states)

    def __iter__(self) -> Iterator[Decision]:
        """The actions at time 0, in the order of `states`."""
        return map(self.decisions.at, self.codes[:, 0].tolist())

    def __repr__(self) -> str:
        facts = [counted(len(self), "state"), counted(len(self.actions), "action")]
        if self.horizon is not None:
            facts.append(f"horizon {self.horizon}")
        if self.decisions.n_draws:
            facts.append("randomised")
        return f"<SavedPolicy: {', '.join(facts)}>"


def _generator(seed: Seed | None) -> np.random.Generator:
    is_number = seed is not None and not isinstance(seed, np.random.Generator)
    return np.random.default_rng(checked_integer(seed, "the seed", 0) if is_number else seed)


def _as_objects(column: Coded) -> Array:
    return np.fromiter(column.items, object, len(column.items))[column.codes]


def _as_typed(column: Coded) -> Array:
    """An array of numbers or of booleans if the values allow, and otherwise of objects."""
    kinds = set(map(type, column.items))
    if kinds in ({int}, {bool}):
        return np.array(column.items)[column.codes]
    if kinds & {int, float} and kinds <= {int, float, type(None)}:
        return np.array(column.items, float)[column.codes]
    return _as_objects(column)
