"""The tree under check: each file is opened once, and what is wrong with it is kept for the checks to report."""

import glob
import gzip
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base.errors import InputError
from behaviorkit.checks.findings import CannotCheck, Finding, Severity, Skipped
from behaviorkit.checks.kinds import SQL_TYPES, declared, kinds
from behaviorkit.metadata.texts import MAX_BYTES, decode
from behaviorkit.repo import layout
from behaviorkit.repo.layout import Found
from behaviorkit.repo.shipping import leads_out
from behaviorkit.repo.spec import Benchmark, Config, Table
from behaviorkit.repo.tree import BUILD_RECORD, Tree, is_lfs_pointer

T = TypeVar("T")
THREADS = min(os.cpu_count() or 1, 8)
_SQL_MEMORY = "1.5GiB"
_NO_CONFIG = Config("", "", Table("", "", ()), "", {})


@dataclass
class File:
    """A file that ships."""

    path: str
    config: Config = _NO_CONFIG
    split: str = ""
    fault: tuple[str, str, str] | None = None
    """Why it cannot be read: a code, a message and a place."""
    sha256: str | None = None
    """None if the bytes are not there to hash."""
    parquet: Path | None = None
    """Where its rows are: the file itself, or a scratch copy of a JSON Lines file."""
    footer: Any = None
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))

    @property
    def rows(self) -> int:
        return self.footer.num_rows if self.footer else 0


class Subject:
    """What a check is given. Whatever it asks for that is missing or broken raises `CannotCheck`."""

    def __init__(self, tree: Tree, benchmark: Benchmark, paths: Sequence[str], scratch: Path) -> None:
        self.tree = tree
        self.benchmark = benchmark
        self.scratch = scratch
        self.configs = tree.configs(benchmark)
        self.published = not tree.exists(BUILD_RECORD)
        """The tree is its publishers', so this project's own rules do not bind it."""
        self.own_rule: Severity = "warning" if self.published else "error"
        """The severity of going against one of those rules."""
        self.tolerance = 0.00501 if self.published else 1e-9
        """How far two copies of a number may be apart. Publishers may have rounded one to two decimals."""
        self.files = {path: File(path) for path in paths}
        for found in self.configs.values():
            for split, names in (*found.parquet.items(), *found.jsonl.items()):
                self.files |= {path: File(path, found.config, split) for path in names}
        self._kept: dict[object, Any] = {}
        self._locks: dict[object, Lock] = {}
        self._querying = Lock()
        settings: dict[str, Any] = {
            "memory_limit": _SQL_MEMORY,
            "threads": THREADS,
            "temp_directory": str(scratch / "spill"),
        }
        self.database = duckdb.connect(config={**settings, "autoinstall_known_extensions": False})
        self.database.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")

    def once(self, make: Callable[..., T], *arguments: Any) -> T:
        """`make(subject, *arguments)`, computed one time for all checks and threads."""
        with self._locks.setdefault((make, arguments), Lock()):
            if (make, arguments) not in self._kept:
                self._kept[make, arguments] = make(self, *arguments)
            return self._kept[make, arguments]

    def recorded(self, *keys: str) -> dict[str, Any]:
        """A section of the build record, such as options; empty if there is none."""
        section = self.once(_record)
        for key in keys:
            section = section[key] if isinstance(section.get(key), dict) else {}
        return section

    @property
    def tables_only(self) -> bool:
        """Such a build has no card or other metadata, unless it was described later."""
        return self.recorded("options").get("tables_only") is True

    def broken(self, paths: Iterable[str]) -> list[Skipped]:
        return [Skipped(path, "the file cannot be read") for path in paths if self.files[path].fault]

    def broken_data(self) -> list[Skipped]:
        return self.broken(filter(layout.is_data, self.files))

    def file(self, path: str) -> File:
        if path not in self.files:
            raise CannotCheck(path, "the file is not there")
        if self.files[path].fault:
            raise CannotCheck(path, "the file cannot be read")
        return self.files[path]

    def data(self) -> Iterator[File]:
        """The data files that can be read."""
        return (file for file in self.files.values() if file.parquet and not file.fault)

    def text(self, path: str) -> str:
        self.file(path)
        if self.tree.size(path) > MAX_BYTES:
            raise CannotCheck(path, f"the file is over {MAX_BYTES >> 20} MiB")
        return decode(self.tree.local(path).read_bytes())

    def chunks(self, path: str) -> Iterator[bytes]:
        """The file's bytes, unpacked if its name says gzip."""
        with (gzip.open if path.lower().endswith(".gz") else open)(self.tree.local(path), "rb") as file:
            while chunk := file.read(4 << 20):
                yield chunk

    def json(self, path: str) -> Any:
        try:
            return json.loads(self.text(path))
        except (ValueError, RecursionError):
            raise CannotCheck(path, "the file is not JSON") from None

    def json_fault(self, path: str) -> Finding | None:
        try:
            json.loads(self.text(path))
        except (ValueError, RecursionError) as error:
            place = f"line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            return Finding(path, f"is not JSON ({getattr(error, 'msg', 'too large or deep')})", place)
        return None

    def count(self, paths: Sequence[str]) -> int:
        return sum(self.file(path).rows for path in paths)

    def has(self, paths: Sequence[str], name: str) -> bool:
        return all(_select(self.file(path), name) for path in paths)

    def table(self, paths: Sequence[str], *columns: str) -> str:
        """SQL for these columns of these files, with `_file` (an index into `paths`) and `_row` (in it, from 1).

        A declared column gets its declared type. `target.choice` is read from a struct or from JSON text.
        """
        selects = []
        for index, file in enumerate(map(self.file, paths)):
            if missing := [name for name in columns if not _select(file, name)]:
                raise CannotCheck(file.path, f"it has no column {missing[0]}")
            names = "".join(f"{_select(file, name)} AS {quoted(name)}, " for name in dict.fromkeys(columns))
            source = f"{literal(glob.escape(str(file.parquet)))}, file_row_number = true, hive_partitioning = false"
            selects.append(f"SELECT {names}{index} AS _file, file_row_number + 1 AS _row FROM read_parquet({source})")
        return f"({' UNION ALL '.join(selects)})"

    def query(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self.cursor() as cursor:
            return cursor.execute(sql, values).fetchall()

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """One at a time: a query uses every core, and two large ones would starve each other of memory."""
        with self._querying, self.database.cursor() as cursor:
            yield cursor

    def load(self, file: File) -> None:
        """Hash the file, and read a data file's footer."""
        try:
            if fault := self._absent(file.path):
                file.fault = fault
                return
            file.sha256 = self.tree.sha256(file.path)
        except OSError as error:
            file.fault = ("file-unreadable", f"cannot be read ({error.strerror})", "")
            return
        if layout.is_data(file.path):
            try:
                self._load_rows(file)
            except (InputError, pa.ArrowException, OSError, RecursionError, UnicodeError) as error:
                if getattr(error, "errno", None):
                    raise
                self.broke(file, str(error) or type(error).__name__)
        elif file.path.lower().endswith(".gz"):
            try:
                sum(map(len, self.chunks(file.path)))
            except (gzip.BadGzipFile, EOFError, zlib.error):
                file.fault = ("gzip-broken", "not a whole gzip file", "")

    def broke(self, file: File, error: str, place: str = "") -> None:
        """Note that a data file's rows cannot be read."""
        reason = error.splitlines()[0].removeprefix(self.tree.where(file.path))
        if layout.is_parquet(file.path):
            file.fault = ("parquet-broken", f"not a whole Parquet file ({reason.rstrip('. ')})", place)
            return
        where, _, what = reason.partition(": ")
        what = what.rpartition(". ")[0] or reason
        file.fault = ("gzip-broken" if "gzip" in what else "jsonl-broken", what, where.strip(", "))

    def _absent(self, path: str) -> tuple[str, str, str] | None:
        local = self.tree.local(path)
        if leads_out(self.tree, path):
            return "link-outside", "is reached through a link that leads out of the tree", ""
        if not local.is_file():
            return "file-unreadable", "is a link to nothing" if local.is_symlink() else "is not a regular file", ""
        with local.open("rb") as file:
            if is_lfs_pointer(file.read(256)):
                return "lfs-pointer", "is a Git LFS pointer, not the data", ""
        return None

    def _load_rows(self, file: File) -> None:
        local = self.tree.local(file.path)
        if not layout.is_parquet(file.path):
            local = self.scratch / f"{id(file)}.parquet"
            schema = self.tree.schema(Found(file.config, {}, {}), [file.path])
            with pq.ParquetWriter(local, schema, compression="zstd", use_dictionary=False) as writer:
                for batch in self.tree.batches([file.path], schema):
                    writer.write_batch(batch)
        with pq.ParquetFile(local) as reader:
            file.footer, file.schema, file.parquet = reader.metadata, reader.schema_arrow, local


def _select(file: File, name: str) -> str | None:
    have = kinds(file.schema)
    top, _, inner = name.partition(".")
    if name in have:
        value = ".".join(map(quoted, name.split(".")))
    elif have.get(top) == "string":
        value = f"CASE WHEN json_valid({quoted(top)}) THEN {quoted(top)} ->> {literal(f'$.{inner}')} END"
    else:
        return None
    column = dict(declared(file.config.table.columns)).get(name)
    return (
        f"TRY_CAST({value} AS {SQL_TYPES[column.type]})" if column and not (column.fields or column.is_list) else value
    )


def _record(subject: Subject) -> dict[str, Any]:
    try:
        subject.file(BUILD_RECORD)
        return subject.tree.record or {}
    except (CannotCheck, InputError):
        return {}


def all_files(found: Found) -> list[str]:
    """A config's files over all splits, twins left out."""
    return [path for split in found.splits for path in found.files(split)]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
