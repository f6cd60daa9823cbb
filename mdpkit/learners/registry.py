"""The learners, by name.

To add one, write a file in `rules` that defines its rule and a `Learner`, and add its name to
`LearnerName`. Type checkers, `learn` and the command's help all read that one list.
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Literal, get_args

from mdpkit.base.checks import checked_method
from mdpkit.learners import rules
from mdpkit.learners.learner import Learner

LearnerName = Literal[
    # Prediction
    "td",
    "monte-carlo",
    "lambda-return",
    "td-lambda",
    "true-online-td",
    "lstd",
    "tdc",
    # Control
    "sarsa",
    "expected-sarsa",
    "q-learning",
    "double-q-learning",
    "sarsa-lambda",
    "true-online-sarsa",
    "q-lambda",
    "monte-carlo-control",
    "reinforce",
    "actor-critic",
    "dyna-q",
]
LEARNER_NAMES: tuple[LearnerName, ...] = get_args(LearnerName)


@cache
def defined_learners() -> frozenset[Learner]:
    """Import the files in `rules`, and return every `Learner` at the top level of one."""
    found = set()
    for file in pkgutil.iter_modules(rules.__path__):
        module = import_module(f"{rules.__name__}.{file.name}")
        found |= {value for value in vars(module).values() if isinstance(value, Learner)}
    return frozenset(found)


def learner_named(method: str) -> Learner:
    """Return the learner of this name. The error for an unknown name suggests a near one."""
    name = checked_method(method, list(LEARNER_NAMES))
    matches = [learner for learner in defined_learners() if learner.name == name]
    if len(matches) != 1:
        raise LookupError(f"{rules.__name__} must define one Learner {name!r}, not {len(matches)}")
    return matches[0]


def names_taking(option: str) -> list[str]:
    """Return the names of the learners that use an option."""
    return [name for name in LEARNER_NAMES if learner_named(name).takes(option)]
