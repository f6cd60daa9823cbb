"""What it costs to write a large result to a file, and to read it back as a policy."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import mdpkit
from benchmarks.measure import MDPKIT, header, process, race, ratio_title, row, spec_path

SUFFIXES = (".csv", ".json", ".parquet")
REPEATS = 1

MODELS = {
    "grid, a million states": [spec_path("grid"), "--set", "n=1000"],
    "chain, a million states": [spec_path("chain")],
    "tandem, 40,000 states, horizon 200": [spec_path("tandem"), "--set=room=199", "--horizon=200"],
}
ONLY_WRITTEN = {
    "replacement, with --q": [spec_path("replacement"), "--q"],
    "tandem, average": [spec_path("tandem"), "--set=room=150", "--average"],
}


def _command(*arguments: Any) -> partial[str]:
    return partial(process, [*MDPKIT, *arguments])


def _compare(title: str, plain: partial[str], others: list[partial[str]]) -> None:
    """Print the time of a plain solve, and then that time over each other command's."""
    alone, *times = race(plain, *others, repeats=REPEATS)
    row(title, alone, *(alone / seconds for seconds in times))


def _frame(solution: mdpkit.Solution) -> Any:
    """The frame of a copy, which has not kept the Q values from an earlier one."""
    return replace(solution).to_pandas()


def writing() -> None:
    """Time the whole process of `solve` with and without a file, and then `to_pandas`."""
    print("A file may add half, which is a ratio of 0.67.\n")
    header("model", "solve, s", *(ratio_title(f"solve / with {each}") for each in SUFFIXES))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"result{suffix}") for suffix in SUFFIXES]
        for title, model in (MODELS | ONLY_WRITTEN).items():
            written = [_command("solve", *model, "-o", path) for path in paths]
            _compare(title, _command("solve", *model), written)

    print("\nA frame may take a tenth of the solve, which is a ratio of 10.\n")
    header("model", "solve, s", "to_pandas, s", ratio_title("solve / to_pandas"))
    for name, parameters in (("grid", {"n": 1000}), ("chain", {}), ("replacement", {})):
        mdp = mdpkit.load(spec_path(name), parameters=parameters)
        solution = mdpkit.solve(mdp)
        solving, framing = race(
            partial(mdpkit.solve, mdp), partial(_frame, solution), repeats=REPEATS
        )
        row(f"{name}, {mdp.n_states:,} states", solving, framing, solving / framing)


def reading() -> None:
    """Time the whole process of `evaluate` with the file that `solve` wrote, against `solve`."""
    print("It may take twice as long, which is a ratio of 0.5.\n")
    titles = [ratio_title(f"solve / evaluate {each}") for each in (*SUFFIXES, "optimal")]
    header("model", "solve, s", *titles)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"result{suffix}") for suffix in SUFFIXES]
        for title, model in MODELS.items():
            for path in paths:
                process([*MDPKIT, "solve", *model, "-o", path])
            # The policy `optimal` needs no file, and so shows what the evaluation alone costs.
            read = [_command("evaluate", *model, "--policy", each) for each in (*paths, "optimal")]
            _compare(title, _command("solve", *model), read)
