"""The long-run average of models whose factors are kept apart, without multiplying them out."""

import random
from dataclasses import replace
from fractions import Fraction

import exact
import numpy as np
import pytest
from models import assert_proved, compiled, listed, random_listed
from scipy import sparse

import mdpkit
from mdpkit.model.graphs.end_components import end_components_of
from mdpkit.model.graphs.graph import Graph
from mdpkit.solvers.criteria.best_bias import keeps_gain
from mdpkit.solvers.linear.occupancy import occupancy_measure
from mdpkit.solvers.operators.of_models import operator_of
from mdpkit.solvers.proofs.gain import prove_common_gain

NO_PRODUCT = mdpkit.Limits(max_transitions=1)
SWEEPS_FIRST = mdpkit.Tuning(always_factorised=0)


def factored(mdp, limits=NO_PRODUCT):
    """The same model in two factors: to one of its distinct rows, and then on by that row."""
    distinct, which = np.unique(mdp.transitions.toarray(), axis=0, return_inverse=True)
    first = sparse.csr_array(np.eye(len(distinct))[which.ravel()])
    return replace(mdp, factors=(first, sparse.csr_array(distinct)), limits=limits)


def random_model(seed):
    """Often multichain or periodic, with transient states, and with ties in gain."""
    rewards = random.Random(seed).choice([[0, 1], [0, 0, 1, 1, -1], [-3, 0, 2, 2, 7]])
    return random_listed(seed, rewards, stops=False, average=True)


def assert_right(solution, truth):
    gains, bias = zip(*truth, strict=True)
    assert_proved(solution, gains)
    assert solution.mdp.sign * solution.bias == pytest.approx(list(map(float, bias)), abs=1e-8)


def choices(solution):
    return [decision.choice for decision in solution.decisions]


@pytest.mark.parametrize("method", ["auto", "value-iteration", "modified-policy-iteration"])
def test_random_models_have_the_best_gain_and_bias(method):
    by_sweeps = 0
    n_models = 60 if method == "auto" else 15
    for seed in range(n_models):
        mdp = random_model(seed)
        model = exact.Model(mdp)
        truth = model.best_average()
        solution = mdpkit.solve(factored(mdp, mdp.limits), method, tuning=SWEEPS_FIRST)
        assert_right(solution, truth)
        assert model.average(solution.policy.pairs()) == truth
        by_sweeps += "product" not in choices(solution)
    assert by_sweeps > n_models / 2


def test_a_stochastic_policy_is_evaluated_with_its_shares():
    for seed in range(30):
        mdp = random_model(seed)
        model = exact.Model(mdp)
        uniform = [dict.fromkeys(pairs, 1) for pairs in model.pairs]
        truth, (chain, _) = model.average(uniform), model.endless(uniform)
        apart = factored(mdp)
        if len({gain for gain, _ in truth}) == 1:
            assert_right(mdpkit.evaluate(apart, "uniform"), truth)
        shares = [
            float(np.dot(mdp.start, chain.mean([int(s == t) for s in range(model.n)])))
            for t in range(model.n)
        ]
        found = occupancy_measure(mdpkit.Policy.uniform(apart))
        assert found == pytest.approx(shares, abs=1e-10)


def test_the_bounds_hold_for_any_values_and_policy():
    for seed in range(40):
        mdp, rng = random_model(seed), np.random.default_rng(seed)
        model, operator = exact.Model(mdp), operator_of(factored(mdp))
        best = model.best_average()
        near = np.array([float(bias) for _, bias in best])
        for noise in (0, 1e-9, 1, 1e17, np.inf, np.nan):
            rows = np.array([rng.choice(pairs) for pairs in model.pairs])
            with np.errstate(all="ignore"):
                values = near + noise * rng.normal(size=model.n)
                bounds = prove_common_gain(operator, values, rows if seed % 2 else None)
            assert max(gain for gain, _ in best) <= Fraction(bounds.high)
            assert min(gain for gain, _ in model.average(bounds.policy_rows)) >= bounds.low


def test_a_dear_way_to_a_better_gain_is_found():
    rows = [("a", "stay", "a", 1), ("a", "go", "b", -1000), ("b", "stay", "b", 1 + 2**-10)]
    solution = mdpkit.solve(factored(listed(*rows, average=True)))
    assert solution.action("a") == "go"
    assert solution.bias == pytest.approx([-1001 - 2**-10, 0], abs=1e-9)
    assert solution.iterations < 30


def test_the_first_tied_action_wins_unless_it_loses_bias():
    # From a, the two ways to c pay the same. Waiting in d ties with leaving it, but never earns 5.
    rows = [("a", "long", "b", 0), ("a", "short", "c", 3), ("b", "long", "c", 3)]
    rows += [("c", "long", "c", 0), ("d", "long", "d", 0), ("d", "short", "c", 5)]
    solution = mdpkit.solve(factored(listed(*rows, average=True)))
    assert [solution.action(state) for state in "ad"] == ["long", "short"]
    assert [solution.ties(state) for state in "ad"] == [["short"], ["long"]]
    assert solution.q("d") == pytest.approx({"long": 5, "short": 5})


def test_recurrent_classes_with_one_gain_need_no_product():
    """Sweeps from 0 value `e` at 4, by waiting until the last step. Its bias is 0."""
    rows = [("a", "wait", "a", 0), ("a", "go", {"a": 0.5, "b": 0.5}, -1), ("b", "wait", "b", 0)]
    rows += [("c", "go", "a", 1), ("d", "go", "c", 2), ("d", "wait", "d", 0)]
    rows += [("e", "go", "f", 4), ("e", "wait", "e", 0), ("f", "go", "b", -5)]
    mdp = listed(*rows, average=True)
    assert_right(mdpkit.solve(factored(mdp)), exact.Model(mdp).best_average())


def test_several_gains_past_the_limit_give_bounds_and_the_reason():
    mdp = factored(listed(("a", "stay", "a", 1), ("b", "stay", "b", 2), average=True))
    with pytest.raises(mdpkit.ConvergenceError, match=r"differ by state.*max-transitions") as error:
        mdpkit.solve(mdp)
    result = error.value.result
    assert (np.abs(result.values - [1, 2]) <= result.errors).all()
    with pytest.raises(mdpkit.LimitError, match="auto tries sweeps"):
        mdpkit.solve(mdp, "policy-iteration")


def test_a_leak_below_rounding_is_not_overlooked():
    """Every reward is 0 but the 5 on the way from a to c, which is certain in the end."""
    rows = [("a", "go", {"a": 1, "b": 1e-20}, 0), ("b", "go", "c", 5), ("c", "go", "c", 0)]
    with pytest.raises(mdpkit.ConvergenceError, match="mixes too slowly"):
        mdpkit.solve(factored(listed(*rows, average=True)))


def test_limits_progress_and_history():
    rows = [(s, "go", {s: 0.5, (s + 1) % 4: 0.5}, s) for s in range(4)]
    mdp, shown = factored(listed(*rows, average=True)), []
    solution = mdpkit.solve(mdp, "value-iteration", history=True, progress=shown.append)
    assert len(shown) == len(solution.history) == solution.iterations > 3
    assert all(np.abs(each.values - 1.5).max() <= each.error_bound for each in solution.history)
    with pytest.raises(mdpkit.ConvergenceError, match="not reached: the limit of 3 iterations"):
        mdpkit.solve(mdp, "value-iteration", max_iterations=3)
    with pytest.raises(mdpkit.ConvergenceError, match="not reached: the time limit"):
        mdpkit.solve(mdp, time_limit=1e-9)


def test_rows_that_keep_the_gain_are_told_without_the_product():
    for seed in range(40):
        mdp = random_model(seed)
        model = exact.Model(mdp)
        gains = [gain for gain, _ in model.best_average()]
        ahead = exact.times(model.rows, gains)
        truth = [ahead[row] == gains[state] for row, state in enumerate(mdp.pair_states)]
        errors = np.full(model.n, 1e-14)
        found = keeps_gain(operator_of(factored(mdp)), np.array(gains, float), errors)
        assert found.tolist() == truth


def test_end_components_are_found_without_the_product():
    for seed in range(100):
        mdp = random_listed(seed, [0], most_states=7, discount=1)
        found = end_components_of(factored(mdp))
        truth = Graph(mdp.state_offsets, mdp.transitions).end_components()
        assert found.inside.tolist() == truth.inside.tolist()
        assert (found.members == truth.members).all()
        assert len(set(zip(found.labels, truth.labels, strict=True))) == len(set(truth.labels))


TWO_SHOPS = """
average = true
[variables]
a = { min = 0, max = 24 }
b = { min = 0, max = 24 }
[actions.wait]
next = { a = "a" }
[[then]]
draw = { k = "poisson(2)" }
next = { a = "(a + k) % 25" }
reward = "next.a"
[[then]]
draw = { k = "poisson(3)" }
next = { b = "(b + k) % 25" }
reward = "next.b"
"""


def test_a_spec_with_unbounded_draws_is_never_multiplied_out():
    """Both rings are doubly stochastic, so every state has the same share, and the gain is 24."""
    mdp = compiled(TWO_SHOPS, limits=mdpkit.Limits(max_transitions=100_000))
    solution = mdpkit.evaluate(mdp)
    assert solution.values == pytest.approx(24, abs=1e-8)
    assert solution.visits == pytest.approx(1 / 625, abs=1e-12)
    assert solution.bias.mean() == pytest.approx(0, abs=1e-8)
