"""One model on two ranks, beside one rank and a plain process, each with a single thread."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import (
    MDPKIT,
    ROOT,
    compile_source,
    header,
    peak_of,
    process,
    race,
    ratio_title,
    row,
    spec_path,
)

_MPIEXEC = Path(sys.executable).with_name("mpiexec")
_MODELS = {"tandem": {"room": 1999}, "perishable": {}}
_REPEATS = 3


def _on_ranks(n_ranks: int, *command: Any) -> list[Any]:
    return [_MPIEXEC, "-n", n_ranks, *command]


def _noting_peaks(command: list[Any], peaks: list[float]) -> Callable[[], None]:
    """A contender that adds the peak memory of each run to a list. For a job, it is a rank's."""
    return lambda: peaks.append(peak_of(command))


def _two_at_once(command: list[Any]) -> None:
    """Run two copies that share nothing, which shows how much the cores slow each other down."""
    start = partial(subprocess.Popen, list(map(str, command)), cwd=ROOT, stdout=subprocess.DEVNULL)
    for copy in [start(), start()]:
        assert copy.wait() == 0


def _solve_on_ranks(n_ranks: int, name: str) -> dict[str, Any]:
    """The better of two runs of `benchmarks.on_ranks`, by the time of its solve."""
    script = [sys.executable, "-m", "benchmarks.on_ranks", name, json.dumps(_MODELS[name])]
    command = _on_ranks(n_ranks, *script)
    runs = [json.loads(process(command, OPENBLAS_NUM_THREADS="1")) for _ in range(2)]
    return min(runs, key=lambda run: run["solve_seconds"])


def two_ranks() -> None:
    """Print the times, the memory, and the costs for each state from which a cluster is sized."""
    compile_source()
    times, memory, by_state = [], [], []
    for name, parameters in _MODELS.items():
        plain = [*MDPKIT, "solve", spec_path(name), "--threads", 1, "--rows", 0]
        plain += [f"--set={key}={value}" for key, value in parameters.items()]
        one, two = (_on_ranks(n_ranks, *plain, "--distributed") for n_ranks in (1, 2))
        peaks: list[list[float]] = [[], [], []]
        contenders = map(_noting_peaks, (plain, one, two), peaks)
        alone, on_one, on_two, crowded = race(
            *contenders, partial(_two_at_once, plain), repeats=_REPEATS
        )
        single, shared = _solve_on_ranks(1, name), _solve_on_ranks(2, name)
        assert abs(single["value"] - shared["value"]) <= single["error"] + shared["error"]
        solving = single["solve_seconds"] / shared["solve_seconds"]
        times.append((name, alone, on_one, on_two, on_one / on_two, solving, 2 * alone / crowded))

        whole, largest = median(peaks[0][1:]), median(peaks[2][1:])  # The first run warms up.
        memory.append((name, f"{shared['n_states']:,}", whole, largest, whole / largest))

        n_own = shared["n_states"] / 2
        seconds = shared["load_seconds"] + shared["solve_seconds"]
        grown = 1e6 * (shared["peak_megabytes"] - shared["idle_megabytes"])
        traffic = shared["n_ghosts"], shared["n_exchanges"], shared["bytes_sent"] / n_own
        costs = shared["idle_megabytes"], grown / n_own, 1e6 * seconds / n_own
        search = 1e6 * single["search_seconds"] / shared["n_states"]
        guess = 1e6 * shared["guess_seconds"] / n_own
        by_state.append((name, *costs, search, guess, *traffic, shared["n_collectives"]))

    speeds = ratio_title("one rank / two"), "the same for the solve alone", "two copies' throughput"
    _table(times, "plain (s)", "one rank (s)", "two ranks (s)", *speeds)
    _table(memory, "states", "plain (MB)", "larger rank (MB)", ratio_title("plain / rank"))
    costs = "idle rank (MB)", "bytes a state", "µs a state", "of which a search", "and a guess"
    _table(by_state, *costs, "ghosts", "exchanges", "bytes sent a state", "collective calls")


def _table(rows: list[tuple[Any, ...]], *titles: str) -> None:
    header("model", *titles)
    for cells in rows:
        row(*cells)
    print()
