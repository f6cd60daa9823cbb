"""The commands that work with samples: learn and estimate.

Each command's docstring is its help. What only one command needs is imported inside it, so that
the others start sooner.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from mdpkit.base.batches import Batch
from mdpkit.base.errors import DivergenceError, input_error
from mdpkit.base.output import write_data
from mdpkit.cli import NOT_CONVERGED
from mdpkit.cli.options import (
    Encoding,
    ModelOptions,
    PlotPath,
    PolicyName,
    SheetName,
    option,
    with_groups,
)
from mdpkit.cli.output import Format, Output, check_target
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.simulating import Episodes, MaxSteps, Seed
from mdpkit.cli.streams import say
from mdpkit.learners.learner import Learner
from mdpkit.learners.registry import LEARNER_NAMES, LearnerName, learner_named
from mdpkit.readers.settings import CommandLineText, setting_for
from mdpkit.report.records import settings_of

if TYPE_CHECKING:
    from mdpkit.learners.result import Learning

_MAX_EPISODES_RECORDED_FOR_PLOT = 1000


def _schedule(text: str) -> Any:
    """Return the declaration of an option that takes a schedule."""
    return option("Learner", f"{text} A number, FROM:TO, or C/n.", metavar="SCHEDULE")


@dataclass(frozen=True)
class LearnerOptions:
    """The options that belong to learners. Each has the name of its keyword in `mdpkit.learn`."""

    step_size: Annotated[
        str | None, _schedule("By default 8/n over visits, or 50/n in continuous time.")
    ] = None
    epsilon: Annotated[
        str | None,
        _schedule("The chance of exploring; by default 0.5:0.05."),
    ] = None
    temperature: Annotated[str | None, _schedule("Explore by softmax.")] = None
    n: Annotated[
        str | None, option("Learner", "Steps in the return. 2,4 averages two.", "--n", metavar="N")
    ] = None
    weights: Annotated[
        str | None,
        option("Learner", "Of the returns in --n.", metavar="W,W"),
    ] = None
    trace_decay: Annotated[float | None, option("Learner", "By default 0.8.", "--lambda")] = None
    trace: Annotated[
        str | None, option("Learner", "accumulating or replacing.", metavar="KIND")
    ] = None
    updates: Annotated[str | None, option("Learner", "online or offline.", metavar="KIND")] = None
    visits: Annotated[
        str | None, option("Learner", "For Monte Carlo: every or first.", metavar="KIND")
    ] = None
    initial_q: Annotated[float | None, option("Learner", "What every estimate starts at.")] = None
    actor_step_size: Annotated[str | None, _schedule("For the policy gradients.")] = None
    planning_steps: Annotated[
        int | None, option("Learner", "For Dyna-Q; by default 10.", metavar="N")
    ] = None
    record: Annotated[
        bool, option("Learner", "For prediction: keep each step's TD error and traces.", "--record")
    ] = False


_METHOD_HELP = f"{', '.join(LEARNER_NAMES)}. Repeat it to compare. By default q-learning."


@with_groups
def learn(
    *,
    model: ModelOptions,
    methods: Annotated[
        list[str] | None, option("Learner", _METHOD_HELP, "--method", metavar="NAME")
    ] = None,
    policy: PolicyName = None,
    learner_options: LearnerOptions,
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
    from mdpkit.learners.learn import learn
    from mdpkit.simulation.episodes import seed_of

    seed = seed_of(seed)  # Methods that are compared share one.
    names = [name.strip() for text in methods or ["q-learning"] for name in text.split(",")]
    learners = [learner_named(name) for name in names]
    output = output.checked(plot, has_policy=len(learners) == 1)

    given = asdict(learner_options)
    is_single_run = len(learners) == 1 and runs == 1
    is_short = episodes is not None and episodes <= _MAX_EPISODES_RECORDED_FOR_PLOT
    if plot and is_single_run and is_short and learners[0].takes("record"):
        given["record"] = True  # The plot then shows each step's TD error.

    def work(activity: Activity) -> list["Learning"]:
        mdp = model.load()
        options = given | {"policy": model.policy(mdp, policy) if policy else policy}
        return [
            learn(
                mdp,
                cast(LearnerName, learner.name),
                episodes=episodes,
                max_steps=max_steps,
                runs=runs,
                score_every=score_every,
                seed=seed,
                threads=threads,
                progress=activity.share(learner.name),
                **_options_for(learner, learners, options),
            )
            for learner in learners
        ]

    try:
        results = run_with_progress(work)
    except DivergenceError as error:
        say(f"Stopped: {error}.")
        raise typer.Exit(NOT_CONVERGED) from None
    _write_learning(results, output, q, rows)
    if plot is not None:
        from mdpkit.plots.curves import plot_learning
        from mdpkit.plots.style import save

        save(plot_learning(results)[0], plot)


def _options_for(
    learner: Learner, compared: Sequence[Learner], options: dict[str, Any]
) -> dict[str, Any]:
    """Return the options that a learner uses, and any that none uses, for `learn` to refuse."""
    return {
        name: value
        for name, value in options.items()
        if learner.takes(name) or not any(other.takes(name) for other in compared)
    }


def _write_learning(
    results: Sequence["Learning"], output: Output, with_q: bool, rows: int | None
) -> None:
    """Write one method's result, or a comparison of several, in the output's format."""
    from mdpkit.report.learning import learning_data, learning_summary, write_learning

    first = results[0]
    is_comparison = len(results) > 1
    assert first.mdp is not None
    if output.path and rows is None:
        rows = first.mdp.n_states
    if output.format == Format.TABLE:
        output.write(lambda out: write_learning(results, out, with_q, rows))
    elif output.format == Format.NPZ:
        output.write_policy(first.policy)
    elif output.format == Format.JSON and is_comparison:
        methods = (learning_data(each, is_nested=True) for each in results)
        output.write(partial(write_data, settings_of(first.mdp) | {"methods": methods}))
    elif output.format == Format.JSON:
        output.write(partial(write_data, learning_data(first)))
    elif is_comparison:
        output.write_rows([Batch.of(map(learning_summary, results))])
    else:
        output.write_rows(first.state_table(True).flat_batches())


def _column(text: str) -> Any:
    """Return the declaration of an option that names a column of the log."""
    return option("Columns", text, metavar="NAME")


def estimate(
    log: Annotated[
        str, typer.Argument(metavar="LOG.csv", help="A row for each observed transition.")
    ],
    path: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="SPEC", help="A .toml or .json file.")
    ] = None,
    discount: Annotated[str | None, option("Criterion", "The discount.", metavar="NUMBER")] = None,
    horizon: Annotated[
        int | None, option("Criterion", "The number of decisions.", metavar="N")
    ] = None,
    average: Annotated[
        bool, option("Criterion", "The long-run average per step.", "--average")
    ] = False,
    state: Annotated[str, _column("The state.")] = "state",
    action: Annotated[
        str | None, _column("The action; by default action, if there is one.")
    ] = None,
    reward: Annotated[str | None, _column("The reward; by default reward.")] = None,
    cost: Annotated[str | None, _column("The cost, in place of a reward.")] = None,
    next_state: Annotated[str, _column("The next state.")] = "next_state",
    ended: Annotated[
        str | None, _column("Whether the process stopped; by default ended, terminated or done.")
    ] = None,
    thin: Annotated[
        int, typer.Option(help="Report the pairs seen fewer times than this.", metavar="N")
    ] = 10,
    encoding: Encoding = None,
    sheet: SheetName = None,
) -> None:
    """Make a listed spec from observed transitions."""
    from mdpkit.readers import transition_logs
    from mdpkit.writers.spec import SPEC_SUFFIXES, as_toml, write_spec

    if path is not None:
        check_target(path)
        if path.suffix.lower() not in SPEC_SUFFIXES:
            raise input_error(
                f"the name {path} gives no format", remedy="End it in .toml or .json."
            )
    discount_value: Any = (
        setting_for("discount", CommandLineText(discount), 1.0) if discount else discount
    )

    def work(activity: Activity) -> transition_logs.Estimate:
        activity.text = "counting"
        return transition_logs.estimate(
            log,
            discount=discount_value,
            horizon=horizon,
            average=average,
            state=state,
            action=action,
            reward=reward,
            cost=cost,
            next_state=next_state,
            ended=ended,
            thin=thin,
            encoding=encoding,
            sheet=sheet,
        )

    estimated = run_with_progress(work)
    if path is None:
        with Output(Format.JSON).opened() as out:
            out.write(as_toml(estimated.spec, estimated.warnings))
    else:

        def write(activity: Activity) -> None:
            activity.text = "writing"
            write_spec(estimated.spec, path, estimated.warnings)

        run_with_progress(write)
    for warning in estimated.warnings:
        say(f"warning: {warning}")
