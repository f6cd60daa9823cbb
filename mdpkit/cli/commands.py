"""The commands that solve a model and evaluate a policy."""

from dataclasses import replace
from functools import partial
from typing import Annotated, cast

import numpy as np

from mdpkit.base.clock import seconds_left
from mdpkit.base.errors import SpecError, input_error
from mdpkit.cli.comparing import ComparisonOptions, EstimateOptions, compare_policies
from mdpkit.cli.launcher import world
from mdpkit.cli.long_runs import LongRunOptions, check_distributed, say_if_resumed
from mdpkit.cli.options import (
    ModelOptions,
    PlotPath,
    ResultOptions,
    SolveMethod,
    SolverOptions,
    option,
    with_groups,
)
from mdpkit.cli.output import Format, Output
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.solving import (
    Conclusion,
    MeasureOptions,
    attempt,
    concluding,
    load_for,
    log_choices,
)
from mdpkit.cli.streams import say
from mdpkit.model.distributed import refuse_distributed
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.properties import Properties
from mdpkit.report.files import state_rows, write_json
from mdpkit.report.records import Report
from mdpkit.report.tables import write_table
from mdpkit.solvers import solve as library
from mdpkit.solvers.arguments import refuse_for_pomdp
from mdpkit.solvers.methods.registry import EVALUATION_ALIASES, METHODS, MethodName
from mdpkit.solvers.monitor import Progress
from mdpkit.solvers.solution import ConvergenceError, Solution

_EVALUATE_HELP = f"auto, {', '.join(EVALUATION_ALIASES)}, or any method of solve."


@with_groups
def solve(
    *,
    model: ModelOptions,
    method: SolveMethod = "auto",
    solver: SolverOptions,
    long: LongRunOptions,
    result: ResultOptions,
    extra: MeasureOptions,
    plot: PlotPath = None,
    output: Output,
) -> None:
    """Find the optimal values and policy."""
    comm = world(long.distributed)
    if long.distributed and plot is not None:
        refuse_distributed("--plot")
    with comm.together():
        model = replace(model, comm=comm)
        output = replace(output, comm=comm).checked(plot, has_policy=True)
        long.check_files([output.path, plot], comm)
    _check_room(result, extra, solver, output)
    if long.distributed:
        check_distributed(method, METHODS, solver, result, extra, output)
    log_choices(result)

    def work(activity: Activity) -> Conclusion:
        mdp = load_for(model, extra, solver.threads)
        if isinstance(mdp, POMDP):
            from mdpkit.cli.hidden import solving

            flags = _flags_by_state(result, extra, solver)
            flags["--checkpoint"] = long.checkpoint
            refuse_for_pomdp(flags | {"--method": method != "auto", "--plot": plot})
            return solving.solve(mdp, activity, solver, result, extra, output)
        if isinstance(mdp.criterion, Properties):
            from mdpkit.cli.answering import refuse_options

            flags = _flags_by_state(result, extra, solver) | {"--plot": plot}
            refuse_options(flags | {"an .npz file": output.format == Format.NPZ})
        watching = activity.watch("solving")
        show, bounds = watching.get("progress"), []

        def note_bound(progress: Progress) -> None:
            bounds.append(progress.error_bound)
            if show is not None:
                show(progress)

        if plot is not None:
            watching = {"progress": note_bound}
        name = cast(MethodName, method)  # The library checks it.
        settings = watching | solver.keywords(long.checkpoint)
        solution, failure = attempt(lambda: library.solve(mdp, name, **settings))
        say_if_resumed(solution, result)
        if plot is not None:
            from mdpkit.plots import curves, style

            style.save(curves.plot_bounds(bounds, solution, style.panels(1, mdp.name)[0]), plot)
        report = Report(solution, result.q)
        return _measured(report, failure, activity, result, extra, solver, output)

    with comm.together():
        run_with_progress(work, solver.time_limit, comm)()


@with_groups
def evaluate(
    *,
    model: ModelOptions,
    chosen: ComparisonOptions,
    method: Annotated[str, option("Solver", _EVALUATE_HELP, metavar="NAME")] = "auto",
    solver: SolverOptions,
    long: LongRunOptions,
    sampling: EstimateOptions,
    result: ResultOptions,
    extra: MeasureOptions,
    output: Output,
) -> None:
    """Find a policy's exact values, and how far each is from optimal. Or compare several."""
    is_comparison = len(chosen.policies or ()) > 1
    flags = _flags_by_state(result, extra, solver) | {"--rows": result.rows is not None}
    flags["--checkpoint"] = long.checkpoint
    if is_comparison and any(flags.values()):
        options = "--q, --history, --rows, --distributions and --checkpoint"
        raise input_error(f"{options} need a single --policy")
    if not is_comparison and (chosen.per is not None or chosen.cost is not None):
        raise input_error(
            "--per and --cost compare policies", remedy="Give --policy at least twice."
        )
    comm = world(long.distributed)
    with comm.together():
        model = replace(model, comm=comm)
        output = replace(output, comm=comm).checked(has_policy=not is_comparison)
        long.check_files([output.path], comm)
    if not is_comparison:
        _check_room(result, extra, solver, output)
    if long.distributed:
        shown = replace(result, rows=0) if is_comparison else result
        check_distributed(method, EVALUATION_ALIASES | METHODS, solver, shown, extra, output)
    log_choices(result)

    def work(activity: Activity) -> Conclusion:
        mdp = load_for(model, extra, solver.threads)
        if isinstance(mdp, POMDP):
            from mdpkit.cli.hidden import evaluating

            refuse_for_pomdp(flags | {"an .npz file from evaluate": output.format == Format.NPZ})
            return evaluating.evaluate(
                mdp, activity, model, chosen, method, solver, sampling, extra, output
            )
        if sampling != EstimateOptions():
            message = "an MDP is evaluated exactly, with no --episodes, --max-steps or --seed"
            raise input_error(message, remedy="The command simulate takes those.")
        if is_comparison:
            return compare_policies(mdp, activity, model, chosen, method, solver, extra, output)
        policy = chosen.policies[0] if chosen.policies else None

        def optimise(start: Solution | None = None) -> Solution:
            unlimited = replace(solver, max_iterations=None, history=False)
            settings = unlimited.keywords(long.checkpoint_of_optimum)
            return library.solve(mdp, start=start, **activity.watch("solving"), **settings)

        def follow() -> Solution:
            watching, name = activity.watch("evaluating"), cast(MethodName, method)
            # An unfinished optimum is not the policy that the next run will have.
            settings = watching | solver.keywords(None if optimum_failure else long.checkpoint)
            return library.evaluate(mdp, followed, name, **settings)

        optimum, optimum_failure = None, None
        if policy == "optimal" and policy not in mdp.policies:
            optimum, optimum_failure = attempt(optimise)
        followed = optimum or model.policy(mdp, policy)
        solution, failure = attempt(follow)
        say_if_resumed(solution, result)
        has_choices = comm.any((np.diff(mdp.state_offsets) > 1).any())
        if optimum is None and not failure and has_choices and output.format != Format.NPZ:
            try:
                optimum = optimise(solution)  # A good policy leaves little to do.
            except (ConvergenceError, SpecError) as error:
                say(f"There is no comparison with the optimum: {str(error).splitlines()[0]}")
        report = Report(solution, result.q, None if optimum_failure else optimum)
        failure = optimum_failure or failure
        return _measured(report, failure, activity, result, extra, solver, output)

    with comm.together():
        run_with_progress(work, solver.time_limit, comm)()


def _flags_by_state(
    result: ResultOptions, extra: MeasureOptions, solver: SolverOptions
) -> dict[str, object]:
    """The options that need one policy with a value for each state, and whether each is given."""
    return {"--q": result.q, "--history": solver.history, "--distributions": extra.distributions}


def _check_room(
    result: ResultOptions, extra: MeasureOptions, solver: SolverOptions, output: Output
) -> None:
    """Refuse the options whose results the format cannot hold."""
    if output.has_rows and (extra.long_run or extra.distributions):
        name = "Parquet" if output.format == Format.PARQUET else str(output.format).upper()
        message = f"{name} has a row for each state, and no room for --long-run or --distributions"
        raise input_error(message, remedy="Use JSON or the table.")
    asks_for_more = extra.long_run or any(_flags_by_state(result, extra, solver).values())
    if output.format == Format.NPZ and asks_for_more:
        message = "an .npz file has only the policy"
        remedy = "Use JSON for --q, --history, --long-run and --distributions."
        raise input_error(message, remedy=remedy)


def _measured(
    report: Report,
    failure: str | None,
    activity: Activity,
    result: ResultOptions,
    extra: MeasureOptions,
    solver: SolverOptions,
    output: Output,
) -> Conclusion:
    """Work out all else that the report of an MDP will show."""
    if isinstance(report.solution.mdp.criterion, Properties):
        from mdpkit.cli.answering import report_answers

        return partial(report_answers, report.solution, failure, output, result.rows)
    if output.format == Format.NPZ:
        return partial(_write, report, failure, output, result.rows)
    report = replace(
        report,
        long_run=extra.long_run,
        with_distributions=extra.distributions,
        with_measures=not (failure and solver.time_limit),
    )
    activity.text = "following the policy"
    if not output.has_rows:
        report.measured()  # What can be refused is refused before anything is written.
        if output.comm.any(seconds_left() == 0) and not failure and report.has_unproved_measures():
            failure = "the time limit was reached before the measures were proved"
    if extra.distributions:
        report.distributions()
    if output.format != Format.TABLE or result.rows != 0:
        report.states(1)  # This finds the visits, which may take long, while progress shows.
    return partial(_write, report, failure, output, result.rows)


def _write(report: Report, failure: str | None, output: Output, rows: int | None) -> None:
    with concluding(output, failure) as target:
        if output.format == Format.NPZ:
            target.write_policy(report.solution.policy)
        elif output.has_rows:
            target.write_rows(state_rows(report))
        elif output.format == Format.JSON:
            target.write(partial(write_json, report))
        else:
            is_whole = output.path is not None and rows is None
            most = report.solution.mdp.n_states if is_whole else rows
            target.write(partial(write_table, report, most=most))
