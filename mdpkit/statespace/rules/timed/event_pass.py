"""A pass over a model with events, which has one more level, between the action and `[[then]]`.

That level has a row for each *sojourn*: a state that an action has left, with the action in force.
If that state is terminal, the process stops there at once, and no later step applies.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mdpkit.base.arrays import (
    Array,
    csr,
    distinct_rows,
    lengths_of,
    max_abs,
    offsets_of,
    owners_of,
    positions_in,
    sorted_set,
)
from mdpkit.expressions.evaluate import rows_where
from mdpkit.expressions.frame import Frame
from mdpkit.expressions.values import numbers
from mdpkit.model.factors import product
from mdpkit.model.joint_outcomes import joined
from mdpkit.model.outcomes import Outcomes
from mdpkit.model.timing import Accrual
from mdpkit.statespace.rules.branches import Destination
from mdpkit.statespace.rules.csr_rows import Rows, mean_payoffs
from mdpkit.statespace.rules.expansion import Waiting
from mdpkit.statespace.rules.failures import rows_despite_failures
from mdpkit.statespace.rules.ir import OBJECTIVE, Step
from mdpkit.statespace.rules.one_pass import Pass, Transitions, as_outcomes
from mdpkit.statespace.rules.structure.plan import Plan
from mdpkit.statespace.rules.timed.race import PER_TIME, RATE, race
from mdpkit.statespace.variables import KEY_COLUMN

_EVENTS = 1
"""The level of the events."""


class EventPass(Pass):
    """The work of one expansion, for a program that has `waits`."""

    _sojourn_actions: Array
    """The index of the action that is in force in each sojourn."""
    _event: Step | None = None
    """The event that is being applied, which gets the blame for a failure."""

    def run(self) -> None:
        self._add_level(self.program.actions, self._rows_of_actions)
        self._split_into_sojourns()
        events = [event.step for wait in self.program.waits for event in wait.events]
        self._add_level(events, partial(self._in_chunks, self._apply_events))
        self._add_later_levels()

    def _plan_for(self, step: Step, keys: Array) -> Plan | None:
        """Stages would merge rows that differ in the action or the event, which is still needed."""
        return super()._plan_for(step, keys) if len(self.levels) > _EVENTS else None

    def _split_into_sojourns(self) -> None:
        """Give the first level a column for each sojourn, in place of one for each state."""
        [first] = self.levels[0]
        offsets, columns = first.matrix.indptr, first.matrix.indices
        pairs, pair_actions = owners_of(offsets), self.pairs.pair_actions
        if np.array_equal(columns, columns[offsets[:-1]][pairs]):
            examples, sojourns = offsets[:-1], pairs  # Each pair has one of its own.
        else:
            # Time that is spent in no state goes to that of the decision, so those are kept apart.
            is_state = positions_in(self.level_keys[0], first.targets)[columns] >= 0
            deciding = np.where(is_state, -1, owners_of(self.pairs.state_offsets)[pairs])
            table = [pair_actions[pairs], columns, deciding]
            examples, sojourns = distinct_rows(table, len(columns))
        self._sojourn_actions = pair_actions[pairs[examples]]
        self.level_keys[_EVENTS] = first.targets[columns[examples]]
        matrix = csr(first.matrix.data, sojourns, offsets, len(examples))
        self.levels[0] = [replace(first, matrix=matrix)]

    # The level of the events

    def _apply_events(self, sojourns: Array) -> Rows:
        """Return a row for each of these sojourns, which are taken by the spec's actions."""
        positions = self.action_table.positions[self._sojourn_actions[sojourns]]
        groups = {k: np.flatnonzero(positions == k) for k in sorted_set(positions).tolist()}
        parts = [
            rows_despite_failures(
                partial(self._apply_wait, position),
                lambda row, error: self._note(self._event, row, error),
                self.budget,
                self.lanes.key_type,
                sojourns[own],
            )
            for position, own in groups.items()
        ]
        return _in_order(parts, list(groups.values()))

    def _apply_wait(self, position: int, sojourns: Array) -> Rows:
        self._event = None
        frame = self._sojourn_frame(position, sojourns)
        stopping = np.zeros(0, np.int64)
        if self.program.terminal is not None:
            stopping = rows_where(self.program.terminal, frame)
        if not len(stopping):
            return self._race(position, frame)
        if self.outside is not None:
            stopped = frame.select(stopping)
            Destination(self.variables, self.outside).check(stopped, numbers(stopped[KEY_COLUMN]))
        waiting = np.delete(np.arange(frame.size), stopping)
        at_once = Rows.without_entries(len(stopping), self.lanes.key_type)
        at_once = replace(at_once, means={RATE: np.full(len(stopping), np.inf)})
        if not len(waiting):
            return at_once
        return _in_order(
            [self._race(position, frame.select(waiting)), at_once], [waiting, stopping]
        )

    def _sojourn_frame(self, position: int, sojourns: Array) -> Frame:
        """Return the states of these sojourns, with the choices of their actions."""
        choices = self.action_table.choice_columns(position, self._sojourn_actions[sojourns])
        return self._frame(sojourns).child(None, choices)

    def _race(self, position: int, frame: Frame) -> Rows:
        def turn_to(event: Step) -> None:
            self._event = event
            self.budget.turn_to(event)

        rows, enabled = race(self.program.waits[position], frame, self.plain, turn_to)
        self.applied_steps.update(enabled)
        return rows

    # What the levels have found

    @cached_property
    def _rates(self) -> Array:
        return self._by_sojourn(RATE)

    def _by_sojourn(self, name: str) -> Array:
        [events] = self.levels[_EVENTS]
        return events.means.get(name, np.zeros(len(self._sojourn_actions)))

    def _transitions(self) -> Transitions:
        first, *later = self._matrices()
        matrix = product([step.matrix for step in later], self.budget.limits)
        stop_keys = self.level_keys[_EVENTS][np.isinf(self._rates)]
        targets = sorted_set(np.concatenate([self.level_keys[-1], stop_keys]))
        if len(stop_keys):
            matrix = self._with_stops(Outcomes.of_entries(matrix), targets).matrix(len(targets))
        accounts = [OBJECTIVE, *self.program.question.measures]
        at_decision = {name: mean_payoffs([first], name) for name in accounts}
        accruals = {
            name: Accrual(self._by_sojourn(PER_TIME + name), mean_payoffs(later, name))
            for name in accounts
        }
        self.plain.largest_payoff = max(
            self.plain.largest_payoff, *(max_abs(each.per_time) for each in accruals.values())
        )
        waiting = Waiting(self.level_keys[_EVENTS], self._rates, accruals)
        payoffs = at_decision.pop(OBJECTIVE)
        return Transitions([first.matrix, matrix], targets, payoffs, at_decision, waiting)

    def outcomes(self) -> tuple[Outcomes, ...]:
        if not np.isinf(self._rates).any():
            return super().outcomes()
        first, *later = map(as_outcomes, self._matrices())
        leaving = joined(later, np.arange(len(self._rates)), self.budget.limits)
        return first, self._with_stops(leaving, self.level_keys[0])

    def _with_stops(self, leaving: Outcomes, keys: Array) -> Outcomes:
        """Return the draw with these keys as its targets, and with the way out of each stop."""
        stops = np.isinf(self._rates)

        def with_stops(items: Array, of_stops: Array | float) -> Array:
            return np.insert(items, leaving.offsets[:-1][stops], of_stops)

        targets = positions_in(keys, self.level_keys[-1])[leaving.targets]
        return Outcomes(
            offsets_of(lengths_of(leaving.offsets) + stops),
            with_stops(targets, positions_in(keys, self.level_keys[_EVENTS][stops])),
            with_stops(leaving.probabilities, 1.0),
            with_stops(leaving.rewards, 0.0),
            {name: with_stops(amounts, 0.0) for name, amounts in leaving.measures.items()},
        )


def _in_order(parts: Sequence[Rows], places: Sequence[Array]) -> Rows:
    """Return the rows of all the parts, given the place that each of their rows is to have."""
    if len(parts) == 1:
        return parts[0]
    return Rows.joined(parts).take(np.argsort(np.concatenate(places), kind="stable"))
