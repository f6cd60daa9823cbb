"""The keys of a spec and their types, as pydantic models.

What the values mean together is checked when the spec is compiled. The descriptions of the fields,
and the docstrings of the tables, also go into the JSON Schema that editors show.
"""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, Tag

from mdpkit.readers.spec.schema_values import (
    ArrayOrExpression,
    Domain,
    Expression,
    ExpressionOrTable,
    Expressions,
    Keys,
    Name,
    NameOrNames,
    NameOrTable,
    Scalar,
    by_shape,
)


class Payoff(Keys):
    """The keys of anything that can earn or pay. A spec uses `reward` or `cost` throughout."""

    reward: Expression | None = Field(default=None, description="What is earned, to be maximised.")
    cost: Expression | None = Field(
        default=None,
        description="What is paid, to be minimised. Not with `reward`.",
    )
    measures: dict[str, Expression] = Field(
        default={},
        description="Named amounts that add up as rewards do, and are reported beside the value.",
    )
    duration: Expression | None = Field(
        default=None,
        description="The time that it takes, in a semi-Markov model. Not with rates.",
    )


class Row(Payoff):
    """One outcome of an action, in the listed form."""

    source: NameOrNames = Field(alias="from", description="The state, or a list of states.")
    action: Name | None = Field(
        default=None,
        description="Left out everywhere for a Markov reward process.",
    )
    to: NameOrTable = Field(description="The next state, or a table of probabilities.")
    probability: Expression | None = Field(
        default=None,
        description="The chance of this outcome; 1 by default.",
    )
    rate: Expression | None = Field(
        default=None,
        description="In continuous time, in place of `probability`: on all rows or none.",
    )
    observation: NameOrTable | None = Field(
        default=None,
        description="What is observed, or a table of probabilities. It makes the model a POMDP.",
    )


class SheetFile(Keys):
    """A spreadsheet, and how to read it."""

    file: str = Field(description="A CSV, tab-separated or .xlsx file beside the spec.")
    encoding: str = Field(default="utf-8", description="Such as cp1252 for Excel's CSV, or utf-16.")
    sheet: Name | None = Field(default=None, description="The name of a workbook's sheet.")


class RowsFile(SheetFile):
    """A spreadsheet with a row for each outcome."""

    measures: list[str] = Field(default=[], description="The columns that hold measures.")
    columns: list[Literal["rate", "duration", "observation"]] = Field(
        default=[],
        description="The keys of a row that are read from a sheet only on request.",
    )


class DataFile(SheetFile):
    """A spreadsheet whose columns expressions can look up."""

    key: str | None = Field(
        default=None,
        description="The column by whose values the others are looked up, in place of by row.",
    )
    empty: Scalar | None = Field(default=None, description="What an empty cell means, such as 0.")


Data = Annotated[
    Annotated[str, Tag("<name>")] | Annotated[DataFile, Tag("<data>")],
    by_shape("the name of a file, or a table with `file`", name=str, data=dict | DataFile),
]


Assigned = Annotated[
    Annotated[Expression, Tag("<expression>")] | Annotated[list[Expression], Tag("<list>")],
    by_shape(
        "a finite number, or an expression in quotes", expression=str | int | float, list=list
    ),
]
Initial = Annotated[
    Annotated[Expression, Tag("<expression>")] | Annotated[dict[str, Assigned], Tag("<table>")],
    by_shape(
        "a number, an expression in quotes, or a table", expression=str | int | float, table=dict
    ),
]
Repeats = dict[str, ArrayOrExpression]
_FOR = 'Repeats it for each value, in order, such as { i = "range(n)" }.'


class Effects(Payoff):
    """The keys that a step shares with its outcomes."""

    observe: dict[str, Assigned] = Field(
        default={},
        description="Named values that a policy sees, in place of the state. It makes a POMDP.",
    )


class Outcome(Effects):
    """One of the things that may happen in a step."""

    probability: Expression = Field(default=1, description="The chance of this outcome.")
    repeats: Repeats = Field(default={}, alias="for", description=_FOR)
    next: dict[str, Assigned] = Field(
        default={},
        description="Overrides the step's `next`, variable by variable.",
    )


class Step(Effects):
    """A change of the variables."""

    repeats: Repeats = Field(default={}, alias="for", description=f"Not on an action. {_FOR}")
    when: Expression | None = Field(
        default=None,
        description="Where the action is available, or the step applies.",
    )
    draw: dict[str, str] = Field(
        default={}, description='Named random values, such as { demand = "poisson(3)" }.'
    )
    let: dict[str, Expression] = Field(default={}, description="Named expressions for this step.")
    next: dict[str, Assigned] = Field(
        default={},
        description="New values, computed from those before the step.",
    )
    outcomes: list[Outcome] | None = Field(default=None, description="Exactly one of them happens.")


class Event(Step):
    """A step that happens by itself in continuous time, after an exponential wait."""

    rate: Expression = Field(description="How often it fires in a unit of time, while enabled.")


class Action(Step):
    """An action of the rule form: the first step of a transition."""

    choose: dict[str, Domain] = Field(
        default={},
        description="Named domains. Each combination is one action.",
    )
    events: dict[str, Event] = Field(
        default={},
        description="Named events that exist only while this action is in force.",
    )
    reward_rate: Expression | None = Field(
        default=None,
        description="What is earned for each unit of time while this action is in force.",
    )
    cost_rate: Expression | None = Field(
        default=None,
        description="What is paid for each unit of time while this action is in force.",
    )
    measure_rates: dict[str, Expression] = Field(
        default={},
        description="Measures that accrue for each unit of time while this action is in force.",
    )


Terminal = Annotated[
    Annotated[Expression, Tag("<expression>")] | Annotated[list[Name], Tag("<list>")],
    by_shape("a list of states, or a condition", expression=str | int, list=list),
]
WrittenPolicy = Annotated[
    Annotated[str, Tag("<expression>")] | Annotated[dict[str, NameOrTable], Tag("<table>")],
    by_shape("a table from state to action, or an expression", expression=str, table=dict),
]
Actions = Annotated[
    Annotated[list[Name], Tag("<list>")] | Annotated[dict[str, Action], Tag("<table>")],
    by_shape("a list of names, or a table for each action", list=list, table=dict),
]
Transitions = Annotated[
    Annotated[list[Row], Tag("<list>")]
    | Annotated[str, Tag("<name>")]
    | Annotated[RowsFile, Tag("<file>")],
    by_shape(
        "a list of rows, or the name of a CSV file", list=list, name=str, file=dict | RowsFile
    ),
]

_SPEC_SUMMARY = (
    "A Markov decision process, in the listed form (`transitions`) or the rule form (`variables`)."
)


class Spec(Keys):
    """A model as a spec file writes it, for `from_spec` to compile.

    It has either the listed form, with `transitions`, or the rule form, with `variables`. Wherever
    a number can stand, so can an expression in a string.

    Args:
        schema_url: Written `$schema`. It is for editors, and is ignored.
        name: The model's name.
        description: What it models.
        discount: From 0 to 1, where 1 asks for the expected total. It is for one step, or in
            continuous time for one unit of time.
        horizon: The number of decisions, if that is finite. With rates, it is a length of time.
        average: Whether to optimise the long-run reward per step, or per unit of time.
        parameters: Named literals, which can be overridden when the model is built.
        data: Named spreadsheets, each a table of its columns.
        let: Named expressions and functions.
        initial: Where the process starts. In the listed form, it is a state or a table of
            probabilities. In the rule form, it is a value for each variable, or an expression that
            weighs each state.
        terminal: Where the process stops: a list of states, or in the rule form a condition.
        terminal_value: The value of a terminal state.
        horizon_value: The value of any other state when the horizon ends.
        policies: Named policies: expressions, or in the listed form also tables by state.
        features: Named lists of expressions in the state, for a learner to use in place of a table.
        summary: Named expressions of the measures' expectations, and of `value`.
        constraints: Named inequalities that are linear in the measures' expectations.
        logit: The scale of a Gumbel shock on every action, which is seen before choosing.
        states: In the listed form, all the states in order.
        actions: In the listed form, all the actions in order. In the rule form, a step for each.
        transitions: In the listed form, a row for each outcome, or a CSV file of them.
        variables: In the rule form, each variable's domain: a list or a range.
        where: In the rule form, which combinations of the variables are states.
        then: In the rule form, the steps that follow every action, in order.
        events: In the rule form, named steps that each fire at a `rate`, in continuous time.
        reward_rate: With rates, what is earned for each unit of time. In the listed form, it is one
            number or a table by state.
        cost_rate: The same, for what is paid.
        measure_rates: The same, for each of some named measures.

    Raises:
        pydantic.ValidationError: If a key is unknown, or a value has the wrong type. Given a plain
            dict, `from_spec` reports the same mistakes as a `SpecError`.
    """

    model_config = ConfigDict(json_schema_extra={"description": _SPEC_SUMMARY})

    schema_url: str | None = Field(
        default=None,
        alias="$schema",
        description="For editors; mdpkit ignores it.",
    )
    name: str | None = None
    description: str | None = None
    discount: Expression | None = Field(
        default=None,
        description="From 0 to 1. 1 is the expected total.",
    )
    horizon: Expression | None = Field(
        default=None,
        description="The number of decisions, or with rates a length of time.",
    )
    average: bool = Field(
        default=False,
        description="Optimise the long-run reward per step, or per unit of time.",
    )
    parameters: dict[str, Any] = Field(
        default={},
        description="Named literals, which --set can override.",
    )
    data: dict[str, Data] = Field(
        default={},
        description="Named spreadsheets beside the spec, each a table of its columns.",
    )
    let: dict[str, Expression] = Field(
        default={},
        description='Named expressions, and functions such as "utility(c)".',
    )
    initial: Initial | None = Field(default=None, description="Where the process starts.")
    terminal: Terminal | None = Field(
        default=None,
        description="Where it stops: a list of states, or in the rule form a condition.",
    )
    terminal_value: ExpressionOrTable | None = Field(
        default=None,
        description="The value of a terminal state.",
    )
    horizon_value: ExpressionOrTable | None = Field(
        default=None,
        description="Other states' values at the horizon.",
    )
    policies: dict[str, WrittenPolicy] = Field(default={}, description="Named policies.")
    features: dict[str, Expressions] = Field(
        default={},
        description="Named lists of expressions in the state, for `learn --features`.",
    )
    summary: dict[str, Expression] = Field(
        default={},
        description="Named expressions of the measures' expectations, and of `value`.",
    )
    constraints: dict[str, str] = Field(
        default={},
        description='Named inequalities of the measures, such as "short <= 0.05 * demand".',
    )
    logit: Expression | None = Field(
        default=None,
        description="The scale of a Gumbel shock on every action, seen before choosing.",
    )
    states: list[Name] | None = Field(
        default=None,
        description="Listed form: all the states, in order.",
    )
    actions: Actions | None = Field(
        default=None,
        description="Listed form: all the actions, in order. Rule form: a step for each.",
    )
    transitions: Transitions | None = Field(
        default=None,
        description="Listed form: a row for each outcome, or a CSV file of them beside the spec.",
    )
    variables: dict[str, Domain] | None = Field(
        default=None,
        description="Rule form: each variable's domain.",
    )
    where: Expression | None = Field(
        default=None,
        description="Rule form: which combinations are states.",
    )
    then: list[Step] = Field(
        default=[],
        description="Rule form: steps that follow every action, in order.",
    )
    events: dict[str, Event] = Field(
        default={},
        description="Rule form: named steps that each fire at a `rate`, in continuous time.",
    )
    reward_rate: ExpressionOrTable | None = Field(
        default=None,
        description="With rates: what is earned for each unit of time. Listed form: by state.",
    )
    cost_rate: ExpressionOrTable | None = Field(
        default=None,
        description="With rates: what is paid for each unit of time. Listed form: by state.",
    )
    measure_rates: dict[str, ExpressionOrTable] = Field(
        default={},
        description="With rates: named measures that accrue for each unit of time.",
    )


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a spec, with which an editor can complete and check its keys."""
    schema = Spec.model_json_schema()
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "mdpkit spec",
    }
