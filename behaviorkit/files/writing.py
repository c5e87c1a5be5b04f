"""Writing tables and YAML. Parquet suits the Hub: small row groups, a page index, bounded shards, stable chunks."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from behaviorkit.files.values import kinds

ROW_GROUP_BYTES = 40 << 20
"""Uncompressed. The Hub's viewer wants under 100 MB."""
SHARD_BYTES = 400 << 20
"""On disk. A shard ends with the row group that takes it past this."""
_CHUNKS = {"min_chunk_size": 768 << 10, "max_chunk_size": 1536 << 10}
"""Pages end where their content says, so an edit changes few of them. Bytes under the minimum are not hashed."""
_NOT_TEXT_ELSEWHERE = re.compile(r"[-+]?(\d[\d_]*\.?[\d_]*|\.[\d_]+)([eE][-+]?\d+)?|[-+]?0o[0-7_]+|[yYnN]")
"""What PyYAML leaves bare, and other readers of YAML take for a number or a boolean, such as 08 or 1e3."""


class _Sink(io.BufferedWriter):
    """A file whose failure waits for `check`: Arrow aborts the process if a write fails inside a chunked column."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            super().write(data)
        except OSError as error:
            self._error = error
        return len(data)

    def check(self) -> None:
        if self._error:
            raise self._error


class ShardWriter:
    """Writes batches to `name(0)`, `name(1)`, and so on. No file is made until there is a row.

    `distinct` names the columns whose values rarely repeat, where a dictionary or statistics would only cost time.
    `footer` is added to each file's metadata, and is no part of its schema.
    """

    def __init__(
        self,
        name: Callable[[int], Path],
        schema: pa.Schema,
        distinct: Collection[str] = (),
        shard_bytes: float | None = None,
        footer: Mapping[bytes, bytes] | None = None,
    ) -> None:
        self._footer = dict(footer or {})
        self.paths: list[Path] = []
        self._name = name
        self._shard_bytes = shard_bytes or SHARD_BYTES
        self._schema = schema
        repeating = [field for field in schema if field.name not in distinct]
        texts = [name for name, kind in kinds(repeating).items() if kind == "string"]
        self._dictionaries = [name.replace("[]", ".list.element") for name in texts]
        self._statistics = [field.name for field in repeating]
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    def write(self, rows: pa.Table | pa.RecordBatch) -> None:
        for piece in _bounded(pa.table(rows)):
            if self._waiting_bytes + piece.nbytes > ROW_GROUP_BYTES:
                self._flush()
            self._waiting.append(piece)
            self._waiting_bytes += piece.nbytes

    def _flush(self) -> None:
        if not self._waiting:
            return
        if self._writer is None:
            path = self._name(len(self.paths))
            self.paths.append(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._sink = _Sink(io.FileIO(path, "w"))
            self._writer = pq.ParquetWriter(
                self._sink,
                self._schema,
                compression="zstd",
                use_dictionary=self._dictionaries,
                write_statistics=self._statistics,
                write_page_index=True,
                use_content_defined_chunking=_CHUNKS,
                data_page_size=2 * _CHUNKS["max_chunk_size"],
            )
        group = pa.concat_tables(self._waiting)
        self._waiting, self._waiting_bytes = [], 0
        self._writer.write_table(group, row_group_size=len(group))
        self._sink.check()
        if self._sink.tell() > self._shard_bytes:
            self._close()

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            with self._sink:
                writer.add_key_value_metadata(self._footer)
                writer.close()
            self._sink.check()

    def __enter__(self) -> "ShardWriter":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._flush()
        finally:
            self._close()


def write_shards(
    root: Path,
    stem: str,
    schema: pa.Schema,
    batches: Iterable[pa.Table | pa.RecordBatch],
    distinct: Collection[str] = (),
    shard_bytes: float | None = None,
    footer: Mapping[bytes, bytes] | None = None,
) -> list[str]:
    """Write STEM.parquet under `root`, or its numbered shards, and return their paths from there."""
    with ShardWriter(lambda index: root / f"{stem}.{index}.part", schema, distinct, shard_bytes, footer) as writer:
        for batch in batches:
            writer.write(batch)
    paths = []
    for index, part in enumerate(writer.paths):
        path = f"{shard_name(stem, index, len(writer.paths))}.parquet"
        part.rename(root / path)
        paths.append(path)
    return paths


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text stays text: a cell that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_harmless, row) for row in rows)
    return text.getvalue()


def _harmless(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        style = ">" if len(text) > 90 else None
        if _NOT_TEXT_ELSEWHERE.fullmatch(text):
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(list, _Dumper.represent_list)


def yaml_text(value: Any, on_one_line: bool = False) -> str:
    """YAML in which text stays text, for any reader."""
    width = math.inf if on_one_line else 110
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=on_one_line, width=width
    )


def shard_name(stem: str, index: int, count: int) -> str:
    return stem if count == 1 else f"{stem}-{index:05d}-of-{count:05d}"


def _bounded(rows: pa.Table) -> Iterator[pa.Table]:
    half = len(rows) // 2
    if half and rows.nbytes > ROW_GROUP_BYTES:
        yield from _bounded(rows[:half])
        yield from _bounded(rows[half:])
    elif rows:
        yield rows
