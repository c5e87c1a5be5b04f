"""Runs checks: one pass over every file's bytes and rows, then the checks that look across files."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base import output
from behaviorkit.base.errors import HubError
from behaviorkit.base.progress import Progress
from behaviorkit.checks.findings import CannotCheck, Check, Finding, Report, Skipped, merge, summarise
from behaviorkit.checks.rows import Rows
from behaviorkit.checks.secrets import redact
from behaviorkit.checks.subject import THREADS, File, Subject
from behaviorkit.repo.spec import Benchmark
from behaviorkit.repo.tree import Tree

Results = list[Finding | Skipped]
FAILED = "check-failed"
_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 65_536
_WRONG_TYPE = (pa.ArrowNotImplementedError, pa.ArrowTypeError, duckdb.BinderException, duckdb.ConversionException)


def run(tree: Tree, benchmark: Benchmark, paths: Sequence[str], checks: Sequence[Check], progress: Progress) -> Report:
    # Freeing one large block teaches glibc to keep smaller ones, in place of paging them in anew for each batch.
    bytes(2 * _BATCH_BYTES)
    with tempfile.TemporaryDirectory(prefix="behaviorbench-check-") as scratch, output.writing(Path(scratch)):
        subject = Subject(tree, benchmark, paths, Path(scratch))
        with subject.database:
            _each(subject.load, list(subject.files.values()), "Reading files", progress)
            results = _check_rows(subject, [check for check in checks if check.scope == "rows"], progress)
            for some in _each(lambda call: call(), list(_calls(subject, checks)), "Checking the tree", progress):
                results += some
    results = list(map(_redacted, results))
    findings = summarise(one for one in results if isinstance(one, Finding))
    skipped = merge(one for one in results if isinstance(one, Skipped))
    return Report(findings, skipped, len(subject.files), sum(file.rows for file in subject.data()))


def _check_rows(subject: Subject, checks: Sequence[Check], progress: Progress) -> Results:
    results: Results = []
    groups = list(_groups(subject))
    scans = _each(partial(_scan, subject, checks), groups, "Checking rows", progress)
    for (file, group, _), (some, error) in zip(groups, scans, strict=True):
        results += some
        if error and not file.fault:
            subject.broke(file, error, f"row group {group + 1}")
    for skipped in subject.broken_data():
        config = subject.files[skipped.file].config
        results += [replace(skipped, code=check.code) for check in checks if check.applies(config)]
    return results


def _each(work: Callable[[Any], Any], items: Sequence[Any], stage: str, progress: Progress) -> list[Any]:
    results = []
    pool = ThreadPoolExecutor(THREADS)
    try:
        for result in pool.map(work, items):
            results.append(result)
            progress(stage, len(results), len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _groups(subject: Subject) -> Iterator[tuple[File, int, int]]:
    for file in subject.data():
        start = 0
        for group in range(file.footer.num_row_groups):
            yield file, group, start
            start += file.footer.row_group(group).num_rows


def _scan(subject: Subject, checks: Sequence[Check], part: tuple[File, int, int]) -> tuple[Results, str | None]:
    """What the checks yield for one row group, and why it could not be read to its end."""
    file, group, start = part
    checks = [check for check in checks if check.applies(file.config)]
    results: Results = []
    try:
        for batch in _batches(file, group):
            rows = Rows(subject, file, batch, start)
            for check in checks:
                results += _attempt(check, file.path, rows)
            start += batch.num_rows
    except (pa.ArrowException, OSError, UnicodeError) as error:
        return results, str(error) or type(error).__name__
    return results, None


def _batches(file: File, group: int) -> Iterator[pa.RecordBatch]:
    about = file.footer.row_group(group)
    repeating = [index for index in range(about.num_columns) if _repeats(about.column(index))]
    size = max(1, min(_BATCH_ROWS, about.num_rows * _BATCH_BYTES // max(1, about.total_byte_size)))
    options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    with pq.ParquetFile(file.parquet, metadata=file.footer, read_dictionary=repeating, **options) as reader:
        yield from reader.iter_batches(size, [group], use_threads=False)


def _repeats(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether the text is all in a dictionary. A writer falls back on plain pages once that has about 1 MiB."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return False
    return chunk.total_uncompressed_size < (1 << 20) + 4 * chunk.num_values


def _calls(subject: Subject, checks: Sequence[Check]) -> Iterator[Callable[[], Results]]:
    for check in checks:
        if check.scope == "tree":
            yield partial(_attempt, check, ".", subject)
        elif check.scope == "config":
            for found in subject.configs.values():
                if check.applies(found.config):
                    yield partial(_attempt, check, found.config.folder or ".", subject, found)


def _attempt(check: Check, where: str, *arguments: object) -> Results:
    """What one call of a check yields. Whatever stops it, the other checks still run."""
    results: Results = []
    try:
        for one in check.run(*arguments):
            if isinstance(one, Finding):
                one = replace(one, severity=one.severity or check.severity, mend=one.mend or check.mend)
            results.append(replace(one, code=check.code))
    except CannotCheck as reason:
        results.append(Skipped(reason.args[0], reason.args[1], check.code))
    except _WRONG_TYPE:
        results.append(Skipped(where, "a column that it needs has another type than the declared one", check.code))
    except HubError:
        raise
    except Exception as error:
        message = f"{check.code} stopped on {type(error).__name__}: {redact(str(error)).partition(chr(10))[0][:200]}"
        mend = "Mend the other findings in this file first. If this one stays, report it as a bug."
        results.append(Finding(where, message, severity="error", code=FAILED, mend=mend))
    return results


def _redacted(one: Finding | Skipped) -> Finding | Skipped:
    if isinstance(one, Skipped):
        return replace(one, file=redact(one.file), reason=redact(one.reason))
    return replace(one, file=redact(one.file), message=redact(one.message), place=redact(one.place))
