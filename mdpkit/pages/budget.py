"""How much of a model one page holds, so that it stays small and opens quickly."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.text import printable, shorten

MOST_BYTES = 14_500_000
"""The size of a whole page, of which plotly's script takes a third."""
_LONGEST_NAME = 120


@dataclass(frozen=True)
class Budget:
    """The most that a page holds of each thing. Usual data of these sizes fits in `MOST_BYTES`."""

    states: int = 12_000
    coordinates: int = 1_000_000
    """States times variables."""
    choices: int = 150_000
    """Actions with their Q values, over all states and times."""
    times: int = 600
    successors: int = 400_000
    """Next states with their probabilities. A list that several actions share counts once."""
    iterates: int = 200_000
    """Values over all states and iterations, for each method."""
    learned: int = 400_000
    """Changes of a value, and traces, over all of a learner's steps."""

    def halved(self) -> Budget:
        """A budget for another try, if a page came out too large."""
        return Budget(*(max(1, most // 2) for most in astuple(self)))


def brief(name: object, width: int = _LONGEST_NAME) -> str:
    """A user's name as the page shows it: on one line, and cut if it is very long."""
    return shorten(printable(shorten(str(name), width)), width)


def common_cap(sizes: Array, total: int) -> int:
    """The largest cap on every size that brings their sum within `total`.

    >>> common_cap(np.array([1, 5, 9]), total=9)
    4
    """
    low, high = 0, int(sizes.max(initial=0))
    while low < high:
        middle = (low + high + 1) // 2
        if np.minimum(sizes, middle).sum() <= total:
            low = middle
        else:
            high = middle - 1
    return low
