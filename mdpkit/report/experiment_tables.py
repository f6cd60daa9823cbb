"""The results of `learn` as tables for the terminal."""

from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np

from mdpkit.base.text import counted, printable, spell
from mdpkit.learners.result import Learning
from mdpkit.model.mdp import MDP
from mdpkit.report.experiment import Experiment, Trial, averages_of, setting_text
from mdpkit.report.grid import Cell, RightAligned, write_cells
from mdpkit.report.learning import learning_summary, observation_records, weights_by_row
from mdpkit.report.learning_curves import Quantity, key_of
from mdpkit.report.sampling import rounded
from mdpkit.report.tables import (
    action_text,
    shown_count,
    state_cells,
    time_cell,
    time_line,
    title,
)

_USUAL_ROWS = 20
_MOST_COLUMNS = 8


def write_experiment(
    experiment: Experiment,
    averaged: Sequence[Quantity],
    with_q: bool,
    most: int | None,
    out: TextIO,
) -> None:
    """Write a table with a row for each trial, and for a single one, its first `most` states.

    Each of the curves in `averaged` gets a column with its mean over all the episodes.
    """
    first = experiment.results[0]
    extent = counted(len(first.history), "episode")
    if first.runs > 1:
        extent += f", {counted(first.runs, 'run')} (means, with 95% intervals)"
    out.write(f"{_title(experiment)}\n{extent}, seed {first.seed}\n")
    if first.features is not None and "features" not in experiment.varied:
        out.write(f"features: {printable(first.features)}\n")
    out.write("\n")
    write_cells([_trial_row(experiment, trial, averaged) for trial in experiment.trials], out)
    if experiment.is_comparison:
        return

    out.write("\nthe first run:\n" if first.runs > 1 else "\n")
    usual_most = _USUAL_ROWS if most is None else most
    if first.mdp is not None:
        _write_states(first, first.mdp, with_q, most, out)
    elif first.states:
        _write_observations(first, with_q, usual_most, out)
    # Many weights say less than the values that they give, if those can be shown.
    if first.features is not None and not first.states:
        _write_weights(first, usual_most, out)
    elif 0 < len(first.feature_names) <= usual_most and len(first.weight_rows) <= _MOST_COLUMNS:
        out.write("\n")
        _write_weights(first, usual_most, out)


def _title(experiment: Experiment) -> str:
    subject = experiment.subject
    if isinstance(subject, MDP):
        return title(subject)
    return f"{printable(subject.name)}: no model to score against, discount {subject.discount:g}"


def _trial_row(experiment: Experiment, trial: Trial, averaged: Sequence[Quantity]) -> list[Cell]:
    run = trial.result
    scores = {} if run is None else learning_summary(run) | averages_of(run)
    has_model = isinstance(experiment.subject, MDP)
    shows_steps = not has_model or "steps" in averaged
    return [
        ("method", trial.method),
        *((flag, _setting(trial.settings.get(flag))) for flag in experiment.varied),
        ("policy value", _policy_value(scores)),
        ("exact", rounded(scores.get("exact_value"))),
        ("rms error", _with_interval(scores, "error")),
        ("weighted error", _with_interval(scores, "weighted_error")),
        ("at best fit", rounded(scores.get("best_fit_error"))),
        ("at fixed point", rounded(scores.get("fixed_point_error"))),
        ("return, last tenth", _with_interval(scores, "late_return")),
        ("steps, last tenth", _with_interval(scores, "late_steps") if shows_steps else ""),
        *(
            (f"mean {name.replace('-', ' ')}", _with_interval(scores, f"mean_{key_of(name)}"))
            for name in averaged
        ),
        ("steps", _count(scores.get("steps"))),
        ("episodes cut", _count(scores.get("episodes_cut"))),
        ("outcome", "diverged" if run is None else ""),
    ]


def _setting(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else RightAligned(setting_text(value))


def _count(count: int | None) -> RightAligned:
    return RightAligned("" if count is None else f"{count:,}")


def _policy_value(scores: dict[str, Any]) -> RightAligned:
    n_infinite = scores.get("runs_with_infinite_value")
    if n_infinite and scores["runs"] > 1:
        return RightAligned(f"{rounded(scores['policy_value'])} in {counted(n_infinite, 'run')}")
    return _with_interval(scores, "policy_value")


def _with_interval(scores: dict[str, Any], key: str) -> RightAligned:
    mean = rounded(scores.get(key))
    half_width = scores.get(f"{key}_half_width")
    return RightAligned(f"{mean} ± {half_width:.2g}") if isinstance(half_width, float) else mean


def _write_states(run: Learning, mdp: MDP, with_q: bool, most: int | None, out: TextIO) -> None:
    shown = run.at_own_times or run
    out.write(time_line(mdp, shown.times))
    records = shown.state_table(with_q, shown_count(mdp, most), "table").records()
    references = {"best fit": run.best_fit, "fixed point": run.fixed_point}
    rows = [
        [
            *state_cells(record["state"]),
            time_cell(record),
            ("value", rounded(record["value"])),
            ("exact", rounded(record.get("exact_value"))),
            *((name, rounded(each.values[state])) for name, each in references.items() if each),
            ("action", action_text(record.get("action_then", record["action"]))),
            ("q", _q_text(record)),
        ]
        for state, record in enumerate(records)
    ]
    write_cells(rows, out, mdp.n_states)


def _write_weights(run: Learning, most: int, out: TextIO) -> None:
    """Write a row for each feature, or if they are too many, for those with the largest weights."""
    by_row = weights_by_row(run)
    columns = list(by_row.items())[:_MOST_COLUMNS]
    n_features = len(run.feature_names)
    shown = np.arange(n_features)
    if n_features > most:
        sizes = np.abs(list(by_row.values())).max(axis=0)
        shown = np.argsort(-sizes, kind="stable")[:most]
        out.write("the features with the largest weights:\n" if most else "")
    rows = [
        [
            ("feature", run.feature_names[feature]),
            *((f"weight {name}".strip(), rounded(weights[feature])) for name, weights in columns),
        ]
        for feature in shown.tolist()
    ]
    write_cells(rows, out, n_features)
    if len(columns) < len(by_row):
        out.write(f"... and {len(by_row) - len(columns):,} more columns, which JSON has.\n")


def _q_text(record: dict[str, Any]) -> str:
    return ", ".join(f"{action} {rounded(q)}" for action, q in record.get("q", {}).items())


def _write_observations(run: Learning, with_q: bool, most: int, out: TextIO) -> None:
    """Write the observations that have an estimate other than 0. Many others may never occur."""
    records = [
        record
        for record in observation_records(run)
        if record["value"] or any(record.get("q", {}).values())
    ]
    rows = [
        [
            ("observation", spell(record["state"])),
            ("value", rounded(record["value"])),
            ("action", spell(record.get("action", ""))),
            ("q", _q_text(record) if with_q else ""),
        ]
        for record in records[:most]
    ]
    write_cells(rows, out, len(records))
    if n_zero := len(run.states) - len(records):
        out.write(f"Left out: {counted(n_zero, 'observation')} whose estimates are all 0.\n")
