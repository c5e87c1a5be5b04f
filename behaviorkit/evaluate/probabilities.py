"""Metrics of the probabilities that answers give for their labels. A row without any counts as uniform."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np

from behaviorkit.evaluate.answers import PROBABILITIES, Label, Offered
from behaviorkit.evaluate.bootstrap import Clusters, Statistic
from behaviorkit.evaluate.data import Columns
from behaviorkit.evaluate.metrics import Mean, Metric
from behaviorkit.evaluate.results import CalibrationBin

FLOOR = 1e-6
"""The least probability that log loss counts, so that one row cannot make it infinite."""
BINS = 10


class Terms(NamedTuple):
    """What one row's probabilities add to the metrics."""

    true_probability: float
    squared_error: float
    top_probability: float
    top_is_true: float
    """1 if the likeliest label is the true one. Labels that tie share it."""


def terms(label: Label, truth: Columns, probabilities: np.ndarray) -> Columns:
    """Each row's `Terms`, as columns."""
    allowed = map(label.allowed, truth.get("offered", repeat(None)))
    rows = np.fromiter(map(_terms, truth[label.name], allowed, probabilities), (float, len(Terms._fields)))
    return dict(zip(Terms._fields, rows.T, strict=True))


def _terms(true: str, allowed: Offered, shares: Mapping[str, float] | None) -> Terms:
    if not shares:
        uniform = 1 / (len(allowed) if allowed else 2)
        return Terms(uniform, 1 - uniform, uniform, uniform)
    values = list(shares.values())
    given, top = shares.get(true, 0), max(values)
    # A market whose outcomes are unknown has two: the true label, and all the rest.
    others = (1 - given) ** 2 if allowed is None else math.hypot(*values) ** 2 - given * given
    return Terms(given, (1 - given) ** 2 + max(others, 0), top, (given == top) / values.count(top))


def are_given(answers: Columns) -> bool:
    return "true_probability" in answers and any(answers[PROBABILITIES])


@dataclass(frozen=True)
class ProbabilityMean(Mean):
    needs_probabilities = True


@dataclass(frozen=True)
class CalibrationError(Metric):
    """The gap between the likeliest label's probability and its accuracy, over bins of equal width."""

    needs_probabilities = True

    @property
    def higher_is_better(self) -> bool:
        return False

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        gaps, bins = answers["top_probability"] - answers["top_is_true"], _bins(answers)
        sums = clusters.sums([gaps * (bins == number) for number in range(BINS)])
        rows = np.bincount(clusters.of_row)
        return lambda weights: np.abs(weights @ sums).sum(axis=1) / (weights @ rows)


def metrics(label: str) -> list[Metric]:
    return [
        ProbabilityMean(f"{label}_log_loss", lambda _, given: -np.log(np.maximum(given["true_probability"], FLOOR))),
        ProbabilityMean(f"{label}_brier", lambda _, given: given["squared_error"]),
        CalibrationError(f"{label}_calibration_error"),
    ]


def calibration(answers: Columns) -> list[CalibrationBin]:
    """The points of a calibration plot."""
    bins = _bins(answers)
    return [
        CalibrationBin(
            rows=int(inside.sum()),
            probability=float(answers["top_probability"][inside].mean()),
            accuracy=float(answers["top_is_true"][inside].mean()),
        )
        for inside in (bins == number for number in np.unique(bins))
    ]


def _bins(answers: Columns) -> np.ndarray:
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], answers["top_probability"])
