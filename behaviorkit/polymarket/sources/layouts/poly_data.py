"""The trades and markets tables that poly_data writes. Its third table has Goldsky's layout."""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from behaviorkit.polymarket.sources.amounts import millionths, read_amounts
from behaviorkit.polymarket.sources.cells import InputCells
from behaviorkit.polymarket.sources.coded import Coded
from behaviorkit.polymarket.sources.layout import SIDES, Fills, Layout, Market, clock, log_index, mentions
from behaviorkit.polymarket.sources.layouts import gamma


def _fills(cells: InputCells) -> Fills:
    index = cells.choice("nonusdc_side", {"token1": 0, "token2": 1}, "not token1 or token2")
    shares, usdc, _ = read_amounts(cells, "token_amount", "usd_amount")
    return Fills(
        wallet=cells.address("maker"),
        mention=mentions(
            id=cells.market("market_id"),
            position=Coded(pa.array(["0", "1"]), index.clip(0)),
            slug=cells.coded("market_slug"),
        ),
        kind=cells.choice("maker_direction", SIDES, "not BUY or SELL"),
        shares=millionths(shares),
        usdc=millionths(usdc),
        clock=clock(cells),
        tx=cells.hash("transactionHash"),
        log_index=log_index(cells),
        taker=cells.word("taker"),
    )


def _markets(row: Mapping[str, str]) -> Iterator[Market]:
    outcomes = [row["answer1"], row["answer2"]]
    tokens = [row.get("token1"), row.get("token2")]
    return gamma.markets({**row, "outcomes": outcomes, "clobTokenIds": tokens})


_ORDER = ("maker", "nonusdc_side", "maker_direction", "usd_amount", "token_amount")

TRADES = Layout(
    "poly_data trades",
    ("timestamp", "market_id", *_ORDER, "transactionHash"),
    ("market_slug", "block_number", "log_index", "taker"),
    _fills,
)
MARKETS = Layout(
    "poly_data markets",
    ("id", "question", "answer1", "answer2"),
    ("token1", "token2", "conditionId", "slug|market_slug", "event_slug|ticker"),
    markets=_markets,
)
