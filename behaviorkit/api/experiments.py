"""A whole experiment: `run` for each method, config, control and repeat, and then one report on them all."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from behaviorkit import catalog
from behaviorkit.api.opening import task_for
from behaviorkit.api.predicting import run
from behaviorkit.api.scoring import write_experiment
from behaviorkit.base.errors import BehaviorBenchError, InputError, NotShownError, unknown_name
from behaviorkit.base.work import Progress, silent
from behaviorkit.chat import EndpointError
from behaviorkit.evaluate.controls import Control
from behaviorkit.evaluate.examples import Predictor
from behaviorkit.evaluate.method import BASELINE, Method, model_name, without_unused
from behaviorkit.evaluate.results import EvaluateResult, Gap
from behaviorkit.repo.tree import Source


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

    @property
    def file(self) -> str:
        parts = [self.name, self.config, self.control, None if self.repeat is None else f"repeat-{self.repeat}"]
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
    dry_run: bool = False,
    progress: Progress = silent,
) -> EvaluateResult:
    """Run every method on every config, add the baselines, and write the runs and the main table to the folder `out`.

    `configs` are by default BehaviorBench's eight. Each of `controls` is run on `direct`. With `repeats` above 1, each
    run is made that many times, with `repeat` from 0. `against` names the method that gains are measured against; by
    default it is each column's best baseline. Call it again to resume. A run that cannot be made leaves a gap.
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

    result = EvaluateResult(out=str(out), table=[], runs=[], gaps=[], failed=0)
    unreachable = set()
    for number, cell in enumerate(cells, 1):
        title = f"Run {number} of {len(cells)}: {cell.file.removesuffix('.jsonl')}"
        # A server that has stopped answering is tried once more for each run, but is not waited for.
        method = replace(cell.method, retries=0) if cell.name in unreachable else cell.method
        try:
            made = run(
                cell.config,
                method,
                Path(out, cell.file),
                data=dataset,
                split=split,
                limit=limit,
                seed=seed,
                control=cell.control,
                repeat=cell.repeat,
                fresh=fresh,
                dry_run=dry_run,
                progress=partial(_as_stage, progress, title),
            )
            if made.get("statuses", {}).get("failed") == made["rows"]:
                raise InputError(f"Every row failed ({'; '.join(made['errors'])}).")
        except BehaviorBenchError as error:
            gap = Gap(method=cell.name, config=cell.config, control=cell.control, reason=str(error))
            if gap not in result["gaps"]:
                result["gaps"].append(gap)
            result["failed"] += 0 if isinstance(error, NotShownError) else 1
            if isinstance(error, EndpointError):
                unreachable.add(cell.name)
        else:
            unreachable.discard(cell.name)
            result["failed"] += 1 if made.get("errors") else 0
            result["runs"].append(made)
    if not dry_run:
        # A cell that lacks a repeat stays empty, since a mean of the repeats that happened to work would mislead.
        empty = {(gap["method"], gap["config"], gap["control"]) for gap in result["gaps"]}
        files = [Path(out, cell.file) for cell in cells if (cell.name, cell.config, cell.control) not in empty]
        # A caption has no place for a traceback.
        gaps = [gap | {"reason": gap["reason"].partition("\n")[0]} for gap in result["gaps"]]
        result["table"] = write_experiment(
            files, Path(out), data=dataset, against=against, gaps=gaps, progress=progress
        )
    return result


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
    """Refuse, before anything is paid for, methods that would share a file and an `against` that names none."""
    names: dict[str, str] = {}
    for cell in cells:
        if cell.file.lower() in names:
            raise InputError(
                f"{names[cell.file.lower()]} and {cell.name} would share {cell.file}. Give each method its own name."
            )
        names[cell.file.lower()] = cell.name
    if against is not None and against not in names.values():
        raise unknown_name("method", against, dict.fromkeys(names.values()), "--against")
