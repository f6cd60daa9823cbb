"""Writing any model as a TOML or JSON spec in the listed form, with a table for each outcome."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.text import quote
from mdpkit.model.criterion import keywords_of
from mdpkit.model.hidden.controller import NOTHING, observation_label
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.model.question import Constraint
from mdpkit.model.states import Name
from mdpkit.readers.marks import MARK, marked_by_index
from mdpkit.writers.flat import (
    action_names,
    as_payoffs,
    distinct_texts,
    flat_rows,
    naming_notes,
    never_stopping_notes,
    state_names,
    transition_columns,
    transition_rows,
)
from mdpkit.writers.spec import write_spec
from mdpkit.writers.timed_rows import Rows


def write(mdp: MDP, path: Path, notes: list[str]) -> None:
    """Write the spec in the language that the suffix names, and add to `notes` what is lost."""
    mdp.check_criterion()
    rows = flat_rows(mdp, notes, holds_state_rates=True)
    notes.extend(never_stopping_notes(mdp))
    write_spec(_spec_of(mdp, rows), path)


def write_pomdp(pomdp: POMDP, path: Path, notes: list[str]) -> None:
    """Do as `write`, with a row for each outcome and observation."""
    mdp, outcomes = pomdp.mdp, marked_by_index(pomdp)
    mdp.check_criterion()
    measures = dict(outcomes.measures)
    observed = measures.pop(MARK).tolist()
    rows = Rows(replace(outcomes, measures=measures), {"probability": outcomes.probabilities})
    spec = _spec_of(mdp, rows)
    names = distinct_texts(pomdp.observations.labels)
    is_ever_observed = any(names[index] != NOTHING for index in set(observed))
    for row, index in zip(spec["transitions"], observed, strict=True):
        if names[index] != NOTHING or not is_ever_observed:  # With no such key, it is an MDP.
            row["observation"] = names[index] if is_ever_observed else "nothing"
    notes.extend(naming_notes(mdp))
    tables = [each for each in pomdp.observations if each and isinstance(each, Mapping)]
    if tables:
        notes.append(f"Observations become names, such as {quote(observation_label(tables[0]))}.")
    write_spec(spec, path)


def _spec_of(mdp: MDP, flat: Rows) -> dict[str, Any]:
    """Return the spec's data, with None for each key that is to be left out."""
    names = state_names(mdp)
    terminal = [names[state] for state in np.flatnonzero(mdp.terminal)]
    columns = transition_columns(mdp, flat)
    rows = [dict(zip(columns, row, strict=True)) for row in transition_rows(mdp, flat, names)]
    for name, amounts in flat.outcomes.measures.items():
        # The first row names every measure, which keeps their order, and any that is always 0.
        for row in sorted({0, *np.flatnonzero(amounts).tolist()}):
            rows[row].setdefault("measures", {})[name] = float(amounts[row])
    constraints = {each.name: _inequality(each) for each in mdp.question.constraints}
    payoff_rates = None
    if flat.reward_rates is not None:
        payoff_rates = _by_state(as_payoffs(mdp, flat.reward_rates), names)
    measure_rates = {
        name: _by_state(rates, names) for name, rates in flat.measure_rates.items() if rates.any()
    }
    return {
        "name": mdp.name,
        "description": mdp.description,
        "average": True if mdp.is_average else None,
        "discount": None if mdp.is_average else mdp.discount,
        "horizon": keywords_of(mdp.criterion)["horizon"],
        "logit": mdp.question.logit,
        "states": names,
        "actions": action_names(mdp) if mdp.has_actions else None,
        "initial": None if mdp.initial is None else _by_state(mdp.initial, names),
        "terminal": terminal or None,
        "terminal_value": _by_state(as_payoffs(mdp, mdp.terminal_values), names),
        "horizon_value": _by_state(as_payoffs(mdp, mdp.horizon_values * ~mdp.terminal), names),
        f"{mdp.objective}_rate": payoff_rates,
        "measure_rates": measure_rates or None,
        "transitions": rows,
        "constraints": constraints or None,
    }


def _inequality(constraint: Constraint) -> str:
    terms = (f"{float(weight)!r} * {name}" for name, weight in constraint.weights.items())
    return f"{' + '.join(terms)} <= {float(constraint.bound)!r}"


def _by_state(values: Array, names: list[Name]) -> dict[str, float] | None:
    """Return a table of the values that are not 0, or None if there are none."""
    table = {str(names[state]): float(values[state]) for state in np.flatnonzero(values)}
    return table or None
