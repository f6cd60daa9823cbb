"""A rule: a list of cases, of which the first that applies gives the action."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.explanations.conditions import Condition, opposite
from mdpkit.explanations.formulas import Action, Fixed
from mdpkit.explanations.prices import LENGTH_OF_EXCESS, excess_of
from mdpkit.explanations.terms import Points


@dataclass(frozen=True)
class Case:
    """An action, for where all of some tests hold."""

    tests: tuple[Condition, ...]
    action: Action

    @property
    def condition(self) -> str:
        """The tests as an expression. It is empty for the last case."""
        return " and ".join(test.text for test in self.tests)

    def without(self, position: int) -> Case:
        """The same with one test less."""
        return replace(self, tests=self.tests[:position] + self.tests[position + 1 :])

    def narrowed(self, test: Condition) -> Case:
        """The same with one test more."""
        return replace(self, tests=(*self.tests, test))


@dataclass(frozen=True)
class Rule:
    """A decision list. Its last case has no test, and every other has at least one."""

    cases: tuple[Case, ...]

    @property
    def text(self) -> str:
        """The rule as an expression for `[policies]`."""
        *first, last = self.cases
        earlier = [f"{case.action.text} if {case.condition} else " for case in first]
        return "".join(earlier) + last.action.text

    @cached_property
    def n_tests(self) -> int:
        return sum(len(case.tests) + case.action.n_tests for case in self.cases)

    @cached_property
    def length(self) -> float:
        """What "shortest" means: the number of cases and tests, and more for long formulas."""
        tests = sum(test.length - 1 for case in self.cases for test in case.tests) + self.n_tests
        return len(self.cases) + tests + LENGTH_OF_EXCESS * self.excess

    @cached_property
    def excess(self) -> float:
        of_tests = sum(
            excess_of(test.term.complexity) for case in self.cases for test in case.tests
        )
        return float(of_tests + sum(case.action.excess for case in self.cases))

    @cached_property
    def complexity(self) -> float:
        """How much there is to read beyond plain variables and fixed actions."""
        parts = (part for case in self.cases for part in (*case.tests, case.action))
        return sum(part.complexity for part in parts)

    @property
    def uses_time(self) -> bool:
        terms = [test.term for case in self.cases for test in case.tests]
        terms += [term for case in self.cases for term in case.action.terms]
        return any(term.uses_time for term in terms)

    def actions(self, points: Points) -> Array:
        """The index of the action at each point, or -1 where a formula gives none."""
        actions = np.empty(len(points), np.int32)
        is_open = np.ones(len(points), bool)
        for case in self.cases:
            applies = is_open.copy()
            for test in case.tests:
                applies &= test.holds(points)
            if isinstance(case.action, Fixed):
                np.copyto(actions, case.action.index, where=applies)
            elif len(rows := np.flatnonzero(applies)):
                actions[rows] = case.action.actions(points.select(rows))
            is_open &= ~applies
        return actions

    def replacing(self, position: int, *cases: Case) -> Rule:
        """The rule with these cases, or none, in place of one. What can never apply is cut off."""
        listed = (*self.cases[:position], *cases, *self.cases[position + 1 :])
        last = next((at for at, case in enumerate(listed) if not case.tests), len(listed) - 1)
        return Rule((*listed[:last], replace(listed[last], tests=())))

    def turned(self) -> Rule | None:
        """The same policy with the last two cases swapped, if a single test divides them."""
        if len(self.cases) < 2 or len(self.cases[-2].tests) != 1:
            return None
        *earlier, first, last = self.cases
        swapped = Case((opposite(first.tests[0]),), last.action), Case((), first.action)
        return Rule((*earlier, *swapped))
