"""Models that mix or stop so slowly that floats, or plain sweeps, cannot follow them."""

import dataclasses
import decimal
from fractions import Fraction
from itertools import accumulate
from operator import mul

import numpy as np
import pytest
from models import assert_proved, compiled

import mdpkit
from mdpkit.solvers.criteria.measures.chain import Chain
from mdpkit.solvers.criteria.measures.visits import Visits
from mdpkit.solvers.linear.pushing import pushed_visits
from mdpkit.solvers.operators.of_models import solving

TWO_REGIMES = """
average = true
parameters = { n = 160 }
variables = { q = { min = 0, max = "n" } }
[actions.serve]
choose = { boost = [0, 1] }
let = { down = "((16 if 2 * q < n else 4) + boost) / 32" }
cost = "q + 4 * boost"
outcomes = [
  { probability = 0.25, next.q = "min(q + 1, n)" },
  { probability = "down", next.q = "max(q - 1, 0)" },
  { probability = "0.75 - down" },
]
"""


def exact_queue(n):
    """The gain, the bias and the boosts of `TWO_REGIMES`, by policy iteration in fractions."""
    boosts, up = [0] * (n + 1), Fraction(1, 4)
    while True:
        downs = [Fraction((16 if 2 * q < n else 4) + boosts[q], 32) for q in range(n + 1)]
        costs = [q + 4 * boosts[q] for q in range(n + 1)]
        weights = list(accumulate((up / down for down in downs[1:]), mul, initial=1))
        gain = sum(map(mul, weights, costs)) / sum(weights)
        owed = accumulate(
            weight * (gain - cost) for weight, cost in zip(weights, costs, strict=True)
        )
        rises = [total / (weight * up) for total, weight in zip(owed, weights, strict=True)][:n]
        better = [0, *(int(rise / 32 > 4) for rise in rises)]
        if better == boosts:
            h = list(accumulate(rises, initial=0))
            mean = sum(map(mul, weights, h)) / sum(weights)
            return gain, [float(x - mean) for x in h], boosts
        boosts = better


@pytest.mark.parametrize("n", [160, 320])
def test_a_queue_with_two_stable_regimes(n):
    gain, bias, boosts = exact_queue(n)
    solution = mdpkit.solve(compiled(TWO_REGIMES, parameters={"n": n}))
    assert_proved(solution, [-gain] * (n + 1))
    assert solution.bias == pytest.approx(bias, rel=1e-6)
    assert [solution.choices({"q": q})["boost"] for q in range(n + 1)] == boosts
    assert "decimals" in [decision.choice for decision in solution.decisions]


def test_the_callers_decimal_settings_do_not_matter():
    with decimal.localcontext(prec=3, traps=[decimal.Inexact, decimal.FloatOperation]):
        solution = mdpkit.solve(compiled(TWO_REGIMES))
    assert_proved(solution, [-exact_queue(160)[0]] * 161)


def test_without_room_for_decimals_the_bounds_still_hold():
    with pytest.raises(mdpkit.ConvergenceError) as caught:
        mdpkit.solve(compiled(TWO_REGIMES), tuning=mdpkit.Tuning(most_precise_work=100))
    result = caught.value.result
    assert abs(result.values[0] - exact_queue(160)[0]) <= result.error_bound
    assert np.isnan(result.bias).all()


def test_equal_rewards_have_no_bias_however_slow_the_chain():
    ups = np.random.default_rng(0).uniform(0.05, 0.95, 2_000)
    matrix = np.diag(ups[:-1], 1) + np.diag(1 - ups[1:], -1)
    matrix += np.diag(1 - matrix.sum(axis=1).round(12))
    mdp = mdpkit.from_pairs(range(2_000), [0] * 2_000, matrix, [-1] * 2_000, average=True)
    solution = mdpkit.solve(mdp)
    assert (solution.values == -1).all()
    assert (solution.bias == 0).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_way_out_of_a_deep_well(sign):
    """Each state has its own odds of falling, and the gambler's ruin has a closed form in those."""
    n, text = (
        400,
        """
    discount = 1
    parameters = { sign = 1 }
    terminal = "x == 0 or x == 400"
    terminal_value = "sign * (x == 400)"
    variables = { x = { min = 0, max = 400 } }
    [actions.go]
    choose = { push = [0, 1] }
    draw.up = "bernoulli((24 if x < 200 else 7) / 32 + push * (x % 7 == 0) / 32)"
    next.x = "x + 2 * up - 1"
    """,
    )
    ups = [Fraction((24 if x < 200 else 7) + (sign > 0 and x % 7 == 0), 32) for x in range(1, n)]
    odds = list(accumulate(((1 - up) / up for up in ups), mul, initial=1))
    chances = [sign * total / sum(odds) for total in accumulate(odds, initial=Fraction(0))]
    assert_proved(mdpkit.solve(compiled(text, parameters={"sign": sign})), chances)


def test_a_slippery_lake_from_gymnasiums_generator():
    """A policy that creeps along the holes is almost sure to cross, but takes very long."""
    frozen_lake = pytest.importorskip("gymnasium.envs.toy_text.frozen_lake")
    lake = frozen_lake.FrozenLakeEnv(desc=frozen_lake.generate_random_map(24, 0.9, seed=0))
    solution = mdpkit.solve(mdpkit.from_gymnasium(lake, discount=1))
    assert 1 - 2e-11 - solution.error_bound <= solution.initial_value <= 1 + solution.error_bound
    assert solution.error_bound <= 1e-8
    earned = mdpkit.evaluate(solution.mdp, solution)
    assert earned.values == pytest.approx(solution.values, abs=2e-8)


TANDEMS = """
average = true
parameters = { sites = 1 }
[variables]
site = { min = 1, max = "sites" }
x = { min = 0, max = 24 }
y = { min = 0, max = 24 }
[actions.serve]
choose = { speed = [0.2, 0.35] }
cost = "site * x + 2 * y + 30 * speed"
outcomes = [
  { probability = 0.3, next.x = "min(x + 1, 24)" },
  { probability = "speed * (x > 0 and y < 24)", next = { x = "x - 1", y = "y + 1" } },
  { probability = 0.34, next.y = "max(y - 1, 0)" },
  { probability = "0.36 - speed * (x > 0 and y < 24)" },
]
[actions.close]
when = "x + y == 0"
cost = 1000
"""


@pytest.mark.parametrize("sites", [1, 2])
def test_gauss_seidel_sweeps_find_the_gain_and_the_bias(always_compiled, sites):
    mdp = compiled(TANDEMS, parameters={"sites": sites})
    only_sweeps = dataclasses.replace(always_compiled, narrow_band=0, gauss_seidel_trial=10**6)
    solution = mdpkit.solve(mdp, tuning=only_sweeps)
    assert solution.method == "gauss-seidel"
    rows, size = solution.policy.pairs(), mdp.n_states // sites
    for site in (slice(start, start + size) for start in range(0, mdp.n_states, size)):
        # The bias is the deviation matrix times the costs.
        chain, costs = mdp.transitions[rows[site]].toarray()[:, site], -mdp.rewards[rows[site]]
        shares = np.linalg.solve(np.eye(size) - chain.T + 1, np.ones(size))
        bias = np.linalg.solve(np.eye(size) - chain + shares, costs - shares @ costs)
        assert solution.values[site] == pytest.approx(shares @ costs, rel=1e-9)
        assert solution.bias[site] == pytest.approx(bias, abs=1e-5)
    q = -mdp.rewards + mdp.transitions @ solution.bias
    assert (q >= (solution.values + solution.bias)[mdp.pair_states] - 1e-6).all()


def test_an_unproved_table_shows_its_errors(run, tmp_path):
    spec = tmp_path / "queue.toml"
    spec.write_text(TWO_REGIMES)
    stopped = run("solve", spec, "--max-iterations", 1, "--rows", 2)
    assert stopped.returncode == 3
    assert stopped.stdout.count(" ± ") == 3
    assert " ± " not in run("solve", spec, "--rows", 2).stdout


@pytest.mark.parametrize("discount", [1, 0.97])
def test_visits_and_measures_by_pushing(always_compiled, discount):
    text = """
    initial = { x = 0, y = 0 }
    terminal = "x + y == 12"
    variables = { x = { min = 0, max = 6 }, y = { min = 0, max = 6 } }
    [actions.go]
    draw = { dx = "categorical([0.1, 0.3, 0.6])", dy = "bernoulli(0.4)" }
    next = { x = "clip(x + dx - 1, 0, 6)", y = "min(y + dy, 6)" }
    """
    mdp = compiled(text, discount=discount)
    with solving(mdp, 1, always_compiled) as operator:
        policy = operator.policy_operator(operator.row_limits[0])
        flow = np.eye(mdp.n_states) - discount * policy.matrix.toarray().T
        visits = np.linalg.solve(flow, mdp.start)
        assert pushed_visits(policy, mdp.start) == pytest.approx(visits, rel=1e-12)
        chain = Chain.of(mdpkit.Policy.uniform(mdp), operator)
        steps = Visits(chain, 1e-8).expectation(chain.paying(np.ones(mdp.n_pairs)))
    assert abs(steps.value - visits[~mdp.terminal].sum()) <= steps.error + 1e-13 < 1e-9


@pytest.mark.parametrize("scale", [1, 2.0**-40])
@pytest.mark.parametrize("leak", [2.0**-10, 2.0**-40])
def test_the_bias_of_a_state_that_is_left_very_late(always_compiled, leak, scale):
    """The last state earns just the gain until it leaves, so it has the bias of where it goes."""
    matrix = [[0.5, 0.25, 0.25, 0], [0.25, 0.5, 0.25, 0], [0.25, 0.25, 0.5, 0]]
    matrix.append([leak, 0, 0, 1 - leak])
    rewards = scale * np.array([3, 0, 0, 1])
    mdp = mdpkit.from_pairs(range(4), [0] * 4, np.array(matrix), rewards, average=True)
    solution = mdpkit.solve(mdp, tuning=dataclasses.replace(always_compiled, always_factorised=0))
    assert solution.bias / scale == pytest.approx([8 / 3, -4 / 3, -4 / 3, 8 / 3], rel=1e-6)


def test_the_visits_over_a_long_horizon():
    rows = np.array([[0.75, 0.25], [0.5, 0.5]])
    mdp = mdpkit.from_pairs([0, 1], [0, 0], rows, [0, 0], horizon=1_000, initial=0)
    # The chance of state 0 is 2/3 + (1/4)^t / 3.
    first = 2_000 / 3 + 4 / 9
    assert mdpkit.evaluate(mdp).visits == pytest.approx([first, 1_000 - first], rel=1e-12)
