"""Building a model whose steps use `time`, as one ordinary model for each period.

Every period is expanded once here, to find its mistakes and its pairs. The model keeps a compiler,
which expands a period again whenever it is needed and was not kept.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from mdpkit.base.arrays import Array, freeze, positions_in, sorted_set
from mdpkit.base.clock import checkpoint
from mdpkit.base.errors import ROOT, Problems
from mdpkit.base.limits import Limits
from mdpkit.base.source import Source
from mdpkit.expressions.tree import TIME, Node
from mdpkit.model.build import Draft, build
from mdpkit.model.horizons import at_time, check_schedule_size
from mdpkit.model.mdp import MDP
from mdpkit.model.time_varying import Periods
from mdpkit.statespace.ownership import Owners, are_states, balanced
from mdpkit.statespace.rules import drafts
from mdpkit.statespace.rules.expand import Expander, Expansion
from mdpkit.statespace.rules.expansion import ActionKey, agreed
from mdpkit.statespace.rules.explore import Exploration, explore
from mdpkit.statespace.rules.ir import Branch, Program, Step
from mdpkit.statespace.rules.reachable import expand_reachable
from mdpkit.statespace.rules.tails import Built, payoff_scale, unbounded_draws
from mdpkit.statespace.times import (
    checked_horizon,
    periods_of,
    refuse_time,
    refuse_time_with_timing,
)


def check_time(program: Program, limits: Limits) -> None:
    """Raise `SpecError` if `time` stands where it cannot, or in a model without a horizon."""
    problems = Problems()
    for key in ("where", "initial", "terminal", "terminal_value", "horizon_value"):
        written = getattr(program, key)
        for node in written.values() if isinstance(written, Mapping) else [written]:
            if isinstance(node, Node):
                with problems.gathering():
                    refuse_time(node, key)
    of_waits = [event.rate for event in program.events]
    of_waits += [node for wait in program.waits for node in wait.accruals]
    timed = _timed([*_step_nodes(program), *of_waits, *program.policies.values()])
    if timed:
        with problems.gathering():
            if program.in_continuous_time:
                refuse_time_with_timing(timed[0])
            checked_horizon(timed[0], program.criterion.horizon, limits)
    problems.raise_if_any()


def steps_use_time(program: Program) -> bool:
    """Return whether the model differs by time."""
    return bool(_timed(_step_nodes(program)))


def build_over_time(expander: Expander, limits: Limits, source: Source | None) -> Built:
    """Return the model of the expander's program, whose steps use `time`."""
    horizon = expander.program.criterion.horizon
    assert horizon is not None
    of_time = periods_of(_step_nodes(expander.program), horizon, limits)
    steady = _with_steps(expander, _keeping_payoffs(expander.program, timed=False))
    if not steps_use_time(steady.program):
        return _with_timed_payoffs(expander, steady, of_time, limits, source)

    exploration = explore(expander, limits)
    built = _with_timed_steps(expander, exploration, of_time, limits, source)
    if built is None:
        times = np.unique(of_time, return_index=True)[1].tolist()
        keys = _reachable_at_any_time(expander, exploration.expansion.keys, times, limits)
        exploration = exploration._replace(expansion=_expand_share(expander, keys, limits))
        built = _with_timed_steps(expander, exploration, of_time, limits, source)
    assert built is not None
    return built


def _expand_share(expander: Expander, keys: Array, limits: Limits) -> Expansion:
    return agreed(expander.expand(keys, limits), expander.comm)


def _step_nodes(program: Program) -> list[Node]:
    return [node for step in program.steps for node in step.nodes]


def _timed(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if TIME in node.uses]


def _program_at(program: Program, time: int) -> Program:
    return replace(program, variables=program.variables.at_time(time))


def _with_steps(expander: Expander, program: Program) -> Expander:
    """Return an expander of another program, which starts with the chunk sizes of this one."""
    other = copy(expander)
    other.program = program
    other.chunkers = deepcopy(expander.chunkers)
    return other


def _expander_at(expander: Expander, time: int) -> Expander:
    return _with_steps(expander, _program_at(expander.program, time))


# Steps that differ in more than their payoffs


@dataclass(frozen=True, eq=False)
class _StepCompiler:
    """Compiles the model of any time. `draft` has what all times share."""

    expander: Expander
    keys: Array
    draft: Draft

    def __call__(self, time: int) -> MDP:
        expander = _expander_at(self.expander, time)
        return self.model_of(expander, _expand_share(expander, self.keys, self.draft.limits))

    def model_of(self, expander: Expander, expansion: Expansion) -> MDP:
        """Return the model of one time, given its expansion."""
        return build(replace(self.draft, **drafts.rows_of(expander, expansion, self.draft.limits)))


def _with_timed_steps(
    expander: Expander,
    exploration: Exploration,
    of_time: Array,
    limits: Limits,
    source: Source | None,
) -> Built | None:
    """Return the model, or None if the states were searched for and some time leads beyond them."""
    first, comm = exploration.expansion, expander.comm
    check_schedule_size(len(of_time), len(first.keys), limits)
    with at_time(0):
        drafts.step_problems(expander, first, limits).raise_if_any()
    draft = drafts.checked_draft(expander, exploration, limits, source)
    shared = replace(draft, factors=(), policies={}, remarks=())
    compiler = _StepCompiler(expander, first.keys, shared)
    periods = Periods(of_time, compiler, has_steady_transitions=False)

    overall = first
    scale = np.inf
    labels: dict[ActionKey, str] = {}
    for time in periods.first_times:
        checkpoint(f"compiling: time {time:,}")
        now = _expander_at(expander, time)
        with at_time(time):
            expansion = _expand_share(now, first.keys, limits) if time else first
            leads_beyond = not comm.all(are_states(expansion.targets, first.keys, comm).all())
            if leads_beyond and exploration.is_all_reachable:
                return None
            drafts.step_problems(now, expansion, limits).raise_if_any()
        model = compiler.model_of(now, expansion)
        labels.update(zip(expansion.action_keys, expansion.actions, strict=True))
        periods.add(model)
        overall = _joined(overall, expansion)
        scale = min(scale, payoff_scale(model))

    actions = _in_order(labels, limits)
    program = expander.program
    remarks = drafts.remarks(program, overall, comm)
    mdp = periods.model(actions, policies=draft.policies, remarks=remarks)
    return Built(mdp, overall, [_program_at(program, time) for time in periods.first_times], scale)


def _joined(overall: Expansion, expansion: Expansion) -> Expansion:
    """Return `overall`, with its summary figures made to cover another time's expansion too."""
    return replace(
        overall,
        unused_actions=[
            name for name in overall.unused_actions if name in expansion.unused_actions
        ],
        unused_steps=[name for name in overall.unused_steps if name in expansion.unused_steps],
        n_outcomes=max(overall.n_outcomes, expansion.n_outcomes),
        largest_payoff=max(overall.largest_payoff, expansion.largest_payoff),
    )


def _in_order(labels: Mapping[ActionKey, str], limits: Limits) -> list[str]:
    """Return the labels of the actions of all times, in the model's order."""
    if len(labels) > limits.max_actions:
        finding = f"the model has {len(labels):,} different actions"
        raise limits.exceeded("max_actions", finding, ROOT / "actions")
    actions = [labels[key] for key in sorted(labels)]
    problems = Problems()
    drafts.check_distinct_labels(actions, problems)
    problems.raise_if_any()
    return actions


def _reachable_at_any_time(
    expander: Expander, keys: Array, times: Sequence[int], limits: Limits
) -> Array:
    """Return the sorted keys that the transitions of these times, in any order, reach from these.

    The times take turns. Each expands the batches of states that were found since its last turn.
    """
    comm = expander.comm
    owners = Owners.of(keys, comm)
    batches = [keys]
    n_expanded = dict.fromkeys(times, 0)
    for time in cycle(times):
        is_complete = comm.sum(len(keys)) == expander.program.variables.space.size
        if is_complete or n_expanded[time] == len(batches):
            break
        now = _expander_at(expander, time)
        sources = np.sort(np.concatenate(batches[n_expanded[time] :]))
        targets = owners.routed(now.expand(sources, limits).targets)
        new = targets[positions_in(keys, targets) < 0]
        if comm.any(len(new)):
            reached = owners.routed(expand_reachable(now, new, limits).keys)
            batches.append(reached[positions_in(keys, reached) < 0])
            keys = sorted_set(np.concatenate([keys, batches[-1]]))
            limits.check_states(len(keys) // comm.size, ROOT / "variables")
        n_expanded[time] = len(batches)
    return balanced(keys, comm)


# Steps that differ only in their payoffs


@dataclass(frozen=True, eq=False)
class _PayoffCompiler:
    """Compiles the model of any time, by adding the payoffs that use `time` to a steady model.

    `whole` expands the whole program, and `timed` only as much of it as those payoffs need.
    """

    steady: MDP
    keys: Array
    whole: Expander
    timed: Expander

    def __call__(self, time: int) -> MDP:
        return self.compiled(time)[0]

    def compiled(self, time: int) -> tuple[MDP, Expansion]:
        """Return the model of one time, and the expansion of its own payoffs."""
        steady = self.steady
        expansion = _expander_at(self.timed, time).expand(self.keys, steady.limits)
        problems = Problems()
        problems.extend(expansion.problems)
        problems.raise_if_any()
        with np.errstate(all="ignore"):
            rewards = steady.rewards + steady.sign * expansion.payoffs + 0.0
            measures = {
                name: freeze(steady.measures[name] + timed)
                for name, timed in expansion.measures.items()
            }
        whole = replace(expansion, payoffs=rewards, measures=measures)
        drafts.check_finite_payoffs(whole, self.whole.program.variables, problems)
        problems.raise_if_any()
        outcomes = drafts.outcome_maker(_expander_at(self.whole, time), self.keys, steady.limits)
        model = replace(steady, rewards=freeze(rewards), measures=measures, make_outcomes=outcomes)
        return model, expansion


def _with_timed_payoffs(
    expander: Expander, steady: Expander, of_time: Array, limits: Limits, source: Source | None
) -> Built:
    """Return the model, whose transitions `steady` finds once for all times."""
    program = expander.program
    exploration = explore(steady, limits)
    overall = exploration.expansion
    check_schedule_size(len(of_time), len(overall.keys), limits)
    draft = drafts.checked_draft(steady, exploration, limits, source)
    shared = build(replace(draft, policies={}, remarks=()))
    timed = _with_steps(steady, _until_last_payoff(_keeping_payoffs(program, timed=True)))
    compiler = _PayoffCompiler(shared, overall.keys, _with_steps(steady, program), timed)
    periods = Periods(of_time, compiler, has_steady_transitions=True)

    largest = overall.largest_payoff
    scale = np.inf
    for time in periods.first_times:
        checkpoint(f"compiling: time {time:,}")
        with at_time(time):
            model, expansion = compiler.compiled(time)
        periods.add(model)
        largest = max(largest, expansion.largest_payoff)
        scale = min(scale, payoff_scale(model))
    mdp = periods.model(shared.actions, policies=draft.policies, remarks=tuple(draft.remarks))
    # If no unbounded draw comes before a payoff with `time`, the tails are the same at all times.
    probed = program if unbounded_draws(timed.program) else timed.program
    programs = [steady.program, *(_program_at(probed, time) for time in periods.first_times)]
    return Built(mdp, replace(overall, largest_payoff=largest), programs, scale)


def _keeping_payoffs(program: Program, *, timed: bool) -> Program:
    """Return the program with only those payoffs that use `time`, or only those that do not."""

    def kept(payoffs: Sequence[Node | None]) -> Iterator[Node]:
        return (node for node in payoffs if node is not None and (TIME in node.uses) == timed)

    def filtered(step: Step) -> Step:
        branches = (replace(each, payoffs=tuple(kept(each.payoffs))) for each in step.branches)
        sure_payoff = next(kept([step.sure_payoff]), None)
        return replace(step, branches=tuple(branches), sure_payoff=sure_payoff)

    actions, then = (tuple(map(filtered, steps)) for steps in (program.actions, program.then))
    return replace(program, actions=actions, then=then)


def _until_last_payoff(program: Program) -> Program:
    """Return the program without all that happens after its last payoff is known."""

    def has_random_payoff(step: Step) -> bool:
        return any(branch.payoffs for branch in step.branches)

    def as_last(step: Step) -> Step:
        if has_random_payoff(step):
            return step
        return replace(step, draws={}, branches=(Branch(None, {}, ()),))

    then = list(program.then)
    while then and then[-1].sure_payoff is None and not has_random_payoff(then[-1]):
        then.pop()
    if then:
        return replace(program, then=(*then[:-1], as_last(then[-1])))
    return replace(program, actions=tuple(map(as_last, program.actions)), then=())
