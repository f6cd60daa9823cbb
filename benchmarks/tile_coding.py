"""The steps a second of tile-coded Sarsa on the mountain car, against a numpy loop. The aim is 20.

The loop drives two cars. One moves by the equations and finds its tiles at each step, as most
programs do. The other has what mdpkit has: the spec's grid, with every state's tiles found ahead.
"""

import bisect
import itertools
import math
import random
from functools import partial
from typing import Any

import numpy as np

import mdpkit
from benchmarks.measure import header, race, ratio_title, row

TILINGS = 8
TILES = 8
STEP_SIZE = 0.5 / TILINGS
EPSILON = 0.05
N_ACTIONS = 3

_SIDE = TILES + 1  # An offset tiling needs one more tile to cover the range.
_FIRSTS = np.arange(TILINGS) * _SIDE**2
_POSITION_OFFSETS = np.arange(TILINGS) / TILINGS
_VELOCITY_OFFSETS = 3 * np.arange(TILINGS) % TILINGS / TILINGS


def _tiles_at(position: float, velocity: float) -> np.ndarray:
    """The tile of each tiling that holds a point."""
    across = (_POSITION_OFFSETS + (position + 1.2) * TILES / 1.7).astype(np.intp)
    up = (_VELOCITY_OFFSETS + (velocity + 0.07) * TILES / 0.14).astype(np.intp)
    return _FIRSTS + _SIDE * across + up


class _ByEquations:
    """A car with a real position and velocity. Its methods return its tiles, or None at the top."""

    def reset(self, draw: Any) -> np.ndarray:
        self._position, self._velocity = -0.6 + 0.2 * draw(), 0.0
        return _tiles_at(self._position, self._velocity)

    def step(self, action: int, draw: Any) -> np.ndarray | None:
        velocity = self._velocity + 0.001 * (action - 1) - 0.0025 * math.cos(3 * self._position)
        velocity = max(-0.07, min(velocity, 0.07))
        position = self._position + velocity
        if position <= -1.2:
            position, velocity = -1.2, 0.0
        self._position, self._velocity = position, velocity
        return None if position >= 0.5 else _tiles_at(position, velocity)


class _OnTables:
    """A car that draws its moves from the model's transitions, and looks up its tiles."""

    def __init__(self, mdp: mdpkit.MDP) -> None:
        self._starts = np.flatnonzero(mdp.start).tolist()
        self._tiles = [
            None if is_terminal else _tiles_at(**state)
            for state, is_terminal in zip(mdp.states, mdp.terminal, strict=True)
        ]
        self._moves: list[list[Any]] = [[] for _ in range(mdp.n_states)]
        matrix = mdp.transitions
        for state, (low, high) in zip(
            mdp.pair_states, itertools.pairwise(matrix.indptr), strict=True
        ):
            thresholds = matrix.data[low : high - 1].cumsum().tolist()
            self._moves[state].append((thresholds, matrix.indices[low:high].tolist()))

    def reset(self, draw: Any) -> np.ndarray | None:
        self._state = self._starts[int(draw() * len(self._starts))]
        return self._tiles[self._state]

    def step(self, action: int, draw: Any) -> np.ndarray | None:
        thresholds, successors = self._moves[self._state][action]
        self._state = successors[bisect.bisect(thresholds, draw())]
        return self._tiles[self._state]


def _in_numpy(car: _ByEquations | _OnTables, episodes: int) -> list[int]:
    """Semi-gradient Sarsa, which returns the length of each episode."""
    draw = random.Random(0).random
    weights = np.zeros((TILINGS * _SIDE**2, N_ACTIONS))
    by_action = list(weights.T)
    ones = np.ones(TILINGS)  # A product with these is quicker than `sum`.
    lengths = []
    for _ in range(episodes):
        tiles, action, steps = car.reset(draw), int(draw() * N_ACTIONS), 0
        while tiles is not None:
            next_tiles, next_action, target = car.step(action, draw), 0, -1.0
            if next_tiles is not None:
                q = ones.dot(weights.take(next_tiles, 0)).tolist()
                next_action = int(draw() * N_ACTIONS) if draw() < EPSILON else q.index(max(q))
                target += q[next_action]
            active = by_action[action][tiles]
            error = target - sum(active.tolist())
            by_action[action][tiles] = active + STEP_SIZE * error
            tiles, action, steps = next_tiles, next_action, steps + 1
        lengths.append(steps)
    return lengths


def _in_mdpkit(mdp: mdpkit.MDP, episodes: int, score_every: int | None) -> list[int]:
    """The whole call of `learn`, with its features, its exact solution and its scores."""
    learning = mdpkit.learn(
        mdp,
        "sarsa",
        features=mdpkit.Tiles(tilings=TILINGS, tiles=TILES),
        step_size=STEP_SIZE,
        epsilon=EPSILON,
        episodes=episodes,
        score_every=score_every,
        seed=0,
    )
    return list(learning.history.lengths[0].tolist())


def speed() -> None:
    """Time short and long runs. The last episodes' lengths show that all learn the same thing."""
    mdp = mdpkit.load("mountain-car")
    loops = {
        "numpy, by the equations": partial(_in_numpy, _ByEquations(), 1000),
        "numpy, on tables": partial(_in_numpy, _OnTables(mdp), 1000),
        "mdpkit, 1,000 episodes, one score": partial(_in_mdpkit, mdp, 1000, 1000),
        "mdpkit, 30,000 episodes, default scores": partial(_in_mdpkit, mdp, 30_000, None),
        "mdpkit, 30,000 episodes, one score": partial(_in_mdpkit, mdp, 30_000, 30_000),
    }
    times = race(*loops.values(), repeats=3)
    lengths = [loop() for loop in loops.values()]
    rates = [sum(each) / seconds / 1e6 for each, seconds in zip(lengths, times, strict=True)]
    header(
        "learner",
        "mean steps of the last 100 episodes",
        "million steps a second",
        ratio_title("this / by the equations"),
        ratio_title("this / on tables"),
    )
    for name, each, rate in zip(loops, lengths, rates, strict=True):
        row(name, sum(each[-100:]) / 100, rate, rate / rates[0], rate / rates[1])
