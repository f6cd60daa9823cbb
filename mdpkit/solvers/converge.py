"""Running a method until its values are proved, or until it is clear that they will not be."""

from dataclasses import replace

import numpy as np

from mdpkit.arrays import Array, peak
from mdpkit.errors import mistake
from mdpkit.solvers.auto import auto
from mdpkit.solvers.bellman import Bellman
from mdpkit.solvers.bounds import BackupBounds
from mdpkit.solvers.run import Answer, Iterate, Method, Run
from mdpkit.solvers.sharpen import sharpen
from mdpkit.solvers.watch import Watch

_SHARE = 0.5
"""The share of the tolerance to aim for. The rest is left for preferring the first of tied actions."""


def check_finite(size: float) -> None:
    if not size < np.inf:
        raise mistake("the values overflow a 64-bit float", remedy="Scale the rewards down.")


def converge(bellman: Bellman, method: Method, run: Run, start: Array | None = None) -> Answer:
    """The optimal values of a discounted problem, or of one where every policy stops or loses for ever."""
    if not len(bellman.rewards):
        return Answer(bellman.fixed, np.zeros(bellman.n_states), np.full(bellman.n_states, -1))
    bounds, watch, failure = BackupBounds(bellman), Watch(bellman), None
    for iterate in method(bellman, None if start is None else np.where(bellman.live, start, bellman.fixed)):
        backup = iterate.backup
        check_finite(backup.size)
        is_observed = run.progress is not None or run.history is not None
        run.record(iterate.values, iterate.pairs, bounds.estimate(backup) if is_observed else np.inf)
        if bounds.may_meet(backup, _SHARE * run.tolerance) and run.is_met(answer := bounds.answer(backup), _SHARE):
            return replace(answer, method=iterate.method)
        watch.see(backup)
        failure = run.why_stop()
        if watch.is_hopeless and run.max_iterations is None:
            failure = f"{iterate.method} converges too slowly on this model; try the method auto"
        if failure or watch.has_stalled:
            break
    return _conclude(bellman, bounds, iterate, run, failure)


def _conclude(bellman: Bellman, bounds: BackupBounds, last: Iterate, run: Run, failure: str | None) -> Answer:
    answer = bounds.answer(last.backup)
    if not failure and (sharper := sharpen(bellman, last.backup.values, auto, run, may_correct=True)):
        answer = min(sharper, answer, key=lambda each: peak(each.errors / run.allowed(each.values)))
    if run.is_met(answer) or (not failure and run.is_met_relaxed(answer) and not run.aside().why_stop()):
        return replace(answer, method=last.method)
    failure = failure or run.aside().why_stop() or "rounding forbids a tighter proof"
    return replace(answer, method=last.method, failure=failure)
