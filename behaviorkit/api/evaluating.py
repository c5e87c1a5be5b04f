"""Evaluation by config names and paths. Each function returns what its command prints with `--json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from behaviorkit import catalog
from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.chat import Endpoint
from behaviorkit.evaluate import grading, leaderboard, predictions, running, scoring
from behaviorkit.evaluate.data import Data
from behaviorkit.evaluate.task import Task
from behaviorkit.files import File
from behaviorkit.repo.inventory import Inventory
from behaviorkit.repo.tree import Source, open_tree


def task_for(config: str) -> Task:
    benchmark = catalog.for_config(config)
    declared = benchmark.config(config)
    if declared.interface is None:
        others = ", ".join(one.name for one in benchmark.configs if one.interface)
        raise InputError(f"{config} is a table, with no prompts to answer. Choose from: {others}.")
    return catalog.module(benchmark, "tasks").TASKS[declared.task]


def open_data(config: str, data: Source | None, split: str | None, revision: str | None = None) -> tuple[Task, Data]:
    task, benchmark = task_for(config), catalog.for_config(config)
    tree = open_tree(benchmark.repo_id if data is None else data, revision)
    return task, Data(
        tree, benchmark, Inventory(tree, benchmark).find(config), split or task.default_split, task.id_column
    )


def run(
    config: str,
    model: str,
    out: Source,
    *,
    data: Source | None = None,
    split: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    max_chars: int | None = None,
    dry_run: bool = False,
    progress: Progress = silent,
    **settings: Any,
) -> dict[str, Any]:
    """Put a split to `model`, or to "baseline:NAME", and write the replies to `out`. Call it again to resume.

    `settings` are base_url, max_tokens, temperature, concurrency, timeout, retries and api_key_env.
    """
    endpoint = Endpoint(model, **settings)
    return running.run(
        *open_data(config, data, split),
        endpoint,
        Path(out),
        limit=limit,
        seed=seed,
        max_chars=max_chars,
        dry_run=dry_run,
        progress=progress,
    )


def score(
    config: str,
    file: Source,
    *,
    data: Source | None = None,
    split: str | None = None,
    threshold: float | None = None,
    model: str | None = None,
    prompt: str | None = None,
    hub_result: Source | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Score a run file, or any file of ids and answers; for the latter, `model` and `prompt` say what made it.

    `hub_result` is a file to write for the Hub's leaderboard.
    """
    graded = _grade(File(Path(file), encoding), data, threshold, config=config, split=split, model=model, prompt=prompt)
    if hub_result is not None:
        _require_suffix(Path(hub_result), "--hub-result", ".yaml", ".yml")
        output.write_text(Path(hub_result), leaderboard.results_yaml(graded))
    return scoring.score(graded)


def compare(
    first: Source,
    second: Source,
    *,
    config: str | None = None,
    data: Source | None = None,
    split: str | None = None,
    threshold: float | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """The paired difference, first minus second, on the rows that both cover."""
    return scoring.compare(*_grade_all([first, second], config, data, split, threshold, encoding))


def report(
    files: Sequence[Source],
    out: Source,
    *,
    config: str | None = None,
    data: Source | None = None,
    split: str | None = None,
    threshold: float | None = None,
    encoding: str | None = None,
    progress: Progress = silent,
) -> Path:
    """Write one self-contained HTML page on these files, and return its path."""
    from behaviorkit.evaluate.report import render

    _require_suffix(Path(out), "--out", ".html", ".htm")
    if isinstance(files, str | Path) or not files:
        raise InputError("A report needs a list of one or more files.")
    runs = _grade_all(list(dict.fromkeys(files)), config, data, split, threshold, encoding)
    output.write_text(Path(out), render(runs, progress))
    return Path(out)


def audit(data: Source, *, progress: Progress = silent) -> dict[str, Any]:
    """How much of a score on this BehaviorBench tree could be hindsight."""
    from behaviorkit.polymarket.audit import audit

    return audit(open_tree(data), progress)


def _require_suffix(path: Path, option: str, *suffixes: str) -> None:
    """So that a slip in the order of arguments cannot write over replies that were paid for."""
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{path}: give {option} a name that ends in {suffixes[0]}.")


def _grade_all(
    files: Sequence[Source],
    config: str | None,
    data: Source | None,
    split: str | None,
    threshold: float | None,
    encoding: str | None,
) -> list[grading.Graded]:
    """A run file keeps its own config and split. A plain one takes those given, or else the first run file's."""
    paths = [File(Path(file), encoding) for file in files]
    headers = [predictions.run_header(path) for path in paths]
    like = next(filter(None, headers), {})
    graded = []
    for path, header in zip(paths, headers, strict=True):
        said = {} if header else {"config": config or like.get("config"), "split": split or like.get("split")}
        graded.append(_grade(path, data, threshold, None if config else like.get("source"), **said))
    return graded


def _grade(
    path: File, data: Source | None, threshold: float | None, source: dict[str, Any] | None = None, **said: str | None
) -> grading.Graded:
    """`said` is what the caller says of the file. A run file's own record must agree with it."""
    header = predictions.run_header(path)
    given = {key: value for key, value in said.items() if value is not None}
    if "config" in given:
        task_for(given["config"])
    for key, value in given.items():
        if header and header.get(key) != value:
            raise InputError(
                f"{path} was made for {key} {header.get(key)}, not {value}. Give that {key}, or another file."
            )
    about: dict[str, Any] = header or given
    if "config" not in about:
        raise InputError(f"{path} does not say what it answers, as a run file would. Pass --config, and --data.")
    source, revision = about.get("source", source), None
    if data is None and source:
        data, revision = str(source.get("name")), source.get("revision")
        if revision is None and not Path(data).is_dir():
            raise InputError(f"{path}: the run's data was in {data}, which is gone. Pass --data with its new place.")
    task, rows = open_data(about["config"], data, about.get("split"), revision)
    return grading.grade(task, rows, path, about, threshold)
