"""All that one `learn` command found, for each method and each value of a varied option."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mdpkit.base.batches import Batch
from mdpkit.base.text import shorten
from mdpkit.learners.result import Learning, left_out_by_learners
from mdpkit.model.mdp import MDP
from mdpkit.model.records import numbers
from mdpkit.report.learning import learning_data, learning_summary, mean_over_runs
from mdpkit.report.learning_curves import (
    CURVE_NAMES,
    CurveName,
    Quantity,
    curve_of,
    key_of,
    quantities_for,
)
from mdpkit.report.records import FORMAT_VERSION, for_json, settings_of
from mdpkit.report.sampling import header_of


@dataclass(frozen=True)
class Trial:
    """One method with one value of each varied option, and how it fared."""

    method: str
    settings: Mapping[str, Any]
    """The value of each varied option that the method uses, by its flag without the dashes."""
    result: Learning | None
    divergence: str | None = None
    """What is said in place of a result, if the values diverged."""


@dataclass(frozen=True)
class SampledEnvironment:
    """A Gymnasium environment that is learned from as it is, with no model."""

    env: Any
    name: str
    discount: float
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class Experiment:
    """Trials that share a model or an environment, and a seed. At least one has a result."""

    subject: MDP | SampledEnvironment
    varied: Sequence[str]
    """The flags of the options that were varied, without their dashes."""
    trials: Sequence[Trial]

    @property
    def results(self) -> list[Learning]:
        """The results of the trials that did not diverge."""
        return [trial.result for trial in self.trials if trial.result is not None]

    @property
    def is_comparison(self) -> bool:
        """Whether the output has an item for each trial, and not the states of a single one."""
        return bool(self.varied) or len(self.trials) > 1

    @property
    def methods(self) -> list[str]:
        """The methods, each named once."""
        return list(dict.fromkeys(trial.method for trial in self.trials))

    def label(self, trial: Trial, without: str | None = None) -> str:
        """Return what sets a trial apart from the others, leaving out the option `without`."""
        parts = [trial.method] if len(self.methods) > 1 else []
        settings = trial.settings.items()
        parts += [f"{flag}={setting_text(value)}" for flag, value in settings if flag != without]
        return ", ".join(parts) or trial.method

    def notes(self) -> list[str]:
        """Return the results' notes, with the trials that each is about unless that is all.

        Those on what the model asks for are left out, since `learn` logs them.
        """
        logged = left_out_by_learners(self.subject) if isinstance(self.subject, MDP) else []
        labels_by_note = defaultdict(list)
        for trial in self.trials:
            for note in trial.result.notes if trial.result else []:
                if note not in logged:
                    labels_by_note[note].append(self.label(trial))
        return [
            note if len(labels) == len(self.trials) else f"{note} ({shorten('; '.join(labels))})"
            for note, labels in labels_by_note.items()
        ]


def setting_text(value: float | str) -> str:
    """Return a varied option's value as a table or a legend has it."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def experiment_data(experiment: Experiment) -> dict[str, Any]:
    """Return the JSON output: the data of a single trial, or else each one's under `methods`."""
    subject = experiment.subject
    header = _header(subject)
    if isinstance(subject, MDP):
        settings = settings_of(subject)
    else:
        parameters = for_json(subject.parameters)
        settings = {"discount": subject.discount, "horizon": None, "parameters": parameters}
    if not experiment.is_comparison:
        return header | settings | learning_data(experiment.results[0])

    def trial_data(trial: Trial) -> dict[str, Any]:
        data = header | settings | {"method": trial.method}
        if experiment.varied:
            data["options"] = dict(trial.settings)
        data["diverged"] = trial.divergence
        if trial.result is None:
            return data
        return data | averages_of(trial.result) | learning_data(trial.result, is_nested=True)

    varied = {"varied": list(experiment.varied)} if experiment.varied else {}
    return settings | varied | {"methods": map(trial_data, experiment.trials)}


def summary_rows(experiment: Experiment) -> Batch:
    """Return a flat table with the scores of each trial."""
    rows = []
    for trial in experiment.trials:
        naming = _naming(experiment, trial)
        row = _header(experiment.subject) | naming
        if trial.result is not None:
            # The summary describes the features, but varied ones keep the text that was given.
            row |= learning_summary(trial.result) | averages_of(trial.result) | naming
        rows.append(row)
    # A trial that diverged has few keys, and must not decide the order of the columns.
    keys = dict.fromkeys(key for row in sorted(rows, key=len, reverse=True) for key in row)
    return Batch.of(
        {key: row.get(key) for key in keys} | {"diverged": trial.divergence}
        for row, trial in zip(rows, experiment.trials, strict=True)
    )


def curve_rows(experiment: Experiment, names: Sequence[CurveName]) -> Batch:
    """Return a flat table with a row for each trial and episode, and a column for each curve."""
    quantities = quantities_for(names, experiment.results)

    def rows_of(trial: Trial, run: Learning) -> Iterator[dict[str, Any]]:
        columns = {}
        for name in quantities:
            curve = curve_of(run, name)
            for key, figures in mean_over_runs(key_of(name), curve.samples, numbers).items():
                columns[key] = dict(zip(curve.episodes.tolist(), figures, strict=True))
        naming = _naming(experiment, trial)
        for episode in sorted(set().union(*columns.values())):
            cells = {key: by_episode.get(episode) for key, by_episode in columns.items()}
            yield naming | {"episode": episode} | cells

    finished = [(trial, trial.result) for trial in experiment.trials if trial.result is not None]
    return Batch.of(row for trial, run in finished for row in rows_of(trial, run))


def averages_of(run: Learning) -> dict[str, Any]:
    """Return the mean of each curve over all the episodes, by keys such as `mean_error`."""
    averages: dict[str, Any] = {}
    quantities: list[Quantity] = [*CURVE_NAMES]
    if run.features is not None:
        quantities.append("weighted-error")
    for name in quantities:
        averages |= mean_over_runs(f"mean_{key_of(name)}", curve_of(run, name).averages())
    return averages


def _naming(experiment: Experiment, trial: Trial) -> dict[str, Any]:
    """Return the cells that say which trial a row of a flat table is about."""
    return {"method": trial.method} | {flag: trial.settings.get(flag) for flag in experiment.varied}


def _header(subject: MDP | SampledEnvironment) -> dict[str, Any]:
    if isinstance(subject, MDP):
        return header_of(subject)
    return {
        "format_version": FORMAT_VERSION,
        "name": subject.name,
        "criterion": "discounted" if subject.discount < 1 else "total",
        "objective": "reward",
    }
