"""Reading the `[features]` of either form: named lists of expressions in the state."""

from collections.abc import Sequence

from mdpkit.base.errors import ROOT, KeyLocation, Problems, input_error
from mdpkit.base.source import Source
from mdpkit.base.text import spell
from mdpkit.expressions.parser import Written
from mdpkit.expressions.scope import Scope
from mdpkit.expressions.tree import TIME
from mdpkit.readers.spec.schema import Spec
from mdpkit.statespace.features import Feature, FeatureList
from mdpkit.statespace.policies import scope_with_state, state_variable
from mdpkit.statespace.variables import Variables


def feature_lists(
    spec: Spec, scope: Scope, variables: Variables, source: Source | None, problems: Problems
) -> dict[str, FeatureList]:
    """Resolve each list, and note the mistakes that can be found without a state."""
    lists = {}
    for name in spec.features:
        site = ROOT / "features" / name
        items = _items_of(spec, name)
        if not items:
            problems.add("there are no features in this list", site, 'Write it like ["1", "x"].')
        expressions = []
        for written, own_site in items:
            with problems.gathering():
                expressions.append(_resolved(written, own_site, scope))
        lists[name] = FeatureList(tuple(expressions), site, variables, source)
    return lists


def listed_feature_lists(
    spec: Spec, scope: Scope, states: Sequence[str], source: Source | None, problems: Problems
) -> dict[str, FeatureList]:
    """Do the same for the listed form, whose one variable is `state`."""
    if not spec.features:
        return {}
    texts = [str(written) for name in spec.features for written, _ in _items_of(spec, name)]
    variables, labels = state_variable(states)
    inner = scope_with_state(scope, labels, " ".join(texts), ROOT / "features")
    return feature_lists(spec, inner, variables, source, problems)


def _items_of(spec: Spec, name: str) -> list[tuple[Written, KeyLocation]]:
    """Return a list's expressions with their sites. One alone needs no list around it."""
    site, written = ROOT / "features" / name, spec.features[name]
    if isinstance(written, str):
        return [(written, site)]
    return [(item, site / position) for position, item in enumerate(written)]


def _resolved(written: Written, site: KeyLocation, scope: Scope) -> Feature:
    node = scope.resolve(written, site)
    if TIME in node.uses:
        remedy = "Under a horizon, a learner has separate weights for each time."
        raise input_error("a feature cannot depend on time", site, remedy)
    return Feature(" ".join(spell(written).split()), node)
