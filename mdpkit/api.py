"""The public names, which `mdpkit` itself exports."""

from mdpkit.errors import ConvergenceError, DivergenceError, LimitError, SpecError
from mdpkit.interop.environments import from_gymnasium, to_gymnasium
from mdpkit.interop.logs import Estimate, estimate
from mdpkit.interop.matrices import from_arrays, from_pairs
from mdpkit.interop.networks import to_networkx
from mdpkit.learners.entry import learn
from mdpkit.learners.learning import Learning
from mdpkit.learners.simulation import Simulation, simulate
from mdpkit.limits import Limits
from mdpkit.loading import from_spec, load
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.pictures.curves import (
    plot_convergence,
    plot_errors,
    plot_learning,
    plot_returns,
    plot_sweep,
    plot_td_errors,
)
from mdpkit.pictures.solutions import plot, plot_policy, plot_q, plot_schedule, plot_values
from mdpkit.solvers.entry import evaluate, solve
from mdpkit.solvers.run import Progress
from mdpkit.solvers.solution import Solution
from mdpkit.spec.schema import Spec
from mdpkit.sweeps.entry import sweep
from mdpkit.sweeps.table import Sweep

__all__ = [
    "MDP",
    "ConvergenceError",
    "DivergenceError",
    "Estimate",
    "Learning",
    "LimitError",
    "Limits",
    "Policy",
    "Progress",
    "Simulation",
    "Solution",
    "Spec",
    "SpecError",
    "Sweep",
    "estimate",
    "evaluate",
    "from_arrays",
    "from_gymnasium",
    "from_pairs",
    "from_spec",
    "learn",
    "load",
    "plot",
    "plot_convergence",
    "plot_errors",
    "plot_learning",
    "plot_policy",
    "plot_q",
    "plot_returns",
    "plot_schedule",
    "plot_sweep",
    "plot_td_errors",
    "plot_values",
    "simulate",
    "solve",
    "sweep",
    "to_gymnasium",
    "to_networkx",
]
