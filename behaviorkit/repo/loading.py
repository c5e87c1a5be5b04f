"""A tree's rows as `datasets` objects."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import datasets
import pyarrow as pa
from datasets.iterable_dataset import ArrowExamplesIterable

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.files.tables import Scan, common_schema, is_json
from behaviorkit.repo.layout import Found
from behaviorkit.repo.survey import in_threads
from behaviorkit.repo.tree import BUILD_RECORD, HubTree, Tree

Loaded: TypeAlias = datasets.Dataset | datasets.DatasetDict | datasets.IterableDataset | datasets.IterableDatasetDict


def load(found: Found, split: str | None, streaming: bool) -> Loaded:
    """One split, or a dict of them all. Only their files are touched."""
    files = {name: found.whole_files(name) for name in (found.splits if split is None else [str(split)])}
    paths = [path for some in files.values() for path in some]
    if streaming:
        features = features_of(found, paths)
        loaded = {name: _stream(found, name, features) for name in files}
    else:
        features, cached = _cache(found, paths)
        loaded = {name: _from_cache(found, name, features, [cached[path] for path in files[name]]) for name in files}
    if split is not None:
        return loaded[str(split)]
    return datasets.IterableDatasetDict(loaded) if streaming else datasets.DatasetDict(loaded)


def features_of(found: Found, paths: Sequence[str]) -> datasets.Features:
    return datasets.Features.from_arrow_schema(found.schema(paths))


def info_of(found: Found, features: datasets.Features) -> datasets.DatasetInfo:
    description = found.config.description if found.tree.exists(BUILD_RECORD) else found.config.stated
    return datasets.DatasetInfo(description, features=features, config_name=found.config.name)


def content_key(tree: Tree, paths: Sequence[str], features: datasets.Features | None) -> str:
    """Names a cache entry by what is in the files, so that a rebuild in place is never served old rows."""
    contents = [f"{tree.commit}/{path}" if isinstance(tree, HubTree) else tree.listed_sha256(path) for path in paths]
    return hashlib.sha256(repr((__version__, contents, features, tree.settings.encoding)).encode()).hexdigest()[:32]


def _cache(found: Found, paths: Sequence[str]) -> tuple[datasets.Features, dict[str, Path]]:
    """The features of these files, and each one's rows as an Arrow file in the cache of `datasets`.

    A JSON file is saved while its types are found. It is read again only if other files call for wider ones.
    """
    tree = found.tree

    def saved(path: str, features: datasets.Features | None, write: Callable[[Path], None]) -> Path:
        cached = Path(
            datasets.config.HF_DATASETS_CACHE, "behaviorbench", f"{content_key(tree, [path], features)}.arrow"
        )
        if not cached.exists():
            with output.whole_file(cached) as scratch:
                write(scratch)
        return cached

    def survey(path: str) -> tuple[Scan, Path | None]:
        if not is_json(path):
            return tree.scan(path), None
        cached = saved(path, None, tree.table(path).save_json_as_arrow)
        with pa.ipc.open_stream(str(cached)) as reader:
            return Scan(0, reader.schema, "json"), cached

    def conform(path: str) -> Path:
        def write(target: Path) -> None:
            with pa.ipc.new_stream(str(target), features.arrow_schema) as writer:
                for batch in tree.batches([path], features.arrow_schema):
                    writer.write_batch(batch)

        scan, cached = surveyed[path]
        return cached if cached and scan.schema == features.arrow_schema else saved(path, features, write)

    surveyed = dict(zip(paths, in_threads(survey, paths), strict=True))
    schema = common_schema((scan for scan, _ in surveyed.values()), found.declared_schema)
    features = datasets.Features.from_arrow_schema(schema)
    return features, dict(zip(paths, in_threads(conform, paths), strict=True))


def _from_cache(found: Found, split: str, features: datasets.Features, shards: Sequence[Path]) -> datasets.Dataset:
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
