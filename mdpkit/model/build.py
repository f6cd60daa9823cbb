"""The one way in which an `MDP` is made.

Readers hand over a `Draft` of what they have read, in the user's terms. Here it is checked for
consistency, costs become negative rewards, each row is divided by its sum, and the arrays are made
read-only. Solvers rely on all four.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix, freeze, max_abs
from mdpkit.base.blocks import Factor, frozen, stored_part
from mdpkit.base.limits import DEFAULT_LIMITS, Limits
from mdpkit.base.shares import Share
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.model.criterion import Criterion, Objective
from mdpkit.model.factors import compact
from mdpkit.model.mdp import MDP
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.pairs import find_pairs
from mdpkit.model.probability import normalise
from mdpkit.model.question import PLAIN_QUESTION, Question
from mdpkit.model.states import Name, States
from mdpkit.model.timing import Timing
from mdpkit.model.timing_checks import check_timing


@dataclass(frozen=True, eq=False)
class Draft:
    """A model as a reader has it. Payoffs and values are costs if the objective is cost.

    A field that is not explained here is as in `MDP`. A reader that builds on another one changes
    its draft with `dataclasses.replace`.
    """

    states: States
    actions: Sequence[Name]
    state_offsets: Array
    pair_actions: Array
    factors: Sequence[Factor]
    """Matrices whose product is the transition matrix. Their rows sum to about 1."""
    payoffs: Array
    """Each pair's mean reward or cost."""
    criterion: Criterion
    objective: Objective = "reward"
    measures: Mapping[str, Array] = field(default_factory=dict)
    question: Question = PLAIN_QUESTION
    terminal_values: Array | None = None
    """None stands for zeros."""
    horizon_values: Array | None = None
    """None stands for the terminal values."""
    initial: Array | None = None
    make_outcomes: Callable[[], tuple[Outcomes, ...]] | None = None
    has_actions: bool = True
    name: str | None = None
    description: str | None = None
    policies: Mapping[str, Callable[[MDP], Any]] = field(default_factory=dict)
    features: Mapping[str, Callable[[MDP], tuple[Matrix, Sequence[str]]]] = field(
        default_factory=dict
    )
    vocabulary: object | None = None
    remarks: Sequence[str] = ()
    structure: Sequence[str] = ()
    is_all_reachable: bool = False
    has_relative_tolerance: bool = False
    limits: Limits = DEFAULT_LIMITS
    tuning: Tuning = DEFAULT_TUNING
    """Says when the factors are multiplied out."""
    timing: Timing | None = None
    """If it is given, `factors` must be its own. The rows of its `leaving` may hold rates."""
    share: Share | None = None


def build(draft: Draft) -> MDP:
    """Make the model, taking over the draft's matrices and payoffs.

    Those are changed in place to save memory, so a draft can be built only once. A `ValueError`
    from here is a bug in the reader, which should have caught the user's mistakes.
    """
    _check_shapes(draft)
    for factor in map(stored_part, draft.factors):
        normalise(factor.data, factor.indptr)

    # Negating 0.0 gives -0.0, and adding 0.0 turns that back.
    sign = -1.0 if draft.objective == "cost" else 1.0
    rewards = draft.payoffs
    if rewards.any():
        rewards *= sign
        rewards += 0.0
    else:
        rewards = np.zeros(len(rewards))  # Zeros that are never written take no memory.
    if draft.terminal_values is None or not draft.terminal_values.any():
        terminal_values = np.zeros(len(draft.states))
    else:
        terminal_values = sign * draft.terminal_values + 0.0
    horizon_values = terminal_values
    if draft.horizon_values is not None:
        horizon_values = sign * draft.horizon_values + 0.0
    for values in (rewards, terminal_values, horizon_values):
        if not np.isfinite(max_abs(values)):
            raise ValueError("a model's rewards and final values must be finite")

    mdp = MDP(
        states=draft.states,
        actions=tuple(draft.actions),
        state_offsets=freeze(draft.state_offsets),
        pair_actions=freeze(draft.pair_actions.astype(np.int32, copy=False)),
        factors=tuple(map(frozen, compact(draft.factors, draft.limits, draft.tuning))),
        rewards=freeze(rewards),
        measures={name: freeze(means) for name, means in draft.measures.items()},
        question=draft.question,
        criterion=draft.criterion,
        objective=draft.objective,
        terminal_values=freeze(terminal_values),
        horizon_values=freeze(horizon_values),
        initial=None if draft.initial is None else freeze(draft.initial),
        make_outcomes=draft.make_outcomes,
        has_actions=draft.has_actions,
        name=draft.name,
        description=draft.description,
        policies=dict(draft.policies),
        features=dict(draft.features),
        vocabulary=draft.vocabulary,
        remarks=tuple(draft.remarks),
        structure=tuple(draft.structure),
        parameters={},
        is_all_reachable=draft.is_all_reachable,
        has_relative_tolerance=draft.has_relative_tolerance,
        limits=draft.limits,
        timing=None if draft.timing is None else draft.timing.in_rewards(sign),
        share=draft.share,
    )
    if mdp.timing is not None:
        check_timing(mdp, mdp.timing)
    return mdp


def rows_of(draft: Draft, states: Array, actions: Array) -> Array:
    """The row of each (state index, action index), or -1 where the draft has no such pair."""
    return find_pairs(draft.state_offsets, draft.pair_actions, states, actions)


def _check_shapes(draft: Draft) -> None:
    """Compiled kernels do not check their indices, so a reader's slip must stop here."""
    n_states = len(draft.states)
    n_pairs = len(draft.payoffs)
    by_state = (draft.terminal_values, draft.horizon_values, draft.initial, draft.state_offsets[1:])
    if any(len(array) != n_states for array in by_state if array is not None):
        raise ValueError("a model's arrays must have one item for each state")
    if not draft.state_offsets[-1] == len(draft.pair_actions) == n_pairs:
        raise ValueError("a model's arrays must have one item for each pair")
    heights = [factor.shape[0] for factor in draft.factors]
    widths = [factor.shape[1] for factor in draft.factors]
    n_columns = n_states if draft.share is None else draft.share.n_columns
    if heights[:1] != [n_pairs] or heights[1:] != widths[:-1] or widths[-1] != n_columns:
        raise ValueError("a model's matrices must lead from its pairs to its states")
