"""What mdpkit raises for bad input. A `Problem` gives the place, a witness and the remedy.

    shop.toml:14:19: stock would become 4, outside 0..3          the place and the message
      14 | next = { stock = "stock + 1" }                        an excerpt of the file
         |                   ^^^^^^^^^
      in state stock=3, action refill                            the witness
      Clip it, or limit the action with `when`.                  the remedy

Code that finds a mistake knows only its `KeyLocation` in the parsed spec. `source.locating` turns
that into a `FilePosition` while the error is on its way out.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from mdpkit.base.text import printable, shorten

KeyPath = tuple[str | int, ...]
"""The keys and list indices that lead from the top of a spec to one of its values."""

MOST_PROBLEMS = 20
"""The number of mistakes after which we stop looking for more."""

_EXCERPT_WIDTH = 110


@dataclass(frozen=True)
class KeyLocation:
    """Where in a spec something stands: a value, its key, or a span of the expression in it.

    Like a file's path, it is extended with a slash: `ROOT / "transitions" / 3 / "reward"`.
    """

    path: KeyPath = ()
    span: tuple[int, int] | None = None
    """The start and end of the characters to mark, within a value that is text."""
    at_key: bool = False
    """Whether to mark the key instead of its value."""
    note: str = field(default="", compare=False)
    """In a loop or a function, the values of its variables, such as `i=2`."""

    def __truediv__(self, key: str | int) -> KeyLocation:
        return KeyLocation((*self.path, key))

    @property
    def key(self) -> KeyLocation:
        """The location of this value's key."""
        return KeyLocation(self.path, at_key=True)

    def __str__(self) -> str:
        parts = (f"[{key}]" if isinstance(key, int) else f".{shorten(key)}" for key in self.path)
        return "".join(parts).removeprefix(".")


ROOT = KeyLocation()
"""The spec as a whole, which also serves for input that has no keys."""


@dataclass(frozen=True)
class FilePosition:
    """A position in a file. Lines and columns count from 1; line 0 means the file as a whole."""

    file: str
    line: int = 0
    column: int = 0
    width: int = 1
    """The number of characters to mark."""
    text: str = ""
    """The text of the whole line."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file

    def excerpt(self) -> list[str]:
        """The line of the file, and under it a line of carets. A long line is shown in part."""
        if not self.line:
            return []
        start = self.column - 1
        is_far_right = start > _EXCERPT_WIDTH - 20
        window_start = start - _EXCERPT_WIDTH // 3 if is_far_right else 0
        window = self.text[window_start : window_start + _EXCERPT_WIDTH].replace("\t", " ")

        start_in_window = start - window_start
        indent = " " * len(printable(window[:start_in_window]))
        carets = "^" * max(1, min(self.width, len(window) - start_in_window))
        gutter = str(self.line)
        return [f"{gutter} | {window}", f"{' ' * len(gutter)} | {indent}{carets}"]


@dataclass(frozen=True)
class Problem:
    """One mistake in the input.

    Attributes:
        message: What is wrong.
        site: The key of the spec that is to blame.
        remedy: What the user can do about it.
        witness: A case that shows the mistake, such as a state and an action.
        place: The file, line and column, if they are known.
    """

    message: str
    site: KeyLocation = ROOT
    remedy: str = ""
    witness: str = ""
    place: FilePosition | None = None

    @property
    def identity(self) -> KeyLocation | str:
        """What tells it from other mistakes: its site, or if it has none, its message."""
        return self.site if self.site.path else self.message

    def __str__(self) -> str:
        where = self._where()
        lines = [f"{where}: {self.message}" if where else self.message]
        excerpt = self.place.excerpt() if self.place else []
        details = (*excerpt, self.site.note and f"with {self.site.note}", self.witness, self.remedy)
        lines += [f"  {detail}" for detail in details if detail]
        return "\n".join(map(printable, lines))

    def _where(self) -> str:
        """The file with its line and column, or failing those, with the path of keys."""
        place = str(self.place) if self.place else ""
        has_line = self.place is not None and self.place.line
        if has_line or not self.site.path:
            return place
        return f"{place}: {self.site}" if place else str(self.site)


class SpecError(ValueError):
    """Bad input: a mistake in a model, a policy or an argument. Its text describes each mistake.

    Attributes:
        problems: The independent mistakes, each with a `message`, and where they are known, a
            `place` in a file, a `witness` and a `remedy`.
    """

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        paragraphs = [str(problem) for problem in self.problems]
        if len(self.problems) >= MOST_PROBLEMS:
            paragraphs.append("There may be more.")
        return "\n\n".join(paragraphs)


class LimitError(SpecError):
    """The input is past one of the `Limits`. The text says which, and how to raise it."""


class DivergenceError(RuntimeError):
    """A learner's values grew without limit, which a smaller step size often prevents."""


def input_error(
    message: str, site: KeyLocation = ROOT, remedy: str = "", witness: str = ""
) -> SpecError:
    """The error for a single mistake, for the caller to raise. See `Problem` for the arguments."""
    return SpecError(Problem(message, site, remedy, witness))


class Problems:
    """Gathers independent mistakes, so that the user hears of them all at once.

    Only the first mistake at each site is kept. Call `raise_if_any` after the checks. The error
    comes sooner if there are `MOST_PROBLEMS` before that.
    """

    def __init__(self) -> None:
        self._found: dict[KeyLocation | str, Problem] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(
        self, message: str, site: KeyLocation = ROOT, remedy: str = "", witness: str = ""
    ) -> None:
        """Note one mistake. See `Problem` for the arguments."""
        self.extend([Problem(message, site, remedy, witness)])

    def extend(self, problems: Iterable[Problem]) -> None:
        """Note several mistakes."""
        for problem in problems:
            self._found.setdefault(problem.identity, problem)
            if len(self._found) >= MOST_PROBLEMS:
                self.raise_if_any()

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Note the mistakes of a `SpecError` in this block and go on, unless it is a limit's."""
        try:
            yield
        except LimitError:
            raise
        except SpecError as error:
            self.extend(error.problems)

    def with_witness(self, witness: str) -> list[Problem]:
        """Copies of the mistakes so far, all with this witness."""
        return [replace(problem, witness=witness) for problem in self._found.values()]

    def raise_if_any(self) -> None:
        """Raise one `SpecError` with the mistakes so far, if there are any."""
        if self._found:
            problems = list(self._found.values())
            raise SpecError(*problems[:MOST_PROBLEMS]) from None
