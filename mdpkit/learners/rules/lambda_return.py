"""Monte Carlo and the λ-return: learning that waits until the episode has ended."""

from typing import NamedTuple

from numpy.random import Generator

from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.memory import Changes, CountedVisits, Trajectory
from mdpkit.learners.options import EXPLORATION_OPTIONS, PREDICTION_OPTIONS
from mdpkit.learners.parts import Parts
from mdpkit.learners.rules.importance_sampling import build_importance_sampling
from mdpkit.simulation.behaviour import BehaviourPolicy
from mdpkit.simulation.episodes import Transition


@with_methods
class LambdaReturn(NamedTuple):
    """Moves the value of each visited state towards its λ-return, when the episode ends.

        G[t] = r[t] + discount * ((1 - λ) * V(s[t+1]) + λ * G[t+1])
        V(s[t]) += step_size * (G[t] - V(s[t]))

    At λ = 1, `G` is the plain return, and this is Monte Carlo prediction. Monte Carlo control has
    `Q(s,a)` in place of `V(s)`, and explores by it.

    See Watkins (1989), "Learning from delayed rewards", and Sutton and Barto, section 12.1 for the
    λ-return and sections 5.1 and 5.4 for Monte Carlo.
    """

    behaviour: BehaviourPolicy
    estimates: Estimates
    changes: Changes
    trajectory: Trajectory
    trace_decay: float
    counted: CountedVisits
    needs_next_action: bool

    def begin(self, episode: int) -> None:
        """Set the episode's step size."""
        self.estimates.prepare(episode)

    def update(self, step: Transition, rng: Generator) -> None:
        """Keep the step, and if it is the last, update each visit in the order of time."""
        trajectory = self.trajectory
        trajectory.keep(self.estimates.item_of(step), step)
        if not step.done:
            return
        trajectory.replace_rewards_by_returns(step, self.estimates, self.trace_decay)
        returns = trajectory.rewards
        for time in range(step.time + 1):
            item = trajectory.items[time]
            if self.counted.admits(item):
                error = returns[time] - self.estimates.estimate(item)
                self.changes.add_correction(self.estimates, item, error)
        self.counted.visited.clear()
        self.changes.flush()


def _build_monte_carlo(parts: Parts) -> Rule:
    estimates = parts.state_estimates(parts.step_sizes.for_returns())
    if "behaviour" in parts.options:
        return build_importance_sampling(parts, estimates)
    return _lambda_return(parts, parts.followed_policy, estimates, trace_decay=1.0)


def _build_monte_carlo_control(parts: Parts) -> Rule:
    # A plain mean would never forget the returns of the first, poor policies.
    estimates = parts.pair_estimates(parts.step_sizes.usual())
    return _lambda_return(parts, parts.exploration(estimates), estimates, trace_decay=1.0)


def _build_lambda_return(parts: Parts) -> Rule:
    estimates = parts.state_estimates(parts.step_sizes.usual())
    return _lambda_return(parts, parts.followed_policy, estimates, parts.trace_decay())


MONTE_CARLO = Learner(
    "monte-carlo", (*PREDICTION_OPTIONS, "visits", "behaviour", "importance"), _build_monte_carlo
)
MONTE_CARLO_CONTROL = Learner(
    "monte-carlo-control", (*EXPLORATION_OPTIONS, "visits"), _build_monte_carlo_control
)
LAMBDA_RETURN = Learner("lambda-return", (*PREDICTION_OPTIONS, "trace_decay"), _build_lambda_return)


def _lambda_return(
    parts: Parts, behaviour: BehaviourPolicy, estimates: Estimates, trace_decay: float
) -> LambdaReturn:
    return LambdaReturn(
        behaviour=behaviour,
        estimates=estimates,
        changes=parts.changes(estimates),
        trajectory=parts.trajectory(),
        trace_decay=trace_decay,
        counted=parts.counted_visits(estimates),
        needs_next_action=estimates.is_by_pair,
    )
