"""Logit choice, against closed forms and against soft value iteration in decimal arithmetic."""

import math
from decimal import Decimal

import numpy as np
import pytest

import mdpkit
from mdpkit.report.sampling import step_rows
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.proofs.logit import LogitChoice, discounted_errors
from tests.support.models import compiled, listed, random_listed

TWO_ACTIONS = [("a", "x", "a", 1), ("a", "y", "a", 0)]
ODDS = math.exp(1 / 2)
"""Of x to y, at the scale 2."""


def soft_values(mdp, steps):
    """The values after this many soft backups, to 28 digits."""
    scale, discount = Decimal(mdp.question.logit), Decimal(mdp.discount)
    values = list(map(Decimal, mdp.horizon_values))
    for time in reversed(range(steps)):
        model = mdp.at_time(time)
        q = [
            Decimal(reward)
            + discount * sum(Decimal(p) * v for p, v in zip(row, values, strict=True))
            for reward, row in zip(model.rewards, model.transitions.toarray(), strict=True)
        ]
        for state in np.flatnonzero(~mdp.terminal):
            own = q[model.state_offsets[state] : model.state_offsets[state + 1]]
            values[state] = max(own) + scale * sum(((x - max(own)) / scale).exp() for x in own).ln()
    return [Decimal(mdp.sign) * value for value in values]


def assert_within_bounds(solution, exact):
    for value, error, right in zip(solution.values, solution.errors, exact, strict=True):
        assert abs(Decimal(value) - right) <= Decimal(error) + Decimal("1e-24")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("criterion", [{"discount": 0.5}, {"horizon": 4}], ids=str)
def test_random_models_are_within_their_bounds(seed, criterion):
    mdp = random_listed(seed, [-2, 0, 1, 3], logit=[1e-9, 0.3, 50][seed % 3], **criterion)
    exact = soft_values(mdp, mdp.horizon or 90)
    solution = mdpkit.solve(mdp)
    assert_within_bounds(solution, exact)
    assert mdpkit.evaluate(mdp, solution).values == pytest.approx(list(map(float, exact)), abs=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_holds_for_any_values_and_any_margin(seed):
    mdp = random_listed(seed, [-2, 0, 1, 3], logit=1, discount=0.5)
    exact = mdp.sign * np.array(soft_values(mdp, 60), float)
    rng = np.random.default_rng(seed)
    values = np.where(mdp.terminal, exact, exact + rng.normal(size=mdp.n_states))
    choice, weights = LogitChoice(operator_of(mdp), 1.0), rng.random(mdp.n_pairs)
    for margin in (None, rng.normal(size=mdp.n_states)):
        assert (discounted_errors(choice, values, weights, margin) >= abs(values - exact)).all()


@pytest.mark.parametrize("method", ["auto", "value-iteration"])
def test_a_discount_near_one_takes_few_steps(method):
    solution = mdpkit.solve(listed(*TWO_ACTIONS, discount=0.9999, logit=2), method)
    assert solution.value("a") == pytest.approx(2 * math.log(ODDS + 1) / (1 - 0.9999), rel=1e-9)
    assert solution.action("a") == pytest.approx({"x": ODDS / (ODDS + 1), "y": 1 / (ODDS + 1)})
    assert solution.iterations <= 3


@pytest.mark.parametrize("criterion", [{"discount": 0.5}, {"horizon": 2}], ids=str)
def test_a_tiny_scale_does_not_overflow(criterion):
    solution = mdpkit.solve(listed(*TWO_ACTIONS, logit=5e-324, **criterion))
    assert (solution.value("a"), solution.action("a")) == (pytest.approx(2), "x")


def test_a_huge_value_does_not_blur_the_states_that_avoid_it():
    rows = [*TWO_ACTIONS, ("a", "fall", "pit", 0), ("pit", "x", "pit", -1e12 / 7)]
    solution = mdpkit.solve(listed(*rows, discount=0.9, logit=2))
    assert not solution.relaxed
    assert solution.value("a") == pytest.approx(20 * math.log(ODDS + 1))


def test_a_policy_earns_the_scale_times_its_entropy():
    mdp = listed(*TWO_ACTIONS, discount=0.5, logit=2, payoff="cost")
    assert mdpkit.evaluate(mdp, "uniform").value("a") == pytest.approx(1 - 4 * math.log(2))
    assert mdpkit.evaluate(mdp, {"a": "x"}).value("a") == pytest.approx(2)


def test_a_solve_that_is_cut_short_keeps_a_true_bound():
    mdp = random_listed(5, [-2, 0, 1, 3], logit=0.3, discount=0.5)
    with pytest.raises(mdpkit.ConvergenceError) as caught:
        mdpkit.solve(mdp, max_iterations=1)
    assert_within_bounds(caught.value.result, soft_values(mdp, 90))


WEEKS = """
horizon = 3
logit = 0.5
initial = { week = 0, x = 0 }
[variables]
week = { min = 0, max = 3 }
x = { min = 0, max = 3 }
[actions.rest]
cost = "x * time"
[actions.work]
when = "time != 1"
cost = 0.5
next = { x = "max(x - 1, 0)" }
[[then]]
draw = { more = "bernoulli(0.5)" }
next = { week = "min(week + 1, 3)", x = "min(x + more, 3)" }
"""


def test_time_and_states_at_their_own_times():
    mdp = compiled(WEEKS)
    solution = mdpkit.solve(mdp)
    assert_within_bounds(solution, soft_values(mdp, 3))
    last = {"week": 2, "x": 1}
    assert solution.action(last, 1) == "rest"
    assert solution.action(last, 2)["rest"] == pytest.approx(1 / (1 + math.exp(3)))
    best = -0.5 * math.log(math.exp(-4) + math.exp(-1))
    assert solution.at_own_times().value(last) == pytest.approx(best)


def test_simulated_returns_include_the_shocks_and_the_log_keeps_them_apart():
    mdp = compiled(WEEKS)
    run = mdpkit.simulate(mdp, "optimal", episodes=4000, seed=0)
    exact = float(soft_values(mdp, 3)[mdp.states.index({"week": 0, "x": 0})])
    assert abs(run.mean_return - exact) < 4 * run.standard_error
    rows = [row for batch in step_rows(run) for row in batch.records()]
    paid = sum(row["cost"] + row["shock"] for row in rows)
    assert paid == pytest.approx(run.returns.sum())
