"""The fills of a range of wallets, each once however many files and pages hold it."""

import glob

import duckdb

from behaviorkit.polymarket.sources.inputs import Inputs

_COLUMNS = "wallet, market, outcome, kind, shares, usdc, clock, log_index, tx, resting, source"
_ROWS = """
    SELECT *, coalesce(quoted, usdc) AS worth
    FROM read_parquet($parts, hive_partitioning = false) AS parts
    JOIN read_parquet($places, hive_partitioning = false) AS places USING (mention)
    WHERE wallet BETWEEN $first AND $last
"""
_SAME = "source, wallet, tx, market, outcome, kind, shares, worth, clock"

_ONCE = f"""
    WITH rows AS ({_ROWS}),
    -- A log is one fill. All the logs count as one more file, so a fill with and without its index is one.
    logs AS (
        SELECT * REPLACE (-1 AS file, 0 AS run) FROM rows WHERE log_index IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY source, wallet, tx, log_index ORDER BY {_SAME}) = 1
    ),
    -- Equal rows are numbered within their run of a file, and each number counts once.
    numbered AS (
        SELECT *, row_number() OVER (PARTITION BY {_SAME}, file, run) AS copy
        FROM (FROM logs UNION ALL FROM rows WHERE log_index IS NULL)
    ),
    once_in_each_source AS (
        FROM numbered QUALIFY row_number() OVER (
            PARTITION BY {_SAME}, copy ORDER BY log_index NULLS LAST, usdc = worth, usdc, resting NULLS LAST, paged
        ) = 1
    ),
    -- A fee changes the shares or the USDC in some sources only, so their rows cannot be matched one to one.
    -- A wallet's side of a transaction is taken from the source with the most fills of it, and then the most exact.
    counted AS (
        SELECT *, count(*) OVER (PARTITION BY source, wallet, tx, kind) AS fills FROM once_in_each_source
    )
    SELECT {_COLUMNS}, paged AND copy > 1 AS is_equal_row FROM counted
    QUALIFY rank() OVER (PARTITION BY wallet, tx, kind ORDER BY fills DESC, source) = 1
"""


def load_fills(db: duckdb.DuckDBPyConnection, inputs: Inputs, first: str, last: str) -> dict[str, int]:
    """Create the table `fills` for the wallets from `first` to `last`. Return the rows dropped, by reason."""
    parts = list(map(glob.escape, inputs.parts))  # DuckDB takes a path as a pattern
    values = {"parts": parts, "places": glob.escape(inputs.places), "first": first, "last": last}
    db.execute(f"CREATE OR REPLACE TABLE fills AS SELECT {_COLUMNS}, false AS is_equal_row FROM ({_ROWS})", values)
    # Most inputs repeat nothing, which is far cheaper to see than to mend.
    counts = db.sql("SELECT count(*), count(log_index), count(DISTINCT source) FROM fills")
    [(read, logged, sources)] = counts.fetchall()
    if sources <= 1 and logged in (0, read):
        key = "tx, log_index" if logged else "wallet, tx, market, outcome, kind, shares"
        if db.sql(f"SELECT count(DISTINCT hash({key})) FROM fills").fetchall() == [(read,)]:
            return {}
    [(kept,)] = db.execute(f"CREATE OR REPLACE TABLE fills AS {_ONCE}", values).fetchall()
    return {"duplicate": read - kept} if read > kept else {}
