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
from behaviorkit.chat.messages import Reply

HEADER = "behaviorbench"
"""The one key of the header's line."""
FORMAT_VERSION = 1
_MAX_HEADER = 8 << 20
_FIELDS = tuple(field.name for field in fields(Reply))
_DECODER = json.JSONDecoder()
_NO_SETTINGS = ("format_version", "version")


def header_line(settings: Mapping[str, Any]) -> bytes:
    return _line({HEADER: {"format_version": FORMAT_VERSION, "version": __version__, **settings}})


def reply_line(id_field: str, id: str, reply: Reply) -> bytes:
    values = {name: value for name in _FIELDS if (value := getattr(reply, name)) is not None}
    return _line({id_field: id, "response": None, **values})


def _line(value: Mapping[str, Any]) -> bytes:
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


def read_header(path: Path) -> dict[str, Any] | None:
    """None if nothing is there yet. A file that is not a reply log is refused, so that it is never written over."""
    if not path.exists() or not path.stat().st_size:
        return None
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

    The log is refused if it was written with other settings, apart from its source and those that `may_change`.
    """
    header = read_header(path)
    if header is None or not has_replies(path):
        return {}, 0
    if "extra_body" in header:  # an earlier release recorded the keys in it; resuming takes them out of the file
        header["extra_body"] = without_credentials(header["extra_body"])
    changes = _changes(header, settings) - {"source", *may_change}
    for key in sorted(changes, key=lambda key: (key in ("data", "prompt"), key)):  # a hash says least of the cause
        was, now = (json.dumps(side.get(key)) for side in (header, settings))
        change = f"{key} {was}, and this run has {now}" if len(was + now) < 200 else f"another {key}"
        raise OutputError(f"{path} holds replies for {change}. Resume with the same settings, or {mend}.")
    replies: dict[str, Reply] = {}
    end = 0
    for _, row, offset in lines(path):
        end = offset
        if HEADER not in row:
            replies[str(row.get(id_field))] = Reply(**{name: row.get(name) for name in _FIELDS})  # type: ignore[arg-type]
    return replies, end


def _changes(header: Mapping[str, Any], settings: Mapping[str, Any]) -> set[str]:
    now = json.loads(json.dumps(settings))
    return {key for key in {**now, **header} if key not in _NO_SETTINGS and header.get(key) != now.get(key)}


def _replace_header(path: Path, settings: Mapping[str, Any]) -> int:
    """Give the log a new first line, whole or not at all. Returns by how many bytes the log has grown."""
    with output.whole_file(path) as scratch, path.open("rb") as old, scratch.open("wb") as new:
        growth = new.write(header_line(settings)) - len(old.readline())
        shutil.copyfileobj(old, new)
    return growth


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
    path: Path, settings: Mapping[str, Any], id_field: str, may_change: Collection[str] = ()
) -> Iterator[tuple[Mapping[str, Reply], Callable[[str, Reply], None]]]:
    """Yield the replies so far, and the function that adds one to them and to the file. The caller holds the lock."""
    replies, end = read(path, settings, id_field, may_change)
    if replies and _changes(read_header(path) or {}, settings):
        end += _replace_header(path, settings)
    try:
        with path.open("a+b") as file:
            file.truncate(end)
            file.seek(max(end - 1, 0))
            if file.read(1) != b"\n":
                file.write(b"\n" if end else header_line(settings))

            def add(id: str, reply: Reply) -> None:
                file.write(reply_line(id_field, id, reply))
                file.flush()
                replies[id] = reply

            yield replies, add
    finally:
        if not replies:
            path.unlink(missing_ok=True)
