"""Hashes by which two copies of a table are compared. Equal values get equal hashes, in whatever type they are stored.

DuckDB's `hash()` will not do here. It gives [0, 3] and [3] one hash, and also many texts that differ in two letters.
"""

import datetime
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from behaviorkit.files import tables
from behaviorkit.files.spellings import MISSING
from behaviorkit.files.values import is_list, is_text

_NULL = np.uint64(0)
_CONSTANTS = np.array([xxh3_64_intdigest(bytes([number])) | 1 for number in range(20)], np.uint64)
_LIST, _STRUCT, _NUMBER, _TEXT, *_POSITIONS = _CONSTANTS
"""Mixed into a hash, so that values of different kinds never share one."""
_SHORT = 127
"""Bytes of text that fit in one word for each of `_POSITIONS`."""


@dataclass(frozen=True)
class Leeway:
    """The differences that a change of format makes, and that are no change of value."""

    from_text: bool = False
    """One copy is a text file, which has no NaN and does not say how wide its numbers are."""
    null_texts: frozenset[str] = frozenset()
    float_bits: int = 64
    """Floats are rounded to this width, if one copy is a text file."""

    @classmethod
    def between(cls, paths: Iterable[str]) -> "Leeway":
        formats = set(map(tables.format_of, paths))
        # CSV cannot tell an empty text from none.
        return cls(formats != {"parquet"}, frozenset([""] if formats & {"csv", "tsv"} else []))


EXACTLY = Leeway()
AS_PANDAS_READS = Leeway(True, MISSING, float_bits=32)
"""pandas takes words such as NA for null, and may get a float's last digit wrong."""


def mix(hashes: np.ndarray, more: Any) -> np.ndarray:
    """One hash of each of `hashes` followed by `more`. The steps are those of the SplitMix64 generator."""
    mixed = hashes * 0x9E3779B97F4A7C15 + more
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> shift
        mixed *= factor
    return mixed ^ (mixed >> 31)


def row_hashes(cells: Mapping[str, np.ndarray], names: Iterable[str]) -> np.ndarray:
    """One hash for each row, from those of its cells in one or more columns. The order of `names` does not count."""
    return reduce(mix, [cells[name] for name in sorted(names)])


def text_bytes(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a column of text, not copied, and the offset in them of each value and of the end."""
    values = values.cast(pa.large_binary())
    _, offsets, content = values.buffers()
    starts = np.frombuffer(offsets, np.int64)[values.offset :][: len(values) + 1]
    return np.frombuffer(content, np.uint8)[starts[0] : starts[-1]], starts - starts[0]


def plain(values: pa.Array) -> pa.Array:
    """The same values in a usual layout: without an extension type, a map as a list of pairs, and text end to end."""
    if isinstance(values, pa.ExtensionArray):
        return plain(values.storage)
    if pa.types.is_map(values.type):
        return values.cast(_list_of_pairs(values.type))
    return values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values


def _list_of_pairs(kind: pa.MapType) -> pa.DataType:
    return pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))


def logical_type(kind: pa.DataType) -> pa.DataType:
    """The type without what only says how its values are stored."""
    if pa.types.is_dictionary(kind):
        return logical_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return logical_type(kind.storage_type)
    if is_list(kind):
        return pa.list_(logical_type(kind.value_type))
    if pa.types.is_map(kind):
        return logical_type(_list_of_pairs(kind))
    if pa.types.is_struct(kind):
        fields = [(field.name, logical_type(field.type)) for field in kind]
        return pa.struct(sorted(fields, key=itemgetter(0)))
    if kind in (pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    return pa.string() if is_text(kind) else kind


def column_hashes(batch: pa.RecordBatch, other: pa.Schema, leeway: Leeway) -> dict[str, np.ndarray]:
    """A hash of each cell in the columns of `other`, for comparing it with a copy that has that schema."""
    cells = {}
    for field in other:
        column = plain(batch[field.name])
        if is_text(column.type) and len(column[:256].unique()) < 200:
            column = column.dictionary_encode()  # so that each text is hashed once
        cells[field.name] = cell_hashes(column, logical_type(field.type), leeway)
    return cells


def cell_hashes(values: pa.Array, other: pa.DataType, leeway: Leeway) -> np.ndarray:
    """A hash of each value, for comparing it with a copy in which the column has the logical type `other`."""
    values = plain(values)
    if pa.types.is_dictionary(values.type):
        hashes = cell_hashes(values.dictionary, other, leeway)
        return np.append(hashes, _NULL)[values.indices.cast(pa.int64()).fill_null(-1).to_numpy()]
    kind = logical_type(values.type)
    if values.null_count == len(values):
        return np.zeros(len(values), np.uint64)
    if pa.types.is_null(other):
        other = kind
    if is_list(kind) and is_list(other):
        hashes = _list_hashes(values, other.value_type, leeway)
    elif pa.types.is_struct(kind) and pa.types.is_struct(other):
        hashes = _struct_hashes(values, other, leeway)
    elif _is_machine_number(kind) and _is_machine_number(other):
        hashes = _number_hashes(values, other, leeway)
    elif kind == other and kind in (pa.string(), pa.binary()):
        hashes = _text_hashes(values, leeway)
    elif kind == other and (pa.types.is_temporal(kind) or pa.types.is_boolean(kind)):
        whole = values.cast(pa.int64() if kind.bit_width == 64 else pa.int32())
        hashes = _number_hashes(whole, whole.type, leeway)
    else:
        is_time = any(pa.types.is_timestamp(side) or pa.types.is_date(side) for side in (kind, other))
        spellings = [_spelling(value, is_time) for value in values.to_pylist()]
        hashes = _text_hashes(pa.array(spellings, pa.string()), leeway)
    return np.where(values.is_valid(), hashes, _NULL) if values.null_count else hashes


def _list_hashes(lists: pa.Array, other: pa.DataType, leeway: Leeway) -> np.ndarray:
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    ends = np.cumsum(lengths)
    items = cell_hashes(lists.flatten(), other, leeway)
    positions = np.arange(len(items)) - np.repeat(ends - lengths, lengths)
    totals = np.append(_NULL, np.cumsum(mix(items, positions.astype(np.uint64) + _LIST)))
    return mix(totals[ends] - totals[ends - lengths], _LIST)


def _struct_hashes(structs: pa.Array, other: pa.DataType, leeway: Leeway) -> np.ndarray:
    """The order of the keys does not count. A key that is left out is null, as Arrow stores both alike."""
    others = {field.name: field.type for field in other}
    totals = np.zeros(len(structs), np.uint64)
    for field, values in zip(structs.type, structs.flatten(), strict=True):
        hashes = cell_hashes(values, others.get(field.name, pa.null()), leeway)
        totals += np.where(hashes == _NULL, _NULL, mix(hashes, xxh3_64_intdigest(field.name.encode())))
    return mix(totals, _STRUCT)


def _number_hashes(values: pa.Array, other: pa.DataType, leeway: Leeway) -> np.ndarray:
    """A float that is a whole number has the hash of that integer."""
    widths = [kind.bit_width for kind in (values.type, other) if pa.types.is_floating(kind)]
    bits = min(leeway.float_bits, *widths) if widths and leeway.from_text else 64
    floats = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    lost = _NULL
    with np.errstate(all="ignore"):
        if bits < 64:
            floats = floats.astype(f"float{bits}").astype(float)
        elif pa.types.is_integer(values.type):
            # What a large integer lost by becoming a float. Without its lowest 11 bits, a float holds any exactly.
            whole = values.fill_null(0).to_numpy()
            low = whole & np.uint16(2047)
            lost = (whole - low - floats + low).astype(int).view(np.uint64)
        is_nan = np.isnan(floats)
        # Zero has two signs, and NaN many spellings.
        hashes = mix(np.where(is_nan, np.nan, floats + 0).view(np.uint64), lost + _NUMBER)
    return np.where(is_nan, _NULL, hashes) if leeway.from_text else hashes


def _text_hashes(values: pa.Array, leeway: Leeway) -> np.ndarray:
    hashes = _byte_hashes(values.cast(pa.large_binary()).fill_null(b""))
    if leeway.null_texts:
        hashes[np.isin(hashes, _byte_hashes(pa.array(leeway.null_texts, pa.large_binary())))] = _NULL
    return hashes


def _byte_hashes(values: pa.Array) -> np.ndarray:
    """Short values, such as ids, are hashed together as rows of eight-byte words: a call for each is far slower."""
    content, offsets = text_bytes(values)
    lengths = np.diff(offsets)
    is_short = lengths <= _SHORT
    hashes = np.empty(len(values), np.uint64)
    spans = zip(offsets[:-1][~is_short].tolist(), offsets[1:][~is_short].tolist(), strict=True)
    view = content.data
    hashes[~is_short] = [xxh3_64_intdigest(view[start:end]) for start, end in spans]
    if short := values.filter(is_short):
        width = lengths[is_short].max() // 8 + 1
        padded = pc.ascii_rpad(short.view(pa.large_string()), 8 * width, "\0")
        words = text_bytes(padded)[0].view(np.uint64).reshape(-1, width)
        # A word of padding mixes to 0, so the sum does not depend on the width.
        hashes[is_short] = mix(mix(words, _NULL) @ _POSITIONS[:width], lengths[is_short].astype(np.uint64) + _TEXT)
    return hashes


def _spelling(value: Any, is_time: bool) -> str | None:
    """One spelling for a value that the two copies hold in types of different kinds, such as 7 and "7"."""
    if is_time and isinstance(value, str):
        with suppress(ValueError):
            value = datetime.datetime.fromisoformat(value)
    if isinstance(value, datetime.datetime):
        return (value.astimezone(datetime.UTC) if value.tzinfo else value).isoformat().removesuffix("+00:00")
    if isinstance(value, datetime.date):
        return f"{value.isoformat()}T00:00:00"
    if isinstance(value, float | Decimal):
        digits = format(Decimal(str(value)), "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def _is_machine_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)
