"""Match a file's answers to the rows that they answer."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from behaviorkit.base.errors import InputError
from behaviorkit.evaluate import predictions
from behaviorkit.evaluate.answers import Answer, Form
from behaviorkit.evaluate.data import Columns, Data, objects, sample, take
from behaviorkit.evaluate.predictions import Predictions
from behaviorkit.evaluate.task import Task
from behaviorkit.files import File


@dataclass(frozen=True)
class Graded:
    name: str
    """The file's, for messages."""
    task: Task
    data: Data
    about: Mapping[str, Any]
    """The run's header, or what the user said of a plain file."""
    fingerprint: str
    truth: Columns
    """The task's, and `row`: the position in the data."""
    answers: Columns
    """Each field, `failure`, and `threshold` where one decided the label."""
    predictions: Predictions

    @property
    def answered(self) -> int:
        return sum(failure is None for failure in self.answers["failure"])

    @property
    def threshold(self) -> float | None:
        return next((used for used in self.answers["threshold"] if used is not None), None)

    def only(self, ids: Collection[str]) -> "Graded":
        """These rows, in the order of their ids."""
        rows = np.flatnonzero([id in ids for id in self.truth["id"]])
        rows = rows[np.argsort(self.truth["id"][rows])]
        return replace(self, truth=take(self.truth, rows), answers=take(self.answers, rows))


def grade(task: Task, data: Data, file: File, about: Mapping[str, Any], threshold: float | None = None) -> Graded:
    if threshold is not None and not task.form.probability:
        raise InputError(f"{data.config} has no probability to put a threshold on. Leave --threshold out.")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Give one from 0 to 1.")
    path, truth = file.path, task.truth(data)
    fingerprint = task.fingerprint(truth)
    if about.get("data", fingerprint) != fingerprint:
        raise InputError(
            f"{path} was made for other data: fingerprint {about['data']}, from {about['source'].get('name')}. "
            f"{data.where} has {fingerprint}. Give --data the data that the run used."
        )
    truth["row"] = np.arange(len(truth["id"]))
    truth = take(truth, sample(truth["id"], about.get("limit"), about.get("seed", 0)))
    given = predictions.read(file, task)
    _refuse_foreign(path, given, set(truth["id"]), task, data)
    answers = tabulate(task.form, given.answers(task.form, truth), threshold)
    return Graded(str(path), task, data, about, fingerprint, truth, answers, given)


def tabulate(form: Form, answers: Iterable[Answer], threshold: float | None = None) -> Columns:
    decided = [decide(form, answer, threshold) for answer in answers]
    numbers = {
        one.name: np.array([answer.numbers.get(one.name, np.nan) for answer, _ in decided]) for one in form.numbers
    }
    return numbers | {
        form.label.name: objects([answer.label for answer, _ in decided]),
        "failure": objects([answer.failure for answer, _ in decided]),
        "threshold": objects([used for _, used in decided]),
    }


def decide(form: Form, answer: Answer, threshold: float | None) -> tuple[Answer, float | None]:
    """The answer, and the threshold if one gave its label. Its own label stands unless a threshold is asked for."""
    rule = form.probability
    if rule is None or rule.name not in answer.numbers or (answer.label and threshold is None):
        return answer, None
    threshold = rule.threshold if threshold is None else threshold
    return Answer(rule.above if answer.numbers[rule.name] >= threshold else rule.below, answer.numbers), threshold


def _refuse_foreign(path: Path, given: Predictions, ids: set[str], task: Task, data: Data) -> None:
    foreign = [id for id in given.rows if id not in ids]
    if not foreign:
        return
    mend = "The file was made for other data or another task, or its ids were changed: check the config and --data."
    for split in data.found.splits:
        if foreign[0] in data.with_split(split).read([])[task.id_column].to_pylist():
            mend = f"It is in the {split} split: pass --split {split}, or remove such rows."
            if split in data.splits:
                mend = "It is outside the sample that the run drew: remove such rows."
    raise InputError(
        f"{path}, line {given.rows[foreign[0]]['line']}: {task.id_column} {foreign[0][:80]} is not among the rows of "
        f"{data.where}; {len(foreign):,} of the file's {len(given.rows):,} ids are not. {mend}"
    )
