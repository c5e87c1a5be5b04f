"""A tree's rows as `datasets` objects."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import datasets
import pyarrow as pa
from datasets.iterable_dataset import ArrowExamplesIterable

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.base.work import in_threads
from behaviorkit.dataset.dataset import Config, File, Split
from behaviorkit.files.tables import Scan, TableFile, common_schema

Loaded: TypeAlias = datasets.Dataset | datasets.DatasetDict | datasets.IterableDataset | datasets.IterableDatasetDict


def load(config: Config, name: str | None) -> Loaded:
    """One split, or a dict of them all. Only their files are touched."""
    names = config.splits if name is None else [str(name)]
    splits = [config.split(split) for split in names]
    files = [file for split in splits for file in split.files]
    if config.dataset.streaming:
        info = info_of(config, files, config.schema_of(files))
        loaded = datasets.IterableDatasetDict({split.name: _stream(split, info) for split in splits})
    else:
        schema, cached = _cache(config, files)
        info = info_of(config, files, schema)
        loaded = datasets.DatasetDict({split.name: _from_cache(split, info, cached) for split in splits})
    for file in files:
        file.require_no_doubt()
    return loaded if name is None else loaded[str(name)]


def info_of(config: Config, files: Sequence[File], schema: pa.Schema) -> datasets.DatasetInfo:
    spec = config.spec
    features = datasets.Features.from_arrow_schema(schema)
    description = spec.stated if config.dataset.origin_of(files) == "published" else spec.description
    return datasets.DatasetInfo(description, features=features, config_name=spec.name)


def content_key(files: Sequence[File], schema: pa.Schema | None) -> str:
    """Names a cache entry by what is in the files and how they are read, so that no edit is served old rows."""
    contents = [(file.listed or file.sha256, file.start.options) for file in files]
    types = schema and schema.serialize().to_pybytes()
    return hashlib.sha256(repr((__version__, contents, types)).encode()).hexdigest()[:32]


def _cache(config: Config, files: Sequence[File]) -> tuple[pa.Schema, dict[File, Path]]:
    """The schema of these files, and each one's rows as an Arrow file in the cache of `datasets`.

    A JSON file is saved while its types are found. It is read again only if other files call for wider ones.
    """

    def saved(file: File, schema: pa.Schema | None, write: Callable[[Any], None]) -> Path:
        cached = Path(datasets.config.HF_DATASETS_CACHE, "behaviorbench", f"{content_key([file], schema)}.arrow")
        if not cached.exists():
            with output.whole_file(cached) as scratch:
                write(partial(pa.ipc.new_stream, str(scratch)))
        return cached

    def scan(file: File) -> tuple[Scan, Path | None]:
        if "json" not in file.table.format:
            return file.table.scan, None
        cached = saved(file, None, file.table.scan_and_save)
        with pa.ipc.open_stream(str(cached)) as reader:
            return Scan(0, reader.schema, "json"), cached

    def conform(file: File) -> Path:
        found, cached = scanned[file]
        if cached and found.schema == schema:
            return cached
        return saved(file, schema, partial(file.table.save, schema=schema))

    scanned = dict(zip(files, in_threads(scan, files), strict=True))
    common = common_schema((found for found, _ in scanned.values()), config.declared_schema)
    schema = datasets.Features.from_arrow_schema(common).arrow_schema
    return common, dict(zip(files, in_threads(conform, files), strict=True))


def _from_cache(split: Split, info: datasets.DatasetInfo, cached: Mapping[File, Path]) -> datasets.Dataset:
    name = datasets.NamedSplit(split.name)
    info = info.copy()
    parts = [datasets.Dataset.from_file(str(cached[file]), info, name) for file in split.files]
    return parts[0] if len(parts) == 1 else datasets.concatenate_datasets(parts, info, name)


def _stream(split: Split, info: datasets.DatasetInfo) -> datasets.IterableDataset:
    # `from_generator` is the public way, but it goes row by row and loses the type of a null.
    arguments = {"tables": [file.table for file in split.files], "schema": info.features.arrow_schema}
    rows = ArrowExamplesIterable(numbered_batches, arguments)
    return datasets.IterableDataset(rows, info.copy(), datasets.NamedSplit(split.name))


def numbered_batches(tables: list[TableFile], schema: pa.Schema) -> Iterator[tuple[int, pa.Table]]:
    """The rows as `datasets` wants them."""
    return enumerate(pa.table(batch) for table in tables for batch in table.batches(schema, 1024))
