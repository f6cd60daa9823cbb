"""Markov decision processes: state one, and solve it with a proven error bound.

    import mdpkit

    mdp = mdpkit.load("forest")
    solution = mdpkit.solve(mdp)
    print(solution.initial_value, solution.error_bound, solution.policy)

`load`, `from_spec`, `from_function`, `from_arrays`, `from_pairs` and `from_gymnasium` make an
`MDP`. `solve` finds its best policy, and `evaluate` the values of a given one. `compare` sets
several side by side. `simulate` and `learn` work from samples, `sweep` varies parameters, and
`plot` draws results. `load_policy` opens what `solution.save` wrote, without the model.
A model with observations is a `POMDP`, whose policy is a `Controller`.
`mdpkit.api` lists every public name.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mdpkit.base.version import __version__ as __version__

if TYPE_CHECKING:
    from mdpkit.api import *  # noqa: F403

_WITHOUT_SOLVERS = {
    "Controller": "mdpkit.model.hidden.controller",
    "LimitError": "mdpkit.base.errors",
    "Limits": "mdpkit.base.limits",
    "SavedPolicy": "mdpkit.saved.policy",
    "SpecError": "mdpkit.base.errors",
    "load_policy": "mdpkit.saved.reading",
}
"""The module of each name that a program needs to follow a policy. These do not import the rest."""


def __getattr__(name: str) -> object:
    if name in _WITHOUT_SOLVERS:
        return getattr(import_module(_WITHOUT_SOLVERS[name]), name)
    # The library loads on first use, so that the command can catch Ctrl-C during its imports.
    if not name.startswith("_") or name == "__all__":
        api = import_module("mdpkit.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'mdpkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*import_module("mdpkit.api").__all__, "__version__"]
