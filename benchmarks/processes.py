"""Whole processes: time from a file to its answer, memory, and growth."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mdpkit
from benchmarks.measure import (
    ACCURACY,
    MDPKIT,
    SMALL_SOLVE,
    header,
    peak_of,
    process,
    race,
    ratio_title,
    row,
    spec_path,
    timed,
)
from benchmarks.prism_suite import Instance
from benchmarks.solving import BEST_K

ONLY_IMPORTS = [sys.executable, "-c", "import numpy, scipy.sparse, pydantic, typer, rich"]
"""A process that only imports mdpkit's libraries, which no command of ours can beat."""

MEASURED = """
import itertools, json, sys, mdpkit
from benchmarks.measure import peak_megabytes, race, timed
from mdpkit.solvers.operators.of_models import solving as operator_for
from mdpkit.solvers.operators.sparse import as_matrix
from mdpkit.solvers.methods.gauss_seidel_rounds import GaussSeidelRounds
from mdpkit.solvers.methods.sweep_order import sweep_order

# Two small models finish the imports, which are not to be timed.
mdpkit.load("tmaze")
mdpkit.load("forest")
compiling, mdp = timed(lambda: mdpkit.load(sys.argv[1], **json.loads(sys.argv[2])))
solving = timed(lambda: mdpkit.solve(mdp))[0]
peak = peak_megabytes()
matrix = mdp.transitions
with operator_for(mdp) as operator:
    operator = as_matrix(operator)
    backup = race(lambda: operator.backup(operator.terminal_values))[0]
    method = GaussSeidelRounds(operator, sweep_order(operator), over_relaxation=0.5)
    method.sweeper.guess()
    going = method.rounds()
    next(going)
    spent, sweeps = timed(lambda: sum(1 + each.next_sweeps for each in itertools.islice(going, 6)))
print(json.dumps({
    "compile_seconds": compiling,
    "solve_seconds": solving,
    "backup_seconds": backup,
    "gauss_seidel_seconds": spent / sweeps,
    "matrix_megabytes": (matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes) / 1e6,
    "peak_megabytes": peak,
}))
"""
"""A script that loads and solves one model, and prints the fields of a `Measurement`."""


class Measurement(NamedTuple):
    """What one model costs in a fresh process. The backup and the sweep are single ones."""

    compile_seconds: float
    solve_seconds: float
    backup_seconds: float
    gauss_seidel_seconds: float
    matrix_megabytes: float
    peak_megabytes: float


def _measure(name: str, **options: Any) -> Measurement:
    """Measure one of our models, loaded with these keywords."""
    output = process([sys.executable, "-c", MEASURED, spec_path(name), json.dumps(options)])
    return Measurement(**json.loads(output))


def file_to_answer() -> None:
    """Time `mdpkit solve`: against a script for large models, and against imports for a small."""
    header("model", "mdpkit, s", "the other, s", ratio_title("the other / mdpkit"), "the other is")
    for name in ("grid", "tandem", "inventory"):
        solution = mdpkit.solve(mdpkit.load(spec_path(name)))
        error = ACCURACY * np.abs(solution.values).max()
        script = [sys.executable, "-m", "benchmarks.by_hand", name, BEST_K[name], error]
        their_value = solution.mdp.sign * float(process(script))
        assert abs(their_value - solution.values[0]) <= 2 * error
        command = [*MDPKIT, "solve", spec_path(name)]
        ours, theirs = race(partial(process, command), partial(process, script), repeats=3)
        row(name, ours, theirs, theirs / ours, "numpy by hand, then QuantEcon")
    _start_up()


def _start_up() -> None:
    """Print the rows for a model so small that starting the process is all the work."""

    def without_cached_kernels() -> None:
        with tempfile.TemporaryDirectory() as empty_cache:
            process(SMALL_SOLVE, NUMBA_CACHE_DIR=empty_cache)

    other = "importing the libraries"
    ours, theirs = race(without_cached_kernels, partial(process, ONLY_IMPORTS), repeats=15)
    row("tmaze, with no cached kernels", ours, theirs, theirs / ours, other)

    with tempfile.TemporaryDirectory() as folder:
        with_bytecode = partial(process, PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=folder)
        ours, theirs = race(
            partial(with_bytecode, SMALL_SOLVE), partial(with_bytecode, ONLY_IMPORTS), repeats=15
        )
    row("tmaze, with bytecode, as pip installs it", ours, theirs, theirs / ours, other)


def busy_core() -> None:
    """Check that our threads cost nothing while another process keeps a core busy."""
    header("model", "default, s", "one thread, s", ratio_title("one thread / default"))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for name in ("grid", "tandem", "inventory"):
                solve = partial(mdpkit.solve, mdpkit.load(spec_path(name)))
                default, one_thread = race(solve, partial(solve, threads=1))
                row(name, default, one_thread, one_thread / default)
        finally:
            busy.kill()


def memory() -> None:
    """Measure the peak memory, against an allowance of three times the matrix and 400 MB."""

    def report(title: str, cost: Measurement) -> None:
        allowed = 3 * cost.matrix_megabytes + 400
        sizes = (cost.matrix_megabytes, cost.peak_megabytes, allowed)
        row(title, *sizes, cost.compile_seconds, cost.solve_seconds)

    header("model", "matrix, MB", "peak, MB", "allowed, MB", "compile, s", "solve, s")
    for name in ("grid", "tandem", "inventory", "pipeline", "chain"):
        report(name, _measure(name))
    for n in (1000, 3200):
        report(f"grid, n = {n}", _measure("grid", parameters={"n": n}))
    for n in (1000, 3200):
        report(f"grid, n = {n}, discount 1", _measure("grid", parameters={"n": n}, discount=1))


def peak_memory(instances: list[Instance]) -> None:
    """Measure the peak memory of `mdpkit solve` on a long chain and on a large PRISM model."""
    runs = {"chain, n = 10,000,000": [spec_path("chain"), "--set=n=10000000"]}
    for instance in instances:
        if instance.path.stem == "consensus.6":
            for formula in instance.values:
                runs[f"{instance.name}, `{formula}`"] = instance.arguments(formula)
    header("model", "peak, MB", "whole process, s")
    for title, arguments in runs.items():
        command = [*MDPKIT, "solve", *arguments]
        process(command)  # This fills numba's cache, since compiling takes memory too.
        seconds, megabytes = timed(partial(peak_of, command))
        row(title, megabytes, seconds)


def growth() -> None:
    """See how the costs grow when a model gets ten times the states.

    Each figure is the cost per state of the small model over that of the large one. So 1 is linear
    growth, and more than 1 is better than linear.
    """
    costs = {
        "compile time": "compile_seconds",
        "time per backup": "backup_seconds",
        "time per Gauss-Seidel sweep": "gauss_seidel_seconds",
        "peak memory": "peak_megabytes",
    }
    print("Each figure is the cost per state of the small model over that of the large one.\n")
    header("model", *(ratio_title(f"{title}, small / large") for title in costs))
    for name, small_n, large_n, dimensions in (("grid", 500, 1581, 2), ("chain", 10**6, 10**7, 1)):
        small = _best_of_three(name, small_n)
        large = _best_of_three(name, large_n)
        times_the_states = (large_n / small_n) ** dimensions
        ratios = [
            times_the_states * getattr(small, field) / getattr(large, field)
            for field in costs.values()
        ]
        row(f"{name}, n = {small_n:,} to {large_n:,}", *ratios)


def _best_of_three(name: str, n: int) -> Measurement:
    """The least of each cost in three runs."""
    runs = [_measure(name, parameters={"n": n}) for _ in range(3)]
    return Measurement(*np.min(runs, axis=0).tolist())
