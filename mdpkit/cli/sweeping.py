"""The command `sweep`, which solves a model at a grid, a list or a sample of parameter values."""

import io
import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from mdpkit.base.errors import input_error
from mdpkit.base.output import write_data
from mdpkit.base.text import counted, spell
from mdpkit.cli import BAD_INPUT, NOT_CONVERGED
from mdpkit.cli.options import (
    MaxIterations,
    ModelOptions,
    PlotPath,
    SolveMethod,
    ToleranceByModel,
    assignments,
    option,
    with_groups,
)
from mdpkit.cli.output import Format, Output
from mdpkit.cli.progress import Activity, run_with_progress
from mdpkit.cli.ranges import evenly_spaced
from mdpkit.cli.streams import say
from mdpkit.readers.settings import CommandLineText, literal
from mdpkit.report.grid import Cell, RightAligned, bound, figure, rounded_outwards, write_cells
from mdpkit.report.records import FORMAT_VERSION, for_json
from mdpkit.solvers.arguments import check_settings
from mdpkit.sweeps.design import Design
from mdpkit.sweeps.executors import WORKER_WAIT, dask_executor
from mdpkit.sweeps.followed import followed_policies
from mdpkit.sweeps.journal import fingerprint
from mdpkit.sweeps.points import Job
from mdpkit.sweeps.result import MEASURE_BOUND, Sweep
from mdpkit.sweeps.sweep import run_sweep

_SUMMARY_DIGITS = {"mean": 6, "standard_error": 2, "low": 6, "high": 6, "share": 4}
_HEADINGS = {"low": "2.5%", "high": "97.5%", "share": "share_best"}


@with_groups
def sweep(
    *,
    model: ModelOptions,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            help="What --set takes, or discount or horizon. Repeatable.",
            metavar="NAME=FROM:TO:COUNT|A,B,C",
        ),
    ] = None,
    points: Annotated[
        Path | None,
        typer.Option(
            help="A sheet with a column for each name, and a row a point.", metavar="FILE"
        ),
    ] = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="Follow this policy in place of the optimum. Repeatable.", metavar="NAME"
        ),
    ] = None,
    sample: Annotated[
        list[str] | None,
        option("Sampling", "As in 'p=beta(300, 15)'. Repeatable.", metavar="NAME=DISTRIBUTION"),
    ] = None,
    samples: Annotated[int | None, option("Sampling", "How many to draw.", metavar="N")] = None,
    seed: Annotated[int | None, option("Sampling", "By default 0.", metavar="N")] = None,
    best: Annotated[
        str | None,
        option("Sampling", "Rank the policies by this figure of the summary.", metavar="FIGURE"),
    ] = None,
    method: SolveMethod = "auto",
    tolerance: ToleranceByModel = None,
    max_iterations: MaxIterations = None,
    time_limit: Annotated[
        float | None,
        option("Solver", "Give a point up after this long, loading included.", metavar="SECONDS"),
    ] = None,
    workers: Annotated[
        int | None, option("Solver", "Local processes. By default, one a core.", metavar="N")
    ] = None,
    scheduler: Annotated[
        str | None, option("Solver", "Run on this Dask cluster.", metavar="ADDRESS")
    ] = None,
    worker_wait: Annotated[
        float,
        option("Solver", "How long the cluster may be without workers.", min=0, metavar="SECONDS"),
    ] = WORKER_WAIT,
    plot: PlotPath = None,
    output: Output,
) -> None:
    """Solve over a grid, a list or a sample of parameters. If interrupted, it can resume."""
    output = output.checked(plot)
    values = {name: _parse_values(text) for name, text in assignments(vary or [], "--vary").items()}
    sampled = assignments(sample or [], "--sample")
    encoding = None if points is None else model.encoding
    design = Design(values, points, sampled, samples, seed, encoding, best)
    if workers is not None and scheduler is not None:
        raise input_error("--workers is for local processes, and cannot go with --scheduler")
    solve_keywords = {
        "method": method,
        "tolerance": tolerance,
        "max_iterations": max_iterations,
        "time_limit": time_limit,
    }
    check_settings(tolerance, max_iterations, time_limit, workers)
    source = run_with_progress(lambda _: model.source, time_limit)
    policies = followed_policies(policy, model.source, model.encoding)
    job = Job(source, model.overrides(), solve_keywords, policies=policies)
    journal_path = _journal_path(output.path, job)
    _quieten_resource_tracker()

    def work(activity: Activity) -> Sweep:
        with nullcontext() if scheduler is None else dask_executor(scheduler) as executor:
            return run_sweep(
                job,
                design,
                executor=executor,
                workers=workers,
                worker_wait=worker_wait,
                journal_path=journal_path,
                progress=activity.share("sweeping"),
            )

    table = run_with_progress(work)
    if output.has_rows:
        output.write_rows([table.flat_table()])
    else:
        output.write(partial(_write_sweep, table, output.format))
    if journal_path is not None:
        journal_path.unlink(missing_ok=True)
    if plot is not None:
        from mdpkit.plots import curves, style

        [ax] = style.panels(1, Path(model.spec).stem, (7, 4.2))
        style.save(curves.plot_sweep(table, ax), plot)
    if table.sampled and output.has_rows:
        summary = io.StringIO()
        _write_summary(table, summary)
        for line in summary.getvalue().splitlines():
            say(line)
    _conclude(table)


def _parse_values(text: str) -> list[Any]:
    """Read the values of one `--vary`: either FROM:TO:COUNT, or a list with commas."""
    if text.count(":") == 2 and "," not in text:
        return evenly_spaced(text)
    # Quoted text, arrays and tables may have commas of their own, so they are read as TOML.
    if any(mark in text for mark in "\"'[{"):
        values = literal(f"[{text}]")
        if isinstance(values, list):
            return values
    if not text.strip():
        return []
    return [CommandLineText(part.strip()) for part in text.removesuffix(",").split(",")]


def _journal_path(result_path: Path | None, job: Job) -> Path | None:
    """Return where finished points are kept, or None if that folder cannot be written.

    It is beside the result if that is an ordinary file, and otherwise in the current folder.
    """
    if result_path is not None and (result_path.is_file() or not result_path.exists()):
        path = Path(f"{result_path}.partial")
    else:
        path = Path(f".mdpkit-sweep-{fingerprint(job)[:12]}.partial")
    return path if os.access(path.parent, os.W_OK) else None


def _quieten_resource_tracker() -> None:
    """Let loky's resource tracker clean up after an interrupted sweep without warning of a leak.

    On a signal the command exits at once, and leaves the pool's semaphores to the tracker, whose
    job is to remove them. It is a process of its own, so the filter goes through the environment.
    """
    ignore = "ignore::UserWarning:loky.backend.resource_tracker"
    others = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = f"{others},{ignore}" if others else ignore


def _write_sweep(table: Sweep, output_format: Format | None, out: TextIO) -> None:
    if output_format == Format.TABLE and table.sampled:
        _write_summary(table, out)
        out.write("\nFor each sample's own figures, use --format csv or json.\n")
    elif output_format == Format.TABLE:
        write_cells([_table_cells(row, table.figures) for row in table], out)
    else:
        settings = for_json({**table.criterion, "parameters": table.parameters})
        data = {"format_version": FORMAT_VERSION, **settings, "varied": table.names}
        if table.sampled:
            data |= {"sampled": table.sampled, "seed": table.seed}
            data |= for_json({"statistics": table.statistics, "best": table.best})
        rows = ({**tables, **row} for row, tables in zip(table, table.tables, strict=True))
        write_data(data | {"points": map(for_json, rows)}, out)


def _write_summary(table: Sweep, out: TextIO) -> None:
    """Write what the samples show: each figure's mean and interval, and which choice is best."""

    def cells(record: dict[str, Any]) -> list[Cell]:
        rounded = {
            key: figure(float(f"{record[key]:.{digits}g}"))
            for key, digits in _SUMMARY_DIGITS.items()
            if key not in table.names and record.get(key) is not None
        }
        plain = _table_cells(record)
        return [(_HEADINGS.get(key, key), rounded.get(key, text)) for key, text in plain]

    out.write(f"{counted(table[-1]['sample'], 'sample')}, with seed {table.seed}\n")
    for records in filter(None, (table.statistics, table.best)):
        out.write("\n")
        write_cells(list(map(cells, records)), out)


def _table_cells(row: dict[str, Any], figures: tuple[str, ...] = ()) -> list[Cell]:
    """Return a row's cells, with its values rounded to what its error bound supports."""
    bounds = _bounds_of_pomdp(row, figures)

    def text_of(column: str, value: Any) -> str:
        if column in bounds:
            return RightAligned(bounds[column])
        if column in ("initial_value", "mean_value"):
            return figure(value, row["error_bound"] or 0.0)
        if column in figures and not isinstance(value, bool):
            return figure(
                value, row.get("error_bound" if column == "answer" else MEASURE_BOUND) or 0.0
            )
        if value is None:
            return ""
        if type(value) not in (int, float):
            return spell(value)
        return RightAligned(bound(value) if column in ("error_bound", MEASURE_BOUND) else value)

    return [(column, text_of(column, value)) for column, value in row.items()]


def _bounds_of_pomdp(row: dict[str, Any], figures: tuple[str, ...]) -> dict[str, str]:
    """Return the texts of a POMDP's bounds, one of which is its value. Other rows have none."""
    ends = [row[key] if key in figures else None for key in ("lower", "upper", "observed_value")]
    if None in ends:
        return {}
    lower, upper = rounded_outwards(row["lower"], row["upper"])
    value = lower if row["initial_value"] == row["lower"] else upper
    return {"lower": lower, "upper": upper, "initial_value": value}


def _conclude(table: Sweep) -> None:
    """Say on standard error how the sweep went, and exit with a status if any point failed."""
    for warning in table.warnings:
        say(f"warning: {warning}")
    if table.resumed:
        say(f"Resumed: {counted(table.resumed, 'point')} had been finished before.")
    if table.failures:
        rows = counted(len(table), "row" if len(table.policies) > 1 else "point")
        say(f"{table.failures:,} of {rows} failed. The column `error` says why.")
        if table.sampled:
            say(
                f"They are left out of the summary. The first: {next(filter(None, table['error']))}"
            )
        raise typer.Exit(NOT_CONVERGED if table.failures == table.unconverged else BAD_INPUT)
