"""Models and checks that several test files share."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
import tomli
from scipy import sparse

import mdpkit
from mdpkit.base.batches import write_batches
from mdpkit.report.files import state_rows


def compiled(text, **options):
    return mdpkit.from_spec(tomli.loads(text), **options)


def write_csv(report, out):
    write_batches(state_rows(report), out)


def refusal(text, **options):
    """The message with which a spec is refused."""
    with pytest.raises(mdpkit.SpecError) as caught:
        compiled(text, **options)
    return str(caught.value)


def listed(*rows, **keys):
    """A model from rows of (from, action, to, reward)."""
    payoff = keys.pop("payoff", "reward")
    table = [
        {"from": source, "action": action, "to": to, payoff: reward}
        for source, action, to, reward in rows
    ]
    return mdpkit.from_spec({"transitions": table, **keys})


def random_listed(seed, rewards, *, stops=True, most_states=5, **keys):
    """A small model rich in self-loops and ties. Probabilities are eighths, and so exact."""
    rng = random.Random(seed)
    n = rng.randint(1, most_states)
    terminal = [s for s in range(1, n) if stops and rng.random() < 0.25]
    payoff, rows = rng.choice(["reward", "cost"]), []
    for state in (s for s in range(n) if s not in terminal):
        for action in rng.sample("abc", rng.choice([1, 2, 2, 3])):
            split = rng.choice([[8], [8], [8], [4, 4], [1, 7], [2, 2, 4]])
            reward = rng.choice(rewards)
            rows += [
                {
                    "from": state,
                    "action": action,
                    "to": rng.randrange(n),
                    "probability": k / 8,
                    payoff: reward,
                }
                for k in split
            ]
    ends = (
        {"terminal": terminal, "terminal_value": {s: rng.choice(rewards) for s in terminal}}
        if terminal
        else {}
    )
    return mdpkit.from_spec(
        {"states": list(range(n)), "actions": list("abc"), "transitions": rows, **ends, **keys}
    )


def random_sparse(n_states, n_actions, n_successors, seed=0, **keys):
    rng = np.random.default_rng(seed)
    n_pairs = n_states * n_actions
    columns = rng.integers(n_states, size=n_pairs * n_successors)
    chances = rng.dirichlet(np.ones(n_successors), n_pairs).ravel()
    matrix = sparse.csr_array(
        (chances, columns, np.arange(n_pairs + 1) * n_successors), (n_pairs, n_states)
    )
    states, actions = np.divmod(np.arange(n_pairs), n_actions)
    return mdpkit.from_pairs(states, actions, matrix, rng.random(n_pairs), **keys)


def assert_proved(solution, truth):
    """Each value is within its own bound of the exact one, and the bounds meet the tolerance."""
    values = solution.mdp.sign * solution.values
    largest = max((abs(x) for x in truth if abs(x) < math.inf), default=0)
    for value, error, exact in zip(values, solution.errors, truth, strict=True):
        if abs(exact) == math.inf:
            assert value == exact
            continue
        assert abs(Fraction(value) - exact) <= error <= solution.error_bound
        assert error <= solution.tolerance * (
            1.001 * largest if solution.relaxed else max(1, abs(exact))
        )


def assert_earned(solution, earned):
    values = solution.mdp.sign * solution.values
    for value, error, exact in zip(values, solution.errors, earned, strict=True):
        if abs(value) == math.inf:
            assert value == exact
        else:
            assert abs(Fraction(value) - exact) <= max(
                solution.tolerance * max(1, abs(value)), 2 * error
            )
