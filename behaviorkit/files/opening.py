"""From a path to text: the format, gzip, the encoding, and the limits on size."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from behaviorkit.base.errors import InputError, LfsPointerError

MAX_LINE = 64 << 20
"""Characters in one line, cell or JSON row."""
MAX_DOCUMENT = 512 << 20
"""Characters in a file that is read whole."""
MAX_RATIO = 200
FREE_SIZE = 128 << 20
"""A compressed file may unpack to this many bytes, or to MAX_RATIO times its size if that is more."""

_FOREIGN = {
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!": "a RAR archive",
    b"\x1f\x8b": "gzipped twice",
}
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Read a byte that is not UTF-8 as Windows-1252. A run of such bytes is another script, and is refused."""
    assert isinstance(error, UnicodeDecodeError)
    if re.match(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}", error.object[error.start : error.start + 6]):
        raise error
    return error.object[error.start : error.start + 1].decode("cp1252"), error.start + 1


codecs.register_error("behaviorkit.windows-1252", _windows_1252)


def check_unpacked(path: Path, size: int, packed: int) -> None:
    if size > max(FREE_SIZE, MAX_RATIO * packed):
        raise InputError(
            f"{path}: unpacks to over {MAX_RATIO} times its size, which is the limit. "
            "If the file is sound, pass it uncompressed."
        )


class _Gunzipped(io.RawIOBase):
    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self._path, self._packed = path, file
        self._file = gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._file.readinto(buffer)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{self._path}: the gzip data is damaged or cut short. Get the file again.") from None
        check_unpacked(self._path, self._file.tell(), self._packed.tell())
        return count


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """The file's content, gunzipped if need be."""
    if not path.is_file():
        found = "a folder, not a file" if path.is_dir() else "not a regular file" if path.exists() else "no such file"
        raise InputError(f"{path}: {found}. Check the path.")
    try:
        file = path.open("rb", buffering=1 << 16)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check its permissions.") from None
    with file:
        assert isinstance(file, io.BufferedReader)
        yield io.BufferedReader(_Gunzipped(path, file), 1 << 16) if file.peek(2)[:2] == b"\x1f\x8b" else file


def _encoding(head: bytes) -> str:
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 4 and min(even, odd) <= len(head) // 20:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """The file's text, with every kind of line end as a line feed."""
    with open_bytes(path) as file:
        encoding = _encoding(file.peek(1024)[:1024])
        errors = "behaviorkit.windows-1252" if encoding == "utf-8-sig" else "strict"
        try:
            yield io.TextIOWrapper(file, encoding, errors)
        except UnicodeDecodeError:
            raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.") from None


def sniff(path: Path) -> str:
    """The file's format: parquet, workbook, json or text."""
    with open_bytes(path) as file:
        head = file.read(64)
        # Unpacking is far quicker than parsing, so a small archive is tried whole before any work is spent on it.
        while not file.seekable() and path.stat().st_size < 32 << 20 and file.read(1 << 20):
            pass
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "workbook"
    if head.startswith(b"version https://git-lfs"):
        raise LfsPointerError(f"{path}: a Git LFS pointer, not the data. Run: git lfs pull")
    for magic, what in _FOREIGN.items():
        if head.startswith(magic):
            raise InputError(f"{path}: this is {what}. Unpack it first.")
    with open_text(path) as text:
        start = text.read(1 << 16).lstrip("\ufeff \t\n")
    if "\0" in start.partition("\n")[0] or start.count("\0") > 8:
        raise InputError(f"{path}: binary data of an unknown kind. Pass CSV, JSON, JSON Lines, Parquet or .xlsx.")
    if re.match(r"<(!doctype|html|\?xml)", start, re.IGNORECASE):
        raise InputError(f"{path}: a web page or XML, not rows of data. Download the file itself.")
    if re.match(r'((```|//|#).*\n+)+(\[\s*)?\{\s*"', start):
        raise InputError(f"{path}, line 1: a comment or a code fence stands before the JSON. Remove it.")
    return "json" if re.match(r'\{|\[\s*([\[\]{"]|$)', start) else "text"


def read_line(path: Path, text: IO[str], number: int) -> str:
    line = text.readline(MAX_LINE + 1)
    if len(line) > MAX_LINE:
        raise InputError(f"{path}, line {number}: over the limit of {MAX_LINE >> 20} MiB. Check the file's line ends.")
    return line


def read_text(path: Path) -> str:
    """A whole text file, whatever its encoding and line ends."""
    with open_text(path) as file:
        pieces = []
        while piece := file.read(1 << 20):
            pieces.append(piece)
            if len(pieces) << 20 > MAX_DOCUMENT:
                raise InputError(f"{path}: over the limit of {MAX_DOCUMENT >> 20} MiB. Split the file.")
    return "".join(pieces)
