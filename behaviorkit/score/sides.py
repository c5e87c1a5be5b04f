"""Methods on the same rows, measured as a whole or in slices. Scores, comparisons and reports all come from here."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from behaviorkit.base.errors import HubError, InputError
from behaviorkit.run.split import Columns, Data, take
from behaviorkit.run.task import Task
from behaviorkit.score.intervals import Draws
from behaviorkit.score.matching import Graded
from behaviorkit.score.metrics import Metric, measure

Side = Sequence[Graded]
"""One method's repeats. Sides that are measured together hold the same rows, in the same order."""


def shared_metrics(runs: Sequence[Graded]) -> list[Metric]:
    """Those that every run has."""
    metrics = list(runs[0].metrics.values())
    for run in runs:
        metrics = [metric for metric in metrics if metric.name in run.metrics]
    return metrics


def measure_sides(metrics: Sequence[Metric], sides: Sequence[Side], rows: Any = slice(None)) -> list[dict[str, Draws]]:
    """For each side, the mean of its repeats in each metric, on all rows or on those at these positions."""
    answers = (take(run.answers, rows) for run in chain(*sides))
    measured = iter(measure(metrics, take(sides[0][0].truth, rows), answers))
    means = []
    for side in sides:
        repeats = [next(measured) for _ in side]
        mean = {}
        for name in repeats[0]:
            mean[name] = Draws.mean([repeat[name] for repeat in repeats])
        means.append(mean)
    return means


def slicing(task: Task, data: Data) -> tuple[Columns, list[str]]:
    """For each of the task's slices, the group of every row of the data. Or else a note on why there are none."""
    try:
        return task.slices(data), []
    except (InputError, HubError) as error:  # slices may need files that a score does not
        return {}, [f"There are no slices. {error}"]


class Group(NamedTuple):
    """The rows that have one value of a slice."""

    name: str
    rows: int
    sides: list[dict[str, Draws]]
    """The headline metrics of each side."""


def measure_groups(names: np.ndarray, sides: Sequence[Side]) -> list[Group]:
    """The groups of one slice. `names` has a group's name, or None, for every row of the data."""
    run = sides[0][0]
    names = names[run.truth["row"]]
    groups = []
    for name in sorted(set(names) - {None}, key=_natural):
        rows = np.flatnonzero(names == name)
        groups.append(Group(name, len(rows), measure_sides(run.headline, sides, rows)))
    return groups


def _natural(text: str) -> tuple[bool, list[Any]]:
    """A key that sorts 5-9 before 10-29, and "under 0.6" before "0.6 to 0.9"."""
    parts = re.split(r"(\d{1,9})", text)
    return not text.startswith(("under", "<")), [int(part) if part.isdecimal() else part for part in parts]
