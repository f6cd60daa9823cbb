"""What a case of a rule does: one fixed action, or an action whose choices are formulas."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.explanations.conditions import Condition, opposite
from mdpkit.explanations.families import Choice, Family
from mdpkit.explanations.prices import excess_of
from mdpkit.explanations.terms import Parts, Points, Term, clipped, combination, in_batches


@dataclass(frozen=True)
class Constant:
    """A choice that is always the value with this code."""

    choice: Choice
    code: int

    complexity = 0.0

    def codes(self, points: Points) -> Array:
        return np.full(len(points), self.code)

    @property
    def text(self) -> str:
        return self.choice.written[self.code]


@dataclass(frozen=True)
class Linear:
    """A choice that is linear in some terms, such as `40 - stock`, but kept to its range."""

    choice: Choice
    parts: Parts
    offset: float
    low: Term | None
    high: Term | None
    batch: int = 1
    """If this is above 1, the choice is the number of such batches that cover the sum."""

    @cached_property
    def term(self) -> Term:
        assert self.choice.snap is not None
        total = combination(self.parts, self.offset)
        amount = total if self.batch == 1 else in_batches(total, self.batch)
        return clipped(self.choice.snap(amount), self.low, self.high)

    def codes(self, points: Points) -> Array:
        found = self.choice.codes_of(np.asarray(self.term.compute(points), float))
        return np.broadcast_to(found, len(points))

    @property
    def complexity(self) -> float:
        return 0.5 + self.term.complexity

    @property
    def text(self) -> str:
        return self.term.text


@dataclass(frozen=True)
class Switch:
    """A choice between two values by a test, which lets several choices each have their limit."""

    choice: Choice
    test: Condition
    if_true: int
    if_false: int

    def codes(self, points: Points) -> Array:
        return np.where(self.test.holds(points), self.if_true, self.if_false)

    @property
    def complexity(self) -> float:
        return 1 + self.test.complexity

    @property
    def text(self) -> str:
        first, second = self.choice.written[self.if_true], self.choice.written[self.if_false]
        if {first, second} == {"true", "false"}:
            return (self.test if first == "true" else opposite(self.test)).text
        return f"{first} if {self.test.text} else {second}"


Formula = Constant | Linear | Switch


@dataclass(frozen=True)
class Fixed:
    """The model's action with this index."""

    index: int
    text: str = field(compare=False)

    complexity = 0.0
    excess = 0.0
    n_tests = 0
    terms = ()

    def actions(self, points: Points) -> Array:
        return np.full(len(points), self.index)


@dataclass(frozen=True)
class Computed:
    """An action with a formula for each of its choices."""

    family: Family
    formulas: tuple[Formula, ...]

    def actions(self, points: Points) -> Array:
        """The index of the action at each point, or -1 where the formulas give none."""
        return self.family.actions_with([formula.codes(points) for formula in self.formulas])

    @cached_property
    def complexity(self) -> float:
        return sum(formula.complexity for formula in self.formulas)

    @cached_property
    def excess(self) -> float:
        own = [each for each in self.formulas if not isinstance(each, Constant)]
        return sum(
            excess_of((each.test if isinstance(each, Switch) else each).complexity) for each in own
        )

    @property
    def terms(self) -> list[Term]:
        """What its formulas read."""
        varying = (each for each in self.formulas if not isinstance(each, Constant))
        return [each.term if isinstance(each, Linear) else each.test.term for each in varying]

    @property
    def n_tests(self) -> int:
        return sum(isinstance(formula, Switch) for formula in self.formulas)

    @property
    def text(self) -> str:
        arguments = ", ".join(formula.text for formula in self.formulas)
        return f"{self.family.name}({arguments})" if self.family.name else arguments

    def with_formula(self, position: int, formula: Formula) -> "Computed":
        """The same, but for one of the choices."""
        before, after = self.formulas[:position], self.formulas[position + 1 :]
        return Computed(self.family, (*before, formula, *after))


Action = Fixed | Computed
