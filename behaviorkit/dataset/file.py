"""One file of a dataset: its bytes, its text and, if it is a table, how it is read."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base.errors import FileError, warn
from behaviorkit.base.work import cached
from behaviorkit.dataset import layout, settings, shipping
from behaviorkit.dataset.by_datasets import ReadByDatasets
from behaviorkit.dataset.card import BY_DATASETS, class_names
from behaviorkit.dataset.declarations import STAGED_RECORD
from behaviorkit.dataset.hub import HubUnreachableError
from behaviorkit.files import documents, opening, tables
from behaviorkit.files.opening import InputFile
from behaviorkit.files.rows import Note

if TYPE_CHECKING:
    from behaviorkit.dataset.config import Config, Split
    from behaviorkit.dataset.dataset import Dataset

MAX_TEXT = 32 << 20
"""Characters in a card, a page or a file of metadata."""


class LinkError(FileError):
    """A file is reached through a symbolic link that leaves the tree, or leads to what must not ship."""


class File:
    """Any file of a dataset, or a table that is one key of a JSON file. Facts raise FileError if it is unreadable."""

    def __init__(self, dataset: "Dataset", path: str) -> None:
        self.dataset = dataset
        self.path = path
        self.is_parquet = tables.is_parquet(path)
        part = None if dataset.tree.exists(path) else tables.PART.fullmatch(path)
        self.stored, self.key = part.group("file", "key") if part else (path, "")
        """The path of its bytes. For data.json#train that is data.json, and the key is train."""
        self.listed = dataset.tree.snapshot.files.get(self.stored) if dataset.tree.snapshot else None
        """What the Hub says of a repo's file."""
        self.notes: list[Note] = []
        """What had to be assumed in order to read it."""
        self.fault: FileError | None = None
        """Why `Dataset.read_all` could not read it."""
        self.parquet: Path | None = None
        """Where `Dataset.read_all` left its rows as Parquet: the file itself, or a scratch copy of a text file."""

    @property
    def local(self) -> Path:
        return self.dataset.tree.local(self.stored)

    @property
    def size(self) -> int:
        return self.listed.size if self.listed else self.local.stat().st_size

    @cached
    def sha256(self) -> str:
        return (self.listed and self.listed.sha256) or opening.sha256(self.local)

    @property
    def is_hashed(self) -> bool:
        """Whether its bytes could be read, although its rows may be damaged."""
        return not self.fault or "sha256" in vars(self)

    def has_bytes_of(self, other: "File") -> bool:
        """Whether two files are the same. A repo's file is known by the hash that the Hub lists, and not fetched."""
        if self.size != other.size:
            return False
        if self.listed and other.listed:
            return self.listed.git_id == other.listed.git_id or self.sha256 == other.sha256
        if other.listed:
            return other.has_bytes_of(self)
        return self.listed.describes(other.local, other.sha256) if self.listed else self.sha256 == other.sha256

    def open(self, peek: bool = False) -> InputFile:
        return self.dataset.tree.open(self.stored, peek, encoding=self.encoding)

    @property
    def encoding(self) -> str | None:
        """That of its text, if this is not Unicode. A release records it, and one that does not had assumed cp1252."""
        dataset = self.dataset
        if dataset.encoding or self.path in (settings.PATH, STAGED_RECORD) or self.is_parquet:
            return dataset.encoding
        return dataset.settings.encoding or (dataset.staged.get("encoding", "cp1252") if dataset.staged else None)

    def _note(self, file: InputFile, note: Note) -> None:
        if note not in self.notes:
            self.notes.append(note)
            if self.dataset.warns:
                warn(f"{file}: {note}")

    def require_no_doubt(self) -> None:
        """Refuse a table that was read in one of two ways which give other rows, unless its owners accept that."""
        waived = [waiver.code for waiver in self.dataset.settings.waive]
        for note in self.notes:
            if note.is_error and note.code not in waived:
                mend = "`behaviorbench check` prints the lines that settle it."
                raise FileError(self.table.file, note.message.rstrip("."), mend, note.place)

    @cached
    def text(self) -> str:
        return documents.read_text(self.open(), MAX_TEXT, keep_ends=True)

    # As a table.

    @property
    def is_table(self) -> bool:
        """Whether it is in a config. Only then does it have a `split`, a `config` and a `schema`."""
        return self.path in self.dataset.places

    @property
    def split(self) -> "Split":
        return self.dataset.places[self.path]

    @property
    def config(self) -> "Config":
        return self.split.config

    @property
    def is_extract(self) -> bool:
        """Whether this is a CSV or JSON table beside a benchmark's, from which none of its splits is read."""
        if (
            not self.dataset.benchmark.is_known
            or not layout.is_table(self.path)
            or layout.is_benchmark_format(self.path)
        ):
            return False
        return not (self.is_table and self.config.is_declared and self in self.split.files)

    @cached
    def card_options(self) -> dict[str, Any]:
        """How the card says to read it. A release's card lists only Parquet, so its record keeps what was said."""
        dataset = self.dataset
        is_benchmarks = dataset.benchmark.is_known and layout.is_benchmark_format(self.path)
        if not layout.is_table(self.path) or self.is_parquet or is_benchmarks or self.key:
            return {}
        unlisted = dataset.remembered("unlisted", lambda: layout.found_by_datasets(dataset.tree.paths()))
        stated = dataset.card.reading_options(self.path, unlisted)
        if any(options != stated[0] for options in stated):
            reason = "the card's configs read it in different ways"
            raise FileError(self.open(peek=True), reason, "Save each table as a file of its own.")
        return stated[0] if stated else dataset.staged.get("reading", {}).get(self.path, {})

    def _table(self, peek: bool) -> tables.TableFile:
        stated = self.dataset.settings
        card = self.card_options
        if BY_DATASETS in card:
            return ReadByDatasets.of(self.open(), card[BY_DATASETS])
        headers = [names for glob, names in stated.header.items() if settings.covers([glob], self.stored)]
        reading = tables.Reading(
            header=headers[0] if headers else tuple(map(str, documents.as_list(card.get("header")))),
            quoted=card.get("quoted", True) and not settings.covers(stated.unquoted, self.path),
            delimiter=card.get("delimiter", "").replace("\\t", "\t"),
            field=self.key or str(card.get("field", "")),
            decimal_mark=stated.decimal_mark,
            types=tuple((name, pa.type_for_alias(kind)) for name, kind in stated.types.items()),
        )
        return tables.open_table(self.open(peek), reading, self._note)

    @cached
    def table(self) -> tables.TableFile:
        return self._table(peek=self.dataset.streaming)

    @property
    def start(self) -> tables.TableFile:
        """The table, for one who reads only its start or its footer. A repo's file is not downloaded for that."""
        return self._table(peek=True) if self.listed and "table" not in vars(self) else self.table

    @cached
    def outline(self) -> tables.Outline:
        """A file that cannot be read has the usual one. Whoever reads its rows will be told why."""
        with suppress(FileError, HubUnreachableError):
            return self.start.outline if tables.format_of(self.path) == "json" else tables.Outline()
        return tables.Outline()

    @property
    def parts(self) -> list[str]:
        """For a JSON object of splits, the path of the table under each key."""
        paths = [f"{self.path}#{key}" for key in self.outline.keys]
        splits = set(map(layout.split_named_by, self.outline.keys)) - {None}
        if len(paths) == 1:  # then the file is an ordinary table, unless its own name would put it in another split
            splits -= {layout.split_named_by(layout.table_name(self.path)) or "train"}
        return paths if splits and all(map(tables.PART.fullmatch, paths)) else []

    @property
    def changes(self) -> list[Note]:
        """How the table that is loaded differs from what a text file says, and where."""
        if self.is_parquet or not self.rows or self not in self.config.read_files:
            return []
        # The other keys of an object of splits are tables too, and an id that is declared as text was never a number.
        as_text = [f"column {field.name}" for field in self.config.declared_schema if field.type == pa.string()]
        notes = []
        for note in self.table.scan.changes_under(self.schema):
            is_in_another_table = self.key and note.message == tables.KEYS_LEFT
            if not is_in_another_table and (tables.is_json(self.path) or note.place not in as_text):
                notes.append(note)
        return notes

    @property
    def classes(self) -> dict[str, list[str]]:
        """The names of the classes in each column, as `datasets` saved them beside the rows."""
        metadata = self.start.scan.schema.metadata if self.start.format == "parquet" else None
        stored = json.loads((metadata or {}).get(b"huggingface", "{}"))
        return class_names(stored.get("info", {}).get("features", {}))

    @cached
    def columns(self) -> frozenset[str] | None:
        """Its columns, but for a pandas index. None if it cannot be read, which whoever reads it will be told."""
        try:
            return frozenset(name for name in self.start.columns if not tables.is_index_name(name))
        except tables.NotATableError:
            return frozenset()
        except (FileError, HubUnreachableError):
            return None

    @property
    def marks(self) -> dict[bytes, bytes] | None:
        """What a Parquet file's footer says of it. A damaged one says nothing: whoever reads the rows reports that."""
        with suppress(FileError):
            return self.start.scan.footer.metadata if self.is_parquet and not self.fault else None
        return None

    @property
    def rows(self) -> int:
        """0 for a file with a `fault`, and for one that is in no config."""
        return self.table.rows if self.is_table and not self.fault else 0

    @cached
    def schema(self) -> pa.Schema:
        """Its own columns. Those of a text file that a split is read from have the types that the config needs."""
        if self.is_parquet:
            return self.table.scan.schema
        wide = self.config.schema if self.rows and self in self.config.read_files else self.config.schema_of([self])
        return pa.schema(map(wide.field, self.table.scan.schema.names))

    def batches(self, schema: pa.Schema, rows: int = 4096) -> Iterator[pa.RecordBatch]:
        """Its rows. Those of a text file come from its scratch copy if there is one, which spares parsing it again."""
        if self.parquet and not self.is_parquet:
            return tables.ParquetTable(InputFile(self.parquet)).batches(schema, rows)
        return self.table.batches(schema, rows)

    # The steps of `Dataset.read_all`.

    def attempt(self, step: Callable[["File"], object]) -> None:
        try:
            if not self.fault:
                step(self)
        except FileError as error:
            self.fault = error

    def read(self) -> tuple[str, int]:
        """Make sure that the bytes are there and may ship, and return their hash and their number of rows."""
        dataset = self.dataset
        target = dataset.tree.real_path(self.stored)
        if target is None or (target != self.stored and shipping.is_withheld(target, dataset.reasons)):
            reason = f"is a link to {target}, which must not ship" if target else "is a link that leads out of the tree"
            if target is None or self.local.exists():
                raise LinkError(dataset.tree.where(self.path), reason, "Put a copy in its place, or remove it.")
        file = self.open()
        file.is_gzipped()  # which refuses a Git LFS pointer
        if dataset.scratch and not self.is_table and self.path.lower().endswith(".gz"):
            file.require_promised_gzip()
            sum(map(len, file.blocks()))
        sha256 = self.sha256
        if self.is_table and dataset.scratch and "json" in self.table.format:
            self.table.scan_and_save(self._scratch_writer)
        # A further copy of a split is parsed only for the checks.
        is_parsed = self.is_table and (dataset.scratch or self in self.split.files)
        return sha256, self.table.scan.rows if is_parsed else self.rows

    def convert(self) -> None:
        """Have a table's rows as Parquet, with the types of its config."""
        if self.is_table and self.is_parquet:
            self.parquet = self.local
        elif self.is_table and self.dataset.scratch and not (self.parquet and self.table.scan.schema == self.schema):
            self.table.save(self._scratch_writer, self.schema)

    def _scratch_writer(self, schema: pa.Schema) -> pq.ParquetWriter:
        self.parquet = Path(self.dataset.scratch or "", f"{id(self)}.parquet")
        return pq.ParquetWriter(self.parquet, schema, compression="lz4", use_dictionary=False, write_statistics=False)
