"""A short run of a tabular learner, with what each step changed, so that it can be shown again.

It runs as plain Python, and draws the same random numbers as the first run of `learn`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.learners.learn import checked_parts
from mdpkit.learners.learner import Rule, preferences_of
from mdpkit.learners.model_task import ModelTask
from mdpkit.learners.recording import live_traces
from mdpkit.learners.registry import LearnerName, learner_named
from mdpkit.learners.rules.eligibility_traces import TDLambda
from mdpkit.learners.task import TaskInfo
from mdpkit.model.mdp import MDP
from mdpkit.simulation.episodes import Transition, empty_log, run_episodes
from mdpkit.simulation.simulator import model_pairs

_FAINTEST_TRACE = 0.005


class Step(NamedTuple):
    """One step, in the user's terms. A *cell* is a state, or under a horizon a state at a time."""

    state: int
    action: int
    """An index into `mdp.actions`."""
    reward: float
    next_state: int
    td_error: float
    """The error that the traces share out, for TD(λ) and Sarsa(λ). Otherwise it is NaN."""
    changed: Array
    """The cells whose value or greedy action the step changed, as `time * n_states + state`."""
    values: Array
    """The new value of each of those."""
    actions: Array
    """The new greedy action of each of those, or -1 if none is preferred, as in prediction."""
    traced: Array
    """The cells with an eligibility trace that is not faint."""
    traces: Array
    """The largest trace of each of those, among its actions."""


@dataclass(frozen=True, eq=False)
class Replay:
    """The value and the greedy action of each cell before a run, and the steps of its episodes."""

    first_values: Array
    first_actions: Array
    steps: list[Step]
    lengths: Array
    """The number of steps of each episode."""
    returns: Array
    """The discounted return of each episode, in the user's terms."""
    max_steps: int


def replay(
    mdp: MDP,
    method: LearnerName,
    *,
    policy: Any,
    episodes: int,
    max_steps: int,
    seed: int,
    most_steps: int,
    most_numbers: int,
) -> Replay:
    """Run a learner as `learn` would with these arguments, and keep each of its steps.

    No episode is begun after `most_steps` steps in all, or `most_numbers` changes and traces.
    """
    learner, task = learner_named(method), ModelTask(mdp)
    info = task.info(episodes, max_steps)
    parts = checked_parts(task, learner, {"policy": policy}, info)
    rule = learner.build(parts)
    if hasattr(rule, "settle"):
        raise input_error(f"{method} does not change its values step by step, so none can be shown")
    watcher = _Watcher(rule, mdp, info, learner.is_prediction)
    first_values, first_actions = watcher.values.copy(), watcher.actions.copy()

    rng = np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])
    environment, log = task.environment(rng), empty_log(episodes)
    done = 0
    with np.errstate(all="ignore"):  # A learner that diverges is shown doing so.
        while done < episodes and len(watcher.steps) < most_steps and watcher.size < most_numbers:
            settings = info.discount, info.max_steps, rng, log
            run_episodes(environment, watcher, *settings, done, done + 1)
            done += 1
    returns = info.signed(log.returns[:done])
    return Replay(
        first_values, first_actions, watcher.steps, log.lengths[:done], returns, info.max_steps
    )


class _Watcher:
    """An `Agent` that passes each step on to a rule, and notes how the rule's tables changed."""

    def __init__(self, rule: Rule, mdp: MDP, info: TaskInfo, is_prediction: bool) -> None:
        self.behaviour = rule.behaviour
        self.needs_next_action = rule.needs_next_action
        self.steps: list[Step] = []
        self.size = 0
        self._rule, self._mdp, self._info = rule, mdp, info
        self._is_prediction = is_prediction
        self._estimates = rule.estimates.weights.copy()
        self._preferences = preferences_of(rule).weights.copy()

        # Each cell has a row of its pairs in the layout. The room that is left repeats the first.
        n_cells = info.n_times * mdp.n_states
        firsts, ends = np.array([info.layout.pairs_of(cell) for cell in range(n_cells)]).T
        pairs = firsts[:, np.newaxis] + np.arange(info.max_actions)
        is_pair = pairs < ends[:, np.newaxis]
        self._pairs = np.where(is_pair, pairs, firsts[:, np.newaxis])
        self._cell_of_pair = np.zeros(info.n_times * mdp.n_pairs, np.int64)
        self._cell_of_pair[pairs[is_pair]] = np.nonzero(is_pair)[0]
        self._action_of_pair = np.zeros_like(self._cell_of_pair)
        self._action_of_pair[pairs[is_pair]] = mdp.pair_actions[model_pairs(mdp, pairs[is_pair])]

        final_values = mdp.horizon_values if mdp.horizon else mdp.terminal_values
        self.values = info.signed(np.tile(final_values, info.n_times))
        self.actions = np.full(n_cells, -1)
        self._refresh(np.flatnonzero(ends > firsts))

    def begin(self, episode: int) -> None:
        """Begin the episode in the rule."""
        self._rule.begin(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Let the rule learn from the step, and keep a `Step`."""
        rule, info, n_states = self._rule, self._info, self._mdp.n_states
        td_error = rule.estimates.td_error(step) if isinstance(rule, TDLambda) else np.nan
        rule.update(step, rng)
        changed = self._refresh(self._touched_cells())
        items, amounts = live_traces(rule)
        traced, traces = self._traces_by_cell(items, amounts)
        self.size += len(changed) + len(items)
        self.steps.append(
            Step(
                state=int(step.state % n_states),
                action=int(self._action_of_pair[step.pair]),
                reward=float(info.signed(step.reward)),
                next_state=int(step.next_state % n_states),
                td_error=float(info.signed(td_error)),
                changed=changed,
                values=self.values[changed],
                actions=self.actions[changed],
                traced=traced,
                traces=traces,
            )
        )

    def _cells_of(self, items: Array) -> Array:
        return self._cell_of_pair[items] if self._rule.estimates.is_by_pair else items

    def _touched_cells(self) -> Array:
        """The cells in which an estimate or a preference has changed since the last call."""
        cells = self._cells_of(_catch_up(self._estimates, self._rule.estimates.weights))
        preferences = preferences_of(self._rule).weights
        if preferences is not self._rule.estimates.weights:
            cells = np.append(cells, self._cell_of_pair[_catch_up(self._preferences, preferences)])
        return np.unique(cells)

    def _refresh(self, cells: Array) -> Array:
        """Bring these cells' values and greedy actions up to date, and return those that differ."""
        estimates, pairs = self._rule.estimates, self._pairs[cells]
        table = estimates.weights
        values = table[pairs].max(axis=1) if estimates.is_by_pair else table[cells]
        values, actions = self._info.signed(values), self.actions[cells]
        if not self._is_prediction:
            preferences = preferences_of(self._rule).weights[pairs]
            best = pairs[np.arange(len(cells)), preferences.argmax(axis=1)]
            is_undecided = (preferences == preferences[:, :1]).all(axis=1)
            has_choice = np.ptp(pairs, axis=1) > 0
            actions = np.where(is_undecided & has_choice, -1, self._action_of_pair[best])
        differs = (values != self.values[cells]) | (actions != self.actions[cells])
        self.values[cells], self.actions[cells] = values, actions
        return np.asarray(cells[differs])

    def _traces_by_cell(self, items: Array, amounts: Array) -> tuple[Array, Array]:
        largest = np.zeros(len(self.values))
        np.maximum.at(largest, self._cells_of(items), amounts)
        traced = np.flatnonzero(largest >= _FAINTEST_TRACE)
        return traced, largest[traced]


def _catch_up(copy: Array, table: Array) -> Array:
    """Make the copy equal to the table, and return the items in which they differed."""
    items = np.flatnonzero(copy != table)
    copy[items] = table[items]
    return items
