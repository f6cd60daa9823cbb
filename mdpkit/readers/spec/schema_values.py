"""The kinds of value that a spec's keys take, from a name to a domain, as pydantic types."""

from functools import cache
from typing import Annotated, Any, Literal, Union

from pydantic import BaseModel, ConfigDict, Discriminator, Field, GetPydanticSchema, Tag

_INT64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]


def _one_of(expected: str, *types: Any) -> GetPydanticSchema:
    """Validate as a union that fails with one plain message, not with one for each member."""

    def schema(_: Any, handler: Any) -> Any:
        union = handler.generate_schema(Union[types])  # noqa: UP007
        return {**union, "custom_error_type": "expected", "custom_error_message": expected}

    return GetPydanticSchema(schema)


def by_shape(expected: str, **shapes: Any) -> Discriminator:
    """Choose a union's member by the input's Python type, so that only that one gives errors.

    `list=list` sends a list to the member with the tag `<list>`. An input of no given type fails
    with the message `expected`.
    """

    @cache
    def tag(kind: type) -> str | None:
        for name, shape in shapes.items():
            if issubclass(kind, shape):
                return f"<{name}>"
        return None

    return Discriminator(
        lambda value: tag(type(value)),  # type: ignore[arg-type]
        custom_error_type="expected",
        custom_error_message=expected,
    )


Name = Annotated[str | int, _one_of("a name (text or an integer)", str, int)]
Scalar = Annotated[
    bool | int | float | str, _one_of("a label, a number or a boolean", bool, _INT64, float, str)
]
Expression = Annotated[
    bool | int | float | str,
    _one_of("a finite number, or an expression in quotes", bool, _INT64, float, str),
]
Table = Annotated[dict[str, Expression], Tag("<table>")]
NameOrTable = Annotated[
    Annotated[Name, Tag("<name>")] | Table,
    by_shape("a name, or a table of probabilities", name=str | int, table=dict),
]
NameOrNames = Annotated[
    Annotated[Name, Tag("<name>")] | Annotated[list[Name], Tag("<list>")],
    by_shape("a state, or a list of states", name=str | int, list=list),
]
ExpressionOrTable = Annotated[
    Annotated[Expression, Tag("<expression>")] | Table,
    by_shape(
        "a number, an expression in quotes, or a table", expression=str | int | float, table=dict
    ),
]
Expressions = Annotated[
    Annotated[str, Tag("<expression>")] | Annotated[list[Expression], Tag("<list>")],
    by_shape("a list of expressions, or one expression in quotes", expression=str, list=list),
]


class Keys(BaseModel):
    """A table that refuses unknown keys, and converts no value to another type."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True
    )


class DomainTable(Keys):
    """The keys that a domain can have in either of its forms as a table."""

    size: Expression | None = Field(
        default=None,
        description="Makes it an array of this many items, each with this domain.",
    )
    between: Literal["interpolate", "nearest"] | None = Field(
        default=None,
        description="For a variable, where a value that is off its grid goes.",
    )


class Range(DomainTable):
    """The numbers from `min` to `max`, both included."""

    min: Expression
    max: Expression
    step: Expression | None = Field(default=None, description="The gap between two; 1 by default.")
    points: Expression | None = Field(
        default=None,
        description="The number of evenly spaced values, in place of `step`.",
    )


ArrayOrExpression = Annotated[
    Annotated[str, Tag("<expression>")] | Annotated[list[Scalar], Tag("<list>")],
    by_shape("a list of values, or an expression in quotes", expression=str, list=list),
]


class Values(DomainTable):
    """A domain whose values are listed."""

    values: ArrayOrExpression = Field(description="A list, or an expression that gives an array.")


def _domain_tag(domain: Any) -> str | None:
    if isinstance(domain, Values) or (
        isinstance(domain, dict) and not {"values", "value"}.isdisjoint(domain)
    ):
        return "<values>"
    if isinstance(domain, dict | Range):
        return "<range>"
    return "<list>" if isinstance(domain, list) else None


Domain = Annotated[
    Annotated[Range, Tag("<range>")]
    | Annotated[Values, Tag("<values>")]
    | Annotated[list[Scalar], Tag("<list>")],
    Discriminator(
        _domain_tag,
        custom_error_type="expected",
        custom_error_message='a range such as { min = 0, max = 9 }, a list, or { values = "..." }',
    ),
]
