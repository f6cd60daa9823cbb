"""Checking what exploration has found, and turning it into the `Draft` of a model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, positions_in
from mdpkit.base.blocks import Factor, renumbered
from mdpkit.base.communicator import Communicator
from mdpkit.base.errors import ROOT, Problems
from mdpkit.base.limits import Limits
from mdpkit.base.shares import Share
from mdpkit.base.source import Source
from mdpkit.expressions.values import as_floats
from mdpkit.model.build import Draft
from mdpkit.model.criterion import has_horizon
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.states import VariableStates
from mdpkit.statespace.ownership import are_states, by_state, share_of
from mdpkit.statespace.policies import RulePolicy
from mdpkit.statespace.rules.expand import Expander, Expansion
from mdpkit.statespace.rules.explore import Exploration
from mdpkit.statespace.rules.failures import row_containing
from mdpkit.statespace.rules.ir import Program
from mdpkit.statespace.variables import Variables, evaluate_on_states


def checked_draft(
    expander: Expander, exploration: Exploration, limits: Limits, source: Source | None
) -> Draft:
    """Return the draft of the explored model, or raise a `SpecError` with every mistake."""
    program = expander.program
    variables = program.variables
    expansion, start, is_all_reachable = exploration
    keys = expansion.keys
    problems = step_problems(expander, expansion, limits)
    terminal_values, horizon_values = _final_values(program, expansion, problems)
    problems.raise_if_any()

    initial = None
    if start is not None:
        initial = by_state(start.keys, start.probabilities, keys, expander.comm)
    policies = {
        name: RulePolicy(node, variables, source) for name, node in program.policies.items()
    }
    draft = Draft(
        states=VariableStates(variables.space, keys),
        criterion=program.criterion,
        terminal_values=terminal_values,
        horizon_values=horizon_values,
        objective=program.objective,
        question=program.question,
        initial=initial,
        has_actions=program.has_actions,
        name=program.name,
        description=program.description,
        policies=policies,
        features=program.features,
        vocabulary=program.vocabulary,
        remarks=remarks(program, expansion, expander.comm),
        is_all_reachable=is_all_reachable,
        limits=limits,
        **rows_of(expander, expansion, limits),
    )
    if not program.in_continuous_time:
        return draft
    from mdpkit.statespace.rules.timed.drafts import with_durations, with_events

    return (
        with_events(draft, program, expansion) if program.waits else with_durations(draft, program)
    )


def step_problems(expander: Expander, expansion: Expansion, limits: Limits) -> Problems:
    """Return the mistakes in the steps, given the expansion of all the model's states."""
    variables, comm = expander.program.variables, expander.comm
    problems = Problems()
    is_state = are_states(expansion.targets, expansion.keys, comm)
    if not is_state.all():
        # Some step leaves `where`. A second, slower expansion finds out which.
        outside = expansion.targets[~is_state]
        problems.extend(expander.expand(expansion.keys, limits, outside=outside).problems)
    else:
        problems.extend(expansion.problems)
    if not comm.any(problems):
        _check_no_deadlocks(expansion, variables, problems, comm)
        check_distinct_labels(expansion.actions, problems)
        check_finite_payoffs(expansion, variables, problems)
    return problems


def rows_of(expander: Expander, expansion: Expansion, limits: Limits) -> dict[str, Any]:
    """Return the fields of a `Draft` that come from the steps, and so may differ by time."""
    factors, share = _factors_to_states(expansion, expander.comm)
    return {
        "actions": tuple(expansion.actions),
        "state_offsets": expansion.state_offsets,
        "pair_actions": expansion.pair_actions,
        "factors": factors,
        "share": share,
        "payoffs": expansion.payoffs,
        "measures": expansion.measures,
        "structure": tuple(expansion.structure),
        "tuning": expander.tuning,
        "make_outcomes": outcome_maker(expander, expansion.keys, limits),
    }


def outcome_maker(
    expander: Expander, keys: Array, limits: Limits
) -> Callable[[], tuple[Outcomes, ...]] | None:
    """Return the `make_outcomes` of the model that has these states."""
    return partial(expander.outcomes, keys, limits) if expander.program.has_random_payoffs else None


def _factors_to_states(
    expansion: Expansion, comm: Communicator
) -> tuple[list[Factor], Share | None]:
    """Return the factors, with a column of the last for every state, even one never entered.

    On a rank of a distributed model, the columns are those of its share, which is returned too.
    """
    *earlier, last = expansion.factors
    keys, targets = expansion.keys, expansion.targets
    if comm.is_distributed:
        share, columns = share_of(keys, targets, comm)
        n_columns = share.n_columns
    else:
        share, columns, n_columns = None, positions_in(keys, targets), len(keys)
    if len(targets) < n_columns:
        last = renumbered(last, columns, n_columns)
    return [*earlier, last], share


def _final_values(
    program: Program, expansion: Expansion, problems: Problems
) -> tuple[Array | None, Array | None]:
    """Return every state's terminal value and horizon value, each None if there is none to give."""
    keys = expansion.keys
    is_terminal = expansion.is_terminal
    terminal_values = None
    horizon_values = None
    if program.terminal_value is not None:
        terminal_values = np.zeros(len(keys))
        with problems.gathering():
            terminal_values[is_terminal] = evaluate_on_states(
                program.terminal_value, program.variables, keys[is_terminal], as_floats
            )
    if program.horizon_value is not None and has_horizon(program.criterion):
        horizon_values = np.zeros(len(keys)) if terminal_values is None else terminal_values.copy()
        with problems.gathering():
            horizon_values[~is_terminal] = evaluate_on_states(
                program.horizon_value, program.variables, keys[~is_terminal], as_floats
            )
    return terminal_values, horizon_values


def remarks(program: Program, expansion: Expansion, comm: Communicator) -> tuple[str, ...]:
    """Return the program's own remarks, and one on each of its parts that had no effect."""
    found = list(program.remarks)
    if program.has_actions:
        found += [f"the action {name} is never available" for name in expansion.unused_actions]
    found += [f"the `when` of {name} never holds" for name in expansion.unused_steps]
    idle = {event.step.site for event in program.events} - expansion.applied_sites
    found += sorted(f"the event at {site} is never enabled" for site in idle)
    can_stop = comm.any(expansion.is_terminal.any())
    if program.terminal is not None and program.terminal.uses and not can_stop:
        consequence = ", so terminal_value has no effect" if program.terminal_value else ""
        found.append(f"no state meets `terminal`{consequence}")
    return tuple(found)


def _check_no_deadlocks(
    expansion: Expansion, variables: Variables, problems: Problems, comm: Communicator
) -> None:
    """Note a problem if a state is not terminal and has no action."""
    deadlocks = np.flatnonzero((np.diff(expansion.state_offsets) == 0) & ~expansion.is_terminal)
    count = comm.sum(len(deadlocks))
    if not len(deadlocks):
        return
    witness = f"in state {variables.label(expansion.keys, deadlocks[0])}"
    if count > 1:
        witness += f", and {count - 1:,} more"
    problems.add(
        "a state that is not terminal has no action",
        (ROOT / "actions").key,
        "Make it terminal, loosen an action's `when` or range, or add an action that waits. "
        "If it never occurs, rule it out with `initial` or `where`.",
        witness,
    )


def check_distinct_labels(actions: list[str], problems: Problems) -> None:
    """Note a problem if two actions have one label."""
    seen = set()
    for label in actions:
        if label in seen:
            message = f"two actions are both labelled {label}"
            problems.add(message, (ROOT / "actions").key, "Rename one of them.")
            return
        seen.add(label)


def check_finite_payoffs(expansion: Expansion, variables: Variables, problems: Problems) -> None:
    """Note a problem if a pair's mean payoff is not finite."""
    is_finite = np.isfinite(expansion.payoffs)
    for amounts in expansion.measures.values():
        is_finite &= np.isfinite(amounts)
    if is_finite.all():
        return
    pair = int(np.argmin(is_finite))
    state = variables.label(expansion.keys, row_containing(expansion.state_offsets, pair))
    action = expansion.actions[expansion.pair_actions[pair]]
    witness = f"in state {state}, action {action}"
    problems.add("the steps' rewards overflow when added", witness=witness)
