"""Compiling the listed form, in which a spec has a row for each outcome of each action."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpkit.base.arrays import Array, offsets_of
from mdpkit.base.clock import checkpoint
from mdpkit.base.errors import ROOT, KeyLocation, Problems
from mdpkit.base.source import Source
from mdpkit.expressions.label_checks import check_parameter_spellings
from mdpkit.expressions.scope import Scope
from mdpkit.model.build import Draft, build
from mdpkit.model.criterion import Criterion, Objective, Unspecified
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.horizons import at_time, check_schedule_size
from mdpkit.model.mdp import MDP, ONLY_ACTION
from mdpkit.model.states import NamedStates
from mdpkit.model.time_varying import Periods
from mdpkit.readers.draws import gathered_with_measures
from mdpkit.readers.spec import header, misspellings
from mdpkit.readers.spec.columns import Columns
from mdpkit.readers.spec.features import listed_feature_lists
from mdpkit.readers.spec.listed_cells import Constants, Names
from mdpkit.readers.spec.listed_ends import EndsReader
from mdpkit.readers.spec.listed_observations import ListedObservations, read_observations
from mdpkit.readers.spec.listed_pairs import Pairs, checked_pairs, pairs_with_rates
from mdpkit.readers.spec.listed_policies import policies_of
from mdpkit.readers.spec.listed_rows import TRANSITIONS, ListedOutcomes, RowReader, pair_witness
from mdpkit.readers.spec.listed_times import RowCompiler, TimedCells
from mdpkit.readers.spec.listed_timing import (
    StateRateReader,
    check_timing_keys,
    with_durations,
    with_events,
)
from mdpkit.readers.spec.question import question_of
from mdpkit.readers.spec.schema import Spec
from mdpkit.readers.spec.slips_in_rates import check_loose_ends, lone_action_remarks
from mdpkit.statespace.vocabulary import Vocabulary


def compile_listed(
    spec: Spec, columns: Columns, scope: Scope, source: Source | None, *, observed: bool = False
) -> MDP | POMDP:
    """Return the model of a listed spec, whose rows are given as `columns`.

    `source` is the spec's text, in which features locate their mistakes. With `observed`, any
    observations are dropped.

    Raises:
        SpecError: With each independent mistake that was found.
    """
    reader = _ListedReader(spec, columns, scope, source, observed=observed)
    mdp = reader.read()
    # A policy can be checked only against the finished model.
    problems = Problems()
    for make_policy in mdp.policies.values():
        with problems.gathering():
            make_policy(mdp)
    problems.raise_if_any()
    return mdp if reader.observations is None else reader.observations.pomdp_of(mdp)


class _ListedReader:
    """Reads a whole spec, gathering its mistakes so that they are reported together."""

    def __init__(
        self, spec: Spec, columns: Columns, scope: Scope, source: Source | None, *, observed: bool
    ) -> None:
        self.source = source
        self.observed = observed
        self.observations: ListedObservations | None = None
        self.spec = spec
        self.columns = columns
        self.limits = scope.limits
        self.problems = Problems()
        self.scope = scope
        self.in_continuous_time = columns.has_rates or columns.has_durations
        self.constants = Constants(scope, self.problems, in_continuous_time=self.in_continuous_time)
        self.states = Names("state", spec.states, self.problems)
        declared_actions = spec.actions if isinstance(spec.actions, list) else None
        self.actions = Names("action", declared_actions, self.problems)
        self.has_actions = any(action is not None for action in columns.action)
        self.terminal = spec.terminal if isinstance(spec.terminal, list) else []

    def read(self) -> MDP:
        """Return the model, or raise a `SpecError` with every mistake."""
        spec = self.spec
        problems = self.problems
        self._check_shapes()
        criterion, objective = self._header()
        timed = TimedCells(criterion.horizon, self.limits)
        checkpoint("compiling: the rows' cells")
        listed = self._outcomes(objective, timed)
        states = list(self.states.indices)
        actions = tuple(self.actions.indices) if self.has_actions else (ONLY_ACTION,)
        checkpoint(f"compiling: the rows of {len(states):,} states")
        is_terminal = self.states.mask_of(self.terminal)
        observation_remarks = self._read_observations(listed, criterion, timed)
        pairs = self._pairs(listed, actions, is_terminal)
        rate_reader = StateRateReader(listed, self.states, is_terminal, self.constants, problems)
        state_rates = rate_reader.read(spec, objective)
        ends = EndsReader(spec, self.states, self.constants, problems)
        terminal_values = ends.final_values("terminal_value", is_terminal, np.zeros(len(states)))
        horizon_values = ends.final_values("horizon_value", ~is_terminal, terminal_values)
        initial = ends.initial()
        policies = policies_of(spec, criterion.horizon, self.constants, states, actions, problems)
        features = listed_feature_lists(spec, self.scope, states, self.source, problems)
        measure_sites = {name: ROOT / "measure_rates" / name for name in spec.measure_rates}
        measure_sites |= self.columns.measure_sites()
        question = question_of(spec, measure_sites, criterion, self.scope, problems)
        header.check_swallowed_keys(self.scope, problems)
        check_parameter_spellings(self.scope.meanings, problems)
        header.check_terminal_value(spec, problems, can_stop=bool(self.terminal))
        find_entered = partial(misspellings.entered_states, listed, self.states, initial)
        similar_states = misspellings.check_similar_names(self.states, find_entered, problems)
        similar_actions = misspellings.check_similar_names(self.actions, None, problems)
        problems.raise_if_any()

        remarks = [
            *header.name_remarks(self.scope),
            *self._unused_action_remarks(actions, pairs),
            *header.horizon_value_remarks(spec, criterion),
            *similar_states,
            *similar_actions,
            *observation_remarks,
            *self.columns.remarks,
        ]
        if self.observations is not None and not self.in_continuous_time:
            listed = self.observations.marked(listed)
        if self.columns.has_rates:
            remarks += lone_action_remarks(listed, self.actions)
        if initial is None:
            remarks += misspellings.unentered_terminal_remarks(listed, self.states, is_terminal)
        checkpoint()
        outcomes, measures = gathered_with_measures(
            pairs.of_outcomes,
            len(pairs.states),
            listed.targets,
            listed.probabilities,
            listed.payoffs,
            {name: amounts for name, (amounts, _) in listed.measures.items()},
        )
        draft = Draft(
            states=NamedStates(states),
            actions=actions,
            state_offsets=offsets_of(np.bincount(pairs.states, minlength=len(states))),
            pair_actions=pairs.actions.astype(np.int32),
            factors=(outcomes.matrix(len(states)),),
            payoffs=outcomes.mean_rewards(),
            measures=measures,
            question=question,
            criterion=criterion,
            terminal_values=terminal_values,
            horizon_values=horizon_values,
            objective=objective,
            initial=initial,
            has_actions=self.has_actions,
            name=spec.name,
            description=spec.description,
            policies=policies,
            features=features,
            vocabulary=Vocabulary(self.scope),
            remarks=remarks,
            limits=self.limits,
            make_outcomes=outcomes,
        )
        if self.columns.has_rates:
            return build(with_events(draft, outcomes, listed, pairs, state_rates))
        if self.columns.has_durations:
            return build(with_durations(draft, listed, pairs))
        return self._over_time(draft, listed, pairs, timed) if timed else build(draft)

    def _read_observations(
        self, listed: ListedOutcomes, criterion: Criterion, timed: TimedCells
    ) -> list[str]:
        """Read the rows' observations, and keep them unless they are to be dropped."""
        if self.columns.first_row_with("observation") is None:
            return []
        if self.observed:
            timed = TimedCells(criterion.horizon, self.limits)
        found = read_observations(self.columns, listed, self.constants, timed, self.problems)
        self.observations = None if self.observed else found
        return found.remarks

    def _pairs(self, listed: ListedOutcomes, actions: tuple[str, ...], is_terminal: Array) -> Pairs:
        """Group the outcomes into pairs, and check that no state lacks one by mistake."""
        states, problems = self.states, self.problems
        if self.columns.has_rates and not self.has_actions:
            is_left = np.isin(np.arange(len(is_terminal)), listed.sources)
            absorbing = np.flatnonzero(~is_left & ~is_terminal)
            check_loose_ends(self.spec, listed, states, absorbing, problems)
            return pairs_with_rates(listed, 1, absorbing)
        if self.columns.has_rates:
            no_states = np.zeros(0, np.int64)
            check_loose_ends(self.spec, listed, states, no_states, problems)
            pairs = pairs_with_rates(listed, max(1, len(actions)), no_states)
        else:
            known = np.where(listed.timed_probabilities < 0, listed.probabilities, np.nan)
            pairs = checked_pairs(
                listed, known, list(states.indices), actions, problems, has_actions=self.has_actions
            )
        misspellings.check_dead_ends(listed, states, is_terminal, problems)
        return pairs

    def _over_time(
        self, draft: Draft, listed: ListedOutcomes, pairs: Pairs, timed: TimedCells
    ) -> MDP:
        """Return the model whose rows use `time`, having checked them at every time."""
        states, actions = list(self.states.indices), tuple(map(str, draft.actions))

        def witness_of(pair: int) -> str:
            action = actions[pairs.actions[pair]] if self.has_actions else None
            return pair_witness(states[pairs.states[pair]], action)

        of_time = timed.periods()
        check_schedule_size(len(of_time), len(states), self.limits)
        is_steady = bool((listed.timed_probabilities < 0).all())
        shared = replace(draft, policies={}, remarks=())
        compiler = RowCompiler(
            draft=shared,
            cells=timed,
            pairs=pairs.of_outcomes,
            targets=listed.targets,
            probabilities=(listed.probabilities, listed.timed_probabilities),
            payoffs=(listed.payoffs, listed.timed_payoffs),
            measures=listed.measures,
            steady=build(shared) if is_steady else None,
        )
        periods = Periods(of_time, compiler, has_steady_transitions=is_steady)
        for time in periods.first_times:
            checkpoint(f"compiling: time {time:,}")
            with at_time(time):
                probabilities = compiler.checked_probabilities(time, witness_of)
                if not is_steady:
                    checked_pairs(
                        listed,
                        probabilities,
                        states,
                        actions,
                        self.problems,
                        has_actions=self.has_actions,
                    )
                    self.problems.raise_if_any()
            periods.add(compiler(time))
        return periods.model(actions, policies=draft.policies, remarks=tuple(draft.remarks))

    def _check_shapes(self) -> None:
        """Refuse what the schema allows only for the rule form."""
        spec = self.spec
        header.refuse_keys(spec, ("variables", "where", "then", "events"), "listed", self.problems)
        check_timing_keys(spec, self.columns, self.problems)
        if isinstance(spec.actions, dict):
            message = "with `transitions`, actions must be a list of names"
            self.problems.add(message, (ROOT / "actions").key)
        if spec.terminal is not None and not isinstance(spec.terminal, list):
            remedy = f"Write [{spec.terminal!r}]."
            self.problems.add("terminal must be a list of states", ROOT / "terminal", remedy)

    def _header(self) -> tuple[Criterion, Objective]:
        """Define the spec's names, and read its criterion and objective, or stand-ins if wrong."""
        header.define_top_level_names(self.spec, self.scope, self.problems)
        header.check_lets(self.spec.let, self.scope, self.problems)
        criterion: Criterion = Unspecified()
        objective: Objective = "reward"
        with self.problems.gathering():
            criterion = header.criterion_of(
                self.spec, self.scope, in_continuous_time=self.in_continuous_time
            )
        with self.problems.gathering():
            objective = header.objective_of(self._first_use("reward"), self._first_use("cost"))
        return criterion, objective

    def _first_use(self, payoff_key: str) -> KeyLocation | None:
        """Return where the spec first has a `reward`, or a `cost`, or a rate of it."""
        if getattr(self.spec, f"{payoff_key}_rate") is not None:
            return ROOT / f"{payoff_key}_rate"
        row = self.columns.first_row_with(payoff_key)
        return None if row is None else TRANSITIONS / row / payoff_key

    def _outcomes(self, objective: Objective, timed: TimedCells) -> ListedOutcomes:
        """Read the rows, after which all the states and actions are known."""
        reader = RowReader(self.columns, self.constants, timed, self.problems)
        self.limits.check_transitions(reader.n_outcomes, TRANSITIONS.key)
        actions = self.actions if self.has_actions else None
        listed = reader.outcomes(self.states, actions, self.terminal, objective)
        self.limits.check_states(len(self.states.indices), TRANSITIONS.key)
        if not self.states.indices and not self.problems:
            remedy = "Add a row under `transitions`."
            self.problems.add("the model has no states", TRANSITIONS, remedy)
        return listed

    def _unused_action_remarks(self, actions: tuple[str, ...], pairs: Pairs) -> list[str]:
        if not self.has_actions:
            remark = "`actions` has no effect, since no row has an action"
            return [remark] if self.spec.actions else []
        used = set(pairs.actions.tolist())
        return [
            f"the action {name} is never available"
            for index, name in enumerate(actions)
            if index not in used
        ]
