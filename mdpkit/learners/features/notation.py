"""Reading a kind of features from text such as `tiles:tilings=16,tiles=8x4,x1=-3..3`."""

import re
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.base.text import listing, quote, suggest
from mdpkit.learners.features.kinds import KINDS, Kind

_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,18}\s*")


def parse_kind(text: str, other_names: Iterable[str] = ()) -> Kind:
    """Return the kind that the text describes. `other_names` are suggested for an unknown one."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    kind = KINDS.get(name)
    if kind is None:
        others = list(other_names)
        if name in others:
            raise input_error(f"the features {quote(name)} are the spec's, and take no settings")
        remedy = suggest(name, [*others, *KINDS])
        raise input_error(f"there are no features called {quote(name)}", remedy=remedy)

    settings: dict[str, Any] = {}
    ranges: dict[Any, Any] = {}
    for part in filter(str.strip, rest.split(",")):
        before, equals, value = (each.strip() for each in part.rpartition("="))
        key = before if equals else kind.main_setting
        is_range = bool(equals) and ".." in value
        if key in (ranges if is_range else settings):
            remedy = "Join sizes with x, as in 8x4, and variables with +."
            raise input_error(f"{key} is given twice in {quote(text)}", remedy=remedy)
        if is_range:
            ranges[key] = tuple(value.split(".."))
        else:
            settings[key] = _setting(kind, key, value)
    return kind(**settings, ranges=ranges)


def _setting(kind: type[Kind], key: str, value: str) -> Any:
    """Return a setting's value. What is not a number stays text, for the kind to refuse."""
    known = [field.name for field in fields(kind) if not field.kw_only] + ["variables"]
    if key not in known:
        remedy = f"Its settings are {listing(known)}. A variable's range is written x1=-3..3."
        raise input_error(f"{kind.name} has no setting {quote(key)}", remedy=remedy)
    if key == "variables":
        return [name.strip() for name in value.split("+") if name.strip()]
    parts = re.split("[x\N{MULTIPLICATION SIGN}]", value)
    if not all(map(_INTEGER.fullmatch, parts)):
        if "+" in value or value.isidentifier():
            raise input_error(
                f"{key} must be a whole number, not {quote(value)}",
                remedy="Variables are chosen as in variables=x0+x1.",
            )
        return value
    return int(value) if len(parts) == 1 else tuple(map(int, parts))
