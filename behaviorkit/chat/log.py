"""The reply log: JSON Lines, a header and then a line for each reply. A reply is never removed."""

import json
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.base.secrets import without_credentials
from behaviorkit.chat.messages import Reply, without_none

HEADER = "behaviorbench"
"""The one key of the header's line."""
FORMAT_VERSION = 1
_MAX_HEADER = 8 << 20
_FIELDS = [field.name for field in fields(Reply)]
_DECODER = json.JSONDecoder()

Save = Callable[[str, Reply], None]
"""Takes a row's id and its reply."""


def json_line(value: Mapping[str, Any]) -> bytes:
    return json.dumps(value).encode() + b"\n"


def check_header(header: Any, path: Path) -> dict[str, Any]:
    if not isinstance(header, dict) or not isinstance(header.get("format_version"), int):
        raise InputError(f"{path}: its header has no format_version. Restore the file's first line.")
    if header["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path}: format {header['format_version']} is newer than this release reads ({FORMAT_VERSION}). "
            "Upgrade behaviorbench."
        )
    return header


def read_header(path: Path) -> dict[str, Any]:
    """Empty if nothing is there yet. A file that is not a reply log is refused, so that it is never written over."""
    if not path.exists() or not path.stat().st_size:
        return {}
    with path.open("rb") as file:
        try:
            header = json.loads(file.readline(_MAX_HEADER))[HEADER]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise OutputError(f"{path} exists, and is not a file of replies. Choose another place.") from None
    return check_header(header, path)


def lines(path: Path) -> Iterator[tuple[int, dict[str, Any], int]]:
    """Each line's number, its object, and the offset of its end. Half a last line, which a kill can leave, is left."""
    with path.open("rb") as file:
        offset = 0
        for number, line in enumerate(file, 1):
            offset += len(line)
            try:
                row = _DECODER.decode(line.decode())
            except (ValueError, RecursionError):
                row = None
            if isinstance(row, dict):
                yield number, row, offset
            elif line.strip() and line.endswith(b"\n"):
                raise InputError(f"{path}, line {number}: not a reply. Delete the line, and run again.")


def has_replies(path: Path) -> bool:
    """Whether the log holds anything but failed requests, which are worth nothing."""
    return any(HEADER not in row and row.get("status") != "failed" for _, row, _ in lines(path))


def read(
    path: Path,
    settings: Mapping[str, Any],
    id_field: str,
    may_change: Collection[str] = (),
    mend: str = "write to another file",
) -> tuple[dict[str, Reply], int]:
    """The replies to resume from, and the number of bytes that hold them.

    The log is refused if it was written with other settings, apart from those that `may_change`.
    """
    header = read_header(path)
    replies: dict[str, Reply] = {}
    end = 0
    if not (header and has_replies(path)):
        return replies, end
    if "extra_body" in header:  # an earlier release recorded the keys in it; resuming takes them out of the file
        header["extra_body"] = without_credentials(header["extra_body"])
    changes = _changes(header, settings).difference(may_change)
    if changes:
        key = min(changes - {"data", "prompt"} or changes)  # a hash says least of the cause
        was = json.dumps(header.get(key))
        now = json.dumps(settings.get(key))
        change = f"{key} {was}, and this run has {now}" if len(was + now) < 200 else f"another {key}"
        raise OutputError(f"{path} holds replies for {change}. Resume with the same settings, or {mend}.")
    for _, row, end in lines(path):  # noqa: B007
        if HEADER not in row:
            replies[str(row.get(id_field))] = Reply(*map(row.get, _FIELDS))  # type: ignore[arg-type]
    return replies, end


def _changes(header: Mapping[str, Any], settings: Mapping[str, Any]) -> set[str]:
    now = json.loads(json.dumps(settings))
    return {key for key in {*now, *header} if header.get(key) != now.get(key)} - {"format_version", "version"}


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = FileLock(path.with_name(f".{path.name[:100]}.lock"), timeout=0)
    with output.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(f"{path} is being written by another command. Wait for it to end.") from None
        try:
            yield
        finally:
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)


@contextmanager
def appending(
    path: Path, settings: Mapping[str, Any], id_field: str, replies: dict[str, Reply], end: int, flush: bool = True
) -> Iterator[Save]:
    """Yield the function that adds a reply to `replies` and to the file.

    `replies` and `end` are what `read` gave, and the caller holds the lock. Without `flush`, a kill may lose the
    last few replies.
    """
    header = json_line({HEADER: {"format_version": FORMAT_VERSION, "version": __version__, **settings}})
    if replies and _changes(read_header(path), settings):
        with output.whole_file(path) as scratch, path.open("rb") as old, scratch.open("wb") as new:
            end += new.write(header) - len(old.readline())
            shutil.copyfileobj(old, new)
    try:
        with path.open("a+b") as file:
            file.truncate(end)
            file.seek(max(end - 1, 0))
            if file.read(1) != b"\n":
                file.write(b"\n" if end else header)

            def save(id: str, reply: Reply) -> None:
                given = without_none({name: getattr(reply, name) for name in _FIELDS})
                file.write(json_line({id_field: id, "response": None, **given}))
                if flush:
                    file.flush()
                replies[id] = reply

            yield save
    finally:
        if not replies:
            path.unlink(missing_ok=True)
