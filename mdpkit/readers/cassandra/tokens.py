"""The text of a .pomdp file as statements, each a keyword, a colon and what follows.

Lines mean nothing in this format. Tokens keep no positions, which are found again for an error.
"""

import math
import re
from itertools import islice
from typing import NamedTuple

from mdpkit.base.errors import Problem, SpecError, input_error
from mdpkit.base.source import Source
from mdpkit.base.text import quote, suggest

PREAMBLE_KEYWORDS = ("discount", "values", "states", "actions", "observations", "start")
KEYWORDS = (*PREAMBLE_KEYWORDS, "T", "O", "R")

_COMMENT = re.compile(r"#.*")
_TOKEN = re.compile(r"[:*]|[-+]\s+[\d.][^\s:*]*|[^\s:*]+")
"""A sign may stand apart from its number."""


class Statement(NamedTuple):
    """A keyword at the token `at`. The tokens after its colon are those from `first` to `end`."""

    keyword: str
    at: int
    first: int
    end: int


class Tokens:
    """The words, numbers, colons and stars of a file."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._text = _COMMENT.sub(lambda comment: " " * len(comment[0]), source.text)
        self.words: list[str] = _TOKEN.findall(self._text)

    def error(self, at: int, message: str, remedy: str = "") -> SpecError:
        """The error for a mistake at the token with this index, for the caller to raise."""
        token = next(islice(_TOKEN.finditer(self._text), at, None))
        place = self._source.place_at(*token.span())
        return SpecError(Problem(message, remedy=remedy, place=place))

    def statements(self) -> list[Statement]:
        """All the statements in order. A keyword is an ordinary name where none can begin."""
        words = self.words
        if "\0" in self._text:
            raise input_error("this is not UTF-8 text", remedy="Save the file as UTF-8.")
        if not words:
            raise input_error("the file is empty")
        heads = []
        colons = [at for at, word in enumerate(words) if word == ":" and at]
        for colon in colons:
            at = colon - 1
            if at and words[at - 1] == ":":
                continue
            if at and words[at - 1] == "start" and words[at] in ("include", "exclude"):
                at -= 1
            if words[at] not in KEYWORDS:
                message = f"{quote(words[at])} stands before a colon, but is not a keyword"
                raise self.error(at, message, suggest(words[at], KEYWORDS))
            heads.append((words[at], at, colon + 1))
        if not heads or heads[0][1]:
            remedy = "A .pomdp file begins with lines such as `states: 2`. Comments begin with #."
            raise self.error(0, f"{quote(words[0])} does not begin a statement", remedy)
        ends = [at for _, at, _ in heads[1:]] + [len(words)]
        return [Statement(*head, end) for head, end in zip(heads, ends, strict=True)]

    def number(self, at: int) -> float:
        """The value of a token that must be a finite number."""
        value = as_number(self.words[at])
        if not math.isfinite(value):
            has_comma = "," in self.words[at]
            remedy = "Write numbers like 0.5, with only spaces between them." if has_comma else ""
            raise self.error(at, f"{quote(self.words[at])} is not a finite number", remedy)
        return value


def as_number(word: str) -> float:
    """The value of a token, or NaN if it is not a number."""
    try:
        return math.nan if "_" in word else float("".join(word.split()))
    except ValueError:
        return math.nan
