"""States with variables as an .npz file holds them: a description in its header, and one array.

The array has a row for each variable, and a column for each state. An item is the *step* from the
state before: by how much the variable's index in its domain changes. In a list of sorted states
nearly all steps are alike, so they pack into next to nothing.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.domains import Domain, ListDomain, RangeDomain, StateSpace, item_names
from mdpkit.model.states import VariableStates


def described(states: VariableStates, after: Array | None = None) -> tuple[dict[str, Any], Array]:
    """Return the keys `variables` and `domains` of a header, and the array of steps.

    If the states are to follow others, `after` has the key of the last of those.
    """
    space = states.space
    largest = max(domain.size for domain in space.domains.values())
    steps = np.empty((len(space.domains), len(states)), np.min_scalar_type(-largest))
    indices = space.decode(states.keys)
    before = space.decode(after) if after is not None and len(after) else {}
    for row, name in zip(steps, space.domains, strict=True):
        row[:] = np.diff(indices[name], prepend=before.get(name, 0))
    domains = [
        asdict(domain) if isinstance(domain, RangeDomain) else domain.items
        for domain in space.domains.values()
    ]
    return {"variables": dict(space.shapes), "domains": domains}, steps


def variable_states(header: Mapping[str, Any], steps: Array) -> VariableStates:
    """Return the states that `described` gave these for, or raise `ValueError` if it did not."""
    shapes, listed = dict(header["variables"]), header["domains"]
    sizes = [1 if size is None else size for size in shapes.values()]
    if steps.dtype.kind != "i" or steps.ndim != 2 or not steps.size:
        raise ValueError("its states are not a table of integers")
    if min(sizes) < 0 or not sum(sizes) == len(listed) == len(steps):
        raise ValueError("its states do not have a value for each variable")
    names = [item for name, size in shapes.items() for item in item_names(name, size)]
    space = StateSpace(dict(zip(names, map(_domain, listed), strict=True)), shapes)

    words = np.zeros((steps.shape[1], space.place_of(names[-1])[0] + 1), np.int64)
    for (name, domain), own in zip(space.domains.items(), steps, strict=True):
        indices = np.cumsum(own, dtype=np.int64)
        if indices.min() < 0 or indices.max() >= domain.size:
            raise ValueError(f"a state has {name} outside its domain")
        word, stride = space.place_of(name)
        words[:, word] += indices * stride
    keys = space.keys_of(words)
    return VariableStates(space, keys, is_sorted=bool((keys[1:] > keys[:-1]).all()))


def _domain(described: Any) -> Domain:
    if isinstance(described, list) and set(map(type, described)) <= {bool, int, float, str}:
        return ListDomain(tuple(described))
    domain = RangeDomain(**described)
    if not domain.step or set(map(type, described.values())) != {int}:
        raise ValueError("a variable's range is not one of integers")
    return domain
