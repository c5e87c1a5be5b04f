"""The rows of every table. Each kind of job turns one shard into batches of named columns."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from behaviorkit.polymarket.building import scratch
from behaviorkit.polymarket.building.experiment import Experiment
from behaviorkit.polymarket.building.interfaces import Prompter
from behaviorkit.polymarket.building.labels import CLOSE
from behaviorkit.polymarket.building.lookups import Lookup
from behaviorkit.polymarket.building.samples import SAMPLES, Columns, Samples, directions
from behaviorkit.polymarket.building.scratch import Names, Rows
from behaviorkit.polymarket.earlier import Earlier
from behaviorkit.polymarket.spec import MICRO, SPLITS

Batches = Iterator[tuple[str, str, Columns]]
"""A config's name, a split, and at least the columns that the config declares."""

_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class Context:
    """All that the earlier stages made and one task's tables need."""

    task: str
    names: Names
    settled: bool
    lookups: dict[str, dict[str, list[str]]]
    experiment: Experiment

    def samples(self, file: str) -> Samples:
        rows = self.experiment.samples(Rows(scratch.read(file)))
        return SAMPLES[self.task](rows, self.names, self.settled, Lookup(self.lookups["price"]))


@dataclass(frozen=True)
class Shard:
    file: str
    profiles_file: str | None = None


def source(context: Context, shard: Shard) -> Batches:
    rows = Rows(scratch.read(shard.file))
    yield from _plain(f"{context.task}-source", context, rows)
    if context.task == "trade":
        yield from _trade_details(context, rows)


def support(context: Context, shard: Shard) -> Batches:
    rows = Rows(scratch.read(shard.file))
    return _plain(f"{context.task}-support", context, rows.where(~context.experiment.holds(rows)))


def splits(context: Context, shard: Shard) -> Batches:
    samples = context.samples(shard.file)
    for split, targets in _by_split(context, samples):
        yield f"{context.task}-splits", split, _sample(samples, split, targets)


def prompts(context: Context, shard: Shard, wanted: Collection[str]) -> Batches:
    samples = context.samples(shard.file)
    prompter = Prompter(samples)
    others = Lookup(context.lookups[context.task])
    written = scratch.array(scratch.read(shard.profiles_file), "profile") if shard.profiles_file else None
    for split, all_targets in _by_split(context, samples):
        for targets in prompter.batches(all_targets) if split in wanted else ():
            shared = _sample(samples, split, targets)
            for interface, own in prompter.interfaces(context.task, targets, others, written).items():
                yield f"{context.task}-{interface}", split, shared | own


def _by_split(context: Context, samples: Samples) -> Iterator[tuple[str, np.ndarray]]:
    numbers = context.experiment.splits(samples.rows)
    return ((split, np.flatnonzero(numbers == number)) for number, split in enumerate(SPLITS))


def _sample(samples: Samples, split: str, targets: np.ndarray) -> Columns:
    rows = Rows(samples.rows.table.take(targets))
    identity = samples.names.identity(rows)
    return {"sample_id": rows.arrow("id"), "split": pa.repeat(split, len(rows)), **identity, **samples.labels(rows)}


def _plain(config: str, context: Context, rows: Rows) -> Batches:
    columns = _stance if context.task == "belief" else _trade
    for start in range(0, len(rows), _BATCH_ROWS):
        batch = Rows(rows.table.slice(start, _BATCH_ROWS))
        yield config, "train", context.names.identity(batch) | columns(context.names, batch)


def _stance(names: Names, rows: Rows) -> Columns:
    return {
        "choice": names.outcome("choices", rows["market"], rows["outcome"]),
        "confidence": rows["confidence"],
        "stance_hold_amt": rows["held"] / MICRO,
        "total_hold_amt": rows["total"] / MICRO,
        "stance_first_block": rows["clock"],
        "stance_last_block": rows["last_clock"],
    }


def _trade(names: Names, rows: Rows) -> Columns:
    return {
        "trade_id": rows.arrow("id"),
        "outcome": names.outcome("outcomes", rows["market"], rows["outcome"]),
        "side": pa.array(["buy", "sell"]).take(rows["sell"].view(np.int8)),
        "shares": rows["shares"] / MICRO,
        "price": rows["price"],
        "amount_usdc_est": rows["usdc"] / MICRO,
        "block_number": rows["clock"],
        "log_index": rows.arrow("log_index"),
        "transaction_hash": rows.arrow("tx"),
        "direction": directions(rows),
        "unbacked": rows.arrow("unbacked"),
    }


def _trade_details(context: Context, rows: Rows) -> Batches:
    prices = Lookup(context.lookups["price"]).last_price(rows)
    earlier = Earlier.by_block(rows["wallet"], rows["clock"])
    first = earlier.count == 0
    columns = {
        "trade_id": rows.arrow("id"),
        "last_price": pa.array(prices, mask=np.isnan(prices)),
        "direction": directions(rows),
        "unbacked": rows.arrow("unbacked"),
        "resting": rows.arrow("resting"),
        "holding_before": rows["holding_before"] / MICRO,
        "holding_after": rows["holding_after"] / MICRO,
        "prior_trades": earlier.count,
        "prior_markets": earlier.distinct(rows["market"]),
        "prior_buy_share": pa.array(earlier.mean(~rows["sell"]), mask=first),
        "prior_close_share": pa.array(earlier.mean(rows["direction"] == CLOSE), mask=first),
        "prior_mean_amount_usdc": pa.array(earlier.mean(rows["usdc"]) / MICRO, mask=first),
        "blocks_since_last_trade": pa.array(rows["clock"] - rows["clock"][earlier.end - 1], mask=first),
    }
    for config in ("trade-price-matched", "trade-semantic", "trade-behavior-features"):
        yield config, "train", columns
