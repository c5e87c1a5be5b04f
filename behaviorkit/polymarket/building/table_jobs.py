"""The rows of every table, and the jobs that write them.

A `TableMaker` turns one shard's file into batches of rows. A job applies one to a run of shards, so that the files
come out large and are encoded only once.
"""

import math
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
from behaviorkit.base.wording import grouped
from behaviorkit.dataset.declarations import mark
from behaviorkit.files.writing import ShardWriter, shard_name
from behaviorkit.polymarket.building import scratch
from behaviorkit.polymarket.building.columns import Rows
from behaviorkit.polymarket.building.experiment import BuildOptions, Experiment
from behaviorkit.polymarket.building.interfaces import Prompter
from behaviorkit.polymarket.building.labels import CLOSE
from behaviorkit.polymarket.building.lookups import Lookup, LookupFiles
from behaviorkit.polymarket.building.profile_writer import read_profiles
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.building.scratch import Frame, Names
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.schema import BENCHMARK, MICRO, SPLITS

Batches = Iterator[tuple[str, str, Rows]]
"""A config's name without its task, a split, and rows that can give the columns which that config declares."""

FILE_ROWS = 2_000_000
PROMPT_FILE_ROWS = 400_000
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True)
class TaskData:
    """All that the earlier stages made and one task's tables need."""

    task: str
    names: Names
    lookups: dict[str, LookupFiles]
    experiment: Experiment
    options: BuildOptions

    def rows(self, stored: Frame) -> Rows:
        return Rows(stored.table, self.names, Lookup(self.lookups["price"]))

    def samples(self, shard: str) -> Rows:
        return self.rows(self.experiment.samples(shard))

    def prompter(self, shard: str) -> Prompter:
        return Prompter(self.task, self.samples(shard), self.options.history == "settled")


def source(context: TaskData, shard: str) -> Batches:
    rows = context.rows(scratch.read(shard))
    yield from _in_batches("source", rows)
    if context.task == "trade":
        rows.columns |= _behavior_features(rows)
        for table in ("price-matched", "semantic", "behavior-features"):
            yield table, "train", rows


def support(context: TaskData, shard: str) -> Batches:
    stored = scratch.read(shard)
    is_support = ~context.experiment.holds(stored) & ~stored["unbacked"]
    return _in_batches("support", context.rows(stored.where(is_support)))


def splits(context: TaskData, shard: str) -> Batches:
    samples = context.samples(shard)
    for split, targets in context.experiment.splits(samples).items():
        yield "splits", split, samples.take(targets)


def prompts(context: TaskData, shard: str, wanted: Collection[str]) -> Batches:
    prompter = context.prompter(shard)
    others = Lookup(context.lookups[context.task])
    written = read_profiles(shard) if context.options.profile_model else None
    by_split = context.experiment.splits(prompter.rows)
    for split in wanted:
        for targets in prompter.batches(by_split[split]):
            for interface, rows in prompter.interfaces(targets, others, written):
                yield interface, split, rows


def _in_batches(table: str, rows: Rows) -> Batches:
    for start in range(0, len(rows), _BATCH_ROWS):
        yield table, "train", rows.like(rows.table.slice(start, _BATCH_ROWS))


def _behavior_features(trades: Frame) -> dict[str, pa.Array | np.ndarray]:
    clock = trades["clock"]
    earlier = Earlier.by_block(trades["wallet"], clock)
    is_first = earlier.count == 0
    return {
        "prior_trades": earlier.count,
        "prior_markets": earlier.distinct(trades["market"]),
        "prior_buy_share": pa.array(earlier.mean(~trades["sell"]), mask=is_first),
        "prior_close_share": pa.array(earlier.mean(trades["direction"] == CLOSE), mask=is_first),
        "prior_mean_amount_usdc": pa.array(earlier.mean(trades["usdc"]) / MICRO, mask=is_first),
        "blocks_since_last_trade": pa.array(clock - clock[earlier.end - 1], mask=is_first),
    }


TableMaker = Callable[[TaskData, str], Batches]


@dataclass(frozen=True)
class Job:
    make: TableMaker
    context: TaskData
    shards: Sequence[str]


class WrittenFile(TypedDict):
    config: str
    split: str
    rows: int
    paths: dict[str, str]
    """By ending."""


def jobs(context: TaskData, shards: Sequence[str], rows: Sequence[int]) -> Iterator[Job]:
    """One task's jobs, the longest first so that the cores finish together. `rows` counts by shard."""
    samples = context.experiment.sizes
    others = [total - drawn for total, drawn in zip(rows, samples, strict=True)] if any(samples) else samples
    makers: list[tuple[TableMaker, Sequence[int], int]] = [
        (partial(prompts, wanted=SPLITS[:1]), samples, PROMPT_FILE_ROWS),
        (source, rows, FILE_ROWS),
        (partial(prompts, wanted=SPLITS[1:]), samples, PROMPT_FILE_ROWS),
        (support, others, FILE_ROWS),
        (splits, samples, FILE_ROWS),
    ]
    for make, sizes, limit in makers:
        for run in _runs(shards, sizes, limit):
            yield Job(make, context, run)


def _runs(shards: Sequence[str], sizes: Sequence[int], limit: int) -> Iterable[list[str]]:
    """As few runs of adjacent shards as the limit on a file's rows allows, of about equal size."""
    total = sum(sizes)
    count = math.ceil(total / limit)
    before = 0
    runs = defaultdict(list)
    for shard, size in zip(shards, sizes, strict=True):
        if size:
            runs[(before + size // 2) * count // total].append(shard)
        before += size
    return runs.values()


def write(attempt: Attempt, job: Job, origin: Origin) -> list[WrittenFile]:
    """Write a job's tables, and return each file that was written."""
    context = job.context
    writers: dict[tuple[str, str], ShardWriter] = {}
    with ExitStack() as stack:
        for shard in job.shards:
            for name, split, rows in job.make(context, shard):
                config = f"{context.task}-{name}"
                table = BENCHMARK.config(config).table
                if (config, split) not in writers:
                    file_name = partial(_file_name, attempt.folder, config, split)
                    writer = ShardWriter(file_name, table.schema, table.distinct, footer=mark(origin))
                    writers[config, split] = stack.enter_context(writer)
                rows.columns["split"] = pa.repeat(split, len(rows))
                writers[config, split].write(pa.table(rows.select(table.schema)))
    written = []
    for (config, split), writer in writers.items():
        for path in writer.paths:
            paths = {".parquet": str(path)}
            if context.task in context.options.jsonl and BENCHMARK.config(config).interface:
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
    parts = grouped(((part["config"], part["split"]), part) for part in written)
    files: dict[str, str] = {}
    rows: dict[str, dict[str, int]] = defaultdict(dict)
    for config in BENCHMARK.configs:
        for split in config.stems:
            shards = parts.get((config.name, split), [])
            for number, part in enumerate(shards):
                stem = shard_name(config.path(split, ""), number, len(shards))
                for ending, path in part["paths"].items():
                    files[stem + ending] = path
                rows[config.name][split] = rows[config.name].get(split, 0) + part["rows"]
    return files, dict(rows)
