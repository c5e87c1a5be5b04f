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
NOUNS = {"belief": "stances", "trade": "trades"}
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

_FILL_COUNTS = """
SELECT count(outcome) AS fills, count(*) - count(outcome) AS splits_and_merges,
       count(*) FILTER (is_equal_row) AS equal_rows_kept
FROM fills
"""


class LabelledShard(TypedDict):
    files: dict[str, str]
    """By task."""
    blocks: list[int]
    """The first and the last, if there are any fills."""
    counts: dict[str, int]
    """This shard's part of the build record's `counts`, and likewise below."""
    dropped: dict[str, int]
    left_out: dict[str, int]


def label(
    attempt: Attempt, inputs: sources.Inputs, names: Names, min_stake: float, start: int, stop: int
) -> LabelledShard:
    """Write one shard's trades and stances.

    Both files have `id, wallet, market, event, outcome, clock`, sorted by wallet and then in split order.
    """
    wallets = names.wallets[start:stop]
    with attempt.connect() as db:
        dropped = sources.load_fills(db, inputs, wallets[0].as_py(), wallets[-1].as_py())
        blocks = _checked_blocks(db)
        [counts] = db.sql(_FILL_COUNTS).to_arrow_table().to_pylist()
        db.execute(_IDS)
        db.register("wallets", pa.table({"wallet": wallets, "number": np.arange(start, stop, dtype=np.int32)}))
        db.register("markets", names.markets.table)
        moves = Frame(db.sql(_MOVES).to_arrow_table(1 << 22).combine_chunks())
        db.execute("DROP TABLE fills")
        trades, held, positions = _replay(moves)
        db.register("held", held)
        stances = Frame(db.sql(_STANCES).to_arrow_table())

    counts |= {
        "trades": len(trades),
        "sells": int(trades["sell"].sum()),
        "unbacked_sells": int(trades["unbacked"].sum()),
        "stances": len(stances),
        "wallets": len(np.unique(moves["wallet"])),
    }

    left_out = {"positions with equal or empty holdings (no stance)": positions - len(stances)}
    files = {}
    for task, rows in (("belief", stances), ("trade", trades)):
        faults = {
            # With only one outcome known, a prompt would give the answer away.
            "in markets with an unknown outcome": ~names.markets["named"][rows["market"]],
            "that rest on shares whose purchase is not in the input": rows["unbacked"],
        }
        if task == "belief":
            faults[f"that cost under {min_stake:g} USDC"] = rows["stake_usdc"] < round(min_stake * MICRO)
        is_usable = np.ones(len(rows), bool)
        for reason, is_faulty in faults.items():
            left_out[f"{NOUNS[task]} {reason} (no sample)"] = int(np.sum(is_usable & is_faulty))
            is_usable &= ~is_faulty
        files[task] = scratch.save(attempt.folder / task, rows.table.append_column("usable", pa.array(is_usable)))
    return LabelledShard(files=files, blocks=blocks, counts=counts, dropped=dropped, left_out=left_out)


def _checked_blocks(db: duckdb.DuckDBPyConnection) -> list[int]:
    """The fills' first and last block. Refuses clocks and amounts that 64 bits could not hold."""
    query = "SELECT min(clock), max(clock), sum(2 * shares::DOUBLE + usdc) FROM fills"
    [(first, last, volume)] = db.sql(query).fetchall()
    if first is None:
        return []
    for clock in (first, last):
        if not 0 <= clock < 1 << running_totals.CLOCK_BITS:
            raise InputError(
                f"The input has a fill at {clock}, which is no block number or Unix time. Check that column."
            )
    if volume > _MOST:
        raise InputError("The input's amounts add up to trillions of shares. Check that they are not in millionths.")
    return [first, last]


def _replay(moves: Frame) -> tuple[Frame, pa.Table, int]:
    """Follow each holding through its moves. Gives the trades, the final stances, and the count of positions.

    A holding is a wallet's shares of one outcome, and a position is its two holdings in one market. Amounts stay in
    millionths.
    """
    holding = running_totals.timeline(moves["wallet"], moves["market"].astype(np.int64) * 2 + moves["outcome"])
    order = np.argsort(holding, kind="stable")
    holding = holding[order]
    clock = moves["clock"][order]
    shares = moves["shares"][order]
    sell = moves["sell"][order]
    begins = running_totals.changes(holding)
    after = running_totals.balance(np.where(sell, -shares, shares), begins)
    before = np.where(begins, 0, np.roll(after, 1))
    unbacked = sell & (shares > before)
    before = _without_dust(before)
    after = _without_dust(after)

    of_each_move = {
        "holding_before": before,
        "holding_after": after,
        "holding": before[running_totals.first_row(running_totals.changes(holding, clock))],  # before the block
        "direction": np.select([~sell, after == 0], [INCREASE, CLOSE], DECREASE).astype(np.int8),
        "unbacked": unbacked,
    }
    back = np.argsort(order)
    trades = moves.table.append_column("price", pa.array(moves["usdc"] / moves["shares"]))
    for name, values in of_each_move.items():
        trades = trades.append_column(name, pa.array(values[back]))

    final = np.where(np.roll(begins, -1), after, 0)
    starts = np.flatnonzero(running_totals.changes(holding // 2))
    total = np.add.reduceat(final, starts)
    second = np.add.reduceat(final * (holding % 2), starts)
    first = total - second
    most = np.maximum(first, second)
    # A split pays 1 USDC for a share of each outcome, and is here once for each of them.
    paid = np.where(sell, 0, np.where(moves["is_trade"][order], moves["usdc"][order], shares // 2))
    held = pa.table(
        {
            "wallet": moves["wallet"][order[starts]],
            "market": moves["market"][order[starts]],
            "outcome": (second > first).astype(np.int8),
            "stance_hold_amt": most,
            "total_hold_amt": total,
            "unbacked": np.logical_or.reduceat(unbacked, starts),
            "stake_usdc": np.add.reduceat(paid, starts),
            "confidence": 2 * most / np.maximum(total, 1) - 1,
            "clock": np.minimum.reduceat(clock, starts),
            "last_clock": np.maximum.reduceat(clock, starts),
        }
    )
    return Frame(trades).where(moves["is_trade"]), held.filter(first != second), len(starts)


def _without_dust(balance: np.ndarray) -> np.ndarray:
    return np.where(balance < DUST, 0, balance)
