"""A dataset repo, on disk or on the Hub: find and read its files."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, LfsPointerError, unknown_name
from behaviorkit.base.hashing import sha256
from behaviorkit.files import jsonl
from behaviorkit.repo import hub, layout
from behaviorkit.repo.layout import Found
from behaviorkit.repo.spec import Benchmark

BUILD_RECORD = "metadata/build.json"
FORMAT_VERSION = 1
"""Of a built tree. Raise it only together with a reader for the older ones."""

Source = str | os.PathLike[str]


def is_lfs_pointer(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a Git LFS pointer, however an editor saved it."""
    text = head[:256].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return text.startswith((b"version https://git-lfs.github.com/spec/", b"version https://hawser.github.com/spec/"))


def open_tree(source: "Source | Tree", revision: str | None = None) -> "Tree":
    """A folder if there is one of that name, as in `load_dataset`; else a repo id."""
    if isinstance(source, Tree):
        return source
    path = Path(source).expanduser()
    if path.is_dir():
        if revision is not None:
            raise InputError(f'{source} is a folder here, so it has no revision "{revision}". Leave the revision out.')
        return Tree(path)
    if path.exists() or not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise InputError(f"{source}: no such folder. Give a dataset's folder, or a Hub repo id such as owner/name.")
    return HubTree(source, revision)


class Tree:
    """A folder. Paths in and out are relative to it, with forward slashes."""

    def __init__(self, root: Path, name: str | None = None) -> None:
        self.root = root.absolute()
        self.name = name or str(root)
        self._schemas: dict[tuple[str, ...], pa.Schema] = {}
        output.require_settled(root)

    def paths(self, folder: str = "", recursive: bool = True) -> list[str]:
        """The files in a folder, sorted. Hidden ones and virtual environments are passed over."""
        found = []
        for parent, folders, files in os.walk(self.root / folder):
            folders[:] = [
                f for f in folders if recursive and f[0] != "." and not Path(parent, f, "pyvenv.cfg").exists()
            ]
            found += [Path(parent, name).relative_to(self.root).as_posix() for name in files if name[0] != "."]
        return sorted(found)

    def exists(self, path: str) -> bool:
        return (self.root / path).is_file()

    def size(self, path: str) -> int:
        return (self.root / path).stat().st_size

    def local(self, path: str) -> Path:
        """The file on this disk; a Hub repo's is downloaded first."""
        return self.root / path

    def sha256(self, path: str) -> str:
        return sha256(self.local(path))

    def where(self, path: str) -> str:
        """The path as a message should show it."""
        return path if self.name == "." else f"{self.name}/{path}"

    @cached_property
    def record(self) -> dict[str, Any] | None:
        """metadata/build.json, which only trees made by this project have."""
        if not self.exists(BUILD_RECORD):
            return None
        with self.open(BUILD_RECORD) as file:
            try:
                record = json.load(file)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{self.where(BUILD_RECORD)}: not JSON ({error}). Restore it, or build again."
                ) from None
        if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
            raise InputError(f"{self.where(BUILD_RECORD)}: no format_version. Restore it, or build again.")
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.where(BUILD_RECORD)}: format {record['format_version']} is newer than this release reads "
                f"({FORMAT_VERSION}). Upgrade behaviorbench."
            )
        return record

    @property
    def origin(self) -> str:
        """simulated, rebuilt or published."""
        return "published" if self.record is None else str(self.record.get("origin", "rebuilt"))

    def configs(self, benchmark: Benchmark) -> dict[str, Found]:
        """The configs that have files here: the declared ones in their order, then any others."""
        found: dict[str, Found] = {}
        for folder in dict.fromkeys(config.folder for config in benchmark.configs):
            paths = [path for path in self.paths(folder, recursive=bool(folder)) if not benchmark.excludes(path)]
            declared = [config for config in benchmark.configs if config.folder == folder]
            found |= {one.config.name: one for one in layout.find(declared, folder, paths)}
        return {config.name: found[config.name] for config in benchmark.configs if config.name in found} | found

    def require_configs(self, benchmark: Benchmark) -> list[Found]:
        """As `configs`, but a tree with none is refused."""
        found = list(self.configs(benchmark).values())
        if not found:
            raise InputError(
                f"{self.name} has no {benchmark.name} data. Give the folder that holds the dataset's card."
            )
        return found

    def find(self, benchmark: Benchmark, config: str) -> Found:
        found = self.require_configs(benchmark)
        for one in found:
            if config in (one.config.name, *one.config.aliases):
                return one
        raise unknown_name("config", config, (one.config.name for one in found), self.name)

    def files(self, found: Found, split: str) -> tuple[str, ...]:
        """One split's files, all of them."""
        if split not in found.splits:
            raise unknown_name("split", split, found.splits, f"{self.name}, {found.config.name}")
        layout.require_whole(map(self.where, found.files(split)))
        return found.files(split)

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        """The file's bytes. An LFS pointer is refused."""
        with self._open(path) as file:
            if is_lfs_pointer(file.read(256)):
                raise LfsPointerError(
                    f"{self.where(path)} is a Git LFS pointer, not the data. "
                    "In the clone that it came from, run: git lfs install && git lfs pull"
                )
            file.seek(0)
            yield file

    @contextmanager
    def _open(self, path: str) -> Iterator[IO[bytes]]:
        try:
            file = self.local(path).open("rb")
        except OSError as error:
            raise InputError(f"{self.where(path)}: {error.strerror}. Restore the file.") from None
        with file:
            yield file

    @contextmanager
    def parquet(self, path: str) -> Iterator[pq.ParquetFile]:
        with self.open(path) as file:
            try:
                yield pq.ParquetFile(file, pre_buffer=False)
            except (pa.ArrowInvalid, OSError) as error:
                if getattr(error, "errno", None) or hub.is_connection_failure(error):
                    raise
                reason = str(error).splitlines()[0]
                raise InputError(f"{self.where(path)}: not a whole Parquet file ({reason}). Fetch it again.") from None

    def _rows(self, paths: Sequence[str]) -> Iterator[jsonl.Rows]:
        for path in paths:
            with self.open(path) as file:
                yield from jsonl.read_rows(file, self.where(path))

    def schema(self, found: Found, paths: Sequence[str]) -> pa.Schema:
        """One schema that holds every value in these files. For JSON Lines this reads them through."""
        key = tuple(paths)
        if key not in self._schemas:
            schemas = []
            for path in filter(layout.is_parquet, paths):
                with self.parquet(path) as file:
                    schemas.append(file.schema_arrow.remove_metadata())
            lines = [path for path in paths if not layout.is_parquet(path)]
            known = {one.name: one.type for schema in (found.config.table.schema, *schemas) for one in schema}
            schemas.append(jsonl.infer_schema(self._rows(lines), pa.schema(known)))
            self._schemas[key] = _unify(schemas)
        return self._schemas[key]

    def batches(self, paths: Sequence[str], schema: pa.Schema, rows: int = 4096) -> Iterator[pa.RecordBatch]:
        """The files' rows in bounded batches. Only the columns of `schema` are read; one that a file lacks is null."""
        for path in paths:
            if not layout.is_parquet(path):
                yield from (jsonl.to_batch(objects, schema) for objects in self._rows([path]))
                continue
            with self.parquet(path) as file:
                present = [name for name in schema.names if name in file.schema_arrow.names]
                yield from (_conform(batch, schema) for batch in file.iter_batches(rows, columns=present))

    def read(self, found: Found, split: str, columns: Sequence[str] | None = None) -> pa.Table:
        """One split in memory. Of `columns`, those that the split lacks are left out."""
        paths = self.files(found, split)
        schema = self.schema(found, paths)
        if columns is not None:
            schema = pa.schema([schema.field(name) for name in columns if name in schema.names])
        return pa.Table.from_batches(self.batches(paths, schema), schema)


def _unify(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """Every column of any schema. One whose types cannot be widened into each other becomes text."""
    fields = []
    for name in dict.fromkeys(name for schema in schemas for name in schema.names):
        alone = [pa.schema([(name, one.type)]) for schema in schemas for one in schema if one.name == name]
        try:
            fields.append(pa.unify_schemas(alone, promote_options="permissive").field(0))
        except pa.ArrowException:
            fields.append(pa.field(name, pa.string()))
    return pa.schema(fields)


def _conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    def column(field: pa.Field) -> pa.Array:
        if field.name not in batch.schema.names:
            return pa.nulls(batch.num_rows, field.type)
        try:
            return batch[field.name].cast(field.type)
        except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
            return jsonl.to_array(batch[field.name].to_pylist(), field.type)

    return pa.record_batch([column(field) for field in schema], schema=schema)


class HubTree(Tree):
    """A Hub repo, pinned to one commit. A file is fetched when it is first read."""

    def __init__(self, repo_id: str, revision: str | None = None) -> None:
        self._listing = hub.list_repo(repo_id, revision)
        self.name = self.repo_id = repo_id
        self.commit = self._listing.commit
        self.offline = self._listing.offline
        """The Hub could not be reached, so this is the commit that data was last fetched from."""
        self.streaming = False
        """Read by ranges, and keep nothing on disk."""
        self._fetched: dict[str, Path] = {}
        self._schemas = {}

    def paths(self, folder: str = "", recursive: bool = True) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        inside = (path.removeprefix(prefix) for path in self._listing.files if path.startswith(prefix))
        return sorted(prefix + path for path in inside if "/." not in f"/{path}" and (recursive or "/" not in path))

    def exists(self, path: str) -> bool:
        return path in self._listing.files

    def size(self, path: str) -> int:
        return self._listing.files[path].size

    def local(self, path: str) -> Path:
        if path not in self._fetched:
            self._fetched[path] = hub.download(self._listing, path)
            if layout.is_data(path):
                self._listing.save()
        return self._fetched[path]

    @contextmanager
    def _open(self, path: str) -> Iterator[IO[bytes]]:
        streamed = self.streaming and not self.offline
        with hub.stream(self._listing, path) if streamed else super()._open(path) as file:
            yield file
