"""Public POMDPs: our bounds against known ones, and the time to reach SARSOP's gap.

The folder has files in Cassandra's format, and an `expected.json` with each one's reference values.
"""

import json
import os
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import mdpkit
from benchmarks.measure import MDPKIT, SMALL_SOLVE, header, process, race, ratio_title, row, timed

_SARSOP_SECONDS = 10
_SECONDS_FOR_VALUES = 1
_ROUNDING_OF_REFERENCES = 1e-12


def _expected(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def _solved(path: Path, criterion: dict[str, Any], **options: Any) -> Any:
    try:
        return mdpkit.solve(mdpkit.load(path, **criterion), **options)
    except mdpkit.ConvergenceError as missed:
        return missed.result


def values(folder: Path) -> None:
    """Check that the bounds overlap each known interval, and meet each exact value by horizon."""
    header("model", "lower", "upper", "known", "values by horizon", "right")
    wrong = []
    for name, known in _expected(folder).items():
        path, checks, bounds = folder / f"{name}.pomdp", [], ["", "", ""]
        if "tightest" in known:
            own = _solved(path, {}, tolerance=1e-7, time_limit=_SECONDS_FOR_VALUES)
            intervals = [known[key] for key in ("tightest", "sarsop") if key in known]
            checks += [own.lower <= high and low <= own.upper for low, high in intervals]
            bounds = [f"{own.lower:.8g}", f"{own.upper:.8g}", str(known["tightest"])]
        exact = [
            ({"discount": float(discount.partition("=")[2]), "horizon": int(horizon)}, value)
            for discount, by_horizon in known.get("by_horizon", {}).items()
            for horizon, value in by_horizon.items()
        ]
        for criterion, value in exact:
            own = _solved(path, criterion, tolerance=1e-8)
            slack = _ROUNDING_OF_REFERENCES * max(1, abs(value))
            checks.append(own.converged and own.lower - slack <= value <= own.upper + slack)
        row(name, *bounds, len(exact), "yes" if all(checks) else "NO")
        wrong += [] if all(checks) else [name]
    if wrong:
        raise SystemExit(f"These POMDPs missed their references: {', '.join(wrong)}")


def against_sarsop(folder: Path) -> None:
    """Time the whole solve, with its proofs and its controller, to the gap that SARSOP reaches."""
    header("model", "states", "SARSOP's gap", "our gap", "ours, s", ratio_title("SARSOP / ours"))
    ratios = []
    for name, known in _expected(folder).items():
        if (gap := known.get("sarsop_gap_after_10_s")) is None:
            continue
        # A tolerance is relative to the size of the bounds, so find the one that asks for this gap.
        tolerance = gap / max(1, known["tightest"][1])
        while _solved(folder / f"{name}.pomdp", {}, tolerance=tolerance).error_bound > gap:
            tolerance *= 0.9
        pomdps = [mdpkit.load(folder / f"{name}.pomdp") for _ in range(4)]
        runs = [timed(partial(mdpkit.solve, each, tolerance=tolerance)) for each in pomdps]
        seconds, own = min(seconds for seconds, _ in runs[1:]), runs[0][1]
        assert own.error_bound <= gap
        ratios.append(_SARSOP_SECONDS / seconds)
        row(name, own.pomdp.n_states, f"{gap:g}", f"{own.error_bound:.3g}", seconds, ratios[-1])
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.0f}.")


def first_runs() -> None:
    """Time whole processes that find no compiled kernel on disk, and then one that does."""

    def cold(*arguments: Any) -> None:
        with tempfile.TemporaryDirectory() as cache:
            process([*MDPKIT, "solve", *arguments], NUMBA_CACHE_DIR=cache)

    small, tiger = race(partial(process, SMALL_SOLVE), partial(cold, "tiger"))
    with tempfile.TemporaryDirectory() as cache:
        command = [*MDPKIT, "solve", "rock-sample"]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        run = partial(subprocess.run, command, env=environment, capture_output=True, check=True)
        first, later = timed(run)[0], timed(run)[0]
    header(
        "T-maze, s", "tiger, s", ratio_title("T-maze / tiger"), "RockSample, first, s", "later, s"
    )
    row(small, tiger, small / tiger, first, later)
