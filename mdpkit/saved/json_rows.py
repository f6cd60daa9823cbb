"""The states and the decisions in a JSON result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mdpkit.base.columns import Coded
from mdpkit.base.errors import ROOT, input_error
from mdpkit.base.text import quote
from mdpkit.saved.rows import REMEDY, Choices, Rows

FORMAT_VERSION = 1
"""The version of the layout of JSON results. A file that states another one is not read."""


def check_version(data: dict[str, Any]) -> None:
    """Refuse a result whose layout this release does not know."""
    if data.get("format_version", FORMAT_VERSION) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise input_error(
            "this result has a newer format than this mdpkit reads",
            ROOT / "format_version",
            "Upgrade.",
        )


def json_rows(data: dict[str, Any]) -> Rows:
    """Read the records under `states`: of each its `schedule`, or else its `action`."""
    check_version(data)
    records = data.get("states")
    if not isinstance(records, list):
        raise input_error("this is not a result file: it has no list of states", remedy=REMEDY)
    states: list[Any] = []
    decisions: list[Any] = []
    lengths = set()
    has_schedules = False
    for position, record in enumerate(records):
        if not (isinstance(record, dict) and "state" in record and "action" in record):
            message = "each of the states needs a state and an action"
            raise input_error(message, ROOT / "states" / position, REMEDY)
        schedule = record.get("schedule")
        if isinstance(schedule, list):
            has_schedules = True
        else:
            schedule = (record["action"],)
        states.append(record["state"])
        decisions += schedule
        lengths.add(len(schedule))
    if len(lengths) > 1 or 0 in lengths:
        raise input_error("the schedules differ in length", remedy=REMEDY)

    coded = Coded.of_values(decisions)
    listed = data.get("actions")
    names = [*coded.items, *(listed if isinstance(listed, list) else ())]
    # A result from before `parameters` was written does not have the choices either.
    tells_choices = "action_choices" in data or "parameters" in data
    return Rows(
        states,
        coded,
        horizon=lengths.pop() if has_schedules else None,
        choices_in=partial(choices_by_label, data.get("action_choices", {}))
        if tells_choices
        else None,
        typed_names=[name for name in names if isinstance(name, str | int)],
    )


def choices_by_label(by_label: Any, labels: Sequence[str]) -> Choices:
    """Look the labels up under `action_choices`. One that is not there is a plain action."""
    site = ROOT / "action_choices"
    if not isinstance(by_label, dict):
        raise input_error("this must be a table by action", site)
    choices = {label: by_label.get(label, {}) for label in labels}
    for label, own in choices.items():
        if not isinstance(own, dict):
            raise input_error(f"the choices of {quote(label)} must be a table", site / label)
    return choices
