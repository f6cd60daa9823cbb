"""The points of a sweep: what a worker is sent, and what it sends back."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

from mdpkit.base.arrays import Array
from mdpkit.base.clock import Clock, OutOfTime, loading, seconds_left
from mdpkit.base.errors import SpecError
from mdpkit.base.source import locating
from mdpkit.base.text import shorten
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.base.version import full_version
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.model.properties import Properties
from mdpkit.readers.load import ModelSource
from mdpkit.readers.overrides import Overrides
from mdpkit.solvers.options import DEFAULT_TOLERANCE
from mdpkit.solvers.solution import ConvergenceError, Solution
from mdpkit.solvers.solve import evaluate, solve
from mdpkit.sweeps.followed import PolicyReader
from mdpkit.sweeps.policies import encode_policy, start_actions

if TYPE_CHECKING:
    from mdpkit.solvers.properties.results import Answers
    from mdpkit.sweeps.joint import Joint

FEWEST_TOGETHER = 3
"""The fewest points that are worth compiling together."""

CRITERION_NAMES = ("discount", "horizon")
"""What can be varied besides the model's parameters."""

Point = dict[str, Any]
"""A value for each of the varied names."""

PointResult = dict[str, Any]
"""What solving a point gave, as plain data that can stand in a journal.

`error` is always there, and is None on success. If there is a solution, so are `initial_value`,
`mean_value`, `error_bound`, the model's `objective` and `warnings`, the encoded policy as
`choices`, and the tables `start_actions`, `measures`, `measure_error_bounds` and `summary`. A
PRISM model has the table `answers`, and for a compound property nothing about a policy. A POMDP
has the table `bounds`, and no `mean_value` or `choices`.
`is_unconverged` is there only if the tolerance was missed or the time ran out. If policies are
followed, `by_policy` has such a result for each, unless the model could not be built.
"""

Task = list[Point]
"""The points that a worker is given at once."""

TaskResult = dict[str, Any]
"""Either `results`, with one for each point of a task, or an `error` that befell them all."""

_OUT_OF_MEMORY = "there is not enough memory"


@dataclass(frozen=True)
class Job:
    """What all the points of a sweep share. A worker needs nothing else, not even the files."""

    model: ModelSource
    overrides: Overrides
    solve_keywords: Mapping[str, Any]
    tuning: Tuning = DEFAULT_TUNING
    policies: Mapping[str, PolicyReader | None] = field(default_factory=dict)
    """The policies to follow in place of the optimum. None is for one that the model can name."""
    joint_names: tuple[str, ...] = ()
    """The names in which the points of one task differ."""

    def overrides_at(self, point: Mapping[str, Any]) -> Overrides:
        """Return the shared overrides together with the values of one point."""
        varied = {name: value for name, value in point.items() if name not in CRITERION_NAMES}
        criterion = {name: point[name] for name in CRITERION_NAMES if name in point}
        parameters = {**self.overrides.parameters, **varied}
        return replace(self.overrides, parameters=parameters, **criterion)

    def compile_together(self, task: Task) -> "Joint | None":
        """Return the models of a task's points, or None if they must be loaded alone."""
        from mdpkit.sweeps.joint import compile_together

        points = [{name: point[name] for name in self.joint_names} for point in task]
        shared = self.overrides_at(task[0])
        with suppress(OutOfTime), self.timed(), loading("compiling"):
            return compile_together(self.model, shared, points, self.policies, self.tuning)
        return None

    def timed(self) -> AbstractContextManager[None]:
        """Put the work in a `with` block under the time limit of one point."""
        return Clock(self.solve_keywords.get("time_limit")).running()

    def ready_for(self, points: Sequence[Point]) -> "Job":
        """Return the job with plain data for its parameters, and with all that the points read.

        Raises:
            SpecError: If a file cannot be read, or a misspelt name would fail at every point.
        """
        if self.model.kind != "spec":
            return self
        shared = self.overrides.plain_parameters(self.model.limits)
        job = replace(self, overrides=replace(self.overrides, parameters=shared))
        first = job.overrides_at(points[0])
        first.applied_to(self.model.content, self.model.limits)
        model = self.model.with_files_of(shared | point for point in points)
        with locating(model.source):
            model.tables(first)
        return replace(job, model=model)


def solve_task(job: Job, task: Task, threads: int | None = None) -> TaskResult:
    """Build and solve the model at some points. This is the function that a worker runs.

    A failure is recorded in the result and not raised. The result also has the `version` of
    mdpkit that made it.
    """
    return {"results": _solve_points(job, task, threads), "version": full_version()}


def result_of(future: Future[TaskResult]) -> TaskResult:
    """Return the result of a finished `solve_task`, or one that says why the worker failed.

    A result from another version of mdpkit is refused, since that may read the spec differently.
    """
    try:
        result = future.result()
    except Exception as error:
        return {"error": f"the worker failed: {type(error).__name__}: {shorten(str(error), 200)}"}
    version = result.get("version", "0.1.0")  # That release did not state its version.
    if version != full_version():
        mismatch = f"the worker has version {version} of mdpkit, not {full_version()}"
        return {"error": f"{mismatch}; install the same one"}
    return result


def _solve_points(job: Job, task: Task, threads: int | None) -> list[PointResult]:
    """Compile the points together. If one spoils that, halve them until it is loaded alone."""
    if len(task) < FEWEST_TOGETHER:
        return [_build_and_solve(job, point, threads) for point in task]
    if joint := job.compile_together(task):
        guesses: list[Array] = []
        results = []
        for mdp in joint.models:
            with job.timed():
                results.append(_solve_model(job, mdp, threads, guesses))
        return results
    half = len(task) // 2
    return _solve_points(job, task[:half], threads) + _solve_points(job, task[half:], threads)


def _build_and_solve(job: Job, point: Point, threads: int | None) -> PointResult:
    with job.timed():
        try:
            tuning = replace(job.tuning, search_threads=threads)
            mdp = job.model.build_any(job.overrides_at(point), tuning)
        except SpecError as error:
            return {"error": _in_one_line(error)}
        except MemoryError:
            return {"error": _OUT_OF_MEMORY}
        except OutOfTime as error:
            return {"error": str(error), "is_unconverged": True}
        return _solve_model(job, mdp, threads, [])


def _solve_model(
    job: Job, mdp: MDP | POMDP, threads: int | None, guesses: list[Array]
) -> PointResult:
    """Return the result of the optimum, or of each of the job's policies. See `_optimum`."""
    if not job.policies:
        return _attempt(job, mdp, None, threads, guesses)
    results = [_attempt(job, mdp, name, threads, guesses) for name in job.policies]
    errors = (result["error"] for result in results if result["error"])
    return {"error": next(errors, None), "by_policy": results}


def _attempt(
    job: Job, mdp: MDP | POMDP, policy: str | None, threads: int | None, guesses: list[Array]
) -> PointResult:
    keywords: dict[str, Any] = {**job.solve_keywords, "threads": threads, "tuning": job.tuning}
    keywords["time_limit"] = seconds_left()
    status: PointResult = {"error": None}
    reader = None if policy is None else job.policies[policy]
    try:
        if isinstance(mdp, POMDP):
            from mdpkit.sweeps.hidden import figures_for

            return figures_for(mdp, reader.read(mdp) if reader else policy, keywords)
        keywords["tolerance"] = keywords["tolerance"] or DEFAULT_TOLERANCE
        try:
            if policy is None or (policy == "optimal" and policy not in mdp.policies):
                solution = _optimum(mdp, keywords, guesses)
            else:
                solution = evaluate(mdp, reader.read(mdp) if reader else policy, **keywords)
        except ConvergenceError as error:
            solution = error.result
            status = {"error": str(error), "is_unconverged": True}
        return status | _figures_of(solution)
    except (SpecError, ConvergenceError) as error:  # Also from working out the measures.
        return {"error": _in_one_line(error) if isinstance(error, SpecError) else str(error)}
    except MemoryError:
        return {"error": _OUT_OF_MEMORY}


def _optimum(mdp: MDP, keywords: dict[str, Any], guesses: list[Array]) -> Solution:
    """Solve a model, starting from the last of the earlier points' values, and add its own.

    A guess is used only for policy iteration to a fine tolerance, which forgets where it started.
    """
    is_plain = not mdp.question.constraints and mdp.question.logit is None
    is_default = keywords["method"] == "auto" and keywords["max_iterations"] is None
    may_guess = is_plain and is_default and mdp.criterion.name == "discounted"
    is_exact = mdp.n_states <= keywords["tuning"].always_factorised
    fits = bool(guesses) and len(guesses[-1]) == mdp.n_states
    is_fine = keywords["tolerance"] <= DEFAULT_TOLERANCE
    start = guesses[-1] if may_guess and is_exact and fits and is_fine else None
    solution = solve(mdp, start=start, **keywords)
    if may_guess:
        guesses.append(solution.values)
    return solution


def _answers_of(solution: "Answers") -> PointResult:
    """Return the figures of a compound property, or of several, any of which may have failed."""
    answers = solution.answers
    failed = [answer for answer in answers.values() if answer.error]
    figures: dict[str, Any] = {}
    for name, answer in answers.items():
        figures |= _answer_figures(
            "answer" if len(answers) == 1 else name, answer.value, answer.range
        )
    result: PointResult = {
        "objective": solution.objective,
        "warnings": solution.mdp.warnings,
        "initial_value": solution.initial_value,
        "error_bound": solution.error_bound if len(failed) < len(answers) else None,
        "answers": figures,
    }
    if failed and len(answers) > 1:
        result["error"] = "; ".join(f"{answer.name}: {answer.error}" for answer in failed)
        if not any(answer.is_refused for answer in failed):
            result["is_unconverged"] = True
    return result


def _answer_figures(name: str, value: Any, ends: tuple[float, float] | None) -> dict[str, Any]:
    return {name: value} | ({f"{name}.low": ends[0], f"{name}.high": ends[1]} if ends else {})


def _figures_of(solution: Solution) -> PointResult:
    if isinstance(solution.mdp.criterion, Properties):
        return _answers_of(cast("Answers", solution))
    mdp = solution.mdp
    has_answer = mdp.has_relative_tolerance and solution.is_optimal
    # The mean is over the states that are not terminal, or over all if every one is.
    in_mean = ~mdp.terminal | mdp.terminal.all()
    return {
        "objective": mdp.objective,
        "warnings": mdp.warnings,
        "initial_value": solution.initial_value,
        "mean_value": solution.mean_over(in_mean / in_mean.sum()),
        "error_bound": solution.error_bound,
        "answers": _answer_figures("answer", solution.answer, solution.answer_range)
        if has_answer
        else {},
        "choices": encode_policy(solution.policy),
        "start_actions": start_actions(solution.policy),
        "measures": solution.measures,
        "measure_error_bounds": solution.measure_error_bounds,
        "summary": solution.summary,
        "constraints": {
            f"{name}.{key}": figure
            for name, each in solution.constraints.items()
            for key, figure in (("slack", each.slack), ("price", each.price))
            if figure is not None
        },
        "not_met": solution.broken_constraints,
    }


def _in_one_line(error: SpecError) -> str:
    """Return an error's first line and its witness, to fit in a cell of the table."""
    first_line = str(error).splitlines()[0]
    return "; ".join(part for part in (first_line, error.problems[0].witness) if part)
