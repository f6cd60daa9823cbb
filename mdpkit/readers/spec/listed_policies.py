"""Reading the `[policies]` of the listed form, each a table by state or an expression."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from mdpkit.base.errors import ROOT, KeyLocation, Problems
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.policy_input import policy_from_table
from mdpkit.readers.spec.listed_cells import Constants
from mdpkit.readers.spec.listed_times import TimedCells, TimedPolicy
from mdpkit.readers.spec.schema import Spec
from mdpkit.statespace.policies import listed_policy


def policies_of(
    spec: Spec,
    horizon: int | None,
    constants: Constants,
    states: Sequence[str],
    actions: Sequence[str],
    problems: Problems,
) -> dict[str, Callable[[MDP], Policy]]:
    """Return, for each named policy, a function that makes it from the finished model."""
    policies: dict[str, Callable[[MDP], Policy]] = {}
    scope = constants.scope
    for name, written in spec.policies.items():
        site = ROOT / "policies" / name
        if isinstance(written, str):
            with problems.gathering():
                policies[name] = listed_policy(written, site, scope, states, actions)
        else:
            policies[name] = _policy(written, site, constants, TimedCells(horizon, scope.limits))
    return policies


def _policy(
    table: Mapping[str, Any], site: KeyLocation, constants: Constants, cells: TimedCells
) -> Callable[[MDP], Policy]:
    """Evaluate the probabilities in a policy's table. Those that use `time` go to `cells`."""
    entries = []
    timed = []
    for state, choice in table.items():
        if isinstance(choice, dict):
            written = choice
            choice = {
                action: constants.number(
                    entry, site / state / action, is_probability=True, timed=cells
                )
                for action, entry in written.items()
            }
            indices = cells.indices(list(written.values()), is_probability=True).tolist()
            indexed = zip(written, indices, strict=True)
            timed += [(state, action, index) for action, index in indexed if index >= 0]
        entries.append((state, choice))
    if timed:
        return TimedPolicy(entries, timed, cells, site)
    return partial(policy_from_table, entries=entries, site=site)
