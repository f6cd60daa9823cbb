"""Timing contenders side by side, and printing the results as Markdown tables."""

import compileall
import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
MODELS = ROOT / "benchmarks" / "models"
MDPKIT = [sys.executable, "-m", "mdpkit"]
"""The start of a command line that runs mdpkit."""
SMALL_SOLVE = [*MDPKIT, "solve", ROOT / "specs" / "tmaze.toml"]
"""A command whose work is next to nothing beside starting the process."""

ACCURACY = 1e-8
"""The error that a peer may have, as a share of the largest value. mdpkit's default is as tight."""


def spec_path(name: str) -> Path:
    """The file of one of our benchmark models."""
    return MODELS / f"{name}.toml"


def compile_source() -> None:
    """Byte-compile mdpkit as an install does, in case Python is told not to do so on import."""
    compileall.compile_dir(ROOT / "mdpkit", quiet=1)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Call `work` once, and return the seconds that it took and its result."""
    gc.collect()
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def seconds_for(work: Callable[[], Any]) -> float:
    """Call `work` once, and return the seconds that it took."""
    seconds, _ = timed(work)
    return seconds


def race(*contenders: Callable[[], Any], repeats: int = 5) -> list[float]:
    """Each contender's best time in seconds, after a round to warm up.

    They take turns, so that a change in the machine's load affects them all alike.
    """
    for contender in contenders:
        timed(contender)
    rounds = [[seconds_for(contender) for contender in contenders] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def process(command: Sequence[Any], most_seconds: float | None = None, **environment: str) -> str:
    """Run a command at the top of the checkout with these further variables; return its output."""
    arguments = list(map(str, command))
    return subprocess.check_output(
        arguments, text=True, cwd=ROOT, env=os.environ | environment, timeout=most_seconds
    )


def peak_megabytes() -> float:
    """The most memory that this process has held, on Linux.

    `ru_maxrss` would not do, because it starts from the peak of the parent process.
    """
    _, _, after_label = Path("/proc/self/status").read_text().partition("VmHWM:")
    kibibytes = int(after_label.split()[0])
    return kibibytes * 1024 / 1e6


def peak_of(command: Sequence[Any]) -> float:
    """Run a command, and return the most megabytes that it held, on Linux.

    It is started from a small process of its own, from whose peak `ru_maxrss` then starts.
    """
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    kibibytes = int(process([sys.executable, "-c", script, *command]))
    return kibibytes * 1024 / 1e6


def ratio_title(quotient: str) -> str:
    """The title of a ratio, which says what is divided by what. Above 1 must be to our credit."""
    return f"{quotient} (above 1 is better)"


def header(*titles: str) -> None:
    """Print the top of a table."""
    row(*titles)
    row(*("---" for _ in titles))


def row(*cells: Any) -> None:
    """Print a line of a table."""
    print(f"| {' | '.join(map(_as_text, cells))} |", flush=True)


def _as_text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if cell >= 1000 else f"{cell:.3g}"
