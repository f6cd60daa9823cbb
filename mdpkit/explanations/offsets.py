"""Completing a linear formula with its offset, and the small changes by which it is tuned."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.explanations.families import Choice
from mdpkit.explanations.formulas import Linear
from mdpkit.explanations.terms import Points, Term, combination

_N_SHARES = 4


class Fitted(NamedTuple):
    """Some decisions, each with the value that the solution chooses there and with a weight."""

    points: Points
    targets: Array
    weights: Array


def with_offsets(formula: Linear, own: Fitted) -> Iterator[Linear]:
    """The formula with its best offset. If its slope is a small fraction, also in batches."""
    choice = formula.choice
    parts = tuple(
        (size, term)
        for size, term in formula.parts
        if abs(size) == 1 or abs(size) * np.ptp(own.points[term]) > choice.gap / 10
    )
    if not parts:
        return
    forms = [replace(formula, parts=parts)]
    slope, term = parts[0]
    if len(parts) == 1 and abs(slope) < 0.6 and term.kind == "whole" and choice.gap == 1:
        unit, size = ((math.copysign(1, slope), term),), round(1 / abs(slope))
        forms += [
            replace(formula, parts=unit, batch=batch) for batch in range(max(size - 1, 2), size + 2)
        ]
    for form in forms:
        gaps = form.batch * own.targets - own.points[combination(form.parts)]
        order = gaps.argsort()
        sums = own.weights[order].cumsum()
        median = float(gaps[order[sums.searchsorted(sums[-1] / 2)]])
        # Rounding up to a whole batch adds half of one on average.
        added = (form.batch * choice.gap - 1) / 2 if _is_whole(form) else 0.0
        yield _with_offset(form, median - added)


def shares_of(bound: Term, choice: Choice, own: Fitted) -> Iterator[Linear]:
    """The shares of a bound that the solution chooses most, for a grid that moves with it."""
    ends = own.points[bound]
    shares, codes = np.unique(
        np.round(own.targets / np.where(ends, ends, 1), 9), return_inverse=True
    )
    for share in shares[np.argsort(-np.bincount(codes, own.weights))[:_N_SHARES]].tolist():
        if share:
            yield Linear(choice, ((share, bound),), 0.0, None, None)


def shifted(formula: Linear, points: Points, weights: Array) -> Iterator[Linear]:
    """The formula moved up or down, or tilted about the middle of these decisions."""
    for steps in (1, -1, 3, -3):
        yield _with_offset(formula, formula.offset + steps * _unit(formula))
    for position, (size, term) in enumerate(formula.parts):
        for factor in (0.9, 1.1) if abs(size) != 1 else ():
            tilted, middle = (
                float(f"{size * factor:.2g}"),
                np.average(points[term], weights=weights),
            )
            parts = (*formula.parts[:position], (tilted, term), *formula.parts[position + 1 :])
            yield _with_offset(
                replace(formula, parts=parts), formula.offset + (size - tilted) * middle
            )


def _is_whole(formula: Linear) -> bool:
    are_whole = all(size.is_integer() and term.kind != "real" for size, term in formula.parts)
    return are_whole and all(float(value).is_integer() for value in formula.choice.values[:2])


def _unit(formula: Linear) -> float:
    """The least change of the offset that is worth trying."""
    return 1.0 if _is_whole(formula) else formula.choice.gap / 4


def _with_offset(formula: Linear, offset: float) -> Linear:
    """The offset goes without the digits that could hardly change the choice."""
    return replace(
        formula, offset=round(float(offset), -math.floor(math.log10(_unit(formula)))) + 0.0
    )
