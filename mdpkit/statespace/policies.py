"""A policy that a spec writes as an expression, whose value is an action."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import KeyLocation, SpecError, input_error
from mdpkit.base.source import Source, locating
from mdpkit.base.text import listing
from mdpkit.expressions.build import constant
from mdpkit.expressions.evaluate import evaluate
from mdpkit.expressions.finder import Finder
from mdpkit.expressions.meanings import Meaning
from mdpkit.expressions.scope import Scope
from mdpkit.expressions.tree import TIME, Node
from mdpkit.expressions.values import Value, is_of_type, quoted, require
from mdpkit.model.domains import ListDomain
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.schedules import at_all_times, scheduled
from mdpkit.model.states import Name, VariableStates
from mdpkit.statespace.times import checked_horizon, periods_of
from mdpkit.statespace.variables import Variables, evaluate_on_states

STATE = "state"
"""In a policy or a feature of the listed form, the one variable: the state's name."""

BUILT_IN = (STATE, "time", "discount")
"""In such a policy, a state or an action with one of these names needs quotes."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def as_integers(names: Sequence[Name]) -> list[int] | None:
    """Return the names as integers, if every one of them spells one."""
    are_integers = all(_INTEGER.fullmatch(str(name)) for name in names)
    return list(map(int, names)) if are_integers else None


@dataclass(frozen=True)
class RulePolicy:
    """A policy's expression, which is evaluated only when the policy is asked for.

    It keeps the spec's `source`, so that a mistake found then can still be shown in its line.
    """

    node: Node
    variables: Variables
    source: Source | None

    def __call__(self, mdp: MDP) -> Policy:
        """Return the policy. The expression is not consulted in a state that has only one action.

        Raises:
            SpecError: If the expression fails, or gives an action that is not available.
        """
        with locating(self.source):
            if TIME not in self.node.uses:
                return at_all_times(mdp, self._stationary)
            horizon = checked_horizon(self.node, mdp.horizon, mdp.limits)
            return scheduled(mdp, self._at_time, periods_of([self.node], horizon, mdp.limits))

    def _at_time(self, mdp: MDP, time: int) -> Policy:
        return replace(self, variables=self.variables.at_time(time))._stationary(mdp)

    def _stationary(self, mdp: MDP) -> Policy:
        states = mdp.states
        keys = states.keys if isinstance(states, VariableStates) else np.arange(len(states))
        by_name = Finder(mdp.actions)
        numbers = None if isinstance(states, VariableStates) else as_integers(mdp.actions)

        def action_indices(value: Value) -> Array:
            is_name = is_of_type(value, str)
            if numbers is not None:
                return np.where(is_name, by_name.find(value), Finder(numbers).find(value))
            require(is_name, lambda row: f"a policy must give an action, not {quoted(value, row)}")
            return by_name.find(value)

        pairs = mdp.state_offsets[:-1].copy()
        deciding = np.flatnonzero(np.diff(mdp.state_offsets) > 1)
        actions = evaluate_on_states(self.node, self.variables, keys[deciding], action_indices)
        pairs[deciding] = mdp.pairs_of(deciding, actions)
        is_unavailable = pairs < 0
        if is_unavailable.any():
            raise self._unavailable(mdp, keys, int(np.argmax(is_unavailable)))
        return Policy.from_pairs(mdp, pairs)

    def _unavailable(self, mdp: MDP, keys: Array, state: int) -> SpecError:
        frame = self.variables.frame(keys[[state]])
        chosen = evaluate(self.node, frame, lambda value: quoted(value, 0))
        actions = mdp.actions_of(state)
        remedy = f"The actions there are {listing(actions, 12)}."
        if len(actions) > 12:
            remedy += f" The last is {actions[-1]}. A choice must be exactly one of its values."
        return input_error(
            f"the policy chooses {chosen}, which is not available",
            self.node.site,
            remedy,
            f"in state {mdp.states.label(state)}",
        )


def state_variable(states: Sequence[Name]) -> tuple[Variables, dict[str, None]]:
    """Return the one variable of named states, and its labels.

    `state` is a number if all the names are integers. Otherwise they are its labels.
    """
    numbers = as_integers(states)
    labels = {} if numbers is not None else dict.fromkeys(map(str, states))
    return Variables({STATE: ListDomain(tuple(numbers or labels))}), labels


def scope_with_state(outer: Scope, labels: dict[str, None], text: str, site: KeyLocation) -> Scope:
    """Return a scope with `state`, which hides any other such name, and the labels in `text`."""
    scope = outer.inner()
    scope.meanings[STATE] = Meaning("variable", labels, site)
    for word in re.findall(r"\w+", text):
        if word in labels and word not in scope.meanings and word not in BUILT_IN:
            scope.define(word, "label", site)
    return scope


def listed_policy(
    written: str, site: KeyLocation, outer: Scope, states: Sequence[Name], actions: Sequence[Name]
) -> RulePolicy:
    """Read an expression as a policy over named states."""
    variables, labels = state_variable(states)
    if written in actions:  # An action's whole name means that action, even if it cannot be parsed.
        return RulePolicy(constant(written, site), variables, None)
    scope = scope_with_state(outer, labels, written, site)
    signatures: dict[str, list[Finder]] = {
        str(name): [] for name in actions if name not in BUILT_IN
    }
    return RulePolicy(scope.resolve_policy(written, site, signatures), variables, None)
