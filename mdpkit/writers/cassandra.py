"""Writing a POMDP in Cassandra's format, for pomdp-solve, SARSOP and others.

The format has every action in every state, no terminal states, and observations that depend only on
the action and the next state. A model that does not fit is changed into one with the same value.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mdpkit.base.arrays import Array, Matrix, csr, distinct_rows, offsets_of, owners_of
from mdpkit.base.errors import input_error
from mdpkit.base.output import replacing
from mdpkit.base.text import listing, printable, quote
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.readers.cassandra.tokens import KEYWORDS
from mdpkit.writers.flat import action_names, as_payoffs, distinct_texts, state_names
from mdpkit.writers.unrolled import unrolled_pomdp

_RESERVED = (*KEYWORDS, "include", "exclude", "uniform", "identity", "reset", "reward", "cost")
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]+")


class _Tables(NamedTuple):
    """A model with a row for each state and action, in that order, and no terminal state.

    `origins` has the model's own state for each of these, of which several may be copies of one.
    """

    origins: Array
    start: Array
    transitions: Matrix
    likelihoods: Matrix
    rewards: Array


def write(mdp: MDP, path: Path, notes: list[str]) -> None:
    """Refuse a model without observations."""
    remedy = "An MDP can be written as .toml, .json, .csv, .npz or .prism."
    raise input_error("a .pomdp file needs a model with observations", remedy=remedy)


def write_pomdp(pomdp: POMDP, path: Path, notes: list[str]) -> None:
    """Write the file, and add to `notes` what is changed or lost."""
    mdp = pomdp.mdp
    mdp.check_criterion()
    if not mdp.n_pairs:
        raise input_error("a .pomdp file needs an action, and every state is terminal")
    if mdp.horizon is not None and (mdp.horizon_values != mdp.terminal_values).any():
        pomdp = unrolled_pomdp(pomdp, notes)
    notes += _losses(pomdp)
    tables = _tables_of(pomdp, notes)
    own_states = state_names(pomdp.mdp)
    names = [
        _legal_names([own_states[state] for state in tables.origins.tolist()], "s", notes),
        _legal_names(action_names(pomdp.mdp), "a", notes),
        _legal_names(pomdp.observations.labels, "o", notes),
    ]
    with replacing(path) as out:
        out.writelines(f"{line}\n" for line in _lines(pomdp.mdp, tables, *names))


def _losses(pomdp: POMDP) -> list[str]:
    mdp, notes = pomdp.mdp, []
    if mdp.horizon is not None:
        notes.append(f"The file holds no horizon: load it with --horizon {mdp.horizon}.")
    if mdp.is_average:
        notes.append("The file cannot ask for the average: load it with --average.")
    if mdp.question.measures:
        notes.append(f"The measures are not kept: {listing(mdp.question.measures)}.")
    if pomdp.make_outcomes is not None:
        outcomes = pomdp.outcomes_at()
        firsts = outcomes.offsets[owners_of(outcomes.offsets)]
        if (outcomes.rewards != outcomes.rewards[firsts]).any():
            notes.append(f"Each outcome has its action's mean {mdp.objective}.")
    return notes


def _tables_of(pomdp: POMDP, notes: list[str]) -> _Tables:
    mdp, signals = pomdp.mdp, pomdp.signals_at(0)
    n_states, n_actions = mdp.n_states, len(mdp.actions)
    mdp.limits.check_transitions(n_states * n_actions)
    states, actions = np.divmod(np.arange(n_states * n_actions), n_actions)

    # Each terminal state gets a pair and an arrival of its own, by which it stays where it is.
    stopped = np.flatnonzero(mdp.terminal)
    staying = sparse.eye_array(len(stopped), format="csr")
    steps = sparse.block_diag([signals.steps, staying], format="csr")
    arrival_states = np.append(signals.states, stopped)
    rewards = mdp.rewards + mdp.discount * (mdp.transitions @ mdp.terminal_values)
    rewards = np.append(rewards, np.zeros(len(stopped)))
    if len(stopped):
        paid = ", and their values are paid on entry" if mdp.terminal_values.any() else ""
        notes.append(f"Terminal states become free self-loops{paid}.")

    # States that share a belief have the same actions, and so the same first one.
    pairs = mdp.pairs_of(states, actions)
    if ((pairs < 0) & ~mdp.terminal[states]).any():
        notes.append("An action that a state lacks does what the state's first action does.")
    stand_ins = mdp.state_offsets[:-1].astype(np.int64)
    stand_ins[stopped] = mdp.n_pairs + np.arange(len(stopped))
    pairs = np.where(pairs < 0, stand_ins[states], pairs)
    steps, rewards = steps[pairs], rewards[pairs]

    # A state has a copy for each distribution of the observation with which one action enters it.
    entry_actions, arrivals = actions[owners_of(steps.indptr)], steps.indices
    targets, is_own = arrival_states[arrivals], arrivals < len(signals.states)
    own = np.flatnonzero(is_own)
    examples, ways = distinct_rows([targets[own], entry_actions[own], arrivals[own]], len(own))
    examples = own[examples]
    moves = targets[examples] * n_actions + entry_actions[examples]
    ranks = np.arange(len(moves)) - np.searchsorted(moves, moves)
    n_copies = np.ones(n_states, np.int64)
    np.maximum.at(n_copies, targets[examples], ranks + 1)
    if n_copies.max() > 1:
        notes.append(
            "An observation depends on more than the action and the next state, "
            f"so copies take the states from {n_states:,} to {n_copies.sum():,}."
        )
    firsts = offsets_of(n_copies)
    origins = owners_of(firsts)
    columns = firsts[targets]
    columns[own] += ranks[ways]
    mdp.limits.check_states(len(origins))
    mdp.limits.check_transitions(int(np.diff(steps.indptr) @ n_copies[states]))

    # A row of `O` that no transition uses must still be a distribution. It has the first column.
    unused = csr(np.ones(1), np.zeros(1, np.int64), np.arange(2), len(pomdp.observations))
    shown = np.full(len(origins) * n_actions, len(signals.states))
    shown[columns[examples] * n_actions + entry_actions[examples]] = arrivals[examples]
    rows = (origins[:, np.newaxis].astype(np.int64) * n_actions + np.arange(n_actions)).ravel()
    start = np.zeros(len(origins))
    start[firsts[:-1]] = mdp.start
    tables = _Tables(
        origins,
        start,
        csr(steps.data, columns, steps.indptr, len(origins))[rows],
        sparse.vstack([signals.observations, unused], format="csr")[shown],
        rewards[rows],
    )
    return _paying_at_start(tables, mdp)


def _paying_at_start(tables: _Tables, mdp: MDP) -> _Tables:
    """Start in a new copy of each terminal state that has a value, which pays that once."""
    owed = np.flatnonzero(tables.start * mdp.terminal_values[tables.origins])
    if not len(owed):
        return tables
    n_old, n_actions = len(tables.origins), len(mdp.actions)
    kept = np.append(np.arange(n_old), owed)
    rows = (kept[:, np.newaxis] * n_actions + np.arange(n_actions)).ravel()
    transitions, start = tables.transitions[rows], tables.start[kept]
    transitions.resize(len(rows), len(kept))
    start[owed] = 0
    values = np.repeat(mdp.terminal_values[tables.origins[owed]], n_actions)
    rewards = np.append(tables.rewards, values)
    return _Tables(tables.origins[kept], start, transitions, tables.likelihoods[rows], rewards)


def _legal_names(names: Sequence[object], prefix: str, notes: list[str]) -> list[str]:
    """Return names that begin with a letter, or else the numbers from 0 if they are just those."""
    texts = list(map(str, names))
    if texts == list(map(str, range(len(texts)))):
        return texts
    plain = (_ILLEGAL.sub("_", text).strip("_") for text in texts)
    legal = distinct_texts(
        [text if text[:1].isalpha() and text not in _RESERVED else prefix + text for text in plain]
    )
    changed = [(old, new) for old, new in zip(texts, legal, strict=True) if old != new]
    if changed:
        notes.append(f"Names change, as {quote(changed[0][0])} does to {quote(changed[0][1])}.")
    return legal


def _lines(
    mdp: MDP, tables: _Tables, states: list[str], actions: list[str], observations: list[str]
) -> Iterator[str]:
    yield from (f"# {printable(text)}" for text in (mdp.name, mdp.description) if text)
    yield f"discount: {_number(mdp.discount)}"
    yield f"values: {mdp.objective}"
    for keyword, names in {
        "states": states,
        "actions": actions,
        "observations": observations,
    }.items():
        yield f"{keyword}: {len(names) if names[0] == '0' else ' '.join(names)}"
    yield f"start: {' '.join(map(_number, tables.start.tolist()))}"

    heads = [f"{action} : {state}" for state in states for action in actions]
    for keyword, matrix, columns in (
        ("T", tables.transitions, states),
        ("O", tables.likelihoods, observations),
    ):
        yield ""
        entries = owners_of(matrix.indptr).tolist(), matrix.indices.tolist(), matrix.data.tolist()
        for row, column, probability in zip(*entries, strict=True):
            yield f"{keyword}: {heads[row]} : {columns[column]} {_number(probability)}"
    yield ""
    for head, payoff in zip(heads, as_payoffs(mdp, tables.rewards).tolist(), strict=True):
        if payoff:
            yield f"R: {head} : * : * {_number(payoff)}"


def _number(value: float) -> str:
    """Return the digits that give this float again, with no exponent, which some readers refuse."""
    text = repr(float(value))
    return np.format_float_positional(value, trim="0") if "e" in text else text
