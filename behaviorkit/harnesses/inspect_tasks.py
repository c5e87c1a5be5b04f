"""Inspect's entry point: a task for each config, such as `behaviorbench/belief_direct`."""

import importlib
import json
from collections.abc import Callable
from typing import Any, TypeVar

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import TaskState, generate

from behaviorkit import __version__, catalog
from behaviorkit.api.opening import task_for
from behaviorkit.chat.messages import status_of, without_none
from behaviorkit.harnesses import shared
from behaviorkit.score.matching import decide

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MESSAGES = {"system": ChatMessageSystem, "user": ChatMessageUser}


def _public(function: _Function) -> _Function:
    """Inspect prefixes a name with its function's top-level module, which must match the entry point's name."""
    function.__module__ = importlib.import_module("behaviorbench").__name__
    return function


@metric(scores="unreduced")
@_public
def figures(config: str) -> Metric:
    """Each metric, with the ends of its clustered 95% interval as NAME_low and NAME_high."""

    def compute(scores: list[SampleScore]) -> dict[str, Any]:
        replies = [shared.HarnessReply(**sample.score.metadata or {}) for sample in scores]
        values: dict[str, float | None] = {}
        for name, estimate in shared.figures(task_for(config), replies).items():
            values |= {name: estimate["value"], f"{name}_low": estimate["low"], f"{name}_high": estimate["high"]}
        return without_none(values)

    return compute


@scorer(metrics=[])
@_public
def answer(config: str) -> Scorer:
    """1 for a right label, else 0, with the reason for an answer that could not be used."""
    declared = task_for(config)

    async def score(state: TaskState, target: Target) -> Score:
        output = state.output
        status = status_of(output.stop_reason) if output.choices else "failed"
        reply = shared.HarnessReply(state.metadata["truth"], output.completion, status)
        given, _ = decide(declared.form, shared.answer_in(declared, reply))
        is_right = given.label == target.text
        return Score(value=int(is_right), answer=given.label, explanation=given.failure, metadata=reply._asdict())

    return score


def _register(config: str) -> None:
    @task(name=config.replace("-", "_"))
    @_public
    def make(
        data: str | None = None,
        split: str | None = None,
        limit: int | None = None,
        seed: int = 0,
        max_chars: int | None = None,
    ) -> Task:
        label = task_for(config).form.label.name
        samples = []
        for prompt, truth in shared.rows(config, data, split, limit, seed, max_chars):
            messages = [_MESSAGES[message["role"]](content=message["content"]) for message in prompt.messages]
            samples.append(Sample(messages, target=truth[label], id=prompt.id, metadata={"truth": json.dumps(truth)}))
        return Task(
            MemoryDataset(samples, config),
            solver=generate(),
            scorer=answer(config),
            metrics=[figures(config)],
            version=__version__,
        )


for _benchmark in catalog.benchmarks():
    for _config in _benchmark.configs:
        if _config.interface:
            _register(_config.name)
