"""What `mdpkit check` reports: a model's sizes, and what in it looks unintended."""

from typing import Any, TextIO

import numpy as np

from mdpkit.arrays import Array
from mdpkit.errors import Problems
from mdpkit.model.graph import reached_through
from mdpkit.model.mdp import MDP
from mdpkit.report.tables import title, write_grid
from mdpkit.text import counted, listing, printable

_EXAMPLES = 5


def inspect(mdp: MDP) -> dict[str, Any]:
    """The facts, as plain data. Raises `SpecError` if one of the model's policies is not valid."""
    problems = Problems()
    for make in mdp.policies.values():
        with problems.gathering():
            make(mdp)
    problems.raise_if_any()
    warnings = list(mdp.remarks)
    if len(unreachable := _unreachable(mdp)):
        warnings.append(f"{counted(len(unreachable), 'state')} unreachable from the start: {some(mdp, unreachable)}")
    return {
        "name": mdp.name,
        "criterion": mdp.criterion.name,
        "objective": mdp.objective,
        "states": mdp.n_states,
        "terminal_states": int(mdp.terminal.sum()),
        "unreachable_states": len(unreachable),
        "actions": len(mdp.actions) * mdp.has_actions,
        "pairs": mdp.n_pairs,
        "transitions": sum(factor.nnz for factor in mdp.factors),
        "matrices": len(mdp.factors),
        "policies": list(mdp.policies),
        "warnings": warnings,
    }


def some(mdp: MDP, states: Array) -> str:
    labels = [mdp.states.label(state) for state in states[: _EXAMPLES + 1]]
    return listing((f"({label})" if len(mdp.states.variables) > 1 else label for label in labels), _EXAMPLES)


def _unreachable(mdp: MDP) -> Array:
    if mdp.initial is None:
        return np.zeros(0, np.int64)
    reached = reached_through(mdp.state_offsets, mdp.factors, np.arange(mdp.n_states), np.flatnonzero(mdp.initial))
    return np.flatnonzero(~reached & (mdp.initial == 0))


def write_inspection(mdp: MDP, facts: dict[str, Any], out: TextIO) -> None:
    steps = f" in {facts['matrices']} steps, kept apart" if facts["matrices"] > 1 else ""
    rows = [
        ("states", f"{facts['states']:,}, of which {facts['terminal_states']:,} terminal"),
        (
            "actions",
            f"{facts['actions']:,}: {listing(mdp.actions)}" if mdp.has_actions else "none (a Markov reward process)",
        ),
        ("pairs", f"{facts['pairs']:,}"),
        ("transitions", f"{facts['transitions']:,}{steps}"),
        ("policies", listing(facts["policies"])),
    ]
    out.write(f"{title(mdp)}\n\n")
    write_grid([row for row in rows if row[1]], out)
    lines = [printable(f"warning: {warning}") for warning in facts["warnings"]]
    out.write("\n" + "\n".join(lines or ["Nothing looks unintended."]) + "\n")
