"""One pass over a set of states, which finds their transitions as sparse matrices.

The work goes level by level. Level 0 applies the actions to the given states, and has a row for
each state-action pair. Level k applies the k-th step of `[[then]]` to the distinct states that
level k - 1 leads to. So a step is evaluated once for each state that it meets, however many pairs
lead there. A level is one matrix, unless `structure` cuts its steps into stages.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mdpkit.base.arrays import Array, GrowingArray, max_abs, offsets_of, positions_in
from mdpkit.base.blocks import Factor, renumbered
from mdpkit.base.communicator import ALONE, Communicator
from mdpkit.base.errors import ROOT, KeyLocation
from mdpkit.base.limits import Limits
from mdpkit.base.tuning import DEFAULT_TUNING, Tuning
from mdpkit.expressions.evaluate import rows_where
from mdpkit.expressions.frame import Frame, RowError
from mdpkit.expressions.values import numbers
from mdpkit.model.factors import simplified
from mdpkit.model.outcomes import Outcomes
from mdpkit.statespace.rules.branches import Destination
from mdpkit.statespace.rules.choices import ActionTable, available_pairs, guarded
from mdpkit.statespace.rules.chunks import Budget, Chunker
from mdpkit.statespace.rules.csr_rows import Rows, StepMatrix, gather_rows, mean_payoffs
from mdpkit.statespace.rules.expansion import Expansion, Waiting
from mdpkit.statespace.rules.failures import (
    Failure,
    Witnesses,
    first_row_leading_to,
    rows_despite_failures,
    without_failures,
)
from mdpkit.statespace.rules.ir import OBJECTIVE, Program, Step
from mdpkit.statespace.rules.step import Steppers, Truncation
from mdpkit.statespace.rules.structure.choosing import Planner
from mdpkit.statespace.rules.structure.lanes import Lanes
from mdpkit.statespace.rules.structure.plan import Plan
from mdpkit.statespace.rules.structure.stages import StagedStep
from mdpkit.statespace.variables import KEY_COLUMN

T = TypeVar("T")


class Equipment:
    """What the passes over one program share, with `truncate` applied to its unbounded draws.

    `comm` has the ranks that compile the model together. A pass is always one rank's own work.
    """

    def __init__(
        self,
        program: Program,
        truncate: Truncation,
        tuning: Tuning = DEFAULT_TUNING,
        comm: Communicator = ALONE,
    ) -> None:
        self.comm = comm
        self.program = program
        self.truncate = truncate
        self.tuning = tuning
        self.rows_at_once = tuning.rows_at_once
        self.chunkers = [Chunker(self.rows_at_once) for _ in range(program.n_levels)]
        self.planner = Planner(tuning)


class Transitions(NamedTuple):
    """The fields of an `Expansion` that say where the pairs lead, and what they pay."""

    factors: list[Factor]
    targets: Array
    payoffs: Array
    measures: dict[str, Array]
    waiting: Waiting | None = None


def as_outcomes(step: StepMatrix[Any]) -> Outcomes:
    """Return the entries of a step whose outcomes were kept apart."""
    measures = dict(step.by_outcome)
    outcomes = Outcomes.of_entries(step.matrix, measures.pop(OBJECTIVE, None))
    return replace(outcomes, measures=measures)


class PairIndex(NamedTuple):
    """The fields of an `Expansion` that say which pairs there are."""

    state_offsets: Array
    actions: list[str]
    pair_actions: Array


class _Pairs(NamedTuple):
    """Some state-action pairs: the state of each, its id in the `ActionTable`, and its row."""

    states: Array
    action_ids: Array
    rows: Rows


class Pass:
    """The work of one expansion. A state is given by its position among those of its level."""

    def __init__(
        self,
        equipment: Equipment,
        keys: Array,
        limits: Limits,
        *,
        outside: Array | None = None,
        keeps_outcomes: bool = False,
    ) -> None:
        self.equipment = equipment
        self.program = equipment.program
        self.variables = self.program.variables
        self.budget = Budget(limits, equipment.rows_at_once)
        self.outside = outside
        self.level_keys = [keys]
        self.levels: list[list[StepMatrix[Any]]] = []
        self.steppers = Steppers(self.budget, equipment.truncate, keeps_outcomes)
        self.is_terminal = np.zeros(len(keys), bool)
        self.action_table = ActionTable(self.program.actions, limits)
        self.pair_counts = GrowingArray(np.int32)
        self.action_ids = GrowingArray(np.int32)
        self.applied_steps: set[Step] = set()
        self.failures: dict[KeyLocation, Failure] = {}
        self.structure: list[str] = []
        self.steps: Sequence[Step] = ()  # Those of the level that is being expanded.

    def run(self) -> None:
        """Expand every level."""
        self._add_level(self.program.actions, self._rows_of_actions)
        self._add_later_levels()

    def _add_later_levels(self) -> None:
        for step in self.program.then:
            self._add_level([step], partial(self._in_chunks, self._apply_later_step))

    # What the levels have found

    @cached_property
    def pairs(self) -> PairIndex:
        """The pairs, once the first level is done."""
        state_offsets = offsets_of(self.pair_counts.finished())
        return PairIndex(state_offsets, *self.action_table.sorted(self.action_ids.finished()))

    def _matrices(self) -> list[StepMatrix[Any]]:
        return [step for level in self.levels for step in level]

    def _transitions(self) -> Transitions:
        steps = self._matrices()
        payoffs = mean_payoffs(steps, OBJECTIVE)
        measures = {name: mean_payoffs(steps, name) for name in self.program.question.measures}
        factors = [step.matrix for step in steps]
        if len(factors) > len(self.levels):
            factors = simplified(factors)
        return Transitions(factors, self.level_keys[-1], payoffs, measures)

    def outcomes(self) -> tuple[Outcomes, ...]:
        """Return each step's outcomes, if they were kept and all the states were expanded."""
        keys = self.level_keys[0]
        *earlier, last = self._matrices()
        to_states = renumbered(last.matrix, positions_in(keys, last.targets), len(keys))
        return tuple(map(as_outcomes, [*earlier, replace(last, matrix=to_states)]))

    def expansion(self) -> Expansion:
        """Return all that is known of the states."""
        state_offsets, actions, pair_actions = self.pairs
        factors = [[step.matrix for step in level] for level in self.levels]
        witnesses = Witnesses(
            self.program, self.level_keys, factors, state_offsets, pair_actions, actions
        )
        problems = [witnesses.explain(failure) for failure in self.failures.values()]
        found = self._transitions()
        skipped = [step for step in self.program.then if step not in self.applied_steps]
        return Expansion(
            keys=self.level_keys[0],
            is_terminal=self.is_terminal,
            state_offsets=state_offsets,
            pair_actions=pair_actions,
            actions=actions,
            action_keys=self.action_table.keys,
            unused_actions=self.action_table.never_available(),
            unused_steps=[step.name for step in skipped if step.guards],
            applied_sites={step.site for step in self.applied_steps},
            factors=found.factors,
            targets=found.targets,
            payoffs=found.payoffs,
            measures=found.measures,
            waiting=found.waiting,
            problems=problems,
            n_outcomes=self.budget.spent,
            largest_payoff=max(self.steppers.largest_payoff, max_abs(found.payoffs)),
            structure=self.structure,
        )

    # One level

    def _add_level(
        self, steps: Sequence[Step], chunks: Callable[[], Iterable[tuple[Rows, float]]]
    ) -> None:
        """Expand a level. The states that it leads to are those of the next."""
        level = len(self.levels)
        keys = self.level_keys[level]
        self.steps = steps
        # Between steps, the variables may take any values in their domains.
        is_confined = self.outside is not None and level == self.program.n_levels - 1
        outside = self.outside if is_confined else None
        self.plain = self.steppers(Destination(self.variables, outside))
        staged = {
            step: StagedStep(
                plan, self.variables, len(steps) + 1, self.steppers, self.equipment.tuning
            )
            for step in steps
            if (plan := self._plan_for(step, keys))
        }
        has_plain_rows = len(staged) < len(steps) or bool(level and steps and steps[0].guards)
        self.lanes = Lanes(staged, self.variables, has_plain_rows=has_plain_rows)
        self.first_steppers = {step: self.steppers(each.exit) for step, each in staged.items()}

        is_all = self.program.n_levels == 1 and not staged
        first = gather_rows(
            chunks(),
            self.lanes.key_type,
            keeps_magnitudes=has_plain_rows and not is_all,
        )
        matrices, failures, findings = self.lanes.finish(first)
        self.levels.append(matrices)
        self.level_keys.append(matrices[-1].targets)
        self.structure += findings
        for depth, row, step, error in failures:
            self._note_staged(depth, step, row, error)
        if is_confined and staged and ROOT / "where" not in self.failures:
            note = partial(self._note_staged, len(matrices), None)
            everywhere = np.arange(len(self.level_keys[-1]))
            without_failures(self._check_targets, note, self.budget, everywhere)

    def _plan_for(self, step: Step, keys: Array) -> Plan | None:
        return self.equipment.planner.plan_for(step, len(self.steps), keys, self.plain)

    def _in_chunks(self, work: Callable[[Array], T]) -> Iterator[tuple[T, float]]:
        level = len(self.levels)
        return self.equipment.chunkers[level].map(work, len(self.level_keys[level]), self.budget)

    def _frame(self, states: Array) -> Frame:
        return self.variables.frame(self.level_keys[len(self.levels)][states])

    def _apply(self, step: Step, frame: Frame) -> Rows:
        """Apply a step, or if it has stages, the first of those."""
        staged = self.lanes.staged.get(step)
        if staged is None:
            return self.lanes.marked(self.plain.apply(step, frame), step)
        return self.lanes.marked(self.first_steppers[step].apply(staged.first, frame), step)

    # Failures

    def _note(self, step: Step | None, state: int, error: RowError) -> None:
        failure = Failure(len(self.levels), state, step, error)
        self.failures.setdefault(error.problems[0].site, failure)

    def _note_staged(self, depth: int, step: Step | None, row: int, error: RowError) -> None:
        """Note a failure in a row that the first `depth` matrices of the last level lead to."""
        level = len(self.levels) - 1
        if error.problems[0].site not in self.failures:
            origin = first_row_leading_to([each.matrix for each in self.levels[-1][:depth]], row)
            self.failures[error.problems[0].site] = Failure(level, origin, step, error, level == 0)

    def _check_targets(self, states: Array) -> None:
        frame = self._frame(states)
        self.plain.destination.check(frame, numbers(frame[KEY_COLUMN]))

    # The actions

    def _rows_of_actions(self) -> Iterator[tuple[Rows, float]]:
        for (counts, ids, rows), share in self._in_chunks(self._apply_actions):
            self.pair_counts.add(counts, share)
            self.action_ids.add(ids, share)
            yield rows, share

    def _mark_terminal(self, states: Array) -> Array:
        """Note which states are terminal, and return the others. One that fails counts as such."""
        condition = self.program.terminal
        if condition is None:
            return states
        tested, terminal = without_failures(
            lambda rows: rows_where(condition, self._frame(rows)),
            partial(self._note, None),
            self.budget,
            states,
        )
        nonterminal = tested if terminal is None else np.delete(tested, terminal)
        self.is_terminal[states] = True
        self.is_terminal[nonterminal] = False
        return nonterminal

    def _apply_actions(self, states: Array) -> tuple[Array, Array, Rows]:
        """Return each state's number of pairs, and each pair's action id and row."""
        nonterminal = self._mark_terminal(states)
        pieces: list[_Pairs] = []
        for position, step in enumerate(self.program.actions):
            work, note = partial(self._apply_action, position), partial(self._note, step)
            succeeded, found = without_failures(work, note, self.budget, nonterminal)
            pieces += [pairs._replace(states=succeeded.take(pairs.states)) for pairs in found or []]
        if not pieces:
            no_rows = Rows.without_entries(0, self.lanes.key_type)
            pieces = [_Pairs(states[:0], np.zeros(0, np.int32), no_rows)]
        pair_states = np.concatenate([pairs.states for pairs in pieces])
        action_ids = np.concatenate([pairs.action_ids for pairs in pieces])
        rows = Rows.joined([pairs.rows for pairs in pieces])
        if len(self.program.actions) > 1:
            by_state = np.argsort(pair_states, kind="stable")
            action_ids = action_ids[by_state]
            rows = rows.take(by_state)
        first = states[0]
        counts = np.bincount(pair_states - first, minlength=states[-1] - first + 1)
        return counts, action_ids, rows

    def _apply_action(self, position: int, states: Array) -> list[_Pairs]:
        """Return the pairs of one of the spec's actions. Their states are positions in `states`."""
        step = self.program.actions[position]
        self.budget.turn_to(step)
        pieces = []
        for pairs in available_pairs(step, self._frame(states), self.budget):
            action_ids = self.action_table.ids_of(position, pairs)
            pair_states = pairs.root_rows(np.arange(pairs.size))
            pieces.append(_Pairs(pair_states, action_ids, self._apply(step, pairs)))
        return pieces

    # The later steps

    def _apply_later_step(self, states: Array) -> Rows:
        """Return a row for each state. That of a state in which the step fails leads nowhere."""
        [step] = self.steps
        self.budget.turn_to(step)
        work, note = partial(self._apply_where_guarded, step), partial(self._note, step)
        return rows_despite_failures(work, note, self.budget, self.lanes.key_type, states)

    def _apply_where_guarded(self, step: Step, positions: Array) -> Rows:
        """Apply a later step in the states where its `when` holds. The others stay as they are."""
        states = self._frame(positions)
        active = guarded(step.guards, states)
        if active.size:
            self.applied_steps.add(step)
        if active.size == states.size:
            return self._apply(step, states)
        applied = active.root_rows(np.arange(active.size))
        skipped = np.delete(np.arange(states.size), applied)
        skipped_keys = numbers(states[KEY_COLUMN])[skipped]
        self.plain.destination.check(states.select(skipped), skipped_keys)
        staying = self.lanes.marked(Rows.self_loops(skipped_keys), None)
        if not active.size:
            return staying
        joined = Rows.joined([self._apply(step, active), staying])
        return joined.take(np.argsort(np.append(applied, skipped), kind="stable"))
