"""The names of a spec, kept with its model so that further expressions can be read against it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import ROOT, SpecError
from mdpkit.expressions.evaluate import as_is, evaluate
from mdpkit.expressions.parser import parse
from mdpkit.expressions.resolver import ActionSignatures
from mdpkit.expressions.scope import Scope
from mdpkit.expressions.tree import TIME, Node
from mdpkit.expressions.values import Value
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.statespace.policies import RulePolicy, listed_policy
from mdpkit.statespace.variables import Variables

_SITE = ROOT / "policies" / "rule"
_PHRASE_KINDS = ("call", "index", "comparison")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What an expression under `[policies]` can say. A listed spec has only a `scope`.

    Attributes:
        scope: The spec's top-level names.
        variables: Its variables.
        signatures: The kinds of each action's choices.
        written: The expressions of its steps, as text.
        grids: By action and choice, an expression for the choice's values, where there is one.
    """

    scope: Scope
    variables: Variables | None = None
    signatures: ActionSignatures = field(default_factory=dict)
    written: Sequence[str] = ()
    grids: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def role_of(self, name: str) -> str | None:
        """What the spec defines this name as, such as "label", or None if it does not."""
        meaning = self.scope.meanings.get(name)
        return None if meaning is None else meaning.role

    def phrases(self) -> dict[str, Node]:
        """The `let`s, and the parts of the steps' expressions, that read only the state or time."""
        lets = [name for name, meaning in self.scope.meanings.items() if meaning.role == "let"]
        texts = [*lets, *(f"sum({name})" for name in lets)] if self.variables else []
        for written in self.written:
            with suppress(SpecError):
                texts += _parts(written, parse(written, _SITE, self.scope.limits))
        phrases = {}
        for text in dict.fromkeys(texts):
            with suppress(SpecError):  # It uses a choice or a draw, or is a distribution.
                phrases[text] = self._fresh_scope().resolve(text, _SITE)
        return {text: node for text, node in phrases.items() if node.uses}

    def values(self, phrase: Node, keys: Array, times: Array) -> Value:
        """Evaluate a phrase in the states with these keys, each at its time."""
        assert self.variables is not None
        frame = self.variables.frame(keys).child(None, {TIME: times.astype(np.int64)})
        return evaluate(phrase, frame, as_is)

    def constant(self, text: str) -> Any:
        """The value of an expression that does not depend on the state."""
        return self._fresh_scope().constant(text, _SITE)

    def policy(self, text: str, mdp: MDP) -> Policy:
        """The policy that this text would be under `[policies]`."""
        scope = self._fresh_scope()
        if self.variables is None:
            names = mdp.states.names_at(np.arange(mdp.n_states))
            return listed_policy(text, _SITE, scope, names, mdp.actions)(mdp)
        node = scope.resolve_policy(text, _SITE, self.signatures)
        return RulePolicy(node, self.variables, None)(mdp)

    def _fresh_scope(self) -> Scope:
        """The limit on terms applies to each expression, however many have been read before."""
        self.scope.allowance.n_terms = 0
        return self.scope


def _parts(written: str, node: Node) -> Iterator[str]:
    """The text of each call, look-up and comparison in a parsed expression, outermost first."""
    if node.kind in _PHRASE_KINDS and node.site.span is not None:
        yield " ".join(written[slice(*node.site.span)].split())
    for operand in node.operands:
        yield from _parts(written, operand)
