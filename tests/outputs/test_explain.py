"""`explain`: rules against known structure and exact fractions, and pasted back into their spec."""

import json
import math
import pickle
import random
from collections import namedtuple
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import tomli
from exact import Model
from models import compiled, listed, random_listed, random_sparse, refusal
from scipy import stats

import mdpkit
from mdpkit.model.pairs import find_pairs

SPECS = Path(__file__).parents[2] / "specs"
WITH_CHOICES = sorted(
    {path.stem for path in SPECS.glob("*.toml")}
    - {"conditioning", "random-walk", "long-walk"}
    - {"baird"}  # Every policy is worth 0.
    - {"blackjack", "mountain-car"}  # One needs five cases, and the other is slow.
    - {"tiger", "inspection", "rock-sample"}  # Their policies do not see the state.
)

BACKLOG = """
average = true
initial = { stock = 0 }
[parameters]
mean = 10
[variables]
stock = { min = -80, max = 100 }
[actions.order]
choose = { units = { min = 0, max = "100 - stock" } }
next = { stock = "stock + units" }
cost = "64 * (units > 0)"
[[then]]
draw = { demand = "poisson(mean)" }
next = { stock = "max(stock - demand, -80)" }
cost = "max(next.stock, 0) + 9 * max(-next.stock, 0)"
"""

WEAR = """
discount = 0.97
initial = { wear = 0 }
[parameters]
worst = 60
[variables]
wear = { min = 0, max = "worst" }
[actions.keep]
next = { wear = "min(wear + 1, worst)" }
cost = "wear * 18 / worst"
[actions.replace]
next = { wear = 0 }
cost = 30
"""


def pasted(text, rule, **options):
    """The value from the start of a rule that is pasted into the spec."""
    data = tomli.loads(text)
    mdp = mdpkit.from_spec(data | {"policies": {"rule": rule}}, **options)
    return mdpkit.evaluate(mdp, "rule").mean_over(mdp.start)


def cost_of_s_S(mean, low, high):
    """The mean cost of ordering up to `high` at `low` or less, by the renewal reward theorem."""
    demands = np.arange(200)
    chances = stats.poisson.pmf(demands, mean)
    renewals = [1 / (1 - chances[0])]
    for j in range(1, high - low):
        renewals.append(renewals[0] * sum(chances[k] * renewals[j - k] for k in range(1, j + 1)))
    left = high - np.arange(high - low)[:, np.newaxis] - demands
    return (64 + renewals @ (np.maximum(left, -9 * left) @ chances)) / sum(renewals)


@pytest.mark.parametrize("mean", [10, 21])
def test_s_S_is_found_at_no_loss(mean):
    levels = [(low, high) for low in range(2 * mean) for high in range(35, 75)]
    low, high = min(
        (each for each in levels if each[0] < each[1]), key=lambda each: cost_of_s_S(mean, *each)
    )
    found = mdpkit.explain(compiled(BACKLOG, parameters={"mean": mean}))
    assert found.rule == f"order({high} - stock) if stock <= {low} else order(0)"
    assert (found.loss, found.leaves) == (0, 2)
    assert found.rule_value == pytest.approx(cost_of_s_S(mean, low, high))
    assert found.lines[0].startswith(f"if stock is {low} or less: order up to {high}")


@pytest.mark.parametrize("worst", [60, 20_000])
def test_a_control_limit_is_found_at_no_loss(worst):
    """The large model is only sampled, and the limit must still be the very best one."""
    discount = 0.97 ** (60 / worst)
    limits = np.arange(worst)
    running = np.append(0, np.cumsum(discount**limits * limits * 18 / worst))[:-1]
    costs = (running + 30 * discount**limits) / (1 - discount ** (limits + 1))
    found = mdpkit.explain(compiled(WEAR, parameters={"worst": worst}, discount=discount))
    assert (found.loss, found.leaves) == (0, 2)
    assert found.rule == f"replace if wear >= {costs.argmin()} else keep"


@pytest.mark.parametrize("name", WITH_CHOICES)
def test_a_bundled_rule_can_be_pasted_and_loses_what_it_says(name, monkeypatch):
    monkeypatch.chdir(SPECS)
    mdp = mdpkit.load(name)
    best = mdpkit.solve(mdp).mean_over(mdp.start)
    found = mdpkit.explain(mdp)
    assert found.loss <= 0.01 and found.leaves <= 3
    assert [size.loss for size in found.sizes] == sorted({s.loss for s in found.sizes})[::-1]
    for size in found.sizes:
        value = pasted((SPECS / f"{name}.toml").read_text(encoding="utf-8"), size.rule)
        assert size.rule_value == pytest.approx(value, abs=1e-7)
        assert size.loss == pytest.approx(mdp.sign * (best - value) / abs(best), abs=1e-7)


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("gambler", "stake(min(capital, goal - capital))"),  # Bold play, among very many ties.
        ("perishable", "order(max(6 - sum(stock), 0))"),
        ("corridor", "right"),
    ],
)
def test_a_rule_that_the_field_knows(name, rule):
    assert mdpkit.explain(mdpkit.load(name)).rule == rule


def guessing(variables, answer, header="discount = 0.5\ninitial = 'true'", choices="[0, 1, 2]"):
    """A spec in which nothing moves, and a step pays only if its choice is the answer."""
    return f"""{header}
[variables]
{variables}
[actions.say]
choose = {{ guess = {choices} }}
let.mistake = "guess != ({answer})"
reward = "1 - mistake"
"""


TWO = "a = { min = 0, max = 9 }\nb = { min = 0, max = 9 }"
RANGE = "{ min = 0, max = 20 }"
FOURS = "{ min = 0, max = 60, step = 4 }"


@pytest.mark.parametrize(
    ("text", "words", "leaves"),
    [
        (guessing(TWO, "1 if a + b > 11 else 2"), "a + b", 2),
        (guessing(TWO, "max(15 - a - b, 0)", choices=RANGE), "max(15 - (a + b), 0)", 1),
        (guessing(TWO, "2 * a + 1", choices=RANGE), "2 * a + 1", 1),
        (guessing("q = { min = 0, max = 3, size = 4 }", "2 if sum(q) > 6 else 0"), "sum(q)", 2),
        (guessing(TWO + "\n[let]\nodd = '(a * b) % 2 == 1'", "2 if odd else 0"), "odd", 2),
        (guessing(TWO + "\nsky = ['sun', 'fog', \"it's wet\"]", "2 * (sky == 'fog')"), "fog", 2),
        (guessing(TWO, "2 if time > 3 else 0", "horizon = 7\ninitial = 'true'"), "time", 2),
        (guessing("x = { min = 0, max = 1, points = 41 }", "2 if x > 0.61 else 0"), "0.61", 2),
        (guessing(TWO, "2 if a < b else 0"), "b", 2),
        (guessing("x = { min = 0, max = 40 }", "ceil(x / 6)", choices=RANGE), "ceil(x / 6)", 1),
        (guessing("x = { min = 0, max = 40 }", "ceil(x / 4) * 4", choices=FOURS), "ceil(x / 4)", 1),
        (guessing(TWO, "2 if a == 4 else 0"), "a == 4", 2),
    ],
)
def test_each_kind_of_term_is_known(text, words, leaves):
    found = mdpkit.explain(compiled(text), loss=0)
    assert words in found.rule and found.leaves == leaves
    assert pasted(text, found.rule) == pytest.approx(7 if "horizon" in text else 2)


def test_states_that_are_never_visited_do_not_lengthen_the_rule():
    header = "discount = 0.5\nwhere = 'true'\ninitial = 'a == 0'"
    assert mdpkit.explain(compiled(guessing(TWO, "(a * b) % 3", header)), loss=0).rule == "say(0)"


@pytest.mark.parametrize("size", [30, 30_000])
def test_a_rule_is_available_even_where_the_start_never_leads(size):
    text = f"""
    discount = 0.5
    where = "true"
    initial = {{ x = 0 }}
    [variables]
    x = {{ min = 0, max = {size} }}
    [actions.best]
    when = "x != 17"
    reward = 1
    [actions.other]
    [actions.third]
    """
    found = mdpkit.explain(compiled(text))
    assert found.policy[{"x": 17}] != "best"
    assert pasted(text, found.rule) == pytest.approx(2)


def test_a_rule_does_not_go_round_in_circles_among_tied_actions():
    """Without a discount, every step that keeps the goal in reach has the same Q value."""
    text = """
    discount = 1
    initial = { x = 0, y = 0 }
    terminal = "x == 4 and y == 4"
    terminal_value = 1
    [variables]
    x = { min = 0, max = 4 }
    y = { min = 0, max = 4 }
    [actions.rest]
    [actions.east]
    next = { x = "min(x + 1, 4)" }
    [actions.south]
    next = { y = "min(y + 1, 4)" }
    """
    found = mdpkit.explain(compiled(text))
    assert found.leaves == 2 and pasted(text, found.rule) == pytest.approx(1)


CRITERIA = [{"discount": 0.75}, {"horizon": 3}, {"average": True}, {"discount": 1}]


@pytest.mark.parametrize("seed", range(80))
def test_the_loss_of_a_listed_model_against_exact_fractions(seed):
    keys, allowed = CRITERIA[seed % 4], [0, 0.01, 0.3][seed % 3]
    rewards = [0, 0, 1, 2, 5] if "discount" in keys else [-1, 0, 1, 2, 5]
    mdp = random_listed(
        seed, rewards, stops="average" not in keys, most_states=6, initial=0, **keys
    )
    if np.diff(mdp.state_offsets).max() < 2:
        with pytest.raises(mdpkit.SpecError, match="no state of this model has a choice"):
            mdpkit.explain(mdp)
        return
    found, model = mdpkit.explain(mdp, allowed), Model(mdp)
    policy = mdp.vocabulary.policy(found.rule, mdp)
    if "horizon" in keys:
        best, own = model.finite()[0], model.finite(policy.pairs)[0]
    elif "average" in keys:
        values = [model.average(each)[0][0] for each in (policy.pairs(), *model.policies())]
        best, own = max(values), values[0]
    elif keys["discount"] == 1:
        best, own = model.best_limits()[0][0], model.limits(policy.pairs())[0][0]
    else:
        best, own = model.best_discounted()[0], model.discounted(policy.pairs())[0]
    assert found.rule_value == pytest.approx(mdp.sign * float(own))
    loss = 0 if own == best else float(Fraction(best - own) / abs(best))
    assert found.loss == pytest.approx(loss, abs=1e-9) and found.loss <= allowed


def test_a_listed_model_is_grouped_by_action():
    names = ["a b", "it's", 'say "x"', "state", "\\", "$1"]
    rows = [(name, "go on", name, at % 2) for at, name in enumerate(names)]
    rows += [(name, "halt", name, 0.5) for name in names]
    found = mdpkit.explain(listed(*rows, discount=0.5))
    assert found.lines == ("in it's, state, $1: go on", 'in a b, say "x", \\: halt')
    again = listed(*rows, discount=0.5, policies={"rule": found.rule})
    assert list(mdpkit.evaluate(again, "rule").policy) == ["halt", "go on"] * 3


def test_an_infinite_optimum_in_one_start_does_not_excuse_the_others():
    rows = [("road", "gamble", "trap", 0), ("road", "walk", "home", 2), ("trap", "walk", "trap", 1)]
    found = mdpkit.explain(listed(*rows, payoff="cost", discount=1, terminal=["home"]))
    assert found.policy["road"] == "walk"


@pytest.mark.parametrize(("state", "action"), [("time", "rest"), ("a", "time")])
def test_a_listed_name_does_not_hide_the_time(state, action):
    rows = [(state, action, state, 1), (state, "move", state, "2 * time")]
    found = mdpkit.explain(listed(*rows, horizon=2), loss=0)
    again = listed(*rows, horizon=2, policies={"rule": found.rule})
    assert mdpkit.evaluate(again, "rule").values[0] == 1 + 2


def test_a_rule_says_if_it_is_not_consulted_at_some_times():
    text = WEAR.replace("discount = 0.97", "horizon = 30").replace(
        "[actions.replace]", "[actions.replace]\nwhen = 'time % 7 == 0'"
    )
    found = mdpkit.explain(compiled(text.replace("cost = 30", "cost = 1")))
    assert found.lines[-1] == "A state with only one action takes that."


def test_a_model_without_structure_falls_back_on_its_groups():
    mdp = random_sparse(5_000, 3, 2, discount=0.5)
    found = mdpkit.explain(mdp, max_cases=3)
    assert found.leaves == 3 and found.loss <= 0.01


def test_an_expression_as_a_listed_policy():
    rows = [(state, action, state, action * state) for state in (1, 2, 3) for action in (0, 1, 2)]
    mdp = listed(*rows, horizon=2, policies={"rule": "state - 1 if time else 0"})
    assert list(mdpkit.evaluate(mdp, "rule").values) == [0, 2, 6]
    robot = (SPECS / "recycling-robot.toml").read_text(encoding="utf-8")
    own = compiled(robot + "mine = 'search if state == high else wait'")
    assert list(mdpkit.evaluate(own, "mine").policy) == ["search", "wait"]
    assert "Did you mean 'high'?" in refusal(robot + "mine = \"wait if state == 'hihg' else wait\"")
    assert "not available" in refusal(robot + "mine = 'recharge'")
    assert "has no horizon" in refusal(robot + "mine = 'wait if time else search'")


def test_states_and_actions_from_a_function():
    Shelf = namedtuple("Shelf", "stock day")

    def step(shelf, units):
        after = shelf.stock + units
        yield 1, Shelf(max(after - 3, 0), "odd"), -abs(after - 7)

    states = [Shelf(stock, day) for stock in range(8) for day in ("odd", "even")]
    mdp = mdpkit.from_function(
        step,
        lambda s: range(10 - s.stock),
        states=states,
        horizon=1,
        initial=dict.fromkeys(states, 1 / 16),
    )
    assert mdpkit.explain(mdp).rule == "7 - stock"


def test_a_result_repeats_and_pickles():
    mdp = pickle.loads(pickle.dumps(mdpkit.load("jacks-car-rental", parameters={"lot": 8})))
    first = pickle.loads(pickle.dumps(mdpkit.explain(mdp)))
    assert first.sizes == mdpkit.explain(mdpkit.solve(mdp)).sizes
    assert first.to_pandas()["chosen"].sum() == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loss": -0.1}, "share from 0"),
        ({"loss": math.nan}, "share from 0"),
        ({"max_cases": 0}, "whole number from 1"),
        ({"time": 0}, "only with a state"),
        ({"state": {"age": 9}}, "age=9"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(mdpkit.SpecError, match=message):
        mdpkit.explain(mdpkit.load("forest"), **arguments)


def test_what_has_no_rule_is_refused_by_name():
    with pytest.raises(mdpkit.SpecError, match="logit"):
        mdpkit.explain(compiled("logit = 1\n" + WEAR))
    with pytest.raises(mdpkit.SpecError, match="against the optimum"):
        mdpkit.explain(mdpkit.evaluate(mdpkit.load("forest"), "harvest"))


def test_the_command(run, tmp_path):
    (tmp_path / "wear.toml").write_text(WEAR)
    shown = run("explain", "wear.toml", "--loss", "0.5%").stdout
    (tmp_path / "again.toml").write_text(WEAR + shown[shown.index("[policies]") :].split("\n\n")[0])
    again = json.loads(run("evaluate", "again.toml", "--policy", "rule", "--format", "json").stdout)
    result = json.loads(run("explain", "wear.toml", "--format", "json").stdout)
    assert result["rule_value"] == again["initial_value"]
    assert (result["loss"], result["leaves"]) == (0, 2)

    missed = run("explain", "wear.toml", "--max-cases", "1")
    assert missed.returncode == 3 and "NOT WITHIN THE LOSS" in missed.stdout


# One state


def test_the_reasons_in_the_t_maze(run):
    result = json.loads(run("explain", "tmaze", "--state", "1", "--format", "json").stdout)
    assert result["q"] == {"left": 1, "right": 0.5} and result["gap"] == 0.5
    assert result["actions"][1]["successors"] == [{"state": "2", "probability": 1, "value": 1}]
    assert "no value for column" in run("explain", "maze", "--state", "row=1").stderr


@pytest.mark.parametrize(
    ("name", "time"),
    [("jacks-car-rental", None), ("forecast", 5), ("forecast", 11), ("maze", None)],
)
def test_q_is_the_payoff_and_the_value_of_where_it_leads(name, time):
    mdp = mdpkit.load(name, parameters={"lot": 3} if "jack" in name else {})
    reasons = mdpkit.explain(mdp, state=mdp.states[2], time=time)
    assert reasons.alternatives[0].action == mdpkit.solve(mdp).action(mdp.states[2], time or 0)
    for each in reasons.alternatives:
        ahead = sum(after.probability * after.value for after in each.successors)
        assert each.q == pytest.approx(each.payoff + mdp.discount * ahead)
        assert each.gap == pytest.approx(abs(each.q - reasons.value), abs=1e-7)


def test_pairs_are_found_among_actions_with_gaps():
    rng = random.Random(0)
    by_state = [sorted(rng.sample(range(12), rng.randrange(9))) for _ in range(200)]
    pairs = [(state, action) for state, actions in enumerate(by_state) for action in actions]
    asked = [(state, action) for state in range(200) for action in range(-1, 14)]
    offsets = np.cumsum([0, *map(len, by_state)])
    rows = find_pairs(offsets, np.array(pairs)[:, 1], *np.array(asked).T)
    known = {pair: row for row, pair in enumerate(pairs)}
    assert rows.tolist() == [known.get(pair, -1) for pair in asked]
