"""A solution as a table for people to read, and the pieces that other tables share with it."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any, TextIO

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.text import counted, listing, printable, shorten, spell
from mdpkit.model.display import Spelling
from mdpkit.model.domains import spread
from mdpkit.model.mdp import MDP
from mdpkit.model.states import state_label
from mdpkit.report.grid import SEE_MORE, Cell, RightAligned, bound, figure, write_cells, write_grid
from mdpkit.report.measures import write_distributions, write_measures
from mdpkit.report.randomising import first_draws
from mdpkit.report.records import Report
from mdpkit.solvers.solution import Solution

_MOST_SHOWN_WHOLE = 50
_SHOWN_OF_LONG_TABLE = 20
_SHOWN_IN_HISTORY = 8
_MOST_Q_COLUMNS = 6
_MOST_DRAWS = 10


def write_table(report: Report, out: TextIO, most: int | None = None) -> None:
    """Write a summary, a row for each of the first `most` states, and any history.

    By default a short table is shown whole, and a long one only in part.
    """
    solution = report.solution
    mdp = solution.mdp
    n_shown = shown_count(mdp, most)
    _write_summary(report, out)

    report = report.at_own_times
    out.write(time_line(mdp, report.solution.times))
    if report.with_measures:
        write_measures(solution, out, long_run=report.long_run)
    if solution.is_optimal and mdp.question.constraints:
        _write_draws(solution, out)
    if report.with_measures and report.with_distributions:
        write_distributions(solution, out)
    out.write("\n")
    if solution.is_optimal and len(mdp.states.variables) >= 2 and n_shown and mdp.share is None:
        from mdpkit.report.policy_map import write_map

        write_map(report.solution, out)
    actions = Spelling(mdp.states, mdp.actions, "table").actions if report.with_q else ()
    records = enumerate(report.states(n_shown, "table").records())
    own_rows = [_row(report, state, record, actions) for state, record in records]
    write_cells(list(chain.from_iterable(mdp.comm.in_turn([own_rows]))), out, mdp.n_all_states)

    if solution.history:
        n_in_history = _SHOWN_IN_HISTORY if most is None else most
        out.write("\n")
        write_grid(_history_rows(report, n_in_history), out)
        if n_in_history < mdp.n_states:
            out.write(f"... and {counted(mdp.n_states - n_in_history, 'more state')}. {SEE_MORE}\n")


def shown_count(mdp: MDP, most: int | None) -> int:
    """Return how many states a table shows, given how many the user asked for, if any."""
    if most is not None:
        return most
    return mdp.n_all_states if mdp.n_all_states <= _MOST_SHOWN_WHOLE else _SHOWN_OF_LONG_TABLE


def title(mdp: MDP) -> str:
    """Return a table's first line: the model's name, size and criterion."""
    facts = f"{counted(mdp.n_all_states, 'state')}, {mdp.criterion}"
    if mdp.timing is not None:
        facts += " in continuous time"
    if mdp.objective == "cost":
        facts += ", minimising cost"
    return printable(f"{mdp.name}: {facts}" if mdp.name else facts)


def time_line(mdp: MDP, times: Array | None) -> str:
    """Return a line that says which time a table shows, or nothing if there is no horizon."""
    if mdp.horizon is None:
        return ""
    if times is None:
        return "values and actions are those at time 0\n"
    return (
        "each state is shown at the only time when it can occur, "
        "and one that never occurs at time 0\n"
    )


def state_cells(state: Any) -> list[Cell]:
    """Return the cells that name a state: one for each variable, or one for its name."""
    parts = spread(state) if isinstance(state, dict) else {"state": str(state)}
    return [
        (name, RightAligned(value) if type(value) in (int, float) else spell(value))
        for name, value in parts.items()
    ]


def time_cell(record: dict[str, Any]) -> Cell:
    """Return the cell with the only time when a state can occur. It is empty if there is none."""
    time = record.get("occurs_at")
    return "at time", RightAligned("" if time is None else time)


def action_text(action: Any) -> str:
    """Format what a policy does in a state: an action, a table of probabilities, or None."""
    if isinstance(action, dict):
        names = (
            list(action)
            if len(action) <= 4
            else sorted(action, key=action.__getitem__, reverse=True)
        )
        return listing((f"{name} {action[name]:.3g}" for name in names), 4)
    return "" if action is None else str(action)


def _write_summary(report: Report, out: TextIO) -> None:
    """Write the lines above the table: the model, how the solve went, and the initial value."""
    solution = report.solution
    out.write(title(solution.mdp) + "\n")
    status = "" if solution.converged else "NOT CONVERGED: "
    work = f"{solution.method}, {counted(solution.iterations, 'iteration')}"
    out.write(f"{status}{work}, error at most {bound(solution.error_bound)}\n")
    if solution.relaxed:
        out.write("relaxed: rounding lets the tolerance hold only relative to the largest value\n")
    if solution.converged and solution.bias is not None and np.isnan(solution.bias).all():
        out.write("the process mixes too slowly for a bias, so the policy has only the best gain\n")
    if solution.mdp.initial is not None:
        out.write(_initial_value_line(report, solution.mdp.initial) + "\n")
    elif solution.mdp.is_average and solution.values.min() == solution.values.max():
        out.write(
            f"gain in every state: {_value(solution, solution.values[0], solution.error_bound)}\n"
        )


def _value(solution: Solution, value: float | str | None, error: float) -> RightAligned:
    """Format a value. One that misses the tolerance shows its error, or that it has no bound."""
    if solution.converged or not isinstance(value, float) or not error:
        return figure(value, error)
    if error == np.inf:
        return RightAligned(f"{value:.3g} (unproved)")
    return RightAligned(f"{figure(value, error)} ± {bound(error)}")


def _write_draws(solution: Solution, out: TextIO) -> None:
    """Write the states in which the policy randomises, which the long table might not reach."""
    mdp, policy = solution.mdp, solution.policy
    draws, count = first_draws(policy, _MOST_DRAWS)
    if not count:
        return
    spelling = Spelling(mdp.states, mdp.actions, "table")
    rows = []
    for time, state in draws:
        own = slice(*mdp.state_offsets[state : state + 2])
        chances = zip(mdp.pair_actions[own], policy.weights_at(time)[own], strict=True)
        texts = [f"{spelling.actions[action]} {chance:.6g}" for action, chance in chances if chance]
        cells = state_cells(spelling.state_column(np.array([state])).values()[0])
        cells.append(("at time", RightAligned(time if policy.n_times > 1 else "")))
        rows.append([*cells, ("probabilities", listing(texts, 8))])
    out.write(f"\nthe policy randomises in {counted(count, 'place')}\n")
    write_cells(rows, out)
    if len(rows) < count:
        out.write(f"... and {count - len(rows):,} more.\n")


def _initial_value_line(report: Report, initial: Array) -> str:
    solution = report.solution
    error = solution.mdp.comm.max_abs(solution.errors[initial > 0])
    line = f"value at the start: {_value(solution, solution.initial_value, error) or 'no limit'}"
    if solution.mdp.has_relative_tolerance:
        initial_range = report.summary().get("initial_range")
        if initial_range:
            low, high = (figure(end, error) for end in initial_range)
            line += f", the mean of {np.count_nonzero(initial):,} from {low} to {high}"
    if report.optimum is not None:
        line += f" (optimal: {figure(report.optimum.initial_value, report.optimum.error_bound)})"
    return line


def _row(report: Report, state: int, record: dict[str, Any], actions: Sequence[Any]) -> list[Cell]:
    """Return the cells of one state, given its index, its record and the names of all actions."""
    solution = report.solution
    mdp = solution.mdp
    error = float(solution.errors[state])
    cells = state_cells(record["state"])
    cells.append(time_cell(record))

    cells.append(("gain" if mdp.is_average else "value", _value(solution, record["value"], error)))
    if "bias" in record:
        bias_error = max(error, float(solution.next_errors[state]))
        cells.append(("bias", figure(record["bias"], bias_error)))
    if report.optimum is not None and report.has_gaps:
        optimal_error = float(report.optimum.errors[state])
        cells.append(("optimal", figure(record["optimal_value"], optimal_error)))
        cells.append(("gap", figure(record["gap"], error + optimal_error)))

    action = record.get("action_then", record["action"])
    cells.append(("action", "(terminal)" if mdp.terminal[state] else action_text(action)))
    for occupancy in ("visits", "time_spent", "share"):
        if occupancy in record:
            cells.append((occupancy, RightAligned(f"{float(record[occupancy]):.6g}")))
    cells.append(("ties", listing(record.get("ties", ()), 4)))
    has_schedule = solution.policy.n_times > 1 and record["action"] is not None
    cells.append(("schedule", _schedule_text(record["schedule"]) if has_schedule else ""))
    if "q" in record:
        cells += _q_cells(actions, record["q"], error)
    return cells


def _q_cells(actions: Sequence[Any], q_values: dict[Any, Any], error: float) -> list[Cell]:
    """Return a cell for each action's Q value, or one cell for all if there are many actions."""
    if len(actions) <= _MOST_Q_COLUMNS:
        return [(f"q({action})", figure(q_values.get(action), error)) for action in actions]
    return [("q", ", ".join(f"{action} {figure(q, error)}" for action, q in q_values.items()))]


def _schedule_text(schedule: list[Any]) -> str:
    """Format the actions over time with repeats counted, as in `wait x3, cut`."""
    runs = ((action_text(action), len(list(run))) for action, run in groupby(schedule))
    return listing((f"{action} x{count}" if count > 1 else action for action, count in runs), 6)


def _history_rows(report: Report, most: int) -> Iterator[list[str]]:
    """Yield a header, and each iteration's values and actions in the first `most` states."""
    mdp = report.solution.mdp
    shown = np.arange(min(most, mdp.n_states))
    states = Spelling(mdp.states, mdp.actions, "table").state_column(shown).values()
    labels = [shorten(state_label(state), 30) for state in states]
    yield ["iteration", "bound", *labels]
    for record in report.history(most, "table"):
        cells = [
            f"{figure(value)} {action_text(action)}"
            for value, action in zip(record["values"], record["policy"], strict=True)
        ]
        yield [
            RightAligned(record["iteration"]),
            RightAligned(bound(record["error_bound"])),
            *cells,
        ]
