"""Prompts for other tools: rows to fine-tune on, or the input of a provider's batch."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError, unknown_name
from behaviorkit.base.secrets import credentials_in
from behaviorkit.base.work import Progress
from behaviorkit.chat import Endpoint, Prompt
from behaviorkit.chat.endpoint import NEWER_LIMIT_KEY
from behaviorkit.chat.log import json_line
from behaviorkit.run import runfile
from behaviorkit.run.loop import CHARACTERS_A_TOKEN
from behaviorkit.run.questions import Questions
from behaviorkit.run.results import ExportResult

SFT = "sft"
BATCH = "batch"
BATCH_LINES = 50_000
BATCH_BYTES = 200_000_000
"""The most that OpenAI takes in one batch."""
_TRL_MAX_LENGTH = 1024
_OPENAI_REASONING_MODEL = re.compile(r"(ft:)?(o\d|gpt-[5-9])")
"""o1, o3 and so on, and GPT-5 onwards. They refuse `max_tokens`, and a batch cannot try again with the newer name."""


def export(questions: Questions, format: str, endpoint: Endpoint, out: Path, progress: Progress) -> ExportResult:
    """Write JSON Lines to `out`. A batch that is too large goes on in NAME-2.jsonl, NAME-3.jsonl and so on."""
    if format not in (SFT, BATCH):
        raise unknown_name("format", format, (SFT, BATCH))
    if out.suffix.lower() not in (".jsonl", ".json", ".ndjson"):
        raise OutputError(f"{out}: an export is written as plain JSON Lines. Give a name that ends in .jsonl.")
    if credentials_in(endpoint.extra_body):
        raise InputError(f"--extra-body holds a key or a token, which would be written to {out}. Take it out.")
    paths: list[str] = []
    lines = size = longest = 0
    rows = len(questions.ids)
    answers = questions.answers()
    with ExitStack() as stack:
        for done, prompt in enumerate(questions.prompts()):
            progress("writing prompts", done, rows)
            row = _training_row(prompt, next(answers)) if format == SFT else _request(endpoint, prompt)
            line = json_line(row)
            is_full = format == BATCH and (lines == BATCH_LINES or size + len(line) > BATCH_BYTES)
            if is_full or not paths:
                path = out.with_stem(f"{out.stem}-{len(paths) + 1}") if paths else out
                runfile.refuse_to_replace(path)
                paths.append(str(path))
                scratch = stack.enter_context(output.whole_file(path))
                file = stack.enter_context(scratch.open("wb"))
                lines = size = 0
            size += file.write(line)
            lines += 1
            longest = max(longest, prompt.characters // CHARACTERS_A_TOKEN)
    return ExportResult(
        files=paths,
        config=questions.data.config,
        split=questions.data.split,
        format=format,
        rows=rows,
        longest_tokens=longest,
        notes=list(_notes(questions, format, endpoint, longest)),
    )


def _training_row(prompt: Prompt, answer: dict[str, Any]) -> dict[str, Any]:
    answer = {name: round(value, 4) if isinstance(value, float) else value for name, value in answer.items()}
    reply = {"role": "assistant", "content": json.dumps(answer, ensure_ascii=False)}
    return {"prompt": prompt.messages, "completion": [reply]}


def _request(endpoint: Endpoint, prompt: Prompt) -> dict[str, Any]:
    body = endpoint.body(prompt, [NEWER_LIMIT_KEY] if _OPENAI_REASONING_MODEL.match(endpoint.model) else [])
    return {"custom_id": prompt.id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def _notes(questions: Questions, format: str, endpoint: Endpoint, longest: int) -> Iterator[str]:
    if format == BATCH and not endpoint.model:
        yield "The requests name no model, and most providers need one. Pass --model."
    if format == SFT and questions.data.splits != ["train"]:
        yield "These are not only train rows. A model that is trained on them cannot be scored on them."
    # Prompts full of figures take more tokens than the estimate says, so the warning comes early.
    if format == SFT and longest > _TRL_MAX_LENGTH // 2:
        yield (
            f"The longest prompt has about {longest:,} tokens or more. TRL cuts a row at max_length, by default "
            f"{_TRL_MAX_LENGTH:,}, and the answer is at its end: set max_length=None."
        )
