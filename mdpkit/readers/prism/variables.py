"""A model's variables: who owns them, their ranges, and their initial values."""

from dataclasses import dataclass
from typing import Any

from mdpkit.base.errors import input_error
from mdpkit.expressions.build import constant_value
from mdpkit.model.domains import Domain, ListDomain, RangeDomain
from mdpkit.readers.prism.modules import Module
from mdpkit.readers.prism.parser import Syntax, Text
from mdpkit.readers.prism.typecheck import Definition, Names, Type, renamed

_ANY_INTEGER = RangeDomain(-(2**31), 1, 2**32)
"""The range of a variable that is declared as `int`, which is that of 32-bit integers."""


@dataclass(frozen=True)
class Variable:
    """A state variable, with its range and its initial value worked out."""

    owner: str | None
    """The only module that may change it, or None for a global variable."""
    domain: Domain
    initial_value: Any
    initial_syntax: Syntax
    """The expression after `init`, or None if the declaration has none."""


def read_variables(
    global_declarations: list[Syntax], modules: list[Module], text: Text, names: Names
) -> dict[str, Variable]:
    """Define the global variables and then each module's, and return them by name."""
    declarations: list[tuple[Syntax, Module | None]] = [
        (declaration, None) for declaration in global_declarations
    ]
    for module in modules:
        declarations += [(declaration, module) for declaration in module.variables()]
    if not declarations:
        raise input_error("the model has no variables", text.site_at(0, 1))

    # All are defined first, so that a range that uses a later one is refused as not constant.
    by_name = {}
    for declaration, owner in declarations:
        token, declared_type, _ = declaration.children
        name = renamed(token, owner.renaming if owner else ())
        kind: Type = "bool" if declared_type == "bool" else "int"
        names.define(name, Definition("variable", text, text.site(token), type=kind))
        by_name[name] = (declaration, owner)
    return {
        name: _read_variable(name, declaration, owner, text, names)
        for name, (declaration, owner) in by_name.items()
    }


def _read_variable(
    name: str, declaration: Syntax, owner: Module | None, text: Text, names: Names
) -> Variable:
    """Read `name : [low..high] init value;`, in which `bool` or `int` can stand for the range."""

    def evaluated(expression: Syntax, kind: Type) -> Any:
        return constant_value(
            names.translate(expression, text, kind, owner.renaming if owner else ())
        )

    _, declared_type, initial = declaration.children
    domain: Domain
    initial_value: Any
    if declared_type == "bool":
        domain = ListDomain((False, True))
        initial_value = False
    elif declared_type == "int":
        domain = _ANY_INTEGER
        initial_value = 0
    elif isinstance(declared_type, str):
        message = f"a variable of type {declared_type} is not supported"
        raise input_error(message, text.site(declared_type), "Use [low..high] or bool.")
    else:
        low, high = (int(evaluated(end, "int")) for end in declared_type.children)
        if high < low:
            message = f"the range {low}..{high} of {name} is empty"
            raise input_error(message, text.site(declared_type))
        domain = RangeDomain(low, 1, high - low + 1)
        initial_value = low

    if initial is not None:
        initial_value = evaluated(initial, "bool" if declared_type == "bool" else "int")
        if domain.index_of(initial_value) is None:
            message = f"{name} starts at {initial_value}, outside {domain}"
            raise input_error(message, text.site(initial))
    return Variable(owner.name if owner else None, domain, initial_value, initial)
