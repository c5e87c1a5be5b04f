"""How each kind of method answers: a chat model, a user's function, and a baseline."""

import json
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from behaviorkit.base.errors import InputError, NotShownError, unknown_name, warn
from behaviorkit.base.work import Progress
from behaviorkit.chat import Prompt, Reply, asking
from behaviorkit.evaluate.answers import Answer
from behaviorkit.evaluate.data import Columns, Data
from behaviorkit.evaluate.examples import Example
from behaviorkit.evaluate.functions import Function, own_traceback
from behaviorkit.evaluate.method import BASELINE, Method, endpoint_of, function_of
from behaviorkit.evaluate.questions import Labelled, Questions
from behaviorkit.evaluate.task import Task

FEW_ROWS = 10
"""How many saved rows are tried again, at the least, before a run resumes."""
_RECHECK_SECONDS = 3
_SAME_NUMBER = 1e-6
_BASELINE_BATCH = 2048

Save = Callable[[str, Reply], None]


class Answerer(ABC):
    """A method that is set to answer some questions."""

    identity: dict[str, Any]
    """What a run file records of it."""

    def __init__(self, method: Method, questions: Questions) -> None:
        self.method, self.questions = method, questions

    @abstractmethod
    def answer(self, ids: Collection[str], saved: Mapping[str, Reply], save: Save) -> None:
        """Answer these rows, and save each reply as it comes."""

    def has_changed(self, saved: Mapping[str, Reply]) -> bool:
        """Whether the method now gives other answers than these saved ones."""
        return False


def answerer(method: Method, questions: Questions) -> Answerer:
    if method.kind == "function":
        return OwnFunction(method, questions)
    return FittedBaseline(method, questions) if method.kind == "baseline" else ChatModel(method, questions)


class ChatModel(Answerer):
    def __init__(self, method: Method, questions: Questions) -> None:
        super().__init__(method, questions)
        self._endpoint = endpoint_of(method, seed=questions.repeat)
        self.identity = self._endpoint.identity

    def answer(self, ids: Collection[str], saved: Mapping[str, Reply], save: Save) -> None:
        asking.send_all(self._endpoint, self.questions.prompts(ids), saved, save)


class OwnFunction(Answerer):
    def __init__(self, method: Method, questions: Questions) -> None:
        super().__init__(method, questions)
        self._function = function_of(method)
        self._has_failed = False
        self.identity = {"model": self._function.name, "code": self._function.version}

    @cached_property
    def _predict(self) -> Function:
        if self.method.fit is None:
            return self._function
        data = self.questions.data
        if "train" not in data.found.splits:
            raise NotShownError(f"{self._function.name} is fitted on the train split, which {data.where} lacks.")
        if "train" in data.splits:
            warn(f"{self._function.name} is fitted on the train split, so its score on those rows says little.")
        train = self._labelled("train")
        has_validation = "validation" in data.found.splits and "validation" not in data.splits
        validation = self._labelled("validation") if has_validation else ()
        fitted = self._function.or_stop(train, validation, self.questions.repeat or 0)
        return Function.of(fitted, f"What {self._function.name} returned")

    def _labelled(self, split: str) -> Labelled:
        return Labelled(replace(self.questions, data=self.questions.data.with_split(split), limit=None))

    def answer(self, ids: Collection[str], saved: Mapping[str, Reply], save: Save) -> None:
        for example, reply in self._replies(self.questions.examples(ids)):
            save(example.id, reply)

    def _replies(self, examples: Iterable[Example]) -> Iterator[tuple[Example, Reply]]:
        predict, threads = self._predict, self.method.concurrency or 1
        batches = _in_batches(examples, self.method.batch_size or 1)
        if threads == 1:  # in the caller's own thread, as a function may need
            for batch in batches:
                yield from self._ask(predict, batch)
            return
        with ThreadPoolExecutor(threads) as pool:
            under_way: deque[Future[list[tuple[Example, Reply]]]] = deque()
            for batch in batches:
                under_way.append(pool.submit(self._ask, predict, batch))
                if len(under_way) == threads:
                    yield from under_way.popleft().result()
            while under_way:
                yield from under_way.popleft().result()

    def _ask(self, predict: Function, batch: list[Example]) -> list[tuple[Example, Reply]]:
        """The replies of one call. An exception fails its rows, and the first one's traceback is a warning."""
        name, row = self._function.name, batch[0].id
        digests = [Prompt(example.id, example.messages).digest for example in batch]
        try:
            answers = list(predict(list(batch))) if self.method.batch_size else [predict(batch[0])]
            if len(answers) != len(batch):
                raise ValueError(f"the function returned {len(answers):,} answers for {len(batch):,} examples")
            replies = [_reply(answer, f"{name} (version {self._function.version})") for answer in answers]
        except SystemExit:
            raise InputError(
                f"{name} called sys.exit() on row {row}. The answers so far are saved. Fix it, and run again."
            ) from None
        except Exception as error:
            self.questions.view.require_unread()
            if not self._has_failed:
                warn(f"{name} failed on row {row}. Later failures are only counted.\n{own_traceback(error)}")
            self._has_failed = True
            detail = f"{type(error).__name__}: {error}".replace(str(Path.home()), "~")[:300]
            replies = [Reply(None, "failed", detail)] * len(batch)
        self.questions.view.require_unread()
        return [
            (example, replace(reply, prompt=digest, note=example.note))
            for example, reply, digest in zip(batch, replies, digests, strict=True)
        ]

    def has_changed(self, saved: Mapping[str, Reply]) -> bool:
        """Ask saved rows again. If one differs, tell a changed method from one that draws at random."""
        few = spread(self.questions.in_order(saved))
        examples = chain(self.questions.examples(few), self.questions.examples(saved.keys() - few))
        now: dict[str, Reply] = {}
        differing: list[str] = []
        for example, reply in self._replies(examples):
            if not now:
                deadline = time.monotonic() + _RECHECK_SECONDS
            now[example.id] = reply
            if not _is_same_reply(reply, saved[example.id]):
                differing.append(example.id)
            if len(now) >= FEW_ROWS and (differing or time.monotonic() > deadline):
                break
        if not differing:
            return False
        again = list(dict.fromkeys([*differing, *now]))[:FEW_ROWS]
        twice = chain(self.questions.examples(again), self.questions.examples(again))
        if all(_is_same_reply(reply, now[example.id]) for example, reply in self._replies(twice)):
            return True
        warn(
            f"{self._function.name} answers the same row differently each time, so a change in it cannot be seen. "
            "Its saved answers are reused. If it has changed, pass --fresh."
        )
        return False


class FittedBaseline(Answerer):
    def __init__(self, method: Method, questions: Questions) -> None:
        super().__init__(method, questions)
        task, data, name = questions.task, questions.data, str(method.model).removeprefix(BASELINE)
        if name not in task.baselines:
            raise unknown_name("baseline", name, task.baselines, data.config)
        baseline = task.baselines[name]
        if not baseline.runs_on(data.interface):
            others = " or ".join(f"{data.found.spec.task}-{interface}" for interface in baseline.interfaces or ())
            raise NotShownError(
                f"{method.model} needs {baseline.needs}, which {data.config} does not show. Run it on {others}."
            )
        self._predict = baseline.fit(questions.view)
        self.identity = {"model": method.model}

    def predictions(self, ids: Collection[str]) -> Iterator[tuple[Example, Mapping[str, Any]]]:
        """A baseline reads no prompt, so none is made unless `prepare` must see it."""
        questions = self.questions
        parts = (example for example, _ in questions.view.rows(questions.in_order(ids)))
        for batch in _in_batches(questions.examples(ids) if questions.prepare else parts, _BASELINE_BATCH):
            yield from zip(batch, self._predict(batch), strict=True)

    def answer(self, ids: Collection[str], saved: Mapping[str, Reply], save: Save) -> None:
        for example, prediction in self.predictions(ids):
            save(example.id, _reply(prediction))


def baseline_answers(
    task: Task, data: Data, truth: Columns, names: Sequence[str], progress: Progress
) -> dict[str, Iterable[Answer]]:
    """For a report: the answers to these rows, in their order, of those baselines that can run on them."""
    questions, ids = Questions(task, data), truth["id"].tolist()
    offers = dict(zip(ids, truth.get("offered", repeat(None)), strict=False))
    answers: dict[str, Iterable[Answer]] = {}
    for done, name in enumerate(names):
        progress("running baselines", done, len(names))
        with suppress(InputError):
            predictions = FittedBaseline(Method(BASELINE + name), questions).predictions(ids)
            given = {row.id: task.form.settle(answer.items(), offers[row.id]) for row, answer in predictions}
            answers[name] = [given[id] for id in ids]
    return answers


def spread(ids: Sequence[str]) -> list[str]:
    """A few of these ids, from all along them."""
    return list(ids[:: max(len(ids) // FEW_ROWS, 1)][:FEW_ROWS])


def _in_batches(examples: Iterable[Example], size: int) -> Iterator[list[Example]]:
    remaining = iter(examples)
    while batch := list(islice(remaining, size)):
        yield batch


def _reply(prediction: Any, served_by: str | None = None) -> Reply:
    """A function's answer as a run file stores it."""
    if isinstance(prediction, dict | Mapping):
        prediction = _ENCODER.encode(dict(prediction))
    if not (prediction is None or isinstance(prediction, str)):
        raise TypeError(f"the function returned {type(prediction).__name__}, and must return a dict or text")
    return Reply(prediction, "ok" if prediction and prediction.strip() else "empty", served_by=served_by)


def _as_json(value: Any) -> Any:
    """NumPy's, PyTorch's and pandas' values as JSON takes them."""
    if hasattr(value, "items"):
        return dict(value.items())
    return value.tolist() if hasattr(value, "tolist") else float(value)


_ENCODER = json.JSONEncoder(default=_as_json)


def _is_same_reply(first: Reply, second: Reply) -> bool:
    if first.status != second.status:
        return False
    if first.response == second.response:
        return True
    try:
        return _is_same_value(json.loads(first.response or ""), json.loads(second.response or ""))
    except ValueError:
        return False


def _is_same_value(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_is_same_value(first[key], second[key]) for key in first)
    if isinstance(first, int | float) and isinstance(second, int | float):
        return abs(first - second) <= _SAME_NUMBER or repr(first) == repr(second)  # NaN is the same as itself
    return bool(first == second)
