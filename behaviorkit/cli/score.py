"""`behaviorbench score`, `compare` and `report`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from behaviorkit.base.wording import counted
from behaviorkit.cli import console
from behaviorkit.cli.console import say, say_json, say_table, warn
from behaviorkit.cli.options import AsJson, Config, Encoding, Metrics
from behaviorkit.run.results import CompareResult, Difference, ScoreResult
from behaviorkit.score import notation
from behaviorkit.score.notation import counts, interval, number, share, with_interval

Data = Annotated[
    str | None,
    Option(metavar="DIR|REPO", help="The dataset. Default: what a run file records, else the benchmark's Hub repo."),
]
Split = Annotated[
    str | None, Option(help="A split, or all. Default: what a run file records, else test (for respan, all).")
]
PlainConfig = Annotated[
    str | None,
    Option("--config", help="A config of the task, such as belief-direct. Needed only if no FILE is a run file."),
]
Threshold = Annotated[
    float | None,
    Option(min=0, max=1, help="For respan: a p_present of at least this counts as present. Default: 0.5."),
]
SampleLimit = Annotated[int | None, Option(min=1, help="Score only the rows that `run` draws with this --limit.")]
SampleSeed = Annotated[int | None, Option(help="The seed that drew those rows. Default: a run file's own, or 0.")]
AnswerColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column that holds the replies, if it is not called response.")
]

By = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Also group the rows by this column of the predictions or the data."),
]

_Result = TypeVar("_Result", ScoreResult, CompareResult)


def score(
    config: Config,
    file: Annotated[
        Path, Argument(metavar="FILE", help="A run file, a batch's output, or a table of ids and answers.")
    ],
    data: Data = None,
    split: Split = None,
    limit: SampleLimit = None,
    seed: SampleSeed = None,
    threshold: Threshold = None,
    model: Annotated[
        str | None, Option(help="The model's name, to record for a file that `run` did not write.")
    ] = None,
    prompt: Annotated[
        str | None, Option(help="The prompt's name, to record for a file that `run` did not write.")
    ] = None,
    by: By = None,
    rows: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each row's result to this .csv, .jsonl or .parquet file.")
    ] = None,
    hub_result: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the score as YAML for a Hub leaderboard.")
    ] = None,
    answer_column: AnswerColumn = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Score a file of predictions, with 95% intervals."""
    from behaviorkit.api import scoring

    result = scoring.score(
        config,
        file,
        data=data,
        split=split,
        threshold=threshold,
        model=model,
        prompt=prompt,
        limit=limit,
        seed=seed,
        by=by,
        rows=rows,
        hub_result=hub_result,
        answer_column=answer_column,
        encoding=encoding,
    )
    _print(result, _print_score, as_json)


def _print(result: _Result, as_text: Callable[[_Result], None], as_json: bool) -> None:
    """The notes go wherever the figures do, so that a saved result keeps its cautions."""
    if as_json:
        say_json(result)
        for note in result["notes"]:
            warn(note)
    else:
        as_text(result)
        for note in result["notes"]:
            say(f"Note: {note}")


def _print_score(result: ScoreResult) -> None:
    rows, answered = result["rows"], result["answered"]
    say(f"{result['config']}, {result['split']}: {answered:,} of {rows:,} rows answered ({share(answered, rows)}).")
    if failures := counts(result["failures"]):
        say(f"Unanswered: {failures}.")
    if missing := counts(result["missing_numbers"]):
        say(f"Rows without a usable number: {missing}.")
    if tokens := counts(result["tokens"]):
        say(f"Tokens: {tokens}.")

    means = result["per_cluster"]
    lines: list[list[object]] = []
    for name, figure in result["metrics"].items():
        mean = with_interval(means[name]) if name in means else ""
        lines.append([name, number(figure["value"]), interval(figure), number(result["best_constant"][name]), mean])
    mean_heading = f"mean by {result['bootstrap']['by']}" if means else ""
    _print_table(["metric", "value", "95% interval", "best constant", mean_heading], lines)
    if result["calibration"]:
        say(notation.CALIBRATION)

    for name, groups in result["slices"].items():
        lines = []
        for group, figures in groups.items():
            metrics = figures["metrics"]
            lines.append([group, figures["rows"], *map(with_interval, metrics.values())])
        _print_table([name, "rows", *metrics], lines)

    lines = []
    for label, by_answer in result["confusion"].items():
        lines.append([label, *by_answer.values()])
    _print_table(["true \\ answer", *by_answer], lines)
    say(f"\n{notation.setup(result)}\n{notation.data(result)}")
    say(f"{notation.resampling(result)} behaviorbench {result['version']}.")


def _print_table(header: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    say()
    say_table(header, lines)


def compare(
    first: Annotated[str, Argument(metavar="FIRST", help="A file, its repeats as A,B,C, or baseline:NAME.")],
    second: Annotated[str, Argument(metavar="SECOND", help="Likewise.")],
    config: PlainConfig = None,
    data: Data = None,
    split: Split = None,
    limit: SampleLimit = None,
    seed: SampleSeed = None,
    threshold: Threshold = None,
    answer_column: AnswerColumn = None,
    encoding: Encoding = None,
    by: By = None,
    rows: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the rows whose labels differ to this .csv, .jsonl or .parquet file."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare two methods on the same rows: the first minus the second, with 95% intervals."""
    from behaviorkit.api import scoring

    result = scoring.compare(
        _files(first),
        _files(second),
        config=config,
        data=data,
        split=split,
        limit=limit,
        seed=seed,
        threshold=threshold,
        answer_column=answer_column,
        encoding=encoding,
        by=by,
        rows=rows,
    )
    _print(result, _print_comparison, as_json)


def _files(side: str) -> list[str]:
    """Commas part the files of repeats, unless they are in one file's name."""
    return [side] if os.path.exists(side) else side.split(",")


def _print_comparison(result: CompareResult) -> None:
    for name in ("first", "second"):
        side = result[name]
        say(f"{name}: {side['file']}, {side['config']}, {side['answered']:,} of {result['rows']:,} rows answered.")
        say(f"  {notation.setup(side)}")
    header = ["first", "second", "difference", "95% interval", "p", "better"]
    _print_table(["metric", *header], [[name, *_gap(gap)] for name, gap in result["metrics"].items()])
    for name, groups in result["slices"].items():
        lines = []
        for group, figures in groups.items():
            lines += [[group, figures["rows"], metric, *_gap(gap)] for metric, gap in figures["metrics"].items()]
        _print_table([name, "rows", "metric", *header], lines)
    wins = counted(result["wins"], "row")
    losses = counted(result["losses"], "row")
    say(f"\nOnly the first has the right label on {wins}, and only the second on {losses}.")
    say(f"{notation.data(result['first'])}\n{notation.resampling(result)}")


def _gap(gap: Difference) -> list[str]:
    figures = number(gap["first"]), number(gap["second"]), number(gap["value"], "+"), interval(gap, "+")
    return [*figures, "" if gap["p"] is None else f"{gap['p']:.3g}", gap["better"] or "cannot tell"]


def report(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Run files, or other predictions files.")],
    out: Annotated[
        Path,
        Option(
            metavar="FILE", help="The file to write: .html, .md, .csv or .tex, or .pdf for the main table's figure."
        ),
    ],
    config: PlainConfig = None,
    data: Data = None,
    split: Split = None,
    limit: SampleLimit = None,
    seed: SampleSeed = None,
    threshold: Threshold = None,
    answer_column: AnswerColumn = None,
    encoding: Encoding = None,
    layout: Annotated[
        str,
        Option(
            metavar="NAME",
            help="leaderboard: every metric of each task. paper: one table of methods by task and interface.",
        ),
    ] = "leaderboard",
    against: Annotated[
        str | None,
        Option(
            metavar="METHOD",
            help="With --layout paper, mark gains over this method. Default: each column's best baseline.",
        ),
    ] = None,
    metric: Metrics = None,
) -> None:
    """Put several runs and the baselines in one report: a page with charts, or tables for a paper."""
    from behaviorkit.api import scoring

    with console.progress() as progress:
        scoring.report(
            files,
            out,
            config=config,
            data=data,
            split=split,
            threshold=threshold,
            answer_column=answer_column,
            encoding=encoding,
            limit=limit,
            seed=seed,
            layout=layout,
            against=against,
            metrics=metric or (),
            progress=progress,
        )
    say(f"Wrote {out}.")
