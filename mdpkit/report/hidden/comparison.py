"""Several policies of one POMDP side by side, some of which may be only estimated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TextIO

from mdpkit.base.batches import Batch
from mdpkit.base.errors import input_error
from mdpkit.base.output import write_data
from mdpkit.base.text import counted, listing, quote
from mdpkit.model.display import Displayed
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.report.comparison import Comparison
from mdpkit.report.comparison_output import expectation_cells, write_increments
from mdpkit.report.dominance import Increment
from mdpkit.report.grid import Cell, RightAligned, write_cells
from mdpkit.report.hidden.evaluation import episodes_text, evaluation_facts, flat_record
from mdpkit.report.hidden.solution import header, heading
from mdpkit.report.measures import summary_text
from mdpkit.report.records import for_json
from mdpkit.simulation.hidden.evaluation import POMDPEvaluation
from mdpkit.simulation.hidden.result import POMDPSimulation
from mdpkit.solvers.solution import Solution


@dataclass(frozen=True, eq=False, repr=False)
class POMDPComparison(Displayed):
    """Several evaluated policies of a POMDP. `comparison[name]` is the `POMDPEvaluation` of one.

    Attributes:
        evaluations: Each policy's evaluation, by its name.
        per: The effect, with a minus sign if less of it is better. It allows no estimates.
        cost: The measure that is the cost, or None for the objective.
    """

    evaluations: Mapping[str, POMDPEvaluation]
    per: str | None = None
    cost: str | None = None

    def __post_init__(self) -> None:
        estimated = [name for name, each in self.evaluations.items() if each.is_estimate]
        if self.per is not None and estimated:
            message = f"a ranking needs proven values, and {quote(estimated[0])} is only estimated"
            raise input_error(message, remedy="Leave it out, or compare without `per`.")

    def __getitem__(self, name: str) -> POMDPEvaluation:
        return self.evaluations[name]

    @property
    def pomdp(self) -> POMDP:
        """The model."""
        return next(iter(self.evaluations.values())).pomdp

    @cached_property
    def exact(self) -> Comparison:
        """The ordinary comparison of those whose values are proved."""
        evidence = {name: each.evidence for name, each in self.evaluations.items()}
        solutions = {name: own for name, own in evidence.items() if isinstance(own, Solution)}
        return Comparison(solutions, self.per, self.cost)

    @property
    def increments(self) -> dict[str, Increment]:
        """With `per`, each policy's ratio or what dominates it, in order of rising cost."""
        return self.exact.increments

    @property
    def order(self) -> list[str]:
        """The policies in order of rising cost, or without `per`, as they were given."""
        return list(self.increments or self.evaluations)

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """A row of a data frame for each of the first `most` policies, or for all."""
        return (_record(self, name, long_run=False) for name in self.order[:most])

    def __repr__(self) -> str:
        per = f", per {self.per}" if self.per else ""
        return f"<POMDPComparison: {listing(self.order)}{per}>"


def _record(comparison: POMDPComparison, name: str, *, long_run: bool) -> dict[str, Any]:
    record = flat_record(comparison[name], long_run=long_run)
    return {"policy": name} | record | comparison.exact.increment_record(name)


def comparison_rows(comparison: POMDPComparison, *, long_run: bool) -> Batch:
    """Return a row for each policy."""
    return Batch.of(_record(comparison, name, long_run=long_run) for name in comparison.order)


def write_comparison_json(comparison: POMDPComparison, out: TextIO, *, long_run: bool) -> None:
    """Write one object, whose `policies` has a record for each."""
    records = (
        {"policy": name}
        | evaluation_facts(comparison[name], long_run=long_run)
        | for_json(comparison.exact.increment_record(name))
        for name in comparison.order
    )
    data = header(comparison.pomdp)
    if comparison.per is not None:
        data |= {"per": comparison.per, "cost": comparison.cost or "value"}
    write_data(data | {"policies": records}, out)


def write_comparison_table(comparison: POMDPComparison, out: TextIO, *, long_run: bool) -> None:
    """Write a row for each policy, and with an effect, a second table of the increments."""

    def cells(name: str) -> list[Cell]:
        evidence = comparison[name].evidence
        if isinstance(evidence, POMDPSimulation):
            return _estimate_cells(name, evidence)
        return [*expectation_cells(comparison.exact, name, long_run), ("", "exact")]

    out.write(heading(comparison.pomdp) + "\n\n")
    write_cells(list(map(cells, comparison.order)), out)
    evidence = (each.evidence for each in comparison.evaluations.values())
    if run := next((each for each in evidence if isinstance(each, POMDPSimulation)), None):
        out.write(f"\nEach estimate is the mean of {episodes_text(run)}, with its 95% interval.\n")
    write_increments(comparison.exact, out)


def _estimate_cells(name: str, run: POMDPSimulation) -> list[Cell]:
    """The columns of `expectation_cells`, and one that says that these are estimates."""
    means = {"value": run.mean_return} | run.measures
    intervals = {"value": run.interval} | run.measure_intervals
    cells: list[Cell] = [("policy", name)]
    for key, mean in means.items():
        reach = intervals[key][1] - mean
        text = f"{mean:.5g} +- {float(f'{reach:.2g}'):g}" if reach >= 0 else f"{mean:.5g}"
        cells.append((key, RightAligned(text)))
    cells += [(key, summary_text(value)) for key, value in run.summary.items()]
    scope = f" of the first {counted(run.max_steps, 'step')} only" if run.is_partial else ""
    return [*cells, ("", ""), ("", ""), ("", f"estimate{scope}")]
