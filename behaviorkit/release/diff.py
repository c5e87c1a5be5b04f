"""What changed between two revisions of a dataset, and whether scores on the old one still hold.

Files with the same bytes are not read, and those of a Hub repo are not fetched.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, permutations
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base import output
from behaviorkit.base.results import (
    Change,
    ConfigDetails,
    DiffResult,
    DocumentChange,
    LabelShift,
    Move,
    Revision,
    RowCounts,
    RowExample,
    SplitDetails,
    Verdict,
)
from behaviorkit.base.secrets import redact
from behaviorkit.base.wording import first_few
from behaviorkit.base.work import Progress, in_threads, silent
from behaviorkit.dataset import layout, shipping, versions
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.dataset import Config, Dataset, File
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.files import tables, values
from behaviorkit.files.comparing import Leeway, cell_hashes, logical_type, mix, row_hashes
from behaviorkit.files.parquetfile import unpacked_size
from behaviorkit.metadata import statements, texts

_ALWAYS_WRITTEN = (statements.RAI, statements.RELEASE, "CHANGELOG.md")
_DIFFERENCES = ("splits", "added_columns", "removed_columns", "retyped_columns", "renamed_classes")
_DOCUMENT = re.compile(r"(docs|metadata)/.*|.*\.(md|rst|pdf|bib|cff)", re.IGNORECASE)
FilePair = tuple[list[File], list[File]]
"""The old files and the new."""


def diff(old: Dataset, new: Dataset, progress: Progress = silent) -> DiffResult:
    files = _file_changes(old, new, progress)
    configs, details = {}, {}
    for name in new.configs | old.configs:
        configs[name], found = _compare(old.configs.get(name), new.configs.get(name), progress)
        if found["change"] != "changed" or any(found.get(key) for key in _DIFFERENCES):
            details[name] = found
    scored = [name for name, config in old.configs.items() if config.spec.interface] or list(old.configs)
    others = _other_files(old, new, files)
    verdicts = {}
    for name, config in old.configs.items():
        tests = _test_splits(list(config.splits))
        is_changed = any(count for split in tests for count in configs[name][split].values())
        doubts = [f"{first_few(others)} changed"] if others else []
        # A column that holds the same values in another type changes no score.
        if name in details and name in new.configs:
            found = details[name]
            is_changed |= bool(found["removed_columns"] or found["renamed_classes"])
            if not is_changed and (added := _columns_in(new.configs[name], tests) & set(found["added_columns"])):
                doubts.append(f"{name} has the new column {first_few(sorted(added))}")
        verdicts[name] = Verdict(
            splits=tests,
            comparable=not (is_changed or doubts),
            counts=name in scored,
            doubts=[] if is_changed else doubts,
        )
    columns = [
        column for config in details.values() for split in config["splits"].values() for column in split["columns"]
    ]
    return DiffResult(
        format_version=1,
        old=_revision(old),
        new=_revision(new),
        configs=configs,
        details=details,
        files=files,
        documents=list(_document_changes(old, new, {path for paths in files.values() for path in paths})),
        verdicts=verdicts,
        comparable=all(verdicts[name]["comparable"] for name in scored),
        labels_changed=any(map(LABEL_NAME.search, columns)),
        verdict=_verdict({name: verdicts[name] for name in scored}, details),
    )


def _revision(dataset: Dataset) -> Revision:
    return Revision(name=dataset.name, commit=dataset.commit, version=versions.stated_in(dataset))


def _test_splits(splits: list[str]) -> list[str]:
    """The splits that scores on a config rest on: its test split, else any but train, else its only one."""
    named = [split for split in splits if layout.split_named_by(split) == "test"]
    return named or [split for split in splits if split != "train"] or splits


def _columns_in(config: Config, splits: list[str]) -> set[str]:
    files = [file for name, split in config.splits.items() if name in splits for file in split.files]
    return {name for file in files for name in file.start.scan.schema.names}


def _other_files(old: Dataset, new: Dataset, files: Mapping[Change, list[str]]) -> list[str]:
    """The changed files that are no table, document or metadata. They may hold labels, or what the rows name."""
    others = []
    for path in sorted(chain(*files.values())):
        sides = [side for side in (old, new) if path in side.files]
        is_table = any(path in side.stored_tables or path in side.checksum_lists for side in sides)
        if sides and not (is_table or _DOCUMENT.fullmatch(path) or shipping.ROOT_DOCUMENT.fullmatch(path)):
            others.append(path)
    return others


def _verdict(verdicts: Mapping[str, Verdict], details: Mapping[str, ConfigDetails]) -> str:
    broken, doubts, others = [], dict[str, None](), []
    for name, one in verdicts.items():
        if one["comparable"]:
            others.append(name)
        elif not one["doubts"]:
            broken.append(f"{name} ({', '.join(one['splits'])})")
        doubts |= dict.fromkeys(one["doubts"])
    if broken or doubts:
        verdict = f"Scores on the old test splits are not comparable: {first_few(broken, 6)} changed."
        if not broken:
            verdict = f"diff cannot tell whether old scores hold: {'; '.join(doubts)}."
        return f"{verdict} Scores on {first_few(others, 6)} are still comparable." if others else verdict
    verdict = "Scores on the old test splits are still comparable: their rows are the same."
    if any(config["splits"] for config in details.values()):
        return f"{verdict} Other splits changed, so a method that learns from those may score differently."
    return verdict


# Files.


def _file_changes(old: Dataset, new: Dataset, progress: Progress) -> dict[Change, list[str]]:
    """Of all of a repo's files, or those of a folder that would ship."""
    before, after = (set(side.tree.paths() if side.commit else side.shipped) for side in (old, new))
    both = sorted(before & after)
    same = in_threads(lambda path: old.file(path).has_bytes_of(new.file(path)), both, "Comparing files", progress)
    is_source = old.staged and not new.staged
    return {
        "added": sorted(after - before),
        "removed": sorted(path for path in before - after if not (is_source and _was_generated(old.file(path)))),
        "changed": [path for path, is_same in zip(both, same, strict=True) if not is_same],
    }


def _was_generated(file: File) -> bool:
    """Whether a release wrote this file, and did not copy it from its source."""
    if file.is_table:
        return tables.is_parquet(file.path) and len(file.split.forms) > 1
    if file.path == CARD:
        return "<!-- describe:contents" in file.text
    is_marked = file.path.endswith((".md", ".json", ".yaml")) and texts.is_generated(file.dataset, file.path)
    return is_marked or file.path in _ALWAYS_WRITTEN or file.path.startswith(f"{texts.ORIGINALS}/")


def _differing(old: Sequence[File], new: Sequence[File]) -> FilePair:
    """The files of each side that the other does not have, under any name, with the same settings for reading them."""
    left, unmatched = [], list(new)
    for file in old:
        candidates = sorted(unmatched, key=lambda other: other.path != file.path)
        copies = (one for one in candidates if file.has_bytes_of(one) and file.start.options == one.start.options)
        if same := next(copies, None):
            unmatched.remove(same)
        else:
            left.append(file)
    return left, unmatched


def _forms_to_compare(old: Config, new: Config, split: str) -> list[FilePair]:
    """The pairs of a split's forms that must agree. A split may be there in several formats.

    The forms that are loaded come first, unless one is a release's Parquet copy of a text file that both sides have.
    """
    absent: list[list[File]] = [[]]
    before, after = (side.split(split).forms if split in side.splits else absent for side in (old, new))
    pairs = [
        (one, other)
        for one in before
        for other in after
        if one and other and one[0].start.format == other[0].start.format
    ]
    if pairs and (old.dataset.staged or pairs[0][0] == before[0]) and (new.dataset.staged or pairs[0][1] == after[0]):
        return pairs
    return [(before[0], after[0]), *pairs]


# Configs.


def _compare(old: Config | None, new: Config | None, progress: Progress) -> tuple[dict[str, RowCounts], ConfigDetails]:
    """How many rows of each split differ, and how."""
    change: Change = "added" if old is None else "removed" if new is None else "changed"
    details = ConfigDetails(
        change=change,
        key=[],
        added_columns=[],
        removed_columns=[],
        retyped_columns={},
        renamed_classes=[],
        moved=[],
        splits={},
    )
    counts = {split: RowCounts(added=0, removed=0, changed=0) for side in (old, new) if side for split in side.splits}
    if old is None or new is None:
        for name, split in (name_split for side in (old, new) if side for name_split in side.splits.items()):
            counts[name][change] = sum(file.start.rows for file in split.files)
        return counts, details

    files: dict[str, FilePair] = {}
    is_whole = {}
    for name in counts:
        for before, after in _forms_to_compare(old, new, name):
            if any(unequal := _differing(before, after)):
                files[name], is_whole[name] = unequal, len(unequal[0]) == len(before)
                break
    if files or old.dataset.card.classes(old.name) != new.dataset.card.classes(new.name):
        was, now = _classes(old), _classes(new)
        details["renamed_classes"] = [name for name in was | now if was.get(name) != now.get(name)]
    if not files:
        return counts, details
    old_files, new_files = ([file for pair in files.values() for file in pair[side]] for side in (0, 1))
    leeway = Leeway.between(file.path for file in (*old_files, *new_files))
    schemas = _shared_columns(old, old_files, new, new_files, leeway, details)
    if not schemas[0].names:
        for name, (before, after) in files.items():
            counts[name]["removed"] = sum(one.table.rows for one in before)
            counts[name]["added"] = sum(one.table.rows for one in after)
        return counts, details

    with output.scratch_folder() as scratch:
        sides = [
            HashedRows(pair[side], schemas[side], schemas[1 - side], details["key"], leeway, scratch / f"{at}-{side}")
            for at, pair in enumerate(files.values())
            for side in (0, 1)
        ]
        in_threads(HashedRows.read, sides, f"Comparing {new.name}", progress)
        changes = dict(zip(files, map(SplitChange.of, sides[::2], sides[1::2]), strict=True))
        counts |= {name: one.counts for name, one in changes.items()}
        details["moved"] = moves(changes)
        details["splits"] = {
            name: one.details(is_whole[name]) for name, one in changes.items() if any(one.counts.values())
        }
    return counts, details


def _classes(config: Config) -> dict[str, list[str]]:
    """The names of the classes as `load_dataset` gives them: the card's, or else those of the first file."""
    return config.read_files[0].classes | config.dataset.card.classes(config.name)


def _shared_columns(
    old: Config, old_files: list[File], new: Config, new_files: list[File], leeway: Leeway, details: ConfigDetails
) -> tuple[pa.Schema, pa.Schema]:
    """The columns that both sides have, in one order and with each side's types. The others are noted in `details`.

    A side with no files is taken to have the other's columns.
    """
    sides = [files for files in (old_files, new_files) if files]
    typed = [files[0].config.schema_of(files) for files in sides if all(tables.is_parquet(one.path) for one in files)]
    declared = pa.schema((one.name, logical_type(one.type)) for one in typed[0]) if typed else new.declared_schema
    schemas = [tables.common_schema((file.table.scan for file in files), declared) for files in sides]
    numbers = [tables.index_columns([file.table for file in files]) for files in sides]
    before, after = ({one.name: one.type for one in schemas[at] if one.name not in numbers[at]} for at in (0, -1))
    shared = [name for name in after if name in before]
    keys = (config.key(schemas[-1]) for config in (new, old))
    details["key"] = next((list(key) for key in keys if key and set(key) <= set(shared)), [])
    details["added_columns"] = [name for name in after if name not in before]
    details["removed_columns"] = [name for name in before if name not in after]
    for name in shared:
        if _is_retyped(*(pair := [logical_type(before[name]), logical_type(after[name])]), has_text=leeway.from_text):
            details["retyped_columns"][name] = [values.dtype(kind) for kind in pair]
    return pa.schema((name, before[name]) for name in shared), pa.schema((name, after[name]) for name in shared)


def _is_retyped(*kinds: pa.DataType, has_text: bool) -> bool:
    """A text file does not say how wide its numbers are, and has no times. There only another kind of value counts."""
    if kinds[0] == kinds[1] or pa.null() in kinds:
        return False
    return not has_text or (not any(map(pa.types.is_temporal, kinds)) and values.common_type(kinds) == pa.string())


# What a dataset says of itself.


def _document_changes(old: Dataset, new: Dataset, paths: set[str]) -> Iterator[DocumentChange]:
    """Compare the card, the licence and the RAI statements, as far as they are among the `paths` that differ."""
    if CARD in paths:
        # These keys only list the files, which are compared themselves. Staging gives a card its name.
        ignored = ["configs", "dataset_info"]
        if old.staged and "pretty_name" not in new.card.keys:
            ignored.append("pretty_name")
        for change in _key_changes("card", old.card.keys, new.card.keys):
            if change["name"] not in ignored:
                yield change | {"part": "licence"} if change["name"].startswith("license") else change
        prose = (side.card.text if side.card.fault else side.card.prose for side in (old, new))
        yield from _line_changes("card", CARD, *prose)
    for path in sorted(paths):
        if path.upper().startswith(("LICENSE", "LICENCE", "COPYING")) and not path.lower().endswith(".pdf"):
            yield from _line_changes("licence", path, old.text(path) or "", new.text(path) or "")
    if paths & {statements.RAI, CROISSANT}:
        # rai.yaml comes first, since `describe` may not yet have carried it into the Croissant file.
        stated = [statements.read(side, statements.RAI) or side.json(CROISSANT) for side in (old, new)]
        yield from (change for change in _key_changes("rai", *stated) if statements.is_rai(change["name"]))


def _key_changes(part: Literal["card", "rai"], *sides: Mapping[str, Any]) -> Iterator[DocumentChange]:
    for key in {**sides[0], **sides[1]}:
        before, after = (side.get(key, "") for side in sides)
        if before != after:
            yield DocumentChange(part=part, name=str(key), old=str(shown(before, after)), new=str(shown(after, before)))


def _line_changes(part: Literal["card", "licence"], name: str, *sides: str) -> Iterator[DocumentChange]:
    """The lines that only one side has. The stamps that `describe` keeps in comments are no change."""
    before, after = (
        dict.fromkeys(line.strip() for line in text.splitlines() if not line.startswith("<!-- describe:"))
        for text in sides
    )
    removed, added = (
        " ".join(line for line in own if line and line not in other)
        for own, other in ((before, after), (after, before))
    )
    if removed != added:
        yield DocumentChange(part=part, name=name, old=shown(removed, added), new=shown(added, removed))


# Rows. One pass over a split's files leaves a hash of every row and cell.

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
    folder: Path

    def read(self) -> None:
        """Hash every row. Without a key, a row is known by its content, apart from a column that names its split."""
        key = self.key or [name for name in self.schema.names if name != "split"]
        rows, keys = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)]
        self.labels = {name: Counter[str]() for name in self._label_columns()}
        self.folder.mkdir()
        for file in self.files:
            footer = file.table.scan.footer
            row_bytes = unpacked_size(footer) // max(footer.num_rows, 1) if footer else 0
            for batch in file.table.batches(self.schema, min(max(_BATCH_BYTES // (row_bytes + 1), 1), 1 << 16)):
                cells = self.hash_cells(batch)
                rows.append(row_hashes(cells.values(), len(batch)))
                keys.append(row_hashes([cells[name] for name in key], len(batch)))
                for at, hashes in enumerate(cells.values() if self.key else ()):
                    with (self.folder / str(at)).open("ab") as saved:
                        saved.write(hashes.astype(np.uint32).data)
                self._count_labels(batch)
        self.rows, self.keys = np.concatenate(rows), np.concatenate(keys)

    def hash_cells(self, batch: pa.RecordBatch) -> dict[str, np.ndarray]:
        return {one.name: cell_hashes(batch[one.name], logical_type(one.type), self.leeway) for one in self.other}

    def saved_cells(self, column: int, rows: np.ndarray) -> np.ndarray:
        return np.fromfile(self.folder / str(column), np.uint32)[rows]

    def row(self, number: int) -> tuple[str, int, pa.RecordBatch]:
        """The file that holds a row, the row's number there from 1, and the row."""
        ends = np.cumsum([file.table.scan.rows for file in self.files])
        file = self.files[at := int(np.searchsorted(ends, number, side="right"))]
        number = int(number - ends[at] + file.table.scan.rows)
        return file.path, number + 1, file.table.row(number, self.schema)

    def _label_columns(self) -> list[str]:
        """The columns that are named like labels or, if none is, all that could hold a few categories."""
        discrete = [
            own.name
            for own, other in zip(self.schema, self.other, strict=True)
            if _is_discrete(own.type) and _is_discrete(other.type) and own.name not in (*self.key, "split")
        ]
        return list(filter(LABEL_NAME.search, discrete)) or discrete

    def _count_labels(self, batch: pa.RecordBatch) -> None:
        for name, counts in list(self.labels.items()):
            most = _MOST_LABELS if LABEL_NAME.search(name) else _MOST_CATEGORIES
            if len(found := pc.value_counts(batch[name].cast(logical_type(batch[name].type)).drop_null())) <= most:
                counts.update({str(one["values"]): one["counts"] for one in found.to_pylist()})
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


@dataclass(frozen=True)
class SplitChange:
    """Rows by their numbers on their side."""

    old: HashedRows
    new: HashedRows
    removed: np.ndarray
    added: np.ndarray
    changed_from: np.ndarray
    changed_to: np.ndarray

    @classmethod
    def of(cls, old: HashedRows, new: HashedRows) -> "SplitChange":
        same = matched(old.rows, new.rows)
        gone, come = (np.delete(np.arange(len(side.rows)), rows) for side, rows in zip((old, new), same, strict=True))
        before, after = matched(old.keys[gone], new.keys[come]) if old.key else (gone[:0], come[:0])
        order = np.argsort(after)
        return cls(old, new, np.delete(gone, before), np.delete(come, after), gone[before[order]], come[after[order]])

    @property
    def counts(self) -> RowCounts:
        return RowCounts(added=len(self.added), removed=len(self.removed), changed=len(self.changed_to))

    def details(self, is_whole_split: bool) -> SplitDetails:
        changed = {
            name: int((self.old.saved_cells(at, self.changed_from) != self.new.saved_cells(at, self.changed_to)).sum())
            for at, name in enumerate(self.new.schema.names if len(self.changed_to) else ())
        }
        labels = {
            name: LabelShift(
                old=dict(before.most_common()), new=dict(after.most_common()), is_whole_split=is_whole_split
            )
            for name, before in self.old.labels.items()
            if (after := self.new.labels.get(name, before)) != before and _are_labels(before, after)
        }
        pairs = zip(self.changed_from[:EXAMPLES], self.changed_to[:EXAMPLES], strict=True)
        return SplitDetails(
            columns={name: count for name, count in changed.items() if count},
            labels=labels,
            examples=[
                *(self._example("changed", old, new) for old, new in pairs),
                *(self._example("removed", row, None) for row in self.removed[:EXAMPLES]),
                *(self._example("added", None, row) for row in self.added[:EXAMPLES]),
            ],
        )

    def _example(self, change: Change, old_row: int | None, new_row: int | None) -> RowExample:
        rows: list[dict[str, Any]] = [{}, {}]
        hashes = []
        for at, (side, row) in enumerate(((self.old, old_row), (self.new, new_row))):
            if row is not None:
                path, number, batch = side.row(row)
                rows[at] = batch.to_pylist()[0]
                hashes.append(side.hash_cells(batch))
        old, new = rows
        names = [name for name in self.new.schema.names if name not in self.new.key]
        if old and new:
            names = [name for name in names if hashes[0][name] != hashes[1][name]]
        return RowExample(
            change=change,
            file=path,
            row=number,
            key={name: shown((new or old)[name]) for name in self.new.key},
            old={name: shown(old[name], new.get(name)) for name in names if old},
            new={name: shown(new[name], old.get(name)) for name in names if new},
        )


def _are_labels(old: Counter[str], new: Counter[str]) -> bool:
    """Labels recur. A column of free answers, each given once, has no balance to shift."""
    return 2 * len(old | new) <= max(old.total(), new.total())


def shown(value: Any, other: Any = None) -> Any:
    """A value as JSON can hold it, without secrets. A long one is cut to where it begins to differ from `other`."""
    if value is None or isinstance(value, int) or (isinstance(value, float) and np.isfinite(value)):
        return value
    text, rival = (redact(_as_text(one)) for one in (value, "" if other is None else other))
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    alike = next((at for at, pair in enumerate(zip(text, rival, strict=False)) if pair[0] != pair[1]), len(rival))
    start = max(min(alike, len(text)) - _SHOWN_CHARACTERS // 4, 0)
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
        gone[source], come[target] = np.delete(gone[source], before), np.delete(come[target], after)
        found += [Move(old_split=source, new_split=target, rows=len(before))] if len(before) else []
    return found
