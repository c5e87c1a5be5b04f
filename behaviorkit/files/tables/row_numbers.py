"""The row numbers that pandas and R save as a column."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from behaviorkit.files.tables.table import TableFile


def is_index_name(name: str) -> bool:
    return bool(re.fullmatch(r"__index_level_\d+__|Unnamed: 0(\.\d+)?", name))


def index_columns(files: Sequence[TableFile]) -> list[str]:
    """The columns that are only row numbers, in each of these files that has them."""
    verdicts: dict[str, bool] = {}
    for file in files:
        for column in file.scan.schema:
            if is_index_name(column.name):
                verdicts[column.name] = verdicts.get(column.name, True) and _counts_rows(file, column)
    return [name for name, is_index in verdicts.items() if is_index]


def _counts_rows(file: TableFile, column: pa.Field) -> bool:
    """A column of other numbers may be ids, so it must count the rows, from 0 or from 1."""
    if not pa.types.is_integer(column.type):
        return False
    numbers = pa.chunked_array((batch[0] for batch in file.batches(pa.schema([column]))), column.type)
    return any(np.array_equal(numbers, np.arange(len(numbers)) + start) for start in (0, 1))


def hidden_by_pandas(schema: pa.Schema) -> list[str]:
    """The columns that pandas, and so mlcroissant, would take for the index of a Parquet file."""
    try:
        return [name for name in schema.pandas_metadata["index_columns"] if name in schema.names]
    except (TypeError, LookupError, ValueError):
        return []
