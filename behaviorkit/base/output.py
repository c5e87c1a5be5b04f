"""Outputs that appear whole or not at all."""

import errno
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from behaviorkit.base.errors import BehaviorBenchError, OutputError, causes

_PENDING = ".behaviorbench-pending"
_WORK = ".behaviorbench-work"
_STALE = ".stale.json"
_NOT_WRITABLE = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST)
_NO_SPACE = ("No space left", "quota exceeded", "File too large", "max_temp_directory", "Not enough disk space")


def is_disk_full(error: BaseException) -> bool:
    """Whether a write failed for lack of space. DuckDB, Arrow and `datasets` say so only in their messages."""
    if isinstance(error, BehaviorBenchError):
        return False
    for cause in causes(error):
        has_code = getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if has_code or any(words in str(cause) for words in _NO_SPACE):
            return True
    return False


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusals to write into errors that name the place."""
    try:
        yield
    except Exception as error:
        if is_disk_full(error):
            path = next((place.parent for place in (path, *path.parents) if place.name.startswith(_WORK)), path)
            mend = "Nothing that was there has changed. Free some space, and run again."
            raise OutputError(f"{path}: the disk is full. {mend}") from None
        if isinstance(error, OSError) and error.errno in _NOT_WRITABLE:
            raise OutputError(
                f"{error.filename or path}: {error.strerror}. Choose a place that you can write to."
            ) from None
        raise


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. If the block runs out of space, the error names that folder and not the user's data."""
    try:
        with tempfile.TemporaryDirectory(prefix="behaviorbench-") as folder:
            yield Path(folder)
    except Exception as error:
        if not is_disk_full(error):
            raise
        raise OutputError(
            f"{tempfile.gettempdir()}: the temporary folder is full; the data is not at fault. "
            "Free some space there, or set TMPDIR to a folder with more, and run again."
        ) from None


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` if the block ends well."""
    scratch = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as scratch:
        scratch.write_bytes(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


class Replacement:
    """The next contents of the folder `out`: write them under `new`, then `commit`."""

    def __init__(self, out: Path, work: Path) -> None:
        self.out = out
        self.work = work
        """Scratch space on the same disk."""
        self.new = work / "new"

    def commit(self, stale: Iterable[str] = ()) -> None:
        """Move the new files in, and remove the `stale` ones (an earlier run's) that they do not replace.

        A new folder appears in one rename. An existing one may hold other files, or be a shell's working
        directory, so it cannot be swapped: one rename commits the files, and `settle` then moves them into place.
        """
        if not self.out.exists():
            self.new.rename(self.out)
        else:
            write_json(self.new / _STALE, [path for path in stale if not (self.new / path).exists()])
            self.new.rename(self.out / _PENDING)
            settle(self.out)
        shutil.rmtree(self.work, ignore_errors=True)


@contextmanager
def replacing(out: Path, record: str | None, resumable: bool = False) -> Iterator[Replacement]:
    """Prepare to write the folder `out`, which must be new, empty, or carry `record` from an earlier run.

    With no `record`, it may hold anything. A `resumable` command finds what it left in `work` when it is run
    again after a failure or a kill.
    """
    with writing(out):
        if out.exists():
            settle(out)
            has_files = any(not entry.name.startswith(_WORK) for entry in out.iterdir())
            if record and has_files and not (out / record).is_file():
                raise OutputError(
                    f"{out} is not empty, and has no {record} to show that this command made it. "
                    "Choose another --out, or empty the folder."
                )
        work = out / _WORK if out.exists() else out.resolve().with_name(f"{_WORK}-{out.resolve().name}")
        work.mkdir(parents=True, exist_ok=True)
        lock = FileLock(work / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"{out} is being written by another command. Wait for it, or choose another --out."
            ) from None
        replacement = Replacement(out, work)
        try:
            shutil.rmtree(replacement.new, ignore_errors=True)
            replacement.new.mkdir()
            yield replacement
        finally:
            lock.release()
            shutil.rmtree(replacement.new, ignore_errors=True)
            if not resumable or (work.exists() and {entry.name for entry in work.iterdir()} <= {"lock"}):
                shutil.rmtree(work, ignore_errors=True)


def require_settled(folder: Path) -> None:
    if (folder / _PENDING).exists():
        raise OutputError(f"{folder}: a command was stopped while it moved its files in. Run it again to finish.")


def settle(out: Path) -> None:
    """Carry out a committed replacement. It is safe to repeat after a kill at any point."""
    pending = out / _PENDING
    if not pending.is_dir():
        return
    if (pending / _STALE).exists():
        for path in json.loads((pending / _STALE).read_bytes()):
            stale = out / path
            # A record is a user's file, and could name any path.
            if stale.parent.resolve().is_relative_to(out.resolve()):
                stale.unlink(missing_ok=True)
                with suppress(OSError):
                    os.removedirs(stale.parent)
        (pending / _STALE).unlink()
    for file in [file for file in pending.rglob("*") if not file.is_dir()]:
        target = out / file.relative_to(pending)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, target)
    shutil.rmtree(pending)
