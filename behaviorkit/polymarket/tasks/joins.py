"""Columns that a built tree's sample tables lack, taken from its source tables.

Release 0.1.0 wrote none of these in the sample tables. Each function gives None if a table that it needs is not there.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.dataset.samples import Samples, Texts, table_of
from behaviorkit.polymarket.running_totals import changes, first_row

Joined: TypeAlias = pa.ChunkedArray | None
_POSITION = ("wallet", "market")


def _keys(column: Callable[[str], pa.ChunkedArray], roles: Sequence[str]) -> pa.ChunkedArray:
    """Each row's values of these roles as one text."""
    return pc.binary_join_element_wise(*map(column, roles), pa.scalar("\0", pa.large_string()))


def _looked_up(table: str, key: Sequence[str], role: str, samples: Samples) -> Joined:
    """Each sample's value of a role in another table. A trade's sample_id is its trade_id."""
    source = table_of(samples.dataset, table, *key, role)
    if source is None:
        return None
    return source.filed(role).take(pc.index_in(_keys(samples.filed, key), _keys(source.filed, key)))


def _stake(samples: Samples) -> Joined:
    """What was paid for buys. The tables do not show what was paid for splits."""
    trades = table_of(samples.dataset, "trade-source", *_POSITION, "side", "number")
    if trades is None:
        return None
    is_buy = pc.equal(trades.filed("side"), "buy")
    is_wanted = pc.and_(is_buy, pc.is_in(trades.filed("wallet"), samples.filed("wallet")))
    buys = pa.table({role: trades.filed(role).filter(is_wanted) for role in (*_POSITION, "number")})
    places = pc.index_in(_keys(buys.column, _POSITION), _keys(samples.filed, _POSITION))
    paid = np.bincount(places.drop_null(), buys["number"].filter(places.is_valid()), len(samples))
    return pa.chunked_array([paid.round(6)])


def _holding(samples: Samples) -> Joined:
    """The holding before the first trade of the block. It is null if a split or a merge may have been in that block."""
    before = _looked_up("trade-semantic", ["id"], "holding_before", samples)
    after = _looked_up("trade-semantic", ["id"], "holding_after", samples)
    if before is None or after is None:
        return None
    keys = Texts.of(_keys(samples.filed, [*_POSITION, "outcome"])).codes
    order = np.argsort(keys, kind="stable")
    columns = keys, before, after, samples.filed("clock")
    keys, before, after, blocks = (np.asarray(column)[order] for column in columns)
    is_certain = before == np.where(changes(keys), 0, np.roll(after, 1))
    holding = np.where(is_certain, before, np.nan)[first_row(changes(keys, blocks))]
    return pa.chunked_array([holding[np.argsort(order)]])


JOINS: dict[tuple[str, str], Callable[[Samples], Joined]] = {
    ("belief", "stake_usdc"): _stake,
    ("belief", "stance_hold_amt"): partial(_looked_up, "belief-source", _POSITION, "stance_hold_amt"),
    ("belief", "total_hold_amt"): partial(_looked_up, "belief-source", _POSITION, "total_hold_amt"),
    ("trade", "price"): partial(_looked_up, "trade-source", ["id"], "price"),
    ("trade", "last_price"): partial(_looked_up, "trade-price-matched", ["id"], "last_price"),
    ("trade", "holding"): _holding,
    ("trade", "outcomes"): partial(_looked_up, "belief-splits", ["market"], "outcomes"),
}
"""By task and role."""
