"""The CLOB API's /markets, which gives each token beside its outcome."""

from collections.abc import Iterator, Mapping

from behaviorkit.polymarket.sources.layout import Layout, Market
from behaviorkit.polymarket.sources.layouts import gamma


def _markets(row: Mapping[str, str]) -> Iterator[Market]:
    tokens = gamma.listed(row, "tokens")
    if not all(isinstance(token, dict) for token in tokens):
        raise ValueError("tokens is not a list of objects")
    # The API also lists markets that were never opened, with no id and no tokens.
    if row["conditionId"] or any(token.get("token_id") for token in tokens):
        outcomes, ids = ([token.get(key) for token in tokens] for key in ("outcome", "token_id"))
        yield from gamma.markets({**row, "outcomes": outcomes, "clobTokenIds": ids})


MARKETS = Layout("CLOB markets", ("conditionId", "tokens"), ("question", "slug|market_slug"), markets=_markets)
