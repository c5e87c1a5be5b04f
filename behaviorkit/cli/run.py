"""`behaviorbench run`, `export` and `lm-eval-path`."""

import json
import re
import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from behaviorkit.cli import console
from behaviorkit.cli.options import AsJson, Config, Data, Encoding, Split
from behaviorkit.evaluate import wording
from behaviorkit.evaluate.results import RunResult

Format = StrEnum("Format", ["sft", "batch"])
Limit = Annotated[int | None, Option(min=1, help="Take a seeded sample, the same in every interface.")]
Seed = Annotated[int, Option(help="The seed of that sample, and of --control swapped.")]
Control = Annotated[
    str | None, Option(metavar="NAME", help="Replace the history: own, none, last:K, other-events or swapped.")
]
Template = Annotated[Path | None, Option(metavar="FILE", help="A Jinja template over an example, for the prompt.")]
System = Annotated[str | None, Option(metavar="TEXT", help="A system message in place of the row's.")]
Structured = Annotated[bool, Option("--structured", help="Send a JSON schema with the row's outcomes.")]
ExtraBody = Annotated[str | None, Option(metavar="JSON", help="More keys for each request's body.")]
MaxTokens = Annotated[int | None, Option(min=1, help="The longest reply. Default: the server's.")]
Temperature = Annotated[float | None, Option(min=0, help="Default: the server's.")]
MaxChars = Annotated[int | None, Option(min=1, help="For respan: shorten a trace to about this size.")]


def register(app: typer.Typer) -> None:
    for command in (run, export, lm_eval_path):
        app.command()(command)


def run(
    config: Config,
    out: Annotated[Path, Option(metavar="FILE", help="The run file (JSON Lines). An unfinished one is resumed.")],
    model: Annotated[str | None, Option(metavar="NAME", help="A model at the endpoint, or baseline:NAME.")] = None,
    predictor: Annotated[
        str | None,
        Option(metavar="FILE.py:NAME", help="A function of an example, in place of --model. Or module:NAME."),
    ] = None,
    data: Data = None,
    split: Split = None,
    limit: Limit = None,
    seed: Seed = 0,
    control: Control = None,
    template: Template = None,
    system: System = None,
    structured: Structured = False,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible endpoint. Default: OPENAI_BASE_URL, else OpenAI.")
    ] = None,
    api_key_env: Annotated[str, Option(metavar="NAME", help="The variable that holds the key.")] = "OPENAI_API_KEY",
    header: Annotated[
        list[str] | None, Option(metavar="'NAME: VALUE'", help="A header for each request; may be repeated.")
    ] = None,
    extra_body: ExtraBody = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    max_chars: MaxChars = None,
    concurrency: Annotated[int, Option(min=1, max=1000, help="Requests under way at once.")] = 8,
    timeout: Annotated[float, Option(help="Seconds that each request may take in all.")] = 300,
    retries: Annotated[int, Option(min=0, help="Further tries after a 429, a 5xx or a time-out.")] = 5,
    encoding: Encoding = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate the tokens. Send and write nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Put a split to a chat model, a function of your own or a baseline, and save the answers."""
    if (model is None) == (predictor is None):
        raise typer.BadParameter("give either --model or --predictor")
    body, headers = _json_object(extra_body), _headers(header or [])

    from behaviorkit.api import predicting
    from behaviorkit.evaluate.predictors import Function

    with console.progress() as progress:
        summary = predicting.run(
            config,
            Function.named(str(predictor)) if model is None else model,
            out,
            data=data,
            split=split,
            limit=limit,
            seed=seed,
            control=control,
            template=template,
            system=system,
            structured=structured,
            max_chars=max_chars,
            encoding=encoding,
            dry_run=dry_run,
            progress=progress,
            base_url=base_url,
            api_key_env=api_key_env,
            headers=headers,
            extra_body=body,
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
            f"{statuses['failed']:,} {'rows' if predictor else 'requests'} failed ({'; '.join(summary['errors'])}). "
            "Run the same command to try them again; until then they score as wrong."
        )
        raise typer.Exit(1)


def _json_object(text: str | None) -> dict[str, Any] | None:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise typer.BadParameter("""write one JSON object, such as '{"top_p": 0.9}'""", param_hint="--extra-body")
    return value or None


def _headers(lines: list[str]) -> dict[str, str]:
    """Headers from `Name: value` or `Name=value`. An error never quotes one, since it may hold a key."""
    pairs = [re.split("[:=]", line, maxsplit=1) for line in lines]
    if any(len(pair) < 2 for pair in pairs):
        raise typer.BadParameter("write it as 'Name: value'", param_hint="--header")
    return {name.strip(): value.strip() for name, value in pairs}


def _print_estimate(summary: RunResult) -> None:
    most = summary["completion_tokens"]
    console.say(f"{summary['to_ask']:,} requests to send, for {summary['rows']:,} rows of {summary['config']}.")
    console.say(f"About {summary['prompt_tokens']:,} prompt tokens, at 4 characters each.")
    console.say("Replies have no limit: --max-tokens sets one." if most is None else f"At most {most:,} reply tokens.")


def _print_run(summary: RunResult) -> None:
    console.say(f"{summary['out']}: {summary['rows']:,} rows ({wording.counts(summary['statuses'])}).")
    if summary["prompt_tokens"]:
        console.say(f"Tokens: {summary['prompt_tokens']:,} in prompts, {summary['completion_tokens']:,} in replies.")
    console.say(f"Next: behaviorbench score {summary['config']} {shlex.quote(summary['out'])}")


def export(
    config: Config,
    format: Annotated[Format, Option(help="sft: TRL's prompt and completion. batch: a Batch API's input.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write (JSON Lines).")],
    data: Data = None,
    split: Annotated[str | None, Option(help="Default: train for sft, and test for batch (for respan, all).")] = None,
    limit: Limit = None,
    seed: Seed = 0,
    control: Control = None,
    template: Template = None,
    system: System = None,
    structured: Structured = False,
    model: Annotated[str | None, Option(metavar="NAME", help="The model that a batch's requests name.")] = None,
    extra_body: ExtraBody = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    max_chars: MaxChars = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Write the prompts that `run` would send, to fine-tune on or to send as a batch."""
    from behaviorkit.api import predicting

    with console.progress() as progress:
        result = predicting.export(
            config,
            out,
            format=format.value,
            data=data,
            split=split,
            limit=limit,
            seed=seed,
            control=control,
            template=template,
            system=system,
            structured=structured,
            max_chars=max_chars,
            encoding=encoding,
            model=model,
            max_tokens=max_tokens,
            temperature=temperature,
            extra_body=_json_object(extra_body),
            progress=progress,
        )
    if as_json:
        console.say_json(result)
    else:
        console.say(
            f"Wrote {result['rows']:,} rows of {result['config']}, {result['split']}, to {', '.join(result['files'])}."
        )
        if format == Format.batch:
            options = {"--data": data, "--split": split, "--limit": limit, "--seed": limit and seed}
            words = [word for option, value in options.items() if value for word in (option, str(value))]
            console.say(f"With the batch's output in one file: behaviorbench score {config} OUTPUT {shlex.join(words)}")
    for note in result["notes"]:
        console.warn(note)


def lm_eval_path() -> None:
    """Print the folder to give to lm-eval's --include_path."""
    from behaviorkit.harnesses import LM_EVAL_FOLDER

    console.say(str(LM_EVAL_FOLDER))
