"""Reading the names and numbers that the listed form writes, a whole column at a time."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from mdpkit.base.arrays import Array
from mdpkit.base.errors import MOST_PROBLEMS, ROOT, KeyLocation, Problems
from mdpkit.base.text import quote, suggest
from mdpkit.expressions.distributions.discrete import as_probabilities
from mdpkit.expressions.evaluate import evaluate_constant
from mdpkit.expressions.parser import Written
from mdpkit.expressions.scope import Scope
from mdpkit.expressions.tree import TIME
from mdpkit.expressions.values import as_floats
from mdpkit.readers.spec.listed_times import TimedCells
from mdpkit.statespace.times import refuse_time, refuse_time_with_timing

SiteOf = Callable[[int], KeyLocation]
"""Gives where the item at a position of a column was written, which most items never need."""


class Names:
    """The names of a model's states, or of its actions, each with its index.

    If the spec declares a list of them, that sets their order and rules out all others. Otherwise
    they are numbered in order of first mention.

    Attributes:
        kind: "state" or "action".
        indices: The index of each name so far, as text.
        is_declared: Whether the spec lists the names.
    """

    def __init__(self, kind: str, declared: list[str | int] | None, problems: Problems) -> None:
        self.kind = kind
        self.indices: dict[str, int] = {}
        self.is_declared = False
        self._problems = problems
        self._mentions: list[tuple[Array, SiteOf]] = []
        if declared is not None:
            self._declare(declared)

    def _declare(self, names: list[str | int]) -> None:
        site = ROOT / f"{self.kind}s"
        indices = self.mention(names, lambda position: site / position)
        is_out_of_step = indices != np.arange(len(names))
        if is_out_of_step.any():
            repeated = int(np.argmax(is_out_of_step))
            message = f"the {self.kind} {quote(names[repeated])} is listed twice"
            self._problems.add(message, site / repeated)
        self.is_declared = True

    def mention(self, names: Sequence[Any], site_of: SiteOf) -> Array:
        """Return each name's index, adding those that are new.

        If the names were declared, a new one is noted as a problem, and gets the index -1.
        """
        texts = list(map(str, names))
        if not self.is_declared:
            for text in dict.fromkeys(texts):
                self.indices.setdefault(text, len(self.indices))
        indices = np.fromiter(map(self.indices.get, texts, repeat(-1)), np.int64, len(texts))
        for position in np.flatnonzero(indices < 0)[:MOST_PROBLEMS].tolist():
            self._note_unknown(texts[position], site_of(position))
        self._mentions.append((indices, site_of))
        return indices

    def find(self, name: object, site: KeyLocation) -> int:
        """Return the index of a name that must be known. Otherwise note a problem, and give -1."""
        index = self.indices.get(str(name), -1)
        if index < 0:
            self._note_unknown(name, site)
        return index

    def mask_of(self, names: Sequence[Any]) -> Array:
        """Return whether each known name is among these. Those that are not known are ignored."""
        indices = [self.indices.get(str(name), -1) for name in names]
        return np.isin(np.arange(len(self.indices)), indices)

    def first_mention(self, index: int) -> KeyLocation:
        """Return where the name with this index was first written."""
        return next(
            site_of(int(np.argmax(indices == index)))
            for indices, site_of in self._mentions
            if index in indices
        )

    def _note_unknown(self, name: object, site: KeyLocation) -> None:
        among = f" in `{self.kind}s`" if self.is_declared else ""
        message = f"there is no {self.kind} {quote(name)}{among}"
        self._problems.add(message, site, suggest(name, self.indices))


class Constants:
    """Evaluates the numbers and constant expressions of the listed form, each distinct one once.

    One that is wrong is noted as a problem, and has the value NaN, which later checks pass over.
    """

    def __init__(self, scope: Scope, problems: Problems, *, in_continuous_time: bool) -> None:
        self._in_continuous_time = in_continuous_time
        self.scope = scope
        self._problems = problems
        self._known: dict[tuple[Written, bool], float] = {}

    def number(
        self,
        written: Written,
        site: KeyLocation,
        *,
        is_probability: bool = False,
        witness: str = "",
        timed: TimedCells | None = None,
    ) -> float:
        """Return one value, which must be from 0 to 1 if `is_probability`.

        One that uses `time` is added to `timed`, and gets a stand-in. Without that it is a mistake.
        """
        if _is_plain(written, is_probability):
            return float(written)
        key = (written, is_probability)
        if key not in self._known:
            self._known[key] = np.nan
            own_problems = Problems()
            with own_problems.gathering():
                node = self.scope.resolve(written, site)
                if self._in_continuous_time:
                    refuse_time_with_timing(node)
                if timed is not None and TIME in node.uses:
                    stand_in = timed.add(written, node, is_probability)
                    del self._known[key]  # It may be written again where it is not allowed.
                    return stand_in
                refuse_time(node, str(site.path[0]))
                values = evaluate_constant(node, as_probabilities if is_probability else as_floats)
                self._known[key] = float(values[0])
            self._problems.extend(own_problems.with_witness(witness))
        return self._known[key]

    def column(
        self,
        written: list[Written],
        site_of: SiteOf,
        witness_of: Callable[[int], str],
        *,
        is_probability: bool,
        timed: TimedCells,
    ) -> Array:
        """Return the values of a column. A mistake is reported where it is first written."""
        # Filled backwards, the dict ends up with the first position of each item.
        first_positions = dict(zip(reversed(written), reversed(range(len(written))), strict=True))
        values: dict[Written, float] = {}
        for item, position in first_positions.items():
            if _is_plain(item, is_probability):
                values[item] = float(item)
            else:
                values[item] = self.number(
                    item,
                    site_of(position),
                    is_probability=is_probability,
                    witness=witness_of(position),
                    timed=timed,
                )
        return np.fromiter(map(values.__getitem__, written), float, len(written))


def _is_plain(written: Written, is_probability: bool) -> bool:
    """Return whether this is a number that needs neither evaluating nor reporting."""
    return not isinstance(written, str) and (not is_probability or 0 <= written <= 1)
