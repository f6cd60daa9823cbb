"""Reading the columns of a log of observed transitions, for `transition_logs` to count."""

import operator
import re
from collections import Counter
from dataclasses import astuple, dataclass
from typing import cast

from mdpkit.base.limits import Limits
from mdpkit.base.text import quote, suggest
from mdpkit.readers.files import read_sheet_text
from mdpkit.readers.log_starts import Steps, starting_states
from mdpkit.readers.sheets import Sheet, read_sheet
from mdpkit.readers.spills import check_spills

_TRUE_WORDS = ("true", "t", "yes", "y", "1", "1.0", "wahr", "vrai")
_FALSE_WORDS = ("false", "f", "no", "n", "0", "0.0", "falsch", "faux", "")
_BOOLEANS = dict.fromkeys(_TRUE_WORDS, True) | dict.fromkeys(_FALSE_WORDS, False)
_TERMINATED_COLUMNS = ("ended", "terminated", "done", "terminal")
_TRUNCATED_COLUMNS = ("cut", "truncated", "TimeLimit.truncated", "timeout")
_USUAL_COLUMNS = (
    *_TERMINATED_COLUMNS,
    *_TRUNCATED_COLUMNS,
    "action",
    "episode",
    "step",
    "horizon_value",
)
_INTEGER_AS_FLOAT = re.compile(r"(-?\d+)[.,]0")


@dataclass(frozen=True)
class ColumnNames:
    """What the user says that the log's columns are called. None leaves it to the usual names."""

    state: str
    next_state: str
    action: str | None
    reward: str | None
    cost: str | None
    ended: str | None


@dataclass(frozen=True)
class Log:
    """A log's observed transitions. Each list has an item for every row of the sheet."""

    sheet: Sheet
    states: list[str]
    actions: list[str]
    """All blank if the log has no actions."""
    next_states: list[str]
    """Blank only where the episode terminated."""
    payoffs: list[float]
    terminated: list[bool]
    """Whether the process itself stopped. Being truncated by a time limit does not count."""
    objective: str
    """Whether the payoffs are a "reward" or a "cost"."""
    starts: Counter[str] | None
    """How many episodes began in each state, or None if that is in doubt."""
    has_actions: bool
    has_terminated_column: bool


def read_log(
    path: str, names: ColumnNames, encoding: str | None, sheet_name: str | None, limits: Limits
) -> Log:
    """Read a log, or raise `SpecError` with the line of the first cell that is wrong."""
    required = [column for column in astuple(names) if column is not None]
    remedy = (
        "Name the columns with --state, --action, --reward or --cost, --next-state and --ended."
    )
    sheet = read_sheet(path, read_sheet_text(path, limits, encoding, sheet_name), required, remedy)
    if not sheet.rows:
        raise sheet.input_error(None, "the log has no rows")

    objective, payoff_column = _find_payoff_column(sheet, names)
    payoffs = _payoffs(sheet, payoff_column)
    terminated_column = names.ended or _first_present(sheet, _TERMINATED_COLUMNS)
    check_spills(sheet, [payoff_column], [*required, *_USUAL_COLUMNS])
    terminated, done = _episode_ends(sheet, terminated_column)

    has_actions = names.action is not None or any(sheet.cells("action"))
    actions = sheet.filled(names.action or "action") if has_actions else [""] * len(sheet.rows)
    [actions] = _with_integers_merged(actions)
    states, next_states = _with_integers_merged(
        sheet.filled(names.state), sheet.cells(names.next_state)
    )
    starts = starting_states(sheet, Steps(states, next_states, done))
    for row, next_state in enumerate(next_states):
        if not next_state and not terminated[row]:
            column = quote(names.next_state)
            message = f"the cell under {column} is empty, though the episode has not ended"
            raise sheet.input_error(row, message)
    return Log(
        sheet=sheet,
        states=states,
        actions=actions,
        next_states=next_states,
        payoffs=payoffs,
        terminated=terminated,
        objective=objective,
        starts=starts,
        has_actions=has_actions,
        has_terminated_column=terminated_column is not None,
    )


def _first_present(sheet: Sheet, columns: tuple[str, ...]) -> str | None:
    return next(filter(sheet.has, columns), None)


def _find_payoff_column(sheet: Sheet, names: ColumnNames) -> tuple[str, str]:
    """Return the objective, "reward" or "cost", and the name of the one column that holds it."""
    named = {"reward": names.reward, "cost": names.cost}
    found = [(objective, column) for objective, column in named.items() if column is not None]
    if not found:
        found = [(objective, objective) for objective in named if sheet.has(objective)]
    if len(found) != 1:
        finding = "both rewards and costs" if found else "neither rewards nor costs"
        remedy = f"Name one column with --reward or --cost. {suggest('reward', sheet.header)}"
        raise sheet.input_error(None, f"the log has {finding}", remedy)
    return found[0]


def _payoffs(sheet: Sheet, column: str) -> list[float]:
    """Return each transition's own payoff.

    In a log that `simulate` wrote, an episode's last payoff includes the value of reaching the
    horizon. That belongs to the time and not to the transition, so it is taken off.
    """
    if not sheet.has("horizon_value"):
        [totals] = sheet.numbers(column)
        if set(map(type, totals)) == {float}:
            return cast(list[float], totals)
    totals, horizon_values = sheet.numbers(column, "horizon_value")
    payoffs = []
    for row, (total, horizon_value) in enumerate(zip(totals, horizon_values, strict=True)):
        if not isinstance(total, float) or isinstance(horizon_value, str):
            message = f"the cell under {quote(column)} must be a number, not {quote(total or '')}"
            raise sheet.input_error(row, message)
        payoffs.append(total - (horizon_value or 0.0))
    return payoffs


def _episode_ends(sheet: Sheet, terminated_column: str | None) -> tuple[list[bool], list[bool]]:
    """Return whether each row terminated its episode, and whether it ended it in either way."""
    terminated = _booleans(sheet, terminated_column)
    truncated = _booleans(sheet, _first_present(sheet, _TRUNCATED_COLUMNS))
    done = list(map(operator.or_, terminated, truncated))
    if terminated_column is not None and terminated_column.casefold() == "done":
        # Gym's `done` is also true where time ran out.
        terminated = [
            is_done and not is_truncated
            for is_done, is_truncated in zip(terminated, truncated, strict=True)
        ]
    return terminated, done


def _booleans(sheet: Sheet, column: str | None) -> list[bool]:
    """Return a column of true and false. With no column, all are false."""
    if column is None:
        return [False] * len(sheet.rows)
    cells = [text.lower() for text in sheet.cells(column)]
    for text in dict.fromkeys(cells):
        if text not in _BOOLEANS:
            message = f"the cell under {quote(column)} must be true or false, not {quote(text)}"
            raise sheet.input_error(cells.index(text), message)
    return [_BOOLEANS[text] for text in cells]


def _with_integers_merged(*columns: list[str]) -> list[list[str]]:
    """Return the columns with `1` for `1.0` if both occur, and likewise for other integers.

    pandas writes integers as floats in any column that has a blank.
    """
    names = set().union(*columns)
    integers = {}
    for name in names:
        match = _INTEGER_AS_FLOAT.fullmatch(name)
        if match and match[1] in names:
            integers[name] = match[1]
    if not integers:
        return list(columns)
    return [[integers.get(name, name) for name in column] for column in columns]
