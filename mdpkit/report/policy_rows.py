"""The states and the choices in a policy's flat table, which is a sheet or a Parquet file.

The choices come one row after another, from the columns `schedule[t]` or else from `action`.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mdpkit.base.columns import Coded
from mdpkit.base.errors import input_error
from mdpkit.base.names import Names
from mdpkit.base.text import listing, quote
from mdpkit.model.display import state_columns
from mdpkit.model.domains import Domain, RangeDomain
from mdpkit.model.mdp import MDP
from mdpkit.model.policy_input import GivenStates
from mdpkit.model.states import VariableStates
from mdpkit.readers.sheets import read_sheet
from mdpkit.report.parquet import read_parquet

REMEDY = "Write one with `mdpkit solve SPEC -o FILE.json`, or FILE.csv."
_SCHEDULE_COLUMN = re.compile(r"schedule\[\d+\]")


def read_csv_rows(name: str, text: str, mdp: MDP) -> tuple[GivenStates, Coded]:
    """Read the text of the sheet with this `name`."""
    naming = state_columns(mdp.states)
    sheet = read_sheet(name, text, [*naming, "action"], REMEDY)
    states = _states([sheet.cells(column) for column in naming], mdp)
    return states, _choices(sheet.coded_cells(_action_columns(sheet.header)), mdp)


def read_parquet_rows(name: str, content: bytes, mdp: MDP) -> tuple[GivenStates, Coded]:
    """Read the content of the Parquet file with this `name`."""
    naming = state_columns(mdp.states)
    file = read_parquet(name, content, mdp.limits)
    acting = _action_columns(file.names)
    if missing := [column for column in naming + acting if column not in file.names]:
        noun = "columns" if len(missing) > 1 else "column"
        raise input_error(f"the file lacks the {noun} {listing(missing)}", remedy=REMEDY)
    states = _states([file.values(column) for column in naming], mdp)
    return states, _choices(file.coded_values(acting), mdp)


def _action_columns(header: list[str]) -> list[str]:
    """Return the headings of the form `schedule[t]` in order of time, or else `action`."""
    timed = [name for name in header if _SCHEDULE_COLUMN.fullmatch(name.lower())]
    return sorted(timed, key=lambda name: int(name[len("schedule[") : -len("]")])) or ["action"]


def _states(columns: list[list[Any]], mdp: MDP) -> GivenStates:
    """Find the states, given a column for each variable, or else one of names."""
    states = mdp.states
    if isinstance(states, VariableStates):
        by_variable = zip(states.space.domains.items(), columns, strict=True)
        values = {name: _members(cells, domain) for (name, domain), cells in by_variable}
        return GivenStates(
            states.indices_by_variable(values),
            lambda row: {name: own[row] for name, own in values.items()},
        )
    [names] = columns
    given = GivenStates.of(mdp, names)
    if (given.indices >= 0).all():
        return given
    # A sheet may lose the spaces around a name, so names are also known without them.
    known = map(str, states.names_at(np.arange(mdp.n_states)))
    padded = {name.strip(): name for name in known if name != name.strip()}
    return GivenStates.of(mdp, [padded.get(str(name), name) for name in names])


def _members(cells: list[Any], domain: Domain) -> Sequence[Any]:
    """Read the values of one variable. A label is taken as it is written."""
    if not (cells and isinstance(cells[0], str)):
        return cells
    if isinstance(domain, RangeDomain):
        with suppress(ValueError, TypeError):
            return list(map(int, cells))
    texts = Coded.of_values(cells)
    members = [
        _literal(text.strip()) if isinstance(text, str) and domain.index_of(text) is None else text
        for text in texts.items
    ]
    return Coded(members, texts.codes).values()


def _literal(text: str) -> Any:
    """Read a number or a boolean as a spreadsheet may write it, such as `1,5` or `TRUE`."""
    with suppress(ValueError):
        return json.loads(text.lower().replace(",", "."))
    return text


def _choices(cells: Coded, mdp: MDP) -> Coded:
    """Read each different cell."""
    names = Names(mdp.actions).names
    known = {str(name).strip(): name for name in names} | {str(name): name for name in names}
    choices = [_choice(cell, known) if isinstance(cell, str) else cell for cell in cells.items]
    return Coded(choices, cells.codes)


def _choice(text: str, known: dict[str, Any]) -> Any:
    """Read a cell as an action, as a JSON table of probabilities, or as None if it is empty."""
    if text in known:
        return known[text]
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except ValueError:
            raise input_error(
                f"{quote(text)} is neither an action nor a table of probabilities"
            ) from None
    return text.strip() or None
