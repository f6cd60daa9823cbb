"""`solve` and `evaluate`: from a model to a `Problem`, and from its result to a `Solution`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mdpkit.base.arrays import Array, freeze
from mdpkit.base.errors import input_error
from mdpkit.base.text import quote
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, alike_on_all_ranks
from mdpkit.model.properties import Properties
from mdpkit.solvers.arguments import (
    check_can_checkpoint,
    check_can_distribute,
    check_model,
    check_settings,
    checked_guess,
)
from mdpkit.solvers.checkpoints import Checkpoint, Saved
from mdpkit.solvers.criteria.problem import CriterionResult, Problem
from mdpkit.solvers.criteria.small_values import solve_at_own_scale
from mdpkit.solvers.errors import NoLimit
from mdpkit.solvers.methods.backward_induction import BackwardInduction
from mdpkit.solvers.methods.base import Method
from mdpkit.solvers.methods.policy_iteration import PolicyIteration
from mdpkit.solvers.methods.registry import (
    EVALUATION_ALIASES,
    METHODS,
    EvaluationName,
    MethodName,
    check_solves,
    named_method,
)
from mdpkit.solvers.monitor import Monitor, Progress
from mdpkit.solvers.operators.of_models import solving
from mdpkit.solvers.options import DEFAULT_TOLERANCE, ROUNDING, Options
from mdpkit.solvers.policy_forms import PolicyLike, policy_of_form
from mdpkit.solvers.solution import Iteration, Solution, converged
from mdpkit.solvers.warm_start import guess_from

_STALLED_ON_RANKS = (
    "rounding or a very slow process stops the ranks, though one process may get further"
)


def solve(
    mdp: MDP,
    method: MethodName | Method = "auto",
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    start: Solution | ArrayLike | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    progress_interval: float = 0.0,
    history: bool = False,
    threads: int | None = None,
    tuning: Tuning = DEFAULT_TUNING,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Solution:
    """Find the optimal values and policy of an MDP. `mdpkit.solve` explains the arguments."""
    has_properties = isinstance(mdp, MDP) and isinstance(mdp.criterion, Properties)
    if not has_properties:
        check_model(mdp)
    check_settings(tolerance, max_iterations, time_limit, threads, progress_interval)
    name, chosen = named_method(method, METHODS)
    path = _checked_for(mdp, name, chosen, history, checkpoint)
    if has_properties:
        from mdpkit.solvers.properties.answers import answer_properties

        if start is not None or history:
            raise input_error("a start and a history need one simple query, not a compound one")
        optimise = partial(
            solve,
            method=method,
            max_iterations=max_iterations,
            progress=progress,
            progress_interval=progress_interval,
            threads=threads,
            tuning=tuning,
        )
        return answer_properties(
            mdp, optimise, tolerance, Monitor(max_iterations, time_limit), tuning
        )
    check_solves(chosen, mdp.criterion)
    if isinstance(start, Solution):
        guess: Array | None = guess_from(start, mdp)
    else:
        guess = None if start is None else checked_guess(mdp, start)
    options = Options(float(tolerance))
    limits = max_iterations, time_limit
    monitor = Monitor(*limits, progress, progress_interval, history, comm=mdp.comm)
    with mdp.comm.together():
        return _Request(name, chosen, options, monitor, threads, tuning, path).solve(mdp, guess)


def evaluate(
    mdp: MDP,
    policy: PolicyLike = None,
    method: EvaluationName | MethodName | Method = "auto",
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    progress_interval: float = 0.0,
    history: bool = False,
    threads: int | None = None,
    tuning: Tuning = DEFAULT_TUNING,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Solution:
    """Find the values of a policy in an MDP. `mdpkit.evaluate` explains the arguments."""
    check_model(mdp)
    check_settings(tolerance, max_iterations, time_limit, threads, progress_interval)
    name, chosen = named_method(method, EVALUATION_ALIASES | METHODS)
    if mdp.horizon is not None:
        name, chosen = named_method(BackwardInduction(), METHODS)
    check_solves(chosen, mdp.criterion)
    path = _checked_for(mdp, name, chosen, history, checkpoint)
    options = Options(float(tolerance))
    limits = max_iterations, time_limit
    monitor = Monitor(*limits, progress, progress_interval, history, comm=mdp.comm)
    optimise = partial(
        solve, tolerance=tolerance, time_limit=time_limit, threads=threads, tuning=tuning
    )
    followed = as_policy(mdp, policy, optimise)
    with mdp.comm.together():
        return _Request(name, chosen, options, monitor, threads, tuning, path).evaluate(followed)


def _checked_for(
    mdp: MDP, name: str, method: Method, history: bool, checkpoint: str | os.PathLike[str] | None
) -> Path | None:
    """Refuse the settings that do not suit this model, and return the path of the checkpoint."""
    if mdp.comm.is_distributed:
        check_can_distribute(name, method, history=history)
    if checkpoint is None:
        return None
    if not isinstance(checkpoint, str | os.PathLike):
        raise input_error(f"checkpoint must be the path of a file, not {quote(checkpoint)}")
    check_can_checkpoint(mdp)
    return Path(checkpoint)


@dataclass(frozen=True)
class _Request:
    """The checked settings of one call, which may be passed on to a model that stands in."""

    name: str
    method: Method
    options: Options
    monitor: Monitor
    threads: int | None
    tuning: Tuning
    checkpoint: Path | None

    def solve(self, mdp: MDP, guess: Array | None) -> Solution:
        """The optimum. The guess is of the values, in rewards."""
        if mdp.timing is not None:
            return self._in_continuous_time(mdp, None, guess)
        if mdp.question.constraints:
            from mdpkit.solvers.constrained.constraints import solve_constrained

            optimise = partial(solve, method=self.method, threads=self.threads, tuning=self.tuning)
            follow = partial(evaluate, threads=self.threads, tuning=self.tuning)
            tolerance = self.options.tolerance
            return solve_constrained(mdp, optimise, follow, tolerance, self.monitor, guess)
        return self._by_criterion(mdp, None, guess)

    def evaluate(self, policy: Policy) -> Solution:
        """The values of a policy."""
        if policy.mdp.timing is not None:
            return self._in_continuous_time(policy.mdp, policy, None)
        return self._by_criterion(policy.mdp, policy, None)

    def _by_criterion(self, mdp: MDP, followed: Policy | None, guess: Array | None) -> Solution:
        name, options, monitor = self.name, self.options, self.monitor
        if self.checkpoint is not None:
            checkpoint = Checkpoint(self.checkpoint, mdp, followed, self.tuning)
            monitor = replace(monitor, checkpoint=checkpoint)
            if checkpoint.is_resumed:
                monitor.decide("checkpoint", f"resuming from {self.checkpoint}")
            if mdp.horizon is None and (saved := checkpoint.take()):
                guess = np.where(np.isfinite(saved.values), saved.values, 0.0)
                del saved
        with solving(mdp.at_time(0), self.threads, self.tuning, monitor.deadline) as operator:
            problem = Problem.of(mdp, operator, followed, guess)
            if mdp.question.logit is not None:
                return _with_logit(mdp, problem, name, self.method, options, monitor)
            result = _result(mdp, problem, self.method, options, monitor)
        if monitor.checkpoint is not None and mdp.horizon is None and not result.answer.failure:
            final = result.answer.values if result.next_values is None else result.next_values
            monitor.checkpoint.save(Saved(final))
        if name == "auto":
            name = monitor.record.method or PolicyIteration.name
            if followed is not None:
                is_direct = name == PolicyIteration.name and not mdp.comm.is_distributed
                name = "direct" if is_direct else "iterative"
        return _solution(mdp, followed, result, name, options, monitor)

    def _in_continuous_time(
        self, mdp: MDP, followed: Policy | None, guess: Array | None
    ) -> Solution:
        if isinstance(mdp.criterion, TimeHorizon):
            from mdpkit.solvers.timed.horizon import solve_until

            return solve_until(mdp, followed, self.options, self.monitor, self.threads, self.tuning)
        from mdpkit.solvers.timed.equivalent import Equivalent
        from mdpkit.solvers.timed.solution import solved_through

        equivalent = Equivalent.of(mdp)
        if followed is not None:
            work = partial(self.evaluate, equivalent.policy_of(followed))
        else:
            padded = None if guess is None else equivalent.values_of(guess)
            work = partial(self.solve, equivalent.model, padded)
        return solved_through(equivalent, work, followed)


def as_policy(mdp: MDP, policy: PolicyLike, optimise: Callable[[MDP], Solution] = solve) -> Policy:
    """The policy that any of `evaluate`'s forms stands for. `optimise` finds the optimal one."""
    with mdp.comm.together():
        return alike_on_all_ranks(policy_of_form(mdp, policy, optimise))


def _result(
    mdp: MDP, problem: Problem, method: Method, options: Options, monitor: Monitor
) -> CriterionResult:
    try:
        if mdp.has_relative_tolerance:
            from mdpkit.solvers.criteria.relative_tolerance import solve_with_relative_tolerance

            starts = np.flatnonzero(mdp.start)
            return solve_with_relative_tolerance(problem, starts, method, options, monitor)
        return solve_at_own_scale(problem, method, options, monitor)
    except NoLimit as error:
        message = f"the total from state {mdp.states.label(error.state)} has no limit: {error}"
        raise input_error(
            message, remedy="Use a discount below 1, a horizon, or average."
        ) from None


def _with_logit(
    mdp: MDP, problem: Problem, name: str, method: Method, options: Options, monitor: Monitor
) -> Solution:
    from mdpkit.solvers.logit import solve_logit

    result, policy = solve_logit(mdp, problem, method, options, monitor)
    # A named method only evaluates the policies of a solve, whose iterations are Newton's steps.
    if name == "auto" or problem.policy is None:
        name = monitor.record.method or PolicyIteration.name
    return _solution(mdp, problem.policy, result, name, options, monitor, policy)


def _solution(
    mdp: MDP,
    followed: Policy | None,
    result: CriterionResult,
    method: str,
    options: Options,
    monitor: Monitor,
    found: Policy | None = None,
) -> Solution:
    """The result in the user's terms. Raises `ConvergenceError` with it, if it has a failure.

    `found` is the optimal policy, if that may randomise.
    """

    def signed(values: Array) -> Array:
        return freeze(mdp.sign * values + 0.0)  # Adding 0 turns -0 into 0.

    def policy_of(rows: Array, schedule: Array | None = None) -> Policy:
        if followed is not None:
            return followed
        return Policy.from_pairs(mdp, rows) if schedule is None else Policy(mdp, schedule)

    answer, record = result.answer, monitor.record
    values = signed(answer.values)
    solution = Solution(
        mdp=mdp,
        values=values,
        errors=answer.errors,
        policy=policy_of(answer.policy_rows, result.schedule) if found is None else found,
        method=method,
        iterations=record.iterations,
        tolerance=options.tolerance,
        converged=not answer.failure,
        relaxed=not answer.failure and (result.is_relaxed or not options.is_met(answer)),
        is_optimal=followed is None,
        next_values=values if result.next_values is None else signed(result.next_values),
        next_errors=answer.errors if result.next_errors is None else result.next_errors,
        history=tuple(
            Iteration(signed(each.values), policy_of(each.policy_rows), each.error_bound)
            for each in record.history
        ),
        decisions=tuple(record.decisions),
    )
    if answer.failure == ROUNDING and mdp.comm.is_distributed:
        return converged(solution, _STALLED_ON_RANKS)
    return converged(solution, answer.failure)
