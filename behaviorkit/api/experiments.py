"""A whole experiment: `run` for each method, config, control and repeat, and then one report on them all."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from behaviorkit import catalog
from behaviorkit.api.opening import task_for
from behaviorkit.api.outputs import require_spare
from behaviorkit.api.predicting import questions_for
from behaviorkit.api.scoring import Grader
from behaviorkit.base import output
from behaviorkit.base.errors import BehaviorBenchError, InputError, MissingExtraError, NotShownError, unknown_name, warn
from behaviorkit.base.work import Progress, silent
from behaviorkit.chat import EndpointError, log
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.tree import Source
from behaviorkit.files import InputFile
from behaviorkit.run.controls import Control
from behaviorkit.run.examples import Predictor
from behaviorkit.run.loop import Run
from behaviorkit.run.method import BASELINE, Method, model_name, without_unused
from behaviorkit.run.questions import IDLE_SEED, Questions
from behaviorkit.run.results import EvaluateResult, Gap
from behaviorkit.score.matching import Graded, Grading

REPORTS = ("table.md", "table.tex", "table.csv", "figure.pdf", "report.html")


@dataclass(frozen=True)
class _Cell:
    """One run of the experiment."""

    method: Method
    config: str
    control: str | None = None
    repeat: int | None = None

    @cached_property
    def name(self) -> str:
        return self.method.name or model_name(self.method)

    def file(self, is_marked: bool = False) -> str:
        """The name of its run file. A mark tells apart two methods whose names come out the same."""
        mark = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:6] if is_marked else None
        parts = [self.name, mark, self.config, self.control, None if self.repeat is None else f"repeat-{self.repeat}"]
        safe = [re.sub(r"[^\w.+-]+", "-", part).strip(".-")[:80] or "method" for part in parts if part]
        return ".".join([*safe, "jsonl"])


def evaluate(
    methods: Sequence[Method | str | Predictor],
    out: Source,
    data: Source | None = None,
    configs: Sequence[str] | None = None,
    controls: Sequence[str] = (),
    repeats: int = 1,
    limit: int | None = None,
    seed: int = 0,
    against: str | None = None,
    *,
    split: str | None = None,
    fresh: bool = False,
    resume: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
) -> EvaluateResult:
    """Run every method on every config, add the baselines, and write the runs and the main table to the folder `out`.

    `configs` are by default BehaviorBench's eight. Each of `controls` is run on `direct`. With `repeats` above 1, each
    run is made that many times, with `repeat` from 0. `against` names the method that gains are measured against; by
    default it is each column's best baseline. `fresh` and `resume` are as in `run`. A run that cannot be made, or
    that has no usable answer, leaves a gap.
    """
    if not isinstance(methods, list | tuple) or not methods or repeats < 1:
        raise InputError("Give a list of one or more methods, and 1 or more repeats.")
    if isinstance(configs, str) or isinstance(controls, str):
        raise InputError('Give configs and controls as lists, such as configs=["belief-direct"].')
    default = catalog.for_config("belief-direct")
    configs = list(dict.fromkeys(configs or [config.name for config in default.configs if config.interface]))
    benchmark = catalog.for_config(configs[0])
    if others := [config for config in configs if catalog.for_config(config) != benchmark]:
        raise InputError(f"{configs[0]} and {others[0]} are of two benchmarks. Evaluate one at a time.")
    given = [without_unused(method if isinstance(method, Method) else Method(method)) for method in methods]
    cells = list(_cells(given, configs, [str(Control.parse(text)) for text in dict.fromkeys(controls)], repeats))
    _require_names(cells, against)
    dataset = catalog.open_dataset(data or benchmark.repo_id, benchmark=benchmark)

    experiment = _Experiment(Path(out), dataset, split, limit, seed, fresh, resume, progress)
    if seed and not any(map(experiment.uses_seed, cells)):
        raise InputError(IDLE_SEED)
    if dry_run:
        experiment.run_all(cells, dry_run=True)
        return experiment.result
    with output.writing(Path(out)):
        Path(out).mkdir(parents=True, exist_ok=True)
    try:
        with output.replacing(Path(out), None) as replacement:
            experiment.run_all(cells, dry_run=False)
            experiment.write_reports(replacement.new, against)
            replacement.commit(stale=REPORTS)
    finally:
        with suppress(OSError):
            Path(out).rmdir()  # if nothing was written
    return experiment.result


@dataclass
class _Experiment:
    folder: Path
    dataset: Dataset
    split: str | None
    limit: int | None
    seed: int
    fresh: bool
    resume: bool
    progress: Progress

    def __post_init__(self) -> None:
        self.result = EvaluateResult(out=str(self.folder), table=[], markdown="", files=[], runs=[], gaps=[], failed=0)
        self._grader = Grader(self.dataset, Grading())
        self._graded: list[tuple[_Cell, Graded]] = []
        self._files: set[str] = set()

    def _questions(self, cell: _Cell) -> Questions:
        where = cell.config, self.dataset, self.split
        return questions_for(cell.method, *where, self.limit, self.seed, cell.control, cell.repeat)

    def uses_seed(self, cell: _Cell) -> bool:
        with suppress(InputError):
            return self._questions(cell).uses_seed
        return False

    def run_all(self, cells: Sequence[_Cell], dry_run: bool) -> None:
        unreachable = set()
        for number, cell in enumerate(cells, 1):
            title = f"Run {number} of {len(cells)}: {cell.file().removesuffix('.jsonl')}"
            # A server that has stopped answering is tried once more for each run, but is not waited for.
            method = replace(cell.method, retries=0) if cell.name in unreachable else cell.method
            try:
                self._run(replace(cell, method=method), partial(_as_stage, self.progress, title), dry_run)
                unreachable.discard(cell.name)
            except BehaviorBenchError as error:
                gap = Gap(method=cell.name, config=cell.config, control=cell.control, reason=str(error))
                if gap not in self.result["gaps"]:
                    self.result["gaps"].append(gap)
                self.result["failed"] += 0 if isinstance(error, NotShownError) else 1
                if isinstance(error, EndpointError):
                    unreachable.add(cell.name)

    def _run(self, cell: _Cell, progress: Progress, dry_run: bool) -> None:
        path = self._path_of(cell)
        require_spare(path, "--out", [cell.method.template, self.dataset])
        made = Run(cell.method, self._questions(cell), path, progress).go(self.fresh, self.resume, dry_run)
        if made.get("statuses", {}).get("failed") == made["rows"]:
            raise InputError(f"Every row failed ({'; '.join(made['errors'])}).")
        if not dry_run:
            self._graded += [(cell, graded) for graded in self._grader.all([InputFile(path)], None, None)]
        self.result["failed"] += 1 if made.get("errors") else 0
        self.result["runs"].append(made)

    def _path_of(self, cell: _Cell) -> Path:
        """A file that no other method has, in this experiment or in an earlier one."""
        plain, marked = self.folder / cell.file(), self.folder / cell.file(is_marked=True)
        header = log.read_header(plain) or {"name": cell.name}
        is_taken = plain.name.lower() in self._files or header.get("name", header.get("model")) != cell.name
        path = marked if is_taken or marked.exists() else plain
        self._files.add(path.name.lower())
        return path

    def write_reports(self, folder: Path, against: str | None) -> None:
        from behaviorkit.score import reports

        # A cell that lacks a repeat stays empty, since a mean of the repeats that happened to work would mislead.
        empty = {(gap["method"], gap["config"], gap["control"]) for gap in self.result["gaps"]}
        runs = [graded for cell, graded in self._graded if (cell.name, cell.config, cell.control) not in empty]
        # A caption has no place for a traceback.
        gaps = [gap | {"reason": gap["reason"].partition("\n")[0]} for gap in self.result["gaps"]]
        if not runs:
            raise InputError(" ".join(["Nothing could be run.", *dict.fromkeys(gap["reason"] for gap in gaps[:3])]))
        report = reports.Report(runs, self.progress, "paper", against, gaps)
        for done, name in enumerate(REPORTS):
            self.progress("writing reports", done, len(REPORTS))
            try:
                report.write(folder / name)
                self.result["files"].append(name)
            except MissingExtraError as error:
                warn(f"{name} was not written. {error}")
        self.result["table"], self.result["markdown"] = report.records(), report.markdown()


def _as_stage(progress: Progress, title: str, stage: str, done: int, total: int | None) -> None:
    """Report each stage of one run under that run's title."""
    progress(title, done, total)


def _cells(methods: list[Method], configs: list[str], controls: list[str], repeats: int) -> Iterator[_Cell]:
    """The runs to make: for each config the methods' own, and then those of the baselines that it can serve."""
    interfaces = {config: catalog.for_config(config).config(config).interface for config in configs}
    if controls and "direct" not in interfaces.values():
        raise InputError("Controls are run on the direct interface, which is not among the configs. Add it.")
    listed = {method.model for method in methods if method.kind == "baseline" and not (method.name or method.prepare)}
    for config, interface in interfaces.items():
        views = [None, *controls] if interface == "direct" else [None]
        for method, control, repeat in product(methods, views, range(repeats) if repeats > 1 else [None]):
            yield _Cell(method, config, control, repeat)
        for name, baseline in task_for(config).baselines.items():
            is_installed = name != "boosted" or find_spec("sklearn")
            if baseline.runs_on(interface) and is_installed and BASELINE + name not in listed:
                yield _Cell(Method(BASELINE + name), config)


def _require_names(cells: Sequence[_Cell], against: str | None) -> None:
    """Refuse, before anything is paid for, two methods of one name and an `against` that names none."""
    for (name, *_), count in Counter((cell.name, cell.config, cell.control, cell.repeat) for cell in cells).items():
        if count > 1:
            raise InputError(f"Two methods are called {name}. Give each method its own name.")
    names = dict.fromkeys(cell.name for cell in cells)
    if against is not None and against not in names:
        raise unknown_name("method", against, names, "--against")
