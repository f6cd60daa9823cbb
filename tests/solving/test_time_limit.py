"""The time limit covers loading."""

import os

import pytest

import mdpkit
from mdpkit.base import clock

CORRIDOR = {
    "discount": 1,
    "initial": {"x": 0},
    "terminal": "x == n",
    "parameters": {"n": 50},
    "variables": {"x": {"min": 0, "max": "n"}},
    "actions": {"walk": {"next": {"x": "x + 1"}, "cost": 1}},
}
COUNTER = "dtmc module m x:[0..50]; [] x<50 -> (x'=x+1); endmodule"


@pytest.mark.parametrize("is_prism", [False, True])
def test_loading_says_how_it_is_going_and_stops_when_the_time_is_up(tmp_path, is_prism):
    def use_up_the_time(doing):
        if "states found" in doing:
            timer.started -= 2000

    timer = clock.Clock(1000, use_up_the_time)
    (tmp_path / "m.prism").write_text(COUNTER)
    with timer.running(), pytest.raises(clock.OutOfTime, match="1000 s was reached while loading"):
        mdpkit.load(tmp_path / "m.prism") if is_prism else mdpkit.from_spec(CORRIDOR)


def test_a_solve_that_has_only_the_rest_of_the_time_names_the_whole():
    mdp = mdpkit.load("gridworld")
    timer = clock.Clock(7)
    timer.started -= 8
    with timer.running(), pytest.raises(mdpkit.ConvergenceError, match="time limit of 7 s"):
        mdpkit.solve(mdp, "value-iteration", time_limit=clock.seconds_left())


def test_a_sweep_gives_up_the_points_that_do_not_load_in_time(monkeypatch):
    monkeypatch.setattr(clock, "_LEAST_LOADING_SECONDS", -1)
    table = mdpkit.sweep(CORRIDOR, {"n": list(range(1, 21))}, time_limit=0, workers=1)
    assert set(table["error"]) == {"the time limit of 0 s was reached while loading"}
    assert table.unconverged == 20


def test_a_command_stops_though_its_input_never_ends(run):
    reading, writing = os.pipe()
    done = run("solve", "-", "--time-limit", 0, stdin=reading)
    os.close(reading)
    os.close(writing)
    assert (done.returncode, done.stdout) == (3, "")
    assert "while loading, so there is no result" in done.stderr
