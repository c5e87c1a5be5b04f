"""Trades. A position is all of one wallet's trades in one market; until the final sort they lie side by side."""

from dataclasses import dataclass

import numpy as np

from behaviorkit.polymarket.simulate.markets import Markets
from behaviorkit.polymarket.simulate.questions import TOPIC_SHARES
from behaviorkit.polymarket.simulate.wallets import Wallets

_DECREASES = 0.19
_CLOSES = 0.21
_HEDGED_STANCES = 0.04
_IN_FAVOURED_TOPIC = 0.7
_IN_SAME_BLOCK = 0.06


@dataclass(frozen=True)
class Trades:
    """One element of each array for each trade, in the order in which they happen."""

    block: np.ndarray
    wallet: np.ndarray
    token: np.ndarray
    """An index into `Markets.tokens`."""
    shares: np.ndarray
    """In hundredths; negative for a sell."""
    price: np.ndarray
    """In thousandths of a USDC."""


@dataclass(frozen=True)
class _Positions:
    wallet: np.ndarray
    market: np.ndarray
    first: np.ndarray
    length: np.ndarray

    @property
    def last(self) -> np.ndarray:
        return self.first + self.length - 1

    def each_trade(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.length)


def draw_trades(
    rng: np.random.Generator, wallets: Wallets, markets: Markets, stances: int, event_share: float
) -> tuple[Trades, int]:
    """The trades, and the number of positions left open: `stances`, unless there are too few positions."""
    positions = _positions(rng, wallets, markets, event_share)
    wallet, market = positions.each_trade(positions.wallet), positions.each_trade(positions.market)
    hedge, decrease, close = _actions(rng, positions, wallets, stances)
    second = positions.each_trade(rng.random(len(positions.first)) >= wallets.first_outcome[positions.wallet]) ^ hedge

    elapsed = _elapsed(rng, positions)
    block = markets.opens[market] + (elapsed * markets.lasts[market]).astype(np.int64)
    price = np.abs(second - markets.first_price(market, elapsed)) + rng.normal(0, 0.004, len(wallet))
    price = np.clip(np.rint(price * 1000), 5, 995).astype(np.int64)
    usdc = np.maximum(wallets.size[wallet] * rng.lognormal(0, 0.8, len(wallet)), 1)
    shares = _shares(rng, positions, np.ceil(usdc * 100_000 / price).astype(np.int64), hedge, decrease, close)

    order = np.argsort(block, kind="stable")
    trades = Trades(block[order], wallet[order], (2 * market + second)[order], shares[order], price[order])
    return trades, int((~close[positions.last]).sum())


def _positions(rng: np.random.Generator, wallets: Wallets, markets: Markets, event_share: float) -> _Positions:
    """Cut each wallet's trades into visits, and send each visit to a market. Visits to one market join up."""
    wallet = np.repeat(np.arange(len(wallets.trades)), wallets.trades)
    moves = rng.random(len(wallet)) < wallets.restlessness[wallet]
    moves[np.cumsum(wallets.trades) - wallets.trades] = True
    visitor, visit = wallet[moves], np.diff(np.flatnonzero(moves), append=len(wallet))

    any_topic = rng.choice(len(TOPIC_SHARES), len(visitor), p=TOPIC_SHARES)
    market = markets.choose(
        rng, np.where(rng.random(len(visitor)) < _IN_FAVOURED_TOPIC, wallets.topic[visitor], any_topic)
    )
    if event_share:
        order = rng.permutation(len(visitor))
        drawn = order[np.cumsum(visit[order]) <= event_share * len(wallet)]
        market[drawn] = rng.choice(np.flatnonzero(markets.event == np.bincount(markets.event).argmax()), len(drawn))

    pairs, position = np.unique(visitor * len(markets.event) + market, return_inverse=True)
    length = np.bincount(position, visit).astype(np.int64)
    return _Positions(pairs // len(markets.event), pairs % len(markets.event), np.cumsum(length) - length, length)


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
    selling, several = wallets.selling[positions.wallet], positions.length > 1
    closed = _pick(rng, several, selling, len(several) - stances)
    hedged = _pick(rng, several & ~closed, wallets.hedging[positions.wallet], _HEDGED_STANCES * (~closed).sum())

    total = positions.length.sum()
    rank = np.arange(total) - positions.each_trade(positions.first)
    to_come = positions.each_trade(positions.length - 1) - rank
    hedge = positions.each_trade(hedged) & (to_come == 0)
    # A close before the end needs a buy on each side of it, hence every other trade at most.
    room = (rank % 2 == 1) & (to_come > positions.each_trade(closed | hedged))
    selling = positions.each_trade(selling)
    close = _pick(rng, room, selling, _CLOSES * total - closed.sum())
    close[positions.last[closed]] = True
    decrease = _pick(rng, (rank > 0) & ~hedge & ~close & ~np.roll(close, 1), selling, _DECREASES * total)
    return hedge, decrease, close


def _elapsed(rng: np.random.Generator, positions: _Positions) -> np.ndarray:
    """How much of its market's life has passed at each trade."""
    total, count = positions.length.sum(), len(positions.first)
    clock = np.cumsum(rng.exponential(size=total) * (rng.random(total) > _IN_SAME_BLOCK))
    clock -= positions.each_trade(clock[positions.first])
    start = rng.random(count) ** 2
    pace = (1 - start) * rng.random(count) ** 0.5 / (clock[positions.last] + 1)
    return positions.each_trade(start) + clock * positions.each_trade(pace)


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
        at, held = at[goes_on] + 1, held[goes_on]
        part = np.ceil(held * rng.uniform(0.1, 0.7, len(at))).astype(np.int64)
        hedged = part + (part == held)  # equal holdings would be no stance
        shares[at] = np.select([close[at], hedge[at], decrease[at] & (part < held)], [-held, hedged, -part], bought[at])
        held = held + shares[at]
    return shares
