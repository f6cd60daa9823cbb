"""One result of `learn` as plain data."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.batches import Batch
from mdpkit.base.columns import Column, Listed, Numbers
from mdpkit.base.text import spell
from mdpkit.learners.references import Reference
from mdpkit.learners.result import Learning
from mdpkit.model.records import number, numbers
from mdpkit.report.records import settings_of, states_data
from mdpkit.report.sampling import header_of
from mdpkit.simulation import statistics


def learning_summary(run: Learning) -> dict[str, Any]:
    """Return the final scores, as means over the runs."""
    history, mdp = run.history, run.mdp
    final_policy_values = history.policy_values[:, -1]
    last_tenth = math.ceil(len(history) / 10)
    exact = None if run.exact is None or mdp is None else run.exact.mean_over(mdp.start)
    return {
        **({} if mdp is None else header_of(mdp)),
        "method": run.method,
        "episodes": len(history),
        "runs": run.runs,
        "seed": run.seed,
        "steps": int(history.lengths.sum()),
        "max_steps": run.max_steps,
        "episodes_cut": int(history.were_cut.sum()),
        **mean_over_runs("policy_value", final_policy_values),
        "runs_with_infinite_value": int(np.isinf(final_policy_values).sum()),
        "exact_value": number(exact),
        **mean_over_runs("error", history.errors[:, -1]),
        **mean_over_runs("late_return", history.returns[:, -last_tenth:].mean(axis=1)),
        **mean_over_runs("late_steps", history.lengths[:, -last_tenth:].mean(axis=1)),
        **({} if run.features is None else _scores_of_features(run)),
    }


def references_of(run: Learning) -> dict[str, Reference | None]:
    """Return what the weighted error is set beside, by its key in JSON."""
    return {"best_fit": run.best_fit, "fixed_point": run.fixed_point}


def _scores_of_features(run: Learning) -> dict[str, Any]:
    scores = {"features": run.features}
    scores |= mean_over_runs("weighted_error", run.history.weighted_errors[:, -1])
    return scores | {
        f"{key}_error": None if reference is None else number(reference.error)
        for key, reference in references_of(run).items()
    }


def learning_data(run: Learning, *, is_nested: bool = False) -> dict[str, Any]:
    """Return the JSON output of `learn`: the summary, the states, the curves and any records.

    Only data that `is_nested` may stand within other data, and only other data is streamed.
    """
    if run.mdp is None:
        data = learning_summary(run) | {"states": list(observation_records(run))}
    else:
        table = run.state_table(True)
        data = header_of(run.mdp) | settings_of(run.mdp) | learning_summary(run)
        data |= states_data(table)
        if is_nested:
            data["states"] = table.records()
    if run.features is not None:
        data |= _weights_data(run)
    data["history"] = _history_data(run)
    if run.notes:
        data["notes"] = run.notes
    if run.records:
        data["records"] = _recorded_steps(run)
    return data


def _weights_data(run: Learning) -> dict[str, Any]:
    rows = [numbers(row) for row in weights_by_row(run).values()]
    data: dict[str, Any] = {
        "feature_names": list(run.feature_names),
        "weight_rows": [_plain(name) for name in run.weight_rows],
        "weights": rows if len(run.weight_rows) else rows[0],
    }
    for key, reference in references_of(run).items():
        data[key] = reference and {
            "error": number(reference.error),
            "weights": numbers(reference.weights),
            "values": numbers(reference.values),
        }
    return data


def weights_by_row(run: Learning) -> dict[str, Array]:
    """Return the weights of each action or time, by its name. A single row's name is empty."""
    assert run.weights is not None
    names = [spell(_plain(name)) for name in run.weight_rows] or [""]
    return dict(zip(names, np.atleast_2d(run.weights), strict=True))


def _history_data(run: Learning) -> dict[str, Any]:
    history = run.history
    data = {
        **mean_over_runs("return", history.returns, numbers),
        **mean_over_runs("length", history.lengths, numbers),
        "cut": numbers(history.were_cut.mean(axis=0)),
        "checkpoints": history.checkpoints.tolist(),
        **mean_over_runs("error", history.errors, numbers),
        **mean_over_runs("policy_value", history.policy_values, numbers),
    }
    if run.features is not None:
        data |= mean_over_runs("weighted_error", history.weighted_errors, numbers)
    return data


def learned_rows(run: Learning) -> Iterable[Batch]:
    """Return the flat table of what was learned, with a row for each state or observation.

    Where observations are too many to list, it has a row for each feature, with its weights.
    """
    if run.mdp is not None:
        return run.state_table(True).flat_batches()
    if not run.states:
        columns: dict[str, Column] = {"feature": Listed(list(run.feature_names))}
        for name, weights in weights_by_row(run).items():
            columns[f"weight_{name}" if name else "weight"] = Numbers(weights)
        return [Batch(columns, len(run.feature_names))]
    rows = []
    for record in observation_records(run):
        q_values = {f"q_{action}": q for action, q in record.pop("q", {}).items()}
        rows.append(record | {"state": spell(record["state"])} | q_values)
    return [Batch.of(rows)]


def observation_records(run: Learning) -> Iterator[dict[str, Any]]:
    """Yield the value of each observation of an environment, and any action and Q values."""
    for index, observation in enumerate(run.states):
        record = {"state": _plain(observation), "value": number(run.values[index])}
        if isinstance(run.policy, Mapping) and observation in run.policy:
            record["action"] = _plain(run.action(observation))
        if run.q_values is not None:
            record["q"] = {spell(_plain(name)): number(q) for name, q in run.q_at(index).items()}
        yield record


def _plain(item: Any) -> Any:
    """Return an observation or an action with lists in place of its tuples."""
    return list(map(_plain, item)) if isinstance(item, tuple) else item


def mean_over_runs(
    name: str, by_run: Array, as_data: Callable[[Any], Any] = number
) -> dict[str, Any]:
    """Return the mean, and if there are several runs, half the width of its 95% interval."""
    # Indexing by () turns an array of no dimensions into a number, and leaves others as they are.
    figures = {name: as_data(statistics.mean(by_run)[()])}
    if len(by_run) > 1:
        figures[f"{name}_half_width"] = as_data(statistics.half_width(by_run)[()])
    return figures


def _recorded_steps(run: Learning) -> Iterator[dict[str, Any]]:
    def label(state: int) -> str:
        return spell(_plain(run.states[state])) if run.mdp is None else run.mdp.states.label(state)

    for record in run.records:
        labels = map(label, record.traced)
        yield {
            "episode": record.episode,
            "time": record.time,
            "state": run.states[record.state],
            "reward": record.reward,
            "td_error": record.td_error,
            "traces": dict(zip(labels, record.traces.tolist(), strict=True)),
        }
