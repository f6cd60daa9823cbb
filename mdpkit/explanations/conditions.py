"""The tests that a rule makes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.explanations.terms import Points, Term, number_text

_LENGTH_OF_MEMBER = 0.25
"""Each further member of a set counts as this much of a test."""


@dataclass(frozen=True)
class Threshold:
    """The test `term <= limit`, or its opposite."""

    term: Term
    limit: float
    is_negated: bool = False

    length = 1.0

    def holds(self, points: Points) -> Array:
        return np.asarray((points[self.term] <= self.limit) != self.is_negated)

    @property
    def complexity(self) -> float:
        return self.term.complexity

    @property
    def comparison(self) -> tuple[str, float]:
        """The operator and the number. For whole numbers, both directions include that number."""
        if self.term.kind == "real":
            return ">" if self.is_negated else "<=", self.limit
        number = self.limit + self.is_negated
        if number == self.term.ends[self.is_negated]:
            return "==", number
        return ">=" if self.is_negated else "<=", number

    @property
    def between_sides(self) -> tuple[str, str, str] | None:
        """For a test such as `a - b <= -1`, the parts of `a < b`."""
        sides = self.term.sides
        if sides is None or self.term.kind != "whole" or self.limit not in (-1, 0):
            return None
        operators = ("<=", ">") if self.limit == 0 else ("<", ">=")
        return sides[0], operators[self.is_negated], sides[1]

    @property
    def text(self) -> str:
        term = self.term
        if term.kind == "truth":
            return term.text if self.is_negated else f"not {term.operand}"
        if self.between_sides is not None:
            return " ".join(self.between_sides)
        operator, number = self.comparison
        return f"{term.text} {operator} {number_text(number)}"


@dataclass(frozen=True)
class Membership:
    """The test that a term has one of some values, or its opposite. A label goes by its index."""

    term: Term
    members: frozenset[int]
    is_negated: bool = False

    def holds(self, points: Points) -> Array:
        return np.asarray(np.isin(points[self.term], list(self.members)) != self.is_negated)

    @property
    def length(self) -> float:
        return 1 + _LENGTH_OF_MEMBER * (len(self.members) - 1)

    @property
    def complexity(self) -> float:
        """Where a threshold does as well, it is the likelier reason."""
        return self.term.complexity + self.length - 1 + 0.25 * (self.term.kind != "label")

    @cached_property
    def written(self) -> list[str]:
        """Each member as an expression writes it."""
        labels = self.term.labels
        return [labels[member] if labels else str(member) for member in sorted(self.members)]

    @property
    def text(self) -> str:
        if len(self.members) == 1:
            return f"{self.term.text} {'!=' if self.is_negated else '=='} {self.written[0]}"
        operator = "not in" if self.is_negated else "in"
        return f"{self.term.text} {operator} [{', '.join(self.written)}]"


Condition = Threshold | Membership


def opposite(test: Condition) -> Condition:
    """The test that holds where this one fails."""
    return replace(test, is_negated=not test.is_negated)


def as_equality(low: Condition, high: Condition) -> Membership | None:
    """For `x >= 3` and `x <= 3`, the one test `x == 3`. For any other two, None."""
    if not (isinstance(low, Threshold) and isinstance(high, Threshold)):
        return None
    is_between = low.term == high.term and low.is_negated and not high.is_negated
    if is_between and low.term.kind == "whole" and low.limit + 1 == high.limit:
        return Membership(low.term, frozenset([int(high.limit)]))
    return None
