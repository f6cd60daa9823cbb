import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mdpkit
from mdpkit.spec.bundled import bundled_specs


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
    assert mdpkit.solve(mdpkit.from_gymnasium(gymnasium.make(name), **criterion)).initial_value == pytest.approx(
        value, rel=1e-8
    )


def test_a_successor_with_two_rewards_keeps_both():
    mdp = mdpkit.load("gym:CliffWalkingSlippery-v1", discount=1)
    steps = mdpkit.simulate(mdp, "uniform", episodes=5, max_steps=200, seed=0).steps
    assert set(steps.rewards[(steps.states == 36) & (steps.next_states == 36)]) == {-1, -100}


def test_a_table_that_does_not_describe_the_dynamics_is_refused():
    lake = gymnasium.make("FrozenLake-v1")
    doubled = gymnasium.wrappers.TransformReward(gymnasium.make("CliffWalking-v1"), lambda reward: 2 * reward)
    sticky = gymnasium.wrappers.TransformAction(lake, lambda _: 0, lake.action_space)
    for env in (gymnasium.make("Taxi-v4", fickle_passenger=True), doubled, sticky, gymnasium.make("Blackjack-v1")):
        with pytest.raises(mdpkit.SpecError, match="table"):
            mdpkit.from_gymnasium(env, discount=0.9)


def test_a_change_that_random_steps_would_miss_is_refused():
    class StartsNearTheGoal(gymnasium.Wrapper):
        def reset(self, **options):
            _, info = self.env.reset(**options)
            self.unwrapped.s = 14
            return 14, info

    scaled = gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake8x8-v1"), lambda reward: 100 * reward)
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
        "start: 0.59049" in run("solve", "gym:FrozenLake-v1", "--set", "is_slippery=false", "--discount", "0.9").stdout
    )
    assert "no criterion" in run("solve", "gym:FrozenLake-v1").stderr
    assert run("solve", "gym:os:Thing-v0", "--discount", "1").returncode == 2


@pytest.mark.parametrize("name", bundled_specs())
def test_every_spec_passes_the_checker(name):
    check_env(mdpkit.to_gymnasium(mdpkit.load(name)), skip_render_check=True)


def test_an_illegal_action_is_an_error():
    env = mdpkit.to_gymnasium(mdpkit.load("recycling-robot"))
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1, 0]
    with pytest.raises(mdpkit.SpecError, match="not legal in state high"):
        env.step(2)


def test_learning_in_an_environment():
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
    run = mdpkit.learn(lake, "q-learning", episodes=500, discount=0.9, seed=0)
    assert mdpkit.evaluate(mdpkit.from_gymnasium(lake, discount=0.9), run.policy).initial_value == pytest.approx(0.9**5)
    assert np.array_equal(run.values, mdpkit.learn(lake, "q-learning", episodes=500, discount=0.9, seed=0).values)
    robot = mdpkit.learn(mdpkit.to_gymnasium(mdpkit.load("recycling-robot")), episodes=100, max_steps=100, seed=0)
    assert robot.policy == {0: 0, 1: 2}


def test_learning_with_tuples_for_observations():
    run = mdpkit.learn(gymnasium.make("Blackjack-v1"), episodes=5000, discount=1, seed=0)
    assert run.action((20, 10, 0)) == 0
    with pytest.raises(mdpkit.SpecError, match="not discrete"):
        mdpkit.learn(gymnasium.make("CartPole-v1"))
