"""OrderFilled logs as a node returns them (eth_getLogs), from the V1 and V2 exchanges."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.files.spellings import matches
from behaviorkit.polymarket.sources.cells import MAX_AMOUNT, InputCells
from behaviorkit.polymarket.sources.coded import Coded
from behaviorkit.polymarket.sources.layout import BUY, SELL, Fills, Layout, clock

V1 = "d0a08e8c493f9c94f29311604c9de1b4e8c8d4c06bd0c789af57f2d65bfec0f6"
V2 = "d543adfd945773f1a62f74f0ee55a5e3b9b1a28262980ba90b1a89f2ea84d8ee"
_ZERO = "0" * 64
_ONE = "0" * 63 + "1"


def _word(digits: pa.Array, number: int) -> pa.Array:
    return pc.binary_slice(digits.cast(pa.binary()), 64 * number, 64 * number + 64).cast(pa.string())


def _amount(words: pa.Array) -> np.ndarray:
    """Hexadecimal words as numbers. One that does not fit gives a number over the limit."""
    small = pc.if_else(pc.starts_with(words, "0" * 49), words, "0" * 49 + "f" * 15)
    return pc.binary_join_element_wise("0x", pc.utf8_slice_codeunits(small, 49), "").cast(pa.int64()).to_numpy()


def _address(words: pa.Array) -> Coded:
    return Coded.of(pc.binary_join_element_wise("0x", pc.utf8_slice_codeunits(words, 24), ""))


def _fills(cells: InputCells) -> Fills:
    cells.drop(cells.word("removed").isin("true", "1"), "log removed by a reorganisation")
    listed = [cells.text(name) for name in ("topics", "topic1", "topic2", "topic3")]
    topics = pc.replace_substring_regex(pc.ascii_lower(pc.binary_join_element_wise(*listed, " ")), "0x|[^0-9a-f]", "")
    length = pc.binary_length(topics).to_numpy()
    cells.refuse((length == 0) | (length % 64 > 0), "topics", "not a list of 32-byte words")
    event = Coded.of(_word(topics, 0))
    is_v1 = event.isin(V1)
    cells.drop(~event.isin(V1, V2), "log of another event")
    cells.refuse(length != 4 * 64, "topics", "but OrderFilled has four")

    data = pc.replace_substring_regex(pc.ascii_lower(cells.text("data")), "^0x", "")
    whole = matches(data, "^[0-9a-f]*$") & (pc.binary_length(data).to_numpy() == np.where(is_v1, 5 * 64, 7 * 64))
    cells.refuse(~whole, "data", "not the five words of a V1 OrderFilled, or the seven of a V2")
    data = pc.if_else(cells.live, data, _ZERO * 4)
    # Word 0 is the maker's asset in V1 and the side in V2. In both, zero means a buy, of the token in word 1.
    first, second = Coded.of(_word(data, 0)), Coded.of(_word(data, 1))
    buys = first.isin(_ZERO)
    unsound = np.where(is_v1, buys == second.isin(_ZERO), ~first.isin(_ZERO, _ONE))
    cells.refuse(unsound, "data", "which is neither a buy nor a sell for USDC")
    gave, took = _amount(_word(data, 2)), _amount(_word(data, 3))
    cells.refuse(np.maximum(gave, took) > MAX_AMOUNT, "data", "with an amount over the limit of a billion")
    return Fills(
        wallet=_address(_word(topics, 2)),
        mention=first.where(is_v1 & ~buys, second).map_each(lambda word: str(int(word, 16))),
        kind=np.where(buys, BUY, SELL),
        shares=np.where(buys, took, gave),
        usdc=np.where(buys, gave, took),
        clock=clock(cells),
        tx=cells.hash("transaction_hash"),
        log_index=cells.whole("log_index"),
        taker=_address(_word(topics, 3)),
    )


LOGS = Layout(
    "raw OrderFilled logs",
    ("topics|topic0", "data", "block_number", "transaction_hash|tx_hash", "log_index"),
    ("removed", "topic1", "topic2", "topic3"),
    _fills,
)
