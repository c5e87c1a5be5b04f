"""Runs checks: one pass over every table's rows, and then the checks that look across rows and files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base import output
from behaviorkit.base.errors import FileError, HubError, OutputError
from behaviorkit.base.results import CheckResult
from behaviorkit.base.secrets import redact
from behaviorkit.base.work import Progress, in_threads, silent
from behaviorkit.checks.files import is_extract
from behaviorkit.checks.findings import Check, Finding, Outcome, Skipped, report, severity_of
from behaviorkit.checks.rows import Rows, open_checked
from behaviorkit.dataset.dataset import Dataset, File
from behaviorkit.files.parquetfile import damaged

FAILED = "check-failed"
_BATCH_BYTES = 15 << 20
_BATCH_ROWS = 65_536
_UNREADABLE = "the file cannot be read"


def check(dataset: Dataset, checks: Iterable[Check], progress: Progress = silent) -> CheckResult:
    with output.scratch_folder() as scratch:
        return report(dataset, run(dataset.read_all(progress, scratch), list(checks), progress))


def run(dataset: Dataset, checks: Sequence[Check], progress: Progress) -> list[Outcome]:
    """All that the checks yield. For those of rows, the dataset must have been read with a scratch folder."""
    outcomes: list[Outcome] = []
    row_checks = [one for one in checks if one.scope == "rows"]
    # Damage behind a sound footer shows only when the rows are read.
    if row_checks or any(one.code == "parquet-broken" for one in checks):
        for some in in_threads(partial(_check_rows, row_checks), list(_row_groups(dataset)), "Checking rows", progress):
            outcomes += some
    calls = []
    for one in checks:
        for where, subject, needed in _subjects(dataset, one):
            if one.needs and one.needs not in dataset.files:
                outcomes.append(Skipped(one.needs, "the file is not there", code=one.code))
            elif broken := [file for file in (*needed, dataset.file(one.needs)) if file.fault]:
                outcomes += [Skipped(file.path, _UNREADABLE, code=one.code) for file in broken]
            elif one.scope != "rows":
                calls.append(partial(_attempt, one, dataset, where, subject))
    for some in in_threads(lambda call: call(), calls, "Checking the tree", progress):
        outcomes += some
    return outcomes


def _subjects(dataset: Dataset, check: Check) -> Iterator[tuple[str, object, list[File]]]:
    """What a check is called with: its name for a message, the thing itself, and the files that must be readable."""
    if check.scope == "dataset":
        yield ".", dataset, []
        return
    for config in dataset.configs.values():
        if check.applies(config.spec) and check.scope == "config":
            yield config.spec.folder or config.files[0].path, config, config.files
        elif check.applies(config.spec):
            yield from ((file.path, file, [file]) for file in dict.fromkeys(config.files) if file.config is config)


def _row_groups(dataset: Dataset) -> Iterator[tuple[File, int, int]]:
    """Each row group of each table: its file, its number, and the rows before it."""
    for file in dataset.files_and_parts.values():
        if file.parquet and not file.fault:
            footer, start = file.table.scan.footer or pq.read_metadata(file.parquet), 0
            for group in range(footer.num_row_groups):
                yield file, group, start
                start += footer.row_group(group).num_rows


def _check_rows(checks: Sequence[Check], part: tuple[File, int, int]) -> list[Outcome]:
    file, group, start = part
    outcomes: list[Outcome] = []
    try:
        for batch in _batches(file, group):
            rows = Rows(file, batch, start)
            for one in checks:
                if one.applies(rows.spec):
                    outcomes += _attempt_with_roles(one, rows)
            start += batch.num_rows
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if output.is_disk_full(error):
            raise
        file.fault = file.fault or damaged(file.path, error, f"row group {group + 1}")
    return outcomes


def _batches(file: File, group: int) -> Iterator[pa.RecordBatch]:
    with open_checked(file, group) as parquet:
        row_group = parquet.metadata.row_group(group)
        size = row_group.num_rows * _BATCH_BYTES // max(1, row_group.total_byte_size)
        yield from parquet.iter_batches(max(1, min(_BATCH_ROWS, size)), [group], use_threads=False)


def _attempt_with_roles(check: Check, rows: Rows) -> list[Outcome]:
    if lacking := [name for name in check.roles if name not in rows.roles]:
        return [replace(Skipped.without(rows.file, name), code=check.code) for name in lacking]
    if check.roles:
        check = replace(check, severity=severity_of([rows.roles[name] for name in check.roles], check.is_stated))
    return _attempt(check, rows.file.dataset, rows.file.path, rows)


def _attempt(check: Check, dataset: Dataset, where: str, subject: object) -> list[Outcome]:
    """What one call of a check yields. A check that cannot run is an error, and the others still run."""
    outcomes: list[Outcome] = []
    try:
        for one in check.run(subject):
            outcomes.append(
                _completed(one, check, dataset) if isinstance(one, Finding) else replace(one, code=check.code)
            )
    except Skipped as skipped:
        outcomes.append(replace(skipped, code=check.code))
    except FileError as error:
        path = error.file.removeprefix(dataset.tree.where(""))
        outcomes.append(Finding(path, error.reason, error.place, 1, "error", "file-unreadable", error.mend))
    except Exception as error:
        if isinstance(error, HubError | OutputError) or output.is_disk_full(error):
            raise
        message = f"{check.code} stopped on {type(error).__name__}: {redact(str(error)).partition(chr(10))[0][:200]}"
        mend = "This is a bug in behaviorbench. Please report it, with the types of the file's columns."
        outcomes.append(Finding(where, message, severity="error", code=FAILED, mend=mend, waivable=False))
    return outcomes


def _completed(finding: Finding, check: Check, dataset: Dataset) -> Finding:
    severity, waivable = finding.severity or check.severity, finding.waivable and check.waivable
    if severity == "own rule":
        severity = "warning" if dataset.is_published else "error"
    if check.scope != "dataset" and waivable and is_extract(dataset.file(finding.file)):
        severity = "warning"
    return replace(finding, code=check.code, severity=severity, mend=finding.mend or check.mend, waivable=waivable)
