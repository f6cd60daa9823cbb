"""`frontier`: the best objective for each amount of one measure."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.base.text import counted, quote, suggest
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.arguments import check_model, check_settings
from mdpkit.solvers.monitor import Monitor, Progress
from mdpkit.solvers.options import DEFAULT_TOLERANCE, ROUNDING
from mdpkit.solvers.solution import ConvergenceError
from mdpkit.solvers.solve import evaluate, solve


@dataclass(frozen=True, eq=False)
class Corner:
    """A deterministic policy at which the frontier bends. All figures are those from the start.

    Attributes:
        policy: The policy, which `evaluate` and `simulate` take.
        initial_value: Its objective.
        error_bound: A proven bound on the error of that.
        measures: Its expectation of each measure.
        measure_error_bounds: A proven bound on the error of each of those.
        summary: Its figures of `[summary]`.
        slope: The change in the objective for each unit of the measure, since the corner before.
            The first has None.
    """

    policy: Policy
    initial_value: float
    error_bound: float
    measures: Mapping[str, float]
    measure_error_bounds: Mapping[str, float]
    summary: Mapping[str, float | None]
    slope: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(Displayed):
    """The trade-off between the objective and a measure. It is straight between its corners.

    Attributes:
        mdp: The model.
        against: The measure's name.
        points: The corners, from the least of the measure to the most.
        error_bound: No policy lies beyond the frontier by more than this, in both the objective
            and the measure.
        is_endless: Whether the measure goes on without limit before the first corner, and whether
            it does after the last. That is possible only for the expected total.
        solves: How many weighted solves were made.
        tolerance: The tolerance that was asked for.
        failure: Why corners may be missing, or None if the frontier is complete.
    """

    mdp: MDP
    against: str
    points: tuple[Corner, ...]
    error_bound: float
    is_endless: tuple[bool, bool]
    solves: int
    tolerance: float
    failure: str | None

    @property
    def converged(self) -> bool:
        """Whether the frontier is complete, to the tolerance."""
        return self.failure is None

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """A row of a data frame for each corner.

        Args:
            most: How many of the first corners to give, or None for all.
        """
        for point in self.points[:most]:
            yield (
                {"initial_value": point.initial_value, "slope": point.slope}
                | {f"measures.{name}": each for name, each in point.measures.items()}
                | {f"summary.{name}": each for name, each in point.summary.items()}
            )

    def __repr__(self) -> str:
        status = "" if self.converged else ", NOT CONVERGED"
        corners = counted(len(self.points), "corner")
        return f"<Frontier: {self.mdp.objective} against {self.against}, {corners}{status}>"


def frontier(
    mdp: MDP,
    against: str,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    progress_interval: float = 0.0,
    threads: int | None = None,
    tuning: Tuning = DEFAULT_TUNING,
) -> Frontier:
    """Find the corners of the trade-off between the objective and a measure, from the start.

    The model's constraints do not apply: the frontier shows what any bound on the measure costs.

    Args:
        mdp: The model.
        against: The name of one of its measures.
        tolerance: A corner is left out if it gains less than `tolerance * max(1, |value|)`.
        max_iterations: The most weighted solves to make. A corner takes about two.
        time_limit: The most seconds to search for.
        progress: A function to call with a `Progress` after each solve.
        progress_interval: The least seconds between two such calls.
        threads: How many a large model uses, by default one for each core.
        tuning: The thresholds by which the solves choose their methods.

    Raises:
        ConvergenceError: If corners may be missing. Its `result` is the `Frontier` so far.
        SpecError: If an argument is not valid, or if the objective is not finite.
    """
    from mdpkit.solvers.constrained.corners import CornerSearch
    from mdpkit.solvers.constrained.weighted import WeightedSolver

    check_model(mdp, "frontier")
    check_settings(tolerance, max_iterations, time_limit, threads, progress_interval)
    _check_question(mdp, against)
    monitor = Monitor(max_iterations, time_limit, progress, progress_interval)
    searched, lift = _in_discrete_time(mdp)
    solver = WeightedSolver(searched, partial(solve, threads=threads, tuning=tuning), monitor)
    search = CornerSearch(solver, against, float(tolerance))
    failure = search.run()
    points: list[Corner] = []
    for policy in map(lift, search.policies()):
        try:
            own = evaluate(mdp, policy, tolerance=tolerance / 4, threads=threads, tuning=tuning)
        except ConvergenceError as missed:
            own, failure = missed.result, failure or "a corner could not be evaluated so finely"
        value, measures, slope = own.mean_over(mdp.start), own.measures, None
        value = math.nan if value is None else value
        if points and (step := measures[against] - points[-1].measures[against]):
            slope = (value - points[-1].initial_value) / step
        error = float(own.errors[mdp.start > 0].max())
        errors = own.measure_error_bounds
        points.append(Corner(policy, value, error, measures, errors, own.summary, slope))
    bound = search.gap([(mdp.sign * each.initial_value, each.measures[against]) for each in points])
    sizes = [max(abs(each.initial_value), abs(each.measures[against])) for each in points]
    if not failure and not bound <= tolerance * max(1.0, *sizes):
        failure = ROUNDING
    solves = monitor.record.iterations
    result = Frontier(
        mdp, against, tuple(points), bound, search.is_endless, solves, float(tolerance), failure
    )
    if failure:
        missed_text = f"the frontier may lack corners: {failure}; the error bound is {bound:.3g}"
        raise ConvergenceError(missed_text, result)  # type: ignore[arg-type]
    return result


def _in_discrete_time(mdp: MDP) -> tuple[MDP, Callable[[Policy], Policy]]:
    """The model to search, and what turns a policy of that into one of this model."""
    if mdp.timing is None:
        return mdp, lambda policy: policy
    from mdpkit.solvers.timed.equivalent import Equivalent

    equivalent = Equivalent.of(mdp)
    return equivalent.model, equivalent.lift_policy


def _check_question(mdp: MDP, against: object) -> None:
    names = mdp.question.measures
    if not isinstance(against, str) or against not in names:
        remedy = suggest(str(against), names) if names else "Add `measures` to a step or a row."
        raise input_error(f"there is no measure {quote(against)}", remedy=remedy)
    if isinstance(mdp.criterion, TimeHorizon):
        message = "a frontier cannot go with a horizon in continuous time"
        raise input_error(message, remedy="Such a model has no choices, and so no trade-off.")
    if mdp.question.logit is not None:
        raise input_error("a frontier cannot go with logit", remedy="Remove `logit`.")
