"""Checkpoints of a single process."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from distributed_models import COMPILED, PENALTY, QUEUES, SEASONS
from models import random_sparse

import mdpkit
from mdpkit import Tuning

ALWAYS = Tuning(least_checkpoint_seconds=0)


def model(text=QUEUES, **options):
    return mdpkit.from_spec(tomllib.loads(text), **options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.npz"


def cut_short(work, *arguments, **settings):
    with pytest.raises(mdpkit.ConvergenceError):
        work(*arguments, **settings)


@pytest.mark.parametrize(
    "load",
    [
        lambda: model(discount=0.9),
        lambda: model(average=True, parameters={"room": 3}),
        lambda: mdpkit.load("random-walk"),
        lambda: mdpkit.load("admission"),
        lambda: random_sparse(30, 2, 3, discount=0.9),
    ],
    ids=["discounted", "average", "total", "continuous time", "arrays"],
)
def test_value_iteration_goes_on_where_it_stopped(load, path):
    whole = mdpkit.solve(load(), "value-iteration")
    half = whole.iterations // 2
    cut_short(mdpkit.solve, load(), "value-iteration", max_iterations=half, checkpoint=path)
    rest = mdpkit.solve(load(), "value-iteration", checkpoint=path)
    assert rest.decisions[0].choice == "checkpoint"
    assert abs(half + rest.iterations - whole.iterations) <= 2
    assert np.abs(rest.values - whole.values).max() <= rest.error_bound + whole.error_bound
    assert mdpkit.solve(load(), "value-iteration", checkpoint=path).iterations <= 2


@pytest.mark.parametrize("policy", [None, "uniform"])
@pytest.mark.parametrize(
    ("text", "tuning"), [(QUEUES, ALWAYS), (QUEUES, COMPILED), (SEASONS, ALWAYS)], ids=range(3)
)
def test_a_backward_induction_resumes_with_its_schedule_and_error(text, tuning, policy, path):
    mdp = model(text, horizon=12)

    def work(**settings):
        if policy is None:
            return mdpkit.solve(mdp, tuning=tuning, **settings)
        return mdpkit.evaluate(mdp, policy, tuning=tuning, **settings)

    whole = work()
    cut_short(work, max_iterations=5, checkpoint=path)
    for n_left in (7, 1):
        rest = work(checkpoint=path)
        assert rest.iterations == n_left
        assert rest.policy == whole.policy and rest.error_bound == whole.error_bound
        np.testing.assert_array_equal(rest.q_values, whole.q_values)


@pytest.mark.parametrize("tuning", [Tuning(), Tuning(work_worth_numba=0)], ids=["numpy", "numba"])
def test_the_pass_with_an_error_for_each_state_resumes_too(tuning, path):
    mdp = model(PENALTY, horizon=40)
    whole = mdpkit.solve(mdp, tuning=tuning, checkpoint=path)
    rest = mdpkit.solve(mdp, tuning=tuning, checkpoint=path)
    assert rest.iterations == 1 and rest.policy == whole.policy
    assert rest.errors[0] < 1e-10 < rest.errors[30]
    np.testing.assert_array_equal(rest.errors, whole.errors)
    assert mdpkit.solve(mdp, tolerance=1e-9, tuning=tuning, checkpoint=path).iterations == 40


def test_a_changed_copy_of_a_model_is_another_model(path):
    mdp = model(horizon=3)
    mdpkit.solve(mdp, checkpoint=path)
    with pytest.raises(mdpkit.SpecError, match="checkpoint of another model"):
        mdpkit.solve(replace(mdp, rewards=5 * mdp.rewards), checkpoint=path)


def test_an_unfinished_optimum_leaves_no_checkpoint_of_its_policy(run, tmp_path):
    (tmp_path / "queues.toml").write_text(QUEUES)
    command = ["evaluate", "queues.toml", "--policy", "optimal", "--checkpoint", "saved.npz"]
    assert run(*command, "--time-limit", "0").returncode == 3
    assert run(*command).returncode == 0


def test_values_are_saved_while_gauss_seidel_sweeps_run(path):
    def stop_once_sweeping(progress):
        if progress.error_bound < 1e-2:
            raise KeyboardInterrupt

    mdp, tuning = model(), replace(COMPILED, least_checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        mdpkit.solve(mdp, progress=stop_once_sweeping, tuning=tuning, checkpoint=path)
    assert mdpkit.solve(mdp, checkpoint=path).decisions[0].choice == "checkpoint"


OTHERS = {
    "a parameter": lambda **keys: mdpkit.solve(model(parameters={"room": 10}), **keys),
    "the discount": lambda **keys: mdpkit.solve(model(discount=0.98), **keys),
    "a horizon": lambda **keys: mdpkit.solve(model(horizon=3), **keys),
    "the last digit": lambda **keys: mdpkit.solve(
        model(QUEUES.replace("1.5 * y", "1.5000000000000002 * y")), **keys
    ),
    "a policy": lambda **keys: mdpkit.evaluate(model(), "slow", **keys),
}


@pytest.mark.parametrize("change", OTHERS)
def test_the_file_of_another_model_is_refused_and_kept(change, path):
    mdpkit.solve(model(), checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(mdpkit.SpecError, match="checkpoint of another model"):
        OTHERS[change](checkpoint=path)
    assert path.read_bytes() == before


def test_other_data_other_arrays_and_other_policies_are_told_apart(tmp_path):
    spec = tomllib.loads(QUEUES.replace("+ 28 * (x", "+ prices.loss[0] * (x"))
    pairs = [
        [
            (mdpkit.from_spec(spec | {"data": {"prices": {"loss": [loss]}}}), "slow")
            for loss in (28, 29)
        ],
        [(random_sparse(9, 2, 3, seed, discount=0.9), "uniform") for seed in (0, 1)],
        [(model(), policy) for policy in ("slow", "optimal")],
    ]
    for number, (first, second) in enumerate(pairs):
        path = tmp_path / f"{number}.npz"
        mdpkit.evaluate(*first, checkpoint=path)
        assert mdpkit.evaluate(*first, checkpoint=path).decisions[0].choice == "checkpoint"
        with pytest.raises(mdpkit.SpecError, match="checkpoint of another model"):
            mdpkit.evaluate(*second, checkpoint=path)


def test_any_other_file_is_refused_and_kept(path):
    mdp = model(horizon=3)
    mdpkit.solve(mdp, checkpoint=path).save(path.with_name("policy.npz"))
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[600] ^= 1
    policy = path.with_name("policy.npz").read_bytes()
    for content in (b"", b"my notes", whole[:-30], bytes(flipped), policy):
        path.write_bytes(content)
        with pytest.raises(mdpkit.SpecError, match="cannot resume from"):
            mdpkit.solve(mdp, checkpoint=path)
        assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("load", "named"),
    [
        (lambda: model("logit = 1" + QUEUES), "logit choice"),
        (lambda: model('constraints = { few = "lost <= 1" }' + QUEUES), "constraints"),
        (lambda: mdpkit.load("tiger"), "observations"),
    ],
)
def test_what_has_no_checkpoints_is_refused_by_name(load, named, path):
    with pytest.raises(mdpkit.SpecError, match=named):
        mdpkit.solve(load(), checkpoint=path)


def test_evaluate_resumes_the_policy_and_the_optimum(run, tmp_path):
    (tmp_path / "queues.toml").write_text(QUEUES)
    command = ["evaluate", "queues.toml", "--policy", "slow", "--checkpoint", "saved.npz"]
    first = run(*command, "--format", "json")
    (tmp_path / "queues.toml").write_text("# A comment changes nothing.\n" + QUEUES)
    again = run(*command, "--format", "json", "--verbose")
    assert "resuming from saved.npz" in again.stderr
    assert "resuming from saved.optimum.npz" in again.stderr
    for key in ("initial_value", "optimal_initial_value"):
        assert json.loads(again.stdout)[key] == pytest.approx(json.loads(first.stdout)[key], 2e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--checkpoint", "queues.toml"], "would overwrite the input"),
        (["--checkpoint", "a.npz", "-o", "./a.npz"], "is also an output"),
        (["--checkpoint", "missing/a.npz"], "its folder does not exist"),
    ],
)
def test_a_checkpoint_that_cannot_be_kept_is_refused(run, tmp_path, options, message):
    (tmp_path / "queues.toml").write_text(QUEUES)
    done = run("solve", "queues.toml", *options)
    assert done.returncode == 2 and message in done.stderr
