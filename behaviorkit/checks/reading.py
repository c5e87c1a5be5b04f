"""Checks of what reading a file assumed, changed or left behind."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from behaviorkit.checks.findings import Check, Finding, Severity, as_glob, dataset_check, file_check, waiver_lines
from behaviorkit.dataset import layout, settings
from behaviorkit.dataset.card import BY_DATASETS
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.file import File
from behaviorkit.dataset.placing import NOT_LISTED, SAVED_TO_DISK
from behaviorkit.files.tables.csv_columns import STAYS_TEXT


def _notes(dataset: Dataset, code: str) -> Iterator[Finding]:
    for path, file in dataset.files_and_parts.items():
        for note in (*file.notes, *file.changes):
            if note.code == code:
                severity: Severity = "error" if note.is_error and not file.is_extract else "warning"
                yield Finding(path, note.message.rstrip("."), note.place, severity=severity, paste=note.setting)


def _note_check(code: str, mend: str) -> Check:
    return dataset_check(code, mend, "warning")(lambda dataset: _notes(dataset, code))


file_assumed = _note_check("file-assumed", "Make sure that this is what the file means, or save it as a plain table.")
value_changed = _note_check(
    "value-changed", f"To keep a column as it is written, add `types: {{COLUMN: string}}` to {settings.PATH}."
)
column_text = _note_check(
    STAYS_TEXT,
    f'Add `types: {{COLUMN: string | int64 | float64 | bool}}` or `decimal_mark: ","` (or ".") to {settings.PATH}.',
)


@dataset_check("header-missing", "If it is a row, name the columns under `header`. If it is the header, waive this.")
def header_missing(dataset: Dataset) -> Iterator[Finding]:
    findings = list(_notes(dataset, "header-missing"))
    findings += _doubts_beside(dataset, [finding.file for finding in findings if finding.severity == "error"])
    lines = "header:\n"
    for finding in findings:
        names = [f"column_{number}" for number, _ in enumerate(dataset.file(finding.file).table.columns, 1)]
        lines += f"  {as_glob(finding.file)}: [{', '.join(names)}]\n"
    for finding in findings:
        yield replace(finding, paste=lines + waiver_lines("header-missing", finding.file))


def _doubts_beside(dataset: Dataset, doubtful: list[str]) -> Iterator[Finding]:
    """Each file beside one without a header that is as wide, and has a first line that no other file has."""
    files = [file for file in dataset.files.values() if file.rows and file.table.format in ("csv", "tsv")]
    headless = [file for file in files if file.path in doubtful or file.table.reading.header]
    first_lines = Counter(tuple(file.table.columns) for file in files)
    for file in files:
        if file in headless or first_lines[tuple(file.table.columns)] > 1 or file.is_extract:
            continue
        for other in headless:
            is_beside = file.local.parent == other.local.parent or file.local.name == other.local.name
            if is_beside and len(other.table.columns) == len(file.table.columns):
                yield Finding(file.path, f"its first line may be a row, as in {other.path}, and was read as the header")
                break


@dataset_check("quotes-ambiguous", "If its quotes are plain text, list it under `unquoted`. If not, waive this.")
def quotes_ambiguous(dataset: Dataset) -> Iterator[Finding]:
    for finding in _notes(dataset, "quotes-ambiguous"):
        lines = f"unquoted:\n  - {as_glob(finding.file)}\n{waiver_lines('quotes-ambiguous', finding.file)}"
        yield replace(finding, paste=lines)


@file_check("read-by-datasets", "Its rows and types are those that load_dataset gives on the source.", "warning")
def read_by_datasets(file: File) -> Iterator[Finding]:
    if file in file.split.files and (stated := file.card_options.get(BY_DATASETS)):
        yield Finding(file.path, f"was read by `datasets`, since the card states its {', '.join(stated)}")


@dataset_check("table-unread", f"If it is no table, waive this or exclude it in {settings.PATH}.", "warning")
def table_unread(dataset: Dataset) -> Iterator[Finding]:
    for path, reason in dataset.placer.not_tables.items():
        if reason == SAVED_TO_DISK and path.endswith(".arrow"):
            yield Finding(path, f"is in no config: it was {reason}")
        elif reason == NOT_LISTED and not dataset.benchmark.is_known:
            name = layout.unique(layout.slug(layout.stem(path)) or "rows", dataset.configs)
            lines = f"configs:\n  {name}: {{data_files: [{as_glob(path)}]}}"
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
