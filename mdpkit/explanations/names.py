"""How an expression under `[policies]` writes the labels and the actions of one model."""

from dataclasses import dataclass
from itertools import count

from mdpkit.base.text import spell
from mdpkit.expressions.parser import is_name
from mdpkit.model.domains import Scalar
from mdpkit.model.mdp import MDP
from mdpkit.model.states import ChosenAction, Name, VariableStates
from mdpkit.statespace.policies import BUILT_IN, STATE
from mdpkit.statespace.vocabulary import Vocabulary

_FUNCTIONS_USED = ("min", "max", "clip", "round", "ceil", "sum", "range", "linspace")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\t": "\\t"})


def in_quotes(text: object) -> str:
    """Text as an expression writes it, whatever its characters."""
    return f"'{str(text).translate(_ESCAPES)}'"


@dataclass(frozen=True)
class Naming:
    """The names that a model has taken. A model that came from no spec has no `vocabulary`."""

    mdp: MDP

    @property
    def vocabulary(self) -> Vocabulary | None:
        found = self.mdp.vocabulary
        return found if isinstance(found, Vocabulary) else None

    def role_of(self, name: str) -> str | None:
        """What the name stands for in an expression, or None if it is free."""
        states = self.mdp.states
        if name in (states.space.shapes if isinstance(states, VariableStates) else [STATE]):
            return "variable"
        return None if self.vocabulary is None else self.vocabulary.role_of(name)

    @property
    def has_functions(self) -> bool:
        """Whether the built-in functions that rules call are not hidden by the spec's own."""
        return all(self.role_of(name) != "function" for name in _FUNCTIONS_USED)

    @property
    def has_time(self) -> bool:
        """Whether there is a horizon, and `time` means the time."""
        is_action = "time" in self.mdp.actions and bool(self.mdp.states.variables)
        is_taken = self.role_of("time") is not None or is_action
        return self.mdp.horizon is not None and not is_taken

    def local(self, name: str) -> str:
        """A name like this for the variable of a comprehension, which hides nothing."""
        names = (name * length for length in count(1))
        return next(each for each in names if self.role_of(each) is None)

    def value(self, item: Scalar) -> str:
        """A member of a domain. A label goes without quotes where the spec allows that."""
        if isinstance(item, str):
            return item if self.role_of(item) == "label" else in_quotes(item)
        return spell(item)

    def action(self, action: Name) -> str:
        """An action, with its choices."""
        if isinstance(action, ChosenAction) and is_name(action.name):
            return f"{action.name}({', '.join(map(self.value, action.chosen))})"
        is_free = is_name(str(action)) and self.role_of(str(action)) in (None, "label")
        is_free &= bool(self.mdp.states.variables) or action not in BUILT_IN
        return str(action) if is_free else in_quotes(action)
