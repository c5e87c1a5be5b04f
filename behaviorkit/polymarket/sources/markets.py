"""Ties what fills say about their markets, and what markets files say, to one list of markets with two outcomes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from behaviorkit.base.wording import first_few, grouped
from behaviorkit.files.rows import text_array
from behaviorkit.polymarket.sources.identifiers import decimal_token, padded
from behaviorkit.polymarket.sources.layout import SEPARATOR, Market, Mention

UNKNOWN_TOKEN = "token in no markets file"
OTHER_OUTCOME = "outcome is not one of a market's two"
_OPPOSITE = {"yes": "No", "no": "Yes", "up": "Down", "down": "Up", "over": "Under", "under": "Over"}
_MARKET_COLUMNS = ["market", "market_id", "question", "event_slug", "outcome0", "outcome1", "named"]
"""`named` says whether the names of both outcomes are real."""
_PLACES = pa.schema({"mention": pa.uint64(), "market": pa.int32(), "outcome": pa.int8()})


@dataclass(eq=False, slots=True)
class KnownMarket:
    """One market, as far as it is known."""

    id: str = ""
    condition: str = ""
    question: str = ""
    slug: str = ""
    event: str = ""
    names: list[str] = field(default_factory=lambda: ["", ""])
    ordered: bool = False
    """Whether `names` is in the market's own order."""
    binary: bool = True
    listed: bool = False
    """Whether a markets file has it."""
    market_id: str = ""
    """What the build calls it."""

    def learn(self, source: Market | Mention) -> None:
        self.id = self.id or source.id
        self.condition = self.condition or source.condition
        self.question = self.question or source.question
        self.slug = self.slug or source.slug
        self.event = self.event or source.event


Traded = dict[KnownMarket, list[tuple[int, int | None]]]
"""For each market, the hash of each of its mentions and the outcome's place in `names`. A split or merge has none."""


class _Index:
    def __init__(self, markets: Iterable[Market]) -> None:
        self.by_id: dict[str, KnownMarket] = {}
        self.by_token: dict[str, tuple[KnownMarket, int]] = {}
        self.by_text: dict[str, KnownMarket | None] = {}
        """By question or slug. None where two markets share one."""
        # Sorted, so that where files disagree the winner does not depend on their order.
        for market in sorted(markets):
            entry = self.by_id.get(market.id or market.condition) or self._without_id(market.condition)
            entry = entry or KnownMarket(listed=True)
            entry.learn(market)
            entry.binary &= len(market.outcomes) <= 2
            if len(market.outcomes) == 2 and not all(entry.names):
                entry.names = market.outcomes
                entry.ordered = True
            for place, token in enumerate(market.tokens):
                if token:
                    self.by_token.setdefault(token, (entry, place))
            self._file(entry)

    def _without_id(self, condition: str) -> KnownMarket | None:
        entry = self.by_id.get(condition)
        return entry if entry and not entry.id else None

    def _file(self, entry: KnownMarket) -> None:
        for key in (entry.id, entry.condition):
            if key:
                self.by_id.setdefault(padded(key), entry)
        for text in (_normalised(entry.question), entry.slug):
            if text and self.by_text.setdefault(text, entry) is not entry:
                self.by_text[text] = None

    def _by_slug(self, mention: Mention) -> KnownMarket | None:
        """The market with the mention's slug, unless it has another id of the same kind."""
        entry = self.by_text.get(mention.slug)
        if entry and (entry.id if mention.id else entry.condition):
            return None
        return entry

    def market(self, mention: Mention, of_token: KnownMarket | None) -> KnownMarket | None:
        """The mention's market, which learns from it. None if it names only a token that is not known."""
        if key := padded(mention.id or mention.condition):
            entry = self.by_id.get(key) or of_token or self.by_text.get(key) or self._by_slug(mention) or KnownMarket()
            self.by_id[key] = entry
            entry.learn(mention)
            self._file(entry)
            return entry
        if question := mention.question:
            key = _normalised(question)
            entry = self.by_text.get(key) or self.by_id.setdefault(key, KnownMarket())
            entry.learn(mention)
            return entry
        return of_token

    def outcome(self, entry: KnownMarket, mention: Mention, place: int | None) -> int | None:
        """The place of the mention's outcome in `entry.names`, which it may add to. None if there is no room.

        A `place` is given if the mention's token has one in this market.
        """
        name = mention.outcome.casefold()
        names = list(map(str.casefold, entry.names))
        if place is None:
            if name and names.count(name) == 1:
                place = names.index(name)
            elif mention.position:
                place = int(mention.position)
            elif name and "" in names:
                place = names.index("")
            else:
                return None
        entry.names[place] = entry.names[place] or mention.outcome
        if mention.token:
            self.by_token.setdefault(mention.token, (entry, place))
        return place


def _normalised(text: str) -> str:
    """The same for texts that differ only in their spaces, or in how their accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _fullest_first(mention: Mention) -> tuple[object, ...]:
    return not mention.position, not mention.condition, not mention.id, not mention.question, mention


def find_markets(
    listed: Iterable[Market], mentions: Iterable[tuple[int, str, int]], dropped: Counter[str]
) -> tuple[Traded, bool]:
    """The markets that the fills are in, and whether the fills use several kinds of id.

    Each of `mentions` is a hash, a text and a count of fills. Those that fit no market are counted in `dropped`.
    """
    index = _Index(listed)
    parsed = {Mention(*text.split(SEPARATOR)): (hashed, fills) for hashed, text, fills in mentions}
    kinds = {(bool(mention.id), bool(mention.condition), bool(_called(mention))) for mention in parsed}
    is_mixed = len(kinds) > 1
    traded: Traded = {}
    for mention in sorted(parsed, key=_fullest_first):  # those that say most teach what the others need
        hashed, fills = parsed[mention]
        # A plain table may give a token as the outcome.
        of_token, place = index.by_token.get(mention.token or decimal_token(mention.outcome), (None, None))
        entry = index.market(mention, of_token)
        if entry is None:
            dropped[UNKNOWN_TOKEN] += fills
            continue
        is_trade = mention.token or mention.position or mention.outcome
        if entry.binary and is_trade:
            place = index.outcome(entry, mention, place if of_token is entry else None)
        if not entry.binary or (is_trade and place not in (0, 1)):
            dropped[OTHER_OUTCOME] += fills
            continue
        if mention.position or of_token:
            entry.ordered = True
        if not is_mixed:
            entry.market_id = entry.market_id or _called(mention)
        traded.setdefault(entry, []).append((hashed, place))
    for entry in traded:
        entry.market_id = entry.market_id or _called(entry)
    return traded, is_mixed


def _called(source: KnownMarket | Mention) -> str:
    return source.id or source.condition or source.question


def market_tables(traded: Traded, is_mixed: bool) -> tuple[pa.Table, pa.Table, list[str]]:
    """The markets in the order of their ids, the market and outcome of each mention by number, and the warnings."""
    rows, places, gaps = [], [], []
    for number, entry in enumerate(sorted(traded, key=lambda entry: entry.market_id)):
        market_id = entry.market_id
        first, second, named = _outcomes(entry)
        is_swapped = named and not entry.ordered and first.casefold() > second.casefold()
        if is_swapped:
            first, second = second, first
        question = entry.question or entry.slug or f"Market {market_id}"
        rows.append((number, market_id, question, entry.event or entry.slug or market_id, first, second, named))
        for hashed, place in traded[entry]:
            if is_swapped and place is not None:
                place = 1 - place
            places.append({"mention": hashed, "market": number, "outcome": place})
        gaps += [(gap, market_id) for gap in _gaps(entry, named, is_mixed)]
    numbers, *texts, are_named = zip(*rows, strict=True)
    markets = pa.table([pa.array(numbers, pa.int32()), *map(text_array, texts), pa.array(are_named)], _MARKET_COLUMNS)
    return markets, pa.Table.from_pylist(places, _PLACES), _warnings(grouped(gaps), len(rows))


def _outcomes(entry: KnownMarket) -> tuple[str, str, bool]:
    """Two distinct names, and whether both are real."""
    first, second = entry.names
    if not first and not second:
        return ("Yes", "No", True) if entry.ordered else ("Outcome 1", "Outcome 2", False)
    first = first or _OPPOSITE.get(second.lower(), "")
    second = second or _OPPOSITE.get(first.lower(), "")
    if first.casefold() == second.casefold():
        return f"{first} (1)", f"{second} (2)", False
    is_token = any(re.fullmatch(r"\d{20,}", name) for name in entry.names)  # one that no markets file names
    return first or f"Not {second}", second or f"Not {first}", bool(first and second) and not is_token


def _gaps(entry: KnownMarket, named: bool, is_mixed: bool) -> Iterator[str]:
    if not entry.question:
        yield "no question (the slug or id stands in)"
    if not named:
        yield "an outcome with no known name (they stay in the source tables, but out of splits and prompts)"
    elif not any(entry.names):
        yield "no names for their outcomes (Yes and No are assumed)"
    if not entry.event:
        yield "no known event (each is its own, so retrieval narrows)"
    if is_mixed and not entry.listed:
        yield "no entry in a markets file (the fills use several kinds of id, so one market may count as two)"


def _warnings(ids_with_gap: dict[str, list[str]], total: int) -> list[str]:
    """One for each set of markets, with all that those markets lack."""
    warnings = []
    for ids, gaps in grouped((tuple(ids), gap) for gap, ids in ids_with_gap.items()).items():
        examples = first_few([id if len(id) < 24 else f"{id[:20]}..." for id in ids], 4)
        warnings.append(
            f"{len(ids):,} of {total:,} markets ({examples}) have {'; '.join(gaps)}. "
            "Pass --markets with a file that has them."
        )
    return warnings
