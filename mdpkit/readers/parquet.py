"""Reading the columns of a Parquet file, with pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpkit.base.arrays import offsets_of
from mdpkit.base.columns import Coded
from mdpkit.base.errors import input_error
from mdpkit.base.extras import import_optional
from mdpkit.base.limits import Limits

PARQUET_START = b"PAR1"
"""The first bytes of every Parquet file."""


def load_pyarrow() -> Any:
    """Import pyarrow with its module for Parquet, or raise `SpecError` if it is not installed."""
    import_optional("pyarrow.parquet", "Parquet")
    return import_optional("pyarrow", "Parquet")


@dataclass(frozen=True)
class ParquetFile:
    """A file whose columns are read on demand. `read_parquet` makes one."""

    file: Any
    """pyarrow's own `ParquetFile`."""
    names: list[str]
    """The names of the columns."""

    def values(self, name: str) -> list[Any]:
        """Return the values in a column."""
        with _refusing_bad_parquet():
            [column, *_] = self._read([name]).columns
            values = column.to_pylist() if column.null_count else column.to_numpy().tolist()
        return list(values)

    def coded_values(self, names: list[str]) -> Coded:
        """Return the values in these columns, one row after another."""
        with _refusing_bad_parquet():
            table = self._read(names)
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

    def _read(self, names: list[str]) -> Any:
        """Return these columns as a table, once it is sure that they are whole."""
        table = self.file.read(names)
        table.validate(full=True)
        if len(table) != self.file.metadata.num_rows:
            raise ValueError("its columns do not have as many rows as it says")
        return table


def read_parquet(name: str, content: bytes, limits: Limits) -> ParquetFile:
    """Open the file with this name and content, unless it would unpack to more than the limits."""
    pyarrow = load_pyarrow()
    with _refusing_bad_parquet():
        reader = pyarrow.BufferReader(content)
        file = pyarrow.parquet.ParquetFile(reader, page_checksum_verification=True)
        names = list(file.schema_arrow.names)
    n_rows, n_columns = file.metadata.num_rows, file.metadata.num_columns
    if n_rows > limits.max_states:
        raise limits.exceeded("max_states", f"{name} has {n_rows:,} rows")
    if n_rows * n_columns > limits.max_transitions:
        raise limits.exceeded("max_transitions", f"{name} has {n_rows * n_columns:,} cells")
    return ParquetFile(file, names)


@contextmanager
def _refusing_bad_parquet() -> Iterator[None]:
    try:
        yield
    except (load_pyarrow().ArrowException, OSError, KeyError, ValueError) as error:
        raise input_error(f"this cannot be read as Parquet: {error}") from None
