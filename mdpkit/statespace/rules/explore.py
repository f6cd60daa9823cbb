"""Deciding which states a program has, and expanding them.

With `where`, they are the combinations of the variables that meet it. Otherwise, with `initial`,
they are those that can be reached from the start. With neither, they are all the combinations.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import PIECE, Array, positions_in
from mdpkit.base.clock import checkpoint
from mdpkit.base.errors import ROOT, Problems, input_error
from mdpkit.base.limits import COMBINATIONS_PER_STATE, Limits
from mdpkit.base.text import amount
from mdpkit.expressions.evaluate import evaluate_constant
from mdpkit.expressions.tree import Node
from mdpkit.expressions.values import Value, as_booleans, as_floats, quoted, require
from mdpkit.statespace.placement import Placement
from mdpkit.statespace.rules.expand import Expander, Expansion
from mdpkit.statespace.rules.ir import Program
from mdpkit.statespace.rules.reachable import expand_reachable
from mdpkit.statespace.variables import Variables, corners, evaluate_on_states

_INITIAL = ROOT / "initial"
_WHERE = ROOT / "where"


class Start(NamedTuple):
    """The sorted keys of the initial states, and their probabilities."""

    keys: Array
    probabilities: Array


class Exploration(NamedTuple):
    """The expansion of all a model's states, its start, and whether all are reached from that."""

    expansion: Expansion
    start: Start | None
    is_all_reachable: bool


def explore(expander: Expander, limits: Limits) -> Exploration:
    """Find and expand the states of the expander's program.

    Raises:
        SpecError: If `where` or `initial` is wrong, or a limit is passed. Failures in the steps are
            left in the expansion's `problems`.
    """
    program = expander.program
    declared = _declared_states(program, limits)
    start = _start(program, declared, limits)
    if declared is not None:
        return Exploration(expander.expand(declared, limits), start, is_all_reachable=False)
    assert start is not None
    return Exploration(expand_reachable(expander, start.keys, limits), start, is_all_reachable=True)


def _declared_states(program: Program, limits: Limits) -> Array | None:
    """Return the sorted keys of the states, or None if they are those reachable from the start."""
    variables = program.variables
    if program.where is not None:
        return _states_where(program.where, variables, limits)
    if program.initial is not None:
        return None
    remedy = "With `initial`, only the states that can be reached are built."
    limits.check_states(variables.space.size, ROOT / "variables", remedy)
    return np.arange(variables.space.size, dtype=variables.space.key_type)


def _states_where(condition: Node, variables: Variables, limits: Limits) -> Array:
    kept = []
    n_states = 0
    for keys in _all_combinations(variables, "where", limits):
        kept.append(keys[evaluate_on_states(condition, variables, keys, as_booleans)])
        n_states += len(kept[-1])
        limits.check_states(n_states, _WHERE)
    if not n_states:
        raise input_error("no combination of the variables meets `where`", _WHERE)
    return np.concatenate(kept)


def _all_combinations(variables: Variables, spec_key: str, limits: Limits) -> Iterator[Array]:
    """Yield every combination's key, a piece at a time, to test the spec's `spec_key` on them."""
    space = variables.space
    if space.size > COMBINATIONS_PER_STATE * limits.max_states:
        finding = (
            f"`{spec_key}` would be tested on {amount(space.size)} combinations, "
            f"over {COMBINATIONS_PER_STATE} for each state"
        )
        remedy = "Narrow the ranges, or give `initial` as one value per variable, and no `where`."
        raise limits.exceeded("max_states", finding, ROOT / spec_key, remedy)
    for start in range(0, space.size, PIECE):
        checkpoint(
            f"compiling: `{spec_key}` tested on {start / space.size:.0%} of the combinations"
        )
        yield np.arange(start, min(start + PIECE, space.size), dtype=space.key_type)


def _start(program: Program, declared: Array | None, limits: Limits) -> Start | None:
    if program.initial is None:
        return None
    if isinstance(program.initial, Mapping):
        return _single_start(program.initial, program.variables, declared, limits)
    return _weighted_start(program.initial, program.variables, declared, limits)


def _single_start(
    values: Mapping[str, Node], variables: Variables, declared: Array | None, limits: Limits
) -> Start:
    """Return the start that `initial` gives as a value for each variable, placed on its grid.

    A variable without a value, which only a sweep's joint model has, takes each equally often.
    """
    problems = Problems()
    placements = {}
    for name, node in values.items():
        with problems.gathering():
            found = evaluate_constant(node, partial(variables.placements, name, verb="is"))
            placements[name] = [each for each in found if each.weights[0]]
    problems.raise_if_any()
    for name, domain in variables.space.domains.items():
        if name not in values:
            share = np.full(1, 1 / domain.size)
            placements[name] = [Placement(np.array([k]), share) for k in range(domain.size)]
    n_terms = math.prod(map(len, placements.values())) * len(placements)
    if n_terms > limits.max_terms:
        finding = f"interpolating the start takes {amount(n_terms)} terms"
        raise limits.exceeded("max_terms", finding, _INITIAL, "Start on the grid.")
    indices, weights = zip(*corners(placements), strict=True)
    keys = np.concatenate([variables.space.encode(each) for each in indices])
    if declared is not None:
        is_outside = positions_in(declared, keys) < 0
        if is_outside.any():
            state = variables.label(keys, int(np.argmax(is_outside)))
            raise input_error(f"the initial state {state} is outside `where`", _INITIAL)
    order = np.argsort(keys)
    return Start(keys[order], np.concatenate(weights)[order])


def _weighted_start(
    weight: Node, variables: Variables, declared: Array | None, limits: Limits
) -> Start:
    """Return the start that `initial` gives as a weight, or a condition, on every state."""
    candidates = _all_combinations(variables, "initial", limits) if declared is None else [declared]
    kept_keys = []
    kept_weights = []
    n_states = 0
    for keys in candidates:
        weights = evaluate_on_states(weight, variables, keys, _as_weights)
        is_possible = weights > 0
        kept_keys.append(keys[is_possible])
        kept_weights.append(weights[is_possible])
        n_states += len(kept_keys[-1])
        limits.check_states(n_states, _INITIAL)
    if not n_states:
        raise input_error("initial gives every state the weight 0", _INITIAL)
    weights = np.concatenate(kept_weights)
    weights /= weights.max()  # Otherwise the sum may overflow.
    return Start(np.concatenate(kept_keys), weights / weights.sum())


def _as_weights(value: Value) -> Array:
    weights = as_floats(value)
    require(
        weights >= 0,
        lambda row: f"an initial weight cannot be negative, but is {quoted(value, row)}",
    )
    return weights
