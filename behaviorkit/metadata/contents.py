"""What a tree's data files hold: sizes, hashes, rows and columns. It is all that the metadata is written from."""

import gzip
import hashlib
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base.errors import InputError
from behaviorkit.base.progress import Progress
from behaviorkit.metadata import columns
from behaviorkit.metadata.columns import Shape
from behaviorkit.repo import layout, shipping
from behaviorkit.repo.layout import Found
from behaviorkit.repo.spec import Benchmark, Config
from behaviorkit.repo.tree import Tree

MANIFEST = "metadata/manifest.json"
GENERATOR = "behaviorbench"


@dataclass(frozen=True)
class File:
    path: str
    bytes: int
    sha256: str
    rows: int | None
    """None for a file that belongs to no config."""
    unpacked: int = 0
    """For Parquet, the bytes before compression."""
    schema: pa.Schema | None = None


@dataclass(frozen=True)
class Described:
    """A config as it is in one tree."""

    found: Found
    files: Mapping[str, tuple[File, ...]]
    """The files that each split is read from."""
    schema: pa.Schema
    columns: tuple[Shape, ...]

    @property
    def config(self) -> Config:
        return self.found.config

    @property
    def name(self) -> str:
        return card_name(self.config)

    @property
    def rows(self) -> dict[str, int]:
        return {split: sum(file.rows or 0 for file in files) for split, files in self.files.items()}

    @property
    def loadable(self) -> bool:
        """`datasets` reads all of a repo's configs with one reader, so the card can point at Parquet only."""
        return set(self.found.splits) <= set(self.found.parquet)

    @property
    def digest(self) -> str:
        hashes = [f"{split} {file.sha256}" for split, files in self.files.items() for file in files]
        return hashlib.sha256("\n".join(hashes).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Contents:
    origin: str
    files: Mapping[str, File]
    configs: tuple[Described, ...]
    theirs: Mapping[str, str]
    """The publishers' descriptions of columns."""

    def places(self) -> dict[str, tuple[Described, str]]:
        """The config and split of each data file."""
        return {
            path: (one, split)
            for one in self.configs
            for split, paths in (*one.found.parquet.items(), *one.found.jsonl.items())
            for path in paths
        }

    def manifest(self) -> dict[str, Any]:
        places = self.places()
        files: dict[str, dict[str, Any]] = {}
        for path, file in self.files.items():
            files[path] = {"bytes": file.bytes, "sha256": file.sha256}
            if path in places:
                files[path] |= {"rows": file.rows, "config": places[path][0].name, "split": places[path][1]}
        return {"format_version": 1, "generator": GENERATOR, "origin": self.origin, "files": files}


def card_name(config: Config) -> str:
    """The name that `load_dataset` takes."""
    return config.aliases[0] if config.aliases else config.name


def survey(tree: Tree, benchmark: Benchmark, theirs: Mapping[str, str], progress: Progress) -> Contents:
    found = tree.require_configs(benchmark)
    tables = {path for one in found for paths in (*one.parquet.values(), *one.jsonl.values()) for path in paths}
    others = {path for folder in shipping.DATA_FOLDERS for path in tree.paths(folder) if not benchmark.excludes(path)}
    paths = sorted(tables | others)
    files = {}
    with ThreadPoolExecutor() as threads:
        for file in threads.map(lambda path: _file(tree, path, path in tables), paths):
            files[file.path] = file
            progress("Hashing files", len(files), len(paths))
    configs = []
    for one in found:
        splits = {split: tuple(files[path] for path in tree.files(one, split)) for split in one.splits}
        schema = tree.schema(one, [file.path for split in splits.values() for file in split])
        configs.append(Described(one, splits, schema, columns.shapes(schema, one.config.table.columns, theirs)))
    return Contents(tree.origin, files, tuple(configs), theirs)


def unpacked_size(footer: pq.FileMetaData) -> int:
    """A Parquet file's bytes before compression."""
    return sum(footer.row_group(index).total_byte_size for index in range(footer.num_row_groups))


def _file(tree: Tree, path: str, is_table: bool) -> File:
    with tree.open(path):  # which refuses an LFS pointer, or a file that cannot be read
        identity = (path, tree.size(path), tree.sha256(path))
    if not is_table:
        return File(*identity, rows=None)
    if not layout.is_parquet(path):
        return File(*identity, rows=_count_lines(tree, path))
    with tree.parquet(path) as parquet:
        return File(*identity, parquet.metadata.num_rows, unpacked_size(parquet.metadata), parquet.schema_arrow)


def _count_lines(tree: Tree, path: str) -> int:
    with tree.open(path) as file:
        try:
            lines = gzip.open(file) if path.lower().endswith(".gz") else file  # noqa: SIM115
            return sum(bool(line.strip(b"\xef\xbb\xbf \t\r\n")) for line in lines)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{tree.where(path)}: not a whole gzip file. Fetch or compress it again.") from None
