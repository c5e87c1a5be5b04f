"""The commands that show rows to a method: `show`, `run`, `evaluate`, `export` and `lm-eval-path`."""

import json
import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from behaviorkit.base.wording import first_few, grouped
from behaviorkit.base.work import Progress
from behaviorkit.cli import console
from behaviorkit.cli.options import AsJson, Config, Encoding, Metrics
from behaviorkit.run import functions
from behaviorkit.run.results import EvaluateResult, RunResult
from behaviorkit.score import notation

_FUNCTION = "FILE.py:NAME"
_CONTROLS = "own, none, last:K, other-markets, other-events or swapped"

Format = StrEnum("Format", ["sft", "batch"])
Data = Annotated[str | None, Option(metavar="DIR|REPO", help="The dataset. Default: the benchmark's Hub repo.")]
Split = Annotated[str | None, Option(help="A split, or all. Default: test (for respan, all).")]
Limit = Annotated[int | None, Option(min=1, help="Use a sample of this many rows. Every interface draws the same.")]
Seed = Annotated[int, Option(help="The seed of that sample, and of the control swapped in a run without repeats.")]
Control = Annotated[str | None, Option(metavar="NAME", help=f"Replace the history with one of: {_CONTROLS}.")]
Predictor = Annotated[
    str | None, Option(metavar=_FUNCTION, help="Your function from an example to an answer. module:NAME works too.")
]
Fit = Annotated[
    str | None, Option(metavar=_FUNCTION, help="Your fit(train, validation, seed), which returns such a function.")
]
Prepare = Annotated[
    str | None, Option(metavar=_FUNCTION, help="Your prepare(example, known): a retriever, a profile or a history.")
]
Name = Annotated[str | None, Option(metavar="TEXT", help="What tables call the method.")]
BatchSize = Annotated[int | None, Option(min=1, help="Give your function lists of this many examples.")]
Template = Annotated[Path | None, Option(metavar="FILE", help="A Jinja template that writes each prompt.")]
System = Annotated[str | None, Option(metavar="TEXT", help="A system message in place of the row's.")]
Structured = Annotated[bool, Option("--structured", help="Send a JSON schema with the row's outcomes.")]
Probabilities = Annotated[
    bool, Option("--probabilities", help="Read each label's probability from a chat model's log-probabilities.")
]
BaseUrl = Annotated[
    str | None, Option(metavar="URL", help="An OpenAI-compatible server. Default: OPENAI_BASE_URL, else OpenAI.")
]
ApiKeyEnv = Annotated[str | None, Option(metavar="NAME", help="The variable with the key. Default: OPENAI_API_KEY.")]
Header = Annotated[list[str] | None, Option(metavar="'NAME: VALUE'", help="A header for each request. Repeatable.")]
ExtraBody = Annotated[str | None, Option(metavar="JSON", help="More keys for each request's body.")]
MaxTokens = Annotated[int | None, Option(min=1, help="The longest reply. Default: the server's.")]
Temperature = Annotated[float | None, Option(min=0, help="Default: the server's.")]
MaxChars = Annotated[int | None, Option(min=1, help="For respan: shorten a trace to about this size.")]
Concurrency = Annotated[
    int | None, Option(min=1, max=1000, help="Requests or calls at once. Default: 8 requests, or one call.")
]
Timeout = Annotated[float | None, Option(help="Seconds that each request may take in all. Default: 300.")]
Retries = Annotated[int | None, Option(min=0, help="Further tries after an error that may pass. Default: 5.")]
Fresh = Annotated[bool, Option("--fresh", help="Reuse no saved answer. The old file is kept beside the new.")]
Resume = Annotated[bool, Option("--resume", help="Reuse a function's saved answers, or those of another address.")]
DryRun = Annotated[bool, Option("--dry-run", help="Count the requests and their tokens. Send and write nothing.")]


@contextmanager
def _running_users_code(as_json: bool, announce: bool = True) -> Iterator[Progress]:
    """Show progress. With --json, what the user's code or its libraries print goes to stderr."""
    if not as_json:
        with console.progress(announce) as progress:
            yield progress
        return
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr), console.progress(announce) as progress:
            yield progress
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


@contextmanager
def _saying_how_to_resume() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        console.fail("Stopped. The answers so far are saved. To go on, run the same command with --resume.")
        raise typer.Exit(130) from None


def show(
    config: Config,
    id: Annotated[str | None, Option("--id", metavar="ID", help="The row's id. Default: the first row.")] = None,
    data: Data = None,
    split: Split = None,
    control: Control = None,
    prepare: Prepare = None,
    as_json: AsJson = False,
) -> None:
    """Print one row's prompt and its right answer."""
    from behaviorkit.api import predicting

    with _running_users_code(as_json):
        [own_prepare] = functions.find({"--prepare": prepare})
        shown = predicting.show(config, id, data=data, split=split, control=control, prepare=own_prepare)
    if as_json:
        console.say_json(shown)
        return
    console.say(f"{shown['config']}, row {shown['id']}")
    for message in shown["messages"]:
        console.say(f"\n[{message['role']}]\n{message['content']}")
    console.say(f"\n[right answer]\n{json.dumps(shown['answer'], ensure_ascii=False)}")


def run(
    config: Config,
    out: Annotated[Path, Option(metavar="FILE", help="The run file (JSON Lines).")],
    model: Annotated[str | None, Option(metavar="NAME", help="A chat model, or baseline:NAME.")] = None,
    predictor: Predictor = None,
    fit: Fit = None,
    prepare: Prepare = None,
    name: Name = None,
    batch_size: BatchSize = None,
    data: Data = None,
    split: Split = None,
    limit: Limit = None,
    seed: Seed = 0,
    control: Control = None,
    repeat: Annotated[
        int | None, Option(min=0, help="This run's number among repeats: the seed of fit, of requests and of swapped.")
    ] = None,
    template: Template = None,
    system: System = None,
    structured: Structured = False,
    probabilities: Probabilities = False,
    base_url: BaseUrl = None,
    api_key_env: ApiKeyEnv = None,
    header: Header = None,
    extra_body: ExtraBody = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    max_chars: MaxChars = None,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    retries: Retries = None,
    encoding: Encoding = None,
    fresh: Fresh = False,
    resume: Resume = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Run one method on one config, and save its answers. It is a chat model, your own function or a baseline."""
    if [model, predictor, fit].count(None) != 2:
        raise typer.BadParameter("give one of --model, --predictor and --fit")

    from behaviorkit.api import predicting

    with _saying_how_to_resume(), _running_users_code(as_json) as progress:
        function, own_fit, own_prepare = functions.find({"--predictor": predictor, "--fit": fit, "--prepare": prepare})
        result = predicting.run(
            config,
            function or model,
            out,
            name=name,
            prepare=own_prepare,
            fit=own_fit,
            batch_size=batch_size,
            concurrency=concurrency,
            template=template,
            encoding=encoding,
            system=system,
            max_chars=max_chars,
            structured=structured,
            probabilities=probabilities,
            base_url=base_url,
            max_tokens=max_tokens,
            temperature=temperature,
            timeout=timeout,
            retries=retries,
            api_key_env=api_key_env,
            extra_body=_json_object(extra_body),
            headers=_headers(header),
            data=data,
            split=split,
            limit=limit,
            seed=seed,
            control=control,
            repeat=repeat,
            fresh=fresh,
            resume=resume,
            dry_run=dry_run,
            progress=progress,
        )
    if as_json:
        console.say_json(result)
    elif dry_run:
        _print_estimate(result)
    else:
        _print_run(result)
        console.say(f"Next: behaviorbench score {result['config']} {shlex.quote(result['out'])}")
    for note, count in result["notes"].items():
        console.warn(f"{count:,} rows: {note}")
    _print_cautions([result])
    if result.get("errors"):
        raise typer.Exit(1)


def evaluate(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the runs and the table.")],
    model: Annotated[list[str] | None, Option(metavar="NAME", help="A chat model. Repeatable.")] = None,
    predictor: Predictor = None,
    fit: Fit = None,
    prepare: Prepare = None,
    name: Name = None,
    batch_size: BatchSize = None,
    data: Data = None,
    config: Annotated[
        list[str] | None, Option(metavar="NAME", help="A config to run on. Repeatable. Default: all eight.")
    ] = None,
    control: Annotated[
        list[str] | None, Option(metavar="NAME", help=f"A control to run on direct: {_CONTROLS}. Repeatable.")
    ] = None,
    repeats: Annotated[int, Option(min=1, help="Make each run this many times, with other seeds.")] = 1,
    against: Annotated[
        str | None, Option(metavar="NAME", help="The method to measure gains against. Default: the best baseline.")
    ] = None,
    metric: Metrics = None,
    split: Split = None,
    limit: Limit = None,
    seed: Seed = 0,
    template: Template = None,
    system: System = None,
    structured: Structured = False,
    probabilities: Probabilities = False,
    base_url: BaseUrl = None,
    api_key_env: ApiKeyEnv = None,
    header: Header = None,
    extra_body: ExtraBody = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    concurrency: Concurrency = None,
    timeout: Timeout = None,
    retries: Retries = None,
    fresh: Fresh = False,
    resume: Resume = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Run your methods and the baselines on every config, and write the paper's table."""
    models = model or []
    has_function = predictor or fit
    if (predictor and fit) or not (models or has_function):
        raise typer.BadParameter("give --model, or one of --predictor and --fit, or both")
    if name and not has_function and len(models) > 1:
        raise typer.BadParameter("it names one method, and several models are given", param_hint="--name")

    from behaviorkit.api import experiments
    from behaviorkit.run.method import BASELINE, Method, without_unused

    if prepare and not has_function and all(model_name.startswith(BASELINE) for model_name in models):
        raise typer.BadParameter("evaluate does not apply it to baselines. Use `run` for that.", param_hint="--prepare")
    with _saying_how_to_resume(), _running_users_code(as_json, announce=False) as progress:
        function, own_fit, own_prepare = functions.find({"--predictor": predictor, "--fit": fit, "--prepare": prepare})
        shared = Method(
            "",
            prepare=own_prepare,
            batch_size=batch_size,
            concurrency=concurrency,
            template=template,
            system=system,
            structured=structured,
            probabilities=probabilities,
            base_url=base_url,
            max_tokens=max_tokens,
            temperature=temperature,
            timeout=timeout,
            retries=retries,
            api_key_env=api_key_env,
            extra_body=_json_object(extra_body),
            headers=_headers(header),
        )
        methods = [replace(shared, model=function, fit=own_fit)] if has_function else []
        for model_name in models:
            its_prepare = None if model_name.startswith(BASELINE) else own_prepare
            methods.append(replace(shared, model=model_name, prepare=its_prepare))
        methods[0] = replace(methods[0], name=name)
        if {"function", "chat model"} <= {method.kind for method in methods}:  # every option then applies to some
            methods = [without_unused(method, quietly=True) for method in methods]
        result = experiments.evaluate(
            methods,
            out,
            data=data,
            configs=config,
            controls=control or (),
            repeats=repeats,
            limit=limit,
            seed=seed,
            against=against,
            metrics=metric or (),
            split=split,
            fresh=fresh,
            resume=resume,
            dry_run=dry_run,
            progress=progress,
        )
    if as_json:
        console.say_json(result)
    elif dry_run:
        _print_plan(result)
    else:
        _print_experiment(result)
    _print_cautions(result["runs"])
    if result["failed"]:
        raise typer.Exit(1)


def _print_plan(result: EvaluateResult) -> None:
    rows = []
    for name, runs in grouped((made["name"], made) for made in result["runs"]).items():
        rows.append([name, len(runs), _total(runs, "to_ask"), _total(runs, "prompt_tokens")])
    console.say_table(["method", "runs", "rows to ask", "prompt tokens"], rows)
    console.say("Tokens are estimated at 4 characters each. Nothing was sent or written.")


def _print_experiment(result: EvaluateResult) -> None:
    runs = result["runs"]
    console.say(result["markdown"])
    console.say(f"{len(runs):,} runs: {_total(runs, 'reused'):,} answers reused, {_total(runs, 'asked'):,} asked.")
    _print_kept(runs)
    console.say(f"Wrote {', '.join(result['files'])} in {result['out']}.")


def _total(runs: list[RunResult], key: Literal["to_ask", "prompt_tokens", "reused", "asked"]) -> int:
    return sum(made[key] for made in runs)


def _print_kept(runs: list[RunResult]) -> None:
    if kept := [made["kept"] for made in runs if "kept" in made]:
        how = "A function's saved answers are reused only with --resume."
        console.say(f"The earlier answers are in {first_few(kept, 1)}. {how}")


def _json_object(text: str | None) -> dict[str, Any] | None:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise typer.BadParameter("""write one JSON object, such as '{"top_p": 0.9}'""", param_hint="--extra-body")
    return value or None


def _headers(lines: list[str] | None) -> dict[str, str] | None:
    """Headers from `Name: value` or `Name=value`. An error never quotes one, since it may hold a key."""
    headers = {}
    for line in lines or ():
        try:
            name, value = re.split("[:=]", line, maxsplit=1)
        except ValueError:
            raise typer.BadParameter("write it as 'Name: value'", param_hint="--header") from None
        headers[name.strip()] = value.strip()
    return headers or None


def _print_estimate(result: RunResult) -> None:
    most = result["completion_tokens"]
    console.say(f"{result['to_ask']:,} requests to send, for {result['rows']:,} rows of {result['config']}.")
    console.say(f"About {result['prompt_tokens']:,} prompt tokens, at 4 characters each.")
    console.say("Replies have no limit: --max-tokens sets one." if most is None else f"At most {most:,} reply tokens.")


def _print_run(result: RunResult) -> None:
    console.say(
        f"{result['out']}: {result['rows']:,} rows ({notation.counts(result['statuses'])}); "
        f"{result['reused']:,} reused, {result['asked']:,} asked."
    )
    _print_kept([result])
    if result["prompt_tokens"]:
        console.say(f"Tokens: {result['prompt_tokens']:,} in prompts, {result['completion_tokens']:,} in replies.")


def _print_cautions(runs: list[RunResult]) -> None:
    statuses: Counter[str] = Counter()
    errors: Counter[str] = Counter()
    for made in runs:
        statuses.update(made.get("statuses"))
        errors.update(made.get("errors"))
    if statuses["cut_off"]:
        console.warn("Some replies hit the token limit. A model that reasons needs a larger --max-tokens.")
    if errors:
        files = first_few([made["out"] for made in runs if made["errors"]])
        console.fail(
            f"{files}: {statuses['failed']:,} rows failed ({first_few(list(errors))}). They score as wrong. "
            "To ask only for those again, run the same command, for a function with --resume."
        )


def export(
    config: Config,
    format: Annotated[Format, Option(help="sft: TRL's prompt and completion. batch: a Batch API's input.")],
    out: Annotated[Path, Option(metavar="FILE", help="The file to write (JSON Lines).")],
    data: Data = None,
    split: Annotated[str | None, Option(help="Default: train for sft, and test for batch (for respan, all).")] = None,
    limit: Limit = None,
    seed: Seed = 0,
    control: Control = None,
    prepare: Prepare = None,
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

    with _running_users_code(as_json) as progress:
        [own_prepare] = functions.find({"--prepare": prepare})
        result = predicting.export(
            config,
            out,
            format=format.value,
            data=data,
            split=split,
            limit=limit,
            seed=seed,
            control=control,
            prepare=own_prepare,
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
            given = " ".join(f"{option} {shlex.quote(str(value))}" for option, value in options.items() if value)
            console.say(f"With the batch's output in one file: behaviorbench score {config} OUTPUT {given}")
    for note in result["notes"]:
        console.warn(note)


def lm_eval_path() -> None:
    """Print the folder to give to lm-eval's --include_path."""
    from behaviorkit.harnesses import LM_EVAL_FOLDER

    console.say(str(LM_EVAL_FOLDER))
