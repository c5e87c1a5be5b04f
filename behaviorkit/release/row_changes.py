"""Which rows of a split differ between two revisions. One pass over its files leaves a hash of every row and cell."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, permutations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from behaviorkit.base.results import Change, LabelShift, Move, RowCounts, RowExample, SplitDetails
from behaviorkit.base.secrets import redact
from behaviorkit.checks.repeats import Places
from behaviorkit.dataset.file import File
from behaviorkit.dataset.layout import common_length
from behaviorkit.files.comparing import Leeway, column_hashes, logical_type, mix, row_hashes
from behaviorkit.files.parquetfile import unpacked_size

EXAMPLES = 3
LABEL_NAME = re.compile(r"(^|[\W_])(labels?|class|target|choice|direction|answer|category|gold)($|[\W_])", re.I)
_MOST_LABELS = 2000
_MOST_CATEGORIES = 12
"""In a column that is not named like a label."""
_BATCH_BYTES = 32 << 20
_SHOWN_CHARACTERS = 80


@dataclass
class HashedRows:
    """One revision of a split. Rows are numbered through its files. The cells' hashes wait on disk."""

    files: Sequence[File]
    schema: pa.Schema
    other: pa.Schema
    """The same columns, with the types that the other revision has."""
    key: Sequence[str]
    leeway: Leeway
    scratch: Path

    def read(self) -> None:
        """Hash every row. Without a key, a row is known by its content, apart from a column that names its split."""
        key = self.key or [name for name in self.schema.names if name != "split"] or ["split"]
        rows = [np.empty(0, np.uint64)]
        keys = rows.copy()
        self.labels = {name: Counter[str]() for name in self._label_columns()}
        for file in self.files:
            footer = file.table.scan.footer
            row_bytes = unpacked_size(footer) // max(footer.num_rows, 1) if footer else 0
            for batch in file.table.batches(self.schema, min(max(_BATCH_BYTES // (row_bytes + 1), 1), 1 << 16)):
                cells = column_hashes(batch, self.other, self.leeway)
                rows.append(row_hashes(cells, cells))
                keys.append(row_hashes(cells, key))
                if self.key:
                    with self._saved.open("ab") as saved:
                        np.column_stack(list(cells.values())).astype(np.uint32).tofile(saved)
                self._count_labels(batch)
        self.rows = np.concatenate(rows)
        self.keys = np.concatenate(keys)

    @property
    def _saved(self) -> Path:
        return self.scratch / str(id(self))

    def saved_cells(self) -> np.ndarray:
        """A hash for each row and column."""
        return np.memmap(self._saved, np.uint32, "r").reshape(len(self.rows), -1)

    def _label_columns(self) -> list[str]:
        """The columns that are named like labels or, if none is, all that could hold a few categories."""
        discrete = []
        for own, other in zip(self.schema, self.other, strict=True):
            if _is_discrete(own.type) and _is_discrete(other.type) and own.name not in (*self.key, "split"):
                discrete.append(own.name)
        return list(filter(LABEL_NAME.search, discrete)) or discrete

    def _count_labels(self, batch: pa.RecordBatch) -> None:
        for name, counts in list(self.labels.items()):
            most = _MOST_LABELS if LABEL_NAME.search(name) else _MOST_CATEGORIES
            found = batch[name].cast(logical_type(batch[name].type)).drop_null().value_counts()
            if len(found) <= most:
                counts.update({str(entry["values"]): entry["counts"] for entry in found.to_pylist()})
            if max(len(found), len(counts)) > most:
                del self.labels[name]


def _is_discrete(kind: pa.DataType) -> bool:
    return logical_type(kind) in (pa.string(), pa.bool_()) or pa.types.is_integer(kind)


def matched(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of equal hashes on the two sides. Repeats pair off one to one, in order."""
    return np.intersect1d(_distinct(old), _distinct(new), assume_unique=True, return_indices=True)[1:]


def _distinct(hashes: np.ndarray) -> np.ndarray:
    """Each hash mixed with the number of equal ones before it."""
    ordered = np.sort(hashes)
    earlier = np.zeros(len(hashes), np.uint64)
    if (ordered[1:] == ordered[:-1]).any():
        earlier[np.argsort(hashes, kind="stable")] = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    return mix(hashes, earlier)


class SplitChange:
    """Rows by their numbers on their side."""

    def __init__(self, old: HashedRows, new: HashedRows) -> None:
        self.old = old
        self.new = new
        same_old, same_new = matched(old.rows, new.rows)
        gone = np.delete(np.arange(len(old.rows)), same_old)
        come = np.delete(np.arange(len(new.rows)), same_new)
        before, after = matched(old.keys[gone], new.keys[come]) if old.key else (gone[:0], come[:0])
        order = np.argsort(after)
        self.removed = np.delete(gone, before)
        self.added = np.delete(come, after)
        self._changed_from = gone[before[order]]
        self._changed_to = come[after[order]]
        self.counts = RowCounts(added=len(self.added), removed=len(self.removed), changed=len(after))

    def details(self, is_whole_split: bool) -> SplitDetails:
        columns = {}
        if self.counts["changed"]:
            was, now = self.old.saved_cells(), self.new.saved_cells()
            for index, name in enumerate(self.new.schema.names):
                if count := np.count_nonzero(was[self._changed_from, index] != now[self._changed_to, index]):
                    columns[name] = int(count)
        labels = {}
        for name, before in self.old.labels.items():
            after = self.new.labels.get(name, before)
            # Labels recur. A column of free answers, each given once, has no balance to shift.
            if after != before and 2 * len(before | after) <= max(before.total(), after.total()):
                old, new = dict(before.most_common()), dict(after.most_common())
                labels[name] = LabelShift(old=old, new=new, is_whole_split=is_whole_split)
        examples = []
        for old_row, new_row in zip(self._changed_from[:EXAMPLES], self._changed_to, strict=False):
            examples.append(self._example("changed", old_row, new_row))
        examples += [self._example("removed", row, None) for row in self.removed[:EXAMPLES]]
        examples += [self._example("added", None, row) for row in self.added[:EXAMPLES]]
        return SplitDetails(columns=columns, labels=labels, examples=examples)

    def _example(self, change: Change, old_row: int | None, new_row: int | None) -> RowExample:
        old: dict[str, Any] = {}
        new: dict[str, Any] = {}
        for values, side, row in ((old, self.old, old_row), (new, self.new, new_row)):
            if row is not None:
                file, number = Places(side.files).locate(row)
                values.update(file.table.row(number, side.schema).to_pylist()[0])
        names = [name for name in self.new.schema.names if name not in self.new.key]
        if old and new:
            differs = self.old.saved_cells()[old_row] != self.new.saved_cells()[new_row]
            names = list(compress(self.new.schema.names, differs))
        return RowExample(
            change=change,
            file=file.path,
            row=number + 1,
            key={name: shown((new or old)[name]) for name in self.new.key},
            old={name: shown(old[name], new.get(name)) for name in names if old},
            new={name: shown(new[name], old.get(name)) for name in names if new},
        )


def shown(value: Any, other: Any = None) -> Any:
    """A value as JSON can hold it, without secrets. A long one is cut to where it begins to differ from `other`."""
    if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    text = redact(_as_text(value))
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    alike = common_length([text, redact(_as_text(other or ""))])
    start = max(alike - _SHOWN_CHARACTERS // 4, 0)
    end = start + _SHOWN_CHARACTERS
    return f"{'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)


def moves(changes: Mapping[str, SplitChange]) -> list[Move]:
    """The rows that were removed from one split and added to another. Each row moves once at most."""
    gone = {split: change.old.keys[change.removed] for split, change in changes.items()}
    come = {split: change.new.keys[change.added] for split, change in changes.items()}
    found = []
    for source, target in permutations(changes, 2):
        before, after = matched(gone[source], come[target])
        gone[source] = np.delete(gone[source], before)
        come[target] = np.delete(come[target], after)
        if len(before):
            found.append(Move(old_split=source, new_split=target, rows=len(before)))
    return found
