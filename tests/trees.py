"""Reading and describing trees in tests."""

import hashlib
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.catalog import open_dataset
from behaviorkit.metadata import describe as describing

CASES = Path(__file__).parent / "cases"


def describe(folder):
    return describing.describe(open_dataset(folder))


def read(split):
    return pa.Table.from_batches(split.batches(split.schema), split.schema)


def table(folder, config, split):
    return read(open_dataset(folder).config(config).split(split))


def rows(folder, config):
    """Every split's rows, end to end."""
    return [row for split in open_dataset(folder).config(config).splits.values() for row in read(split).to_pylist()]


def tables(folder):
    configs = open_dataset(folder).configs.values()
    return {(config.spec.name, name): read(split) for config in configs for name, split in config.splits.items()}


def hashes(folder):
    """Every file's hash, hidden ones too, apart from a build's scratch space."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".behaviorbench-work" not in str(path))
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def put(folder, files):
    """Write each path's text, bytes or Arrow table, and return the folder."""
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            pq.write_table(pa.table(content), folder / path)
    return folder


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def rewrite(path, **columns):
    """Give every row of a Parquet file these values."""
    content = pq.read_table(path)
    for name, value in columns.items():
        content = content.drop_columns(name).append_column(name, pa.array([value] * content.num_rows))
    pq.write_table(content, path)
