"""The variables of a model's states, as numbers on which features can be laid out."""

import math
import re
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, distinct
from mdpkit.base.text import spell
from mdpkit.learners.features.axes import Axis
from mdpkit.model.domains import item_name
from mdpkit.model.states import States, VariableStates

_NUMBER = r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*"
_NUMBERS = re.compile(rf"[(\[]?({_NUMBER}(?:,{_NUMBER})*),?[)\]]?")
"""A name such as `7`, `0.5`, `2,3` or `(2, 3)`."""

_ONLY_VARIABLE = "state"

Variable = tuple[Axis, Array]
"""An axis, with the value on it of each state."""


def variables_of(states: States, indices: Array) -> list[Variable]:
    """Return the variables of the states with these indices, each scaled over just those states.

    States without variables are placed by their value, if that is a number or a tuple, and
    otherwise by their order.
    """
    if isinstance(states, VariableStates):
        variables = []
        decoded = states.space.decode(states.keys[indices])
        for name, domain in states.space.domains.items():
            used, codes = distinct(decoded[name])
            axis, values = _variable(name, domain.items_at(used))
            variables.append((axis, values[codes]))
        return variables
    parts = [_parts_of(state) for state in states.at(indices)]
    names = parts[0].keys()
    if names and all(each.keys() == names for each in parts):
        variables = [_variable(name, [each[name] for each in parts]) for name in names]
        if len(variables) > 1 or not variables[0][0].labels:
            return variables
    return [_variable(_ONLY_VARIABLE, range(len(indices)))]


def _variable(name: str, items: Sequence[Any]) -> Variable:
    """Return the axis of a variable that takes these values, and each of them as a number."""
    if not all(isinstance(item, Real | np.bool_) and math.isfinite(item) for item in items):
        positions: dict[str, int] = {}
        codes = [positions.setdefault(spell(item), len(positions)) for item in items]
        return Axis.of_labels(name, list(positions)), np.array(codes, float)
    values = np.array(items, float)
    different = np.unique(values)
    gaps = np.diff(different)
    is_even = bool(np.allclose(gaps, gaps[:1], rtol=1e-6, atol=0))
    return Axis(name, float(different[0]), float(different[-1]), len(different), is_even), values


def _parts_of(state: Any) -> dict[str, Any]:
    """Take a state apart into named scalars. A tuple's items are called `x0`, `x1` and so on."""
    if isinstance(state, str) and (match := _NUMBERS.fullmatch(state)):
        numbers = tuple(map(float, match[1].split(",")))
        state = numbers if len(numbers) > 1 else numbers[0]
    if is_dataclass(state):
        named = {field.name: getattr(state, field.name) for field in fields(state)}
    elif isinstance(state, tuple):
        names = getattr(state, "_fields", None) or [f"x{at}" for at in range(len(state))]
        named = dict(zip(names, state, strict=True))
    else:
        return {_ONLY_VARIABLE: state}
    return _flattened(named)


def _flattened(named: dict[str, Any]) -> dict[str, Any]:
    """Give each item of a tuple within a state its own name, as the items of an array have."""
    parts: dict[str, Any] = {}
    for name, value in named.items():
        if isinstance(value, tuple):
            parts |= _flattened({item_name(name, at): item for at, item in enumerate(value)})
        else:
            parts[name] = value
    return parts
