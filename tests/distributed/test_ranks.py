"""Real MPI jobs through Python, beside a single process."""

import json
import tomllib
from functools import cache

import numpy as np
import pytest
from distributed_models import CASES, FORMATS, QUEUES, TRIANGLE
from mpi_jobs import run_script

import mdpkit

pytest.importorskip("mpi4py")

_NOT_COMPARED = {"method", "iterations", "error_bound", "measure_error_bounds"}


@cache
def serial(name):
    return CASES[name].solved()


def assert_alike(found, wanted, where):
    """The same structure and text, with numbers that differ by no more than the tolerance."""
    if isinstance(wanted, dict):
        assert list(found) == list(wanted), where
        for key in wanted.keys() - _NOT_COMPARED:
            assert_alike(found[key], wanted[key], f"{where}.{key}")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), where
        for position, pair in enumerate(zip(found, wanted, strict=True)):
            assert_alike(*pair, f"{where}[{position}]")
    elif isinstance(wanted, float):
        assert abs(found - wanted) <= 2e-8 * max(1, abs(wanted)), where
    else:
        assert found == wanted, where


def rows_of(path):
    import pandas

    if path.suffix == ".parquet":
        frame = pandas.read_parquet(path)
    else:
        frame = pandas.read_csv(path, sep="\t" if path.suffix == ".tsv" else ",")
    return json.loads(frame.to_json(orient="records", double_precision=15))


@pytest.mark.parametrize("n_ranks", [1, 2, 3])
def test_ranks_agree_with_one_process(n_ranks, tmp_path):
    run_script(n_ranks, tmp_path, "solve_on_ranks.py")
    by_rank = [json.loads((tmp_path / f"rank {rank}.json").read_text()) for rank in range(n_ranks)]
    results = {name: json.loads((tmp_path / f"{name}.json").read_text()) for name in CASES}

    for name, found in results.items():
        alone = serial(name)
        alone.save(tmp_path / "alone.json")
        assert_alike(found, json.loads((tmp_path / "alone.json").read_text()), name)
        values = [state["value"] for state in found["states"]]
        assert np.abs(values - alone.values).max() <= found["error_bound"] + alone.error_bound
        for measure, mean in alone.measures.items():
            allowed = found["measure_error_bounds"][measure] + alone.measure_error_bounds[measure]
            assert abs(found["measures"][measure] - mean) <= allowed

        sizes = [facts[name]["n_own"] for facts in by_rank]
        assert sum(sizes) == alone.mdp.n_states and max(sizes) - min(sizes) <= 1
        last = found["states"][-1]
        for facts in by_rank:
            assert facts[name]["last"] == [last["state"], last["value"], last["action"]]

    for name, suffixes in FORMATS.items():
        assert len(by_rank[-1][name]["files"]) > len(suffixes)
        for value, error in by_rank[-1][name]["files"]:
            assert value == pytest.approx(serial(name).initial_value, rel=2e-8, abs=error), name
        for suffix in suffixes:
            found, wanted = tmp_path / f"{name}.{suffix}", tmp_path / f"alone.{suffix}"
            serial(name).save(wanted)
            if suffix == "npz":
                with np.load(found) as ours, np.load(wanted) as theirs:
                    np.testing.assert_equal(dict(ours), dict(theirs))
            else:
                assert_alike(rows_of(found), rows_of(wanted), found.name)

    two = results["two states"]
    assert abs(two["initial_value"] - 3.25 / 0.55) <= two["error_bound"]
    ring = results["ring"]
    assert abs(ring["initial_value"] - 1 / (1 - 0.99999**1000)) <= ring["error_bound"] + 1e-11
    # The mean of 1.5 ** k, for k from geometric(0.5), is 3.
    assert results["heavy tail"]["initial_value"] == pytest.approx(1.5 + 3, rel=1e-8)
    assert results["queues by compiled sweeps"]["method"] == "gauss-seidel"
    assert "narrow band" in by_rank[0]["corridor"]["decisions"]
    assert results["grid"]["iterations"] <= 2 * serial("grid").iterations
    assert all(facts["perishable in blocks"]["n_steps"] > 1 for facts in by_rank)
    # A rank reads the 12 states with one more in the first queue. Of those with one fewer, it reads
    # the 11 in which the second queue has the customer who left.
    n_ghosts = {1: [0], 2: [12, 11], 3: [12, 23, 11]}[n_ranks]
    assert [facts["queues"]["n_ghosts"] for facts in by_rank] == n_ghosts


_ERRORS = {
    "two mistakes": "SpecError: actions.wait.reward: ",
    "too large": "past the limit of 50\n  States and transitions are counted for one rank's share",
    "missing file": "missing.toml",
    "other parameters": "the ranks give different parameters",
    "other discounts": "the ranks give different parameters",
    "not a communicator": "comm must be a communicator of mpi4py, not int",
    "bad policy": "which is not available\n  in state x=11, y=0",
    "own states and a wrong one": "there is no state with x=99",
    "policy with more states": "queues.npz: there is no state with y=6",
    # Of the 12 * 12 states, the file has 6 * 6.
    "policy with fewer states": (
        "fewer.npz: the policy has no action for state x=0, y=6 and 107 more"
    ),
    "malformed state": "is not a state\n  A state is a dict like {'x': 0}.",
    "state given twice": "twice.csv: the state x=11, y=11 is given twice",
    "damaged policy": "damaged.npz: this is not an .npz file of a policy, or it is damaged",
    "missing policy": "cannot read missing.npz",
    "no such state": "there is no state with x=12",
    "callback": "in the callback",
    "unwritable": "cannot write no/such/folder.csv",
    "out of step": "out of step",
    "few iterations": "ConvergenceError: the tolerance 1e-08 was not reached: the limit of 1",
    "no time on one rank": "the time limit of",
    "average": "the average criterion cannot be distributed",
    "total": "the total criterion, at discount 1, cannot be distributed",
    "listed": "the listed form cannot be distributed",
    "continuous": "a model in continuous time cannot be distributed",
    "observations": "a model with observations cannot be distributed",
    "logit": "logit choice cannot be distributed",
    "constraints": "a model with constraints cannot be distributed",
    "gym": "a Gymnasium environment cannot be distributed",
    "linear program": "the method linear-program cannot be distributed",
    "direct": "the method direct cannot be distributed",
    "history": "a history cannot be distributed",
    "simulate": "simulate cannot be distributed",
    "learn": "learn cannot be distributed",
    "explain": "explain cannot be distributed",
    "compare": "compare cannot be distributed",
}


def refusal(text):
    with pytest.raises(mdpkit.SpecError) as caught:
        mdpkit.from_spec(tomllib.loads(text))
    return f"SpecError: {caught.value}"


def test_a_failure_on_any_rank_is_raised_on_all(tmp_path):
    run_script(2, tmp_path, "fail_on_ranks.py")
    value = mdpkit.solve(mdpkit.from_spec(tomllib.loads(QUEUES), discount=0.9)).initial_value
    for rank in range(2):
        errors = json.loads((tmp_path / f"rank {rank}.json").read_text())
        wrong = {name: errors.get(name) for name in _ERRORS}
        assert {name: got for name, got in wrong.items() if _ERRORS[name] not in str(got)} == {}
        assert errors["outside where"] == refusal(
            TRIANGLE.replace('a = "a - units"', 'b = "units"')
        )
        assert errors["no action"] == refusal(TRIANGLE + 'when = "b > 0"')
        assert "in state a=0, b=0" in errors["two mistakes"]
        assert "in state a=5, b=0, action sell(1)" in errors["two mistakes"]
        assert errors["policy with fewer states"].count("has no action") == 1
        assert errors["stored by columns"] == pytest.approx(value, rel=2e-8)
        assert errors["in another model"] == pytest.approx(errors["in its own model"], rel=2e-8)
        assert errors["within a share's limits"] == pytest.approx(value, rel=2e-8)
        assert errors["afterwards"] == pytest.approx(value, rel=2e-8)
