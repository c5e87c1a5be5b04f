"""Reading and describing trees in tests."""

import hashlib
import json

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit import catalog
from behaviorkit.metadata import describe as describing
from behaviorkit.repo.inventory import Inventory
from behaviorkit.repo.tree import open_tree


def inventory(source):
    tree = open_tree(source)
    return Inventory(tree, catalog.for_tree(tree))


def describe(folder):
    tree = open_tree(folder)
    return describing.describe(tree, catalog.publication(catalog.for_tree(tree)))


def rows(folder, config):
    """Every split's rows, end to end."""
    found = inventory(folder).find(config)
    return [row for split in found.splits for row in found.read(split).to_pylist()]


def tables(folder):
    configs = inventory(folder).configs
    return {(name, split): found.read(split) for name, found in configs.items() for split in found.splits}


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
    table = pq.read_table(path)
    for name, value in columns.items():
        table = table.drop_columns(name).append_column(name, pa.array([value] * table.num_rows))
    pq.write_table(table, path)
