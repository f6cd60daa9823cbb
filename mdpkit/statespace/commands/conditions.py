"""Finding the simple parts of a condition, such as `x<=3`, which can be met without a search."""

from collections.abc import Iterable
from functools import cache, reduce
from typing import NamedTuple

from mdpkit.expressions.tree import Node
from mdpkit.expressions.values import item

UNBOUNDED = 2**62
"""An end that lies beyond every variable's range."""
_MIRROR = str.maketrans("<>", "><")

Box = dict[str, tuple[int, int]]
"""The lowest and the highest value of some variables."""


class Interval(NamedTuple):
    """The condition `low <= variable <= high`, in which false is 0 and true is 1."""

    variable: str
    low: int
    high: int


def conjuncts(condition: Node) -> list[Node]:
    """List the parts that must all hold. A formula that is used again and again is listed once."""
    parts = []
    seen = set()
    stack = [condition]
    while stack:
        part = stack.pop()
        if part in seen:
            continue
        seen.add(part)
        if part.kind in ("let", "and"):
            stack += reversed(part.operands)
        else:
            parts.append(part)
    return parts


def as_interval(condition: Node) -> Interval | None:
    """Recognise `b`, `!b`, and a variable compared with an integer. Anything else gives None."""
    operand_kinds = [operand.kind for operand in condition.operands]
    if condition.kind == "bound":
        return Interval(condition.detail, 1, 1)
    if condition.kind == "not" and operand_kinds == ["bound"]:
        return Interval(condition.operands[0].detail, 0, 0)
    if condition.kind != "comparison" or sorted(operand_kinds) != ["bound", "constant"]:
        return None

    variable, constant = condition.operands
    operator = condition.detail[0]
    if variable.kind == "constant":
        variable, constant = constant, variable
        operator = operator.translate(_MIRROR)
    value = item(constant.detail)
    if operator == "!=" or not isinstance(value, int) or abs(value) >= UNBOUNDED:
        return None
    ends = {
        "==": (value, value),
        "<": (-UNBOUNDED, value - 1),
        "<=": (-UNBOUNDED, value),
        ">": (value + 1, UNBOUNDED),
        ">=": (value, UNBOUNDED),
    }
    low, high = ends[operator]
    return Interval(variable.detail, low, high)


def boxes_of(conditions: Iterable[Node]) -> list[Box]:
    """Return, for each condition, a box outside which its simple parts show that it fails."""

    @cache
    def box_of(condition: Node) -> Box:
        if condition.kind in ("let", "and"):
            return reduce(_intersection, map(box_of, condition.operands))
        if condition.kind == "or":
            return reduce(_hull, map(box_of, condition.operands))
        interval = as_interval(condition)
        return {} if interval is None else {interval.variable: (interval.low, interval.high)}

    return list(map(box_of, conditions))


def _intersection(a: Box, b: Box) -> Box:
    shared = a.keys() & b.keys()
    return (
        a
        | b
        | {name: (max(a[name][0], b[name][0]), min(a[name][1], b[name][1])) for name in shared}
    )


def _hull(a: Box, b: Box) -> Box:
    shared = a.keys() & b.keys()
    return {name: (min(a[name][0], b[name][0]), max(a[name][1], b[name][1])) for name in shared}
