"""Checks of files: that they can be read and may ship, that none is missing, and that each setting applies to some."""

import glob
import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import pyarrow as pa

from behaviorkit.base import secrets
from behaviorkit.base.errors import GzipError, LfsPointerError, UnreadableError, unknown_name
from behaviorkit.checks.findings import (
    Check,
    Finding,
    Outcome,
    Severity,
    Skipped,
    config_check,
    dataset_check,
    file_check,
    waiver_lines,
)
from behaviorkit.dataset import layout, settings, shipping
from behaviorkit.dataset.card import BY_DATASETS, CARD
from behaviorkit.dataset.dataset import NOT_LISTED, SAVED_TO_DISK, Config, Dataset, File, LinkError
from behaviorkit.dataset.declarations import BUILD_RECORD, SAMPLE_RECORD, ConfigSpec
from behaviorkit.files import tables
from behaviorkit.files.cells import STAYS_TEXT
from behaviorkit.files.values import kinds
from behaviorkit.metadata.describe import EVAL

ROW_GROUP_ADVISED = 100_000_000
ROW_GROUP_LIMIT = 300_000_000
_CODES: dict[type, str] = {
    LfsPointerError: "lfs-pointer",
    UnreadableError: "file-unreadable",
    GzipError: "gzip-broken",
    LinkError: "link-outside",
}
_OVERLAP = 512
"""Bytes of one block that are searched again with the next, for a secret that spans the two."""


def _faults(dataset: Dataset, code: str) -> Iterator[Finding]:
    for path, file in dataset.files_and_parts.items():
        kind = "parquet" if tables.is_parquet(path) else "jsonl" if tables.is_json(path) else "csv"
        by_name = "record-invalid" if path == BUILD_RECORD else f"{kind}-broken"
        if file.fault and _CODES.get(type(file.fault), by_name) == code:
            yield Finding(path, file.fault.reason, file.fault.place, mend=file.fault.mend)


def _fault_check(code: str) -> Check:
    """The check that reports one of the reasons why a file could not be read."""
    return dataset_check(code, "", waivable=False)(lambda dataset: _faults(dataset, code))


lfs_pointer, record_invalid = map(_fault_check, ("lfs-pointer", "record-invalid"))
parquet_broken, gzip_broken, jsonl_broken, csv_broken = (
    _fault_check(f"{kind}-broken") for kind in ("parquet", "gzip", "jsonl", "csv")
)


@dataset_check("file-unreadable", f"Check its permissions, or exclude it in {settings.PATH}.", waivable=False)
def file_unreadable(dataset: Dataset) -> Iterator[Finding]:
    yield from _faults(dataset, "file-unreadable")
    for path, reason in dataset.reasons.items():
        if reason == shipping.UNLISTED:
            yield Finding(path[:-1], "this folder cannot be listed, so its files would be left out")


def _would_ship(dataset: Dataset, path: str) -> bool:
    """Whether the path lies where a release takes all that it finds."""
    return path.split("/")[0] in shipping.FOLDERS and path not in dataset.tree.ignored


@dataset_check("folder-excluded", "Remove the folder. `behaviorbench release` leaves it out.", waivable=False)
def folder_excluded(dataset: Dataset) -> Iterator[Finding]:
    benchmark, tree = dataset.benchmark, dataset.tree
    for folder in (entry[:-1] for entry in tree.entries if entry.endswith("/") and entry not in tree.ignored):
        parent, _, name = folder.rpartition("/")
        if benchmark.excludes(f"{folder}/") and not benchmark.excludes(f"{parent}/"):
            has_data = any(map(layout.is_table, tree.paths(folder)))
            if name.lower() in benchmark.excluded or (has_data and _would_ship(dataset, folder)):
                yield Finding(folder, f"this folder is no part of {benchmark.name}")
            elif has_data:
                yield Finding(folder, f"this folder is no part of {benchmark.name}", severity="warning")


@dataset_check("file-excluded", "Remove the file, or rename it if it does belong.", waivable=False)
def file_excluded(dataset: Dataset) -> Iterator[Finding]:
    benchmark = dataset.benchmark
    for path in filter(layout.is_table, dataset.tree.paths()):
        if _would_ship(dataset, path) and benchmark.excludes(path) and not benchmark.excludes(path.rpartition("/")[0]):
            yield Finding(path, f"its name marks it as no part of {benchmark.name}")


@dataset_check("link-outside", "Put a copy of what it leads to in the link's place, or remove it.", waivable=False)
def link_outside(dataset: Dataset) -> Iterator[Finding]:
    yield from _faults(dataset, "link-outside")
    for path, reason in dataset.reasons.items():
        if reason == shipping.LINKED and path.endswith("/") and dataset.tree.real_path(path) is None:
            yield Finding(path[:-1], "is a link to a folder outside the tree")


def _notes(dataset: Dataset, code: str) -> Iterator[tuple[File, Finding]]:
    """What was assumed or changed in reading the files."""
    for path, file in dataset.files_and_parts.items():
        for note in (*file.notes, *file.changes):
            if note.code == code:
                severity: Severity = "error" if note.is_error and not is_extract(file) else "warning"
                yield file, Finding(path, note.message.rstrip("."), note.place, severity=severity, paste=note.setting)


def _note_check(code: str, mend: str) -> Check:
    return dataset_check(code, mend, "warning")(lambda dataset: (finding for _, finding in _notes(dataset, code)))


file_assumed = _note_check("file-assumed", "Make sure that this is what the file means, or save it as a plain table.")
value_changed = _note_check(
    "value-changed", f"To keep a column as it is written, add `types: {{COLUMN: string}}` to {settings.PATH}."
)
column_text = _note_check(
    STAYS_TEXT,
    f'Add `types: {{COLUMN: string | int64 | float64 | bool}}` or `decimal_mark: ","` (or ".") to {settings.PATH}.',
)


def _as_glob(file: File) -> str:
    return json.dumps(glob.escape(file.path), ensure_ascii=False)


@dataset_check("header-missing", "If it is a row, name the columns under `header`. If it is the header, waive this.")
def header_missing(dataset: Dataset) -> Iterator[Finding]:
    findings = dict(_notes(dataset, "header-missing"))
    for file, other in _doubtful_siblings(dataset, [file for file in findings if findings[file].severity == "error"]):
        message = f"its first line may be a row, like that of {other.path}, and was read as the names of the columns"
        findings[file] = Finding(file.path, message)
    lines = ["header:"]
    for file in findings:
        names = ", ".join(f"column_{number}" for number, _ in enumerate(file.table.columns, 1))
        lines.append(f"  {_as_glob(file)}: [{names}]")
    for file, finding in findings.items():
        yield replace(finding, paste="\n".join([*lines, waiver_lines("header-missing", file.path)]))


def _doubtful_siblings(dataset: Dataset, doubtful: list[File]) -> Iterator[tuple[File, File]]:
    """Each file beside one without a header that is as wide, and has a first line that no other file has."""
    files = [file for file in dataset.files.values() if file.is_table and not file.fault]
    files = [file for file in files if file.table.format in ("csv", "tsv")]
    headless = [*doubtful, *(file for file in files if file.table.reading.header)]
    first_lines = Counter(tuple(file.table.columns) for file in files)
    for file in files:
        if file in headless or first_lines[tuple(file.table.columns)] > 1 or is_extract(file):
            continue
        folder, name = posixpath.split(file.path)
        for other in headless:
            is_beside = folder == posixpath.dirname(other.path) or name == posixpath.basename(other.path)
            if is_beside and len(other.table.columns) == len(file.table.columns):
                yield file, other
                break


@dataset_check("quotes-ambiguous", "If its quotes are plain text, list it under `unquoted`. If not, waive this.")
def quotes_ambiguous(dataset: Dataset) -> Iterator[Finding]:
    for file, finding in _notes(dataset, "quotes-ambiguous"):
        yield replace(finding, paste=f"unquoted:\n  - {_as_glob(file)}\n{waiver_lines('quotes-ambiguous', file.path)}")


@file_check("read-by-datasets", "Its rows and types are those that load_dataset gives on the source.", "warning")
def read_by_datasets(file: File) -> Iterator[Finding]:
    if file in file.split.files and (stated := file.card_options.get(BY_DATASETS)):
        yield Finding(file.path, f"was read by `datasets`, since the card states its {', '.join(stated)}")


@dataset_check("table-unread", f"If it is no table, waive this or exclude it in {settings.PATH}.", "warning")
def table_unread(dataset: Dataset) -> Iterator[Finding]:
    for path, reason in dataset.not_tables.items():
        if reason == SAVED_TO_DISK and path.endswith(".arrow"):
            yield Finding(path, f"is in no config: it was {reason}")
        elif reason == NOT_LISTED and not dataset.benchmark.is_known:
            name = layout.unique(re.sub(r"\W+", "-", layout.stem(path)).strip("-") or "rows", dataset.configs)
            lines = f"configs:\n  {name}: {{data_files: [{_as_glob(dataset.file(path))}]}}"
            yield Finding(path, f"is in no config: it is {reason}", paste=lines)


@file_check("column-in-path", "Write it into the files as a column.", "warning")
def column_in_path(file: File) -> Iterator[Finding]:
    """A Hive partition keeps a column in its folders' names, such as label=calm/."""
    for name in re.findall(r"(?:^|(?<=/))(\w+)=[^/]*/", file.path):
        if name != "split" and name not in file.schema.names:
            yield Finding(file.path, f"{name} is only in the folders' names, so the rows load without it")


@file_check("media-as-names", "To ship them in the rows, load the folder with `datasets` and save Parquet.", "warning")
def media_as_names(file: File) -> Iterator[Finding]:
    """A folder of images or sounds, as `datasets` lays it out: a metadata table names each row's file."""
    folder, name = posixpath.split(layout.stem(file.path))
    if name == "metadata" and "file_name" in file.schema.names and file in file.split.files:
        yield Finding(file.path, "its images or other media will load as file names", "column file_name")
        for batch in file.table.batches(pa.schema([("file_name", pa.string())])):
            for named in batch[0].drop_null().to_pylist():
                if posixpath.normpath(posixpath.join(folder, named)) not in file.dataset.files:
                    mend = "Add the file, or remove its row."
                    yield Finding(file.path, "names a file that does not ship", named, mend=mend)


@config_check("split-name", "Rename the split in the card: use letters, digits and _, and not `all`.", waivable=False)
def split_name(config: Config) -> Iterator[Finding]:
    for name in config.splits:
        if name == "all" or not re.fullmatch(r"\w+(\.\w+)*", name):
            yield Finding(CARD, "a split has a name that load_dataset refuses", f"{config.name}, {name}")


def is_extract(file: File) -> bool:
    """Whether this is a CSV or JSON table beside a benchmark's, from which none of its splits is read."""
    if not file.dataset.benchmark.is_known or not layout.is_table(file.path) or layout.is_benchmark_format(file.path):
        return False
    return not (file.is_table and file.config.is_declared and file in file.split.files)


@dataset_check("secret", "Revoke it, and take it out of the file and its history.", waivable=False, of_metadata=True)
def secret(dataset: Dataset) -> Iterator[Outcome]:
    """The rows have a check of their own, but a table has more: column names, a footer, a title or an envelope."""
    for path, file in dataset.files.items():
        if file.fault:
            yield Skipped(path, "the file cannot be read")
            continue
        if file.is_table:
            for match in secrets.ANY.finditer(str([file.schema.names, file.marks]).replace("\\n", " ")):
                yield Finding(path, f"holds {secrets.kind(match[0])}", "the column names or the footer")
        if not file.is_table or not file.table.scan.is_plain:
            yield from _secrets_in(file)


def _secrets_in(file: File) -> Iterator[Finding]:
    line, tail, found = 1, b"", {}
    for block in file.open().blocks():
        content = tail + block.replace(b"\0", b"")  # which makes ASCII of UTF-16
        text, at, number = content.decode("latin-1") if secrets.clues(content) else "", 0, line
        for match in secrets.ANY.finditer(text):
            number, at = number + text.count("\n", at, match.start()), match.start()
            found[Finding(file.path, f"holds {secrets.kind(match[0])}", f"line {number}")] = True
        tail = content[-_OVERLAP:]
        line += content.count(b"\n") - tail.count(b"\n")
    return iter(found)


@dataset_check("split-missing", "Fetch the split's file. If it is here under another name, list it under `configs`.")
def split_missing(dataset: Dataset) -> Iterator[Finding]:
    for spec in dataset.benchmark.configs:
        config = dataset.declared(spec.name)
        if dataset.recorded("rows"):
            promised = [split for split in spec.stems if dataset.recorded("rows", spec.name).get(split)]
        else:
            promised = list(spec.published_rows if dataset.is_published else spec.stems if config else ())
        for split in promised:
            if config is None or split not in config.splits:
                message, paste = f"{spec.name} has no {split} split", _listing_lines(dataset, spec, split)
                # Not all of the publishers' file names are known, so a whole table may be here under another name.
                yield Finding(spec.path(split), message, severity="error" if config else "own rule", paste=paste)


def _listing_lines(dataset: Dataset, spec: ConfigSpec, split: str) -> str:
    """Lines that make another table of the config's folder its `split`, if there is such a table."""
    others = [one for one in dataset.configs.values() if not one.is_declared and one.spec.folder == spec.folder]
    if not others:
        return ""
    paths = [glob.escape(file.path) for file in max(others, key=lambda one: sum(one.rows.values())).read_files]
    return f"configs:\n  {spec.name}: {{data_files: {{{split}: {json.dumps(paths, ensure_ascii=False)}}}}}"


@config_check("shard-missing", "Fetch the missing shards, or remove the files of another version.", waivable=False)
def shard_missing(config: Config) -> Iterator[Finding]:
    for form in (form for split in config.splits.values() for form in split.forms):
        yield from (Finding(fault.file, fault.reason) for fault in layout.shard_faults(file.path for file in form))


@config_check("file-shared", "List each file under one split, in the card or in metadata/dataset.yaml.")
def file_shared(config: Config) -> Iterator[Finding]:
    for file in config.read_files:
        if len(splits := [name for name, split in config.splits.items() if file in split.files]) > 1:
            yield Finding(file.path, f"is in the splits {' and '.join(splits)}", f"config {config.name}")


@file_check("file-empty", "Remove or exclude the file, or write it again with its rows.")
def file_empty(file: File) -> Iterator[Finding]:
    if not file.rows:
        yield Finding(file.path, "has no rows", severity=severity_if_unlisted(file.dataset, file.path))


def severity_if_unlisted(dataset: Dataset, path: str) -> Severity:
    """How grave it is that a file is in the tree and not in its metadata, or the other way round.

    It is an error for the files that a benchmark is made of, and for those of any other dataset. It is a warning
    for a benchmark's side tables and CSV or JSON copies, and for a file that is there and does not ship.
    """
    if (file := dataset.files_and_parts.get(path)) is None:
        return "warning" if dataset.tree.has(path) else "error"
    is_core = file.is_table and file.config.is_declared and layout.is_benchmark_format(path)
    return "error" if is_core or not dataset.benchmark.is_known else "warning"


@file_check("row-group-size", "Write the file again with row groups under 100 MB.")
def row_group_size(file: File) -> Iterator[Finding]:
    footer = file.table.scan.footer
    for number, group in enumerate(map(footer.row_group, range(footer.num_row_groups)) if footer else (), 1):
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


@dataset_check("setting-unused", f"Correct it in {settings.PATH}, or remove it.", "warning")
def setting_unused(dataset: Dataset) -> Iterator[Finding]:
    stated, configs = dataset.settings, list(dataset.configs.values())
    yield from (Finding(settings.PATH, message.rstrip(".")) for message in stated.unknown_keys())
    yield from _absent_columns(stated.of(), configs, "", *stated.types)
    by_name = {name: config for config in configs for name in (config.name, config.spec.name)}
    for name, own in stated.configs.items():
        if name in by_name:
            yield from _absent_columns(own, [by_name[name]], f"configs, {name}")
        else:
            yield Finding(settings.PATH, str(unknown_name("config", name, by_name)).rstrip("."))
    delimited = [path for path in dataset.files if tables.format_of(path) in ("csv", "tsv", "json", "jsonl")]
    for pattern in (*stated.header, *stated.unquoted):
        if not any(settings.covers([pattern], path) for path in delimited):
            key = "header" if pattern in stated.header else "unquoted"
            yield Finding(settings.PATH, f'"{pattern}" matches no text table', key)
    for pattern in (*stated.exclude, *stated.include):
        if not is_in_use(dataset, pattern):
            yield Finding(
                settings.PATH, f'"{pattern}" matches no file', "exclude" if pattern in stated.exclude else "include"
            )


def is_in_use(dataset: Dataset, pattern: str) -> bool:
    """Whether a pattern of `exclude` or `include` names anything here, or did so in the source of this release."""
    is_hidden = "/." in f"/{pattern.removeprefix('./')}"  # hidden files are not listed, and never ship
    was_applied = pattern in dataset.staged.get("excluded", ())
    return is_hidden or was_applied or any(settings.covers([pattern], path) for path in (*dataset.tree.entries, EVAL))


def _absent_columns(
    stated: settings.ConfigSettings, configs: list[Config], place: str, *more: str
) -> Iterator[Finding]:
    files = [file for config in configs for file in config.files]
    named = dict.fromkeys((*stated.key, *stated.columns, *stated.rename, *more))
    if named and not any(file.fault for file in files):
        present = {name.replace("[]", "") for file in files for name in kinds(file.schema)}
        for column in named:
            is_key_in_json = column in stated.rename and column.partition(".")[0] in present
            if column.replace("[]", "") not in present and not is_key_in_json:
                yield Finding(settings.PATH, f"no file has a column {column}", place)
    for name in stated.rename.values():
        if not any(config.spec.table.column(name) for config in configs):
            yield Finding(settings.PATH, f"`rename` gives {name}, which is no column of the benchmark's", place)
