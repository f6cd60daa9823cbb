"""An explanation, or the reasons in one state, as text or as JSON."""

import math
from dataclasses import asdict
from typing import Any, TextIO, cast

import numpy as np

from mdpkit.base.output import write_data
from mdpkit.base.text import counted, printable, shorten
from mdpkit.explanations.reasons import Alternative, Reasons
from mdpkit.explanations.result import EXCEPTIONS, Explanation, Size
from mdpkit.explanations.wording import Line, group_lines
from mdpkit.model.display import Spelling
from mdpkit.model.mdp import MDP
from mdpkit.model.states import Name, state_label
from mdpkit.report.grid import Cell, RightAligned, figure, write_cells, write_grid
from mdpkit.report.records import FORMAT_VERSION, for_json, settings_of
from mdpkit.report.tables import action_text, title

_LONGEST_EXPRESSION_SHOWN = 20_000
_MOST_ACTIONS_SHOWN = 10
_MOST_SUCCESSORS_SHOWN = 3
_TOML_ESCAPES = {"\\": "\\\\", '"': '\\"'}


def percentage(share: float) -> str:
    """A loss with three digits."""
    return f"{100 * share:.3g}%" if share < 9 else "all" if share == math.inf else f"{share:,.0%}"


def write_rule(explanation: Explanation, out: TextIO) -> None:
    """Write the rule in words, its loss, the expression to paste, and the other sizes."""
    mdp, optimum = explanation.mdp, explanation.optimum
    own = figure(explanation.rule_value, explanation.error_bound)
    best = figure(explanation.optimal_value, optimum.error_bound)
    loses = f"loses {percentage(explanation.loss)}" if explanation.loss else "loses nothing"
    status = "" if explanation.converged else "NOT WITHIN THE LOSS: "
    start = "at the start" if mdp.initial is not None else "on average over the states"
    out.write(f"{title(mdp)}\n{status}a rule of {counted(explanation.leaves, 'case')} {loses}\n")
    out.write(f"value {start}: {own} (optimal: {best})\n\n")
    _write_lines(explanation.cases, out)
    if explanation.has_exceptions:
        out.write(f"  {EXCEPTIONS}\n")
    if not mdp.states.variables and mdp.horizon is None:
        groups = tuple(group_lines(optimum.policy))
        if explanation.policy != optimum.policy:
            out.write("\nthe optimal policy, which is best from every state\n")
            _write_lines(groups, out)
    if len(explanation.rule) > _LONGEST_EXPRESSION_SHOWN:
        out.write("\nThe expression is long. Use --format json to see it.\n")
    elif mdp.vocabulary is not None:
        out.write(f"\n[policies]\nrule = {_toml_text(explanation.rule)}\n")
    if len(explanation.sizes) > 1:
        out.write("\n")
        write_cells([_size_row(size, explanation) for size in explanation.sizes], out)


def _write_lines(lines: tuple[Line, ...], out: TextIO) -> None:
    write_grid((["", f"{when}:", action] for when, action in lines), out)


def _toml_text(text: str) -> str:
    """A TOML string that a terminal shows as it is."""
    characters = (
        _TOML_ESCAPES.get(char, char) if char.isprintable() else f"\\U{ord(char):08X}"
        for char in text
    )
    return f'"{"".join(characters)}"'


def _size_row(size: Size, explanation: Explanation) -> list[Cell]:
    return [
        ("cases", RightAligned(size.leaves)),
        ("tests", RightAligned(size.tests)),
        ("value", figure(size.rule_value, size.error_bound)),
        ("loss", RightAligned(percentage(size.loss))),
        ("rule", "(the one above)" if size.rule == explanation.rule else shorten(size.rule, 64)),
    ]


def write_rule_json(explanation: Explanation, out: TextIO) -> None:
    """Write one object, with the rule and its loss."""
    keys = ["rule", "rule_value", "optimal_value", "error_bound", "loss", "allowed_loss"]
    facts = {key: getattr(explanation, key) for key in [*keys, "converged", "leaves", "tests"]}
    lists = {
        "lines": iter(explanation.lines),
        "sizes": (for_json(asdict(size)) for size in explanation.sizes),
    }
    write_data(_header(explanation.mdp) | for_json(facts) | lists, out)


def _header(mdp: MDP) -> dict[str, Any]:
    facts = {"format_version": FORMAT_VERSION, "name": mdp.name, "criterion": mdp.criterion.name}
    return facts | settings_of(mdp) | {"objective": mdp.objective}


# One state


def write_reasons(reasons: Reasons, out: TextIO, most: int | None) -> None:
    """Write what is done in the state and by what margin, and where the best actions lead."""
    mdp, alternatives = reasons.mdp, reasons.alternatives
    spelling = Spelling(mdp.states, mdp.actions, "table")
    place = state_label(_states(spelling, [reasons.index])[0])
    place += "" if reasons.time is None else f", at time {reasons.time}"
    value = f"{'gain' if mdp.is_average else 'value'} {figure(reasons.value, reasons.error_bound)}"
    out.write(f"{title(mdp)}\n{printable(f'in {place}: {value}')}\n")
    out.write(printable(_verdict(reasons, spelling)) + "\n")
    shown = alternatives[: _MOST_ACTIONS_SHOWN if most is None else most]
    if shown:
        out.write("\n")
    rows = [row for each in shown for row in _action_rows(each, reasons, spelling)]
    write_cells(rows, out)
    if len(shown) < len(alternatives):
        more = counted(len(alternatives) - len(shown), "more action")
        out.write(f"... and {more}. Use --rows N or --format json to see them.\n")


def _verdict(reasons: Reasons, spelling: Spelling) -> str:
    alternatives, action = reasons.alternatives, reasons.action
    if not alternatives:
        return "the state is terminal"
    names = [spelling.actions[each.index] for each in alternatives[:2]]
    if len(alternatives) == 1:
        return f"{names[0]} is the only action" if reasons.mdp.has_actions else "there is no choice"
    if reasons.mdp.question.constraints:
        return (
            f"the policy takes {action_text(action)}; Q values and gaps leave out the constraints"
        )
    if isinstance(action, dict) or alternatives[0].gap:
        best = min(alternatives, key=lambda each: each.gap)
        name = spelling.actions[best.index]
        return f"the policy takes {action_text(action)}; {name} has the best Q value"
    if not reasons.gap:
        return f"{names[0]} is best, and {names[1]} is as good"
    if alternatives[1].q is None:
        kept = "gain" if reasons.mdp.is_average else "value"
        return f"{names[0]} is best: no other action keeps that {kept}"
    return f"{names[0]} is best, by {reasons.gap:.6g} over {names[1]}"


def _action_rows(each: Alternative, reasons: Reasons, spelling: Spelling) -> list[list[Cell]]:
    """A row for each of the action's likeliest next states. The first has its own figures."""
    mdp, error = reasons.mdp, reasons.error_bound
    own: list[Cell] = [
        ("action", str(spelling.actions[each.index]) if mdp.has_actions else ""),
        ("q", figure(each.q, error)),
        ("gap", RightAligned(f"{each.gap:.6g}" if mdp.has_actions and each.q is not None else "")),
        (mdp.objective, RightAligned(f"{each.payoff:.6g}")),
    ]
    shown = each.successors[: _MOST_SUCCESSORS_SHOWN + (each.n_successors == 4)]
    labels = map(state_label, _states(spelling, [successor.position for successor in shown]))
    ahead = [
        (label, f"{successor.probability:.4g}", f"{successor.value:.6g}")
        for label, successor in zip(labels, shown, strict=True)
    ]
    if len(shown) < each.n_successors:
        rest = 1 - sum(successor.probability for successor in shown)
        ahead.append((f"{each.n_successors - len(shown):,} others", f"{max(rest, 0):.4g}", ""))
    blank = [(heading, "") for heading, _ in own]
    return [
        [
            *(blank if position else own),
            ("leads to", label),
            ("probability", RightAligned(probability)),
            ("bias there" if mdp.is_average else "value there", RightAligned(value)),
        ]
        for position, (label, probability, value) in enumerate(ahead or [("no change", "", "")])
    ]


def _states(spelling: Spelling, indices: list[int]) -> list[Any]:
    return spelling.state_column(np.array(indices, np.int64)).values() if indices else []


def write_reasons_json(reasons: Reasons, out: TextIO) -> None:
    """Write one object, whose `actions` have the best first."""
    mdp, action = reasons.mdp, reasons.action
    spelling = Spelling(mdp.states, mdp.actions, "file")
    names = {each.action: spelling.actions[each.index] for each in reasons.alternatives}

    def record(each: Alternative) -> Any:
        states = _states(spelling, [successor.position for successor in each.successors])
        successors = [
            {"state": state, "probability": successor.probability, "value": successor.value}
            for state, successor in zip(states, each.successors, strict=True)
        ]
        own = {
            "action": names[each.action],
            "q": each.q,
            "gap": each.gap,
            mdp.objective: each.payoff,
        }
        return for_json(own | {"n_successors": each.n_successors, "successors": successors})

    if isinstance(action, dict):
        chosen: Any = {str(names[name]): probability for name, probability in action.items()}
    else:
        chosen = names[cast(Name, action)] if mdp.has_actions and names else None
    facts = {
        "state": _states(spelling, [reasons.index])[0],
        "time": reasons.time,
        "value": reasons.value,
        "error_bound": reasons.error_bound,
        "action": chosen,
        "gap": reasons.gap,
        "q": {str(names[name]): q for name, q in reasons.q.items()},
    }
    write_data(_header(mdp) | for_json(facts) | {"actions": map(record, reasons.alternatives)}, out)
