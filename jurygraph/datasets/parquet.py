"""Rows of a Parquet file."""

from collections.abc import Iterator
from typing import BinaryIO

from jurygraph.core.errors import InputError, require
from jurygraph.datasets.rows import Row

_BATCH = 64  # rows, which may hold pictures


def _unpadded(value: object) -> object:
    """A column's objects all have the same keys, so one tool would get another's arguments."""
    if isinstance(value, dict):
        return {key: _unpadded(item) for key, item in value.items() if item is not None}
    return list(map(_unpadded, value)) if isinstance(value, list) else value


def parquet_rows(file: BinaryIO, name: str) -> Iterator[Row]:
    parquet, arrow = require("pyarrow.parquet", "parquet"), require("pyarrow", "parquet")
    try:
        table = parquet.ParquetFile(file)
        names = table.schema_arrow.names
        if twice := next((each for each in names if names.count(each) > 1), None):
            raise InputError(f"two columns are named {twice!r:.40}")
        # pandas writes an index that has no name under this one.
        columns = [each for each in names if not each.startswith("__index_level_")]
        batches = table.iter_batches(_BATCH, columns=columns)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
        for number, row in enumerate(rows, 1):
            if any(cell is not None for cell in row.values()):
                yield f"{name}, row {number}", {key: _unpadded(cell) for key, cell in row.items()}
    except (arrow.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{name} can't be read as Parquet ({error!s:.100}). Export it again."
        ) from None
