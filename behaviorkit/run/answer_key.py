"""The right answers of a split, and the fingerprint that identifies them."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.samples import objects
from behaviorkit.run.form import Form, fold
from behaviorkit.run.split import ALL, Columns, Data
from behaviorkit.run.task import Task


def read_truth(task: Task, data: Data) -> Columns:
    """`id`, `cluster`, `split`, each field's right answer, and `offered` where rows have their own labels."""
    return data.remembered("truth", lambda: _truth(task, data))


def _truth(task: Task, data: Data) -> Columns:
    rows = data.samples
    form = task.form
    numbers = {number.name: "number" for number in form.numbers}
    rows.require_sound("A run or a score", "id", "label", *numbers.values())
    ids = rows.texts("id")
    if len(ids.values) < len(rows):
        mend = "Take one split at a time." if data.split == ALL else "Run `behaviorbench check` on it."
        raise InputError(f"{data.where}: {rows.role('id')} repeats. {mend}")
    truth = {"id": ids.at(), "cluster": task.clusters(data), "split": objects(rows.splits)[rows.split_numbers()]}
    labels = rows.texts("label")
    truth[form.label.name] = objects([fold(label) for label in labels.values])[labels.codes]
    for name, role in numbers.items():
        truth[name] = rows.numbers(role)
    if form.label.open and rows.has("outcomes"):
        outcomes = rows.texts("outcomes")
        truth["offered"] = objects([listed and tuple(map(fold, listed)) for listed in outcomes.values])[outcomes.codes]
    return truth


def fingerprint(task: Task, data: Data) -> str:
    """A hash of the ids and right answers. It is the same for every interface, file format and order of rows."""
    return data.remembered("fingerprint", lambda: _hash(task, data))


def _hash(task: Task, data: Data) -> str:
    form = task.form
    truth = read_truth(task, data)
    order = data.samples.ranks("id").argsort()
    digest = hashlib.sha256()
    for name in ("id", form.label.name):
        digest.update("\0".join([*truth[name][order], ""]).encode())
    for number in form.numbers:
        digest.update(np.round(truth[number.name][order], 6).astype("<f8").tobytes())
    return digest.hexdigest()[:16]


def constants(form: Form, truth: Columns, outcomes: Sequence[Hashable]) -> Iterator[Columns]:
    """Answers that ignore all but each row's `outcomes`. For every metric of a label or a number, one is the best."""
    label = form.label
    true = truth[label.name]
    rows = len(true)
    if label.open:
        # Accuracy counts every row alike, and balanced accuracy every usual label.
        totals = Counter(true)
        by_row = dict.fromkeys(totals, 1.0)
        by_label = {name: (name in label.values) / total for name, total in totals.items()}
        choices = [_best_labels(true, outcomes, worth) for worth in (by_row, by_label)]
    else:
        choices = [np.full(rows, name, object) for name in label.values]
    # No metric looks at both a label and a number, so not every pair of them is needed.
    centres: list[Callable[[np.ndarray], Any]] = [np.median, _densest]
    for labels, centre in zip(choices, cycle(centres)):
        numbers = {number.name: np.full(rows, centre(truth[number.name])) for number in form.numbers}
        yield {label.name: labels} | numbers


def _best_labels(labels: np.ndarray, outcomes: Sequence[Hashable], worth: Mapping[str, float]) -> np.ndarray:
    """For each row, the label that earns the most on all the rows with its outcomes."""
    earned: dict[Hashable, dict[str, float]] = {}
    for (offer, label), count in Counter(zip(outcomes, labels, strict=True)).items():
        earned.setdefault(offer, {})[label] = count * worth[label]
    best = {offer: max(sorted(by_label), key=by_label.__getitem__) for offer, by_label in earned.items()}
    return objects([best[offer] for offer in outcomes])


def _densest(values: np.ndarray) -> float:
    """The middle of the shortest range that holds over half the values. It has the least median error."""
    ordered = np.sort(values)
    half = len(values) // 2
    start = np.argmin(ordered[half:] - ordered[: len(ordered) - half])
    return float(ordered[start] + ordered[start + half]) / 2
