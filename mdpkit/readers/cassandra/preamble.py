"""What a .pomdp file declares: its criterion, its names and its start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.limits import Limits
from mdpkit.base.text import counted, quote, suggest
from mdpkit.model.criterion import Criterion, Objective, Unspecified, checked_criterion
from mdpkit.model.probability import SUM_TOLERANCE, is_entry, sum_message
from mdpkit.model.states import Name
from mdpkit.readers.cassandra.table import ANY
from mdpkit.readers.cassandra.tokens import PREAMBLE_KEYWORDS, Statement, Tokens, as_number

SUM_REMEDY = "They must sum to 1, to within 1e-5 or the rounding of six decimals."
_SIX_DECIMALS = 5e-7
_MOST_DIGITS = 18


def is_near_one(sums: Array, counts: Array) -> Array:
    """Whether distributions of this many entries sum to 1, as nearly as this format's files do."""
    return np.asarray(np.abs(sums - 1) <= np.maximum(SUM_TOLERANCE, counts * _SIX_DECIMALS))


class Axis:
    """The states, the actions or the observations. Each may be given by its name or its index."""

    def __init__(self, noun: str, names: Sequence[Name]) -> None:
        self.noun = noun
        self.names = names
        named = () if isinstance(names, range) else enumerate(names)
        self._indices = {name: index for index, name in named} | {"*": ANY}

    def __len__(self) -> int:
        return len(self.names)

    def has_name(self, word: str) -> bool:
        """Whether a word was declared as a name, as even a number may be."""
        return not isinstance(self.names, range) and word in self.names

    def index(self, tokens: Tokens, at: int) -> int:
        """The index that a token stands for, which is `ANY` for a star."""
        word = tokens.words[at]
        index = self._indices.get(word)
        if index is None:
            if not _is_whole(word):
                remedy = suggest(word, self.names)
                raise tokens.error(at, f"there is no {self.noun} {quote(word)}", remedy)
            index = self._indices[word] = int(word)
            if index >= len(self):
                remedy = f"They are numbered from 0 to {len(self) - 1}."
                raise tokens.error(at, f"there is no {self.noun} {word}", remedy)
        return index


@dataclass(frozen=True, eq=False)
class Preamble:
    """The declarations. A file without `observations` describes an MDP."""

    criterion: Criterion
    objective: Objective
    states: Axis
    actions: Axis
    observations: Axis | None
    start: Array


def read_preamble(tokens: Tokens, statements: list[Statement], limits: Limits) -> Preamble:
    """Read the declarations, which may stand in any order."""
    found: dict[str, Statement] = {}
    for statement in statements:
        keyword = statement.keyword
        if keyword in PREAMBLE_KEYWORDS:
            if keyword in found:
                raise tokens.error(statement.at, f"`{keyword}` is given twice", "Keep one.")
            if statement.first == statement.end or ":" in _body(tokens, statement):
                raise tokens.error(statement.at, f"`{keyword}` has no value")
            found[keyword] = statement
    for keyword in ("states", "actions"):
        if keyword not in found:
            remedy = f"Write `{keyword}:` with their number or their names."
            raise input_error(f"the file declares no {keyword}", remedy=remedy)

    states = _axis(tokens, found["states"], limits, "max_states")
    actions = _axis(tokens, found["actions"], limits, "max_actions")
    limits.check_transitions(len(states) * len(actions))
    observations = None
    if "observations" in found:
        observations = _axis(tokens, found["observations"], limits, "max_states")
    weights = _start(tokens, found["start"], states) if "start" in found else np.ones(len(states))
    return Preamble(
        _criterion(tokens, found["discount"]) if "discount" in found else Unspecified(),
        _objective(tokens, found["values"]) if "values" in found else "reward",
        states,
        actions,
        observations,
        weights / weights.sum(),
    )


def probabilities(tokens: Tokens, first: int, end: int) -> Array:
    """The values of a run of tokens, each of which must be from 0 to 1."""
    values = np.array([tokens.number(at) for at in range(first, end)])
    is_bad = ~is_entry(values)
    if is_bad.any():
        at = first + int(is_bad.argmax())
        raise tokens.error(at, f"a probability must be from 0 to 1, not {tokens.words[at]}")
    return values


def _body(tokens: Tokens, statement: Statement) -> list[str]:
    return tokens.words[statement.first : statement.end]


def _is_whole(word: str) -> bool:
    return word.isdecimal() and len(word) <= _MOST_DIGITS


def _criterion(tokens: Tokens, statement: Statement) -> Criterion:
    discount = tokens.number(statement.first)
    if len(_body(tokens, statement)) > 1 or not 0 <= discount <= 1:
        written = quote(" ".join(_body(tokens, statement)))
        message = f"the discount must be one number from 0 to 1, not {written}"
        raise tokens.error(statement.first, message)
    return checked_criterion(discount, None, False)


def _objective(tokens: Tokens, statement: Statement) -> Objective:
    written = " ".join(_body(tokens, statement))
    if written not in ("reward", "rewards", "cost", "costs"):
        message = f"`values` must be reward or cost, not {quote(written)}"
        raise tokens.error(statement.first, message)
    return "cost" if written.startswith("cost") else "reward"


def _axis(tokens: Tokens, statement: Statement, limits: Limits, limit: str) -> Axis:
    words, noun = _body(tokens, statement), statement.keyword.removesuffix("s")
    is_count = len(words) == 1 and math.isfinite(as_number(words[0]))
    if is_count and not (_is_whole(words[0]) and int(words[0])):
        message = f"the number of {noun}s must be a whole number from 1, of at most 18 digits"
        raise tokens.error(statement.first, message)
    count = int(words[0]) if is_count else len(words)
    if count > getattr(limits, limit):
        raise limits.exceeded(limit, f"the model has {counted(count, noun)}")
    seen = {"*"}
    for at, word in enumerate(words, statement.first):
        if word in seen:
            finding = "cannot be a name" if word == "*" else f"is among the {noun}s twice"
            raise tokens.error(at, f"{quote(word)} {finding}")
        seen.add(word)
    return Axis(noun, range(count) if is_count else words)


def _start(tokens: Tokens, statement: Statement, states: Axis) -> Array:
    """Each state's weight at the start, from a list of probabilities or of states."""
    words, kind = _body(tokens, statement), tokens.words[statement.at + 1]
    if kind == ":" and words == ["uniform"]:
        return np.ones(len(states))
    is_one_index = len(words) == 1 and _is_whole(words[0]) and int(words[0]) < len(states)
    is_one_state = is_one_index or (len(words) == 1 and states.has_name(words[0]))
    if kind == ":" and math.isfinite(as_number(words[0])) and not is_one_state:
        weights = probabilities(tokens, statement.first, statement.end)
        if len(weights) != len(states):
            message = f"`start` has {counted(len(weights), 'number')}, not {len(states):,}"
            remedy = "Give a probability for each state, or list states after `start include:`."
            raise tokens.error(statement.at, message, remedy)
        if not is_near_one(weights.sum(), np.asarray(np.count_nonzero(weights))):
            raise tokens.error(statement.at, sum_message(weights.sum(), "the start's"), SUM_REMEDY)
        return weights

    is_listed = np.zeros(len(states), bool)
    for at in range(statement.first, statement.end):
        index = states.index(tokens, at)
        is_listed[slice(None) if index == ANY else index] = True
    if kind == "exclude" and is_listed.all():
        raise tokens.error(statement.at, "every state is excluded from the start")
    return np.asarray(is_listed != (kind == "exclude"), float)
