"""Finding a rule, in units of one solve of the same model."""

from functools import partial

import mdpkit
from benchmarks.measure import MDPKIT, header, process, race, ratio_title, row, spec_path

_MODELS = {
    "tandem": None,
    "replacement": None,
    "inventory": None,
    "savings": None,
    "routing": None,
    "polling": None,
    "heavy-load": None,
    "grid": None,
    "seasons": None,
    "seasons, horizon 30": 30,
}


def against_solve() -> None:
    """Time `explain` at its default loss, with its own solve, in Python and as a command."""
    ratios = ratio_title("solve / explain"), ratio_title("as commands")
    header("model", "states", "cases", "loss", "solve, s", "explain, s", *ratios)
    for title, horizon in _MODELS.items():
        path = spec_path(title.partition(",")[0])
        mdp = mdpkit.load(path, horizon=horizon)
        found = mdpkit.explain(mdp)
        solving, explaining = race(
            partial(mdpkit.solve, mdp), partial(mdpkit.explain, mdp), repeats=1
        )
        options = [path, *(["--horizon", horizon] if horizon else [])]
        commands = (partial(process, [*MDPKIT, name, *options]) for name in ("solve", "explain"))
        first, second = race(*commands, repeats=1)
        figures = solving, explaining, solving / explaining, first / second
        row(title, mdp.n_states, found.leaves, f"{found.loss:.2%}", *figures)
