"""The steps a second of Q-learning, against the loops that a user would write in Python.

Each contender returns the number of steps that it took.
"""

import bisect
import itertools
import random
import tempfile
from functools import partial
from typing import Any

import gymnasium

import mdpkit
from benchmarks.measure import (
    MDPKIT,
    header,
    process,
    race,
    ratio_title,
    row,
    seconds_for,
    spec_path,
)

STEP_SIZE = 0.1
EPSILON = 0.1
DISCOUNT = 0.99


def _with_thresholds(outcomes: list[Any]) -> tuple[list[float], list[Any]]:
    """Gymnasium's outcomes of one action, after the running sums at which the next one starts."""
    sums = list(itertools.accumulate(probability for probability, *_ in outcomes))
    return sums[:-1], outcomes


def _on_tables(env: Any, steps: int) -> int:
    """Q-learning in plain Python, which samples from the environment's table of transitions."""
    draw = random.Random(0).random
    transitions = env.unwrapped.P
    table = [
        [_with_thresholds(outcomes) for outcomes in transitions[state].values()]
        for state in range(len(transitions))
    ]
    starts = env.unwrapped.initial_state_distrib.nonzero()[0].tolist()
    n_actions = len(table[0])
    q = [[0.0] * n_actions for _ in table]
    state = starts[0]
    for _ in range(steps):
        q_here = q[state]
        action = int(draw() * n_actions) if draw() < EPSILON else q_here.index(max(q_here))
        thresholds, outcomes = table[state][action]
        outcome = outcomes[bisect.bisect(thresholds, draw())] if thresholds else outcomes[0]
        _, state, reward, terminated = outcome
        target = reward + (0 if terminated else DISCOUNT * max(q[state]))
        q_here[action] += STEP_SIZE * (target - q_here[action])
        if terminated:
            state = starts[int(draw() * len(starts))]
    return steps


def _in_gymnasium(env: Any, steps: int) -> int:
    """Q-learning in plain Python, which calls the environment's `step`."""
    draw = random.Random(0).random
    n_actions = int(env.action_space.n)
    q = [[0.0] * n_actions for _ in range(env.observation_space.n)]
    state, _ = env.reset(seed=0)
    for _ in range(steps):
        q_here = q[state]
        action = int(draw() * n_actions) if draw() < EPSILON else q_here.index(max(q_here))
        state, reward, terminated, truncated, _ = env.step(action)
        target = reward + (0 if terminated else DISCOUNT * max(q[state]))
        q_here[action] += STEP_SIZE * (target - q_here[action])
        if terminated or truncated:
            state, _ = env.reset()
    return steps


def _in_mdpkit(mdp: mdpkit.MDP) -> int:
    learning = mdpkit.learn(
        mdp, step_size=STEP_SIZE, epsilon=EPSILON, episodes=10**6, score_every=10**6, seed=0
    )
    return int(learning.history.lengths.sum())


def speed() -> None:
    """Learn three of Gymnasium's environments. Then time a first run, which has to compile."""
    header(
        "model",
        "mdpkit, million steps a second",
        "Python on tables",
        ratio_title("mdpkit / tables"),
        "Gymnasium",
        ratio_title("mdpkit / Gymnasium"),
    )
    for name in ("CliffWalking-v1", "Taxi-v4", "FrozenLake-v1"):
        env = gymnasium.make(name)
        loops = (
            partial(_in_mdpkit, mdpkit.from_gymnasium(env, discount=DISCOUNT)),
            partial(_on_tables, env, 10**6),
            partial(_in_gymnasium, env, 10**5),
        )
        times = race(*loops, repeats=3)
        rates = [loop() / seconds / 1e6 for loop, seconds in zip(loops, times, strict=True)]
        ours, on_tables, in_gymnasium = rates
        row(name, ours, on_tables, ours / on_tables, in_gymnasium, ours / in_gymnasium)
    print()
    _first_run()


def scoring() -> None:
    """Time Q-learning with its default scores, against one score at the end. The aim is 0.5."""
    header("model", "runs", "episodes", "default, s", "one score, s", ratio_title("one / default"))
    grid = partial(mdpkit.load, spec_path("grid"))
    for name, mdp, runs, episodes in (
        ("forest, 3 states", mdpkit.load("forest"), 1000, 300),
        ("tmaze", mdpkit.load("tmaze"), 1000, 300),
        ("cliff", mdpkit.load("cliff"), 50, 500),
        ("gambler", mdpkit.load("gambler"), 1, 30_000),
        ("jacks-car-rental", mdpkit.load("jacks-car-rental"), 1, 30_000),
        ("grid, 900 states", grid(parameters={"n": 30}), 1, 30_000),
        ("grid, 10,000 states", grid(parameters={"n": 100}), 1, 1000),
        ("grid, 90,000 states", grid(parameters={"n": 300}), 1, 1000),
    ):
        learn = partial(mdpkit.learn, mdp, runs=runs, episodes=episodes, seed=0)
        default, once = race(learn, partial(learn, score_every=episodes), repeats=2)
        row(name, runs, episodes, default, once, once / default)


def _first_run() -> None:
    with tempfile.TemporaryDirectory() as empty_cache:
        learn = partial(process, [*MDPKIT, "learn", "maze"], NUMBA_CACHE_DIR=empty_cache)
        learning = seconds_for(learn)
    [solving] = race(partial(process, [*MDPKIT, "solve", "tmaze"]))
    header(
        "the very first `learn maze`, compiling included, s",
        "`solve tmaze`, s",
        ratio_title("solve / learn"),
    )
    row(learning, solving, solving / learning)
