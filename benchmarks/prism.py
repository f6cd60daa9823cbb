"""PRISM models: the published values, agreement with Storm, and speed."""

import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import mdpkit
from benchmarks.measure import (
    MDPKIT,
    MODELS,
    SMALL_SOLVE,
    compile_source,
    header,
    process,
    race,
    ratio_title,
    row,
    seconds_for,
    spec_path,
)
from benchmarks.prism_suite import Instance
from mdpkit.readers.bundled import bundled_specs

LARGEST_ERROR = 1e-6
"""How far a value may be from the published one, relative to that."""
LARGE_INSTANCE = 100_000
"""Only instances with more states than this are timed."""
SMALL_INSTANCE = 5_000
"""An instance with fewer states than this should never wait for numba."""

STORM_SCRIPT = """
import json, sys
from benchmarks import storm
path, constants, formula, sound = json.loads(sys.argv[1])
print(storm.answer(path, constants, formula, sound=sound))
"""
MOST_SECONDS = 60
_WARM_UP_SECONDS = 4

LARGE_CTMCS = (
    ("cluster", {"N": 64}),
    ("cluster", {"N": 128}),
    ("tandem", {"c": 255}),
    ("tandem", {"c": 511}),
)
CTMC_PROPERTIES = {
    "cluster": (
        'R{"time_not_min"}=? [ C<=2000 ]',
        'R{"percent_op"}=? [ I=20 ]',
        'S=? [ "premium" ]',
        'P=? [ F<=2000 !"minimum" ]',
        'P=? [ F[20,20] !"minimum" ]',
        'P=? [ "minimum" U<=20 "premium" ]',
        'P=? [ !"minimum" U>=20 "minimum" ]',
        'R{"num_repairs"}=? [ C<=2000 ]',
    ),
    "tandem": (
        'R{"customers"}=? [ S ]',
        "R=? [ I=0.2 ]",
        "P=? [ F<=0.2 sc=c ]",
        "P=? [ F<=1000 sc=c & sm=c & ph=2 ]",
        "P=? [ sm=c U<=0.2 sm<c ]",
    ),
}
"""All of each family's properties, with the time bounds that the suite gives them."""
QUEUE_PROPERTIES = (
    'Pmax=? [ F<=12 "full" ]',
    'Pmin=? [ !broken U<=9 "full" ]',
    'R{"cost"}min=? [ C<=20 ]',
    'R{"served"}max=? [ C<=7 ]',
    'R{"cost"}min=? [ S ]',
    'R{"served"}max=? [ S ]',
    'R{"cost"}min=? [ F "full" ]',
    'Tmax=? [ F "full" ]',
)


def values(instances: list[Instance]) -> None:
    """Check the suite's values and numbers of states, and exit with status 1 if any is wrong."""
    n_values = 0
    n_counts = 0
    n_wrong = 0
    worst_error = 0.0
    for instance in instances:
        load = partial(mdpkit.load, instance.path, parameters=instance.constants)
        states = None
        if instance.states is not None:
            states = load().n_states
            n_counts += 1
        for formula, published in instance.values.items():
            solution = mdpkit.solve(load(property=formula, properties=instance.properties))
            error = _relative_error(solution.answer, published)
            worst_error = max(worst_error, error)
            n_values += 1
            is_right = error <= LARGEST_ERROR and not solution.relaxed and states == instance.states
            if not is_right:
                n_wrong += 1
                print(
                    f"WRONG: {instance.name}, {formula}: {solution} and {states} states, "
                    f"not {published} and {instance.states}"
                )
    print(
        f"{n_values - n_wrong} of {n_values} values and {n_counts} state counts; "
        f"worst relative error {worst_error:.0e}"
    )
    if n_wrong:
        raise SystemExit(1)


def _relative_error(answer: float | bool | None, published: float | bool) -> float:
    if isinstance(published, bool) or answer is None:
        return 0.0 if answer is published else math.inf
    return abs(answer / published - 1)


def against_storm() -> None:
    """Check that Storm agrees with us, on a PRISM model and on our exports of the bundled specs."""
    from benchmarks import storm
    from mdpkit.writers.prism import PrismExport

    def compare(name: str, path: Path, formula: str, ours: float, sound: bool = True) -> None:
        theirs = storm.answer(path, {}, formula, sound=sound)
        row(name, as_code(formula), f"{ours:.8g}", f"{theirs:.8g}")
        assert ours == theirs or abs(ours - theirs) <= 1e-4 * max(1, abs(ours))

    header("model", "property", "mdpkit", "Storm")
    queue = MODELS / "queue.prism"
    for formula in QUEUE_PROPERTIES:
        ours = mdpkit.solve(mdpkit.load(queue, property=formula)).initial_value
        compare("queue", queue, formula, ours)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exported.prism")
        for name in sorted(
            set(bundled_specs()) - {"jacks-car-rental", "long-walk", "mountain-car"}
        ):
            mdp = mdpkit.load(name, observed=True)
            if mdp.depends_on_time:
                continue
            export = PrismExport(mdp)
            path.write_text("\n".join(export.lines()))
            ours = export.sign * mdp.sign * mdpkit.solve(mdp).mean_over(mdp.start)
            compare(name, path, export.question, ours, sound=not export.has_mixed_signs)


def speed(instances: list[Instance]) -> None:
    """Time whole processes on the suite's large instances, against Storm in two of its modes."""
    large = [instance for instance in instances if instance.size > LARGE_INSTANCE]
    if not large:
        print(f"Skipped: --most-states leaves no instance of over {LARGE_INSTANCE:,} states.")
        return
    compile_source()
    header(
        "instance",
        "property",
        "mdpkit, s",
        "Storm sound, s",
        ratio_title("sound / mdpkit"),
        "Storm default, s",
        ratio_title("default / mdpkit"),
    )
    sound_ratios = []
    default_ratios = []
    for instance in large:
        for formula in instance.values:
            ours, sound, default = race(
                partial(_run_mdpkit, instance, formula),
                partial(_run_storm, instance, formula, sound=True),
                partial(_run_storm, instance, formula, sound=False),
                repeats=1,
            )
            sound_ratios.append(sound / ours)
            default_ratios.append(default / ours)
            code = as_code(formula)
            row(instance.name, code, ours, sound, sound / ours, default, default / ours)
    print(
        f"\nGeometric means of the ratios: {statistics.geometric_mean(sound_ratios):.2f} "
        f"and {statistics.geometric_mean(default_ratios):.2f}"
    )


def ctmc_speed(instances: list[Instance]) -> None:
    """Time whole processes on large ctmc instances, against Storm's sound mode.

    Either is stopped after `MOST_SECONDS`, and then counts as having taken that long.
    """
    paths = {instance.path.stem: instance.path for instance in instances}
    compile_source()
    header("instance", "property", "mdpkit, s", "Storm sound, s", ratio_title("sound / mdpkit"))
    ratios = []
    for family, constants in LARGE_CTMCS:
        instance = Instance(paths[family], constants, states=None, size=math.inf, values={})
        for formula in CTMC_PROPERTIES[family]:
            solve = [*MDPKIT, "solve", *instance.arguments(formula)]
            with suppress(subprocess.CalledProcessError):  # This compiles any kernel that it needs.
                process([*solve, "--time-limit", _WARM_UP_SECONDS])
            ours = _seconds_until_stopped(partial(process, solve, MOST_SECONDS))
            theirs = _seconds_until_stopped(partial(_run_storm, instance, formula, sound=True))
            cells = [each if each < MOST_SECONDS else "stopped" for each in (ours, theirs)]
            ratios.append(theirs / ours)
            row(instance.name, as_code(formula), *cells, theirs / ours)
    print(f"\nGeometric mean of the ratios: {statistics.geometric_mean(ratios):.2f}")


def _seconds_until_stopped(work: Callable[[], object]) -> float:
    try:
        return seconds_for(work)
    except subprocess.TimeoutExpired:
        return float(MOST_SECONDS)


def own_export() -> None:
    """Time whole processes on our export of the grid, which has a command for each pair.

    Storm tests every command in every state, and so is left out at the largest size.
    """
    header("states", "file, MB", "mdpkit, s", "Storm, s", ratio_title("Storm / mdpkit"))
    formula = 'Rmin=? [ F "done" ]'
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "grid.prism")
        exported = Instance(path, constants={}, states=None, size=0, values={})
        for n in (32, 100, 200):
            process([*MDPKIT, "convert", spec_path("grid"), path, f"--set=n={n}"])
            [ours] = race(partial(_run_mdpkit, exported, formula), repeats=1)
            comparison: list[object] = ["", ""]
            if n <= 100:
                theirs = seconds_for(partial(_run_storm, exported, formula, sound=False))
                comparison = [theirs, theirs / ours]
            row(f"{n * n:,}", path.stat().st_size / 1e6, ours, *comparison)


def first_after_install(instances: list[Instance]) -> None:
    """Time whole processes on the suite's small instances, with nothing in numba's cache."""

    def solve_afresh(instance: Instance, formula: str) -> None:
        with tempfile.TemporaryDirectory() as empty_cache:
            _run_mdpkit(instance, formula, NUMBA_CACHE_DIR=empty_cache)

    header("instance", "mdpkit, s", "tmaze, s", ratio_title("3 times tmaze / mdpkit"))
    for instance in instances:
        if instance.size < SMALL_INSTANCE and instance.values:
            solve = partial(solve_afresh, instance, next(iter(instance.values)))
            ours, small = race(solve, partial(process, SMALL_SOLVE), repeats=1)
            row(instance.name, ours, small, 3 * small / ours)


def _run_mdpkit(instance: Instance, formula: str, **environment: str) -> None:
    process([*MDPKIT, "solve", *instance.arguments(formula)], **environment)


def _run_storm(instance: Instance, formula: str, *, sound: bool) -> None:
    arguments = json.dumps([str(instance.path), instance.constants, formula, sound])
    process([sys.executable, "-c", STORM_SCRIPT, arguments], MOST_SECONDS)


def as_code(formula: str) -> str:
    """A formula as a cell of a Markdown table, where a bar would end the cell."""
    return f"`{formula}`".replace("|", r"\|")
