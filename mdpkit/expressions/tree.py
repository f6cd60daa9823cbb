"""The syntax tree of an expression.

The parser gives a tree with `literal` and `name` nodes. Resolving it replaces each of those by
what it means. Only resolved trees can be evaluated.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from mdpkit.base.errors import KeyLocation

NEXT = "next."
"""The prefix that names a variable's value after a step, as in `next.stock`."""

TIME = "#time"
"""The frame's column for the built-in name `time`. No name in a spec can start with `#`."""

Kind = Literal[
    "literal",  # detail: a Python scalar
    "name",  # detail: the name, which is `next.x` for a variable after the step
    "list",  # operands: the elements
    "index",  # operands: the container and the key
    "slice",  # operands: the array and the given ends; detail: which of the three are given
    "comprehension",  # operands: the element, and then its `loop`s and `filter`s
    "loop",  # detail: the names after `for`; its one operand is what they run over
    "filter",  # its one operand is the condition after `if`
    "call",  # detail: the function's name; named arguments are `keyword` nodes
    "keyword",  # detail: the argument's name
    "sign",  # detail: "+" or "-"
    "arithmetic",  # detail: the operators between the operands, applied from the left
    "comparison",  # detail: the operators between the operands
    "not",
    "and",
    "or",
    "cases",  # operands: value, condition, value, condition, ..., the value otherwise
    # Only in resolved trees:
    "constant",  # detail: a Value
    "strict",  # as `arithmetic`, but by the rules of `strict.py`
    "bound",  # detail: the name of a column of the frame
    "let",  # its one operand is computed at most once for each row
    "measure",  # detail: the name of the measure to which its one operand is added
    "code",  # detail: the `Codebook` that numbers the values of its one operand
    "failure",  # detail: the message and the remedy for any row that reaches it
    "draw",  # detail: the distribution's name; every argument is a `keyword` node
    "action",  # detail: the action's name and a domain for each operand (None for integers)
]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation of an expression, with the trees of its operands.

    Attributes:
        kind: The operation. `Kind` says what `operands` and `detail` hold for each.
        site: Where in the input it was written, for error messages.
        operands: The subexpressions.
        detail: Whatever else the operation needs, such as a name or a constant.
        n_items: At most how many items its value has, once lists within lists are written out.
            A parameter counts as one.
    """

    kind: Kind
    site: KeyLocation
    operands: tuple[Node, ...] = ()
    detail: Any = None
    n_items: int = 1

    @cached_property
    def uses(self) -> frozenset[str]:
        """The names of the frame's columns that a resolved tree reads. A constant reads none."""
        if self.kind == "bound":
            return frozenset([self.detail])
        return frozenset().union(*(operand.uses for operand in self.operands))

    @property
    def first_use(self) -> str:
        """One of the names in `uses`, as a spec writes it."""
        return min(self.uses).removeprefix("#")

    @cached_property
    def is_shared(self) -> bool:
        """Whether using this tree again costs nothing, or for an array, using any of its items."""
        if self.kind == "list":
            return all(operand.is_shared for operand in self.operands)
        return self.kind in ("constant", "bound", "let")

    @cached_property
    def has_draws(self) -> bool:
        """Whether this is a distribution, or an array of them or a choice among them."""
        if self.kind in ("list", "cases", "index"):
            return any(operand.has_draws for operand in self.operands)
        return self.kind == "draw"

    @cached_property
    def uses_next_state(self) -> bool:
        """Whether a resolved tree reads a variable after the step, as `next.stock` does."""
        return any(name.startswith(NEXT) for name in self.uses)
