"""Put a split's rows to a model or a baseline, and write the run file."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from behaviorkit import chat
from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError, unknown_name
from behaviorkit.base.progress import Progress, silent
from behaviorkit.chat import Endpoint, Prompt, Reply, log
from behaviorkit.evaluate.data import Data, sample
from behaviorkit.evaluate.task import Task

BASELINE = "baseline:"
CHARACTERS_A_TOKEN = 4


def run(
    task: Task,
    data: Data,
    endpoint: Endpoint,
    out: Path,
    *,
    limit: int | None = None,
    seed: int = 0,
    max_chars: int | None = None,
    dry_run: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """A summary of the file, or with `dry_run` an estimate of what is left to ask."""
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}. Give 1 or more, or leave it out.")
    if max_chars is not None and task.max_chars is None:
        raise InputError(f"The prompts of {data.config} are fixed, and cannot be shortened. Leave --max-chars out.")
    if out.suffix.lower() in (".gz", ".csv", ".tsv", ".parquet", ".xlsx"):
        raise OutputError(f"{out}: a run is written as plain JSON Lines. Give a name that ends in .jsonl.")
    truth = task.truth(data)
    ids = set(truth["id"][sample(truth["id"], limit, seed)])
    sampled = len(ids) < len(truth["id"])
    about: dict[str, Any] = {
        "config": data.config,
        "split": data.split,
        "limit": limit if sampled else None,
        "seed": seed if sampled else 0,
        "data": task.fingerprint(truth),
        "source": data.source,
    }
    summary = {"out": str(out), "config": data.config, "split": data.split, "model": endpoint.model, "rows": len(ids)}
    if endpoint.model.startswith(BASELINE):
        replies = baseline_replies(task, data, endpoint.model.removeprefix(BASELINE), ids)
        if dry_run:
            return summary | {"to_ask": 0, "prompt_tokens": 0, "completion_tokens": 0, "notes": {}}
        progress(f"running {endpoint.model}", 0, None)
        _write_baseline(out, about | {"model": endpoint.model, "prompt": "none (a baseline)"}, task, replies)
        return summary | _totals({}) | {"statuses": {"ok": len(ids)}}

    if max_chars := max_chars or task.max_chars:
        about["max_chars"] = max_chars

    def prompts() -> Iterator[Prompt]:
        return (task.prompt(row, max_chars) for row in data.rows(task.prompt_columns, ids))

    digest, sizes, notes = hashlib.sha256(), {}, Counter[str]()
    for prompt in prompts():
        digest.update(prompt.digest.encode())
        sizes[prompt.id] = sum(len(message["content"]) for message in prompt.messages)
        notes.update([prompt.note] if prompt.note else [])
        progress("reading prompts", len(sizes), len(ids))
    about["prompt"] = f"{task.prompt_name} ({digest.hexdigest()[:16]})"
    if dry_run:
        done, _ = log.read(out, about | endpoint.identity, task.id_column)
        left = [size for id, size in sizes.items() if id not in done or done[id].status == "failed"]
        return summary | {
            "to_ask": len(left),
            "prompt_tokens": sum(left) // CHARACTERS_A_TOKEN,
            "completion_tokens": None if endpoint.max_tokens is None else len(left) * endpoint.max_tokens,
            "notes": dict(notes),
        }
    stage = f"asking {endpoint.model}"
    asked = chat.ask(
        endpoint, prompts(), out, about=about, id_field=task.id_column, total=len(ids), stage=stage, progress=progress
    )
    return summary | _totals(asked) | {"notes": dict(notes)}


def baseline_replies(task: Task, data: Data, name: str, ids: Collection[str]) -> Iterator[tuple[str, Reply]]:
    if name not in task.baselines:
        raise unknown_name("baseline", name, task.baselines, data.config)
    return ((id, Reply(json.dumps(answer))) for id, answer in task.baselines[name](data, ids))


def _write_baseline(out: Path, about: Mapping[str, Any], task: Task, replies: Iterator[tuple[str, Reply]]) -> None:
    """Written whole each time, since it costs nothing. A model's replies did, and are never replaced."""
    with log.locked(out):
        header = log.read_header(out)
        if header and not str(header.get("model")).startswith(BASELINE):
            raise OutputError(f"{out} holds the replies of {header.get('model')}. Write to another file.")
        with output.whole_file(out) as scratch, scratch.open("wb") as file:
            file.write(log.header_line(about))
            file.writelines(log.reply_line(task.id_column, id, reply) for id, reply in replies)


def _totals(replies: Mapping[str, Reply]) -> dict[str, Any]:
    return {
        "statuses": dict(Counter(reply.status for reply in replies.values())),
        "errors": dict(Counter(r.detail for r in replies.values() if r.status == "failed").most_common(3)),
        "prompt_tokens": sum(reply.prompt_tokens or 0 for reply in replies.values()),
        "completion_tokens": sum(reply.completion_tokens or 0 for reply in replies.values()),
        "notes": {},
    }
