"""Cutting the text of a command or a reward into its parts, without parsing them.

A cut may be wrong, as where a probability has a `? :` outside brackets. Some part then fails to
parse, since the grammar gives no text two meanings. So a caller can fall back on parsing the whole.
"""

import re
from typing import NamedTuple

Span = tuple[int, int]
"""The start and the end of a part of the text."""


def _brackets(depth: int) -> str:
    """Return a pattern for round brackets that nest at most this deep."""
    inner = "" if depth == 1 else f"|{_brackets(depth - 1)}"
    return rf"\((?:[^()]++{inner})*+\)"


_BRACKETS = _brackets(depth=4)
_LABEL = r"\[ \s* (?P<label>[A-Za-z_][A-Za-z_0-9]*)? \s* \] \s*"
_HEAD = re.compile(rf"{_LABEL} (?P<guard>.*?\S) \s* ->", re.VERBOSE | re.DOTALL)
_UPDATE = re.compile(
    rf"""
    \s* (?: (?P<probability> (?: \s*+ (?:[^\s:();]++|{_BRACKETS}) )++ ) \s* : )?
    \s* (?P<assignments> true | {_BRACKETS} (?: \s* & \s* {_BRACKETS} )*+ )
    \s* (?P<ending> [+;] )
    """,
    re.VERBOSE,
)
_REWARD = re.compile(
    rf"(?P<brackets>{_LABEL})? (?P<guard>[^:]*\w) \s* : \s* (?P<amount>[^\s;]+)", re.VERBOSE
)


class CommandOutline(NamedTuple):
    """Where the parts of `[label] guard -> probability : assignments + ...;` are."""

    label: str | None
    guard: Span
    updates: list[tuple[Span | None, Span]]
    """Each update's probability, which a lone update need not have, and its assignments."""


def outline_command(text: str, start: int, end: int) -> CommandOutline | None:
    """Cut up the command between two positions. Return None if it has no such plain form."""
    head = _HEAD.match(text, start, end)
    if head is None:
        return None
    updates: list[tuple[Span | None, Span]] = []
    position = head.end()
    while position < end:
        update = _UPDATE.match(text, position, end)
        if update is None:
            return None
        is_sure = update["probability"] is None
        if is_sure and (updates or update["ending"] == "+"):
            return None
        probability = None if is_sure else update.span("probability")
        updates.append((probability, update.span("assignments")))
        position = update.end()
    return CommandOutline(head["label"], head.span("guard"), updates)


def outline_reward(text: str, start: int, end: int) -> re.Match[str]:
    """Cut up a `REWARD_TEXT`, into the groups `brackets`, `label`, `guard` and `amount`."""
    match = _REWARD.match(text, start, end)
    assert match is not None
    return match
