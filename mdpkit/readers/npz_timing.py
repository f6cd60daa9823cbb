"""Reading the timing of a model in continuous time from the arrays that `writers.npz` saves."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, lengths_of, sum_rows
from mdpkit.model.build import Draft
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.probability import SUM_TOLERANCE
from mdpkit.model.states import States
from mdpkit.model.timing import Accrual, Durations, Events, Timing
from mdpkit.readers.npz_states import variable_states

ENDING = "ending_"
"""The prefix of the arrays of the second draw, which leads from the sojourns to the states."""


def with_timing(draft: Draft, arrays: Mapping[str, Any]) -> Draft:
    """Return the draft with the file's transitions, or raise `ValueError` if they do not fit it."""
    names, n_states = draft.question.measures, len(draft.states)
    has_events = "rates" in arrays
    by_sojourn = np.asarray(arrays["rates" if has_events else "durations"], float)
    if by_sojourn.ndim != 1 or not (by_sojourn >= 0).all():
        raise ValueError("its rates or durations are not numbers from 0")
    n_sojourns = len(by_sojourn)
    ends = by_sojourn > 0 if has_events else np.ones(n_sojourns, bool)
    first = _draw(arrays, "", np.ones(len(draft.payoffs), bool), n_sojourns, names)
    ending = _draw(arrays, ENDING, ends, n_states, names)
    matrices = first.matrix(n_sojourns), ending.matrix(n_states)

    timing: Timing = Durations(*matrices, by_sojourn)
    if has_events:
        per_time = _finite(arrays["per_time"], (1 + len(names), n_sojourns))
        at_end = [ending.mean_rewards(), *_means(ending).values()]
        reward, *measures = map(Accrual, per_time, at_end)
        states = arrays.get("sojourn_states")
        if states is not None:
            states = _indices(states, n_sojourns, n_states)
        by_name = dict(zip(names, measures, strict=True))
        timing = Events(*matrices, by_sojourn, reward, by_name, states, _places(arrays, n_sojourns))
    else:
        _finite(by_sojourn, (n_sojourns,))
    return replace(
        draft,
        timing=timing,
        factors=timing.factors,
        measures=_means(first),
        make_outcomes=partial(tuple, (first, ending)),
    )


def _places(arrays: Mapping[str, Any], n_sojourns: int) -> States | None:
    """Return the values of the variables in each sojourn, if the file has them."""
    if "sojourn_variables" not in arrays:
        return None
    description = json.loads(arrays["sojourn_variables"].tobytes())
    places = variable_states(description, arrays["sojourn_steps"])
    if len(places) != n_sojourns:
        raise ValueError("it does not have the variables of each sojourn")
    return places


def _draw(
    arrays: Mapping[str, Any], prefix: str, is_filled: Array, width: int, names: tuple[str, ...]
) -> Outcomes:
    """Return a draw whose rows are distributions where `is_filled`, and are empty elsewhere."""
    size = len(arrays[f"{prefix}data"])
    offsets = _indices(arrays[f"{prefix}indptr"], len(is_filled) + 1, size + 1)
    probabilities = _finite(arrays[f"{prefix}data"], (size,))
    if offsets[0] or offsets[-1] != size or (lengths_of(offsets) < 0).any():
        raise ValueError("its rows are out of order")
    gaps = np.abs(sum_rows(probabilities, offsets) - is_filled)
    if (probabilities <= 0).any() or (gaps > SUM_TOLERANCE).any():
        raise ValueError("its rows are not distributions")
    amounts = _finite(arrays.get(f"{prefix}measures", np.zeros((0, size))), (len(names), size))
    return Outcomes(
        offsets=offsets,
        targets=_indices(arrays[f"{prefix}indices"], size, width),
        probabilities=probabilities,
        rewards=_finite(arrays[f"{prefix}rewards"], (size,)),
        measures=dict(zip(names, amounts, strict=True)),
    )


def _means(draw: Outcomes) -> dict[str, Array]:
    return {name: replace(draw, rewards=own).mean_rewards() for name, own in draw.measures.items()}


def _finite(array: Any, shape: tuple[int, ...]) -> Array:
    numbers = np.asarray(array, float)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        raise ValueError("its amounts are not one finite number for each item")
    return numbers


def _indices(array: Any, size: int, end: int) -> Array:
    if (
        array.shape != (size,)
        or array.dtype.kind not in "iu"
        or ((array < 0) | (array >= end)).any()
    ):
        raise ValueError("its indices are out of range")
    return np.asarray(array, np.int64)
