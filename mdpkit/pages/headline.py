"""The top of a page, as text: the value and its bound, the measures, and the rule."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mdpkit.base.errors import SpecError
from mdpkit.base.text import printable, spell
from mdpkit.model.mdp import MDP
from mdpkit.pages.budget import brief
from mdpkit.report.grid import bound, figure
from mdpkit.report.measures import NO_LIMIT, expectation_text, per_unit, summary_text
from mdpkit.report.tables import title
from mdpkit.solvers.properties.results import Answer, Answers
from mdpkit.solvers.solution import Solution

_MOST_FIGURES = 100
_LONGEST_TEXT = 2_000


class Figure(NamedTuple):
    """A number with its name, and a remark such as its error bound."""

    name: str
    value: str
    remark: str = ""


@dataclass(frozen=True)
class Headline:
    """What a page says before its pictures."""

    name: str
    description: str
    facts: str
    value: Figure | None
    failure: str | None
    """Why the numbers cannot be trusted, if the solve missed its tolerance."""
    tables: dict[str, list[Figure]] = field(default_factory=dict)
    """The measures and the like, under their headings."""


def headline_of(solution: Solution, failure: str | None, default_name: str) -> Headline:
    """The headline of a solution. `failure` is the solver's reason for missing the tolerance."""
    mdp = solution.mdp
    if not solution.converged and not failure:
        failure = f"the tolerance {solution.tolerance:g} was not reached"
    if isinstance(solution, Answers):
        value, tables = None, {"Answers": list(map(_answer, solution.answers.values()))}
    else:
        value, tables = _value(solution), _measure_tables(solution) if solution.converged else {}
    return Headline(
        name=brief(mdp.name or default_name),
        description=brief(" ".join((mdp.description or "").split()), _LONGEST_TEXT),
        facts=_facts(mdp),
        value=value,
        failure=failure and brief(failure, _LONGEST_TEXT),
        tables={heading: _first_few(figures) for heading, figures in tables.items() if figures},
    )


def _facts(mdp: MDP) -> str:
    facts = title(mdp).removeprefix(printable(f"{mdp.name}: ") if mdp.name else "")
    overrides = (f"{name} = {spell(value)}" for name, value in mdp.parameters.items())
    return brief(", ".join([facts, *overrides]), _LONGEST_TEXT)


def _value(solution: Solution) -> Figure:
    mdp = solution.mdp
    if mdp.is_average:
        name = f"Average {mdp.objective} {per_unit(mdp)}"
    else:
        name = "Cost" if mdp.objective == "cost" else "Value"
        name += " at the start" if mdp.initial is not None else " from a random state"
    if not solution.is_optimal:
        name += " under this policy"
    value = solution.mean_over(mdp.start)
    error = float(solution.errors[mdp.start > 0].max())
    remark = f"The error is at most {bound(solution.error_bound)}, in every state."
    if not math.isfinite(solution.error_bound):
        remark = "No error bound was proved."
    elif solution.relaxed:
        remark += " Rounding lets the tolerance hold only relative to the largest value."
    if solution.answer_range is not None:
        low, high = (figure(end, error) for end in solution.answer_range)
        remark += f" It is the mean of {np.count_nonzero(mdp.start):,} from {low} to {high}."
    text: str = figure(NO_LIMIT if value is None else value, error)
    if not solution.converged and value is not None:
        text = f"{text} ± {bound(error)}" if math.isfinite(error) else f"{value:.3g} (unproved)"
    return Figure(name, text, remark)


def _measure_tables(solution: Solution) -> dict[str, list[Figure]]:
    try:
        errors, broken = solution.measure_error_bounds, solution.broken_constraints
    except SpecError as refusal:
        return {"Measures": [Figure("not found", "", refusal.problems[0].message)]}
    measures = [
        Figure(name, expectation_text(mean, errors[name]), _plus_or_minus(mean, errors[name]))
        for name, mean in solution.measures.items()
    ]
    measures += [Figure(name, summary_text(value)) for name, value in solution.summary.items()]
    constraints = []
    for name, each in solution.constraints.items():
        error = solution.slack_error(name)
        slack = expectation_text(0.0 if abs(each.slack) <= error else each.slack, error)
        price = "" if each.price is None else f"price {summary_text(each.price)}"
        constraints.append(Figure(name, f"slack {slack}", "NOT MET" if name in broken else price))
    return {"Measures": measures, "Constraints": constraints}


def _plus_or_minus(value: float, error: float | None) -> str:
    return f"± {bound(error)}" if error is not None and math.isfinite(value) else ""


def _answer(answer: Answer) -> Figure:
    error = answer.error_bound or 0.0
    if answer.error:
        return Figure(answer.text, "no answer", answer.error)
    if answer.range is not None:
        low, high = (figure(end, error) for end in answer.range)
        return Figure(answer.text, f"{low} to {high}", _plus_or_minus(0.0, error))
    if answer.value is None or isinstance(answer.value, bool):
        return Figure(answer.text, spell(answer.value))
    return Figure(answer.text, figure(answer.value, error), _plus_or_minus(answer.value, error))


def _first_few(figures: list[Figure]) -> list[Figure]:
    shown = [Figure(*(brief(text, 300) for text in each)) for each in figures[:_MOST_FIGURES]]
    if len(figures) > len(shown):
        shown.append(Figure(f"and {len(figures) - len(shown):,} more", ""))
    return shown
