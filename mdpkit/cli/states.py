"""States and values of variables, as they are typed on the command line."""

import re
from contextlib import suppress
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.base.text import listing
from mdpkit.cli.options import assignments
from mdpkit.model.domains import Domain
from mdpkit.model.mdp import MDP
from mdpkit.model.states import VariableStates
from mdpkit.readers.settings import literal
from mdpkit.report.held import held_values, variables_named

_BETWEEN_ASSIGNMENTS = re.compile(r",(?![^\[]*\])")


def named_state(mdp: MDP, text: str, flag: str) -> object:
    """Read a whole state. With a single variable, its value alone will do."""
    states = mdp.states
    if not isinstance(states, VariableStates):
        return text
    if "=" not in text and len(states.space.shapes) == 1:
        text = f"{next(iter(states.space.shapes))}={text}"
    given = held_values(variable_values(mdp, [text], flag), states)
    if missing := [name for name in states.variables if name not in given]:
        remedy = f"Write a state like '{states.label(0)}'."
        raise input_error(f"{flag} has no value for {listing(missing)}", remedy=remedy)
    return given


def variable_values(mdp: MDP, texts: list[str], flag: str) -> dict[str, Any]:
    """Read texts such as `a=1,b=rain,c=[0,2]` as values of variables."""
    parts = [part for text in texts for part in _BETWEEN_ASSIGNMENTS.split(text)]
    values: dict[str, Any] = dict(assignments(parts, flag))
    states = mdp.states
    if not isinstance(states, VariableStates):
        return values
    for name, text in values.items():
        if name == "time" and name not in states.variables:
            raise input_error(f"{flag} takes variables", remedy=f"Use --time {text}.")
        variables = variables_named(name, states)
        domain = states.space.domains[variables[0]] if variables else None
        if name not in states.variables and text.strip().startswith("["):
            items = text.strip().removeprefix("[").removesuffix("]").split(",")
            values[name] = [_item(item.strip(), domain) for item in items if item.strip()]
        else:
            values[name] = _item(text, domain)
    return values


def _item(text: str, domain: Domain | None) -> Any:
    """Read one value. A label is taken as it is written."""
    if domain is not None and domain.index_of(text) is not None:
        return text
    value = literal(text.strip())
    if value == text.strip():
        with suppress(ValueError):  # TOML has no numbers such as .5.
            return float(value)
    return value
