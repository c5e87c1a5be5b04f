"""Baselines that follow a rule. Each is a short predictor. With nothing to go on, it answers as `majority` does."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from behaviorkit.base.errors import NotShownError
from behaviorkit.polymarket.schema import RETRIEVAL_LIMIT
from behaviorkit.polymarket.tasks import profiles
from behaviorkit.polymarket.tasks.rows import Support
from behaviorkit.polymarket.tasks.timeline import Timeline
from behaviorkit.polymarket.tasks.view import WITH_HISTORY, WalletView
from behaviorkit.run.examples import Example, Lacking, Record
from behaviorkit.run.task import Baseline, BaselinePredictor

AnswerFields = dict[str, Any]
Rule = Callable[["Prior", Example], AnswerFields]


class Prior:
    """What the train split says with no look at the row."""

    def __init__(self, timeline: Timeline) -> None:
        timeline.require_splits("A baseline")
        self._label = timeline.kind.form.label
        self._number_name = timeline.kind.form.numbers[0].name
        train = timeline.in_split("train")
        self.counts = Counter(timeline.values("label", train))
        self.number = float(np.median(timeline.numbers("number")[train]))

    def offered(self, example: Example) -> Sequence[str]:
        """The labels to choose from. A market whose outcomes are unknown is taken to have the usual ones."""
        return example.outcomes if self._label.open and example.outcomes else self._label.values

    def answer(self, example: Example, label: str | None = None, number: float | None = None) -> AnswerFields:
        """An answer in the task's form. What is not given comes from the train split."""
        label = label or max(self.offered(example), key=self.counts.__getitem__)
        return {self._label.name: label, self._number_name: self.number if number is None else number}


def majority(prior: Prior, example: Example) -> AnswerFields:
    return prior.answer(example)


def last(prior: Prior, example: Example) -> AnswerFields:
    """The latest label that is on offer, and the latest number."""
    if not example.history:
        return prior.answer(example)
    offered = prior.offered(example)
    label = next((record.label for record in reversed(example.history) if record.label in offered), None)
    return prior.answer(example, label, example.history[-1].number)


def frequency(prior: Prior, example: Example) -> AnswerFields:
    """The wallet's commonest label, with each label's share as its probability, after adding one row of each."""
    offered = prior.offered(example)
    if figures := example.profile_figures:
        counts = {label: figures.get(label, 0) * figures["rows"] / 100 for label in offered if label in _STATED}
        label = None
        if any(counts.values()):
            label = max(counts, key=lambda label: (counts[label], prior.counts[label]))
        answer = prior.answer(example, label, figures.get("confidence", figures.get("amount")))
    else:
        counts, answer = _commonest(prior, example, example.history or [])
    seen = counts if any(counts.values()) else prior.counts
    weights = [1 + seen.get(label, 0) for label in offered]
    total = sum(weights)
    answer["probabilities"] = {label: weight / total for label, weight in zip(offered, weights, strict=True)}
    return answer


def crowd(prior: Prior, example: Example) -> AnswerFields:
    return _commonest(prior, example, example.retrieved or [])[1]


def _commonest(prior: Prior, example: Example, records: Sequence[Record]) -> tuple[dict[str, float], AnswerFields]:
    """The counts of the labels on offer, and an answer with the commonest (of equals, the latest) and the median."""
    offered = prior.offered(example)
    counts: dict[str, Any] = Counter(record.label for record in reversed(records) if record.label in offered)
    number = median(record.number for record in records) if records else None
    return counts, prior.answer(example, max(counts, key=counts.__getitem__, default=None), number)


_STATED = ("yes", "no", "increase", "decrease", "close")
"""The labels whose shares a computed profile states."""


def _by_rule(rule: Rule, view: WalletView) -> BaselinePredictor:
    if rule in (last, frequency):
        require_parts(f"baseline:{rule.__name__}", view)
    prior = Prior(view.timeline)
    return lambda examples: [rule(prior, example) for example in examples]


def require_parts(purpose: str, view: WalletView) -> None:
    """Raise NotShownError unless the examples have what their interface shows of the wallet's own past."""
    if view.data.interface == "profile" and not profiles.are_computed(view.timeline):
        raise NotShownError(
            f"{purpose} needs a profile that states figures, and those of {view.data.where} are a model's "
            f"prose. Run it on {view.kind.name}-direct."
        )
    if view.data.interface in WITH_HISTORY:
        view.timeline.require_history(purpose)


def _on_other_wallets(view: WalletView) -> BaselinePredictor:
    """Where the data does not list the rows that were retrieved, they are taken from the support set by its rule."""
    predict = _by_rule(crowd, view)
    if view.data.samples.has("retrieved"):
        return predict
    purpose = "With no retrieved column, baseline:crowd"
    view.timeline.require(purpose, "event")
    view.timeline.require_sound(purpose, "clock")
    support = Support.of(view.kind, view.data.dataset, purpose)
    support.require(purpose, "event")

    def with_support(examples: list[Example]) -> Sequence[Mapping[str, Any]]:
        for example in examples:
            if isinstance(example.retrieved, Lacking) and example.time is not None:
                example.retrieved = support.latest_of_event(example.event, example.time, RETRIEVAL_LIMIT)
        return predict(examples)

    return with_support


BY_RULE = {
    "majority": Baseline(partial(_by_rule, majority)),
    "last": Baseline(partial(_by_rule, last), WITH_HISTORY, "the wallet's earlier rows"),
    "frequency": Baseline(
        partial(_by_rule, frequency), (*WITH_HISTORY, "profile"), "the wallet's earlier rows or computed profile"
    ),
    "crowd": Baseline(_on_other_wallets, ("retrieval",), "other wallets' rows"),
}
