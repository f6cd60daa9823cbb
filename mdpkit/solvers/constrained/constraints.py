"""The best policy from the start among those that meet the constraints, proved from both sides."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from mdpkit.base.arrays import Array, freeze
from mdpkit.base.errors import ROOT, SpecError, input_error
from mdpkit.base.text import listing
from mdpkit.model.graphs.end_components import end_components_of
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.constrained.columns import Column, Columns
from mdpkit.solvers.constrained.joining import joining_policies
from mdpkit.solvers.constrained.master import Goal, Master, Mixture
from mdpkit.solvers.constrained.randomising import policies_of, simplified
from mdpkit.solvers.constrained.search import Infeasible, Search, Unbounded
from mdpkit.solvers.constrained.weighted import (
    METHOD,
    Undecided,
    WeightedSolver,
    weighted_amounts,
)
from mdpkit.solvers.criteria.measures.one_by_one import expectation_by_solve, mean_over
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.of_models import solving
from mdpkit.solvers.options import ROUNDING
from mdpkit.solvers.solution import ConvergenceError, Iteration, Solution, converged

_BEYOND_ROUNDING = 1e-6
_NOT_STATIONARY = (
    "no stationary policy was found that earns the optimum. A mixture of policies earns {:.9g}, "
    "but must remember which of them it drew"
)


def solve_constrained(
    mdp: MDP,
    solve: Callable[..., Solution],
    evaluate: Callable[..., Solution],
    tolerance: float,
    monitor: Monitor,
    guess: Array | None = None,
) -> Solution:
    """Search for the best mixture, make one policy of it, and prove that policy.

    `solve` and `evaluate` are the ordinary ones, with the user's method and threads.
    """
    solver, columns = WeightedSolver(mdp, solve, monitor, guess), Columns(mdp)
    search = Search(_goal_of(mdp), solver, columns, tolerance)
    failure = None
    try:
        mixture: Mixture | None = search.run(solver.count)
    except Infeasible as proof:
        raise _infeasible(proof.constraints, search, solver, columns) from None
    except Unbounded as proof:
        raise _unbounded(proof.sign, search, solver, columns) from None
    except Undecided as reason:
        mixture, failure = search.mixture, str(reason)

    if mixture is None or not math.isfinite(mixture.value):
        some = Policy.uniform(mdp) if search.latest is None else Policy(mdp, search.latest)
        policies = iter([some])
        prices = np.zeros(len(search.penalties))
    else:
        assert search.latest is not None
        prices = mixture.prices
        if not failure:
            mixture = _tidied(mixture, search, columns, monitor)
        policies = policies_of(mixture, columns, search.latest)
        if mdp.is_average and solver.latest is not None:
            policies = chain(policies, joining_policies(solver.latest, search, columns))
    attempts = []
    for policy in policies:
        attempts.append(_proved(policy, search, prices, evaluate))
        if failure or attempts[-1][0].converged:
            break
    solution, fault = min(attempts, key=lambda each: (bool(each[1]), each[0].error_bound))
    history = tuple(
        Iteration(
            mdp.sign * each.values + 0.0, Policy.from_pairs(mdp, each.policy_rows), each.error_bound
        )
        for each in monitor.record.history
    )
    solution = replace(solution, iterations=monitor.record.iterations, history=history)
    if not fault:
        return solution
    is_far = solution.error_bound > _BEYOND_ROUNDING * max(1.0, abs(solution.initial_value or 0.0))
    may_need_memory = mdp.discount == 1 and mdp.horizon is None and is_far
    may_need_memory = may_need_memory and not failure and end_components_of(mdp).count > 0
    if may_need_memory and mixture and len(mixture.columns) > 1:
        failure = _NOT_STATIONARY.format(mdp.sign * mixture.value + 0.0)
    reasons = failure or fault
    if failure and fault != ROUNDING:
        reasons += f"; {fault}"
    return converged(solution, reasons)


def _goal_of(mdp: MDP) -> Goal:
    names, constraints = mdp.question.measures, mdp.question.constraints
    uses = [[0.0, *(each.weights.get(name, 0.0) for name in names)] for each in constraints]
    bounds = np.array([each.bound for each in constraints], float)
    return Goal(np.eye(1 + len(names))[0], np.array(uses), bounds)


def _tidied(mixture: Mixture, search: Search, columns: Columns, monitor: Monitor) -> Mixture:
    """The mixture for the exact bounds, simplified for as long as that loses almost nothing."""
    # The search had a margin beyond each bound, which the exact bounds give up at its price.
    least = (
        mixture.value - search.allowed_gap(mixture.value) - float(mixture.prices @ search.margins)
    )

    def remix(candidates: list[Column]) -> Mixture | None:
        if not all(search.goal.is_finite(column.totals) for column in candidates):
            return None
        best = Master(search.goal, candidates).best(search.penalties)
        if best is None or best.value < least or (best.excess > 2 * search.margins).any():
            return None
        return best

    mixture = remix(mixture.columns) or mixture
    return mixture if monitor.out_of_time() else simplified(mixture, columns, remix)


def _proved(
    policy: Policy, search: Search, prices: Array, evaluate: Callable[..., Solution]
) -> tuple[Solution, str | None]:
    """The policy's solution, and what keeps it from counting as optimal, if anything."""
    mdp, goal, tolerance = policy.mdp, search.goal, search.tolerance
    fault = None
    try:
        own = evaluate(mdp, policy, tolerance=tolerance / 4)
    except ConvergenceError as missed:
        own = missed.result
    with solving(mdp.at_time(0)) as operator:
        used, use_errors = np.transpose(
            [
                expectation_by_solve(
                    policy, operator, mdp.criterion, partial(weighted_amounts, row), tolerance / 4
                )
                for row in goal.uses
            ]
        )
    value, error = mean_over(mdp.start, mdp.sign * own.values, own.errors)
    with np.errstate(invalid="ignore"):
        excess = np.nan_to_num(np.maximum(used - goal.bounds, 0.0), nan=np.inf, posinf=np.inf)
        # A policy that exceeds a bound may be above the optimum, by the excess at its price.
        gap = max(search.upper - value, float(prices[prices > 0] @ excess[prices > 0])) + error
    gap = gap if math.isfinite(gap) else math.inf
    names = [each.name for each in mdp.question.constraints]
    is_met = used + use_errors - goal.bounds <= tolerance * np.maximum(1.0, search.sizes)
    is_shown = own.errors <= tolerance * max(
        1.0, np.abs(own.values[np.isfinite(own.values)]).max(initial=0)
    )
    if not is_met.all():
        broken = listing(name for name, holds in zip(names, is_met, strict=True) if not holds)
        fault, gap = f"this policy is not shown to meet {broken}", math.inf
    elif not (gap < math.inf and gap <= tolerance * max(1.0, abs(value)) and is_shown.all()):
        fault = ROUNDING
    solution = replace(
        own,
        errors=freeze(np.where(mdp.start > 0, np.maximum(own.errors, gap), own.errors)),
        method=METHOD,
        tolerance=tolerance,
        converged=not fault,
        relaxed=not fault
        and bool((own.errors > tolerance * np.maximum(1, np.abs(own.values))).any()),
        is_optimal=True,
        prices=dict(zip(names, (prices + 0.0).tolist(), strict=True)),
    )
    return solution, fault


def _infeasible(
    blamed: list[int], search: Search, solver: WeightedSolver, columns: Columns
) -> SpecError:
    """Name constraints that conflict, and for each, the best that meeting the others allows."""
    goal, constraints = search.goal, solver.mdp.question.constraints
    findings = []
    for index in blamed:
        others = [other for other in blamed if other != index]
        rest = Goal(-goal.uses[index], goal.uses[others], goal.bounds[others])
        try:
            least = -Search(rest, solver, columns, search.tolerance).run(lambda *_: None).value
        except Infeasible as proof:
            fewer = [others[each] for each in proof.constraints]
            return _infeasible(fewer, search, solver, columns)
        except (Undecided, Unbounded):
            continue
        given = listing(constraints[other].name for other in others)
        best = _best_text(solver.mdp, index, least)
        findings.append(
            f"While meeting {given}, {best}." if others else f"{best[0].upper()}{best[1:]}."
        )
    names = listing((constraints[index].name for index in blamed), len(blamed))
    if len(blamed) > 1:
        message, remedy = f"no policy meets the constraints {names} together", "Loosen one of them."
    else:
        message, remedy = f"no policy meets the constraint {names}", "Loosen it."
    site = ROOT / "constraints" / constraints[blamed[0]].name
    return input_error(message, site, remedy, " ".join(findings))


def _best_text(mdp: MDP, index: int, least: float) -> str:
    """Say how near a constraint can come to its bound, with the sign that reads best."""
    constraint = mdp.question.constraints[index]
    weights = {name: weight for name, weight in constraint.weights.items() if weight}
    sign = -1.0 if all(weight < 0 for weight in weights.values()) else 1.0
    terms = [
        f"{'-' if sign * weight < 0 else '+'} "
        + f"{abs(weight):.9g} * ".removeprefix("1 * ")
        + name
        for name, weight in sorted(weights.items(), key=lambda item: sign * item[1] < 0)
    ]
    side, limit = ("least", "at most") if sign > 0 else ("most", "at least")
    written = " ".join(terms).removeprefix("+ ") or "0"
    needed = f"{constraint.name} needs {limit} {sign * constraint.bound + 0.0:.9g}"
    return f"the {side} that {written} can be is {sign * least + 0.0:.9g}, and {needed}"


def _unbounded(sign: float, search: Search, solver: WeightedSolver, columns: Columns) -> SpecError:
    """Say that the total is infinite, unless the constraints cannot be met in the first place."""
    mdp, aimless = solver.mdp, search.goal._replace(objective=0 * search.goal.objective)
    try:
        with suppress(Undecided, Unbounded):
            Search(aimless, solver, columns, search.tolerance).run(lambda *_: None)
    except Infeasible as proof:
        return _infeasible(proof.constraints, search, solver, columns)
    names = listing(each.name for each in mdp.question.constraints)
    if sign > 0:
        message = f"the total {mdp.objective} can be improved without limit, in spite of {names}"
    else:
        message = f"no policy meets {names} with a finite total {mdp.objective}"
    return input_error(message, remedy="Use a discount below 1, a horizon, or average.")
