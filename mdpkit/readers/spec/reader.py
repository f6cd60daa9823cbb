"""Compiling a spec's data into an `MDP` or a `POMDP`, by the form that it has."""

from collections.abc import Callable
from typing import Any

from mdpkit.base.clock import checkpoint
from mdpkit.base.communicator import Communicator
from mdpkit.base.errors import ROOT, SpecError, input_error
from mdpkit.base.limits import Limits
from mdpkit.base.source import Source
from mdpkit.base.tuning import Tuning
from mdpkit.expressions.scope import Scope
from mdpkit.model.distributed import ONLY_RULES, refuse_distributed
from mdpkit.model.hidden.pomdp import POMDP
from mdpkit.model.mdp import MDP
from mdpkit.readers.files import without_collection
from mdpkit.readers.spec.columns import Columns, parse_rows_sheet, unread_column_error
from mdpkit.readers.spec.listed_form import compile_listed
from mdpkit.readers.spec.schema import RowsFile, Spec
from mdpkit.readers.spec.validate import validated


def compile_spec(
    data: dict[str, Any],
    limits: Limits,
    source: Source | None,
    csv_rows: Source | None,
    read_tables: Callable[[], dict[str, Any]],
    tuning: Tuning,
    comm: Communicator,
    *,
    observed: bool = False,
) -> MDP | POMDP:
    """Return the model that a spec describes.

    Args:
        data: The spec as plain data, with any overrides applied.
        limits: The sizes past which it is refused.
        source: The text that the data came from, if any, in which policies and features locate
            their mistakes.
        csv_rows: The text of the CSV file that `transitions` names, if it names one.
        read_tables: Gives the tables under `[data]`. It is called after the keys are checked.
        tuning: Sets the size of the pieces in which the rule form is evaluated.
        comm: The ranks that compile it. If it is distributed, the result is this rank's share.
        observed: Whether to drop any observations.

    Raises:
        SpecError: With each independent mistake that was found.
    """
    scope = Scope(limits)
    try:
        with without_collection():
            columns = Columns.of_many_tables(data.get("transitions"))
            spec = validated(data if columns is None else data | {"transitions": []}, limits)
            if comm.is_distributed and spec.transitions is not None:
                refuse_distributed("the listed form", (ROOT / "transitions").key, ONLY_RULES)
            tables = read_tables()
            for name, table in tables.items():
                scope.define(name, "table", ROOT / "data" / name, table)
            if columns is not None:
                return compile_listed(spec, columns, scope, source, observed=observed)
            if spec.transitions is not None:
                return _compile_rows(spec, scope, source, csv_rows, observed=observed)
        if spec.variables is not None:
            # Imported here, so that a listed spec does not wait for the code of exploration.
            from mdpkit.readers.spec.rule_form import compile_rules

            model = compile_rules(spec, scope, source, tuning, comm, observed=observed)
            if isinstance(model, MDP):  # It is new, so nobody sees it change.
                said = {key: data[key] for key in data if key not in ("description", "data")}
                vars(model)["spec_content"] = [said, tables]
            return model
    except RecursionError:
        remedy = "Shorten the longest chain of expressions or `let`s that use one another."
        raise input_error("the spec is nested too deeply to evaluate", remedy=remedy) from None
    remedy = (
        "Write `transitions` (the listed form) or [variables] (the rule form). "
        "See `mdpkit examples`."
    )
    raise input_error("the spec describes no model", remedy=remedy)


def _compile_rows(
    spec: Spec, scope: Scope, source: Source | None, csv_rows: Source | None, *, observed: bool
) -> MDP | POMDP:
    """Compile the listed form, whose rows are in the spec or else in a CSV file."""
    if csv_rows is None:
        assert isinstance(spec.transitions, list)
        columns = Columns.of_rows(spec.transitions)
        return compile_listed(spec, columns, scope, source, observed=observed)
    checkpoint("reading the rows")
    sheet = parse_rows_sheet(csv_rows)
    checkpoint()
    entry = spec.transitions if isinstance(spec.transitions, RowsFile) else RowsFile(file="")
    columns = Columns.of_sheet(sheet, entry.measures, entry.columns)
    try:
        with sheet.locating("transitions"):
            return compile_listed(spec, columns, scope, source, observed=observed)
    except SpecError as error:
        has_no_chances = not columns.has_rates and columns.first_row_with("probability") is None
        if has_no_chances and sheet.has("rate") and "rate" not in entry.measures:
            likely_cause = unread_column_error(sheet, "rate")
            raise type(error)(*likely_cause.problems, *error.problems) from None
        raise
