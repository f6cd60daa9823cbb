import dataclasses
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from exact import Model
from models import assert_earned, assert_proved, compiled, listed, random_listed, random_sparse

import mdpkit
from mdpkit.solvers.methods import registry

METHODS = [
    "auto",
    "policy-iteration",
    "value-iteration",
    "q-iteration",
    "modified-policy-iteration",
    "linear-program",
    "gauss-seidel",
]
AVERAGE_METHODS = [name for name in METHODS if "average" in registry.METHODS[name].criteria]
REWARDS = [
    [0, 0, 0, 1, -1],
    [0, 0, 0, -1, -2.5],
    [0, 0, 0, 0, 0, 3],
    [0, 1, -1, -1, -2, 2],
    [-1, 1],
    [0, -1, -1, 0.5],
]

RARE_EXIT = """
discount = 1
initial = { x = 0 }
terminal = "abs(x) == n"
terminal_value = "x < 0"
parameters = { n = 100, left = 0.7, right = 0.3 }
variables = { x = { min = "-n", max = "n" } }
[actions.step]
outcomes = [
  { probability = "left if x == 0 else 0.5", next = { x = "x + 1 if x > 0 else x - 1" } },
  { probability = "right if x == 0 else 0.5", next = { x = "1 if x == 0 else 0" } },
]
"""


def seeds_for(method, count):
    first = 1000 * METHODS.index(method)
    return range(first, first + (count if method == "auto" else 60))


def check_total(seed, method, **options):
    mdp = random_listed(seed, random.Random(seed).choice(REWARDS), discount=1)
    model = Model(mdp)
    limits = model.best_limits()
    if any(low != high for low, high in limits):
        with pytest.raises(mdpkit.SpecError, match=r"from state \d has no limit") as caught:
            mdpkit.solve(mdp, method, **options)
        low, high = limits[int(str(caught.value).split()[4])]
        assert low != high
        return "refused"
    solution, truth = mdpkit.solve(mdp, method, **options), [low for low, _ in limits]
    assert not solution.relaxed
    assert_proved(solution, truth)
    for end in (0, 1):
        assert_earned(solution, [both[end] for both in model.limits(solution.policy.pairs())])
    assert not np.isnan(solution.q_values).any()
    return "infinite" if any(abs(x) == math.inf for x in truth) else "finite"


def check_average(seed, method, **options):
    mdp = random_listed(seed, random.Random(seed).choice(REWARDS), stops=False, average=True)
    solution, model = mdpkit.solve(mdp, method, **options), Model(mdp)
    best = model.best_average()
    assert_proved(solution, [gain for gain, _ in best])
    assert model.average(solution.policy.pairs()) == best
    assert mdp.sign * solution.bias == pytest.approx([float(bias) for _, bias in best], abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_totals_agree_with_enumeration(method):
    assert {check_total(seed, method) for seed in seeds_for(method, 400)} >= {"finite", "infinite"}


def test_what_the_graph_settles_agrees_with_enumeration():
    nothing_is_small = mdpkit.Tuning(always_factorised=0)
    for seed in range(8000, 8200):
        mdp = random_listed(seed, [0], discount=1)
        prizes = np.random.default_rng(seed).integers(-1, 3, mdp.n_states) * mdp.terminal
        mdp = dataclasses.replace(mdp, terminal_values=prizes.astype(float))
        solution, model = mdpkit.solve(mdp, tuning=nothing_is_small), Model(mdp)
        assert solution.decisions[0].choice == "precomputation"
        assert_proved(solution, [low for low, _ in model.best_limits()])
        assert_earned(solution, [low for low, _ in model.limits(solution.policy.pairs())])
        check_average(seed, "auto", tuning=nothing_is_small)


@pytest.mark.parametrize("always_factorised", [0, 300])
def test_the_compiled_kernels_agree_with_enumeration(always_compiled, always_factorised):
    tuning = dataclasses.replace(always_compiled, always_factorised=always_factorised)
    outcomes = {check_total(seed, "auto", tuning=tuning) for seed in range(7000, 7150)}
    assert outcomes >= {"finite", "infinite"}
    for seed in range(7000, 7050):
        check_average(seed, "auto", tuning=tuning)


@pytest.mark.parametrize("method", AVERAGE_METHODS)
def test_gain_and_bias_agree_with_enumeration(method):
    for seed in seeds_for(method, 200):
        check_average(seed, method)


@pytest.mark.parametrize("method", ["auto", "direct", "iterative"])
def test_evaluating_the_uniform_policy(method):
    for seed in range(60):
        rewards = random.Random(seed).choice(REWARDS)
        model = Model(mdp := random_listed(seed, rewards, stops=False, average=True))
        mixes = [dict.fromkeys(own, 1) for own in model.pairs]
        result, truth = mdpkit.evaluate(mdp, "uniform", method), model.average(mixes)
        assert_proved(result, [gain for gain, _ in truth])
        assert mdp.sign * result.bias == pytest.approx([float(bias) for _, bias in truth], abs=1e-9)
        chain, _ = model.endless(mixes)
        shares = [
            sum(chain.mean([s == t for s in range(model.n)])) / model.n for t in range(model.n)
        ]
        assert result.visits == pytest.approx([float(x) for x in shares], abs=1e-12)

        model = Model(mdp := random_listed(seed, rewards, discount=1))
        limits = model.limits([dict.fromkeys(own, 1) for own in model.pairs])
        if all(low == high for low, high in limits):
            assert_proved(mdpkit.evaluate(mdp, "uniform", method), [low for low, _ in limits])
        else:
            with pytest.raises(mdpkit.SpecError, match="no limit"):
                mdpkit.evaluate(mdp, "uniform", method)


@pytest.mark.parametrize(
    ("criterion", "visits"),
    [
        ({"discount": 0.5}, [4 / 3, 1 / 6, 1 / 3]),
        ({"discount": 1}, [2, 0.5, math.inf]),
        ({"horizon": 2}, [1.5, 0.375, 0.25]),
    ],
)
def test_expected_visits(criterion, visits):
    rows = [("s", "a", {"s": 0.5, "end": 0.25, "trap": 0.25}, 1), ("trap", "a", "trap", 0)]
    assert mdpkit.evaluate(
        listed(*rows, terminal=["end"], initial="s", **criterion)
    ).visits == pytest.approx(visits)


@pytest.mark.parametrize("n", [20, 100, 600])
def test_a_rare_exit(n):
    solution = mdpkit.solve(compiled(RARE_EXIT, parameters={"n": n}))
    assert (
        abs(Fraction(solution.initial_value) - Fraction(0.7) / (Fraction(0.7) + Fraction(0.3)))
        <= solution.error_bound
    )
    assert solution.error_bound < 1e-8


def test_a_row_without_reward_is_not_free_where_it_undoes_a_loss():
    rows = [
        ("a", "up", "b", -1),
        ("b", "down", "a", 0),
        ("b", "stay", "b", 0),
        ("b", "out", "c", -3),
        ("c", "in", "a", 1),
    ]
    assert mdpkit.solve(listed(*rows, discount=1)).values == pytest.approx([-1, 0, 0])


def test_the_time_until_a_rare_exit():
    # Each try takes 3 - 2^(2 - n) steps on average, and succeeds with 2^(1 - n).
    text = RARE_EXIT.replace('terminal_value = "x < 0"', "").replace(
        "[actions.step]", "[actions.step]\ncost = 1"
    )
    assert mdpkit.solve(compiled(text)).initial_value == pytest.approx(3 * 2**99 - 2, rel=1e-12)


@pytest.mark.parametrize(("sure", "value"), [(0.5, 0.7), (0.9, 0.9)])
def test_a_choice_beside_a_rare_exit(sure, value):
    text = f"""{RARE_EXIT}
    [actions.settle]
    when = "x == 0"
    outcomes = [
      {{ probability = {sure}, next.x = "-n" }},
      {{ probability = "1 - {sure}", next.x = "n" }},
    ]
    """
    assert mdpkit.solve(compiled(text)).initial_value == pytest.approx(value, abs=1e-8)


def test_the_gain_of_a_chain_with_two_deep_wells():
    text = """
    average = true
    variables = { x = { min = -150, max = 150 } }
    [[then]]
    draw = { up = "bernoulli(0.5 if x == 0 else 0.75 if x > 0 else 0.25)" }
    next = { x = "clip(x + 2 * up - 1, -150, 150)" }
    reward = "1 if x > 0 else 0.5 if x == 0 else 0"
    """
    assert mdpkit.solve(compiled(text)).values == pytest.approx(0.5, abs=1e-9)


@pytest.mark.parametrize("leak", [1e-3, 1e-12, 1e-18])
def test_a_slight_leak_to_a_lower_gain_is_not_a_tie(leak):
    rows = [
        ("s", "greedy", {"s": 1 - leak, "low": leak}, 5),
        ("s", "steady", "s", 1),
        ("low", "steady", "low", 0),
    ]
    solution = mdpkit.solve(listed(*rows, average=True))
    assert (solution.value("s"), solution.action("s"), list(solution.q("s"))) == (
        pytest.approx(1),
        "steady",
        ["steady"],
    )


@pytest.mark.parametrize("criterion", [{"discount": 1}, {"average": True}])
def test_a_huge_penalty_does_not_blur_a_loop(criterion):
    rows = [
        ("a", "go", "b", 0.1),
        ("b", "go", "a", -0.099),
        ("a", "fall", "pit", 0),
        ("pit", "go", "a", -1e12),
    ]
    solution = mdpkit.solve(listed(*rows, **criterion))
    assert solution.value("a") == (
        pytest.approx(0.0005, abs=1e-12) if solution.bias is not None else math.inf
    )


def test_a_gain_within_rounding_of_zero_is_zero():
    rows = [
        ("a", "on", "b", 0.1),
        ("b", "on", "c", 0.2),
        ("c", "on", "a", -0.3),
        ("c", "quit", "end", 1),
    ]
    assert mdpkit.solve(listed(*rows, terminal=["end"], discount=1)).values == pytest.approx(
        [1.3, 1.2, 1, 0]
    )


@pytest.mark.parametrize("cost", [1e-9, 1e-20])
def test_a_wait_that_costs_almost_nothing_is_still_endless(cost):
    rows = [("s", "wait", "s", -cost), ("s", "go", "end", -1)]
    solution = mdpkit.solve(listed(*rows, terminal=["end"], discount=1))
    assert (solution.value("s"), solution.action("s")) == (pytest.approx(-1), "go")


def test_only_the_wait_gives_up_its_place_among_ties():
    rows = [
        ("s", "long", "t", 0),
        ("s", "short", "end", 1),
        ("t", "wait", "t", 0),
        ("t", "long", "end", 1),
    ]
    solution = mdpkit.solve(
        listed(*rows, actions=["wait", "long", "short"], terminal=["end"], discount=1)
    )
    assert list(solution.policy) == ["long", "long", None]


def test_a_start_between_both_infinities_has_no_value():
    mdp = listed(("a", "x", "a", 1), ("b", "x", "b", -1), discount=1, initial={"a": 0.5, "b": 0.5})
    assert mdpkit.solve(mdp).initial_value is None


@pytest.mark.parametrize("criterion", [{"discount": 1}, {"average": True}])
def test_a_solve_that_is_cut_short_keeps_an_honest_bound(criterion):
    for seed in range(60):
        mdp = random_listed(seed, [0, -1, -2.5], stops="discount" in criterion, **criterion)
        try:
            result = mdpkit.solve(mdp, "value-iteration", max_iterations=2, history=True)
        except mdpkit.ConvergenceError as error:
            result = error.result
        truth = Model(mdp).best_limits() if "discount" in criterion else Model(mdp).best_average()
        for value, error, (exact, _) in zip(
            mdp.sign * result.values, result.errors, truth, strict=True
        ):
            assert value == exact or abs(Fraction(value) - exact) <= error


def test_the_gain_of_a_tangled_model_is_the_limit_of_discounting():
    gain = mdpkit.solve(random_sparse(2000, 3, 4, average=True)).values
    discounted = mdpkit.solve(random_sparse(2000, 3, 4, discount=1 - 1e-6)).values
    assert gain == pytest.approx(1e-6 * discounted, abs=1e-5)


@pytest.mark.parametrize("side_step", ["side", "1 - side"])
def test_a_deep_ladder_of_free_loops(side_step):
    text = f"""
    discount = 1
    terminal = "x == 0 or x == 20000"
    terminal_value = "x > 0"
    variables = {{ x = {{ min = 0, max = 20000 }}, side = [0, 1] }}
    actions.idle.next.side = "{side_step}"
    actions.bet = {{ draw.won = "bernoulli(0.5)", next.x = "x + 2 * won - 1" }}
    """
    solution = mdpkit.solve(compiled(text))
    assert solution.values[::2] == pytest.approx(np.arange(20001) / 20000, abs=1e-8)
    assert (
        solution.action({"x": 7, "side": 0}) == "bet"
        or solution.action({"x": 7, "side": 1}) == "bet"
    )


WELLS = """
average = true
parameters = { n = 200 }
variables = { x = { min = 0, max = "n" } }
[actions.go]
draw.up = "bernoulli(0.625 if 2 * x > n else 0.375)"
next.x = "clip(x + 2 * up - 1, 0, n)"
reward = "2 * x > n"
"""


@pytest.mark.parametrize("n", [60, 200, 600])
def test_the_bias_of_a_chain_with_two_deep_wells(n):
    ups, weights, steps, owed = (
        [Fraction(5 if 2 * x > n else 3, 8) for x in range(n + 1)],
        [Fraction(1)],
        [0],
        0,
    )
    for x in range(n):
        weights.append(weights[-1] * ups[x] / (1 - ups[x + 1]))
    gain = sum(weights[n // 2 + 1 :]) / sum(weights)
    for x in range(n):
        owed += weights[x] * (gain - (2 * x > n))
        steps.append(steps[-1] + owed / (weights[x] * ups[x]))
    mean = sum(weight * h for weight, h in zip(weights, steps, strict=True)) / sum(weights)
    bias = mdpkit.solve(compiled(WELLS, parameters={"n": n})).bias
    assert bias[[0, -1]] == pytest.approx([float(-mean), float(steps[-1] - mean)], rel=1e-6)


def test_a_bias_beyond_floats_is_not_passed_off():
    solution = mdpkit.solve(compiled(WELLS, parameters={"n": 5000}))
    assert solution.values == pytest.approx(0.375, abs=1e-8)
    assert np.isnan(solution.bias).all()


@pytest.mark.parametrize("method", ["auto", "policy-iteration"])
def test_a_badly_conditioned_policy_on_the_way_does_no_harm(method):
    mdp = compiled("""
    average = true
    variables = { x = { min = 0, max = 25 }, y = { min = 0, max = 25 } }
    [actions.go]
    choose.k = [0, 1, 2]
    draw = { u = "bernoulli(0.5)", v = "bernoulli(0.15)" }
    next = { x = "clip(x + (k == 1) - u, 0, 25)", y = "clip(y + (k == 2) * u - v, 0, 25)" }
    reward = "(x > 12) + (y == 25)"
    """)
    values = np.zeros(mdp.n_states)
    for _ in range(5000):
        values, before = (mdp.rewards + mdp.transitions @ values).reshape(-1, 3).max(axis=1), values
    assert mdpkit.solve(mdp, method).values == pytest.approx(values - before, abs=1e-7)


def test_a_time_limit_is_named_as_the_reason():
    with pytest.raises(mdpkit.ConvergenceError, match="time limit"):
        mdpkit.solve(random_sparse(2000, 3, 4, average=True), time_limit=0)
