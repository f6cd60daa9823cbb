"""The compact file of a policy: an .npz archive of small integers, in which nothing is pickled.

docs/deploying.md describes the layout. Every later release must be able to read what this writes.
"""

import json
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from mdpkit.base.archives import (
    MODEL_HEADER,
    POLICY_HEADER,
    refusing_damage,
    unpack,
    unpacked_sizes,
)
from mdpkit.base.arrays import Array, lengths_of, offsets_of
from mdpkit.base.columns import Coded
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.errors import input_error
from mdpkit.base.limits import Limits
from mdpkit.base.names import Name, Names
from mdpkit.base.streamed_arrays import Streamed, write_archive
from mdpkit.model.hidden.controller import Controller, controller_of
from mdpkit.model.states import NamedStates, States, VariableStates, choices_of
from mdpkit.readers.npz_states import described, variable_states
from mdpkit.saved.controllers import checked_observations
from mdpkit.saved.decisions import Decisions, with_choices
from mdpkit.saved.policy import SavedPolicy
from mdpkit.saved.states import SavedNames

FORMAT_VERSION = 1
"""The version of this layout. A file that states another one is not read."""

_REMEDY = "Write one with `mdpkit solve SPEC -o FILE.npz`, or with solution.save."


def write_compact(policy: SavedPolicy, out: BinaryIO, comm: Communicator) -> None:
    """Write the archive, for a policy whose draws are numbered in the order of its `codes`.

    Each rank of a distributed model gives the policy of its own states.
    """
    states, decisions = policy.states, policy.decisions
    header: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "horizon": policy.horizon,
        "actions": decisions.actions,
        "choices": list(map(choices_of, decisions.actions)),
    }
    # Every draw has one code in the file, where it is told from the others by its place.
    codes = np.minimum(policy.codes, decisions.first_draw) if decisions.n_draws else policy.codes
    arrays = {"decisions": Streamed.joined(_narrow(codes), comm)}
    if isinstance(states, VariableStates):
        earlier = np.concatenate([states.keys[:0], *comm.gather(states.keys[-1:])[: comm.rank]])
        description, steps = described(states, after=earlier[-1:])
        arrays["state_steps"] = Streamed.side_by_side(steps, comm)
        header |= description
    elif not (isinstance(states, NamedStates) and states.are_numbered):
        header["states"] = states.names_at(np.arange(len(states)))
    if comm.any(decisions.n_draws):
        arrays["draw_sizes"] = Streamed.joined(_narrow(lengths_of(decisions.offsets)), comm)
        arrays["draw_actions"] = Streamed.joined(_narrow(decisions.drawn), comm)
        arrays["draw_probabilities"] = Streamed.joined(decisions.probabilities, comm)
    _write_archive(header, arrays, out, comm)


def write_compact_controller(controller: Controller, out: BinaryIO) -> None:
    """Write the archive for the controller of a POMDP."""
    header = {
        "format_version": FORMAT_VERSION,
        "actions": Names(controller.actions).names,
        "choices": list(map(choices_of, controller.actions)),
        "observations": list(controller.observations),
    }
    arrays = {
        "node_actions": controller.node_actions,
        "edge_counts": lengths_of(controller.offsets),
        "edge_observations": controller.edge_observations,
        "edge_targets": controller.edge_targets,
    }
    streamed = {name: Streamed.joined(_narrow(array), ALONE) for name, array in arrays.items()}
    _write_archive(header, streamed, out, ALONE)


def _write_archive(
    header: Mapping[str, Any], arrays: dict[str, Streamed], out: BinaryIO, comm: Communicator
) -> None:
    arrays[POLICY_HEADER] = Streamed.of_text(json.dumps(header))
    write_archive(arrays, out, comm, is_compressed=True)


def _narrow(counts: Array) -> Array:
    """Integers from 0, in the smallest type that holds them."""
    return np.ascontiguousarray(counts, np.min_scalar_type(int(counts.max(initial=0))))


def read_compact(content: bytes, limits: Limits) -> SavedPolicy | Controller:
    """Read the archive. Raises `SpecError` if it is anything else, damaged, or too large."""
    with refusing_damage("policy"):
        sizes = unpacked_sizes(content)
        if MODEL_HEADER in sizes or {"P", "R"} <= sizes.keys():
            raise input_error("this file holds a model, and not a policy", remedy=_REMEDY)
        if POLICY_HEADER not in sizes:
            raise input_error("this archive holds no policy", remedy=_REMEDY)
        if (size := sum(sizes.values())) > limits.max_file_size:
            raise limits.exceeded("max_file_size", f"the arrays unpack to {size:,} bytes")
        arrays = unpack(content)
        header = json.loads(arrays[POLICY_HEADER].tobytes())
        if header["format_version"] != FORMAT_VERSION:
            message = "this file has a newer format than this mdpkit reads"
            raise input_error(message, remedy="Upgrade.")
        if "node_actions" in arrays:
            return _controller(header, arrays)
        return policy_of_arrays(header, arrays, limits)


def policy_of_arrays(
    header: Mapping[str, Any], arrays: Mapping[str, Any], limits: Limits
) -> SavedPolicy:
    """The policy that an archive's content stands for. Call it within `refusing_damage`."""
    codes, horizon = _counts(arrays["decisions"], n_axes=2), header["horizon"]
    limits.check_states(len(codes))
    if not (horizon is None or (type(horizon) is int and horizon > 0)):
        raise ValueError("its horizon is not a number of decisions")
    states = _states(header, arrays, len(codes))
    if not len(codes) or codes.shape not in ((len(states), 1), (len(states), horizon)):
        raise ValueError("it does not have a decision for each state and time")
    decisions = _decisions(header, arrays)
    return SavedPolicy(states, decisions, _with_own_draws(codes, decisions), horizon)


def _counts(array: Array, n_axes: int = 1) -> Array:
    if array.dtype.kind != "u" or array.ndim != n_axes:
        raise ValueError("an array has the wrong type or shape")
    return array


def _states(header: Mapping[str, Any], arrays: Mapping[str, Any], count: int) -> States:
    if "variables" in header:
        return variable_states(header, arrays["state_steps"])
    return SavedNames(_names(header["states"]) if "states" in header else range(count))


def _names(listed: Any) -> list[Any]:
    if not isinstance(listed, list) or not set(map(type, listed)) <= {str, int}:
        raise ValueError("its names are not text or integers")
    return listed


def _actions(header: Mapping[str, Any]) -> tuple[Name, ...]:
    named = zip(_names(header["actions"]), header["choices"], strict=True)
    return tuple(with_choices(name, dict(choices)) for name, choices in named)


def _controller(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Controller:
    actions = Coded(_actions(header), _counts(arrays["node_actions"]).astype(np.int64))
    seen = Coded(
        checked_observations(header["observations"]),
        _counts(arrays["edge_observations"]).astype(np.int64),
    )
    counts, targets = _counts(arrays["edge_counts"]), _counts(arrays["edge_targets"])
    if len(counts) != len(actions.codes) or not (
        sum(counts.tolist()) == len(seen.codes) == len(targets)
    ):
        raise ValueError("its edges do not match its nodes")
    for column in (actions, seen):
        if ((column.codes < 0) | (column.codes >= len(column.items))).any():
            raise ValueError("it uses an action or an observation that it does not name")
    sources = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
    return controller_of(actions, sources, seen, targets.tolist())


def _decisions(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Decisions:
    nothing = np.zeros(0, np.uint8)
    decisions = Decisions(
        _actions(header),
        offsets_of(_counts(arrays.get("draw_sizes", nothing))),
        _counts(arrays.get("draw_actions", nothing)),
        np.asarray(arrays.get("draw_probabilities", nothing), float),
    )
    drawn = decisions.drawn
    if (
        not drawn.shape == decisions.probabilities.shape == (decisions.offsets[-1],)
        or ((drawn < 1) | (drawn >= decisions.first_draw)).any()
        or len(decisions.bad_draws())
    ):
        raise ValueError("its draws are not distributions over its actions")
    return decisions


def _with_own_draws(codes: Array, decisions: Decisions) -> Array:
    """Give each draw a code of its own, where the file has the same for all."""
    first, count = decisions.first_draw, decisions.n_draws
    is_draw = codes == first
    if codes.max() > first or np.count_nonzero(is_draw) != count:
        raise ValueError("its decisions do not match its actions and draws")
    if count:
        codes = codes.astype(np.min_scalar_type(first + count))
        codes[is_draw] = first + np.arange(count)
    return codes
