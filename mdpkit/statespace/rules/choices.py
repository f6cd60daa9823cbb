"""Which actions are available in each state, and their numbers and labels.

One action of a spec, such as `order` with `choose = { n = ... }`, stands for many actions of the
model: `order(0)`, `order(1)`, and so on. A choice's *code* is its index if its domain is a list,
and the number itself if that is a range.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from mdpkit.base.arrays import Array, distinct_rows
from mdpkit.base.limits import Limits
from mdpkit.expressions.arithmetic import calculate
from mdpkit.expressions.evaluate import evaluate, rows_where
from mdpkit.expressions.frame import Frame
from mdpkit.expressions.grids import evenly_spaced, stepped
from mdpkit.expressions.tree import Node
from mdpkit.expressions.values import (
    Value,
    as_floats,
    as_labelled,
    integers,
    item,
    numbers,
    require,
    take,
    take_array,
)
from mdpkit.model.domains import MATCH_TOLERANCE
from mdpkit.model.states import ChosenAction
from mdpkit.statespace.rules.chunks import Budget, repeat_rows
from mdpkit.statespace.rules.expansion import ActionKey
from mdpkit.statespace.rules.ir import Choice, Step

_SMALL_CODES = 2**14


def code_column(choice: Choice) -> str:
    """Return the name of the frame's column that holds a choice's code."""
    return f"#choice {choice.name}"


def label_of(step: Step, codes: Sequence[int]) -> str:
    """Return the label of an action whose choices have these codes, such as `order(3)`."""
    chosen = [
        choice.finder.items[code] if choice.finder else code
        for choice, code in zip(step.choices, codes, strict=True)
    ]
    return (
        ChosenAction.of(step.name, step.choice_shapes, chosen) if step.choice_shapes else step.name
    )


def guarded(guards: Sequence[Node], frame: Frame) -> Frame:
    """Return the rows that pass every guard. Each guard sees only the rows that are left."""
    for guard in guards:
        if frame.size:
            frame = frame.select(rows_where(guard, frame))
    return frame


def available_pairs(step: Step, states: Frame, budget: Budget) -> Iterator[Frame]:
    """Yield frames with a row for each state and each combination of choices that `when` allows.

    The rows are in order of state, and then of the choices' codes.
    """
    enabled = guarded(step.guards, states)
    if enabled.size and len(step.choices) > 1:
        _check_ahead(step, enabled.size, budget)
    for candidates in _combinations(step.choices, enabled, budget):
        available = guarded(step.choice_guards, candidates)
        # Those that are ruled out have no outcomes, but were work all the same.
        budget.spend(candidates.size - available.size, step.site)
        if available.size:
            yield available


def _check_ahead(step: Step, n_states: int, budget: Budget) -> None:
    """Refuse at once if the choices have too many combinations, and none depends on the state."""
    if any(bound.uses for choice in step.choices for bound in choice.bounds):
        return
    one_row = Frame(1, {})
    counts = [
        sum(len(rows) for rows, _, _ in _options(each, one_row, budget)) for each in step.choices
    ]
    budget.limits.check_transitions(
        budget.spent + n_states * math.prod(counts), step.site / "choose"
    )


def _combinations(choices: Sequence[Choice], frame: Frame, budget: Budget) -> Iterator[Frame]:
    """Yield frames that repeat each row for every combination of these choices."""
    if not frame.size:
        return
    if not choices:
        yield frame
        return
    choice = choices[0]
    for rows, values, codes in _options(choice, frame, budget):
        columns = {choice.name: values, code_column(choice): codes}
        yield from _combinations(choices[1:], frame.child(rows, columns), budget)


def _options(choice: Choice, frame: Frame, budget: Budget) -> Iterator[tuple[Array, Value, Array]]:
    """Yield the row, the value and the code of each option of one choice, a piece at a time."""
    if choice.values is not None:
        counts = np.array([len(choice.values)])
        for rows, codes in repeat_rows(counts, frame.size, budget, choice.site):
            yield rows, take(choice.values, codes), codes
        return
    if choice.spacing != "integer step":
        yield from _real_options(choice, frame, budget)
        return
    as_bound = partial(integers, what="without `points` or a real `step`, a bound")
    low, high, stride = (evaluate(bound, frame, as_bound) for bound in choice.bounds)
    with frame.blaming(choice.site), np.errstate(all="ignore"):
        require(stride >= 1, lambda row: f"step must be at least 1, not {item(stride, row)}")
        widths = numbers(calculate("-", high, low))
        counts = np.clip(widths // stride, -1, 2**62) + 1
    _check_counts(counts, choice, budget.limits)
    for rows, k in repeat_rows(counts, frame.size, budget, choice.site):
        codes = take_array(low, rows) + k * take_array(stride, rows)
        yield rows, codes, codes


def _real_options(
    choice: Choice, frame: Frame, budget: Budget
) -> Iterator[tuple[Array, Value, Array]]:
    """Do as `_options`, for a range of real numbers whose ends depend on the state."""
    low, high, spacing = (evaluate(bound, frame, as_floats) for bound in choice.bounds)
    has_points = choice.spacing == "points"
    with frame.blaming(choice.site), np.errstate(all="ignore"):
        counts = n_points(low, high, spacing) if has_points else n_steps(low, high, spacing)
    _check_counts(counts, choice, budget.limits)
    for rows, k in repeat_rows(counts, frame.size, budget, choice.site):
        first, last = take_array(low, rows), take_array(high, rows)
        if has_points:
            values = evenly_spaced(first, last, k, take_array(counts, rows))
        else:
            values = np.minimum(stepped(first, take_array(spacing, rows), k), last)
        yield rows, values, as_labelled(values)


def n_points(low: Array, high: Array, points: Array) -> Array:
    """Return the size of a range with `points`: one if its ends meet, and none if they cross."""
    counts = integers(points, "points")
    require(counts >= 1, lambda row: f"points must be at least 1, not {item(counts, row)}")
    ends_meet = np.abs(high - low) <= MATCH_TOLERANCE * np.maximum(np.abs(low), np.abs(high))
    require(ends_meet | (counts > 1), lambda _: "one point cannot include both ends of the range")
    return np.where(ends_meet, 1, np.where(high < low, 0, counts))


def n_steps(low: Array, high: Array, step: Array) -> Array:
    """Return how many values a range with a real `step` has. Rounding does not lose the last."""
    require(step > 0, lambda row: f"step must be above 0, not {item(step, row)}")
    gaps = np.clip((high - low) / step, -1, 2**62)
    counts: Array = np.floor(gaps + MATCH_TOLERANCE * np.maximum(1, gaps)).astype(np.int64) + 1
    return counts


def _check_counts(counts: Array, choice: Choice, limits: Limits) -> None:
    most = int(counts.max())
    if most > limits.max_states:
        raise limits.exceeded("max_states", f"a state has {most:,} actions", choice.site)


class ActionTable:
    """The distinct actions of the model that an expansion has met.

    Each gets an id when it is first met. Once all are known, `sorted` puts them in the model's
    order: that of the spec's actions, and then that of the choices' codes.
    """

    def __init__(self, steps: Sequence[Step], limits: Limits) -> None:
        self._steps = steps
        self._limits = limits
        # An action is the position of its step, and the code of each of its choices.
        self._ids: dict[ActionKey, int] = {}
        self._ids_by_code: dict[int, Array] = {}

    def ids_of(self, position: int, pairs: Frame) -> Array:
        """Return the id of each row's action, for a frame from `available_pairs` of one step."""
        step = self._steps[position]
        codes = [
            np.broadcast_to(numbers(pairs[code_column(choice)]), pairs.size)
            for choice in step.choices
        ]
        if len(codes) != 1 or codes[0].dtype.kind != "i":
            return self._looked_up(position, codes, pairs.size)
        # The ids of one choice's small codes are remembered in an array, which is much faster.
        [own] = codes
        if own.min() < 0 or own.max() >= _SMALL_CODES:
            return self._looked_up(position, codes, pairs.size)
        if position not in self._ids_by_code:
            self._ids_by_code[position] = np.full(_SMALL_CODES, -1, np.int32)
        known = self._ids_by_code[position]
        ids = known.take(own)
        if ids.min() < 0:
            new = own[ids < 0]
            known[new] = self._looked_up(position, [new], len(new))
            ids = known.take(own)
        return ids

    def _looked_up(self, position: int, codes: Sequence[Array], size: int) -> Array:
        step = self._steps[position]
        examples, groups = distinct_rows(codes, size)
        distinct_codes = [column[examples].tolist() for column in codes]
        combinations = zip(*distinct_codes, strict=True) if codes else [()]
        ids = [
            self._ids.setdefault((position, combination), len(self._ids))
            for combination in combinations
        ]
        if len(self._ids) > self._limits.max_actions:
            finding = f"the model has at least {len(self._ids):,} different actions"
            remedy = "Narrow the choices, or make them one after another, in states of their own."
            raise self._limits.exceeded("max_actions", finding, step.site / "choose", remedy)
        return np.array(ids, np.int32).take(groups)

    @property
    def keys(self) -> list[ActionKey]:
        """The actions that have been met, in the model's order."""
        return sorted(self._ids)

    def sorted(self, ids: Array) -> tuple[list[str], Array]:
        """Return all the labels in the model's order, and the index among them of each id."""
        ordered = self.keys
        labels = [label_of(self._steps[position], codes) for position, codes in ordered]
        ranks = np.argsort([self._ids[action] for action in ordered]).astype(np.int32)
        is_in_order = (ranks == np.arange(len(ranks))).all()
        return labels, ids if is_in_order else ranks[ids]

    @cached_property
    def positions(self) -> Array:
        """Once all are known, the position of each action's step, in the model's order."""
        return np.array([position for position, _ in self.keys], np.int32)

    @cached_property
    def _codes(self) -> list[list[Array]]:
        """For each step and each of its choices, the code in each of the step's actions."""
        by_step: list[list[tuple[int, ...]]] = [[] for _ in self._steps]
        for position, codes in self.keys:
            by_step[position].append(codes)
        return [[np.array(column) for column in zip(*rows, strict=True)] for rows in by_step]

    def choice_columns(self, position: int, actions: Array) -> dict[str, Value]:
        """Return the choices of some actions of one step, given in the model's order."""
        own = actions - np.searchsorted(self.positions, position)
        choices = zip(self._steps[position].choices, self._codes[position], strict=True)
        return {
            choice.name: codes[own] if choice.values is None else take(choice.values, codes[own])
            for choice, codes in choices
        }

    def never_available(self) -> list[str]:
        """Return the names of the spec's actions that were available in no state."""
        seen = {position for position, _ in self._ids}
        return [step.name for position, step in enumerate(self._steps) if position not in seen]
