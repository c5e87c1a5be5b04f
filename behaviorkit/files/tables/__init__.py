"""A dataset's table files, in any format, as Arrow batches with every value as it was written.

A text file has no types of its own, so it is read twice: `scan` finds them, and `batches` gives the rows under them.
"""

from typing import Any

from behaviorkit.files.opening import InputFile
from behaviorkit.files.tables.common import common_schema
from behaviorkit.files.tables.csv_table import CsvTable
from behaviorkit.files.tables.formats import ENDING, FORMATS, PART, format_of, is_json, is_parquet
from behaviorkit.files.tables.json_table import KEYS_LEFT, JsonTable, NotATableError
from behaviorkit.files.tables.parquet_table import ParquetTable
from behaviorkit.files.tables.row_numbers import hidden_by_pandas, index_columns, is_index_name
from behaviorkit.files.tables.scans import Scan
from behaviorkit.files.tables.table import Outline, Reading, TableFile

__all__ = [
    "ENDING",
    "FORMATS",
    "KEYS_LEFT",
    "PART",
    "NotATableError",
    "Outline",
    "ParquetTable",
    "Reading",
    "Scan",
    "TableFile",
    "common_schema",
    "format_of",
    "hidden_by_pandas",
    "index_columns",
    "is_index_name",
    "is_json",
    "is_parquet",
    "open_table",
]


def open_table(file: InputFile, *options: Any) -> TableFile:
    """Open a table by its name. The `options` are those of `TableFile`."""
    if is_parquet(str(file)):
        return ParquetTable(file, *options)
    return JsonTable(file, *options) if is_json(str(file)) else CsvTable(file, *options)
