"""What is known of some states once all their transitions have been found."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.blocks import Factor
from mdpkit.base.communicator import Communicator
from mdpkit.base.errors import KeyLocation, Problem
from mdpkit.model.timing import Accrual

ActionKey = tuple[int, tuple[int, ...]]


class Waiting(NamedTuple):
    """The sojourns of a model with events."""

    keys: Array
    """The state in which each is spent."""
    rates: Array
    accruals: Mapping[str, Accrual]
    """For the objective and each measure."""


@dataclass(frozen=True, eq=False)
class Expansion:
    """The transitions out of some states.

    Attributes:
        keys: The states, in sorted order.
        is_terminal: Whether each state meets `terminal`.
        state_offsets: Where each state's pairs start, and where the last state's end.
        pair_actions: Each pair's index in `actions`.
        actions: The label of every action that is available somewhere.
        action_keys: What those are sorted by: the position of the step, and the choices' codes.
        unused_actions: The names of the spec's actions that are available nowhere.
        unused_steps: The names of the `[[then]]` steps whose `when` never holds.
        applied_sites: Where those later steps and events were written that have applied somewhere.
        factors: Matrices whose product leads from the pairs to `targets`.
        targets: The sorted keys of the states that can come next.
        payoffs: Each pair's expected payoff.
        measures: Each pair's expected amount of each measure.
        waiting: With events, the sojourns. There are then two factors, which meet at those, and
            `payoffs` and `measures` have only what is paid at the decision.
        problems: The expressions that failed. The rows on which they did lead nowhere.
        n_outcomes: How many outcomes were evaluated.
        largest_payoff: The largest magnitude of a single outcome's payoff, or of a pair's mean.
        structure: What was saved by cutting steps into stages.
    """

    keys: Array
    is_terminal: Array
    state_offsets: Array
    pair_actions: Array
    actions: list[str]
    action_keys: list[ActionKey]
    unused_actions: list[str]
    unused_steps: list[str]
    applied_sites: set[KeyLocation]
    factors: list[Factor]
    targets: Array
    payoffs: Array
    measures: dict[str, Array]
    waiting: Waiting | None
    problems: list[Problem]
    n_outcomes: int
    largest_payoff: float
    structure: list[str]


def agreed(expansion: Expansion, comm: Communicator) -> Expansion:
    """Return one rank's expansion with the actions, and the summary figures, of all the ranks."""
    if comm.size == 1:
        return expansion
    labels = comm.combined(dict(zip(expansion.action_keys, expansion.actions, strict=True)), or_)
    indices = {key: index for index, key in enumerate(sorted(labels))}
    pair_actions = expansion.pair_actions
    if len(indices) > len(expansion.actions):
        new_indices = np.array([indices[key] for key in expansion.action_keys], np.int32)
        pair_actions = new_indices[pair_actions]

    def on_all_ranks(names: list[str]) -> list[str]:
        common = comm.combined(set(names), and_)
        return [name for name in names if name in common]

    return replace(
        expansion,
        pair_actions=pair_actions,
        actions=[labels[key] for key in indices],
        action_keys=list(indices),
        unused_actions=on_all_ranks(expansion.unused_actions),
        unused_steps=on_all_ranks(expansion.unused_steps),
        n_outcomes=comm.sum(expansion.n_outcomes),
        largest_payoff=comm.max(expansion.largest_payoff),
    )
