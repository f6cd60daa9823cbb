"""Cutting a joint model into its parts: one for each value of its first variable."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, freeze, freeze_matrix
from mdpkit.base.limits import Limits
from mdpkit.model.domains import StateSpace
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.states import VariableStates
from mdpkit.model.time_varying import Periods, TimeVaryingMDP


def parts_of(joint: MDP, count: int, policies: Collection[str], limits: Limits) -> list[MDP] | None:
    """Return the models that the first variable tells apart, or None if one would have no start.

    They are for solving and evaluating. They have only these of the `policies`, and no outcomes
    or features.
    """
    assert isinstance(joint.states, VariableStates)
    whole, keys = joint.states.space, joint.states.keys
    if whole.is_wide:
        return None
    space = StateSpace(dict(list(whole.domains.items())[1:]), dict(list(whole.shapes.items())[1:]))
    edges = np.searchsorted(keys // space.size, np.arange(count + 1)).tolist()
    ranks = {name: joint.policies[name](joint).ranks for name in policies if name in joint.policies}
    times = joint.periods.first_times if isinstance(joint, TimeVaryingMDP) else [0]
    by_period = [joint.at_time(time) for time in times]

    parts = []
    for own in map(slice, edges, edges[1:]):
        if not joint.start[own].any():
            return None
        starts = None if joint.initial is None else joint.initial[own]
        of_states: dict[str, Any] = {
            "states": VariableStates(space, (keys[own] % space.size).astype(space.key_type)),
            "terminal_values": joint.terminal_values[own],
            "horizon_values": joint.horizon_values[own],
            "initial": None if starts is None else freeze(starts / starts.sum()),
            "policies": {name: partial(Policy, ranks=each[:, own]) for name, each in ranks.items()},
            "features": {},
            "remarks": joint.remarks,
            "make_outcomes": None,
            "limits": limits,
        }
        models = [replace(model, **of_states, **_rows_of(model, own)) for model in by_period]
        parts.append(_over_time(joint, models) if isinstance(joint, TimeVaryingMDP) else models[0])
    if len(joint.warnings) == len(joint.remarks):
        for part in parts:  # None has a state to warn of, so none need search for one.
            vars(part)["warnings"] = joint.warnings
    return parts


def _rows_of(joint: MDP, own: slice) -> dict[str, Any]:
    """Return the fields of a model that go by row, for a run of states that is never left."""
    offsets = joint.state_offsets[own.start : own.stop + 1]
    rows = slice(offsets[0], offsets[-1])
    is_used = np.bincount(joint.pair_actions[rows], minlength=len(joint.actions)) > 0
    new_indices = np.cumsum(is_used, dtype=np.int32) - 1
    whole = joint.transitions
    starts: Array = whole.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    matrix = type(whole)(
        (whole.data[entries], whole.indices[entries] - own.start, starts - starts[0]),
        shape=(len(starts) - 1, len(offsets) - 1),
    )
    return {
        "actions": tuple(joint.actions[index] for index in np.flatnonzero(is_used).tolist()),
        "state_offsets": freeze(offsets - offsets[0]),
        "pair_actions": freeze(new_indices[joint.pair_actions[rows]]),
        "factors": (freeze_matrix(matrix),),
        "rewards": joint.rewards[rows],
        "measures": {name: amounts[rows] for name, amounts in joint.measures.items()},
    }


def _over_time(joint: TimeVaryingMDP, models: list[MDP]) -> MDP:
    """Return the part that has these models in the periods of the joint one."""
    of_time = joint.periods.of_time
    periods = Periods(
        of_time,
        lambda time: models[of_time[time]],
        has_steady_transitions=joint.periods.has_steady_transitions,
    )
    for model in models:
        periods.add(model)
    return periods.model([name for name in joint.actions if name in periods.actions])
