"""What a saved policy can do in one state at one time, with a code for each possibility.

code 0                    there is no action
codes 1 to len(actions)   that action, counted from 1
each code after those     one of the draws, which are tables of probabilities
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, distinct, lengths_of, offsets_of, reduce_rows
from mdpkit.base.columns import Coded
from mdpkit.base.errors import input_error
from mdpkit.base.names import Name
from mdpkit.base.text import quote
from mdpkit.model.domains import spread
from mdpkit.model.probability import is_entry, rounding_of, sums_to_one
from mdpkit.model.states import ChosenAction, choices_of

Decision = Name | dict[Name, float] | None
"""An action's name, a table of probabilities by name, or None where there is no action."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """The actions of a policy, and its draws among them.

    Attributes:
        actions: The names. One with choices is a `ChosenAction`.
        offsets: Draw `i` has the items `offsets[i]:offsets[i + 1]` of the next two arrays.
        drawn: The code of each action that a draw may give.
        probabilities: The probability of each of those.
        unexplained: The actions whose choices the file does not tell.
    """

    actions: tuple[Name, ...]
    offsets: Array
    drawn: Array
    probabilities: Array
    unexplained: frozenset[Name] = frozenset()

    @staticmethod
    def of(actions: Sequence[Name], decisions: Sequence[Any]) -> tuple[Decisions, Array]:
        """Gather some decisions, in which an action may go by its text, and give the code of each.

        Every probability is a number other than 0.
        """
        code_of = {str(action): code for code, action in enumerate(actions, 1)}
        codes: list[int] = []
        tables: list[Mapping[Any, float]] = []
        for decision in decisions:
            if isinstance(decision, dict):
                tables.append(decision)
                codes.append(len(actions) + len(tables))
            else:
                codes.append(0 if decision is None else code_of[str(decision)])
        gathered = Decisions(
            tuple(actions),
            offsets_of(np.array(list(map(len, tables)), np.int64)),
            np.array([code_of[str(name)] for table in tables for name in table], np.int64),
            np.array([share for table in tables for share in table.values()], float),
        )
        return gathered, np.array(codes, np.min_scalar_type(len(actions) + len(tables)))

    @property
    def first_draw(self) -> int:
        """The code of the first draw."""
        return len(self.actions) + 1

    @property
    def n_draws(self) -> int:
        """The number of draws, which is 0 for a deterministic policy."""
        return len(self.offsets) - 1

    def bad_draws(self) -> Array:
        """The codes of the draws whose probabilities are not a distribution."""
        are_entries = reduce_rows(np.logical_and, is_entry(self.probabilities), self.offsets, True)
        with np.errstate(all="ignore"):
            sums = reduce_rows(np.add, self.probabilities, self.offsets, 0.0)
            largest = reduce_rows(np.maximum, self.probabilities, self.offsets, 0.0)
            have_sum = sums_to_one(sums, largest, rounding_of(lengths_of(self.offsets)))
        return self.first_draw + np.flatnonzero(~(are_entries & have_sum))

    def at(self, code: int) -> Decision:
        """The decision with this code."""
        if code < self.first_draw:
            return self.actions[code - 1] if code else None
        own = slice(*self.offsets[code - self.first_draw :][:2].tolist())
        shares = zip(self.drawn[own].tolist(), self.probabilities[own].tolist(), strict=True)
        return {self.actions[action - 1]: share for action, share in shares}

    def column(self, codes: Array) -> Coded:
        """The decisions with these codes."""
        used, positions = distinct(codes.astype(np.int32 if codes.itemsize < 4 else np.int64))
        return Coded(list(map(self.at, used.tolist())), positions)

    def choices_at(self, code: int) -> dict[str, Any] | None:
        """What the decision with this code chooses, or None unless it is a single action."""
        if not 0 < code < self.first_draw:
            return None
        action = self.actions[code - 1]
        if action in self.unexplained:
            raise input_error(
                f"the file does not say what the choices of {quote(action)} are called",
                remedy="Save the policy again, as .json or .npz.",
            )
        return choices_of(action)

    def choice_columns(self, codes: Array) -> dict[str, Coded]:
        """A column for each choice of any action, with an array's items one by one."""
        sure = np.where(codes < self.first_draw, codes.astype(np.int64), 0)
        used, positions = distinct(sure)
        chosen = [spread(self.choices_at(code) or {}) for code in used.tolist()]
        names = dict.fromkeys(name for each in self.actions for name in spread(choices_of(each)))
        return {name: Coded([own.get(name) for own in chosen], positions) for name in names}

    def sampled(self, codes: Array, rng: np.random.Generator) -> Array:
        """Replace the code of each draw by that of a random action from it."""
        rows = np.flatnonzero(codes >= self.first_draw)
        codes = codes.astype(np.int64)
        draws = codes[rows] - self.first_draw
        starts, ends = self.offsets[draws], self.offsets[draws + 1]
        before, after = self._cumulative[starts], self._cumulative[ends]
        points = before + rng.random(len(rows)) * (after - before)
        items = np.searchsorted(self._cumulative, points, side="right") - 1
        codes[rows] = self.drawn[np.clip(items, starts, ends - 1)]
        return codes

    @cached_property
    def _cumulative(self) -> Array:
        """The sum of all the probabilities before each item, and then of all."""
        return offsets_of(self.probabilities, float)


def with_choices(name: Name, choices: Mapping[str, Any]) -> Name:
    """An action's name as a model has it: one that knows its choices, if there are any."""
    if not choices:
        return name
    action = ChosenAction(name)
    action.shapes = {
        choice: len(value) if isinstance(value, list) else None for choice, value in choices.items()
    }
    action.chosen = list(spread(choices).values())
    return action
