"""The models on which `everything` is timed, and the form of one piece of work on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas

import mdpkit
from benchmarks.measure import MODELS

SIZES = {"tiny": 27, "medium": 5000, "large": 50_000}
"""About how many states a model of each size has."""
STEPS_PER_STATE = 10
"""Simulations, logs and learners take this many steps for each state, in episodes of `STEPS`."""
STEPS = 50

Call = Callable[[], Any]


class Kind(NamedTuple):
    """A family of models, which has one of any size.

    Attributes:
        name: What `--only` knows it by.
        file: Its file in `models/`, or None for random rows in a CSV file.
        parameter: The parameter that sets its size.
        dimensions: The power of that parameter with which the states grow.
        criterion: The keywords of `load` that choose the criterion or the property.
    """

    name: str
    file: str | None
    parameter: str = ""
    dimensions: int = 1
    criterion: dict[str, Any] = {}  # noqa: RUF012 (never changed)


KINDS = (
    Kind("grid", "grid.toml", "n", 2),
    Kind("queues", "tandem.toml", "room", 2, {"average": True}),
    Kind("parts", "replacement.toml", "worn", 3, {"horizon": 20}),
    Kind("clinic", "clinic.toml", "room"),
    Kind("rows", None, criterion={"discount": 0.95}),
    Kind("prism", "grid.prism", "n", 2, {"property": 'Rmin=? [F "goal"]'}),
)


@dataclass
class Model:
    """One kind at one size. Each thing about it is made when it is first needed."""

    kind: Kind
    size: str
    folder: Path
    _floors: dict[Any, float] = field(default_factory=dict)

    def scratch(self, suffix: str) -> Path:
        """The name for a file of this model's own."""
        return self.folder / f"{self.kind.name}-{self.size}{suffix}"

    def once(self, floor: Call, measure: Callable[[Call], float]) -> float:
        """Measure a floor, unless other work on this model has had the same one."""
        if floor not in self._floors:
            self._floors[floor] = measure(floor)
        return self._floors[floor]

    @cached_property
    def path(self) -> Path:
        """The model's file."""
        if self.kind.file is not None:
            return MODELS / self.kind.file
        path = self.scratch(".rows.csv")
        _random_rows(SIZES[self.size]).to_csv(path, index=False)
        return path

    @property
    def parameters(self) -> dict[str, int]:
        """The parameter that gives the model its size, if it has one."""
        value = round(SIZES[self.size] ** (1 / self.kind.dimensions))
        return {self.kind.parameter: value} if self.kind.parameter else {}

    @property
    def arguments(self) -> list[Any]:
        """What names the model on the command line."""
        arguments: list[Any] = [self.path]
        for name, value in self.parameters.items():
            arguments += ["--set", f"{name}={value}"]
        for name, value in self.kind.criterion.items():
            arguments += [f"--{name}"] if value is True else [f"--{name}", value]
        return arguments

    @property
    def sampling(self) -> dict[str, int]:
        """The keywords of `simulate` and `learn`."""
        episodes = max(100, STEPS_PER_STATE * SIZES[self.size] // STEPS)
        return {"episodes": episodes, "max_steps": STEPS, "seed": 0}

    def load(self) -> mdpkit.MDP:
        """Read the model afresh."""
        return mdpkit.load(self.path, parameters=self.parameters, **self.kind.criterion)

    @cached_property
    def mdp(self) -> mdpkit.MDP:
        """The model."""
        return self.load()

    @cached_property
    def solution(self) -> mdpkit.Solution:
        """Its optimal values and policy."""
        return mdpkit.solve(self.mdp)

    @cached_property
    def log(self) -> Path:
        """A file of transitions that were seen: one for each of some pairs, drawn uniformly."""
        mdp, rng = self.mdp, np.random.default_rng(0)
        pairs = rng.integers(mdp.n_pairs, size=STEPS_PER_STATE * mdp.n_states)
        columns = {
            "state": mdp.pair_states[pairs],
            "action": mdp.pair_actions[pairs],
            "reward": mdp.rewards[pairs].round(2),
            "next_state": mdp.transitions.indices[mdp.transitions.indptr[pairs]],
        }
        path = self.scratch(".log.csv")
        pandas.DataFrame(columns).to_csv(path, index=False)
        return path


def _random_rows(n_states: int) -> pandas.DataFrame:
    """A listed model with two actions, each of which has two outcomes."""
    rng = np.random.default_rng(0)
    n_rows = 4 * n_states
    names = np.array([f"s{state}" for state in range(n_states)])
    columns = {
        "from": np.repeat(names, 4),
        "action": np.tile(["left", "left", "right", "right"], n_states),
        "to": names[rng.integers(n_states, size=n_rows)],
        "probability": np.tile([0.25, 0.75], 2 * n_states),
        "reward": rng.random(n_rows).round(3),
    }
    return pandas.DataFrame(columns)


class Work(NamedTuple):
    """Something to time.

    Attributes:
        name: What `--only` knows it by.
        floor: What it is set beside, in words.
        prepare: Given a model, returns mdpkit's call and the floor's. It is not timed itself.
        kinds: The kinds of model that it runs on, or nothing for all of them.
        sizes: The sizes that it runs at.
    """

    name: str
    floor: str
    prepare: Callable[[Model], tuple[Call, Call]]
    kinds: Sequence[str] = ()
    sizes: Sequence[str] = tuple(SIZES)

    def applies_to(self, model: Model) -> bool:
        """Whether the work runs on this model."""
        return model.size in self.sizes and (not self.kinds or model.kind.name in self.kinds)
