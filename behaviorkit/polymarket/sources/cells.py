"""One batch of a file's rows, as a layout reads it: typed columns, with a verdict on every row."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.files import InputFile, spellings
from behaviorkit.files.rows import as_text, text_array
from behaviorkit.polymarket.sources.coded import Coded
from behaviorkit.polymarket.sources.identifiers import (
    NOTHING,
    ROUNDED,
    are_plain_hashes,
    chain_ids,
    decimal_token,
    market_id,
)
from behaviorkit.polymarket.sources.options import ReadOptions

MAX_AMOUNT = 10**15
"""In millionths: a billion shares or dollars in one fill."""


@dataclass
class Reading:
    """One file that is being read, and what it has shown of itself so far."""

    file: InputFile
    options: ReadOptions
    decimal_mark: str | None
    date_order: str | None
    divisors: tuple[float, float] | None = None
    """What the shares and the USDC must be divided by."""
    dropped: Counter[str] = field(default_factory=Counter)
    warnings: set[str] = field(default_factory=set)
    """Each is worded to follow the file's name."""


class InputCells:
    """A row is live until it is dropped (sound, but no fill) or refused (bad). The first verdict on a row stands."""

    def __init__(self, table: pa.Table, names: Mapping[str, str], reading: Reading) -> None:
        self._table = table
        self.names = names
        """The file's name for each of our columns that it has."""
        self.reading = reading
        self.size = len(table)
        self.live = np.ones(self.size, bool)
        self.faults: dict[int, str] = {}
        """The reason for each row that was refused."""

    def has(self, name: str) -> bool:
        return name in self.names

    def drop(self, rows: np.ndarray, reason: str) -> None:
        if count := int((rows & self.live).sum()):
            self.reading.dropped[reason] += count
            self.live &= ~rows

    def refuse(self, rows: np.ndarray, name: str, why: str) -> None:
        bad = np.flatnonzero(rows & self.live)
        if not bad.size:
            return
        self.live &= ~rows
        for row, value in zip(bad.tolist(), self.text(name).take(bad).to_pylist(), strict=True):
            if len(value) > 90:
                value = f"{value[:90]}..."
            shown = f'"{value}", {why}' if value else "empty"
            self.faults[row] = f"{self.names.get(name, name)} is {shown}"

    def refuse_rounded(self, name: str, rows: np.ndarray | bool = True) -> None:
        why = "which a spreadsheet has rounded. Export the file again, with this column as text"
        self.refuse(rows & self.coded(name).matches(ROUNDED), name, why)

    def _refuse_unsound(self, rows: np.ndarray, name: str, why: str) -> None:
        """Blame a spreadsheet where it is at fault."""
        if (rows & self.live).any():
            self.refuse_rounded(name, rows)
            self.refuse(rows, name, why)

    # Text.

    def _column(self, name: str) -> pa.Array:
        """A column that the file lacks is all null."""
        if name not in self.names:
            return pa.nulls(self.size, pa.float64())
        column = self._table[self.names[name]]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

    def text(self, name: str) -> pa.Array:
        """Trimmed text, which is empty for a null."""
        column = self._column(name)
        return self.coded(name).plain() if pa.types.is_dictionary(column.type) else _to_text(column)

    def coded(self, name: str) -> Coded:
        if name not in self.names:
            return Coded.repeat("", self.size)
        column = self._column(name)
        if column.type == pa.string():
            column = column.dictionary_encode()  # first, so that each value is trimmed once
        if not pa.types.is_dictionary(column.type):
            return Coded.of(_to_text(column))
        values = pa.concat_arrays([_to_text(column.dictionary), pa.array([""])])
        return Coded(values, column.indices.cast(pa.int32()).fill_null(len(values) - 1).to_numpy())

    def word(self, name: str) -> Coded:
        return self.coded(name).map(pc.utf8_lower)

    def choice(self, name: str, meanings: Mapping[str, int], why: str) -> np.ndarray:
        words = self.word(name)
        chosen = np.array([meanings.get(word, -1) for word in words.values.to_pylist()], np.int8)[words.codes]
        self.refuse(chosen < 0, name, why)
        return chosen

    # Ids.

    def address(self, name: str) -> Coded:
        coded = self.coded(name)
        values, sound = chain_ids(coded.values, 40, coded.codes[self.live])
        self._refuse_unsound(~sound[coded.codes], name, "not a wallet's address")
        return Coded(values, coded.codes)

    def hash(self, name: str) -> pa.Array:
        hashes = self._column(name)
        if not are_plain_hashes(hashes):
            hashes, sound = chain_ids(self.text(name), 64, self.live)
            self._refuse_unsound(~sound, name, "not a transaction's hash")
        return hashes

    def token(self, name: str, needed: bool = True) -> Coded:
        """A token's id in decimal digits. Unless it is `needed`, one that is not sound is left empty."""
        tokens = self.coded(name)
        if not np.asarray(pc.ascii_is_decimal(tokens.values))[tokens.codes].all():
            tokens = tokens.map_each(decimal_token)
            self._refuse_unsound(tokens.isin("") & needed, name, "not a token's id")
        return tokens

    def market(self, name: str) -> Coded:
        ids = self.coded(name).map_each(market_id)
        self._refuse_unsound(ids.matches(ROUNDED) | ids.isin(""), name, "not a market's id")
        return ids

    # Numbers and times. Amounts have a module of their own.

    def floats(self, name: str) -> np.ndarray | None:
        """The column as floats, unless the file stores it as text."""
        column = self._column(name)
        kind = column.type
        if pa.types.is_float32(kind):  # its shortest text is the number that was meant
            column = column.cast(pa.string())
        elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)):
            return None
        return np.asarray(column.cast(pa.float64(), safe=False))

    def whole(self, name: str, needed: bool = True, most: int = MAX_AMOUNT) -> np.ndarray:
        """Whole numbers from zero up. An empty cell that is not `needed` gives -1."""
        values = self.floats(name)
        if values is None:
            values = spellings.whole_numbers(self.text(name))
        sound = (values >= 0) & (values <= most) & (values == np.floor(values))
        if not sound.all():
            self.refuse(values > most, name, f"over the limit of {most:,}")
            bad = ~sound if needed else ~sound & ~self.word(name).isin(*NOTHING)
            self._refuse_unsound(bad, name, "not a whole number from zero up")
        return np.where(sound, values, -1).astype(np.int64)

    def seconds(self, name: str) -> np.ndarray:
        column = self._column(name)
        counts = self.floats(name)
        if pa.types.is_timestamp(column.type):
            counts = np.asarray(column.cast(pa.timestamp("s"), safe=False).cast(pa.int64()))
        values = self._written_times(name) if counts is None else spellings.epoch_seconds(counts)
        self._refuse_unsound(np.isnan(values), name, "not a date and time, nor Unix seconds or milliseconds")
        return np.nan_to_num(values).astype(np.int64)

    def _written_times(self, name: str) -> np.ndarray:
        coded = self.coded(name)
        texts, reading = coded.values, self.reading
        reading.date_order = reading.date_order or spellings.date_order(texts)
        values = spellings.times(texts, reading.date_order)[coded.codes]
        unread = np.isnan(values)
        if reading.date_order is None and unread.any():
            why = "where day and month could be either way round. Pass --date-order dmy or --date-order mdy"
            self.refuse(unread & spellings.needs_order(texts)[coded.codes], name, why)
        if not spellings.matches(texts[:100], r":\d\d:\d\d|^[\d\s,.x]{10,}$|^0x").any():
            reading.warnings.add("the times have no seconds, so trades may be out of order")
        return values


def _to_text(column: pa.Array) -> pa.Array:
    kind = column.type
    try:
        if pa.types.is_nested(kind) or "binary" in str(kind):
            column = text_array(list(map(_cell_text, column.to_pylist())))
        column = column.cast(pa.string())
    except (pa.ArrowException, ValueError, OverflowError):
        column = pa.repeat(f"a value of the type {kind}", len(column))
    return pc.utf8_trim(column.fill_null("") if column.null_count else column, " \t\r\n\xa0\ufeff\u200b")


def _cell_text(value: object) -> str:
    """Bytes are text where a writer left the type out, and otherwise an address or a hash itself."""
    if isinstance(value, bytes) and value.isascii() and value.decode().isprintable():
        return value.decode()
    return as_text(value)
