"""Text a column at a time. A value is only ever joined in, so braces or quotes in it mean nothing."""

from collections.abc import Callable
from functools import cache
from string import Formatter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.polymarket import running_totals
from behaviorkit.polymarket.schema import HISTORY_LIMIT

_NUMBERS = [f"{number}. " for number in range(1, HISTORY_LIMIT + 1)]


def join(*pieces: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, "")


def fill(template: str, word: Callable[[str], pa.Array]) -> pa.Array:
    """Fill in the template for every row, as `str.format` would. `word` gives the column for each `{name}`."""
    pieces = []
    for literal, name, _, _ in Formatter().parse(template):
        pieces.append(literal)
        if name:
            pieces.append(word(name))
    return join(*pieces)


def counted(counts: np.ndarray, noun: str) -> pa.Array:
    return join(fixed(counts, 0), pc.if_else(counts == 1, f" {noun}", f" {noun}s"))


def fixed(values: np.ndarray, places: int) -> pa.Array:
    """Numbers of 0 or more, with so many decimal places."""
    units, fraction = np.divmod(np.rint(values * 10**places).astype(np.int64), 10**places)
    whole = pa.array(units).cast(pa.string())
    return join(whole, _fractions(places).take(fraction)) if places else whole


@cache
def _fractions(places: int) -> pa.Array:
    return pa.array([f".{number:0{places}d}" for number in range(10**places)])


def runs(lines: pa.Array, counts: np.ndarray) -> pa.Array:
    """Join the lines into texts of `counts[i]` lines each. They lie end to end, so only the offsets are new."""
    _, offsets, characters = lines.buffers()
    line_starts = np.frombuffer(offsets, np.int32, lines.offset + len(lines) + 1)
    ends = line_starts[lines.offset + running_totals.prefix_sums(counts)]
    return pa.StringArray.from_buffers(len(counts), pa.py_buffer(ends), characters)


def numbered(lines: pa.Array, picks: np.ndarray, counts: np.ndarray) -> pa.Array:
    """Join `lines[picks]` into numbered lists of `counts[i]` lines each."""
    pieces = np.empty((len(picks), 2), np.int32)
    pieces[:, 0] = np.arange(len(picks)) - np.repeat(running_totals.prefix_sums(counts)[:-1], counts)
    pieces[:, 1] = picks + len(_NUMBERS)
    return runs(pa.concat_arrays([pa.array(_NUMBERS), lines]).take(pieces.ravel()), 2 * counts)
