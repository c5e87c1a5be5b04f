"""The Data API's /activity and /trades, in both versions. Profile columns are not listed here, so are never read."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from behaviorkit.polymarket.sources.amounts import millionths, read_amounts
from behaviorkit.polymarket.sources.cells import InputCells
from behaviorkit.polymarket.sources.layout import (
    BUY,
    DATA_API,
    MERGE,
    SELL,
    SIDES,
    SPLIT,
    Fills,
    Layout,
    mentions,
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
    is_priced = (kind < SPLIT) & (price > 0)
    is_cash_right = np.isfinite(cash) & (~is_priced | ((kind == BUY) & (seconds < _V2_START)))
    return np.where(is_cash_right, cash, np.where(kind < SPLIT, shares * price, shares))


def _fills(cells: InputCells) -> Fills:
    types, side = cells.word("type"), cells.word("side")
    has_side = side.isin(*SIDES)
    # The rows of /trades have no type, and may be among others that do.
    trades = types.isin("trade") | (types.isin("") & (has_side | (not cells.has("type"))))
    kind = np.select([types.isin("split"), types.isin("merge"), side.isin("sell")], [SPLIT, MERGE, SELL], BUY)
    for word, reason in NO_TRADE.items():
        cells.drop(types.isin(word), reason)
    others = ~trades & (kind < SPLIT)
    # A payment has no side. Without this, a trade with a misspelt type would pass for one.
    cells.drop(others & types.matches(r"^[a-z_ ]+$") & ~has_side, PAYMENT)
    cells.refuse(others, "type", "not TRADE, SPLIT, MERGE or another of the API's types")
    cells.drop(cells.word("isCombo").isin("true", "1") | cells.word("conditionId").matches(COMBO_ID), COMBO)
    cells.refuse(trades & ~has_side, "side", "not BUY or SELL")

    has_cash = ~cells.coded("usdcSize").isin("")
    shares, cash, price = read_amounts(cells, "size", "usdcSize", "price", has_cash, needs_price=trades & ~has_cash)
    seconds = cells.seconds("timestamp")
    usdc = before_fees(shares, cash, price, kind, seconds)
    index = cells.coded("outcomeIndex").map(lambda text: pc.replace_substring_regex(text, r"[.,]0+$", ""))
    has_index = index.isin("0", "1")
    outcome = cells.coded("outcome")
    token = cells.token("asset", needed=False)
    cells.refuse(trades & outcome.isin("") & token.isin("") & ~has_index, "outcome", "so the row names no outcome")
    return Fills(
        wallet=cells.address("proxyWallet"),
        mention=mentions(
            condition=cells.market("conditionId"),
            token=token.where(trades),
            position=index.where(trades & has_index),
            outcome=outcome.where(trades),
            question=cells.coded("title"),
            slug=cells.coded("slug"),
            event=cells.coded("eventSlug"),
        ),
        kind=kind,
        shares=millionths(shares),
        usdc=millionths(usdc),
        clock=seconds,
        tx=cells.hash("transactionHash"),
        quoted=millionths(np.where(trades & np.isfinite(price), shares * price, usdc)),
    )


_REQUIRED = ("proxyWallet", "timestamp", "conditionId", "size", "price", "transactionHash")
_OPTIONAL = ("usdcSize", "asset|token_id", "outcome", "outcomeIndex", "title", "slug", "eventSlug", "isCombo")

TRADES = Layout("Data API trades", (*_REQUIRED, "side"), _OPTIONAL, _fills, source=DATA_API, paged=True)
ACTIVITY = replace(TRADES, name="Data API activity", required=(*_REQUIRED, "type"), optional=("side", *_OPTIONAL))
FETCH_VERSION = "fetchVersion"
"""The column that `fetch` adds. Its files are whole and their pages never overlap, so identical rows all count."""
FETCHED = Layout("behaviorbench fetch", (*ACTIVITY.required, FETCH_VERSION), ACTIVITY.optional, _fills, source=DATA_API)
