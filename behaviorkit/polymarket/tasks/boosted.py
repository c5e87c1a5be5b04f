"""Gradient-boosted trees on figures read from the prompts, fitted on train."""

import math
from collections.abc import Collection, Sequence
from statistics import median
from string import Formatter

import numpy as np

from behaviorkit.base.errors import require
from behaviorkit.evaluate.data import Data, sample, take
from behaviorkit.evaluate.task import NotShownError, Task
from behaviorkit.polymarket.prompts import WORDING
from behaviorkit.polymarket.tasks.baselines import Answers, Prior, answer
from behaviorkit.polymarket.tasks.shown import Line, Shown, shown_rows

TRAIN_ROWS = 50_000
_UNKNOWN = -1.0


def boosted(task: Task, data: Data, ids: Collection[str]) -> Answers:
    trees = require("sklearn.ensemble", "baselines")
    prior = Prior(task, data)
    train = data.with_split("train")
    truth = task.truth(train)
    truth = take(truth, sample(truth["id"], TRAIN_ROWS, 0))
    number = task.form.numbers[0]
    targets = dict(zip(truth["id"], zip(truth[task.form.label.name], truth[number.name], strict=True), strict=True))

    # Outcomes differ from market to market, so the class is a place in the row's list of them.
    fitted, fitted_options, features = _table(task, train, targets, prior)
    places = [_place(targets[id][0], options) for id, options in zip(fitted, fitted_options, strict=True)]
    usable = np.array(places) >= 0
    if not (usable.any() and np.ptp(features, axis=0).any()):
        raise NotShownError(
            f"baseline:boosted finds nothing in the prompts of {train.where} that it can read and that differs "
            "between rows. Use baseline:majority, or another interface."
        )
    asked, asked_options, inputs = _table(task, data, ids, prior)
    settings = {"max_depth": 4, "learning_rate": 0.05, "early_stopping": False, "random_state": 0}
    # On so few rows, threads cost more than they save whenever anything else is running.
    with require("threadpoolctl", "baselines").threadpool_limits(1):
        classes = np.array(places)[usable]
        chosen = np.full(len(asked), classes[0])
        if np.ptp(classes):
            chosen = trees.HistGradientBoostingClassifier(**settings).fit(features[usable], classes).predict(inputs)
        sizes = trees.HistGradientBoostingRegressor(loss="absolute_error", **settings)
        sizes.fit(features, np.log1p([targets[id][1] for id in fitted]))
        numbers = np.clip(np.expm1(sizes.predict(inputs)), 0, number.maximum).round(6).tolist()
    for id, options, place, value in zip(asked, asked_options, chosen, numbers, strict=True):
        yield id, answer(task, Line(options[place], value))


def _place(label: str, options: Sequence[str]) -> int:
    return options.index(label) if label in options else -1


def _table(
    task: Task, data: Data, ids: Collection[str], prior: Prior
) -> tuple[list[str], list[Sequence[str]], np.ndarray]:
    usual = task.form.label.values
    figures = [name for _, name, _, _ in Formatter().parse(WORDING[str(data.found.config.task)].profile) if name]
    order: list[str] = []
    offers: list[Sequence[str]] = []
    rows = []
    for id, shown in shown_rows(data, ids):
        options = shown.offered if shown.offered and len(shown.offered) == len(usual) else usual
        order.append(id)
        offers.append(options)
        habits = [(shown.profile or {}).get(name, _UNKNOWN) for name in figures]
        rows.append(np.array([prior.counts[one] for one in options] + habits + _features(shown, options), np.float32))
    return order, offers, np.stack(rows)


def _features(shown: Shown, options: Sequence[str]) -> list[float]:
    target, history = shown.target, shown.history or []
    about = (target.get("question"), target.get("outcome", ""))
    views = (
        history,
        history[-5:],
        [line for line in history if line.event == target.get("event")],
        [line for line in history if (line.question, line.outcome) == about],
        shown.crowd or [],
        [line for line in shown.crowd or [] if (line.question, line.outcome) == about],
    )
    price, holding = _number(target.get("last_price")), _number(target.get("holding"))
    worth = price * holding if min(price, holding) >= 0 else _UNKNOWN
    return [price, holding, worth, *(figure for lines in views for figure in _summary(lines, options))]


def _summary(lines: Sequence[Line], options: Sequence[str]) -> list[float]:
    if not lines:
        return [_UNKNOWN] * (4 + len(options))
    labels = [line.label for line in lines]
    shares = [labels.count(option) / len(lines) for option in options]
    return [len(lines), _place(labels[-1], options), lines[-1].number, median(line.number for line in lines), *shares]


def _number(text: str | None) -> float:
    try:
        value = float(text or "")
    except ValueError:
        return _UNKNOWN
    return value if math.isfinite(value) else _UNKNOWN
