"""The rows of every table, and the jobs that write them.

A `TableMaker` turns one shard into batches of named columns. A job applies one to a run of shards, so that the files
come out large and are encoded only once.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base.results import Origin
from behaviorkit.dataset.declarations import mark
from behaviorkit.files.writing import ShardWriter, shard_name
from behaviorkit.polymarket.building import scratch
from behaviorkit.polymarket.building.experiment import Experiment
from behaviorkit.polymarket.building.interfaces import Prompter
from behaviorkit.polymarket.building.labels import CLOSE
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.building.samples import SAMPLES, Arrays, Lookup, Samples, directions
from behaviorkit.polymarket.building.scratch import Frame, Names
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.schema import BENCHMARK, MICRO, SPLITS

Batches = Iterator[tuple[str, str, Arrays]]
"""A config's name, a split, and at least the columns that the config declares."""

FILE_ROWS = 2_000_000
PROMPT_FILE_ROWS = 400_000
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class TaskData:
    """All that the earlier stages made and one task's tables need."""

    task: str
    names: Names
    settled: bool
    lookups: dict[str, dict[str, list[str]]]
    experiment: Experiment

    def samples(self, file: str) -> Samples:
        rows = self.experiment.samples(Frame(scratch.read(file)))
        return SAMPLES[self.task](rows, self.names, self.settled, Lookup(self.lookups["price"]))


@dataclass(frozen=True)
class Shard:
    file: str
    profiles_file: Path | None


def source(context: TaskData, shard: Shard) -> Batches:
    rows = Frame(scratch.read(shard.file))
    yield from _in_batches(f"{context.task}-source", context, rows)
    if context.task == "trade":
        yield from _trade_details(context, rows)


def support(context: TaskData, shard: Shard) -> Batches:
    rows = Frame(scratch.read(shard.file))
    is_support = ~context.experiment.holds(rows) & ~rows["unbacked"]
    return _in_batches(f"{context.task}-support", context, rows.where(is_support))


def splits(context: TaskData, shard: Shard) -> Batches:
    samples = context.samples(shard.file)
    for split, targets in _by_split(context, samples):
        yield f"{context.task}-splits", split, _sample(samples, split, targets)


def prompts(context: TaskData, shard: Shard, wanted: Collection[str]) -> Batches:
    samples = context.samples(shard.file)
    prompter = Prompter(samples)
    others = Lookup(context.lookups[context.task])
    written = scratch.array(scratch.read(shard.profiles_file), "profile") if shard.profiles_file else None
    for split, all_targets in _by_split(context, samples):
        if split not in wanted:
            continue
        for targets in prompter.batches(all_targets):
            shared = _sample(samples, split, targets)
            for interface, own in prompter.interfaces(context.task, targets, others, written).items():
                yield f"{context.task}-{interface}", split, shared | own


def _by_split(context: TaskData, samples: Samples) -> Iterator[tuple[str, np.ndarray]]:
    numbers = context.experiment.splits(samples.rows)
    return ((split, np.flatnonzero(numbers == number)) for number, split in enumerate(SPLITS))


def _sample(samples: Samples, split: str, targets: np.ndarray) -> Arrays:
    rows = Frame(samples.rows.table.take(targets))
    identity = samples.names.identity(rows)
    return {"sample_id": rows.arrow("id"), "split": pa.repeat(split, len(rows)), **identity, **samples.labels(rows)}


def _in_batches(config: str, context: TaskData, rows: Frame) -> Batches:
    columns = _stance if context.task == "belief" else _trade
    for start in range(0, len(rows), _BATCH_ROWS):
        batch = Frame(rows.table.slice(start, _BATCH_ROWS))
        yield config, "train", context.names.identity(batch) | columns(context.names, batch)


def _stance(names: Names, rows: Frame) -> Arrays:
    return {
        "choice": names.outcome("choices", rows["market"], rows["outcome"]),
        "confidence": rows["confidence"],
        "stance_hold_amt": rows["held"] / MICRO,
        "total_hold_amt": rows["total"] / MICRO,
        "stance_first_block": rows["clock"],
        "stance_last_block": rows["last_clock"],
    }


def _trade(names: Names, rows: Frame) -> Arrays:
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


def _trade_details(context: TaskData, rows: Frame) -> Batches:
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


TableMaker = Callable[[TaskData, Shard], Batches]


@dataclass(frozen=True)
class Job:
    make: TableMaker
    context: TaskData
    shards: Sequence[Shard]
    with_jsonl: bool


class WrittenFile(TypedDict):
    config: str
    split: str
    rows: int
    paths: dict[str, str]
    """By ending."""


def jobs(context: TaskData, shards: Sequence[Shard], rows: Sequence[int], with_jsonl: bool) -> list[Job]:
    """One task's jobs, the longest first so that the cores finish together. `rows` counts by shard."""
    samples = context.experiment.sizes
    others = [total - drawn for total, drawn in zip(rows, samples, strict=True)] if any(samples) else samples
    makers: list[tuple[TableMaker, Sequence[int], int, bool]] = [
        (partial(prompts, wanted=SPLITS[:1]), samples, PROMPT_FILE_ROWS, with_jsonl),
        (source, rows, FILE_ROWS, False),
        (partial(prompts, wanted=SPLITS[1:]), samples, PROMPT_FILE_ROWS, with_jsonl),
        (support, others, FILE_ROWS, False),
        (splits, samples, FILE_ROWS, False),
    ]
    return [Job(make, context, run, jsonl) for make, sizes, most, jsonl in makers for run in _runs(shards, sizes, most)]


def _runs(shards: Sequence[Shard], sizes: Sequence[int], limit: int) -> Iterable[list[Shard]]:
    """As few runs of adjacent shards as the limit on a file's rows allows, of about equal size."""
    total, before = sum(sizes), 0
    count = -(-total // limit)
    runs = defaultdict(list)
    for shard, size in zip(shards, sizes, strict=True):
        if size:
            runs[(before + size // 2) * count // total].append(shard)
        before += size
    return runs.values()


def write(attempt: Attempt, job: Job, origin: Origin) -> list[WrittenFile]:
    """Write a job's tables, and return each file that was written."""
    writers: dict[tuple[str, str], ShardWriter] = {}
    with ExitStack() as stack:
        for shard in job.shards:
            for config, split, columns in job.make(job.context, shard):
                table = BENCHMARK.config(config).table
                schema = table.schema
                if (config, split) not in writers:
                    name = partial(_file_name, attempt.folder, config, split)
                    writer = ShardWriter(name, schema, table.distinct, footer=mark(origin))
                    writers[config, split] = stack.enter_context(writer)
                writers[config, split].write(pa.table([columns[name] for name in schema.names], schema=schema))
    written = []
    for (config, split), writer in writers.items():
        for path in writer.paths:
            paths = {".parquet": str(path)}
            if job.with_jsonl:
                paths[".jsonl.gz"] = _jsonl_copy(attempt, path)
            written.append(WrittenFile(config=config, split=split, rows=pq.read_metadata(path).num_rows, paths=paths))
    return written


def _file_name(folder: Path, config: str, split: str, number: int) -> Path:
    return folder / f"{config}-{split}-{number}.parquet"


def _jsonl_copy(attempt: Attempt, path: Path) -> str:
    copy = str(path.with_suffix(".jsonl.gz"))
    with attempt.connect() as db, pq.ParquetFile(path, pre_buffer=False) as file:
        db.execute("SET threads = 1")
        db.register("rows", pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(2048)))
        db.execute("COPY rows TO $1 (FORMAT json, COMPRESSION gzip)", [copy])
    return copy


def name_files(written: Iterable[WrittenFile]) -> tuple[dict[str, str], dict[str, dict[str, int]]]:
    """Each file's path in the tree with where it lies now, and the rows by config and split."""
    parts = defaultdict(list)
    for part in written:
        parts[part["config"], part["split"]].append(part)
    files: dict[str, str] = {}
    rows: dict[str, dict[str, int]] = defaultdict(dict)
    for config in BENCHMARK.configs:
        for split in config.stems:
            shards = parts[config.name, split]
            for number, part in enumerate(shards):
                stem = shard_name(config.path(split, ""), number, len(shards))
                files |= {stem + ending: path for ending, path in part["paths"].items()}
                rows[config.name][split] = rows[config.name].get(split, 0) + part["rows"]
    return files, dict(rows)
