"""One split's Parquet files, under the names that a tree finds them by."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from behaviorkit.files import parquet
from behaviorkit.repo import layout
from behaviorkit.repo.spec import Table


def write_named(
    root: Path, stem: str, schema: pa.Schema, table: Table, batches: Iterable[pa.Table | pa.RecordBatch]
) -> list[str]:
    """Write STEM.parquet under `root`, or its numbered shards, and return their paths from there."""
    parts = parquet.write_shards(lambda index: root / f"{stem}.{index}.part", schema, table, batches)
    paths = [f"{layout.shard_name(stem, index, len(parts))}.parquet" for index in range(len(parts))]
    for part, path in zip(parts, paths, strict=True):
        part.rename(root / path)
    return paths
