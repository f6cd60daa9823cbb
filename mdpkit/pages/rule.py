"""The policy as a short rule, for the top of a page."""

from dataclasses import dataclass

from mdpkit.solvers.solution import Solution


@dataclass(frozen=True)
class RuleText:
    """A rule's readable lines and its expression, or only a `remark` on why there is none."""

    remark: str
    lines: tuple[str, ...] = ()
    expression: str = ""


def rule_of(solution: Solution) -> RuleText | None:
    return None
