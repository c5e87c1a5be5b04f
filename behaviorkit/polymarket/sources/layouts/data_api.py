"""The Data API's /activity and /trades, in both versions. Profile columns are not listed here, so are never read."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from behaviorkit.polymarket.sources.cells import InputCells
from behaviorkit.polymarket.sources.layout import (
    BUY,
    DATA_API,
    MERGE,
    SIDES,
    SPLIT,
    Fills,
    Layout,
    mentions,
    millionths,
)

NO_TRADE = {"redeem": "redemption", "conversion": "conversion"}
"""Why a row of each type is dropped. Any other type that is no trade, split or merge is a payment."""
PAYMENT = "payment"
COMBO = "combo trade (a bet on several markets, with no outcome of its own)"
COMBO_ID = r"^0x03[0-9a-f]{60}$"
"""Of the condition ids of Protocol V2, only a combo's starts with 03."""
_V2_START = 1_777_334_400
"""2026-04-28, when the V2 exchange began to take a buyer's fee in USDC."""


def before_fees(
    shares: np.ndarray, cash: np.ndarray, price: np.ndarray, kind: np.ndarray, seconds: np.ndarray
) -> np.ndarray:
    """The price of the shares matched. The API's `usdcSize` is the cash that moved, which a fee changes.

    A V1 buyer paid the fee in shares, so there the cash is right, and `size` is short of what was matched.
    """
    is_priced = (kind < SPLIT) & (price > 0) & (price <= 1000)
    is_cash_right = np.isfinite(cash) & (~is_priced | ((kind == BUY) & (seconds < _V2_START)))
    return np.where(is_cash_right, cash, np.where(kind < SPLIT, shares * price, shares))


def _fills(cells: InputCells) -> Fills:
    kind = np.zeros(cells.size, np.int8)
    trades = np.ones(cells.size, bool)
    if cells.has("type"):
        types = cells.word("type")
        trades = types.isin("trade") | (types.isin("") & cells.word("side").isin(*SIDES))  # /trades rows among others
        kind[types.isin("split")], kind[types.isin("merge")] = SPLIT, MERGE
        for word, reason in NO_TRADE.items():
            cells.drop(types.isin(word), reason)
        others = ~trades & (kind == 0)
        # A payment has no side. Without this, a trade with a misspelt type would pass for one.
        cells.drop(others & types.matches(r"^[a-z_ ]+$") & ~cells.word("side").isin(*SIDES), PAYMENT)
        cells.refuse(others, "type", "not TRADE, SPLIT, MERGE or another of the API's types")
    cells.drop(cells.word("isCombo").isin("true", "1") | cells.word("conditionId").matches(COMBO_ID), COMBO)
    side = cells.word("side")
    for word, value in SIDES.items():
        kind[trades & side.isin(word)] = value
    cells.refuse(trades & ~side.isin(*SIDES), "side", "not BUY or SELL")

    stated = ~cells.word("usdcSize").isin("")
    shares, cash, price = cells.amounts("size", "usdcSize", "price", needed=(True, stated, trades & ~stated))
    cells.refuse(trades & ~stated & (price > 1000), "price", "far over a share's worth of 1 USDC")
    seconds = cells.seconds("timestamp")
    usdc = before_fees(shares, cash, np.minimum(price, 1001), kind, seconds)
    index = cells.coded("outcomeIndex").map(lambda text: pc.replace_substring_regex(text, r"[.,]0+$", ""))
    outcome, token = cells.coded("outcome"), cells.token("asset", needed=False)
    unknown = trades & outcome.isin("") & token.isin("") & ~index.isin("0", "1")
    cells.refuse(unknown, "outcome", "so the row names no outcome")
    nothing = cells.coded("")
    return Fills(
        wallet=cells.address("proxyWallet"),
        mention=mentions(
            condition=cells.market("conditionId"),
            token=token.where(trades, nothing),
            position=index.where(trades & index.isin("0", "1"), nothing),
            outcome=outcome.where(trades, nothing),
            question=cells.coded("title"),
            slug=cells.coded("slug"),
            event=cells.coded("eventSlug"),
        ),
        kind=kind,
        shares=millionths(shares),
        usdc=millionths(usdc),
        clock=seconds,
        tx=cells.hash("transactionHash"),
        quoted=millionths(np.where(trades & (price <= 1000), shares * price, usdc)),
    )


_REQUIRED = ("proxyWallet", "timestamp", "conditionId", "size", "price", "transactionHash")
_OPTIONAL = ("usdcSize", "asset|token_id", "outcome", "outcomeIndex", "title", "slug", "eventSlug", "isCombo")

TRADES = Layout("Data API trades", (*_REQUIRED, "side"), _OPTIONAL, _fills, source=DATA_API, paged=True)
ACTIVITY = replace(TRADES, name="Data API activity", required=(*_REQUIRED, "type"), optional=("side", *_OPTIONAL))
FETCH_VERSION = "fetchVersion"
"""The column that `fetch` adds. Its files are whole and their pages never overlap, so identical rows all count."""
FETCHED = Layout("behaviorbench fetch", (*ACTIVITY.required, FETCH_VERSION), ACTIVITY.optional, _fills, source=DATA_API)
