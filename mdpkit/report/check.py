"""What `mdpkit check` reports: a model's sizes, and what in it looks unintended."""

from contextlib import suppress
from typing import Any, TextIO

import numpy as np

from mdpkit.base.arrays import Array, any_in_rows
from mdpkit.base.blocks import n_stored
from mdpkit.base.errors import LimitError, Problems, SpecError
from mdpkit.base.text import counted, listing, printable
from mdpkit.model.criterion import Total
from mdpkit.model.graphs.end_components import end_components_of
from mdpkit.model.graphs.graph import EndComponents
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.model.properties import Properties
from mdpkit.model.time_varying import TimeVaryingMDP
from mdpkit.model.timing import Events
from mdpkit.report.grid import write_grid
from mdpkit.report.tables import title
from mdpkit.solvers.end_components.classify import classify_end_components
from mdpkit.solvers.monitor import Monitor
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.operators.sparse import as_matrix
from mdpkit.solvers.options import Options
from mdpkit.solvers.timed.equivalent import Equivalent

_EXAMPLE_SETS = 3
# For each key of the JSON output: its heading in the table, what it counts, and what that means.
_FINDINGS = {
    "resting_states": ("at rest", "state", "after which there may be no event ever again"),
    "trapped_states": ("traps", "state", "from which no policy can stop"),
    "risky_states": ("at risk", "state", "from which no policy is sure to stop"),
    "free_loops": ("free loops", "set", "where going round for ever neither gains nor loses"),
    "gaining_states": ("endless gain", "state", "where going round for ever gains without limit"),
    "end_components": ("recurrent classes", "set", "that some policy never leaves"),
    "recurrent_classes": ("recurrent classes", "set", "that the process never leaves"),
}


def inspect(model: MDP | POMDP) -> dict[str, Any]:
    """The facts, as plain data. Raises `SpecError` if a policy or a feature is not valid."""
    mdp = model.mdp if isinstance(model, POMDP) else model
    problems = Problems()
    for make in (*mdp.policies.values(), *mdp.features.values()):
        with problems.gathering():
            make(mdp)
    problems.raise_if_any()

    return {
        "name": mdp.name,
        "criterion": mdp.criterion.name,
        "objective": mdp.objective,
        "states": mdp.n_states,
        "terminal_states": int(mdp.terminal.sum()),
        "unreachable_states": len(mdp.unreachable_states()),
        "actions": len(mdp.actions) * mdp.has_actions,
        "pairs": mdp.n_pairs,
        **_sizes(mdp),
        **(_hidden(model) if isinstance(model, POMDP) else {}),
        **_timing(mdp),
        "measures": list(mdp.question.measures),
        "constraints": [constraint.name for constraint in mdp.question.constraints],
        "logit": mdp.question.logit,
        "structure": list(mdp.structure),
        "policies": list(mdp.policies),
        "features": list(mdp.features),
        **_graph_findings(mdp),
        "warnings": mdp.warnings + _refused_properties(mdp),
    }


def _refused_properties(mdp: MDP) -> list[str]:
    asked = mdp.criterion.asked if isinstance(mdp.criterion, Properties) else ()
    return [
        f"property {each.name} cannot be answered: {str(each.formula).splitlines()[0]}"
        for each in asked
        if isinstance(each.formula, SpecError)
    ]


def _sizes(mdp: MDP) -> dict[str, int]:
    """The size of the matrices. If those differ by time, the largest, and how many times differ."""
    if isinstance(mdp, TimeVaryingMDP):
        return {
            "transitions": mdp.periods.most_transitions,
            "matrices": mdp.periods.most_factors,
            "different_times": len(mdp.periods.first_times),
        }
    return {"transitions": sum(map(n_stored, mdp.factors)), "matrices": len(mdp.factors)}


def _hidden(pomdp: POMDP) -> dict[str, Any]:
    """The observations, and the blocks of states within one of which each belief lies."""
    states, blocks = pomdp.in_blocks
    # Without a horizon, the start's own block would only count its states twice.
    is_counted = (states.times == states.times.max(initial=0)) | bool(pomdp.horizon)
    sizes = np.unique(blocks[is_counted], return_counts=True)[1]
    return {
        "observations": len(pomdp.observations),
        "blocks": len(sizes),
        "largest_block": int(sizes.max(initial=0)),
    }


def _hidden_rows(pomdp: POMDP, facts: dict[str, Any]) -> list[tuple[str, str]]:
    labels = (f"({label})" if ", " in label else label for label in pomdp.observations.labels)
    largest = counted(facts["largest_block"], "state")
    times = "" if pomdp.horizon is None else " at some time"
    return [
        ("observations", f"{facts['observations']:,}: {listing(labels)}"),
        ("blocks", f"{facts['blocks']:,}, of at most {largest} that can share a belief{times}"),
    ]


def _timing(mdp: MDP) -> dict[str, Any]:
    """In continuous time, the range of the sojourns' total rates or of their durations."""
    timing = mdp.timing
    if timing is None:
        return {}
    if isinstance(timing, Events):
        kind, figures = "rates", timing.rates[(timing.rates > 0) & np.isfinite(timing.rates)]
    else:
        kind, figures = "durations", timing.mean_lengths
    ends = [float(figures.min()), float(figures.max())] if len(figures) else [None, None]
    may_stay = timing.by_pair(np.isinf(timing.mean_lengths).astype(float)) > 0
    return {
        "timing": {"kind": kind, "min": ends[0], "max": ends[1]},
        "resting_states": _states(mdp, any_in_rows(may_stay, mdp.state_offsets)),
    }


def _timing_text(timing: dict[str, Any]) -> str:
    low, high = timing["min"], timing["max"]
    if low is None:
        return "continuous, but nothing ever happens"
    span = f"of {low:.7g}" if low == high else f"from {low:.7g} to {high:.7g}"
    if timing["kind"] == "rates":
        return f"continuous, with events at a total rate {span}"
    return f"semi-Markov, with durations {span}"


def _graph_findings(mdp: MDP) -> dict[str, Any]:
    """What the graph shows, each with a count and examples. It is left out where that is too dear.

    Steps that are kept apart are multiplied out only if a solve would do so too.
    """
    if mdp.depends_on_time:
        return {}
    is_total = mdp.criterion.name == "total"
    is_own = np.ones(mdp.n_states, bool)
    if mdp.timing is not None:
        # The same graph, with a hidden state for each sojourn that never ends.
        mdp = Equivalent.of(
            mdp, mdp.criterion if isinstance(mdp.criterion, Total) else Total()
        ).model
        is_own = np.arange(mdp.n_states) < len(is_own)
    has_choices = np.diff(mdp.state_offsets).max() > 1
    key = "end_components" if has_choices else "recurrent_classes"
    if len(mdp.factors) > 1 and not is_total:
        with suppress(LimitError):
            return {key: _sets(mdp, end_components_of(mdp))} if mdp.is_average else {}
        return {}
    operator = as_matrix(operator_of(mdp))
    graph = operator.graph
    found: dict[str, Any] = {}
    if mdp.terminal.any():
        can_stop = graph.can_reach(mdp.terminal)
        found["trapped_states"] = _states(mdp, ~can_stop & is_own)
        found["risky_states"] = _states(mdp, can_stop & ~graph.almost_surely_reach(mdp.terminal))
    if is_total:
        never_stopping = mdp.criterion.never_stopping if isinstance(mdp.criterion, Total) else 0.0
        with np.errstate(all="ignore"):
            gains = classify_end_components(operator, Options(), Monitor().aside(), never_stopping)
        found["free_loops"] = _sets(mdp, gains.zero_gain)
        found["gaining_states"] = _states(mdp, gains.gaining_rows >= 0)
    found[key] = _sets(mdp, graph.end_components())
    return found


def _states(mdp: MDP, chosen: Array) -> dict[str, Any]:
    return {"count": int(chosen.sum()), "examples": mdp.states.examples(np.flatnonzero(chosen))}


def _sets(mdp: MDP, components: EndComponents) -> dict[str, Any]:
    shown = [
        "{" + mdp.states.examples(np.flatnonzero(components.labels == label)) + "}"
        for label in range(min(components.count, _EXAMPLE_SETS))
    ]
    if components.count > _EXAMPLE_SETS:
        shown.append("...")
    return {"count": components.count, "examples": " ".join(shown)}


def write_inspection(model: MDP | POMDP, facts: dict[str, Any], out: TextIO) -> None:
    """Write the facts from `inspect` as a table, with the model's warnings below it."""
    mdp = model.mdp if isinstance(model, POMDP) else model
    steps = f" in {facts['matrices']} steps, kept apart" if facts["matrices"] > 1 else ""
    actions = f"{facts['actions']:,}: {listing(mdp.actions)}"
    rows = [
        ("states", f"{facts['states']:,}, of which {facts['terminal_states']:,} terminal"),
        ("actions", actions if mdp.has_actions else "none (a Markov reward process)"),
        ("pairs", f"{facts['pairs']:,}"),
        ("transitions", f"{facts['transitions']:,}{steps}"),
    ]
    if isinstance(model, POMDP):
        rows += _hidden_rows(model, facts)
    if "timing" in facts:
        rows.append(("time", _timing_text(facts["timing"])))
    if "different_times" in facts:
        kinds = f"{mdp.horizon:,}, compiled as {counted(facts['different_times'], 'model')}"
        rows.append(("times", f"{kinds}; the pairs are those of any, the transitions the most"))
    rows += [("structure", finding) for finding in facts["structure"]]
    rows += [
        (key, listing(facts[key]))
        for key in ("policies", "features", "measures", "constraints")
        if facts[key]
    ]
    if facts["logit"] is not None:
        rows.append(("logit", f"shocks of scale {facts['logit']:g}"))
    for key, (heading, noun, meaning) in _FINDINGS.items():
        finding = facts.get(key)
        if finding and finding["count"]:
            count = counted(finding["count"], noun)
            rows.append((heading, f"{count} {meaning}: {finding['examples']}"))
    out.write(f"{title(mdp)}\n\n")
    write_grid(rows, out)
    lines = [printable(f"warning: {warning}") for warning in facts["warnings"]]
    out.write("\n" + "\n".join(lines or ["Nothing looks unintended."]) + "\n")
