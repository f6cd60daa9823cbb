"""Every command and public function, on models of several kinds and sizes, each beside a floor.

A floor is a peer, or the least that any program would have to do. The large model has ten times
the states of the medium one, so the last column shows what grows faster than its model.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import mdpkit
from benchmarks.everything_commands import COMMANDS
from benchmarks.everything_models import KINDS, SIZES, Model, Work
from benchmarks.everything_python import FUNCTIONS
from benchmarks.measure import header, ratio_title, row, seconds_for, spec_path

_WAYS = {"python": FUNCTIONS, "command": COMMANDS}
_WORTH_REPEATING = 0.2
"""Work that takes fewer seconds than this is timed three times."""
_WORST_SHOWN = 15


def everything(only: Sequence[str]) -> None:
    """Print a row for each work, model and size, and then the rows that lose the most seconds.

    Each item of `only` has words with commas between. A row must have one word of each item.
    """
    _compile_kernels()
    gaps = []
    with tempfile.TemporaryDirectory() as folder:
        header(
            *("way", "work", "model", "size", "mdpkit, s", "floor, s"),
            ratio_title("floor / mdpkit"),
            ratio_title("10 * medium / large"),
            "the floor is",
        )
        for way, work, models in _chosen(only, Path(folder)):
            times = {}
            for model in models:
                ours, floor = work.prepare(model)
                if not times and way == "python":
                    ours()  # This finishes the imports.
                seconds, least = _best_seconds(ours), model.once(floor, _best_seconds)
                times[model.size] = seconds
                has_growth = model.size == "large" and "medium" in times
                growth = 10 * times["medium"] / seconds if has_growth else ""
                names = (way, work.name, model.kind.name, model.size)
                row(*names, seconds, least, least / seconds, growth, work.floor)
                gaps.append((seconds - least, *names))
    print()
    header("way", "work", "model", "size", "seconds above the floor")
    for gap, *names in sorted(gaps, reverse=True)[:_WORST_SHOWN]:
        row(*names, gap)


def _compile_kernels() -> None:
    """Use the commonest kernels once, so that no row pays for compiling them."""
    grid = mdpkit.load(spec_path("grid"), parameters={"n": 250})
    mdpkit.simulate(grid, mdpkit.solve(grid), episodes=1)
    mdpkit.learn(mdpkit.load("maze"), episodes=1)


def _chosen(only: Sequence[str], folder: Path) -> Iterator[tuple[str, Work, list[Model]]]:
    """Yield each way and work, with the sizes of one kind of model at a time."""
    wanted = [set(words.split(",")) for words in only]
    for kind in KINDS:
        models = [Model(kind, size, folder) for size in SIZES]
        for way, works in _WAYS.items():
            for work in works:
                chosen = [
                    model
                    for model in models
                    if work.applies_to(model)
                    and all(words & {way, work.name, kind.name, model.size} for words in wanted)
                ]
                if chosen:
                    yield way, work, chosen


def _best_seconds(work: Callable[[], Any]) -> float:
    first = seconds_for(work)
    repeats = 2 if first < _WORTH_REPEATING else 0
    return min([first, *(seconds_for(work) for _ in range(repeats))])
