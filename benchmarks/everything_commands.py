"""Each command as a whole process, beside one that does the least that the command needs."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from benchmarks.everything_models import SIZES, Call, Model, Work
from benchmarks.measure import MDPKIT, ROOT

_IMPORTS = "import numpy, scipy.sparse, pydantic, typer, rich"
_WITH_PLOTS = "; import matplotlib.figure, io; matplotlib.figure.Figure().savefig(io.BytesIO())"
_WITH_PANDAS = "import pandas; pandas.read_csv({!r}).value_counts()"


def _run(*command: Any) -> None:
    done = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{done.args} failed: {done.stderr}")


@cache
def _process(*command: Any) -> Call:
    """The same call for the same command, so that a floor is measured only once."""
    return partial(_run, *command)


def _script(text: str) -> Call:
    return _process(sys.executable, "-c", text)


def _solve(model: Model) -> Call:
    return _process(*MDPKIT, "solve", *model.arguments)


def _beside_solve(
    name: str,
    options: Callable[[Model], list[Any]],
    kinds: Sequence[str] = (),
    sizes: Sequence[str] = tuple(SIZES),
) -> Work:
    """A command on a model. Its `name` is the command's, with any variant after a hyphen."""

    def prepare(model: Model) -> tuple[Call, Call]:
        command = name.partition("-")[0]
        return _process(*MDPKIT, command, *model.arguments, *options(model)), _solve(model)

    return Work(name, "the command solve", prepare, kinds, sizes)


def _alone(name: str) -> Work:
    """A command that takes no model."""
    calls = _process(*MDPKIT, name), _script(_IMPORTS)
    return Work(name, "importing the libraries", lambda _: calls, ["grid"], ["tiny"])


def _sampling(model: Model) -> list[Any]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in model.sampling.items()]


def _plot(model: Model) -> tuple[Call, Call]:
    ours = _process(*MDPKIT, "plot", *model.arguments, "-o", model.scratch(".png"))
    return ours, _script(_IMPORTS + _WITH_PLOTS)


def _estimate(model: Model) -> tuple[Call, Call]:
    options = ["--discount", 0.9, "-o", model.scratch(".estimated.json")]
    ours = _process(*MDPKIT, "estimate", model.log, *options)
    return ours, _script(_WITH_PANDAS.format(str(model.log)))


COMMANDS = (
    Work("solve", "importing the libraries", lambda model: (_solve(model), _script(_IMPORTS))),
    _beside_solve("evaluate", lambda _: ["--policy", "uniform"], ["grid", "parts", "clinic"]),
    _beside_solve("check", lambda _: [], ["grid", "queues", "rows"]),
    _beside_solve(
        "simulate", lambda model: ["--policy", "optimal", *_sampling(model)], ["grid", "parts"]
    ),
    _beside_solve(
        "simulate-csv",
        lambda model: ["--policy", "optimal", *_sampling(model), "-o", model.scratch(".steps.csv")],
        ["clinic"],
    ),
    _beside_solve("learn", _sampling, ["grid", "clinic"]),
    _beside_solve("convert-npz", lambda model: [model.scratch(".npz")], ["grid", "rows"]),
    _beside_solve("convert-csv", lambda model: [model.scratch(".csv")], ["grid"]),
    _beside_solve("convert-json", lambda model: [model.scratch(".json")], ["rows"]),
    _beside_solve("convert-toml", lambda model: [model.scratch(".toml")], ["prism"]),
    _beside_solve("convert-prism", lambda model: [model.scratch(".prism")], ["grid"]),
    _beside_solve("graph", lambda _: ["--around", "x=1,y=1", "--depth", 2], ["grid"]),
    _beside_solve("graph-whole", lambda _: ["--max-edges", 10**7], ["rows"], ["tiny", "medium"]),
    _beside_solve("sweep", lambda _: ["--vary", "discount=0.8:0.95:8"], ["clinic"]),
    _beside_solve("frontier", lambda _: ["--against", "late"], ["clinic"], ["tiny", "medium"]),
    Work("plot", "importing the libraries, and saving a figure", _plot, ["grid", "rows"]),
    Work("estimate", "counting the rows with pandas", _estimate, ["clinic"]),
    _alone("schema"),
    _alone("examples"),
)
