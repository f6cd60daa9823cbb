"""The results of `simulate` as plain data, tables and CSV rows."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

import numpy as np

from mdpkit.base.arrays import Array, offsets_of, owners_of
from mdpkit.base.batches import Batch, row_ranges
from mdpkit.base.columns import Coded, Column, Numbers
from mdpkit.base.text import counted
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.display import Spelling
from mdpkit.model.mdp import MDP
from mdpkit.model.records import number
from mdpkit.report.grid import RightAligned, write_grid
from mdpkit.report.measures import per_unit
from mdpkit.report.records import FORMAT_VERSION, settings_of
from mdpkit.report.tables import title
from mdpkit.simulation import statistics
from mdpkit.simulation.result import Simulation, cut_time
from mdpkit.simulation.returns import Returns, SampledConstraint, measure_column
from mdpkit.simulation.rollouts import Steps

_VERDICTS = {True: "met", False: "NOT MET", None: "undecided"}
STEP_HEADINGS = (
    *("episode", "step", "state", "action", "reward", "cost", "next_state", "ended", "cut"),
    *("horizon_value", "terminated", "done", "truncated"),
)
"""The headings that the steps have, or that `estimate` reads, which a measure must not take."""


def simulation_summary(run: Returns) -> dict[str, Any]:
    """Return a simulation's statistics, as its JSON output has them."""
    interval = [None, None] if run.is_misleading else [number(end) for end in run.interval]
    return {
        **header_of(run.mdp),
        **settings_of(run.mdp),
        "episodes": len(run.returns),
        "seed": run.seed,
        "mean_return": number(run.mean_return),
        "standard_error": number(run.standard_error),
        "interval": interval,
        "exact_value": number(run.exact_value),
        "quantiles": {str(share): number(value) for share, value in run.quantiles.items()},
        "lengths": {
            "mean": float(run.lengths.mean()),
            "min": int(run.lengths.min()),
            "max": int(run.lengths.max()),
        },
        **_time_data(run),
        "max_steps": run.max_steps,
        "episodes_cut": run.n_cut,
        "partial_returns": run.is_partial,
        **measure_data(run),
    }


def _time_data(run: Returns) -> dict[str, Any]:
    """Return how long the episodes lasted, if the model is in continuous time."""
    if run.mdp.timing is None:
        return {}
    figures = {"mean": run.times.mean(), "min": run.times.min(), "max": run.times.max()}
    return {
        "times": {name: number(float(figure)) for name, figure in figures.items()},
        "idle_events_skipped": run.skips_idle_events,
    }


def measure_data(run: Returns) -> dict[str, Any]:
    """Return the tables of the measures and what follows from them, but for any that is empty."""
    misleading = run.misleading_measures
    tables = {
        "measures": {name: number(mean) for name, mean in run.measures.items()},
        "measure_intervals": {
            name: [None if name in misleading else number(end) for end in interval]
            for name, interval in run.measure_intervals.items()
        },
        "exact_measures": {name: number(exact) for name, exact in run.exact_measures.items()},
        "summary": {name: number(figure) for name, figure in run.summary.items()},
        "constraints": {
            name: {
                "slack": number(each.slack),
                "interval": [number(end) for end in each.interval],
                "exact_slack": number(each.exact_slack),
                "met": each.is_met,
            }
            for name, each in run.constraints.items()
        },
    }
    return {key: table for key, table in tables.items() if table}


def write_simulation(run: Returns, out: TextIO, heading: str | None = None) -> None:
    """Write a simulation's statistics as a table, by default under the model's title."""
    heading = heading or title(run.mdp)
    out.write(f"{heading}\n{counted(len(run.returns), 'episode')}, seed {run.seed}\n\n")
    quantiles = ", ".join(f"{share:.0%} {value:.6g}" for share, value in run.quantiles.items())
    lengths = run.lengths
    rows = [
        mean_row(run),
        ("exact value", str(rounded(run.exact_value)) or "none can be proved"),
        ("quantiles", quantiles),
        ("steps", f"mean {lengths.mean():,.1f}, from {lengths.min():,} to {lengths.max():,}"),
        *_ending_rows(run),
    ]
    if run.starts_in_long_run:
        rows.append(("start", "drawn from the policy's long-run distribution"))
    if run.mdp.question.logit is not None:
        rows.append(("logit", "each step includes the mean shock of the action that was chosen"))
    rows += measure_rows(run)
    rows += [(f"constraint {name}", _verdict(each)) for name, each in run.constraints.items()]
    write_grid(rows, out)


def mean_row(run: Returns) -> tuple[str, str]:
    """Return the row of a table that has the mean return."""
    uncertainty = _uncertainty(run.returns, run.is_misleading)
    return f"mean {_name_of_return(run)}", f"{run.mean_return:.6g}{uncertainty}"


def measure_rows(run: Returns) -> list[tuple[str, str]]:
    """Return a row for each measure, and for each figure of `[summary]`."""
    exact, misleading, rows = run.exact_measures, run.misleading_measures, []
    for name, totals in run.measure_totals.items():
        text = f"{statistics.mean(totals):.6g}{_uncertainty(totals, name in misleading)}"
        text += "" if exact[name] is None else f"; exact {exact[name]:.6g}"
        unit = f" {per_unit(run.mdp)}" if run.mdp.is_average else ""
        rows.append((f"mean {name}{unit}", text))
    for name, figure in run.summary.items():
        rows.append((name, "undefined" if figure is None else f"{figure:.6g}, from these means"))
    return rows


def _ending_rows(run: Returns) -> list[tuple[str, str]]:
    """Return the rows that say how many episodes were cut, and in continuous time, when."""
    n_at_max_steps = int((run.were_cut & (run.lengths == run.max_steps)).sum())
    cut = f"{counted(n_at_max_steps, 'episode')} at {counted(run.max_steps, 'step')}"
    if run.mdp.timing is None:
        return [("cut", cut)]
    if n_late := run.n_cut - n_at_max_steps:
        late = f"{counted(n_late, 'episode')} at time {cut_time(run.mdp):.6g}"
        late += ", when the discount has left nothing that matters"
        cut = f"{late}, and {cut}" if n_at_max_steps else late
    times = run.times
    rows = [("time", f"mean {times.mean():.6g}, from {times.min():.6g} to {times.max():.6g}")]
    if run.skips_idle_events:
        rows.append(("idle events", "a run of events that change nothing is drawn as one step"))
    return [*rows, ("cut", cut)]


def _verdict(constraint: SampledConstraint) -> str:
    """Return whether a constraint is met, and the slacks that tell."""
    text = f"{_VERDICTS[constraint.is_met]}: mean slack {constraint.slack:.6g}"
    low, high = constraint.interval
    if not math.isnan(low):
        text += f", 95% interval {low:.6g} to {high:.6g}"
    if constraint.exact_slack is not None:
        text += f"; exact {constraint.exact_slack:.6g}"
    return text


def _name_of_return(run: Returns) -> str:
    name = "return" if run.mdp.objective == "reward" else "total cost"
    if run.mdp.is_average:
        name = f"{run.mdp.objective} {per_unit(run.mdp)}"
    if run.is_partial:
        name += f" of the first {counted(run.max_steps, 'step')} only"
    return name


def _uncertainty(samples: Array, is_misleading: bool) -> str:
    """Return the words that follow a mean."""
    if is_misleading:
        return ", with no interval: these episodes have missed rare events that matter"
    if len(samples) == 1 or not np.isfinite(samples).all():
        return ""
    error, (low, high) = float(statistics.standard_error(samples)), statistics.interval(samples)
    return f", standard error {error:.2g}, 95% interval {low:.6g} to {high:.6g}"


def step_rows(run: Simulation) -> Iterator[Batch]:
    """Yield a row for each step of a simulation.

    `ended` is for reaching a terminal state, and `cut` for any other end of an episode. If the
    model has horizon values, `horizon_value` is the part of a last reward that comes from one.
    With `logit`, `shock` is the mean shock of the action, which the reward leaves out. Each measure
    has a column at the end. In continuous time, `time` is when the step began, and `duration` how
    long it lasted.
    """
    timed = run.mdp.timing is not None
    clock = {"time": run.step_times, "duration": run.step_durations} if timed else {}
    further = {} if run.step_shocks is None else {"shock": run.step_shocks}
    taken = {*STEP_HEADINGS, *further, *clock}
    further |= {measure_column(name, taken): own for name, own in run.step_measures.items()}
    yield from rows_of_steps(run, run.steps, clock, further)


def rows_of_steps(
    run: Returns, steps: Steps, clock: dict[str, Array], further: dict[str, Array]
) -> Iterator[Batch]:
    """Yield the rows of `step_rows`, with the columns of the `clock` and some `further` ones."""
    mdp = run.mdp
    has_horizon = mdp.horizon is not None or isinstance(mdp.criterion, TimeHorizon)
    has_horizon_values = has_horizon and bool(mdp.horizon_values[~mdp.terminal].any())

    first_steps = offsets_of(run.lengths)
    step_episodes = owners_of(first_steps)
    spelling = Spelling(mdp.states, mdp.actions, "file")
    labels = partial(_state_labels, mdp, {})
    for rows in row_ranges(len(step_episodes)):
        episodes = step_episodes[rows]
        times = rows - first_steps[episodes]
        actions = np.where(mdp.has_actions, mdp.pair_actions[steps.pairs[rows]], np.int64(-1))
        next_states = steps.next_states[rows]
        ended = mdp.terminal[next_states]
        cut = (times + 1 == run.lengths[episodes]) & ~ended
        columns: dict[str, Column] = {
            "episode": Numbers(episodes + 1),
            "step": Numbers(times),
            **{name: Numbers(values[rows]) for name, values in clock.items()},
            "state": Coded.of(steps.states[rows], labels),
            "action": spelling.action_column(actions),
            mdp.objective: Numbers(steps.rewards[rows]),
            "next_state": Coded.of(next_states, labels),
            "ended": Numbers(ended),
            "cut": Numbers(cut),
        }
        if has_horizon_values:
            is_at_horizon = cut & ~run.were_cut[episodes]
            discounts = mdp.discount ** (clock["duration"][rows] if clock else 1)
            horizon_values = mdp.sign * discounts * mdp.horizon_values[next_states] + 0.0
            columns["horizon_value"] = Numbers(np.where(is_at_horizon, horizon_values, 0))
        columns |= {name: Numbers(amounts[rows]) for name, amounts in further.items()}
        yield Batch(columns, len(rows))


def _state_labels(mdp: MDP, known: dict[int, str], states: Array) -> list[str]:
    """Return each state's label. Labels are slow to make, so `known` keeps those made so far."""
    new = [state for state in states.tolist() if state not in known]
    known.update(zip(new, map(str, mdp.states.names_at(np.array(new, np.int64))), strict=True))
    return [known[state] for state in states.tolist()]


def header_of(mdp: MDP) -> dict[str, Any]:
    """Return the keys that every JSON result begins with."""
    return {
        "format_version": FORMAT_VERSION,
        "name": mdp.name,
        "criterion": mdp.criterion.name,
        "objective": mdp.objective,
    }


def rounded(value: float | str | None) -> RightAligned:
    """Return a number to six digits, which is enough for a sampled one, or nothing for None."""
    return RightAligned("" if value is None else f"{float(value):.6g}")
