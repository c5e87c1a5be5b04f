"""The Parquet files that a release writes: a copy of each text table, and a table again without its pandas index."""

import math
from pathlib import Path

import pyarrow as pa

from behaviorkit.base.errors import FileError
from behaviorkit.dataset import layout, settings
from behaviorkit.dataset.config import Config
from behaviorkit.dataset.declarations import mark
from behaviorkit.dataset.file import File
from behaviorkit.files import tables
from behaviorkit.files.writing import write_shards


def has_pandas_index(file: File) -> bool:
    """Whether the file is Parquet with row numbers, or with columns that mlcroissant would not see."""
    if not (file.rows and file.is_parquet):
        return False
    return bool(set(file.config.index_columns) & set(file.schema.names) or tables.hidden_by_pandas(file.schema))


def needs_copy(file: File) -> bool:
    return bool(file.rows) and not file.is_parquet and file in file.config.read_files


def without_index(config: Config, schema: pa.Schema) -> pa.Schema:
    """An index that has a name, or holds more than row numbers, stays as an ordinary column."""
    fields = [field for field in schema if field.name not in config.index_columns] or list(schema)
    return pa.schema(fields, {key: value for key, value in (schema.metadata or {}).items() if key != b"pandas"})


def write_without_index(file: File, root: Path) -> None:
    schema = without_index(file.config, file.schema)
    footer = mark(file.dataset.origin)
    batches = file.table.batches(schema)
    [written] = write_shards(root, layout.stem(file.path), schema, batches, shard_bytes=math.inf, footer=footer)
    (root / written).rename(root / file.path)


def write_copy(file: File, root: Path) -> list[str]:
    """Write a text file's rows beside it, under the one schema of its config, and return the paths."""
    schema = without_index(file.config, file.config.schema)
    if file.classes:
        schema = schema.with_metadata(file.table.scan.schema.metadata)
    distinct = file.config.spec.table.distinct
    footer = mark(file.dataset.origin)
    return write_shards(root, _free_stem(file, root), schema, file.batches(schema), distinct, footer=footer)


def _free_stem(file: File, root: Path) -> str:
    """The copy of a.csv is a.parquet or, if that is another table or is excluded, a.csv.parquet."""
    for stem in (layout.stem(file.path), file.path):
        is_excluded = settings.covers(file.dataset.settings.exclude, f"{stem}.parquet")
        if not is_excluded and not (root / f"{stem}.parquet").exists():
            return stem
    reason = f"it would also exclude the Parquet copy of {file.path}"
    raise FileError(file.dataset.tree.where(settings.PATH), reason, "Name the files to exclude one by one.", "exclude")


def widened(files: list[File]) -> dict[str, list[str]]:
    """Those of the text files that lack some of their config's columns, with the columns that their copies have."""
    found = {}
    for file in files:
        columns = [name for name in file.config.schema.names if not tables.is_index_name(name)]
        if set(columns) - set(file.schema.names):
            found[file.path] = columns
    return found
