"""`time` under a horizon, against mathematics and against specs that count it in a variable."""

import json
import pickle
import re

import numpy as np
import pytest

import mdpkit
from mdpkit.model import time_varying
from mdpkit.saved.fitting import read_policy

HORIZON = 5
MEAN = 3  # Of 1.5 ** k, where k counts the tosses of a fair coin up to the first head.
STEPS = {
    "actions": {
        "order": {
            "when": "time != 2",
            "choose": {"n": {"min": "min(2 - time % 3, 4 - stock)", "max": "4 - stock"}},
            "next": {"stock": "stock + n"},
            "cost": "price[time] * n",
        },
        "wait": {"when": "time > 0", "cost": 0.25},
    },
    "then": [
        {
            "draw": {"demand": "poisson(1 + time / 2)"},
            "next": {"stock": "max(stock - demand, 0)"},
            "cost": "0.5 * next.stock + 4 * max(demand - stock, 0)",
        }
    ],
    "policies": {"fill": "wait if time == 2 else order(4 - stock)"},
}
ONLY_PAYOFFS = {
    "actions": {
        "order": {
            "choose": {"n": {"min": 0, "max": "4 - stock"}},
            "next": {"stock": "stock + n"},
            "cost": "price[time] * n",
        }
    },
    "then": [
        {
            "draw": {"demand": "binomial(3, 0.5)"},
            "next": {"stock": "max(stock - demand, 0)"},
            "cost": "(2 + time) * max(demand - stock, 0)",
        },
        {"cost": "0.5 * stock"},
    ],
    "policies": {"fill": "order(0 if time == 2 else 4 - stock)"},
}
MACHINE = {
    "horizon": 3,
    "initial": "up",
    "terminal": ["down"],
    "let": {"wear": "time / 4"},
    "transitions": [
        {"from": "up", "action": "run", "to": "up", "probability": "1 - wear", "reward": 4},
        {"from": "up", "action": "run", "to": "down", "probability": "wear", "reward": "2 / time"},
        {"from": "up", "action": "idle", "to": {"up": 1}, "reward": "3 * (time == 2)"},
    ],
    "policies": {"tiring": {"up": {"run": "1 - time / 2", "idle": "time / 2"}}},
}


def shop(steps=STEPS):
    return steps | {
        "horizon": HORIZON,
        "discount": 0.9,
        "initial": {"stock": 1},
        "horizon_value": "-0.5 * stock",
        "parameters": {"price": [1, 3, 2, 0.5, 2]},
        "variables": {"stock": {"min": 0, "max": 4}},
    }


def counting(spec):
    """The same model, with the time as a variable that stops at the last decision."""
    spec = json.loads(re.sub(r"\btime\b", "t", json.dumps(spec)))
    spec["variables"]["t"] = {"min": 0, "max": HORIZON - 1}
    spec["initial"]["t"] = 0
    spec["then"].append({"next": {"t": f"min(t + 1, {HORIZON - 1})"}})
    return mdpkit.from_spec(spec | {"where": True})


def walk(**keys):
    return {"horizon": 4, "variables": {"x": {"min": 0, "max": 9}}, "actions": {"go": {}}} | keys


@pytest.mark.parametrize("steps", [STEPS, ONLY_PAYOFFS])
@pytest.mark.parametrize("policy", ["optimal", "uniform", "fill"])
def test_time_is_as_a_variable_that_counts(steps, policy, monkeypatch):
    monkeypatch.setattr(time_varying, "KEPT_BYTES", 0)
    mdp = pickle.loads(pickle.dumps(mdpkit.from_spec(shop(steps))))
    found = mdpkit.evaluate(mdp, policy)
    expected = mdpkit.evaluate(counting(shop(steps)), policy)
    for state in mdp.states:
        assert found.q(state) == pytest.approx(expected.q(state | {"t": 0}))
        for time in range(HORIZON):
            assert found.action(state, time) == expected.action(state | {"t": time}, time)
    assert found.initial_value == pytest.approx(expected.initial_value)
    assert found.visits == pytest.approx(expected.visits.reshape(-1, HORIZON).sum(axis=1))

    run = mdpkit.simulate(mdp, policy, episodes=4000, seed=1)
    assert abs(run.mean_return - expected.initial_value) < 4 * run.standard_error
    by_time = run.steps.pairs.reshape(-1, HORIZON).T
    assert all(found.policy.weights_at(time)[by_time[time]].all() for time in range(HORIZON))


def test_listed_rows_and_policies():
    mdp = pickle.loads(pickle.dumps(mdpkit.from_spec(MACHINE)))
    # At time 2, running pays 2.5 and idling 3. At time 1, running pays 3.5 and survives with 3/4.
    assert mdpkit.solve(mdp).initial_value == pytest.approx(4 + 3.5 + 0.75 * 3)
    tiring = mdpkit.evaluate(mdp, "tiring")
    assert tiring.initial_value == pytest.approx(4 + (3.5 + 0.75 * 3) / 2 + 3 / 2)
    assert mdp.at_time(2).transitions.toarray().tolist() == [[0.5, 0.5], [1, 0]]
    assert not mdp.warnings


def test_no_matrix_stands_for_all_times():
    mdp = mdpkit.from_spec(shop())
    for name in ("transitions", "factors", "rewards", "outcomes"):
        with pytest.raises(mdpkit.SpecError, match="at_time"):
            getattr(mdp, name)
    assert mdp.actions == (*(f"order({n})" for n in range(5)), "wait")
    assert mdp.at_time(2).actions_of(0) == ["wait"]


def test_states_are_those_that_any_times_reach():
    go = {"next": {"x": "min(x + 1, 6) if (x + time) % 2 else x"}, "reward": "x"}
    solution = mdpkit.solve(mdpkit.from_spec(walk(initial={"x": 0}, actions={"go": go})))
    assert [state["x"] for state in solution.mdp.states] == list(range(7))
    assert solution.initial_value == 0 + 0 + 1 + 2
    everywhere = mdpkit.from_spec(walk(initial={"x": 0}, actions={"go": go}, where=True))
    assert everywhere.unreachable_states().tolist() == [7, 8, 9]


def test_a_tail_matters_at_one_time_only():
    go = {"draw": {"k": "geometric(0.5)"}, "reward": "1.5 ** k if time == 3 else 0"}
    timed = mdpkit.solve(mdpkit.from_spec(walk(actions={"go": go})))
    assert timed.values == pytest.approx(MEAN, rel=1e-9)


def test_a_tail_that_is_drawn_at_one_time_and_paid_at_another():
    go = {"reward": "1.5 ** x if time == 3 else 0"}
    draw = {"when": "time == 0", "draw": {"k": "geometric(0.5)"}, "next": {"x": "k"}}
    variables = {"x": {"min": 0, "max": 2000}}
    spec = walk(initial={"x": 0}, variables=variables, actions={"go": go}, then=[draw])
    assert mdpkit.solve(mdpkit.from_spec(spec)).initial_value == pytest.approx(MEAN, rel=1e-8)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (walk(terminal="time > 2"), "terminal cannot depend on time"),
        (walk(horizon_value="late", let={"late": "time"}), "horizon_value cannot depend on time"),
        (walk(actions={"go": {"reward": "time"}}, horizon=None, discount=0.9), "no horizon"),
        (walk(actions={"go": {"reward": "1 / (time - 3)"}}), "at time 3, in state x=0"),
        (walk(actions={"go": {"when": "time < 2"}}), "at time 2, in state x=0"),
        (walk(actions={"go": {"reward": "time"}}, horizon=10**9), "max-terms"),
        (MACHINE | {"horizon": 6, "policies": {}}, "at time 5, in state up, action run"),
        (MACHINE | {"horizon": 4}, "at time 3, in state up"),
        (MACHINE | {"terminal_value": "wear"}, "terminal_value cannot depend on time"),
        (MACHINE | {"horizon": None, "discount": 0.9}, "no horizon"),
    ],
)
def test_mistakes_are_found_on_loading(spec, message):
    with pytest.raises(mdpkit.SpecError, match=message):
        mdpkit.from_spec({key: value for key, value in spec.items() if value is not None})


def test_a_policy_takes_only_what_is_available():
    mdp = mdpkit.from_spec(shop())
    with pytest.raises(mdpkit.SpecError, match="at time 0, in state stock=0"):
        mdpkit.evaluate(mdp, lambda _: "wait")
    always_first = mdpkit.Policy(mdp, np.zeros((1, mdp.n_states), int))
    with pytest.raises(mdpkit.SpecError, match="not available"):
        mdpkit.evaluate(mdp, always_first)


def test_learning_and_gymnasium_see_the_actions_of_each_time():
    actions = {"early": {"when": "time < 2", "reward": -1}, "late": {"when": "time > 0"}}
    actions["bonus"] = {"when": "time == 3", "reward": 5}
    mdp = mdpkit.from_spec(walk(initial={"x": 0}, actions=actions))
    learned = mdpkit.learn(mdp, "q-learning", episodes=500, seed=0)
    assert [learned.action({"x": 0}, t) for t in range(4)] == ["early", "late", "late", "bonus"]
    assert learned.q({"x": 0}) == {"early": pytest.approx(4, abs=0.5)}

    env = mdpkit.to_gymnasium(mdp)
    env.reset(seed=0)
    steps = [env.step(action) for action in (0, 1, 1, 2)]
    assert [step[1] for step in steps] == [-1, 0, 0, 5]
    assert steps[2][4]["action_mask"].tolist() == [0, 1, 1]


@pytest.mark.parametrize(("policy", "saved"), [("optimal", "saved.csv"), ("uniform", "saved.json")])
def test_a_saved_schedule_is_read_back(run, tmp_path, policy, saved):
    (tmp_path / "shop.json").write_text(json.dumps(shop()))
    run("evaluate", "shop.json", "--policy", policy, "-o", saved, check=True)
    mdp = mdpkit.from_spec(shop())
    found = mdpkit.evaluate(mdp, read_policy(tmp_path / saved, mdp))
    expected = mdpkit.evaluate(counting(shop()), policy)
    assert found.initial_value == pytest.approx(expected.initial_value)


def test_a_converted_model_has_the_time_in_its_states(run, tmp_path):
    (tmp_path / "shop.json").write_text(json.dumps(shop()))
    run("convert", "shop.json", "flat.npz", check=True)
    found = mdpkit.solve(mdpkit.load(tmp_path / "flat.npz"))
    assert found.initial_value == pytest.approx(mdpkit.solve(counting(shop())).initial_value)


def test_a_graph_is_of_one_time():
    mdp = mdpkit.from_spec(MACHINE)
    with pytest.raises(mdpkit.SpecError, match="time="):
        mdpkit.to_networkx(mdp)
    graph = mdpkit.to_networkx(mdp, "optimal", time=1, only_chosen=True)
    assert graph.nodes["up"]["value"] == pytest.approx(3.5 + 0.75 * 3)
    assert graph["up"]["down"][0]["probability"] == 0.25
