"""Gradient-boosted trees on figures of an example, fitted on the train split as the same view shows it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from statistics import median
from string import Formatter
from typing import Any

import numpy as np

from behaviorkit.base.errors import require
from behaviorkit.polymarket.tasks.baselines import AnswerFields, Prior, require_parts
from behaviorkit.polymarket.tasks.view import WITH_HISTORY, WalletView
from behaviorkit.run.examples import Example, Record
from behaviorkit.run.split import sample
from behaviorkit.run.task import Baseline

TRAIN_ROWS = 50_000
WORDS = 64
"""How many of the commonest words in train's questions are features."""
_UNKNOWN = -1.0
_SETTINGS = {"max_depth": 4, "learning_rate": 0.05, "early_stopping": False, "random_state": 0}


class _Boosted:
    """The predictor. It is fitted when it is first called."""

    def __init__(self, view: WalletView) -> None:
        if not view.timeline.is_ours:
            _require_features(view)
        self._trees = require("sklearn.ensemble", "baselines")
        self._threads = require("threadpoolctl", "baselines").ThreadpoolController()
        self._prior, self._form = Prior(view.timeline), view.kind.form
        self._train = replace(view, data=view.data.with_split("train"))
        self._figures = [name for _, name, _, _ in Formatter().parse(view.kind.wording.profile) if name]

    def __call__(self, examples: Sequence[Example]) -> list[AnswerFields]:
        # On so few rows, threads cost more than they save whenever anything else is running.
        with self._threads.limit(limits=1):
            classifier, regressor = self._models
            inputs = np.stack(list(map(self._features, examples)))
            shares = np.zeros((len(examples), len(self._form.label.values)))
            shares[:, classifier.classes_] = classifier.predict_proba(inputs)
            numbers = np.clip(np.expm1(regressor.predict(inputs)), 0, self._form.numbers[0].maximum)
        answers = []
        for example, row, number in zip(examples, shares, numbers.round(6).tolist(), strict=True):
            options = self._options(example)
            probabilities = dict(zip(options, row.round(6).tolist(), strict=True))
            answer = self._prior.answer(example, options[int(row.argmax())], number)
            answers.append(answer | {"probabilities": probabilities})
        return answers

    @cached_property
    def _sample(self) -> tuple[list[str], np.ndarray]:
        """The ids of the train rows to learn from, and their places in the timeline."""
        data = self._train.data
        ids = data.samples.texts("id").at()
        drawn = ids[sample(ids, TRAIN_ROWS, 0)].tolist()
        return drawn, self._train.timeline.places_of(data, drawn)

    @cached_property
    def _vocabulary(self) -> list[str]:
        questions = self._train.timeline.values("question", self._sample[1])
        counts = Counter(word for question in questions for word in _words(question))
        telling = [word for word, count in counts.items() if count < len(questions)]
        return sorted(telling, key=lambda word: (-counts[word], word))[:WORDS]

    @cached_property
    def _models(self) -> tuple[Any, Any]:
        (ids, rows), timeline = self._sample, self._train.timeline
        features, places = [], []
        for (example, _), label in zip(self._train.rows(ids), timeline.values("label", rows), strict=True):
            features.append(self._features(example))
            places.append(_place(label, self._options(example)))
        inputs, classes = np.stack(features), np.array(places)
        if len(set(places) - {-1}) > 1:
            classifier = self._trees.HistGradientBoostingClassifier(**_SETTINGS)
            classifier.fit(inputs[classes >= 0], classes[classes >= 0])
        else:
            classifier = require("sklearn.dummy", "baselines").DummyClassifier().fit([[0]], [max(*places, 0)])
        regressor = self._trees.HistGradientBoostingRegressor(loss="absolute_error", **_SETTINGS)
        return classifier, regressor.fit(inputs, np.log1p(timeline.numbers("number")[rows]))

    def _options(self, example: Example) -> Sequence[str]:
        """Outcomes differ from market to market, so the class is a place in this list."""
        offered, usual = self._prior.offered(example), self._form.label.values
        return offered if len(offered) == len(usual) else usual

    def _features(self, example: Example) -> np.ndarray:
        options, words = self._options(example), _words(example.question)
        rates = [self._prior.counts[option] for option in options]
        stated = [(example.profile_figures or {}).get(name, _UNKNOWN) for name in self._figures]
        mentioned = [word in words for word in self._vocabulary]
        return np.array([*rates, *stated, *_of_records(example, options), *mentioned], np.float32)


BOOSTED = Baseline(_Boosted)


def _require_features(view: WalletView) -> None:
    """With fewer features it would be a weaker baseline under the same name, and would flatter whatever beats it."""
    purpose, interface = "baseline:boosted", view.data.interface
    view.timeline.require(
        purpose, "question", *view.kind.target_roles, *(["event"] if interface in WITH_HISTORY else [])
    )
    require_parts(purpose, view)
    if interface == "retrieval":
        view.data.samples.require(purpose, "retrieved")


@lru_cache(maxsize=1 << 14)
def _words(question: str | None) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", (question or "").lower()))


def _place(label: str, options: Sequence[str]) -> int:
    return options.index(label) if label in options else -1


def _of_records(example: Example, options: Sequence[str]) -> list[float]:
    history, others, target = example.history or [], example.retrieved or [], (example.question, example.outcome)
    views = (
        history,
        history[-5:],
        [record for record in history if record.event == example.event],
        [record for record in history if (record.question, record.outcome) == target],
        others,
        [record for record in others if (record.question, record.outcome) == target],
    )
    price, holding = (_UNKNOWN if value is None else value for value in (example.last_price, example.holding))
    worth = price * holding if min(price, holding) >= 0 else _UNKNOWN
    return [price, holding, worth, *(figure for records in views for figure in _summary(records, options))]


def _summary(records: Sequence[Record], options: Sequence[str]) -> list[float]:
    if not records:
        return [_UNKNOWN] * (4 + len(options))
    labels, numbers = [record.label for record in records], [record.number for record in records]
    shares = [labels.count(option) / len(records) for option in options]
    return [len(records), _place(labels[-1], options), numbers[-1], median(numbers), *shares]
