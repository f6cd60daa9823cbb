import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from exact import Model
from models import assert_earned, assert_proved, random_listed, random_sparse

import mdpkit
from mdpkit.solvers.kernels import Kernels, kernels_for

GRID = {
    "terminal": "x == 0 and y == 0",
    "variables": {"x": {"min": 0, "max": 99}, "y": {"min": 0, "max": 99}},
    "actions": {
        "go": {
            "choose": {"dx": [-1, 0], "dy": [-1, 0]},
            "draw": {"wind": "bernoulli(0.3)"},
            "next": {"x": "clip(x + dx + wind, 0, 99)", "y": "clip(y + dy + wind, 0, 99)"},
            "cost": "1 + dx * dy",
        }
    },
}


def test_each_compiled_kernel_agrees_with_numpy(always_compiled):
    models = [random_listed(seed, [0, 1, -2.5], discount=0.9) for seed in range(30)]
    for mdp in [*models, random_sparse(20_000, 4, 8, discount=0.9)]:
        x = np.random.default_rng(1).normal(size=mdp.n_states)
        offsets, matrix = mdp.state_offsets, mdp.transitions
        results = []
        with kernels_for(0, 2, always_compiled) as fast:
            for kernels in (Kernels(), fast):
                best, pairs = kernels.backup(
                    offsets, matrix, x, 0.9, mdp.rewards, mdp.terminal_values
                )
                q = kernels.affine(matrix, x, 0.9, mdp.rewards)
                near = kernels.first_at_least(offsets, q, best - 0.1)
                results.append(
                    [
                        best,
                        pairs,
                        q,
                        near,
                        kernels.select(matrix, pairs) @ x,
                        kernels.selected_product(matrix, pairs, x),
                        *kernels.advantages(offsets, matrix, x, 0.9, mdp.rewards, 2),
                    ]
                )
        assert fast.is_compiled
        for mine, theirs in zip(*results, strict=True):
            np.testing.assert_allclose(mine, theirs, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    "method", ["auto", "value-iteration", "q-iteration", "modified-policy-iteration"]
)
def test_compiled_solves_agree_with_enumeration(always_compiled, method):
    for seed in range(40):
        mdp = random_listed(seed, [0, 1, -2.5, -1e9], discount=0.9)
        solution, model = mdpkit.solve(mdp, method, tuning=always_compiled), Model(mdp)
        assert_proved(solution, model.best_discounted())
        assert_earned(solution, model.discounted(solution.policy.pairs()))


def solved_values(threads):
    return mdpkit.solve(random_sparse(20_000, 4, 8, discount=0.99), threads=threads).values


def test_results_do_not_depend_on_threads():
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(solved_values, [1, 2, 3, None])
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_solving_after_a_fork():
    before = solved_values(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(solved_values, [2]).get(120), before)


def test_bundled_specs_never_import_numba():
    program = """
import sys, mdpkit
from mdpkit.readers.bundled import bundled_specs
for name in bundled_specs():
    mdpkit.solve(mdpkit.load(name, observed=True))
sys.exit("numba" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("discount", [0.999, 1])
def test_sweeps_by_windows_equal_those_on_a_whole_copy(always_compiled, discount):
    mdp = mdpkit.from_spec(GRID, discount=discount)
    whole = mdpkit.solve(mdp, tuning=always_compiled)
    windowed = mdpkit.solve(mdp, tuning=replace(always_compiled, most_copied=1_000, window=7_000))
    assert windowed.method == "gauss-seidel"
    assert np.array_equal(windowed.values, whole.values)
    exact = mdpkit.solve(mdp, "policy-iteration")
    assert (np.abs(windowed.values - exact.values) <= windowed.errors + exact.errors).all()
