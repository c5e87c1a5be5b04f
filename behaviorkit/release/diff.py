"""What changed between two revisions of a dataset, and whether scores on the old one still hold.

Files with the same bytes are not read, and those of a Hub repo are not fetched.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, product
from typing import Any, Literal

import pyarrow as pa

from behaviorkit.base import output
from behaviorkit.base.results import (
    Change,
    ConfigDetails,
    DiffResult,
    DocumentChange,
    Revision,
    RowCounts,
    Verdict,
)
from behaviorkit.base.wording import first_few
from behaviorkit.base.work import Progress, in_threads, silent
from behaviorkit.checks.repeats import compared_schema
from behaviorkit.dataset import layout, shipping, versions
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.config import Config
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.dataset.file import File
from behaviorkit.files import values
from behaviorkit.files.comparing import Leeway, logical_type
from behaviorkit.metadata import statements, texts
from behaviorkit.release.row_changes import LABEL_NAME, HashedRows, SplitChange, moves, shown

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
        is_changed = any(any(configs[name][split].values()) for split in tests)
        doubts = [f"{first_few(others)} changed"] if others else []
        # A column that holds the same values in another type changes no score.
        if name in details and not is_changed and name in new.configs:
            is_changed = bool(details[name]["removed_columns"] or details[name]["renamed_classes"])
            if added := _columns_in(new.configs[name], tests) & set(details[name]["added_columns"]):
                doubts.append(f"{name} has the new column {first_few(sorted(added))}")
        comparable = not (is_changed or doubts)
        verdicts[name] = Verdict(
            splits=tests, comparable=comparable, counts=name in scored, doubts=[] if is_changed else doubts
        )
    columns: list[str] = []
    for found in details.values():
        for split in found["splits"].values():
            columns += split["columns"]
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
    broken, doubts, others = [], [], []
    for name, found in verdicts.items():
        if found["comparable"]:
            others.append(name)
        elif found["doubts"]:
            doubts += found["doubts"]
        else:
            broken.append(f"{name} ({', '.join(found['splits'])})")
    rest = f" Scores on {first_few(others, 6)} are still comparable." if others else ""
    if broken:
        return f"Scores on the old test splits are not comparable: {first_few(broken, 6)} changed.{rest}"
    if doubts:
        return f"diff cannot tell whether old scores hold: {'; '.join(dict.fromkeys(doubts))}.{rest}"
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
        return file.is_parquet and len(file.split.forms) > 1
    if file.path == CARD:
        return "<!-- describe:contents" in file.text
    is_marked = file.path.endswith((".md", ".json", ".yaml")) and texts.is_generated(file.dataset, file.path)
    return is_marked or file.path in _ALWAYS_WRITTEN or file.path.startswith(f"{texts.ORIGINALS}/")


def _differing(old: Sequence[File], new: Sequence[File]) -> FilePair:
    """The files of each side that the other does not have, under any name, with the same settings for reading them."""
    left, unmatched = [], list(new)
    for file in old:
        for other in sorted(unmatched, key=lambda other: other.path != file.path):
            if file.has_bytes_of(other) and file.start.options == other.start.options:
                unmatched.remove(other)
                break
        else:
            left.append(file)
    return left, unmatched


def _forms_to_compare(old: Config, new: Config, split: str) -> list[FilePair]:
    """The pairs of a split's forms that must agree. A split may be there in several formats.

    The forms that are loaded come first, unless one is a release's Parquet copy of a text file that both sides have.
    """
    absent: list[list[File]] = [[]]
    before, after = (side.split(split).forms if split in side.splits else absent for side in (old, new))
    pairs = []
    for was, now in product(before, after):
        if was and now and was[0].start.format == now[0].start.format:
            pairs.append((was, now))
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
    counts: dict[str, RowCounts] = {}
    for side in filter(None, (old, new)):
        for name, split in side.splits.items():
            counts[name] = RowCounts(added=0, removed=0, changed=0)
            if change != "changed":
                counts[name][change] = sum(file.start.rows for file in split.files)
    if old is None or new is None:
        return counts, details

    files: dict[str, FilePair] = {}
    is_whole = {}
    for name in counts:
        for before, after in _forms_to_compare(old, new, name):
            gone, come = _differing(before, after)
            if gone or come:
                files[name] = gone, come
                is_whole[name] = gone == before
                break
    if files or old.dataset.card.classes(old.name) != new.dataset.card.classes(new.name):
        was, now = _classes(old), _classes(new)
        details["renamed_classes"] = [name for name in was | now if was.get(name) != now.get(name)]
    if not files:
        return counts, details
    old_files, new_files = [], []
    for before, after in files.values():
        old_files += before
        new_files += after
    leeway = Leeway.between(file.path for file in old_files + new_files)
    old_schema, new_schema = _shared_columns(old, old_files, new, new_files, leeway, details)
    if not old_schema.names:
        for name, (before, after) in files.items():
            counts[name]["removed"] = sum(file.table.rows for file in before)
            counts[name]["added"] = sum(file.table.rows for file in after)
        return counts, details

    with output.scratch_folder() as scratch:
        sides = {}
        for name, (before, after) in files.items():
            sides[name] = (
                HashedRows(before, old_schema, new_schema, details["key"], leeway, scratch),
                HashedRows(after, new_schema, old_schema, details["key"], leeway, scratch),
            )
        in_threads(HashedRows.read, list(chain(*sides.values())), f"Comparing {new.name}", progress)
        changes = {name: SplitChange(*pair) for name, pair in sides.items()}
        details["moved"] = moves(changes)
        for name, found in changes.items():
            counts[name] = found.counts
            if any(found.counts.values()):
                details["splits"][name] = found.details(is_whole[name])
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
    like = new.declared_schema
    for files in reversed(sides):
        if all(file.is_parquet for file in files):
            like = files[0].config.schema_of(files)
    before = compared_schema(sides[0], like)
    after = compared_schema(sides[-1], like)
    shared = [name for name in after.names if name in before.names]
    for key in (old.key(after), new.key(after)):  # the new one's wins
        if key and set(key) <= set(shared):
            details["key"] = list(key)
    details["added_columns"] = [name for name in after.names if name not in shared]
    details["removed_columns"] = [name for name in before.names if name not in shared]
    for name in shared:
        pair = [logical_type(schema.field(name).type) for schema in (before, after)]
        if _is_retyped(pair, leeway.from_text):
            details["retyped_columns"][name] = list(map(values.dtype, pair))
    return pa.schema(map(before.field, shared)), pa.schema(map(after.field, shared))


def _is_retyped(kinds: list[pa.DataType], has_text: bool) -> bool:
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
    before, after = (dict.fromkeys(map(str.strip, re.sub("<!-- describe:.*", "", text).splitlines())) for text in sides)
    removed = " ".join(line for line in before if line and line not in after)
    added = " ".join(line for line in after if line and line not in before)
    if removed != added:
        yield DocumentChange(part=part, name=name, old=shown(removed, added), new=shown(added, removed))
