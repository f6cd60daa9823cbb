"""Starting real MPI jobs on this machine."""

import os
import subprocess
import sys
from pathlib import Path

MPIEXEC = Path(sys.executable).with_name("mpiexec")
MDPKIT = [sys.executable, "-m", "mdpkit"]
SUPPORT = Path(__file__).parent
SECONDS = 120
"""A job that takes longer than this has hung."""


def on_ranks(n_ranks, *command):
    return [str(word) for word in (MPIEXEC, "-n", n_ranks, *command)]


def finished(command, folder, **options):
    """Run a command to its end. mpiexec is given no input of ours, unless there is some."""
    options = {"input": ""} | options
    done = subprocess.run(
        command, cwd=folder, capture_output=True, encoding="utf-8", timeout=SECONDS, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_distributed(n_ranks, folder, *arguments, **options):
    return finished(on_ranks(n_ranks, *MDPKIT, *arguments, "--distributed"), folder, **options)


def run_script(n_ranks, folder, name):
    """Run a script of `tests/support` on each rank. If it fails on one, the job is aborted."""
    environment = os.environ | {"PYTHONWARNINGS": "error"}
    command = on_ranks(n_ranks, sys.executable, "-m", "mpi4py", SUPPORT / name)
    done = finished(command, folder, env=environment)
    assert done.returncode == 0, done.stderr
    return done
