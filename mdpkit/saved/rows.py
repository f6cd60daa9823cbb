"""What a result file says about its policy, in one form for JSON, sheets and Parquet."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded
from mdpkit.base.names import Name
from mdpkit.model.matching import Values

REMEDY = "Write one with `mdpkit solve SPEC -o FILE.json`, or FILE.csv."

Choices = Mapping[str, Mapping[str, Any]]
"""For the label of each action with choices, their values by name."""


@dataclass(frozen=True)
class Rows:
    """The states of a file and what is done in each, as they are written. Nothing is checked.

    Attributes:
        states: A list of the states, or else their columns: one for each variable, with an array's
            items one by one, or the single column `state`.
        decisions: Each state's decision, or under a horizon its decision at every time, one state
            after another. A decision is an action's name, a table of probabilities, or None.
        horizon: The length of the schedules, or None if there are none.
        choices_in: Finds what these actions choose. It is None if the file does not tell.
        typed_names: The actions whose type the file shows. It has the others only as text.
        is_sheet: Whether every value of a state is text, as in a CSV file.
    """

    states: list[Any] | dict[str, Values]
    decisions: Coded
    horizon: int | None
    choices_in: Callable[[Sequence[str]], Choices] | None = None
    typed_names: Sequence[Name] = ()
    is_sheet: bool = False

    def __len__(self) -> int:
        return len(self.decisions.codes) // (self.horizon or 1)

    def at(self, positions: Array) -> "Rows":
        """Only the states at these positions, with their decisions."""
        states: list[Any] | dict[str, Values]
        if isinstance(self.states, dict):
            states = {name: _taken(column, positions) for name, column in self.states.items()}
        else:
            states = list(_taken(self.states, positions))
        return Rows(states, self.decisions_at(positions), self.horizon)

    def decisions_at(self, positions: Array) -> Coded:
        """The `decisions` of the states at these positions."""
        n_times = self.horizon or 1
        return self.decisions.at((positions[:, np.newaxis] * n_times + np.arange(n_times)).ravel())


def _taken(values: Values, positions: Array) -> Values:
    if isinstance(values, np.ndarray):
        return values.take(positions)
    return [values[at] for at in positions.tolist()]


def literal(text: str) -> Any:
    """Read a number or a boolean as a spreadsheet may write it, such as `1,5` or `TRUE`.

    Any other text stays as it is.
    """
    with suppress(ValueError, RecursionError):
        value = json.loads(text.lower().replace(",", "."))
        if isinstance(value, int | float):
            return value
    return text


def is_integer_text(name: object) -> bool:
    """Whether this is text that an integer would be written as: `7` is, and `007` is not."""
    return isinstance(name, str) and type(literal(name)) is int and str(literal(name)) == name
