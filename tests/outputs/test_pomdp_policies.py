"""Evaluating, simulating and saving the policies of partially observable models."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hidden_models import (
    CLASSIC,
    MENDING,
    classic_chain,
    classic_value,
    machine,
    mending_cost,
    tiger,
)

import mdpkit
from mdpkit import Controller, SpecError

FORMATS = ["json", "csv", "tsv", "parquet", "npz"]


@pytest.fixture(scope="module")
def solution():
    return mdpkit.solve(tiger())


def is_near(run, value):
    return abs(run.mean_return - value) < 4 * run.standard_error


# Exact evaluation


@pytest.mark.parametrize("accuracy", [0.85, 0.6, 1.0])
def test_a_controller_earns_what_its_linear_system_says(accuracy):
    pomdp = tiger(parameters={"accuracy": accuracy})
    found = mdpkit.evaluate(pomdp, Controller.from_nodes(CLASSIC))
    value = classic_value(accuracy)
    assert not found.is_estimate
    assert abs(found.initial_value - value) <= found.error_bound + 1e-12 < 1e-7
    assert found.measures["eaten"] == pytest.approx(
        classic_value(accuracy, classic_chain(accuracy)[2])
    )
    assert found.measures["misheard"] == pytest.approx((1 - accuracy) * found.measures["listens"])


def test_a_controller_under_a_horizon_and_under_the_average():
    chain, rewards, _ = classic_chain()
    start, controller = np.repeat([0.5, 0, 0, 0, 0], 2), Controller.from_nodes(CLASSIC)
    for horizon in (1, 2, 3, 12):
        total = sum(start @ np.linalg.matrix_power(chain, t) @ rewards for t in range(horizon))
        found = mdpkit.evaluate(tiger(horizon=horizon, discount=1), controller)
        assert found.initial_value == pytest.approx(total)
    gain = start @ np.linalg.matrix_power((chain + np.eye(10)) / 2, 2000) @ rewards
    assert mdpkit.evaluate(tiger(average=True), controller).initial_value == pytest.approx(gain)
    assert mdpkit.evaluate(tiger(discount=1), controller).initial_value == np.inf


def test_a_controller_in_a_model_with_time_costs_and_stops():
    pomdp, controller = machine(), Controller.from_nodes(MENDING)
    assert mdpkit.evaluate(pomdp, controller).initial_value == pytest.approx(mending_cost())
    run = mdpkit.simulate(pomdp, controller, episodes=20_000, seed=0)
    assert is_near(run, mending_cost())
    assert run.exact_value == pytest.approx(mending_cost())
    assert run.measures["noises"] == pytest.approx(run.exact_measures["noises"], rel=0.05)


def test_random_controllers_in_random_models():
    rng = np.random.default_rng(0)
    for _ in range(20):
        n_states, n_nodes = rng.integers(2, 7), rng.integers(1, 6)
        moves = rng.dirichlet(np.ones(n_states) / 9, (2, n_states))
        signals = rng.dirichlet(np.ones(3), (2, n_states))
        rewards = rng.normal(size=(n_states, 2))
        actions, following = rng.integers(2, size=n_nodes), rng.integers(n_nodes, size=(n_nodes, 3))
        chain = np.einsum(
            "nst,nto,nom->nsmt", moves[actions], signals[actions], np.eye(n_nodes)[following]
        ).reshape(n_nodes * n_states, -1)
        values = np.linalg.solve(np.eye(len(chain)) - 0.9 * chain, rewards.T[actions].ravel())
        pomdp = mdpkit.from_arrays(moves, rewards, discount=0.9, observations=signals)
        nodes = [
            {"action": int(action), "next": dict(enumerate(targets))}
            for action, targets in zip(actions, following, strict=True)
        ]
        found = mdpkit.evaluate(pomdp, Controller.from_nodes(nodes))
        assert found.initial_value == pytest.approx(values[:n_states].mean())


def test_the_solvers_controller_earns_its_bound(solution):
    found = mdpkit.evaluate(solution.pomdp, solution)
    assert solution.lower - 1e-9 <= found.initial_value <= solution.upper
    assert mdpkit.evaluate(solution.pomdp, "optimal").initial_value == found.initial_value
    assert pickle.loads(pickle.dumps(found)).summary == found.summary


def test_a_controller_that_is_too_large_is_refused_but_can_be_simulated():
    pomdp = tiger(limits=mdpkit.Limits(max_states=9))
    with pytest.raises(mdpkit.LimitError, match=r"(?s)10 pairs of node and state.*simulate"):
        mdpkit.evaluate(pomdp, Controller.from_nodes(CLASSIC))
    run = mdpkit.simulate(pomdp, Controller.from_nodes(CLASSIC), seed=0)
    assert run.exact_value is None
    assert is_near(run, classic_value())


def test_a_run_may_stop_before_its_first_step():
    rows = [{"from": "a", "to": {"a": 0.5, "end": 0.5}, "reward": 1, "observation": "on"}]
    spec = {"discount": 1, "terminal": ["end"], "terminal_value": {"end": 3}, "transitions": rows}
    for initial, value in (("end", 3), ({"a": 0.5, "end": 0.5}, 4)):
        pomdp = mdpkit.from_spec(spec | {"initial": initial})
        found = mdpkit.evaluate(pomdp, Controller.from_nodes([{"action": "step"}]))
        assert found.initial_value == pytest.approx(value)
        estimate = mdpkit.evaluate(pomdp, "qmdp", seed=0)
        assert abs(estimate.initial_value - value) <= 4 * estimate.standard_error


def test_an_action_that_is_not_available_has_a_witness():
    controller = Controller.from_nodes([{"action": "unscrew"}])
    for follow in (mdpkit.evaluate, mdpkit.simulate):
        with pytest.raises(SpecError, match=r"(?s)'unscrew', which is not.*time 1.*open=true"):
            follow(machine(), controller)
    assert mdpkit.evaluate(machine(horizon=1), controller).initial_value == 0.5


def test_a_policy_of_the_spec_must_not_read_the_hidden_state():
    assert mdpkit.evaluate(tiger(), "deaf").initial_value == pytest.approx(-45 / 0.05)
    assert mdpkit.evaluate(tiger(), "uniform").initial_value == pytest.approx(-91 / 3 / 0.05)
    with pytest.raises(SpecError, match=r"(?s)depends on the hidden state.*tiger=0.*--observed"):
        mdpkit.evaluate(tiger(), "peek")
    # Whether the machine is open is known, so a policy may use that. This one never runs it.
    costs = [0.5, 2, 0.5, 4, 0.5]
    found = mdpkit.evaluate(machine(), "fuss")
    assert found.initial_value == pytest.approx(costs @ 0.9 ** np.arange(5))


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([], "at least one node"),
        ([{"next": {}}], "not of the right form"),
        ([{"action": "listen", "next": {"heard=0": 1}}], "leads to 1, which is not a node"),
        ([{"action": "listen", "next": {"heard=0": 0.5}}], "leads to 0.5"),
        ([{"action": "lisen"}], "Did you mean 'listen'"),
        ([{"action": "listen", "next": {"herd=0": 0}}], "no such observation"),
    ],
)
def test_bad_controllers(nodes, words):
    with pytest.raises(SpecError, match=words):
        mdpkit.evaluate(tiger(), Controller.from_nodes(nodes))


# Estimates


def test_qmdp_in_the_tiger_is_the_classic_controller():
    # It opens a door once that is right with a chance above 0.9, which takes two more hearings.
    settings = {"episodes": 400, "max_steps": 60, "seed": 1}
    classic = mdpkit.simulate(tiger(), Controller.from_nodes(CLASSIC), **settings)
    found = mdpkit.evaluate(tiger(), "qmdp", **settings)
    assert found.is_estimate
    assert found.error_bound is None
    assert np.array_equal(found.evidence.returns, classic.returns)

    def by_belief(belief):
        return f"open({belief.argmin()})" if belief.max() > 0.9 else "listen"

    assert np.array_equal(mdpkit.simulate(tiger(), by_belief, **settings).returns, classic.returns)


def test_the_likeliest_state_never_listens():
    run = mdpkit.simulate(tiger(horizon=20), "likeliest-state", episodes=4000, seed=0)
    assert run.measures["listens"] == 0
    assert is_near(run, -45 * (1 - 0.95**20) / 0.05)


def test_the_shortcuts_are_optimal_where_the_state_is_observed():
    rng = np.random.default_rng(1)
    moves, rewards = rng.dirichlet(np.ones(4), (3, 4)), rng.normal(size=(4, 3))
    for criterion in ({"horizon": 4}, {"discount": 0.5}):
        pomdp = mdpkit.from_arrays(
            moves, rewards, observations=[np.eye(4)] * 3, initial=0, objective="cost", **criterion
        )
        best = mdpkit.solve(pomdp.mdp)
        for name in ("qmdp", "likeliest-state"):
            run = mdpkit.simulate(pomdp, name, episodes=2000, seed=0)
            assert is_near(run, best.initial_value)
            steps, times = run.steps, np.tile(np.arange(run.max_steps), 2000)
            schedule = np.array([best.policy.pairs(time) for time in range(run.max_steps)])
            assert np.array_equal(steps.pairs, schedule[times, steps.states])


def test_a_function_is_given_the_time_and_must_name_an_action():
    found = mdpkit.solve(machine(), tolerance=1e-6)
    run = mdpkit.simulate(found.pomdp, found.action, episodes=5000, seed=0)
    assert is_near(run, found.initial_value)
    with pytest.raises(SpecError, match="'wait', which is not the name of an action"):
        mdpkit.simulate(tiger(), lambda belief: "wait")


@pytest.mark.parametrize("policy", ["qmdp", "uniform", Controller.from_nodes(MENDING)])
def test_the_log_has_the_beliefs_of_bayes_rule(policy):
    pomdp = machine()
    run = mdpkit.simulate(pomdp, policy, episodes=30, seed=2)
    beliefs, step = run.step_beliefs.toarray(), 0
    for length, total in zip(run.lengths, run.returns, strict=True):
        costs = run.steps.rewards[step : step + length]
        assert total == pytest.approx(costs @ 0.9 ** np.arange(length))
        belief = pomdp.initial
        for time in range(length):
            assert beliefs[step] == pytest.approx(belief)
            if time + 1 < length:
                action = pomdp.actions[pomdp.mdp.pair_actions[run.steps.pairs[step]]]
                seen = pomdp.observations[run.step_observations[step]]
                belief = pomdp.update(belief, action, seen, time=time)
            step += 1


def test_observations_rewards_and_measures_are_drawn_together():
    pomdp = tiger()
    run = mdpkit.simulate(pomdp, "uniform", episodes=50, max_steps=20, seed=0)
    heard = np.array(pomdp.observations.labels)[run.step_observations]
    wrong = np.array(["heard=1", "heard=0"])[run.steps.states]
    assert np.array_equal(run.step_measures["misheard"], heard == wrong)
    assert np.array_equal(run.step_measures["eaten"], run.steps.rewards == -100)
    assert run.is_partial


def test_a_comparison_mixes_proofs_and_estimates(solution):
    policies = {"best": solution, "qmdp": "qmdp", "deaf": "deaf"}
    table = mdpkit.compare(solution.pomdp, policies, episodes=20, max_steps=9)
    assert table.to_pandas()["estimated"].tolist() == [False, True, False]
    with pytest.raises(SpecError, match="'qmdp' is only estimated"):
        mdpkit.compare(solution.pomdp, policies, per="-eaten", episodes=2, max_steps=2)
    ranked = mdpkit.compare(solution.pomdp, {"best": solution, "deaf": "deaf"}, per="-eaten")
    assert ranked.increments["deaf"].status == "dominated"


def test_the_environment_shows_only_observations():
    from gymnasium.utils.env_checker import check_env

    pomdp = machine()
    controller = Controller.from_nodes(MENDING).over(pomdp.actions, pomdp.observations)
    env = mdpkit.to_gymnasium(pomdp)
    check_env(env, skip_render_check=True)
    costs = []
    for seed in range(1500):
        observation, info = env.reset(seed=seed)
        assert observation == len(pomdp.observations)
        node, cost, is_over = 0, 0.0, False
        while not is_over:
            action = pomdp.actions.index(controller.action(node))
            observation, reward, is_over, _, info = env.step(action)
            cost -= reward * 0.9 ** (info["time"] - 1)
            node = controller.next(node, pomdp.observations[observation])
        costs.append(cost)
    assert info.keys() == {"action_mask", "time"}
    assert abs(np.mean(costs) - mending_cost()) < 4 * np.std(costs) / len(costs) ** 0.5


def test_a_learner_in_the_environment_has_the_models_discount():
    spec = {"from": "s", "to": "s", "reward": 1, "observation": "same"}
    env = mdpkit.to_gymnasium(
        mdpkit.from_spec({"discount": 0.5, "transitions": [spec]}), max_steps=50
    )
    learned = mdpkit.learn(env, "q-learning", episodes=5, step_size=0.5, seed=0)
    assert learned.values[0] == pytest.approx(2)


# Files


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_saved_controller_comes_back(solution, tmp_path, suffix):
    path = tmp_path / f"tiger.{suffix}"
    solution.save(path)
    loaded, own = mdpkit.load_policy(path), solution.controller
    assert len(loaded) == len(own)
    for node in range(len(own)):
        assert loaded.action(node) == own.action(node)
        for seen in ({"heard": 0}, "heard=1", None):
            assert loaded.next(node, seen) == own.next(node, seen)
    if suffix in ("json", "npz"):
        assert loaded.actions[-1].choices == {"door": 1}
    assert mdpkit.evaluate(tiger(), path).initial_value >= solution.lower - 1e-9
    with pytest.raises(SpecError, match="is a controller"):
        mdpkit.evaluate(solution.pomdp.mdp, path)

    solution.observed.save(path)
    with pytest.raises(SpecError, match="chooses by the state"):
        mdpkit.evaluate(tiger(), path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_controller_without_edges_and_with_numbered_actions(tmp_path, suffix):
    pomdp = mdpkit.from_arrays(
        [np.eye(2)] * 2, [[0, 1], [0, 3]], observations=[np.eye(2)] * 2, horizon=1
    )
    mdpkit.solve(pomdp).save(path := tmp_path / f"one.{suffix}")
    assert mdpkit.load_policy(path).action() == 1
    assert mdpkit.evaluate(pomdp, path).initial_value == 2


def test_loading_a_controller_needs_no_model(solution, tmp_path):
    for suffix in ("json", "csv", "npz"):
        solution.save(tmp_path / f"tiger.{suffix}")
    program = """if True:
        import sys, mdpkit
        for suffix in ("json", "csv", "npz"):
            policy = mdpkit.load_policy("tiger." + suffix)
            assert isinstance(policy, mdpkit.Controller)
            assert policy.action(policy.next(0, {"heard": 0})) == "listen"
        assert not {"scipy", "numba", "pydantic", "mdpkit.model.mdp"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("0,listen,heard=0,1", "leads to 1"),
        ("1,listen,,", "no row for node 0"),
        ("0,listen,heard=0,0\n0,open(0),heard=1,0", "another action"),
        ("0,listen,heard=0,0\n0,listen,heard=0,0", "two edges"),
        ("0,listen,heard=0,", "'next_node' is empty"),
        ("first,listen,,", "'first' is not the number of a node"),
        ("", "at least one node"),
    ],
)
def test_bad_tables_of_edges(tmp_path, rows, words):
    (path := tmp_path / "bad.csv").write_text(f"node,action,observation,next_node\n{rows}\n")
    with pytest.raises(SpecError, match=words):
        mdpkit.load_policy(path)


def test_a_file_written_by_hand_and_a_damaged_archive(solution, tmp_path):
    (path := tmp_path / "classic.json").write_text(json.dumps({"controller": CLASSIC}))
    assert mdpkit.evaluate(tiger(), path).initial_value == pytest.approx(classic_value())
    solution.save(path := tmp_path / "tiger.npz")
    whole = dict(np.load(path))
    for name in ("node_actions", "edge_counts", "edge_observations", "edge_targets"):
        np.savez(path, **whole | {name: whole[name].astype(np.uint32) + 10_000})
        with pytest.raises(SpecError, match=r"damaged|not a node"):
            mdpkit.load_policy(path)


# What does not apply


@pytest.mark.parametrize(
    "name",
    [
        *("explain", "explore", "learn", "plot_values", "plot_policy", "plot_q", "plot_schedule"),
        *("plot_convergence", "plot_distributions", "plot_errors", "plot_returns"),
        *("plot_learning", "plot_td_errors", "plot_frontier"),
    ],
)
def test_a_function_that_needs_the_state_says_so(solution, name):
    for given in (solution.pomdp, solution):
        with pytest.raises(SpecError, match=rf"(?s)^{name} does not apply.*pomdp\.mdp"):
            getattr(mdpkit, name)(given)


def test_arguments_that_do_not_apply(solution):
    pomdp = solution.pomdp
    refusals = {
        "frontier does not": lambda: mdpkit.frontier(pomdp, "eaten"),
        "plot_iterations does not": lambda: mdpkit.plot_iterations(pomdp, "frames.png"),
        "method, history do not": lambda: mdpkit.solve(pomdp, "value-iteration", history=True),
        "start does not": lambda: mdpkit.solve(pomdp, start=[0, 0]),
        "around does not": lambda: mdpkit.to_networkx(pomdp, solution, around=0),
        "needs the result of solve": lambda: mdpkit.plot(pomdp),
        "chooses by the state": lambda: mdpkit.simulate(pomdp, solution.observed),
        "is a controller": lambda: mdpkit.simulate(pomdp.mdp, solution),
        "evaluated exactly": lambda: mdpkit.evaluate(pomdp.mdp, "deaf", seed=1),
        "estimate needs the path": lambda: mdpkit.estimate(pomdp, discount=0.9),
        "needs a policy": lambda: mdpkit.evaluate(pomdp),
    }
    for words, call in refusals.items():
        with pytest.raises(SpecError, match=words):
            call()
