"""Events and durations in the rule form: closed forms, the unit of time, and mistakes."""

import math

import numpy as np
import pytest

import mdpkit
from mdpkit import SpecError
from mdpkit.writers import npz

ARRIVAL = {"rate": 1, "when": "jobs < 9", "next": {"jobs": "jobs + 1"}}
SERVICE = {"rate": 2, "when": "jobs > 0", "next": {"jobs": "jobs - 1"}}


def queue(**keys):
    spec = {
        "average": True,
        "initial": {"jobs": 0},
        "cost_rate": "jobs",
        "variables": {"jobs": {"min": 0, "max": 9}},
        "events": {"arrival": ARRIVAL, "service": SERVICE},
    }
    return mdpkit.from_spec({k: v for k, v in (spec | keys).items() if v is not None})


def test_a_queue_has_geometric_shares_of_the_time():
    solution, shares = mdpkit.evaluate(queue()), 0.5 ** np.arange(10) / (2 - 0.5**9)
    assert solution.visits == pytest.approx(shares)
    assert solution.initial_value == pytest.approx(shares @ np.arange(10))
    assert solution.distributions["jobs"].probabilities == pytest.approx(shares)


def test_admission_earns_what_the_best_threshold_does():
    def gain(threshold):
        n = np.arange(13)
        births = np.where(n < 12, 2.5 + 3 * (n < threshold), 0)
        shares = np.cumprod([1, *(births[:-1] / (1.5 * np.minimum(n[1:], 3)))])
        pay = (n < 12) * (2.5 * 30 + 3 * 12 * (n < threshold)) - 8 * np.maximum(n - 3, 0)
        return shares @ pay / shares.sum()

    solution = mdpkit.solve(mdpkit.load("admission"))
    assert solution.initial_value == pytest.approx(max(map(gain, range(13))), rel=1e-10)


@pytest.mark.parametrize("criterion", [{}, {"discount": 0.999}])
def test_a_shorter_unit_of_time_changes_only_what_it_must(criterion):
    slow = mdpkit.solve(mdpkit.load("repair-shop", **criterion))
    faster = {
        "failure_rate": [100, 250],
        "repair_rate": [800, 2000],
        "lost_output": [50_000, 30_000],
        "overtime": 90_000,
    }
    criterion = {key: value**1000 for key, value in criterion.items()}
    fast = mdpkit.solve(mdpkit.load("repair-shop", parameters=faster, **criterion))
    assert fast.policy == slow.policy
    if criterion:
        assert fast.values == pytest.approx(slow.values, rel=1e-9)
        assert fast.measures["down"] == pytest.approx(slow.measures["down"] / 1000)
    else:
        assert fast.values == pytest.approx(1000 * slow.values, rel=1e-9)
        assert fast.bias == pytest.approx(slow.bias)
        assert fast.measures == pytest.approx(slow.measures)


@pytest.mark.parametrize("criterion", [{"average": True}, {"discount": 0.5}])
def test_a_constraint_on_time_randomises_by_decisions(criterion):
    """Half of the time at the rate 1 and half at the rate 3 is a quarter of the decisions."""
    discount_rate = -math.log(criterion.get("discount", 1))
    whole = 1 / discount_rate if discount_rate else 1
    actions = {
        "work": {"reward_rate": 1, "measure_rates": {"busy": 1}, "events": {"tick": {"rate": 1}}},
        "rest": {"events": {"tick": {"rate": 3}}},
    }
    spec = {
        "variables": {"x": [0]},
        "actions": actions,
        "constraints": {"cap": f"busy <= {whole / 2}"},
    }
    solution = mdpkit.solve(mdpkit.from_spec(spec | criterion))
    assert solution.values[0] == pytest.approx(whole / 2)
    assert solution.constraints["cap"].price == pytest.approx(1)
    share = (1 + discount_rate) / (4 + 2 * discount_rate)
    assert solution.action({"x": 0}) == pytest.approx({"work": share, "rest": 1 - share})
    corners = mdpkit.frontier(solution.mdp, "busy").points
    assert [corner.initial_value for corner in corners] == pytest.approx([0, whole])


def test_a_process_that_stays_for_ever_pays_for_its_action_once():
    retire = {"when": "not retired", "next": {"retired": True}, "cost": 5}
    keys = {"variables": {"retired": [False, True]}, "initial": {"retired": False}}
    never = {"call": {"rate": 1, "when": "not retired"}}
    keys |= {"actions": {"retire": retire}, "events": never, "cost_rate": "2 * retired"}
    assert mdpkit.solve(queue(**keys)).initial_value == 2
    discounted = queue(**keys, average=None, discount=math.exp(-1))
    assert mdpkit.solve(discounted).initial_value == pytest.approx(7)


def test_an_event_sees_the_choices_and_lets_of_its_action_and_has_its_own_draws():
    serve = {
        "choose": {"effort": {"min": 1, "max": "1 + (jobs < 0)", "step": 0.5}},
        "draw": {"k": "bernoulli(0.5)"},
        "let": {"speed": "4 * effort"},
        "measures": {"heads": "k"},
        "events": {
            "done": SERVICE
            | {"rate": "speed", "draw": {"k": "bernoulli(0.5)"}, "next": {"jobs": "jobs - k"}}
        },
    }
    mdp = queue(events={"arrival": ARRIVAL}, actions={"serve": serve})
    assert mdpkit.solve(mdp).values == pytest.approx(mdpkit.solve(queue()).values)


@pytest.mark.parametrize(
    "service",
    [
        {"rate": "2 * (jobs > 0)", "when": "1 / jobs > 0"},
        {"rate": "2 * jobs / jobs", "when": "jobs > 0"},
    ],
)
def test_the_rate_and_the_condition_protect_each_other(service):
    mdp = queue(events={"arrival": ARRIVAL, "service": SERVICE | service})
    assert mdpkit.solve(mdp).values == pytest.approx(mdpkit.solve(queue()).values)


def test_a_tiny_probability_by_a_time_keeps_its_digits(tmp_path):
    """Forty arrivals at the rate 1 within one unit of time are a Poisson tail."""
    path = tmp_path / "count.prism"
    path.write_text("ctmc module m n : [0..40]; [] n<40 -> 1 : (n'=n+1); endmodule")
    solution = mdpkit.solve(mdpkit.load(path, property="P=? [ F<=1 n=40 ]"))
    tail = sum(math.exp(-1) / math.factorial(k) for k in range(40, 80))
    assert solution.initial_value == pytest.approx(tail, rel=1e-9, abs=0)


def test_a_long_horizon_ends_once_the_chain_has_mixed():
    """The cost until a late time is the gain times that time, plus the bias."""
    long_run, solution = mdpkit.solve(queue()), mdpkit.solve(queue(average=None, horizon=1e5))
    assert solution.values == pytest.approx(1e5 * long_run.values + long_run.bias, rel=1e-8)
    assert solution.iterations < 2_000


def test_a_parameter_that_sets_only_a_rate_has_an_effect_in_a_sweep():
    spec = {
        "average": True,
        "parameters": {"speed": 1},
        "variables": {"x": [0]},
        "events": {"tick": {"rate": "speed", "reward": 1}},
    }
    table = mdpkit.sweep(spec, {"speed": [1, 3]})
    assert [row["mean_value"] for row in table.rows] == [1, 3]
    assert not table.warnings


def test_time_goes_to_the_variables_as_the_action_left_them(tmp_path):
    """Jobs of either kind are equally likely, and those of kind 0 take twice as long."""
    start = {"draw": {"k": "bernoulli(0.5)"}, "next": {"busy": True, "kind": "k"}}
    done = {
        "rate": "1 + kind",
        "draw": {"k": "bernoulli(0.1)"},
        "next": {"busy": False, "kind": "k"},
    }
    keys = {"variables": {"kind": [0, 1], "busy": [False, True]}, "cost_rate": None}
    keys |= {"initial": {"kind": 0, "busy": False}, "events": {"done": done}}
    solution = mdpkit.evaluate(queue(**keys, actions={"start": start}))
    assert solution.distributions["kind"].probabilities == pytest.approx([2 / 3, 1 / 3])
    assert solution.visits == pytest.approx([0.9, 0.1])  # No decision is made while it is busy.

    npz.write(solution.mdp, tmp_path / "queue.npz", notes=[])
    copy = mdpkit.evaluate(mdpkit.load(tmp_path / "queue.npz"))
    assert copy.distributions["kind"].probabilities == pytest.approx([2 / 3, 1 / 3])


@pytest.mark.parametrize("criterion", [{"discount": 1}, {"horizon": 1e3}])
def test_stopping_has_no_share_of_the_time(criterion):
    mdp = queue(average=None, terminal="jobs == 2", events={"arrival": ARRIVAL}, **criterion)
    solution = mdpkit.evaluate(mdp)
    assert solution.visits == pytest.approx([1, 1, 1])
    assert solution.distributions["jobs"].probabilities == pytest.approx([0.5, 0.5, 0])


@pytest.mark.parametrize("criterion", [{}, {"average": None, "discount": 0.9999}])
def test_a_fast_event_makes_no_false_ties(criterion):
    events = {"arrival": ARRIVAL, "flip": {"rate": 1e6, "next": {"phase": "1 - phase"}}}
    serve = {"choose": {"speed": [1, 2, -2]}, "cost_rate": "speed ** 2 / 2"}
    serve["events"] = {"done": SERVICE | {"rate": "abs(speed)"}}
    keys = {"variables": {"jobs": {"min": 0, "max": 9}, "phase": [0, 1]}, "initial": None}
    solution = mdpkit.solve(queue(**keys, **criterion, events=events, actions={"serve": serve}))
    assert solution.ties({"jobs": 0, "phase": 0}) == []
    assert solution.ties({"jobs": 5, "phase": 0}) == ["serve(-2)"]


def test_payments_that_cancel_at_a_high_rate_under_a_horizon():
    """They add up to 1 if the count of flips is odd, which after a while has the chance 1/2."""
    flip = {"rate": 1e4, "next": {"jobs": "1 - jobs"}, "cost": "1 - 2 * jobs"}
    solution = mdpkit.solve(queue(average=None, horizon=1, cost_rate=None, events={"flip": flip}))
    assert abs(solution.initial_value - 0.5) <= solution.error_bound < 1e-9


STEP = {"actions": {"go": {"duration": "jobs", "cost": 1}}, "events": None, "cost_rate": None}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"events": {"a": ARRIVAL | {"rate": "2 - jobs * 3"}}}, "cannot be negative, but is -1"),
        ({"events": {"a": {"rate": "k", "draw": {"k": "poisson(1)"}}}}, "cannot use the draw k"),
        (
            {"events": {"a": {"rate": 1, "next": {"jobs": "jobs + 1"}}}},
            "at the event a with jobs=9",
        ),
        ({"events": {"a": {"rate": "time"}}}, "time"),
        ({"events": {"a": {"rate": 1, "duration": 2}}}, "events cannot have a duration"),
        ({"events": {"a": {"rate": 1, "reward": 2}}}, "both cost and reward"),
        ({"events": None, "then": [{}]}, "cost_rate needs a model with events"),
        ({"average": None, "horizon": 1, "actions": {"a": {}, "b": {}}}, "without choices"),
        ({"average": None, "horizon": -1}, "a length of time from 0"),
        ({"average": None, "discount": 0.5, "logit": 1}, "logit cannot go with continuous time"),
        ({"events": {"a": {"rate": 1e-300}}}, "too extreme for floats"),
        (
            {"events": {"a": {"rate": "v"}}, "actions": {"go": {"choose": {"v": [1]}}}},
            "choice of go",
        ),
        ({"where": "jobs < 3"}, "jobs=3 is outside `where`"),
        (STEP, "a cycle for ever in no time"),
        (STEP | {"actions": {"go": {"duration": "jobs - 1"}}}, "a number from 0, but is -1"),
        (STEP | {"average": None, "horizon": 3}, "a horizon cannot go with durations"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(SpecError, match=message):
        queue(**keys)


def test_an_event_that_is_never_enabled_gets_a_warning():
    mdp = queue(events={"arrival": ARRIVAL, "flood": {"rate": 1, "when": "jobs > 9"}})
    assert mdp.warnings == ["the event at events.flood is never enabled"]
