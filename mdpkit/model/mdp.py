"""A Markov decision process, held in arrays.

Every legal state-action pair is one row, so states can have different actions at no cost. Here the
state `low` can wait or charge, `high` can only wait, and `flat` is terminal:

    row   pair_states   pair_actions   rewards   transitions (to low, high, flat)
     0     0 (low)       0 (wait)        1.0      0.9   0     0.1
     1     0 (low)       1 (charge)     -2.0      0     1     0
     2     1 (high)      0 (wait)        1.0      0.3   0.7   0

    state_offsets = [0, 2, 3, 3]

The Q values of all pairs are then `rewards + discount * (transitions @ values)`, and a Bellman
backup takes the largest among each state's rows.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import (
    Array,
    Matrix,
    csr,
    distinct,
    freeze,
    freeze_matrix,
    owners_of,
    ranges,
)
from mdpkit.base.batches import Batch
from mdpkit.base.blocks import BlockMatrix, Factor
from mdpkit.base.columns import Numbers
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.digraph import columns_reached, leading_through, reached_through
from mdpkit.base.errors import input_error
from mdpkit.base.limits import Limits
from mdpkit.base.shares import Share
from mdpkit.base.text import counted
from mdpkit.model.criterion import Average, Criterion, Objective, Unspecified
from mdpkit.model.display import Displayed, Spelling
from mdpkit.model.factors import product
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.pairs import find_pairs
from mdpkit.model.question import Question
from mdpkit.model.states import Name, States
from mdpkit.model.timing import Events, Timing

ONLY_ACTION = "step"
"""The name of the one action of a Markov reward process."""


class Rounding(NamedTuple):
    """How far the numbers of a derived model can be from those that it stands for."""

    operations: int = 0
    """The floating-point operations that each probability has been through."""
    reward_errors: Array | None = None
    """A bound for each row, or None if the rewards are exact."""
    measure_errors: Mapping[str, Array] = {}


EXACT = Rounding()


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Displayed):
    """A finite Markov decision process, together with what is to be optimised. It is immutable.

    Make one with `load`, `from_spec`, `from_function`, `from_arrays`, `from_pairs` or
    `from_gymnasium`.

    The model has one row for each legal state-action pair, sorted by state and then by action.
    Every number here is a reward: if the objective is cost, then `rewards`, `terminal_values` and
    `horizon_values` are the negated costs.

    A model that `depends_on_time` has a row for each pair that is available at any time. It refuses
    to give `factors`, `transitions`, `rewards` or `outcomes`, which `at_time` has for each time.

    In a model with `timing`, a step is a transition from one decision to the next. `rewards` and
    `measures` then have only what is paid at the decision itself, and `transitions` says where the
    next decision is made, given that there is one.

    Attributes:
        states: The states in order. Each is a name, a dict with a value for each variable, or a
            value that was given to `from_function`.
        actions: The names of all actions. A state need not have every one.
        state_offsets: State `s` has the rows `state_offsets[s]:state_offsets[s + 1]`. A terminal
            state has none.
        pair_actions: For each row, the index of its action in `actions`.
        factors: Stochastic matrices whose product is `transitions`. There are several only where
            that product would be much larger. Any but the first may be a `BlockMatrix`.
        rewards: For each row, the expected reward of one step.
        measures: For each of `question.measures` and each row, its expected amount in one step.
            These are never negated.
        question: What is asked besides the objective.
        criterion: How the rewards of a run add up to its value.
        terminal_values: For each state, the value of stopping there, or 0 if it is not terminal.
        horizon_values: For each state, terminal or not, its value when a finite horizon ends.
        objective: Whether the user gave rewards or costs. Results are reported in those terms.
        initial: For each state, the probability of starting there, or None if the model does not
            say. See also `start`.
        make_outcomes: A function that gives `outcomes` in the user's terms. It can be None unless
            the outcomes of one pair differ in reward.
        has_actions: False for a Markov reward process, whose one action is called `step`.
        name: The model's name, if it has one.
        description: What the model's author says about it, if anything.
        policies: For each policy that the spec names, a function from this model to the `Policy`.
        features: For each list under the spec's `[features]`, a function from this model to a
            matrix with a row for each state that is not terminal, and the names of its columns.
        vocabulary: For a model from a spec, its names, in which `explain` writes a rule.
        remarks: What the reader found that looks unintended. `warnings` includes these.
        structure: What the compiler found that it could exploit, in sentences that `check` shows.
        parameters: The overrides with which the model was loaded, as plain data.
        is_all_reachable: True if the states were found by a search from `initial`, which spares
            `unreachable_states` another one.
        has_relative_tolerance: Whether a solver's tolerance is relative to the value at the start
            however small that is, as it is for a PRISM property.
        limits: The limits under which the model was made. They also apply to `transitions`.
        timing: For a model in continuous time, how long its transitions take and what accrues
            meanwhile. It is None for a model in discrete time.
        rounding: For a model that a solver has derived from another, the errors of doing so. Every
            bound includes them.
        share: None for a whole model. In one rank's part of a `DistributedMDP`, it says which
            states these are. The last factor then has a column for each of its ghosts too.
        spec_content: For the rule form, the spec and its tables as plain data, by which a
            checkpoint knows the model however it is divided. A changed copy does not have it.
    """

    states: States
    actions: tuple[Name, ...]
    state_offsets: Array
    pair_actions: Array
    factors: tuple[Factor, ...]
    rewards: Array
    measures: Mapping[str, Array]
    question: Question
    criterion: Criterion
    terminal_values: Array
    horizon_values: Array
    objective: Objective
    initial: Array | None
    make_outcomes: Callable[[], tuple[Outcomes, ...]] | None
    has_actions: bool
    name: str | None
    description: str | None
    policies: Mapping[str, Callable[[MDP], Any]]
    features: Mapping[str, Callable[[MDP], tuple[Matrix, Sequence[str]]]]
    vocabulary: object | None
    remarks: tuple[str, ...]
    structure: tuple[str, ...]
    parameters: Mapping[str, Any]
    is_all_reachable: bool
    has_relative_tolerance: bool
    limits: Limits
    timing: Timing | None
    rounding: Rounding = EXACT
    share: Share | None = None
    spec_content: object | None = field(default=None, init=False)

    @property
    def comm(self) -> Communicator:
        """The ranks among which the model is divided. A whole model has just its own process."""
        return ALONE if self.share is None else self.share.comm

    @property
    def state_indices(self) -> range:
        """The indices that these states have in the whole model."""
        first = 0 if self.share is None else self.share.first
        return range(first, first + self.n_states)

    @property
    def n_all_states(self) -> int:
        """The number of states on all the ranks together."""
        return self.n_states if self.share is None else int(self.share.sizes.sum())

    @property
    def n_states(self) -> int:
        """The number of states, terminal ones included."""
        return len(self.states)

    @property
    def n_pairs(self) -> int:
        """The number of legal state-action pairs, which is the number of rows."""
        return len(self.pair_actions)

    @property
    def discount(self) -> float:
        """The discount factor, which is 1 if the criterion does not discount."""
        return self.criterion.discount

    @property
    def horizon(self) -> int | None:
        """The number of decisions, or None if there is no fixed end."""
        return self.criterion.horizon

    @property
    def is_average(self) -> bool:
        """Whether the criterion is the long-run average reward."""
        return isinstance(self.criterion, Average)

    @property
    def depends_on_time(self) -> bool:
        """Whether the steps or the rows of the spec use `time`."""
        return False

    def at_time(self, time: int) -> MDP:
        """Give the model of one time, which is this one unless it `depends_on_time`.

        Args:
            time: The number of decisions already made.

        Returns:
            An ordinary model with the same states, actions and criterion. It has the pairs that
            are available at that time, with their transitions and rewards then.

        Raises:
            SpecError: If there is no decision at that time.
        """
        self.check_time(time)
        return self

    def check_time(self, time: int) -> None:
        """Raise `SpecError` if there is no decision at this `time`."""
        horizon = self.horizon
        is_time = isinstance(time, int | np.integer) and time >= 0
        if not is_time or (horizon is not None and time >= horizon):
            times = "from 0" if horizon is None else f"from 0 to {horizon - 1}"
            raise input_error(
                f"there is no decision at time {time}", remedy=f"Times are whole numbers {times}."
            )

    def check_criterion(self) -> None:
        """Raise `SpecError` if the model came without a criterion."""
        if isinstance(self.criterion, Unspecified):
            raise self.criterion.error()

    @property
    def sign(self) -> float:
        """The factor that turns a reward into the user's terms and back: -1 for costs, else 1."""
        return -1.0 if self.objective == "cost" else 1.0

    @cached_property
    def transitions(self) -> Matrix:
        """A read-only sparse matrix with a row for each pair and a column for each next state.

        If there are several `factors`, the first use multiplies them out. That raises `LimitError`
        if the product is too large.
        """
        return freeze_matrix(product(self.factors, self.limits))

    @cached_property
    def outcomes(self) -> tuple[Outcomes, ...]:
        """The draws that make up a transition, with each outcome's own reward.

        With `timing`, the first draw leads to a sojourn, and the others come when that ends.
        """
        if self.make_outcomes is not None:
            # Adding 0.0 turns the -0.0 of a negated cost into 0.0.
            return tuple(
                replace(draw, rewards=self.sign * draw.rewards + 0.0)
                for draw in self.make_outcomes()
            )
        if self.timing is not None:
            return self._draws_around_sojourn(self.timing)
        # The reward depends only on the pair, so the first draw pays all of it.
        first = Outcomes.of(self.factors[0], self.rewards, self.measures)
        return first, *map(Outcomes.of_entries, self.factors[1:])

    def _draws_around_sojourn(self, timing: Timing) -> tuple[Outcomes, Outcomes]:
        entering = timing.entering
        if entering is None:
            offsets = np.arange(self.n_pairs + 1)
            entering = csr(np.ones(self.n_pairs), offsets[:-1], offsets, self.n_pairs)
        first = Outcomes.of(entering, self.rewards, self.measures)
        if not isinstance(timing, Events):
            return first, Outcomes.of_entries(timing.leaving)
        measures = {name: accrual.at_end for name, accrual in timing.measures.items()}
        return first, Outcomes.of(timing.leaving, timing.reward.at_end, measures)

    @cached_property
    def pair_states(self) -> Array:
        """For each row, the index of its state."""
        return freeze(owners_of(self.state_offsets))

    @cached_property
    def terminal(self) -> Array:
        """Whether each state is terminal: it has no actions, and the process stops there."""
        return freeze(np.equal(self.state_offsets[1:], self.state_offsets[:-1]))

    @cached_property
    def start(self) -> Array:
        """The distribution of the first state.

        It is `initial`, or without that, uniform over the states that are not terminal. If all
        are terminal, it is uniform over all.
        """
        if self.initial is not None:
            return self.initial
        may_start = self.terminal if self.comm.all(self.terminal.all()) else ~self.terminal
        return freeze(may_start / self.comm.count(may_start))

    def unreachable_states(self) -> Array:
        """The indices of the states that no policy can reach from `initial`, if that is given."""
        if self.initial is None or self.is_all_reachable:
            return np.zeros(0, np.int64)
        reached = reached_through(
            self.state_offsets,
            self.factors,
            onward=np.arange(self.n_states),
            sources=np.flatnonzero(self.initial),
        )
        return np.flatnonzero(~reached & (self.initial == 0))

    def trapped_states(self) -> Array:
        """The indices of the states from which no policy can reach a terminal one."""
        can_stop = leading_through(self.state_offsets, self.factors, np.flatnonzero(self.terminal))
        return np.flatnonzero(~can_stop)

    @cached_property
    def warnings(self) -> list[str]:
        """What looks unintended, such as an unused parameter or a state that cannot be reached."""
        findings = {"unreachable from the start": self.unreachable_states()}
        # A PRISM property asks whether its target is reached, so missing it is no slip.
        if self.terminal.any() and not self.has_relative_tolerance:
            findings["can never stop"] = self.trapped_states()
        warnings = list(self.remarks)
        for finding, states in findings.items():
            if len(states):
                examples = self.states.examples(states)
                warnings.append(f"{counted(len(states), 'state')} {finding}: {examples}")
        return warnings

    def flat_table(self, most: int | None = None) -> Batch:
        """A row for each of the first `most` pairs, or for all, with its mean reward or cost."""
        spelling = Spelling(self.states, self.actions, "python")
        payoffs = self.sign * self.rewards[:most] + 0.0
        columns = spelling.flat_state_columns(self.pair_states[:most].astype(np.int64))
        columns["action"] = spelling.action_column(self.pair_actions[:most])
        columns[f"mean_{self.objective}"] = Numbers(payoffs, is_for_python=True)
        return Batch(columns, len(payoffs))

    def pairs_of(self, states: Array, actions: Array) -> Array:
        """Find the rows of some state-action pairs.

        Args:
            states: Indices into `self.states`.
            actions: For each of those, an index into `self.actions`.

        Returns:
            The row of each pair, or -1 where the state lacks the action.
        """
        return find_pairs(self.state_offsets, self.pair_actions, states, actions)

    def successors(self, states: Array) -> Array:
        """Find where one step can lead, under any action.

        Args:
            states: The indices of the states to start from.

        Returns:
            The sorted indices of the possible next states.
        """
        rows = _items_of_rows(self.state_offsets, states)
        for factor in self.factors:
            if isinstance(factor, BlockMatrix):
                is_source = np.zeros(factor.shape[0], bool)
                is_source[rows] = True
                rows = np.flatnonzero(columns_reached([factor], is_source))
            else:
                rows, _ = distinct(factor.indices[_items_of_rows(factor.indptr, rows)])
        if self.share is None:
            return rows
        return np.flatnonzero(self.share.collected(np.bincount(rows, None, self.share.n_columns)))

    def actions_of(self, state: int) -> list[Name]:
        """Find what can be done in a state.

        Args:
            state: The state's index, which `self.states.index` gives.

        Returns:
            The names of its actions, in the order of its rows. A terminal state has none.
        """
        rows = slice(self.state_offsets[state], self.state_offsets[state + 1])
        return [self.actions[action] for action in self.pair_actions[rows].tolist()]

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        sizes = f"{counted(self.n_states, 'state')}, {counted(self.n_pairs, 'state-action pair')}"
        return f"<MDP{name}: {sizes}, {self.criterion}, {self.objective}>"


def _items_of_rows(offsets: Array, rows: Array) -> Array:
    """The positions of all items in these rows of a ragged array."""
    return ranges(offsets[rows], offsets[rows + 1] - offsets[rows])
