"""The stages of a build, in order. Each hands the next its files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from behaviorkit.polymarket import sources
from behaviorkit.polymarket.building import experiment, labels, lookups, plan, profiles, tables, writing
from behaviorkit.polymarket.building.experiment import Experiment
from behaviorkit.polymarket.building.options import TASKS, Options
from behaviorkit.polymarket.building.outputs import Draw, LabelledShard, ShardPlan, TaskDraw
from behaviorkit.polymarket.building.runner import Attempt, Runner
from behaviorkit.polymarket.building.scratch import Names


@dataclass
class Built:
    """What the stages found and wrote."""

    inputs: sources.Inputs
    names: Names
    shards: list[LabelledShard]
    drawn: dict[str, TaskDraw] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    profiles: Counter[str] = field(default_factory=Counter)
    files: dict[str, str] = field(default_factory=dict)
    rows: dict[str, dict[str, int]] = field(default_factory=dict)


def read(attempt: Attempt, path: Path, number: int, reading: sources.ReadOptions) -> str:
    return sources.read_fills(path, attempt.folder, number, reading).to_json()


def read_inputs(
    runner: Runner, fills: Sequence[Path], markets: Sequence[Path], reading: sources.ReadOptions
) -> sources.Inputs:
    reports = runner.map("Reading fills", read, [(path, number, reading) for number, path in enumerate(fills)])
    folder = runner.work / "resolved"
    folder.mkdir(exist_ok=True)
    return sources.resolve([sources.FileReport.from_json(report) for report in reports], markets, folder, reading)


def run(
    runner: Runner, inputs: sources.Inputs, options: Options, listed: list[str] | None, writer: profiles.Writer | None
) -> Built:
    planned: ShardPlan = runner.one("Planning shards", plan.plan, inputs, plan.SHARD_FILLS)
    names = Names(planned["wallets_file"], planned["markets_file"])
    spans = [(inputs, names, options.min_stake, *span) for span in planned["shards"]]
    shards: list[LabelledShard] = runner.map("Labelling trades and stances", labels.label, spans)
    built = Built(inputs, names, shards)
    if not options.tables_only:
        draw: Draw = runner.one("Drawing wallets", experiment.draw, names, shards, options, listed)
        built.drawn, built.warnings = draw["tasks"], draw["warnings"]
    undrawn = TaskDraw(wallets=[], cuts=None, samples=[0] * len(shards))
    drawn = {task: built.drawn.get(task, undrawn) for task in TASKS}
    experiments = {task: Experiment(task, one["wallets"], one["cuts"]) for task, one in drawn.items()}

    files = {task: [shard["files"][task] for shard in shards] for task in TASKS}
    wanted = {"price": "trade"} | ({"trade": "trade", "belief": "belief"} if built.drawn else {})
    arguments = [(name, files[task], names, experiments[task]) for name, task in wanted.items()]
    found = dict(zip(wanted, runner.map("Sorting prices and support rows", lookups.index, arguments), strict=True))

    jobs = []
    for task in ("trade", "belief"):
        context = tables.Context(task, names, options.history == "settled", found, experiments[task])
        parts = [tables.Shard(file) for file in files[task]]
        if writer and built.drawn:
            parts = list(_with_profiles(writer, context, files[task], runner.work, built.profiles))
        rows = [shard["rows"][task] for shard in shards]
        jobs += writing.jobs(context, parts, rows, drawn[task]["samples"], task in options.jsonl)
    written = runner.map("Writing tables", writing.write, [(job, inputs.origin) for job in jobs])
    built.files, built.rows = writing.name_files(part for parts in written for part in parts)
    return built


def _with_profiles(
    writer: profiles.Writer, context: tables.Context, files: list[str], work: Path, counts: Counter[str]
) -> Iterator[tables.Shard]:
    for number, file in enumerate(files, 1):
        stage = f"Asking for {context.task.title()} profiles, shard {number} of {len(files)}"
        path, counted = writer.write(context, file, work / f"profiles-{context.task}-{number}", stage)
        counts.update(counted)
        yield tables.Shard(file, path)
