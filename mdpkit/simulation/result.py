"""The result of `simulate` for an MDP: the episodes' returns, and on demand their steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mdpkit.base.arrays import Array, offsets_of
from mdpkit.base.errors import SpecError
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.simulation.idle_events import skipping_idle_events
from mdpkit.simulation.returns import NEGLIGIBLE_WEIGHT, Returns
from mdpkit.simulation.rollouts import Steps, mean_shocks, roll_out
from mdpkit.simulation.simulator import (
    model_pairs,
    running_sums,
)
from mdpkit.simulation.timed_simulator import AnySimulator, paying_measures, simulator_for
from mdpkit.solvers.solution import ConvergenceError, Solution
from mdpkit.solvers.solve import evaluate


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Returns):
    """The episodes that `simulate` ran, and their statistics.

    Attributes:
        policy: The policy that was followed.
        returns: Each episode's discounted return, which is a cost if the objective is cost. Under
            the average criterion it is per step, or per unit of time, and then their mean is the
            total return over the total time. With `logit`, it includes the mean shock of each
            action that was chosen.
        lengths: Each episode's number of steps.
        were_cut: Whether each episode was truncated at `max_steps`, or in continuous time
            because the discount had become negligible.
        max_steps: The most steps that an episode was allowed.
        seed: The seed that gives these episodes again.
        start: The distribution of each episode's first state.
        measure_totals: For each measure, what each episode collected, added up as its return is.
        times: How long each episode lasted, which is inf if it came to stay in a state for ever.
            In discrete time it is the number of steps.
        n_unsettled: Under the average criterion, how many episodes were cut before they had
            reached their long run.
    """

    policy: Policy
    returns: Array
    lengths: Array
    were_cut: Array
    max_steps: int
    seed: int
    start: Array
    measure_totals: Mapping[str, Array] = field(default_factory=dict)
    times: Array = field(default_factory=lambda: np.zeros(0))
    n_unsettled: int = 0

    @property
    def mdp(self) -> MDP:
        """The model that was simulated."""
        return self.policy.mdp

    @cached_property
    def _exact(self) -> Solution | None:
        return _evaluated(self.policy)

    @property
    def skips_idle_events(self) -> bool:
        """Whether runs of events that change nothing were drawn as single steps."""
        return self._sampled_policy is not self.policy

    @property
    def starts_in_long_run(self) -> bool:
        """Whether the first states were drawn from the policy's long-run distribution."""
        has_own_start = self.mdp.timing is not None and np.array_equal(self.start, self.mdp.start)
        return self.mdp.is_average and not has_own_start

    @cached_property
    def _sampled_policy(self) -> Policy:
        return skipping_idle_events(self.policy)

    @cached_property
    def steps(self) -> Steps:
        """Every step of every episode, found by running them again from the seed.

        Rewards are costs if the objective is cost. A last one includes the discounted final value.
        In continuous time, a reward is all that its step earns, discounted to the step's start.
        """
        mdp = self.mdp
        steps, _ = self._own_steps
        # Under a horizon, the remainders take the time out of the simulator's numbers.
        return Steps(
            states=steps.states % mdp.n_states,
            pairs=model_pairs(mdp, steps.pairs),
            rewards=mdp.sign * steps.rewards + 0.0,  # Adding 0.0 turns -0.0 into 0.0.
            next_states=steps.next_states % mdp.n_states,
        )

    @property
    def step_durations(self) -> Array:
        """How long each of `steps` lasted. In discrete time that is 1."""
        return self._own_steps[1]

    @cached_property
    def step_times(self) -> Array:
        """The time at which each of `steps` began, since the start of its episode."""
        offsets = offsets_of(self.lengths)
        earlier = np.roll(self.step_durations, 1)
        earlier[offsets[:-1][self.lengths > 0]] = 0.0
        return running_sums(earlier, offsets)

    @cached_property
    def step_measures(self) -> dict[str, Array]:
        """Each measure's amount in each of `steps`, drawn jointly with the reward."""
        if not self.measure_totals:
            return {}
        simulators = paying_measures(self._sampled_policy.mdp, self._simulator())
        return {name: self._replayed(simulator)[0].rewards for name, simulator in simulators}

    @cached_property
    def step_shocks(self) -> Array | None:
        """With `logit`, the mean shock of the action in each of `steps`, signed as its reward."""
        if self.mdp.question.logit is None:
            return None
        shocks = mean_shocks(self.policy)
        pairs = self._own_steps[0].pairs
        return np.asarray(self.mdp.sign * shocks[pairs % len(shocks)] + 0.0)

    @cached_property
    def _own_steps(self) -> tuple[Steps, Array]:
        return self._replayed(self._simulator())

    def _simulator(self) -> AnySimulator:
        return simulator_for(self._sampled_policy.mdp, self.start, cut_time(self.mdp))

    def _replayed(self, simulator: AnySimulator) -> tuple[Steps, Array]:
        limits, n_steps = self.mdp.limits, int(self.lengths.sum())
        if n_steps > limits.max_transitions:
            raise limits.exceeded("max_transitions", f"the episodes have {n_steps:,} steps")
        settings = len(self.returns), self.max_steps, self.seed
        return roll_out(self._sampled_policy, simulator, *settings, steps_to_keep=n_steps)[1:]


def cut_time(mdp: MDP) -> float:
    """Return the time at which the discount has become negligible, or inf if it never does."""
    if mdp.discount == 1:
        return math.inf
    return math.log(NEGLIGIBLE_WEIGHT) / math.log(max(mdp.discount, NEGLIGIBLE_WEIGHT))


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
