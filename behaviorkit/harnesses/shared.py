"""What both harnesses need. Each carries a row's right answer along as JSON, and hands it back with the reply."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from behaviorkit.api import evaluating as api
from behaviorkit.chat import Prompt
from behaviorkit.evaluate import scoring
from behaviorkit.evaluate.bootstrap import Estimate
from behaviorkit.evaluate.data import objects, sample, take
from behaviorkit.evaluate.grading import tabulate
from behaviorkit.evaluate.metrics import Mean
from behaviorkit.evaluate.task import Task

ANSWERED = "answered"
_ANSWERED = Mean(ANSWERED, lambda truth, answers: ~answers["failure"].astype(bool), is_error=False)


def rows(
    config: str, data: str | None, split: str | None, limit: int | None, seed: int, max_chars: int | None
) -> Iterator[tuple[Prompt, dict[str, Any]]]:
    """The prompts that `run` would send, each with its truth."""
    task, source = api.open_data(config, data, split)
    truth = task.truth(source)
    truth = take(truth, sample(truth["id"], limit, seed))
    places = {id: place for place, id in enumerate(truth["id"])}
    for row in source.rows(task.prompt_columns, places):
        prompt = task.prompt(row, max_chars or task.max_chars)
        yield prompt, {name: values[places[prompt.id]] for name, values in truth.items()}


def figures(task: Task, replies: Sequence[tuple[str, str | None]]) -> dict[str, Estimate]:
    """The task's metrics and the answered share, from each row's truth as JSON and its reply."""
    known = [json.loads(truth) for truth, _ in replies]
    truth = {name: objects([row[name] for row in known]) for name in known[0]}
    truth |= {number.name: np.array(truth[number.name], float) for number in task.form.numbers}
    said = (task.form.parse(text or "", row.get("offered")) for row, (_, text) in zip(known, replies, strict=True))
    metrics = [*task.metrics(sorted(set(truth["split"]))), _ANSWERED]
    return scoring.estimates(metrics, truth, tabulate(task.form, said))
