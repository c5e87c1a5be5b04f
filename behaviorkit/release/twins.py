"""Parquet files for the splits that have only JSON Lines."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from behaviorkit.base.progress import Progress
from behaviorkit.repo.layout import Found
from behaviorkit.repo.shards import write_named
from behaviorkit.repo.tree import Tree


def add_twins(tree: Tree, configs: Iterable[Found], progress: Progress) -> list[str]:
    """Write them beside the originals, under one schema for each config, and return their paths."""
    wanting = [found for found in configs if set(found.splits) - set(found.parquet)]
    written = []
    for done, found in enumerate(wanting):
        progress("Writing Parquet twins", done, len(wanting))
        wide = common_schema(tree, found)
        schema = _like_the_parquet(tree, found, wide)
        for split in (split for split in found.splits if split not in found.parquet):
            batches = (batch.cast(schema) for batch in tree.batches(tree.files(found, split), wide))
            written += write_split(tree.root, found, split, schema, batches)
    return written


def _like_the_parquet(tree: Tree, found: Found, wide: pa.Schema) -> pa.Schema:
    """JSON has no narrow numbers. Where other splits are Parquet, take their widths if every value fits exactly."""
    stored = tree.schema(found, [path for paths in found.parquet.values() for path in paths])
    numbers = [one for one in stored if pa.types.is_integer(one.type) or pa.types.is_floating(one.type)]
    narrow = {one.name: one for one in numbers if wide.field(one.name).type not in (one.type, pa.string())}
    lines = [path for split in found.splits if split not in found.parquet for path in found.files(split)]
    for batch in tree.batches(lines, pa.schema(map(wide.field, narrow))) if narrow else ():
        for name, field in list(narrow.items()):
            if not batch[name].cast(field.type, safe=False).cast(batch[name].type, safe=False).equals(batch[name]):
                del narrow[name]
    return pa.schema(narrow.get(field.name, field) for field in wide)


def common_schema(tree: Tree, found: Found) -> pa.Schema:
    return tree.schema(found, [path for split in found.splits for path in tree.files(found, split)])


def write_split(
    root: Path, found: Found, split: str, schema: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> list[str]:
    """Write a split as Parquet under the name that its files have, so that they are found together."""
    name = found.files(split)[0].removeprefix(f"{found.config.folder}/").split("/")[0]
    stem = posixpath.join(found.config.folder, re.sub(r"(?i)(-\d{5}-of-\d{5})?(\.parquet|\.jsonl(\.gz)?)?$", "", name))
    return write_named(root, stem, schema, found.config.table, batches)
