"""Trying a rule on the whole model: where it is not available, or else exactly what it loses."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import SpecError
from mdpkit.explanations.prices import priced
from mdpkit.explanations.rules import Rule
from mdpkit.explanations.terms import Points
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.schedules import scheduled
from mdpkit.model.time_varying import action_sets
from mdpkit.solvers.rounding import error_of
from mdpkit.solvers.solution import ConvergenceError, Solution


@dataclass(frozen=True, eq=False)
class Trial:
    """A rule with its exact loss. Without a `solution` its value has no limit, or no proof."""

    rule: Rule
    written: Rule
    """The same policy, as it is shown. The search goes on from `rule`, which has all its bounds."""
    policy: Policy
    has_exceptions: bool
    solution: Solution | None
    loss: float
    """As a share of the optimum's size. A shortfall within the proven errors counts as none."""

    @property
    def rank(self) -> tuple[float, float, float]:
        """Of two rules that are both good enough, the one with the lower rank is chosen."""
        rule = self.written
        return rule.length, priced(self.loss, rule.complexity, 0.0), rule.complexity


class Unavailable(Exception):
    """A rule chooses an action that is not available. `places` has each time, with its states."""

    def __init__(self, places: list[tuple[int, Array]]) -> None:
        self.places = places


def policy_of(rule: Rule, mdp: MDP) -> tuple[Policy, bool]:
    """The rule's choices in every state and at every time, and whether it has exceptions.

    An exception is where it names another action than the only one that there is.

    Raises:
        Unavailable: If it takes an action that is not available, where there is a choice.
    """
    points = Points(mdp.states, np.flatnonzero(~mdp.terminal))
    places: list[tuple[int, Array]] = []
    exceptions: list[bool] = []
    latest: list[tuple[Array, Array, Array]] = []

    def make(model: MDP, time: int) -> Policy:
        actions, offsets = rule.actions(points.at_time(time)), model.state_offsets
        changed, pairs = np.arange(len(points)), offsets[:-1].copy()
        if latest and latest[0][0] is offsets:  # From one time to the next, few actions change.
            _, before, pairs = latest[0]
            changed = np.flatnonzero(actions != before)
        states = points.states[changed]
        found = model.pairs_of(states, actions[changed])
        pairs[states] = np.where(found < 0, offsets[states], found)
        latest[:] = [(offsets, actions, pairs)]
        lacking = states[found < 0]
        has_choice = offsets[lacking + 1] - offsets[lacking] > 1
        exceptions.append(not has_choice.all())
        if has_choice.any():
            places.append((time, lacking[has_choice]))
        return Policy.from_pairs(model, pairs)

    sets = action_sets(mdp)
    if rule.uses_time or sets is not None:
        policy = scheduled(mdp, make, None if rule.uses_time else sets)
    else:
        policy = make(mdp, 0)
    if places:
        raise Unavailable(places)
    return policy, any(exceptions)


def tried(
    rule: Rule, written: Rule, optimum: Solution, evaluate: Callable[[Policy], Solution]
) -> Trial:
    """Evaluate the rule as it is `written`. Raises `Unavailable` as `policy_of` does."""
    policy, has_exceptions = policy_of(written, optimum.mdp)
    try:
        solution = evaluate(policy)
    except (SpecError, ConvergenceError):
        solution = None
    if solution is None or solution.mean_over(optimum.mdp.start) is None:
        return Trial(rule, written, policy, has_exceptions, None, math.inf)
    return Trial(rule, written, policy, has_exceptions, solution, _loss(solution, optimum))


def _loss(solution: Solution, optimum: Solution) -> float:
    """An infinite optimum must be matched. The share is that of the starts with a finite one."""
    mdp, start = optimum.mdp, finite_start(optimum)
    is_infinite = (mdp.start > 0) & (start == 0)
    if (solution.values[is_infinite] != optimum.values[is_infinite]).any():
        return math.inf
    if not start.any():
        return 0.0
    best, own = optimum.mean_over(start), solution.mean_over(start)
    if best is None or own is None:
        return math.inf
    shortfall = mdp.sign * (best - own)
    if shortfall <= start_error(optimum) + start_error(solution):
        return 0.0
    # No share of nothing is small.
    return shortfall / abs(best) if abs(best) > start_error(optimum) else math.inf


def finite_start(optimum: Solution) -> Array:
    """The probability of starting in each state, or 0 where its optimal value is infinite."""
    return np.where(np.isfinite(optimum.values), optimum.mdp.start, 0.0)


def start_error(solution: Solution) -> float:
    """A bound on the error of the value at the start, with the rounding of that mean."""
    start = solution.mdp.start
    possible = np.flatnonzero(start)
    values = np.nan_to_num(solution.values[possible], posinf=0.0, neginf=0.0)
    rounding = error_of(len(possible), float(start[possible] @ np.abs(values)))
    return float(start[possible] @ solution.errors[possible]) + rounding
