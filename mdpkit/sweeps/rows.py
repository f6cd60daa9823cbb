"""Making a sweep's table from the results of its points."""

from collections.abc import Collection, Sequence
from typing import Any

from mdpkit.sweeps.design import Design
from mdpkit.sweeps.points import Point, PointResult
from mdpkit.sweeps.policies import policy_changes, without_horizon
from mdpkit.sweeps.result import (
    COLUMNS,
    MEASURE_BOUND,
    NOT_MET,
    POLICY_NAME,
    SAMPLE,
    START_ACTION,
    Sweep,
)

_TABLES = ("measures", "measure_error_bounds", "summary")
_VALUE_COLUMNS, _POLICY_COLUMNS = COLUMNS[:3], COLUMNS[3:]


def table_of(
    points: Sequence[Point],
    results: Sequence[PointResult],
    policies: tuple[str, ...],
    design: Design,
) -> tuple[Sweep, list[PointResult]]:
    """Return the table, with a row for each point and policy, and the result behind each row."""
    n_each = max(1, len(policies))
    by_row = [each for result in results for each in result.get("by_policy", [result] * n_each)]
    figures = _figure_columns(by_row, points[0])
    has_measures = any(table == "measures" for table, _ in figures.values())
    has_constraints = any(table == "constraints" for table, _ in figures.values())
    rows = []
    for number, result in enumerate(by_row):
        index, position = divmod(number, n_each)
        row = dict(points[index])
        if design.sample:
            row = {SAMPLE: 1 + index * (design.samples or 1) // len(points)} | row
        if policies:
            row[POLICY_NAME] = policies[position]
        row |= {column: result.get(column) for column in _VALUE_COLUMNS}
        row |= {column: result.get(table, {}).get(key) for column, (table, key) in figures.items()}
        if has_measures:
            row[MEASURE_BOUND] = max(result.get("measure_error_bounds", {}).values(), default=None)
        if has_constraints and policies:
            row[NOT_MET] = ", ".join(result.get("not_met", ())) or None
        if design.sample and not policies:
            row[START_ACTION] = " or ".join(result.get("start_actions", ())) or None
        rows.append(row | {column: result.get(column) for column in _POLICY_COLUMNS})

    # Neighbours differ only in the grid's last name, or else only in what is listed.
    steady = list(points[0])[:-1] if design.vary else list(design.sample)
    _compare_policies(rows, by_row, n_each, [SAMPLE, *steady] if design.sample else steady)
    table = Sweep(
        names=tuple(points[0]),
        rows=rows,
        unconverged=sum("is_unconverged" in result for result in by_row),
        warnings=_common_warnings(by_row),
        policies=policies,
        sampled=dict(design.sample),
        seed=int(design.seed or 0) if design.sample else None,
        tables=[{key: each[key] for key in _TABLES if each.get(key)} for each in by_row],
        figures=tuple(figures),
    )
    return table, by_row


def _figure_columns(
    results: Sequence[PointResult], varied: Collection[str]
) -> dict[str, tuple[str, str]]:
    """Return the table and the key of each measure and figure, by the name of its column.

    That is its own name, or if another column has that, one such as `measures.waste`.
    """
    taken = {*varied, *COLUMNS, *_TABLES, SAMPLE, POLICY_NAME, START_ACTION, MEASURE_BOUND, NOT_MET}
    columns: dict[str, tuple[str, str]] = {}
    for table in ("bounds", "answers", "measures", "summary"):
        for key in dict.fromkeys(key for result in results for key in result.get(table, ())):
            columns[f"{table}.{key}" if key in taken or key in columns else key] = table, key
    for key in dict.fromkeys(key for result in results for key in result.get("constraints", ())):
        columns[f"constraints.{key}"] = "constraints", key
    return columns


def _compare_policies(
    rows: list[dict[str, Any]], results: Sequence[PointResult], n_each: int, steady: list[str]
) -> None:
    """Number the policies, and compare each with the last whose `steady` columns are the same."""
    numbers: dict[str, int] = {}
    previous: dict[int, str] = {}
    previous_others = None
    for index, (row, result) in enumerate(zip(rows, results, strict=True)):
        others = [row[name] for name in steady]
        if others != previous_others:
            previous.clear()
        previous_others = others
        policy = result.get("choices")
        if policy is not None and result["error"] is None:
            row["policy"] = numbers.setdefault(without_horizon(policy), len(numbers) + 1)
            if before := previous.get(index % n_each):
                row["policy_changes"], row["first_change"] = policy_changes(before, policy)
            previous[index % n_each] = policy


def _common_warnings(results: Sequence[PointResult]) -> tuple[str, ...]:
    """Return the warnings that the model has at every point.

    At an end of a parameter's range, states are often cut off on purpose. Only what holds
    everywhere is likely to be a mistake.
    """
    by_point = [result["warnings"] for result in results if "warnings" in result]
    if not by_point:
        return ()
    return tuple(
        warning for warning in by_point[0] if all(warning in warnings for warnings in by_point)
    )
