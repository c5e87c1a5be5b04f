"""Any table with a row for each fill: the layout that --column maps to. A built tree's trades table has it too."""

import pyarrow as pa

from behaviorkit.files import fold
from behaviorkit.polymarket.sources.amounts import millionths, read_amounts
from behaviorkit.polymarket.sources.cells import InputCells
from behaviorkit.polymarket.sources.layout import (
    KINDS,
    OTHER_SOURCE,
    Fills,
    Layout,
    clock,
    log_index,
    mentions,
    owner,
    traded_outcome,
)
from behaviorkit.polymarket.sources.layouts.data_api import before_fees


def _fills(cells: InputCells) -> Fills:
    kind = cells.choice("side", KINDS, "not buy, sell, split or merge")
    outcome = traded_outcome(cells, "outcome", kind)
    cells.refuse_rounded("outcome")  # it may be a token's id
    has_usdc = cells.has("usdc")
    shares, usdc, price = read_amounts(cells, "shares", "usdc", "price", has_usdc, needs_price=not has_usdc)
    when = clock(cells)
    if not has_usdc:
        usdc = shares * price
    elif fold(cells.names["usdc"]) == "usdcsize" and not cells.has("block_number"):
        usdc = before_fees(shares, usdc, price, kind, when)
    if cells.has("transaction_hash"):
        tx = cells.hash("transaction_hash")
    else:
        tx = pa.array(when).cast(pa.string())
        cells.reading.warnings.add(
            "there is no transaction_hash, so a wallet's fills at one time count as one transaction"
        )
    return Fills(
        wallet=owner(cells),
        mention=mentions(
            id=cells.market("market_id"),
            outcome=outcome,
            question=cells.coded("question"),
            slug=cells.coded("market_slug"),
            event=cells.coded("event_slug"),
        ),
        kind=kind,
        shares=millionths(shares),
        usdc=millionths(usdc),
        clock=when,
        tx=tx,
        log_index=log_index(cells) if cells.has("transaction_hash") else None,
    )


_WHAT = ("wallet|proxyWallet", "market_id|conditionId", "outcome|token_id", "side")
_AMOUNTS = ("shares|size", "usdc|amount_usdc_est|usdcSize")
_ON_CHAIN = ("block_number", "log_index", "transaction_hash|tx_hash")
_WORDS = ("question|title", "market_slug|slug", "event_slug")

PLAIN = Layout(
    "plain fills", (*_WHAT, *_AMOUNTS, "timestamp"), ("price", *_ON_CHAIN, *_WORDS), _fills, source=OTHER_SOURCE
)
