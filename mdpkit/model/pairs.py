"""Finding the rows of state-action pairs."""

import numpy as np

from mdpkit.base.arrays import Array


def find_pairs(offsets: Array, pair_actions: Array, states: Array, actions: Array) -> Array:
    """The row of each (state, action), or -1 where there is no such pair.

    A state's actions rise, and mostly by one at a time. So the row is first guessed from the
    state's first action, and is searched for only where that fails.
    """
    if not len(pair_actions):
        return np.full(len(states), -1)
    firsts, ends = offsets.take(states).astype(np.int64), offsets.take(states + 1)
    guesses = firsts + actions - pair_actions.take(firsts, mode="clip")
    rows = np.minimum(guesses, ends - 1)
    is_past = (rows > firsts) & (pair_actions.take(rows, mode="clip") > actions)
    searched = np.flatnonzero(is_past)
    low, high, wanted = firsts[searched], rows[searched], actions[searched]
    while (low < high).any():  # A binary search in all those states at once.
        middle = (low + high) // 2
        is_below = pair_actions[middle] < wanted
        low, high = np.where(is_below, middle + 1, low), np.where(is_below, high, middle)
    rows[searched] = low
    is_found = (rows >= firsts) & (pair_actions.take(rows, mode="clip") == actions)
    return np.where(is_found, rows, -1)
