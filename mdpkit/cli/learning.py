"""The command `learn`, which runs learners, compares them, and varies their options."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from mdpkit.base.errors import input_error
from mdpkit.base.output import write_data
from mdpkit.cli import NOT_CONVERGED
from mdpkit.cli.learner_options import LearnerOptions
from mdpkit.cli.learning_subject import subject_of
from mdpkit.cli.options import ModelOptions, PlotPath, option, with_groups
from mdpkit.cli.output import Format, Output
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.simulating import Episodes, MaxSteps, Seed
from mdpkit.cli.streams import say
from mdpkit.cli.trials import run_trials
from mdpkit.cli.variations import option_to_plot_against, plans_for, varied_values
from mdpkit.learners.registry import LEARNER_NAMES, learner_named
from mdpkit.model.mdp import MDP
from mdpkit.report.experiment import Experiment, curve_rows, experiment_data, summary_rows
from mdpkit.report.experiment_tables import write_experiment
from mdpkit.report.learning import learned_rows
from mdpkit.report.learning_curves import (
    CURVE_NAMES,
    CurveName,
    check_curves,
    curve_names,
    quantities_for,
    usual_curves,
)
from mdpkit.simulation.episodes import seed_of

_MAX_EPISODES_RECORDED_FOR_PLOT = 1000
_MOST_DIVERGENCES_TOLD = 3

_METHOD_HELP = f"{', '.join(LEARNER_NAMES)}. Repeat it to compare. By default q-learning."
_VARY_HELP = "Try each value of a learner's option, as in lambda=0:1:6 or n=1,4,16. Repeatable."
_CURVE_HELP = f"What the plot, or CSV, has for each episode: {', '.join(CURVE_NAMES)}. Repeatable."
_AGAINST_HELP = (
    "The plot's x axis: episode, or a varied option. "
    "By default episode, or with several --vary the last."
)


@with_groups
def learn(
    *,
    model: ModelOptions,
    methods: Annotated[
        list[str] | None, option("Learner", _METHOD_HELP, "--method", metavar="NAME")
    ] = None,
    learner_options: LearnerOptions,
    vary: Annotated[
        list[str] | None, option("Experiment", _VARY_HELP, metavar="OPTION=VALUES")
    ] = None,
    curve: Annotated[list[str] | None, option("Experiment", _CURVE_HELP, metavar="NAME")] = None,
    against: Annotated[str | None, option("Experiment", _AGAINST_HELP, metavar="OPTION")] = None,
    episodes: Episodes = None,
    max_steps: MaxSteps = None,
    seed: Seed = None,
    runs: Annotated[int, option("Sampling", "Repeat with this many seeds.", metavar="N")] = 1,
    threads: Annotated[
        int | None, option("Sampling", "For the runs. By default, one a core.", metavar="N")
    ] = None,
    score_every: Annotated[
        int | None, option("Output", "Episodes between comparisons with the truth.", metavar="N")
    ] = None,
    q: Annotated[bool, option("Output", "Show the Q values in the table.", "--q")] = False,
    rows: Annotated[
        int | None, option("Output", "How many states the table shows.", min=0, metavar="N")
    ] = None,
    plot: PlotPath = None,
    output: Output,
) -> None:
    """Learn from samples alone, and score the result against the exact answer."""
    names = [name.strip() for text in methods or ["q-learning"] for name in text.split(",")]
    learners = [learner_named(name) for name in names]
    varied = varied_values(vary or [], learner_options)
    curves = curve_names(curve or [])
    x_option = option_to_plot_against(against, list(varied))
    if against is not None and plot is None:
        raise input_error("--against chooses the x axis of a plot", remedy="Add --plot FILE.")
    is_single = len(learners) == 1 and not varied
    output = output.checked(plot, has_policy=is_single)

    is_short = runs == 1 and episodes is not None and episodes <= _MAX_EPISODES_RECORDED_FOR_PLOT
    can_record = is_single and learners[0].takes("record") and learner_options.features is None
    if plot and not curves and is_short and can_record:
        # The plot then shows each step's TD error.
        learner_options = replace(learner_options, record=True)
    plans = plans_for(learners, learner_options, varied)
    shared = {
        "episodes": episodes,
        "max_steps": max_steps,
        "runs": runs,
        "score_every": score_every,
        "seed": seed_of(seed),
        "threads": threads,
    }

    def work(activity: Activity) -> Experiment:
        with subject_of(model) as subject:
            mdp = subject if isinstance(subject, MDP) else None
            check_curves(curves, mdp)
            if mdp is None and output.format == Format.NPZ:
                raise input_error(
                    f"an .npz file holds a model's policy, and {subject.name} gives only samples",
                    remedy="Write what was learned to a .json or .csv file.",
                )
            trials = run_trials(model, subject, plans, shared, activity)
        return Experiment(subject, list(varied), trials)

    experiment = run_with_progress(work)
    if experiment.results:
        _write(experiment, output, curves, q, rows)
        if plot is not None:
            from mdpkit.plots.experiments import plot_experiment
            from mdpkit.plots.style import save

            save(plot_experiment(experiment, curves, x_option)[0], plot)
    for note in experiment.notes():
        say(f"warning: {note}")
    _tell_of_divergence(experiment)


def _write(
    experiment: Experiment,
    output: Output,
    curves: Sequence[CurveName],
    with_q: bool,
    rows: int | None,
) -> None:
    """Write one trial's result, or a comparison of several, in the output's format."""
    first = experiment.results[0]
    if output.format == Format.TABLE:
        names = curves or (usual_curves(first.mdp)[:1] if experiment.varied else [])
        averaged = quantities_for(names, experiment.results)
        most = sys.maxsize if output.path and rows is None else rows
        output.write(partial(write_experiment, experiment, averaged, with_q, most))
    elif output.format == Format.NPZ:
        output.write_policy(first.policy)
    elif output.format == Format.JSON:
        output.write(partial(write_data, experiment_data(experiment)))
    elif curves:
        output.write_rows([curve_rows(experiment, curves)])
    elif experiment.is_comparison:
        output.write_rows([summary_rows(experiment)])
    else:
        output.write_rows(learned_rows(first))


def _tell_of_divergence(experiment: Experiment) -> None:
    """Say which trials diverged. That is a failure, unless only some varied values lead to it."""
    diverged = [trial for trial in experiment.trials if trial.divergence]
    is_failure = not (experiment.varied and experiment.results)
    for trial in diverged[:_MOST_DIVERGENCES_TOLD]:
        which = f"with {experiment.label(trial)}, " if trial.settings else ""
        say(f"{'Stopped' if is_failure else 'warning'}: {which}{trial.divergence}.")
    if len(diverged) > _MOST_DIVERGENCES_TOLD:
        say(f"In all, {len(diverged):,} of {len(experiment.trials):,} diverged.")
    if diverged and is_failure:
        raise typer.Exit(NOT_CONVERGED)
