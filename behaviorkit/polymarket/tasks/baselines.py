"""Baselines that follow a rule. Each is a short predictor. With nothing to go on, it answers as `majority` does."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from statistics import median
from typing import Any

import numpy as np

from behaviorkit.evaluate.data import Data
from behaviorkit.evaluate.examples import Example, Record
from behaviorkit.evaluate.task import BatchPredictor, NotShownError, Task, View
from behaviorkit.polymarket.tasks import profiles, retrieved
from behaviorkit.polymarket.tasks.timeline import Timeline

Answer = dict[str, Any]
_LABEL, _NUMBER = attrgetter("label"), attrgetter("number")


class Prior:
    """What the train split says with no look at the row."""

    def __init__(self, task: Task, line: Timeline) -> None:
        line.require_train("A baseline")
        self._task, train = task, line.in_split("train")
        self._label_name, self._number_name = task.form.label.name, task.form.numbers[0].name
        counts = np.bincount(line.labels.codes[train], minlength=len(line.labels.values))
        self.counts = Counter(dict(zip(line.labels.values, counts.tolist(), strict=True)))
        self.number = float(np.median(line.amounts[train]))

    def offered(self, example: Example) -> Sequence[str]:
        """The labels to choose from. A market whose outcomes are unknown is taken to have the usual ones."""
        return self._task.offered(example) or self._task.form.label.values

    def answer(self, example: Example, label: str | None = None, number: float | None = None) -> Answer:
        """An answer in the task's form. What is not given comes from the train split."""
        label = label or max(self.offered(example), key=self.counts.__getitem__)
        return {self._label_name: label, self._number_name: self.number if number is None else number}


def majority(prior: Prior, example: Example) -> Answer:
    return prior.answer(example)


def last(prior: Prior, example: Example) -> Answer:
    """The latest label that is on offer, and the latest number."""
    history = example.history or []
    label = next(filter(prior.offered(example).__contains__, map(_LABEL, reversed(history))), None)
    return prior.answer(example, label, history[-1].number if history else None)


def frequency(prior: Prior, example: Example) -> Answer:
    """The wallet's commonest label, with each label's share as its probability, after adding one row of each."""
    offered, figures = prior.offered(example), example.profile_figures
    if figures:
        counts = {label: figures.get(label, 0) * figures["rows"] / 100 for label in offered if label in _STATED}
        label = max(counts, key=lambda label: (counts[label], prior.counts[label])) if any(counts.values()) else None
        answer = prior.answer(example, label, figures.get("confidence", figures.get("amount")))
    else:
        counts, answer = _commonest(prior, example, example.history or [])
    seen = counts if any(counts.values()) else prior.counts
    weights = [1 + seen.get(label, 0) for label in offered]
    total = sum(weights)
    answer["probabilities"] = {label: weight / total for label, weight in zip(offered, weights, strict=True)}
    return answer


def crowd(prior: Prior, example: Example) -> Answer:
    return _commonest(prior, example, example.retrieved or [])[1]


def _commonest(prior: Prior, example: Example, records: Sequence[Record]) -> tuple[dict[str, float], Answer]:
    """The counts of the labels on offer, and an answer with the commonest (of equals, the latest) and the median."""
    labels = list(map(_LABEL, reversed(records)))
    offered = prior.offered(example)
    counts: dict[str, float] = {label: labels.count(label) for label in dict.fromkeys(labels) if label in offered}
    number = median(map(_NUMBER, records)) if records else None
    return counts, prior.answer(example, max(counts, key=counts.__getitem__, default=None), number)


_STATED = ("yes", "no", "increase", "decrease", "close")
"""The labels whose shares a computed profile states."""
RULES: Mapping[str, Callable[[Prior, Example], Answer]] = {
    rule.__name__: rule for rule in (majority, last, frequency, crowd)
}
_NEEDS = {
    "last": ("the wallet's earlier rows", ("direct", "retrieval")),
    "frequency": ("the wallet's earlier rows or computed profile", ("direct", "retrieval", "profile")),
    "crowd": ("other wallets' rows", ("retrieval",)),
}
"""What a rule needs, and the interfaces that show it."""


def by_rule(task: Task, name: str, data: Data, view: View) -> BatchPredictor:
    purpose, line = f"baseline:{name}", Timeline.of(task.form, data)
    needs, interfaces = _NEEDS.get(name, ("", (data.interface,)))
    if data.interface not in interfaces:
        others = " or ".join(f"{line.task}-{interface}" for interface in interfaces)
        raise NotShownError(f"{purpose} needs {needs}, which {data.config} does not show. Run it on {others}.")
    if needs and data.interface == "profile" and not profiles.are_computed(line):
        raise NotShownError(
            f"{purpose} needs {needs}, and the profiles of {data.where} are a model's prose. "
            f"Run it on {line.task}-direct."
        )
    if name in ("last", "frequency"):
        line.require_history(purpose)
    rule, prior = RULES[name], Prior(task, line)
    if rule is crowd and not data.has(retrieved.COLUMN):
        latest = retrieved.from_support(line, purpose)
        return lambda examples: [crowd(prior, replace(example, retrieved=latest(example))) for example in examples]
    return lambda examples: [rule(prior, example) for example in examples]
