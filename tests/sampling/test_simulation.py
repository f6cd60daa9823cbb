"""Simulating a policy, estimating a model from its steps, and the commands for both."""

import csv
import json

import numpy as np
import pytest
from models import compiled

import mdpkit
from mdpkit.readers.bundled import bundled_specs

COIN = """
discount = 1
terminal = ["end"]
transitions = [
  { from = "s", to = "end", probability = 0.5, reward = 10 },
  { from = "s", to = "end", probability = 0.5 },
]
"""
COIN_BY_RULE = """
horizon = 1
variables = { x = [0] }
actions.toss = { draw.heads = "bernoulli(0.5)", reward = "10 * heads" }
"""
COIN_BY_STEPS = """
horizon = 1
initial = { x = 0 }
variables = { x = [0, 1] }
then = [
  { draw.heads = "bernoulli(0.5)", next.x = "heads" },
  { when = "x == 1", reward = 10, next.x = 0 },
]
"""


@pytest.mark.parametrize("name", bundled_specs())
@pytest.mark.parametrize("policy", ["optimal", "uniform"])
def test_the_mean_return_agrees_with_the_exact_value(name, policy):
    run = mdpkit.simulate(mdpkit.load(name, observed=True), policy, seed=0)
    assert abs(run.mean_return - run.exact_value) <= 4 * run.standard_error + 1e-6


@pytest.mark.parametrize("text", [COIN, COIN_BY_RULE, COIN_BY_STEPS])
def test_rewards_are_drawn_and_never_averaged(text):
    assert set(mdpkit.simulate(compiled(text), seed=0).returns) == {0, 10}


def test_rewards_by_outcome_in_arrays_are_drawn():
    mdp = mdpkit.from_arrays(np.full((1, 2, 2), 0.5), [[[0, 10], [0, 10]]], horizon=1)
    assert set(mdpkit.simulate(mdp, seed=0).returns) == {0, 10}


def test_reward_and_next_state_are_drawn_jointly():
    mdp = mdpkit.load("recycling-robot")
    steps = mdpkit.simulate(mdp, {"high": "search", "low": "search"}, episodes=5, seed=0).steps
    assert np.array_equal(steps.rewards == -3, (steps.states == 1) & (steps.next_states == 0))
    assert (steps.rewards == -3).any()


def test_the_rows_of_an_episode_add_up_to_its_return(run, tmp_path):
    options = ["maze", "--discount", "0.9", "--policy", "uniform"]
    options += ["--episodes", "50", "--max-steps", "20", "--seed", "4"]
    summary = json.loads(run("simulate", *options, "--format", "json").stdout)
    rows = list(csv.DictReader(run("simulate", *options, "--format", "csv").stdout.splitlines()))
    assert sum(
        0.9 ** int(row["step"]) * float(row["reward"]) for row in rows
    ) / 50 == pytest.approx(summary["mean_return"])
    assert sum(row["cut"] == "true" for row in rows) == summary["episodes_cut"] > 0
    assert sum(row["ended"] == "true" for row in rows) == 50 - summary["episodes_cut"]
    assert rows[0]["state"] == "row=2, column=0"


@pytest.mark.parametrize(
    ("name", "discount", "episodes"), [("forest", "0.9", "200"), ("maze", "1", "20000")]
)
def test_simulate_then_estimate_then_solve(run, name, discount, episodes):
    options = ["--policy", "uniform", "--episodes", episodes, "--seed", "0"]
    assert run("simulate", name, *options, "-o", "log.csv").returncode == 0
    assert run("estimate", "log.csv", "--discount", discount, "-o", "found.toml").returncode == 0
    found = {
        x["state"]: x["action"]
        for x in json.loads(run("solve", "found.toml", "--format", "json").stdout)["states"]
    }
    mdp = mdpkit.load(name)
    assert found == {
        mdp.states.label(k): action for k, action in enumerate(mdpkit.solve(mdp).policy)
    }


def test_estimate_says_what_it_does_not_know(tmp_path):
    (log := tmp_path / "log.csv").write_text(
        "S;A;Paid;Next;Done\na;go;1,5;b;no\na;go;1,5;a;yes\na;wait;0;c;no\nb;go;2;;yes\n"
    )
    found = mdpkit.estimate(
        log, discount=1, state="s", action="a", reward="paid", next_state="next"
    )
    assert "3 state-action pairs seen fewer than 10 times" in found.warnings[0]
    assert "never left: c" in found.warnings[1]
    assert mdpkit.solve(mdpkit.from_spec(found.spec)).q("a") == pytest.approx(
        {"go": 2.5, "wait": 0}
    )
    with pytest.raises(mdpkit.SpecError, match="no criterion"):
        mdpkit.estimate(log)


def test_estimate_keeps_horizon_values(run, tmp_path):
    (tmp_path / "m.toml").write_text(
        "horizon = 2\ndiscount = 0.5\nhorizon_value = 8\n"
        'transitions = [{ from = "s", to = "s", reward = 1 }]'
    )
    run("simulate", "m.toml", "--episodes", "20", "-o", "log.csv")
    assert (
        mdpkit.solve(
            mdpkit.from_spec(mdpkit.estimate(tmp_path / "log.csv", horizon=2, discount=0.5).spec)
        ).initial_value
        == 3.5
    )


def test_a_learned_policy_can_be_evaluated(run):
    for name, suffix in (("forest", "json"), ("inventory", "csv")):
        assert run("learn", name, "--seed", "0", "-o", f"learned.{suffix}").returncode == 0
        learned = json.loads(run("learn", name, "--seed", "0", "--format", "json").stdout)
        exact = json.loads(
            run("evaluate", name, "--policy", f"learned.{suffix}", "--format", "json").stdout
        )
        assert exact["initial_value"] == pytest.approx(learned["policy_value"])


def test_methods_are_compared_in_one_table(run):
    methods = ["--method", "sarsa-lambda", "--method", "q-learning"]
    done = run("learn", "tmaze", *methods, "--lambda", "0.5", "--runs", "3", "--format", "csv")
    assert [row["method"] for row in csv.DictReader(done.stdout.splitlines())] == [
        "sarsa-lambda",
        "q-learning",
    ]
    assert run("learn", "tmaze", "--lambda", "0.5").returncode == 2
    assert "diverged" in run("learn", "gridworld", "--step-size", "9").stderr
