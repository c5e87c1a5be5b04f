"""One shard's fills to its trades, holdings and stances. docs/rules.md states the rules."""

from typing import TypedDict

import duckdb
import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import InputError
from behaviorkit.polymarket import running_totals, sources
from behaviorkit.polymarket.building import scratch
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.building.scratch import Frame, Names
from behaviorkit.polymarket.schema import DIRECTIONS, MICRO

DUST = MICRO // 100
"""A holding under this stays in the balance, and reads as zero."""
INCREASE, DECREASE, CLOSE = map(DIRECTIONS.index, ("increase", "decrease", "close"))
_MOST = 4e18
"""Millionths in one shard: what 64-bit sums can hold."""

# The length of market_id keeps the hashed text unambiguous whatever the ids and outcomes contain.
_IDS = """
CREATE MACRO row_id(wallet, market_id, rest) AS md5(concat_ws(':', wallet, length(market_id), market_id, rest))[:20]
"""

_MOVES = """
WITH sides AS (
    -- A split or a merge has no outcome: it moves both.
    SELECT * FROM fills WHERE outcome IS NOT NULL
    UNION ALL SELECT fills.* REPLACE (pair.outcome::TINYINT AS outcome) FROM fills, range(2) pair(outcome)
    WHERE fills.outcome IS NULL
), moves AS (
    SELECT wallets.number AS wallet, market, outcome, kind, tx,
           sum(shares)::BIGINT AS shares, sum(usdc)::BIGINT AS usdc, min(clock) AS clock, min(log_index) AS log_index,
           bool_and(resting) AS resting
    FROM sides JOIN wallets USING (wallet) GROUP BY ALL
)
SELECT moves.*, kind % 2 = 1 AS sell, kind < 2 AS is_trade, markets.event,
       (choices[outcome + 1] > choices[2 - outcome])::TINYINT AS outcome_rank,
       row_id(wallets.wallet, market_id, concat_ws(':', choices[outcome + 1], if(sell, 'sell', 'buy'), tx)) AS id
FROM moves JOIN markets USING (market) JOIN wallets ON wallets.number = moves.wallet
ORDER BY moves.wallet, clock, log_index NULLS LAST, sell, tx, market, outcome_rank, kind
"""

_STANCES = """
SELECT held.*, markets.event, row_id(wallets.wallet, market_id, 'stance') AS id
FROM held JOIN markets USING (market) JOIN wallets ON wallets.number = held.wallet
ORDER BY held.wallet, clock, last_clock, market
"""


class FillCounts(TypedDict):
    fills: int
    splits_and_merges: int
    equal_rows: int
    blocks: list[int]
    """The first and the last, if there are any fills."""


class LabelledShard(FillCounts):
    files: dict[str, str]
    """By task, as is `rows`."""
    usable_file: str
    """Each wallet's number of rows that can be samples."""
    rows: dict[str, int]
    left_out: dict[str, int]
    """Counts by reason."""
    wallets: int
    dropped: dict[str, int]
    sells: int
    unbacked: int


def label(
    attempt: Attempt, inputs: sources.Inputs, names: Names, min_stake: float, start: int, stop: int
) -> LabelledShard:
    """Write one shard's trades and stances.

    Both files have `id, wallet, market, event, outcome, clock`, sorted by wallet and then in split order.
    """
    wallets = names.wallets[start:stop]
    with attempt.connect() as db:
        dropped = sources.load_fills(db, inputs, wallets[0].as_py(), wallets[-1].as_py())
        counts = _count_fills(db)
        db.execute(_IDS)
        db.register("wallets", pa.table({"wallet": wallets, "number": np.arange(start, stop, dtype=np.int32)}))
        db.register("markets", names.markets.table)
        moves = Frame(db.sql(_MOVES).to_arrow_table(1 << 22).combine_chunks())
        db.execute("DROP TABLE fills")
        trades, held, positions = _replay(moves)
        db.register("held", held)
        stances = Frame(db.sql(_STANCES).to_arrow_table())

    left_out = {"positions with equal or empty holdings (no stance)": positions - len(stances)}
    rows = {}
    for task, noun, one in (("belief", "stances", stances), ("trade", "trades", trades)):
        faults = {
            # With only one outcome known, a prompt would give the answer away.
            "in markets with an unknown outcome": ~names.markets["named"][one["market"]],
            "that rest on shares whose purchase is not in the input": one["unbacked"],
        }
        if task == "belief":
            faults[f"that cost under {min_stake:g} USDC"] = one["stake"] < round(min_stake * MICRO)
        is_usable = np.ones(len(one), bool)
        for reason, is_faulty in faults.items():
            left_out[f"{noun} {reason} (no sample)"] = int(np.sum(is_usable & is_faulty))
            is_usable &= ~is_faulty
        rows[task] = Frame(one.table.append_column("usable", pa.array(is_usable)))
    usable = {
        task: np.bincount(one["wallet"][one["usable"]] - start, minlength=stop - start) for task, one in rows.items()
    }
    return {
        "files": {task: scratch.save(attempt.folder / task, one.table) for task, one in rows.items()},
        "usable_file": scratch.save(attempt.folder / "usable", usable),
        "rows": {task: len(one) for task, one in rows.items()},
        "left_out": left_out,
        "wallets": int(running_totals.changes(moves["wallet"]).sum()),
        "dropped": dropped,
        "sells": int(trades["sell"].sum()),
        "unbacked": int(trades["unbacked"].sum()),
        **counts,
    }


def _count_fills(db: duckdb.DuckDBPyConnection) -> FillCounts:
    [(fills, others, equal, first, last, volume)] = db.sql(
        "SELECT count(outcome), count(*) - count(outcome), count(*) FILTER (is_equal_row), min(clock), max(clock), "
        "sum(2 * shares::DOUBLE + usdc) FROM fills"
    ).fetchall()
    if fills + others and not 0 <= first <= last < 1 << running_totals.CLOCK_BITS:
        odd = first if first < 0 else last
        raise InputError(f"The input has a fill at {odd}, which is no block number or Unix time. Check that column.")
    if (volume or 0) > _MOST:
        raise InputError("The input's amounts add up to trillions of shares. Check that they are not in millionths.")
    blocks = [first, last] if fills + others else []
    return FillCounts(fills=fills, splits_and_merges=others, equal_rows=equal, blocks=blocks)


def _replay(moves: Frame) -> tuple[Frame, pa.Table, int]:
    """Follow each holding through its moves. Gives the trades, the final stances, and the count of positions."""
    position = running_totals.timeline(moves["wallet"], moves["market"].astype(np.int64) * 2 + moves["outcome"])
    order = np.argsort(position, kind="stable")
    position, clock, shares, sell = position[order], moves["clock"][order], moves["shares"][order], moves["sell"][order]
    begins = running_totals.changes(position)
    after = running_totals.balance(np.where(sell, -shares, shares), begins)
    before = np.where(begins, 0, np.roll(after, 1))

    holdings = {
        "holding_before": _without_dust(before),
        "holding_after": _without_dust(after),
        "holding_before_block": _without_dust(
            before[running_totals.first_row(running_totals.changes(position, clock))]
        ),
        "direction": np.select([~sell, after < DUST], [INCREASE, CLOSE], DECREASE).astype(np.int8),
        "unbacked": sell & (shares > before),
    }
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    trades = moves.table.drop_columns(["kind", "is_trade"])
    for name, values in holdings.items():
        trades = trades.append_column(name, pa.array(values[back]))
    trades = trades.append_column("price", pa.array(moves["usdc"] / moves["shares"]))

    outcome = moves["outcome"][order]
    final = np.where(np.roll(begins, -1), _without_dust(after), 0)
    starts = np.flatnonzero(running_totals.changes(position // 2))
    first, second = (np.add.reduceat(final * (outcome == side), starts) for side in (0, 1))
    # A split pays 1 USDC for a share of each outcome, and is here once for each of them.
    paid = np.where(sell, 0, np.where(moves["is_trade"][order], moves["usdc"][order], shares // 2))
    held = pa.table(
        {
            "wallet": moves["wallet"][order[starts]],
            "market": moves["market"][order[starts]],
            "outcome": (second > first).astype(np.int8),
            "held": np.maximum(first, second),
            "total": first + second,
            "unbacked": np.logical_or.reduceat(holdings["unbacked"], starts),
            "stake": np.add.reduceat(paid, starts),
            "confidence": 2 * np.maximum(first, second) / np.maximum(first + second, 1) - 1,
            "clock": np.minimum.reduceat(clock, starts),
            "last_clock": np.maximum.reduceat(clock, starts),
        }
    )
    return Frame(trades).where(moves["is_trade"]), held.filter(first != second), len(starts)


def _without_dust(balance: np.ndarray) -> np.ndarray:
    return np.where(balance < DUST, 0, balance)
