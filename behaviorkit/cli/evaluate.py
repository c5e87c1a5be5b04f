"""`behaviorbench run`, `score`, `compare` and `report`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from behaviorkit.cli import console
from behaviorkit.cli.options import AsJson, Encoding
from behaviorkit.evaluate import wording

Config = Annotated[str, Argument(metavar="CONFIG", help="Such as belief-direct, trade-profile or respan.")]
Data = Annotated[
    str | None,
    Option(metavar="DIR|REPO", help="The dataset. Default: what a run file records, else the benchmark's Hub repo."),
]
Split = Annotated[
    str | None, Option(help="A split, or all. Default: what a run file records, else test (for respan, all).")
]
PlainConfig = Annotated[str | None, Option("--config", help="The config of any file that `run` did not write.")]
Threshold = Annotated[
    float | None, Option(min=0, max=1, help="For respan: p_present from this up is present. Default: 0.5.")
]


def register(app: typer.Typer) -> None:
    for command in (run, score, compare, report, lm_eval_path):
        app.command()(command)


def run(
    config: Config,
    model: Annotated[str, Option(metavar="NAME", help="The model's name at the endpoint, or baseline:NAME.")],
    out: Annotated[Path, Option(metavar="FILE", help="The run file (JSON Lines). An unfinished one is resumed.")],
    data: Data = None,
    split: Split = None,
    limit: Annotated[int | None, Option(min=1, help="Ask a seeded sample, the same in every interface.")] = None,
    seed: Annotated[int, Option(help="The seed of that sample.")] = 0,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible endpoint. Default: OPENAI_BASE_URL, else OpenAI.")
    ] = None,
    api_key_env: Annotated[str, Option(metavar="NAME", help="The variable that holds the key.")] = "OPENAI_API_KEY",
    max_tokens: Annotated[int | None, Option(min=1, help="The longest reply. Default: the server's.")] = None,
    temperature: Annotated[float | None, Option(min=0, help="Default: the server's.")] = None,
    max_chars: Annotated[int | None, Option(min=1, help="For respan: shorten a trace to about this size.")] = None,
    concurrency: Annotated[int, Option(min=1, max=1000, help="Requests under way at once.")] = 8,
    timeout: Annotated[float, Option(help="Seconds to wait for each reply.")] = 300,
    retries: Annotated[int, Option(min=0, help="Further tries after a 429, a 5xx or a time-out.")] = 5,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate the tokens. Send and write nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Put a split's prompts to a model or a baseline, and save the replies."""
    from behaviorkit.api import evaluating

    with console.progress() as progress:
        summary = evaluating.run(
            config,
            model,
            out,
            data=data,
            split=split,
            limit=limit,
            seed=seed,
            max_chars=max_chars,
            dry_run=dry_run,
            progress=progress,
            base_url=base_url,
            api_key_env=api_key_env,
            max_tokens=max_tokens,
            temperature=temperature,
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
        )
    if as_json:
        console.say_json(summary)
    else:
        (_print_estimate if dry_run else _print_run)(summary)
    for note, count in summary["notes"].items():
        console.warn(f"{count:,} rows: {note}")
    statuses = summary.get("statuses", {})
    if statuses.get("cut_off"):
        console.warn("Some replies hit the token limit. A model that reasons needs a larger --max-tokens.")
    if statuses.get("failed"):
        console.fail(
            f"{statuses['failed']:,} requests failed ({'; '.join(summary['errors'])}). "
            "Run the same command to try them again; until then they score as wrong."
        )
        raise typer.Exit(1)


def _print_estimate(summary: Mapping[str, Any]) -> None:
    most = summary["completion_tokens"]
    console.say(f"{summary['to_ask']:,} requests to send, for {summary['rows']:,} rows of {summary['config']}.")
    console.say(f"About {summary['prompt_tokens']:,} prompt tokens, at 4 characters each.")
    console.say("Replies have no limit: --max-tokens sets one." if most is None else f"At most {most:,} reply tokens.")


def _print_run(summary: Mapping[str, Any]) -> None:
    console.say(f"{summary['out']}: {summary['rows']:,} rows ({wording.counts(summary['statuses'])}).")
    if summary["prompt_tokens"]:
        console.say(f"Tokens: {summary['prompt_tokens']:,} in prompts, {summary['completion_tokens']:,} in replies.")
    console.say(f"Next: behaviorbench score {summary['config']} {summary['out']}")


def score(
    config: Config,
    file: Annotated[Path, Argument(metavar="FILE", help="A run file, or a table of ids with answers or responses.")],
    data: Data = None,
    split: Split = None,
    threshold: Threshold = None,
    model: Annotated[str | None, Option(help="The model to state, for a file that `run` did not write.")] = None,
    prompt: Annotated[str | None, Option(help="The name of the prompt to state, likewise.")] = None,
    hub_result: Annotated[Path | None, Option(metavar="FILE", help="Also write the Hub's results YAML here.")] = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Score a file of predictions, with 95% intervals."""
    from behaviorkit.api import evaluating

    result = evaluating.score(
        config,
        file,
        data=data,
        split=split,
        threshold=threshold,
        model=model,
        prompt=prompt,
        hub_result=hub_result,
        encoding=encoding,
    )
    _print(result, _print_score, as_json)


def _print(result: Mapping[str, Any], as_text: Callable[[Mapping[str, Any]], None], as_json: bool) -> None:
    """The notes go wherever the figures do, so that a saved result keeps its cautions."""
    (console.say_json if as_json else as_text)(result)
    for note in result["notes"]:
        if as_json:
            console.warn(note)
        else:
            console.say(f"Note: {note}")


def _print_score(result: Mapping[str, Any]) -> None:
    rows, answered, means = result["rows"], result["answered"], result["per_cluster"]
    console.say(
        f"{result['config']}, {result['split']}: {answered:,} of {rows:,} rows answered ({answered / rows:.1%})."
    )
    for title, key in (("Unanswered", "failures"), ("Rows without a usable number", "missing_numbers")):
        if counted := wording.counts(result[key]):
            console.say(f"{title}: {counted}.")
    console.say()
    console.say_table(
        ["metric", "value", "95% interval", "best constant", f"mean by {result['bootstrap']['by']}" if means else ""],
        [
            [
                name,
                wording.number(figure["value"]),
                wording.interval(figure),
                wording.number(result["best_constant"][name]),
                wording.with_interval(means[name]) if name in means else "",
            ]
            for name, figure in result["metrics"].items()
        ],
    )
    for name, groups in result["slices"].items():
        console.say()
        console.say_table(
            [name, "rows", *next(iter(groups.values()))["metrics"]],
            [
                [group, one["rows"], *map(wording.with_interval, one["metrics"].values())]
                for group, one in groups.items()
            ],
        )
    console.say()
    console.say_table(
        ["true \\ answer", *next(iter(result["confusion"].values()))],
        [[label, *counts.values()] for label, counts in result["confusion"].items()],
    )
    console.say(f"\n{wording.setup(result)}\n{wording.data(result)}")
    console.say(f"{wording.method(result)} behaviorbench {result['version']}.")


def compare(
    first: Annotated[Path, Argument(metavar="FILE")],
    second: Annotated[Path, Argument(metavar="FILE")],
    config: PlainConfig = None,
    data: Data = None,
    split: Split = None,
    threshold: Threshold = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Give the paired difference between two runs: the first minus the second."""
    from behaviorkit.api import evaluating

    result = evaluating.compare(
        first, second, config=config, data=data, split=split, threshold=threshold, encoding=encoding
    )
    _print(result, _print_comparison, as_json)


def _print_comparison(result: Mapping[str, Any]) -> None:
    for name in ("first", "second"):
        side = result[name]
        console.say(
            f"{name}: {side['file']}, {side['config']}, {side['answered']:,} of {result['rows']:,} rows answered."
        )
        console.say(f"  {wording.setup(side)}")
    console.say()
    console.say_table(
        ["metric", "first", "second", "difference", "95% interval", "better"],
        [
            [
                name,
                *map(wording.number, (gap["first"], gap["second"])),
                wording.number(gap["value"], "+"),
                wording.interval(gap, "+"),
                gap["better"] or "cannot tell",
            ]
            for name, gap in result["metrics"].items()
        ],
    )
    console.say(f"\n{wording.data(result['first'])}\n{wording.method(result)}")


def report(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Run files, or other predictions files.")],
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")],
    config: PlainConfig = None,
    data: Data = None,
    split: Split = None,
    threshold: Threshold = None,
    encoding: Encoding = None,
) -> None:
    """Write a self-contained HTML page: leaderboard, interfaces, slices and sample failures."""
    from behaviorkit.api import evaluating

    with console.progress() as progress:
        evaluating.report(
            files, out, config=config, data=data, split=split, threshold=threshold, encoding=encoding, progress=progress
        )
    console.say(f"Wrote {out}.")


def lm_eval_path() -> None:
    """Print the folder to give to lm-eval's --include_path."""
    from behaviorkit.harnesses import LM_EVAL_FOLDER

    console.say(str(LM_EVAL_FOLDER))
