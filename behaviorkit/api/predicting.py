"""Showing rows to a method: as examples, in a run, or in a file for another tool."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from behaviorkit.api.opening import open_data, task_for
from behaviorkit.api.outputs import require_spare
from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.base.work import Progress, silent
from behaviorkit.chat.messages import without_none
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.tree import Source
from behaviorkit.run import exporting, loop
from behaviorkit.run.controls import Control
from behaviorkit.run.examples import BatchPredictor, Example, Predictor, Prepare
from behaviorkit.run.functions import Function
from behaviorkit.run.method import Method, endpoint_of, without_unused
from behaviorkit.run.questions import Labelled, Questions
from behaviorkit.run.results import ExportResult, RunResult, ShowResult
from behaviorkit.run.templating import Template
from behaviorkit.score.logprobs import with_probabilities


def examples(
    config: str,
    split: str | None = "test",
    *,
    data: Source | None = None,
    limit: int | None = None,
    seed: int = 0,
    control: str | None = None,
    labels: bool = False,
    prepare: Prepare | None = None,
) -> Iterator[Example]:
    """The rows of a split as examples, in the data's order. With `labels`, each has its `answer`.

    `limit` and `seed` draw the sample that `run` draws. For `respan`, whose rows are all for testing, "test" is all.
    """
    split = None if split == "test" else split
    questions = questions_for(Method("", prepare=prepare), config, data, split, limit, seed, control)
    questions.refuse_idle_seed()
    return iter(Labelled(questions)) if labels else questions.examples(questions.ids)


def show(
    config: str,
    id: str | None = None,
    *,
    data: Source | None = None,
    split: str | None = None,
    control: str | None = None,
    prepare: Prepare | None = None,
) -> ShowResult:
    """One row's prompt and right answer: the row with this id, or else the split's first."""
    questions = questions_for(Method("", prepare=prepare), config, data, split, None, 0, control)
    for row, answer in zip(questions.ids, questions.answers(), strict=True):
        if id in (None, row):
            [prompt] = questions.prompts([row])
            return ShowResult(config=config, id=row, messages=list(map(dict, prompt.messages)), answer=answer)
    raise InputError(f"{questions.data.where} has no row {id}. If it is in another split, pass --split all.")


def run(
    config: str,
    model: Method | str | Predictor | BatchPredictor | None = None,
    out: Source | None = None,
    *,
    data: Source | Dataset | None = None,
    split: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    control: str | None = None,
    repeat: int | None = None,
    fresh: bool = False,
    resume: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
    **settings: Any,
) -> RunResult:
    """Put a split to a method, and write its answers to `out`.

    `model` is a `Method`, or what a `Method` takes: a function, a chat model's name or "baseline:NAME". Any of a
    `Method`'s keywords may be given here too, such as `name`, `prepare`, `fit` or `base_url`.

    `limit` and `seed` draw a sample of the rows. `repeat` is the seed of `fit`, of a chat request and of the control
    `swapped`. A chat model's saved replies are reused if they are to the same requests, from the same server. A
    function is asked afresh. `resume` reuses a function's answers too, or another server's, and `fresh` reuses none.
    """
    if out is None:
        raise InputError("A run needs `out`, the file to write its answers to.")
    names = [field.name for field in fields(Method)]
    for name in settings:
        if name not in names:
            raise unknown_name("setting", name, names)
    given = without_none(settings)
    method = without_unused(replace(model, **given) if isinstance(model, Method) else Method(model, **given))
    questions = questions_for(method, config, data, split, limit, seed, control, repeat)
    questions.refuse_idle_seed()
    require_spare(out, "--out", [method.template, questions.data.dataset])
    return loop.run(method, questions, Path(out), fresh, resume, dry_run, progress)


def export(
    config: str,
    out: Source,
    *,
    format: str,
    data: Source | None = None,
    split: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    control: str | None = None,
    prepare: Prepare | None = None,
    template: Source | None = None,
    system: str | None = None,
    structured: bool = False,
    max_chars: int | None = None,
    encoding: str | None = None,
    model: str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    extra_body: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> ExportResult:
    """Write the prompts that `run` would send: as "sft" rows with their answers, or as the input of a "batch".

    The split is by default train for "sft", and for "batch" the one that is scored.
    """
    if split is None and format == exporting.SFT and task_for(config).default_split == "test":
        split = "train"
    method = Method(
        model or "",
        prepare=prepare,
        template=template,
        system=system,
        structured=structured,
        max_chars=max_chars,
        encoding=encoding,
        max_tokens=max_tokens,
        temperature=temperature,
        extra_body=extra_body,
    )
    questions = questions_for(method, config, data, split, limit, seed, control)
    questions.refuse_idle_seed()
    require_spare(out, "--out", [template, questions.data.dataset])
    return exporting.export(questions, format, endpoint_of(method, seed=None), Path(out), progress)


def questions_for(
    method: Method,
    config: str,
    data: Source | Dataset | None,
    split: str | None,
    limit: int | None,
    seed: int,
    control: str | None,
    repeat: int | None = None,
) -> Questions:
    chosen = None if control is None else Control.parse(control)
    template = None if method.template is None else Template.read(Path(method.template), method.encoding)
    return Questions(
        *open_data(config, data, split),
        limit=limit,
        seed=seed,
        control=chosen,
        max_chars=method.max_chars,
        template=template,
        system=method.system,
        structured=method.structured,
        prepare=None if method.prepare is None else Function.of(method.prepare, "prepare"),
        repeat=None if repeat is None else int(repeat),
        weigh=with_probabilities if method.probabilities else None,
    )
