"""A frontier as a table, as JSON or as CSV."""

from typing import Any, TextIO

from mdpkit.base.output import write_data
from mdpkit.base.text import counted, listing, printable
from mdpkit.report.grid import Cell, RightAligned, bound, figure, write_cells
from mdpkit.report.records import FORMAT_VERSION, for_json, settings_of
from mdpkit.report.tables import title
from mdpkit.solvers.frontier import Corner, Frontier

MOST_SHOWN = 50


def write_frontier_table(frontier: Frontier, out: TextIO, most: int) -> None:
    """Write a summary, and a row for each of the first `most` corners."""
    mdp, against = frontier.mdp, frontier.against
    status = "" if frontier.converged else "NOT CONVERGED: "
    work = f"{counted(len(frontier.points), 'corner')} from {counted(frontier.solves, 'solve')}"
    lines = [title(mdp), f"{status}{work}, error at most {bound(frontier.error_bound)}"]
    if mdp.question.constraints:
        lines.append(f"not applied here: {listing(each.name for each in mdp.question.constraints)}")
    for is_endless, where in zip(
        frontier.is_endless, ("before the first", "after the last"), strict=True
    ):
        if is_endless:
            lines.append(f"{against} goes on without limit {where} corner")
    out.write("".join(printable(line) + "\n" for line in lines) + "\n")
    rows = [_row(frontier, point) for point in frontier.points[:most]]
    write_cells(rows, out, total=len(frontier.points))


def _row(frontier: Frontier, point: Corner) -> list[Cell]:
    errors, against = point.measure_error_bounds, frontier.against
    measures = {name: figure(each, errors[name]) for name, each in point.measures.items()}
    objective = frontier.mdp.objective
    return [
        (against, measures.pop(against)),
        (objective, figure(point.initial_value, point.error_bound)),
        (f"{objective} per {against}", _brief(point.slope)),
        *measures.items(),
        *((name, _brief(each)) for name, each in point.summary.items()),
    ]


def _brief(value: float | None) -> RightAligned:
    """A figure without a proven bound gets six digits."""
    return RightAligned("" if value is None else f"{value:.6g}")


def write_frontier_json(frontier: Frontier, out: TextIO) -> None:
    """Write one object, whose `points` are the corners."""
    mdp = frontier.mdp
    facts = {
        "format_version": FORMAT_VERSION,
        "name": mdp.name,
        "criterion": mdp.criterion.name,
        **settings_of(mdp),
        "objective": mdp.objective,
        "against": frontier.against,
        "solves": frontier.solves,
        "tolerance": frontier.tolerance,
        "converged": frontier.converged,
        "error_bound": frontier.error_bound,
        "endless": list(frontier.is_endless),
    }
    write_data(for_json(facts) | {"points": map(_record, frontier.points)}, out)


def _record(point: Corner) -> Any:
    keys = "initial_value", "error_bound", "slope", "measures", "measure_error_bounds", "summary"
    return for_json({key: getattr(point, key) for key in keys})
