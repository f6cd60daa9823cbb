"""The public names, which `mdpkit` itself exports."""

from mdpkit.compiler.entry import from_spec, load
from mdpkit.errors import ConvergenceError, LimitError, SpecError
from mdpkit.interop.matrices import from_arrays, from_pairs
from mdpkit.limits import Limits
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.entry import evaluate, solve
from mdpkit.solvers.run import Progress
from mdpkit.solvers.solution import Solution
from mdpkit.spec.schema import Spec

__all__ = [
    "MDP",
    "ConvergenceError",
    "LimitError",
    "Limits",
    "Policy",
    "Progress",
    "Solution",
    "Spec",
    "SpecError",
    "evaluate",
    "from_arrays",
    "from_pairs",
    "from_spec",
    "load",
    "solve",
]
