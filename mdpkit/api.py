"""The public names, which `mdpkit` itself exports."""

from mdpkit.base.errors import DivergenceError, LimitError, SpecError
from mdpkit.base.limits import Limits
from mdpkit.base.tuning import Tuning
from mdpkit.dispatch import compare, evaluate, solve
from mdpkit.explanations.explain import explain
from mdpkit.explanations.reasons import Reasons
from mdpkit.explanations.result import Explanation
from mdpkit.learners.features.kinds import Aggregate, Fourier, Polynomial, Tiles
from mdpkit.learners.learn import learn
from mdpkit.learners.result import Learning
from mdpkit.model.distributed import DistributedMDP
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.model.policy import Policy
from mdpkit.pages.explore import Page, explore
from mdpkit.plots.curves import plot_convergence, plot_sweep
from mdpkit.plots.distributions import plot_distributions
from mdpkit.plots.frontier import plot_frontier
from mdpkit.plots.iterations import plot_iterations
from mdpkit.plots.learning import plot_errors, plot_learning, plot_returns
from mdpkit.plots.solutions import plot, plot_policy, plot_q, plot_schedule, plot_values
from mdpkit.plots.td_errors import plot_td_errors
from mdpkit.readers.arrays.by_action import from_arrays
from mdpkit.readers.arrays.pairs import from_pairs
from mdpkit.readers.function.reader import from_function
from mdpkit.readers.gymnasium.reader import from_gymnasium
from mdpkit.readers.load import from_spec, load
from mdpkit.readers.spec.schema import Spec
from mdpkit.readers.transition_logs import Estimate, estimate
from mdpkit.report.comparison import Comparison
from mdpkit.report.hidden.comparison import POMDPComparison
from mdpkit.saved.policy import SavedPolicy
from mdpkit.saved.reading import load_policy
from mdpkit.simulation.hidden.evaluation import POMDPEvaluation
from mdpkit.simulation.hidden.result import POMDPSimulation
from mdpkit.simulation.result import Simulation
from mdpkit.simulation.simulate import simulate
from mdpkit.simulation.to_gymnasium import to_gymnasium
from mdpkit.solvers.beliefs.result import POMDPSolution
from mdpkit.solvers.distributed import DistributedSolution
from mdpkit.solvers.frontier import Frontier, frontier
from mdpkit.solvers.methods.base import Method, Proposal
from mdpkit.solvers.methods.gauss_seidel import GaussSeidel
from mdpkit.solvers.methods.modified_policy_iteration import ModifiedPolicyIteration
from mdpkit.solvers.methods.policy_iteration import PolicyIteration
from mdpkit.solvers.monitor import Decision, Progress
from mdpkit.solvers.properties.results import Answer, Answers
from mdpkit.solvers.solution import ConvergenceError, Solution
from mdpkit.sweeps.result import Sweep
from mdpkit.sweeps.sweep import sweep
from mdpkit.writers.networkx import to_networkx

__all__ = [
    "MDP",
    "POMDP",
    "Aggregate",
    "Answer",
    "Answers",
    "Comparison",
    "Controller",
    "ConvergenceError",
    "Decision",
    "DistributedMDP",
    "DistributedSolution",
    "DivergenceError",
    "Estimate",
    "Explanation",
    "Fourier",
    "Frontier",
    "GaussSeidel",
    "Learning",
    "LimitError",
    "Limits",
    "Method",
    "ModifiedPolicyIteration",
    "POMDPComparison",
    "POMDPEvaluation",
    "POMDPSimulation",
    "POMDPSolution",
    "Page",
    "Policy",
    "PolicyIteration",
    "Polynomial",
    "Progress",
    "Proposal",
    "Reasons",
    "SavedPolicy",
    "Simulation",
    "Solution",
    "Spec",
    "SpecError",
    "Sweep",
    "Tiles",
    "Tuning",
    "compare",
    "estimate",
    "evaluate",
    "explain",
    "explore",
    "from_arrays",
    "from_function",
    "from_gymnasium",
    "from_pairs",
    "from_spec",
    "frontier",
    "learn",
    "load",
    "load_policy",
    "plot",
    "plot_convergence",
    "plot_distributions",
    "plot_errors",
    "plot_frontier",
    "plot_iterations",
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
