"""A whole experiment: `run` for each method, config, control and repeat, and then one report on them all."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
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
from behaviorkit.base import output
from behaviorkit.base.errors import BehaviorBenchError, InputError, MissingExtraError, NotShownError, unknown_name, warn
from behaviorkit.base.wording import grouped
from behaviorkit.base.work import Progress, silent
from behaviorkit.chat import EndpointError, log
from behaviorkit.dataset.tree import Source
from behaviorkit.files import InputFile
from behaviorkit.polymarket.schema import BENCHMARK
from behaviorkit.run import loop
from behaviorkit.run.controls import Control
from behaviorkit.run.examples import Predictor
from behaviorkit.run.method import BASELINE, Method, model_name, without_unused
from behaviorkit.run.questions import IDLE_SEED, Questions
from behaviorkit.run.results import EvaluateResult, Gap, RunResult
from behaviorkit.score import reports
from behaviorkit.score.matching import Graded, Grading, grade
from behaviorkit.score.reports.paper import require_metrics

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

    def stem(self, is_marked: bool = False) -> str:
        """The name of its run file, without `.jsonl`. A mark tells apart two methods whose names come out the same."""
        mark = hashlib.sha256(self.name.encode(errors="replace")).hexdigest()[:6] if is_marked else None
        parts = [self.name, mark, self.config, self.control, None if self.repeat is None else f"repeat-{self.repeat}"]
        return ".".join(re.sub(r"[^\w.+-]+", "-", part).strip(".-")[:80] or "method" for part in parts if part)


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
    metrics: Sequence[str] = (),
    split: str | None = None,
    fresh: bool = False,
    resume: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
) -> EvaluateResult:
    """Run every method on every config, add the baselines, and write the runs and the main table to the folder `out`.

    `configs` are by default BehaviorBench's eight. Each of `controls` is run on `direct`. With `repeats` above 1, each
    run is made that many times, with `repeat` from 0. `against` names the method that gains are measured against; by
    default it is each column's best baseline. `metrics` are as in `report`, and `fresh` and `resume` as in `run`. A run
    that cannot be made, or that has no usable answer, leaves a gap.
    """
    if not isinstance(methods, list | tuple) or not methods or repeats < 1:
        raise InputError("Give a list of one or more methods, and 1 or more repeats.")
    if any(isinstance(names, str) for names in (configs, controls, metrics)):
        raise InputError('Give configs, controls and metrics as lists, such as configs=["belief-direct"].')
    configs = list(dict.fromkeys(configs or [config.name for config in BENCHMARK.configs if config.interface]))
    benchmark = catalog.for_config(configs[0])
    for config in configs:
        if catalog.for_config(config) != benchmark:
            raise InputError(f"{configs[0]} and {config} are of two benchmarks. Evaluate one at a time.")
    given = [without_unused(method if isinstance(method, Method) else Method(method)) for method in methods]
    controls = [str(Control.parse(text)) for text in dict.fromkeys(controls)]
    cells = list(_cells(given, {config: benchmark.config(config).interface for config in configs}, controls, repeats))
    _require_names(cells, against)
    require_metrics(metrics, {task_for(config): list(benchmark.config(config).stems) for config in configs})
    dataset = catalog.open_dataset(data or benchmark.repo_id, benchmark=benchmark)
    graded: list[tuple[_Cell, Graded]] = []

    def questions_of(cell: _Cell) -> Questions:
        return questions_for(cell.method, cell.config, dataset, split, limit, seed, cell.control, cell.repeat)

    def uses_seed(cell: _Cell) -> bool:
        with suppress(InputError):
            return questions_of(cell).uses_seed
        return False

    def run(cell: _Cell, path: Path, progress: Progress) -> RunResult:
        require_spare(path, "--out", [cell.method.template, dataset])
        questions = questions_of(cell)
        made = loop.run(cell.method, questions, path, fresh, resume, dry_run, progress)
        if not dry_run:
            if list(made["statuses"]) == ["failed"]:
                raise InputError(f"Every row failed ({'; '.join(made['errors'])}).")
            answers = grade(InputFile(path), questions.task, questions.data, log.read_header(path), Grading())
            graded.append((cell, answers))
        return made

    if seed and not any(map(uses_seed, cells)):
        raise InputError(IDLE_SEED)
    folder = Path(out)
    if dry_run:
        return _run_all(cells, run, folder, progress)
    with output.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    try:
        with output.replacing(folder, None) as replacement:
            result = _run_all(cells, run, folder, progress)
            _add_reports(result, graded, against, metrics, replacement.new, progress)
            replacement.commit(stale=REPORTS)
    finally:
        with suppress(OSError):
            folder.rmdir()  # if nothing was written
    return result


def _run_all(
    cells: Sequence[_Cell], run: Callable[[_Cell, Path, Progress], RunResult], folder: Path, progress: Progress
) -> EvaluateResult:
    """Make every run. One that fails leaves a gap, and the others go on."""
    runs: list[RunResult] = []
    gaps: list[Gap] = []
    failed = 0
    unreachable: set[str] = set()
    for number, cell in enumerate(cells, 1):
        name = cell.name
        title = f"Run {number} of {len(cells)}: {cell.stem()}"
        if name in unreachable:  # its server is tried once more for each run, but is not waited for
            cell = replace(cell, method=replace(cell.method, retries=0))
        try:
            made = run(cell, _path_of(cell, folder), partial(_as_stage, progress, title))
        except BehaviorBenchError as error:
            gap = Gap(method=name, config=cell.config, control=cell.control, reason=str(error))
            if gap not in gaps:
                gaps.append(gap)
            if not isinstance(error, NotShownError):
                failed += 1
            if isinstance(error, EndpointError):
                unreachable.add(name)
        else:
            runs.append(made)
            unreachable.discard(name)
            if made.get("errors"):
                failed += 1
    _warn_of(gaps)
    return EvaluateResult(out=str(folder), table=[], markdown="", files=[], runs=runs, gaps=gaps, failed=failed)


def _warn_of(gaps: Sequence[Gap]) -> None:
    """Give each reason once."""
    for reason, same in grouped((gap["reason"], gap) for gap in gaps).items():
        methods = dict.fromkeys(gap["method"] for gap in same)
        cells = dict.fromkeys(" under ".join(filter(None, [gap["config"], gap["control"]])) for gap in same)
        warn(f"{'; '.join(methods)} has no score on {', '.join(cells)}. {reason}")


def _path_of(cell: _Cell, folder: Path) -> Path:
    """A file that no other method has, in this experiment or in an earlier one."""
    path = folder / f"{cell.stem()}.jsonl"
    marked = folder / f"{cell.stem(is_marked=True)}.jsonl"
    header = log.read_header(path)
    is_anothers = header and header.get("name", header.get("model")) != cell.name
    return marked if is_anothers or marked.exists() else path


def _add_reports(
    result: EvaluateResult,
    graded: list[tuple[_Cell, Graded]],
    against: str | None,
    metrics: Sequence[str],
    folder: Path,
    progress: Progress,
) -> None:
    # A table has no place for a traceback.
    gaps = [gap | {"reason": gap["reason"].partition("\n")[0]} for gap in result["gaps"]]
    # A cell that lacks a repeat stays empty, since a mean of the repeats that happened to work would mislead.
    empty = {(gap["method"], gap["config"], gap["control"]) for gap in gaps}
    runs = [answers for cell, answers in graded if (cell.name, cell.config, cell.control) not in empty]
    if not runs:
        reasons = dict.fromkeys(gap["reason"] for gap in gaps[:3])
        raise InputError(f"Nothing could be run. {' '.join(reasons)}")
    report = reports.Report(runs, progress, "paper", against, metrics, gaps)
    for done, name in enumerate(REPORTS):
        progress("writing reports", done, len(REPORTS))
        try:
            report.write(folder / name)
            result["files"].append(name)
        except MissingExtraError as error:
            warn(f"{name} was not written. {error}")
    result["table"] = report.records()
    result["markdown"] = report.markdown()


def _as_stage(progress: Progress, title: str, stage: str, done: int, total: int | None) -> None:
    """Report each stage of one run under that run's title."""
    progress(title, done, total)


def _cells(
    methods: list[Method], interfaces: dict[str, str | None], controls: Sequence[str], repeats: int
) -> Iterator[_Cell]:
    """The runs to make: for each config the methods' own, and then those of the baselines that it can serve."""
    if controls and "direct" not in interfaces.values():
        raise InputError("Controls are run on the direct interface, which is not among the configs. Add it.")
    listed = [method.model for method in methods if not (method.name or method.prepare)]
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
    seen = set()
    for cell in cells:
        run = cell.name, cell.config, cell.control, cell.repeat
        if run in seen:
            raise InputError(f"Two methods are called {cell.name}. Give each method its own name.")
        seen.add(run)
    names = dict.fromkeys(cell.name for cell in cells)
    if against is not None and against not in names:
        raise unknown_name("method", against, names, "--against")
