"""What is known so far of where decisions matter, from which each sample is made.

At first that is the optimal policy's visits. A rule that errs goes elsewhere too, and may lose more
there than was foreseen. So the decisions at which it errs are added with its own visits, as in
DAgger (Ross, Gordon and Bagnell, 2011).
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array, positions_in
from mdpkit.explanations.regrets import Regrets
from mdpkit.explanations.sample import Sample, Weighted, drawn
from mdpkit.explanations.terms import Points
from mdpkit.explanations.trials import Trial, finite_start
from mdpkit.explanations.visits import are_rough, visits_by_time
from mdpkit.model.policy import Policy
from mdpkit.solvers.solution import Solution

MOST_TAKEN_WHOLE = 4_000
"""A model with no more decisions than this is its own sample."""
_N_VISITED = 2_000
_N_ANYWHERE = 700
_N_ADDED = 500


class Evidence:
    """A growing set of decisions with weights.

    Args:
        optimum: The solved model.
        allowed_loss: What a rule may lose.
        is_whole: Whether to take every decision, however many there are.
    """

    def __init__(self, optimum: Solution, allowed_loss: float, *, is_whole: bool) -> None:
        self._optimum, self._mdp = optimum, optimum.mdp
        self._rng = np.random.default_rng(0)
        self._is_whole = is_whole
        start = finite_start(optimum)
        size = abs(optimum.mean_over(start) or 0.0) if start.any() else 0.0
        self._scale = size if size > optimum.error_bound else 1.0
        visited = self._drawn(visits_by_time(optimum.policy), _N_VISITED)
        keys = np.union1d(visited.keys, self._anywhere())
        regrets = Regrets(optimum, self._points(keys))
        self._keys = keys
        self.sample = Sample(regrets, _at(keys, visited), np.zeros(len(keys)), allowed_loss)

    def add_unavailable(self, places: Iterable[tuple[int, Array]]) -> None:
        """Add some of the decisions at which a rule's action was not available."""
        keys = np.concatenate([time * self._mdp.n_states + states for time, states in places])
        # Those at the ends are the likeliest to lie next to where it is available.
        positions = np.linspace(0, len(keys) - 1, _N_ADDED).astype(np.int64)
        self._include(keys[np.union1d(positions, self._rng.integers(len(keys), size=_N_ADDED))])

    def add_mistakes(self, trial: Trial) -> None:
        """Add the decisions at which a rule differs from the optimum, with the rule's visits."""
        loss = min(trial.loss, 1.0)
        for exactly in (False, True) if are_rough(self._mdp) else (True,):
            visits = visits_by_time(trial.policy, exactly=exactly)
            own = self._add_visits(self._where_different(trial.policy, visits))
            if self.sample.cost(trial.rule) >= loss / 2:
                return
        if not own.any():  # Its value has no limit somewhere that the start never leads to.
            everywhere = ((time, np.ones(self._mdp.n_states)) for time in self._times)
            own = self._add_visits(self._where_different(trial.policy, everywhere))
        if own.any():
            self.sample = replace(self.sample, blame=self.sample.blame + loss * own / own.sum())

    def _add_visits(self, by_time: Iterable[tuple[int, Array]]) -> Array:
        """Raise the weights to these, and return these for each decision of the sample."""
        visited = self._drawn(by_time, 2 * _N_ADDED)
        self._include(visited.keys)
        own = _at(self._keys, visited)
        self.sample = replace(self.sample, weights=np.maximum(self.sample.weights, own))
        return own

    def around(self, solution: Solution) -> Sample:
        """A sample from a rule's own visits and Q values, which judges small changes exactly."""
        visited = self._drawn(visits_by_time(solution.policy), _N_VISITED)
        keys = np.union1d(visited.keys, self._keys)
        regrets = Regrets(solution, self._points(keys))
        return Sample(regrets, _at(keys, visited), np.zeros(len(keys)), self.sample.allowed_loss)

    @property
    def _times(self) -> range:
        return range(self._mdp.horizon or 1)

    def _anywhere(self) -> Array:
        """The keys of all decisions, or of some that are spread evenly over them."""
        states = np.flatnonzero(~self._mdp.terminal)
        count = len(states) * len(self._times)
        chosen = np.arange(count) if self._is_whole else self._rng.integers(count, size=_N_ANYWHERE)
        times, positions = np.divmod(chosen, len(states))
        return np.asarray(times * self._mdp.n_states + states[positions])

    def _drawn(self, by_time: Iterable[tuple[int, Array]], size: int) -> Weighted:
        has_choice = np.diff(self._mdp.state_offsets) > 1
        scaled = ((time, visits * has_choice / self._scale) for time, visits in by_time)
        if self._is_whole:
            size = self._mdp.n_states * len(self._times)
        return drawn(scaled, size, self._rng)

    def _where_different(
        self, policy: Policy, by_time: Iterable[tuple[int, Array]]
    ) -> Iterator[tuple[int, Array]]:
        own, best = policy.ranks, self._optimum.policy.ranks
        assert own is not None and best is not None
        for time, visits in by_time:
            yield time, visits * (own[min(time, len(own) - 1)] != best[min(time, len(best) - 1)])

    def _points(self, keys: Array) -> Points:
        times, states = np.divmod(keys, self._mdp.n_states)
        return Points(self._mdp.states, states, times)

    def _include(self, new_keys: Array) -> None:
        keys, old = np.union1d(self._keys, new_keys), self.sample
        if len(keys) > len(self._keys):
            weights = _at(keys, Weighted(self._keys, old.weights))
            blame = _at(keys, Weighted(self._keys, old.blame))
            regrets = Regrets(self._optimum, self._points(keys))
            self._keys, self.sample = keys, Sample(regrets, weights, blame, old.allowed_loss)


def _at(keys: Array, weighted: Weighted) -> Array:
    """The weight of each of some sorted keys, among which all of these are."""
    weights = np.zeros(len(keys))
    weights[positions_in(keys, weighted.keys)] = weighted.weights
    return weights
