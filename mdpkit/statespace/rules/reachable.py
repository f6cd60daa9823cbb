"""Finding the states that can be reached from the start.

A breadth-first search pays numpy's overhead once a round, which is ruinous on a deep, narrow graph.
So once it has spent enough on rounds, it guesses: it expands many likely states at once, and
searches among them in compiled code. A guess can waste time, in proportion to what was already
spent, but it never changes the result.

Where several ranks compile the model, each keeps and expands the states in its own range of keys.
The ranges move as states are found, so that no rank has many more than its share.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from mdpkit.base.arrays import Array, positions_in, sorted_set
from mdpkit.base.clock import checkpoint
from mdpkit.base.digraph import reached_through
from mdpkit.base.errors import ROOT, LimitError
from mdpkit.base.limits import Limits
from mdpkit.base.shares import own_range
from mdpkit.model.domains import StateSpace
from mdpkit.statespace.ownership import Owners, balanced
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
_IMBALANCE = 1.5
_MOST_SEARCHES = 8
"""Paths that cross between ranks more often than this are left to rounds and other guesses."""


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
    """A breadth-first search, in which a guess now and then stands in for many rounds.

    `found` and `frontier` have only the keys that this rank owns. All counts are of all the ranks,
    which therefore make the same choices.
    """

    def __init__(self, expander: Expander, start: Array, limits: Limits) -> None:
        self.expander = expander
        self.comm = expander.comm
        self.space = expander.program.variables.space
        self.start = start
        self.limits = limits
        self.owners = Owners.of(start, self.comm)
        self.found = _KeySet()
        self.n_found = 0
        self.frontier = self._add(start)
        self.recent_frontiers: deque[Array] = deque(maxlen=_PERIOD + 1)
        # The work of the plain rounds so far.
        self.n_rounds = 0
        self.n_expanded = 0
        self.n_outcomes = 0
        # The states that good guesses have found, which pay for larger guesses.
        self.n_guessed = 0
        self.next_guess_round = _PERIOD
        self.may_guess_all = self.space.size <= limits.max_states * self.comm.size

    @property
    def fan_out(self) -> float:
        """The mean number of outcomes of the states expanded so far."""
        return max(1.0, self.n_outcomes / max(1, self.n_expanded))

    def run(self) -> Expansion:
        """Search until no state is new, and return the expansion of all that were found."""
        self._scout()
        while not self._is_over():
            checkpoint(f"compiling: {self.n_found:,} states found")
            self._check_size("Make the model stop, or narrow its ranges.")
            self._keep_balance()
            expansion = self._guess_all() or self._guess_ahead() or self._expand_frontier()
            if self._is_final(expansion):
                return expansion
            del expansion  # It need not outlive the next.
        self._check_size()
        return self.expander.expand(balanced(self.found.sorted(), self.comm), self.limits)

    def _is_over(self) -> bool:
        return self.n_found == self.space.size or not self.comm.any(len(self.frontier))

    def _check_size(self, remedy: str = "") -> None:
        self.limits.check_states(self.n_found // self.comm.size, ROOT / "variables", remedy)

    def _is_final(self, expansion: Expansion) -> bool:
        """Whether the search is over, and this has a fair share of just the states it found."""
        keys = expansion.keys
        fair = len(own_range(self.n_found, self.comm))
        is_complete = self._is_over() and len(keys) == len(self.found) == fair
        return self.comm.all(is_complete and np.array_equal(keys, self.found.sorted()))

    # Who owns what

    def _add(self, keys: Array) -> Array:
        """Hand sorted keys to their owners, and return those that are new to this rank."""
        new = self.found.add(self.owners.routed(keys))
        self.n_found += self.comm.sum(len(new))
        return new

    def _keep_balance(self) -> None:
        """Share the states out afresh if any rank has far more than its share."""
        if self.comm.any(len(self.found) > 1 + _IMBALANCE * self.n_found / self.comm.size):
            self._hand_over(Owners.of(balanced(self.found.sorted(), self.comm), self.comm))

    def _hand_over(self, owners: Owners) -> None:
        keys = self.found.sorted()
        self.owners, self.found = owners, _KeySet()
        self.found.add(owners.routed(keys))
        self.frontier = owners.routed(self.frontier)

    # Plain rounds

    def _scout(self) -> None:
        """Where one state leads to very many, let a few of each round find nearly all the rest.

        All that they find is left on the frontier. If nothing else can be reached, the first
        plain round is then the last, and no state is expanded twice but the scouts.
        """
        if self.n_found > _SCOUTS or self.space.size <= self.n_found:
            return
        self._expand_frontier()
        new = self.frontier
        if self.comm.sum(len(new)) < _MANY_FOUND:
            return
        most = min(self.space.size, self.limits.max_states)
        for _ in range(_MOST_SCOUTING_ROUNDS):
            if self.comm.sum(len(new)) < _MANY_FOUND or self.n_found >= most:
                break
            scouts = new[np.linspace(0, len(new) - 1, min(_SCOUTS, len(new))).astype(int)]
            new = self._add(self.expander.expand(scouts, self.limits).targets)
            self._keep_balance()
        self.frontier = self.found.sorted()

    def _expand_frontier(self) -> Expansion:
        """Do one plain round."""
        expansion = self.expander.expand(self.frontier, self.limits)
        self.n_rounds += 1
        self.n_expanded += self.comm.sum(len(self.frontier))
        self.n_outcomes += self.comm.sum(expansion.n_outcomes)
        self.frontier = self._add(expansion.targets)
        # With later steps or stages, rounds repeat each other's work, so the count is too high.
        if not self.expander.program.then and not expansion.structure:
            self.limits.check_transitions(self.n_outcomes // self.comm.size)
        return expansion

    # Guesses. Each gives None if it is too early for it, or if it has been dropped.

    def _guess_all(self) -> Expansion | None:
        """Once that is affordable, expand every combination of the variables."""
        spent = self.n_rounds * _ROUND_COST + self.n_guessed * self.fan_out
        work = self.space.size * self.fan_out / self.comm.size
        if not self.may_guess_all or work > _WASTE * spent:
            return None
        self.may_guess_all = False
        own = own_range(self.space.size, self.comm)
        guess = np.arange(own.start, own.stop, dtype=self.space.key_type)
        expansion = self._expand_guess(guess)
        if expansion is None:
            return None
        self._hand_over(Owners.of(guess, self.comm))
        self._search_own_parts(expansion, own)
        self.recent_frontiers.clear()
        return expansion

    def _search_own_parts(self, expansion: Expansion, own: range) -> None:
        """Let each rank search the range that it has expanded, from wherever others enter it."""
        # A search from one state needs no copy of the graph, and the start is usually one state.
        if self.comm.size == 1:
            self.frontier = self.start
        n_searches = 0
        while not self._is_over() and self.comm.all(n_searches < _MOST_SEARCHES):
            n_searches += bool(len(self.frontier))
            reached = _reached_within(expansion, self.frontier)
            is_own = (reached >= own.start) & (reached < own.stop)
            self._add(reached[is_own])
            self.frontier = self._add(reached[~is_own])

    def _guess_ahead(self) -> Expansion | None:
        """Expand the states toward which a narrow frontier is drifting, on the first rank."""
        largest = _LARGEST_DRIFT_GUESS // self.comm.size
        if self.comm.sum(len(self.frontier)) > largest:
            self.recent_frontiers.clear()
            return None
        frontier = np.concatenate(self.comm.gather(self.frontier))
        self.recent_frontiers.append(frontier)
        if self.n_rounds < self.next_guess_round or len(self.recent_frontiers) <= _PERIOD:
            return None
        self.next_guess_round = 2 * self.n_rounds
        size = int(_PERIOD * _ROUND_COST / self.fan_out) + self.n_guessed
        guess = _extrapolate(self.space, self.recent_frontiers, min(size, largest))
        if guess is None:
            return None
        own = slice(None if self.comm.is_first else 0)
        expansion = self._expand_guess(guess[own])
        if expansion is None:
            return None
        n_before = self.n_found
        new = self._add(_reached_within(expansion, frontier[own]))
        if _WASTE * (self.n_found - n_before) >= len(guess):
            self.n_guessed += self.n_found - n_before
            self.next_guess_round = self.n_rounds + _PERIOD
        self.frontier = new[positions_in(guess, new) < 0]
        self.recent_frontiers.clear()
        return expansion

    def _expand_guess(self, guess: Array) -> Expansion | None:
        """Expand a guess, or drop it if its states have far more outcomes than those so far."""
        allowance = int(_WASTE * self.fan_out * len(guess)) + _WASTE * _ROUND_COST
        limits = replace(self.limits, max_transitions=min(self.limits.max_transitions, allowance))
        try:
            with self.comm.together():
                return self.expander.expand(guess, limits)
        except LimitError:
            return None


def _reached_within(expansion: Expansion, sources: Array) -> Array:
    """Return the sorted keys that the sources reach by way of the expanded states."""
    if not len(sources):
        return sources
    onward, starts = (positions_in(expansion.keys, keys) for keys in (expansion.targets, sources))
    is_reached = reached_through(expansion.state_offsets, expansion.factors, onward, starts)
    return np.asarray(expansion.targets[is_reached])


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
