"""Text a column at a time. A value is only ever joined in, so braces or quotes in it mean nothing."""

from collections.abc import Callable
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
    """Numbers with so many decimal places."""
    digits = np.rint(values * 10**places).astype(np.int64)
    return pa.array(digits).view(pa.decimal64(18, places)).cast(pa.string())


def lists(items: pa.Array, counts: np.ndarray) -> pa.Array:
    """Cut the items into lists of `counts[i]` each."""
    return pa.ListArray.from_arrays(running_totals.prefix_sums(counts), items)


def runs(lines: pa.Array, counts: np.ndarray) -> pa.Array:
    """Join the lines into texts of `counts[i]` lines each."""
    return pc.binary_join(lists(lines, counts), "")


def numbered(lines: pa.Array, picks: np.ndarray, counts: np.ndarray) -> pa.Array:
    """Join `lines[picks]` into numbered lists of `counts[i]` lines each."""
    numbers_and_lines = pa.concat_arrays([pa.array(_NUMBERS), lines])
    pieces = np.column_stack([running_totals.spans(counts, counts), len(_NUMBERS) + picks])
    return runs(numbers_and_lines.take(pieces.ravel()), 2 * counts)
