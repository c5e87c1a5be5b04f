"""Scoring files of answers by config names and paths. Each function returns what its command prints with `--json`."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from behaviorkit import catalog
from behaviorkit.api.grader import Grader, grade_baseline, require_threshold_applies
from behaviorkit.api.opening import task_for
from behaviorkit.api.outputs import require_spare
from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError, unknown_name, warn
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.tree import Source
from behaviorkit.files import InputFile
from behaviorkit.run import runfile
from behaviorkit.run.method import BASELINE
from behaviorkit.run.results import CompareResult, ScoreResult
from behaviorkit.run.split import sample, take
from behaviorkit.score import comparing, hub_results, predictions, row_files, slices, summary
from behaviorkit.score.matching import AnswerKey, Grading, answer_key, grade
from behaviorkit.score.notes import about_gaps
from behaviorkit.score.slices import By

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
    by: By | None = None,
    rows: Source | None = None,
    hub_result: Source | None = None,
    encoding: str | None = None,
) -> ScoreResult:
    """Score a run file, a batch's output, or any table of ids and answers; `model` and `prompt` say what made those.

    `file` is a path, a DataFrame, an Arrow table, a `datasets.Dataset` or a list of dicts. `limit` and `seed` score it
    on the sample that `run` draws. `rows` is a file to write each row's result to, and `hub_result` one to write for
    the Hub's leaderboard.

    `by` is a slice of your own: a column of the file or of the data, or a mapping from id to group.
    """
    task_for(config)
    _require_suffix(rows, "--rows", row_files.SUFFIXES)
    _require_suffix(hub_result, "--hub-result", hub_results.SUFFIXES)
    grading = Grading(threshold, limit, seed, answer_column, by, keeps_replies=bool(rows))
    options = {"config": config, "split": split, "model": model, "prompt": prompt}
    stated = {key: value for key, value in options.items() if value is not None}
    with _as_file(file, encoding) as given:
        header = runfile.read_header(given)
        for key, value in stated.items():
            if header and header.get(key) != value:
                raise InputError(
                    f"{given} was made for {key} {header.get(key)}, not {value}. Give that {key}, or another file."
                )
        grader = Grader(data, grading)
        task, opened = grader.open_run(given, header) if header else grader.open(config, split)
        inputs = given.path, opened.dataset
        require_spare(rows, "--rows", inputs)
        require_spare(hub_result, "--hub-result", inputs)
        with ThreadPoolExecutor(1) as pool:  # slicing is Arrow's and NumPy's work, so it can go on beside the parsing
            sliced = pool.submit(slices.of_task, task, opened)
            run = grade(given, task, opened, header or stated, grading)
    require_threshold_applies(threshold, [run])
    for note in about_gaps(run):
        warn(note)
    of_all_rows, about_slices = sliced.result()
    groups = take(of_all_rows, run.truth["row"]) | slices.of_user(by, [run])
    if hub_result:
        hub_results.write(Path(hub_result), run)
    if rows:
        row_files.write_scored(Path(rows), run, groups)
    return summary.score(run, groups, about_slices)


@contextmanager
def _as_file(file: Source | Any, encoding: str | None) -> Iterator[InputFile]:
    if isinstance(file, str | PathLike):
        yield InputFile(Path(file), encoding)
    else:
        with output.scratch_folder() as folder:
            yield predictions.save_table(file, folder / "predictions.jsonl")


def compare(
    first: Source | Sequence[Source],
    second: Source | Sequence[Source],
    *,
    config: str | None = None,
    data: Source | None = None,
    split: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
    threshold: float | None = None,
    answer_column: str | None = None,
    encoding: str | None = None,
    by: By | None = None,
    rows: Source | None = None,
) -> CompareResult:
    """The paired difference, first minus second, on the same rows.

    A side is a file, a list of the files of one method's repeats, or `baseline:NAME`. `by` is as in `score`.
    A row that a file lacks counts as wrong, unless a run file, or `limit` and `seed`, declare a sample. `rows` is a
    file to write the rows to on which the two give different labels.
    """
    _require_suffix(rows, "--rows", row_files.SUFFIXES)
    grader = Grader(data, Grading(threshold, limit, seed, answer_column, by, keeps_replies=bool(rows)))
    given = [_repeats(first), _repeats(second)]
    files = [source for source in chain(*given) if not str(source).startswith(BASELINE)]
    runs = grader.all(_input_files(files, encoding), config, split)
    key: AnswerKey
    if runs:
        key = runs[0]
    elif config:
        key = answer_key(*grader.open(config, split))
        key = key.at(sample(key.ids, limit, seed or 0))
    else:
        raise InputError("Two baselines do not say which rows to compare them on. Pass --config, and --data.")
    require_spare(rows, "--rows", [*files, *(run.data.dataset for run in (key, *runs))])
    sides = []
    for sources in given:
        sides.append([runs.pop(0) if source in files else grade_baseline(str(source), key) for source in sources])
    ours, theirs, notes = comparing.pair(*sides)
    groups = slices.of_user(by, [*ours, *theirs])
    if rows:
        row_files.write_differing(Path(rows), ours[0], theirs[0], groups)
    return comparing.compare(ours, theirs, groups, notes)


def _repeats(side: Source | Sequence[Source]) -> Sequence[Source]:
    if not isinstance(side, list | tuple):
        return [cast(Source, side)]
    if not side or len({Path(str(source)).resolve() for source in side}) < len(side):
        raise InputError("A side is an empty list, or names a file twice. Give each repeat's file once.")
    return side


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
    metrics: Sequence[str] = (),
    progress: Progress = silent,
) -> Path:
    """Write a report on these files and return its path. Its suffix chooses HTML, Markdown, CSV or LaTeX.

    The layout "paper" is the main table, or its figure as PDF. It marks gains over the method named by `against`, or
    else over each column's best baseline. `metrics` take the place of a task's two in it.
    """
    from behaviorkit.score import reports

    if layout not in reports.LAYOUTS:
        raise unknown_name("layout", layout, reports.LAYOUTS)
    out = Path(out)
    if layout != "paper" and (against is not None or metrics or out.suffix.lower() == ".pdf"):
        raise InputError("--against, --metric and a .pdf figure belong to the main table. Pass --layout paper.")
    _require_suffix(out, "--out", reports.SUFFIXES)
    if isinstance(files, str | Path) or not files:
        raise InputError("A report needs a list of one or more files.")
    distinct = list(dict.fromkeys(_input_files(files, encoding)))
    runs = Grader(data, Grading(threshold, limit, seed, answer_column)).all(distinct, config, split, progress)
    require_spare(out, "--out", [*files, *{run.data.dataset for run in runs}])
    reports.Report(runs, progress, layout, against, metrics).write(out)
    return out


def audit(data: Source, *, progress: Progress = silent) -> "AuditResult":
    """What a score on this BehaviorBench tree means: how much could be hindsight, and what its test rows are like."""
    from behaviorkit.polymarket.audit import audit

    return audit(catalog.open_dataset(data, benchmark=catalog.for_config("belief-direct")), progress)


def _input_files(files: Sequence[Source], encoding: str | None) -> list[InputFile]:
    if not all(isinstance(file, str | PathLike) for file in files):
        raise InputError("Only `score` takes a table that is in memory. Save it as a file, and give its path.")
    return [InputFile(Path(file), encoding) for file in files]


def _require_suffix(path: Source | None, option: str, suffixes: Sequence[str]) -> None:
    """Refuse an output with another suffix. That also keeps a slip in the arguments from writing over a run file."""
    if path is not None and Path(path).suffix.lower() not in suffixes:
        raise OutputError(f"{path}: give {option} a name that ends in one of {', '.join(suffixes)}.")
