"""From raw fills to a described dataset tree: `build`, its stages in order, and the record of what they did.

docs/rules.md, docs/splits_and_support.md and docs/interfaces.md state the rules that the stages follow.
"""

import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from behaviorkit import __version__, chat
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.declarations import BUILD_RECORD, FORMAT_VERSION
from behaviorkit.dataset.tree import Source
from behaviorkit.metadata.installing import earlier_data, install, link
from behaviorkit.polymarket.build_record import BuildRecord
from behaviorkit.polymarket.building import experiment, labels, lookups, scratch, table_jobs
from behaviorkit.polymarket.building.experiment import TASKS, BuildOptions, Experiment
from behaviorkit.polymarket.building.labels import NOUNS, LabelledShard
from behaviorkit.polymarket.building.profile_writer import ProfileWriter
from behaviorkit.polymarket.building.runner import DEFAULT_MEMORY, Attempt, Resources, Runner, start
from behaviorkit.polymarket.building.scratch import Names
from behaviorkit.polymarket.schema import BENCHMARK, SPLITS
from behaviorkit.polymarket.sources import Inputs, resolve
from behaviorkit.polymarket.sources.options import BAD_ROWS, ReadOptions, list_files, read_wallet_list
from behaviorkit.polymarket.sources.read import FileReport, read_fills

__all__ = ["ReadOptions", "build"]


def build(
    fills: Source | Iterable[Source],
    out: Source,
    *,
    markets: Source | Iterable[Source] = (),
    wallets: int | None = None,
    wallet_list: Source | None = None,
    seed: int = 0,
    min_beliefs: int = 5,
    min_trades: int = 20,
    min_stake: float = 1,
    history: str = "rolling",
    split_by: str = "wallet",
    tables_only: bool = False,
    jsonl: bool | Iterable[str] = False,
    reading: ReadOptions | None = None,
    profile_model: chat.Endpoint | None = None,
    profile_cache: Source | None = None,
    threads: int | None = None,
    memory: str = DEFAULT_MEMORY,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> BuildRecord:
    """Build a tree in `out`, and return its metadata/build.json. The arguments are those of `behaviorbench build`.

    `jsonl` is True for JSON Lines copies of both tasks' benchmark files, or the names of tasks.
    """
    if wallets is not None and wallet_list is not None:
        raise InputError("--wallets and --wallet-list both choose the experiment's wallets. Give one of them.")
    if isinstance(jsonl, str):
        jsonl = [jsonl]
    jsonl_tasks = sorted(set(TASKS if jsonl is True else jsonl or ()))
    writer = ProfileWriter(profile_model, profile_cache, progress) if profile_model and not tables_only else None
    model = writer.endpoint.model if writer else None
    options = BuildOptions(
        wallets, seed, min_beliefs, min_trades, history, split_by, tables_only, jsonl_tasks, model, float(min_stake)
    )
    resources = Resources.of(threads, memory)
    reading = reading or ReadOptions()
    out = Path(out)
    fill_files = list_files(_paths(fills), out)
    if wallet_list is not None:  # it may lie beside the fills
        fill_files = [path for path in fill_files if path.resolve() != Path(wallet_list).resolve()] or fill_files
    market_files = list_files(_paths(markets), out) if markets else []
    if scheduler:  # a worker has a working directory of its own
        fill_files = [path.absolute() for path in fill_files]
    listed = None if wallet_list is None else read_wallet_list(Path(wallet_list), reading)
    identity = _identity([*fill_files, *market_files], options, reading, reading.key, listed, writer and writer.log)

    with output.replacing(out, BUILD_RECORD, resumable=True) as replacement:
        earlier_data(replacement.out, BENCHMARK)  # refuses a foreign tree before the long work
        work = replacement.work.absolute() / "stages"
        try:
            with start(work, identity, resources, scheduler, progress) as stages:
                arguments = [(path, number, reading) for number, path in enumerate(fill_files)]
                reports = [FileReport(**report) for report in stages.map("Reading fills", _read, arguments)]
                inputs = resolve(reports, market_files, work / "resolved", reading)
                built = _run_stages(stages, inputs, options, listed, writer)
            made = _record(built, options, listed is not None, reading.key is not None)
            if inputs.bad_rows:
                inputs.save_bad_rows(replacement.new / BAD_ROWS)
                made["bad_rows_file"] = BAD_ROWS
            progress("Describing", 0, None)
            for path, written in built.files.items():
                link(Path(written), replacement.new / path)  # not moved, so that a kill can still resume
            output.write_json(replacement.new / BUILD_RECORD, made)
            described = install(replacement, BENCHMARK, bare=tables_only)
        except InputError:
            shutil.rmtree(work, ignore_errors=True)  # the input has to change, so there is nothing to resume
            raise
    return made | {"warnings": [*made["warnings"], *described, *resources.warnings]}


def _paths(given: Source | Iterable[Source]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def _identity(files: list[Path], *settings: object) -> str:
    """Equal for two runs only if one may take up the other's work."""
    states = []
    for path in files:
        status = path.stat()
        states.append((path.resolve(), status.st_size, status.st_mtime_ns))
    return hashlib.sha256(repr((__version__, states, settings)).encode()).hexdigest()


@dataclass
class Built:
    """What the stages found and wrote."""

    inputs: Inputs
    names: Names
    shards: list[LabelledShard]
    drawn: dict[str, Experiment]
    """By task. It is empty with --tables-only."""
    warnings: list[str]
    profiles: Counter[str]
    files: dict[str, str]
    rows: dict[str, dict[str, int]]


def _read(attempt: Attempt, path: Path, number: int, reading: ReadOptions) -> dict[str, object]:
    return asdict(read_fills(path, attempt.folder, number, reading))


def _run_stages(
    runner: Runner, inputs: Inputs, options: BuildOptions, listed: list[str] | None, writer: ProfileWriter | None
) -> Built:
    """The stages that follow the reading, in order. Each hands the next its files."""
    folder, bounds = runner.one("Planning shards", scratch.plan, inputs, scratch.SHARD_FILLS)
    names = Names(Path(folder))
    spans = [(inputs, names, options.min_stake, *span) for span in pairwise(bounds)]
    shards: list[LabelledShard] = runner.map("Labelling trades and stances", labels.label, spans)
    drawn = {}
    warnings: list[str] = []
    if not options.tables_only:
        draws, warnings = runner.one("Drawing wallets", experiment.draw, names, shards, options, listed)
        drawn = {fields["task"]: Experiment(**fields) for fields in draws}
    experiments = drawn or {task: Experiment(task, wallets=[], sizes=[0] * len(shards)) for task in TASKS}

    files = {task: [shard["files"][task] for shard in shards] for task in TASKS}
    wanted = {"price": "trade", "trade": "trade", "belief": "belief"} if drawn else {"price": "trade"}
    arguments = [(name, files[task], names, experiments[task].wallets) for name, task in wanted.items()]
    indexes = dict(zip(wanted, runner.map("Sorting prices and support rows", lookups.index, arguments), strict=True))

    jobs: list[table_jobs.Job] = []
    profiles: Counter[str] = Counter()
    for task in ("trade", "belief"):
        context = table_jobs.TaskData(task, names, indexes, experiments[task], options)
        if writer:
            for number, file in enumerate(files[task], 1):
                stage = f"Asking for {task.title()} profiles, shard {number} of {len(shards)}"
                profiles += writer.write(context.prompter(file), file, stage)
        sizes = [shard["counts"][NOUNS[task]] for shard in shards]
        jobs += table_jobs.jobs(context, files[task], sizes)
    written = runner.map("Writing tables", table_jobs.write, [(job, inputs.origin) for job in jobs])
    tree_files, rows = table_jobs.name_files(chain(*written))
    return Built(inputs, names, shards, drawn, warnings, profiles, tree_files, rows)


def _record(built: Built, options: BuildOptions, listed: bool, pseudonymized: bool) -> BuildRecord:
    """Make the build record. It holds no time and no path of the machine, so the same input gives the same record."""
    inputs = built.inputs
    counts: Any = Counter(rows_read=inputs.rows_read)
    dropped = Counter(inputs.dropped)
    left_out: Counter[str] = Counter()
    blocks = []
    for shard in built.shards:
        counts.update(shard["counts"])  # which, unlike +=, keeps a count of 0
        dropped += Counter(shard["dropped"])
        left_out += Counter(shard["left_out"])
        blocks += shard["blocks"]
    counts = {
        **counts,
        "markets": len(built.names.markets),
        "events": pc.count_distinct(built.names.markets.arrow("event")).as_py(),
        "first_block": min(blocks, default=None),
        "last_block": max(blocks, default=None),
    }
    recorded = asdict(options) | {"wallet_list": listed, "pseudonymize": pseudonymized}
    record: BuildRecord = {
        "format_version": FORMAT_VERSION,
        "generator": f"behaviorbench {__version__}",
        "origin": inputs.origin,
        "clock": inputs.clock,
        "options": recorded,
        "inputs": sorted(inputs.files, key=lambda file: (file["role"], file["name"], file["sha256"])),
        "counts": counts,
        "dropped": dict(sorted(dropped.items())),
        "left_out": dict(sorted(left_out.items())),
        "experiment_wallets": {task: len(draw.wallets) for task, draw in built.drawn.items()},
        "cuts": {task: draw.cuts for task, draw in built.drawn.items() if draw.cuts},
        "rows": built.rows,
        "warnings": [*inputs.warnings, *built.warnings, *_warnings(built)],
        "files": sorted(built.files),
    }
    if options.profile_model:
        record["profiles"] = dict(sorted(built.profiles.items()))
    return record


def _warnings(built: Built) -> Iterator[str]:
    if fell_back := built.profiles["computed"]:
        yield f"{fell_back:,} samples have the computed profile, since the model's was empty, refused or cut off."
    for task in built.drawn:
        for split in SPLITS:
            if split not in built.rows[f"{task}-splits"]:
                yield f"{task.title()} has no {split} rows, so that split has no files. Add more data."
        if f"{task}-support" not in built.rows:
            yield f"Every wallet is in the {task.title()} experiment, so there is no support set to retrieve from."
