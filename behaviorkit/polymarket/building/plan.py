"""Numbers the wallets and markets, and cuts the wallets into shards of about equal work."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.polymarket import scans
from behaviorkit.polymarket.building import scratch
from behaviorkit.polymarket.building.outputs import ShardPlan
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.sources import Inputs

SHARD_FILLS = 250_000
"""Fixed, so that the files written do not depend on the machine. A wallet is never cut in two."""

_MARKETS = r"""
CREATE MACRO shown(text) AS trim(regexp_replace(replace(text, '|', '/'), '[\pZ\p{Cc}]+', ' ', 'g'));
SELECT market, market_id, question, event_slug, named,
       (dense_rank() OVER (ORDER BY event_slug) - 1)::INTEGER AS event,
       [outcome0, outcome1] AS outcomes,
       [lower(outcome0), lower(outcome1)] AS choices,
       shown(question) AS shown_question,
       shown(event_slug) AS shown_event,
       [shown(lower(outcome0)), shown(lower(outcome1))] AS shown_choices,
       shown(lower(outcome0)) || ' | ' || shown(lower(outcome1)) AS shown_outcomes
FROM markets ORDER BY market
"""


def plan(attempt: Attempt, inputs: Inputs, shard_fills: int) -> ShardPlan:
    """Number the wallets and markets, and cut the shards.

    Shards are ranges of wallets in address order, so their rows joined end to end are sorted by wallet.
    """
    with attempt.connect() as db:
        db.register("markets", pq.read_table(inputs.markets))
        markets = db.sql(_MARKETS).to_arrow_table()
        db.register("counts", _fills_by_wallet(inputs.parts))
        wallets = db.sql(
            "SELECT wallet, sum(fills)::BIGINT AS fills FROM counts GROUP BY 1 ORDER BY 1"
        ).to_arrow_table()
    before = scans.prefix_sums(wallets["fills"].to_numpy())
    count = -(-before[-1] // shard_fills)
    starts = np.flatnonzero(scans.changes(before[:-1] * count // before[-1])).tolist()
    return {
        "wallets_file": scratch.save(attempt.folder / "wallets", wallets),
        "markets_file": scratch.save(attempt.folder / "markets", markets),
        "shards": list(zip(starts, [*starts[1:], wallets.num_rows], strict=True)),
    }


def _fills_by_wallet(parts: Iterable[str]) -> pa.RecordBatchReader:
    schema = pa.schema([("wallet", pa.string()), ("fills", pa.int64())])

    def counted(part: str) -> pa.RecordBatch:
        with pq.ParquetFile(part) as file:
            counts = file.read(["wallet"], use_threads=False)["wallet"].value_counts()
        return pa.record_batch(counts.flatten(), schema.names).cast(schema)

    return pa.RecordBatchReader.from_batches(schema, map(counted, parts))
