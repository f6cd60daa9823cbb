"""The policy as a short rule, for the top of a page."""

from dataclasses import dataclass

from mdpkit.base.errors import SpecError
from mdpkit.explanations.explain import explain
from mdpkit.explanations.result import Explanation
from mdpkit.pages.budget import brief
from mdpkit.report.grid import figure
from mdpkit.solvers.solution import ConvergenceError, Solution

_MOST_SECONDS = 3.0
_MOST_LINES = 50
_LONGEST_LINE = 500
_LONGEST_EXPRESSION = 20_000
_SEARCH_LONGER = "The command mdpkit explain can search for longer."


@dataclass(frozen=True)
class RuleText:
    """A rule's readable lines and its expression, or only a `remark` on why there is none."""

    remark: str
    lines: tuple[str, ...] = ()
    expression: str = ""


def rule_of(solution: Solution) -> RuleText:
    """The rule that `explain` finds in a few seconds, with its exact loss."""
    try:
        return _text_of(explain(solution, tolerance=solution.tolerance, time_limit=_MOST_SECONDS))
    except SpecError as refusal:
        reason = brief(refusal.problems[0].message, _LONGEST_LINE)
        return RuleText(f"This does not apply: {reason}.")
    except ConvergenceError as missed:
        best: object = missed.result
        if isinstance(best, Explanation):
            return _text_of(best)
        return RuleText(f"None was found in a short search. {_SEARCH_LONGER}")


def _text_of(explanation: Explanation) -> RuleText:
    lines = [brief(line, _LONGEST_LINE) for line in explanation.lines[:_MOST_LINES]]
    if len(explanation.lines) > len(lines):
        lines.append(f"... and {len(explanation.lines) - len(lines):,} more")
    remark = "From the start, this rule loses nothing."
    if explanation.loss:
        value = figure(explanation.rule_value, explanation.error_bound)
        share = f"{100 * explanation.loss:.3g}%"
        remark = f"This rule gives {value}, which is {share} from the optimum that is drawn below."
    if not explanation.converged:
        remark += f" {_SEARCH_LONGER}"
    is_short = len(explanation.rule) <= _LONGEST_EXPRESSION
    return RuleText(remark, tuple(lines), explanation.rule if is_short else "")
