"""Tables as Parquet files, which pyarrow writes.

A column keeps its type if its values have one. Otherwise they are text, as in a CSV file, but with
no apostrophes, since no spreadsheet will run them.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

from mdpkit.base.batches import Batch
from mdpkit.base.columns import Coded, Column, Listed, Numbers, Patched
from mdpkit.base.nested_columns import Keyed
from mdpkit.base.output import as_json
from mdpkit.base.text import spell
from mdpkit.readers.parquet import load_pyarrow


def write_parquet(batches: Iterable[Batch], out: BinaryIO) -> None:
    """Write a table. It is held whole, since a column's type depends on all of its rows."""
    pyarrow = load_pyarrow()
    chunks: dict[str, list[Any]] = {}
    for batch in batches:
        for name, column in batch.flat_columns().items():
            chunks.setdefault(name, []).append(_arrow_array(column))
    table = pyarrow.table({name: _joined(own) for name, own in chunks.items()})
    pyarrow.parquet.write_table(table, out)


def _arrow_array(column: Column) -> Any:
    pyarrow = load_pyarrow()
    if isinstance(column, Numbers):
        return pyarrow.array(column.array, from_pandas=True)  # That makes NaN null.
    if isinstance(column, Patched) and isinstance(column.patch, Keyed) and len(column.rows):
        # The tables of probabilities are quicker to spell while they are a column.
        usual = column.usual
        names = [_text(item) for item in usual.items]
        texts = Listed(column.patch.json_texts())
        column = Patched(Coded(names, usual.codes), column.rows, texts)
    coded = column.coded()
    return _typed(coded.items).take(coded.codes)


def _typed(items: Sequence[Any]) -> Any:
    """Return an array of the type that all the items have, or else of their texts."""
    pyarrow = load_pyarrow()
    if not any(isinstance(item, dict) for item in items):
        with suppress(pyarrow.ArrowException, OverflowError):
            return pyarrow.array(items)
    return pyarrow.array(list(map(_text, items)), pyarrow.string())


def _text(item: Any) -> str | None:
    if item is None:
        return None
    return as_json(item) if isinstance(item, list | dict) else spell(item)


def _joined(chunks: list[Any]) -> Any:
    """Return one column from its part in each batch, whose types may differ."""
    pyarrow = load_pyarrow()
    tables = [pyarrow.table([chunk], names=["column"]) for chunk in chunks]
    try:
        return pyarrow.concat_tables(tables, promote_options="permissive").column(0)
    except pyarrow.ArrowException:
        texts = [list(map(_text, chunk.to_pylist())) for chunk in chunks]
        return pyarrow.chunked_array(texts, pyarrow.string())
