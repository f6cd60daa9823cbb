"""The learners: each rule on episodes small enough to work out, and on textbook models."""

import inspect
import random

import gymnasium
import numpy as np
import pytest
from models import listed

import mdpkit
from mdpkit.learners import snapshots, training
from mdpkit.learners.policy_values import values_from_start
from mdpkit.learners.registry import LEARNER_NAMES, defined_learners, learner_named
from mdpkit.simulation import episodes


class Script(gymnasium.Env):
    """Plays one episode of steps (state, the one action allowed, reward), and then terminates."""

    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def __init__(self, *steps, cut_at=None):
        self.steps, self.cut_at = steps, cut_at

    def seen(self):
        state, action, _ = self.steps[self.time] if self.time < len(self.steps) else (3, 0, 0)
        return state, {} if action is None else {"action_mask": np.eye(2, dtype=np.int8)[action]}

    def reset(self, *, seed=None, options=None):
        self.time, self.taken = 0, []
        return self.seen()

    def step(self, action):
        self.time += 1
        self.taken.append(action)
        state, info = self.seen()
        return (
            state,
            self.steps[self.time - 1][2],
            self.time == len(self.steps),
            self.time == self.cut_at,
            info,
        )


def policy_option(method):
    """The policy that a prediction method needs, and that any other refuses."""
    return {"policy": "uniform"} if learner_named(method).is_prediction else {}


def learned(method, script, **options):
    """One episode, from estimates of 1, with a discount and a step size of a half."""
    options = {
        "episodes": 1,
        "discount": 0.5,
        "step_size": 0.5,
        "initial_q": 1,
        "seed": 0,
    } | options
    return mdpkit.learn(script, method, **options, **policy_option(method))


def test_the_listed_names_are_those_of_the_defined_learners():
    assert sorted(LEARNER_NAMES) == sorted(learner.name for learner in defined_learners())


def test_every_option_of_a_learner_is_a_keyword_of_learn():
    options = {option for learner in defined_learners() for option in learner.options}
    assert options <= set(inspect.signature(mdpkit.learn).parameters)


# The episode visits 0, 1 and 0 again, and pays 2, 4 and 8.
@pytest.mark.parametrize(
    ("method", "options", "values"),
    [
        # V0 = 1 + (2.5 - 1)/2 = 1.75; V1 = 1 + (4.875 - 1)/2; V0 = (1.75 + 8)/2
        ("td", {}, [4.875, 2.9375]),
        ("sarsa", {}, [4.875, 2.9375]),
        ("expected-sarsa", {}, [4.875, 2.9375]),
        ("q-learning", {}, [4.875, 2.9375]),
        ("dyna-q", {"planning_steps": 0}, [4.875, 2.9375]),
        # The errors are 1.5, 3.5 and 7, all against the old values.
        ("td", {"updates": "offline"}, [5.25, 2.75]),
        # The two-step returns are 4.25, 8 and 8.
        ("td", {"n": 2}, [5.3125, 4.5]),
        ("sarsa", {"n": 2}, [5.3125, 4.5]),
        # The targets are (2.5 + 3 * 4.25)/4, (4.5 + 3 * 8)/4 and 8.
        ("td", {"n": [1, 2], "weights": [1, 3], "updates": "offline"}, [5.90625, 4.0625]),
        # The returns are 6, 8 and 8.
        ("monte-carlo", {}, [5.75, 4.5]),
        ("monte-carlo", {"visits": "first"}, [3.5, 4.5]),
        ("reinforce", {}, [5.75, 4.5]),
        # The λ-returns are 3.8125, 6.25 and 8.
        ("lambda-return", {"trace_decay": 0.5}, [5.203125, 3.625]),
        # The errors are 1.5, 3.875 and 5.765625.
        # State 0's traces are 1, 1/4 and 17/16, or 1 if replacing.
        ("td-lambda", {"trace_decay": 0.5}, [2.234375 + 5.765625 * 17 / 32, 2.9375 + 5.765625 / 8]),
        (
            "sarsa-lambda",
            {"trace_decay": 0.5},
            [2.234375 + 5.765625 * 17 / 32, 2.9375 + 5.765625 / 8],
        ),
        (
            "actor-critic",
            {"trace_decay": 0.5},
            [2.234375 + 5.765625 * 17 / 32, 2.9375 + 5.765625 / 8],
        ),
        (
            "q-lambda",
            {"trace_decay": 0.5, "trace": "replacing"},
            [2.234375 + 5.765625 / 2, 2.9375 + 5.765625 / 8],
        ),
    ],
)
def test_an_update_rule_on_a_fixed_episode(method, options, values):
    assert (
        learned(method, Script((0, 0, 2), (1, 1, 4), (0, 0, 8)), **options).values[:2].tolist()
        == values
    )


def test_targets_differ_where_there_is_a_choice():
    """Leaving state 1 moves one action's Q from 1 to 5, and then state 0 looks ahead to it."""
    seen = set()
    for seed in range(12):
        script = Script((1, None, 8.5), (0, 0, 0), (1, None, 0), (2, 0, 0), cut_at=3)
        options = {"epsilon": 1, "seed": seed}
        assert learned("q-learning", script, **options).value(0) == (1 + 0.5 * 5) / 2
        assert learned("expected-sarsa", script, **options).value(0) == (1 + 0.5 * 3) / 2
        sarsa = learned("sarsa", script, **options).value(0)
        assert sarsa == (1 + 0.5 * (5 if script.taken[0] == script.taken[2] else 1)) / 2
        # With λ = 1, state 1's first action gets 4 + 1.5 / 4.
        # State 0 gets the last error only if greedy.
        watkins = learned("q-lambda", script, trace_decay=1, **options).value(0)
        is_greedy = script.taken[0] == script.taken[2]
        seen.add(is_greedy)
        assert watkins == (1.75 + 0.25 * (0.5 - 5.375) if is_greedy else 1.75)
    assert seen == {True, False}


def test_double_q_learning_values_one_half_by_the_other():
    # State 1 moves one half from 1 to 5.
    # State 0 then looks to the other half: 1 if it is the same that learns, else 5.
    script = Script((1, 0, 8.5), (0, 0, 0), (1, 0, 0), cut_at=2)
    assert {learned("double-q-learning", script, seed=seed).value(0) for seed in range(12)} == {
        (0.75 + 1) / 2,
        (1.75 + 1) / 2,
    }


def test_dyna_plans_on_what_it_has_seen():
    assert learned("dyna-q", Script((0, 0, 9)), planning_steps=2).value(0) == 9 - 8 / 2**3
    coin = listed(
        ("s", "a", {"won": 0.25, "lost": 0.75}, 0),
        ("won", "a", "lost", 8),
        terminal=["lost"],
        initial="s",
        discount=1,
    )
    assert mdpkit.learn(coin, "dyna-q", seed=0, episodes=20_000).value("s") == pytest.approx(
        2, abs=0.3
    )


@pytest.mark.parametrize("method", ["reinforce", "actor-critic"])
def test_a_policy_gradient_step(method, monkeypatch):
    rules = []

    def run_and_keep_the_rule(environment, rule, *rest):
        rules.append(rule)
        return episodes.run_episodes(environment, rule, *rest)

    monkeypatch.setattr(snapshots, "run_episodes", run_and_keep_the_rule)
    script = Script((1, 0, 0), (0, None, 9))
    learned(method, script)
    # step * discount * (9 - 1) * (1 - 1/2)
    assert rules[0].preferences.weights[:2].tolist() == [
        1 if action == script.taken[1] else -1 for action in (0, 1)
    ]


@pytest.mark.parametrize("method", ["sarsa", "q-learning"])
def test_the_differential_forms(method):
    loop = listed(("a", "x", "b", 2), ("b", "x", "a", 4), average=True, initial="a")
    run = mdpkit.learn(loop, method, episodes=1, max_steps=2, step_size=0.5)
    # The errors are 2, and 4 - 0.1 + 1.
    assert [*run.q_values, run.value("a")] == pytest.approx([1, 2.45, 0.345])
    assert mdpkit.learn(
        mdpkit.load("forest", average=True), method, seed=0, episodes=300
    ).policy_value == pytest.approx(3.24)


@pytest.mark.parametrize("method", LEARNER_NAMES)
def test_compiled_rules_agree_with_plain_python(method, monkeypatch):
    mdp = mdpkit.load("maze")
    options = policy_option(method)
    fast = mdpkit.learn(mdp, method, episodes=20, seed=3, score_every=20, **options)
    monkeypatch.setattr(training, "run_leg_compiled", snapshots.run_leg)
    assert mdpkit.learn(
        mdp, method, episodes=20, seed=3, score_every=20, **options
    ).values == pytest.approx(fast.values, abs=1e-12)


def test_tmaze():
    mdp = mdpkit.load("tmaze")
    exact = mdpkit.solve(mdp).q_values
    assert mdpkit.learn(mdp, epsilon=0.1, step_size=1, seed=0).q_values.tolist() == pytest.approx(
        exact
    )
    sarsa = mdpkit.learn(
        mdp, "sarsa", epsilon="1:0.01", step_size="0.5:0.02", episodes=100_000, seed=0
    )
    assert sarsa.q_values == pytest.approx(exact, abs=0.1)


def test_value_spreads_back_along_the_corridor():
    mdp = mdpkit.load("corridor")
    exact = [0.9 ** (8 - k) for k in range(9)]
    options = {"policy": "rightwards", "step_size": 1}
    for k in (1, 2, 5):
        assert mdpkit.learn(mdp, "td", episodes=k, **options).values[:9] == pytest.approx(
            [0] * (9 - k) + exact[9 - k :]
        )
    run = mdpkit.learn(mdp, "td-lambda", trace_decay=1, episodes=1, record=True, **options)
    assert run.values[:9] == pytest.approx(exact)
    assert (run.records[-1].td_error, run.records[-1].traces) == (1, pytest.approx(exact))


@pytest.mark.parametrize("max_steps", [30, None])
def test_forward_and_backward_views_agree_offline(max_steps):
    def values(method, **options):
        common = {
            "policy": "uniform",
            "updates": "offline",
            "step_size": 0.01,
            "episodes": 20,
            "max_steps": max_steps,
        }
        return mdpkit.learn(
            mdpkit.load("maze", discount=0.95), method, seed=5, **common, **options
        ).values

    assert values("td-lambda", trace_decay=0.7) == pytest.approx(
        values("lambda-return", trace_decay=0.7), abs=1e-13
    )
    assert values("td-lambda", trace_decay=0) == pytest.approx(values("td"), abs=1e-13)
    assert values("td-lambda", trace_decay=1) == pytest.approx(values("monte-carlo"), abs=1e-13)


@pytest.mark.parametrize(
    ("n", "step_size", "error"),
    [
        (1, 0.4, 0.413),
        (1, 0.8, 0.346),
        (4, 0.2, 0.323),
        (4, 0.4, 0.266),
        (16, 0.1, 0.324),
        (16, 0.8, 0.573),
    ],
)
def test_the_random_walk(n, step_size, error):
    run = mdpkit.learn(
        mdpkit.load("random-walk"),
        "td",
        n=n,
        step_size=step_size,
        episodes=10,
        runs=1000,
        seed=0,
        threads=1,
    )
    assert run.history.errors.mean() == pytest.approx(error, abs=0.01)


def test_the_cliff():
    options = {
        "epsilon": 0.1,
        "step_size": 0.1,
        "episodes": 3000,
        "runs": 5,
        "seed": 0,
        "score_every": 3000,
    }
    bold, safe = (
        mdpkit.learn(mdpkit.load("cliff"), method, **options) for method in ("q-learning", "sarsa")
    )
    assert bold.policy_value == pytest.approx(-13)
    assert bold.history.returns[:, 1000:].mean() == pytest.approx(-50, abs=5)
    assert -27 < safe.history.returns[:, 1000:].mean() < -20.2
    assert safe.action({"row": 2, "column": 0}) == "go(up)"


def test_a_cut_episode_bootstraps():
    run = mdpkit.learn(
        listed(("s", "a", "s", 1), discount=0.9), max_steps=5, step_size=0.5, episodes=200
    )
    assert run.q("s") == {"a": pytest.approx(10)}
    assert run.history.were_cut.all()


def test_ties_are_broken_at_random():
    runs = mdpkit.learn(
        mdpkit.load("corridor"),
        epsilon=0.1,
        episodes=20,
        max_steps=100,
        runs=10,
        seed=0,
        score_every=20,
    )
    assert (runs.history.returns.max(axis=1) > 0).all()


@pytest.mark.parametrize(
    "method", ["q-learning", "expected-sarsa", "double-q-learning", "q-lambda", "dyna-q"]
)
def test_a_missing_action_never_enters_a_maximum(method):
    mdp = listed(
        ("a", "on", "b", -1),
        ("a", "wait", "a", -3),
        ("b", "off", "end", -5),
        terminal=["end"],
        discount=0.9,
    )
    assert mdpkit.learn(mdp, method, seed=0).values[:2] == pytest.approx([-5.5, -5], abs=0.01)


def test_the_td_error_moves_from_the_reward_to_the_cue():
    run = mdpkit.learn(
        mdpkit.load("conditioning"), "td", step_size=0.2, episodes=300, record=True, seed=0
    )

    def errors(trials, keep):
        return np.mean(
            [
                x.td_error
                for x, after in zip(run.records, run.records[1:], strict=False)
                if x.episode in trials and keep(x, after)
            ]
        )

    early, late = range(1, 3), range(100, 301)
    assert errors(early, lambda x, _: x.reward) > 0.8
    assert errors(early, lambda _, after: after.state == 1) == 0
    assert errors(late, lambda x, _: x.reward) < 0.1
    assert errors(late, lambda _, after: after.state == 1) > 0.3
    assert errors(late, lambda x, _: x.state == 5 and not x.reward) < -0.8


@pytest.mark.parametrize(
    "name", ["tmaze", "recycling-robot", "forest", "gridworld", "maze", "cliff"]
)
def test_the_defaults_work(name):
    mdp = mdpkit.load(name)
    best = mdpkit.solve(mdp).mean_over(mdp.start)
    values = [mdpkit.learn(mdp, seed=seed, score_every=10**6).policy_value for seed in range(10)]
    assert sum(abs(value - best) <= 0.01 * abs(best) for value in values) >= 9


def test_under_a_horizon_the_time_is_part_of_the_state():
    run = mdpkit.learn(
        mdpkit.load("inventory"), episodes=2_000_000, epsilon=0.5, step_size="1/n", seed=0
    )
    assert [run.action({"stock": 0}, time) for time in range(3)] == [
        "order(3)",
        "order(2)",
        "order(0)",
    ]
    assert run.policy_value == pytest.approx(67 / 16)


def test_costs_stay_costs():
    mdp = listed(
        ("s", "dear", "end", 5),
        ("s", "cheap", "end", 2),
        payoff="cost",
        terminal=["end"],
        discount=1,
    )
    run = mdpkit.learn(mdp, temperature=1, initial_q=9, seed=0)
    assert (run.q("s"), run.action("s"), run.policy_value) == (
        {"dear": 5, "cheap": 2},
        "cheap",
        pytest.approx(2),
    )


def test_a_seed_gives_one_result_on_any_number_of_cores():
    states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    one, many = (
        mdpkit.learn(
            mdpkit.load("maze"), episodes=50, runs=6, seed=1, threads=k, score_every=25
        ).history
        for k in (1, 4)
    )
    assert np.array_equal(one.returns, many.returns) and np.array_equal(one.errors, many.errors)
    assert len(np.unique(one.errors[:, -1])) == 6
    assert states == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_values_that_diverge_stop_the_run():
    with pytest.raises(mdpkit.DivergenceError, match="smaller step size"):
        mdpkit.learn(
            mdpkit.load("gridworld"),
            "td-lambda",
            policy="uniform",
            trace_decay=1,
            step_size=1,
            seed=0,
        )


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("q-learning", {"trace_decay": 0.5}, "does not use trace_decay"),
        ("td", {"epsilon": 0.1}, "does not use epsilon"),
        ("td", {}, "needs a policy"),
        ("sarsa", {"epsilon": 0.1, "temperature": 1}, "two ways"),
        ("sarsa", {"epsilon": 1.5}, "from 0 to 1"),
        ("sarsa", {"step_size": "fast"}, "or a schedule"),
        ("sarsa", {"n": 0}, "from 1"),
        ("sarsa-lambda", {"trace": "dutch"}, "accumulating or replacing"),
        ("q-lerning", {}, "Did you mean"),
    ],
)
def test_bad_options(method, options, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        mdpkit.learn(mdpkit.load("tmaze"), method, **options)


def test_most_methods_do_not_apply_to_the_average():
    with pytest.raises(mdpkit.SpecError, match="does not apply"):
        mdpkit.learn(mdpkit.load("access-control"), "dyna-q")
    with pytest.raises(mdpkit.SpecError, match="average criterion with n above 1"):
        mdpkit.learn(mdpkit.load("access-control"), "sarsa", n=2)


def two_rooms(**criterion):
    """Costs: from a, stay for 1 or go to b for 2. From b, go back for -2, or end for 5 and 8."""
    moves = [
        ("a", "stay", "a", 1),
        ("a", "go", "b", 2),
        ("b", "stay", "z", 5),
        ("b", "go", "a", -2),
    ]
    rows = [dict(zip(("from", "action", "to", "cost"), move, strict=True)) for move in moves]
    rows = [row | {"probability": 1} for row in rows]
    ending = {"terminal": ["z"], "terminal_value": {"z": 8}}
    if "average" in criterion:
        ending = {}
        rows.append({"from": "z", "action": "stay", "to": "z", "probability": 1})
    spec = {"states": ["a", "b", "z"], "initial": "a", "transitions": rows}
    return mdpkit.from_spec(spec | ending | criterion)


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [
        ({"discount": 0.5}, [2, 2, 2 + 2.5 + 2, 1 / 0.75]),
        ({"discount": 1}, [np.inf, np.inf, 15, np.nan]),  # The last goes 2, 0, 2, 0 and so on.
        ({"average": True}, [1, 1, 0, 0]),
    ],
)
def test_policies_side_by_side_have_their_own_values(criterion, expected):
    ranks = [np.array([[in_a, in_b, 0]]) for in_a in (0, 1) for in_b in (0, 1)]
    values = list(values_from_start(two_rooms(**criterion), ranks))
    assert values == pytest.approx(expected, nan_ok=True)


def test_schedules_side_by_side_have_their_own_values():
    in_a = [(0, 0, 0), (0, 1, 0), (1, 0, 0), (0, 0, 1)]
    ranks = [np.array([[rank, 0, 0] for rank in by_time]) for by_time in in_a]
    assert list(values_from_start(two_rooms(horizon=3), ranks)) == pytest.approx([3, 16, 15, 4])
