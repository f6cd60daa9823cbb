"""`solve` for a POMDP, and the policy that another command is to follow in one."""

from functools import partial
from pathlib import Path
from typing import Any, cast

from mdpkit.base.clock import loading, seconds_left
from mdpkit.cli.options import ModelOptions, ResultOptions, SolverOptions
from mdpkit.cli.output import Format, Output
from mdpkit.cli.progress import Activity
from mdpkit.cli.solving import Conclusion, MeasureOptions, concluding
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.report.hidden.controller import edge_rows
from mdpkit.report.hidden.solution import POMDPReport
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.beliefs.solve import solve_pomdp
from mdpkit.solvers.solution import ConvergenceError


def solve(
    pomdp: POMDP,
    activity: Activity,
    solver: SolverOptions,
    result: ResultOptions,
    extra: MeasureOptions,
    output: Output,
) -> Conclusion:
    """Find the bounds and the controller, and the controller's measures if they will be shown."""
    solution, failure = attempt(pomdp, activity, solver.tolerance, solver.max_iterations)
    report = POMDPReport(solution)
    if output.format in (Format.TABLE, Format.JSON) and seconds_left() != 0:
        activity.text = "following the controller"
        settings: dict[str, Any] = {"time_limit": seconds_left(), "threads": solver.threads}
        report = POMDPReport.with_measures(solution, long_run=extra.long_run, **settings)

    def conclude() -> None:
        with concluding(output, failure) as target:
            if output.format == Format.NPZ:
                target.write_policy(solution.controller)
            elif output.has_rows:
                target.write_rows(edge_rows(solution.controller))
            elif output.format == Format.JSON:
                target.write(report.write_json)
            else:
                is_whole = output.path is not None
                target.write(partial(report.write_table, most=result.rows, is_whole=is_whole))

    return conclude


def attempt(
    pomdp: POMDP,
    activity: Activity,
    tolerance: float | None = None,
    max_iterations: int | None = None,
) -> tuple[POMDPSolution, str | None]:
    """Return the solution, or the best that there is with the reason why it falls short."""
    try:
        return solve_pomdp(
            pomdp,
            tolerance=tolerance,
            max_iterations=max_iterations,
            time_limit=seconds_left(),
            announce=activity.show,
            **activity.watch("solving"),
        ), None
    except ConvergenceError as error:
        return cast(POMDPSolution, error.result), str(error)


def chosen_policy(
    model: ModelOptions,
    pomdp: POMDP,
    name: str | None,
    activity: Activity,
    tolerance: float | None = None,
) -> tuple[Any, str | None]:
    """Turn the text of `--policy` into what `evaluate` takes.

    If `optimal` cannot be found to the tolerance, the best controller comes with the reason.
    """
    from mdpkit.saved.reading import read_controller
    from mdpkit.simulation.hidden.policies import is_file, is_optimum

    if is_optimum(pomdp, name):
        solution, failure = attempt(pomdp, activity, tolerance)
        return solution, failure and f"the controller is only the best so far: {failure}"
    if name is None or not is_file(pomdp, name):
        return name, None
    encoding = None if model.source.has_sheet else model.encoding
    with loading("reading the policy"):
        return read_controller(Path(name), pomdp.mdp.limits, encoding), None
