"""A model as plain names and one flat list of outcomes, which most formats are made of.

A built model may have states that are combinations of variables, and transitions that take several
draws. The functions here do away with both, and say in `notes` what that loses.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, owners_of
from mdpkit.base.names import Names
from mdpkit.base.text import quote
from mdpkit.model.criterion import Total
from mdpkit.model.joint_outcomes import outcomes_of
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.states import Name
from mdpkit.writers.timed_rows import Rows, timed_rows

_MOST_OUTCOMES = 5_000_000
_MOST_OUTCOMES_PER_TRANSITION = 4
"""A model that is large anyway may pass `_MOST_OUTCOMES`, up to this many times its size."""


def state_names(mdp: MDP) -> list[Name]:
    """Return each state's name, which for one with variables is a label such as "x=1, y=2"."""
    return mdp.states.names_at(np.arange(mdp.n_states))


def action_names(mdp: MDP) -> list[Name]:
    """Return each action's name."""
    return Names(mdp.actions).names


def distinct_texts(texts: list[str]) -> list[str]:
    """Return the texts, with `-2`, `-3` and so on after any that comes again."""
    taken, result = set(texts), []
    last_numbers: dict[str, int] = {}
    for text in texts:
        name = text
        while text in last_numbers and name in taken:
            last_numbers[text] += 1
            name = f"{text}-{last_numbers[text]}"
        last_numbers.setdefault(text, 1)
        taken.add(name)
        result.append(name)
    return result


def as_payoffs(mdp: MDP, rewards: Array) -> Array:
    """Return a model's rewards in the user's terms, which are costs if the objective is cost."""
    return mdp.sign * rewards + 0.0  # Adding 0.0 turns -0.0 into 0.0.


def flat_rows(mdp: MDP, notes: list[str], *, holds_state_rates: bool) -> Rows:
    """Return a row for each outcome, and add to `notes` what a flat model loses.

    `holds_state_rates` says whether the format has such a table as `reward_rate`.
    """
    if mdp.timing is None:
        outcomes = flat_outcomes(mdp, notes)
        rows = Rows(outcomes, {"probability": outcomes.probabilities})
    else:
        rows = timed_rows(mdp, notes, holds_state_rates=holds_state_rates)
    notes.extend(naming_notes(mdp))
    return rows


def naming_notes(mdp: MDP) -> list[str]:
    """Return a note if the model's states have variables, which `state_names` does away with."""
    if mdp.states.variables:
        return [f"Variables become names, such as {quote(mdp.states.label(0))}."]
    return []


def flat_outcomes(mdp: MDP, notes: list[str]) -> Outcomes:
    """Return the outcomes of a model in discrete time as one draw, noting what that loses."""
    most = max(_MOST_OUTCOMES, _MOST_OUTCOMES_PER_TRANSITION * mdp.transitions.nnz)
    if mdp.measures and len(mdp.outcomes) == 1:
        outcomes, are_exact = mdp.outcomes[0], True  # Merging outcomes would blur their measures.
    else:
        outcomes, are_exact = outcomes_of(mdp, None, most)
        if mdp.measures:
            notes.append("Each outcome has its action's mean of each measure.")
    counts = np.diff(outcomes.offsets)
    measures = {
        name: outcomes.measures[name] if name in outcomes.measures else np.repeat(means, counts)
        for name, means in mdp.measures.items()
    }
    if not are_exact:
        notes.append("There are too many outcomes to list, so each has its action's mean reward.")
    return replace(outcomes, measures=measures)


def changes_to_optimum(mdp: MDP) -> list[str]:
    """Return the name of each part of the question without which the optimum is another."""
    question = mdp.question
    parts = {"[constraints]": bool(question.constraints), "logit": question.logit is not None}
    return [name for name, is_there in parts.items() if is_there]


def never_stopping_notes(mdp: MDP) -> list[str]:
    """Return a note if the model has a PRISM property's criterion, which a spec cannot state."""
    if isinstance(mdp.criterion, Total) and mdp.criterion.never_stopping:
        return [
            "In a spec, a run that never stops keeps its total, "
            "while the property counts it as infinite."
        ]
    return []


def transition_columns(mdp: MDP, rows: Rows) -> tuple[str, ...]:
    """Return the names of the items that `transition_rows` yields, as a spec spells them."""
    return ("from", "action", "to", *rows.weights, mdp.objective)


def transition_rows(mdp: MDP, rows: Rows, names: list[Name]) -> Iterator[tuple[Any, ...]]:
    """Yield a row for each outcome. The action is None if the model has no actions."""
    outcomes = rows.outcomes
    pairs, actions = owners_of(outcomes.offsets), action_names(mdp)
    for state, action, target, *numbers in zip(
        mdp.pair_states[pairs].tolist(),
        mdp.pair_actions[pairs].tolist(),
        outcomes.targets.tolist(),
        *(column.tolist() for column in rows.weights.values()),
        as_payoffs(mdp, outcomes.rewards).tolist(),
        strict=True,
    ):
        action_name = actions[action] if mdp.has_actions else None
        yield names[state], action_name, names[target], *numbers
