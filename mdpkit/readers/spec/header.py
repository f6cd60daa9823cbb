"""The keys that both forms of a spec share: parameters, `let`s, the criterion and the objective.

A function that takes `problems` notes mistakes there and goes on, so that they can all be reported
together.
"""

from collections.abc import Iterable
from typing import Any

from mdpkit.base.errors import ROOT, KeyLocation, Problems, input_error
from mdpkit.expressions.label_checks import near_miss_remarks
from mdpkit.expressions.parser import Written
from mdpkit.expressions.scope import Scope
from mdpkit.model.criterion import Criterion, Objective, checked_criterion, has_horizon
from mdpkit.readers.spec.schema import Spec
from mdpkit.readers.spec.validate import MOVE_IT_UP

_KEYS_FREE_AS_NAMES = ("data", "summary", "constraints", "events", "measure_rates", "features")
"""Top-level keys that may also name a parameter or a `let`, so that a misplaced one is no error."""
_KEYS_THAT_CHANGE_THE_ANSWER = ("logit", "reward_rate", "cost_rate")
"""Those that may do so only if the name is used."""


def define_top_level_names(spec: Spec, scope: Scope, problems: Problems) -> None:
    """Add the spec's parameters and top-level `let`s to the scope."""
    scope.define_discount(spec.discount)
    for name, literal in spec.parameters.items():
        with problems.gathering():
            scope.define(name, "parameter", ROOT / "parameters" / name, literal)
    define_lets(spec.let, ROOT / "let", scope, problems)


def define_lets(
    lets: dict[str, Written], site: KeyLocation, scope: Scope, problems: Problems
) -> None:
    """Add a table of `let`s to the scope. They are resolved later, so their order is free."""
    for name, written in lets.items():
        with problems.gathering():
            scope.define(name, "let", site / name, written)


def check_lets(lets: Iterable[str], scope: Scope, problems: Problems) -> None:
    """Resolve every `let`, so that a mistake in one is found even where nothing uses it."""
    for name in lets:
        with problems.gathering():
            if name in scope.meanings and scope.meanings[name].role == "let":
                scope.resolve_let(name)


def criterion_of(spec: Spec, scope: Scope, *, in_continuous_time: bool = False) -> Criterion:
    """Return the criterion that `discount`, `horizon` and `average` give, or raise `SpecError`."""

    def constant(written: Written | None, key: str) -> Any:
        return None if written is None else scope.constant(written, ROOT / key)

    if spec.average and spec.terminal not in (None, [], False):
        remedy = (
            "A process that stops has no long run. Use discount = 1, or send it back to the start."
        )
        raise input_error("average cannot go with terminal", (ROOT / "terminal").key, remedy)
    discount = constant(spec.discount, "discount")
    horizon = constant(spec.horizon, "horizon")
    return checked_criterion(discount, horizon, spec.average, in_continuous_time=in_continuous_time)


def objective_of(first_reward: KeyLocation | None, first_cost: KeyLocation | None) -> Objective:
    """Return the objective, given where each of the two keys is first used. Both is an error."""
    if first_reward and first_cost:
        message = f"the spec uses both cost and reward (at {first_reward})"
        remedy = "Use one of them throughout: a cost is a negative reward."
        raise input_error(message, first_cost.key, remedy)
    return "cost" if first_cost else "reward"


def check_terminal_value(spec: Spec, problems: Problems, *, can_stop: bool) -> None:
    """Refuse a `terminal_value` that can never apply. A table of them is checked state by state."""
    if spec.terminal_value and not can_stop and not isinstance(spec.terminal_value, dict):
        problems.add(
            "terminal_value has no effect, since no state is terminal",
            (ROOT / "terminal_value").key,
            "Say where the process stops, with `terminal`. "
            "For the value when the horizon ends, use horizon_value.",
        )


def horizon_value_remarks(spec: Spec, criterion: Criterion) -> list[str]:
    """Return a remark on an unused `horizon_value`. It is no error: an option can add a horizon."""
    if spec.horizon_value and not has_horizon(criterion):
        return [
            "horizon_value has no effect without a horizon; "
            "what stopping is worth is terminal_value"
        ]
    return []


def refuse_keys(spec: Spec, keys: Iterable[str], form: str, problems: Problems) -> None:
    """Note a problem for each of these keys that the spec has, though its form does not."""
    remedy = "A spec has either `transitions` (the listed form) or [variables] (the rule form)."
    for key in keys:
        if getattr(spec, key) not in (None, [], {}):
            problems.add(f"{key} has no meaning in the {form} form", (ROOT / key).key, remedy)


def check_swallowed_keys(scope: Scope, problems: Problems) -> None:
    """Refuse an unused parameter or `let` that, as a top-level key, would change the answer."""
    for role in ("parameter", "let"):
        for name in scope.unused(role):
            if name in _KEYS_THAT_CHANGE_THE_ANSWER:
                message = f"the {role} {name} is never used, and has the name of a top-level key"
                problems.add(message, scope.meanings[name].site.key, MOVE_IT_UP)


def name_remarks(scope: Scope) -> list[str]:
    """Return a remark on each top-level name that is unused, or whose text may be misspelt."""
    unused = [
        _unused_remark(role, name)
        for role in ("parameter", "table", "let")
        for name in scope.unused(role)
    ]
    return unused + near_miss_remarks(scope.meanings)


def _unused_remark(role: str, name: str) -> str:
    remark = f"the {role} {name} is never used"
    if name in _KEYS_FREE_AS_NAMES and role != "table":
        return f"{remark}, and has the name of a top-level key. {MOVE_IT_UP}"
    return remark
