"""From a file to its bytes and its text: gzip, the encoding, and the limits on size."""

import codecs
import hashlib
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, Literal

from isal import igzip, isal_zlib

from behaviorkit.base.errors import FileError, GzipError, InputError, LfsPointerError, UnreadableError

MAX_LINE = 64 << 20
"""Bytes in one line, give or take a block, and characters in one cell."""
MAX_RATIO = 200
FREE_SIZE = 128 << 20
"""A compressed file may unpack to this many bytes, or to MAX_RATIO times its size if that is more."""
BLOCK = 1 << 18

_GZIP = b"\x1f\x8b"
_ARCHIVES = {
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!": "a RAR archive",
    _GZIP: "gzipped twice",
}


@dataclass(frozen=True)
class InputFile:
    """A file to read, with what the user has said of it."""

    path: Path
    encoding: str | None = None
    """The encoding of text that is not in Unicode. Without it, such text is refused."""
    name: str = ""
    """What messages call the file, if not its path."""
    bounded: bool = True
    """Whether MAX_RATIO applies. A dataset's tables are exempt, since prompts that repeat themselves pack that well."""

    def __post_init__(self) -> None:
        require_encoding(self.encoding)

    def __str__(self) -> str:
        return self.name or str(self.path)

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        if not self.path.is_file():
            raise UnreadableError(self, _not_a_file(self.path), "Check the path.")
        try:
            file = self.path.open("rb")
        except OSError as error:
            raise UnreadableError(self, str(error.strerror), "Check its permissions.") from None
        with file:
            yield file

    @contextmanager
    def open_stored(self) -> Iterator[IO[bytes]]:
        """The bytes as they are stored. A Git LFS pointer is refused, however an editor saved it."""
        with self._open() as file:
            head = file.read(256).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
            if re.match(rb"version https://(git-lfs|hawser)\.github\.com/spec/", head):
                mend = "In the clone that it came from, run: git lfs install && git lfs pull"
                raise LfsPointerError(self, "is a Git LFS pointer, not the data", mend)
            file.seek(0)
            yield file

    def is_gzipped(self) -> bool:
        with self.open_stored() as file:
            return file.read(2) == _GZIP

    def require_promised_gzip(self) -> None:
        if str(self).lower().endswith(".gz") and not self.is_gzipped():
            raise GzipError(self, "not a whole gzip file", "Fetch or compress it again.")

    def blocks(self) -> Iterator[bytes]:
        """The content in pieces, gunzipped if need be."""
        with self.open_stored() as stored:
            gzipped = stored.read(2) == _GZIP
            stored.seek(0)
            content = igzip.GzipFile(fileobj=stored) if gzipped else stored
            try:
                while block := content.read(BLOCK):
                    self.require_modest(content.tell(), stored.tell())
                    yield block
            except (BadGzipFile, EOFError, isal_zlib.error):  # type: ignore[misc]
                raise GzipError(self, "not a whole gzip file", "Fetch or compress it again.") from None

    def require_modest(self, unpacked: int, packed: int) -> None:
        if self.bounded and unpacked > max(FREE_SIZE, MAX_RATIO * packed):
            reason = f"unpacks to over {MAX_RATIO} times its size, which is the limit"
            raise FileError(self, reason, "If the file is sound, pass it uncompressed.")

    def pieces(self) -> Iterator[bytes]:
        """The text in pieces of UTF-8. ASCII reads the same in any encoding, so what first departs from it decides."""
        is_ascii = True
        for number, block in enumerate(chain(self.blocks(), [b""])):
            if number == 0:
                encoding = json.detect_encoding(block)
                decoder: codecs.IncrementalDecoder = codecs.getincrementaldecoder(encoding)()
            try:
                try:
                    text = decoder.decode(block, final=not block)
                except UnicodeDecodeError as error:
                    if not (self.encoding and is_ascii):
                        raise
                    decoder = codecs.getincrementaldecoder(self.encoding)()
                    text = decoder.decode(error.object, final=not block)
            except UnicodeDecodeError as error:
                line = self._line_after(number) + error.object.count(b"\n", 0, error.start)
                reason = "not text in Unicode" + (f", nor all in {self.encoding}" if self.encoding else "")
                mend = "Save it as UTF-8, or name its encoding with --encoding. The likeliest is cp1252."
                raise FileError(self, reason, mend, f"line {line}") from None
            is_ascii = is_ascii and text.isascii()
            yield block if encoding == "utf-8" and not self.encoding else text.encode()

    def open_lines(self, keep_ends: bool = False) -> IO[str]:
        """The text, to be read by lines. Every kind of line end becomes a line feed, unless `keep_ends`."""
        return io.TextIOWrapper(_Stream(self.pieces_of_lines()), "utf-8", newline="" if keep_ends else None)

    def pieces_of_lines(self) -> Iterator[bytes]:
        """The pieces, for one who reads by lines. A line past the limit is refused."""
        length = 0
        for number, piece in enumerate(self.pieces()):
            length = 0 if b"\n" in piece or b"\r" in piece else length + len(piece)
            if length > MAX_LINE:
                reason = f"over the limit of {MAX_LINE >> 20} MiB for one line"
                raise FileError(self, reason, "Write one row on each line.", f"line {self._line_after(number)}")
            yield piece

    def _line_after(self, pieces: int) -> int:
        """The number of the line that so many pieces end in. Lines are counted only for a message."""
        return 1 + sum(piece.count(b"\n") for piece in islice(self.pieces(), pieces))

    def kind(self) -> Literal["parquet", "workbook", "json", "text"]:
        """The format that the content shows, whatever the file's name."""
        blocks = self.blocks()
        head = next(blocks, b"")
        # Unpacking is far quicker than parsing, so a small archive is tried whole before any work is spent on it.
        if self.bounded and self.is_gzipped() and self.path.stat().st_size < 32 << 20:
            sum(map(len, blocks))
        if head.startswith(b"PAR1"):
            return "parquet"
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return "workbook"
        for magic, what in _ARCHIVES.items():
            if head.startswith(magic):
                raise FileError(self, f"this is {what}", "Unpack it first.")
        start = _start_of(head)
        if re.match(r"[\x01-\x08]|.*\x00", start) or start.count("\0") > 8:
            raise FileError(self, "binary data of an unknown kind", "Pass CSV, JSON, JSON Lines, Parquet or .xlsx.")
        if re.match(r"<(!doctype|html|\?xml)", start, re.IGNORECASE):
            raise FileError(self, "a web page or XML, not rows of data", "Download the file itself.")
        if re.match(r'((```|//|#).*\n+)+(\[\s*)?\{\s*"', start):
            raise FileError(self, "a comment or a code fence stands before the JSON", "Remove it.", "line 1")
        return "json" if re.match(r'\{|\[\s*([\[\]{"]|$)', start) else "text"

    def start(self) -> str:
        """The beginning of the text, from its first character that is not white space."""
        return _start_of(next(self.pieces()))


def _start_of(block: bytes) -> str:
    text = block[: 1 << 16].decode(json.detect_encoding(block), errors="replace")
    return with_line_feeds(text).lstrip("\ufeff \t\n")


class _Stream(io.BufferedIOBase):
    """Pieces of bytes as the stream that `io.TextIOWrapper` reads."""

    name = "text"

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces

    def readable(self) -> bool:
        return True

    def read1(self, size: Any = -1) -> bytes:
        return next(filter(None, self._pieces), b"")


def _not_a_file(path: Path) -> str:
    if path.exists():
        return "is a folder, not a file" if path.is_dir() else "is not a regular file"
    return "is a link to nothing" if os.path.islink(path) else "no such file"


def require_encoding(name: str | None) -> str | None:
    try:
        b"a".decode(name or "utf-8", errors="ignore")
    except (LookupError, ValueError):
        raise InputError(f'"{name}" is not an encoding. Give one such as cp1250, cp1251 or shift_jis.') from None
    return name


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
