"""Models and results as flat tables: a short one in a notebook, and a whole one in pandas."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

from mdpkit.base.arrays import Array
from mdpkit.base.batches import Batch
from mdpkit.base.columns import Coded, Column, Numbers
from mdpkit.base.extras import import_optional
from mdpkit.base.names import Name, Names
from mdpkit.base.nested_columns import Nested
from mdpkit.base.text import listing, printable, shorten
from mdpkit.model.domains import ListDomain, RangeDomain, Scalar, grouped, spread
from mdpkit.model.matching import BRIEF_DIGITS
from mdpkit.model.states import (
    ChosenAction,
    NamedStates,
    ObjectStates,
    States,
    VariableStates,
    action_label,
)

Style = Literal["python", "file", "table"]
"""States and actions as themselves; by name; or by name, and with real numbers rounded."""

_COLUMNS_OF_OBJECTS = ("state", "action", "schedule")
_NOTEBOOK_ROWS = 10
_NOTEBOOK_COLUMNS = 12
RESULT_COLUMNS = frozenset(
    {
        "action",
        "action_then",
        "bias",
        "exact_value",
        "gap",
        "occurs_at",
        "optimal_value",
        "share",
        "ties",
        "time_spent",
        "value",
        "value_then",
        "visits",
    }
)
"""The columns of a result whose names a variable could have too."""


class Displayed:
    """A base class for what can be shown as a table.

    A subclass supplies `flat_records`, or if its table can be long, `flat_table`.
    """

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """The first `most` rows of the table, or all, each as a dict by column."""
        table = self.flat_table(most)
        return iter(Batch(table.flat_columns(), table.n_rows).records())

    def flat_table(self, most: int | None = None) -> Batch:
        """The first `most` rows of the table, or all, by column."""
        return Batch.of(self.flat_records(most))

    def to_pandas(self) -> Any:
        """Return the whole table as a `pandas.DataFrame`.

        It has a row for each state of a solution, each state-action pair of a model, each episode
        of a simulation, or each point of a sweep.

        Raises:
            SpecError: If pandas is not installed.
        """
        pandas = import_optional("pandas", "to_pandas")
        has_objects = isinstance(getattr(self, "states", None), ObjectStates)

        def series(name: str, column: Column) -> Any:
            if isinstance(column, Numbers):
                return pandas.Series(column.array, copy=True)
            # pandas would turn None into NaN, and the integers beside it into floats.
            dtype = object if has_objects and name.startswith(_COLUMNS_OF_OBJECTS) else None
            coded = column.coded()
            items = pandas.Series(coded.items, dtype=dtype)
            return pandas.Series(items.array.take(coded.codes), dtype=items.dtype, copy=False)

        columns = self.flat_table().flat_columns()
        return pandas.DataFrame({name: series(name, columns[name]) for name in columns}, copy=False)

    def _repr_html_(self) -> str:
        """The top of the table, which a notebook asks for by this name."""
        rows = list(self.flat_records(_NOTEBOOK_ROWS + 1))
        columns = list(rows[0])[:_NOTEBOOK_COLUMNS] if rows else []
        title = repr(self)[1:-1]  # Without its angle brackets.
        lines = [f"<p><b>{_as_html(title, 400)}</b></p>", "<table>", _html_row("th", columns)]
        lines += [_html_row("td", map(row.get, columns)) for row in rows[:_NOTEBOOK_ROWS]]
        lines.append("</table>")
        if len(rows) > _NOTEBOOK_ROWS:
            lines.append("<p>... and more: to_pandas() has them all.</p>")
        # These classes keep MathJax from reading a name with dollar signs as a formula.
        return '<div class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(lines) + "\n</div>"


@dataclass(frozen=True, eq=False)
class Spelling:
    """A model's states and actions in one `Style`."""

    states: States
    own_actions: Sequence[Any]
    style: Style

    @cached_property
    def action_names(self) -> Sequence[Name]:
        """The name of each action."""
        return Names(self.own_actions).names

    @cached_property
    def actions(self) -> Sequence[Any]:
        """Each action in this style."""
        if self.style != "table":
            return self.own_actions if self.style == "python" else self.action_names
        chosen = [action for action in self.own_actions if isinstance(action, ChosenAction)]
        digits = _digits_apart(item for action in chosen for item in action.chosen)
        return [
            action_label(action.name, _rounded(action.chosen, digits))
            if isinstance(action, ChosenAction)
            else name
            for action, name in zip(self.own_actions, self.action_names, strict=True)
        ]

    def action_column(self, actions: Array) -> Coded:
        """The actions with these indices in this style, where -1 stands for none."""
        shown = self.actions
        return Coded.of(actions, lambda used: [shown[at] if at >= 0 else None for at in used])

    def state_column(self, indices: Array) -> Column:
        """The states with these indices in this style."""
        states = self.states
        if isinstance(states, NamedStates) and states.are_numbered:
            return Numbers(indices)
        if not isinstance(states, VariableStates):
            return Coded.of(indices, states.at if self.style == "python" else states.names_at)
        decoded = states.space.decode(states.keys[indices])
        items: list[Any] = [
            Numbers(domain.low + decoded[name] * domain.step)
            if isinstance(domain, RangeDomain)
            else Coded.of(decoded[name], partial(self._members, domain))
            for name, domain in states.space.domains.items()
        ]
        return Nested(grouped(states.space.shapes, items), len(indices))

    def flat_state_columns(self, indices: Array) -> dict[str, Column]:
        """The `state_columns` of the states with these indices."""
        state = self.state_column(indices)
        variables = spread(state.parts).values() if isinstance(state, Nested) else [state]
        return dict(zip(state_columns(self.states), variables, strict=True))

    def _members(self, domain: ListDomain, indices: Array) -> list[Scalar]:
        members = domain.items_at(indices)
        return _rounded(members, _digits_apart(domain.items)) if self.style == "table" else members


def _digits_apart(items: Iterable[Scalar]) -> int:
    """The fewest digits, from `BRIEF_DIGITS`, at which these numbers all differ."""
    distinct = {item for item in items if isinstance(item, int | float)}
    enough = (
        digits
        for digits in range(BRIEF_DIGITS, 17)
        if len(set(_rounded(distinct, digits))) == len(distinct)
    )
    return next(enough, 17)


def _rounded(items: Iterable[Scalar], digits: int) -> list[Scalar]:
    """The items, with each float rounded to this many digits, but never within its whole part."""
    return [
        float(f"{item:.{digits}g}" if abs(item) < 10**digits else f"{item:.0f}")
        if isinstance(item, float)
        else item
        for item in items
    ]


def state_columns(states: States) -> list[str]:
    """The columns that name a state: one for each variable, or else the single column `state`.

    A variable that is called like a column of results, such as `value`, becomes `state.value`.
    """
    if not states.variables:
        return ["state"]
    return [f"state.{name}" if name in RESULT_COLUMNS else name for name in states.variables]


def _as_html(value: Any, width: int = 60) -> str:
    """A value as short text that is safe within HTML."""
    import html

    if value is None or (isinstance(value, float) and math.isnan(value)):
        text = ""
    elif isinstance(value, list):
        text = listing(value)
    elif isinstance(value, float):
        text = f"{value:.9g}"
    else:
        text = str(value)
    return html.escape(printable(shorten(text, width)))


def _html_row(tag: str, cells: Iterable[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_as_html(cell)}</{tag}>" for cell in cells) + "</tr>"
