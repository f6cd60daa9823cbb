"""The bundled specs on which learners are tried, against their source and separate programs."""

from fractions import Fraction
from functools import cache

import gymnasium
import numpy as np
import pytest

import mdpkit
from mdpkit.learners.features.of_model import features_of

CARDS = [min(rank, 10) for rank in range(1, 14)]


def with_card(total, soft_aces, card):
    """A hand's sum and its aces that count as 11, after one more card."""
    total, soft_aces = (total + 11, soft_aces + 1) if card == 1 else (total + card, soft_aces)
    while total > 21 and soft_aces:
        total, soft_aces = total - 10, soft_aces - 1
    return total, soft_aces


@cache
def showdown(player, dealer, soft_aces):
    if dealer < 17:
        return sum(showdown(player, *with_card(dealer, soft_aces, card)) for card in CARDS) / 13
    return Fraction(1 if dealer > 21 else (player > dealer) - (player < dealer))


@cache
def hand_value(player, soft_aces, showing, sticks_on):
    """The exact value of sticking from a given sum on, or if that is None, of the best play."""
    if player > 21:
        return Fraction(-1)
    stick = showdown(player, *with_card(0, 0, showing))
    hands = [with_card(player, soft_aces, card) for card in CARDS]
    hit = sum(hand_value(*hand, showing, sticks_on) for hand in hands) / 13
    if sticks_on is None:
        return max(stick, hit)
    return stick if player >= sticks_on else hit


@pytest.mark.parametrize(("policy", "sticks_on"), [("stick-on-20", 20), ("optimal", None)])
def test_blackjack_against_a_recursion_in_fractions(policy, sticks_on):
    mdp = mdpkit.load("blackjack")
    expected = [
        0 if s["over"] else float(hand_value(s["player"], s["ace"], s["dealer"], sticks_on))
        for s in mdp.states
    ]
    assert (mdp.n_states, mdp.warnings) == (201, [])
    assert mdpkit.evaluate(mdp, policy).values == pytest.approx(expected, abs=1e-12)


def test_blackjack_against_the_book():
    # Example 5.4 averages 100 million games, so its standard error is about 1e-4.
    evaluation = mdpkit.evaluate(mdpkit.load("blackjack"), "stick-on-20")
    value = evaluation.value({"player": 13, "dealer": 2, "ace": True, "over": False})
    assert value == pytest.approx(-0.27726, abs=1e-4)


@pytest.mark.parametrize(("king", "steps"), [(False, 15), (True, 7)])
def test_the_shortest_way_through_the_wind(king, steps):
    # The book gives 15. A king needs just a step for each of the seven columns to the goal.
    mdp = mdpkit.load("windy-grid", parameters={"king": king})
    assert len(mdp.actions) == (8 if king else 4)
    assert mdpkit.solve(mdp).initial_value == pytest.approx(-steps)


@pytest.mark.parametrize(("column", "rows"), [(2, [3]), (3, [1, 2, 3]), (6, [0, 1, 2])])
def test_gusts_blow_only_where_there_is_wind(column, rows):
    mdp = mdpkit.load("windy-grid", parameters={"gusts": True})
    here = mdp.pair_states == mdp.states.index({"row": 3, "column": column})
    right = mdp.pair_actions == mdp.actions.index("go(right)")
    moves = mdp.transitions[np.flatnonzero(here & right)]
    assert sorted(mdp.states[index]["row"] for index in moves.indices) == rows
    assert moves.data == pytest.approx(1 / len(rows))


def test_the_long_walk_against_linear_algebra():
    moves = np.zeros((1002, 1002))
    inner = np.arange(1, 1001)
    for jump in [*range(-100, 0), *range(1, 101)]:
        moves[inner, np.clip(inner + jump, 0, 1001)] += 1 / 200
    ends = np.r_[-1, np.zeros(1000), 1]
    expected = np.linalg.solve(np.eye(1002) - moves, ends)
    solution = mdpkit.solve(mdpkit.load("long-walk"))
    assert solution.values == pytest.approx(expected, abs=1e-8)
    assert solution.initial_value == pytest.approx(expected[500], abs=1e-8)


def test_bairds_behaviour_is_everywhere_alike_and_his_target_stays_in_one_state():
    mdp = mdpkit.load("baird")
    behaviour, target = (mdpkit.evaluate(mdp, name) for name in ("behaviour", "target"))
    assert not target.values.any()
    assert behaviour.visits == pytest.approx([100 / 7] * 7)
    assert target.visits == pytest.approx([1 / 7] * 6 + [1 / 7 + 99])


def test_bairds_features_give_the_values_of_the_books_figure():
    # Six states have 2 w[i] + w[8], and the seventh has w[7] + 2 w[8].
    matrix = features_of(mdpkit.load("baird"), "baird").matrix
    assert (matrix @ np.array([1, 2, 3, 4, 5, 6, 7, 100])).tolist() == [*range(102, 114, 2), 207]


def test_the_mountain_car_moves_on_average_as_gymnasiums_does():
    mdp = mdpkit.load("mountain-car", parameters={"points": 15})
    points = np.array([[state["position"], state["velocity"]] for state in mdp.states])
    car = gymnasium.make("MountainCar-v0").unwrapped
    expected = []
    for state, action in zip(mdp.pair_states, mdp.pair_actions, strict=True):
        car.state = points[state]
        expected.append(np.minimum(car.step(int(action))[0], [0.5, 1]))  # Its track is longer.
    assert mdp.transitions @ points == pytest.approx(np.array(expected), abs=1e-6)


def test_the_mountain_cars_grid_is_fine_enough_to_drive_gymnasiums():
    solution = mdpkit.solve(mdpkit.load("mountain-car"))
    deciding = np.flatnonzero(~solution.mdp.terminal)
    points = np.array([list(state.values()) for state in solution.mdp.states.at(deciding)])
    actions = solution.policy.action_indices()[deciding]
    car, steps = gymnasium.make("MountainCar-v0"), 0
    for seed in range(5):
        observation, is_over = car.reset(seed=seed)[0], False
        while not is_over:
            nearest = np.abs((points - observation) / [1.7, 0.14]).sum(axis=1).argmin()
            observation, _, terminated, truncated, _ = car.step(int(actions[nearest]))
            is_over, steps = terminated or truncated, steps + 1
    assert -steps / 5 > car.spec.reward_threshold
    assert -steps / 5 == pytest.approx(solution.initial_value, rel=0.1)
