"""Seeded random models of the kinds that are hard to prove, because they mix or stop so slowly."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

import mdpkit

_SMALLEST = 10


def _size(rng: np.random.Generator, most_states: int) -> int:
    """A number of states, of which every order of magnitude is as likely."""
    return round(np.exp(rng.uniform(np.log(_SMALLEST), np.log(most_states))))


def _model(targets: np.ndarray, chances: np.ndarray, rewards: np.ndarray, **keywords) -> mdpkit.MDP:
    """A model from arrays by state, action and outcome."""
    n_states, n_actions, n_outcomes = targets.shape
    offsets = n_outcomes * np.arange(n_states * n_actions + 1)
    matrix = sparse.csr_array(
        (chances.ravel(), targets.ravel(), offsets), (n_states * n_actions, n_states)
    )
    states, actions = np.divmod(np.arange(n_states * n_actions), n_actions)
    is_kept = ~np.isin(states, keywords.get("terminal", []))
    return mdpkit.from_pairs(
        states[is_kept], actions[is_kept], matrix[is_kept], rewards.ravel()[is_kept], **keywords
    )


def _walk(rng: np.random.Generator, n_states: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A birth-death chain whose drift changes a few times, and the effort of each action."""
    n_regimes = rng.integers(1, 5)
    regimes = np.searchsorted(np.sort(rng.integers(n_states, size=n_regimes - 1)), range(n_states))
    efforts = np.append(0.0, rng.uniform(0.01, 0.1, rng.integers(0, 4)))
    down = rng.uniform(0.1, 0.5, n_regimes)[regimes, None] + efforts
    up = np.full(down.shape, rng.uniform(0.15, 0.4))
    steps = np.arange(n_states)[:, None, None] + np.array([-1, 0, 1])
    targets = np.broadcast_to(np.clip(steps, 0, n_states - 1), (*down.shape, 3))
    return targets, np.stack([down, 1 - down - up, up], axis=2), efforts


def queue(rng: np.random.Generator, most_states: int) -> mdpkit.MDP:
    """The long-run cost of a queue whose server slows down or speeds up with its length."""
    n_states = _size(rng, most_states)
    targets, chances, efforts = _walk(rng, n_states)
    costs = np.arange(n_states)[:, None] + rng.choice([10, 100, 1000]) * efforts
    return _model(targets, chances, -costs, average=True)


def two_queues(rng: np.random.Generator, most_states: int) -> mdpkit.MDP:
    """The long-run cost of two queues in series, whose first server may slow down when crowded."""
    room = round(_size(rng, most_states) ** 0.5 - 0.5)
    first, second = np.divmod(np.arange(room**2), room)
    speeds = rng.uniform(0.1, 0.35, (2, 3))
    crowding = np.where(first > room / 2, rng.choice([1.0, 0.4]), 1.0)
    can_pass = (first > 0) & (second < room - 1)
    moves = [(first < room - 1) * room, can_pass * (1 - room), -1 * (second > 0), 0 * first]
    targets = (np.arange(room**2) + np.array(moves)).T[:, None].repeat(3, axis=1)
    rates = np.broadcast_arrays(rng.uniform(0.1, 0.3), crowding[:, None] * speeds[0], speeds[1])
    chances = np.stack([*rates, 1 - sum(rates)], axis=2)
    costs = (first + 2 * second)[:, None] + 30 * speeds.sum(axis=0)
    return _model(targets, chances, -costs, average=True)


def lake(rng: np.random.Generator, most_states: int) -> mdpkit.MDP:
    """The chance of crossing a slippery lake, as in Gymnasium's FrozenLake."""
    side = int(_size(rng, most_states) ** 0.5)
    x, y = np.divmod(np.arange(side**2), side)
    headings = (np.arange(4)[:, None] + [-1, 0, 1]) % 4
    dx, dy = np.array([[0, 1, 0, -1], [1, 0, -1, 0]])[:, headings]
    targets = side * np.clip(x[:, None, None] + dx, 0, side - 1)
    targets += np.clip(y[:, None, None] + dy, 0, side - 1)
    slip, goal = rng.choice([1 / 3, 1 / 3, 0.1]), side**2 - 1
    chances = np.broadcast_to([slip, 1 - 2 * slip, slip], targets.shape)
    holes = 1 + np.flatnonzero(rng.random(goal - 1) < rng.uniform(0.03, 0.25))
    rewards = (chances * (targets == goal)).sum(axis=2)
    return _model(targets, chances, rewards, discount=1, terminal=[*holes, goal])


def ruin(rng: np.random.Generator, most_states: int) -> mdpkit.MDP:
    """The best or the worst chance that a walk with several drifts reaches its top before 0."""
    n_states = _size(rng, most_states)
    targets, chances, _ = _walk(rng, n_states)
    rewards = rng.choice([-1, 1]) * (chances * (targets == n_states - 1)).sum(axis=2)
    return _model(targets, chances, rewards, discount=1, terminal=[0, n_states - 1])


def reachability(rng: np.random.Generator, most_states: int) -> mdpkit.MDP:
    """The best or the worst chance of a goal, in a random graph whose edges are mostly short."""
    n_states = _size(rng, most_states)
    shape, reach = (n_states, rng.integers(1, 4), rng.integers(2, 4)), rng.choice([2, 5, 20])
    jumps = rng.integers(-reach, reach + 1, shape)
    targets = (np.arange(n_states)[:, None, None] + jumps) % n_states
    chances = rng.dirichlet(np.full(shape[2], rng.choice([0.3, 1, 5])), shape[:2])
    ends = rng.choice(n_states, rng.integers(2, 6), replace=False)
    rewards = rng.choice([-1, 1]) * (chances * (targets == ends[0])).sum(axis=2)
    return _model(targets, chances, rewards, discount=1, terminal=list(ends))


KINDS: dict[str, Callable[[np.random.Generator, int], mdpkit.MDP]] = {
    kind.__name__: kind for kind in (queue, two_queues, lake, ruin, reachability)
}
