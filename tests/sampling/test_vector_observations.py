"""Environments that show a model's variables as a vector."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import mdpkit

SHOP = {
    "horizon": 3,
    "initial": {"weather": "dry", "stock": [0, 2], "open": True, "price": 0.25},
    "variables": {
        "weather": ["dry", "wet", "snow"],
        "stock": {"min": 0, "max": 4, "step": 2, "size": 2},
        "open": [False, True],
        "price": {"min": 0, "max": 1, "points": 5},
    },
    "actions": {
        "wait": {"next": {"weather": "wet", "open": False}},
        "swap": {"when": "open", "next": {"stock": "stock[::-1]"}},
    },
}


def test_numbers_stay_as_they_are_and_labels_are_one_hot():
    env = mdpkit.to_gymnasium(mdpkit.from_spec(SHOP), observation="vector")
    names = "weather=dry weather=wet weather=snow stock[0] stock[1] open price"
    assert env.observation_names == tuple(names.split())
    first, _ = env.reset(seed=0)
    assert (first.dtype, first.tolist()) == (np.float32, [1, 0, 0, 0, 2, 1, 0.25])
    assert env.step(1)[0].tolist() == [1, 0, 0, 2, 0, 1, 0.25]
    assert env.step(0)[0].tolist() == [0, 1, 0, 2, 0, 0, 0.25]
    assert (env.observation_space.low < env.observation_space.high).all()
    assert env.legal_actions.tolist() == [[True, state["open"]] for state in env.mdp.states]


@pytest.mark.parametrize("name", ["blackjack", "gambler", "forecast", "admission"])
def test_the_vectors_are_the_rows_of_the_states_that_an_index_would_name(name):
    mdp = mdpkit.load(name)
    by_index, by_vector = (mdpkit.to_gymnasium(mdp, observation=way) for way in ("index", "vector"))
    check_env(by_vector, skip_render_check=True)
    for seed in range(5):
        (state, info), (vector, _) = by_index.reset(seed=seed), by_vector.reset(seed=seed)
        assert np.array_equal(vector, by_vector.observations[state])
        vector[:] = 99  # The caller's own copy.
        action = info["action_mask"].argmax()
        (state, *rest), (vector, *same) = by_index.step(action), by_vector.step(action)
        assert np.array_equal(vector, by_vector.observations[state])
        assert rest[:3] == same[:3]


def test_a_policy_of_the_vectors_is_scored_exactly():
    # Bold play from half of the goal is one toss of the coin.
    mdp = mdpkit.load("gambler")
    env = mdpkit.to_gymnasium(mdp, observation="vector")
    scores = env.observations * np.arange(len(mdp.actions))
    bold = np.where(env.legal_actions, scores, -np.inf).argmax(axis=1)
    assert mdpkit.evaluate(mdp, bold).value({"capital": 50}) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("name", "observation", "words"),
    [
        ("tmaze", "vector", "no variables"),
        ("tiger", "vector", "does not show its variables"),
        ("maze", "pixels", '"index" or "vector"'),
    ],
)
def test_what_has_no_vector_is_refused(name, observation, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        mdpkit.to_gymnasium(mdpkit.load(name), observation=observation)
