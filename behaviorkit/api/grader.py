"""Find the data that a file of answers is for, and grade the file against it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from behaviorkit import catalog
from behaviorkit.api.opening import open_data
from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.tree import Source
from behaviorkit.files import InputFile
from behaviorkit.run import runfile
from behaviorkit.run.method import BASELINE
from behaviorkit.run.split import Data
from behaviorkit.run.task import Task
from behaviorkit.score.matching import AnswerKey, Graded, Grading, answer_key, grade, grade_baselines
from behaviorkit.score.predictions import first_row

Opened = tuple[Task, Data]


class Grader:
    """Grades files against the data that the user gave, or else against the data that run files name."""

    def __init__(self, data: Source | None, grading: Grading) -> None:
        self._data = data
        self._grading = grading
        self._datasets: dict[tuple[object, ...], Dataset] = {}

    def open(self, config: str, split: str | None, name: str | None = None, revision: str | None = None) -> Opened:
        """A split of the user's data, or else of the dataset of this name, or else of the benchmark's own repo."""
        benchmark = catalog.for_config(config)
        source = self._data or name or benchmark.repo_id
        place = source, revision, benchmark.name
        if place not in self._datasets:
            self._datasets[place] = catalog.open_dataset(source, revision, benchmark=benchmark)
        return open_data(config, self._datasets[place], split)

    def open_run(self, file: InputFile, header: Mapping[str, Any]) -> Opened:
        source = header["source"]
        name = None if self._data else runfile.locate(source, file.path)
        return self.open(header["config"], header["split"], name, name and source.get("revision"))

    def all(
        self, files: Sequence[InputFile], config: str | None, split: str | None, progress: Progress = silent
    ) -> list[Graded]:
        """Grade every file.

        A run file keeps its own config and split. A plain one is graded on the rows among which its ids are.
        """
        runs = {}
        for file in files:
            if header := runfile.read_header(file):
                runs[file] = *self.open_run(file, header), header
        of_runs = [data for _, data, _ in runs.values()]
        graded: list[Graded] = []
        for file in files:
            progress("grading", len(graded), len(files))
            task, data, run_info = runs.get(file) or _place(file, self._candidates(config, split, of_runs))
            graded.append(grade(file, task, data, run_info, self._grading))
        require_threshold_applies(self._grading.threshold, graded)
        return graded

    def _candidates(self, config: str | None, split: str | None, of_runs: Sequence[Data]) -> Iterator[Opened]:
        """What a plain file may answer, the likeliest first: the config given, the runs' own, then any other task."""
        if config:
            like = next((data for data in of_runs if data.benchmark.spec(config)), None)
            yield open_data(config, like.dataset, split or like.split) if like else self.open(config, split)
        for data in of_runs:
            with suppress(InputError):
                yield open_data(data.config, data.dataset, split or data.split)
        sources = [(data.dataset.name, data.revision) for data in of_runs]
        if self._data:
            sources = [("", None)]
        for source, benchmark in product(sources, catalog.benchmarks()):
            for spec in benchmark.configs:
                with suppress(InputError):
                    yield self.open(spec.name, split, *source)


def _place(file: InputFile, candidates: Iterator[Opened]) -> tuple[Task, Data, dict[str, Any]]:
    """The first candidate that holds a plain file's first id, on the interface that the file names if it names one."""
    likeliest = None
    for task, data in candidates:
        likeliest = likeliest or (task, data)
        with suppress(InputError):
            id, stated = first_row(file, task.id_column)
            if data.holds(id):
                if config := _named_config(data, stated, file.path.name):
                    with suppress(InputError):
                        return *open_data(config, data.dataset, data.split), {"config": config}
                return task, data, {}
    if not likeliest:
        raise InputError(f"{file} does not say what it answers, as a run file would. Pass --config, and --data.")
    return *likeliest, {}  # grading says what is wrong with its ids


def _named_config(data: Data, *texts: str) -> str | None:
    """The config of the one interface in the first of these texts that names any."""
    configs = _configs_of_task(data)
    if len(configs) == 1:
        return data.config
    for text in texts:
        words = re.findall("[a-z]+", re.sub(r"no[\W_]history", "nohistory", text.lower()))
        if named := {configs[word] for word in words if word in configs}:
            return named.pop() if len(named) == 1 else None
    return None


def _configs_of_task(data: Data) -> dict[str, str]:
    """The config of each interface of this data's task."""
    task = data.found.spec.task
    return {spec.interface: spec.name for spec in data.benchmark.configs if spec.task == task and spec.interface}


def grade_baseline(model: str, like: AnswerKey) -> Graded:
    """A baseline's answers to these rows: on the same interface if it shows what they need, or else on another."""
    data = like.data
    name = model.removeprefix(BASELINE)
    if name not in like.task.baselines:
        raise unknown_name("baseline", name, like.task.baselines, data.config)
    for config in dict.fromkeys([data.config, *_configs_of_task(data).values()]):
        with suppress(InputError):
            key = answer_key(*open_data(config, data.dataset, data.split))
            for graded in grade_baselines(key.only(like.ids), [name], silent):
                return graded
    raise InputError(f"{model} cannot run on {data.where}. `behaviorbench run --model {model}` says why.")


def require_threshold_applies(threshold: float | None, runs: Sequence[Graded]) -> None:
    if threshold is not None and runs and not any(run.task.form.threshold for run in runs):
        raise InputError(f"{runs[0].data.config} has no probability to put a threshold on. Leave --threshold out.")
