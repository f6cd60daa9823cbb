"""A rule in words, a line for each case."""

import numpy as np

from mdpkit.base.text import listing
from mdpkit.explanations.conditions import Condition, Membership
from mdpkit.explanations.formulas import Action, Computed, Fixed, Linear
from mdpkit.explanations.groups import states_by_action
from mdpkit.explanations.rules import Case, Rule
from mdpkit.explanations.terms import clipped, combination, number_text
from mdpkit.model.display import Spelling
from mdpkit.model.policy import Policy
from mdpkit.statespace.policies import as_integers

_MOST_LISTED = 12
_COMPARISONS = {"<=": "is {} or less", ">=": "is {} or more", ">": "is above {}", "==": "is {}"}

Line = tuple[str, str]
"""When it applies, and what is done."""


def lines_of(rule: Rule, policy: Policy) -> list[Line]:
    """The rule's cases in order. Without variables or formulas, they are its groups of states."""
    mdp = policy.mdp
    parts = [part for case in rule.cases for part in case.tests]
    is_by_name = not mdp.states.variables and all(test.term.text == "state" for test in parts)
    if is_by_name and all(isinstance(case.action, Fixed) for case in rule.cases):
        return group_lines(policy)
    names = Spelling(mdp.states, mdp.actions, "table").actions
    lines = []
    for position, case in enumerate(rule.cases):
        action = case.action
        done = str(names[action.index]) if isinstance(action, Fixed) else _in_words(action)
        lines.append((_when(case, is_first=position == 0), done))
    return lines


def group_lines(policy: Policy) -> list[Line]:
    """A line for each action, with the states that take it at time 0."""
    mdp = policy.mdp
    names = Spelling(mdp.states, mdp.actions, "table").actions
    lines = []
    for action, states in states_by_action(policy.action_indices()).items():
        items = _runs(mdp.states.names_at(states))
        more = f" ({len(states):,} states)" if len(items) > _MOST_LISTED else ""
        lines.append((f"in {listing(items, _MOST_LISTED)}{more}", str(names[action])))
    return lines


def _runs(names: list[str | int]) -> list[str]:
    """The names, with three or more integers in a row as `4 to 9`."""
    integers = as_integers(names)
    if integers is None:
        return list(map(str, names))
    ordered = np.sort(integers)
    items = []
    for run in np.split(ordered, 1 + np.flatnonzero(np.diff(ordered) > 1)):
        items += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else list(map(str, run))
    return items


def _when(case: Case, *, is_first: bool) -> str:
    if not case.tests:
        return "always" if is_first else "otherwise"
    return ("if " if is_first else "else if ") + " and ".join(map(_test_in_words, case.tests))


def _test_in_words(test: Condition) -> str:
    term = test.term
    if isinstance(test, Membership):
        verb = "is not" if test.is_negated else "is"
        if len(test.members) == 1:
            return f"{term.text} {verb} {test.written[0]}"
        return f"{term.text} {verb} one of {listing(test.written, _MOST_LISTED)}"
    if term.kind == "truth" or test.between_sides is not None:
        return test.text
    operator, number = test.comparison
    return f"{term.text} {_COMPARISONS[operator].format(number_text(number))}"


def _in_words(action: Action) -> str:
    """A single choice gets its name. One that makes up a shortfall is "up to" a level."""
    assert isinstance(action, Computed)
    formula, name = action.formulas[0], action.family.name
    if len(action.formulas) > 1 or not isinstance(formula, Linear):
        return action.text
    choice, exact = formula.choice, combination(formula.parts, formula.offset)
    amount = formula.term.text
    if choice.snap is not None and choice.snap(exact).text.startswith("max(("):
        amount = f"{clipped(exact, formula.low, formula.high).text}, rounded down to its grid"
    is_shortfall = all(size == -1 and not term.uses_time for size, term in formula.parts)
    is_rounded = any(word in amount for word in ("round", "ceil(")) or exact.kind == "real"
    if (
        name
        and is_shortfall
        and not is_rounded
        and formula.offset > 0
        and choice.values[0] in (0, 1)
    ):
        return f"{name} up to {number_text(formula.offset)}: {choice.name} = {amount}"
    return f"{name}, with {choice.name} = {amount}" if name else f"the action {amount}"
