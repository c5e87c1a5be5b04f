"""The history that polymarket.com exports. It names a market by its question, and no wallet."""

from behaviorkit.polymarket.sources.amounts import millionths, read_amounts
from behaviorkit.polymarket.sources.cells import InputCells
from behaviorkit.polymarket.sources.layout import (
    KINDS,
    WEBSITE,
    Fills,
    Layout,
    mentions,
    owner,
    traded_outcome,
)
from behaviorkit.polymarket.sources.layouts.data_api import NO_TRADE, PAYMENT


def _fills(cells: InputCells) -> Fills:
    action = cells.word("action")
    for word, reason in NO_TRADE.items():
        cells.drop(action.isin(word), reason)
    cells.drop(action.matches("deposit|withdraw|reward|rebate|yield"), PAYMENT)
    kind = cells.choice("action", KINDS, "not Buy, Sell, Split, Merge, Redeem, Deposit or Withdraw")
    question = cells.coded("marketName")
    cells.refuse(question.isin(""), "marketName", "")
    outcome = traded_outcome(cells, "tokenName", kind)
    shares, usdc, _ = read_amounts(cells, "tokenAmount", "usdcAmount")
    return Fills(
        wallet=owner(cells),
        mention=mentions(question=question, outcome=outcome),
        kind=kind,
        shares=millionths(shares),
        usdc=millionths(usdc),
        clock=cells.seconds("timestamp"),
        tx=cells.hash("hash"),
    )


EXPORT = Layout(
    "polymarket.com export",
    ("marketName", "action", "usdcAmount", "tokenAmount", "tokenName", "timestamp", "hash", "wallet"),
    fills=_fills,
    source=WEBSITE,
)
