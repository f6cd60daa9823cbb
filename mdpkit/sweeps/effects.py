"""Refusing a varied name that changes nothing, which would give a table of equal rows.

A parameter is judged by the spec's text, so it may have no effect at the values that happen to be
tried. Which entries of a table are looked up does not show in the text, so an entry is judged by
building the model with its different values.
"""

import hashlib
import json
import pickle
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

from mdpkit.base.clock import OutOfTime
from mdpkit.base.errors import SpecError, input_error
from mdpkit.base.text import listing
from mdpkit.model.mdp import MDP
from mdpkit.readers.entries import root_of
from mdpkit.sweeps.points import CRITERION_NAMES, Job, Point

_NOT_OF_THE_MODEL = ("name", "description", "parameters", "data", "let", "policies", "features")
_MOST_SETTINGS = 24
"""With how many settings of the other names an entry is tried, at most."""


def check_effects(job: Job, points: Sequence[Point], sampled: Collection[str]) -> None:
    """Raise `SpecError` if a varied name can change neither the model nor a followed policy."""
    names = [name for name in points[0] if name not in CRITERION_NAMES]
    if job.model.kind == "spec":
        _check_spec(job, points, names, sampled)
    elif job.model.kind == "prism":
        files = filter(None, (job.model.source, job.model.side_file))
        text = "\n".join([job.model.content or "", *(file.text for file in files)])
        for name in names:
            if len(_mention(name).findall(text)) == 1:
                raise _no_effect(name, "it is declared, and never used")


def _check_spec(
    job: Job, points: Sequence[Point], names: list[str], sampled: Collection[str]
) -> None:
    data = job.overrides_at(points[0]).applied_to(job.model.content, job.model.limits)
    lets, policies = data.get("let", {}), data.get("policies", {})
    if not (isinstance(lets, dict) and isinstance(policies, dict)):
        return  # The schema refuses it.
    parts = [part for key, part in data.items() if key not in _NOT_OF_THE_MODEL]
    parts.append(job.model.side_file.text if job.model.side_file else "")
    text = _with_lets(parts + [policies.get(name) for name in job.policies], lets)

    @cache
    def digest_at(point: str) -> str | None:
        return _digest(job, json.loads(point))

    for name in names:
        mention = _mention(root_of(name))
        if not mention.search(text):
            users = [key for key in policies if mention.search(_with_lets([policies[key]], lets))]
            if users:
                remedy = f"To follow a policy in place of the optimum, add --policy {users[0]}."
                raise _no_effect(name, f"it is used only by the policy {listing(users)}", remedy)
            raise _no_effect(name, "nothing in the model uses it")
        if name != root_of(name) and not _mention(name).search(text):
            trials = (
                [digest_at(json.dumps(each)) for each in pair] for pair in _pairs(name, points)
            )
            is_same = (first is not None and first == second for first, second in trials)
            if next(is_same, False) and all(is_same) and _is_tried_enough(name, points, sampled):
                raise _no_effect(name, "the model is the same with each of its values")


def _no_effect(
    name: str, cause: str, remedy: str = "Use it in the spec, or leave it out."
) -> SpecError:
    return input_error(f"varying {name} changes nothing, since {cause}", remedy=remedy)


def _mention(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z_]){re.escape(str(name))}(?!\w)")


def _with_lets(parts: list[Any], lets: dict[str, Any]) -> str:
    """Return all the text in some parts of a spec, and that of the `let`s which they lead to."""
    found = ["\n".join(_texts_in(parts))]
    unused = dict(lets)
    while used := [key for key in unused if _mention(key.split("(")[0].strip()).search(found[-1])]:
        found.append("\n".join(str(unused.pop(key)) for key in used))
    return "\n".join(found)


def _texts_in(parts: list[Any]) -> Iterator[str]:
    waiting = list(parts)
    while waiting:
        part = waiting.pop()
        if isinstance(part, str):
            yield part
        elif isinstance(part, dict | list):
            # A key may hold an expression too, as in `next = { "stock[k]" = 0 }`.
            waiting.extend([*part, *part.values()] if isinstance(part, dict) else part)


def _settings_besides(name: str, points: Sequence[Point]) -> Iterator[Point]:
    """Yield a point for each different setting of the other names."""
    seen = set()
    for point in points:
        others = json.dumps(point | {name: None})
        if others not in seen:
            seen.add(others)
            yield point


def _pairs(name: str, points: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    """Yield pairs of points that differ only in one name, which takes its extremes first."""
    values = list({repr(point[name]): point[name] for point in points}.values())
    if all(isinstance(value, int | float) for value in values):
        values = [min(values), max(values), *values[:: 1 + len(values) // _MOST_SETTINGS]]
    for count, point in zip(range(_MOST_SETTINGS), _settings_besides(name, points), strict=False):
        for value in values[:2] if count else values:
            if value != point[name]:
                yield point, point | {name: value}


def _is_tried_enough(name: str, points: Sequence[Point], sampled: Collection[str]) -> bool:
    """Whether those tried had every setting of the other names, apart from the sampled ones."""
    settings = [
        json.dumps(point | dict.fromkeys([name, *sampled]))
        for point in _settings_besides(name, points)
    ]
    return set(settings) == set(settings[:_MOST_SETTINGS])


def _digest(job: Job, point: Point) -> str | None:
    """Return a hash of all that a point's result depends on, or None if that cannot be told."""
    try:
        with job.timed():
            mdp = job.model.build(job.overrides_at(point), job.tuning)
        return _model_digest(mdp, [name for name in job.policies if name in mdp.policies])
    except (SpecError, MemoryError, OutOfTime):
        return None


def _model_digest(mdp: MDP, policies: list[str]) -> str:
    arrays = [mdp.terminal_values, mdp.horizon_values, mdp.start]
    digest = hashlib.sha256(pickle.dumps((mdp.criterion, mdp.question, mdp.states, mdp.actions)))
    for time in range(mdp.horizon or 1) if mdp.depends_on_time else [0]:
        now = mdp.at_time(time)
        rows = now.state_offsets, now.pair_actions, now.factors, now.rewards, dict(now.measures)
        digest.update(pickle.dumps((rows, now.timing)))
    for name in policies:
        policy = mdp.policies[name](mdp)
        arrays += [policy.weights_at(time) for time in range(policy.n_times)]
    digest.update(pickle.dumps(arrays))
    return digest.hexdigest()
