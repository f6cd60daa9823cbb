"""Reading Gymnasium environments, learning in them, and making them from models."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import mdpkit
from mdpkit.readers.bundled import bundled_specs


@pytest.mark.parametrize(
    ("name", "criterion", "value"),
    [
        ("Taxi-v4", {"discount": 1}, 7.93),
        ("Taxi-v4", {"discount": 0.99}, 6.327464315),
        ("CliffWalking-v1", {"discount": 1}, -13),
        ("CliffWalking-v1", {"discount": 0.99}, -12.247897700),
        ("FrozenLake-v1", {"discount": 1}, 14 / 17),
        ("FrozenLake-v1", {"horizon": 100}, 0.744190288),
        ("FrozenLake-v1", {"discount": 0.99}, 0.542025932),
    ],
)
def test_toy_text_values(name, criterion, value):
    assert mdpkit.solve(
        mdpkit.from_gymnasium(gymnasium.make(name), **criterion)
    ).initial_value == pytest.approx(value, rel=1e-8)


def test_a_successor_with_two_rewards_keeps_both():
    mdp = mdpkit.load("gym:CliffWalkingSlippery-v1", discount=1)
    steps = mdpkit.simulate(mdp, "uniform", episodes=5, max_steps=200, seed=0).steps
    assert set(steps.rewards[(steps.states == 36) & (steps.next_states == 36)]) == {-1, -100}


def test_a_table_that_does_not_describe_the_dynamics_is_refused():
    lake = gymnasium.make("FrozenLake-v1")
    doubled = gymnasium.wrappers.TransformReward(
        gymnasium.make("CliffWalking-v1"), lambda reward: 2 * reward
    )
    sticky = gymnasium.wrappers.TransformAction(lake, lambda _: 0, lake.action_space)
    for env in (
        gymnasium.make("Taxi-v4", fickle_passenger=True),
        doubled,
        sticky,
        gymnasium.make("Blackjack-v1"),
    ):
        with pytest.raises(mdpkit.SpecError, match="table"):
            mdpkit.from_gymnasium(env, discount=0.9)


def test_a_change_that_random_steps_would_miss_is_refused():
    class StartsNearTheGoal(gymnasium.Wrapper):
        def reset(self, **options):
            _, info = self.env.reset(**options)
            self.unwrapped.s = 14
            return 14, info

    scaled = gymnasium.wrappers.TransformReward(
        gymnasium.make("FrozenLake8x8-v1"), lambda reward: 100 * reward
    )
    with pytest.raises(mdpkit.SpecError, match="with reward 100"):
        mdpkit.from_gymnasium(scaled, discount=0.9)
    with pytest.raises(mdpkit.SpecError, match="started in state 14"):
        mdpkit.from_gymnasium(StartsNearTheGoal(gymnasium.make("FrozenLake-v1")), discount=0.9)


def test_reading_an_environment_leaves_it_as_it_was():
    env = gymnasium.make("FrozenLake-v1")
    env.reset(seed=1)
    before = env.unwrapped.s, env.unwrapped.np_random.bit_generator.state
    mdpkit.from_gymnasium(env, discount=0.9)
    assert before == (env.unwrapped.s, env.unwrapped.np_random.bit_generator.state)


def test_an_id_works_as_a_spec(run):
    assert (
        "start: 0.59049"
        in run(
            "solve", "gym:FrozenLake-v1", "--set", "is_slippery=false", "--discount", "0.9"
        ).stdout
    )
    assert "no criterion" in run("solve", "gym:FrozenLake-v1").stderr
    assert run("solve", "gym:os:Thing-v0", "--discount", "1").returncode == 2


@pytest.mark.parametrize("name", bundled_specs())
def test_every_spec_passes_the_checker(name):
    check_env(mdpkit.to_gymnasium(mdpkit.load(name, observed=True)), skip_render_check=True)


def test_an_illegal_action_is_an_error():
    env = mdpkit.to_gymnasium(mdpkit.load("recycling-robot"))
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0]
    with pytest.raises(mdpkit.SpecError, match="not legal in state high"):
        env.step(2)


def test_learning_in_an_environment():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    run = mdpkit.learn(lake, "q-learning", episodes=500, discount=0.9, seed=0)
    assert mdpkit.evaluate(
        mdpkit.from_gymnasium(lake, discount=0.9), run.policy
    ).initial_value == pytest.approx(0.9**5)
    assert np.array_equal(
        run.values, mdpkit.learn(lake, "q-learning", episodes=500, discount=0.9, seed=0).values
    )
    robot = mdpkit.learn(
        mdpkit.to_gymnasium(mdpkit.load("recycling-robot")), episodes=100, max_steps=100, seed=0
    )
    assert robot.policy == {0: 0, 1: 2}


def test_learning_with_tuples_for_observations():
    run = mdpkit.learn(gymnasium.make("Blackjack-v1"), episodes=5000, discount=1, seed=0)
    assert run.action((20, 10, 0)) == 0
    with pytest.raises(mdpkit.SpecError, match="not discrete"):
        mdpkit.learn(gymnasium.make("CartPole-v1"))


class Pick(gymnasium.Env):
    """One choice, which pays the sum of its parts."""

    observation_space = spaces.Discrete(1)

    def __init__(self, space, mask):
        self.action_space, self.mask = space, mask

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": self.mask}

    def step(self, action):
        return (
            0,
            float(np.sum(list(action.values()) if isinstance(action, dict) else action)),
            True,
            False,
            {},
        )


FIRST, SECOND = np.int8([1, 1, 0]), np.int8([1, 0, 0])


@pytest.mark.parametrize(
    ("space", "mask", "best"),
    [
        (spaces.MultiDiscrete([3, 3]), (FIRST, SECOND), (1, 0)),
        (spaces.MultiDiscrete([3, 2]), (FIRST, SECOND[:2]), (1, 0)),
        (spaces.MultiDiscrete([3, 3]), np.stack([FIRST, SECOND]), (1, 0)),
        (spaces.MultiDiscrete([3, 3]), np.append(FIRST, SECOND), (1, 0)),
        (spaces.MultiDiscrete([3, 3]), np.outer(FIRST, SECOND), (1, 0)),
        (spaces.Tuple([spaces.Discrete(3)] * 2), (FIRST, SECOND), (1, 0)),
        (
            spaces.Dict(a=spaces.Discrete(3), b=spaces.Discrete(3)),
            {"b": SECOND, "a": FIRST},
            (1, 0),
        ),
        (spaces.MultiBinary(3), np.int8([2, 0, 1]), (1, 0, 1)),
        (spaces.Discrete(3, start=5), FIRST[np.newaxis], 6),
    ],
)
def test_every_form_of_mask_is_obeyed(space, mask, best):
    assert mdpkit.learn(Pick(space, mask), episodes=200, epsilon=0.5, seed=0).policy[0] == best


@pytest.mark.parametrize(
    ("sizes", "mask"),
    [([3], [1, 1]), ([3], [0, 0, 0]), ([2, 2], np.eye(2)), ([3, 3], (FIRST, None))],
)
def test_a_mask_that_is_unclear_is_refused(sizes, mask):
    with pytest.raises(mdpkit.SpecError, match="mask"):
        mdpkit.learn(Pick(spaces.MultiDiscrete(sizes), mask), episodes=1)


def test_a_mask_that_changes_is_obeyed():
    class OneToken(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.time, self.tokens = 0, 1
            return 0, {"action_mask": np.int8([1, 1])}

        def step(self, action):
            self.time, self.tokens = self.time + 1, self.tokens - action
            assert self.tokens >= 0
            return (
                0,
                float(action),
                self.time == 4,
                False,
                {"action_mask": np.int8([1, self.tokens])},
            )

    for method in ("q-learning", "sarsa-lambda", "reinforce"):
        run = mdpkit.learn(OneToken(), method, episodes=200, discount=0.5, seed=0)
        assert run.policy == {0: 1, (0, (0,)): 0}


def test_an_attribute_called_discount_is_not_the_discount():
    class Shop(Pick):
        discount = 0.15

        def step(self, action):
            return 0, 1.0, False, False, {}

    run = mdpkit.learn(Shop(spaces.Discrete(1), None), episodes=2, max_steps=1000, step_size=1)
    assert run.values == pytest.approx([1 / (1 - 0.99)])


def test_spaces_need_not_start_at_0():
    class Line(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(3, start=5), spaces.Discrete(3, start=-1)

        def __init__(self):
            self.P = {
                s: {a: [(1.0, t := min(max(s + a, 5), 7), -1, t == 7)] for a in (-1, 0, 1)}
                for s in (5, 6, 7)
            }
            self.initial_state_distrib = np.array([1.0, 0, 0])

        def reset(self, *, seed=None, options=None):
            self.s = 5
            return self.s, {}

        def step(self, action):
            _, self.s, reward, terminated = self.P[self.s][action][0]
            return self.s, reward, terminated, False, {}

    solution = mdpkit.solve(mdpkit.from_gymnasium(Line(), discount=1))
    assert (solution.initial_value, solution.value(6), solution.action(5)) == (-2, -1, 1)


@pytest.mark.parametrize("use", [mdpkit.learn, mdpkit.from_gymnasium])
def test_a_vector_environment_is_refused(use):
    with pytest.raises(mdpkit.SpecError, match="vector environment"):
        use(gymnasium.make_vec("FrozenLake-v1", 2), discount=0.9)


def test_a_wrapper_whose_change_no_trial_meets_is_refused():
    class LateBonus(gymnasium.RewardWrapper):
        steps = 0

        def reward(self, reward):
            self.steps += 1
            return reward + (self.steps > 10**6)

    with pytest.raises(mdpkit.SpecError, match="LateBonus may change"):
        mdpkit.from_gymnasium(LateBonus(gymnasium.make("FrozenLake-v1")), discount=0.9)
    counted = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1"))
    assert mdpkit.from_gymnasium(counted, discount=0.9).n_states == 16
