"""What a PRISM property asks, as an MDP's criterion, stopping rule and rewards.

    P=? [ F b ]      The total criterion. Stop where b holds, with the value 1.
    P=? [ a U b ]    The same, but also stop where a fails, with the value 0.
    R=? [ F b ]      The total reward until b holds, which is infinite if it may never hold.
    T=? [ F b ]      The same, with a reward of 1 for each step.
    R=? [ C ]        The total reward.
    R=? [ S ]        The long-run average reward.

The part in square brackets is the path formula. A step bound in it, as in `F<=k`, `U<=k` or `C<=k`,
makes the criterion a finite horizon.
"""

import math
import re
from dataclasses import replace

from mdpkit.base.errors import KeyLocation, SpecError, input_error
from mdpkit.expressions.build import constant, constant_value, make_node
from mdpkit.expressions.tree import Node
from mdpkit.model.criterion import Average, FiniteHorizon, Total
from mdpkit.readers.prism.model import PrismModel
from mdpkit.readers.prism.parser import Syntax, Text, span_of
from mdpkit.readers.prism.rewards import read_rewards
from mdpkit.readers.prism.typecheck import Type
from mdpkit.statespace.commands.ir import Question, Reward

SUPPORTED_FORMS = (
    "mdpkit answers P, Pmin and Pmax of F and U; R, Rmin and Rmax of F, C<=k, C and S; and T."
)
_TEMPORAL_OPERATORS = {"P": ("F", "U"), "R": ("F", "C", "S", "LRA"), "T": ("F",)}
"""The temporal operators that are supported within P, R and T."""

_QUERY = re.compile(
    r"""
    \s* (?: "[^"]*" \s* : \s* )?                       # "name":
    (?P<operator>[A-Za-z]+?)                           # R
    (?P<direction>min|max)? \b \s*                     # max, as in Rmax
    (?: \{ \s* (?P<structure>[^}]*?) \s* \} )? \s*     # {"time"}
    (?P<late_direction>min|max)? \s*                   # max, as in R{"time"}max
    (?P<relation> =\s*\? | [<>]=?[^[]* | \( ) \s*      # =?, a threshold, or a call's bracket
    (?: \[ \s* (?P<path>.*?) \s* \] \s* ;? \s* $ )?    # [ F "done" ]
    """,
    re.VERBOSE | re.DOTALL,
)
_TEMPORAL_OPERATOR = re.compile(
    r"""
    "[^"]*"                                            # A label, whose letters are passed over.
    | \b (?P<name>
        [FUGXWRICS] | LRA
        | P(?:min|max)? (?= \s* [<>=]=? \s* [\d.?]+ \s* \[ )    # A nested P>0.5 [ ... ]
    ) \b
    """,
    re.VERBOSE,
)
_BOUND_SYMBOL = re.compile(r"\s*(?P<symbol><=|<|>=|>|=|\[|\{|\^)\s*")
_BOUND_TOKEN = re.compile(r"\b(?:min|max|floor|ceil|round|pow|mod)\s*\(|[\w.]+|\S")


def read_question(model: PrismModel, text: Text, body: Syntax) -> Question:
    """Work out what a property in this text asks of the model.

    The property is one query, such as `Pmax=? [ F "done" ]`, which may be multiplied or divided by
    positive constants.
    """
    operands = body.children[::2]
    queries = [operand for operand in operands if _asks_for_number(operand)]
    if not queries or len(operands) == 1:
        return _QueryReader(model, text, body).question()

    scale = 1.0
    symbols = ["*", *body.children[1::2]]
    for symbol, operand in zip(symbols, operands, strict=True):
        is_query = operand is queries[0]
        allowed_symbols = ("*",) if is_query else ("*", "/")
        if len(queries) > 1 or symbol not in allowed_symbols:
            message = "this arithmetic on a property's result is not supported"
            remedy = "It can only be multiplied or divided by a positive constant."
            raise input_error(message, text.site(body), remedy)
        if not is_query:
            factor = _positive_factor(model, text, operand)
            scale = scale * factor if symbol == "*" else scale / factor
    return replace(_QueryReader(model, text, queries[0]).question(), scale=scale)


def _asks_for_number(operand: Syntax) -> bool:
    """Whether an operand has `=?` outside its brackets."""
    return any(getattr(part, "type", "") == "ASKS" for part in operand.children)


def _positive_factor(model: PrismModel, text: Text, operand: Syntax) -> float:
    expression = text.parse_expression(*span_of(operand))
    factor: float = constant_value(model.names.translate(expression, text, "double"))
    if factor <= 0:
        message = f"a result can be scaled only by a positive number, not {factor}"
        raise input_error(message, text.site(operand))
    return factor


class _QueryReader:
    """Takes one query apart by patterns, and hands the expressions inside it to the parser."""

    def __init__(self, model: PrismModel, text: Text, syntax: Syntax) -> None:
        self.model = model
        self.text = text
        self.characters = text.without_comments
        self.site = text.site(syntax)
        query = _QUERY.match(self.characters, *span_of(syntax))
        if query is None:
            remedy = f'Write, for one, Pmax=? [ F "done" ]. {SUPPORTED_FORMS}'
            raise input_error("this is not a property that asks for a number", self.site, remedy)
        self.query = query
        self.operator = query["operator"]
        self.direction = query["direction"] or query["late_direction"]
        self.path_start, self.path_end = _inside_brackets(self.characters, *query.span("path"))

    def question(self) -> Question:
        """Return what the query asks, or raise an error that names what is not supported."""
        self._check_form()
        temporal = self._temporal_operator()
        steps, rest = self._step_bound(temporal)
        if self.operator == "P":
            question = self._probability(temporal, rest)
        else:
            question = self._expected_reward(temporal["name"], rest, is_bounded=steps is not None)
        if steps is not None:
            question = self._within_steps(question, steps)
        return replace(question, objective="cost" if self.direction == "min" else "reward")

    def _check_form(self) -> None:
        """Check everything but the path formula's own operators."""
        query = self.query
        operator = self.operator
        if operator not in _TEMPORAL_OPERATORS:
            site = self.text.site_at(*query.span("operator"))
            raise _unsupported(f"the operator {operator}", site)
        if "?" not in query["relation"]:
            message = f"the threshold {query['relation'].strip()} is not supported"
            site = self.text.site_at(*query.span("relation"))
            raise input_error(message, site, "Ask for the number with =?.")
        if query["path"] is None:
            message = "one path in square brackets must follow, and nothing after it"
            raise input_error(message, self.site, SUPPORTED_FORMS)
        brace = self.characters.find("{", self.path_start, self.path_end)
        if brace > 0 and query["path"].endswith("}"):
            raise _unsupported("a filter", self.text.site_at(brace, self.path_end))
        if self.direction is None and not self.model.commands.is_chain:
            remedy = f"Ask for {operator}min or {operator}max."
            raise input_error(f"an mdp has no single {operator}", self.site, remedy)

    def _temporal_operator(self) -> re.Match[str]:
        """Find the path formula's one temporal operator, and check that it is supported there."""
        matches = _TEMPORAL_OPERATOR.finditer(self.characters, self.path_start, self.path_end)
        candidates = [match for match in matches if match["name"]]
        if not candidates:
            site = self.text.site_at(self.path_start, self.path_end)
            raise input_error("the path has no F, U, C or S", site, SUPPORTED_FORMS)

        # A letter that the model defines is a name, unless no other letter could be the operator.
        definitions = self.model.names.definitions
        operators = [match for match in candidates if match["name"] not in definitions]
        if len(operators) > 1:
            nested = operators[1]
            site = self.text.site_at(*nested.span())
            raise _unsupported(f"{nested['name']} within another operator", site)
        temporal = operators[0] if operators else candidates[0]

        name = temporal["name"]
        site = self.text.site_at(*temporal.span())
        if name not in _TEMPORAL_OPERATORS[self.operator]:
            raise _unsupported(f"{self.operator} of {name}", site)
        if name != "U" and temporal.start() != self.path_start:
            raise _unsupported(f"{name} within a formula", site)
        return temporal

    def _step_bound(self, temporal: re.Match[str]) -> tuple[int | None, int]:
        """Return the most steps that the path may take, if any, and where the text goes on."""
        bound = _BOUND_SYMBOL.match(self.characters, temporal.end(), self.path_end)
        if bound is None:
            return None, temporal.end()
        symbol = bound["symbol"]
        if symbol not in ("<=", "<"):
            site = self.text.site_at(*bound.span("symbol"))
            raise _unsupported(f"the bound {temporal['name']}{symbol}", site)

        start = bound.end()
        end = self.path_end
        if temporal["name"] != "C":
            end = _end_of_bound(self.characters, start, end)
        steps = constant_value(self._expression(start, end, "int"))
        if steps < 0:
            raise input_error(f"a step bound cannot be {steps}", self.text.site_at(start, end))
        return (steps - 1 if symbol == "<" else steps), end

    def _probability(self, temporal: re.Match[str], rest: int) -> Question:
        """Read `F target` or `condition U target`. The target starts at `rest`."""
        target = self._expression(rest, self.path_end, "bool")
        stop = target
        if temporal["name"] == "U":
            condition = self._expression(self.path_start, temporal.start(), "bool")
            stop = make_node("or", self.site, [target, make_node("not", self.site, [condition])])
        return Question(Total(), stop=stop, terminal_value=target)

    def _expected_reward(self, temporal: str, rest: int, is_bounded: bool) -> Question:
        """Read `F target`, `C` or `S`. Whatever follows the operator starts at `rest`."""
        rewards = self._rewards()
        if is_bounded and temporal != "C":
            raise _unsupported(f"a step bound on {self.operator} of {temporal}", self.site)
        if temporal == "F":
            # A path that misses the target has an infinite amount, and a cost is a negated reward.
            never_stopping = -math.inf if self.direction == "min" else math.inf
            target = self._expression(rest, self.path_end, "bool")
            return Question(Total(never_stopping=never_stopping), stop=target, rewards=rewards)
        if self.characters[rest : self.path_end].strip():
            site = self.text.site_at(rest, self.path_end)
            raise input_error(f"nothing can follow {temporal}", site)
        return Question(Total() if temporal == "C" else Average(), rewards=rewards)

    def _rewards(self) -> list[Reward]:
        """Return 1 for each step for T, and otherwise the structure named, or the first."""
        if self.operator == "T":
            always = constant(True, self.site)
            return [Reward(True, None, guard=always, amount=constant(1, self.site))]
        structure = self.query["structure"] or "1"
        wanted = int(structure) if structure.isdecimal() else structure
        return read_rewards(self.model, wanted, self.site)

    def _within_steps(self, question: Question, steps: int) -> Question:
        """Limit a question to this many steps.

        A horizon is at least 1, so a bound of 0 is met by stopping at once. With the bound `<0`,
        not even the first state counts.
        """
        question = replace(question, criterion=FiniteHorizon(max(1, steps)))
        if steps <= 0:
            question = replace(question, stop=constant(True, self.site))
        if steps < 0:
            question = replace(question, terminal_value=None)
        return question

    def _expression(self, start: int, end: int, wanted: Type) -> Node:
        syntax = self.text.parse_expression(start, end)
        return self.model.names.translate(syntax, self.text, wanted)


def _unsupported(what: str, site: KeyLocation) -> SpecError:
    return input_error(f"{what} is not supported", site, SUPPORTED_FORMS)


def _inside_brackets(characters: str, start: int, end: int) -> tuple[int, int]:
    """Narrow a span until no pair of round brackets encloses the whole of it."""
    while _is_bracketed(characters[start:end]):
        inside = characters[start + 1 : end - 1]
        n_leading_spaces = len(inside) - len(inside.lstrip())
        start += 1 + n_leading_spaces
        end = start + len(inside.strip())
    return start, end


def _is_bracketed(characters: str) -> bool:
    """Whether the first character opens a bracket that the last one closes."""
    if not characters.startswith("("):
        return False
    depth = 0
    for position, character in enumerate(characters):
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        if depth == 0:
            return position == len(characters) - 1
    return False


def _end_of_bound(characters: str, start: int, end: int) -> int:
    """Find where a step bound ends and the target begins, as in `F<=2*k x=3`.

    The bound ends where an operand is followed by something other than an arithmetic sign.
    """
    depth = 0
    follows_operand = False
    for match in _BOUND_TOKEN.finditer(characters, start, end):
        token = match[0]
        if follows_operand and depth == 0 and token not in ("+", "-", "*", "/"):
            return match.start()
        if token.endswith("("):
            depth += 1
        elif token == ")":
            depth -= 1
        follows_operand = token == ")" or token[-1].isalnum() or token[-1] == "_"
    return end
