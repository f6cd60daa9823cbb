"""Observations in both forms of a spec and in arrays, against joint laws worked out by hand."""

import pickle
import tomllib
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mdpkit
from mdpkit import MDP, SpecError, Tuning

COIN = "discount = 0.9\ninitial = { x = 0 }\n[variables]\nx = [0, 1]\n[actions.go]\n"
FLIP = COIN + 'draw = { a = "bernoulli(0.25)" }\nnext = { x = "a" }\n'


def compiled(text, **keywords):
    model = mdpkit.from_spec(tomllib.loads(text), **keywords)
    return pickle.loads(pickle.dumps(model))


def law(pomdp, pair=0, time=0):
    """The probability of each next state, observation, reward and measure after a pair."""
    outcomes = pomdp.outcomes_at(time).select(np.array([pair]))
    states, seen = np.divmod(outcomes.targets, len(pomdp.observations))
    found = Counter()
    for k, probability in enumerate(outcomes.probabilities):
        amounts = [own[k] for own in (outcomes.rewards, *outcomes.measures.values())]
        names = pomdp.states.label(states[k]), pomdp.observations.labels[seen[k]]
        found[*names, *amounts] += probability

    # The solver reads the same law from the signals.
    signals = pomdp.signals_at(time)
    joint = np.zeros((2, pomdp.n_states, len(pomdp.observations)))
    np.add.at(joint[0], (states, seen), outcomes.probabilities)
    by_arrival = signals.steps[[pair]].toarray().T * signals.observations.toarray()
    np.add.at(joint[1], signals.states, by_arrival)
    assert joint[0] == pytest.approx(joint[1])
    return pytest.approx(dict(found))


def test_an_observation_is_drawn_jointly_with_the_state_the_reward_and_the_measures():
    pomdp = compiled(
        FLIP
        + """
        reward = "a"
        observe = { first = "next.x", who = "'step'" }
        outcomes = [
          { probability = 0.5, measures = { m = 2 }, observe = { who = "'outcome'" } },
          { probability = 0.5 },
        ]
        [[then]]
        when = "x == 1"
        draw = { b = "bernoulli(0.2)" }
        let = { both = "[x, b]" }
        reward = "10 * b"
        observe = { later = "both" }
        """
    )
    assert law(pomdp) == {
        ("x=0", "first=0, who=step", 0, 0): 0.375,
        ("x=0", "first=0, who=outcome", 0, 2): 0.375,
        ("x=1", "first=1, who=step, later=[1, 0]", 1, 0): 0.1,
        ("x=1", "first=1, who=step, later=[1, 1]", 11, 0): 0.025,
        ("x=1", "first=1, who=outcome, later=[1, 0]", 1, 2): 0.1,
        ("x=1", "first=1, who=outcome, later=[1, 1]", 11, 2): 0.025,
    }
    assert {"first": 1, "who": "step", "later": [1, 1]} in list(pomdp.observations)
    assert (list(pomdp.mdp.measures), pomdp.warnings) == (["m"], [])


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ('"a == 1"', [False, True]),
        ('"true if a else 2"', [1, 2]),
        ('"0.1 + 0.2 if a else 0.3"', [0.3]),
        ('"a / 2 + 1"', [1, 1.5]),
        ("\"'high' if a else 0\"", [0, "high"]),
        ('["a", 7]', [[0, 7], [1, 7]]),
        ('"[[a], [0, 1]] if a else [[0, 0]]"', [[[0, 0]], [[1], [0, 1]]]),
    ],
)
def test_each_kind_of_value(written, values):
    observations = compiled(f"{FLIP}observe.y = {written}").observations
    assert repr(observations) == repr([{"y": value} for value in values])


@pytest.mark.parametrize("tuning", [Tuning(), Tuning(staged_from=0, staged_fan_out=0)])
def test_a_step_that_is_cut_into_stages(tuning):
    text = """
        discount = 0.9
        [variables]
        up = { values = [0, 1], size = 3 }
        [actions.wait]
        draw.flips = "[bernoulli(0.25) for i in range(3)]"
        draw.noise = "bernoulli(0.5)"
        next.up = "[(u + f) % 2 for u, f in zip(up, flips)]"
        reward = "sum(flips)"
        observe = { total = "sum(next.up) + noise", first = "flips[0]", before = "up[2]", one = 1 }
        """
    pomdp = compiled(text, tuning=tuning)
    assert bool(pomdp.mdp.structure) == (tuning != Tuning())
    for pair, up in enumerate(product([0, 1], repeat=3)):
        expected = Counter()
        for *flips, noise in product([0, 1], repeat=4):
            after = [u ^ f for u, f in zip(up, flips, strict=True)]
            seen = f"total={sum(after) + noise}, first={flips[0]}, before={up[2]}, one=1"
            expected[f"up={after}", seen, sum(flips)] += 3 ** flips.count(0) / 128
        assert law(pomdp, pair) == dict(expected)


def test_repeated_steps_observe_a_name_each_and_exclusive_ones_may_share_one():
    steps = '[[then]]\nfor = { i = [0, 1] }\nobserve."y[i]" = "x == i"\n'
    steps += '[[then]]\nfor = { i = [0, 1] }\nwhen = "x == i"\nobserve.z = "i"'
    assert law(compiled(FLIP + steps)) == {
        ("x=0", "y[0]=true, y[1]=false, z=0", 0): 0.75,
        ("x=1", "y[0]=false, y[1]=true, z=1", 0): 0.25,
    }


@pytest.mark.parametrize("chance", ["0.25", "0.25 * (time + 1)"])
def test_rules_with_time(chance):
    pomdp = compiled(FLIP.replace("0.25", chance) + 'observe.y = "a * time"', horizon=3)
    assert list(pomdp.observations) == [{"y": 0}, {"y": 1}, {"y": 2}]
    p = 0.75 if "time" in chance else 0.25
    assert law(pomdp, time=2) == {("x=0", "y=0", 0): 1 - p, ("x=1", "y=2", 0): p}
    assert pomdp.update([1, 0], "go", {"y": 0}, time=0) == pytest.approx([0.75, 0.25])
    assert pomdp.update([1, 0], "go", {"y": 0}, time=1) == pytest.approx([1, 0])


LISTED = """
discount = 0.9
initial = "a"
[[transitions]]
from = ["a", "b"]
action = "go"
to = "a"
probability = 0.5
cost = 1
observation = { ping = "1/4", 7 = 0.75, never = 0 }
[[transitions]]
from = ["a", "b"]
action = "go"
to = { a = 0.25, b = 0.125 }
measures = { m = 3 }
observation = "ping"
[[transitions]]
from = ["a", "b"]
action = "go"
to = "b"
probability = 0.125
"""


def test_listed_rows():
    pomdp = compiled(LISTED)
    assert (list(pomdp.observations), list(pomdp.mdp.measures)) == ([None, "ping", "7"], ["m"])
    assert law(pomdp) == {
        ("a", "ping", -1, 0): 0.125,
        ("a", "7", -1, 0): 0.375,
        ("a", "ping", 0, 3): 0.25,
        ("b", "ping", 0, 3): 0.125,
        ("b", "nothing observed", 0, 0): 0.125,
    }
    assert pomdp.update(pomdp.initial, "go", "ping") == pytest.approx([0.75, 0.25])


def test_listed_rows_with_time():
    text = LISTED.replace('"1/4", 7 = 0.75', '"time / 2", 7 = "1 - time / 2"')
    pomdp = compiled(text, horizon=3)
    by_time = [pomdp.observation_probabilities([1, 0], "go", time=time) for time in range(3)]
    assert 8 * np.array(by_time) == pytest.approx(np.array([[1, 3, 4], [1, 5, 2], [1, 7, 0]]))
    assert not compiled(text, horizon=3, observed=True).depends_on_time
    with pytest.raises(SpecError, match="at time 3"):
        compiled(text, horizon=4)


def test_many_listed_rows():
    rows = [{"from": k, "to": (k + 1) % 1200, "observation": k % 2} for k in range(1200)]
    pomdp = mdpkit.from_spec({"discount": 0.5, "transitions": rows})
    assert pomdp.update(pomdp.initial, "step", 1) == pytest.approx([1 / 600, 0] * 600)


def test_a_sheet_has_observations_on_request(tmp_path):
    rows = "from,action,to,Observation,probability,reward\na,go,a,007,0.25,1\na,go,a,,0.75,0\n"
    (tmp_path / "rows.csv").write_text(rows)
    spec = tmp_path / "model.toml"
    spec.write_text(
        'discount = 0.5\ntransitions = { file = "rows.csv", columns = ["observation"] }'
    )
    assert law(mdpkit.load(spec)) == {("a", "007", 1): 0.25, ("a", "nothing observed", 0): 0.75}
    [warning] = mdpkit.load(tmp_path / "rows.csv", discount=0.5).warnings
    assert 'columns = ["observation"]' in warning


SEEN = FLIP + 'measures.m = "a"\nobserve.y = "a"\n'
UNSUITED = [
    (SEEN + '[constraints]\nfew = "m <= 5"', "cannot go with constraints"),
    ("logit = 1\n" + SEEN, "cannot go with logit"),
    (SEEN + "duration = 2", "cannot go with durations"),
    (SEEN + "[events.tick]\nrate = 1\nobserve.z = 1", "cannot go with events"),
    ('discount = 0.9\ntransitions = [{ from = 1, to = 1, rate = 2, observation = "a" }]', "rates"),
    (LISTED + "duration = 1", "cannot go with durations"),
    (
        FLIP + 'observe.y = 1\n[actions.mend]\nwhen = "x == 1"',
        "only the first has the action 'mend'",
    ),
    (SEEN + '[[then]]\nwhen = "x == 1"\nobserve.y = 0', "y is observed twice in one transition"),
]


@pytest.mark.parametrize(("text", "words"), UNSUITED)
def test_what_cannot_be_a_pomdp_can_still_be_observed(text, words):
    with pytest.raises(SpecError, match=words):
        compiled(text)
    assert isinstance(compiled(text, observed=True), MDP)


def test_what_only_an_observation_uses_is_not_unused():
    text = COIN + 'draw.a = "bernoulli(p)"\nobserve.y = "a"\n[parameters]\np = 0.5\nq = 1'
    for observed in (False, True):
        assert compiled(text, observed=observed).warnings == ["the parameter q is never used"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FLIP + 'observe.y = "1 / a"', "in state x=0, action go, having drawn a=0"),
        (FLIP + 'observe.y = "z"', "actions.go.observe.y"),
        (FLIP + 'observe.y = "t"\n[parameters]\nt = { u = 1 }', "a label or an array is needed"),
        (FLIP + 'observe."y[a]" = 1', "must be a constant"),
        (FLIP + 'observe."y z" = 1', "cannot be written"),
        (FLIP + 'observe = "a"', "observe must be a table"),
        (FLIP + 'observation = { y = "a" }', "Did you mean 'observe'"),
        ("observations = 2\n" + FLIP, "a listed row has `observation`"),
        (LISTED.replace("0.75", "0.5"), r"transitions\[0\].observation: .* sum to 0.75"),
        (LISTED.replace("0.75", "1.5"), r"transitions\[0\].observation.7"),
        (LISTED + "observation = {}", "sum to 0"),
    ],
)
def test_mistakes_in_specs(text, words):
    with pytest.raises(SpecError, match=words):
        compiled(text)


def test_rock_sample_has_the_published_size_and_sensor():
    rocks = [[2, 0], [0, 1], [3, 1], [6, 3], [2, 4], [3, 4], [5, 5], [1, 6]]
    pomdp = mdpkit.load("rock-sample", parameters={"size": 7, "rocks": rocks, "sensor_range": 20})
    assert (pomdp.n_states, len(pomdp.actions), len(pomdp.observations)) == (12_545, 13, 3)
    belief = pomdp.update(pomdp.initial, "check(3)", {"looks_good": True})
    is_good = [state["good"][3] for state in pomdp.states]
    assert belief @ is_good == pytest.approx((1 + 2 ** (-6 / 20)) / 2)


P = np.array([[[0.5, 0.5], [0, 1]], [[1, 0], [1, 0]]])
SHOWS = np.array([[[1, 0, 0], [0.25, 0.75, 0]], [[0, 0, 1], [0, 0, 0]]])


@pytest.mark.parametrize("given", [SHOWS, SHOWS.tolist(), list(map(sparse.coo_array, SHOWS))])
def test_arrays_by_action(given):
    costs = [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
    keywords = {"objective": "cost", "observation_names": ["x", "y", "z"]}
    pomdp = mdpkit.from_arrays(P, costs, observations=given, discount=0.5, **keywords)
    pomdp = pickle.loads(pickle.dumps(pomdp))
    assert law(pomdp) == {("0", "x", -1): 0.5, ("1", "x", -2): 0.125, ("1", "y", -2): 0.375}
    assert law(pomdp, 3) == {("0", "z", -7): 1}


def test_one_array_for_all_actions(tmp_path):
    frame = pd.DataFrame(SHOWS[0], ["p", "q"], ["x", "y", "z"]).iloc[::-1]
    keywords = {"discount": 0.5, "states": ["p", "q"]}
    names = {"observation_names": ["x", "y", "z"]}
    np.savez(tmp_path / "own.npz", P=P, R=[1, 2], observations=SHOWS[0], **keywords, **names)
    for pomdp in (
        mdpkit.from_arrays(P, [1, 2], observations=frame, **keywords),
        mdpkit.from_arrays(P, [1, 2], observations=sparse.csr_array(SHOWS[0]), **keywords, **names),
        mdpkit.load(tmp_path / "own.npz"),
    ):
        assert law(pomdp, 2) == {("q", "x", 2): 0.25, ("q", "y", 2): 0.75}
        assert law(pomdp, 3) == {("p", "x", 2): 1}


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"observations": SHOWS[:1]}, "1 matrix for 2 actions"),
        ({"observations": SHOWS[0].T}, r"observations has shape \(3, 2\)"),
        ({"observations": [SHOWS[0], np.eye(2)]}, r"observations\[1\] has shape"),
        ({"observations": SHOWS[::-1]}, "in state 1 by action 0: .* sum to 0,"),
        ({"observations": [[1.5, -0.5], [0, 1]]}, "observation 0 is 1.5"),
        ({"observations": [[np.nan, 1], [0, 1]]}, "is nan"),
        ({"observations": 2}, "must be a matrix"),
        ({"observations": ["x", "y"]}, "observation_names"),
        ({"observations": SHOWS, "observation_names": ["x"]}, "1 names"),
        ({"observation_names": ["x"]}, "observations is not"),
    ],
)
def test_mistakes_in_arrays(keywords, words):
    with pytest.raises(SpecError, match=words):
        mdpkit.from_arrays(P, [1, 2], discount=0.5, **keywords)
