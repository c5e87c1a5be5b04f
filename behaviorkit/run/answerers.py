"""How each kind of method answers: a chat model, a user's function, and a baseline."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from typing import Any

from behaviorkit.base.errors import InputError, NotShownError, unknown_name
from behaviorkit.base.work import Progress
from behaviorkit.chat.asking import send_all
from behaviorkit.chat.log import Save
from behaviorkit.run import calling
from behaviorkit.run.examples import Example
from behaviorkit.run.form import Answer
from behaviorkit.run.method import BASELINE, Method, endpoint_of, function_of
from behaviorkit.run.questions import Questions
from behaviorkit.run.split import Columns, Data
from behaviorkit.run.task import BaselinePredictor, Task

_BASELINE_BATCH = 2048

Ask = Callable[[Sequence[str], Save], None]
"""Answers these rows, which are in the data's order, and saves each reply as it comes."""


def answerer(method: Method, questions: Questions) -> tuple[dict[str, Any], Ask]:
    """What a run file records of a method, and the function that asks it."""
    if method.kind == "function":
        function = function_of(method)
        return {"model": function.name, "code": function.version}, partial(calling.ask, function, method, questions)

    if method.kind == "baseline":
        predict = _fitted_baseline(str(method.model).removeprefix(BASELINE), questions)

        def ask_baseline(ids: Sequence[str], save: Save) -> None:
            answers = chain.from_iterable(map(predict, _batches(questions, ids)))
            for id, prediction in zip(ids, answers, strict=True):
                save(id, calling.as_reply(prediction))

        return {"model": method.model}, ask_baseline

    endpoint = endpoint_of(method, seed=questions.repeat)

    def ask_chat_model(ids: Sequence[str], save: Save) -> None:
        send_all(endpoint, questions.prompts(ids), save, has_worked=ids != questions.ids)

    return endpoint.identity | {"address": endpoint.address_hash}, ask_chat_model


def _fitted_baseline(name: str, questions: Questions) -> BaselinePredictor:
    baselines = questions.task.baselines
    data = questions.data
    if name not in baselines:
        raise unknown_name("baseline", name, baselines, data.config)
    baseline = baselines[name]
    if not baseline.runs_on(data.interface):
        others = " or ".join(f"{data.found.spec.task}-{interface}" for interface in baseline.interfaces or ())
        raise NotShownError(
            f"baseline:{name} needs {baseline.needs}, which {data.config} does not show. Run it on {others}."
        )
    return baseline.fit(questions.view)


def _batches(questions: Questions, ids: Sequence[str]) -> Iterator[list[Example]]:
    """A baseline reads no prompt, so none is made unless `prepare` must see it."""
    examples = questions.examples(ids) if questions.prepare else (example for example, _ in questions.view.rows(ids))
    return calling.in_batches(examples, _BASELINE_BATCH)


def baseline_answers(
    task: Task, data: Data, truth: Columns, names: Sequence[str], progress: Progress
) -> Iterator[tuple[str, list[Answer]]]:
    """For a report: the answers to these rows, in their order, of those baselines that can run on them.

    Making the examples costs more than answering them, so all the baselines share one pass.
    """
    questions = Questions(task, data)
    ids = truth["id"].tolist()
    offers = dict(zip(ids, truth.get("offered", repeat(None)), strict=False))
    predictors = {}
    for name in names:
        with suppress(InputError):
            predictors[name] = _fitted_baseline(name, questions)
    if not predictors:
        return
    given: dict[str, dict[str, Answer]] = {name: {} for name in predictors}
    with suppress(InputError):
        for done, batch in enumerate(_batches(questions, questions.in_order(ids))):
            progress("running baselines", done * _BASELINE_BATCH, len(ids))
            for name, predict in predictors.items():
                with suppress(InputError):
                    for example, answer in zip(batch, predict(batch), strict=True):
                        given[name][example.id] = task.form.settle(answer.items(), offers[example.id])
    for name, answers in given.items():
        if len(answers) == len(ids):
            yield name, [answers[id] for id in ids]
