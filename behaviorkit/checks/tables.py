"""Checks that every split, shard and row is there, once, and in files that the Hub can show."""

import re
from collections.abc import Iterator, Mapping

from behaviorkit.checks.findings import Finding, as_glob, config_check, dataset_check, file_check, severity_if_unlisted
from behaviorkit.dataset import layout
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.config import Config
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import BUILD_RECORD, SAMPLE_RECORD, ConfigSpec
from behaviorkit.dataset.file import File

ROW_GROUP_ADVISED = 100_000_000
ROW_GROUP_LIMIT = 300_000_000


@config_check("split-name", "Rename the split in the card: use letters, digits and _, and not `all`.", waivable=False)
def split_name(config: Config) -> Iterator[Finding]:
    for name in config.splits:
        if name == "all" or not re.fullmatch(r"\w+(\.\w+)*", name):
            yield Finding(CARD, "a split has a name that load_dataset refuses", f"{config.name}, {name}")


@dataset_check("split-missing", "Fetch the split's file. If it is here under another name, list it under `configs`.")
def split_missing(dataset: Dataset) -> Iterator[Finding]:
    for spec in dataset.benchmark.configs:
        config = dataset.declared(spec.name)
        for split in spec.stems:
            if dataset.recorded("rows"):
                is_promised = dataset.recorded("rows", spec.name).get(split)
            else:
                is_promised = split in spec.published_rows if dataset.is_published else config
            if is_promised and not (config and split in config.splits):
                # Not all of the publishers' file names are known, so a whole table may be here under another name.
                yield Finding(
                    spec.path(split),
                    f"{spec.name} has no {split} split",
                    severity="error" if config else "own rule",
                    paste=_listing_lines(dataset, spec, split),
                )


def _listing_lines(dataset: Dataset, spec: ConfigSpec, split: str) -> str:
    """Lines that make another table of the config's folder its `split`, if there is such a table."""
    others = [other for other in dataset.configs.values() if not other.is_declared and other.spec.folder == spec.folder]
    if not others:
        return ""
    largest = max(others, key=lambda other: sum(other.rows.values()))
    paths = ", ".join(as_glob(file.path) for file in largest.read_files)
    return f"configs:\n  {spec.name}: {{data_files: {{{split}: [{paths}]}}}}"


@config_check("shard-missing", "Fetch the missing shards, or remove the files of another version.", waivable=False)
def shard_missing(config: Config) -> Iterator[Finding]:
    for split in config.splits.values():
        for form in split.forms:
            for fault in layout.shard_faults(file.path for file in form):
                yield Finding(fault.file, fault.reason)


@config_check("file-shared", "List each file under one split, in the card or in metadata/dataset.yaml.")
def file_shared(config: Config) -> Iterator[Finding]:
    for file in config.read_files:
        if len(splits := [name for name, split in config.splits.items() if file in split.files]) > 1:
            yield Finding(file.path, f"is in the splits {' and '.join(splits)}", f"config {config.name}")


@file_check("file-empty", "Remove or exclude the file, or write it again with its rows.")
def file_empty(file: File) -> Iterator[Finding]:
    if not file.rows:
        yield Finding(file.path, "has no rows", severity=severity_if_unlisted(file.dataset, file.path))


@file_check("row-group-size", "Write the file again with row groups under 100 MB.")
def row_group_size(file: File) -> Iterator[Finding]:
    if not file.is_parquet:
        return
    footer = file.table.scan.footer
    for number, group in enumerate(map(footer.row_group, range(footer.num_row_groups)), 1):
        if group.total_byte_size > ROW_GROUP_ADVISED:
            place = f"row group {number} ({group.total_byte_size / 1e6:,.0f} MB)"
            # The viewer's limit is on the stored bytes that it fetches, which a page index cuts down to a few pages.
            columns = map(group.column, range(group.num_columns))
            if sum(column.total_compressed_size for column in columns if not column.has_offset_index) > ROW_GROUP_LIMIT:
                message = "a row group takes over 300 MB on disk and has no page index, so the Hub's viewer fails"
                yield Finding(file.path, message, place, severity="own rule")
            else:
                yield Finding(file.path, "a row group is over the 100 MB advised", place, severity="warning")


def _miscounted(config: Config, expected: Mapping[str, object], whose: str) -> Iterator[Finding]:
    for name, split in config.splits.items():
        if split.rows != expected.get(name, split.rows):
            stated = f"{expected[name]:,}" if isinstance(expected[name], int) else expected[name]
            yield Finding(split.files[0].path, f"{config.spec.name}, {name} has {split.rows:,} rows; {whose} {stated}")


@config_check("recorded-count", "Restore the file, or build the tree again.")
def recorded_count(config: Config) -> Iterator[Finding]:
    if recorded := config.dataset.recorded("rows", config.spec.name):
        yield from _miscounted(config, dict.fromkeys(config.splits, 0) | recorded, f"{BUILD_RECORD} says")


@config_check("published-count", "Make sure that the download is whole, and of the version that you mean.", "warning")
def published_count(config: Config) -> Iterator[Finding]:
    if config.dataset.is_published and not config.dataset.own_record(SAMPLE_RECORD):
        yield from _miscounted(config, config.spec.published_rows, "the publishers state")
