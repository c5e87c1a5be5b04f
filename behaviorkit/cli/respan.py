"""`behaviorbench respan import`, `label` and `scan`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from behaviorkit.base.wording import counted
from behaviorkit.cli import console
from behaviorkit.cli.options import Encoding

_SHOWN = 5

group = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Make a benchmark like Respan's from your own LLM logs."
)


@group.command("import")
def import_logs(
    logs: Annotated[list[Path], Argument(help="Files or folders of chat logs or agent runs.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write, such as traces.jsonl.")],
    license: Annotated[str, Option(help="The licence of the logs, such as MIT or proprietary. Every row keeps it.")],
    source: Annotated[
        str | None, Option(help="A short name for these logs, by which scores are grouped. [default: each file's name]")
    ] = None,
    dataset: Annotated[str | None, Option(help="The dataset that the logs are from. [default: the source]")] = None,
    language: Annotated[
        str | None,
        Option(help="The language of the logs, as a code such as es. [default: each record's language, else en]"),
    ] = None,
    messages_key: Annotated[
        str | None, Option(help="The key under which each record has its messages, if it is not a usual one.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Leave out records that cannot be read, and count them.")
    ] = False,
    encoding: Encoding = None,
) -> None:
    """Turn chat logs and agent runs into traces, one for each LLM call.

    It reads logs of the OpenAI, Anthropic and Gemini APIs, and those of Langfuse, OpenTelemetry, Inspect, SWE-agent
    and ShareGPT. Whatever it leaves out or changes is counted and listed.
    """
    from behaviorkit.api.outputs import require_spare
    from behaviorkit.respan import importing

    require_spare(out, "--out", logs)
    options = importing.ImportOptions(license, source, dataset, language, messages_key, skip_bad_rows, encoding)
    with console.progress() as progress:
        result = importing.import_logs(logs, out, options, progress)
    console.say(f"Wrote {counted(result.traces, 'trace')} to {out}, from {counted(result.records, 'record')}.")
    for note, count in result.notes.items():
        console.say(f"  {note}: {count:,}")
    for fault in result.skipped[:_SHOWN]:
        console.warn(f"skipped {fault}")
    if result.skipped:
        console.say(f"  records that could not be read, left out: {len(result.skipped):,}")
    console.say(f"\nNext: behaviorbench respan scan {shlex.quote(str(out))}")


@group.command()
def label(
    traces: Annotated[list[Path], Argument(help="Files that `respan import` wrote.")],
    behaviors: Annotated[
        Path, Option(metavar="FILE", help="The behaviours to look for: a text, CSV, xlsx, JSON or YAML file.")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder to write: a new or empty one, or one that this command made.")
    ],
    teacher: Annotated[
        list[str] | None, Option(metavar="MODEL", help="A model that labels every pair. Give two different ones.")
    ] = None,
    tie_breaker: Annotated[
        str | None, Option(metavar="MODEL", help="A third model, which is asked where the teachers do not agree.")
    ] = None,
    base_url: Annotated[
        list[str] | None,
        Option(help="The server's URL. Give it once, or three times: for each teacher, then for the tie-breaker."),
    ] = None,
    api_key_env: Annotated[
        list[str] | None,
        Option(help="The variable that holds the API key. Give it once, or three times. [default: OPENAI_API_KEY]"),
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Label only this many traces, drawn at random.")] = None,
    seed: Annotated[int, Option(help="Decides which traces --limit draws.")] = 0,
    max_chars: Annotated[
        int, Option(min=500, help="The models see a longer trace shortened to this many characters.")
    ] = 100_000,
    max_tokens: Annotated[int | None, Option(min=1, help="The most tokens that a model may write in a reply.")] = None,
    temperature: Annotated[
        float | None, Option(min=0, help="The sampling temperature. [default: the server's]")
    ] = None,
    concurrency: Annotated[int, Option(min=1, help="How many requests to send at once.")] = 8,
    encoding: Encoding = None,
) -> None:
    """Have models label whether each trace shows each behaviour.

    Two teachers vote, and a third model settles their disagreements. A behaviour with a rule needs no model. Replies
    are saved as they come, so the same command resumes a run that was interrupted.
    """
    models = list(teacher or ())
    if tie_breaker:
        models.append(tie_breaker)
    if models and not (len(models) == 3 and tie_breaker):
        raise typer.BadParameter("give --teacher twice, and --tie-breaker once")
    urls = _for_each_model(base_url or [""], "--base-url")
    keys = _for_each_model(api_key_env or ["OPENAI_API_KEY"], "--api-key-env")

    from behaviorkit.chat import Endpoint
    from behaviorkit.respan import labelling

    teachers = [
        Endpoint(model, url or None, max_tokens, temperature, concurrency, api_key_env=key)
        for model, url, key in zip(models, urls, keys, strict=False)
    ]
    with console.progress() as progress:
        record, report, warnings = labelling.label(
            traces,
            behaviors,
            out,
            teachers,
            limit=limit,
            seed=seed,
            max_chars=max_chars,
            encoding=encoding,
            progress=progress,
        )
    _summarise(record, report, out)
    for warning in warnings:
        console.warn(warning)


def _for_each_model(values: list[str], flag: str) -> list[str]:
    if len(values) not in (1, 3):
        raise typer.BadParameter("give it once for all three models, or three times", param_hint=flag)
    return values * (3 // len(values))


def _summarise(record: dict[str, Any], report: dict[str, Any], out: Path) -> None:
    def row(name: str, part: dict[str, Any]) -> list[object]:
        figures = ("-" if part[key] is None else f"{part[key]:.3f}" for key in ("agreement", "kappa"))
        return [name, *part["labels"].values(), part["methods"]["no_majority"], *figures]

    methods = report["methods"]
    splits = record["rows"]["respan"]
    kind = "model-labelled rows" if record["teachers"] else "rows set by construction"
    console.say(f"Wrote {out}: {sum(splits.values()):,} {kind}, on {record['counts']['traces']:,} traces.")
    console.say(f"Splits: {', '.join(f'{name} {count:,}' for name, count in splits.items())}.")
    console.say(
        f"Teachers agreed on {methods['teachers_agreed']:,}, the third model settled {methods['tie_broken']:,}, "
        f"rules set {methods['by_construction']:,}, and {methods['no_majority']:,} had no majority and were dropped.\n"
    )
    rows = [row(part["definition"][:50], part) for part in report["behaviors"].values()]
    console.say_table(["behaviour", *report["labels"], "dropped", "agreement", "kappa"], [*rows, row("all", report)])
    if shortened := record["counts"]["shortened"]:
        console.say(f"\nFor {shortened:,} rows the teachers saw a shortened trace (--max-chars).")
    console.say(f"\nNext: behaviorbench respan scan {shlex.quote(str(out))}")


@group.command()
def scan(
    source: Annotated[
        str,
        Argument(metavar="DIR|REPO|FILE", help="A labelled dataset, in a folder or on the Hub, or a file of traces."),
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Where to write the summary. [default: a folder's release_stats.json]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Count the traces that hold personal data, credentials or signed URLs.

    It removes nothing, and never prints or saves what it finds.
    """
    from behaviorkit.api.outputs import require_spare
    from behaviorkit.respan import scanning

    require_spare(out, "--out", [source])
    with console.progress() as progress:
        stats, written = scanning.scan(source, out, progress)
    if as_json:
        console.say_json(stats)
        return
    rows = []
    for name, category in stats["scan"].items():
        rows.append([name.replace("_", " "), category["traces"], category["rows"]])
        rows += [[f"  {kind}", found["traces"], found["rows"]] for kind, found in category["kinds"].items()]
    console.say_table(["found", "traces", "rows"], [*rows, ["scanned in all", stats["traces"], stats["rows"]]])
    console.say("\nNothing was removed. Names and postal addresses are not detected.")
    console.say(f"{written or '--json'} lists the task_id of the first traces of each kind.")
