"""Runs checks: one pass over every table's rows, and then the checks that look across rows and files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import call

import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base import output
from behaviorkit.base.errors import (
    FileError,
    GzipError,
    HubError,
    LfsPointerError,
    OutputError,
    UnreadableError,
    first_cause,
)
from behaviorkit.base.results import CheckResult
from behaviorkit.base.secrets import redact
from behaviorkit.base.work import Progress, in_threads, silent
from behaviorkit.checks.findings import ABSENT, Check, Finding, Outcome, Skipped, report, severity_of
from behaviorkit.checks.rows import Rows, read_group
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import BUILD_RECORD
from behaviorkit.dataset.file import File, LinkError
from behaviorkit.files.parquetfile import damaged
from behaviorkit.files.tables import is_json

FAILED = "check-failed"
_FAULT_CODES: dict[type, str] = {
    LfsPointerError: "lfs-pointer",
    UnreadableError: "file-unreadable",
    GzipError: "gzip-broken",
    LinkError: "link-outside",
}


def check(dataset: Dataset, checks: Iterable[Check], progress: Progress = silent) -> CheckResult:
    with output.scratch_folder() as scratch:
        return report(dataset, run(dataset.read_all(progress, scratch), list(checks), progress))


def run(dataset: Dataset, checks: Sequence[Check], progress: Progress) -> list[Outcome]:
    """The files' faults, and all that the checks yield. Rows are read only if the dataset has a scratch folder."""
    outcomes: list[Outcome] = []
    # This comes first, since damage behind a sound footer shows only when the rows are read.
    if dataset.scratch:
        outcomes += chain(*in_threads(call, _row_jobs(dataset, checks), "Checking rows", progress))
    for file in dataset.files_and_parts.values():
        if file.fault:
            outcomes.append(_as_finding(file.path, file.fault, _fault_code(file)))
    calls = []
    for check in checks:
        for where, subject, needed in _subjects(dataset, check):
            broken = [file for file in (*needed, dataset.file(check.needs)) if file.fault]
            if check.needs and check.needs not in dataset.files:
                outcomes.append(Skipped(check.needs, ABSENT, code=check.code))
            elif broken:
                outcomes += [Skipped(file.path, code=check.code) for file in broken]
            elif check.scope != "rows":
                calls.append(partial(_attempt, check, dataset, where, subject))
    outcomes += chain(*in_threads(call, calls, "Checking the tree", progress))
    return outcomes


def _fault_code(file: File) -> str:
    if code := _FAULT_CODES.get(type(file.fault)):
        return code
    if file.path == BUILD_RECORD:
        return "record-invalid"
    if file.is_parquet:
        return "parquet-broken"
    return "jsonl-broken" if is_json(file.path) else "csv-broken"


def _as_finding(path: str, fault: FileError, code: str) -> Finding:
    return Finding(path, fault.reason, fault.place, severity="error", code=code, mend=fault.mend, waivable=False)


def _subjects(dataset: Dataset, check: Check) -> Iterator[tuple[str, object, list[File]]]:
    """What a check is called with: its name for a message, the thing itself, and the files that must be readable."""
    if check.scope == "dataset":
        yield ".", dataset, []
    elif check.scope == "config":
        for config in dataset.configs.values():
            if check.applies(config.spec):
                yield config.files[0].path, config, config.files
    else:
        for file in map(dataset.file, dataset.places):
            if check.applies(file.config.spec):
                yield file.path, file, [file]


def _row_jobs(dataset: Dataset, checks: Sequence[Check]) -> list[Callable[[], list[Outcome]]]:
    """A job for each row group of each table."""
    jobs: list[Callable[[], list[Outcome]]] = []
    for file in dataset.files_and_parts.values():
        if file.parquet and not file.fault:
            applying = [check for check in checks if check.scope == "rows" and check.applies(file.config.spec)]
            footer = file.table.scan.footer or pq.read_metadata(file.parquet)
            start = 0
            for group in range(footer.num_row_groups):
                jobs.append(partial(_check_rows, applying, file, footer, group, start))
                start += footer.row_group(group).num_rows
    return jobs


def _check_rows(checks: Sequence[Check], file: File, footer: pq.FileMetaData, group: int, start: int) -> list[Outcome]:
    """`start` is the number of rows before this row group."""
    outcomes: list[Outcome] = []
    try:
        for batch in read_group(file, footer, group):
            rows = Rows(file, batch, start)
            for check in checks:
                outcomes += _attempt_with_roles(check, rows)
            start += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if output.is_disk_full(error):
            raise
        file.fault = file.fault or damaged(file.path, error, f"row group {group + 1}")
    return outcomes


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
        for outcome in check.run(subject):
            outcomes.append(_completed(outcome, check, dataset))
    except Skipped as skipped:
        outcomes.append(_completed(skipped, check, dataset))
    except FileError as error:
        outcomes.append(_as_finding(error.file.removeprefix(dataset.tree.where("")), error, "file-unreadable"))
    except Exception as error:
        if isinstance(error, HubError | OutputError) or output.is_disk_full(error):
            raise
        reason = f"{check.code} stopped on {type(error).__name__}: {redact(first_cause(error))[:200]}"
        mend = "This is a bug in behaviorbench. Please report it, with the types of the file's columns."
        outcomes.append(_as_finding(where, FileError(where, reason, mend), FAILED))
    return outcomes


def _completed(outcome: Outcome, check: Check, dataset: Dataset) -> Outcome:
    if isinstance(outcome, Skipped):
        return replace(outcome, code=check.code)
    severity = outcome.severity or check.severity
    waivable = outcome.waivable and check.waivable
    if severity == "own rule":
        severity = "warning" if dataset.is_published else "error"
    if check.scope != "dataset" and waivable and dataset.file(outcome.file).is_extract:
        severity = "warning"
    return replace(outcome, code=check.code, severity=severity, mend=outcome.mend or check.mend, waivable=waivable)
