"""Columns that a built tree's sample tables lack, taken from its source tables.

Release 0.1.0 wrote none of these in the sample tables. Each function gives None if a table that it needs is not there.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.dataset.samples import Samples, table_of
from behaviorkit.polymarket.running_totals import changes, first_row

Joined: TypeAlias = pa.ChunkedArray | None
_POSITION = ("wallet", "market")


def _keys(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(*columns, pa.scalar("\0", pa.large_string()))


def _looked_up(table: str, key: Sequence[str], role: str, samples: Samples) -> Joined:
    """Each sample's value of a role in another table. A trade's sample_id is its trade_id."""
    source = table_of(samples.dataset, table, *key, role)
    if source is None:
        return None
    places = pc.index_in(_keys(list(map(samples.filed, key))), _keys(list(map(source.filed, key))))
    return source.filed(role).take(places)


def _stake(samples: Samples) -> Joined:
    """What was paid for buys. The tables do not show what was paid for splits."""
    roles = (*_POSITION, "side", "number")
    source = table_of(samples.dataset, "trade-source", *roles)
    if source is None:
        return None
    trades = pa.table({name: source.filed(name) for name in roles})
    buys = trades.filter(pc.and_(pc.equal(trades["side"], "buy"), pc.is_in(trades["wallet"], samples.filed("wallet"))))
    paid = buys.group_by(_POSITION, use_threads=False).aggregate([("number", "sum")])
    places = pc.index_in(_keys(list(map(samples.filed, _POSITION))), _keys([paid[name] for name in _POSITION]))
    return pc.round(paid["number_sum"].take(places).fill_null(0), 6)


def _holding(samples: Samples) -> Joined:
    """The holding before the first trade of the block. It is null if a split or a merge may have been in that block."""
    sides = [_looked_up("trade-semantic", ["id"], f"holding_{side}", samples) for side in ("before", "after")]
    if sides[0] is None or sides[1] is None:
        return None
    keys = _keys([samples.filed(name) for name in (*_POSITION, "outcome")])
    position = keys.combine_chunks().dictionary_encode().indices.to_numpy()
    order = np.argsort(position, kind="stable")
    before, after, blocks = (column.to_numpy()[order] for column in (sides[0], sides[1], samples.filed("clock")))
    is_certain = before == np.where(changes(position[order]), 0, np.roll(after, 1))
    holding = np.empty(len(order))
    holding[order] = np.where(is_certain, before, np.nan)[first_row(changes(position[order], blocks))]
    return pa.chunked_array([pa.array(holding, from_pandas=True)])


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
