"""The command under mpiexec."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed_models import QUEUES, SEASONS
from mpi_jobs import MDPKIT, MPIEXEC, SECONDS, finished, on_ranks, run_distributed

import mdpkit

pytest.importorskip("mpi4py")


@pytest.fixture
def queues(tmp_path):
    path = tmp_path / "queues.toml"
    path.write_text(QUEUES)
    return path


def assert_agrees(path, alone):
    found = json.loads(path.read_text())
    values = [state["value"] for state in found["states"]]
    assert found["converged"]
    assert np.abs(values - alone.values).max() <= found["error_bound"] + alone.error_bound
    return found


def test_the_table_is_printed_once_from_standard_input(tmp_path, run):
    arguments = ["evaluate", "-", "--policy", "uniform", "--rows", "11", "--q", "--distributions"]
    done = run_distributed(3, tmp_path, *arguments, input=SEASONS)
    assert (done.returncode, done.stderr) == (0, "")
    alone = run(*arguments, input=SEASONS).stdout

    def without_bounds(table):
        return [line.split()[:2] if "e-1" in line else line for line in table.splitlines()]

    assert without_bounds(done.stdout) == without_bounds(alone)
    assert "... and 2 more." in done.stdout


def test_a_mistake_on_one_rank_is_printed_once_and_all_exit_with_2(tmp_path, queues, run):
    queues.write_text(QUEUES.replace("min(x + 1, room)", "x + 1"))
    (tmp_path / "result.json").write_text("old")
    arguments = ["solve", "queues.toml", "-o", "result.json"]
    noting_status = ["sh", "-c", '"$@"; echo $? > "status $PMI_RANK"', "sh"]
    done = finished(on_ranks(3, *noting_status, *MDPKIT, *arguments, "--distributed"), tmp_path)
    assert [(tmp_path / f"status {rank}").read_text() for rank in range(3)] == ["2\n"] * 3
    assert done.stderr == run(*arguments).stderr
    assert done.stderr.startswith("queues.toml:15:") and "in state x=11, y=0" in done.stderr
    assert (tmp_path / "result.json").read_text() == "old"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
def test_a_failure_to_write_stops_the_ranks_that_are_sending(tmp_path, queues):
    arguments = ["--set", "room=40", "--discount", "0.5", "--format", "csv", "-o", "/dev/full"]
    done = run_distributed(2, tmp_path, "solve", queues, *arguments)
    assert done.returncode == 2
    assert done.stderr == "cannot write /dev/full: No space left on device\n"


def test_copies_that_are_not_distributed_are_refused(tmp_path, queues):
    done = finished(on_ranks(2, *MDPKIT, "solve", queues, "-o", "result.json"), tmp_path)
    assert done.returncode == 2
    assert done.stderr.count("2 copies of this command were started") == 1
    assert list(tmp_path.iterdir()) == [queues]


def test_independent_copies_can_be_allowed(tmp_path, run):
    launched = os.environ | {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "4"}
    assert run("solve", "forest", env=launched | {"MDPKIT_INDEPENDENT": "0"}).returncode == 2
    assert run("--version", env=launched).stdout.startswith("mdpkit ")
    assert "26.244" in run("solve", "forest", env=launched | {"MDPKIT_INDEPENDENT": "1"}).stdout


def test_the_launcher_of_another_library_is_noticed(tmp_path):
    launched = os.environ | {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}
    done = finished([*MDPKIT, "solve", "forest", "--distributed"], tmp_path, env=launched)
    assert done.returncode == 2 and "MPI does not see them as one job" in done.stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--long-run"], "--long-run"),
        (["--plot", "bounds.png"], "--plot"),
        (["-o", "all.txt"], "aligning a table of all the states"),
    ],
)
def test_options_that_need_the_whole_model_are_refused(run, options, named):
    done = run("solve", "forest", "--distributed", *options)
    assert done.returncode == 2 and f"{named} cannot be distributed" in done.stderr


@pytest.mark.parametrize("criterion", [{"discount": 0.999}, {"horizon": 1_500}], ids=str)
def test_a_job_resumes_on_other_ranks_after_one_is_killed(tmp_path, queues, criterion):
    [(key, value)] = criterion.items()
    checkpoint = tmp_path / "saved.npz"
    arguments = ["solve", queues, "--set", "room=4", f"--{key}", value, "--checkpoint", checkpoint]
    arguments += ["-o", "result.json"]
    # So many iterations, each of which is slowed down, cannot be over before the first checkpoint.
    slowly = (
        "import os, pathlib, time, mdpkit.cli, mdpkit.solvers.monitor as watched;"
        "pathlib.Path('pid ' + os.environ['PMI_RANK']).write_text(str(os.getpid()));"
        "watched.Monitor.why_stop = lambda _: time.sleep(0.2);"
        "mdpkit.cli.main()"
    )
    command = on_ranks(2, sys.executable, "-c", slowly, *arguments, "--distributed")
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, cwd=tmp_path, **streams) as job:
        deadline = time.monotonic() + SECONDS
        while not checkpoint.exists() and job.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        os.kill(int((tmp_path / "pid 1").read_text()), signal.SIGKILL)
        assert job.wait(SECONDS) != 0
    assert not (tmp_path / "result.json").exists()

    done = run_distributed(1 if key == "horizon" else 3, tmp_path, *arguments)
    assert (done.returncode, done.stderr) == (0, f"Resuming from {checkpoint}.\n")
    alone = mdpkit.solve(mdpkit.load(queues, parameters={"room": 4}, **criterion))
    found = assert_agrees(tmp_path / "result.json", alone)
    if key == "horizon":
        assert found["iterations"] < value
        last = [alone.action({"x": 4, "y": 2}, time) for time in range(value)]
        assert found["states"][22]["schedule"] == last


def cable_of(namespace):
    shown = finished(["ip", "-n", namespace, "-json", "-stats", "link", "show", "cable"], None)
    return json.loads(shown.stdout)[0]


@pytest.fixture
def two_hosts():
    """The names of two network namespaces, at 10.77.0.1 and 10.77.0.2 on a cable of their own."""
    names = [f"mdpkit-{os.getpid()}-{side}" for side in (1, 2)]

    def ip(words):
        return subprocess.run(["ip", *words.split()], capture_output=True).returncode == 0

    if not (shutil.which("ip") and ip(f"netns add {names[0]}")):
        pytest.skip("this machine does not allow network namespaces")
    try:
        assert ip(f"netns add {names[1]}")
        assert ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for side, name in enumerate(names, 1):
            assert ip(f"-n {name} address add 10.77.0.{side}/24 dev cable")
            assert ip(f"-n {name} link set cable up") and ip(f"-n {name} link set lo up")
        # Until the kernel has noticed that the cable is up, MPI passes it over.
        deadline = time.monotonic() + SECONDS
        while any(cable_of(name)["operstate"] != "UP" for name in names):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield names
    finally:
        for name in names:
            ip(f"netns delete {name}")


def test_a_job_crosses_a_network(tmp_path, queues, two_hosts):
    here, there = two_hosts
    remote_shell = tmp_path / "remote-shell"
    remote_shell.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {there} sh -c "$*"\n')
    remote_shell.chmod(0o755)
    launch = [MPIEXEC, "-launcher", "rsh", "-launcher-exec", remote_shell, "-iface", "cable"]
    launch += ["-hosts", "10.77.0.1,10.77.0.2", "-n", "2"]
    solve = [*MDPKIT, "solve", queues, "--set", "room=40", "--distributed", "-o", "result.json"]
    # The library would otherwise notice that the two share their memory.
    by_tcp = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "cable"}
    environment = os.environ | by_tcp
    done = finished(["ip", "netns", "exec", here, *launch, *solve], tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    result = tmp_path / "result.json"
    assert_agrees(result, mdpkit.solve(mdpkit.load(queues, parameters={"room": 40})))

    # The second rank's half of the result can have come only by the cable.
    assert cable_of(there)["stats64"]["tx"]["bytes"] > result.stat().st_size / 2
