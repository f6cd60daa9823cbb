"""Reading a file within the limits, and parsing TOML or JSON text into plain data.

Throughout, the path "-" stands for standard input.
"""

import gc
import json
import os.path
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import tomli

from mdpkit.base.errors import (
    MOST_PROBLEMS,
    ROOT,
    FilePosition,
    KeyLocation,
    Problem,
    Problems,
    SpecError,
    input_error,
)
from mdpkit.base.guard import note_input
from mdpkit.base.limits import Limits
from mdpkit.base.source import Source
from mdpkit.base.text import nearest, quote
from mdpkit.readers.bundled import bundled_specs

ENCODING_REMEDY = (
    "Save the file as UTF-8, or name its encoding: --encoding cp1252 for Excel's CSV in western "
    "Europe and the Americas, or utf-16 for its Unicode text. "
    'In a spec, write { file = "...", encoding = "..." }.'
)
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
"""The first two are read, and the others are refused with advice."""
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""The first bytes of a zip archive, and of an .xls file or a workbook with a password."""
_UTF8_REMEDY = "Save the file as UTF-8."
_BYTE_ORDER_MARK = "\ufeff"
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d"


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the garbage collector, for a block or a decorated function.

    Reading makes millions of small objects and no cycles, and looking for cycles among them would
    take as long as the work itself.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def find_file(name: str) -> Path:
    """Return the path of the file with this name, or else of the bundled spec with it."""
    is_file = os.path.isfile(name)  # noqa: PTH113 (never raises, unlike pathlib)
    bundled = {} if is_file else bundled_specs()
    for bundled_name, path in bundled.items():
        if name in (bundled_name, path.name):
            return path
    if os.path.lexists(name):
        return Path(name)
    if match := nearest(Path(name).stem, bundled):
        remedy = f"Did you mean the bundled spec {quote(match)}?"
    else:
        remedy = "`mdpkit examples` lists those."
    raise input_error(f"there is no file {name!r}, and no bundled spec of that name", remedy=remedy)


def read_bytes(path: str | Path, limits: Limits) -> bytes:
    """Return a file's content, or raise `SpecError` if it is unreadable or too large."""
    most = limits.max_file_size
    try:
        if path == "-":
            note_input(sys.stdin.buffer)
            content = sys.stdin.buffer.read(most + 1)
            size = len(content)
        else:
            with Path(path).open("rb") as file:
                note_input(file)
                stated_size = Path(path).stat().st_size
                # A pipe states no size, so reading one byte too many is the test of it.
                content = file.read(most + 1) if stated_size <= most else b""
            size = max(stated_size, len(content))
    except OSError as error:
        raise input_error(f"cannot read {_name_in_messages(path)}: {error.strerror}") from None
    if size > most:
        raise limits.exceeded("max_file_size", f"{_name_in_messages(path)} has too many bytes")
    return content


def read_text(path: str | Path, limits: Limits, errors: str = "strict") -> str:
    """Return a file's UTF-8 text, with plain newlines. `errors` is as for `bytes.decode`."""
    return utf8_text(path, read_bytes(path, limits), errors)


def utf8_text(path: str | Path, content: bytes, errors: str = "strict") -> str:
    """Return what `read_text` does, for a file whose content has been read."""
    return _decode(path, content, "UTF-8", errors, _UTF8_REMEDY)


def read_sheet_text(
    path: str | Path,
    limits: Limits,
    encoding: str | None,
    sheet: str | int | None = None,
    *,
    or_only_sheet: bool = False,
) -> str:
    """Return a spreadsheet as CSV text.

    Args:
        path: A file of text, or a workbook.
        limits: The sizes past which it is refused.
        encoding: The encoding of a file of text, if that is not UTF-8.
        sheet: The name of a workbook's sheet, which is needed if it has several.
        or_only_sheet: Whether a file with only one sheet serves, whatever `sheet` is.
    """
    content = read_bytes(path, limits)
    return sheet_text(path, content, limits, encoding, sheet, or_only_sheet=or_only_sheet)


def sheet_text(
    path: str | Path,
    content: bytes,
    limits: Limits,
    encoding: str | None,
    sheet: str | int | None = None,
    *,
    or_only_sheet: bool = False,
) -> str:
    """Return what `read_sheet_text` does, for a file whose content has been read."""
    name = _name_in_messages(path)
    if content.startswith(_WORKBOOK_STARTS) or Path(path).suffix.lower() in WORKBOOK_SUFFIXES:
        from mdpkit.readers.workbooks import workbook_text

        wanted = None if sheet is None else str(sheet)
        return workbook_text(name, content, limits, wanted, or_only_sheet=or_only_sheet)
    if sheet is not None and not or_only_sheet:
        raise input_error(f"{name} is not a workbook, so it has no sheet {quote(sheet)}")
    return _decode(path, content, encoding or "UTF-8", "strict", ENCODING_REMEDY)


def path_beside_spec(name: str, folder: Path, site: KeyLocation) -> str:
    """Return the path of the file that a spec in `folder` names at `site`.

    A spec is data from anywhere, so it may read only within its own folder, even through links.
    """
    path = folder / name
    if "\0" in name or not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        remedy = "Put the file beside the spec."
        raise input_error(f"{quote(name)} is outside the spec's folder", site, remedy)
    if not os.path.isfile(path):  # noqa: PTH113 (never raises, unlike pathlib)
        raise input_error(f"there is no file {quote(name)} beside the spec", site)
    return "./-" if str(path) == "-" else str(path)  # A spec may not read standard input.


def _name_in_messages(path: str | Path) -> str:
    return "standard input" if path == "-" else str(path)


def _decode(path: str | Path, content: bytes, encoding: str, errors: str, remedy: str) -> str:
    """Return the text without a byte order mark, and with one kind of newline."""
    try:
        text = content.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise input_error(
            f"{_name_in_messages(path)}: line {line} is not {encoding} text", remedy=remedy
        ) from None
    except (LookupError, ValueError):
        raise input_error(
            f"{quote(encoding)} is not an encoding of text", remedy=ENCODING_REMEDY
        ) from None
    return text.removeprefix(_BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")


def read_source(spec: str | Path, limits: Limits) -> Source:
    """Return the text of a spec file, or of the bundled spec with that name."""
    if spec == "-":
        text = read_text("-", limits)
        return Source("<stdin>", text, language_of(text, ""))
    path = find_file(str(spec))
    text = read_text(path, limits)
    is_bundled = path != Path(spec)
    name = path.name if is_bundled else str(spec)
    return Source(name, text, language_of(text, path.suffix.lower()), folder=path.parent)


def language_of(text: str, suffix: str) -> Literal["toml", "json"]:
    """Tell JSON from TOML by the file's suffix, or else by the text's first character."""
    if suffix == ".json":
        return "json"
    if suffix == ".toml":
        return "toml"
    # No TOML document starts with a brace.
    return "json" if text.lstrip().startswith("{") else "toml"


@without_collection()
def parse(source: Source, limits: Limits) -> dict[str, Any]:
    """Return the table of keys that a TOML or JSON text holds, or raise `SpecError`."""
    try:
        data = _parse_json(source.text) if source.format == "json" else tomli.loads(source.text)
    except (tomli.TOMLDecodeError, json.JSONDecodeError) as error:
        place = source.place_at(min(error.pos, len(source.text.rstrip())))
        message = f"this is not valid {source.format.upper()}: {error.msg.removesuffix(' at')}"
        remedy = _syntax_remedy(source, place, error.msg)
        raise SpecError(Problem(message, remedy=remedy, place=place)) from None
    except RecursionError:
        raise limits.exceeded("max_nesting", "the file is nested too deeply") from None
    except SpecError:
        raise
    except ValueError:  # Python's own limit on converting text to an integer.
        raise input_error("the file holds an integer of thousands of digits") from None
    if not isinstance(data, dict):
        raise input_error("the file must hold one table of keys, in braces")
    return data


def _syntax_remedy(source: Source, place: FilePosition, finding: str) -> str:
    """Guess the slip behind a parser's finding, and say how to mend it."""
    rest = place.text[place.column - 1 :]
    culprit = rest[:1]
    if "\0" in source.text:  # UTF-16 text is full of these.
        return _UTF8_REMEDY
    if any(char in place.text for char in _CURLY_QUOTES):
        return 'Use straight quotes ("), not curly ones.'
    if culprit.isspace() and not culprit.isascii():
        return "This is a special kind of space. Retype it as an ordinary one."
    if source.format == "json":
        return (
            "JSON needs double quotes, "
            "and allows no comments and no comma before a closing bracket."
        )
    if "overwrite" in finding or "Duplicate" in finding or "twice" in finding:
        return "This key or table is given twice. Keep one."
    if culprit == "," and rest[1:2].isdigit():
        return "Write decimals with a point, as in 0.5."
    return (
        'Text and expressions go in quotes, as in "1/3"; '
        "numbers are written like 0.5, booleans as true."
    )


class _TableWithRepeats(dict[str, Any]):
    """A JSON object in which some key was given more than once."""

    repeated_key: str


def _parse_json(text: str) -> Any:
    """Parse JSON, but refuse a repeated key, of which `json.loads` would keep only the last."""
    import jiter

    # jiter is twice as fast. What it refuses is parsed again, to find the place of the mistake.
    with suppress(ValueError):
        return jiter.from_json(text.encode(), catch_duplicate_keys=True)
    has_repeats = False

    def make_table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal has_repeats
        table = dict(pairs)
        if len(table) == len(pairs):
            return table
        # Where this table stands is not known yet, so it is marked, to be found afterwards.
        has_repeats = True
        marked = _TableWithRepeats(pairs)
        [(marked.repeated_key, _)] = Counter(key for key, _ in pairs).most_common(1)
        return marked

    data = json.loads(text, object_pairs_hook=make_table)
    if has_repeats:
        problems = Problems()
        for site in islice(_repeated_keys(data, ROOT), MOST_PROBLEMS):
            problems.add(f"the key {quote(site.path[-1])} is given twice", site.key, "Keep one.")
        problems.raise_if_any()
    return data


def _repeated_keys(value: Any, site: KeyLocation) -> Iterator[KeyLocation]:
    """Yield the location of the repeated key of each marked table within `value`."""
    if isinstance(value, _TableWithRepeats):
        yield site / value.repeated_key
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _repeated_keys(item, site / key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _repeated_keys(item, site / index)
