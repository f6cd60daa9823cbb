"""The intermediate representation of a rule-form spec, with its expressions resolved.

It is all that exploration sees of a spec. A payoff is a reward or a cost, as the spec writes it,
or an amount of a measure. Each adds to one *account*: the objective's, or that measure's.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mdpkit.base.errors import KeyLocation
from mdpkit.expressions.evaluate import ChoiceKind
from mdpkit.expressions.finder import Finder
from mdpkit.expressions.tree import Node
from mdpkit.expressions.values import Value
from mdpkit.model.criterion import Criterion, Objective
from mdpkit.model.domains import Shapes
from mdpkit.model.question import Question
from mdpkit.statespace.features import FeatureList
from mdpkit.statespace.variables import Variables
from mdpkit.statespace.vocabulary import Vocabulary

OBJECTIVE = ""
"""The name of the objective's account. No measure can have it."""
DURATION = "#duration"
"""The account to which the steps of a semi-Markov model add their durations."""

Spacing = Literal["integer step", "real step", "points"]


def by_account(payoffs: Iterable[Node]) -> dict[str, list[Node]]:
    """Sort some terms of a payoff by the account that they add to."""
    accounts: dict[str, list[Node]] = {}
    for node in payoffs:
        accounts.setdefault(node.detail if node.kind == "measure" else OBJECTIVE, []).append(node)
    return accounts


@dataclass(frozen=True)
class Choice:
    """An argument of an action, such as the amount in `order(amount)`.

    Its domain is either a list, or a range whose ends may depend on the state.

    Attributes:
        name: What expressions call it.
        site: Where its domain was written.
        finder: For a list, its items.
        values: For a list, a row for each item.
        bounds: For a range, its min, its max, and its step or its number of points.
        spacing: For a range, what its third bound is.
    """

    name: str
    site: KeyLocation
    finder: Finder | None = None
    values: Value | None = None
    bounds: tuple[Node, ...] = ()
    spacing: Spacing = "integer step"

    @property
    def kind(self) -> ChoiceKind:
        """What a policy needs to know, to name this choice."""
        return self.finder or ("integer" if self.spacing == "integer step" else "real")


@dataclass(frozen=True)
class Branch:
    """One of a step's `outcomes`. A step without that key has a single branch.

    Attributes:
        probability: None stands for 1.
        updates: The new value of each variable that changes, with the step's own `next` merged in.
        payoffs: The terms of the payoff that are not in `Step.sure_payoff`.
    """

    probability: Node | None
    updates: Mapping[str, Node]
    payoffs: tuple[Node, ...]

    @property
    def nodes(self) -> list[Node]:
        """Every expression of the branch."""
        return [*filter(None, [self.probability]), *self.updates.values(), *self.payoffs]


@dataclass(frozen=True, eq=False)
class Step:
    """An action, an event or a `[[then]]` step. Its parts are evaluated in this order.

    Attributes:
        name: The action's name, or a description of the step for messages.
        site: Where it was written.
        guards: The conjuncts of `when` that are tested before the choices are made.
        choices: An action's arguments, with an array's items one by one. Each combination of them
            is one action of the model.
        choice_shapes: The choices as the spec writes them.
        choice_guards: The rest of `when`, from the first conjunct that reads a choice.
        draws: The named random values, each after those that it depends on.
        branches: The outcomes, of which exactly one happens.
        sure_payoff: The step's own payoff, if it reads neither a draw nor the next state.
    """

    name: str
    site: KeyLocation
    guards: tuple[Node, ...]
    choices: tuple[Choice, ...]
    choice_shapes: Shapes
    choice_guards: tuple[Node, ...]
    draws: Mapping[str, Node]
    branches: tuple[Branch, ...]
    sure_payoff: Node | None

    @property
    def nodes(self) -> list[Node]:
        """Every expression of the step."""
        nodes = [*self.guards, *self.choice_guards, *self.draws.values(), self.sure_payoff]
        for choice in self.choices:
            nodes += choice.bounds
        for branch in self.branches:
            nodes += branch.nodes
        return [node for node in nodes if node is not None]


class Event(NamedTuple):
    """A step that happens by itself, at a rate, while its `when` holds."""

    step: Step
    rate: Node


class Wait(NamedTuple):
    """What can happen while one action is in force. Each part may read the action's choices."""

    events: tuple[Event, ...]
    accruals: tuple[Node, ...]
    """The terms of the payoffs for each unit of time."""


@dataclass(frozen=True)
class Program:
    """A whole rule-form spec. An attribute that is not explained here is the key of that name.

    Attributes:
        actions: The first step of each transition. A Markov reward process has one that is empty.
        has_actions: False for a Markov reward process.
        initial: Either a weight for every state, or a constant for each variable.
        vocabulary: The spec's names, which the model keeps.
        remarks: Warnings about what is allowed but looks unintended.
        waits: One for each action, if the spec has any event.
        duration_site: Where the spec first has a `duration`, if it is a semi-Markov model.
    """

    name: str | None
    description: str | None
    variables: Variables
    criterion: Criterion
    objective: Objective
    question: Question
    actions: tuple[Step, ...]
    then: tuple[Step, ...]
    has_actions: bool
    where: Node | None
    initial: Node | Mapping[str, Node] | None
    terminal: Node | None
    terminal_value: Node | None
    horizon_value: Node | None
    policies: Mapping[str, Node]
    features: Mapping[str, FeatureList]
    vocabulary: Vocabulary
    remarks: tuple[str, ...]
    waits: tuple[Wait, ...] = ()
    duration_site: KeyLocation | None = None

    @property
    def events(self) -> tuple[Event, ...]:
        """Each event once, though several actions may share it."""
        return tuple(dict.fromkeys(event for wait in self.waits for event in wait.events))

    @property
    def steps(self) -> tuple[Step, ...]:
        """The actions, and then the steps that follow them."""
        return (*self.actions, *(event.step for event in self.events), *self.then)

    @property
    def n_levels(self) -> int:
        """How many steps one transition takes."""
        return 1 + bool(self.waits) + len(self.then)

    @property
    def in_continuous_time(self) -> bool:
        return bool(self.waits) or self.duration_site is not None

    @property
    def has_random_payoffs(self) -> bool:
        """Whether the payoff can depend on more than the state and the action."""
        if self.in_continuous_time:
            return True
        if any(branch.payoffs for step in self.steps for branch in step.branches):
            return True
        # A later step sees a state that an earlier one may have drawn.
        return any(step.sure_payoff for step in self.then)
