"""Quantities that a rule can mention, each with its text and a way to compute it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.model.states import States, VariableStates

Kind = Literal["whole", "real", "truth", "label", "place"]
"""A place is an index into an array, such as that of the longest queue."""
_LONGEST_GRID_FOR_REPEATS = 100


@dataclass(frozen=True)
class Term:
    """An expression in the state and the time. Two with the same text are equal.

    Attributes:
        text: As it stands under `[policies]`.
        compute: Gives a number for each point: 0 or 1 for a truth, and an index for a label.
        kind: What its values are.
        complexity: How much more there is to read than in a plain variable.
        labels: For the kind `label`, each one as an expression writes it.
        is_compound: Whether it needs brackets as an operand.
        uses_time: Whether it reads the time.
        sides: For a difference of two terms, the text of each.
        ends: Its least and greatest value, if those are known.
    """

    text: str
    compute: Callable[[Points], Array] = field(compare=False, repr=False)
    kind: Kind = field(default="whole", compare=False)
    complexity: float = field(default=0.0, compare=False)
    labels: Sequence[str] = field(default=(), compare=False, repr=False)
    is_compound: bool = field(default=False, compare=False)
    uses_time: bool = field(default=False, compare=False)
    sides: tuple[str, str] | None = field(default=None, compare=False)
    ends: tuple[float, float] = field(default=(-np.inf, np.inf), compare=False)

    @property
    def is_amount(self) -> bool:
        """Whether it makes sense to add it up."""
        return self.kind in ("whole", "real")

    @property
    def operand(self) -> str:
        """The text, in brackets if it needs them."""
        return f"({self.text})" if self.is_compound else self.text


class Points:
    """Some states, each at a time. `points[term]` has the term's value at each of them."""

    def __init__(
        self,
        all_states: States,
        states: Array,
        times: Array | int = 0,
        source: tuple[Points, Array | slice] | None = None,
    ) -> None:
        """`source` has points among which these states are, whose terms can be used again."""
        self._source = source
        self.all_states = all_states
        self.states = states
        self.times = np.broadcast_to(times, len(states))
        self._known: dict[Term, Array] = {}

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, term: Term) -> Array:
        if not len(self):
            return np.zeros(0)
        if term not in self._known:
            if self._source is not None and not term.uses_time:
                values = self._source[0][term][self._source[1]]
            else:
                values = np.asarray(term.compute(self), float)
            self._known[term] = np.broadcast_to(values, len(self))
        return self._known[term]

    def select(self, rows: Array) -> Points:
        """Only some of the points."""
        return Points(self.all_states, self.states[rows], self.times[rows], (self, rows))

    def at_time(self, time: int) -> Points:
        """The same states, all at this time."""
        return Points(self.all_states, self.states, time, (self, slice(None)))

    @cached_property
    def keys(self) -> Array:
        """The key of each state, in a model with variables."""
        assert isinstance(self.all_states, VariableStates)
        return np.asarray(self.all_states.keys[self.states])

    @cached_property
    def indices(self) -> dict[str, Array]:
        """Each variable's indices in its domain, in a model with variables."""
        assert isinstance(self.all_states, VariableStates)
        return self.all_states.space.decode(self.keys)


Parts = tuple[tuple[float, Term], ...]
"""The coefficient and the term of each part of a sum."""


def number_text(number: float) -> str:
    """A number with all of its digits, and no point if it is whole."""
    number = float(number)
    return str(int(number)) if number.is_integer() and abs(number) < 1e15 else repr(number)


def kind_of_numbers(numbers: Sequence[float] | Array) -> Kind:
    """Whether these are all whole numbers."""
    return "whole" if np.array_equal(numbers, np.rint(numbers)) else "real"


def constant(number: float) -> Term:
    """The term that is this number everywhere."""
    return Term(number_text(number), lambda _: np.array(number), kind_of_numbers([number]))


def combination(parts: Parts, offset: float = 0.0) -> Term:
    """A sum such as `40 - stock`. What is added comes before what is subtracted."""
    items: list[tuple[float, Term | None]] = [*parts]
    if offset or not parts:
        items.append((offset, None))
    items.sort(key=lambda item: item[0] < 0)
    if len(items) == 1 and items[0][0] == 1 and parts:
        return parts[0][1]

    def compute(points: Points) -> Array:
        # The order is that of the text, so that both are rounded alike.
        return np.asarray(
            sum(size if term is None else size * points[term] for size, term in items)
        )

    text = " ".join(_signed(size, term) for size, term in items)
    text = text[2:] if text.startswith("+") else "-" + text[2:]
    is_whole = kind_of_numbers([size for size, _ in items]) == "whole"
    is_whole &= all(term.kind != "real" for _, term in parts)
    complexity = sum(term.complexity + 1.5 * (abs(size) != 1) for size, term in parts)
    complexity += max(len(parts) - 1, 0)
    kind: Kind = "whole" if is_whole else "real"
    uses_time = any(term.uses_time for _, term in parts)
    is_difference = [size for size, _ in items] == [1, -1] and not offset
    first, _, second = text.partition(" - ")
    sides = (first, second) if is_difference and "(" not in text else None
    return Term(text, compute, kind, complexity, (), bool(parts), uses_time, sides)


def _signed(size: float, term: Term | None) -> str:
    sign, magnitude = "-" if size < 0 else "+", number_text(abs(size))
    if term is None:
        return f"{sign} {magnitude}"
    return f"{sign} {term.operand}" if abs(size) == 1 else f"{sign} {magnitude} * {term.operand}"


def clipped(term: Term, low: Term | None, high: Term | None) -> Term:
    """The term, kept within whichever bounds are given."""
    bounds = [bound for bound in (low, high) if bound is not None]
    if not bounds:
        return term

    def compute(points: Points) -> Array:
        values = points[term] if low is None else np.maximum(points[term], points[low])
        return values if high is None else np.minimum(values, points[high])

    name = "clip" if len(bounds) == 2 else "max" if high is None else "min"
    text = f"{name}({', '.join(each.text for each in [term, *bounds])})"
    is_real = any(each.kind == "real" for each in [term, *bounds])
    uses_time = any(each.uses_time for each in [term, *bounds])
    return Term(text, compute, "real" if is_real else "whole", term.complexity, uses_time=uses_time)


def to_multiple(term: Term, step: float) -> Term:
    """The term, rounded to a multiple of a step: up if both are whole, as batches are."""
    if step.is_integer() and term.kind != "real":
        return term if step == 1 else in_batches(term, int(step), int(step))

    def compute(points: Points) -> Array:
        return np.asarray(step * np.rint(points[term] / step))

    size = number_text(step)
    text = f"round({term.text})" if step == 1 else f"{size} * round({term.operand} / {size})"
    kind = kind_of_numbers([step])
    return Term(text, compute, kind, term.complexity, (), step != 1, term.uses_time)


def in_batches(term: Term, size: int, factor: int = 1) -> Term:
    """The number of batches of this size that cover the term, times a factor."""

    def compute(points: Points) -> Array:
        return np.asarray(factor * np.ceil(points[term] / size))

    text = f"{'' if factor == 1 else f'{factor} * '}ceil({term.operand} / {size})"
    return Term(text, compute, "whole", term.complexity + 0.5, (), factor != 1, term.uses_time)


def down_to_grid(term: Term, grid: Array, grid_text: str, locals_: tuple[str, str]) -> Term:
    """The largest of some sorted values that the term reaches, or else the least of them.

    `locals_` are two names that the spec does not use.
    """

    def compute(points: Points) -> Array:
        return np.asarray(grid[np.maximum(np.searchsorted(grid, points[term], "right") - 1, 0)])

    point, bound = locals_
    reached = f"{point} for {point} in {grid_text} if {point} <= {term.text}"
    if len(grid) > _LONGEST_GRID_FOR_REPEATS:  # The term is then computed only once.
        reached = (
            f"{point} for {bound} in [{term.text}] for {point} in {grid_text} if {point} <= {bound}"
        )
    text = f"max(({reached}), default={number_text(grid[0])})"
    return Term(text, compute, kind_of_numbers(grid), term.complexity + 1, uses_time=term.uses_time)
