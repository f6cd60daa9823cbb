"""Writing a spec's data as TOML or JSON text."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pydantic_core
import tomli_w

from mdpkit.base.output import replacing
from mdpkit.base.text import listing, printable
from mdpkit.expressions.values import Missing
from mdpkit.readers.load import ModelSource
from mdpkit.readers.overrides import Overrides

SPEC_SUFFIXES = (".toml", ".json")
_SCALARS = frozenset({str, int, float, bool})
_SECTION_KEYS = (
    "data",
    "parameters",
    "let",
    "variables",
    "actions",
    "policies",
    "features",
    "summary",
    "constraints",
)
"""The tables that get a [header] of their own. All others are written inline."""


def write_spec(data: dict[str, Any], path: Path, comments: Sequence[str] = ()) -> None:
    """Write a spec as JSON if the suffix says so, and otherwise as TOML.

    Keys whose value is None are left out. Only TOML can hold the comments.
    """
    with replacing(path) as out:
        if path.suffix.lower() == ".json":
            out.write(_as_indented_json(_without_nulls(data)) + "\n")
        else:
            out.write(as_toml(data, comments))


def _as_indented_json(data: dict[str, Any]) -> str:
    """The json module is ten times as slow when it indents, but it alone takes any text."""
    try:
        return pydantic_core.to_json(data, indent=2).decode()
    except pydantic_core.PydanticSerializationError:  # A name has half of a surrogate pair.
        return json.dumps(data, indent=2, ensure_ascii=False)


def keep_tables(
    data: dict[str, Any], model: ModelSource, overrides: Overrides, path: Path
) -> list[str]:
    """Change a spec's data so that it has the same `[data]` once it is at `path`. Return notes.

    A table stays a file if the copy will read that just as the model does. Any other table becomes
    a parameter.
    """
    staying = model.data_files.same_from(path.parent, overrides.parameters)
    moving = {name: table for name, table in model.tables(overrides).items() if name not in staying}
    if not moving:
        return []
    data["parameters"] = data.get("parameters", {}) | _without_missing(moving)
    data["data"] = {name: data["data"][name] for name in staying} or None
    notes = [f"These tables move from [data] to [parameters]: {listing(moving)}."]
    if any(data["parameters"][name] != table for name, table in moving.items()):
        notes.append("Their cells that have no value become empty text.")
    return notes


def _without_missing(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_missing(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_missing, value))
    return "" if isinstance(value, Missing) else value


def as_toml(data: dict[str, Any], comments: Sequence[str]) -> str:
    """Return a spec as TOML text, with the comments at its top.

    tomli-w spells only the keys and the scalars. Given a whole spec, it would move tables below
    other values, and in a spec their order has meaning.
    """
    top_level = {}
    sections = {}
    for key, value in _without_nulls(data).items():
        if key in _SECTION_KEYS and isinstance(value, dict):
            sections[key] = value
        else:
            top_level[key] = value

    lines = [f"# {printable(comment)}" for comment in comments]
    lines.extend(_entry_lines(top_level))
    for key, table in sections.items():
        if key == "actions":
            for name, action in table.items():
                lines.extend(_section_lines(f"actions.{_toml_key(name)}", action))
        else:
            lines.extend(_section_lines(key, table))
    return "\n".join(lines) + "\n"


def _section_lines(header: str, table: dict[str, Any]) -> Iterator[str]:
    yield ""
    yield f"[{header}]"
    yield from _entry_lines(table)


def _entry_lines(table: dict[str, Any]) -> Iterator[str]:
    """Yield a line for each key, except that an array of tables has a line for each item."""
    for key, value in table.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            yield f"{_toml_key(key)} = ["
            for item in value:
                yield f"  {_inline(item)},"
            yield "]"
        else:
            yield f"{_toml_key(key)} = {_inline(value)}"


def _inline(value: Any) -> str:
    """Return any value as TOML on one line."""
    if type(value) is float:
        return repr(value)  # TOML spells floats as Python does.
    if isinstance(value, dict):
        entries = [f"{_toml_key(key)} = {_inline(item)}" for key, item in value.items()]
        return "{ " + ", ".join(entries) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return _toml_scalar(value)


# A listed spec repeats a few keys and values very often, so their spellings are cached.
@lru_cache(maxsize=2**16)
def _toml_key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


@lru_cache(maxsize=2**16, typed=True)
def _toml_scalar(value: Any) -> str:
    return tomli_w.dumps({"x": value}).removeprefix("x = ").removesuffix("\n")


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        if _SCALARS.issuperset(map(type, value.values())):
            return value  # So it is with nearly all of a listed spec's many rows.
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value
