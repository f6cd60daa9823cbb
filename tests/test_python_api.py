"""The library as Python calls it: models from arrays, policies in every form, and results."""

import pickle

import numpy as np
import pytest
from scipy import sparse

import mdpkit
from mdpkit.solvers.warm_start import guess_from

P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1.0, 0, 0]] * 3])
R = np.array([[0.0, 0], [0, 1], [4, 2]])
FOREST = pytest.approx([26.244, 29.484, 33.484])
BY_OUTCOME = np.broadcast_to(R.T[:, :, None], P.shape)


@pytest.mark.parametrize(
    "transitions",
    [P, P.tolist(), [sparse.csc_matrix(x) for x in P], [sparse.coo_array(x) for x in P]],
)
@pytest.mark.parametrize(
    "rewards", [R, R.tolist(), BY_OUTCOME, [sparse.csr_array(x) for x in BY_OUTCOME], R[:, 0]]
)
def test_every_layout_of_arrays(transitions, rewards):
    assert mdpkit.solve(mdpkit.from_arrays(transitions, rewards, discount=0.9)).values == FOREST


def test_pairs_in_any_order_with_names_and_costs():
    s, a = np.array([2, 0, 1, 0, 2, 1]), np.array([1, 0, 0, 1, 0, 1])
    matrix = sparse.csr_array(P[a, s] * (1 + 1e-6 * (a == 0))[:, None])
    before = matrix.copy()
    names = {"states": ["young", "grown", "old"], "actions": ["wait", "cut"]}
    mdp = mdpkit.from_pairs(
        s, a, matrix, -R[s, a], discount=0.9, objective="cost", initial="old", **names
    )
    solution = mdpkit.solve(mdp)
    assert -solution.values == FOREST
    assert (solution.action("old"), solution.initial_value) == ("wait", pytest.approx(-33.484))
    assert solution.q("old")["cut"] == pytest.approx(-2 - 0.9 * 26.244)
    assert mdp.rewards.tolist() == R.ravel().tolist()
    assert (matrix != before).nnz == 0


def test_minus_infinity_marks_a_missing_action_and_terminal_rows_are_dropped():
    transitions = [[[0, 1], [0, 1]], [[0, 0], [0, 0]]]
    mdp = mdpkit.from_arrays(
        transitions, [[-1, -np.inf], [0, 0]], horizon=3, terminal=[1], initial=[0.5, 0.5]
    )
    assert (mdp.n_pairs, mdpkit.solve(mdp).initial_value) == (1, -0.5)


def test_sparse_input_is_never_made_dense():
    identity = sparse.eye_array(200_000, format="csr")
    assert mdpkit.from_arrays([identity], [2 * identity], discount=0.5).rewards.sum() == 400_000


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("transitions", "rewards", "keys", "words"),
    [
        (changed(P, (0, 1, 0), 0.2), R, {}, "state 1, action 0: the probabilities sum to 1.1"),
        (
            changed(P, (1, 2), [1.5, -0.5, 0]),
            R,
            {},
            "state 2, action 1: the probability of state 1 is -0.5",
        ),
        (changed(P, (0, 0, 0), np.nan), R, {}, "is nan"),
        (P, changed(R, (1, 1), np.nan), {}, "state 1, action 1: R is nan"),
        (P, changed(R, (1, 1), np.inf), {}, "R is inf"),
        (P, changed(R, 1, -np.inf), {}, "state 1 has no action"),
        (P.transpose(1, 0, 2), R, {}, "action first"),
        (P[0], R, {}, "must be a matrix"),
        (P * 1j, R, {}, "real numbers"),
        (None, R, {}, "a matrix for each action"),
        (P, R.T, {}, "R has shape"),
        (P, R, {"states": "aab"}, "twice"),
        (P, R, {"actions": ["one"]}, "has 1 names"),
        (P, R, {"terminal": [2]}, "terminal, but moves"),
        (P, R, {"initial": 3}, "no state 3"),
        (P, R, {"initial": [0.5, 0.1, 0]}, "sum to 0.6"),
        (P, R, {"objective": "profit"}, "objective"),
        (P, R, {"discount": None}, "no criterion"),
    ],
)
def test_bad_arrays(transitions, rewards, keys, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        mdpkit.from_arrays(transitions, rewards, **{"discount": 0.9, **keys})


@pytest.mark.parametrize(
    ("s", "words"), [([0, 0], "given twice"), ([0, 2], r"s\[1\] is 2"), ([0, 0.5], "not an index")]
)
def test_bad_pairs(s, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        mdpkit.from_pairs(s, [0, 0], np.eye(2), [0, 0], discount=0.9)


@pytest.mark.parametrize(
    "policy",
    [
        "harvest",
        ["wait", "wait", "cut"],
        np.array([0, 0, 1]),
        [[1, 0], [1, 0], [0, 1]],
        lambda state: "cut" if state["age"] == 2 else {"wait": 1.0},
    ],
)
def test_every_way_to_give_a_policy(policy):
    # v0 = 0.9 (0.1 v0 + 0.9 v1), v1 = 0.9 (0.1 v0 + 0.9 v2), v2 = 2 + 0.9 v0
    expected = np.linalg.solve([[0.91, -0.81, 0], [-0.09, 1, -0.81], [-0.9, 0, 1]], [0, 0, 2])
    assert mdpkit.evaluate(mdpkit.load("forest"), policy).values == pytest.approx(expected)


def test_a_policy_carries_over_to_another_model_by_name():
    policy = mdpkit.solve(mdpkit.load("forest", parameters={"oldest": 5})).policy
    assert mdpkit.evaluate(mdpkit.load("forest"), policy).values == FOREST
    with pytest.raises(mdpkit.SpecError, match="no action for state age=6"):
        mdpkit.evaluate(mdpkit.load("forest", parameters={"oldest": 6}), policy)
    with pytest.raises(mdpkit.SpecError, match="horizon of 3"):
        mdpkit.evaluate(mdpkit.load("inventory", horizon=4), mdpkit.solve(mdpkit.load("inventory")))


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (None, "needs a policy"),
        ("harvst", "'harvest'"),
        ([0, 0, 2], "not available"),
        ([[0.5, 0.4]] * 3, "sum to 0.9"),
    ],
)
def test_bad_policies(policy, words):
    with pytest.raises(mdpkit.SpecError, match=words):
        mdpkit.evaluate(mdpkit.load("forest"), policy)


@pytest.mark.parametrize("name", ["tmaze", "inventory", "jacks-car-rental"])
def test_results_pickle_and_read_well(name, capsys):
    solution = mdpkit.solve(mdpkit.load(name))
    copy, state = pickle.loads(pickle.dumps(solution)), solution.mdp.states[1]
    assert (copy.q(state), copy.policy, repr(copy)) == (
        solution.q(state),
        solution.policy,
        repr(solution),
    )
    assert f"{solution.mdp.n_states} states" in repr(solution)
    assert repr(solution.action(state)) in repr(solution.policy)
    assert capsys.readouterr() == ("", "")


def test_unknown_states_and_times_are_explained():
    solution = mdpkit.solve(mdpkit.load("inventory"))
    for state, time, words in [
        ({"stock": 9}, 0, "outside 0..3"),
        (2, 0, "a dict like"),
        ({"stock": 1}, 3, "0 to 2"),
    ]:
        with pytest.raises(mdpkit.SpecError, match=words):
            solution.action(state, time)


def queue(room, **criterion):
    """Serving fast costs more, and the queue is nearly always short."""
    serve = {
        "choose": {"speed": [0.5, 0.8]},
        "draw": {"comes": "bernoulli(0.4)", "goes": "bernoulli(speed)"},
        "next": {"jobs": f"clip(jobs + comes - goes, 0, {room})"},
        "cost": "jobs + 4 * speed",
    }
    variables = {"jobs": {"min": 0, "max": room}}
    return mdpkit.from_spec({"variables": variables, "actions": {"serve": serve}, **criterion})


@pytest.mark.parametrize("criterion", [{"discount": 0.95}, {"average": True}])
def test_a_solve_starts_from_a_solution(criterion):
    mdp = queue(30, **criterion)
    cold = mdpkit.solve(mdp, "value-iteration")
    exact = mdpkit.solve(queue(30, **criterion))
    assert mdpkit.solve(mdp, "value-iteration", start=exact).iterations <= 1
    for room in (29, 31):
        warm = mdpkit.solve(mdp, "value-iteration", start=mdpkit.solve(queue(room, **criterion)))
        assert warm.iterations < cold.iterations
        assert (warm.values, warm.policy) == (pytest.approx(cold.values), cold.policy)


def test_a_new_state_is_guessed_from_those_near_it():
    small = mdpkit.solve(queue(2, discount=0.9))
    assert list(guess_from(small, queue(4, discount=0.9))) == list(-small.values[[0, 1, 2, 2, 2]])

    def named(states):
        return mdpkit.from_arrays([np.eye(3)], [1, 2, 6], discount=0, states=list(states))

    assert list(guess_from(mdpkit.solve(named("abc")), named("cxa"))) == [6, 3.5, 1]
    with pytest.raises(mdpkit.SpecError, match="none of these states"):
        mdpkit.solve(named("xyz"), start=small)
