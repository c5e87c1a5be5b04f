"""Gradient-boosted trees on figures of an example, fitted on the train split as the same view shows it."""

from collections.abc import Sequence
from statistics import median
from string import Formatter

import numpy as np

from behaviorkit.base.errors import require
from behaviorkit.evaluate.data import Data
from behaviorkit.evaluate.examples import Example, Record
from behaviorkit.evaluate.questions import Questions
from behaviorkit.evaluate.task import BatchPredictor, Task, View
from behaviorkit.polymarket.prompts import WORDING
from behaviorkit.polymarket.tasks.baselines import Answer, Prior
from behaviorkit.polymarket.tasks.timeline import Timeline

TRAIN_ROWS = 50_000
_UNKNOWN = -1.0
_SETTINGS = {"max_depth": 4, "learning_rate": 0.05, "early_stopping": False, "random_state": 0}


def boosted(task: Task, data: Data, view: View) -> BatchPredictor:
    trees = require("sklearn.ensemble", "baselines")
    # On so few rows, threads cost more than they save whenever anything else is running.
    one_thread = require("threadpoolctl", "baselines").ThreadpoolController().wrap(limits=1)
    line = Timeline.of(task.form, data)
    prior, label, number = Prior(task, line), task.form.label, task.form.numbers[0]
    figures = [name for _, name, _, _ in Formatter().parse(WORDING[line.task].profile) if name]

    def options(example: Example) -> Sequence[str]:
        """Outcomes differ from market to market, so the class is a place in this list."""
        offered = prior.offered(example)
        return offered if len(offered) == len(label.values) else label.values

    def features(example: Example) -> np.ndarray:
        stated = [(example.profile_figures or {}).get(name, _UNKNOWN) for name in figures]
        rates = [prior.counts[option] for option in options(example)]
        return np.array(rates + stated + _of_records(example, options(example)), np.float32)

    train = Questions(task, data.with_split("train"), TRAIN_ROWS)
    rows, places, numbers = [], [], []
    for example in task.examples(train.data, train.ids, view):
        rows.append(features(example))
        places.append(_place(train.answers[example.id][label.name], options(example)))
        numbers.append(train.answers[example.id][number.name])
    inputs, classes = np.stack(rows), np.array(places)
    classifier = None
    if len({*places} - {-1}) > 1:
        classifier = trees.HistGradientBoostingClassifier(**_SETTINGS)
        one_thread(classifier.fit)(inputs[classes >= 0], classes[classes >= 0])
    regressor = trees.HistGradientBoostingRegressor(loss="absolute_error", **_SETTINGS)
    one_thread(regressor.fit)(inputs, np.log1p(numbers))

    @one_thread
    def predict(examples: Sequence[Example]) -> list[Answer]:
        asked = np.stack(list(map(features, examples)))
        shares = np.zeros((len(examples), len(label.values)))
        if classifier is None:
            shares[:, max(max(places), 0)] = 1
        else:
            shares[:, classifier.classes_] = classifier.predict_proba(asked)
        sizes = np.clip(np.expm1(regressor.predict(asked)), 0, number.maximum).round(6).tolist()
        return [
            prior.answer(example, options(example)[int(row.argmax())], size)
            | {"probabilities": dict(zip(options(example), row.round(6).tolist(), strict=True))}
            for example, row, size in zip(examples, shares, sizes, strict=True)
        ]

    return predict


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
