"""`simulate`, which runs episodes of a policy and sets their returns beside its exact value."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.batches import Batch
from mdpkit.base.checks import checked_integer
from mdpkit.base.columns import Column, Numbers
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import counted
from mdpkit.model.display import Displayed
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.model.question import Constraint
from mdpkit.simulation import statistics
from mdpkit.simulation.episodes import EpisodeLog, seed_of
from mdpkit.simulation.rollouts import Steps, mean_shocks, roll_out, shock_totals, too_many_steps
from mdpkit.simulation.simulator import Simulator, measure_simulators, model_pairs, simulator_of
from mdpkit.solvers.arguments import check_model
from mdpkit.solvers.linear.occupancy import occupancy_measure
from mdpkit.solvers.solution import ConvergenceError, Solution
from mdpkit.solvers.solve import PolicyLike, as_policy, evaluate

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)

_EPISODES = 1000
_EPISODES_FOR_AVERAGE = 200
_MAX_STEPS_UNDISCOUNTED = 100_000
_MAX_STEPS_FOR_AVERAGE = 20_000
_STEPS_TO_TERMINATE = 1000
"""However low the discount, an episode that may terminate is given this long to do so."""
_NEGLIGIBLE_WEIGHT = 1e-9
"""By default, an episode is truncated when `discount ** time` has fallen to this."""


class SampledConstraint(NamedTuple):
    """How a simulated policy stands with one constraint. A slack below 0 breaks it.

    Attributes:
        slack: Its mean over the episodes.
        interval: The 95% confidence interval of that mean.
        exact_slack: Its expectation, or None where none can be proved.
        is_met: The verdict, by the exact slack or else by the interval. None if neither tells.
    """

    slack: float
    interval: tuple[float, float]
    exact_slack: float | None
    is_met: bool | None


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Displayed):
    """The episodes that `simulate` ran, and their statistics.

    Attributes:
        policy: The policy that was followed.
        returns: Each episode's discounted return, which is a cost if the objective is cost. Under
            the average criterion it is per step. With `logit`, it includes the mean shock of each
            action that was chosen.
        lengths: Each episode's number of steps.
        were_cut: Whether each episode was truncated at `max_steps`.
        max_steps: The most steps that an episode was allowed.
        seed: The seed that gives these episodes again.
        start: The distribution of each episode's first state.
        measure_totals: For each measure, what each episode collected, added up as its return is.
    """

    policy: Policy
    returns: Array
    lengths: Array
    were_cut: Array
    max_steps: int
    seed: int
    start: Array
    measure_totals: Mapping[str, Array] = field(default_factory=dict)

    @property
    def mdp(self) -> MDP:
        """The model that was simulated."""
        return self.policy.mdp

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The overrides of its parameters and data with which the model was loaded."""
        return self.mdp.parameters

    @property
    def mean_return(self) -> float:
        """The mean of the returns, which estimates the policy's value from the start."""
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        """The standard error of the mean return. It is NaN for a single episode."""
        return float(statistics.standard_error(self.returns))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean return."""
        return statistics.interval(self.returns)

    @property
    def measures(self) -> dict[str, float]:
        """Each measure's mean over the episodes."""
        return {name: float(totals.mean()) for name, totals in self.measure_totals.items()}

    @property
    def measure_intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% confidence interval of each of `measures`."""
        return {name: statistics.interval(totals) for name, totals in self.measure_totals.items()}

    @property
    def exact_measures(self) -> dict[str, float | None]:
        """Each measure's expectation under the policy, or None where none can be proved."""
        exact = {} if self._exact is None else self._exact.measures
        known = {name: value for name, value in exact.items() if not math.isnan(value)}
        return {name: known.get(name) for name in self.measure_totals}

    @property
    def misleading_measures(self) -> list[str]:
        """The measures whose intervals miss their exact values by far, as in `is_misleading`."""
        exact, totals = self.exact_measures, self.measure_totals
        return [name for name in totals if self._misses(totals[name], exact[name])]

    @property
    def summary(self) -> dict[str, float | None]:
        """The figures of `[summary]`, from the means of these episodes."""
        figures = self.mdp.question.summary
        return {} if figures is None else figures(self.measures, self.mean_return)

    @cached_property
    def constraints(self) -> dict[str, SampledConstraint]:
        """Each of the model's constraints, with its slack and whether the policy meets it."""
        return {each.name: self._sampled(each) for each in self.mdp.question.constraints}

    def _sampled(self, constraint: Constraint) -> SampledConstraint:
        slacks = np.full(len(self.returns), constraint.bound, float)
        for name, weight in constraint.weights.items():
            slacks -= weight * self.measure_totals[name]
        mean, (low, high) = float(slacks.mean()), statistics.interval(slacks)
        if (exact := self._exact) is not None:
            exact_slack = exact.constraints[constraint.name].slack
            if not math.isnan(exact_slack):
                is_met = constraint.name not in exact.broken_constraints
                return SampledConstraint(mean, (low, high), exact_slack, is_met)
        is_clear = (low >= 0 or high < 0) and not self.is_partial
        return SampledConstraint(mean, (low, high), None, low >= 0 if is_clear else None)

    @property
    def quantiles(self) -> dict[float, float]:
        """The 5%, 25%, 50%, 75% and 95% quantiles of the returns, keyed by 0.05 and so on."""
        return dict(zip(QUANTILES, np.quantile(self.returns, QUANTILES).tolist(), strict=True))

    @property
    def n_cut(self) -> int:
        """The number of episodes that were truncated."""
        return int(self.were_cut.sum())

    @cached_property
    def exact_value(self) -> float | None:
        """The policy's expected return, or None where it has none that can be proved."""
        return None if self._exact is None else self._exact.mean_over(self.mdp.start)

    @cached_property
    def _exact(self) -> Solution | None:
        return _evaluated(self.policy)

    @property
    def is_partial(self) -> bool:
        """Whether episodes were truncated while their rewards still counted.

        If so, `interval` is for the return of the first `max_steps` steps, and not for the value.
        """
        rewards_still_count = self.mdp.discount**self.max_steps > 1000 * _NEGLIGIBLE_WEIGHT
        return not self.mdp.is_average and self.n_cut > 0 and rewards_still_count

    @property
    def is_misleading(self) -> bool:
        """Whether the exact value is so far outside `interval` that rare events were missed."""
        return self._misses(self.returns, self.exact_value)

    def _misses(self, samples: Array, exact: float | None) -> bool:
        if exact is None or self.is_partial:
            return False
        mean, (low, high) = float(samples.mean()), statistics.interval(samples)
        return abs(mean - exact) > 1.5 * (high - low) + 1e-6 * max(1.0, abs(mean))

    @cached_property
    def steps(self) -> Steps:
        """Every step of every episode, found by running them again from the seed.

        Rewards are costs if the objective is cost. A last one includes the discounted final value.
        """
        mdp = self.mdp
        steps = self._replayed(simulator_of(mdp, self.start))
        # Under a horizon, the remainders take the time out of the simulator's numbers.
        return Steps(
            states=steps.states % mdp.n_states,
            pairs=model_pairs(mdp, steps.pairs),
            rewards=mdp.sign * steps.rewards + 0.0,  # Adding 0.0 turns -0.0 into 0.0.
            next_states=steps.next_states % mdp.n_states,
        )

    @cached_property
    def step_measures(self) -> dict[str, Array]:
        """Each measure's amount in each of `steps`, drawn jointly with the reward."""
        if not self.measure_totals:
            return {}
        simulators = measure_simulators(self.mdp, simulator_of(self.mdp, self.start))
        return {name: self._replayed(simulator).rewards for name, simulator in simulators}

    @cached_property
    def step_shocks(self) -> Array | None:
        """With `logit`, the mean shock of the action in each of `steps`, signed as its reward."""
        if self.mdp.question.logit is None:
            return None
        shocks = mean_shocks(self.policy)
        pairs = self._replayed(simulator_of(self.mdp, self.start)).pairs
        return np.asarray(self.mdp.sign * shocks[pairs % len(shocks)] + 0.0)

    def _replayed(self, simulator: Simulator) -> Steps:
        limits, n_steps = self.mdp.limits, int(self.lengths.sum())
        if n_steps > limits.max_transitions:
            raise limits.exceeded("max_transitions", f"the episodes have {n_steps:,} steps")
        episodes = len(self.returns)
        return roll_out(
            self.policy, simulator, episodes, self.max_steps, self.seed, steps_to_keep=n_steps
        )[1]

    def flat_table(self, most: int | None = None) -> Batch:
        """Return a row for each of the first `most` episodes, or for all."""
        arrays = {
            "episode": np.arange(1, len(self.returns) + 1),
            "return": self.returns,
            "steps": self.lengths,
            "cut": self.were_cut,
        }
        arrays |= {measure_column(name, arrays): own for name, own in self.measure_totals.items()}
        columns: dict[str, Column] = {
            name: Numbers(array[:most], is_for_python=True) for name, array in arrays.items()
        }
        return Batch(columns, len(self.returns[:most]))

    def __repr__(self) -> str:
        episodes = counted(len(self.returns), "episode")
        figures = f"mean_return={self.mean_return:.6g}, standard_error={self.standard_error:.2g}"
        return f"<Simulation: {episodes}, {self.n_cut:,} cut, {figures}>"


def simulate(
    mdp: MDP,
    policy: PolicyLike = None,
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Simulation:
    """Run episodes of a policy, to estimate its value and see how its returns vary.

    Under the average criterion, each episode starts from the distribution that the policy settles
    into. From the model's own start, the mean would include the settling, which no number of
    episodes averages away.

    Args:
        mdp: The model.
        policy: The policy to follow, in any form that `evaluate` takes.
        episodes: How many episodes to run: by default 1,000, or 200 under the average criterion.
        max_steps: The number of steps after which an episode is truncated. By default it is the
            horizon, or enough for the discount to fall to 1e-9. At discount 1 it is 100,000, and
            under the average criterion 20,000.
        seed: The seed of the random numbers. By default a fresh one, which the result reports.
        progress: A function that is called, now and then, with the share of the episodes done.

    Returns:
        Each episode's return and length, with their statistics and the policy's exact value.

    Raises:
        SpecError: An argument is not valid, or the long-run distribution cannot be found.
        LimitError: The episodes, or without `max_steps` their steps, would be too many.
    """
    check_model(mdp)
    if episodes is None:
        episodes = _EPISODES_FOR_AVERAGE if mdp.is_average else _EPISODES
    episodes = checked_integer(episodes, "episodes")
    if episodes > mdp.limits.max_transitions:
        raise mdp.limits.exceeded("max_transitions", f"there are {episodes:,} episodes")

    step_budget = math.inf
    if max_steps is None:
        max_steps = _default_max_steps(mdp)
        # Only a huge horizon or a discount very near 1 makes the default longer than this.
        step_budget = max(mdp.limits.max_transitions, episodes * _MAX_STEPS_UNDISCOUNTED)
    max_steps = checked_integer(max_steps, "max_steps")
    if episodes * max_steps > step_budget and not mdp.terminal.any():
        raise too_many_steps(mdp, episodes * max_steps)

    followed = as_policy(mdp, policy)
    seed = seed_of(seed)
    start = _long_run_distribution(followed) if mdp.is_average else mdp.start
    simulator = simulator_of(mdp, start)
    n_passes = 1 + len(mdp.question.measures)

    def run(paying: Simulator, done: int, step_budget: float = math.inf) -> EpisodeLog:
        """Run all the episodes, as is done once for the reward and once for each measure."""

        def report(share: float) -> None:
            if progress is not None:
                progress((done + share) / n_passes)

        settings = episodes, max_steps, seed
        return roll_out(followed, paying, *settings, step_budget=step_budget, progress=report)[0]

    log = run(simulator, 0, step_budget)
    returns, divisor = log.returns, log.lengths if mdp.is_average else 1
    if mdp.question.logit is not None and followed.weights is not None:
        returns = returns + shock_totals(followed, simulator, episodes, max_steps, seed)
    returns = mdp.sign * returns / divisor + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    totals = {
        name: run(paying, done).returns / divisor
        for done, (name, paying) in enumerate(measure_simulators(mdp, simulator), 1)
    }
    return Simulation(followed, returns, log.lengths, log.truncated, max_steps, seed, start, totals)


def measure_column(name: str, taken: Container[str]) -> str:
    """Return the heading of a measure's column, which is its name unless that is taken."""
    return f"measures.{name}" if name.casefold() in taken else name


def value_from_start(policy: Policy) -> float:
    """Return the policy's exact value from the start, or NaN if it has none that can be proved."""
    exact = _evaluated(policy)
    value = None if exact is None else exact.mean_over(policy.mdp.start)
    return math.nan if value is None else value


def _evaluated(policy: Policy) -> Solution | None:
    try:
        return evaluate(policy.mdp, policy)
    except (SpecError, ConvergenceError):
        return None


def _default_max_steps(mdp: MDP) -> int:
    """Return a length of episode beyond which rewards should hardly matter."""
    if mdp.horizon is not None:
        return mdp.horizon
    if mdp.discount == 1:
        return _MAX_STEPS_FOR_AVERAGE if mdp.is_average else _MAX_STEPS_UNDISCOUNTED
    steps = 1
    if mdp.discount > 0:
        steps = math.ceil(math.log(_NEGLIGIBLE_WEIGHT) / math.log(mdp.discount))
    return max(steps, _STEPS_TO_TERMINATE) if mdp.terminal.any() else steps


def _long_run_distribution(policy: Policy) -> Array:
    """Return the share of its time that the policy spends in each state, in the long run."""
    shares = occupancy_measure(policy)
    if not abs(shares.sum() - 1) < 1e-6:
        raise input_error(
            "the process mixes too slowly to find its long-run distribution",
            remedy="Simulate a fixed number of steps from the start, with a horizon.",
        )
    return np.asarray(shares / shares.sum())
