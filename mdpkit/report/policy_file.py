"""Reading a policy back from a JSON, CSV or Parquet result, which a person may have edited since.

Each format gives the states, and their choices as one `Coded` column. So a choice is looked at only
once, however many states and times have it.
"""

from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded
from mdpkit.base.errors import ROOT, input_error
from mdpkit.base.source import Source, locating
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.policy_input import GivenStates, policy_from_choices
from mdpkit.model.schedules import from_schedule
from mdpkit.readers.files import parse, read_bytes, sheet_text, utf8_text, without_collection
from mdpkit.report.parquet import PARQUET_START
from mdpkit.report.policy_rows import REMEDY, read_csv_rows, read_parquet_rows
from mdpkit.report.records import FORMAT_VERSION


@without_collection()
def read_policy(path: Path, mdp: MDP, encoding: str | None = None) -> Policy:
    """Read the policy for `mdp` from a result file, whose content shows its format.

    `encoding` applies unless the name ends in .json, since such a file is always UTF-8.
    """
    content, suffix = read_bytes(path, mdp.limits), path.suffix.lower()
    if suffix == ".parquet" or content[:4] == content[-4:] == PARQUET_START:
        with locating(Source(str(path), "", "json")):
            return _policy(mdp, *read_parquet_rows(str(path), content, mdp))
    if suffix == ".json":
        text = utf8_text(path, content)
    else:
        text = sheet_text(path, content, mdp.limits, encoding)
    source = Source(str(path), text, "json")
    with locating(source):
        if text.lstrip().startswith(("{", "[")):
            return _policy(mdp, *_read_json(parse(source, mdp.limits), mdp))
        return _policy(mdp, *read_csv_rows(source.name, text, mdp))


def _policy(mdp: MDP, states: GivenStates, choices: Coded) -> Policy:
    """Build the policy from each state's choices, which are one for all times or one for each."""
    n_rows = len(states.indices)
    if not n_rows:
        raise input_error("the file has no states", remedy=REMEDY)
    _check_once_each(states.indices, mdp)
    by_time = np.ascontiguousarray(choices.codes.reshape(n_rows, -1).T)
    # Times with the same choices are checked together, and if all are alike, there is no schedule.
    alike = Coded.of_values(map(bytes, by_time))
    n_times = len(by_time) if len(alike.items) > 1 else 1

    def policy_at(model: MDP, time: int) -> Policy:
        return policy_from_choices(model, states, Coded(choices.items, by_time[time]))

    return from_schedule(mdp, n_times, policy_at, alike.codes)


def _check_once_each(indices: Array, mdp: MDP) -> None:
    known = indices[indices >= 0]
    is_repeated = np.bincount(known)[known] > 1
    if is_repeated.any():
        label = mdp.states.label(known[is_repeated.argmax()])
        raise input_error(f"the state {label} is given twice")


def _read_json(data: dict[str, Any], mdp: MDP) -> tuple[GivenStates, Coded]:
    """Read the records under `states`: of each its `schedule`, or else its `action`."""
    if data.get("format_version", FORMAT_VERSION) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise input_error(
            "this result has a newer format than this mdpkit reads",
            ROOT / "format_version",
            "Upgrade.",
        )
    records = data.get("states")
    if not isinstance(records, list):
        raise input_error("this is not a result file: it has no list of states", remedy=REMEDY)
    states: list[Any] = []
    choices: list[Any] = []
    lengths = set()
    for position, record in enumerate(records):
        if not (isinstance(record, dict) and "state" in record and "action" in record):
            message = "each of the states needs a state and an action"
            raise input_error(message, ROOT / "states" / position, REMEDY)
        schedule = record.get("schedule")
        if not isinstance(schedule, list):
            schedule = (record["action"],)
        states.append(record["state"])
        choices += schedule
        lengths.add(len(schedule))
    if len(lengths) > 1 or 0 in lengths:
        raise input_error("the schedules differ in length", remedy=REMEDY)
    return GivenStates.of(mdp, states), Coded.of_values(choices)
