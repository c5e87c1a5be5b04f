"""How each kind of method answers: a chat model, a user's function, and a baseline."""

import json
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice, repeat
from pathlib import Path
from typing import Any, TypeVar

from behaviorkit.base.errors import InputError, NotShownError, unknown_name, warn
from behaviorkit.base.work import Progress
from behaviorkit.chat import Prompt, Reply, asking
from behaviorkit.run.examples import Example
from behaviorkit.run.form import Answer
from behaviorkit.run.functions import Function, own_traceback
from behaviorkit.run.method import BASELINE, Method, endpoint_of, function_of
from behaviorkit.run.questions import Labelled, Questions
from behaviorkit.run.split import Columns, Data
from behaviorkit.run.task import Task

_BASELINE_BATCH = 2048

T = TypeVar("T")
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


def answerer(method: Method, questions: Questions) -> Answerer:
    if method.kind == "function":
        return OwnFunction(method, questions)
    return FittedBaseline(method, questions) if method.kind == "baseline" else ChatModel(method, questions)


class ChatModel(Answerer):
    def __init__(self, method: Method, questions: Questions) -> None:
        super().__init__(method, questions)
        self._endpoint = endpoint_of(method, seed=questions.repeat)
        self.identity = self._endpoint.identity | {"address": self._endpoint.address_hash}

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
        for example, reply in self._replies(self._calls(ids)):
            save(example.id, reply)

    def _calls(self, ids: Collection[str]) -> list[dict[str, str]]:
        """The rows of each call, as a mapping from their wallets to their ids.

        A wallet's later rows show the answers of its earlier ones. So a call has one row of a wallet at most: first
        come all wallets' first rows, then their second ones, and so on.
        """
        questions, size = self.questions, self.method.batch_size or 1
        wallet_of = dict(zip(questions.ids, questions.truth["cluster"], strict=True))
        if not questions.task.shows_answers:
            wallet_of = {id: id for id in wallet_of}
        if size == 1 and (self.method.concurrency or 1) == 1:
            return [{wallet_of[id]: id} for id in questions.in_order(ids)]
        rounds: dict[int, list[str]] = defaultdict(list)
        asked = Counter[str]()
        for id in questions.in_order(ids):
            rounds[asked[wallet_of[id]]].append(id)
            asked[wallet_of[id]] += 1
        return [{wallet_of[id]: id for id in batch} for rows in rounds.values() for batch in _in_batches(rows, size)]

    def _replies(self, calls: Sequence[dict[str, str]]) -> Iterator[tuple[Example, Reply]]:
        predict, threads = self._predict, self.method.concurrency or 1
        examples = self.questions.examples_in([id for call in calls for id in call.values()])
        if threads == 1:  # in the caller's own thread, as a function may need
            for call in calls:
                yield from self._ask(predict, list(islice(examples, len(call))))
            return
        with ThreadPoolExecutor(threads) as pool:
            under_way: deque[tuple[dict[str, str], Future[list[tuple[Example, Reply]]]]] = deque()
            for call in calls:
                while len(under_way) == threads or any(call.keys() & earlier.keys() for earlier, _ in under_way):
                    yield from under_way.popleft()[1].result()
                under_way.append((call, pool.submit(self._ask, predict, list(islice(examples, len(call))))))
            while under_way:
                yield from under_way.popleft()[1].result()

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
                f"{name} called sys.exit() on row {row}. Fix it. With --resume, the saved answers are reused."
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


def _in_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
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
