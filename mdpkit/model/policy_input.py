"""Policies that users give as tables of names or as arrays, checked against the model.

Each function raises `SpecError` for a policy that does not fit. Where there is a `site`, it says
where in a file the policy stands.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import EPSILON, Array, ranges, reduce_rows
from mdpkit.base.columns import Coded
from mdpkit.base.errors import MOST_PROBLEMS, ROOT, KeyLocation, Problems, SpecError, input_error
from mdpkit.base.names import Names
from mdpkit.base.text import listing, quote, suggest
from mdpkit.model.horizons import at_time
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.probability import (
    is_entry,
    precision_of,
    rounding_of,
    sum_message,
    sum_remedy,
    sums_to_one,
    without_negative_noise,
)
from mdpkit.model.schedules import from_schedule
from mdpkit.model.states import ObjectStates
from mdpkit.model.time_varying import action_sets, choices_at, rows_at

_MOST_EXPLAINED = 10_000
"""No more unknown states are looked at, though all of them may have had the same mistake."""


def unavailable(mdp: MDP, state: int, action: object, site: KeyLocation = ROOT) -> SpecError:
    """The error for a policy that chooses an action which the state with this index lacks."""
    available = mdp.actions_of(state)
    return input_error(
        f"the policy chooses {quote(action)}, which is not available",
        site,
        remedy=suggest(action, available) if available else "A terminal state has no actions.",
        witness=f"in state {mdp.states.label(state)}",
    )


class GivenStates(NamedTuple):
    """The states that a policy lists.

    Attributes:
        indices: The index of each in the model, or -1 if it has no such state.
        at: Gives one of them as it was written, by its position in the list.
    """

    indices: Array
    at: Callable[[int], Any]

    @staticmethod
    def of(mdp: MDP, states: Sequence[Any]) -> "GivenStates":
        """Look these states up."""
        return GivenStates(mdp.states.indices_of(states), states.__getitem__)


def policy_from_table(
    mdp: MDP, entries: Iterable[tuple[Any, Any]], site: KeyLocation = ROOT
) -> Policy:
    """Make a policy from (state, choice) entries, as `policy_from_choices` does."""
    listed = list(entries)
    states = GivenStates.of(mdp, [state for state, _ in listed])
    return policy_from_choices(mdp, states, Coded.of_values([each for _, each in listed]), site)


def policy_from_choices(
    mdp: MDP, given: GivenStates, choices: Coded, site: KeyLocation = ROOT
) -> Policy:
    """Make a policy from some states, and a choice for each of them.

    A choice is an action's name, or a mapping from names to probabilities. States with one action
    or none may be left out.
    """
    problems = unknown_states(mdp, given, site)
    rows = np.flatnonzero(given.indices >= 0)
    rows = rows[~mdp.terminal[given.indices[rows]]]
    choices = choices.at(rows)
    actions = Names(mdp.actions)
    names, probabilities, offsets = _options(choices.items, actions)

    counts = np.diff(offsets)[choices.codes]
    options = ranges(offsets[choices.codes], counts)
    states = np.repeat(given.indices[rows], counts)
    indices = np.array(actions.indices_of(names.items), np.int64)[names.codes]
    pairs = mdp.pairs_of(states, indices[options])

    # None stands for no choice, unless the state has an action that is None.
    is_named = np.array([name is not None for name in names.items], bool)[names.codes][options]
    for entry in np.flatnonzero((pairs < 0) & is_named)[:MOST_PROBLEMS]:
        state, name = states[entry], names.items[names.codes[options[entry]]]
        where = _site_of(mdp.states[state], site)
        problems.extend(unavailable(mdp, state, name, where).problems)
    problems.raise_if_any()
    is_chosen = (pairs >= 0) & (is_named | actions.has(None))
    pairs, probabilities = pairs[is_chosen], probabilities[options[is_chosen]]
    # Most policies list each state in order with one action, and so have nothing more to check.
    deciding = np.flatnonzero(~mdp.terminal)
    if mdp.comm.all((probabilities == 1).all() and np.array_equal(states[is_chosen], deciding)):
        by_state = np.full(mdp.n_states, -1)
        by_state[deciding] = pairs
        return Policy.from_pairs(mdp, by_state)
    weights = np.bincount(pairs, probabilities, mdp.n_pairs)
    return _policy_from_weights(mdp, weights.astype(float, copy=False), site)


def unknown_states(mdp: MDP, given: GivenStates, site: KeyLocation = ROOT) -> Problems:
    """What is wrong with each state that the model lacks."""
    problems = Problems()
    is_known, comm = given.indices >= 0, mdp.comm
    # The ranks of a distributed model may each have a list of their own states, or all one list.
    shortest, longest = comm.min(len(is_known)), comm.max(len(is_known))
    if comm.count(is_known) <= shortest == longest:
        is_known = comm.any_each(is_known)
    for position in np.flatnonzero(~is_known)[:_MOST_EXPLAINED].tolist():
        state = given.at(position)
        try:
            mdp.states.index(state)
        except SpecError as error:
            unknown = error.problems[0]
            problems.add(unknown.message, _site_of(state, site).key, unknown.remedy)
    return problems


def _options(choices: Sequence[Any], actions: Names) -> tuple[Coded, Array, Array]:
    """The names that the choices may take, their probabilities, and where each choice's start."""
    names: list[Any] = []
    probabilities: list[float] = []
    offsets = [0]
    for choice in choices:
        is_table = isinstance(choice, Mapping) and not actions.has(choice)
        for name, probability in choice.items() if is_table else [(choice, 1.0)]:
            if probability != 0:
                names.append(name)
                # What is not a number becomes NaN, and is refused with the other bad probabilities.
                is_number = type(probability) is float or isinstance(probability, Real)
                probabilities.append(probability if is_number else np.nan)
        offsets.append(len(names))
    return Coded.of_values(names), np.array(probabilities, float), np.array(offsets)


def lists_own_actions(mdp: MDP, given: object) -> bool:
    """Whether this is a list of an action for each state, which numpy would not keep as they are.

    Plain integers do not count, since they may be indices.
    """
    if not (isinstance(mdp.states, ObjectStates) and isinstance(given, list | tuple)):
        return False
    actions = Names(mdp.actions)
    return (
        len(given) == mdp.n_states
        and all(item is None or actions.has(item) for item in given)
        and not all(type(item) is int or isinstance(item, np.integer) for item in given)
    )


def policy_from_array(mdp: MDP, array: Array) -> Policy:
    """Make a policy from an action's index or name for each state, or a table of probabilities.

    The table has a row for each state and a column for each of the model's actions.
    """
    is_vector = array.shape == (mdp.n_states,)
    is_table = array.shape == (mdp.n_states, len(mdp.actions))
    if is_vector and array.dtype.kind in "iu":  # Integers.
        return _policy_from_indices(mdp, array)
    if is_table and array.dtype.kind in "biuf":  # Booleans, integers or floats.
        return _policy_from_probabilities(mdp, array)
    if is_vector and array.dtype.kind in "UO":  # Text or Python objects.
        return policy_from_table(mdp, zip(mdp.states, array.tolist(), strict=True))
    raise input_error(
        f"an array of {array.dtype} with shape {array.shape} is not a policy of this model",
        remedy=f"Give {mdp.n_states} actions or action indices, "
        f"or probabilities of shape ({mdp.n_states}, {len(mdp.actions)}).",
    )


def transferred(policy: Policy, mdp: MDP) -> Policy:
    """Make the same choices in another model, matching states and actions by name."""
    source = policy.mdp
    if mdp.comm.all(_have_same_rows(source, mdp)) and policy.n_times in (1, mdp.horizon):
        moved = replace(policy, mdp=mdp)
        _check_available(moved)
        return moved
    shared = [(index, state) for index, state in enumerate(source.states) if state in mdp.states]

    def make(choices: MDP, time: int) -> Policy:
        then = Policy.from_weights(source, policy.weights_at(time))
        return policy_from_table(
            choices, ((state, then.action_at(index)) for index, state in shared)
        )

    return from_schedule(mdp, policy.n_times, make)


def _check_available(policy: Policy) -> None:
    """Refuse a policy that may take an action at a time when it is not available."""
    mdp = policy.mdp
    sets = action_sets(mdp)
    for time in range(0 if sets is None else len(sets)):
        is_wrong = policy.weights_at(time) > 0
        is_wrong[rows_at(mdp, time)] = False
        if is_wrong.any():
            pair = int(is_wrong.argmax())
            action = mdp.actions[mdp.pair_actions[pair]]
            with at_time(time):
                raise unavailable(choices_at(mdp, time), mdp.pair_states[pair], action)


def _have_same_rows(first: MDP, second: MDP) -> bool:
    """Whether each row stands for the same state and action in both models."""
    return first is second or (
        first.actions == second.actions
        and np.array_equal(first.state_offsets, second.state_offsets)
        and np.array_equal(first.pair_actions, second.pair_actions)
        and first.states == second.states
    )


def _policy_from_indices(mdp: MDP, indices: Array) -> Policy:
    _check_not_names(mdp, indices)
    pairs = mdp.pairs_of(np.arange(mdp.n_states), indices.astype(np.int64))
    is_unavailable = (pairs < 0) & ~mdp.terminal
    if is_unavailable.any():
        state = int(is_unavailable.argmax())
        index = int(indices[state])
        action = mdp.actions[index] if 0 <= index < len(mdp.actions) else index
        raise unavailable(mdp, state, action)
    return Policy.from_pairs(mdp, pairs)


def _check_not_names(mdp: MDP, indices: Array) -> None:
    """Refuse integers that also make sense as names, as where actions are called 1, 2 and 3."""
    nonterminal = np.flatnonzero(~mdp.terminal)
    used, codes = np.unique(indices[nonterminal], return_inverse=True)
    as_names = np.array(Names(mdp.actions).indices_of(used.tolist()), np.int64)
    if (as_names < 0).any() or (as_names == used).all():
        return
    if (mdp.pairs_of(nonterminal, as_names[codes]) >= 0).all():
        raise input_error(
            "the policy's integers could be the actions' names or their indices",
            remedy="Give names as text, as in policy.astype(str), "
            "or indices as np.array(mdp.actions, str)[policy].",
        )


def _policy_from_probabilities(mdp: MDP, table: Array) -> Policy:
    precision = precision_of(table)
    is_unavailable = without_negative_noise(table, precision) != 0
    is_unavailable[mdp.terminal] = False
    is_unavailable[mdp.pair_states, mdp.pair_actions] = False
    if is_unavailable.any():
        state, action = np.argwhere(is_unavailable)[0]
        raise unavailable(mdp, state, mdp.actions[action])
    weights = table[mdp.pair_states, mdp.pair_actions].astype(float)
    return _policy_from_weights(mdp, weights, ROOT, precision)


def _policy_from_weights(
    mdp: MDP, weights: Array, site: KeyLocation, precision: float = EPSILON
) -> Policy:
    """Check that each state's weights are a distribution, and rescale them to a sum of 1."""
    weights = without_negative_noise(weights, precision)
    _check_entries(mdp, weights, site)

    n_actions = np.diff(mdp.state_offsets)
    sums = reduce_rows(np.add, weights, mdp.state_offsets, empty=1.0)
    # A state that was left out takes its only action.
    is_forced = (sums == 0) & (n_actions == 1)
    weights[mdp.state_offsets[:-1][is_forced]] = 1.0
    sums[is_forced] = 1.0

    problems = _left_out(mdp, np.flatnonzero(sums == 0), site)
    largest = reduce_rows(np.maximum, weights, mdp.state_offsets, empty=1.0)
    is_valid = sums_to_one(sums, largest, rounding_of(n_actions, precision))
    for state in np.flatnonzero((sums != 0) & ~is_valid)[:MOST_PROBLEMS]:
        message = sum_message(sums[state], f"in state {mdp.states.label(state)}, the policy's")
        problems.add(message, _site_of(mdp.states[state], site), sum_remedy(sums[state]))
    problems.raise_if_any()
    return Policy.from_weights(mdp, weights / np.repeat(sums, n_actions))


def _left_out(mdp: MDP, states: Array, site: KeyLocation) -> Problems:
    """The problem, if any, that these states have no action. It counts those of all the ranks."""
    problems, count = Problems(), mdp.comm.sum(len(states))
    if count:
        own = [(mdp.states.label(state), listing(mdp.actions_of(state))) for state in states[:1]]
        [(label, actions), *_] = chain.from_iterable(mdp.comm.gather(own))
        others = f" and {count - 1:,} more" if count > 1 else ""
        problems.add(
            f"the policy has no action for state {label}{others}",
            site.key,
            f"Its actions are {actions}. Only states with one action or none may be left out.",
        )
    return problems


def _check_entries(mdp: MDP, weights: Array, site: KeyLocation) -> None:
    """Refuse weights that are not from 0 to 1."""
    problems = Problems()
    for pair in np.flatnonzero(~is_entry(weights))[:MOST_PROBLEMS]:
        state = mdp.pair_states[pair]
        action = mdp.actions[mdp.pair_actions[pair]]
        problems.add(
            f"the policy's probability of {quote(action)} in state {mdp.states.label(state)} "
            f"is {weights[pair]:g}, not a number from 0 to 1",
            _site_of(mdp.states[state], site),
        )
    problems.raise_if_any()


def _site_of(state: object, table: KeyLocation) -> KeyLocation:
    """Where a state's entry stands, if the table of the policy stands anywhere."""
    return table / str(state) if table.path else table
