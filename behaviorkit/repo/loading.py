"""A tree's rows as `datasets` objects."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

import datasets
import pyarrow as pa
from datasets.iterable_dataset import ArrowExamplesIterable

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.repo.layout import Found
from behaviorkit.repo.tree import BUILD_RECORD, HubTree, Tree

Loaded: TypeAlias = datasets.Dataset | datasets.DatasetDict | datasets.IterableDataset | datasets.IterableDatasetDict


def load(found: Found, split: str | None, streaming: bool) -> Loaded:
    """One split, or a dict of them all. Only their files are touched."""
    files = {name: found.whole_files(name) for name in (found.splits if split is None else [str(split)])}
    features = features_of(found, [path for paths in files.values() for path in paths])
    loaded = {name: (_stream if streaming else _cache)(found, name, features) for name in files}
    if split is not None:
        return loaded[str(split)]
    return datasets.IterableDatasetDict(loaded) if streaming else datasets.DatasetDict(loaded)


def features_of(found: Found, paths: Sequence[str]) -> datasets.Features:
    return datasets.Features.from_arrow_schema(found.schema(paths))


def info_of(found: Found, features: datasets.Features) -> datasets.DatasetInfo:
    description = found.config.description if found.tree.exists(BUILD_RECORD) else found.config.stated
    return datasets.DatasetInfo(description, features=features, config_name=found.config.name)


def content_key(tree: Tree, paths: Sequence[str], features: datasets.Features) -> str:
    """Names a cache entry by what is in the files, so that a rebuild in place is never served old rows."""
    contents = [f"{tree.commit}/{path}" if isinstance(tree, HubTree) else tree.sha256(path) for path in paths]
    return hashlib.sha256(repr((__version__, contents, features)).encode()).hexdigest()[:32]


def _cache(found: Found, split: str, features: datasets.Features) -> datasets.Dataset:
    tree, schema = found.tree, features.arrow_schema

    def convert(path: str) -> Path:
        cached = Path(
            datasets.config.HF_DATASETS_CACHE, "behaviorbench", f"{content_key(tree, [path], features)}.arrow"
        )
        if not cached.exists():
            with output.whole_file(cached) as scratch, pa.ipc.new_stream(str(scratch), schema) as writer:
                for batch in tree.batches([path], schema):
                    writer.write_batch(batch)
        return cached

    with ThreadPoolExecutor(min(pa.cpu_count(), 8)) as pool:
        shards = list(pool.map(convert, found.files(split)))
    info = info_of(found, features)
    parts = [datasets.Dataset.from_file(str(shard), info, datasets.NamedSplit(split)) for shard in shards]
    return parts[0] if len(parts) == 1 else datasets.concatenate_datasets(parts, info, datasets.NamedSplit(split))


def _stream(found: Found, split: str, features: datasets.Features) -> datasets.IterableDataset:
    # `from_generator` is the public way, but it goes row by row and loses the type of a null.
    arguments = {"tree": found.tree, "paths": list(found.files(split)), "schema": features.arrow_schema}
    rows = ArrowExamplesIterable(tables, arguments)
    return datasets.IterableDataset(rows, info_of(found, features), datasets.NamedSplit(split))


def tables(tree: Tree, paths: list[str], schema: pa.Schema) -> Iterator[tuple[int, pa.Table]]:
    """Numbered batches, as `datasets` wants them."""
    return enumerate(map(pa.table, tree.batches(paths, schema, rows=1024)))
