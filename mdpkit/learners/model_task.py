"""Learning in a model, whose exact answer is known and is used to score the learner."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array, Matrix, first_in_rows, offsets_of, reduce_rows
from mdpkit.base.errors import SpecError, input_error
from mdpkit.learners.features.of_model import features_of
from mdpkit.learners.linear import LinearFeatures, sparse_rows
from mdpkit.learners.off_policy import importance_ratios
from mdpkit.learners.policy_values import values_from_start
from mdpkit.learners.references import References, Target, references_for
from mdpkit.learners.task import DEFAULT_MAX_STEPS, TaskInfo
from mdpkit.model.criterion import TimeHorizon
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy, ranks_of
from mdpkit.model.time_varying import TimeVaryingMDP, action_sets, rows_at, spread
from mdpkit.simulation.behaviour import FixedPolicy, fixed_policy
from mdpkit.simulation.simulator import layout_of, slots_at
from mdpkit.simulation.timed_simulator import (
    AnySimulator,
    check_steps_are_finite,
    fresh,
    simulator_for,
)
from mdpkit.solvers.solution import ConvergenceError, Solution
from mdpkit.solvers.solve import as_policy, evaluate, solve

# The default lengths of episode for a process that never stops.
_FEWEST_STEPS_DISCOUNTED = 100
_STEPS_UNDISCOUNTED = 1000


class ModelTask:
    """The `LearningTask` of a model."""

    is_compiled = True

    def __init__(self, mdp: MDP) -> None:
        mdp.check_criterion()
        if isinstance(mdp.criterion, TimeHorizon):
            raise input_error(
                "learners do not apply to a horizon in continuous time, "
                "since a table has no entry for each time",
                remedy="Use a discount or the average, or `simulate`.",
            )
        check_steps_are_finite(mdp, "learning")
        self.mdp: MDP = mdp
        self._scored = _as_learned(mdp)
        self.states: Sequence[Any] = mdp.states
        self._layout = layout_of(mdp)
        self._simulator = simulator_for(mdp)
        self._followed: Policy | None = None
        self._behaviour: Policy | None = None
        self._feature_matrix: Matrix | None = None

    @cached_property
    def exact(self) -> Solution | None:
        """The optimum, or the followed policy's values, or None if they cannot be found."""
        mdp = self._scored
        try:
            return solve(mdp) if self._followed is None else evaluate(mdp, self._followed)
        except (SpecError, ConvergenceError):
            return None

    def info(self, episodes: int, max_steps: int | None) -> TaskInfo:
        """Return what a learner is told, having checked that its table is within the limits."""
        mdp = self.mdp
        n_times = mdp.horizon or 1
        table_size = n_times * mdp.n_pairs
        if table_size > mdp.limits.max_transitions:
            finding = f"the table by time needs {table_size:,} values"
            raise mdp.limits.exceeded("max_transitions", finding)
        if max_steps is None:
            max_steps = _default_max_steps(mdp)
        if mdp.horizon:
            max_steps = min(max_steps, mdp.horizon)
        return TaskInfo(
            layout=self._layout,
            n_times=n_times,
            max_actions=int(np.diff(mdp.state_offsets).max()),
            max_outcomes=n_times * _most_transitions(mdp),
            discount=float(mdp.discount),
            in_continuous_time=mdp.timing is not None,
            is_average=mdp.is_average,
            sign=mdp.sign,
            episodes=episodes,
            max_steps=max_steps,
        )

    def features(self, given: Any, for_control: bool) -> LinearFeatures:
        """Return the features, with weights of their own for each time and for each action."""
        mdp, n_times = self.mdp, self.mdp.horizon or 1
        named = features_of(mdp, given)
        self._feature_matrix = matrix = named.matrix
        n_actions = len(mdp.actions)
        n_weights = n_times * (n_actions if for_control else 1) * matrix.shape[1]
        if n_weights > mdp.limits.max_transitions:
            raise mdp.limits.exceeded("max_transitions", f"the features need {n_weights:,} weights")
        times, states = np.divmod(np.arange(n_times * mdp.n_states), mdp.n_states)
        of_states, of_pairs = sparse_rows(matrix, states, times, n_times), None
        if for_control:
            times, rows = _rows_in_layout(mdp)
            copies = times * n_actions + mdp.pair_actions[rows]
            of_pairs = sparse_rows(matrix, mdp.pair_states[rows], copies, n_times * n_actions)
        return LinearFeatures(
            description=named.description,
            names=named.names,
            examples=matrix[np.flatnonzero(~mdp.terminal)],
            has_every_state=True,
            of_states=of_states,
            of_pairs=of_pairs,
            actions=mdp.actions,
        )

    def references(self, target: Target, max_steps: int) -> References:
        """Return what prediction with the features could achieve, where that can be known."""
        if self._feature_matrix is None or self._followed is None or self.exact is None:
            return References()
        behaviour = self._behaviour or self._followed
        return references_for(self.exact, behaviour, self._feature_matrix, target, max_steps)

    def follow(self, policy: Any) -> FixedPolicy:
        """Fix the policy to predict for, which is given in any form that `evaluate` takes."""
        self._followed = as_policy(self.mdp, policy)
        return fixed_policy(self._layout, self._followed)

    def behave(self, behaviour: Any) -> tuple[FixedPolicy, Array]:
        """Return the behaviour, which must cover the followed policy, and the ratios."""
        self._behaviour = as_policy(self.mdp, behaviour)
        ratios = importance_ratios(self.followed_policy(), self._behaviour)
        return fixed_policy(self._layout, self._behaviour), ratios

    def environment(self, rng: np.random.Generator) -> AnySimulator:
        """Return the simulator, whose arrays all runs share."""
        return fresh(self._simulator)

    def pair_actions(self) -> Sequence[Any]:
        """Return the name of each pair's action."""
        actions = self.mdp.actions
        return [actions[action] for action in self.mdp.pair_actions.tolist()]

    def state_values(self, estimates: Array, is_by_pair: bool, times: Array | None = None) -> Array:
        """Return each state's estimate, or its final value where the process has stopped.

        Given several tables, one in each row, it returns a row for each.
        """
        mdp = self.mdp
        values = estimates_at(mdp, estimates, is_by_pair, times)
        if is_by_pair:
            shape = values.shape[:-1]
            offsets = _repeated(mdp.state_offsets, math.prod(shape))
            values = reduce_rows(np.fmax, values.ravel(), offsets, 0.0).reshape(*shape, -1)
        has_stopped = mdp.terminal if times is None else mdp.terminal | (times == mdp.horizon)
        final_values = mdp.horizon_values if mdp.horizon else mdp.terminal_values
        return np.where(has_stopped, final_values, values)

    def greedy_policy(self, preferences: Array, weights: Array) -> Policy:
        """Return the greedy policy, which under a horizon has an action for each time."""
        return Policy(self.mdp, self.greedy_ranks(preferences[np.newaxis])[0])

    def greedy_ranks(self, preferences: Array) -> Array:
        """Return the `ranks` of the greedy policy for each row of preferences."""
        n_tables, n_times = len(preferences), self.mdp.horizon or 1
        offsets = _repeated(self.mdp.state_offsets, n_tables * n_times)
        by_row = _by_model_row(self.mdp, preferences, -np.inf).ravel()
        best = reduce_rows(np.maximum, by_row, offsets, 0)
        pairs = first_in_rows(by_row >= np.repeat(best, np.diff(offsets)), offsets)
        return ranks_of(pairs, offsets).reshape(n_tables, n_times, -1)

    def followed_policy(self) -> Policy:
        """Return the policy that was given to `follow`."""
        assert self._followed is not None
        return self._followed

    def followed_value(self) -> float:
        """Return the exact value from the start of the policy that was given to `follow`."""
        value = None if self.exact is None else self.exact.mean_over(self.mdp.start)
        return math.nan if value is None else value

    def policy_values(self, policies: Sequence[Array]) -> Iterator[float]:
        """Yield the exact value from the start of each policy, which is given by its `ranks`."""
        return values_from_start(self._scored, policies)


def _repeated(state_offsets: Array, count: int) -> Array:
    """Return the offsets of the states in this many tables of pairs, one after another."""
    return offsets_of(np.tile(np.diff(state_offsets), count))


def _as_learned(mdp: MDP) -> MDP:
    """Return the model without its constraints and its logit shocks, which no learner sees."""
    if not mdp.question.constraints and mdp.question.logit is None:
        return mdp
    plain = copy(mdp)  # `replace` cannot copy a model that depends on time.
    vars(plain)["question"] = replace(mdp.question, constraints=(), logit=None)
    return plain


def estimates_at(mdp: MDP, estimates: Array, is_by_pair: bool, times: Array | None) -> Array:
    """Pick one estimate for each state, or each pair, from a table that has one for every time.

    It is the one at the state's time in `times`, or else at time 0. A pair that is not available
    then has NaN. Given several tables, one in each row, it returns a row for each.
    """
    if is_by_pair:
        estimates = _by_model_row(mdp, estimates, np.nan)
    n_times = mdp.horizon or 1
    by_time = estimates.reshape(*estimates.shape[:-1], n_times, estimates.shape[-1] // n_times)
    if times is None:
        return by_time[..., 0, :]
    item_times = times[mdp.pair_states] if is_by_pair else times
    rows = np.minimum(item_times, n_times - 1)  # The horizon itself has no row.
    return by_time[..., rows, np.arange(len(rows))]


def _by_model_row(mdp: MDP, table: Array, missing: float) -> Array:
    """Put a table of every time's pairs, which is in the order of the layout, in the model's."""
    if action_sets(mdp) is None:
        return table
    slots = np.concatenate(
        [
            spread(mdp, time, time * mdp.n_pairs + slots_at(mdp, time), -1)
            for time in range(mdp.horizon or 1)
        ]
    )
    return np.where(slots < 0, missing, table[..., slots])


def _rows_in_layout(mdp: MDP) -> tuple[Array, Array]:
    """Return the time and the model's row of each pair in the layout. Spare room has any row."""
    times, rows = np.divmod(np.arange((mdp.horizon or 1) * mdp.n_pairs), max(1, mdp.n_pairs))
    if action_sets(mdp) is not None:
        for time in range(mdp.horizon or 1):
            rows[time * mdp.n_pairs + slots_at(mdp, time)] = rows_at(mdp, time)
    return times, rows


def _most_transitions(mdp: MDP) -> int:
    """Return a bound on the number of transitions at any one time."""
    if isinstance(mdp, TimeVaryingMDP):
        n_factors, n_entries = mdp.periods.most_factors, mdp.periods.most_transitions
    else:
        n_factors, n_entries = len(mdp.factors), mdp.factors[0].nnz
    n_endless = 0 if mdp.timing is None else mdp.n_pairs  # Such a step has no entry.
    return n_endless + (mdp.n_pairs * mdp.n_states if n_factors > 1 else n_entries)


def _default_max_steps(mdp: MDP) -> int:
    if mdp.horizon:
        return mdp.horizon
    if mdp.terminal.any():
        return DEFAULT_MAX_STEPS
    if mdp.discount == 1:
        return _STEPS_UNDISCOUNTED
    # A process that never stops is restarted once the discount has made its start matter little.
    steps = 2 / (1 - mdp.discount) / _typical_duration(mdp)
    return max(_FEWEST_STEPS_DISCOUNTED, math.ceil(min(steps, DEFAULT_MAX_STEPS)))


def _typical_duration(mdp: MDP) -> float:
    """Return the median of the sojourns' mean lengths, among those that take a time and end."""
    lengths = np.zeros(0) if mdp.timing is None else mdp.timing.mean_lengths
    lengths = lengths[(lengths > 0) & np.isfinite(lengths)]
    return float(np.median(lengths)) if len(lengths) else 1.0
