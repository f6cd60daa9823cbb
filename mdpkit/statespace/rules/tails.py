"""Deciding how far out a distribution with no upper end must be truncated.

A tail of probability 1e-12 is harmless while payoffs grow slowly. With `1.9 ** k` on
`geometric(0.5)`, it carries an eighth of the mean. So once a model is built, its tails are probed:
the steps are run again with each unbounded draw far out in its tail. If a payoff met there, times
the probability of getting there, is not negligible, the model is built again with a later cut.

This is a heuristic test, not a proof. The ranks of a distributed model all make the same probes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpkit.base.arrays import (
    Array,
    any_in_rows,
    max_abs,
    owners_of,
    pieces,
    positions_in,
    reduce_rows,
    sorted_set,
)
from mdpkit.base.communicator import Communicator
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.tuning import Tuning
from mdpkit.expressions.distributions.calls import is_unbounded
from mdpkit.expressions.distributions.support import Unbounded
from mdpkit.expressions.tree import Node
from mdpkit.expressions.values import as_floats
from mdpkit.model.criterion import Average, Total, has_horizon
from mdpkit.model.factors import expectation
from mdpkit.model.graphs.end_components import end_components_of
from mdpkit.model.graphs.graph import EndComponents
from mdpkit.model.mdp import MDP
from mdpkit.statespace.ownership import are_states
from mdpkit.statespace.rules.expand import Expander, Expansion
from mdpkit.statespace.rules.ir import Program
from mdpkit.statespace.variables import evaluate_on_states

FIRST_TAIL = 1e-12
"""The probability of the tail that is cut off, unless that turns out to matter."""
_SMALLEST_TAIL = 1e-300
_NEGLIGIBLE = 1e-9
"""What a tail may add to a payoff, relative to their scale: a tenth of the default tolerance."""
_TOLERABLE = 1e-6
"""What will do if the model cannot be built further out. The test is far on the safe side."""
_PROBE_DEPTHS = (1e-4, 1e-8, 1e-16, 1e-32, 1e-64, 1e-128)
"""Where the tail is probed, as shares of its probability."""
_PROBE_WEIGHT = 1e4
"""A probe also stands for the likelier values just before it."""
_SAMPLE_OUTCOMES = 300_000
"""A larger model is probed from a sample of its states, which has about this many outcomes."""
_TRANSITIONS_FOLLOWED = 4
"""How far a probe is followed through states that the model does not have."""
_REMEDY = "Say where the distribution ends, with max=. The last value then takes the tail."


class Built(NamedTuple):
    """A model that was built with some cut, and what it takes to probe its tails."""

    mdp: MDP
    expansion: Expansion
    """That of all the states. Its largest payoff is the largest of any time."""
    programs: Sequence[Program]
    """The model's program, or if its steps use `time`, enough to cover every period."""
    scale: float | None = None
    """If its steps use `time`, the least `payoff_scale` of any period."""


def with_safe_tails(
    program: Program, build_with_tail: Callable[[float], Built], tuning: Tuning
) -> MDP:
    """Return the model, with its unbounded draws truncated late enough.

    `build_with_tail` builds it, given the probability of the tail to cut off.

    Raises:
        SpecError: If no cut is safe, or the model cannot be built with one that is.
    """
    tail = FIRST_TAIL
    built = build_with_tail(tail)
    draws = unbounded_draws(program)
    if not draws:
        return built.mdp
    while True:
        needed = _tail_needed(built, tail, _NEGLIGIBLE, tuning)
        if not needed < tail:
            return built.mdp
        if tail <= _SMALLEST_TAIL:
            message = "the payoffs grow so fast in this draw's tail that no cut is safe"
            raise input_error(message, draws[0].site, _REMEDY)
        # The exponent grows by at least a quarter each time, so there are few rounds.
        smaller_tail = max(min(needed / 100, tail**1.25), _SMALLEST_TAIL)
        try:
            built = build_with_tail(smaller_tail)
        except SpecError as error:
            if _tail_needed(built, tail, _TOLERABLE, tuning) >= tail:
                return built.mdp
            raise _blamed_on_tail(error, draws[0]) from None
        tail = smaller_tail


def unbounded_draws(program: Program) -> list[Node]:
    """Return the program's draws that have no upper end."""
    return [draw for step in program.steps for draw in step.draws.values() if is_unbounded(draw)]


def is_probed_whole(program: Program, expansion: Expansion) -> bool:
    """Return whether any tails are probed from every state, and not from a sample."""
    return expansion.n_outcomes <= _SAMPLE_OUTCOMES or not unbounded_draws(program)


def _blamed_on_tail(error: SpecError, draw: Node) -> SpecError:
    """Reword an error that arose only because the cut was moved further out."""
    problem = error.problems[0]
    message = f"a draw's tail carries payoff that matters, and far out in it, {problem.message}"
    site = problem.site if problem.site.path else draw.site
    return type(error)(replace(problem, message=message, site=site, remedy=_REMEDY))


def _tail_needed(built: Built, tail: float, share: float, tuning: Tuning) -> float:
    """Return the probability of a tail that adds at most this share to the payoffs.

    It is `tail` itself if the model that was built with it will do.
    """
    mdp, expansion, programs, scale = built
    known = expansion.keys
    allowed = share * (scale or payoff_scale(mdp))
    largest_in_model = max(
        mdp.comm.max(expansion.largest_payoff),
        mdp.comm.max_abs(mdp.terminal_values),
        mdp.comm.max_abs(mdp.horizon_values),
    )
    needed = allowed / largest_in_model if tail * largest_in_model > allowed else tail
    sample = _sample_states(mdp, expansion)
    components = end_components_of(mdp) if isinstance(mdp.criterion, Total | Average) else None
    for depth in _PROBE_DEPTHS:
        probability = max(tail * depth, _SMALLEST_TAIL)
        # One expander serves all periods, since it learns how large its chunks can be.
        expander = Expander(programs[0], partial(Unbounded.extremes, tail=probability), tuning)
        for probes in _probes(expander, programs, mdp, known, sample):
            largest = max(
                max(probe.largest_payoff, _largest_final_value(programs[0], probe, known, mdp.comm))
                for probe in probes
            )
            if _PROBE_WEIGHT * probability * largest > allowed:
                needed = min(needed, allowed / largest)
            if components is not None and _leaves_end_component(mdp, components, known, probes):
                needed = min(needed, probability)
                components = None  # The shallowest escape is enough.
    return needed


def payoff_scale(mdp: MDP) -> float:
    """Return the least that any action puts at stake in two steps.

    It is at least 1, below which the solvers' tolerance is absolute.
    """
    if not mdp.comm.any(mdp.n_pairs):
        return 1.0
    rewards = mdp.rewards
    highest = reduce_rows(np.maximum, rewards, mdp.state_offsets, 0.0)
    lowest = reduce_rows(np.minimum, rewards, mdp.state_offsets, 0.0)
    next_stakes = np.maximum(np.maximum(highest, -lowest), np.abs(mdp.horizon_values))
    if mdp.share is not None:
        next_stakes = mdp.share.with_ghosts(next_stakes)
    later = expectation(mdp.factors, next_stakes)
    least = [(np.abs(rewards[piece]) + later[piece]).min() for piece in pieces(len(rewards))]
    return max(1.0, mdp.comm.min(float(min(least, default=np.inf))))


def _sample_states(mdp: MDP, expansion: Expansion) -> Array:
    """Return the keys to probe from, which include the first, last and likeliest initial state."""
    comm, own, n_states = mdp.comm, mdp.state_indices, mdp.n_all_states
    size = 1 + n_states * _SAMPLE_OUTCOMES // max(1, expansion.n_outcomes)
    if size >= n_states:
        return np.concatenate(comm.gather(expansion.keys))
    drawn = np.random.default_rng(0).integers(n_states, size=size)
    likeliest = np.flatnonzero(mdp.start == comm.max_abs(mdp.start))[:1] + own.start
    chosen = np.union1d(drawn, [0, np.concatenate(comm.gather(likeliest))[0], n_states - 1])
    chosen = chosen[(chosen >= own.start) & (chosen < own.stop)]
    return np.concatenate(comm.gather(expansion.keys[chosen - own.start]))


def _probes(
    expander: Expander, programs: Sequence[Program], mdp: MDP, known: Array, sources: Array
) -> Iterator[list[Expansion]]:
    """Yield a probe of each period. Then yield one of each from the new states that any met.

    A state that is entered far out at one time may pay only at another.
    """
    most = _most_followed(sources)
    beyond = known[:0]
    for program in filter(unbounded_draws, programs):
        expander.program = program
        probes = _probe(expander, mdp, known, sources, _TRANSITIONS_FOLLOWED)
        yield probes
        beyond = sorted_set(np.concatenate([beyond, *(probe.keys for probe in probes[1:])]))
        if len(beyond) > most:
            beyond = beyond[np.linspace(0, len(beyond) - 1, most).astype(int)]
    if len(programs) > 1 and len(beyond):
        for program in programs:
            expander.program = program
            yield _probe(expander, mdp, known, beyond, 1)


def _most_followed(sources: Array) -> int:
    """Return how many of the new states that these sources lead to are followed."""
    return 10 * len(sources) + 100


def _probe(
    expander: Expander, mdp: MDP, known: Array, sources: Array, n_transitions: int
) -> list[Expansion]:
    """Expand the sources with draws far out, and then the new states that those lead to.

    Failures are ignored. Where an expression fails out there, or a variable leaves its domain, the
    spec says nothing that could be counted.
    """
    expansions: list[Expansion] = []
    most_sources = _most_followed(sources)
    while len(sources) and len(expansions) < n_transitions:
        expansion = expander.expand(sources, mdp.limits)
        expansions.append(expansion)
        new = expansion.targets[~are_states(expansion.targets, known, mdp.comm)]
        stride = 1 + len(new) // most_sources
        sources = new[::stride]
    return expansions


def _leaves_end_component(
    mdp: MDP, components: EndComponents, known: Array, probes: list[Expansion]
) -> bool:
    """Return whether the tail leads out of an end component, by a pair that otherwise stays in it.

    Without a discount such a pair can be repeated for ever, so the escape is certain however
    unlikely each try is.
    """
    probe = probes[0]
    pair_states = positions_in(known, probe.keys)[owners_of(probe.state_offsets)]
    action_indices = {action: index for index, action in enumerate(mdp.actions)}
    actions = np.array([action_indices.get(action, -1) for action in probe.actions], np.int64)
    model_pairs = mdp.pairs_of(pair_states, actions[probe.pair_actions])
    stays_inside = (model_pairs >= 0) & components.inside[model_pairs]

    target_states = positions_in(known, probe.targets)
    target_labels = np.where(target_states >= 0, components.labels[target_states], -1).astype(float)
    is_counted = target_states >= 0
    if len(probes) > 1:
        # A new state from which the model's own are reached again is only a detour.
        is_counted[positions_in(probe.targets, _without_return(probes[1], known))] = True

    # E[(label - own)^2] is 0 only if every successor that counts is in the pair's own component.
    # Expanded into moments, it needs only products with the factors.
    own = components.labels[pair_states].astype(float)
    mass, mean, mean_square = (
        expectation(probe.factors, is_counted * target_labels**power) for power in range(3)
    )
    squared_differences = mean_square - 2 * own * mean + own**2 * mass
    leaves = squared_differences > 1e-12 * (1 + own**2)
    return bool((stays_inside & leaves).any())


def _without_return(probe: Expansion, known: Array) -> Array:
    """Return the expanded states that are terminal, or whose actions all miss the known states."""
    is_known = (positions_in(known, probe.targets) >= 0).astype(float)
    pair_returns = expectation(probe.factors, is_known) > 0
    has_actions = np.diff(probe.state_offsets) > 0
    can_return = any_in_rows(pair_returns, probe.state_offsets)
    keys: Array = probe.keys[probe.is_terminal | (has_actions & ~can_return)]
    return keys


def _largest_final_value(
    program: Program, probe: Expansion, known: Array, comm: Communicator
) -> float:
    """Return the largest magnitude of a terminal or horizon value among a probe's new states."""
    is_new = ~are_states(probe.keys, known, comm)
    final_values = [(program.terminal_value, probe.is_terminal)]
    if has_horizon(program.criterion):
        final_values.append((program.horizon_value, ~probe.is_terminal))
    largest = 0.0
    for node, applies in final_values:
        if node is not None:
            with suppress(SpecError):
                values = evaluate_on_states(
                    node, program.variables, probe.keys[is_new & applies], as_floats
                )
                largest = max(largest, max_abs(values))
    return largest
