"""Ties what fills say about their markets, and what markets files say, to one list of markets with two outcomes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from behaviorkit.polymarket.sources.cells import decimal_token
from behaviorkit.polymarket.sources.layout import Market, Mention

UNKNOWN_TOKEN = "token in no markets file"
OTHER_OUTCOME = "outcome is not one of a market's two"
_PAIRS = (("Yes", "No"), ("Up", "Down"), ("Over", "Under"))
_OPPOSITE = {one.lower(): other for pair in _PAIRS for one, other in (pair, pair[::-1])}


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

    def learn(self, source: Market | Mention) -> None:
        self.id = self.id or source.id
        self.condition = self.condition or source.condition
        self.question = self.question or source.question
        self.slug = self.slug or source.slug
        self.event = self.event or source.event


class MarketRow(NamedTuple):
    """A market as the build will name it."""

    market_id: str
    question: str
    event_slug: str
    outcome0: str
    outcome1: str
    named: bool
    """Whether the names of both outcomes are real."""


@dataclass
class Resolved:
    markets: list[MarketRow]
    places: dict[Mention, tuple[int, int | None]]
    """A mention's market and outcome, by number."""
    dropped: Counter[str]
    warnings: list[str]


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
                entry.names, entry.ordered = list(market.outcomes), True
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

    def _token(self, mention: Mention) -> tuple[KnownMarket, int] | None:
        """The market and place of the mention's token, which a plain table may give as its outcome."""
        return self.by_token.get(mention.token or decimal_token(mention.outcome))

    def _by_slug(self, mention: Mention) -> KnownMarket | None:
        """The market with the mention's slug, unless it has another id of the same kind."""
        entry = self.by_text.get(mention.slug)
        return None if entry is None or (entry.id if mention.id else entry.condition) else entry

    def market(self, mention: Mention) -> KnownMarket | None:
        known = self._token(mention)
        if key := padded(mention.id or mention.condition):
            entry = self.by_id.get(key) or (known and known[0]) or self.by_text.get(key)
            entry = entry or self._by_slug(mention) or KnownMarket()
            self.by_id[key] = entry
        elif mention.question:
            question = _normalised(mention.question)
            entry = self.by_text.get(question) or self.by_id.setdefault(question, KnownMarket())
        else:
            return known and known[0]
        entry.learn(mention)
        if key:
            self._file(entry)
        return entry

    def outcome(self, entry: KnownMarket, mention: Mention) -> int | None:
        """The place of the mention's outcome in `entry.names`, which it may add to. None if there is no room."""
        name, known = mention.outcome.casefold(), self._token(mention)
        if known and known[0] is entry:
            place = known[1]
        elif name and (names := [one.casefold() for one in entry.names]).count(name) == 1:
            place = names.index(name)
        elif mention.position:
            place = int(mention.position)
        elif name and "" in entry.names:
            place = entry.names.index("")
        else:
            return None
        entry.ordered |= bool(mention.position or known)
        entry.names[place] = entry.names[place] or mention.outcome
        if mention.token:
            self.by_token.setdefault(mention.token, (entry, place))
        return place


def padded(market_id: str) -> str:
    """A condition id of Protocol V2 has 62 digits in the Data API, and two more zeros in Gamma."""
    return f"{market_id}00" if re.fullmatch("0x[0-9a-f]{62}", market_id) else market_id


def _normalised(text: str) -> str:
    """The same for texts that differ only in their spaces, or in how their accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _kind(mention: Mention) -> str:
    return "id" if mention.id else "condition" if mention.condition else "question" if mention.question else "token"


def resolve_markets(markets: Iterable[Market], fills: Mapping[Mention, int]) -> Resolved:
    """Tie each mention to a market and an outcome. `fills` counts the rows with each mention."""
    index = _Index(markets)
    found: dict[Mention, tuple[KnownMarket, int | None]] = {}
    dropped: Counter[str] = Counter()
    # Those that say most come first, since they teach what the others need.
    order = sorted(fills, key=lambda one: (not one.position, not one.condition, not one.id, not one.question, *one))
    for mention in order:
        entry = index.market(mention)
        traded = mention.token or mention.position or mention.outcome
        place = index.outcome(entry, mention) if entry and entry.binary and traded else None
        if entry is None:
            dropped[UNKNOWN_TOKEN] += fills[mention]
        elif not entry.binary or (traded and place not in (0, 1)):
            dropped[OTHER_OUTCOME] += fills[mention]
        else:
            found[mention] = entry, place

    kinds = set(map(_kind, fills))
    ids: dict[KnownMarket, str] = {}
    for mention, (entry, _) in found.items():
        own = (mention.id or mention.condition or mention.question) if len(kinds) == 1 else ""
        ids.setdefault(entry, own or entry.id or entry.condition or entry.question)
    entries = sorted(ids, key=lambda entry: ids[entry])
    gaps: dict[str, list[str]] = {}
    rows, numbers, swapped = [], {}, set()
    for number, entry in enumerate(entries):
        names, named = _outcomes(entry)
        if not entry.ordered and named and names[0].casefold() > names[1].casefold():
            names.reverse()
            swapped.add(entry)
        for gap in _gaps(entry, named, mixed=len(kinds) > 1):
            gaps.setdefault(gap, []).append(ids[entry])
        question = entry.question or entry.slug or f"Market {ids[entry]}"
        event = entry.event or entry.slug or ids[entry]
        rows.append(MarketRow(ids[entry], question, event, names[0], names[1], named))
        numbers[entry] = number
    places = {
        mention: (numbers[entry], place if place is None or entry not in swapped else 1 - place)
        for mention, (entry, place) in found.items()
    }
    return Resolved(rows, places, dropped, list(_warnings(gaps, len(rows))))


def _outcomes(entry: KnownMarket) -> tuple[list[str], bool]:
    """Two distinct names, and whether both are real."""
    first, second = entry.names
    if not first and not second:
        return (["Yes", "No"], True) if entry.ordered else (["Outcome 1", "Outcome 2"], False)
    first, second = first or _OPPOSITE.get(second.lower(), ""), second or _OPPOSITE.get(first.lower(), "")
    if first.casefold() == second.casefold():
        return [f"{first} (1)", f"{second} (2)"], False
    is_token = any(re.fullmatch(r"\d{20,}", name) for name in entry.names)  # one that no markets file names
    return [first or f"Not {second}", second or f"Not {first}"], bool(first and second) and not is_token


def _gaps(entry: KnownMarket, named: bool, mixed: bool) -> Iterator[str]:
    if not entry.question:
        yield "no question (the slug or id stands in)"
    if not any(entry.names) and named:
        yield "no names for their outcomes (Yes and No are assumed)"
    if not named:
        yield "an outcome with no known name (they stay in the source tables, but out of splits and prompts)"
    if not entry.event:
        yield "no known event (each is its own, so retrieval narrows)"
    if mixed and not entry.listed:
        yield "no entry in a markets file (the fills use several kinds of id, so one market may count as two)"


def _warnings(gaps: Mapping[str, list[str]], total: int) -> Iterator[str]:
    """One for each set of markets, with all that those markets lack."""
    together: dict[tuple[str, ...], list[str]] = {}
    for gap, ids in gaps.items():
        together.setdefault(tuple(ids), []).append(gap)
    for some, lacks in together.items():
        examples = ", ".join(one if len(one) < 24 else f"{one[:20]}..." for one in some[:4])
        if len(some) > 4:
            examples += ", ..."
        yield (
            f"{len(some):,} of {total:,} markets ({examples}) have {'; '.join(lacks)}. "
            "Pass --markets with a file that has them."
        )
