"""Results as JSON and CSV, and writing a file whole or not at all."""

import csv
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from mdpkit.errors import mistake
from mdpkit.model.mdp import MDP
from mdpkit.report.records import Report
from mdpkit.spec.sheets import FORMULA
from mdpkit.text import spell

_RESULT_COLUMNS = frozenset(["value", "action", "ties", "optimal_value", "gap", "bias", "visits", "share"])
_NUMBER = re.compile(r"-\d+(\.\d+)?([eE][-+]?\d+)?")

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
# JSON leaves these control characters as they are, and some terminals obey them.
_CONTROLS = {code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)}


def as_json(value: Any) -> str:
    text = _encode(value)
    return text if text.isascii() else text.translate(_CONTROLS)


def write_json(report: Report, out: TextIO) -> None:
    """One line for each state, written as it is made."""

    def write_list(key: str, records: Iterable[Any]) -> None:
        out.write(f',\n  "{key}": [')
        out.writelines(f"{',' * bool(k)}\n    {as_json(record)}" for k, record in enumerate(records))
        out.write("\n  ]")

    out.write("{\n" + ",\n".join(f'  "{key}": {as_json(value)}' for key, value in report.summary().items()))
    write_list("states", report.states())
    if report.solution.history:
        write_list("history", report.history())
    out.write("\n}\n")


def cell(value: Any) -> str:
    """A value as a CSV cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return "" if value in (None, []) else as_json(value) if isinstance(value, list | dict) else spell(value)
    return f"'{value}" if FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def state_columns(mdp: MDP) -> list[str]:
    return [f"state.{name}" if name in _RESULT_COLUMNS else name for name in mdp.states.variables] or ["state"]


def write_rows(rows: Iterable[Sequence[Any]], out: TextIO) -> None:
    csv.writer(out).writerows(map(cell, row) for row in rows)


def write_csv(report: Report, out: TextIO) -> None:
    write_rows(_csv_rows(report), out)


def _csv_rows(report: Report) -> Iterator[list[Any]]:
    mdp, history = report.solution.mdp, list(report.history())
    for index, record in enumerate(report.states()):
        state, schedule, q = record.pop("state"), record.pop("schedule", []), record.pop("q", None)
        record |= {f"schedule[{time}]": action for time, action in enumerate(schedule)}
        if q is not None and mdp.has_actions:
            record |= {f"q[{action}]": q.get(action) for action in mdp.actions}
        for count, iteration in enumerate(history, 1):
            record |= {f"value[{count}]": iteration["values"][index], f"action[{count}]": iteration["policy"][index]}
        if not index:
            yield [*state_columns(mdp), *record]
        yield [*(state.values() if isinstance(state, dict) else [state]), *record.values()]


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is complete."""
    is_special = path.exists() and not path.is_file()
    target = path if is_special else path.resolve()
    draft = target if is_special else target.with_name(f".mdpkit-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if not is_special and target.exists():
                shutil.copymode(target, draft)
            yield file
            if not is_special:
                file.flush()
                os.fsync(file.fileno())
        if not is_special:
            draft.replace(target)
    except OSError as error:
        raise mistake(f"cannot write {path}: {error.strerror}") from None
    finally:
        if not is_special:
            draft.unlink(missing_ok=True)
