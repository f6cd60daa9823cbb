"""Writing a model as numpy's .npz archive, which `mdpkit.readers.npz` reads. Nothing is pickled.

Payoffs and values are in the user's terms, so they are costs if the objective is cost. Every later
release must be able to read what this one writes.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.base.archives import MODEL_HEADER
from mdpkit.base.arrays import Array
from mdpkit.base.output import replacing
from mdpkit.model.criterion import Total, keywords_of
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.joint_outcomes import joined
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.states import VariableStates
from mdpkit.model.timing import Events, Timing
from mdpkit.readers.marks import MARK, marked_by_index
from mdpkit.readers.npz import (
    FORMAT_VERSION,
    HIDDEN_FORMAT_VERSION,
    PLAIN_FORMAT_VERSION,
    TIMED_FORMAT_VERSION,
)
from mdpkit.readers.npz_states import described
from mdpkit.readers.npz_timing import ENDING
from mdpkit.writers.flat import (
    action_names,
    as_payoffs,
    changes_to_optimum,
    flat_outcomes,
    naming_notes,
    state_names,
)


def write(mdp: MDP, path: Path, notes: list[str]) -> None:
    """Write the archive, and add to `notes` what is lost. It has these arrays:

    - `s`, `a` and `R` are each pair's state, action and mean payoff.
    - `data`, `indices` and `indptr` are a CSR matrix of probabilities with a row for each pair, in
      which a next state may repeat. `rewards` has the payoff of each item of `data`.
    - `terminal`, `terminal_values`, `horizon_values` and any `initial` are by state.
    - Any `measures` has a row for each measure, with its amount for each item of `data`.
    - `mdpkit` is the bytes of a JSON header, with the names, the criterion and any question.

    In continuous time, that matrix leads to sojourns, and one with the prefix `ending_` from those
    to the states. Each sojourn has an item of `durations`, or of `rates` and any `sojourn_states`.
    With rates, `per_time` has a row for the payoff, and one for each measure. If time is spent with
    values of the variables that no state has, `sojourn_variables` and `sojourn_steps` give those
    of every sojourn.
    """
    mdp.check_criterion()
    if mdp.timing is None:
        transitions = _draw_arrays(mdp, flat_outcomes(mdp, notes))
    else:
        transitions = _timed_arrays(mdp, mdp.timing)
    _save(mdp, _header(mdp), transitions, path, notes)


def write_pomdp(pomdp: POMDP, path: Path, notes: list[str]) -> None:
    """Do as `write`. The array `observed` has each outcome's index in the header's observations."""
    mdp, draw = pomdp.mdp, marked_by_index(pomdp)
    mdp.check_criterion()
    header = _header(mdp)
    header |= {"format_version": HIDDEN_FORMAT_VERSION, "observations": list(pomdp.observations)}
    _save(mdp, header, _draw_arrays(mdp, draw) | {"observed": draw.measures[MARK]}, path, notes)


def _save(
    mdp: MDP, header: dict[str, Any], transitions: dict[str, Array], path: Path, notes: list[str]
) -> None:
    notes.extend(naming_notes(mdp))
    arrays: dict[str, Any] = {
        MODEL_HEADER: _as_bytes(header),
        "R": as_payoffs(mdp, mdp.rewards),
        "terminal_values": as_payoffs(mdp, mdp.terminal_values),
        "horizon_values": as_payoffs(mdp, mdp.horizon_values),
        "s": mdp.pair_states,
        "a": mdp.pair_actions,
        "terminal": mdp.terminal,
        **transitions,
    }
    if mdp.initial is not None:
        arrays["initial"] = mdp.initial
    with replacing(path) as out:
        np.savez_compressed(out.buffer, **arrays)


def _as_bytes(data: dict[str, Any]) -> Array:
    return np.frombuffer(json.dumps(data).encode(), np.uint8)


def _draw_arrays(mdp: MDP, draw: Outcomes, prefix: str = "") -> dict[str, Array]:
    arrays = {
        "rewards": as_payoffs(mdp, draw.rewards),
        "data": draw.probabilities,
        "indices": draw.targets,
        "indptr": draw.offsets,
    }
    if mdp.measures:
        arrays["measures"] = np.array([draw.amounts_of(name) for name in mdp.measures])
    return {prefix + name: array for name, array in arrays.items()}


def _timed_arrays(mdp: MDP, timing: Timing) -> dict[str, Array]:
    ending = joined(mdp.outcomes[1:], np.arange(timing.n_sojourns), mdp.limits)
    arrays = _draw_arrays(mdp, mdp.outcomes[0]) | _draw_arrays(mdp, ending, ENDING)
    if not isinstance(timing, Events):
        return arrays | {"durations": timing.mean_lengths}
    per_time = [timing.measures[name].per_time for name in mdp.measures]
    arrays["per_time"] = np.array([as_payoffs(mdp, timing.reward.per_time), *per_time])
    arrays["rates"] = timing.rates
    if timing.states is not None:
        arrays["sojourn_states"] = timing.states
    if isinstance(timing.places, VariableStates):
        description, arrays["sojourn_steps"] = described(timing.places)
        arrays["sojourn_variables"] = _as_bytes(description)
    return arrays


def _format_version(mdp: MDP) -> int:
    """Return the earliest version that holds the model, so that older releases can read most."""
    if mdp.timing is not None:
        return TIMED_FORMAT_VERSION
    return FORMAT_VERSION if changes_to_optimum(mdp) else PLAIN_FORMAT_VERSION


def _header(mdp: MDP) -> dict[str, Any]:
    never_stopping = mdp.criterion.never_stopping if isinstance(mdp.criterion, Total) else 0.0
    header: dict[str, Any] = {
        "format_version": _format_version(mdp),
        "name": mdp.name,
        "description": mdp.description,
        "objective": mdp.objective,
        "has_actions": mdp.has_actions,
        "actions": action_names(mdp),
        "criterion": {
            "discount": mdp.discount,
            "horizon": keywords_of(mdp.criterion)["horizon"],
            "average": mdp.is_average,
            "never_stopping": never_stopping,
            "is_relative": mdp.has_relative_tolerance,
            "is_given": True,
        },
        "states": state_names(mdp),
    }
    if mdp.measures or changes_to_optimum(mdp):
        header["question"] = {
            "measures": list(mdp.measures),
            "constraints": list(map(asdict, mdp.question.constraints)),
            "logit": mdp.question.logit,
        }
    return header
