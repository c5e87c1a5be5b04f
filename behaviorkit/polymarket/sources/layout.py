"""What a layout is, and what it makes of a file's rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.files.spellings import LATEST
from behaviorkit.polymarket.sources.cells import InputCells
from behaviorkit.polymarket.sources.coded import Coded

BUY, SELL, SPLIT, MERGE = range(4)
SIDES = {"buy": BUY, "sell": SELL}
KINDS = {**SIDES, "split": SPLIT, "merge": MERGE}
EXCHANGES = (
    "0x4bfb41d5b3570defd03c39a9a4d8de6bd8b8982e",
    "0xc5d563a36ae78145c45a50134d48a1215220f80a",
    "0xe111180000d2663c0091e4f400237545b87b996b",
    "0xe2222d279d744050d28e00520010520000310f59",
    "0xe3333700ca9d93003f00f0f71f8515005f6c00aa",
)
"""The plain and the negative-risk exchange of V1, those of V2, and the exchange of Protocol V2."""
CHAIN, DATA_API, OTHER_SOURCE, WEBSITE = range(4)
"""Where a layout's rows come from, the most exact first. The website's amounts include the fee."""
SEPARATOR = "\x1f"
"""Between the fields of a mention, in its text."""


class Mention(NamedTuple):
    """All that a row says about its market and outcome. What it does not say is empty."""

    token: str = ""
    id: str = ""
    condition: str = ""
    position: str = ""
    """The outcome's place in the market's own order: 0 or 1."""
    outcome: str = ""
    question: str = ""
    slug: str = ""
    event: str = ""


def mentions(**columns: Coded) -> Coded:
    """Each row's `Mention` as one text, from columns named after its fields. A token's id alone is such a text."""
    codes: Any = np.int64(0)
    for column in columns.values():
        _, first, codes = np.unique(codes * len(column.values) + column.codes, return_index=True, return_inverse=True)
    fields = dict.fromkeys(Mention._fields, "")
    for name, column in columns.items():
        fields[name] = pc.replace_substring(column.values.take(column.codes[first]), SEPARATOR, " ")
    return Coded(pc.binary_join_element_wise(*fields.values(), SEPARATOR), codes)


@dataclass
class Fills:
    """One entry for each row of a batch. Those of rows that are no longer live mean nothing."""

    wallet: Coded
    mention: Coded
    kind: np.ndarray
    shares: np.ndarray
    usdc: np.ndarray
    clock: np.ndarray
    tx: pa.Array
    log_index: np.ndarray | None = None
    """-1 where unknown."""
    quoted: np.ndarray | None = None
    """Shares times price, which is the same in every file that has the fill, though fees may make `usdc` differ."""
    taker: Coded | None = None
    """The other party, in lower case. It is an exchange for an incoming order, and a wallet for a resting one."""


class Market(NamedTuple):
    """What a markets file says about one market."""

    id: str
    condition: str
    question: str
    slug: str
    event: str
    outcomes: list[str]
    tokens: list[str]


@dataclass(frozen=True)
class Layout:
    name: str
    required: tuple[str, ...]
    """Column names, matched without case or punctuation. "a|b" is one column under either name, read as "a"."""
    optional: tuple[str, ...] = ()
    fills: Callable[[InputCells], Fills] | None = None
    markets: Callable[[Mapping[str, str]], Iterable[Market]] | None = None
    """Given a row. It raises ValueError, with the reason, for a bad one."""
    source: int = CHAIN
    paged: bool = False
    """Whether a file may hold overlapping pages, and so the same fill more than once."""

    @property
    def columns(self) -> dict[str, list[str]]:
        """Each column with all its names, the required ones first."""
        return {column.split("|")[0]: column.split("|") for column in self.required + self.optional}


def clock(cells: InputCells) -> np.ndarray:
    """The block number where the file has one, and otherwise Unix seconds."""
    return cells.whole("block_number", most=int(LATEST)) if cells.has("block_number") else cells.seconds("timestamp")


def log_index(cells: InputCells) -> np.ndarray | None:
    return cells.whole("log_index", needed=False) if cells.has("log_index") else None


def owner(cells: InputCells) -> Coded:
    """The wallet column or, in a file without one, --wallet."""
    wallet = cells.reading.options.wallet
    if wallet and not cells.has("wallet"):
        return Coded.repeat(wallet.strip().lower(), cells.size)
    return cells.address("wallet")


def traded_outcome(cells: InputCells, name: str, kind: np.ndarray) -> Coded:
    """A buy or a sell must name its outcome. A split or a merge has none."""
    outcome = cells.coded(name)
    cells.refuse(outcome.isin("") & (kind < SPLIT), name, "")
    return outcome.where(kind < SPLIT)
