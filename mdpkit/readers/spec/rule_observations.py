"""The rule form's `observe`, from its expressions to the observations of a POMDP.

Each observed name becomes a mark (see `readers.marks`), whose amount is the code of its value, or 0
where it is not observed. Each step of a transition has marks of its own, so that codes never add.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array, distinct_rows, owners_of
from mdpkit.base.errors import KeyLocation, Problems, SpecError, input_error
from mdpkit.expressions.build import constant_value, list_node
from mdpkit.expressions.codebook import Codebook
from mdpkit.expressions.parser import Written
from mdpkit.expressions.scope import Scope, check_name
from mdpkit.expressions.tree import Node
from mdpkit.model.hidden.pomdp import POMDP, check_can_observe
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.readers.marks import MARK, marks_of_each_period, pomdp_of_marks
from mdpkit.readers.spec.assignments import Table

Codes = tuple[int, ...]
"""An observation, as a code for each name."""


class _Mark(NamedTuple):
    """One step's observing of one name."""

    account: str
    site: KeyLocation


class Observer:
    """Gathers what the steps of a spec observe, as they are read.

    Attributes:
        is_on: If false, the expressions are checked, and then dropped.
        step: Numbers the steps of a transition. All the actions have the number 0.
    """

    def __init__(self, *, is_on: bool) -> None:
        self.is_on = is_on
        self.step = 0
        self._codebooks: dict[str, Codebook] = {}
        self._marks: dict[str, dict[int, _Mark]] = {}

    @property
    def has_any(self) -> bool:
        """Whether any step that has been read observes something."""
        return bool(self._marks)

    def terms(
        self, table: Table, site: KeyLocation, scope: Scope, problems: Problems
    ) -> dict[str, Node]:
        """Return the term that marks each of a table's values, by name, or none if this is off."""
        values: dict[str, Node] = {}
        terms = {}
        for key, written in table.items():
            with problems.gathering():
                name = _name_of(key, site / key, scope)
                if name in values:
                    raise input_error(f"{name} is observed twice", (site / key).key, "Keep one.")
                values[name] = _value_of(written, site / key, scope)
                if self.is_on:
                    terms[name] = self._term(name, values[name], site / key)
        return terms

    def _term(self, name: str, value: Node, site: KeyLocation) -> Node:
        mark = _Mark(f"{MARK}{name} in step {self.step}", site)
        self._marks.setdefault(name, {}).setdefault(self.step, mark)
        code = Node("code", value.site, (value,), self._codebooks.setdefault(name, Codebook()))
        return Node("measure", value.site, (code,), mark.account)

    def model_of(self, mdp: MDP) -> MDP | POMDP:
        """Return the POMDP of the compiled steps, or the MDP itself if nothing is observed."""
        if not self.has_any:
            return mdp
        marks = {name: tuple(own.values()) for name, own in self._marks.items()}
        check_can_observe(mdp, next(iter(marks.values()))[0].site)
        found: set[Codes] = set()
        for time, outcomes in marks_of_each_period(mdp):
            _refuse_repeats(marks, outcomes, mdp, time)
            found.update(_codes(marks, outcomes)[0])
        values = {name: codebook.values() for name, codebook in self._codebooks.items()}

        def observation_of(codes: Codes) -> dict[str, Any]:
            by_name = zip(values.items(), codes, strict=True)
            return {name: own[code - 1] for (name, own), code in by_name if code}

        def order(codes: Codes) -> Any:
            names = [position for position, code in enumerate(codes) if code]
            return names, _sort_key(list(observation_of(codes).values()))

        ordered = sorted(found or [(0,) * len(marks)], key=order)
        decoder = _Decoder(marks, {codes: index for index, codes in enumerate(ordered)})
        return pomdp_of_marks(mdp, list(map(observation_of, ordered)), decoder)


@dataclass(frozen=True, eq=False)
class _Decoder:
    """Finds the observation of each marked outcome."""

    marks: dict[str, tuple[_Mark, ...]]
    indices: dict[Codes, int]

    def __call__(self, outcomes: Outcomes, time: int) -> Outcomes:
        different, groups = _codes(self.marks, outcomes)
        seen = np.array([self.indices[codes] for codes in different], np.int64)[groups]
        targets = outcomes.targets.astype(np.int64) * len(self.indices) + seen
        return replace(outcomes, targets=targets)


def _name_of(key: str, site: KeyLocation, scope: Scope) -> str:
    """Return the name that a key observes. In `alarm[i]`, the index must be a constant."""
    name, bracket, _ = key.partition("[")
    check_name(name, site)
    if not bracket:
        return name
    parsed = scope.parsed(key, site.key)
    if parsed.kind != "index" or parsed.operands[0].kind != "name":
        raise input_error("a key is a name, or a name with one index", site.key)
    return f"{name}[{constant_value(scope.resolve_parsed(parsed.operands[1]))}]"


def _value_of(written: Written | list[Written], site: KeyLocation, scope: Scope) -> Node:
    if isinstance(written, list):
        return list_node([_value_of(each, site / k, scope) for k, each in enumerate(written)], site)
    return scope.resolve(written, site, after_step=True)


def _codes(marks: dict[str, tuple[_Mark, ...]], outcomes: Outcomes) -> tuple[list[Codes], Array]:
    """Return the different observations of these outcomes, and the position of each outcome's."""
    columns = [
        np.sum([outcomes.amounts_of(mark.account) for mark in own], axis=0).astype(np.int64)
        for own in marks.values()
    ]
    examples, groups = distinct_rows(columns, len(outcomes.targets))
    return list(zip(*(column[examples].tolist() for column in columns), strict=True)), groups


def _refuse_repeats(
    marks: dict[str, tuple[_Mark, ...]], outcomes: Outcomes, mdp: MDP, time: int
) -> None:
    """Raise `SpecError` if two steps of some transition observe one name."""
    for name, own in marks.items():
        is_seen = np.zeros(len(outcomes.targets), bool)
        for mark in own:
            is_observed = outcomes.amounts_of(mark.account) != 0
            if (is_seen & is_observed).any():
                pair = int(owners_of(outcomes.offsets)[is_seen & is_observed][0])
                raise _repeat_error(name, mark.site, mdp, time, pair)
            is_seen |= is_observed


def _repeat_error(name: str, site: KeyLocation, mdp: MDP, time: int, pair: int) -> SpecError:
    model = mdp.at_time(time)
    witness = [f"at time {time}"] if mdp.depends_on_time else []
    witness.append(f"in state {model.states.label(model.pair_states[pair])}")
    if model.has_actions:
        witness.append(f"action {model.actions[model.pair_actions[pair]]}")
    remedy = f'Give each step a name of its own. Under `for`, write "{name.partition("[")[0]}[i]".'
    message = f"{name} is observed twice in one transition"
    return input_error(message, site.key, remedy, ", ".join(witness))


def _sort_key(value: Any) -> tuple[int, Any]:
    """Numbers come before labels, and those before arrays."""
    if isinstance(value, list):
        return 2, list(map(_sort_key, value))
    return int(isinstance(value, str)), value
