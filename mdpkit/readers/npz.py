"""Reading a model from numpy's .npz archive. A pickle in one is refused.

There are two layouts. A user's own file holds the `P` and `R` of `from_arrays`, and any of its
keywords. A file that mdpkit wrote has an array called `mdpkit`; see `mdpkit.writers.npz`.
"""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpkit.base.archives import (
    MODEL_HEADER,
    POLICY_HEADER,
    refusing_damage,
    unpack,
    unpacked_sizes,
)
from mdpkit.base.arrays import Array, csr, owners_of
from mdpkit.base.errors import input_error
from mdpkit.base.limits import Limits
from mdpkit.base.text import listing
from mdpkit.model.build import Draft, rows_of
from mdpkit.model.criterion import (
    Average,
    Criterion,
    Total,
    Unspecified,
    checked_criterion,
    keywords_of,
)
from mdpkit.model.hidden.controller import Observation
from mdpkit.model.question import Constraint, Question
from mdpkit.readers.arrays.by_action import draft_of_arrays
from mdpkit.readers.arrays.observations import with_observations
from mdpkit.readers.arrays.pairs import draft_of_pairs
from mdpkit.readers.draws import gathered_with_measures
from mdpkit.readers.marks import MARK, pomdp_of_indices
from mdpkit.readers.npz_timing import with_timing
from mdpkit.readers.overrides import Overrides
from mdpkit.readers.registry import HiddenDraft

PLAIN_FORMAT_VERSION = 1
"""The version of the layout that mdpkit writes for most models."""
FORMAT_VERSION = 2
"""That for one with constraints or logit, which a reader of version 1 must not pass over."""
TIMED_FORMAT_VERSION = 3
"""That for a model in continuous time."""
HIDDEN_FORMAT_VERSION = 4
"""That for a model with observations."""

_BYTES_PER_TRANSITION = 12
"""A 64-bit probability and a 32-bit index."""
_CRITERION_KEYS = ("discount", "horizon", "average")
_MODEL_KEYS = ("states", "actions", "initial", "terminal", "objective")
_OPTIONAL_KEYS = (*_CRITERION_KEYS, *_MODEL_KEYS, "observations", "observation_names")


def read(content: bytes, overrides: Overrides, limits: Limits) -> Draft | HiddenDraft:
    """Return the model in an archive of either layout."""
    overrides.refuse_parameters("arrays")
    with refusing_damage("model"):
        sizes = unpacked_sizes(content)
        if POLICY_HEADER in sizes:
            remedy = "Give it to --policy, or open it with mdpkit.load_policy."
            raise input_error("this file holds a policy, and not a model", remedy=remedy)
        size = sum(sizes.values())
        if size > max(limits.max_file_size, _BYTES_PER_TRANSITION * limits.max_transitions):
            raise limits.exceeded("max_transitions", f"the arrays unpack to {size:,} bytes")
        arrays = unpack(content)
        if MODEL_HEADER in arrays:
            return _read_mdpkit_layout(arrays, overrides, limits)
        return _read_user_layout(arrays, overrides, limits)


def _criterion_from(stored: dict[str, Any], *, in_continuous_time: bool = False) -> Criterion:
    """Return the criterion that a file states. A user's own may have any of its keys, or none."""
    if not stored:
        return Unspecified()
    if stored.get("average"):
        return Average()
    criterion = checked_criterion(
        stored.get("discount", 1.0),
        stored.get("horizon"),
        False,
        in_continuous_time=in_continuous_time,
    )
    if isinstance(criterion, Total):
        return Total(stored.get("never_stopping", 0.0))
    return criterion


def _question_from(stored: dict[str, Any], criterion: Criterion) -> Question:
    """Return the question in a header, which must suit the criterion."""
    stored = dict(stored)
    measures, logit = tuple(map(str, stored.get("measures", ()))), stored.get("logit")
    constraints = tuple(Constraint(**each) for each in stored.get("constraints", ()))
    for each in constraints:
        weights = dict(each.weights)
        if weights.keys() - measures or not np.isfinite([each.bound, *weights.values()]).all():
            raise ValueError("a constraint is not a finite sum of its measures")
    if logit is not None and (constraints or not 0 < logit < np.inf):
        raise ValueError("logit must be above 0, and cannot go with constraints")
    if logit is not None and isinstance(criterion, Total | Average):
        raise input_error("logit needs a discount under 1, or a horizon")
    return Question(measures, None, constraints, logit)


def _read_user_layout(
    arrays: dict[str, Any], overrides: Overrides, limits: Limits
) -> Draft | HiddenDraft:
    if arrays.keys() - _OPTIONAL_KEYS != {"P", "R"}:
        remedy = f"It needs P[a, s, s'] and R, and may have {listing(_OPTIONAL_KEYS, 10)}."
        raise input_error(f"the arrays are called {listing(arrays)}", remedy=remedy)
    arguments = {key: array if array.ndim else array.item() for key, array in arrays.items()}
    stored = {key: arguments.pop(key) for key in _CRITERION_KEYS if key in arguments}
    criterion = overrides.criterion(_criterion_from(stored), limits)
    given, names = arguments.pop("observations", None), arguments.pop("observation_names", None)
    draft = draft_of_arrays(**arguments, **keywords_of(criterion), limits=limits)
    # The keywords cannot say that the criterion is unspecified.
    draft = replace(draft, criterion=criterion)
    if given is None and names is None:
        return draft
    return HiddenDraft(draft, partial(with_observations, given=given, names=names))


def _read_mdpkit_layout(
    arrays: dict[str, Any], overrides: Overrides, limits: Limits
) -> Draft | HiddenDraft:
    header = json.loads(arrays[MODEL_HEADER].tobytes())
    if header["format_version"] not in range(PLAIN_FORMAT_VERSION, HIDDEN_FORMAT_VERSION + 1):
        raise input_error("this file has a newer format than this mdpkit reads", remedy="Upgrade.")
    is_timed = header["format_version"] == TIMED_FORMAT_VERSION
    stored = _criterion_from(header["criterion"], in_continuous_time=is_timed)
    criterion = overrides.criterion(stored, limits, in_continuous_time=is_timed)
    n_states, n_pairs = len(header["states"]), len(arrays["s"])
    if is_timed:  # Any matrix will do, while the pairs are checked.
        matrix = csr(np.ones(n_pairs), np.zeros(n_pairs, int), np.arange(n_pairs + 1), n_states)
    else:
        matrix = csr(arrays["data"], arrays["indices"], arrays["indptr"], n_states)
    draft = draft_of_pairs(
        arrays["s"],
        arrays["a"],
        matrix,
        arrays["R"],
        criterion,
        states=header["states"],
        actions=header["actions"],
        objective=header["objective"],
        initial=arrays.get("initial"),
        terminal=arrays["terminal"],
        limits=limits,
    )

    outcome_payoffs = arrays["rewards"]
    terminal_values = arrays["terminal_values"]
    horizon_values = arrays["horizon_values"]
    if not (
        terminal_values.shape == horizon_values.shape == (n_states,)
        and np.isfinite(np.concatenate([outcome_payoffs, terminal_values, horizon_values])).all()
    ):
        raise ValueError("its values are not one finite number for each state and outcome")

    # The draft's rows are sorted, and the file's need not be.
    draft_rows = rows_of(draft, arrays["s"].astype(np.int64), arrays["a"])
    question = _question_from(header.get("question", {}), criterion)
    was_relative = header["criterion"].get("is_relative", False)
    draft = replace(
        draft,
        terminal_values=terminal_values,
        horizon_values=horizon_values,
        question=question,
        has_relative_tolerance=was_relative and not overrides.has_criterion,
        name=header["name"],
        description=header["description"],
        has_actions=header["has_actions"],
    )
    if is_timed:
        if not np.array_equal(draft_rows, np.arange(n_pairs)):
            raise ValueError("its pairs are out of order")
        return with_timing(draft, arrays)

    outcome_rows = draft_rows[owners_of(matrix.indptr)]
    amounts = np.asarray(arrays.get("measures", np.zeros((0, matrix.nnz))), float)
    if amounts.shape != (len(question.measures), matrix.nnz) or not np.isfinite(amounts).all():
        raise ValueError("its measures are not one finite number for each outcome")
    by_measure = dict(zip(question.measures, amounts, strict=True))
    is_hidden = header["format_version"] == HIDDEN_FORMAT_VERSION
    if is_hidden:
        observations = _observations_from(header["observations"], arrays["observed"], matrix.nnz)
        by_measure[MARK] = arrays["observed"].astype(float)
    outcomes, measures = gathered_with_measures(
        outcome_rows, len(draft.payoffs), matrix.indices, matrix.data, outcome_payoffs, by_measure
    )
    draft = replace(draft, make_outcomes=outcomes, measures=measures)
    if is_hidden:
        return HiddenDraft(draft, partial(pomdp_of_indices, observations=observations))
    return draft


def _observations_from(stored: Any, observed: Array, n_outcomes: int) -> list[Observation]:
    """Return the observations in a header, among which each outcome must have an index."""
    observations = list(stored)
    if not all(isinstance(each, str | int | dict | None) for each in observations):
        raise ValueError("an observation is neither a name nor a table")
    are_indices = observed.shape == (n_outcomes,) and observed.dtype.kind in "iu"
    if not (are_indices and ((observed >= 0) & (observed < len(observations))).all()):
        raise ValueError("it has not one of its observations for each outcome")
    return observations
