"""The decisions on which a rule is fitted, and what a mistake at each of them costs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.explanations.conditions import Condition
from mdpkit.explanations.formulas import Action
from mdpkit.explanations.prices import priced
from mdpkit.explanations.regrets import Regrets
from mdpkit.explanations.rules import Case, Rule
from mdpkit.explanations.terms import Points

UNAVAILABLE = 1e12
"""The cost of an action that is not available, which is beyond that of all mistakes together."""
_WORST_MISTAKE = 1e6


class Weighted(NamedTuple):
    """Some decisions with a weight each. A decision's key is `time * n_states + state`."""

    keys: Array
    weights: Array


def drawn(by_time: Iterable[tuple[int, Array]], size: int, rng: np.random.Generator) -> Weighted:
    """At most `size` decisions, whose weights have the same expected sum as all, over any set.

    This is priority sampling (Duffield, Lund and Thorup, 2007). Heavy decisions keep their weights,
    and each light one that is drawn stands for several.
    """
    keys, weights, priorities = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
    threshold = 0.0
    for time, by_state in by_time:
        states = np.flatnonzero(by_state > 0)
        own = by_state[states] / (1 - rng.random(len(states)))
        states, own = states[own > threshold], own[own > threshold]
        keys = np.append(keys, time * len(by_state) + states)
        weights, priorities = np.append(weights, by_state[states]), np.append(priorities, own)
        if len(keys) > size:
            order = np.argpartition(-priorities, size)
            threshold, kept = float(priorities[order[size]]), order[:size]
            keys, weights, priorities = keys[kept], weights[kept], priorities[kept]
    return Weighted(keys, np.maximum(weights, threshold))


@dataclass(frozen=True, eq=False)
class Sample:
    """Decisions with costs, in units such that the costs of a rule add up to about its loss.

    Attributes:
        regrets: The decisions, and the regret of each action at each.
        weights: The visits to each decision, divided by the size of the optimum.
        blame: What any action but the solution's own costs besides. Tied actions have no regret,
            and yet a rule that takes the wrong ones may go round in circles for ever.
        allowed_loss: What a rule may lose.
    """

    regrets: Regrets
    weights: Array
    blame: Array
    allowed_loss: float
    _costs: dict[Action, Array] = field(default_factory=dict, init=False)
    _holds: dict[Condition, Array] = field(default_factory=dict, init=False)

    @property
    def points(self) -> Points:
        return self.regrets.points

    @property
    def negligible(self) -> float:
        """A loss that does not matter."""
        return max(1e-6 * self.allowed_loss, 1e-13)

    @property
    def slight(self) -> float:
        """The cost of a mistake that is never met. A rule avoids it if that makes it no longer."""
        return self.negligible / len(self.points)

    def costs(self, action: Action) -> Array:
        """What this action costs at each decision."""
        if action not in self._costs:
            regrets, is_chosen = self.regrets.of(action)
            is_missing = np.isnan(regrets)
            costs = self.weights * np.minimum(regrets, np.finfo(np.float32).max)
            costs = np.minimum(costs, _WORST_MISTAKE) + self.slight * (regrets > 0)
            costs += self.blame * ~is_chosen
            # A rule is not consulted where there is only one action.
            costs[is_missing] = np.where(
                self.regrets.is_forced[is_missing], self.slight, UNAVAILABLE
            )
            self._costs[action] = costs
        return self._costs[action]

    def score(self, cost: float, part: Rule | Action) -> float:
        """A cost with the price of reading the rule or the action that has it."""
        return priced(cost + self.slight, part.complexity, part.excess, self.allowed_loss)

    def applies(self, case: Case) -> Array:
        """Whether all of a case's tests hold, at each decision."""
        applies = np.ones(len(self.points), bool)
        for test in case.tests:
            if test not in self._holds:
                self._holds[test] = test.holds(self.points)
            applies &= self._holds[test]
        return applies

    def reaches(self, rule: Rule, position: int) -> Array:
        """Whether each decision is left to this case or a later one."""
        is_open = np.ones(len(self.points), bool)
        for case in rule.cases[:position]:
            is_open &= ~self.applies(case)
        return is_open

    def rows_of(self, rule: Rule, position: int) -> Array:
        """The decisions that this case makes."""
        return np.flatnonzero(self.reaches(rule, position) & self.applies(rule.cases[position]))

    def costs_from(self, rule: Rule, position: int = 0) -> Array:
        """What each decision would cost if the rule began at this case."""
        costs = self.costs(rule.cases[-1].action)
        for case in reversed(rule.cases[position:-1]):
            costs = np.where(self.applies(case), self.costs(case.action), costs)
        return costs

    def cost(self, rule: Rule) -> float:
        """The rule's loss, as far as this sample tells."""
        return float(self.costs_from(rule).sum())
