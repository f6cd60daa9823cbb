"""An index that finds, among very many guards, the few that can hold in a state.

A guard's simple conditions, such as `x=3 & y<5`, confine it to a box of states. The index is an
interval tree over those boxes. A threshold on one variable sends each guard to the branch below it
or to the branch above, and those that straddle it are split on another variable. So each guard is
in one leaf, and a state visits only the leaves on its own side of each threshold.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.statespace.commands.conditions import UNBOUNDED, Box


class Boxes(NamedTuple):
    """The ends of some boxes, with a row for each box and a column for each variable."""

    lows: Array
    highs: Array

    @classmethod
    def of(cls, boxes: Sequence[Box], columns: Mapping[str, int]) -> "Boxes":
        """Lay boxes out as tables, given the column of each variable that they bound."""
        lows = np.full((len(boxes), len(columns)), -UNBOUNDED)
        highs = np.full((len(boxes), len(columns)), UNBOUNDED)
        for row, box in enumerate(boxes):
            for name, (low, high) in box.items():
                lows[row, columns[name]] = low
                highs[row, columns[name]] = high
        return cls(lows, highs)

    def contain(self, values: Array) -> Array:
        """Whether each state, given by a row of values, is in each box."""
        values = values[:, np.newaxis]
        return np.asarray(((self.lows <= values) & (values <= self.highs)).all(axis=2))

    def are_bounded(self) -> Array:
        """Whether each box has an end in each variable."""
        is_bounded: Array = (self.lows > -UNBOUNDED) | (self.highs < UNBOUNDED)
        return is_bounded


@dataclass(frozen=True, eq=False)
class Branch:
    """A part of the index, which matters only where the variable in `column` is in a range."""

    guards: Array
    """The guards that are in none of the branches within this one, in rising order."""
    branches: Sequence["Branch"] = ()
    column: int = 0
    low: int = -UNBOUNDED
    high: int = UNBOUNDED

    def visits(self, values: Array, states: Array) -> Iterator[tuple[Array, Array]]:
        """Yield groups of guards, each with those of `states` in which they can hold.

        `values` has a row for each state, and a column for each variable.
        """
        if len(self.guards):
            yield self.guards, states
        for branch in self.branches:
            tested = values[states, branch.column]
            within = states[(branch.low <= tested) & (tested <= branch.high)]
            if len(within):
                yield from branch.visits(values, within)


def index_of(boxes: Boxes, costs: Array, leaf_cost: float) -> Branch:
    """Index the guards with these boxes. A leaf is split if its guards cost over `leaf_cost`."""

    def branch_of(guards: Array) -> Branch:
        branches = []
        while costs[guards].sum() > leaf_cost:
            split = _best_split(Boxes(boxes.lows[guards], boxes.highs[guards]))
            if split is None:
                break
            column, threshold = split
            is_below = boxes.highs[guards, column] <= threshold
            is_above = boxes.lows[guards, column] > threshold
            branches += [
                replace(branch_of(guards[is_below]), column=column, high=threshold),
                replace(branch_of(guards[is_above]), column=column, low=threshold + 1),
            ]
            guards = guards[~is_below & ~is_above]
        return Branch(guards, branches)

    can_hold = (boxes.lows <= boxes.highs).all(axis=1)
    return branch_of(np.flatnonzero(can_hold))


def _best_split(boxes: Boxes) -> tuple[int, int] | None:
    """Return the column and the threshold with the most boxes wholly on their lesser side.

    There is none if all the boxes overlap.
    """
    # The k lowest tops lie under the k highest bottoms just if the k-th of each does.
    tops = np.sort(boxes.highs, axis=0)
    bottoms = np.sort(boxes.lows, axis=0)[::-1]
    n_apart = (tops < bottoms).sum(axis=0)
    if not n_apart.any():
        return None
    column = int(n_apart.argmax())
    return column, int(tops[n_apart[column] - 1, column])
