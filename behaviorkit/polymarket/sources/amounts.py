"""Shares, USDC and prices. A file's own numbers show their decimal mark and their unit, or else the user must."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.errors import InputError
from behaviorkit.files.spellings import could_be_either, decimal_mark, matches, numbers
from behaviorkit.polymarket.sources.cells import MAX_AMOUNT, InputCells
from behaviorkit.polymarket.sources.options import MILLIONTHS, WHOLE

_SUSPECT_SHARES = 1_000_000
"""A typical fill of this many shares is far likelier to be one share, in millionths."""
_POSSIBLE_SHARES = 10_000
"""In millionths, this is the least holding that counts."""
_ABSURD_PRICE = 1000
_NAME_THE_MARK = 'Pass --decimal-mark "," or --decimal-mark "."'

Rows = np.ndarray | bool


def read_amounts(
    cells: InputCells, shares: str, usdc: str, price: str = "", needs_usdc: Rows = True, needs_price: Rows = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shares, the USDC and the price. In a row that does not need one, what cannot be used is NaN."""
    counts, cash, prices = _read_numbers(cells, {shares: True, usdc: needs_usdc, price: needs_price})
    reading, live = cells.reading, cells.live
    if reading.divisors is None and live.any():
        reading.divisors = _divisors(cells, counts[live], cash[live], (shares, usdc))
    of_shares, of_usdc = reading.divisors or (1, 1)
    return (
        _bounded(cells, shares, counts / of_shares, True),
        _bounded(cells, usdc, cash / of_usdc, needs_usdc),
        _bounded(cells, price, prices, needs_price, _ABSURD_PRICE, "far over a share's worth of 1 USDC"),
    )


def millionths(amounts: np.ndarray) -> np.ndarray:
    return np.rint(np.nan_to_num(amounts) * 1e6).astype(np.int64)


def _bounded(
    cells: InputCells,
    name: str,
    values: np.ndarray,
    needed: Rows,
    most: float = MAX_AMOUNT / 1e6,
    why: str = "over the limit of a billion",
) -> np.ndarray:
    too_low, too_high = values < 0, values > most
    cells.refuse(too_low & needed, name, "below zero")
    cells.refuse(too_high & needed, name, why)
    return np.where(too_low | too_high, np.nan, values)


def _read_numbers(cells: InputCells, needed: Mapping[str, Rows]) -> list[np.ndarray]:
    """Columns that share a decimal mark, each with the rows that need it. One that the file lacks is all NaN."""
    stored = {name: cells.floats(name) for name in needed}
    texts = {name: cells.text(name) for name in needed if stored[name] is None}
    reading = cells.reading
    mark = reading.decimal_mark = reading.decimal_mark or _find_mark(cells, texts)
    columns = []
    for name, values in stored.items():
        if values is None:
            values = numbers(texts[name], mark)
        unread = ~np.isfinite(values) & needed[name]
        if name in texts and unread.any():
            if mark is None:
                why = f"where the comma may mark decimals or thousands. {_NAME_THE_MARK}"
                cells.refuse(unread & could_be_either(texts[name]), name, why)
            has_decimal_comma = np.isfinite(numbers(texts[name], ","))
            cells.refuse(unread & has_decimal_comma, name, "with a decimal comma, where other numbers have a point")
        cells.refuse(unread, name, "not a number")
        columns.append(values)
    return columns


def _find_mark(cells: InputCells, texts: Mapping[str, pa.Array]) -> str | None:
    """A batch's only comma may be a slip. It never decides how other numbers are read, and is always reported."""
    mark = decimal_mark(texts.values())
    commas = {name: pc.match_substring(text, ",").true_count for name, text in texts.items()}
    if sum(commas.values()) != 1:
        return mark
    [name] = filter(commas.get, commas)
    row = matches(texts[name], ",")
    if mark == "," and any(could_be_either(text).any() for text in texts.values()):
        cells.refuse(row, name, f"the only comma, and it would make 1.234 mean 1234 in this file. {_NAME_THE_MARK}")
        return "."
    cell = texts[name].filter(row)
    [value] = numbers(cell, mark)
    if cells.size > 1 and np.isfinite(value):
        cells.reading.warnings.add(f'{cells.names[name]} "{cell[0]}" has the only comma, and was read as {value:.12g}')
    return mark


def _divisors(cells: InputCells, shares: np.ndarray, usdc: np.ndarray, names: Sequence[str]) -> tuple[float, float]:
    """Tell which columns are in millionths, as the chain counts them.

    Millionths are whole and large. If the user has said to expect them, smaller numbers pass for them too.
    """
    reading = cells.reading
    stated = reading.options.amounts
    if stated == WHOLE:
        return 1, 1
    typical_shares = _typical(shares)
    least = _POSSIBLE_SHARES if stated else _SUSPECT_SHARES
    of_shares = 1e6 if typical_shares >= least and _are_whole(shares) else 1
    is_dear = _typical(usdc) >= _ABSURD_PRICE * typical_shares / of_shares > 0
    of_usdc = 1e6 if is_dear and (of_shares > 1 or _are_whole(usdc)) else 1
    suspects = [cells.names[name] for name, divisor in zip(names, (of_shares, of_usdc), strict=True) if divisor > 1]
    if suspects and not stated:
        raise InputError(
            f"{reading.file}: the amounts in {' and '.join(suspects)} look like millionths, as the chain counts them. "
            "If they are, pass --amounts millionths. If they are whole shares and USDC, pass --amounts whole."
        )
    if stated == MILLIONTHS and not suspects:
        reading.warnings.add("the amounts cannot be millionths, and were read as whole shares and USDC")
    return of_shares, of_usdc


def _typical(values: np.ndarray) -> float:
    known = values[(values > 0) & (values < 1e30)]
    return np.median(known) if known.size else 0


def _are_whole(values: np.ndarray) -> bool:
    return not (np.floor(values) < values).any()
