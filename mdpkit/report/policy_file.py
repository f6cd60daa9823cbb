"""Reading the policy back from a result file."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mdpkit.errors import ROOT, Place, Problem, SpecError, mistake
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.policy_tables import policy_from_schedule, policy_from_table
from mdpkit.model.states import VariableStates, state_label
from mdpkit.report.files import state_columns
from mdpkit.report.records import FORMAT_VERSION
from mdpkit.spec.read import parse, read_text
from mdpkit.spec.source import Source, locating
from mdpkit.text import listing, quote

Entry = tuple[Any, list[Any]]
"""A state, and its action at each time."""

_REMEDY = "Write one with `mdpkit solve SPEC -o FILE.json`, or FILE.csv."


def read_policy(path: Path, mdp: MDP) -> Policy:
    source = Source(str(path), read_text(path, mdp.limits), "json")
    with locating(source):
        is_json = source.text.lstrip().startswith(("{", "["))
        entries = list(_json_entries(parse(source, mdp.limits)) if is_json else _csv_entries(source, mdp))
        seen: set[str] = set()
        for state, _ in entries:
            if (label := state_label(state)) in seen:
                raise mistake(f"the state {label} is given twice")
            seen.add(label)
        if len(lengths := {len(actions) for _, actions in entries}) != 1 or 0 in lengths:
            raise mistake("the schedules differ in length" if entries else "the file has no states", remedy=_REMEDY)
        if all(action == actions[0] for _, actions in entries for action in actions):
            lengths = {1}
        times = [policy_from_table(mdp, ((state, x[time]) for state, x in entries)) for time in range(lengths.pop())]
        return times[0] if len(times) == 1 else policy_from_schedule(mdp, times)


def _json_entries(data: dict[str, Any]) -> Iterator[Entry]:
    if data.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise mistake("this result has a newer format than this mdpkit reads", ROOT / "format_version", "Upgrade.")
    if not isinstance(records := data.get("states"), list):
        raise mistake("this is not a result file: it has no list of states", remedy=_REMEDY)
    for position, record in enumerate(records):
        if not (isinstance(record, dict) and {"state", "action"} <= record.keys()):
            raise mistake("each of the states needs a state and an action", ROOT / "states" / position, _REMEDY)
        schedule = record.get("schedule")
        yield record["state"], schedule if isinstance(schedule, list) else [record["action"]]


def _csv_entries(source: Source, mdp: MDP) -> Iterator[Entry]:
    wanted = [*state_columns(mdp), "action"]
    header, rows = _table(source, wanted)
    columns = [_column(header, name) for name in wanted]
    timed = [k for k, name in enumerate(header) if re.fullmatch(r"schedule\[\d+\]", name.lower())]
    actions = {str(name) for name in mdp.actions}
    for line, row in rows:
        if any(row[len(header) :]) or len(row) < max(columns):
            message = f"this row has {len(row)} cells, but the header has {len(header)}"
            raise SpecError(Problem(message, place=Place(source.name, line, 1, 1, listing(row))))
        cells = [text.removeprefix("'") for text in row] + [""] * len(header)
        names = [cells[k] for k in columns[:-1]]
        yield _state(names, mdp), [_action(cells[k], actions) for k in timed or columns[-1:]]


def _column(header: list[str], name: str) -> int:
    return header.index(name) if name in header else [text.lower() for text in header].index(name.lower())


def _table(source: Source, wanted: list[str]) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header and the rows below it. The header shows which delimiter a spreadsheet saved the file with."""
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(source.text), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                header = [text.strip() for text in row]
                if {name.lower() for name in wanted} <= {text.lower() for text in header}:
                    return header, [(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
        except csv.Error as error:
            raise mistake(f"line {reader.line_num} is not CSV: {error}") from None
    raise mistake(f"this is not a result for this model: no row has the columns {listing(wanted)}", remedy=_REMEDY)


def _state(cells: list[str], mdp: MDP) -> Any:
    if not isinstance(mdp.states, VariableStates):
        return cells[0] if cells[0] == cells[0].strip() or cells[0] in mdp.states else cells[0].strip()
    domains = mdp.states.space.domains
    return {
        name: text if domain.index_of(text) is not None else _literal(text.strip())
        for (name, domain), text in zip(domains.items(), cells, strict=True)
    }


def _literal(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text.lower())
    return text


def _action(text: str, known: set[str]) -> Any:
    if text in known:
        return text
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except ValueError:
            raise mistake(f"{quote(text)} is neither an action nor a table of probabilities") from None
    return text.strip() or None
