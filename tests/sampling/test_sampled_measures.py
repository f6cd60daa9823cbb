"""Measures in `simulate`, and what learners say of constraints and logit."""

import io

import numpy as np
import pytest

import mdpkit
from mdpkit.report.sampling import simulation_summary, step_rows, write_simulation
from tests.support.models import compiled

SHOP = """
discount = 0.5
initial = { open = true }
[variables]
open = [true]
[actions.sell]
draw = { d = "binomial(4, 0.5)" }
cost = "3 * d"
measures = { sold = "d" }
[actions.wait]
measures = { step = 1 }
[summary]
price = "value / sold"
"""


def test_measures_are_drawn_with_the_reward():
    run = mdpkit.simulate(compiled(SHOP), "uniform", seed=0)
    assert run.returns == pytest.approx(3 * run.measure_totals["sold"])
    assert run.summary == pytest.approx({"price": 3})
    data = simulation_summary(run)
    assert data["exact_measures"] == pytest.approx({"sold": 2, "step": 1})
    low, high = data["measure_intervals"]["sold"]
    assert abs(data["measures"]["sold"] - 2) < high - low < 0.3
    rows = [row for batch in step_rows(run) for row in batch.records()]
    assert list(rows[0])[-2:] == ["sold", "measures.step"]
    assert all(row["cost"] == 3 * row["sold"] for row in rows)
    assert all(row["measures.step"] == (row["action"] == "wait") for row in rows)


def test_each_constraint_gets_a_verdict():
    limits = '[constraints]\nbusy = "sold >= 3"\ncalm = "step <= 1"'
    run = mdpkit.simulate(compiled(SHOP + limits), "uniform", seed=0)
    # Each step sells 1 and waits 0.5 on average, and the discounted steps add up to 2.
    busy, calm = simulation_summary(run)["constraints"].values()
    assert (busy["exact_slack"], calm["exact_slack"]) == pytest.approx((-1, 0), abs=1e-8)
    assert (busy["met"], calm["met"]) == (False, True)
    assert busy["slack"] == pytest.approx(run.measures["sold"] - 3)
    out = io.StringIO()
    write_simulation(run, out)
    assert "NOT MET" in out.getvalue().splitlines()[-2]


def test_measures_by_time_have_no_final_value():
    text = SHOP.replace("discount = 0.5", "horizon = 3\nhorizon_value = 9")
    run = mdpkit.simulate(compiled(text.replace("step = 1", 'step = "time"')), lambda _: "wait")
    assert run.measures == {"sold": 0, "step": 3}


def test_measures_are_per_step_under_average():
    mdp = compiled(SHOP.replace("discount = 0.5", "average = true"))
    run = mdpkit.simulate(mdp, lambda _: "wait", episodes=2, max_steps=10)
    assert run.measures == {"sold": 0, "step": 1}


@pytest.mark.parametrize(
    ("text", "word"),
    [(SHOP + '[constraints]\nbusy = "sold >= 1"', "constraints"), ("logit = 1" + SHOP, "logit")],
)
def test_learners_say_what_they_ignore_and_are_scored_without_it(text, word, caplog):
    run = mdpkit.learn(compiled(text), episodes=20, seed=0)
    assert word in caplog.text
    assert word in run.notes[0]
    assert np.array_equal(run.exact.values, [0])
