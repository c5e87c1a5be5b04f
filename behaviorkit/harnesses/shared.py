"""What both harnesses need. Each carries a row's right answer along as JSON, and hands it back with the reply."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from behaviorkit.api.opening import open_data
from behaviorkit.chat import Prompt
from behaviorkit.dataset.samples import objects
from behaviorkit.run.form import Answer
from behaviorkit.run.questions import Questions
from behaviorkit.run.results import Estimate
from behaviorkit.run.split import Columns
from behaviorkit.run.task import Task
from behaviorkit.score import replies, summary
from behaviorkit.score.matching import tabulate
from behaviorkit.score.metrics import Mean, Metric

_ANSWERED = Mean("answered", lambda truth, answers: ~answers["failure"].astype(bool), is_error=False)


class HarnessReply(NamedTuple):
    truth: str
    """The row's right answer, as JSON."""
    response: str | None
    status: str = "ok"


def rows(
    config: str, data: str | None, split: str | None, limit: int | None, seed: int, max_chars: int | None
) -> Iterator[tuple[Prompt, dict[str, Any]]]:
    """The prompts that `run` would send, each with its truth."""
    questions = Questions(*open_data(config, data, split), limit, seed, max_chars=max_chars)
    questions.refuse_idle_seed()
    for row, prompt in enumerate(questions.prompts()):
        yield prompt, {name: values[row] for name, values in questions.truth.items()}


def metrics(task: Task, truth: Columns) -> list[Metric]:
    """The task's metrics for these rows, and the answered share. The prompts ask for no probabilities."""
    declared = task.metrics(sorted(set(truth["split"])))
    usable = [metric for metric in declared if metric.counts(truth).any() and not metric.needs_probabilities]
    return [*usable, _ANSWERED]


def truth_of(task: Task, rows: Sequence[Mapping[str, Any]]) -> Columns:
    truth = {name: objects([row[name] for row in rows]) for name in rows[0]}
    return truth | {number.name: np.array(truth[number.name], float) for number in task.form.numbers}


def answer_in(task: Task, reply: HarnessReply) -> Answer:
    if reply.status == "failed":
        return Answer(failure="failed")
    return replies.read(task.form, reply.response or "", json.loads(reply.truth).get("offered"), reply.status != "ok")


def figures(task: Task, given: Sequence[HarnessReply]) -> dict[str, Estimate]:
    truth = truth_of(task, [json.loads(reply.truth) for reply in given])
    answers = tabulate(task.form, truth, (answer_in(task, reply) for reply in given))
    is_answered = not answers["failure"].astype(bool).all()
    return summary.estimates(metrics(task, truth) if is_answered else [_ANSWERED], truth, answers)
