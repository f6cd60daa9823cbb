"""Making a `SavedPolicy` of a result file's rows, which a person may have edited."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.columns import Coded
from mdpkit.base.errors import ROOT, input_error
from mdpkit.base.names import Name
from mdpkit.base.text import listing, quote
from mdpkit.model.domains import Domain, ListDomain, Shapes, StateSpace, shapes_of, spread
from mdpkit.model.matching import Values
from mdpkit.model.states import States, VariableStates, state_label
from mdpkit.saved.decisions import Decisions, with_choices
from mdpkit.saved.flat_choices import split_label
from mdpkit.saved.policy import SavedPolicy
from mdpkit.saved.rows import Rows, is_integer_text, literal
from mdpkit.saved.states import SavedNames, TextDomain


def restored(rows: Rows) -> SavedPolicy:
    """The policy that these rows state. Raises `SpecError` if they state none."""
    states = _states(rows)
    written = list(map(_checked_decision, rows.decisions.items))
    names = _action_names(written, rows.typed_names)

    labels = [name for name in names if isinstance(name, str)]
    if rows.choices_in is not None:
        choices = rows.choices_in(labels)
    else:  # Only a model with variables has choices, and only in labels like `order(4)`.
        plain = (label for label in labels if not (states.variables and split_label(label)[1]))
        choices = {label: {} for label in plain}
    actions = [with_choices(name, choices.get(str(name), {})) for name in names]
    decisions, own_codes = Decisions.of(actions, written)
    decisions = replace(decisions, unexplained=frozenset(labels) - choices.keys())

    codes = own_codes[rows.decisions.codes].reshape(len(rows), -1)
    _check_draws(decisions, codes, states)
    _check_schedules(codes, states)
    return SavedPolicy(states, decisions, codes, rows.horizon)


def _checked_decision(written: Any) -> Any:
    """A decision as a `Policy` gives it: a draw leaves out what has probability 0."""
    if not isinstance(written, dict):
        if written is None or isinstance(written, str | int):
            return written
        raise input_error(f"{quote(written)} is neither an action nor a table of probabilities")
    for name, share in written.items():
        if not isinstance(share, int | float) or abs(share) > 2:
            message = f"the probability of {quote(name)} is {quote(share)}"
            raise input_error(f"{message}, not a number from 0 to 1")
    possible = {name: share for name, share in written.items() if share}
    return next(iter(possible)) if list(possible.values()) == [1] else possible


def _action_names(decisions: Sequence[Any], typed: Sequence[Name]) -> list[Name]:
    """The actions that the decisions name. Where all could be integers, they are taken to be."""
    named = (each if isinstance(each, dict) else [each] for each in decisions if each is not None)
    texts = dict.fromkeys(str(name) for names in named for name in names)
    known = {str(name): name for name in typed}
    has_labels = any(isinstance(name, str) for name in typed)
    are_integers = not has_labels and all(map(is_integer_text, texts))
    return [known.get(text, int(text) if are_integers else text) for text in texts]


def _check_draws(decisions: Decisions, codes: Array, states: States) -> None:
    bad = decisions.bad_draws()
    if len(bad):
        state = int((codes == bad[0]).any(axis=1).argmax())
        table = decisions.at(int(bad[0]))
        raise input_error(
            f"in state {states.label(state)}, the probabilities {quote(table)} are no distribution",
            remedy="Each must be from 0 to 1, and their sum must be 1.",
        )


def _check_schedules(codes: Array, states: States) -> None:
    """Refuse a blank in a schedule. A state has an action at every time, or at none."""
    is_missing = (codes == 0) & codes.any(axis=1, keepdims=True)
    if is_missing.any():
        state, time = np.unravel_index(is_missing.argmax(), codes.shape)
        raise input_error(f"the state {states.label(int(state))} has no action at time {time}")


def _states(rows: Rows) -> States:
    """The states in the order of the rows."""
    written = rows.states
    if isinstance(written, dict):
        if list(written) == ["state"]:
            return _named_states(list(written["state"]), rows.is_sheet)
        return _variable_states(written, shapes_of(written)[0], rows.is_sheet)
    if not isinstance(written[0], dict):
        return _named_states(written, rows.is_sheet)
    shapes = {name: len(own) if isinstance(own, list) else None for name, own in written[0].items()}
    return _variable_states(_columns_of(written, shapes), shapes, rows.is_sheet)


def _named_states(names: list[Any], is_sheet: bool) -> States:
    for name in names:
        if not isinstance(name, str | int | float):
            raise input_error(f"{quote(name)} is not the name of a state")
    in_order = range(len(names))
    if names == list(map(str, in_order) if is_sheet else in_order):
        return SavedNames(in_order)
    if is_sheet and all(map(is_integer_text, names)):
        names = list(map(int, names))
    states = SavedNames(names)
    _check_once_each(states, Coded.of_values(map(str, names)).codes)
    return states


def _columns_of(states: list[Any], shapes: Shapes) -> dict[str, Values]:
    """A column for each variable, given a dict for each state."""
    has_arrays = any(size is not None for size in shapes.values())
    flat = [spread(each) if has_arrays and isinstance(each, dict) else each for each in states]
    variables = flat[0].keys()
    for position, state in enumerate(flat):
        if not isinstance(state, dict) or state.keys() != variables:
            message = f"this state does not have the variables of the first, {listing(variables)}"
            raise input_error(message, ROOT / "states" / position / "state")
    return {name: list(map(itemgetter(name), flat)) for name in variables}


def _variable_states(columns: Mapping[str, Values], shapes: Shapes, is_sheet: bool) -> States:
    if not columns:
        raise input_error("the states have no variables")
    domains, indices = {}, {}
    for name in shapes_of(columns)[1]:
        coded = Coded.of_values(columns[name])
        for item in coded.items:
            if not isinstance(item, str | int | float):
                raise input_error(f"a state has {quote(item)} for {name}, which is not a value")
        domains[name], indices[name] = _domain(coded, is_sheet)
    space = StateSpace(domains, shapes)
    keys = space.encode(indices)
    states = VariableStates(space, keys, is_sorted=bool((keys[1:] > keys[:-1]).all()))
    _check_once_each(states, keys)
    return states


def _domain(column: Coded, is_sheet: bool) -> tuple[Domain, Array]:
    """The values in a variable's column, and each row's index among those."""
    indices = column.codes.astype(np.int64)
    items = tuple(column.items)
    if not all(isinstance(item, str) for item in items):
        return ListDomain(items), indices
    # A label among them shows that those which read as numbers are likely labels too.
    values = tuple(map(literal, items)) if is_sheet else items
    are_values = len(set(values)) == len(items) and not any(isinstance(v, str) for v in values)
    return TextDomain(values if are_values else items, items), indices


def _check_once_each(states: States, keys: Array) -> None:
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        label = state_label(states[int((keys == repeated[0]).argmax())])
        raise input_error(f"the state {label} is given twice")
