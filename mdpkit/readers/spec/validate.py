"""Checking plain data against the schema, with pydantic's findings put into the user's terms."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mdpkit.base.errors import (
    MOST_PROBLEMS,
    ROOT,
    KeyLocation,
    KeyPath,
    Problem,
    Problems,
    input_error,
)
from mdpkit.base.limits import Limits
from mdpkit.base.text import nearest, quote, suggest
from mdpkit.readers.data import check_depth
from mdpkit.readers.spec.schema import Action, DataFile, Event, Outcome, Row, Spec, Step
from mdpkit.readers.spec.schema_values import Range, Values

_TOP_LEVEL_ONLY = frozenset(
    [
        "discount",
        "horizon",
        "average",
        "initial",
        "terminal",
        "terminal_value",
        "horizon_value",
        "where",
        "states",
        "actions",
        "transitions",
    ]
)
_RATE_KEYS = frozenset(["reward_rate", "cost_rate"])
"""Top-level keys that an action can have too, and that may name a parameter or a `let`."""
MOVE_IT_UP = "TOML gives a key to the table above it. Move the line above the first table."

_UNION_TAGS = frozenset(
    ["<name>", "<list>", "<table>", "<range>", "<expression>", "<file>", "<data>", "<values>"]
)
"""What pydantic adds to the path of an error, to say which member of a union it tried."""

_EXPECTED = {
    "string_type": "text in quotes",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
}
"""What was needed, by the type of pydantic's error."""

_SYNONYMS = {
    "gamma": "discount",
    "start": "initial",
    **dict.fromkeys(("p", "prob"), "probability"),
    **dict.fromkeys(("path", "csv"), "file"),
    **dict.fromkeys(("index", "index_col", "by"), "key"),
    **dict.fromkeys(("tab", "sheet_name"), "sheet"),
}
_SCHEMA_OF_TAGS: dict[str | int, type[BaseModel]] = {
    "<range>": Range,
    "<values>": Values,
    "<data>": DataFile,
}
_SCHEMA_OF_ITEMS: dict[str | int, type[BaseModel]] = {
    "transitions": Row,
    "then": Step,
    "actions": Action,
    "events": Event,
}


def validated(data: Mapping[str, Any], limits: Limits) -> Spec:
    """Return the data as a `Spec`.

    Raises:
        SpecError: With each key that is unknown, missing or misplaced, or has the wrong type.
    """
    problems = Problems()
    misplaced = _misplaced_keys(data)
    for table, key in misplaced:
        message = f"{key} is a top-level key, but stands under [{table}]"
        problems.add(message, (ROOT / table / key).key, MOVE_IT_UP)
    parameters = data.get("parameters")
    if isinstance(parameters, dict):
        for name, value in parameters.items():
            with problems.gathering():
                _check_literal(value, ROOT / "parameters" / name, limits)
    try:
        spec = Spec.model_validate(data)
    except ValidationError as error:
        problems.extend(_problems_of(error, misplaced))
    problems.raise_if_any()
    return spec


def _misplaced_keys(data: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each (table, key) where a table that takes any name has swallowed a top-level key."""
    swallowed = {
        **dict.fromkeys(("parameters", "data", "let", "variables", "policies"), _TOP_LEVEL_ONLY),
        "features": _TOP_LEVEL_ONLY,
        "measure_rates": _TOP_LEVEL_ONLY | _RATE_KEYS,
    }
    return [
        (table, key)
        for table, keys in swallowed.items()
        if isinstance(data.get(table), dict)
        for key in data[table]
        if key in keys
    ]


def _check_literal(value: Any, site: KeyLocation, limits: Limits) -> None:
    """Refuse a parameter that holds, at any depth, something that expressions cannot use."""
    if isinstance(value, list | dict):
        check_depth(site, limits)
        entries = enumerate(value) if isinstance(value, list) else value.items()
        for key, item in entries:
            if not _is_scalar(item):
                _check_literal(item, site / key, limits)
    elif not _is_scalar(value):
        expected = "a finite number of at most 64 bits, a boolean, text, an array or a table"
        raise input_error(f"a parameter must be {expected}, not {_described(value)}", site)


def _is_scalar(value: Any) -> bool:
    if isinstance(value, int):
        return -(2**63) <= value < 2**63
    return isinstance(value, str) or (isinstance(value, float) and math.isfinite(value))


def _described(value: Any) -> str:
    """Return a scalar as it is written, and anything larger by its kind."""
    kinds: dict[type, str] = {dict: "a table", list: "a list", type(None): "null"}
    return kinds.get(type(value)) or quote(value)


def _problems_of(error: ValidationError, misplaced: list[tuple[str, str]]) -> list[Problem]:
    """Return pydantic's findings, without those that follow from another mistake."""
    findings = error.errors(include_url=False)[: 2 * MOST_PROBLEMS]
    problems = [_explained(finding) for finding in findings if finding["loc"][:2] not in misplaced]
    # A misspelt key is also a missing one, and saying it once is enough.
    with_unknown_key = {problem.site.path[:-1] for problem in problems if problem.site.at_key}
    return [
        problem
        for problem in problems
        if not ("is missing" in problem.message and problem.site.path in with_unknown_key)
    ]


def _explained(finding: ErrorDetails) -> Problem:
    """Return one of pydantic's findings as a problem, with a remedy where one is known."""
    site = KeyLocation(tuple(part for part in finding["loc"] if part not in _UNION_TAGS))
    key = site.path[-1]
    if finding["type"] == "missing":
        return Problem(f"the key {quote(key)} is missing here", KeyLocation(site.path[:-1]))
    if finding["type"] == "extra_forbidden":
        remedy = _unknown_key_remedy(str(key), finding["loc"])
        return Problem(f"unknown key {quote(key)}", site.key, remedy)
    expected = _EXPECTED.get(finding["type"], finding["msg"])
    subject = key if isinstance(key, str) else f"an item of {site.path[-2]}"
    message = f"{subject} must be {expected}, not {_described(finding['input'])}"
    remedy = ""
    if site.path == ("data",):
        remedy = 'Give each file a name: under [data], write forecast = "forecast.csv".'
    elif site.path[0] == "data" and len(site.path) == 2:
        remedy = "Numbers and arrays go under [parameters]."
    elif site.path[:2] == ("transitions", "columns"):
        allowed = '"rate", "duration" or "observation"'
        message = f"columns must be a list of {allowed}, not {_described(finding['input'])}"
        remedy = "The usual columns are read without asking, and measures go under `measures`."
    elif site.path == ("features",):
        remedy = 'Give each list a name: under [features], write mine = ["1", "x"].'
    elif site.path[0] == "features" and isinstance(finding["input"], list):
        remedy = (
            'Put an array in quotes, as in "[x, y]", and a table of numbers under [parameters].'
        )
    elif site.path == ("then",):
        remedy = "Write each step under [[then]], with double brackets."
    elif isinstance(finding["input"], dict) and str(key).lstrip("-").isdigit():
        remedy = 'TOML splits a bare key at a dot. Put such a key in quotes, as in "0.5" = 1.'
    return Problem(message, site, remedy)


def _unknown_key_remedy(key: str, location: KeyPath) -> str:
    if len(location) > 1 and location[-2] == "<file>":
        return (
            "A table here has `file`, `encoding`, `sheet`, `measures` and `columns`. "
            "Rows go in a list, or each under [[transitions]]."
        )
    fields = _schema_around(location).model_fields
    known = [field.alias or name for name, field in fields.items() if name != "schema_url"]
    if key in _TOP_LEVEL_ONLY and nearest(key, known) is None:
        return f"It is a top-level key. {MOVE_IT_UP}"
    if location[-2:-1] == ("<values>",) and key in Range.model_fields:
        return "A domain has either `values`, or `min` and `max`."
    if key == "data":
        return "It is a top-level key. Write its files under [data]."
    if key in (*_RATE_KEYS, "measure_rates", "events"):
        return f"It stands at the top level, or on an action of the rule form. {MOVE_IT_UP}"
    if key == "rate" and len(location) > 1:
        return "Only an event has a rate. Write it under [events.NAME], or an action's `events`."
    if key in ("observe", "observation", "observations") and len(location) == 1:
        return "A step of the rule form has `observe`, and a listed row has `observation`."
    if key == "choose":
        return "Only an action can choose."
    meant = _SYNONYMS[key] if _SYNONYMS.get(key) in known else key
    return suggest(meant, known)


def _schema_around(location: KeyPath) -> type[BaseModel]:
    """Return the schema of the table that holds the key at pydantic's `location`."""
    if len(location) == 1:
        return Spec
    if location[-2] in _SCHEMA_OF_TAGS:
        return _SCHEMA_OF_TAGS[location[-2]]
    if isinstance(location[-2], int) and location[-3] == "outcomes":
        return Outcome
    if len(location) > 3 and location[-3] == "events":
        return Event
    return _SCHEMA_OF_ITEMS[location[0]]
