"""Writing JSON and CSV, and writing a file whole or not at all."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from mdpkit.base.errors import input_error
from mdpkit.base.guard import note_output
from mdpkit.base.text import FORMULA, spell

_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?([eE][-+]?\d+)?")

_CONTROL_ESCAPES = {code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)}
"""JSON leaves these control characters as they are, and some terminals obey them."""

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=list).encode

_drafts: set[Path] = set()
"""The temporary files that are being written."""


def as_json(value: Any) -> str:
    """The value as one line of JSON. Any iterable becomes a list, and NaN is an error."""
    text = _encode(value)
    return text if text.isascii() else text.translate(_CONTROL_ESCAPES)


class Encoded(list[str]):
    """Several items of a list, which are already JSON."""


def write_data(data: Mapping[str, Any], out: TextIO) -> None:
    """Write a JSON object with a line for each key.

    A value that is an iterator becomes a list with a line for each item. The items are written as
    they are made, so a large table is never in memory.
    """
    separator = "{"
    for key, value in data.items():
        out.write(f"{separator}\n  {as_json(key)}: ")
        separator = ","
        if isinstance(value, Iterator):
            out.writelines(_json_list(value))
        else:
            out.write(as_json(value))
    out.write("\n}\n")


def _json_list(records: Iterator[Any]) -> Iterator[str]:
    """The text of an indented list, a record at a time."""
    yield "["
    separator = ""
    for record in records:
        text = ",\n    ".join(record) if isinstance(record, Encoded) else as_json(record)
        yield f"{separator}\n    {text}"
        separator = ","
    yield "\n  ]"


def cell(value: Any) -> str:
    """A value as a CSV cell. An apostrophe goes before text that a spreadsheet would run."""
    if isinstance(value, str):
        is_formula = FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value)
        return f"'{value}" if is_formula else value
    if value in (None, []):
        return ""
    if isinstance(value, list | dict):
        return as_json(value)
    return spell(value)


def quoted(cells: Iterable[str], delimiter: str) -> list[str]:
    """The cells as the csv module writes them: in quotes where they could be misread without.

    That module takes whole rows, so it would look at each repeat of a value again.
    """
    needs_quotes = re.compile(f'[{delimiter}"\r\n]').search
    return ['"' + text.replace('"', '""') + '"' if needs_quotes(text) else text for text in cells]


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Open a file that takes the place of `path` only once it is complete.

    After an error or Ctrl-C, an earlier file of that name is still whole. A pipe or a device such
    as /dev/stdout cannot be replaced, and is written directly. A failure to write is a `SpecError`.
    """
    note_output(path)
    is_special = path.exists() and not path.is_file()
    target = path if is_special else path.resolve()
    open_target = _open_text if is_special else _open_draft
    try:
        with open_target(target) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise input_error(f"cannot write {path}: {error.strerror}") from None


def _open_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


@contextmanager
def _open_draft(target: Path) -> Iterator[TextIO]:
    """Open a temporary file beside the target, and give it the target's name if all goes well."""
    draft = target.with_name(f".mdpkit-{secrets.token_hex(6)}.tmp")
    _drafts.add(draft)
    try:
        with _open_text(draft) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


def remove_drafts() -> None:
    """Remove unfinished files, before the process ends without waiting for its other threads."""
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()
