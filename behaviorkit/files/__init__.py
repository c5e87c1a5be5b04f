"""Files as people save them: any common format, encoding and dialect gives the same rows."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from behaviorkit.base.errors import InputError
from behaviorkit.files.delimited import DelimitedFile
from behaviorkit.files.jsonfile import JsonFile, read_json
from behaviorkit.files.opening import read_text, sniff
from behaviorkit.files.parquetfile import ParquetFile
from behaviorkit.files.rows import Batch, Broken, RowFile, fold
from behaviorkit.files.workbook import Workbook

__all__ = ["Batch", "Broken", "RowFile", "fold", "open_rows", "read_json", "read_records", "read_text"]

_READERS: dict[str, Callable[[Path, Collection[str]], RowFile]] = {
    "parquet": ParquetFile,
    "workbook": Workbook,
    "json": JsonFile,
    "text": DelimitedFile,
}


def open_rows(path: Path, expected: Collection[str] = ()) -> RowFile:
    """Open a file by its content, whatever its name. The `expected` column names locate the header."""
    return _READERS[sniff(path)](path, {fold(name) for name in expected})


def read_records(path: Path, expected: Collection[str] = ()) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row with its line. A column that is `expected` but for case and punctuation gets the expected name."""
    file = open_rows(path, expected)
    proper = {fold(name): name for name in expected}
    for record in file.records():
        if isinstance(record, Broken):
            raise InputError(f"{path}, line {record.line}: {record.reason}. Fix the line, or save the file again.")
        line, row = record
        names = {key: proper.get(fold(key), key) for key in row}
        yield line, {key if names[key] in row else names[key]: value for key, value in row.items()}
