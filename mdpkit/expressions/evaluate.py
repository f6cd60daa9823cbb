"""Evaluating a resolved tree on all the rows of a frame at once.

Conditions short-circuit row by row, as they would in Python. In `a / b if b else 0`, the division
sees only the rows where `b` is not 0.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import numpy as np

from mdpkit.base.arrays import Array, distinct_rows
from mdpkit.expressions import lookup
from mdpkit.expressions.arithmetic import as_numeric, calculate, negate
from mdpkit.expressions.combine import Piece, list_of, merge
from mdpkit.expressions.finder import Finder
from mdpkit.expressions.frame import Frame, RowError
from mdpkit.expressions.functions import FUNCTIONS
from mdpkit.expressions.strict import calculate_strictly
from mdpkit.expressions.tree import Node
from mdpkit.expressions.values import (
    Categorical,
    Categories,
    InvalidRows,
    Value,
    as_booleans,
    as_labelled,
    integers,
    item,
    numbers,
    quoted,
    require,
    take,
)
from mdpkit.model.states import action_label

T = TypeVar("T")

ChoiceKind = Finder | Literal["integer", "real"]
"""What an action's choice is made from: a list, or a range whose ends may depend on the state."""

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def evaluate(node: Node, frame: Frame, convert: Callable[[Value], T]) -> T:
    """Return the tree's value on each row of the frame.

    Args:
        node: A resolved tree.
        frame: The rows, with a column for each name in `node.uses`.
        convert: Turns the value into the form that the caller needs, as `as_floats` does.

    Raises:
        RowError: If an operation, or `convert`, fails on some rows.
    """
    with np.errstate(all="ignore"), frame.blaming(node.site):
        return convert(_value(node, frame))


def evaluate_constant(node: Node, convert: Callable[[Value], T]) -> T:
    """Do as `evaluate`, for a tree that reads no column. The result has one row."""
    return evaluate(node, Frame(1, {}), convert)


def as_is(value: Value) -> Value:
    """Leave a value in whatever form it has. This is the `convert` that converts nothing."""
    return value


def rows_where(node: Node, frame: Frame) -> Array:
    """Return the indices of the rows on which a condition holds."""
    holds = evaluate(node, frame, as_booleans)
    return np.flatnonzero(np.broadcast_to(holds, frame.size))


def _value(node: Node, frame: Frame) -> Value:
    """Evaluate one node by the rule for its kind, and blame any failure on it."""
    if node.kind == "constant":
        constant: Value = node.detail
        return constant
    if node.kind == "bound":
        return frame[node.detail]
    try:
        return _RULES[node.kind](node, frame)
    except InvalidRows as failure:
        raise RowError(frame, failure, node.site) from None


def _operands(node: Node, frame: Frame) -> list[Value]:
    return [_value(operand, frame) for operand in node.operands]


def _condition(node: Node, frame: Frame) -> Array:
    with frame.blaming(node.site):
        return as_booleans(_value(node, frame))


def _let(node: Node, frame: Frame) -> Value:
    body = node.operands[0]
    return frame.cached(body, node.uses, partial(_value, body))


def _failure(node: Node, frame: Frame) -> Value:
    raise InvalidRows(np.ones(1, bool), *node.detail)


def _sign(node: Node, frame: Frame) -> Value:
    operand = _value(node.operands[0], frame)
    return negate(operand) if node.detail == "-" else as_numeric(operand)


def _arithmetic(node: Node, frame: Frame) -> Value:
    apply = calculate_strictly if node.kind == "strict" else calculate
    result = _value(node.operands[0], frame)
    for symbol, operand in zip(node.detail, node.operands[1:], strict=True):
        result = apply(symbol, result, _value(operand, frame))
    return result


def _compare(symbol: str, left: Value, right: Value) -> Array:
    if symbol in _ORDERINGS:
        need = "text has no order: a number"
        ordered: Array = _ORDERINGS[symbol](numbers(left, need), numbers(right, need))
        return ordered
    found = lookup.equal(left, right) if symbol in ("==", "!=") else lookup.contains(right, left)
    return ~found if symbol in ("!=", "not in") else found


def _comparison(node: Node, frame: Frame) -> Value:
    """Evaluate a chain such as `a < b <= c`. Each link sees the rows that passed those before."""
    left = _value(node.operands[0], frame)
    right = _value(node.operands[1], frame)
    result = _compare(node.detail[0], left, right)
    if len(node.detail) == 1:
        return result
    result = np.broadcast_to(result, frame.size).copy()
    rows = np.flatnonzero(result)
    left = take(right, rows)
    for symbol, operand in zip(node.detail[1:], node.operands[2:], strict=True):
        if not len(rows):
            break
        undecided = frame.select(rows)
        right = _value(operand, undecided)
        with undecided.blaming(node.site):
            result[rows] = _compare(symbol, left, right)
        passed = np.flatnonzero(result[rows])
        rows = rows[passed]
        left = take(right, passed)
    return result


def _and_or(node: Node, frame: Frame) -> Value:
    """Evaluate each operand only on the rows that those before it leave undecided."""
    neutral = node.kind == "and"
    result = np.broadcast_to(_condition(node.operands[0], frame), frame.size).copy()
    for operand in node.operands[1:]:
        undecided = np.flatnonzero(result == neutral)
        if len(undecided):
            result[undecided] = _condition(operand, frame.select(undecided))
    return result


def _cases(node: Node, frame: Frame) -> Value:
    """Evaluate `a if c else b if d else ...`, each branch on the rows that take it."""
    branches = node.operands[::2]
    conditions = [*node.operands[1::2], None]
    pieces: list[Piece] = []
    remaining = np.arange(frame.size)
    for branch, condition in zip(branches, conditions, strict=True):
        taken = remaining
        if condition is not None:
            holds = _condition(condition, frame.select(remaining))
            holds = np.broadcast_to(holds, len(remaining))
            taken = remaining[holds]
            remaining = remaining[~holds]
        if len(taken):
            pieces.append((taken, _value(branch, frame.select(taken))))
        if not len(remaining):
            break
    if len(pieces) == 1:
        _, value = pieces[0]
        return value
    return merge(pieces, frame.size)


def _action(node: Node, frame: Frame) -> Value:
    """Evaluate an action with its choices, such as `order(5 - stock)`, to the text of its label."""
    name, kinds = node.detail
    codes = [
        _choice_codes(kind, value)
        for kind, value in zip(kinds, _operands(node, frame), strict=True)
    ]
    examples, groups = distinct_rows(codes, frame.size)
    labels = []
    for row in examples.tolist():
        choices = (
            kind.items[item(code, row)] if isinstance(kind, Finder) else item(code, row)
            for kind, code in zip(kinds, codes, strict=True)
        )
        labels.append(action_label(name, choices))
    return Categorical(groups, Categories(labels))


def _choice_codes(finder: ChoiceKind, value: Value) -> Array:
    """Return a choice's index in its list or, for a choice from a range, the number itself."""
    if not isinstance(finder, Finder):
        return integers(value, "this choice") if finder == "integer" else as_labelled(value)
    codes = finder.find(value)
    require(codes >= 0, lambda row: f"{quoted(value, row)} is not one of this action's choices")
    return codes


_RULES: dict[str, Callable[[Node, Frame], Value]] = {
    "let": _let,
    "failure": _failure,
    "measure": lambda node, frame: _value(node.operands[0], frame),
    "code": lambda node, frame: node.detail.codes_of(*_operands(node, frame)),
    "list": lambda node, frame: list_of(_operands(node, frame)),
    "index": lambda node, frame: lookup.index(*_operands(node, frame)),
    "call": lambda node, frame: FUNCTIONS[node.detail].apply(*_operands(node, frame)),
    "sign": _sign,
    "arithmetic": _arithmetic,
    "strict": _arithmetic,
    "comparison": _comparison,
    "not": lambda node, frame: ~_condition(node.operands[0], frame),
    "and": _and_or,
    "or": _and_or,
    "cases": _cases,
    "action": _action,
}
