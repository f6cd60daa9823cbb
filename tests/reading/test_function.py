"""Models from a step function, whose states and actions are any hashable values."""

import enum
import io
import itertools
import math
import pickle
import traceback
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
from models import write_csv

import mdpkit
from mdpkit import Limits, from_function
from mdpkit.report.files import write_json
from mdpkit.report.records import Report
from mdpkit.saved.fitting import read_policy
from mdpkit.writers.registry import writer_for


class Gear(enum.Enum):
    LOW = 1
    HIGH = 2


@dataclass(frozen=True)
class Place:
    x: int


STATES = [None, 1, "1", (0, 1), frozenset("ab"), Gear.LOW, Place(2), "None", 2.5, ()]
ACTIONS = [None, 1, "1", (0, 1), Gear.HIGH]
BEST = {state: ACTIONS[position % 5] for position, state in enumerate(STATES[:-1])}
LINE_VALUES = [2 * (1 - 0.5**left) for left in range(9, -1, -1)]


def line(**keywords):
    """Each state leads to the next. One action pays 1 there, and the others nothing."""

    def step(state, action):
        yield 1, STATES[STATES.index(state) + 1], float(action == BEST[state])

    keywords = {"discount": 0.5} | keywords
    return from_function(step, lambda s: ACTIONS if s in BEST else [], initial=None, **keywords)


def test_states_and_actions_come_back_as_themselves():
    solution = pickle.loads(pickle.dumps(mdpkit.solve(line())))
    assert list(solution.mdp.states) == STATES
    assert solution.values == pytest.approx(LINE_VALUES)
    assert {state: solution.action(state) for state in BEST} == BEST
    assert solution.value(True) == solution.value(1) != solution.value("1")
    assert solution.q("1") == pytest.approx(
        {action: (action == "1") + LINE_VALUES[3] / 2 for action in ACTIONS}
    )
    assert (solution.choices(None), solution.choices(())) == ({}, None)
    frame = solution.to_pandas()
    assert frame["state"].tolist() == STATES
    assert frame["action"].tolist() == [*BEST.values(), None]
    assert solution.mdp.to_pandas()["action"].tolist() == ACTIONS * 9
    graph = mdpkit.to_networkx(solution.mdp, solution, only_chosen=True)
    assert list(graph)[1:] == STATES[1:]
    assert graph[Gear.LOW][Place(2)][0]["action"] is None


def test_every_form_of_policy_and_sampling():
    mdp = line()
    listed = [*BEST.values(), None]
    for policy in (BEST, BEST.get, listed, mdpkit.solve(line(discount=0.9))):
        assert mdpkit.evaluate(mdp, policy).values == pytest.approx(LINE_VALUES)
    mixed = mdpkit.evaluate(mdp, lambda state: {None: 0.5, "1": 0.5})
    assert mixed.action(1) == {None: 0.5, "1": 0.5}
    assert mixed.initial_value == pytest.approx((1 + 0.5**2 + 0.5**5 + 0.5**7) / 2)
    assert mdpkit.simulate(mdp, BEST, episodes=2, seed=0).returns == pytest.approx(LINE_VALUES[0])
    learned = mdpkit.learn(mdp, episodes=300, epsilon=1, seed=0)
    assert learned.to_pandas()["action"].tolist() == listed
    env = mdpkit.to_gymnasium(mdp)
    env.reset(seed=0)
    assert env.step(mdp.actions.index(None))[:2] == (mdp.states.index(1), 1)
    values, *_ = mdpkit.plot(mdpkit.solve(mdp), axes=_axes())
    assert "Place(x=2)" in [label.get_text() for label in values.get_xticklabels()]


def _axes():
    from matplotlib.figure import Figure

    return [Figure().add_subplot()]


@pytest.mark.parametrize("criterion", [{}, {"horizon": 3}])
def test_files_name_them_apart(tmp_path, criterion):
    mdp = line(**criterion)
    for solution in (mdpkit.solve(mdp), mdpkit.evaluate(mdp, "uniform")):
        for write, name in ((write_json, "result.json"), (write_csv, "result.csv")):
            out = io.StringIO()
            write(Report(solution, with_q=True), out)
            (tmp_path / name).write_text(out.getvalue(), newline="")
            again = mdpkit.evaluate(mdp, read_policy(tmp_path / name, mdp))
            assert again.values == pytest.approx(solution.values)
    for path in (tmp_path / "model.npz", tmp_path / "model.toml"):
        writer_for(path).write(mdp, path, [])
        assert mdpkit.solve(mdpkit.load(path)).values == pytest.approx(mdpkit.solve(mdp).values)


def test_the_gamblers_ruin_with_a_random_start():
    def step(money, _):
        return [(Fraction(2, 5), money + 1, 0), (0.6, money - 1, 0), (0, "never", math.inf)]

    mdp = from_function(
        step, ["bet"], initial={1: 0.5, 2: 0.5}, terminal=[0, 4], terminal_value={4: 1}, discount=1
    )
    chance = [(1.5**money - 1) / (1.5**4 - 1) for money in (1, 2)]
    assert mdpkit.solve(mdp).initial_value == pytest.approx(np.mean(chance))
    assert mdp.n_states == 5


def test_costs_under_a_horizon_and_on_average():
    def step(level, gear):
        yield 1, (level + gear.value) % 3, level + gear.value

    short = from_function(
        step, Gear, states=range(3), horizon=1, horizon_value=lambda s: 10 * s, objective="cost"
    )
    assert mdpkit.solve(short).values == pytest.approx([11, 3, 3])
    endless = from_function(step, Gear, initial=0, average=True, objective="cost")
    assert mdpkit.solve(endless).initial_value == pytest.approx(2)


def test_a_reward_stays_with_its_outcome():
    def step(state, _):
        return [(0.25, "a", 4), (0.25, "a", 8), (0.5, "b", -1)]

    mdp = from_function(step, [0], initial="a", horizon=1)
    steps = mdpkit.simulate(mdp, episodes=200, seed=0).steps
    seen = set(zip(mdp.states.at(steps.next_states), steps.rewards.tolist(), strict=True))
    assert seen == {("a", 4), ("a", 8), ("b", -1)}


def test_the_first_action_of_a_state_wins_a_tie():
    options = {0: ["b"], 1: ["a", "b"], 2: None}
    mdp = from_function(lambda s, a: [(1, s + 1, 1)], options.get, initial=0, discount=0.5)
    assert list(mdpkit.solve(mdp).policy) == ["b", "a", None]


def giving(*outcomes):
    return {"step": lambda state, action: outcomes}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (giving((0.5, 0, 0), (0.4, 1, 0)), "sum to 0.9.*in state 0, action 'go'"),
        (giving((0.99999, 0, 0), (1e-6, 1, 0)), "too large beside"),
        (giving((1.5, 0, 0), (-0.5, 1, 0)), "probability of going to 1 is -0.5"),
        (giving((math.nan, 0, 0)), "is nan"),
        (giving((1, 0, math.inf)), "reward of going to 0 is inf"),
        (giving((1, 0, None)), "reward None"),
        (giving(("1", 0, 0)), "probability '1'"),
        (giving((1, [0], 0)), r"\[0\] cannot be hashed.*in state 0"),
        (giving((1, 0, 0, True)), "not an outcome"),
        (giving(1.0, 0, 0), "gives 1.0, which is not an outcome"),
        (giving(), "no outcome"),
        ({"step": lambda s, a: None}, "gives None"),
        ({"step": lambda s, a: [(0.5, s + 1, 0)]}, "sum to 0.5"),
        ({"step": lambda s, a: ((0.5**k, 0, 0) for k in itertools.count(1))}, "max_terms"),
        (
            {
                "step": lambda s, a: ((0.1, k, 0) for k in itertools.count()),
                "limits": Limits(max_states=9),
            },
            "max_states",
        ),
        ({"actions": lambda s: itertools.count()}, "actions.*in state 0.*max_actions"),
        ({"actions": [1, True]}, "True is given twice"),
        ({"actions": "go"}, "must be a list"),
        ({"limits": Limits(max_states=50)}, "with 50.*in state 49.*max_states"),
        ({"limits": Limits(max_transitions=50)}, "max_transitions"),
        ({"states": range(3)}, "3 is not among `states`.*in state 2"),
        ({"initial": {0: 0.5}}, "initial probabilities sum to 0.5"),
        ({"initial": [0, 1]}, "cannot be hashed"),
        ({"terminal": [2], "discount": None, "average": True}, "terminal.*in state 2"),
        ({"terminal": [2], "terminal_value": {1: 5}}, "not terminal"),
        ({"discount": None}, "no criterion"),
    ],
)
def test_mistakes(changes, words):
    counting = {"step": lambda s, a: [(1, s + 1, 0)], "actions": ["go"], "initial": 0}
    with pytest.raises(mdpkit.SpecError, match=f"(?s){words}"):
        from_function(**counting | {"discount": 0.9} | changes)


def test_an_exception_keeps_its_traceback_and_gains_the_place():
    def step(state, action):
        yield 1, state - 1, 1 / state

    with pytest.raises(ZeroDivisionError) as caught:
        from_function(step, ["down"], initial=3, discount=0.9)
    shown = "".join(traceback.format_exception(caught.value))
    assert "1 / state" in shown
    assert "step in state 0, action 'down'" in shown
