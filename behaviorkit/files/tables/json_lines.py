"""JSON Lines in large chunks, which Arrow parses many times faster than Python does.

Arrow is only ever told the types, and never guesses them. A chunk that does not fit those types exactly is left to be
read value by value, which also finds the line of a fault.
"""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from behaviorkit.files.opening import InputFile
from behaviorkit.files.values import EXACT, is_list, is_number

CHUNK_BYTES = 4 << 20
_FIRST_CHUNK_BYTES = 1 << 16
"""Small, since the first chunk is read in Python to learn the types."""


class Chunk(NamedTuple):
    content: bytes
    """Whole lines in UTF-8, with line feeds for their ends."""
    first_line: int
    initials: bytes
    """The first byte of each line."""


def chunks(file: InputFile) -> Iterator[Chunk]:
    line = 1
    for content in _whole_lines(file):
        if b"\r" in content:
            content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        initials = bytes(text[0] for text in io.BytesIO(content))
        yield Chunk(content, line, initials)
        line += len(initials)


def _whole_lines(file: InputFile) -> Iterator[bytes]:
    pieces: list[bytes] = []
    size = _FIRST_CHUNK_BYTES
    for piece in file.pieces_of_lines():
        pieces.append(piece)
        # A carriage return at the very end may be half of a line's end.
        end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
        if end and sum(map(len, pieces)) >= size:
            yield b"".join([*pieces[:-1], piece[:end]])
            pieces, size = [piece[end:]], CHUNK_BYTES
    if rest := b"".join(pieces):
        yield rest


def parsed(chunk: Chunk, schema: pa.Schema, other_keys_fit: bool) -> pa.Table | None:
    """The chunk's rows under `schema`, or None unless each line is one object whose values have just those types."""
    if not schema or chunk.initials.strip(b"{"):
        return None
    options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore" if other_keys_fit else "error")
    try:
        table = pyarrow.json.read_json(pa.BufferReader(chunk.content), parse_options=options)
        table.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    is_whole = len(table) == len(chunk.initials) and table.schema == schema
    return table if is_whole and all(map(_is_exact, table.columns)) else None


def _is_exact(values: pa.ChunkedArray) -> bool:
    """Whether there is no NaN, which stands for null, and no number that a float could have rounded."""
    if is_list(values.type):
        return _is_exact(pc.list_flatten(values))
    if pa.types.is_struct(values.type):
        return all(map(_is_exact, values.flatten()))
    return not is_number(values.type) or bool((abs(np.array(values.drop_null(), float)) < EXACT).all())


def has_null_field(values: pa.ChunkedArray) -> bool:
    """Whether an object has a null in it, for which Arrow does not say whether the key was there."""
    if is_list(values.type):
        return has_null_field(pc.list_flatten(values))
    fields = values.flatten() if pa.types.is_struct(values.type) else ()
    return any(field.null_count > values.null_count or has_null_field(field) for field in fields)
