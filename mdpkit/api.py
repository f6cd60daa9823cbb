"""The public names, which `mdpkit` itself exports."""

from mdpkit.errors import ConvergenceError, DivergenceError, LimitError, SpecError
from mdpkit.interop.matrices import from_arrays, from_pairs
from mdpkit.learners.entry import learn
from mdpkit.learners.learning import Learning
from mdpkit.learners.simulation import Simulation, simulate
from mdpkit.limits import Limits
from mdpkit.loading import from_spec, load
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.solvers.entry import evaluate, solve
from mdpkit.solvers.run import Progress
from mdpkit.solvers.solution import Solution
from mdpkit.spec.schema import Spec

__all__ = [
    "MDP",
    "ConvergenceError",
    "DivergenceError",
    "Learning",
    "LimitError",
    "Limits",
    "Policy",
    "Progress",
    "Simulation",
    "Solution",
    "Spec",
    "SpecError",
    "evaluate",
    "from_arrays",
    "from_pairs",
    "from_spec",
    "learn",
    "load",
    "simulate",
    "solve",
]
