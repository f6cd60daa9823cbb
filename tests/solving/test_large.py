"""The paths that only large models take, held against plain scipy."""

from dataclasses import replace

import numpy as np
import pytest
from models import compiled, random_sparse
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

import mdpkit
from mdpkit.model.graphs.graph import Graph
from mdpkit.model.graphs.tarjan import depth_first
from mdpkit.solvers.linear.bicgstab import bicgstab
from mdpkit.solvers.operators.of_models import operator_of, solving

MARSH = """
discount = 0.999
terminal = "x + y == 2 * n"
parameters = { n = 60, toll = 1 }
variables = { x = { min = 0, max = "n" }, y = { min = 0, max = "n" } }
terminal_value = 1
[actions.go]
choose = { dx = [-1, 0, 1], dy = [-1, 0, 1] }
draw = { gust = "uniform_int(-1, 1)", holds = "bernoulli(0.7)" }
next = { x = "clip(x + (dx if holds else gust), 0, n)", y = "clip(y + dy * holds, 0, n)" }
reward = "-toll * (1 + (x * y) % 3)"
"""


def choices(solution):
    return [decision.choice for decision in solution.decisions]


def assert_optimal(solution):
    """The policy's own values, by a direct solve, are the solution's, and no action is better."""
    mdp, live = solution.mdp, ~solution.mdp.terminal
    pairs = solution.policy.pairs()
    chain = sparse.diags_array(live.astype(float)) @ mdp.transitions[pairs]
    values = spsolve(
        (sparse.eye_array(mdp.n_states) - mdp.discount * chain).tocsc(),
        np.where(live, mdp.rewards[pairs], mdp.terminal_values),
    )
    assert solution.values == pytest.approx(values, rel=1e-8, abs=1e-8)
    assert (
        mdp.rewards + mdp.discount * (mdp.transitions @ values)
        <= values[mdp.pair_states] + 1e-7 * np.maximum(1, np.abs(values[mdp.pair_states]))
    ).all()


@pytest.mark.parametrize(("discount", "toll"), [(0.999, 1), (1, 1), (0.999, 0), (0.9999999, 1)])
def test_gauss_seidel(always_compiled, discount, toll):
    mdp = compiled(MARSH, discount=discount, parameters={"toll": toll, "n": 150})
    solution = mdpkit.solve(mdp, tuning=always_compiled)
    assert_optimal(solution)
    assert "gauss-seidel" in choices(solution)
    asked_for = mdpkit.solve(mdp, "gauss-seidel")
    assert_optimal(asked_for)
    assert asked_for.method == "gauss-seidel"


@pytest.mark.parametrize("discount", [0.999, 1])
def test_without_the_compiled_kernels(discount):
    assert_optimal(mdpkit.solve(compiled(MARSH, discount=discount, parameters={"n": 40})))


def test_a_distant_reward_does_not_cost_a_policy_for_each_step():
    text = """
    discount = 0.99999
    variables = { x = { min = 0, max = 5000 } }
    actions.stay.reward = "2 if x == 5000 else 1"
    actions.walk.next.x = "min(x + 1, 5000)"
    """
    solution = mdpkit.solve(compiled(text))
    assert (solution.values[0], solution.iterations < 100) == (
        pytest.approx(2e5 * 0.99999**5000),
        True,
    )


def test_skipping_rows_changes_no_backup(always_compiled):
    mdp, rng = random_sparse(500, 6, 12, discount=0.9), np.random.default_rng(0)
    plain, values = operator_of(mdp), np.zeros(500)
    with solving(mdp, 1, always_compiled) as skipping:
        assert skipping.action_elimination is not None
        for scale in (1, 0.01, 0, 1e-6, 30, 0.1):
            values = values + scale * rng.normal(size=500)
            mine, theirs = skipping.backup(values), plain.backup(values)
            assert np.array_equal(mine.greedy_rows, theirs.greedy_rows)
            swept = skipping.policy_operator(mine.greedy_rows).sweep(values)
            assert swept == pytest.approx(theirs.new_values, abs=1e-12)


def test_steps_kept_apart_give_the_values_of_their_product():
    mdp = mdpkit.load("jacks-car-rental")
    assert len(mdp.factors) > 1
    assert_optimal(mdpkit.solve(mdp))


def test_choices_that_leave_the_draws_alone():
    text = """
    discount = 0.9
    variables = { stock = { min = 0, max = 5 }, due = { min = 0, max = 3 } }
    [actions.order]
    choose.units = { min = 0, max = "min(3, 5 - stock)" }
    draw.demand = "binomial(3, 0.4)"
    next = { stock = "min(max(stock - demand, 0) + due, 5)", due = "units" }
    reward = "4 * min(stock, demand) - units - 0.5 * stock"
    """
    apart, together = compiled(text), compiled(text.replace('"units"', '"units + 0 * demand"'))
    assert apart.transitions.toarray() == pytest.approx(together.transitions.toarray(), abs=1e-15)
    assert apart.rewards == pytest.approx(together.rewards, abs=1e-14)


def test_a_state_with_very_many_actions_into_a_long_dead_end():
    spec = {
        "discount": 1,
        "terminal": "x == 1",
        "variables": {"x": {"min": 0, "max": 200_000}},
        "actions": {
            "jump": {
                "when": "x == 0",
                "choose": {"to": {"min": 1, "max": 200_000}},
                "next": {"x": "to"},
            },
            "walk": {"when": "x > 0", "next": {"x": "x - 1"}, "reward": 1},
        },
    }
    assert mdpkit.solve(mdpkit.from_spec(spec)).values[0] == pytest.approx(199_999, rel=1e-8)


LEVELS = """
terminal = "level == 12"
terminal_value = "x % 3"
parameters = { toll = 1 }
variables = { level = { min = 0, max = 12 }, x = { min = 0, max = 399 } }
[actions.go]
choose = { dx = [-7, 1, 5] }
draw = { up = "bernoulli(1 if level % 4 == 3 else 0.02 + x / 4000)", slip = "uniform_int(-1, 1)" }
next.level = "level + up"
next.x = "(x + dx + slip) % 400 if level % 2 else x // 20 * 20 + (x + dx + slip) % 20"
reward = "toll * (1 + x % 5)"
"""


@pytest.mark.parametrize(("discount", "toll"), [(1, -1), (1, 0), (1, 1), (0.99999, 1)])
def test_components_are_solved_one_after_another(always_compiled, discount, toll):
    mdp = compiled(LEVELS, discount=discount, parameters={"toll": toll})
    solution = mdpkit.solve(mdp, tuning=replace(always_compiled, part_states=256))
    assert_optimal(solution)
    assert "components" in choices(solution)


def test_a_part_that_will_not_settle_is_left_to_the_whole(always_compiled):
    tuning = replace(always_compiled, part_states=256, sweeps_by_parts=3.0)
    solution = mdpkit.solve(compiled(LEVELS, discount=1), tuning=tuning)
    assert_optimal(solution)
    assert "components" in choices(solution)


@pytest.mark.parametrize("seed", range(20))
def test_the_depth_first_search_finds_scipys_components(seed):
    matrix = sparse.csr_array(np.random.default_rng(seed).random((200, 200)) < (1 + seed) / 1500)
    found = depth_first(matrix.indices, matrix.indptr)
    count, labels = connected_components(matrix, connection="strong")
    assert len(set(zip(labels, found.labels, strict=True))) == len(set(found.labels)) == count
    (tails, heads), finish = matrix.nonzero(), np.argsort(found.finished)
    assert (found.labels[heads] <= found.labels[tails]).all()
    assert found.backward == (finish[heads] > finish[tails]).sum()


def test_a_very_long_cycle_under_average():
    """Adding up 300,000 rewards loses digits, which the bias would lose 300,000 times over."""
    text = """
    average = true
    variables = { x = { min = 0, max = 299_999 } }
    actions.walk = { next = { x = "(x + 1) % 300000" }, reward = "1000.1 + x % 3" }
    """
    solution = mdpkit.solve(compiled(text))
    assert solution.values[0] == pytest.approx(1001.1, rel=1e-8)
    assert np.abs(solution.bias - np.tile([-2 / 3, 1 / 3, 1 / 3], 100_000)).max() < 1e-6


@pytest.mark.parametrize("seed", range(5))
def test_bicgstab_agrees_with_a_direct_solve(seed):
    matrix = 0.999 * random_sparse(500, 1, 2 + seed, discount=0.9).transitions
    b = np.random.default_rng(seed).normal(size=500)
    x, is_done = bicgstab(lambda x: matrix @ x, b, b, 1e-15, most_steps=2_000)
    assert is_done
    assert x == pytest.approx(np.linalg.solve(np.eye(500) - matrix.toarray(), b), abs=1e-9)


def test_a_small_model_that_is_hard_work_gets_gauss_seidel_sweeps():
    pytest.importorskip("numba")
    mdp = compiled(MARSH, discount=1, parameters={"n": 40})
    solution = mdpkit.solve(mdp, tuning=mdpkit.Tuning(work_worth_numba=100_000))
    assert_optimal(solution)
    assert choices(solution)[:2] == ["policy-iteration", "gauss-seidel"]


@pytest.mark.parametrize("seed", range(10))
def test_compiled_searches_of_a_graph_agree_with_numpy(always_compiled, seed):
    rng = np.random.default_rng(seed)
    offsets = np.append(0, np.cumsum(rng.integers(0, 4, 60)))
    entries = rng.random((offsets[-1], 60)) < 0.01
    entries[np.arange(offsets[-1]), rng.integers(0, 60, offsets[-1])] = True
    matrix = sparse.csr_array(entries / entries.sum(axis=1, keepdims=True))
    targets, rows = rng.random(60) < 0.1, rng.random(offsets[-1]) < 0.8
    plain, fast = Graph(offsets, matrix), Graph(offsets, matrix, always_compiled)
    for search in (Graph.nearest_first, Graph.attractor_policy, Graph.almost_surely_reach):
        assert np.array_equal(search(fast, targets, rows), search(plain, targets, rows))
    assert np.array_equal(fast.end_components().inside, plain.end_components().inside)
