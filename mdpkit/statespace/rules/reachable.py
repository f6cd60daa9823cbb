"""Finding the states that can be reached from the start.

A breadth-first search pays numpy's overhead once a round, which is ruinous on a deep, narrow graph.
So once it has spent enough on rounds, it guesses: it expands many likely states at once, and
searches among them in compiled code. A guess can waste time, in proportion to what was already
spent, but it never changes the result.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array, positions_in, sorted_set
from mdpkit.base.clock import checkpoint
from mdpkit.base.digraph import reached_through
from mdpkit.base.errors import ROOT, LimitError
from mdpkit.base.limits import Limits
from mdpkit.model.domains import StateSpace
from mdpkit.statespace.rules.expand import Expander, Expansion

_ROUND_COST = 20_000
"""The overhead of a round, as a number of outcomes that could be evaluated in that time."""
_PERIOD = 12
"""The rounds over which the frontier's drift is measured: a multiple of the usual short cycles."""
_WASTE = 8
"""A guess may cost this many times the work that justifies it."""
_LARGEST_DRIFT_GUESS = 2**20
_SCOUTS = 4
_MANY_FOUND = 32
"""Scouting goes on while a round finds this many new states."""
_MOST_SCOUTING_ROUNDS = 24


def expand_reachable(expander: Expander, start: Array, limits: Limits) -> Expansion:
    """Return the expansion of exactly the states that can be reached from the sorted keys `start`.

    Raises:
        LimitError: If they are too many, or have too many transitions.
    """
    return _Search(expander, start, limits).run()


class _KeySet:
    """A set of keys, as sorted runs of doubling length, so that adding a few never copies all."""

    def __init__(self) -> None:
        self._runs: list[Array] = []

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def add(self, keys: Array) -> Array:
        """Add sorted keys, and return those that are new."""
        for run in reversed(self._runs):
            keys = keys[positions_in(run, keys) < 0]
        self._runs.append(keys)
        while len(self._runs) > 1 and len(self._runs[-2]) <= 2 * len(self._runs[-1]):
            self._runs[-2:] = [np.sort(np.concatenate(self._runs[-2:]), kind="stable")]
        return keys

    def sorted(self) -> Array:
        """Return all the keys in order."""
        return np.sort(np.concatenate(self._runs), kind="stable")


class _Search:
    """A breadth-first search, in which a guess now and then stands in for many rounds."""

    def __init__(self, expander: Expander, start: Array, limits: Limits) -> None:
        self.expander = expander
        self.space = expander.program.variables.space
        self.start = start
        self.limits = limits
        self.found = _KeySet()
        self.frontier = self.found.add(start)
        self.recent_frontiers: deque[Array] = deque(maxlen=_PERIOD + 1)
        # The work of the plain rounds so far.
        self.n_rounds = 0
        self.n_expanded = 0
        self.n_outcomes = 0
        # The states that good guesses have found, which pay for larger guesses.
        self.n_guessed = 0
        self.next_guess_round = _PERIOD
        self.may_guess_all = self.space.size <= limits.max_states

    @property
    def fan_out(self) -> float:
        """The mean number of outcomes of the states expanded so far."""
        return max(1.0, self.n_outcomes / max(1, self.n_expanded))

    def run(self) -> Expansion:
        """Search until no state is new, and return the expansion of all that were found."""
        self._scout()
        while len(self.frontier) and len(self.found) < self.space.size:
            checkpoint(f"compiling: {len(self.found):,} states found")
            remedy = "Make the model stop, or narrow its ranges."
            self.limits.check_states(len(self.found), ROOT / "variables", remedy)
            self.recent_frontiers.append(self.frontier)
            guess = self._guess()
            expansion = None if guess is None else self._expand_guess(guess)
            if expansion is None:
                expansion = self._expand_frontier()
                if len(self.found) == len(expansion.keys):
                    return expansion
                continue
            self._search_within(expansion)
            if len(self.found) == len(expansion.keys) == self.space.size:
                return expansion
        self.limits.check_states(len(self.found), ROOT / "variables")
        return self.expander.expand(self.found.sorted(), self.limits)

    def _scout(self) -> None:
        """Where one state leads to very many, let a few of each round find nearly all the rest.

        All that they find is left on the frontier. If nothing else can be reached, the first
        plain round is then the last, and no state is expanded twice but the scouts.
        """
        if len(self.frontier) > _SCOUTS or self.space.size <= len(self.found):
            return
        self._expand_frontier()
        new = self.frontier
        if len(new) < _MANY_FOUND:
            return
        for _ in range(_MOST_SCOUTING_ROUNDS):
            if len(new) < _MANY_FOUND or len(self.found) >= min(
                self.space.size, self.limits.max_states
            ):
                break
            scouts = new[np.linspace(0, len(new) - 1, _SCOUTS).astype(int)]
            new = self.found.add(self.expander.expand(scouts, self.limits).targets)
        self.frontier = self.found.sorted()

    def _expand_frontier(self) -> Expansion:
        """Do one plain round."""
        expansion = self.expander.expand(self.frontier, self.limits)
        self.n_rounds += 1
        self.n_expanded += len(self.frontier)
        self.n_outcomes += expansion.n_outcomes
        self.frontier = self.found.add(expansion.targets)
        # With later steps or stages, rounds repeat each other's work, so the count is too high.
        if not self.expander.program.then and not expansion.structure:
            self.limits.check_transitions(self.n_outcomes)
        return expansion

    def _guess(self) -> Array | None:
        """Return sorted keys that include the frontier, or None if it is too early to guess.

        The guess is every combination of the variables, once that is affordable. Until then it is
        the states toward which the frontier is drifting.
        """
        fan_out = self.fan_out
        spent = self.n_rounds * _ROUND_COST + self.n_guessed * fan_out
        if self.may_guess_all and self.space.size * fan_out <= _WASTE * spent:
            self.may_guess_all = False
            return np.arange(self.space.size, dtype=self.space.key_type)
        if self.n_rounds >= self.next_guess_round and len(self.recent_frontiers) > _PERIOD:
            self.next_guess_round = 2 * self.n_rounds
            size = int(_PERIOD * _ROUND_COST / fan_out) + self.n_guessed
            return _extrapolate(self.space, self.recent_frontiers, min(size, _LARGEST_DRIFT_GUESS))
        return None

    def _expand_guess(self, guess: Array) -> Expansion | None:
        """Expand a guess, or drop it if its states have far more outcomes than those so far."""
        allowance = int(_WASTE * self.fan_out * len(guess)) + _WASTE * _ROUND_COST
        limits = replace(self.limits, max_transitions=min(self.limits.max_transitions, allowance))
        try:
            return self.expander.expand(guess, limits)
        except LimitError:
            return None

    def _search_within(self, expansion: Expansion) -> None:
        """Add all that can be reached through the guessed states. Those beyond are the frontier."""
        guess = expansion.keys
        target_states = positions_in(guess, expansion.targets)
        # A search from one state needs no copy of the graph, and the start is usually one state.
        sources = positions_in(
            guess, self.start if len(guess) == self.space.size else self.frontier
        )
        is_reached = reached_through(
            expansion.state_offsets, expansion.factors, target_states, sources
        )
        new = self.found.add(expansion.targets[is_reached])
        if _WASTE * len(new) >= len(guess):
            self.n_guessed += len(new)
            self.next_guess_round = self.n_rounds + _PERIOD
        if len(guess) == self.space.size:
            self.frontier = new[:0]  # Nothing lies beyond.
        else:
            self.frontier = new[positions_in(guess, new) < 0]
        self.recent_frontiers.clear()


def _extrapolate(space: StateSpace, frontiers: deque[Array], size: int) -> Array | None:
    """Return about `size` keys: the recent frontiers, repeated along the way they have moved.

    The result is None if there is room for too few repeats to be worth it.
    """
    pattern_keys = np.concatenate(list(frontiers)[1:])
    if size < 4 * len(pattern_keys):
        return None
    pattern = space.decode(pattern_keys)
    # The two ends of the frontier may be moving apart, so each has its own drift.
    oldest_ends = space.decode(frontiers[0][[0, -1]])
    newest_ends = space.decode(frontiers[-1][[0, -1]])
    drifts = {
        tuple(int(newest_ends[name][end] - oldest_ends[name][end]) for name in space.domains)
        for end in (0, 1)
    }
    repeats = np.arange(size // len(pattern_keys) // len(drifts))[:, np.newaxis]
    guesses = [frontiers[-1]]
    for drift in drifts:
        moved = {
            name: (pattern[name] + repeats * shift).ravel()
            for name, shift in zip(space.domains, drift, strict=True)
        }
        in_domains = [
            (indices >= 0) & (indices < space.domains[name].size) for name, indices in moved.items()
        ]
        is_inside = np.logical_and.reduce(in_domains)
        guesses.append(space.encode({name: indices[is_inside] for name, indices in moved.items()}))
    return sorted_set(np.concatenate(guesses))
