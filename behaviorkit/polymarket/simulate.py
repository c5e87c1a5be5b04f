"""Seeded raw fills and markets, shaped like Polymarket's, at any scale up to twice the published size.

`simulate` draws the markets, the wallets and their trades, in that order, and writes them as raw files: OrderFilled
logs in the Jon-Becker layout, and Gamma markets. Events are fictional: their names are made of syllables.
"""

import json
import random
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.tree import Source
from behaviorkit.polymarket.build_record import SimulationRecord
from behaviorkit.polymarket.schema import SIMULATED_MARK
from behaviorkit.polymarket.sources.layout import EXCHANGES

RECORD = "simulation.json"
MARKETS = "markets.parquet"
FILLS_PATTERN = "fills/simulated-*.parquet"
FILE_ROWS = 500_000
PUBLISHED_TRADES = 6_572_372
PUBLISHED_STANCES = 1_810_609
MIN_SCALE = 0.0001
MAX_SCALE = 2


def simulate(
    out: Source,
    scale: float = 0.01,
    seed: int = 0,
    progress: Progress = silent,
    *,
    wallet_share: float = 0,
    event_share: float = 0,
) -> SimulationRecord:
    """Write out/fills/*.parquet and out/markets.parquet, and return the record that is saved beside them.

    For stress tests, `wallet_share` of all trades are made by one wallet, and `event_share` fall in one event.
    """
    _require_options(scale, seed, wallet_share, event_share)
    out = Path(out)
    with output.replacing(out, RECORD) as replacement:
        progress("Simulating trades", 0, None)
        rng = np.random.default_rng(seed)
        markets = _draw_markets(rng, scale)
        wallets = _draw_wallets(rng, scale, round(PUBLISHED_TRADES * scale), wallet_share)
        trades, stances = _draw_trades(rng, wallets, markets, round(PUBLISHED_STANCES * scale), event_share)
        _write(markets.table, replacement.new / MARKETS, ["outcomes", "event_slug"])
        fills = _write_fills(replacement.new, rng, trades, wallets, markets, progress)
        record: SimulationRecord = {
            "format_version": 1,
            "generator": f"behaviorbench {__version__}",
            "origin": "simulated",
            "options": {"scale": scale, "seed": seed, "wallet_share": wallet_share, "event_share": event_share},
            "counts": {
                "fills": sum(fills.values()),
                "trades": len(trades.block),
                "stances": stances,
                "wallets": len(wallets.trades),
                "markets": len(markets.event),
                "events": int(markets.event[-1]) + 1,
            },
            "files": [*fills, MARKETS],
        }
        output.write_json(replacement.new / RECORD, record)
        replacement.commit(stale=[path.relative_to(out).as_posix() for path in out.glob(FILLS_PATTERN)])
    return record


def _require_options(scale: float, seed: int, wallet_share: float, event_share: float) -> None:
    if not MIN_SCALE <= scale <= MAX_SCALE:
        raise InputError(
            f"--scale is {scale:g}. Give a number from {MIN_SCALE} to {MAX_SCALE}; 1 is the published size."
        )
    if seed < 0:
        raise InputError(f"--seed is {seed}. Give 0 or more.")
    if not 0 <= event_share <= 1:
        raise InputError(f"event_share is {event_share:g}. Give a number from 0 to 1.")
    if not (wallet_share >= 0 and scale * (1 - wallet_share) >= MIN_SCALE):
        raise InputError(f"wallet_share is {wallet_share:g}. At this scale, give 0 to {1 - MIN_SCALE / scale:g}.")


class _Topic(NamedTuple):
    share: float
    """Of all trading."""
    title: str
    questions: tuple[str, ...]
    outcomes: tuple[str, str] = ("Yes", "No")


_TOPICS = (
    _Topic(
        0.30,
        "{place} {month} election",
        (
            "Will the {name} Party win the most seats in the {place} election?",
            "Will the {name} Alliance take over {small}% of the vote in {place}?",
            "Will the {name} Union join the next government of {place}?",
        ),
    ),
    _Topic(
        0.22,
        "{place} Cup winner",
        ("Will {name} Rovers win the {place} Cup?", "Will {name} United reach the final of the {place} Cup?"),
    ),
    _Topic(
        0.16,
        "{place} economy in {month}",
        (
            "Will the Bank of {place} cut its rate by {month} {day}?",
            "Will {name} Industries list on the {place} exchange before {month} {day}?",
            "Will the {place} stock index close above {large} in {month}?",
        ),
    ),
    _Topic(
        0.14,
        "{place} Film Festival",
        (
            'Will "The Road to {name}" win Best Picture at the {place} Film Festival?',
            "Will {name} Studios take a prize at the {place} Film Festival?",
        ),
    ),
    _Topic(
        0.13,
        "{place} weather in {month}",
        (
            "Will the highest temperature in {place} exceed {small}°C on {month} {day}?",
            "Will storm {name} make landfall in {place} by {month} {day}?",
        ),
    ),
    _Topic(0.025, "{place}coin in {month}", ("{place}coin Up or Down on {month} {day}?",), ("Up", "Down")),
    _Topic(
        0.01,
        "{place} League totals",
        ("{place} League: {name} vs. {other}, over or under {small}.5 points?",),
        ("Over", "Under"),
    ),
    _Topic(
        0.015,
        "{place} Open",
        ("{place} Open, {month} {day}: {name} City vs. {other} Town",),
        ("{name} City", "{other} Town"),
    ),
)
_TOPIC_SHARES = np.array([topic.share for topic in _TOPICS])

_STARTS = ("Vel", "Quor", "Zan", "Thes", "Orv", "Brul", "Kesh", "Ulm", "Drav", "Ysk", "Pell", "Nurr", "Gald", "Wex")
_MIDDLES = ("a", "e", "i", "o", "u", "ara", "eli", "ino", "ovi", "ume", "essa", "ondo")
_ENDS = ("mark", "thia", "vale", "dor", "wick", "port", "stead", "mere", "holt", "gard", "reach", "fell")
_MONTHS = ["January", "February", "March", "April", "May", "June", "July"]
_MONTHS += ["August", "September", "October", "November", "December"]


def _draw_topics(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.choice(len(_TOPICS), count, p=_TOPIC_SHARES)


def _slug(text: str, number: int) -> str:
    return "-".join([*re.findall(r"[a-z0-9]+", text.lower()), str(number)])


def _draw_event(rng: random.Random, topic: _Topic, markets: int) -> tuple[str, dict[str, list[str]]]:
    """An event's title, and the outcomes of each of its distinct questions."""
    event: dict[str, object] = {"place": _name(rng), "month": rng.choice(_MONTHS)}
    questions: dict[str, list[str]] = {}
    while len(questions) < markets:
        words = event | {
            "name": _name(rng),
            "other": _name(rng),
            "day": rng.randint(1, 28),
            "small": rng.randint(15, 45),
            "large": f"{rng.randint(20, 90) * 100:,}",
        }
        question = rng.choice(topic.questions).format(**words)
        questions[question] = [outcome.format(**words) for outcome in topic.outcomes]
    return topic.title.format(**event), questions


def _name(rng: random.Random) -> str:
    return rng.choice(_STARTS) + rng.choice(_MIDDLES) + rng.choice(_ENDS)


_EVENTS = 16_000
_MOST_IN_AN_EVENT = 16
_FIRST_ID = 9_000_001
_FIRST_BLOCK = 60_000_000
_DAY = 43_200
"""Polygon makes a block every two seconds."""


class Markets(NamedTuple):
    """One element of each array for each market, in order of topic and event."""

    table: pa.Table
    tokens: pa.Array
    """Two for each market."""
    event: np.ndarray
    popularity: np.ndarray
    """Cumulative, so that each topic has a stretch of 0 to 1 as long as its share."""
    opens: np.ndarray
    lasts: np.ndarray
    path: np.ndarray
    """Rows of the price's level, trend, swing and pace, in log odds."""

    def choose(self, rng: np.random.Generator, topics: np.ndarray) -> np.ndarray:
        """A market in each of these topics, by popularity."""
        points = _TOPIC_SHARES.cumsum()[topics] - _TOPIC_SHARES[topics] * rng.random(len(topics))
        return np.minimum(np.searchsorted(self.popularity, points), len(self.event) - 1)

    def first_price(self, market: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        """The first outcome's price when this share of the market's life has passed."""
        level, trend, swing, pace = self.path
        odds = level[market] + trend[market] * elapsed + swing[market] * np.sin(pace[market] * elapsed)
        return 1 / (1 + np.exp(-odds))


def _numbered(sizes: np.ndarray) -> np.ndarray:
    """For groups of these sizes that lie side by side, the group of each member: [2, 1] gives [0, 0, 1]."""
    return np.repeat(np.arange(len(sizes)), sizes)


def _draw_markets(rng: np.random.Generator, scale: float) -> Markets:
    per_topic = np.ceil(_TOPIC_SHARES * _EVENTS * scale**0.68).astype(int)
    topics = _numbered(per_topic)
    events = len(topics)
    sizes = np.minimum(rng.geometric(0.25, events), _MOST_IN_AN_EVENT)
    event = _numbered(sizes)
    count = len(event)
    topic = topics[event]
    weights = rng.lognormal(0, 0.9, events)[event] * rng.lognormal(0, 0.5, count)
    weights *= (_TOPIC_SHARES / np.bincount(topic, weights))[topic]
    words = random.Random(int(rng.integers(2**63)))
    tokens = [str(words.randrange(10**77, 2**256)) for _ in range(2 * count)]
    # A small simulation has few markets. In a shorter time they still overlap, as do a wallet's positions in them.
    days = min(round(800 * scale**0.4), 365)
    return Markets(
        table=_gamma_rows(words, topics, sizes, tokens),
        tokens=pa.array(tokens),
        event=event,
        popularity=np.cumsum(weights),
        opens=(_FIRST_BLOCK + rng.integers(0, days * _DAY, events))[event],
        lasts=rng.integers(2 * _DAY, 60 * _DAY, events)[event],
        path=rng.normal([-0.4, 0, 0, 12], [1.1, 1.2, 0.3, 4], (count, 4)).T,
    )


def _gamma_rows(words: random.Random, topics: np.ndarray, sizes: np.ndarray, tokens: list[str]) -> pa.Table:
    rows: list[dict[str, str]] = []
    for event, (topic, size) in enumerate(zip(topics, sizes, strict=True), 1):
        title, questions = _draw_event(words, _TOPICS[topic], size)
        for question, outcomes in questions.items():
            index = len(rows)
            row = {
                "id": str(_FIRST_ID + index),
                "question": question,
                "slug": _slug(question, index + 1),
                "conditionId": f"0x{words.getrandbits(256):064x}",
                "outcomes": json.dumps(outcomes),
                "clobTokenIds": json.dumps(tokens[2 * index : 2 * index + 2]),
                "event_slug": _slug(title, event),
            }
            rows.append(row)
    return pa.Table.from_pylist(rows)


_PUBLISHED_WALLETS = 31_319
_ACTIVE_SHARE = 8_600 / _PUBLISHED_WALLETS
_ACTIVE_TRADES = 20


class Wallets(NamedTuple):
    """One element of each array for each wallet."""

    trades: np.ndarray
    topic: np.ndarray
    first_outcome: np.ndarray
    """The chance that it takes a market's first outcome."""
    restlessness: np.ndarray
    """The chance that a trade is in another market than the one before."""
    size: np.ndarray
    """Its typical purchase, in USDC."""
    selling: np.ndarray
    hedging: np.ndarray
    """This and `selling` are weights, against the other wallets'."""


def _draw_wallets(rng: np.random.Generator, scale: float, trades: int, wallet_share: float) -> Wallets:
    counts = _activity(rng, scale * (1 - wallet_share), trades - round(trades * wallet_share))
    if counts.sum() < trades:
        counts = np.append(counts, trades - counts.sum())
    count = len(counts)
    active = counts >= _ACTIVE_TRADES
    return Wallets(
        trades=counts,
        topic=_draw_topics(rng, count),
        first_outcome=_spread(np.sort(rng.beta(0.47, 0.165, count)), counts),
        restlessness=np.where(active, rng.beta(8, 10, count), 0.92),
        size=rng.lognormal(3, 1.3, count),
        selling=rng.lognormal(0, 1.2, count) * np.where(active, 1, 0.3),
        hedging=rng.lognormal(0, 2, count),
    )


def _activity(rng: np.random.Generator, scale: float, trades: int) -> np.ndarray:
    """Each wallet's number of trades. Wallets shrink more slowly than trades, so that a small run has enough."""
    wallets = round(_PUBLISHED_WALLETS * scale**0.75)
    active = round(wallets * _ACTIVE_SHARE)
    casual = wallets - active
    passing = rng.integers(1, 4, casual)
    returning = np.minimum(5 + rng.geometric(0.2, casual), _ACTIVE_TRADES - 1)
    few = np.where(rng.random(casual) < 0.22, passing, returning)
    weights = rng.lognormal(0, 1.3, active)
    many = _ACTIVE_TRADES + rng.multinomial(trades - few.sum() - active * _ACTIVE_TRADES, weights / weights.sum())
    return np.concatenate([many, few])


def _spread(ordered: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Deal values out evenly by activity, or a few busy wallets would decide which side is the majority."""
    golden_steps = (0.3 + np.arange(len(counts)) * (5**0.5 - 1) / 2) % 1
    dealt = np.empty_like(ordered)
    dealt[np.argsort(-counts, kind="stable")] = ordered[(golden_steps * len(counts)).astype(int)]
    return dealt


_DECREASES = 0.19
_CLOSES = 0.21
_HEDGED_STANCES = 0.04
_IN_FAVOURED_TOPIC = 0.7
_IN_SAME_BLOCK = 0.06


class Trades(NamedTuple):
    """One element of each array for each trade, in the order in which they happen."""

    block: np.ndarray
    wallet: np.ndarray
    token: np.ndarray
    """An index into `Markets.tokens`."""
    shares: np.ndarray
    """In hundredths; negative for a sell."""
    price: np.ndarray
    """In thousandths of a USDC."""

    def at(self, rows: np.ndarray | slice) -> "Trades":
        return Trades(*(values[rows] for values in self))


class _Positions(NamedTuple):
    """A position is all of one wallet's trades in one market. Until the final sort, they lie side by side."""

    wallet: np.ndarray
    market: np.ndarray
    first: np.ndarray
    last: np.ndarray
    of_trade: np.ndarray
    """Each trade's position."""


def _draw_trades(
    rng: np.random.Generator, wallets: Wallets, markets: Markets, stances: int, event_share: float
) -> tuple[Trades, int]:
    """The trades, and the number of positions left open: `stances`, unless there are too few positions."""
    positions = _positions(rng, wallets, markets, event_share)
    position = positions.of_trade
    wallet = positions.wallet[position]
    market = positions.market[position]
    hedge, decrease, close = _actions(rng, positions, wallets, stances)
    takes_second = rng.random(len(positions.first)) >= wallets.first_outcome[positions.wallet]
    second = takes_second[position] ^ hedge

    elapsed = _elapsed(rng, positions)
    block = markets.opens[market] + (elapsed * markets.lasts[market]).astype(np.int64)
    price = np.abs(second - markets.first_price(market, elapsed)) + rng.normal(0, 0.004, len(wallet))
    price = np.clip(np.rint(price * 1000), 5, 995).astype(np.int64)
    usdc = np.maximum(wallets.size[wallet] * rng.lognormal(0, 0.8, len(wallet)), 1)
    shares = _shares(rng, positions, np.ceil(usdc * 100_000 / price).astype(np.int64), hedge, decrease, close)

    trades = Trades(block, wallet, 2 * market + second, shares, price).at(np.argsort(block, kind="stable"))
    return trades, int((~close[positions.last]).sum())


def _positions(rng: np.random.Generator, wallets: Wallets, markets: Markets, event_share: float) -> _Positions:
    """Cut each wallet's trades into visits, and send each visit to a market. Visits to one market join up."""
    wallet = _numbered(wallets.trades)
    moves = rng.random(len(wallet)) < wallets.restlessness[wallet]
    moves[np.cumsum(wallets.trades) - wallets.trades] = True
    visitor = wallet[moves]
    visit = np.diff(np.flatnonzero(moves), append=len(wallet))
    visits = len(visit)

    any_topic = _draw_topics(rng, visits)
    topic = np.where(rng.random(visits) < _IN_FAVOURED_TOPIC, wallets.topic[visitor], any_topic)
    market = markets.choose(rng, topic)
    if event_share:
        order = rng.permutation(visits)
        drawn = order[np.cumsum(visit[order]) <= event_share * len(wallet)]
        market[drawn] = rng.choice(np.flatnonzero(markets.event == np.bincount(markets.event).argmax()), len(drawn))

    count = len(markets.event)
    pairs, position = np.unique(visitor * count + market, return_inverse=True)
    length = np.bincount(position, visit).astype(np.int64)
    ends = length.cumsum()
    return _Positions(*divmod(pairs, count), first=ends - length, last=ends - 1, of_trade=_numbered(length))


def _pick(rng: np.random.Generator, allowed: np.ndarray, weights: np.ndarray, count: float) -> np.ndarray:
    """A mask of `count` of the allowed places, or of all if there are fewer, drawn by weight."""
    places = np.flatnonzero(allowed)
    wanted = min(round(count), len(places))
    picked = np.zeros(len(allowed), bool)
    if wanted > 0:
        waits = rng.exponential(size=len(places)) / weights[places]
        picked[places[np.argpartition(waits, wanted - 1)[:wanted]]] = True
    return picked


def _actions(
    rng: np.random.Generator, positions: _Positions, wallets: Wallets, stances: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which trades hedge, decrease and close. The totals are fixed; habits decide whose trades they are."""
    selling = wallets.selling[positions.wallet]
    several = positions.last > positions.first
    closed = _pick(rng, several, selling, len(several) - stances)
    hedged = _pick(rng, several & ~closed, wallets.hedging[positions.wallet], _HEDGED_STANCES * (~closed).sum())

    position = positions.of_trade
    total = len(position)
    rank = np.arange(total) - positions.first[position]
    to_come = positions.last[position] - np.arange(total)
    hedge = hedged[position] & (to_come == 0)
    # A close before the end needs a buy on each side of it, hence every other trade at most.
    room = (rank % 2 == 1) & (to_come > (closed | hedged)[position])
    selling = selling[position]
    close = _pick(rng, room, selling, _CLOSES * total - closed.sum())
    close[positions.last[closed]] = True
    decrease = _pick(rng, (rank > 0) & ~hedge & ~close & ~np.roll(close, 1), selling, _DECREASES * total)
    return hedge, decrease, close


def _elapsed(rng: np.random.Generator, positions: _Positions) -> np.ndarray:
    """How much of its market's life has passed at each trade."""
    position = positions.of_trade
    total = len(position)
    count = len(positions.first)
    clock = np.cumsum(rng.exponential(size=total) * (rng.random(total) > _IN_SAME_BLOCK))
    clock -= clock[positions.first][position]
    start = rng.random(count) ** 2
    pace = (1 - start) * rng.random(count) ** 0.5 / (clock[positions.last] + 1)
    return start[position] + clock * pace[position]


def _shares(
    rng: np.random.Generator,
    positions: _Positions,
    bought: np.ndarray,
    hedge: np.ndarray,
    decrease: np.ndarray,
    close: np.ndarray,
) -> np.ndarray:
    """Each trade's change in shares. All holdings advance together, one trade a step, from the buy that opens them."""
    opens = np.append(True, close)
    opens[positions.first] = opens[-1] = True
    shares = bought.copy()
    at = np.flatnonzero(opens[:-1])
    held = bought[at]
    while len(at):
        goes_on = ~opens[at + 1]
        at = at[goes_on] + 1
        held = held[goes_on]
        part = np.ceil(held * rng.uniform(0.1, 0.7, len(at))).astype(np.int64)
        hedged = part + (part == held)  # equal holdings would be no stance
        shares[at] = np.select([close[at], hedge[at], decrease[at] & (part < held)], [-held, hedged, -part], bought[at])
        held += shares[at]
    return shares


def _write_fills(
    folder: Path, rng: np.random.Generator, trades: Trades, wallets: Wallets, markets: Markets, progress: Progress
) -> dict[str, int]:
    """Write files of whole blocks, in order. Returns the number of rows in each."""
    addresses = _hex(rng, len(wallets.trades), 20)
    parts = np.minimum(rng.geometric(0.85, len(trades.block)), np.abs(trades.shares))
    targets = np.searchsorted(np.cumsum(parts), np.arange(0, parts.sum(), FILE_ROWS))
    starts = np.unique(np.searchsorted(trades.block, trades.block[targets]))
    written: dict[str, int] = {}
    for index, (start, stop) in enumerate(pairwise([*starts, None])):
        progress("Writing fills", index, len(starts))
        rows = slice(start, stop)
        fills = _fills(rng, trades.at(rows), parts[rows], addresses, markets.tokens)
        path = FILLS_PATTERN.replace("*", f"{index:05d}")
        _write(fills, folder / path, ["maker", "taker", "maker_asset_id", "taker_asset_id"])
        written[path] = fills.num_rows
    return written


def _fills(
    rng: np.random.Generator, trades: Trades, parts: np.ndarray, addresses: pa.Array, tokens: pa.Array
) -> pa.Table:
    trade = _numbered(parts)
    each, remainder = np.divmod(np.abs(trades.shares), parts)
    hundredths = each[trade]
    hundredths[np.cumsum(parts) - 1] += remainder
    shares = hundredths * 10_000
    usdc = hundredths * trades.price[trade] * 10
    block = trades.block[trade]
    maker = trades.wallet[trade]
    buys = trades.shares[trade] > 0
    token = tokens.take(trades.token[trade])
    someone_else = addresses.take((maker + rng.integers(1, len(addresses), len(trade))) % len(addresses))
    incoming = (parts == 1) & (rng.random(len(parts)) < 0.5)
    return pa.table(
        {
            "block_number": block,
            "transaction_hash": _hex(rng, len(parts), 32).take(trade),
            "log_index": np.arange(len(trade)) - np.searchsorted(block, block),
            "maker": addresses.take(maker),
            "taker": pc.if_else(incoming[trade], EXCHANGES[0], someone_else),
            "maker_asset_id": pc.if_else(buys, "0", token),
            "taker_asset_id": pc.if_else(buys, token, "0"),
            "maker_amount": np.where(buys, usdc, shares),
            "taker_amount": np.where(buys, shares, usdc),
        }
    )


def _hex(rng: np.random.Generator, count: int, size: int) -> pa.Array:
    digits = np.frombuffer(rng.bytes(count * size).hex().encode(), f"S{2 * size}")
    return pa.array(np.strings.add(b"0x", digits)).cast(pa.string())


def _write(rows: pa.Table, path: Path, repeating: list[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    marked = rows.replace_schema_metadata({SIMULATED_MARK: b"true"})
    pq.write_table(marked, path, compression="zstd", use_dictionary=repeating, row_group_size=125_000)
