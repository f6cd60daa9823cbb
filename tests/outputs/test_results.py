"""What a result says besides its values: choices, overrides, arrays and real numbers."""

import csv
import io
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from models import write_csv

import mdpkit
from mdpkit.base.batches import Batch, write_batches
from mdpkit.base.columns import Listed, Numbers
from mdpkit.cli.output import Output
from mdpkit.report.files import state_rows, write_json
from mdpkit.report.parquet import write_parquet
from mdpkit.report.records import Report
from mdpkit.report.tables import write_table
from mdpkit.saved.fitting import read_policy

# The best first order is [1, 0] at a share of 1/3. After that there is nothing to do but wait.
SHOP = {
    "horizon": 2,
    "parameters": {"price": {"high": 2}, "tag": "a"},
    "variables": {
        "stock": {"min": 0, "max": 1, "size": 2},
        "none": {"min": 0, "max": 1, "size": 0},
        "rate": {"min": 0, "max": 1, "points": 4},
    },
    "terminal": "stock[1] == 1",
    "actions": {
        "wait": {"when": "time > 0"},
        "order": {
            "when": "time == 0",
            "choose": {
                "units": {"min": 0, "max": 1, "size": 2},
                "share": {"min": 0, "max": 1, "points": 4},
            },
            "next": {"stock": "units"},
            "reward": "price.high * units[0] - units[1] - abs(share - 0.3) + (tag == 'b')",
        },
    },
}
EMPTY = {"stock": [0, 0], "none": [], "rate": 1 / 3}
BEST = {"units": [1, 0], "share": 1 / 3}


def text_of(write, solution):
    out = io.StringIO()
    write(Report(solution), out)
    return out.getvalue()


def test_choices_are_values():
    solution = pickle.loads(pickle.dumps(mdpkit.solve(mdpkit.from_spec(SHOP))))
    assert solution.choices(EMPTY) == solution.policy.choices(EMPTY) == BEST
    assert solution.choices(EMPTY, time=1) == {}
    assert solution.choices(EMPTY | {"stock": [0, 1]}) is None

    result = json.loads(text_of(write_json, solution))
    assert [record["choices"] for record in result["states"][:5]] == [BEST] * 4 + [None]
    assert result["states"][1]["state"] == EMPTY
    assert result["action_choices"][result["states"][1]["schedule"][0]] == BEST
    row = next(csv.DictReader(io.StringIO(text_of(write_csv, solution))))
    assert list(row)[:4] == ["stock[0]", "stock[1]", "rate", "value"]
    assert (row["choices.units[0]"], float(row["choices.share"])) == ("1", 1 / 3)
    assert solution.to_pandas()["choices.units[1]"][0] == 0


def test_a_random_action_has_no_one_choice():
    uniform = mdpkit.evaluate(mdpkit.from_spec(SHOP), "uniform")
    assert uniform.choices(EMPTY) is None
    assert BEST in [action.choices for action in uniform.action(EMPTY)]
    record = json.loads(text_of(write_json, uniform))["states"][0]
    assert (record["choices"], len(record["action"]), record["schedule"][1]) == (None, 16, "wait")


@pytest.mark.parametrize("write", [write_json, write_csv])
def test_arrays_and_real_numbers_read_back(tmp_path, write):
    solution = mdpkit.solve(mdpkit.from_spec(SHOP))
    path = tmp_path / "result.txt"
    path.write_text(text_of(write, solution), newline="")
    assert read_policy(path, solution.mdp) == solution.policy


def test_csv_is_as_the_csv_module_and_repr_would_write_it():
    rng = np.random.default_rng(0)
    floats = rng.normal(size=400) * 10.0 ** rng.integers(-30, 30, 400)
    floats[:6] = [0.0, -0.0, 1e-4, 9.9e-5, 1e16, 1e15]
    names = ["a,b", 'say "x"', "two\nlines", "tab\there", " é"] * 80
    batch = Batch({"x": Numbers(floats), "a, name": Listed(names)}, 400)
    for delimiter in ",\t":
        ours, theirs = io.StringIO(), io.StringIO()
        write_batches([batch], ours, delimiter)
        rows = zip(floats.tolist(), names, strict=True)
        csv.writer(theirs, delimiter=delimiter).writerows([("x", "a, name"), *rows])
        assert ours.getvalue() == theirs.getvalue()


def write_result(solution, path):
    Output(path=path).checked().write_rows(state_rows(Report(solution)))
    return path


@pytest.mark.parametrize("suffix", [".tsv", ".parquet"])
def test_schedules_and_draws_read_back(tmp_path, suffix):
    mdp = mdpkit.from_spec(SHOP)
    for solution in (mdpkit.solve(mdp), mdpkit.evaluate(mdp, "uniform")):
        policy = read_policy(write_result(solution, tmp_path / f"result{suffix}"), mdp)
        for time in range(mdp.horizon):
            assert policy.weights_at(time) == pytest.approx(solution.policy.weights_at(time))


def test_parquet_keeps_types_and_names(tmp_path):
    rows = [
        {"from": "=a", "action": action, "to": 7, "probability": 1, "reward": 2} for action in "xy"
    ]
    mdp = mdpkit.from_spec({"discount": 0.5, "terminal": [7], "transitions": rows})
    path = write_result(mdpkit.solve(mdp), tmp_path / "result.parquet")
    assert pyarrow.parquet.read_table(path).to_pylist() == [
        {"state": "=a", "value": 2, "action": "x", "ties": ["y"]},
        {"state": "7", "value": 0, "action": None, "ties": []},
    ]
    for table, message in [
        ({"state": ["=a"], "action": ["z"]}, "chooses 'z', which is not available"),
        ({"state": ["=a", "b"], "action": ["x", "x"]}, "there is no state 'b'"),
        ({"state": ["=a", "=a"], "action": ["x", "y"]}, "the state =a is given twice"),
        ({"state": ["=a"]}, "lacks the column action"),
    ]:
        pyarrow.parquet.write_table(pyarrow.table(table), path)
        with pytest.raises(mdpkit.SpecError, match=message):
            read_policy(path, mdp)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(mdpkit.SpecError, match="cannot be read as Parquet"):
        read_policy(path, mdp)


def test_a_parquet_column_has_one_type_in_all_batches():
    columns = [{"late": [None], "mixed": [1]}, {"late": [2], "mixed": ["one"]}]
    out = io.BytesIO()
    write_parquet([Batch({key: Listed(own[key]) for key in own}, 1) for own in columns], out)
    assert pyarrow.parquet.read_table(out).to_pydict() == {"late": [None, 2], "mixed": ["1", "one"]}


def test_a_table_rounds_real_numbers_but_tells_them_apart():
    solution = mdpkit.solve(mdpkit.from_spec(SHOP))
    row = text_of(write_table, solution).splitlines()[6].split()
    assert (row[:3], row[4]) == (["0", "0", "0.333333"], "order(1,0,0.333333)")
    assert solution.choices(EMPTY | {"rate": 0.333333}) == BEST

    close = {"discount": 0, "variables": {"x": [0.1 + 0.2, 1.0000001, 1.0000002]}}
    solution = mdpkit.solve(mdpkit.from_spec(close | {"actions": {"stay": {}}}))
    rows = text_of(write_table, solution).splitlines()[-3:]
    assert [row.split()[0] for row in rows] == ["0.3", "1.0000001", "1.0000002"]


def test_a_long_result_is_whole():
    spec = {
        "discount": 0,
        "variables": {"x": {"min": 0, "max": 39_999}},
        "actions": {"pick": {"choose": {"k": [0, 1, 2]}, "reward": "x * (k >= x % 3)"}},
    }
    states = json.loads(text_of(write_json, mdpkit.solve(mdpkit.from_spec(spec))))["states"]
    assert [(s["state"], s["value"], s["choices"], len(s["ties"])) for s in states] == [
        ({"x": x}, x, {"k": x % 3}, 2 - x % 3) for x in range(40_000)
    ]


@pytest.mark.parametrize(
    "command",
    [
        ["solve"],
        ["check"],
        ["simulate", "--policy", "uniform", "--episodes", 2],
        ["sweep", "--vary", "discount=0.5"],
    ],
)
def test_commands_record_their_overrides(run, tmp_path, command):
    (tmp_path / "shop.json").write_text(json.dumps(SHOP))
    options = ["--set", "price.high=.5", "--set", "tag=007", "--horizon", 1, "--format", "json"]
    result = json.loads(run(command[0], "shop.json", *command[1:], *options).stdout)
    assert (result["parameters"], result["horizon"]) == ({"price.high": 0.5, "tag": "007"}, 1)


def test_a_replaced_table_is_recorded_briefly(tmp_path):
    spec = {
        "discount": 0,
        "data": {"sales": {"mean": [1]}},
        "transitions": [{"from": "a", "to": "a", "reward": "sales.mean[0]"}],
    }

    def recorded(**parameters):
        return mdpkit.solve(mdpkit.from_spec(spec, parameters=parameters)).parameters

    (tmp_path / "other.csv").write_text("mean\n2\n")
    assert recorded() == {}
    assert recorded(sales=tmp_path / "other.csv") == {"sales": str(tmp_path / "other.csv")}
    assert recorded(sales=pd.DataFrame({"mean": range(500)})) == {"sales": "<500 rows of mean>"}
