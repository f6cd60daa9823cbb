"""Learning with linear features, and off-policy, against linear algebra and forward views."""

import pickle
from functools import cache

import gymnasium
import numpy as np
import pytest
from models import listed

import mdpkit
from mdpkit.learners import compiled_calls, snapshots, training
from mdpkit.learners.registry import LEARNER_NAMES, learner_named

WITH_FEATURES = [name for name in LEARNER_NAMES if learner_named(name).takes("features")]


@pytest.fixture
def plain(monkeypatch):
    """Runs the rules as plain Python, which for a short run is quicker than compiling each."""
    monkeypatch.setattr(training, "run_leg_compiled", snapshots.run_leg)
    for name in ("_choose", "_begin", "_update"):
        monkeypatch.setattr(compiled_calls, name, getattr(compiled_calls, name).__wrapped__)


def policy_option(method):
    return {"policy": "uniform"} if learner_named(method).is_prediction else {}


def small_model(**criterion):
    """Three states with different actions, and costs."""
    rows = [
        {"from": "a", "action": "x", "to": {"a": 0.3, "b": 0.7}, "cost": 1},
        {"from": "a", "action": "y", "to": {"c": 0.8, "end": 0.2}, "cost": 3},
        {"from": "b", "action": "y", "to": {"a": 0.5, "c": 0.5}, "cost": -2},
        {"from": "b", "action": "z", "to": {"b": 0.5, "end": 0.5}, "cost": 4},
        {"from": "c", "action": "x", "to": {"a": 0.4, "end": 0.6}, "cost": 2},
    ]
    spec = {"states": ["a", "b", "c", "end"], "terminal": ["end"], "initial": "a"}
    return mdpkit.from_spec(spec | {"transitions": rows} | (criterion or {"discount": 0.9}))


# One-hot features are a table.


@pytest.mark.parametrize("method", WITH_FEATURES)
@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {"horizon": 4}])
def test_one_hot_features_reproduce_the_tabular_run(method, criterion, plain):
    mdp = small_model(**criterion)
    options = {"episodes": 40, "seed": 5, "initial_q": 2} | policy_option(method)
    table = mdpkit.learn(mdp, method, **options)
    linear = mdpkit.learn(mdp, method, features=np.eye(4), **options)
    assert linear.history.returns.tolist() == table.history.returns.tolist()
    assert linear.history.errors == pytest.approx(table.history.errors, abs=1e-12)
    assert linear.values == pytest.approx(table.values, abs=1e-12)
    assert linear.policy_value == table.policy_value


def test_one_hot_features_follow_actions_that_change_with_time(plain):
    spec = {
        "horizon": 3,
        "variables": {"x": {"min": 0, "max": 2}},
        "actions": {
            "early": {"when": "time == 0", "next": {"x": "min(x + 1, 2)"}, "reward": "x"},
            "down": {"next": {"x": "max(x - 1, 0)"}, "reward": "1 + time"},
            "stay": {"reward": "2 * x"},
        },
    }
    mdp = mdpkit.from_spec(spec)
    table = mdpkit.learn(mdp, episodes=200, seed=1)
    linear = mdpkit.learn(mdp, episodes=200, seed=1, features=np.eye(3))
    assert linear.q_values.tolist() == table.q_values.tolist()
    weights = dict(zip(linear.weight_rows, linear.weights.tolist(), strict=True))
    assert weights[2, "down"] == [3, 3, 3]
    assert weights[2, "early"] == [0, 0, 0]


def test_one_hot_features_reproduce_the_tabular_run_in_an_environment_with_masks(plain):
    env = mdpkit.to_gymnasium(small_model())
    table = mdpkit.learn(env, "sarsa-lambda", episodes=50, seed=2)
    linear = mdpkit.learn(env, "sarsa-lambda", episodes=50, seed=2, features=np.eye(4))
    assert linear.values.tolist() == table.values.tolist()
    assert linear.policy == table.policy


@pytest.mark.parametrize("method", ["sarsa", "q-learning"])
def test_one_hot_features_learn_the_same_gain(method, plain):
    mdp = mdpkit.load("forest", average=True)
    options = {"episodes": 3, "max_steps": 100, "seed": 0}
    linear = mdpkit.learn(mdp, method, features=np.eye(mdp.n_states), **options)
    assert linear.values.tolist() == mdpkit.learn(mdp, method, **options).values.tolist()


# The random walk of 1,000 states, in ten groups.


@cache
def long_walk():
    """The model, and from its definition alone, the best fit, the fixed point and their errors."""
    n = 1000
    moves, rewards = np.zeros((n + 2, n + 2)), np.zeros(n + 2)
    jumps = np.delete(np.arange(-100, 101), 100)
    for state in range(1, n + 1):
        np.add.at(moves[state], np.clip(state + jumps, 0, n + 1), 1 / 200)
    rewards = (moves[:, -1] - moves[:, 0])[1:-1]
    inner, groups = moves[1:-1, 1:-1], np.repeat(np.eye(10), 100, axis=0)
    values = np.linalg.solve(np.eye(n) - inner, rewards)
    shares = np.linalg.solve(np.eye(n) - inner.T, np.eye(n)[499])
    shares /= shares.sum()
    weighted = groups.T * shares
    best = np.linalg.solve(weighted @ groups, weighted @ values)
    fixed = np.linalg.solve(weighted @ (groups - inner @ groups), weighted @ rewards)
    errors = [np.sqrt(shares @ (groups @ weights - values) ** 2) for weights in (best, fixed)]
    spec = {
        "discount": 1,
        "variables": {"x": {"min": 0, "max": n + 1}},
        "initial": {"x": 500},
        "terminal": f"x == 0 or x == {n + 1}",
        "actions": {
            "jump": {
                "draw": {"right": "bernoulli(0.5)", "size": "uniform_int(1, 100)"},
                "next": {"x": f"clip(x + (size if right else -size), 0, {n + 1})"},
                "reward": f"(next.x == {n + 1}) - (next.x == 0)",
            }
        },
    }
    return mdpkit.from_spec(spec), best, fixed, errors


@pytest.mark.parametrize(("method", "within"), [("td", 0.04), ("lstd", 0.01)])
def test_td_and_lstd_approach_the_fixed_point(method, within):
    mdp, best, fixed, errors = long_walk()
    run = mdpkit.learn(
        mdp, method, features="aggregate", policy="uniform", episodes=100_000, seed=0
    )
    assert run.weights == pytest.approx(fixed, abs=within)
    assert np.abs(run.weights - best).max() > 0.1
    assert run.fixed_point.weights == pytest.approx(fixed, abs=1e-7)
    assert run.best_fit.weights == pytest.approx(best, abs=1e-7)
    assert [run.best_fit.error, run.fixed_point.error] == pytest.approx(errors, abs=1e-7)
    assert run.weighted_error == pytest.approx(errors[1], abs=within)


def test_monte_carlo_approaches_the_best_fit():
    mdp, best, _, errors = long_walk()
    options = {"features": "aggregate", "policy": "uniform", "episodes": 100_000, "seed": 0}
    run = mdpkit.learn(mdp, "monte-carlo", **options)
    assert run.weights == pytest.approx(best, abs=0.025)
    assert errors[0] <= run.history.weighted_errors.min() <= run.weighted_error < errors[0] + 0.003


@pytest.mark.parametrize(
    ("method", "options", "ahead"),
    [
        ("lstd", {"trace_decay": 0.7}, 0.7 ** np.arange(200)),
        ("true-online-td", {"trace_decay": 0.7}, 0.7 ** np.arange(200)),
        ("td", {"n": [1, 3], "weights": [1, 3]}, [1, 0.75, 0.75]),
    ],
)
def test_the_fixed_point_is_that_of_the_learners_own_returns(method, options, ahead, plain):
    """`ahead[k]` is the weight of the TD error `k` steps on."""
    moves = np.array([[0.15, 0.35, 0.4], [0.25, 0.25, 0.25], [0.4, 0, 0]])
    costs, features = np.array([2, 1, 2]), np.array([[1, 0.5], [1, -1], [0.2, 2]])
    weighted = features.T * np.linalg.solve(np.eye(3) - moves.T, [1, 0, 0])
    powers = (share * np.linalg.matrix_power(0.9 * moves, k) for k, share in enumerate(ahead))
    left = weighted @ sum(powers)
    expected = np.linalg.solve(left @ (features - 0.9 * moves @ features), left @ costs)
    given = {"features": np.vstack([features, [9, 9]]), "policy": "uniform", "seed": 0} | options
    run = mdpkit.learn(small_model(), method, episodes=2000, **given)
    assert run.fixed_point.weights == pytest.approx(expected, abs=1e-8)
    assert run.weights == pytest.approx(expected, rel=0.25)


def test_visits_are_counted_only_until_episodes_are_cut(plain):
    """Three steps see a once and b twice, whose values are 2 and 4."""
    mdp = listed(("a", "x", "b", 0), ("b", "x", "b", 2), discount=0.5, initial="a")
    run = mdpkit.learn(
        mdp, "td", features=np.ones((2, 1)), policy="uniform", max_steps=3, episodes=1
    )
    assert run.best_fit.weights == pytest.approx([10 / 3])


# Baird's counterexample.


def baird(method, **options):
    upper = {str(state): 1 / 6 for state in range(6)}
    dashed = [(str(state), "dashed", upper, 0) for state in range(7)]
    solid = [(str(state), "solid", "6", 0) for state in range(7)]
    mdp = listed(*dashed, *solid, discount=0.99, states=list("0123456"))
    features = np.hstack([np.diag([2.0] * 6 + [1]), [[1]] * 6 + [[2]]])
    return mdpkit.learn(
        mdp,
        method,
        features=features,
        initial_weights="1,1,1,1,1,1,10,1",
        policy=dict.fromkeys(mdp.states, "solid"),
        behaviour={state: {"dashed": 6 / 7, "solid": 1 / 7} for state in mdp.states},
        seed=0,
        **options,
    )


@pytest.mark.parametrize("options", [{}, {"step_size": 0.01}])
def test_semi_gradient_td_diverges_on_bairds_example_and_says_so(options):
    with pytest.raises(mdpkit.DivergenceError, match=r"diverged within .* tdc"):
        baird("td", **options)


def test_a_short_unstable_run_has_a_note():
    run = baird("td", episodes=5, step_size=0.01)
    assert run.error > 20
    assert "diverges" in run.notes[0]


@pytest.mark.parametrize("options", [{}, {"step_size": 0.005, "secondary_step_size": 0.05}])
def test_tdc_is_stable_on_bairds_example(options):
    run = baird("tdc", episodes=1000, **options)
    assert run.error < 2.5  # It starts at 5.3.
    assert not run.notes


def test_tdcs_default_steps_last_until_it_has_converged():
    """A reward of 1 at every step is worth 1 / (1 - 0.9)."""
    mdp = listed(("s", "x", "s", 1), discount=0.9)
    run = mdpkit.learn(mdp, "tdc", policy="uniform", episodes=300, seed=0)
    assert run.value("s") == pytest.approx(10, abs=0.05)


def test_lstd_solves_bairds_example():
    assert baird("lstd", episodes=100).values == pytest.approx(np.zeros(7), abs=1e-6)


# Rules on one fixed episode.


class Episode(gymnasium.Env):
    """Shows these vectors in turn, pays these rewards, and terminates."""

    action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, vectors, rewards):
        self.vectors, self.rewards = np.vstack([vectors, vectors[:1]]), rewards
        self.observation_space = gymnasium.spaces.Box(-1, 1, (vectors.shape[1],), np.float64)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.vectors[0], {}

    def step(self, action):
        self.time += 1
        ends = self.time == len(self.rewards)
        return self.vectors[self.time], self.rewards[self.time - 1], ends, False, {}


def online_lambda_return(weights, vectors, rewards, discount, trace_decay, step_size):
    """After each step, redo the whole episode with returns that stop there (section 12.4)."""
    first, length = weights, len(rewards)
    bootstraps = []
    for horizon in range(1, length + 1):
        bootstraps.append(vectors[horizon] @ weights if horizon < length else 0.0)
        weights = first
        for time in range(horizon):
            powers = discount ** np.arange(horizon - time)
            returns = np.cumsum(powers * rewards[time:horizon])
            returns += discount * powers * bootstraps[time:horizon]
            shares = trace_decay ** np.arange(horizon - time)
            shares[:-1] *= 1 - trace_decay
            error = shares @ returns - vectors[time] @ weights
            weights = weights + step_size * error * vectors[time]
    return weights


def learned_from(method, vectors, rewards, **options):
    episode, given = Episode(vectors, rewards), policy_option(method) | options
    return mdpkit.learn(episode, method, features=lambda seen: seen, discount=0.9, **given)


@pytest.mark.parametrize("method", ["true-online-td", "true-online-sarsa"])
@pytest.mark.parametrize("trace_decay", [0, 0.6, 1])
def test_true_online_td_is_the_online_lambda_return_algorithm(method, trace_decay, plain):
    rng = np.random.default_rng(0)
    vectors = rng.uniform(-1, 1, (25, 4)) * (rng.random((25, 4)) < 0.7)
    rewards, first = rng.normal(size=25), rng.normal(size=4)
    expected = first
    for _ in range(2):
        expected = online_lambda_return(expected, vectors, rewards, 0.9, trace_decay, 0.3)
    options = {"trace_decay": trace_decay, "step_size": 0.3, "initial_weights": first}
    run = learned_from(method, vectors, rewards, episodes=2, **options)
    assert run.weights.ravel() == pytest.approx(expected, abs=1e-13)
    assert run.value(vectors[3]) == pytest.approx(vectors[3] @ expected)


@pytest.mark.parametrize("method", ["td-lambda", "sarsa-lambda", "actor-critic", "tdc"])
def test_a_backward_view_on_a_fixed_episode(method, plain):
    rng = np.random.default_rng(1)
    vectors, rewards = rng.uniform(-1, 1, (12, 3)), rng.normal(size=12)
    weights, other = np.zeros(3), np.zeros(3)
    for x, following, reward in zip(vectors, [*vectors[1:], np.zeros(3)], rewards, strict=True):
        error = reward + 0.9 * following @ weights - x @ weights
        if method == "tdc":
            weights = weights + 0.1 * (error * x - 0.9 * following * (x @ other))
            other = other + 0.3 * (error - x @ other) * x
        else:
            other = 0.9 * 0.5 * other + x
            weights = weights + 0.1 * error * other
    options = {"secondary_step_size": 0.3} if method == "tdc" else {"trace_decay": 0.5}
    run = learned_from(method, vectors, rewards, episodes=1, step_size=0.1, **options)
    assert run.weights.ravel() == pytest.approx(weights, abs=1e-14)


@pytest.mark.parametrize("method", ["reinforce", "actor-critic", "monte-carlo-control"])
def test_a_policy_over_features_that_have_signs(method, plain):
    """The right action is the sign of the one feature."""
    rows = [(x, guess, "end", float(x == guess)) for x in ("-", "+") for guess in ("-", "+")]
    mdp = listed(*rows, states=["-", "+", "end"], terminal=["end"], discount=1)
    run = mdpkit.learn(mdp, method, features=[[-2], [3], [0]], episodes=300, seed=0)
    assert run.policy_value == 1


# Importance sampling.


class Bets(gymnasium.Env):
    """Two decisions, whose rewards depend on the actions and the episode. It keeps each episode."""

    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.episodes = []

    def reset(self, *, seed=None, options=None):
        self.episodes.append([])
        return 0, {}

    def step(self, action):
        steps = self.episodes[-1]
        steps.append((action, len(self.episodes) % 5 + action))
        return len(steps), steps[-1][1], len(steps) == 2, False, {}


@pytest.mark.parametrize("importance", ["ordinary", "weighted"])
def test_importance_sampling_is_the_textbooks_average(importance):
    env, options = Bets(), {"episodes": 60, "discount": 1, "seed": 0, "importance": importance}
    run = mdpkit.learn(env, "monte-carlo", policy={0: 1, 1: 0}, behaviour="uniform", **options)
    actions, rewards = np.moveaxis(np.array(env.episodes), 2, 0)
    for state in (0, 1):
        ratios = (2 * (actions == [1, 0]))[:, state:].prod(axis=1)
        total = ratios @ rewards[:, state:].sum(axis=1)
        assert run.value(state) == pytest.approx(
            total / (60 if importance == "ordinary" else ratios.sum())
        )


@pytest.mark.parametrize(
    "options",
    [
        {"method": "monte-carlo"},
        {"method": "monte-carlo", "importance": "ordinary", "visits": "first"},
        {"method": "td"},
        {"method": "td-lambda"},
        {"method": "lstd", "trace_decay": 0.5},
        {"method": "tdc"},
    ],
)
def test_off_policy_prediction_finds_the_policys_values(options):
    moves = np.array([[0.24, 0.56, 0.16], [0.5, 0, 0.5], [0.4, 0, 0]])
    expected = np.linalg.solve(np.eye(3) - 0.9 * moves, [1.4, -2, 2])
    policy = {"a": {"x": 0.8, "y": 0.2}, "b": "y", "c": "x"}
    behaviour = {"a": {"x": 0.7, "y": 0.3}, "b": {"y": 0.8, "z": 0.2}, "c": "x"}
    given = {"policy": policy, "behaviour": behaviour, "episodes": 300_000, "seed": 0} | options
    assert mdpkit.learn(small_model(), **given).values[:3] == pytest.approx(expected, abs=0.15)


def test_monte_carlo_control_finds_the_best_policy():
    assert mdpkit.learn(mdpkit.load("tmaze"), "monte-carlo-control", seed=0).policy_value == 1


def test_monte_carlo_control_gets_over_its_first_long_episodes():
    """The way along the cliff takes 13 steps, and the safest takes 17."""
    run = mdpkit.learn(mdpkit.load("cliff"), "monte-carlo-control", seed=0, runs=3)
    assert run.policy_value >= -19


# Continuous observations.


@pytest.mark.parametrize(("seed", "episodes"), [(0, 600), (1, 400)])
def test_sarsa_with_tiles_drives_the_mountain_car(seed, episodes):
    """A car that has learned nothing is cut off after 200 steps."""
    env = gymnasium.make("MountainCar-v0")
    run = mdpkit.learn(env, "sarsa", features="tiles", discount=1, episodes=episodes, seed=seed)
    assert run.history.lengths[0, -100:].mean() < 150
    seen = np.array([-0.5, 0.03], np.float32)
    assert run.action(seen) == run.policy(seen) == max(run.q(seen), key=run.q(seen).get) == 2
    assert run.policy(seen, mask=[1, 0, 0]) == 0


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("dyna-q", {"features": "tiles"}, "dyna-q does not use features"),
        ("lstd", {"step_size": 0.1}, "lstd does not use step_size"),
        ("td", {"initial_weights": [1]}, "applies only with features"),
        ("td", {"features": np.eye(4), "initial_weights": "1,2"}, "must be 4 finite numbers"),
        ("td", {"features": np.eye(4), "record": True}, "does not go with features"),
        ("td", {"features": np.zeros((4, 2))}, "every feature is 0"),
        ("td", {"features": np.eye(4) * 1e200}, "Scale them"),
        ("td-lambda", {"features": np.eye(4) / 2, "trace": "replacing"}, "all 0 or 1"),
        ("td", {"behaviour": "uniform", "n": 2}, "only n = 1"),
        ("td", {"behaviour": {"a": "x", "b": "y", "c": "x"}}, "takes 'y' in state a"),
        ("monte-carlo", {"importance": "weighted"}, "applies only with behaviour"),
    ],
)
def test_what_is_refused(method, options, message):
    with pytest.raises(mdpkit.SpecError, match=message):
        mdpkit.learn(small_model(), method, **options, **policy_option(method))


def test_a_divergence_names_the_step_size_that_the_features_bear(plain):
    with pytest.raises(mdpkit.DivergenceError, match=r"one above 0\.12 overshoots"):
        mdpkit.learn(small_model(), features=np.ones((4, 8)), step_size=1, episodes=100, seed=0)


def test_what_was_learned_in_an_environment_has_no_map():
    with pytest.raises(mdpkit.SpecError, match="no model to draw"):
        mdpkit.plot(mdpkit.learn(Bets(), episodes=1))


def test_continuous_actions_are_refused_by_name():
    with pytest.raises(mdpkit.SpecError, match=r"space of actions .* not discrete"):
        mdpkit.learn(gymnasium.make("Pendulum-v1"), features="tiles")


def test_continuous_observations_ask_for_features():
    with pytest.raises(mdpkit.SpecError, match=r"not discrete(.|\n)*features"):
        mdpkit.learn(gymnasium.make("MountainCar-v0"))


def test_lstd_outlasts_equations_that_have_no_solution_at_first(plain):
    """Until an episode has ended, the steps say only that V = 1 + V."""
    mdp = listed(("s", "x", {"s": 0.9, "end": 0.1}, 1), terminal=["end"], discount=1, initial="s")
    options = {"max_steps": 1, "score_every": 1, "seed": 1}
    run = mdpkit.learn(mdp, "lstd", episodes=60, **options)
    assert run.history.were_cut[0, 0]
    assert run.value("s") == pytest.approx(60 / (~run.history.were_cut).sum())
    with pytest.raises(mdpkit.DivergenceError, match="no solution yet"):
        mdpkit.learn(mdp, "lstd", episodes=1, **options)


# Episodes that are cut.


def doubling(method, **options):
    """A state with the feature 1 pays 1, and leads for good to one with the feature 2."""
    mdp = listed(("a", "x", "b", 1), ("b", "x", "b", 0), discount=0.9, initial="a")
    return mdpkit.learn(mdp, method, features=[[1], [2]], policy="uniform", **options)


@pytest.mark.parametrize(
    ("method", "options", "ahead"),
    [
        ("lstd", {"trace_decay": 0.5}, 0.5),
        ("td-lambda", {"trace_decay": 1}, 1),
        ("td", {"n": [1, 3], "weights": [1, 3]}, 0.75),
    ],
)
def test_the_fixed_point_looks_ahead_only_to_the_cut(method, options, ahead, plain):
    """The two steps have the errors 1 + 0.8 w and -0.2 w, and the traces 1 and 2 + 0.9 ahead."""
    run = doubling(method, max_steps=2, episodes=1, **options)
    assert run.fixed_point.weights == pytest.approx([1 / (0.2 * (2 + 0.9 * ahead) - 0.8)])


@pytest.mark.parametrize("method", ["td", "td-lambda", "true-online-td", "lambda-return"])
def test_short_episodes_can_make_on_policy_td_unstable(method, plain):
    """The only step has the error 1 + 0.8 w, which grows with w."""
    assert "diverges" in doubling(method, max_steps=1, episodes=2).notes[0]
    assert not doubling(method, max_steps=100, episodes=2).notes


def test_monte_carlo_that_diverges_by_bootstrapping_asks_for_longer_episodes(plain):
    with pytest.raises(mdpkit.DivergenceError, match="longer episodes"):
        doubling("monte-carlo", max_steps=1, episodes=200, step_size=0.2)


# Results where observations are not listed.


class Masked(gymnasium.Env):
    """One step, which costs 1 or 2. The observation says that the third action is not allowed."""

    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Dict(
        x=gymnasium.spaces.Box(0, 1, (1,)), action_mask=gymnasium.spaces.MultiBinary(3)
    )

    def __init__(self):
        self.seen = {"x": np.array([0.5], np.float32), "action_mask": np.array([1, 1, 0], np.int8)}

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        return self.seen, action - 2.0, True, False, {}


@pytest.fixture
def masked_run(plain):
    options = {"features": "aggregate:2,variables=x", "step_size": 1, "episodes": 5, "seed": 0}
    return mdpkit.learn(Masked(), "q-learning", **options)


def test_a_mask_in_the_observation_holds_after_learning_too(masked_run):
    seen = Masked().seen
    assert masked_run.q(seen) == {0: -2, 1: -1}
    assert (masked_run.value(seen), masked_run.policy(seen)) == (-1, 1)
    assert masked_run.policy(seen, mask=[1, 0, 0]) == 0
    with pytest.raises(mdpkit.SpecError, match="allows no action"):
        masked_run.policy(seen, mask=[0, 0, 0])
    with pytest.raises(mdpkit.SpecError, match="form of the observation space"):
        masked_run.value("left")


def test_the_table_of_an_unlisted_result_has_the_weights(masked_run):
    table = masked_run.to_pandas()
    assert list(table) == ["action", "feature", "weight"]
    assert table.groupby("action").weight.sum().to_dict() == {0: -2, 1: -1, 2: 0}


def test_results_with_features_can_be_pickled(masked_run):
    assert pickle.loads(pickle.dumps(masked_run)).q(Masked().seen) == {0: -2, 1: -1}
    for features in ("tiles", "fourier", np.eye(4)):
        run = mdpkit.learn(small_model(), features=features, episodes=1)
        assert list(pickle.loads(pickle.dumps(run)).feature_names) == list(run.feature_names)


def test_a_uniform_policy_has_no_single_action(plain):
    run = mdpkit.learn(Bets(), "td", policy="uniform", episodes=1)
    with pytest.raises(mdpkit.SpecError, match="no single action"):
        run.action(0)


def test_features_that_an_episode_has_no_room_for():
    with pytest.raises(mdpkit.LimitError, match=r"features of an episode(.|\n)*max_steps"):
        mdpkit.learn(Masked(), features="tiles:2,tilings=8192", max_steps=100_000)
