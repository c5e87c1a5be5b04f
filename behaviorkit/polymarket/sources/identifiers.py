"""The ids of wallets, transactions, tokens and markets, in the ways that files spell them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.files.spellings import MISSING, matches, whole_number

ADDRESS = re.compile(r"0x[0-9a-f]{40}")
ROUNDED = r"^\d([.,]\d+)?[eE]\+?\d+$"
"""What a spreadsheet leaves of a long id, such as 7.1E+76."""
NOTHING = (*map(str.lower, MISSING), "-", "<na>")
"""What stands in an empty cell, in lower case. Where an id belongs, a dash or pandas' <NA> can mean nothing else."""


def are_plain_hashes(column: pa.Array) -> bool:
    """Whether all are 66 digits or lower-case letters. This looks at bytes alone, and spares most files the rest."""
    if column.type != pa.string() or column.null_count or (pc.binary_length(column).to_numpy() != 66).any():
        return False
    _, offsets, content = column.buffers()
    text = np.frombuffer(content, np.uint8, 66 * len(column), np.frombuffer(offsets, np.int32)[column.offset])
    return text.min() >= ord("0") and text.max() <= ord("x") and np.bitwise_and.reduce(text) & 0x20 > 0


def chain_ids(text: pa.Array, digits: int, rows: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Lower-case ids, and which are sound. Any plain word will do, unless most of `rows` have the chain's own form."""
    text = pc.ascii_lower(text)
    length = pc.binary_length(text).to_numpy()
    lacks_0x = length == digits
    if lacks_0x.any():
        lacks_0x &= matches(text, "^[0-9a-f]+$")
        text = pc.if_else(lacks_0x, pc.binary_join_element_wise("0x", text, ""), text)
    is_full = lacks_0x | ((length == digits + 2) & np.asarray(pc.ascii_is_alnum(text)))
    if 2 * is_full[rows].sum() > len(is_full[rows]) or is_full.all():
        return text, is_full
    is_word = matches(text, r"^[\pL\d_.:@-]{1,200}$") & ~matches(text, ROUNDED)
    return text, is_word & ~np.asarray(pc.is_in(text, pa.array(NOTHING)))


def decimal_token(text: str) -> str:
    """The token's id in decimal digits, or "" if it is none."""
    text = text.strip("'\"= ")  # how people keep a spreadsheet from rounding it
    if found := re.fullmatch(r"([0-9]+)(\.0+)?", text) or re.fullmatch(r"(0)([.,]0+)?([eE]\+?0+)?", text):
        return found[1]
    if re.fullmatch(r"0x[0-9a-fA-F]{1,64}", text):
        return str(int(text, 16))
    return ""


def market_id(text: str) -> str:
    """A market's id, which a spreadsheet or a data frame may have treated as a number. It is "" if there is none."""
    lower = text.lower()
    if lower in NOTHING:
        return ""
    if lower.startswith("0x") or lower.isdigit():
        return lower
    number = whole_number(text)
    return text if np.isnan(number) else str(int(number))


def padded(key: str) -> str:
    """A condition id of Protocol V2 has 62 digits in the Data API, and two more zeros in Gamma."""
    return f"{key}00" if re.fullmatch("0x[0-9a-f]{62}", key) else key
