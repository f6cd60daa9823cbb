"""The results of `learn` as tables for the terminal."""

from collections.abc import Sequence
from typing import Any, TextIO

from mdpkit.base.text import counted, printable, spell
from mdpkit.learners.result import Learning
from mdpkit.model.mdp import MDP
from mdpkit.report.experiment import Experiment, Trial, averages_of, setting_text
from mdpkit.report.grid import Cell, RightAligned, write_cells
from mdpkit.report.learning import learning_summary, observation_records
from mdpkit.report.learning_curves import CurveName, key_of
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


def write_experiment(
    experiment: Experiment,
    averaged: Sequence[CurveName],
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
    out.write(f"{_title(experiment)}\n{extent}, seed {first.seed}\n\n")
    write_cells([_trial_row(experiment, trial, averaged) for trial in experiment.trials], out)
    if experiment.is_comparison:
        return

    out.write("\nthe first run:\n" if first.runs > 1 else "\n")
    if first.mdp is None:
        _write_observations(first, with_q, _USUAL_ROWS if most is None else most, out)
    else:
        shown = first.at_own_times or first
        out.write(time_line(first.mdp, shown.times))
        records = shown.state_table(with_q, shown_count(first.mdp, most), "table").records()
        write_cells([_state_row(record) for record in records], out, first.mdp.n_states)


def _title(experiment: Experiment) -> str:
    subject = experiment.subject
    if isinstance(subject, MDP):
        return title(subject)
    return f"{printable(subject.name)}: no model to score against, discount {subject.discount:g}"


def _trial_row(experiment: Experiment, trial: Trial, averaged: Sequence[CurveName]) -> list[Cell]:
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


def _state_row(record: dict[str, Any]) -> list[Cell]:
    """Return the heading and the text of each cell, from a record of `Learning.state_table`."""
    return [
        *state_cells(record["state"]),
        time_cell(record),
        ("value", rounded(record["value"])),
        ("exact", rounded(record.get("exact_value"))),
        ("action", action_text(record.get("action_then", record["action"]))),
        ("q", _q_text(record)),
    ]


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
