"""Asking a user's function: fitting it, sharing the rows out among its calls, and turning its answers into replies."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from behaviorkit.base.errors import InputError, NotShownError, warn
from behaviorkit.chat import Prompt, Reply
from behaviorkit.chat.log import Save
from behaviorkit.run.examples import Example
from behaviorkit.run.functions import Function, own_traceback
from behaviorkit.run.method import Method
from behaviorkit.run.questions import Labelled, Questions

T = TypeVar("T")
Call = dict[str, str]
"""The rows of one call, as a mapping from their wallets to their ids."""
Replies = dict[str, Reply]


def ask(function: Function, method: Method, questions: Questions, ids: Sequence[str], save: Save) -> None:
    """Answer these rows. `function` is the method's predictor, or the `fit` that makes it."""
    threads = method.concurrency or 1
    calls = _calls(questions, ids, method.batch_size or 1, threads)
    predict = function if method.fit is None else _fitted(function, questions)
    examples = questions.examples([id for call in calls for id in call.values()])
    served_by = f"{function.name} (version {function.version})"
    has_failed = False

    def replies_to(batch: list[Example]) -> Replies:
        """An exception fails the rows of its call, and the first one's traceback is a warning."""
        nonlocal has_failed
        row = batch[0].id
        digests = [Prompt(example.id, example.messages).digest for example in batch]
        try:
            answers = list(predict(list(batch))) if method.batch_size else [predict(*batch)]
            if len(answers) != len(batch):
                raise ValueError(f"the function returned {len(answers):,} answers for {len(batch):,} examples")
            replies = [as_reply(answer, served_by) for answer in answers]
        except SystemExit:
            raise InputError(
                f"{function.name} called sys.exit() on row {row}. Fix it. With --resume, the saved answers are reused."
            ) from None
        except Exception as error:
            questions.view.require_unread()
            if not has_failed:
                warn(f"{function.name} failed on row {row}. Later failures are only counted.\n{own_traceback(error)}")
            has_failed = True
            detail = f"{type(error).__name__}: {error}".replace(str(Path.home()), "~")[:300]
            replies = [Reply(None, "failed", detail)] * len(batch)
        questions.view.require_unread()
        return {
            example.id: replace(reply, prompt=digest, note=example.note)
            for example, digest, reply in zip(batch, digests, replies, strict=True)
        }

    def save_all(replies: Replies) -> None:
        for id, reply in replies.items():
            save(id, reply)

    under_way: deque[tuple[Call, Future[Replies]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for call in calls:
            while len(under_way) == threads or any(call.keys() & earlier for earlier, _ in under_way):
                save_all(under_way.popleft()[1].result())
            batch = list(islice(examples, len(call)))
            if threads == 1:  # in the caller's own thread, as a function may need
                save_all(replies_to(batch))
            else:
                under_way.append((call, pool.submit(replies_to, batch)))
        for _, answering in under_way:
            save_all(answering.result())


def _fitted(fit: Function, questions: Questions) -> Function:
    def labelled(split: str) -> Labelled:
        return Labelled(replace(questions, data=data.with_split(split), limit=None))

    data = questions.data
    if "train" not in data.found.splits:
        raise NotShownError(f"{fit.name} is fitted on the train split, which {data.where} lacks.")
    if "train" in data.splits:
        warn(f"{fit.name} is fitted on the train split, so its score on those rows says little.")
    has_validation = "validation" in data.found.splits and "validation" not in data.splits
    predict = fit.or_stop(labelled("train"), labelled("validation") if has_validation else (), questions.repeat or 0)
    return Function.of(predict, f"What {fit.name} returned")


def _calls(questions: Questions, ids: Sequence[str], size: int, threads: int) -> list[Call]:
    """A wallet's later rows show the answers of its earlier ones. So a call has one row of a wallet at most.

    First come all wallets' first rows, then their second ones, and so on.
    """
    if size == threads == 1:
        return [{id: id} for id in ids]
    wallets = questions.truth["cluster" if questions.task.shows_answers else "id"]
    wallet_of = dict(zip(questions.ids, wallets, strict=True))
    rounds: dict[int, list[tuple[str, str]]] = defaultdict(list)
    asked: Counter[str] = Counter()
    for id in ids:
        wallet = wallet_of[id]
        rounds[asked[wallet]].append((wallet, id))
        asked[wallet] += 1
    calls: list[Call] = []
    for rows in rounds.values():
        calls += map(dict, in_batches(rows, size))
    return calls


def in_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def as_reply(prediction: Any, served_by: str | None = None) -> Reply:
    """A function's answer as a run file stores it."""
    if isinstance(prediction, dict | Mapping):
        prediction = _ENCODER.encode(dict(prediction))
    if not isinstance(prediction, str | None):
        raise TypeError(f"the function returned {type(prediction).__name__}, and must return a dict or text")
    return Reply(prediction, "ok" if prediction and prediction.strip() else "empty", served_by=served_by)


def _as_json(value: Any) -> Any:
    """NumPy's, PyTorch's and pandas' values as JSON takes them."""
    if hasattr(value, "items"):
        return dict(value.items())
    return value.tolist() if hasattr(value, "tolist") else float(value)


_ENCODER = json.JSONEncoder(default=_as_json)
