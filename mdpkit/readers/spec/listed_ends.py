"""Where a run of the listed form starts, and what the state in which it ends is worth."""

from dataclasses import dataclass

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import ROOT, Problems
from mdpkit.base.text import quote
from mdpkit.model.probability import is_distribution, sum_message, sum_remedy
from mdpkit.readers.spec.listed_cells import Constants, Names
from mdpkit.readers.spec.schema import Spec


@dataclass(frozen=True)
class EndsReader:
    """Reads those keys once all the states are known, noting each mistake in `problems`."""

    spec: Spec
    states: Names
    constants: Constants
    problems: Problems

    def final_values(self, key: str, applies: Array, defaults: Array) -> Array:
        """Read `terminal_value` or `horizon_value`, which is one number or a table by state.

        It sets the states in the mask `applies`. All others keep their `defaults`.
        """
        written = getattr(self.spec, key)
        values = defaults.copy()
        if written is None:
            return values
        if not isinstance(written, dict):
            values[applies] = self.constants.number(written, ROOT / key)
            return values
        for name, entry in written.items():
            site = ROOT / key / name
            state = self.states.find(name, site.key)
            value = self.constants.number(entry, site)
            if state < 0:
                continue
            if applies[state]:
                values[state] = value
            elif value != values[state]:
                self._note_ignored_value(key, name)
        return values

    def _note_ignored_value(self, key: str, name: str) -> None:
        if key == "terminal_value":
            cause = "is not terminal"
        else:
            cause = "is terminal, and keeps its terminal_value"
        self.problems.add(
            f"{key} would be ignored: the state {quote(name)} {cause}",
            (ROOT / key / name).key,
            "terminal_value is for terminal states, "
            "and horizon_value for the others when a horizon ends.",
        )

    def initial(self) -> Array | None:
        """Read `initial`, which is a state or a table of probabilities, as a distribution."""
        written = self.spec.initial
        site = ROOT / "initial"
        if written is None:
            return None
        # An unknown state has the index -1. The extra last place takes its probability, so that
        # the sum is not reported as a second mistake.
        weights = np.zeros(len(self.states.indices) + 1)
        if isinstance(written, dict):
            for name, entry in written.items():
                if isinstance(entry, list):
                    self.problems.add("a probability is needed here, not a list", site / name)
                    return None
                probability = self.constants.number(entry, site / name, is_probability=True)
                if probability:
                    weights[self.states.find(name, (site / name).key)] += probability
        else:
            weights[self.states.find(written, site)] = 1.0
        total = weights.sum()
        if not is_distribution(weights) and not np.isnan(total):
            self.problems.add(sum_message(total, "the initial"), site, sum_remedy(total))
        return weights[:-1] / (total or 1.0)
