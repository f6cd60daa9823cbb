"""Keeping an expansion within bounds: pieces that fit the cache, and a limit on the total."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mdpkit.base.arrays import Array, offsets_of
from mdpkit.base.clock import checkpoint
from mdpkit.base.errors import KeyLocation, LimitError
from mdpkit.base.limits import Limits
from mdpkit.base.text import listing
from mdpkit.statespace.rules.ir import Step

T = TypeVar("T")

_N_SAMPLES = 5
_ROWS_PER_SAMPLE = 8


class Budget:
    """Counts the outcomes that one expansion evaluates, and refuses to pass `max_transitions`.

    Attributes:
        limits: The user's limits.
        rows_at_once: About how many rows an expression should be evaluated on at a time.
        spent: The number of outcomes so far.
    """

    def __init__(self, limits: Limits, rows_at_once: int) -> None:
        self.limits = limits
        self.rows_at_once = rows_at_once
        self.spent = 0
        self._step: Step | None = None
        self._spent_by_step: Counter[Step | None] = Counter()

    def turn_to(self, step: Step) -> None:
        """Put what is spent from now on down to this step."""
        self._step = step

    def refusal_by_forecast(self, estimate: int) -> LimitError:
        """Return the error for a total that no single step is about to pass."""
        [(self._step, _)] = self._spent_by_step.most_common(1)
        finding = f"the model has about {estimate:,} transitions"
        return self.limits.exceeded("max_transitions", finding)

    def blamed(self, error: LimitError) -> LimitError:
        """Return a refusal for size, with the step and the draws or choices that caused it."""
        step, problem = self._step, error.problems[0]
        if step is None or "max_transitions" not in problem.remedy:
            return error
        causes = [f"draws {listing(step.draws)}"] if step.draws else []
        causes += [f"chooses {listing(step.choice_shapes)}"] if step.choices else []
        witness = f"in {step.name}" + (f", which {' and '.join(causes)}" if causes else "")
        advice = "Give a draw fewer values with max= or points=, or narrow the ranges. "
        remedy = advice + problem.remedy if step.draws else problem.remedy
        site = problem.site if problem.site.path else step.site.key
        return LimitError(replace(problem, site=site, witness=witness, remedy=remedy))

    def check_ahead(self, counts: Array, site: KeyLocation) -> None:
        """Refuse before the work is done, if the sum of these counts would pass the limit."""
        self.limits.check_transitions(self.spent + int(counts.sum(dtype=float)), site)

    def spend(self, count: int, site: KeyLocation) -> None:
        """Count more outcomes, and refuse if they pass the limit."""
        checkpoint()
        self.spent += count
        self._spent_by_step[self._step] += count
        self.limits.check_transitions(self.spent, site)


def repeat_rows(
    counts: Array, n_rows: int, budget: Budget, site: KeyLocation
) -> Iterator[tuple[Array, Array]]:
    """Repeat row `i` `counts[i]` times, and yield the rows with the number of each repeat.

    The counts [2, 3] give the rows [0, 0, 1, 1, 1] and the numbers [0, 1, 0, 1, 2]. They come a
    piece at a time, and one row's repeats may span several pieces.
    """
    counts = np.broadcast_to(counts, n_rows)
    budget.check_ahead(counts, site)
    offsets = offsets_of(counts)
    total = int(offsets[-1])
    piece_size = 2 * budget.rows_at_once
    for start in range(0, total, piece_size):
        stop = min(start + piece_size, total)
        first, last = np.searchsorted(offsets, [start, stop - 1], side="right") - 1
        counts_in_piece = np.diff(np.clip(offsets[first : last + 2], start, stop))
        rows = np.repeat(np.arange(first, last + 1), counts_in_piece)
        yield rows, np.arange(start, stop) - offsets.take(rows)


class Chunker:
    """Divides the states that one step acts on into chunks, each with a similar number of outcomes.

    How many outcomes a state has, its fan-out, is not known in advance. So each chunk is sized by
    the fan-out of the one before, and that is remembered from one expansion to the next.
    """

    def __init__(self, rows_at_once: int) -> None:
        self._fan_out = rows_at_once / 4  # The first chunk has eight states.

    def map(
        self, work: Callable[[Array], T], n_rows: int, budget: Budget
    ) -> Iterator[tuple[T, float]]:
        """Yield `work(rows)` for each chunk, with the share of the rows that is then done."""
        start = 0
        has_sampled = False
        while start < n_rows:
            chunk_size = max(1, int(2 * budget.rows_at_once / self._fan_out))
            stop = min(n_rows, start + chunk_size)
            spent_before = budget.spent
            yield work(np.arange(start, stop)), stop / n_rows
            measured = (budget.spent - spent_before) / (stop - start)
            # The first rows may be the light ones, so chunks grow gradually.
            self._fan_out = max(measured, self._fan_out / 16, 2.0)
            start = stop
            if start < n_rows:
                checkpoint(f"compiling: {start / n_rows:.0%} of {n_rows:,} states")
            forecast = budget.spent + measured * (n_rows - start)
            if not has_sampled and forecast > budget.limits.max_transitions:
                has_sampled = True
                _refuse_by_sample(work, n_rows, budget)


def _refuse_by_sample(work: Callable[[Array], object], n_rows: int, budget: Budget) -> None:
    """Refuse at once if every one of a few random samples says that the limit will be passed."""
    spent_before = budget.spent
    estimates = []
    for sample in np.random.default_rng(0).integers(n_rows, size=(_N_SAMPLES, _ROWS_PER_SAMPLE)):
        rows = np.unique(sample)
        work(rows)
        estimate = (budget.spent - spent_before) * n_rows // len(rows)
        budget.spent = spent_before
        if estimate <= budget.limits.max_transitions:
            return
        estimates.append(estimate)
    raise budget.refusal_by_forecast(min(estimates))
