"""The choices of the actions in a flat table.

Such a table has columns like `choices.units` only for the action at time 0. The other actions, in a
schedule or in a table of probabilities, have only a label such as `order(4)`. So the rows show what
each action's choices are called, and their values come from its label. That also stays right after
a person has edited a label, and not the columns beside it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.columns import Coded
from mdpkit.base.text import spell
from mdpkit.model.domains import grouped, shapes_of
from mdpkit.model.matching import BRIEF_DIGITS
from mdpkit.saved.rows import Choices, literal

_LABEL = re.compile(r"(.+?)\((.*)\)", re.DOTALL)


class ChoiceColumns(NamedTuple):
    """A column of actions, and by the name of each choice, the column with its values."""

    actions: Coded
    by_choice: dict[str, Coded]

    def examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each different label, with the cells that are filled in its first row."""
        codes, rows = np.unique(self.actions.codes, return_index=True)
        for code, row in zip(codes.tolist(), rows.tolist(), strict=True):
            cells = {name: own.items[own.codes[row]] for name, own in self.by_choice.items()}
            filled = {name: cell for name, cell in cells.items() if cell not in ("", None)}
            yield str(self.actions.items[code]), filled


def split_label(label: str) -> tuple[str, list[str]]:
    """The action's name and the text of each chosen value: `go(north,2)` has two."""
    match = _LABEL.fullmatch(label)
    return (label, []) if match is None else (match[1], match[2].split(","))


def choices_in(groups: Sequence[ChoiceColumns], labels: Sequence[str], has_types: bool) -> Choices:
    """The choices of each of the labels, as far as the columns tell what they are called.

    `has_types` says whether a cell that is text is sure to be a label, and not a number.
    """
    columns = list(dict.fromkeys(name for group in groups for name in group.by_choice))
    names_by_action = _names_by_action(groups)
    texts: dict[str, dict[str, str]] = {}
    for label in labels:
        action, parts = split_label(label)
        # An action that no row shows can be read only if it makes no choice, or all of them.
        names = names_by_action.get(action, columns if parts else [])
        if len(names) == len(parts):
            texts[label] = dict(zip(names, parts, strict=True))

    # A label among the values of a choice shows that they all are labels, as in 1, 2 and 3+.
    are_labels = {
        name for own in texts.values() for name, text in own.items() if literal(text) is text
    }
    for name, column in (each for group in groups for each in group.by_choice.items()):
        if has_types and any(isinstance(cell, str) for cell in column.items):
            are_labels.add(name)
    choices = {}
    for label, own in texts.items():
        shapes, in_order = shapes_of(own)
        values = [own[name] if name in are_labels else literal(own[name]) for name in in_order]
        choices[label] = grouped(shapes, values)
    return choices


def _names_by_action(groups: Sequence[ChoiceColumns]) -> dict[str, list[str]]:
    """For each action that some row shows, the name of each chosen value in its labels."""
    candidates: dict[str, list[list[str]]] = {}
    for label, cells in (example for group in groups for example in group.examples()):
        action, parts = split_label(label)
        matching = [[name for name in cells if _agree(cells[name], part)] for part in parts]
        earlier = candidates.get(action, matching)
        if parts and len(cells) == len(parts) == len(earlier):
            pairs = zip(earlier, matching, strict=True)
            common = [[name for name in old if name in new] for old, new in pairs]
            if all(common):  # Otherwise the row has been edited.
                candidates[action] = common
    return {action: _each_its_own(own) for action, own in candidates.items()}


def _each_its_own(candidates: list[list[str]]) -> list[str]:
    """Give each value its first name that is left. Values that always agree keep their order."""
    names: list[str] = []
    for own in candidates:
        names += [name for name in own if name not in names][:1]
    return names


def _agree(cell: Any, part: str) -> bool:
    """Whether a cell has the value in a label, though a spreadsheet may have rounded it."""
    values = literal(spell(cell)), literal(part)
    first, second = (f"{v:.{BRIEF_DIGITS}g}" if isinstance(v, float) else v for v in values)
    return bool(first == second or values[0] == values[1])
