"""JSON Lines in large chunks, which Arrow parses many times faster than Python does.

Arrow is only ever told the types, and never guesses them. A chunk that does not fit those types exactly is read
value by value, which also finds the line of a fault.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from behaviorkit.files.opening import File
from behaviorkit.files.values import is_list, is_number

CHUNK_BYTES = 8 << 20
_FIRST_CHUNK_BYTES = 1 << 16
"""Small, since the first chunk is read in Python to learn the types."""
_BLOCK_BYTES = 1 << 20
_EXACT = 2**53


class Chunk(NamedTuple):
    content: bytes
    """Whole lines in UTF-8, each ending in a line feed."""
    first_line: int
    ends: np.ndarray
    """The offset of each line feed."""


def chunks(file: File) -> Iterator[Chunk]:
    pieces: list[bytes] = []
    size, line = 0, 1

    def chunk(content: bytes) -> Chunk:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content
        return Chunk(content, line, np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")))

    for piece in file.utf8_pieces():
        size += len(piece)
        # A carriage return at the very end may be half of a line's end.
        is_full = size >= (CHUNK_BYTES if line > 1 else _FIRST_CHUNK_BYTES)
        if end := is_full and (piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1):
            yield (whole := chunk(b"".join([*pieces, piece[:end]])))
            pieces, size, line, piece = [], 0, line + len(whole.ends), piece[end:]
        pieces.append(piece)
    if rest := b"".join(pieces):
        yield chunk(rest if rest.endswith(b"\n") else rest + b"\n")


def parsed(chunk: Chunk, schema: pa.Schema, other_keys_fit: bool) -> pa.Table | None:
    """The chunk's rows under `schema`, or None unless each line is one object whose values have just those types."""
    first_bytes = np.frombuffer(chunk.content, np.uint8)[np.append(0, chunk.ends[:-1] + 1)]
    if not len(schema) or (first_bytes != ord("{")).any():
        return None
    parsing = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore" if other_keys_fit else "error")
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(chunk.content), pyarrow.json.ReadOptions(True, _BLOCK_BYTES), parsing
        )
        table.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    is_exact = all(_is_exact(part) for column in table.columns for part in column.chunks)
    return table if is_exact and table.num_rows == len(chunk.ends) and table.schema == schema else None


def _is_exact(values: pa.Array) -> bool:
    """Whether there is no NaN, which stands for null, and no number that a float could have rounded."""
    if is_list(values.type):
        return _is_exact(values.flatten())
    if pa.types.is_struct(values.type):
        return all(map(_is_exact, values.flatten()))
    if not is_number(values.type):
        return True
    return bool(pc.all(pc.less(pc.abs(values.cast(pa.float64(), safe=False)), _EXACT), min_count=0).as_py())
