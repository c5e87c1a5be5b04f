"""Gradient-boosted trees on figures of an example, fitted on the train split as the same view shows it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from statistics import median
from typing import Any

import numpy as np

from behaviorkit.base.errors import require
from behaviorkit.polymarket.prompts import names_in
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
        self._prior = Prior(view.timeline)
        self._form = view.kind.form
        self._train = replace(view, data=view.data.with_split("train"))
        self._figures = names_in(view.kind.wording.profile)

    def __call__(self, examples: Sequence[Example]) -> list[AnswerFields]:
        # On so few rows, threads cost more than they save whenever anything else is running.
        with self._threads.limit(limits=1):
            vocabulary, classifier, regressor = self._fitted
            inputs = np.stack([self._features(example, vocabulary) for example in examples])
            shares = np.zeros((len(examples), len(self._form.label.values)))
            shares[:, classifier.classes_] = classifier.predict_proba(inputs)
            numbers = np.clip(np.expm1(regressor.predict(inputs)), 0, self._form.numbers[0].maximum)
        answers = []
        for example, row, number in zip(examples, shares, numbers.round(6).tolist(), strict=True):
            options = self._options(example)
            answer = self._prior.answer(example, options[int(row.argmax())], number)
            answer["probabilities"] = dict(zip(options, row.round(6).tolist(), strict=True))
            answers.append(answer)
        return answers

    @cached_property
    def _fitted(self) -> tuple[list[str], Any, Any]:
        """The vocabulary, the classifier and the regressor."""
        data = self._train.data
        timeline = self._train.timeline
        ids = data.samples.texts("id").at()
        drawn = ids[sample(ids, TRAIN_ROWS, 0)].tolist()
        rows = timeline.places_of(data, drawn)
        vocabulary = _vocabulary(timeline.values("question", rows))

        features = []
        places = []
        for (example, _), label in zip(self._train.rows(drawn), timeline.values("label", rows), strict=True):
            features.append(self._features(example, vocabulary))
            places.append(_place(label, self._options(example)))
        inputs = np.stack(features)
        classes = np.array(places)

        if len(set(places) - {-1}) > 1:
            classifier = self._trees.HistGradientBoostingClassifier(**_SETTINGS)
            classifier.fit(inputs[classes >= 0], classes[classes >= 0])
        else:
            classifier = require("sklearn.dummy", "baselines").DummyClassifier().fit([[0]], [max(*places, 0)])
        regressor = self._trees.HistGradientBoostingRegressor(loss="absolute_error", **_SETTINGS)
        regressor.fit(inputs, np.log1p(timeline.numbers("number")[rows]))
        return vocabulary, classifier, regressor

    def _options(self, example: Example) -> Sequence[str]:
        """Outcomes differ from market to market, so the class is a place in this list."""
        offered, usual = self._prior.offered(example), self._form.label.values
        return offered if len(offered) == len(usual) else usual

    def _features(self, example: Example, vocabulary: Sequence[str]) -> np.ndarray:
        options = self._options(example)
        words = _words(example.question)
        rates = [self._prior.counts[option] for option in options]
        stated = [(example.profile_figures or {}).get(name, _UNKNOWN) for name in self._figures]
        mentioned = [word in words for word in vocabulary]
        return np.array([*rates, *stated, *_of_records(example, options), *mentioned], np.float32)


BOOSTED = Baseline(_Boosted)


def _require_features(view: WalletView) -> None:
    """With fewer features it would be a weaker baseline under the same name, and would flatter whatever beats it."""
    purpose = "baseline:boosted"
    interface = view.data.interface
    roles = ["question", *view.kind.target_roles]
    if interface in WITH_HISTORY:
        roles.append("event")
    view.timeline.require(purpose, *roles)
    require_parts(purpose, view)
    if interface == "retrieval":
        view.data.samples.require(purpose, "retrieved")


def _vocabulary(questions: Sequence[str | None]) -> list[str]:
    counts = Counter(word for question in questions for word in _words(question))
    telling = [word for word, count in counts.items() if count < len(questions)]
    return sorted(telling, key=lambda word: (-counts[word], word))[:WORDS]


@lru_cache(maxsize=1 << 14)
def _words(question: str | None) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", (question or "").lower()))


def _place(label: str, options: Sequence[str]) -> int:
    return options.index(label) if label in options else -1


def _of_records(example: Example, options: Sequence[str]) -> list[float]:
    def of_the_target(records: Sequence[Record]) -> list[Record]:
        return [record for record in records if (record.question, record.outcome) == target]

    target = example.question, example.outcome
    history = example.history or []
    others = example.retrieved or []
    price = _UNKNOWN if example.last_price is None else example.last_price
    holding = _UNKNOWN if example.holding is None else example.holding
    features = [price, holding, price * holding if min(price, holding) >= 0 else _UNKNOWN]
    of_the_event = [record for record in history if record.event == example.event]
    for records in (history, history[-5:], of_the_event, of_the_target(history), others, of_the_target(others)):
        features += _summary(records, options)
    return features


def _summary(records: Sequence[Record], options: Sequence[str]) -> list[float]:
    if not records:
        return [_UNKNOWN] * (4 + len(options))
    labels = [record.label for record in records]
    numbers = [record.number for record in records]
    shares = [labels.count(option) / len(records) for option in options]
    return [len(records), _place(labels[-1], options), numbers[-1], median(numbers), *shares]
