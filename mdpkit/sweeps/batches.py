"""Choosing which points of a sweep are compiled together. That never depends on the workers."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdpkit.base.clock import OutOfTime
from mdpkit.base.errors import SpecError
from mdpkit.model.mdp import MDP
from mdpkit.readers.entries import root_of
from mdpkit.sweeps.points import CRITERION_NAMES, FEWEST_TOGETHER, Job, Point

_FEWEST_POINTS = 16
"""With fewer, a trial would cost about as much as it could save."""
_MOST_TOGETHER = 128
_OUTCOMES_TOGETHER = 200_000
_ROWS_KEPT = 5_000_000
"""The most outcomes of a batch over all its times, since they are held at once."""


def in_batches(job: Job, points: Sequence[Point]) -> tuple[Job, list[list[int]]]:
    """Return the job with its `joint_names`, and the indices of the points of each task."""
    for names in _candidates(job, points):
        groups = _groups(points, names)
        if len(groups) * FEWEST_TOGETHER > len(points):
            continue
        together = replace(job, joint_names=names)
        largest = max(groups, key=len)
        size = _trial(together, [points[largest[0]], points[largest[-1]]])
        if size >= FEWEST_TOGETHER:
            cuts = ((group, start) for group in groups for start in range(0, len(group), size))
            return together, [group[start : start + size] for group, start in cuts]
    return job, [[index] for index in range(len(points))]


def _candidates(job: Job, points: Sequence[Point]) -> list[tuple[str, ...]]:
    """Return sets of names to try: all numbers, and then only the reals, which are no sizes."""
    spec = job.model.content if job.model.kind == "spec" else {}
    has_tables = all(isinstance(spec.get(key), dict) for key in ("variables", "parameters"))
    is_rule_form = (
        has_tables and "transitions" not in spec and isinstance(spec.get("let", {}), dict)
    )
    if len(points) < _FEWEST_POINTS or not is_rule_form:
        return []
    kinds = {
        name: {type(point[name]) for point in points}
        for name in points[0]
        if name not in CRITERION_NAMES and root_of(name) in spec["parameters"]
    }
    numbers = tuple(name for name, found in kinds.items() if found <= {int, float})
    reals = tuple(name for name in numbers if float in kinds[name])
    return list(filter(None, dict.fromkeys([numbers, reals])))


def _groups(points: Sequence[Point], names: tuple[str, ...]) -> list[list[int]]:
    """Group the points that differ only in these names, and not in which of them are integers."""
    groups = defaultdict(list)
    for index, point in enumerate(points):
        alike = point | {name: isinstance(point[name], int) for name in names}
        groups[json.dumps(alike)].append(index)
    return list(groups.values())


def _trial(job: Job, pair: list[Point]) -> int:
    """Return how many points to compile together, or 0 unless that gives what loading alone does.

    Loading alone also finds the mistakes that concern a parameter, but not the `let` in its place.
    """
    joint = job.compile_together(pair)
    if joint is None:
        return 0
    model = joint.models[0]
    n_times = (model.horizon or 1) if model.depends_on_time else 1
    most_outcomes = min(_OUTCOMES_TOGETHER, _ROWS_KEPT // n_times)
    size = min(_MOST_TOGETHER, len(pair) * most_outcomes // max(1, joint.n_outcomes))
    try:
        if size >= FEWEST_TOGETHER:
            with job.timed():
                alone = job.model.build(job.overrides_at(pair[0]), job.tuning)
            return size if _are_alike(model, alone) else 0
    except (SpecError, OutOfTime):
        pass
    return 0


def _are_alike(part: MDP, alone: MDP) -> bool:
    first, second = part.at_time(0), alone.at_time(0)
    return (
        (part.states, part.actions) == (alone.states, alone.actions)
        and np.array_equal(first.state_offsets, second.state_offsets)
        and np.allclose(first.rewards, second.rewards, rtol=1e-9, atol=1e-12)
    )
