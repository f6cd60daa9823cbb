"""The result of `compare`: several policies side by side, and what more of a measure costs."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.base.text import listing, quote, suggest
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.report.dominance import Increment, Outcome, incremental_analysis
from mdpkit.solvers.solution import Solution

_VALUE = "value"


def named_policies(policies: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    """Return the policies that `compare` was given, by their labels."""
    if not isinstance(policies, Mapping):
        listed: Any = policies
        if not isinstance(listed, str):
            listed = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in listed]
        policies = dict(zip(checked_names(listed), policies, strict=True))
    if not policies:
        raise input_error("there are no policies to compare")
    return {str(name): each for name, each in policies.items()}


def checked_names(names: Sequence[str]) -> Sequence[str]:
    """Return the names of the policies, if they are different texts."""
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        remedy = 'Give a list of names, or a dict such as {"mine": policy}.'
        raise input_error("each policy of a comparison needs a name", remedy=remedy)
    for index, name in enumerate(names):
        if name in names[:index]:
            raise input_error(f"the policy {quote(name)} is given twice", remedy="Keep one.")
    return names


def check_terms(mdp: MDP, per: str | None, cost: str | None) -> None:
    """Raise `SpecError` unless these name an effect and a cost of this model."""
    if per is None:
        if cost is not None:
            raise input_error("a cost needs an effect to go with it", remedy="Name one by `per`.")
        return
    measures, effect = mdp.question.measures, str(per).removeprefix("-")
    for name in (effect, cost or _VALUE):
        if name not in (*measures, _VALUE):
            remedy = suggest(name, measures) if measures else "Add `measures` to a step or a row."
            raise input_error(f"there is no measure {quote(name)}", remedy=remedy)
    if effect == (cost or _VALUE):
        remedy = f"The measures are {listing(measures)}." if measures else ""
        raise input_error(f"{effect} cannot be both the cost and the effect", remedy=remedy)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Several evaluated policies. `comparison[name]` is the `Solution` of one.

    Attributes:
        solutions: Each policy's evaluation, by its name.
        per: The effect, with a minus sign if less of it is better.
        cost: The measure that is the cost, or None for the objective.
    """

    solutions: Mapping[str, Solution]
    per: str | None = None
    cost: str | None = None

    def __getitem__(self, name: str) -> Solution:
        return self.solutions[name]

    @property
    def mdp(self) -> MDP:
        """The model."""
        return next(iter(self.solutions.values())).mdp

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        """Each policy's cost and effect, with their error bounds. It is empty without `per`."""
        if self.per is None:
            return {}
        found = {}
        for name, solution in self.solutions.items():
            cost, cost_error = expectation_of(solution, self.cost or _VALUE)
            effect, effect_error = expectation_of(solution, self.per.removeprefix("-"))
            if self.cost in (None, _VALUE):
                cost *= -self.mdp.sign
            if self.per.startswith("-"):
                effect = -effect
            found[name] = Outcome(cost, effect, cost_error, effect_error)
        return found

    @cached_property
    def increments(self) -> dict[str, Increment]:
        """With `per`, each policy's ratio or what dominates it, in order of rising cost."""
        return incremental_analysis(self.outcomes)

    @property
    def order(self) -> list[str]:
        """The policies in order of rising cost, or without `per`, as they were given."""
        return list(self.increments or self.solutions)

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """A row of a data frame for each of the first `most` policies, or for all."""
        for name in self.order[:most]:
            solution = self.solutions[name]
            value, error = expectation_of(solution, _VALUE)
            record: dict[str, Any] = {"policy": name, "initial_value": value, "error_bound": error}
            record |= {f"measures.{key}": each for key, each in solution.measures.items()}
            record |= {f"summary.{key}": each for key, each in solution.summary.items()}
            for key, each in solution.constraints.items():
                record[f"constraints.{key}.slack"] = each.slack
            yield record | self.increment_record(name)

    def increment_record(self, name: str) -> dict[str, Any]:
        """The columns of the incremental analysis for the policy of this `name`, if any."""
        if self.per is None:
            return {}
        increment = self.increments[name]
        return {
            "status": increment.status,
            "against": list(increment.against),
            "incremental_cost": increment.cost,
            "incremental_effect": increment.effect,
            "icer": increment.icer,
        }

    def __repr__(self) -> str:
        per = f", per {self.per}" if self.per else ""
        return f"<Comparison: {listing(self.order)}{per}>"


def expectation_of(solution: Solution, name: str) -> tuple[float, float]:
    """Return a measure's expectation or the value at the start, and a bound on its error."""
    if name != _VALUE:
        return solution.measures[name], solution.measure_error_bounds[name]
    start = solution.mdp.start
    value = solution.mean_over(start)
    error = solution.mdp.comm.max_abs(solution.errors[start > 0])
    return math.nan if value is None else value, error
