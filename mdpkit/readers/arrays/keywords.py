"""The keywords `states`, `actions`, `terminal` and `initial` of the array functions."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import ROOT, input_error
from mdpkit.base.text import listing, quote
from mdpkit.model.labels import in_order, is_pandas
from mdpkit.model.probability import (
    is_distribution,
    is_entry,
    precision_of,
    sum_message,
    sum_remedy,
    without_negative_noise,
)
from mdpkit.model.states import Name, NamedStates, States
from mdpkit.readers.arrays.numeric import as_float64, as_floats

_TERMINAL = ROOT / "terminal"


def checked_names(given: Sequence[Name] | None, count: int, what: str) -> Sequence[Name]:
    """Return `count` distinct names, which are the numbers from 0 if none are given.

    `what` is a plural, such as "states". A number and its text, such as 2 and "2", are one name.
    """
    if given is None:
        return range(count)
    names = [name.item() if isinstance(name, np.generic) else name for name in given]
    if len(names) != count:
        raise input_error(f"{what} has {len(names):,} names, but the arrays have {count:,} {what}")
    seen: set[str] = set()
    for name in names:
        if not isinstance(name, str | int):
            raise input_error(f"a name in {what} must be text or an integer, not {quote(name)}")
        if str(name) in seen:
            raise input_error(f"{quote(name)} is in {what} twice")
        seen.add(str(name))
    return names


def terminal_mask(given: Any, states: NamedStates) -> Array:
    """Return whether each state is terminal, given None, a state, a list of states or a mask."""
    if is_pandas(given) and len(given) == len(states) and given.isin([0, 1, False, True]).all():
        given = in_order(given, "terminal", states).astype(bool)
    if np.ma.is_masked(given):
        raise input_error("some of its items are masked", _TERMINAL)
    if isinstance(given, Mapping):
        raise input_error("it is a list of states or a mask, not a dict", _TERMINAL)
    items = _as_list(_unwrapped(given))
    if _is_mask(items, states):
        if len(items) != len(states):
            message = f"the mask has {len(items):,} items for {len(states):,} states"
            raise input_error(message, _TERMINAL)
        return np.array(items, bool)
    is_terminal = np.zeros(len(states), bool)
    is_terminal[[states.index(state) for state in items]] = True
    return is_terminal


def _unwrapped(given: Any) -> Any:
    """Return the one item of an array with no dimensions, and anything else as it is."""
    return given.item() if isinstance(given, np.ndarray) and not given.ndim else given


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if np.isscalar(given) else list(given)


def _is_mask(items: list[Any], states: NamedStates) -> bool:
    """Tell a mask from a list of states, and refuse what could be either.

    Booleans are a mask. So are zeros and ones, one for each state, unless they also make a list of
    distinct states.
    """
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        return True
    if len(items) != len(states):
        return False
    if not all(isinstance(item, Real) and item in (0, 1) for item in items):
        return False
    has_repeats = len(set(items)) < len(items)
    if has_repeats or not all(item in states for item in items):
        return True
    if len(items) > 1:
        raise input_error(
            f"{listing(items)} could be a mask or a list of states",
            _TERMINAL,
            "Write a mask as booleans, such as [False, True], "
            "and a list with only the terminal states.",
        )
    return False


def initial_distribution(given: Any, states: States) -> Array | None:
    """Return each state's probability of being the first, or None if no start is given.

    The start is one state, a dict from states to probabilities, or a vector of probabilities.
    """
    if given is None:
        return None
    weights = _initial_weights(_unwrapped(given), states)
    precision = precision_of(weights)
    weights = without_negative_noise(weights.astype(float), precision)
    is_bad = ~is_entry(weights)
    if is_bad.any():
        state = int(is_bad.argmax())
        raise input_error(
            f"the initial probability of state {states.label(state)} is {weights[state]:g}"
        )
    total = weights.sum()
    if not is_distribution(weights, precision):
        raise input_error(sum_message(total, "the initial"), remedy=sum_remedy(total))
    distribution: Array = weights / total
    return distribution


def _initial_weights(given: Any, states: States) -> Array:
    """Return the start as a number for each state, not yet checked to be a distribution."""
    if np.isscalar(given):
        given = {given: 1.0}
    if isinstance(given, dict):
        indices = [states.index(state) for state in given]
        probabilities = as_float64(list(given.values()), "initial")
        return np.bincount(indices, probabilities, minlength=len(states))
    weights = as_floats(in_order(given, "initial", states), "initial", masked=0.0)
    if weights.shape != (len(states),):
        raise input_error(
            f"initial must be a state, a dict of probabilities or {len(states):,} probabilities"
        )
    return weights
