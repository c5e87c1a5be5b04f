"""Checks of what must not ship: excluded data, secrets, and what lies outside the tree."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base import secrets
from behaviorkit.checks.findings import Finding, Outcome, Skipped, dataset_check, row_check
from behaviorkit.checks.rows import Rows
from behaviorkit.dataset import layout, settings, shipping
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.file import File
from behaviorkit.files.comparing import text_bytes

_OVERLAP = 512
"""Bytes of one block that are searched again with the next, for a secret that spans the two."""


@dataset_check("file-unreadable", f"Check its permissions, or exclude it in {settings.PATH}.", waivable=False)
def file_unreadable(dataset: Dataset) -> Iterator[Finding]:
    for path, reason in dataset.reasons.items():
        if reason == shipping.UNLISTED:
            yield Finding(path[:-1], "this folder cannot be listed, so its files would be left out")


def _would_ship(dataset: Dataset, path: str) -> bool:
    """Whether the path lies where a release takes all that it finds."""
    return path.split("/")[0] in shipping.FOLDERS and path not in dataset.tree.ignored


@dataset_check("folder-excluded", "Remove the folder. `behaviorbench release` leaves it out.", waivable=False)
def folder_excluded(dataset: Dataset) -> Iterator[Finding]:
    benchmark = dataset.benchmark
    for entry in dataset.tree.entries:
        folder = entry.removesuffix("/")
        parent, _, name = folder.rpartition("/")
        if entry == folder or entry in dataset.tree.ignored or benchmark.excludes(f"{parent}/"):
            continue
        has_data = benchmark.excludes(entry) and any(map(layout.is_table, dataset.tree.paths(folder)))
        is_error = name.lower() in benchmark.excluded or (has_data and _would_ship(dataset, folder))
        if is_error or has_data:
            yield Finding(
                folder, f"this folder is no part of {benchmark.name}", severity=None if is_error else "warning"
            )


@dataset_check("file-excluded", "Remove the file, or rename it if it does belong.", waivable=False)
def file_excluded(dataset: Dataset) -> Iterator[Finding]:
    benchmark = dataset.benchmark
    for path in filter(layout.is_table, dataset.tree.paths()):
        if _would_ship(dataset, path) and benchmark.excludes(path) and not benchmark.excludes(path.rpartition("/")[0]):
            yield Finding(path, f"its name marks it as no part of {benchmark.name}")


@dataset_check("link-outside", "Put a copy of what it leads to in the link's place, or remove it.", waivable=False)
def link_outside(dataset: Dataset) -> Iterator[Finding]:
    for path, reason in dataset.reasons.items():
        if reason == shipping.LINKED and path.endswith("/") and dataset.tree.real_path(path) is None:
            yield Finding(path[:-1], "is a link to a folder outside the tree")


@dataset_check("secret", "Revoke it, and take it out of the file and its history.", waivable=False, of_metadata=True)
def secret(dataset: Dataset) -> Iterator[Outcome]:
    """The rows have a check of their own, but a table has more: column names, a footer, a title or an envelope."""
    for path, file in dataset.files.items():
        if file.fault:
            yield Skipped(path)
            continue
        if file.is_table:
            for found in secrets.ANY.findall(str([file.schema.names, file.marks]).replace("\\n", " ")):
                yield Finding(path, f"holds {secrets.kind(found)}", "the column names or the footer")
        if not file.is_table or not file.table.scan.is_plain:
            yield from dict.fromkeys(_secrets_in(file))


def _secrets_in(file: File) -> Iterator[Finding]:
    line, tail = 1, b""
    for block in file.open().blocks():
        content = tail + block.replace(b"\0", b"")  # which makes ASCII of UTF-16
        if secrets.clues(content):
            for match in secrets.ANY.finditer(content.decode("latin-1")):
                number = line + content.count(b"\n", 0, match.start())
                yield Finding(file.path, f"holds {secrets.kind(match[0])}", f"line {number}")
        tail = content[-_OVERLAP:]
        line += content[:-_OVERLAP].count(b"\n")


@row_check("secret-in-rows", "Revoke it, take it out of the input, and make the table again.", waivable=False)
def secret_in_rows(rows: Rows) -> Iterator[Finding]:
    for cells in rows.texts:
        if cells.where(_holds_secret) is not None:
            for name, pattern in secrets.PATTERNS.items():
                mask = cells.where(partial(_holds_secret, pattern=pattern))
                yield from rows.flag(mask, f"{cells.name} holds {name}", cells, show=False)


def _holds_secret(values: pa.Array, pattern: str = secrets.ANY.pattern) -> pa.Array | None:
    content, offsets = text_bytes(values)
    if not (clues := secrets.clues(content.data)):
        return None
    near = np.unique(np.searchsorted(offsets, clues, side="right") - 1)
    mask = np.zeros(len(values), bool)
    mask[near] = pc.match_substring_regex(values.take(near), pattern).fill_null(False)
    return pa.array(mask)
