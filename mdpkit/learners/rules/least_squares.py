"""LSTD, which solves for the TD fixed point of the steps seen so far, and has no step size."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpkit.base.arrays import Array
from mdpkit.base.errors import input_error
from mdpkit.base.jit import with_methods
from mdpkit.learners.estimates import Estimates
from mdpkit.learners.learner import Learner, Rule
from mdpkit.learners.memory import Traces
from mdpkit.learners.parts import Parts
from mdpkit.simulation.behaviour import BehaviourPolicy
from mdpkit.simulation.episodes import Transition

_MOST_WEIGHTS = 5_000
_RIDGE = 1e-12
"""The share of an equation's scale that is added to the diagonal, for dependent features."""


@with_methods
class LeastSquaresTD(NamedTuple):
    """Sums up the equations `A weights = b` that TD(λ) would settle at. By default λ is 0.

        A += e (x - discount * x')ᵀ
        b += r * e

    Here `e` is the vector of `Traces`. The equations are solved only when weights are asked for.

    See Bradtke and Barto (1996), "Linear least-squares algorithms for temporal difference
    learning"; Boyan (2002), "Technical update: least-squares temporal difference learning"; and
    Sutton and Barto, section 9.8.
    """

    behaviour: BehaviourPolicy
    estimates: Estimates
    traces: Traces
    a_matrix: Array
    b_vector: Array
    squares: Array
    """The sum of the squares of each trace, which is the scale of its equation."""
    first_weights: Array
    needs_next_action: bool = False

    def begin(self, episode: int) -> None:
        """Clear the traces."""
        self.traces.eligibility.clear()

    def update(self, step: Transition, rng: Generator) -> None:
        """Add the step to the equations."""
        eligibility = self.traces.eligibility
        self.traces.mark(self.estimates, step)
        for position in range(eligibility.n_live[0]):
            row = eligibility.live[position]
            trace = eligibility.amounts[row]
            self.squares[row] += trace * trace
            self.b_vector[row] += step.reward * trace
            self.add_to_row(row, step.state, trace)
            if not step.terminated:
                self.add_to_row(row, step.next_state, -step.discount * trace)

    def add_to_row(self, row: int, state: int, factor: float) -> None:
        """Add a multiple of a state's features to a row of `A`."""
        features = self.estimates.features
        for position in range(features.n_active(state)):
            column, amount = features.active_feature(state, position)
            self.a_matrix[row, column] += factor * amount

    def settle(self) -> None:
        """Solve for the weights. What the steps leave open stays as it began."""
        ridge = np.where(self.squares > 0, _RIDGE * self.squares, 1.0)
        residual = self.b_vector - self.a_matrix @ self.first_weights
        change = np.linalg.solve(self.a_matrix + np.diag(ridge), residual)
        self.estimates.weights[:] = self.first_weights + change


def _build_lstd(parts: Parts) -> Rule:
    estimates = parts.state_estimates(parts.step_sizes.usual())
    size = len(estimates.weights)
    if size > _MOST_WEIGHTS:
        raise input_error(
            f"lstd takes at most {_MOST_WEIGHTS:,} weights, and here there are {size:,}",
            remedy="Its matrix has their square. Give fewer features, or use td-lambda.",
        )
    return LeastSquaresTD(
        behaviour=parts.followed_policy,
        estimates=estimates,
        traces=parts.traces(estimates, default_decay=0.0),
        a_matrix=np.zeros((size, size)),
        b_vector=np.zeros(size),
        squares=np.zeros(size),
        first_weights=estimates.weights.copy(),
    )


LSTD = Learner("lstd", ("policy", "behaviour", "trace_decay"), _build_lstd, without=("step_size",))
