"""The label, split and retrieval rules, one row at a time. It shares no code with the build."""

import csv
import json
import random
from collections import defaultdict
from dataclasses import dataclass, field

DUST = 10_000
SPLITS = ("train", "validation", "test")


@dataclass
class Market:
    id: str
    question: str
    event: str
    outcomes: tuple


@dataclass
class Fill:
    wallet: str
    market: Market
    outcome: str
    side: str
    shares: int
    usdc: int
    block: int
    log_index: int | None
    tx: str


@dataclass
class Trade(Fill):
    before: int = 0
    after: int = 0
    before_block: int = 0
    direction: str = ""
    unbacked: bool = False

    @property
    def order(self):
        return (
            self.block,
            self.log_index or 0,
            self.side == "sell",
            self.tx,
            self.market.id,
            self.outcome.lower(),
            self.wallet,
        )

    @property
    def price(self):
        return self.usdc / self.shares


@dataclass
class Stance:
    wallet: str
    market: Market
    blocks: list = field(default_factory=list)
    choice: str = ""
    held: int = 0
    total: int = 0
    unbacked: bool = False

    @property
    def order(self):
        return (min(self.blocks), max(self.blocks), self.market.id)

    @property
    def confidence(self):
        return 2 * self.held / self.total - 1


def visible(balance):
    return balance if balance >= DUST else 0


def label(fills):
    """The trades in time order, and the stances in their order."""
    grouped = defaultdict(list)
    for fill in fills:
        grouped[fill.wallet, fill.market.id, fill.outcome, fill.side, fill.tx].append(fill)
    trades = []
    for group in grouped.values():
        trade = Trade(**vars(group[0]))
        trade.shares, trade.usdc = sum(fill.shares for fill in group), sum(fill.usdc for fill in group)
        if trade.log_index is not None:
            trade.log_index = min(fill.log_index for fill in group)
        trades.append(trade)
    trades.sort(key=lambda trade: trade.order)

    balances, at_block_start, stances = defaultdict(int), {}, {}
    for trade in trades:
        position = (trade.wallet, trade.market.id, trade.outcome)
        before = balances[position]
        after = before + trade.shares if trade.side == "buy" else max(before - trade.shares, 0)
        balances[position] = after
        trade.before, trade.after = visible(before), visible(after)
        trade.before_block = at_block_start.setdefault((*position, trade.block), trade.before)
        trade.unbacked = trade.side == "sell" and trade.shares > before
        trade.direction = "increase" if trade.side == "buy" else "close" if after < DUST else "decrease"
        stance = stances.setdefault(position[:2], Stance(trade.wallet, trade.market))
        stance.blocks.append(trade.block)
        stance.unbacked |= trade.unbacked

    kept = []
    for stance in stances.values():
        held = {
            outcome: visible(balances[stance.wallet, stance.market.id, outcome]) for outcome in stance.market.outcomes
        }
        if len(set(held.values())) == 2:
            stance.choice, stance.held, stance.total = (
                max(held, key=held.get).lower(),
                max(held.values()),
                sum(held.values()),
            )
            kept.append(stance)
    return trades, sorted(kept, key=lambda stance: stance.order)


def by_wallet(rows, wallets):
    return {wallet: [row for row in rows if row.wallet == wallet] for wallet in sorted(wallets)}


def cut(blocks, whole_blocks):
    """The split of each of these rows, which are in order."""
    ends = []
    for end in (len(blocks) * 70 // 100, len(blocks) * 85 // 100):
        while whole_blocks and 0 < end < len(blocks) and blocks[end] == blocks[end - 1]:
            end += 1
        ends.append(end)
    return [SPLITS[sum(index >= end for end in ends)] for index in range(len(blocks))]


def last_price(trades, target):
    same = [t for t in trades if (t.market, t.outcome) == (target.market, target.outcome) and t.block < target.block]
    return same[-1].price if same else None


def random_fills(seed, wallets=14, count=1100, blocks=True):
    """A crowded history: shared blocks, shared transactions, dust, sells from nothing and even hedges."""
    rng = random.Random(seed)
    pairs = [("Yes", "No"), ("Yes", "No"), ("Up", "Down"), ("Zebras", "Ants")]
    markets = [
        Market(str(rng.randrange(10**6) * 100 + n), f"Will thing {n} happen?", f"event-{n % 7}", pairs[n % 4])
        for n in range(60)
    ]
    addresses = [f"0x{rng.getrandbits(160):040x}" for _ in range(wallets)]
    sizes = [4_000, 9_999, 10_000, 1_000_000, 1_000_000, 1_004_000, 2_000_000, 7_123_457]
    fills, block, tx = [], 1_700_000_000 if not blocks else 50_000_000, None
    for number in range(count):
        if tx is None or rng.random() < 0.7:
            block += rng.random() < 0.4
            tx = f"0x{rng.getrandbits(256):064x}"
        if fills and rng.random() < 0.45:
            like = rng.choice(fills[-rng.choice([1, 1, 400]) :])
            wallet, market = like.wallet, like.market
        else:
            wallet, market = addresses[min(int(rng.expovariate(0.25)), wallets - 1)], rng.choice(markets)
        shares, side = rng.choice(sizes), rng.choice(["buy", "buy", "sell"])
        usdc = shares * rng.randrange(1, 100) // 100
        fills.append(
            Fill(wallet, market, rng.choice(market.outcomes), side, shares, usdc, block, number if blocks else None, tx)
        )
    return fills, markets


def token(market, outcome):
    return f"{10**76 + int(market.id) * 2 + market.outcomes.index(outcome)}"


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_markets(path, markets):
    return write_csv(
        path,
        [
            {
                "id": market.id,
                "question": market.question,
                "slug": f"market-{market.id}",
                "conditionId": f"0x{int(market.id):064x}",
                "outcomes": json.dumps(market.outcomes),
                "clobTokenIds": json.dumps([token(market, outcome) for outcome in market.outcomes]),
                "event_slug": market.event,
            }
            for market in markets
        ],
    )


def write_fills(path, fills):
    """As Jon-Becker's files if the fills have log indexes; else as Goldsky's, whose clock is in seconds."""
    rows = []
    for fill in fills:
        sides = [("0", fill.usdc), (token(fill.market, fill.outcome), fill.shares)]
        (gives, given), (takes, taken) = sides if fill.side == "buy" else sides[::-1]
        row = {"maker": fill.wallet, "taker": "0x" + "e" * 40}
        if fill.log_index is None:
            row |= {"timestamp": fill.block, "transactionHash": fill.tx, "makerAssetId": gives, "takerAssetId": takes}
            row |= {"makerAmountFilled": given, "takerAmountFilled": taken}
        else:
            row |= {"block_number": fill.block, "transaction_hash": fill.tx, "log_index": fill.log_index}
            row |= {"maker_asset_id": gives, "taker_asset_id": takes, "maker_amount": given, "taker_amount": taken}
        rows.append(row)
    return write_csv(path, rows)
