"""Deciding which states a program has, and expanding them.

With `where`, they are the combinations of the variables that meet it. Otherwise, with `initial`,
they are those that can be reached from the start. With neither, they are all the combinations.

Where several ranks compile the model, each gets an equal share of the states, and the limits are on
that share.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import PIECE, Array
from mdpkit.base.clock import checkpoint
from mdpkit.base.communicator import Communicator
from mdpkit.base.errors import ROOT, Problems, input_error
from mdpkit.base.limits import COMBINATIONS_PER_STATE, Limits
from mdpkit.base.shares import own_range
from mdpkit.base.text import amount
from mdpkit.expressions.evaluate import evaluate_constant
from mdpkit.expressions.tree import Node
from mdpkit.expressions.values import Value, as_booleans, as_floats, quoted, require
from mdpkit.statespace.ownership import are_states, balanced
from mdpkit.statespace.placement import Placement
from mdpkit.statespace.rules.expand import Expander, Expansion
from mdpkit.statespace.rules.expansion import agreed
from mdpkit.statespace.rules.ir import Program
from mdpkit.statespace.rules.reachable import expand_reachable
from mdpkit.statespace.variables import Variables, corners, evaluate_on_states

_INITIAL = ROOT / "initial"
_WHERE = ROOT / "where"


class Start(NamedTuple):
    """The sorted keys of the initial states, and their probabilities. Each rank has a range."""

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
    program, comm = expander.program, expander.comm
    declared = _declared_states(program, limits, comm)
    start = _start(program, declared, limits, comm)
    if declared is not None:
        expansion = expander.expand(declared, limits)
    else:
        assert start is not None
        expansion = expand_reachable(expander, start.keys, limits)
    return Exploration(agreed(expansion, comm), start, is_all_reachable=declared is None)


def _declared_states(program: Program, limits: Limits, comm: Communicator) -> Array | None:
    """Return the sorted keys of the states, or None if they are those reachable from the start."""
    variables = program.variables
    if program.where is not None:
        return _states_where(program.where, variables, limits, comm)
    if program.initial is not None:
        return None
    remedy = "With `initial`, only the states that can be reached are built."
    limits.check_states(variables.space.size // comm.size, ROOT / "variables", remedy)
    own = own_range(variables.space.size, comm)
    return np.arange(own.start, own.stop, dtype=variables.space.key_type)


def _states_where(
    condition: Node, variables: Variables, limits: Limits, comm: Communicator
) -> Array:
    kept = []
    n_states = 0
    for keys in _all_combinations(variables, "where", limits, comm):
        kept.append(keys[evaluate_on_states(condition, variables, keys, as_booleans)])
        n_states += len(kept[-1])
        limits.check_states(n_states // comm.size, _WHERE)
    if not comm.any(n_states):
        raise input_error("no combination of the variables meets `where`", _WHERE)
    states = balanced(np.concatenate(kept), comm)
    limits.check_states(len(states), _WHERE)
    return states


def _all_combinations(
    variables: Variables, spec_key: str, limits: Limits, comm: Communicator
) -> Iterator[Array]:
    """Yield the keys of this rank's combinations in pieces, to test the spec's `spec_key` on."""
    space = variables.space
    if space.size > COMBINATIONS_PER_STATE * limits.max_states * comm.size:
        finding = (
            f"`{spec_key}` would be tested on {amount(space.size)} combinations, "
            f"over {COMBINATIONS_PER_STATE} for each state"
        )
        remedy = "Narrow the ranges, or give `initial` as one value per variable, and no `where`."
        raise limits.exceeded("max_states", finding, ROOT / spec_key, remedy)
    own = own_range(space.size, comm)
    for start in own[::PIECE] or [own.stop]:
        checkpoint(
            f"compiling: `{spec_key}` tested on {start / space.size:.0%} of the combinations"
        )
        yield np.arange(start, min(start + PIECE, own.stop), dtype=space.key_type)


def _start(
    program: Program, declared: Array | None, limits: Limits, comm: Communicator
) -> Start | None:
    if program.initial is None:
        return None
    if isinstance(program.initial, Mapping):
        return _single_start(program.initial, program.variables, declared, limits, comm)
    return _weighted_start(program.initial, program.variables, declared, limits, comm)


def _single_start(
    values: Mapping[str, Node],
    variables: Variables,
    declared: Array | None,
    limits: Limits,
    comm: Communicator,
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
    order = np.argsort(keys)
    if declared is not None:
        is_outside = ~are_states(keys[order], declared, comm)
        if is_outside.any():
            state = variables.label(keys, order[np.argmax(is_outside)])
            raise input_error(f"the initial state {state} is outside `where`", _INITIAL)
    own = order if comm.is_first else order[:0]
    return Start(keys[own], np.concatenate(weights)[own])


def _weighted_start(
    weight: Node, variables: Variables, declared: Array | None, limits: Limits, comm: Communicator
) -> Start:
    """Return the start that `initial` gives as a weight, or a condition, on every state."""
    candidates = (
        _all_combinations(variables, "initial", limits, comm) if declared is None else [declared]
    )
    kept_keys = []
    kept_weights = []
    n_states = 0
    for keys in candidates:
        weights = evaluate_on_states(weight, variables, keys, _as_weights)
        is_possible = weights > 0
        kept_keys.append(keys[is_possible])
        kept_weights.append(weights[is_possible])
        n_states += len(kept_keys[-1])
        limits.check_states(n_states // comm.size, _INITIAL)
    if not comm.any(n_states):
        raise input_error("initial gives every state the weight 0", _INITIAL)
    weights = np.concatenate(kept_weights, dtype=float)
    weights /= comm.max_abs(weights)  # Otherwise the sum may overflow.
    return Start(np.concatenate(kept_keys), weights / comm.sum(float(weights.sum())))


def _as_weights(value: Value) -> Array:
    weights = as_floats(value)
    require(
        weights >= 0,
        lambda row: f"an initial weight cannot be negative, but is {quoted(value, row)}",
    )
    return weights
