"""Sampled and listed sweeps, followed policies, and names that change nothing."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import mdpkit

# Selling earns the price at once. Renting for ever earns 2 * rent.day, over 2 discounted days.
SHOP = """
discount = 0.5
initial = { sold = false }
terminal = "sold"
parameters = { price = 1, rent = { day = 1, night = 5 }, shift = "day", least = 0, idle = 1 }
variables = { sold = [false, true] }
let = { unused = "idle" }
actions.sell = { next = { sold = true }, reward = "price" }
actions.let_out = { reward = "rent[shift]", measures = { days = 1 } }
summary = { per_day = "value / days" }
policies = { keep = "let_out", picky = "sell if price >= least else let_out" }
"""


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.toml").write_text(SHOP)
    return tmp_path / "shop.toml"


@pytest.mark.parametrize(
    ("written", "peer"),
    [
        ("beta(300, 15)", stats.beta(300, 15)),
        ("gamma(scale=price, shape=2)", stats.gamma(2)),
        ("lognormal(1, 0.5)", stats.lognorm(0.5, scale=math.e)),
        ("poisson(4)", stats.poisson(4)),
    ],
)
def test_draws_follow_their_distribution(shop, written, peer):
    from mdpkit.readers.load import model_source
    from mdpkit.readers.overrides import Overrides
    from mdpkit.sweeps.draws import drawn_columns
    from mdpkit.sweeps.points import Job

    job = Job(model_source(shop), Overrides(), {})
    drawn = drawn_columns(job, {"price": written}, 20_000, 1, [])["price"]
    quartiles = peer.ppf([0.1, 0.5, 0.9])
    below = [np.mean(np.array(drawn) <= each) for each in quartiles]
    assert below == pytest.approx(peer.cdf(quartiles), abs=0.012)


def test_a_sampled_sweep_is_summarised_and_repeats(shop, tmp_path):
    options = {"sample": {"price": "uniform(0, 4)", "rent.day": "beta(2, 2)"}, "seed": 3}
    table = mdpkit.sweep(shop, samples=40, **options, journal=tmp_path / "journal")
    price, renting = np.array(table["price"]), 2 * np.array(table["rent.day"])
    values = np.maximum(price, renting)
    assert len(set(price)) == 40
    assert table["initial_value"] == pytest.approx(values)
    assert table["days"] == pytest.approx(2 * (renting > price))
    value, days, per_day = table.statistics
    assert (value["mean"], value["standard_error"]) == pytest.approx(
        (values.mean(), stats.sem(values))
    )
    assert (value["low"], value["high"]) == pytest.approx(np.sort(values)[[1, -2]])
    assert (days["samples"], per_day["samples"]) == (40, (renting > price).sum())
    assert table.best[0] == {"first_action": "sell", "share": (price > renting).mean()}

    more = mdpkit.sweep(shop, samples=45, **options, journal=tmp_path / "journal")
    assert (more.resumed, more[:40]) == (40, table.rows)
    with ThreadPoolExecutor(2) as pool:
        assert mdpkit.sweep(shop, executor=pool, samples=40, **options) == table


def test_policies_are_compared_at_each_setting(run, shop):
    arguments = "--sample price=uniform(0,4) --samples 20 --vary least=0,9 --format json"
    done = run("sweep", shop, *arguments.split(), "--policy", "keep", "--policy", "picky")
    result = json.loads(done.stdout)
    dear = np.mean([row["price"] > 2 for row in result["points"]])
    assert [each["share"] for each in result["best"]] == pytest.approx([1 - dear, dear, 0.5, 0.5])
    assert result["points"][0]["summary"] == {"per_day": pytest.approx(1)}


def test_listed_points(shop, tmp_path):
    (tmp_path / "points.csv").write_text("Price;RENT.day;notes\n1,5;1;low\n3;0,5;high\n")
    listed = [{"price": 1.5, "rent.day": 1}, {"price": 3, "rent.day": 0.5}]
    table = mdpkit.sweep(shop, points=tmp_path / "points.csv")
    assert table == mdpkit.sweep(shop, points=listed)
    assert table["initial_value"] == pytest.approx([2, 3])
    assert table["first_change"] == [None, "sold=false: let_out -> sell"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"idle": [1, 2]}}, "nothing in the model uses it"),
        ({"vary": {"least": [1, 2]}}, "add --policy picky"),
        ({"vary": {"rent.night": [1, 2]}}, "the same with each of its values"),
        ({"vary": {"price": [1]}, "policy": "kep"}, "Did you mean 'keep'"),
        ({"points": [{"price": 1}, {"least": 1}]}, "the same names"),
        ({"points": [{"price": 1}], "vary": {"price": [1]}}, "varied twice"),
        ({"sample": {"price": "beta(0, 1)"}, "samples": 2}, "must be above 0"),
        ({"sample": {"price": "beta(1)"}, "samples": 2}, r"Write beta\(a, b\)\."),
        ({"sample": {"price": "2 * beta(1, 1)"}, "samples": 2}, "not one distribution"),
        ({"sample": {"price": "beta(1, 1)"}}, "how many samples"),
    ],
)
def test_refusals(shop, options, message):
    with pytest.raises(mdpkit.SpecError, match=message):
        mdpkit.sweep(shop, **options)


def test_an_entry_that_matters_only_at_some_points_is_swept(shop):
    table = mdpkit.sweep(shop, {"shift": ["day", "night"], "rent.night": [3, 4]})
    assert table["initial_value"] == pytest.approx([2, 2, 6, 8])


# Which states and actions exist depends on the point, as does the length of the demand's tail.
STOCK = {
    "discount": 0.9,
    "initial": {"stock": 0},
    "parameters": {"demand": 1.0, "costs": {"unit": 1.0, "short": 4}, "most": 3, "s": 1, "fee": 1},
    "variables": {"stock": {"min": 0, "max": 5}},
    "actions": {
        "order": {
            "choose": {"units": {"min": 0, "max": "max(most - stock, 0)"}},
            "draw": {"d": "poisson(demand)"},
            "let": {"lost": "max(d - stock - units, 0)"},
            "next": {"stock": "max(stock + units - d, 0)"},
            "cost": "costs.unit * units + costs.short * lost + fee * (units > 0)",
            "measures": {"short": "lost"},
        }
    },
    "policies": {"rule": "order(most - stock if stock < s else 0)"},
}


@pytest.mark.parametrize("demand", ["demand", "demand + time / 4"])
def test_points_compiled_together_are_as_if_loaded_alone(monkeypatch, demand):
    from mdpkit.readers.load import ModelSource

    order = STOCK["actions"]["order"] | {"draw": {"d": f"poisson({demand})"}}
    spec = STOCK | {"actions": {"order": order}} | ({"horizon": 2} if "time" in demand else {})
    points = [
        {"demand": 0.2 * k + 0.1, "costs.unit": 0.3 * k, "most": 2 + k % 4, "s": k % 3}
        for k in range(16)
    ]
    points[2]["demand"] = -1.0
    loads, build = [], ModelSource.build_any
    monkeypatch.setattr(ModelSource, "build_any", lambda *given: loads.append(1) or build(*given))
    options = {"policy": ["rule", "optimal"], "workers": 1}
    together = mdpkit.sweep(spec, points=points, **options)
    assert (len(loads), together.failures) == (5, 2)  # The trial, and the bad point's quarter.
    for k in (2, 4, 9, 15):
        alone = mdpkit.sweep(spec, points=[points[k]], **options)
        for column in ("initial_value", "mean_value", "short", "error"):
            expected = [row.get(column) for row in alone]
            assert together[column][2 * k : 2 * k + 2] == pytest.approx(expected, abs=1e-11)


def test_a_policy_changes_after_time_0(shop):
    # With two days left, renting twice or renting and then selling beats both prices.
    table = mdpkit.sweep(shop, {"price": [0.5, 1.5]}, horizon=2)
    assert (table["policy"], table["policy_changes"]) == ([1, 2], [None, 1])
    assert table[1]["first_change"] == "sold=false at time 1: let_out -> sell"


PLANS = {
    "horizon": 1,
    "parameters": {"price": {"dear": 5, "cheap": 1}, "worth": 0, "least": 0},
    "variables": {"x": [0]},
    "actions": {
        "dear": {"cost": "price.dear", "measures": {"good": 2}},
        "cheap": {"cost": "price.cheap", "measures": {"good": 1}},
    },
    "policies": {"dear": "dear", "cheap": "cheap"},
    "summary": {"benefit": "worth * good - value"},
    "constraints": {"enough": "good >= least"},
}


def shares_of_dear(vary, **keywords):
    sample = {"price.dear": "uniform(4, 6)"}
    table = mdpkit.sweep(
        PLANS, vary, sample=sample, samples=3, policy=["dear", "cheap"], **keywords
    )
    return [each["share"] for each in table.best if each["policy_name"] == "dear"], table


def test_policies_can_be_ranked_by_a_figure_of_the_summary():
    assert shares_of_dear({"worth": [1, 10]})[0] == [0, 0]
    assert shares_of_dear({"worth": [1, 10]}, best="benefit")[0] == [0, 1]


def test_a_policy_that_breaks_a_constraint_is_marked_and_is_never_best():
    shares, table = shares_of_dear({"least": [1, 1.5, 3]})
    assert shares == [0, 1, 0]
    assert table["not_met"][:4] == [None, None, None, "enough"]
    assert table["constraints.enough.slack"][:4] == pytest.approx([1, 0, 0.5, -0.5])
    assert mdpkit.sweep(PLANS, {"least": [0, 1.5]})["constraints.enough.price"] == pytest.approx(
        [0, 4]
    )


def test_a_distribution_cannot_use_another_varied_entry_of_its_table():
    sample = {"price.cheap": "normal(price.cheap, 1)", "price.dear": "normal(price.cheap, 1)"}
    with pytest.raises(mdpkit.SpecError, match=r"price\.dear uses price\.cheap"):
        mdpkit.sweep(PLANS, sample=sample, samples=2)
