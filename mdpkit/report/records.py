"""A solution as plain data, from which every output format is made."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.batches import json_rows
from mdpkit.base.names import Names
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.display import Style
from mdpkit.model.mdp import MDP
from mdpkit.model.records import StateTable, choices_by_action, number, numbers
from mdpkit.report.measures import distribution_facts, measure_facts
from mdpkit.saved.json_rows import FORMAT_VERSION as FORMAT_VERSION
from mdpkit.saved.rows import is_integer_text
from mdpkit.solvers.solution import Solution

_MOST_PROBABILITIES = 100_000
"""A variable whose distribution takes more numbers is given only on request."""


def settings_of(mdp: MDP) -> dict[str, Any]:
    """Return all that options can change in a model, under its keys in a JSON result."""
    return {
        "discount": None if mdp.is_average else mdp.discount,
        "horizon": mdp.criterion.length if isinstance(mdp.criterion, TimeHorizon) else mdp.horizon,
        **({} if mdp.timing is None else {"continuous_time": True}),
        "parameters": for_json(mdp.parameters),
    }


def for_json(value: Any) -> Any:
    """Return plain data without the infinite numbers that JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(for_json, value))
    return number(value) if isinstance(value, float) else value


def states_data(table: StateTable) -> dict[str, Any]:
    """Return the key `states` of a JSON result, and any keys that explain its actions."""
    comm = table.policy.mdp.comm
    data: dict[str, Any] = {"states": comm.in_turn(json_rows(table.batches()))}
    if choices := choices_by_action(table.policy.mdp.actions):
        data["action_choices"] = choices
    if table.policy.ranks is None:
        # The keys of a table of probabilities are text. If all read as integers, they are taken for
        # those, so a list shows the types wherever that rule is not enough.
        names = Names(table.policy.mdp.actions).names
        n_integers = sum(isinstance(name, int) for name in names)
        if 0 < n_integers < len(names) or any(map(is_integer_text, names)):
            data["actions"] = names
    return data


@dataclass(frozen=True)
class Report:
    """A solution, together with what else is to be shown beside it."""

    solution: Solution
    with_q: bool = False
    """Whether each state's record has its Q values."""
    optimum: Solution | None = None
    """The optimal solution, with which an evaluated policy is compared."""
    over_all_times: Solution | None = None
    """The original solution, if `solution` has each state at its own time."""
    long_run: bool = False
    """Whether to give the means per step."""
    with_distributions: bool = False
    """Whether the distributions were asked for. The JSON of an evaluation has small ones anyway."""
    with_measures: bool = True
    """False if there was no time left for anything that follows the policy from the start."""

    @property
    def has_gaps(self) -> bool:
        """Whether there is an optimum for each state. Constraints give one only for the start."""
        return self.optimum is not None and not self.solution.mdp.question.constraints

    def measured(self) -> dict[str, Any]:
        """Return the measures and what follows from them, under their keys in a JSON result."""
        return measure_facts(self.solution, long_run=self.long_run) if self.with_measures else {}

    def has_unproved_measures(self) -> bool:
        """Return whether any of `measured` misses the tolerance."""
        solution = self.solution
        kinds = [(solution.measures, solution.measure_error_bounds)]
        if self.long_run:
            kinds.append((solution.long_run, solution.long_run_error_bounds))
        return any(
            errors[name] > solution.tolerance * max(1.0, abs(mean))
            for means, errors in kinds
            for name, mean in means.items()
        )

    def distributions(self) -> dict[str, Any]:
        """Return the key `distributions` of a JSON result, if it has one."""
        if not self.with_measures or (self.solution.is_optimal and not self.with_distributions):
            return {}
        most = np.inf if self.with_distributions else _MOST_PROBABILITIES
        return {"distributions": distribution_facts(self.solution, most)}

    @cached_property
    def at_own_times(self) -> "Report":
        """The report with each state at the only time when it can occur, or else this report."""
        solution = self.solution.at_own_times()
        if solution is self.solution:
            return self
        optimum = None if self.optimum is None else self.optimum.at_own_times()
        return replace(self, solution=solution, optimum=optimum, over_all_times=self.solution)

    def gaps(self) -> Array:
        """Return how much worse than optimal each value is, or 0 within the two error bounds."""
        assert self.optimum is not None
        solution = self.solution
        optimum = self.optimum
        with np.errstate(invalid="ignore"):  # Equal infinities give NaN, which is replaced below.
            gaps = solution.mdp.sign * (optimum.values - solution.values)
        is_equal = optimum.values == solution.values
        is_within_errors = np.abs(gaps) <= solution.errors + optimum.errors
        return np.where(is_equal | is_within_errors, 0.0, gaps)

    def summary(self) -> dict[str, Any]:
        """Return the facts about the solve as a whole, under their keys in a JSON result."""
        solution = self.solution
        mdp = solution.mdp
        facts: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "name": mdp.name,
            "criterion": solution.criterion,
            **settings_of(mdp),
            "objective": solution.objective,
            "method": solution.method,
            "iterations": solution.iterations,
            "tolerance": solution.tolerance,
            "converged": solution.converged,
            "relaxed": solution.relaxed,
            "error_bound": number(solution.error_bound),
            "initial_value": number(solution.initial_value),
        }
        if mdp.initial is not None:
            at_start = solution.values[mdp.initial > 0]
            if mdp.comm.sum(len(at_start)) > 1:
                lowest = mdp.comm.min(at_start.min(initial=np.inf))
                highest = mdp.comm.max(at_start.max(initial=-np.inf))
                facts["initial_range"] = numbers(np.array([lowest, highest]))
        if mdp.has_relative_tolerance and solution.is_optimal:
            facts["answer"] = number(solution.answer)
            if solution.answer_range is not None:
                facts["answer_range"] = numbers(np.array(solution.answer_range))
        if self.optimum is not None:
            facts["optimal_initial_value"] = number(self.optimum.initial_value)
        if self.has_gaps:
            facts["largest_gap"] = number(mdp.comm.max(float(self.gaps().max(initial=-np.inf))))
        return facts | self.measured()

    def states(self, most: int | None = None, style: Style = "file") -> StateTable:
        """Return the table of the first `most` states or of all, as far as this rank has them."""
        solution = self.solution
        columns: dict[str, Array] = {}
        if not solution.is_optimal and most != 0:
            columns[solution.visits_heading] = (self.over_all_times or solution).visits
        if self.optimum is not None and self.has_gaps:
            columns["optimal_value"] = self.optimum.values
            columns["gap"] = self.gaps()
        return solution.state_table(columns, self.with_q, most, style)

    def history(self, most: int | None = None, style: Style = "file") -> Iterator[dict[str, Any]]:
        """Yield a record for each iteration, whose lists cover the first `most` states or all."""
        for count, iteration in enumerate(self.solution.history, 1):
            table = StateTable(iteration.policy, iteration.values, most=most, style=style)
            yield {
                "iteration": count,
                "error_bound": number(iteration.error_bound),
                "values": numbers(iteration.values[:most]),
                "policy": list(table.actions()),
            }
