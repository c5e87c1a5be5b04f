"""Read a release as its users will: with plain `load_dataset`, and with mlcroissant.

Both take time in proportion to all that a card or a Croissant file lists, on every call. So each is given a part at a
time. Between them the parts hold every config, every RecordSet and every kind of field.
"""

import copy
import glob
import io
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, first_cause
from behaviorkit.base.work import Progress, in_threads
from behaviorkit.dataset.by_datasets import loaded
from behaviorkit.dataset.config import Config
from behaviorkit.files import opening
from behaviorkit.files.documents import as_list, objects_in
from behaviorkit.files.parquetfile import unpacked_size

WHOLE_BYTES = 128 << 20
WHOLE_ROWS = 200_000
"""Past either, only the first row of each of a config's files is loaded: `datasets` would unpack it all to disk."""
FIRST_ROWS = 20
"""mlcroissant converts every row of a file before it gives the first, so it gets a copy of this many."""
_RECORD_SETS_AT_ONCE = 8


def is_large(config: Config) -> bool:
    footers = [file.table.scan.footer for file in config.filled_files]
    return sum(config.rows.values()) > WHOLE_ROWS or sum(map(unpacked_size, footers)) > WHOLE_BYTES


def load_config(config: Config, address: str, revision: str | None = None) -> None:
    """Load a staged config from its folder, or from a repo at a `revision`. What `datasets` raises is passed on.

    The first config is loaded as users do it, which tries the whole card. Each other gets a card of its own entries.
    """
    card = config.dataset.card
    streaming = revision is not None or is_large(config)
    source: str | dict[str, Any] = address
    # `datasets` takes a [2024] in a folder's path for a pattern, and prefers a local folder to a repo of that name.
    is_plain = not Path(address).exists() if revision else not glob.has_magic(address)
    if not is_plain or config.name != next(iter(card.configs)):
        root = f"hf://datasets/{address}@{revision}" if revision else glob.escape(address)
        files = [
            {"split": split, "path": [f"{root}/{pattern}" for pattern in patterns]}
            for split, patterns in card.patterns(config.name).items()
        ]
        source = {"configs": [card.configs[config.name] | {"data_files": files}]}
        revision = None
        if config.name in card.infos:
            source["dataset_info"] = [card.infos[config.name]]
    # A stream decodes far more than its first row in batches of the default size, which is a whole row group.
    options = {"batch_size": 512} if streaming else {}
    with loaded(source, config.name, revision=revision, streaming=streaming, **options) as splits:
        for name, rows in splits.items():
            if streaming:
                shards = [rows.shard(rows.num_shards, index) for index in range(rows.num_shards)]
                in_threads(lambda shard: next(iter(shard)), shards)
            elif len(rows) != config.rows[name]:
                raise ValueError(f"{name} gives {len(rows):,} rows, and its files hold {config.rows[name]:,}")


def readers(document: Mapping[str, Any], progress: Progress) -> Iterator["CroissantReader"]:
    """Our Croissant file in parts, each with a few of its RecordSets.

    A RecordSet keeps its key and its first field. Of the others it keeps those of a kind that no earlier one had.
    """
    seen: set[str] = set()

    def reduced(record_set: Mapping[str, Any]) -> dict[str, Any]:
        fields: list[Any] = []
        for field in record_set["field"]:
            kind = _kind_of(field)
            if kind not in seen or not fields or {"@id": field["@id"]} in record_set.get("key", ()):
                fields.append(field)
            seen.add(kind)
        return {**record_set, "field": fields}

    inline, stored = [], []
    for record_set in document["recordSet"]:
        if "data" in record_set:
            inline.append(record_set)
        else:
            stored.append(reduced(record_set))
    for start in range(0, len(stored) or 1, _RECORD_SETS_AT_ONCE):
        progress("Reading RecordSets", start, len(stored))
        part = stored[start : start + _RECORD_SETS_AT_ONCE]
        ids = {node.get("@id") for node in objects_in(part)}
        files = [file for file in document["distribution"] if file["@id"] in ids] or document["distribution"]
        part += [record_set for record_set in inline if record_set["field"][0]["@id"] in ids]
        yield CroissantReader({**document, "distribution": files, "recordSet": part})


def _kind_of(field: Mapping[str, Any]) -> str:
    """All that could make mlcroissant fail on a field: its type, its nesting, and any odd character in a name."""
    odd_name = "" if re.fullmatch(r"[A-Za-z]\w*", field["name"], re.ASCII) else field["name"]
    traits = [field.get(key) for key in ("dataType", "arrayShape", "references")]
    inner = [(_kind_of(sub), sub["source"].get("transform")) for sub in field.get("subField", ())]
    return str([odd_name, traits, inner])


class CroissantReader:
    """A Croissant document that mlcroissant has validated. It is given as a dict, as the NeurIPS checker gives it.

    A FileSet that no archive or repo contains can only be found from the `file` that the document was read from.
    """

    def __init__(self, document: Mapping[str, Any], file: Path | None = None) -> None:
        import mlcroissant

        contexts = [node["@context"] for node in objects_in(document) if "@context" in node]
        if not all(isinstance(context, dict) and "@import" not in context for context in contexts):
            raise InputError("@context is not written out in the file, and mlcroissant needs that")
        with _logged() as logged:
            try:
                self.dataset = mlcroissant.Dataset(
                    jsonld=file if file and loose_file_sets(document) else copy.deepcopy(dict(document))
                )
            except Exception as error:
                raise InputError(f"mlcroissant refuses it: {first_cause(error)}") from None
        self.warnings = [warning for message in logged for warning in _listed_in(message)]
        self._metadata = self.dataset.metadata
        self.record_sets: dict[str, Any] = {node.uuid: node for node in self._metadata.record_sets}

    def sources(self, record_set: str) -> set[str]:
        """The ids of all that a RecordSet is read from: files, sets of files, and other RecordSets' fields."""
        seen = set()
        waiting = list(self.record_sets[record_set].fields)
        while waiting:
            node = waiting.pop()
            if node.uuid not in seen:
                seen.add(node.uuid)
                waiting += self._metadata.ctx.graph.predecessors(node)
        return seen

    def urls(self, record_set: str) -> dict[str, str]:
        """The URL of each file that must be fetched to read a RecordSet, by the file's id."""
        sources = self.sources(record_set)
        files = self._metadata.file_objects
        return {file.uuid: file.content_url for file in files if file.uuid in sources and not file.contained_in}

    def first_record(
        self,
        record_set: str,
        local: Mapping[str, Path],
        download: bool = False,
        is_hashed: bool = False,
    ) -> dict[str, Any]:
        """Read a RecordSet's first record.

        `local` has files by id. With `download`, the others are fetched by their URLs, past any cache.

        With `is_hashed`, the caller has already held the local files to the hashes in the document.
        """
        needed = self.urls(record_set)
        mapping = self._metadata.ctx.mapping
        with output.scratch_folder() as scratch, _logged():
            files = self._metadata.file_objects
            hashes = [file.sha256 for file in files]
            try:
                for index, file in enumerate(files):
                    # mlcroissant downloads to a mapped path that does not exist, and to none that does.
                    spare = Path(scratch, str(index))
                    if file.uuid in needed and file.uuid in local:
                        mapping[file.uuid] = _bounded(file, local[file.uuid], spare, is_hashed)
                    elif not file.contained_in:
                        mapping[file.uuid] = spare
                        if not download:
                            spare.touch()
                with redirect_stderr(io.StringIO()):
                    return next(iter(self.dataset.records(record_set)))
            except StopIteration:
                raise InputError(f"mlcroissant finds no record in the RecordSet {record_set}") from None
            except Exception as error:
                if output.is_disk_full(error):
                    raise
                raise InputError(f"mlcroissant cannot read the RecordSet {record_set}: {first_cause(error)}") from error
            finally:
                for file, stated in zip(files, hashes, strict=True):
                    file.sha256 = stated
                # mlcroissant keeps every table that it has read, and has no public way to let them go.
                for operation in self.dataset.operations.operations:
                    vars(operation).pop("_output", None)


def _listed_in(message: str) -> list[str]:
    """mlcroissant logs its warnings as a list under one heading. Any other message stands by itself."""
    return re.split(r" - +\[Metadata[^]]*\] ", message)[1:] or [message]


def loose_file_sets(document: Mapping[str, Any]) -> list[str]:
    """The ids of the FileSets that stand for files beside the Croissant file."""
    ids = []
    for node in as_list(document.get("distribution")):
        if isinstance(node, dict) and "FileSet" in str(node.get("@type")) and not node.get("containedIn"):
            ids.append(str(node.get("@id")))
    return ids


def _bounded(file: Any, path: Path, spare: Path, is_hashed: bool) -> Path:
    """The file itself or, for a Parquet file whose hash is right, a copy of its first rows."""
    try:
        parquet = pq.ParquetFile(path, pre_buffer=False)
    except (pa.ArrowInvalid, OSError):
        return path
    with parquet:
        if parquet.metadata.num_rows <= FIRST_ROWS or not (is_hashed or file.sha256 == opening.sha256(path)):
            return path
        pq.write_table(pa.table(next(parquet.iter_batches(FIRST_ROWS))), spare)
    file.sha256 = opening.sha256(spare)
    return spare


@contextmanager
def _logged() -> Iterator[list[str]]:
    """mlcroissant's warnings, which it would otherwise print."""
    messages: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            messages.append(" ".join(record.getMessage().split()))
        return False

    loggers = [logging.getLogger(name) for name in (None, "absl")]
    for logger in loggers:
        logger.addFilter(keep)
    try:
        yield messages
    finally:
        for logger in loggers:
            logger.removeFilter(keep)
