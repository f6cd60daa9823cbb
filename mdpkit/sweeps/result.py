"""The table that a sweep returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mdpkit.base.text import counted, listing
from mdpkit.model.display import Displayed

COLUMNS = (
    "initial_value",
    "mean_value",
    "error_bound",
    "policy",
    "policy_changes",
    "first_change",
    "error",
)
"""The keys that each row has after the varied names."""
SAMPLE = "sample"
POLICY_NAME = "policy_name"
START_ACTION = "first_action"
NOT_MET = "not_met"
MEASURE_BOUND = "measure_error_bound"


@dataclass(frozen=True, repr=False)
class Sweep(Displayed, Sequence[dict[str, Any]]):
    """The result of `sweep`: a sequence of rows, one for each point. The last name varies fastest.

    `table[3]` is a row, and `table["mean_value"]` a column. A row is a dict with the varied names
    and then these keys, each None where it does not apply:

    - `initial_value`: the value at the start, of the optimum or of the policy that was followed.
    - `mean_value`: the mean value of the states that are not terminal.
    - `error_bound`: a proven bound on the error of the values.
    - `lower`, `upper` and `observed_value`: for a POMDP, as in its solution. A policy that is
      only estimated has a `standard_error` in place of an `error_bound`.
    - `answer`: that of a PRISM property. If there are several, each has a column of its name.
    - each measure and each figure of `[summary]`, if there are any, and `measure_error_bound`.
    - `constraints.NAME.slack` for each constraint, and for the optimum `constraints.NAME.price`.
      If policies are followed, `not_met` has the constraints that one breaks.
    - `policy`: a number from 1, which is the same for points with the same policy.
    - `policy_changes`: in how many states the action differs, at any time, from that at the last
      solved point along the last name.
    - `first_change`: the first of those states, with its old and its new action.
    - `error`: why the point failed.

    If policies are followed, a point has a row for each, with its `policy_name`. A sampled sweep's
    rows start with the number of their `sample`. Those of the optimum have its `first_action`.
    """

    names: tuple[str, ...]
    """The names that were varied."""
    rows: list[dict[str, Any]]
    resumed: int = 0
    """How many points came from the journal."""
    unconverged: int = 0
    """How many of the failures only missed the tolerance."""
    warnings: tuple[str, ...] = ()
    """What looks unintended in the model at every point."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The overrides of parameters and data that all points share."""
    criterion: Mapping[str, Any] = field(default_factory=dict)
    """The `discount`, `horizon` or `average` that was given for all points."""
    policies: tuple[str, ...] = ()
    """The policies that were followed in place of the optimum."""
    sampled: Mapping[str, str] = field(default_factory=dict)
    """The distribution of each name that was sampled."""
    seed: int | None = None
    """The seed that gives these samples again."""
    tables: Sequence[Mapping[str, Any]] = ()
    """For each row, any `measures`, `measure_error_bounds` and `summary`, each a dict by name."""
    figures: tuple[str, ...] = ()
    """The columns that hold the measures, the figures of `[summary]`, and slacks and prices."""
    statistics: Sequence[dict[str, Any]] = ()
    """For a sampled sweep, a record for each `figure`, policy and setting of the other names.

    It has the number of `samples` that gave the figure, their `mean`, the `standard_error` of
    that, and `low` and `high`, between which the middle 95% of them lie.
    """
    best: Sequence[dict[str, Any]] = ()
    """For a sampled sweep, the `share` of the samples in which each choice is best.

    A record has the setting of the other names, and a `policy_name` if several policies were
    followed, or else a `first_action` of the optimum.
    """

    @property
    def failures(self) -> int:
        """How many rows have an `error`."""
        return sum(row["error"] is not None for row in self.rows)

    def flat_records(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """Yield the first `most` rows, or all of them, for a data frame or a notebook."""
        return iter(self.rows[:most])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        """Return a row by its position, or a column by its name."""
        if isinstance(index, str):
            return [row[index] for row in self.rows]
        return self.rows[index]

    def __repr__(self) -> str:
        n_points = len(self) // max(1, len(self.policies))
        grid = f"{counted(n_points, 'point')} over {listing(self.names)}"
        return f"<Sweep: {grid}, {self.failures:,} failed>"
