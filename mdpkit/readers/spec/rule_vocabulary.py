"""What a rule-form model keeps of its spec, so that a policy can be written in the spec's words."""

from collections.abc import Iterator

from mdpkit.expressions.resolver import ActionSignatures
from mdpkit.expressions.scope import Scope
from mdpkit.readers.spec import schema, schema_values
from mdpkit.statespace.variables import Variables
from mdpkit.statespace.vocabulary import Vocabulary


def vocabulary_of(
    spec: schema.Spec, scope: Scope, variables: Variables, signatures: ActionSignatures
) -> Vocabulary:
    """Return the spec's names, with the text of its steps and of its choices' domains."""
    actions = spec.actions if isinstance(spec.actions, dict) else {}
    grids = {
        (action, choice): text
        for action, keys in actions.items()
        for choice, domain in keys.choose.items()
        if (text := _grid_text(domain))
    }
    written = tuple(_texts([actions, spec.then, spec.events]))
    return Vocabulary(scope, variables, signatures, written, grids)


def _grid_text(domain: object) -> str | None:
    if isinstance(domain, schema_values.Values) and isinstance(domain.values, str):
        return domain.values
    if isinstance(domain, schema_values.Range) and domain.points is not None:
        return f"linspace({domain.min}, {domain.max}, {domain.points})"
    return None


def _texts(part: object) -> Iterator[str]:
    """Yield every text in a part of a spec, at any depth."""
    if isinstance(part, str):
        yield part
    elif isinstance(part, schema_values.Keys):
        yield from _texts(vars(part))
    elif isinstance(part, dict | list):
        for item in part.values() if isinstance(part, dict) else part:
            yield from _texts(item)
