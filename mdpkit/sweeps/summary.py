"""What the samples of a sweep show: means, intervals, and how often each choice is best."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdpkit.simulation import statistics
from mdpkit.sweeps.points import PointResult
from mdpkit.sweeps.result import POLICY_NAME, SAMPLE, START_ACTION, Sweep

Record = dict[str, Any]


def summarised(table: Sweep, results: Sequence[PointResult], ranked_by: str | None) -> Sweep:
    """Return a sampled sweep with its `statistics` and `best`, given the result behind each row.

    A sample in which any policy failed is left out for all, so that they are compared fairly.
    `ranked_by` is the figure of `[summary]` whose largest value is best, or None for the objective.
    """
    n_policies = max(1, len(table.policies))
    rows_a_sample = len(table) // table[-1][SAMPLE]
    has_start = any(row["initial_value"] is not None for row in table)
    value = "initial_value" if has_start else "mean_value"
    records: list[Record] = []
    best: list[Record] = []
    for first in range(0, rows_a_sample, n_policies):
        setting = {name: table[first][name] for name in table.names if name not in table.sampled}
        solved = [
            start
            for start in range(first, len(table), rows_a_sample)
            if not any(row["error"] for row in table[start : start + n_policies])
        ]
        for position in range(n_policies):
            policy = {POLICY_NAME: table.policies[position]} if table.policies else {}
            for figure in (value, *table.figures):
                found = _statistics([table[start + position][figure] for start in solved])
                records.append(_with_setting(setting, policy | {"figure": figure} | found))
        by_sample = [results[start : start + n_policies] for start in solved]
        shares = (
            _best_policies(table.policies, by_sample, value, ranked_by)
            if table.policies
            else _best_actions(by_sample)
        )
        best += [_with_setting(setting, share) for share in shares]
    return replace(table, statistics=records, best=best)


def _with_setting(setting: Record, record: Record) -> Record:
    """Put the setting first. A parameter that is called, say, `mean` becomes `parameters.mean`."""
    named = {f"parameters.{key}" if key in record else key: each for key, each in setting.items()}
    return named | record


def _statistics(figures: list[float | None]) -> Record:
    """Describe the figures that could be computed. The quantiles are samples themselves."""
    known = np.array([each for each in figures if each is not None and not math.isnan(each)], float)
    found = [math.nan] * 4
    if len(known):
        tail = (1 - statistics.CONFIDENCE) / 2
        ends = np.quantile(known, [tail, 1 - tail], method="nearest")
        found = [
            float(each)
            for each in (statistics.mean(known), statistics.standard_error(known), *ends)
        ]
    keys = "mean", "standard_error", "low", "high"
    described = {
        key: None if math.isnan(each) else each for key, each in zip(keys, found, strict=True)
    }
    return described | {"samples": len(known)}


def _best_policies(
    policies: Sequence[str],
    by_sample: list[Sequence[PointResult]],
    value: str,
    ranked_by: str | None,
) -> Iterator[Record]:
    """Yield how often each policy is best among those that meet the constraints.

    Those that the error bounds cannot part share a win.
    """

    def score(result: PointResult) -> tuple[float, float, bool]:
        """Return a figure of which more is better, its error, and whether the policy may win."""
        figure = result[value] if ranked_by is None else result["summary"][ranked_by]
        sign = -1 if ranked_by is None and result["objective"] == "cost" else 1
        error = (result["error_bound"] or 0.0) if ranked_by is None else 0.0
        return math.nan if figure is None else sign * figure, error, not result["not_met"]

    if len(policies) < 2 or not by_sample:
        return
    scores = np.array([[score(result) for result in each] for each in by_sample])
    values, errors, may_win = scores[~np.isnan(scores).any(axis=(1, 2))].transpose(2, 0, 1)
    if not len(values):
        return
    to_beat = np.where(may_win, values - errors, -np.inf).max(axis=1, keepdims=True)
    is_best = (values + errors >= to_beat) & (may_win > 0)
    shares = (is_best / np.maximum(1, is_best.sum(axis=1, keepdims=True))).mean(axis=0)
    for policy, share in zip(policies, shares.tolist(), strict=True):
        yield {POLICY_NAME: policy, "share": share}


def _best_actions(by_sample: list[Sequence[PointResult]]) -> Iterator[Record]:
    """Yield how often the optimum starts with each action, the likeliest first."""
    totals: dict[str, float] = defaultdict(float)
    for [result] in by_sample:
        for action, chance in result.get("start_actions", {}).items():
            totals[action] += chance
    for action in sorted(totals, key=lambda action: -totals[action]):
        yield {START_ACTION: action, "share": totals[action] / len(by_sample)}
