"""`simulate`: episodes of a policy, beside its exact value."""

import math
import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.arrays import Array
from mdpkit.displayed import Displayed
from mdpkit.errors import ConvergenceError, SpecError
from mdpkit.jit import with_methods
from mdpkit.learners import statistics
from mdpkit.learners.actors import Follower, follower_of
from mdpkit.learners.episodes import Log, Step, run_compiled
from mdpkit.learners.methods import whole
from mdpkit.learners.world import layout_of, simulator_of
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.entry import PolicyLike, as_policy, check_model, evaluate
from mdpkit.text import counted

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_NEGLIGIBLE = 1e-9
_LONGEST, _LONG_RUN = 100_000, 20_000
_STEPS_AT_ONCE = 20_000_000
"""Compiled code cannot be interrupted, so it runs for about this long at a time."""


class Steps(NamedTuple):
    """Every step of every episode, in order. States and pairs are indices, and rewards are in the user's terms."""

    states: Array
    pairs: Array
    rewards: Array
    next_states: Array


@with_methods
class _Recorder(NamedTuple):
    actor: Follower
    steps: Steps
    size: Array
    looks_ahead: bool = False

    def begin(self, episode: int) -> None:
        pass

    def update(self, step: Step, rng: Generator) -> None:
        at, steps = self.size[0], self.steps
        if at < len(steps.states):
            steps.states[at], steps.pairs[at] = step.state, step.pair
            steps.rewards[at], steps.next_states[at] = step.reward, step.next_state
            self.size[0] += 1


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Displayed):
    """Returns are discounted, and are costs if the objective is cost. Under `average` they are per step."""

    policy: Policy
    returns: Array
    lengths: Array
    were_cut: Array
    max_steps: int
    seed: int

    @property
    def mdp(self) -> MDP:
        return self.policy.mdp

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        return float(statistics.standard_error(self.returns))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean return."""
        width = float(statistics.half_width(self.returns))
        return self.mean_return - width, self.mean_return + width

    @property
    def quantiles(self) -> dict[float, float]:
        return dict(zip(QUANTILES, np.quantile(self.returns, QUANTILES).tolist(), strict=True))

    @property
    def n_cut(self) -> int:
        return int(self.were_cut.sum())

    @cached_property
    def exact_value(self) -> float | None:
        """The policy's expected return, or None where it has none that can be proved."""
        return None if math.isnan(value := value_from_start(self.policy)) else value

    @cached_property
    def steps(self) -> Steps:
        """The episodes are run again from the seed to get these. A last reward includes the discounted final value."""
        mdp, total = self.mdp, int(self.lengths.sum())
        if total > mdp.limits.max_transitions:
            raise mdp.limits.exceeded("max_transitions", f"the episodes have {total:,} steps")
        _, steps = _run(self.policy, len(self.returns), self.max_steps, self.seed, total)
        states, pairs = steps.states % mdp.n_states, steps.pairs % max(1, mdp.n_pairs)
        return Steps(states, pairs, mdp.sign * steps.rewards + 0.0, steps.next_states % mdp.n_states)

    def __repr__(self) -> str:
        figures = f"mean_return={self.mean_return:.6g}, standard_error={self.standard_error:.2g}"
        return f"<Simulation: {counted(len(self.returns), 'episode')}, {self.n_cut:,} cut, {figures}>"


def simulate(
    mdp: MDP,
    policy: PolicyLike = None,
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
) -> Simulation:
    """Run episodes of a policy, given as for `evaluate`. `max_steps` cuts an episode."""
    check_model(mdp)
    episodes = whole((200 if mdp.criterion.average else 1000) if episodes is None else episodes, "episodes")
    if episodes > mdp.limits.max_transitions:
        raise mdp.limits.exceeded("max_transitions", f"there are {episodes:,} episodes")
    max_steps = whole(_enough_steps(mdp) if max_steps is None else max_steps, "max_steps")
    followed, seed = as_policy(mdp, policy), seed_of(seed)
    log, _ = _run(followed, episodes, max_steps, seed, 0)
    returns = mdp.sign * log.returns / (log.lengths if mdp.criterion.average else 1) + 0.0
    return Simulation(followed, returns, log.lengths, log.were_cut, max_steps, seed)


def seed_of(seed: int | None) -> int:
    """The seed, or a fresh one, which results report so that a run can be repeated."""
    return secrets.randbits(32) if seed is None else whole(seed, "the seed", 0)


def empty_log(episodes: int) -> Log:
    return Log(np.zeros(episodes), np.zeros(episodes, np.int64), np.zeros(episodes, bool))


def batches(first: int, end: int, most_steps: int) -> list[tuple[int, int]]:
    size = max(1, _STEPS_AT_ONCE // most_steps)
    return [(start, min(start + size, end)) for start in range(first, end, size)]


def value_from_start(policy: Policy) -> float:
    """NaN where the policy's total has no limit, or cannot be proved."""
    try:
        value = evaluate(policy.mdp, policy).mean_over(policy.mdp.start)
    except (SpecError, ConvergenceError):
        return math.nan
    return math.nan if value is None else value


def _enough_steps(mdp: MDP) -> int:
    if mdp.horizon is not None:
        return mdp.horizon
    if mdp.discount == 1:
        return _LONG_RUN if mdp.criterion.average else _LONGEST
    fading = math.ceil(math.log(_NEGLIGIBLE) / math.log(mdp.discount)) if mdp.discount else 1
    return min(max(fading, 1000 * bool(mdp.terminal.any())), 100 * _LONGEST)


def _run(policy: Policy, episodes: int, most_steps: int, seed: int, room: int) -> tuple[Log, Steps]:
    mdp, rng, log = policy.mdp, np.random.default_rng(seed), empty_log(episodes)
    states, pairs, next_states = np.zeros((3, room), np.int64)
    steps = Steps(states, pairs, np.zeros(room), next_states)
    world, recorder = simulator_of(mdp), _Recorder(follower_of(layout_of(mdp), policy), steps, np.zeros(1, np.int64))
    for batch in batches(0, episodes, most_steps):
        run_compiled(world, recorder, world.discount, most_steps, rng, log, *batch)
    return log, steps
