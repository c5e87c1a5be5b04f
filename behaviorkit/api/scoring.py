"""Scoring files of answers by config names and paths. Each function returns what its command prints with `--json`."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from behaviorkit import catalog
from behaviorkit.api.opening import open_data, task_for
from behaviorkit.api.outputs import require_spare
from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError, unknown_name, warn
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.tree import Source
from behaviorkit.files import InputFile
from behaviorkit.run import runfile
from behaviorkit.run.method import BASELINE
from behaviorkit.run.results import CompareResult, ScoreResult
from behaviorkit.run.runfile import DataSource
from behaviorkit.run.split import Data, sample, take
from behaviorkit.run.task import Task
from behaviorkit.score import comparing, predictions, summary
from behaviorkit.score.matching import AnswerKey, Graded, Grading, about_gaps, grade, grade_baselines

if TYPE_CHECKING:
    from behaviorkit.polymarket.audit import AuditResult


def score(
    config: str,
    file: Source | Any,
    *,
    data: Source | None = None,
    split: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    model: str | None = None,
    prompt: str | None = None,
    answer_column: str | None = None,
    rows: Source | None = None,
    hub_result: Source | None = None,
    encoding: str | None = None,
) -> ScoreResult:
    """Score a run file, a batch's output, or any table of ids and answers; `model` and `prompt` say what made those.

    `file` is a path, a DataFrame, an Arrow table, a `datasets.Dataset` or a list of dicts. `limit` and `seed` score it
    on the sample that `run` draws. `rows` is a file to write each row's result to, and `hub_result` one to write for
    the Hub's leaderboard.
    """
    task_for(config)
    _require_suffix(rows, "--rows", summary.ROW_SUFFIXES)
    _require_suffix(hub_result, "--hub-result", (".yaml", ".yml"))
    grader = Grader(data, Grading(threshold, limit, seed, answer_column))
    stated = {"config": config, "split": split, "model": model, "prompt": prompt}
    stated = {key: value for key, value in stated.items() if value is not None}
    with _as_file(file, encoding) as path:
        header = runfile.read_header(path)
        for key, value in stated.items():
            if header and header.get(key) != value:
                raise InputError(
                    f"{path} was made for {key} {header.get(key)}, not {value}. Give that {key}, or another file."
                )
        task, opened = grader.open_run(path, header) if header else grader.open(config, split, None)
        require_spare(rows, "--rows", [path.path, opened.dataset])
        require_spare(hub_result, "--hub-result", [path.path, opened.dataset])
        with ThreadPoolExecutor(1) as pool:  # slicing is Arrow's and NumPy's work, so it can go on beside the parsing
            slicing = pool.submit(summary.slicing, task, opened)
            graded = grader.grade(path, task, opened, header or stated)
    _require_threshold_applies(threshold, [graded])
    for note in about_gaps(graded):
        warn(note)
    sliced = slicing.result()
    if hub_result is not None:
        output.write_text(Path(hub_result), summary.hub_result(graded))
    if rows is not None:
        summary.write_rows(summary.scored_rows(graded, sliced.groups), Path(rows))
    return summary.score(graded, sliced)


@contextmanager
def _as_file(file: Source | Any, encoding: str | None) -> Iterator[InputFile]:
    if isinstance(file, str | os.PathLike):
        yield InputFile(Path(file), encoding)
    else:
        with output.scratch_folder() as folder:
            yield predictions.save_table(file, folder / "predictions.jsonl")


def compare(
    first: Source,
    second: Source,
    *,
    config: str | None = None,
    data: Source | None = None,
    split: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    answer_column: str | None = None,
    encoding: str | None = None,
    rows: Source | None = None,
) -> CompareResult:
    """The paired difference, first minus second, on the same rows. A side is a file or `baseline:NAME`.

    A row that a file lacks counts as wrong, unless a run file, or `limit` and `seed`, declare a sample. `rows` is a
    file to write the rows to on which the two give different labels.
    """
    _require_suffix(rows, "--rows", summary.ROW_SUFFIXES)
    grader = Grader(data, Grading(threshold, limit, seed, answer_column))
    files = [side for side in (first, second) if not str(side).startswith(BASELINE)]
    runs = grader.all([InputFile(path, encoding) for path in _paths(files)], config, split)
    if not runs and config is None:
        raise InputError("Two baselines do not say which rows to compare them on. Pass --config, and --data.")
    like: Graded | AnswerKey
    if runs:
        like = runs[0]
    else:
        key = grader.key(*grader.open(str(config), split, None))
        like = key._replace(truth=take(key.truth, sample(key.truth["id"], limit, seed or 0)))
    require_spare(rows, "--rows", [*files, like.data.dataset, *(run.data.dataset for run in runs)])
    sides = [runs[files.index(side)] if side in files else grader.baseline(str(side), like) for side in (first, second)]
    ours, theirs, notes = comparing.pair(*sides)
    if rows is not None:
        summary.write_rows(summary.differing_rows(ours, theirs), Path(rows))
    return comparing.compare(ours, theirs, notes)


def report(
    files: Sequence[Source],
    out: Source,
    *,
    config: str | None = None,
    data: Source | None = None,
    split: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    answer_column: str | None = None,
    encoding: str | None = None,
    layout: str = "leaderboard",
    against: str | None = None,
    progress: Progress = silent,
) -> Path:
    """Write a report on these files and return its path. Its suffix chooses HTML, Markdown, CSV or LaTeX.

    The layout "paper" is the main table, or its figure as PDF. It marks gains over the method named by `against`, or
    else over each column's best baseline.
    """
    from behaviorkit.score import reports

    if layout not in reports.LAYOUTS:
        raise unknown_name("layout", layout, reports.LAYOUTS)
    if layout != "paper" and (against is not None or Path(out).suffix.lower() == ".pdf"):
        raise InputError("--against and a .pdf figure belong to the main table. Pass --layout paper.")
    _require_suffix(out, "--out", reports.SUFFIXES)
    if isinstance(files, str | Path) or not files:
        raise InputError("A report needs a list of one or more files.")
    paths, out = list(dict.fromkeys(_paths(files))), Path(out)
    grader = Grader(data, Grading(threshold, limit, seed, answer_column))
    runs = grader.all([InputFile(path, encoding) for path in paths], config, split, progress)
    require_spare(out, "--out", [*paths, *{run.data.dataset for run in runs}])
    reports.Report(runs, progress, layout, against).write(out)
    return out


def audit(data: Source, *, progress: Progress = silent) -> "AuditResult":
    """What a score on this BehaviorBench tree means: how much could be hindsight, and what its test rows are like."""
    from behaviorkit.polymarket.audit import audit

    return audit(catalog.open_dataset(data, benchmark=catalog.for_config("belief-direct")), progress)


def _paths(files: Sequence[Source]) -> list[Path]:
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise InputError("Only `score` takes a table that is in memory. Save it as a file, and give its path.")
    return list(map(Path, files))


def _require_suffix(path: Source | None, option: str, suffixes: Sequence[str]) -> None:
    """Refuse an output with another suffix. That also keeps a slip in the arguments from writing over a run file."""
    if path is not None and Path(path).suffix.lower() not in suffixes:
        raise OutputError(f"{path}: give {option} a name that ends in one of {', '.join(suffixes)}.")


def _require_threshold_applies(threshold: float | None, runs: Sequence[Graded]) -> None:
    if threshold is not None and runs and not any(run.task.form.threshold for run in runs):
        raise InputError(f"{runs[0].data.config} has no probability to put a threshold on. Leave --threshold out.")


class Grader:
    """Grades files against the data that the user gave, or else against the data that run files name."""

    def __init__(self, data: Source | Dataset | None, grading: Grading) -> None:
        self._data, self._grading = data, grading
        self._opened: dict[tuple[str, ...], Dataset] = {}
        self._keys: dict[tuple[Dataset, str, str], AnswerKey] = {}

    def open(self, config: str, split: str | None, source: DataSource | None) -> tuple[Task, Data]:
        if isinstance(self._data, Dataset):
            return open_data(config, self._data, split)
        benchmark = catalog.for_config(config)
        name, revision = (source["name"], source["revision"]) if source else (self._data or benchmark.repo_id, None)
        if (key := (str(name), str(revision), benchmark.name)) not in self._opened:
            self._opened[key] = catalog.open_dataset(name, revision, benchmark=benchmark)
        return open_data(config, self._opened[key], split)

    def _source(self, file: InputFile, header: Mapping[str, Any]) -> DataSource | None:
        return runfile.locate(header["source"], file.path) if self._data is None else None

    def open_run(self, file: InputFile, header: Mapping[str, Any]) -> tuple[Task, Data]:
        return self.open(header["config"], header["split"], self._source(file, header))

    def key(self, task: Task, data: Data) -> AnswerKey:
        place = data.dataset, data.config, data.split
        if place not in self._keys:
            self._keys[place] = AnswerKey.read(task, data)
        return self._keys[place]

    def grade(self, file: InputFile, task: Task, data: Data, run_info: Mapping[str, Any]) -> Graded:
        return grade(self.key(task, data), file, run_info, self._grading)

    def baseline(self, model: str, like: Graded | AnswerKey) -> Graded:
        """A baseline's answers to these rows: on the same interface if it shows what they need, or else on another."""
        data, name, ids = like.data, model.removeprefix(BASELINE), set(like.truth["id"])
        if name not in like.task.baselines:
            raise unknown_name("baseline", name, like.task.baselines, data.config)
        for config in dict.fromkeys([data.config, *_configs_of_task(data).values()]):
            with suppress(InputError):
                key = self.key(*open_data(config, data.dataset, data.split))
                truth = take(key.truth, np.array([id in ids for id in key.truth["id"]]))
                for graded in grade_baselines(key._replace(truth=truth), [name], silent):
                    return graded
        raise InputError(f"{model} cannot run on {data.where}. `behaviorbench run --model {model}` says why.")

    def all(
        self, files: Sequence[InputFile], config: str | None, split: str | None, progress: Progress = silent
    ) -> list[Graded]:
        """Grade every file.

        A run file keeps its own config and split. A plain one is graded on the rows among which its ids are.
        """
        headers = list(map(runfile.read_header, files))
        runs = [(header, self._source(file, header)) for file, header in zip(files, headers, strict=True) if header]
        graded: list[Graded] = []
        for file, header in zip(files, headers, strict=True):
            progress("grading", len(graded), len(files))
            if header:
                graded.append(self.grade(file, *self.open_run(file, header), header))
                continue
            holding = (one for one in self._candidates(config, split, runs) if _holds_first_id(file, *one))
            # If none holds its ids, grading it on the likeliest says what is wrong with them.
            found = next(holding, None) or next(self._candidates(config, split, runs), None)
            if found is None:
                raise InputError(
                    f"{file} does not say what it answers, as a run file would. Pass --config, and --data."
                )
            task, data = found
            run_info = {}
            if own_config := _config_of(file, task, data):
                with suppress(InputError):
                    task, data = open_data(own_config, data.dataset, data.split)
                    run_info = {"config": own_config}
            graded.append(self.grade(file, task, data, run_info))
        _require_threshold_applies(self._grading.threshold, graded)
        return graded

    def _candidates(
        self, config: str | None, split: str | None, runs: Sequence[tuple[Mapping[str, Any], DataSource | None]]
    ) -> Iterator[tuple[Task, Data]]:
        """What a plain file may answer, the likeliest first: the config given, the runs' own, then any other task."""
        if config:
            owner = catalog.for_config(config)
            header, source = next((run for run in runs if catalog.owner(run[0]["config"]) == owner), ({}, None))
            yield self.open(config, split or header.get("split"), source)
        for header, source in runs:
            with suppress(InputError):
                yield self.open(header["config"], split or header["split"], source)
        others = [one for benchmark in catalog.benchmarks() for one in benchmark.configs if one.interface]
        for source in [source for _, source in runs] or [None] * bool(self._data):
            for other in others:
                with suppress(InputError):
                    yield self.open(other.name, split, source)


def _holds_first_id(file: InputFile, task: Task, data: Data) -> bool:
    with suppress(InputError):
        id, _ = predictions.first_row(file, task.id_column)
        return data.holds(id)
    return False


def _configs_of_task(data: Data) -> dict[str, str]:
    """The config of each interface of this data's task."""
    task = data.benchmark.config(data.config).task
    return {spec.interface: spec.name for spec in data.benchmark.configs if spec.task == task and spec.interface}


def _config_of(file: InputFile, task: Task, data: Data) -> str | None:
    """The config of the one interface that a plain file names: in a column, or else in its own name."""
    configs = _configs_of_task(data)
    if len(configs) == 1:
        return data.config
    _, stated = predictions.first_row(file, task.id_column)
    for text in (stated, file.path.name):
        words = re.findall("[a-z]+", re.sub(r"no[\W_]history", "nohistory", text.lower()))
        if named := {configs[word] for word in words if word in configs}:
            return named.pop() if len(named) == 1 else None
    return None
