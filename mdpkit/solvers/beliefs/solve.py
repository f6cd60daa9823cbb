"""`solve` for a POMDP: search until the proofs meet the tolerance, or until a limit is reached."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from mdpkit.base.arrays import Array, csr
from mdpkit.base.clock import loading
from mdpkit.base.errors import input_error
from mdpkit.base.jit import is_cached
from mdpkit.model.criterion import Discounted, FiniteHorizon
from mdpkit.model.hidden.controller import Controller
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.solvers.arguments import check_settings
from mdpkit.solvers.beliefs.dives import improve_nodes
from mdpkit.solvers.beliefs.dynamics import Layout, lay_out
from mdpkit.solvers.beliefs.extraction import alpha_vectors_of, controller_of
from mdpkit.solvers.beliefs.proof import proved_lower, proved_upper
from mdpkit.solvers.beliefs.result import AlphaVectors, POMDPSolution
from mdpkit.solvers.beliefs.running import Runner
from mdpkit.solvers.beliefs.search import Search
from mdpkit.solvers.beliefs.store import ROWS, VALUES
from mdpkit.solvers.monitor import Monitor, Progress
from mdpkit.solvers.rounding import error_of
from mdpkit.solvers.solution import ConvergenceError, Solution
from mdpkit.solvers.solve import solve

DEFAULT_TOLERANCE = 1e-3

_DEFAULT_WORK = 5e10
"""The steps after which a search without limits ends. They take about a minute."""
_FINISHING_SHARE, _LEAST_FINISHING_WORK = 0.1, 2e8
"""The last evaluation may add this share to the work, or in any case this many steps."""
_PLAIN_SLOWER = 300
"""Plain Python takes about this many times as long for a step."""
_PLAIN_WORK = 1e6, 1e7
"""The steps that are as long in plain Python as loading the kernels, and a third of compiling."""
_MOST_ENTRIES_FOR_PLAIN = 1_000
_MOST_BYTES = 3 * 2**30
_MOST_IDLE_ROUNDS = 14
_LONG_HORIZON = 1_000
"""From here on, unfolding the model takes long enough for a time limit to give it up."""
_LARGEST_VALUE = 1e250
"""The kernels use 1e300 for a bound that is unknown, and so no true one may come near it."""


def solve_pomdp(
    pomdp: POMDP,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    time_limit: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    progress_interval: float = 0.0,
    announce: Callable[[str], None] | None = None,
) -> POMDPSolution:
    """Bound the optimal value at the start from both sides, and find a controller.

    `announce` is told when kernels are being compiled. The other arguments are as for `solve`.
    """
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    check_settings(tolerance, max_iterations, time_limit, None, progress_interval)
    mdp = pomdp.mdp
    mdp.check_criterion()
    if not isinstance(mdp.criterion, Discounted | FiniteHorizon):
        raise input_error(
            f"a POMDP cannot be solved under the {mdp.criterion.name} criterion ({mdp.criterion})",
            remedy="Give a discount below 1, or a horizon. With --observed, the state is seen.",
        )
    monitor = Monitor(max_iterations, time_limit, progress, progress_interval)
    if (mdp.horizon or 0) >= _LONG_HORIZON:
        with loading("unfolding"):
            _ = pomdp.in_blocks
    try:
        left = None if time_limit is None else monitor.seconds_left
        observed = solve(mdp, time_limit=left)
    except ConvergenceError as missed:
        observed = missed.result
    if not mdp.start[~mdp.terminal].any():
        return _stopped_at_once(pomdp, observed, tolerance)
    with np.errstate(all="ignore"):  # A linear solve may break down, and is then not used.
        solution, failure = _Solve(pomdp, observed, tolerance, monitor, Runner(announce)).run()
    if failure:
        bounds = f"the value is from {solution.lower:.9g} to {solution.upper:.9g}"
        message = f"the tolerance {tolerance:g} was not reached: {failure}; {bounds}"
        raise ConvergenceError(message, cast(Solution, solution))
    return solution


class _Solve:
    """One search, with its limits. Bounds are in rewards here."""

    def __init__(
        self, pomdp: POMDP, observed: Solution, tolerance: float, monitor: Monitor, run: Runner
    ) -> None:
        self._pomdp, self._observed, self._tolerance = pomdp, observed, tolerance
        self._monitor, self._run = monitor, run
        mdp = pomdp.mdp
        self._settled = float(mdp.start @ mdp.terminal_values)
        self._layout = layout = lay_out(*pomdp.in_blocks, mdp.discount, mdp.horizon)
        if not layout.reward_size * float(layout.durations.max()) < _LARGEST_VALUE:
            message = f"a POMDP's values must stay below {_LARGEST_VALUE:g} in size"
            raise input_error(message, remedy="Scale the rewards down.")
        self._plain_work = _PLAIN_WORK[not is_cached(improve_nodes)]
        n_entries = len(layout.dynamics.steps) + len(layout.dynamics.signals)
        if n_entries > _MOST_ENTRIES_FOR_PLAIN:
            run.compile()
        self._search = Search(layout, _first_corners(layout, observed), run, self._pause)

    def _pause(self, work: int) -> bool:
        """Between two calls of a kernel: compile them if it is time to, and say whether to stop."""
        self._compile_after(work)
        return self._limit_reached(work) is not None

    def _compile_after(self, work: int) -> None:
        if not self._run.is_compiled and work > self._plain_work:
            self._run.compile()

    def _as_compiled(self, work: int) -> int:
        """The steps that compiled code makes in the time that these took."""
        has_no_numba = not self._run.is_compiled and work > self._plain_work
        return work * (_PLAIN_SLOWER if has_no_numba else 1)

    def _limit_reached(self, work: int) -> str | None:
        monitor, run = self._monitor, self._run
        has_limit = monitor.time_limit is not None or monitor.max_iterations is not None
        if not has_limit and self._as_compiled(work) >= _DEFAULT_WORK:
            return "about a minute's work was done, and a time limit would allow more"
        # Compiling happens only once, and so does not count.
        return replace(monitor, started=monitor.started + run.seconds_compiling).out_of_time()

    def _allowed(self, lower: float, upper: float) -> float:
        """The tolerance, relative to the least size that the value may have."""
        return self._tolerance * max(1.0, lower + self._settled, -(upper + self._settled))

    def run(self) -> tuple[POMDPSolution, str | None]:
        """The best solution that is found, and why that misses the tolerance if it does."""
        search, slack = self._search, 0.0
        failure: str | None = None
        while True:
            aim = self._allowed(search.lower, search.upper) - slack
            if failure or search.gap <= aim:
                lower, upper = self._proved()
                allowed = self._allowed(lower, upper)
                if upper - lower <= allowed:
                    return self._solution(lower, upper, converged=True), None
                slack = 2 * max(upper - lower - search.gap, slack)
                if failure or not slack < allowed:
                    failure = failure or "rounding allows no smaller gap"
                    return self._solution(lower, upper, converged=False), failure
                continue
            search.advance(aim)
            self._monitor.count(POMDPSolution.method, np.zeros(0), np.zeros(0), lambda: search.gap)
            failure = self._why_stop()
            if failure and search.gap > aim:
                self._finish()

    def _finish(self) -> None:
        """Give the controller of a search that was stopped its last evaluation."""
        search, done = self._search, self._as_compiled(self._search.effort)
        most_work = done + max(_FINISHING_SHARE * done, _LEAST_FINISHING_WORK)

        def must_stop() -> bool:
            self._compile_after(search.effort)
            return self._as_compiled(search.effort) > most_work

        search.finish(must_stop)

    def _why_stop(self) -> str | None:
        if self._search.store.n_bytes > _MOST_BYTES:
            return f"the search holds {_MOST_BYTES // 2**30} GB, which is its limit"
        if self._search.n_idle_rounds >= _MOST_IDLE_ROUNDS:
            return "the bounds come no closer"
        of_iterations = replace(self._monitor, time_limit=None).why_stop()
        return self._limit_reached(self._search.effort) or of_iterations

    def _proved(self) -> tuple[float, float]:
        search, layout, run = self._search, self._layout, self._run
        graph, plans = search.store.graph, search.store.plans
        claims = search.keeper.plans, plans.values[: plans.used[VALUES]], plans.links
        rows, links = graph.rows[: graph.used[ROWS]], (graph.edges, graph.slots)
        return (
            proved_lower(layout, run, *claims, search.first_plan),
            proved_upper(layout, run, (graph.nodes, graph.entries), rows, links, search.start_rows),
        )

    def _solution(self, lower: float, upper: float, *, converged: bool) -> POMDPSolution:
        pomdp, search, layout = self._pomdp, self._search, self._layout
        is_open = pomdp.in_blocks[0].is_open
        vectors = alpha_vectors_of(layout, search.keeper, is_open, search.lower - lower)
        return POMDPSolution(
            pomdp,
            *_in_users_terms(pomdp.mdp, lower, upper),
            controller=controller_of(pomdp, layout, search.keeper, search.first_plan),
            alpha_vectors=vectors,
            observed=self._observed,
            iterations=self._monitor.record.iterations,
            n_beliefs=len(search.keeper.visited),
            tolerance=self._tolerance,
            converged=converged,
        )


def _first_corners(layout: Layout, observed: Solution) -> Array:
    """Each pair's Q value with the state in sight. Under a horizon, one sweep will set them."""
    mdp = observed.mdp
    if layout.has_horizon or not math.isfinite(observed.error_bound):
        return np.full(layout.n_pairs, layout.reward_size * layout.durations.max())
    rows = mdp.pairs_of(layout.origins[layout.pair_states], layout.move_actions[layout.pair_moves])
    return np.asarray(mdp.sign * observed.q_values[rows] + 2 * observed.error_bound)


def _in_users_terms(mdp: MDP, lower: float, upper: float) -> tuple[float, float]:
    """Add what the states that have stopped at the start are worth, and turn costs back."""
    settled = float(mdp.start @ mdp.terminal_values)
    if size := float(mdp.start @ np.abs(mdp.terminal_values)):
        error = error_of(mdp.n_states + 2, size + max(abs(lower), abs(upper)))
        lower, upper = lower + settled - error, upper + settled + error
    lower, upper = float(lower), float(upper)
    return (lower, upper) if mdp.sign > 0 else (-upper + 0.0, -lower + 0.0)


def _stopped_at_once(pomdp: POMDP, observed: Solution, tolerance: float) -> POMDPSolution:
    none, one = np.zeros(0, np.int64), np.zeros(1, np.int64)
    controller = Controller(pomdp.actions, pomdp.observations, one, np.append(one, 0), none, none)
    values = csr(np.zeros(0), none, one, pomdp.n_states)
    vectors = AlphaVectors(values, none, none, ~pomdp.mdp.terminal)
    bounds = _in_users_terms(pomdp.mdp, 0.0, 0.0)
    return POMDPSolution(pomdp, *bounds, controller, vectors, observed, 0, 0, tolerance, True)
