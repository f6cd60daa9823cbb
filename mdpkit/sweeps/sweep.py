"""Running a sweep: solve the points that are not in the journal, and put the table together."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.base.text import quote, suggest
from mdpkit.base.threads import available_cores
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.readers.load import model_source
from mdpkit.readers.overrides import Overrides
from mdpkit.simulation.hidden.shortcuts import SHORTCUTS
from mdpkit.solvers.arguments import check_settings
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.methods.registry import METHODS, MethodName, named_method
from mdpkit.sweeps.batches import in_batches
from mdpkit.sweeps.design import Design, points_of
from mdpkit.sweeps.effects import check_effects
from mdpkit.sweeps.executors import WORKER_WAIT, solve_through_executor
from mdpkit.sweeps.followed import Followed, followed_policies
from mdpkit.sweeps.journal import Journal
from mdpkit.sweeps.points import Job, PointResult, Task, TaskResult, solve_task
from mdpkit.sweeps.result import Sweep
from mdpkit.sweeps.rows import table_of
from mdpkit.sweeps.summary import summarised


def sweep(
    spec: Any,
    vary: Mapping[str, Iterable[Any]] | None = None,
    executor: Executor | None = None,
    *,
    sample: Mapping[str, str] | None = None,
    samples: int | None = None,
    seed: int | None = None,
    points: str | os.PathLike[str] | Iterable[Mapping[str, Any]] | None = None,
    policy: Followed | Sequence[Followed] | Mapping[str, Followed] | None = None,
    best: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    discount: float | str | None = None,
    horizon: float | str | None = None,
    average: bool | None = None,
    observed: bool = False,
    property: str | None = None,
    properties: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    method: MethodName | Method = "auto",
    tolerance: float | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    workers: int | None = None,
    worker_wait: float = WORKER_WAIT,
    journal: str | os.PathLike[str] | None = None,
    progress: Callable[[float], object] | None = None,
    limits: Limits = DEFAULT_LIMITS,
    tuning: Tuning = DEFAULT_TUNING,
) -> Sweep:
    """Solve a model at a grid, a list or a random sample of values of its parameters.

    Each combination of a sample, a listed point and the values under `vary` is a point. A point
    that cannot be built or solved does not stop the sweep: its row says why, under `error`.

    Args:
        spec: The model, named as for `load`, or as a dict or a `Spec` as for `from_spec`.
        vary: The values to try, by name. A name is `discount`, `horizon`, or any that
            `parameters` takes.
        executor: Where to solve the points: any `concurrent.futures.Executor`, such as that of a
            Dask client. By default they are solved on this machine.
        sample: A distribution for each uncertain name, such as `{"p": "beta(300, 15)"}`.
        samples: How many times to draw them.
        seed: The seed of the draws, which is 0 by default.
        points: Values that go together: a list of dicts, a data frame, or the path of a sheet.
        policy: One or several policies to follow in place of the optimum. Each is a name under
            `[policies]`, `"uniform"`, `"optimal"`, the path of a saved result, or a policy from
            `load_policy`. A dict gives the last two kinds labels of your own. A POMDP also takes
            `"qmdp"` and `"likeliest-state"`.
        best: The figure of `[summary]` by which to rank several policies in each sample, largest
            first. By default they are ranked by their value.
        parameters: Values for other parameters, which hold at every point.
        discount: A discount that replaces the model's at every point.
        horizon: A horizon that replaces the model's at every point, or `"none"` to remove it.
        average: Whether to use the long-run average as the criterion.
        observed: Whether to drop any observations, which leaves the MDP.
        property: For a PRISM model, a property, or its name in the file `properties`.
        properties: For a PRISM model, a file of properties.
        encoding: The encoding of the model's spreadsheets, if it is not UTF-8.
        sheet: The sheet that has the transitions, if they are in a workbook with several.
        method: The method that solves each point, as for `solve`.
        tolerance: The error allowed in each value, as for `solve`.
        max_iterations: The most iterations for each point.
        time_limit: The most seconds for compiling and solving each point.
        workers: Without an executor, the most local processes, by default one a core. They are
            started only once the sweep proves long enough to repay that.
        worker_wait: How many seconds a Dask cluster may be without workers.
        journal: A file that keeps the finished points, so that the same call resumes from it
            after an interruption. It is left in place at the end.
        progress: A function that is called after each point with the share done, from 0 to 1.
        limits: The limits on the size of the files and of each point's model.
        tuning: Thresholds that affect speed, such as when to start local processes.

    Returns:
        A table with a row for each point, which gives its value and where the policy changes.
        That of a sampled sweep also has `statistics` and `best`.

    Raises:
        SpecError: If the spec cannot be read, an argument is not valid, a varied name changes
            nothing, the journal cannot be used, or a Dask cluster loses its scheduler or stays
            without workers.
    """
    model = model_source(spec, limits, property, properties, encoding, sheet)
    overrides = Overrides(parameters or {}, discount, horizon, average, observed)
    solve_keywords = {
        "method": method,
        "tolerance": tolerance,
        "max_iterations": max_iterations,
        "time_limit": time_limit,
    }
    return run_sweep(
        Job(model, overrides, solve_keywords, tuning, followed_policies(policy, model, encoding)),
        Design({} if vary is None else vary, points, sample or {}, samples, seed, encoding, best),
        executor=executor,
        workers=workers,
        worker_wait=worker_wait,
        journal_path=None if journal is None else Path(journal),
        progress=progress,
    )


def run_sweep(
    job: Job,
    design: Design,
    *,
    executor: Executor | None,
    workers: int | None,
    worker_wait: float,
    journal_path: Path | None,
    progress: Callable[[float], object] | None,
) -> Sweep:
    """Do the work of `sweep`, for a job whose files have been read. The command calls this too."""
    _check_solve_keywords(job.solve_keywords, workers)
    _check_policies(job)
    _check_ranking(job, design)
    points = points_of(job, design)
    job = job.ready_for(points)
    check_effects(job, points, design.sample)
    at_first = job.model.recorded(job.overrides_at(points[0]))
    journal = None if journal_path is None else Journal(journal_path, job)

    results: dict[int, PointResult] = {}
    waiting: set[int] = set()
    for index, point in enumerate(points):
        earlier = None if journal is None else journal.look_up(point)
        if earlier:
            results[index] = earlier
        else:
            waiting.add(index)
    n_resumed = len(results)

    job, batches = in_batches(job, points) if waiting else (job, [])
    # A batch is solved whole, so that rounding is the same as without the interruption.
    groups = [batch for batch in batches if not waiting.isdisjoint(batch)]
    tasks = {number: [points[index] for index in group] for number, group in enumerate(groups)}
    if executor is None:
        finished = _solve_locally(job, tasks, workers or available_cores())
    else:
        finished = solve_through_executor(executor, job, tasks, worker_wait)
    for number, outcome in finished:
        group = groups[number]
        for index, result in zip(
            group, outcome.get("results", [outcome] * len(group)), strict=True
        ):
            if index not in waiting:
                continue
            results[index] = result
            if journal is not None and result["error"] is None:
                journal.append(points[index], result)
            if progress is not None:
                progress(len(results) / len(points))

    in_order = [results[index] for index in range(len(points))]
    table, by_row = table_of(points, in_order, tuple(job.policies), design)
    table = replace(
        table,
        resumed=n_resumed,
        parameters={name: value for name, value in at_first.items() if name not in points[0]},
        criterion=job.overrides.given_criterion,
    )
    return summarised(table, by_row, design.best) if design.sample else table


def _check_policies(job: Job) -> None:
    """Refuse at once a policy that the model does not have."""
    own = job.model.content.get("policies", {}) if job.model.kind == "spec" else {}
    if isinstance(own, dict):  # Otherwise the schema refuses it.
        known = [*own, "optimal", "uniform"]
        for name, reader in job.policies.items():
            if reader is None and name not in (*known, *SHORTCUTS):
                raise input_error(f"there is no policy {quote(name)}", remedy=suggest(name, known))


def _check_ranking(job: Job, design: Design) -> None:
    """Refuse at once a figure to rank by that would have no effect, or that the spec lacks."""
    if design.best is None:
        return
    if not design.sample or len(job.policies) < 2:
        raise input_error(
            "`best` ranks policies in each sample, so it needs samples and two policies"
        )
    figures = job.model.content.get("summary", {}) if job.model.kind == "spec" else {}
    if isinstance(figures, dict) and design.best not in figures:
        raise input_error(
            f"[summary] has no figure {quote(design.best)}", remedy=suggest(design.best, figures)
        )


def _check_solve_keywords(keywords: Mapping[str, Any], workers: int | None) -> None:
    """Refuse at once what `solve` would refuse at every point."""
    named_method(keywords["method"], METHODS)
    check_settings(
        keywords["tolerance"], keywords["max_iterations"], keywords["time_limit"], workers
    )


def _solve_locally(
    job: Job, waiting: dict[int, Task], workers: int
) -> Iterator[tuple[int, TaskResult]]:
    """Solve tasks in this process, until their pace shows that the rest repay starting others."""
    started = time.monotonic()
    for n_done, index in enumerate(list(waiting)):
        if n_done == 1:
            # The first task also waits for imports and kernels, which say nothing of the pace.
            started = min(time.monotonic(), started + job.tuning.seconds_worth_processes / 2)
        elapsed = time.monotonic() - started
        if workers > 1 and _is_worth_processes(elapsed, n_done, len(waiting), job.tuning):
            break
        yield index, solve_task(job, waiting.pop(index), threads=workers)
    if waiting:
        from mdpkit.sweeps.processes import solve_in_processes

        yield from solve_in_processes(job, waiting, workers)


def _is_worth_processes(elapsed: float, n_done: int, n_left: int, tuning: Tuning) -> bool:
    """Whether the time left, estimated as elapsed * n_left / n_done, passes the threshold."""
    threshold = tuning.seconds_worth_processes
    is_pace_known = elapsed > threshold / 4
    return n_left > 1 and is_pace_known and elapsed * n_left > threshold * n_done
