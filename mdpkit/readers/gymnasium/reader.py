"""Reading the transition table of a Gymnasium toy-text environment."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, csr, offsets_of
from mdpkit.base.errors import input_error
from mdpkit.base.extras import import_optional
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.base.text import quote
from mdpkit.model.build import Draft, build, rows_of
from mdpkit.model.criterion import Criterion, Unspecified, checked_criterion, keywords_of
from mdpkit.model.gym_spaces import check_single
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.states import Name
from mdpkit.readers.arrays.pairs import draft_of_pairs
from mdpkit.readers.gymnasium.verify import SAMPLE_INSTEAD, check_against, items_of, unwrapped
from mdpkit.readers.overrides import Overrides

END = "end"
"""The name of the terminal state that is added if the table's own states will not do."""


@dataclass(frozen=True, eq=False)
class _FlatTable:
    """A transition table as arrays. States and actions are indices from 0."""

    state_names: range
    """The environment's own numbers, which may start anywhere."""
    action_names: range

    # These have an item for each state-action pair.
    pair_states: Array
    pair_actions: Array
    outcome_counts: Array

    # These have an item for each outcome.
    outcome_pairs: Array
    probabilities: Array
    targets: Array
    rewards: Array
    terminated: Array


def from_gymnasium(
    env: Any,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    average: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> MDP:
    """Make a model from the table `P` of a Gymnasium environment, such as FrozenLake or Taxi.

    States and actions keep their numbers. A state that is only ever entered by terminating is
    terminal, and other terminating outcomes lead to an added state, "end". A copy of the
    environment is run for a while, to see that it does what its table says.

    Args:
        env: The environment, which is left as it is. A time limit on it is not part of the model.
        discount: The discount, from 0 to 1. At 1, with no horizon, the total is optimised.
        horizon: The number of decisions. It may go with a discount.
        average: Whether to optimise the long-run average per step, in place of those two.
        limits: The sizes past which the input is refused.

    Returns:
        The model.

    Raises:
        SpecError: If no criterion is given, the environment has no sound table, it does what its
            table does not say, or it has a wrapper that might.
        LimitError: If the model is larger than `limits` allows.
    """
    check_single(env)
    core = unwrapped(env)
    table = _table_of(core)
    flat = _flatten(table, core)
    initial = getattr(core, "initial_state_distrib", None)
    draft = _draft_of(flat, initial, checked_criterion(discount, horizon, average), limits)
    check_against(env, table, None if initial is None else np.asarray(initial))
    name = getattr(getattr(core, "spec", None), "id", None)
    return build(replace(draft, name=name))


def _table_of(core: Any) -> Any:
    table = getattr(core, "P", None)
    if not isinstance(table, Mapping | Sequence):
        raise input_error(f"{type(core).__name__} has no transition table P", remedy=SAMPLE_INSTEAD)
    if getattr(core, "fickle_passenger", False):  # An option of Taxi.
        raise input_error(
            "fickle_passenger changes the dynamics, but not the transition table",
            remedy=SAMPLE_INSTEAD,
        )
    return table


def _flatten(table: Any, core: Any) -> _FlatTable:
    """Turn the nested table into arrays, and check how its states are numbered."""
    pairs = []
    outcomes = []
    try:
        for state, by_action in items_of(table):
            for action, own_outcomes in items_of(by_action):
                pairs.append((state, action, len(own_outcomes)))
                outcomes.extend(own_outcomes)
        probabilities, targets, rewards, terminated = np.array(outcomes, float).reshape(-1, 4).T
        states, actions, outcome_counts = np.array(pairs, np.int64).T
    except (TypeError, ValueError):
        raise input_error(
            "P[state][action] must be a list of (probability, next state, reward, terminated)"
        ) from None

    first_state = int(states.min())
    state_names = range(first_state, first_state + len(table))
    space_start = int(getattr(getattr(core, "action_space", None), "start", 0))
    first_action = min(int(actions.min()), space_start)
    targets = targets - first_state
    are_targets_states = ((targets >= 0) & (targets < len(table))).all()
    if not are_targets_states or set(states.tolist()) != set(state_names):
        span = f"from {state_names[0]} to {state_names[-1]}"
        raise input_error(f"the states of P must be numbered {span}, each with an action")
    return _FlatTable(
        state_names=state_names,
        action_names=range(first_action, int(actions.max()) + 1),
        pair_states=states - first_state,
        pair_actions=actions - first_action,
        outcome_counts=outcome_counts,
        outcome_pairs=np.repeat(np.arange(len(pairs)), outcome_counts),
        probabilities=probabilities,
        targets=targets.astype(np.int64),
        rewards=rewards,
        terminated=terminated.astype(bool),
    )


def _terminal_states(flat: _FlatTable, initial: Any) -> Array:
    """Return whether each state is entered by terminating, and in no other way."""
    n_states = len(flat.state_names)
    is_possible = flat.probabilities > 0
    moves = flat.targets != flat.pair_states[flat.outcome_pairs]
    is_terminal = np.zeros(n_states, bool)
    is_terminal[flat.targets[is_possible & flat.terminated]] = True
    is_terminal[flat.targets[is_possible & ~flat.terminated & moves]] = False
    if initial is not None and np.shape(initial) == (n_states,):
        is_terminal[np.flatnonzero(initial)] = False
    return is_terminal


def _draft_of(flat: _FlatTable, initial: Any, criterion: Criterion, limits: Limits) -> Draft:
    """Return the table's model, in which states terminate, where in the table outcomes do."""
    state_names: list[Name] = list(flat.state_names)
    is_terminal = _terminal_states(flat, initial)
    is_possible = flat.probabilities > 0
    targets = flat.targets
    needs_end = is_possible & flat.terminated & ~is_terminal[targets]
    if needs_end.any():
        targets = np.where(needs_end, len(state_names), targets)
        state_names.append(END)
        is_terminal = np.append(is_terminal, True)
        if initial is not None:
            initial = np.append(initial, 0)

    kept_pairs = np.flatnonzero(~is_terminal[flat.pair_states])
    offsets = offsets_of(flat.outcome_counts)
    matrix = csr(flat.probabilities.copy(), targets.copy(), offsets, len(state_names))
    weighted_rewards = np.where(is_possible, flat.rewards, 0.0) * flat.probabilities
    mean_rewards = np.bincount(flat.outcome_pairs, weighted_rewards, len(flat.pair_states))
    draft = draft_of_pairs(
        flat.pair_states[kept_pairs],
        flat.pair_actions[kept_pairs],
        matrix[kept_pairs],
        mean_rewards[kept_pairs],
        criterion,
        states=state_names,
        actions=flat.action_names,
        initial=initial,
        terminal=is_terminal,
        limits=limits,
    )

    outcome_rows = rows_of(draft, flat.pair_states, flat.pair_actions)[flat.outcome_pairs]
    is_kept = outcome_rows >= 0
    outcomes = Outcomes.gathered(
        outcome_rows[is_kept],
        len(draft.payoffs),
        targets[is_kept],
        np.maximum(flat.probabilities[is_kept], 0),
        flat.rewards[is_kept],
    )
    # The means above served for the checks. These are of rescaled rows, and keep a constant exact.
    return replace(draft, payoffs=outcomes.mean_rewards(), make_outcomes=outcomes)


def from_registry(name: str, overrides: Overrides, limits: Limits) -> MDP:
    """Make the environment with this id, and return its model. Parameters are its options."""
    criterion = overrides.criterion(Unspecified(), limits)
    if "max_episode_steps" in overrides.parameters:
        raise input_error(
            "max_episode_steps has no effect, since it is not part of the table",
            remedy="Use --horizon.",
        )
    with registered_environment(name, overrides, limits) as env:
        mdp = from_gymnasium(env, **keywords_of(criterion), limits=limits)
    # The keywords cannot say that the criterion is unspecified.
    return replace(mdp, criterion=criterion)


def registered_environment(name: str, overrides: Overrides, limits: Limits) -> Any:
    """Make the environment with this id. Parameters are its options."""
    gymnasium = import_optional("gymnasium", f"gym:{name}")
    if ":" in name:
        raise input_error(
            f"{quote(name)} would import a module",
            remedy="In Python, make it and call from_gymnasium.",
        )
    options = overrides.settings_for(_default_options(gymnasium, name), limits)
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name, disable_env_checker=True, **options)
    except Exception as error:
        reason = str(error).partition(" was raised from")[0]
        raise input_error(f"cannot make the environment {quote(name)}: {reason}") from None


def _default_options(gymnasium: Any, name: str) -> dict[str, Any]:
    """Return the environment's default options, which show what kind of value each takes."""
    with suppress(Exception):  # Making the environment will say what is wrong with it.
        spec = gymnasium.spec(name)
        make = spec.entry_point
        if not callable(make):
            make = gymnasium.envs.registration.load_env_creator(make)
        parameters = inspect.signature(make).parameters
        defaults = {key: parameter.default for key, parameter in parameters.items()}
        return defaults | dict(spec.kwargs)
    return {}
