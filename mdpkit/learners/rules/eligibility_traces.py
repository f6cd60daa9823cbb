"""Backward views, which share each TD error among all that was visited lately."""

from typing import NamedTuple

from numpy.random import Generator

from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates, greedy_bootstrap
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.memory import Traces
from mdpkit.learners.options import EXPLORATION_OPTIONS, PREDICTION_OPTIONS, TRACE_OPTIONS
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import BehaviourPolicy, ExplorationPolicy
from mdpkit.simulation.episodes import Transition


@with_methods
class TDLambda(NamedTuple):
    """TD(λ) on the values of states, or Sarsa(λ) on those of pairs.

        error = r + discount * V(s') - V(s)
        V += step_size * error * e

    Here `e` is the vector of `Traces`, and Sarsa(λ) has `Q(s,a)` in place of `V(s)`.

    See Sutton (1988), "Learning to predict by the methods of temporal differences"; Rummery and
    Niranjan (1994), "On-line Q-learning using connectionist systems"; and Sutton and Barto,
    sections 12.2 and 12.7.
    """

    behaviour: BehaviourPolicy
    estimates: Estimates
    traces: Traces
    needs_next_action: bool

    def begin(self, episode: int) -> None:
        """Set the episode's step size, and clear the traces."""
        self.estimates.prepare(episode)
        self.traces.eligibility.clear()

    def update(self, step: Transition, rng: Generator) -> None:
        """Share the step's TD error by the traces."""
        error = self.estimates.td_error(step)
        self.traces.spread(self.estimates, step, error)
        if step.done:
            self.traces.changes.flush()


def build_td_lambda(parts: Parts) -> Rule:
    """Return TD(λ), which is off-policy if the parts have a behaviour."""
    estimates = parts.state_estimates(parts.step_sizes.with_traces(parts.trace_decay()))
    behaviour = parts.followed_policy
    traces = parts.traces(estimates)
    return TDLambda(behaviour, estimates, traces, needs_next_action=False)


def _build_sarsa_lambda(parts: Parts) -> Rule:
    estimates = parts.pair_estimates(parts.step_sizes.with_traces(parts.trace_decay()))
    behaviour = parts.exploration(estimates)
    traces = parts.traces(estimates)
    return TDLambda(behaviour, estimates, traces, needs_next_action=True)


TD_LAMBDA = Learner(
    "td-lambda", (*PREDICTION_OPTIONS, *TRACE_OPTIONS, "behaviour"), build_td_lambda
)
SARSA_LAMBDA = Learner("sarsa-lambda", EXPLORATION_OPTIONS + TRACE_OPTIONS, _build_sarsa_lambda)


@with_methods
class WatkinsQLambda(NamedTuple):
    """Watkins's Q(λ): Q-learning's error, shared by traces that last while actions are greedy.

        error = r + discount * max_b Q(s',b) - Q(s,a)
        Q += step_size * error * e
        e = 0, if a' is not greedy

    What follows an exploring action says nothing of the greedy policy. A tie counts as greedy.

    See Watkins (1989), "Learning from delayed rewards", and Sutton and Barto, section 12.10.
    """

    behaviour: ExplorationPolicy
    estimates: Estimates
    traces: Traces
    needs_next_action: bool = True

    def begin(self, episode: int) -> None:
        """Set the episode's step size, and clear the traces."""
        self.estimates.prepare(episode)
        self.traces.eligibility.clear()

    def update(self, step: Transition, rng: Generator) -> None:
        """Share the step's error by the traces, and clear them if the next action explores."""
        best = greedy_bootstrap(self.behaviour, step.next_state, step.terminated)
        next_action_explores = self.estimates.bootstrap(step) < best
        error = step.reward + step.discount * best - self.estimates.estimate(step.pair)
        self.traces.spread(self.estimates, step, error)
        if next_action_explores:
            self.traces.eligibility.clear()


def _build_q_lambda(parts: Parts) -> Rule:
    estimates = parts.pair_estimates(parts.step_sizes.with_traces(parts.trace_decay()))
    return WatkinsQLambda(parts.exploration(estimates), estimates, parts.traces(estimates))


Q_LAMBDA = Learner("q-lambda", EXPLORATION_OPTIONS + TRACE_OPTIONS, _build_q_lambda)
