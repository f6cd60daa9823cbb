import itertools
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
from exact import Model
from models import assert_earned, assert_proved, listed, random_listed, random_sparse

import mdpkit

METHODS = [
    "auto",
    "policy-iteration",
    "value-iteration",
    "q-iteration",
    "modified-policy-iteration",
    "gauss-seidel",
    "linear-program",
]
ITERATIVE_METHODS = [name for name in METHODS if name != "linear-program"]
REWARDS = [0, 0, 1, 1, -1, 2.5, 0.1, -7]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_agrees_with_enumeration(method):
    for seed in range(120):
        rng = random.Random(seed)
        rewards = rng.choice([REWARDS, [-1, -2, -0.3], [*REWARDS, -1e9]])
        mdp = random_listed(seed, rewards, discount=rng.choice([0, 0.3, 0.5, 0.9, 0.97]))
        solution, model = (
            mdpkit.solve(mdp, method, tolerance=rng.choice([1e-2, 1e-8, 1e-8, 1e-12])),
            Model(mdp),
        )
        assert_proved(solution, model.best_discounted())
        assert_earned(solution, model.discounted(solution.policy.pairs()))


@pytest.mark.parametrize("discount", [0.9999, 1 - 1e-7, 1 - 1e-10])
def test_discounts_near_one(discount):
    for seed in range(60):
        mdp = random_listed(seed, REWARDS, discount=discount)
        solution, model = mdpkit.solve(mdp), Model(mdp)
        assert_proved(solution, model.best_discounted())
        assert_earned(solution, model.discounted(solution.policy.pairs()))


@pytest.mark.parametrize("method", ITERATIVE_METHODS)
def test_the_bound_holds_when_a_solve_is_cut_short(method):
    cut = 0
    for seed in range(60):
        mdp = random_listed(seed, REWARDS if seed % 2 else [-1, -3], discount=0.95)
        try:
            result = mdpkit.solve(mdp, method, max_iterations=1 + seed % 2)
        except mdpkit.ConvergenceError as error:
            result, cut = error.result, cut + 1
            assert not result.converged
        truth = Model(mdp).best_discounted()
        assert all(
            abs(Fraction(mdp.sign * v) - x) <= e
            for v, e, x in zip(result.values, result.errors, truth, strict=True)
        )
    assert cut


@pytest.mark.parametrize("method", ["auto", "direct", "iterative"])
def test_evaluation_of_stochastic_policies(method):
    for seed in range(80):
        mdp = random_listed(seed, REWARDS, discount=0.9)
        model, rng = Model(mdp), np.random.default_rng(seed)
        table = np.zeros((mdp.n_states, len(mdp.actions)))
        table[mdp.pair_states, mdp.pair_actions] = rng.random(mdp.n_pairs)
        table[~mdp.terminal] /= table[~mdp.terminal].sum(axis=1, keepdims=True)
        result = mdpkit.evaluate(mdp, table, method)
        mixes = [
            {pair: table[s, mdp.pair_actions[pair]] for pair in own}
            for s, own in enumerate(model.pairs)
        ]
        truth = model.discounted(mixes)
        assert_proved(result, truth)
        assert mdp.sign * result.q_values == pytest.approx(
            [float(q) for q in model.q(truth)], abs=1e-6
        )


@pytest.mark.parametrize(
    "tuning", [{}, {"work_worth_numba": 0}, {"compiled_from": 0}], ids=["numpy", "long", "large"]
)
def test_finite_horizons_agree_with_exact_induction(tuning):
    tuning = mdpkit.Tuning(**tuning)
    for seed in range(150):
        rng = random.Random(seed)
        keys = {
            "horizon": rng.randint(1, 9),
            "discount": rng.choice([1, 1, 0.7]),
            "horizon_value": rng.choice(REWARDS),
        }
        mdp = random_listed(seed, [*REWARDS, -1e9][: 8 + seed % 2], **keys)
        solution, model = mdpkit.solve(mdp, tuning=tuning), Model(mdp)
        assert not solution.relaxed
        assert_proved(solution, model.finite())
        earned = model.finite(solution.policy.pairs)
        assert_earned(solution, earned)
        assert_proved(mdpkit.evaluate(mdp, solution.policy, tuning=tuning), earned)
        assert solution.q_values == pytest.approx(mdpkit.solve(mdp).q_values)


def test_a_long_horizon_heeds_its_watchers_and_limits():
    mdp, tuning = mdpkit.load("forest", horizon=50), mdpkit.Tuning(work_worth_numba=0)
    watched = mdpkit.solve(mdp, history=True, tuning=tuning)
    assert (watched.values == mdpkit.solve(mdp, tuning=tuning).values).all()
    assert watched.history[2].values == pytest.approx([2.6973, 5.9373, 9.9373])
    with pytest.raises(mdpkit.ConvergenceError, match="47 of the 50 decisions") as caught:
        mdpkit.solve(mdp, max_iterations=3, tuning=tuning)
    assert caught.value.result.values == pytest.approx([2.6973, 5.9373, 9.9373])
    assert caught.value.result.error_bound == np.inf


@pytest.mark.parametrize("criterion", [{"discount": 0.95}, {"horizon": 40}])
@pytest.mark.parametrize("penalty", [-1e9, -1e30])
def test_a_huge_penalty_does_not_blur_the_states_that_avoid_it(criterion, penalty):
    rows = [
        ("s", "fall", "pit", 5),
        ("s", "walk", {"s": 0.3, "t": 0.7}, 0.1),
        ("t", "walk", "s", 0.2),
    ]
    mdp = listed(*rows, ("pit", "stay", "pit", penalty / 3), **criterion)
    model = Model(mdp)
    for method in ["auto"] if mdp.horizon else METHODS:
        solution = mdpkit.solve(mdp, method)
        assert not solution.relaxed
        assert_proved(solution, model.finite() if mdp.horizon else model.best_discounted())


def test_cancelling_rewards_relax_the_tolerance_and_say_so():
    rows = [
        ("s", "a", {"up": 0.5, "down": 0.5}, 0),
        ("up", "a", "up", 1e12 / 3),
        ("down", "a", "down", -1e12 / 3),
    ]
    solution = mdpkit.solve(mdp := listed(*rows, discount=0.9))
    assert solution.relaxed
    assert_proved(solution, Model(mdp).best_discounted())


def test_a_tolerance_below_rounding_is_not_claimed():
    with pytest.raises(mdpkit.ConvergenceError, match="rounding") as caught:
        mdpkit.solve(mdpkit.load("forest"), tolerance=1e-20)
    assert pickle.loads(pickle.dumps(caught.value)).result.values == pytest.approx(
        [26.244, 29.484, 33.484]
    )


def test_a_method_says_when_it_cannot_converge():
    mdp = listed(("a", "x", "a", 1), ("b", "x", "b", -1), discount=1 - 1e-9)
    with pytest.raises(mdpkit.ConvergenceError, match="too slowly"):
        mdpkit.solve(mdp, "value-iteration")


def test_overflow_is_an_error():
    with pytest.raises(mdpkit.SpecError, match="overflow"):
        mdpkit.solve(listed(("a", "x", "a", 1e308), discount=0.9))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("order", list(itertools.permutations(["cash", "annuity"])))
def test_the_first_of_tied_actions_wins(method, order):
    rows = [("s", "cash", "end", 3), ("s", "annuity", "k", 0), ("k", "annuity", "k", 1)]
    solution = mdpkit.solve(listed(*rows, actions=order, terminal=["end"], discount=0.75), method)
    assert (solution.action("s"), solution.ties("s")) == (order[0], [order[1]])


def test_a_near_tie_that_would_add_up_to_a_loss_is_passed_over():
    mdp = listed(
        ("s", "worse", "s", 1 - 1e-3), ("s", "best", "s", 1), ("t", "best", "t", 2), discount=0.999
    )
    assert mdpkit.solve(mdp, "value-iteration", tolerance=1e-4).action("s") == "best"


@pytest.mark.parametrize("method", ["value-iteration", "q-iteration"])
def test_value_iteration_gives_the_values_of_growing_horizons(method):
    history = mdpkit.solve(mdpkit.load("gridworld"), method, history=True).history
    for steps in (1, 2, 7):
        truth = Model(mdpkit.load("gridworld", horizon=steps)).finite()
        assert history[steps - 1].values == pytest.approx([float(x) for x in truth])


def test_policy_iteration_gives_the_exact_values_of_improving_policies():
    mdp = mdpkit.load("gridworld")
    history, model = mdpkit.solve(mdp, "policy-iteration", history=True).history, Model(mdp)
    assert len(history) > 1
    for step in history:
        assert step.values == pytest.approx(
            [float(x) for x in model.discounted(step.policy.pairs())]
        )
    assert all(
        (later.values >= earlier.values - 1e-12).all()
        for earlier, later in itertools.pairwise(history)
    )


def test_a_start_at_the_answer_needs_one_iteration():
    mdp = listed(("a", "x", "b", 1), ("b", "x", "a", 3), payoff="cost", discount=0.5)
    seen = []
    assert (
        mdpkit.solve(
            mdp, "value-iteration", start=[10 / 3, 14 / 3], progress=seen.append
        ).iterations
        == 1
    )
    assert [progress.iteration for progress in seen] == [1]


@pytest.mark.parametrize("method", ITERATIVE_METHODS)
def test_a_model_too_tangled_to_factorise(method):
    mdp = random_sparse(3000, 3, 5, discount=0.99)
    solution = mdpkit.solve(mdp, method)
    backed = (mdp.rewards + 0.99 * (mdp.transitions @ solution.values)).reshape(-1, 3).max(axis=1)
    assert np.abs(backed - solution.values).max() <= 2 * solution.error_bound < 2e-6


def test_a_model_of_terminal_states_alone():
    mdp = mdpkit.from_spec(
        {"discount": 0.9, "transitions": [], "terminal": ["a"], "terminal_value": {"a": 3}}
    )
    assert mdpkit.solve(mdp).values.tolist() == mdpkit.evaluate(mdp).values.tolist() == [3]


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({}, {"method": "value-itteration"}, "Did you mean 'value-iteration'"),
        ({}, {"method": "backward-induction"}, "does not solve the discounted"),
        ({"horizon": 2}, {"method": "value-iteration"}, "backward-induction"),
        ({"horizon": 10**12}, {}, "past the limit"),
        ({}, {"tolerance": 0}, "positive"),
        ({}, {"tolerance": float("nan")}, "positive"),
        ({}, {"max_iterations": 0}, "from 1"),
        ({}, {"start": [1]}, "one for each state"),
    ],
)
def test_bad_options(keys, options, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        mdpkit.solve(mdpkit.load("tmaze", **keys), **options)


@pytest.mark.parametrize("keywords", [{"discount": 0.9}, {"horizon": 3}, {"average": True}])
def test_tiny_rewards_give_the_policy_of_large_ones(keywords):
    rows = [
        {"from": "s", "action": "stay", "to": "s", "reward": 1e-11},
        {"from": "s", "action": "move", "to": "t"},
        {"from": "t", "action": "stay", "to": "t", "reward": 9e-11},
    ]
    solution = mdpkit.solve(mdpkit.from_spec({"transitions": rows} | keywords))
    expected = {"discount": 81e-11, "horizon": 18e-11, "average": 9e-11}[next(iter(keywords))]
    assert solution.action("s") == "move"
    assert solution.value("s") == pytest.approx(expected, rel=1e-7, abs=0)
