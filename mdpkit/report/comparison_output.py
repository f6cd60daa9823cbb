"""A comparison of policies as a table, as JSON and as rows."""

from typing import Any, TextIO

from mdpkit.base.batches import Batch
from mdpkit.base.output import write_data
from mdpkit.base.text import listing
from mdpkit.report.comparison import Comparison, expectation_of
from mdpkit.report.grid import Cell, write_cells
from mdpkit.report.measures import (
    by_name,
    expectation_text,
    measure_facts,
    per_unit,
    summary_text,
)
from mdpkit.report.records import FORMAT_VERSION, for_json, settings_of
from mdpkit.report.tables import title

_VERDICTS = {
    "dominated": "dominated by {}",
    "extendedly dominated": "extendedly dominated by {} and {}",
    "same": "the same as {}",
    "not finite": "not finite",
}


def write_comparison_json(comparison: Comparison, out: TextIO, *, long_run: bool) -> None:
    """Write one object, whose `policies` has a record for each."""
    mdp = comparison.mdp

    def record(name: str) -> dict[str, Any]:
        solution = comparison[name]
        value, error = expectation_of(solution, "value")
        facts: dict[str, Any] = {"policy": name, "converged": solution.converged}
        facts |= by_name({"initial_value": value, "error_bound": error})
        facts |= measure_facts(solution, long_run=long_run)
        return facts | for_json(comparison.increment_record(name))  # type: ignore[no-any-return]

    data = {"format_version": FORMAT_VERSION, "name": mdp.name, "criterion": mdp.criterion.name}
    data |= settings_of(mdp) | {"objective": mdp.objective}
    if comparison.per is not None:
        data |= {"per": comparison.per, "cost": comparison.cost or "value"}
    write_data(data | {"policies": map(record, comparison.order)}, out)


def comparison_rows(comparison: Comparison, *, long_run: bool) -> Batch:
    """Return a row for each policy."""
    records = list(comparison.flat_records())
    for record in records if long_run else ():
        means = comparison[record["policy"]].long_run
        record.update({f"long_run.{name}": mean for name, mean in means.items()})
    return Batch.of(records)


def write_comparison_table(comparison: Comparison, out: TextIO, *, long_run: bool) -> None:
    """Write a row for each policy, and with an effect, a second table of the increments."""
    out.write(title(comparison.mdp) + "\n\n")
    write_cells([expectation_cells(comparison, name, long_run) for name in comparison.order], out)
    write_increments(comparison, out)


def write_increments(comparison: Comparison, out: TextIO) -> None:
    """Write the table of the increments, if there is an effect."""
    if comparison.per is not None:
        out.write("\n")
        write_cells([_increments(comparison, name) for name in comparison.order], out)


def expectation_cells(comparison: Comparison, name: str, long_run: bool) -> list[Cell]:
    """Return one policy's row of the first table."""
    solution = comparison[name]
    cells: list[Cell] = [("policy", name)]
    for key in ("value", *solution.measures):
        cells.append((key, expectation_text(*expectation_of(solution, key))))
    cells += [(key, summary_text(value)) for key, value in solution.summary.items()]
    for key, mean in solution.long_run.items() if long_run else ():
        heading = f"{solution.objective if key == 'value' else key} {per_unit(solution.mdp)}"
        cells.append((heading, expectation_text(mean, solution.long_run_error_bounds[key])))
    cells.append(("does not meet", listing(solution.broken_constraints)))
    cells.append(("", "" if solution.converged else "NOT CONVERGED"))
    return cells


def _increments(comparison: Comparison, name: str) -> list[Cell]:
    assert comparison.per is not None
    increment, per = comparison.increments[name], comparison.per
    cost = comparison.cost
    if cost in (None, "value"):
        cost_heading = "extra cost" if comparison.mdp.objective == "cost" else "reward given up"
    else:
        cost_heading = f"extra {cost}"
    effect_heading = f"{per[1:]} averted" if per.startswith("-") else f"extra {per}"
    if increment.status != "efficient":
        verdict = _VERDICTS[increment.status].format(*increment.against)
    else:
        verdict = f"against {increment.against[0]}" if increment.against else "the cheapest"
    amounts = {
        cost_heading: increment.cost,
        effect_heading: increment.effect,
        "ICER": increment.icer,
    }
    cells = [(key, "" if each is None else summary_text(each)) for key, each in amounts.items()]
    return [("policy", name), *cells, ("", verdict)]
