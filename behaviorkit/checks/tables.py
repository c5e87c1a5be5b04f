"""Checks that each table is all there, in files that the Hub can serve."""

from collections.abc import Iterator

from behaviorkit.base.errors import InputError
from behaviorkit.checks.findings import CannotCheck, Finding, Skipped, config_check, tree_check
from behaviorkit.checks.subject import Subject
from behaviorkit.metadata.describe import SAMPLE
from behaviorkit.repo import layout
from behaviorkit.repo.layout import Found

ROW_GROUP_ADVISED = 100_000_000
ROW_GROUP_LIMIT = 300_000_000


@tree_check("split-missing", "Fetch the split's file, or build the tree again.")
def split_missing(subject: Subject) -> Iterator[Finding]:
    recorded = subject.recorded("rows")
    for config in subject.benchmark.configs:
        found = subject.configs.get(config.name)
        if recorded:
            promised = [split for split in config.stems if subject.recorded("rows", config.name).get(split)]
        else:
            promised = list(config.published_rows if subject.published else config.stems if found else ())
        for split in promised:
            if found is None or split not in found.splits:
                # Not all of the publishers' file names are known, so a whole table may be here under another name.
                severity = subject.own_rule if found is None else "error"
                yield Finding(config.path(split), f"{config.name} has no {split} split", severity=severity)


@config_check("shard-missing", "Fetch the missing shards, or remove the files of another version.")
def shard_missing(subject: Subject, found: Found) -> Iterator[Finding]:
    for paths in (*found.parquet.values(), *found.jsonl.values()):
        try:
            layout.require_whole(paths)
        except InputError as error:
            yield Finding(paths[0], str(error).removeprefix(f"{paths[0]}: ").partition(". ")[0])


@tree_check("file-empty", "Remove the file, or write it again with its rows.")
def file_empty(subject: Subject) -> Iterator[Finding | Skipped]:
    yield from subject.broken_data()
    for file in subject.data():
        if not file.rows:
            yield Finding(file.path, "has no rows", severity="error" if file.config.name else "warning")


@tree_check("row-group-size", "Write the file again with row groups under 100 MB.")
def row_group_size(subject: Subject) -> Iterator[Finding | Skipped]:
    yield from subject.broken_data()
    for file in subject.data():
        for group in range(file.footer.num_row_groups if layout.is_parquet(file.path) else 0):
            size = file.footer.row_group(group).total_byte_size
            place = f"row group {group + 1} ({size / 1e6:,.0f} MB)"
            if size > ROW_GROUP_LIMIT:
                message = "a row group is over 300 MB, which the Hub's viewer cannot show"
                yield Finding(file.path, message, place, severity=subject.own_rule)
            elif size > ROW_GROUP_ADVISED:
                yield Finding(file.path, "a row group is over the 100 MB advised", place, severity="warning")


def _counts(subject: Subject, found: Found, expected: dict[str, object], whose: str) -> Iterator[Finding | Skipped]:
    for split in found.splits:
        paths = found.files(split)
        if broken := subject.broken(paths):
            yield from broken
        elif split in expected and (rows := subject.count(paths)) != expected[split]:
            stated = f"{expected[split]:,}" if isinstance(expected[split], int) else expected[split]
            yield Finding(paths[0], f"{found.config.name}, {split} has {rows:,} rows; {whose} {stated}")


@config_check("recorded-count", "Restore the file, or build the tree again.")
def recorded_count(subject: Subject, found: Found) -> Iterator[Finding | Skipped]:
    if recorded := subject.recorded("rows", found.config.name):
        yield from _counts(subject, found, dict.fromkeys(found.splits, 0) | recorded, "metadata/build.json says")


@config_check("published-count", "Make sure that the download is whole, and of the version that you mean.", "warning")
def published_count(subject: Subject, found: Found) -> Iterator[Finding | Skipped]:
    if subject.published and found.config.published_rows:
        if SAMPLE in subject.files:
            raise CannotCheck(SAMPLE, "the tree is a sample")
        yield from _counts(subject, found, dict(found.config.published_rows), "the publishers state")


CHECKS = (split_missing, shard_missing, file_empty, row_group_size, recorded_count, published_count)
