"""Tables as Parquet files, which pyarrow writes.

A column keeps its type if its values have one. Otherwise they are text, as in a CSV file, but with
no apostrophes, since no spreadsheet will run them.
"""

import pickle
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from mdpkit.base.batches import Batch
from mdpkit.base.columns import Coded, Column, Listed, Numbers, Patched
from mdpkit.base.nested_columns import Keyed
from mdpkit.base.output import as_json
from mdpkit.base.text import spell
from mdpkit.readers.parquet import load_pyarrow

_BYTES_HELD = 2**26
_ROWS_IN_A_GROUP = 2**19


def write_parquet(batches: Iterable[Batch], out: BinaryIO) -> None:
    """Write a table without holding it whole.

    A column's type depends on all of its rows, so a long table waits in a temporary file. That is
    beside the output, since the usual folder for those is often in memory.
    """
    pyarrow = load_pyarrow()
    types: dict[str, dict[Any, None]] = {}
    target = Path(str(getattr(out, "name", "")))
    folder = str(target.parent) if target.is_file() else None
    with tempfile.SpooledTemporaryFile(_BYTES_HELD, dir=folder) as waiting:
        n_batches = 0
        for batch in batches:
            arrays = {name: _arrow_array(column) for name, column in batch.flat_columns().items()}
            for name, array in arrays.items():
                types.setdefault(name, {})[array.type] = None
            pickle.dump(arrays, waiting)
            n_batches += 1
        waiting.seek(0)
        schema = pyarrow.schema({name: _common_type(own) for name, own in types.items()})
        with pyarrow.parquet.ParquetWriter(out, schema, write_page_checksum=True) as writer:
            group, n_rows = [], 0
            for position in range(n_batches):
                arrays = pickle.load(waiting)
                columns = [_as_type(arrays[field.name], field.type) for field in schema]
                group.append(pyarrow.table(columns, schema=schema))
                n_rows += len(group[-1])
                if n_rows >= _ROWS_IN_A_GROUP or position == n_batches - 1:
                    writer.write_table(pyarrow.concat_tables(group))
                    group, n_rows = [], 0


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


def _common_type(types: Iterable[Any]) -> Any:
    """Return the type that holds a column's part in each batch, or failing that, text."""
    pyarrow = load_pyarrow()
    schemas = [pyarrow.schema({"column": each}) for each in types]
    try:
        return pyarrow.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pyarrow.ArrowException:
        return pyarrow.string()


def _as_type(array: Any, wanted: Any) -> Any:
    pyarrow = load_pyarrow()
    if wanted == pyarrow.string() != array.type:
        return pyarrow.array(list(map(_text, array.to_pylist())), wanted)
    return array.cast(wanted, safe=False)
