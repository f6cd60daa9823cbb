"""The result of `explain`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from mdpkit.base.text import counted
from mdpkit.explanations.wording import Line
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.solution import Solution


@dataclass(frozen=True)
class Size:
    """The best rule that was found of one length. The fields are as in `Explanation`."""

    leaves: int
    tests: int
    loss: float
    rule_value: float
    error_bound: float
    rule: str


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """A short rule, and exactly what following it loses.

    Attributes:
        rule: An expression whose value is an action, which can be pasted under `[policies]`.
        cases: For each case, in words, when it applies and what is done.
        leaves: The number of the rule's cases.
        tests: The number of the tests that it makes.
        rule_value: Its exact value from the start.
        optimal_value: The best that any policy has from the start.
        error_bound: A proven bound on the error of `rule_value`.
        loss: By how much it falls short, as a share of the optimum's size. A shortfall that lies
            within the proven errors of the two values is 0.
        allowed_loss: The loss that was asked for.
        sizes: This rule among shorter and longer ones, each of which loses less than the last.
        evaluation: The rule's values in every state, from `evaluate`.
        optimum: The solution that is explained.
        has_exceptions: Whether the rule names another action in a state that has only one. It is
            not consulted there.
    """

    rule: str
    cases: tuple[Line, ...]
    leaves: int
    tests: int
    rule_value: float
    optimal_value: float
    error_bound: float
    loss: float
    allowed_loss: float
    sizes: tuple[Size, ...]
    evaluation: Solution
    optimum: Solution
    has_exceptions: bool

    @property
    def mdp(self) -> MDP:
        """The model."""
        return self.optimum.mdp

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The overrides with which the model was loaded."""
        return self.mdp.parameters

    @property
    def policy(self) -> Policy:
        """The rule's action in every state."""
        return self.evaluation.policy

    @property
    def converged(self) -> bool:
        """Whether the loss is within what was asked. If not, this came with an error."""
        return self.loss <= self.allowed_loss

    @property
    def lines(self) -> tuple[str, ...]:
        """The rule in words."""
        lines = [f"{when}: {action}" for when, action in self.cases]
        return (*lines, *([EXCEPTIONS] if self.has_exceptions else []))

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """A row for each of `sizes`."""
        return (asdict(size) | {"chosen": size.rule == self.rule} for size in self.sizes[:most])

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def __repr__(self) -> str:
        return f"<Explanation: {counted(self.leaves, 'case')}, loss {self.loss:.3g}: {self.rule}>"


EXCEPTIONS = "A state with only one action takes that."
