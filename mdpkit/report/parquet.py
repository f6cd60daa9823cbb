"""Tables as Parquet files, which pyarrow writes and reads.

A column keeps its type if its values have one. Otherwise they are text, as in a CSV file, but with
no apostrophes, since no spreadsheet will run them.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np

from mdpkit.base.arrays import offsets_of
from mdpkit.base.batches import Batch
from mdpkit.base.columns import Coded, Column, Listed, Numbers, Patched
from mdpkit.base.errors import input_error
from mdpkit.base.extras import import_optional
from mdpkit.base.limits import Limits
from mdpkit.base.nested_columns import Keyed
from mdpkit.base.output import as_json
from mdpkit.base.text import spell

PARQUET_START = b"PAR1"
"""The first bytes of every Parquet file."""


def load_pyarrow() -> Any:
    """Import pyarrow with its module for Parquet, or raise `SpecError` if it is not installed."""
    import_optional("pyarrow.parquet", "Parquet")
    return import_optional("pyarrow", "Parquet")


def write_parquet(batches: Iterable[Batch], out: BinaryIO) -> None:
    """Write a table. It is held whole, since a column's type depends on all of its rows."""
    pyarrow = load_pyarrow()
    chunks: dict[str, list[Any]] = {}
    for batch in batches:
        for name, column in batch.flat_columns().items():
            chunks.setdefault(name, []).append(_arrow_array(column))
    table = pyarrow.table({name: _joined(own) for name, own in chunks.items()})
    pyarrow.parquet.write_table(table, out)


@dataclass(frozen=True)
class ParquetFile:
    """A file whose columns are read on demand. `read_parquet` makes one."""

    file: Any
    """pyarrow's own `ParquetFile`."""

    @cached_property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self.file.schema_arrow.names)

    def values(self, name: str) -> list[Any]:
        """Return the values in a column."""
        with _refusing_bad_parquet():
            [column, *_] = self.file.read([name]).columns
            values = column.to_pylist() if column.null_count else column.to_numpy().tolist()
        return list(values)

    def coded_values(self, names: list[str]) -> Coded:
        """Return the values in these columns, one row after another."""
        with _refusing_bad_parquet():
            table = self.file.read(names)
            columns = [table[name].combine_chunks().dictionary_encode("encode") for name in names]
            own_items = [column.dictionary.to_pylist() for column in columns]
        # Each column numbers its values in its own way, and a null may have no number.
        common = Coded.of_values([item for own in own_items for item in (*own, None)])
        starts = offsets_of(np.array([len(own) + 1 for own in own_items]))
        codes = [
            common.codes[start : start + len(own) + 1][column.indices.fill_null(len(own))]
            for column, own, start in zip(columns, own_items, starts, strict=False)
        ]
        return Coded(common.items, np.column_stack(codes).ravel())


def read_parquet(name: str, content: bytes, limits: Limits) -> ParquetFile:
    """Open the file with this name and content, unless it would unpack to more than the limits."""
    pyarrow = load_pyarrow()
    with _refusing_bad_parquet():
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    n_rows, n_columns = file.metadata.num_rows, file.metadata.num_columns
    if n_rows > limits.max_states:
        raise limits.exceeded("max_states", f"{name} has {n_rows:,} rows")
    if n_rows * n_columns > limits.max_transitions:
        raise limits.exceeded("max_transitions", f"{name} has {n_rows * n_columns:,} cells")
    return ParquetFile(file)


@contextmanager
def _refusing_bad_parquet() -> Iterator[None]:
    try:
        yield
    except (load_pyarrow().ArrowException, OSError, KeyError) as error:
        raise input_error(f"this cannot be read as Parquet: {error}") from None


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
