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


def policy_of(rule: Rule, mdp: MDP) -> Policy:
    """The rule's choices in every state that has a choice, at every time.

    Raises:
        Unavailable: If it takes an action where that is not available.
    """
    places: list[tuple[int, Array]] = []

    points = Points(mdp.states, np.flatnonzero(np.diff(mdp.state_offsets) > 1))

    def make(model: MDP, time: int) -> Policy:
        pairs, states = model.state_offsets[:-1].copy(), points.states
        found = model.pairs_of(states, rule.actions(points.at_time(time)))
        if len(missing := np.flatnonzero(found < 0)):
            lacking = states[missing]
            found[missing] = pairs[lacking]
            if (has_choice := np.diff(model.state_offsets)[lacking] > 1).any():
                places.append((time, lacking[has_choice]))
        pairs[states] = found
        return Policy.from_pairs(model, pairs)

    sets = action_sets(mdp)
    if rule.uses_time or sets is not None:
        policy = scheduled(mdp, make, None if rule.uses_time else sets)
    else:
        policy = make(mdp, 0)
    if places:
        raise Unavailable(places)
    return policy


def tried(
    rule: Rule,
    written: Rule,
    policy: Policy,
    optimum: Solution,
    evaluate: Callable[[Policy], Solution],
) -> Trial:
    """Evaluate the rule's policy, and set its value at the start against the optimum."""
    try:
        solution = evaluate(policy)
    except (SpecError, ConvergenceError):
        return Trial(rule, written, policy, None, math.inf)
    mdp = optimum.mdp
    best, own = optimum.mean_over(mdp.start), solution.mean_over(mdp.start)
    assert best is not None
    if own is None:
        return Trial(rule, written, policy, None, math.inf)
    if not (math.isfinite(best) and math.isfinite(own)):
        return Trial(rule, written, policy, solution, 0.0 if own == best else math.inf)
    shortfall, error = mdp.sign * (best - own), start_error(optimum) + start_error(solution)
    if abs(best) <= start_error(optimum):  # No share of nothing is small.
        return Trial(rule, written, policy, solution, 0.0 if shortfall <= error else math.inf)
    loss = shortfall / abs(best) if shortfall > error else 0.0
    return Trial(rule, written, policy, solution, loss)


def start_error(solution: Solution) -> float:
    """A bound on the error of the value at the start, with the rounding of that mean."""
    start = solution.mdp.start
    possible = np.flatnonzero(start)
    values = np.nan_to_num(solution.values[possible], posinf=0.0, neginf=0.0)
    rounding = error_of(len(possible), float(start[possible] @ np.abs(values)))
    return float(start[possible] @ solution.errors[possible]) + rounding
