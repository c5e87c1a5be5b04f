"""Lists of markets: Gamma's /markets and /events, as JSON or flattened to a table, and the CLOB API's /markets."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from behaviorkit.base.log_values import objects
from behaviorkit.files.rows import as_text
from behaviorkit.polymarket.sources.identifiers import NOTHING, decimal_token, market_id
from behaviorkit.polymarket.sources.layout import Layout, Market


def _text(row: Mapping[str, Any], name: str) -> str:
    return as_text(row.get(name)).strip()


def _listed(row: Mapping[str, Any], name: str) -> list[Any]:
    value = row.get(name) or []
    if isinstance(value, str):
        value = [] if value.lower() in NOTHING else _parsed(value)
    if not isinstance(value, list | tuple):
        raise ValueError(f'{name} is "{_text(row, name)[:60]}", not a JSON list')
    return list(value)


def _parsed(text: str) -> Any:
    """Gamma sends a list as JSON inside a string, and pandas saves one as Python. None if it is neither."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if len(text) < 1 << 20:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(re.sub(r"'\s+'", "', '", text))
    return None


def _objects(row: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    items = _listed(row, name)
    if objects(items) != items:
        raise ValueError(f"{name} is not a list of objects")
    return items


def _token(value: Any) -> str:
    text = as_text(value).strip()
    token = decimal_token(text)
    if token or text.lower() in NOTHING:
        return token
    raise ValueError(f'a token id is "{text[:90]}", not a whole number. If a spreadsheet rounded it, export it as text')


def _tokens(row: Mapping[str, Any]) -> list[Any]:
    """The market's token ids. A V2 market is traded by its positionIds, even where it lists clobTokenIds too."""
    if _text(row, "version").lower() == "v2":
        return _listed(row, "positionIds") or _listed(row, "clobTokenIds")
    return _listed(row, "clobTokenIds") or _listed(row, "positionIds")


def markets(row: Mapping[str, Any]) -> Iterator[Market]:
    event = _text(row, "event_slug")
    if not event:
        event = next((_text(item, "slug") for item in objects(_listed(row, "events"))), "")
    market = Market(
        id=market_id(_text(row, "id")),
        condition=market_id(_text(row, "conditionId")),
        question=_text(row, "question"),
        slug=_text(row, "slug"),
        event=event,
        outcomes=[as_text(outcome).strip() for outcome in _listed(row, "outcomes")],
        tokens=list(map(_token, _tokens(row))),
    )
    if not market.id and not market.condition:
        raise ValueError("id is empty")
    yield market


def _events(row: Mapping[str, str]) -> Iterator[Market]:
    for market in _objects(row, "markets"):
        yield from markets({**market, "event_slug": row["slug"]})


def _clob_markets(row: Mapping[str, str]) -> Iterator[Market]:
    """The CLOB API gives each token beside its outcome."""
    tokens = _objects(row, "tokens")
    ids = [token.get("token_id") for token in tokens]
    outcomes = [token.get("outcome") for token in tokens]
    if row["conditionId"] or any(ids):  # the API also lists markets that were never opened, with neither
        yield from markets({**row, "outcomes": outcomes, "clobTokenIds": ids})


MARKETS = Layout(
    "Gamma markets",
    ("id|market_id", "question", "outcomes"),
    ("conditionId", "slug|market_slug", "clobTokenIds", "positionIds", "version", "event_slug", "events"),
    markets=markets,
)
EVENTS = Layout("Gamma events", ("slug", "markets"), markets=_events)
CLOB = Layout("CLOB markets", ("conditionId", "tokens"), ("question", "slug|market_slug"), markets=_clob_markets)
