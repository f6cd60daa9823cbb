"""Reading `learn --vary`, and planning a trial for each method and each of its values."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, NamedTuple

from mdpkit.base.errors import input_error
from mdpkit.base.text import listing, nearest, quote
from mdpkit.cli.learner_options import LearnerOptions
from mdpkit.cli.options import assignments
from mdpkit.cli.ranges import evenly_spaced
from mdpkit.learners.learner import Learner

_MOST_TRIALS = 10_000
_BY_EPISODE = "episode"
_KEYWORDS = {
    "lambda" if field.name == "trace_decay" else field.name.replace("_", "-"): field.name
    for field in fields(LearnerOptions)
    if field.name != "record"
}
"""The keyword of `mdpkit.learn` for each flag that can be varied."""
_OTHER_SPELLINGS = {"trace-decay": "lambda", "behavior": "behaviour"}
_NAMING = ("policy", "behaviour", "features")
"""The options whose values are names, which stay text even if they look like numbers."""
_LISTING = ("weights", "initial-weights")
"""The options that take their numbers as text, with commas."""
_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|\[([^]]*)\]|([^,"'[\s][^,]*))\s*(?:,|\Z)""")
"""One item of a list, in quotes, in brackets or bare, with the comma that follows it."""
_SETTING = re.compile(r"[0-9]|[^:]*=")
"""How a further setting of some features begins, as `tiles=4` does in `tiles:tilings=8,tiles=4`."""


class Plan(NamedTuple):
    """A call of `mdpkit.learn` that is to be made."""

    learner: Learner
    settings: dict[str, Any]
    """The value of each varied option that the learner uses, by its flag."""
    options: dict[str, Any]
    """All of the learner's options, by their keywords."""


def varied_values(texts: list[str], given: LearnerOptions) -> dict[str, list[Any]]:
    """Return the values of each `--vary`, by the option's flag without its dashes."""
    varied: dict[str, list[Any]] = {}
    for name, text in assignments(texts, "--vary").items():
        flag = _flag_named(name)
        if flag not in _KEYWORDS:
            near = nearest(flag, _KEYWORDS)
            raise input_error(
                f"--vary takes a learner's option, and {quote(name)} is not one",
                remedy=f"Did you mean {near}?" if near else f"Use: {listing(_KEYWORDS, 30)}.",
            )
        if flag in varied:
            raise input_error(f"--vary gives {flag} twice", remedy="Keep one.")
        if getattr(given, _KEYWORDS[flag]) is not None:
            raise input_error(f"--{flag} is both given and varied", remedy="Keep one.")
        varied[flag] = _values_in(text, flag)
    return varied


def option_to_plot_against(against: str | None, varied: Sequence[str]) -> str | None:
    """Return the varied option that `--against` puts on the x axis, or None for the episodes."""
    if against is None:
        return varied[-1] if len(varied) > 1 else None
    flag = _flag_named(against)
    if flag.removesuffix("s") == _BY_EPISODE:
        return None
    if flag not in varied:
        raise input_error(
            f"--against must be {_BY_EPISODE} or an option that is varied, not {quote(against)}",
            remedy=f"Use one of: {listing([_BY_EPISODE, *varied])}." if varied else "Add --vary.",
        )
    return flag


def plans_for(
    learners: Sequence[Learner], given: LearnerOptions, varied: Mapping[str, list[Any]]
) -> list[Plan]:
    """Return a plan for each learner and each combination of the varied options that it uses."""
    if len(learners) * math.prod(map(len, varied.values())) > _MOST_TRIALS:
        raise input_error(
            f"--vary asks for more than {_MOST_TRIALS:,} combinations", remedy="Give fewer values."
        )

    def is_passed(keyword: str, learner: Learner) -> bool:
        # An option that no learner uses is passed on too, for `mdpkit.learn` to refuse.
        return learner.takes(keyword) or not any(other.takes(keyword) for other in learners)

    plans = []
    for learner in learners:
        fixed = {key: value for key, value in asdict(given).items() if is_passed(key, learner)}
        flags = [flag for flag in varied if is_passed(_KEYWORDS[flag], learner)]
        for values in itertools.product(*(varied[flag] for flag in flags)):
            settings = dict(zip(flags, values, strict=True))
            options = {_KEYWORDS[flag]: value for flag, value in settings.items()}
            plans.append(Plan(learner, settings, fixed | options))
    return plans


def _flag_named(name: str) -> str:
    flag = name.strip().lstrip("-").replace("_", "-")
    return _OTHER_SPELLINGS.get(flag, flag)


def _values_in(text: str, flag: str) -> list[Any]:
    """Read a list with commas. Its items are numbers, text, and ranges FROM:TO:COUNT."""
    values: list[Any] = []
    for item in _items_in(text, flag):
        if flag == "features" and values and ":" in values[-1] and _SETTING.match(item):
            values[-1] += f",{item}"
        elif flag in _NAMING or flag in _LISTING:
            values.append(item)
        elif item.count(":") == 2:
            values += evenly_spaced(item)
        else:
            values.append(_number_or_text(item))
    return list(dict.fromkeys(values))


def _items_in(text: str, flag: str) -> list[str]:
    """Split a list at the commas that are not within quotes or brackets."""
    items: list[str] = []
    position = 0
    while position < len(text) or not items:
        match = _ITEM.match(text, position)
        item = match and "".join(match.groups("")).strip()
        if not match or not item:
            raise input_error(
                f"--vary {flag} needs FROM:TO:COUNT or values with commas, not {quote(text)}",
                remedy="Put a value that has commas of its own in brackets, as in n=[2,4],8.",
            )
        items.append(item)
        position = match.end()
    return items


def _number_or_text(item: str) -> int | float | str:
    for kind in (int, float):
        try:
            number = kind(item)
            return number if math.isfinite(number) else item
        except (ValueError, OverflowError):
            continue
    return item
