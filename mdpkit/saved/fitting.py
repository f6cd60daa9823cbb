"""Making a model's `Policy` of a file, or of a policy that was loaded from one.

The decisions come as one `Coded` column. So each is checked only once, however many states and
times have it.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from mdpkit.base.arrays import PIECE, Array
from mdpkit.base.columns import Coded
from mdpkit.base.errors import input_error
from mdpkit.base.names import Names
from mdpkit.base.text import listing
from mdpkit.model.display import state_columns
from mdpkit.model.domains import Domain, RangeDomain
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.matching import Values, plain
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.policy_input import GivenStates, policy_from_choices, unknown_states
from mdpkit.model.schedules import from_schedule
from mdpkit.model.states import VariableStates
from mdpkit.saved.controllers import needs_observations
from mdpkit.saved.flat_rows import Expected
from mdpkit.saved.on_ranks import opened_on_ranks
from mdpkit.saved.policy import SavedPolicy
from mdpkit.saved.reading import opened
from mdpkit.saved.rows import Rows, literal
from mdpkit.saved.states import columns_of


def read_policy(path: Path, mdp: MDP, encoding: str | None = None) -> Policy:
    """Read the policy for `mdp` from a file, every state of which the model must have."""
    expected = Expected(state_columns(mdp.states), Names(mdp.actions).names)
    is_alone = mdp.comm.size == 1
    opening = opened if is_alone else partial(opened_on_ranks, comm=mdp.comm)
    with opening(path, mdp.limits, encoding, expected) as content:
        if isinstance(content, Controller):
            raise needs_observations(f"the policy in {path}")
        rows = content if isinstance(content, Rows) else _rows_of(content)
        n_times = int(mdp.comm.max(rows.horizon or 1))
        if is_alone:
            return _policy(mdp, _looked_up(rows, mdp), rows.decisions, n_times)
        return _policy(mdp, *_handed_to_owners(rows, mdp), n_times)


def _rows_of(saved: SavedPolicy) -> Rows:
    decisions = saved.decisions.column(saved.codes.ravel())
    return Rows(columns_of(saved.states), decisions, horizon=saved.codes.shape[1])


def _looked_up(rows: Rows, mdp: MDP) -> GivenStates:
    if isinstance(rows.states, dict):
        return _states(rows.states, mdp)
    return GivenStates.of(mdp, rows.states)


def _handed_to_owners(rows: Rows, mdp: MDP) -> tuple[GivenStates, Coded]:
    """Given any rows on each rank, return the states and the decisions of those that it owns.

    A rank keeps its own rows, and shows the *strays* to all the others, a few at a time.
    """
    comm = mdp.comm
    indices: list[Array] = []
    decisions: list[Coded] = []

    def keep_own(some: Rows) -> GivenStates:
        given = _looked_up(some, mdp)
        own = np.flatnonzero(given.indices >= 0)
        indices.append(given.indices[own])
        decisions.append(some.decisions_at(own))
        return given

    strays = np.flatnonzero(keep_own(rows).indices < 0)
    while n_showing := comm.sum(int(len(strays) > 0)):
        shown, strays = np.split(strays, [1 + PIECE // n_showing])
        for some in filter(len, comm.gather(rows.at(shown))):
            unknown_states(mdp, keep_own(some)).raise_if_any()
    own = np.concatenate(indices)
    return GivenStates(own, lambda row: mdp.states[own[row]]), Coded.joined(decisions)


def fitted(saved: SavedPolicy, mdp: MDP) -> Policy:
    """Make the same choices in a model. As for a `Policy`, states that it lacks are passed over."""
    states = _states(columns_of(saved.states), mdp)
    shared = np.flatnonzero(mdp.comm.any_each(states.indices >= 0))
    if not len(shared):
        example = saved.states.label(0)
        raise input_error(f"the model has none of the policy's states, such as {example}")
    given = GivenStates(states.indices[shared], lambda row: states.at(shared[row]))
    decisions = saved.decisions.column(saved.codes[shared].ravel())
    return _policy(mdp, given, decisions, n_times=saved.codes.shape[1])


def _policy(mdp: MDP, states: GivenStates, decisions: Coded, n_times: int) -> Policy:
    """Build the policy from each state's decisions, which are one for all times or one for each."""
    _check_once_each(states.indices, mdp)
    by_time = np.ascontiguousarray(decisions.codes.reshape(len(states.indices), n_times).T)
    # Times with the same decisions are checked together. If all are alike, there is no schedule.
    alike_by_rank = mdp.comm.gather(Coded.of_values(map(bytes, by_time)).codes.tolist())
    alike = Coded.of_values(zip(*alike_by_rank, strict=True))

    def policy_at(model: MDP, time: int) -> Policy:
        return policy_from_choices(model, states, Coded(decisions.items, by_time[time]))

    return from_schedule(mdp, n_times if len(alike.items) > 1 else 1, policy_at, alike.codes)


def _check_once_each(indices: Array, mdp: MDP) -> None:
    known = indices[indices >= 0]
    is_repeated = np.bincount(known)[known] > 1
    if is_repeated.any():
        label = mdp.states.label(known[is_repeated.argmax()])
        raise input_error(f"the state {label} is given twice")


def _states(columns: Mapping[str, Values], mdp: MDP) -> GivenStates:
    """Find the states, given a column for each variable, or else one of names."""
    states = mdp.states
    needed = states.variables or ("state",)
    if columns.keys() != set(needed):
        raise input_error(
            f"the policy's states go by {listing(columns)}, but the model's by {listing(needed)}"
        )
    if isinstance(states, VariableStates):
        domains = states.space.domains
        values = {name: _members(columns[name], domain) for name, domain in domains.items()}
        return GivenStates(
            states.indices_by_variable(values),
            lambda row: {name: plain(own[row]) for name, own in values.items()},
        )
    names = list(columns["state"])
    given = GivenStates.of(mdp, names)
    if (given.indices >= 0).all():
        return given
    # A sheet may lose the spaces around a name, so names are also known without them.
    known = map(str, states.names_at(np.arange(mdp.n_states)))
    padded = {name.strip(): name for name in known if name != name.strip()}
    return GivenStates.of(mdp, [padded.get(str(name), name) for name in names])


def _members(cells: Values, domain: Domain) -> Values:
    """Read the values of one variable. A label is taken as it is written."""
    if not isinstance(cells[0], str):
        return cells
    if isinstance(domain, RangeDomain):
        with suppress(ValueError, TypeError):
            return list(map(int, cells))
    texts = Coded.of_values(cells)
    members = [
        literal(text.strip()) if isinstance(text, str) and domain.index_of(text) is None else text
        for text in texts.items
    ]
    return Coded(members, texts.codes).values()
