"""The options of `learn` that belong to learners, by their keywords."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from mdpkit.base.errors import input_error
from mdpkit.base.text import quote

TraceKind = Literal["accumulating", "replacing"]
UpdateKind = Literal["online", "offline"]
VisitKind = Literal["every", "first"]
ImportanceKind = Literal["weighted", "ordinary"]

COMMON_OPTIONS = ("step_size", "initial_q", "features", "initial_weights")
"""Every learner takes these, without listing them."""
PREDICTION_OPTIONS = ("policy", "updates", "record")
"""For a learner that follows a given policy, and learns its values."""
EXPLORATION_OPTIONS = ("epsilon", "temperature")
"""For a learner that acts by `Parts.exploration`."""
TRACE_OPTIONS = ("trace_decay", "trace")
"""For a learner that uses `Parts.traces`."""

_CHOICES = {
    "trace": get_args(TraceKind),
    "updates": get_args(UpdateKind),
    "visits": get_args(VisitKind),
    "importance": get_args(ImportanceKind),
}
_NEEDS = {"importance": "behaviour", "initial_weights": "features"}
_EXCLUDES = {"initial_q": "initial_weights", "record": "features"}


def described(option: str) -> str:
    """Name an option for both Python and the command line, as in `initial_q (--initial-q)`."""
    flag = "--lambda" if option == "trace_decay" else "--" + option.replace("_", "-")
    return f"{option} ({flag})"


def check_choices(options: Mapping[str, Any]) -> None:
    """Refuse options that do not go together, and a word that is not among the choices."""
    if "epsilon" in options and "temperature" in options:
        raise input_error(
            "epsilon and temperature are two ways to explore", remedy="Give one of them."
        )
    for option, needed in _NEEDS.items():
        if option in options and needed not in options:
            raise input_error(f"{described(option)} applies only with {described(needed)}")
    for option, other in _EXCLUDES.items():
        if option in options and other in options:
            raise input_error(f"{described(option)} does not go with {described(other)}")
    for option, choices in _CHOICES.items():
        if option in options and options[option] not in choices:
            raise input_error(
                f"{option} must be {' or '.join(choices)}, not {quote(options[option])}"
            )
