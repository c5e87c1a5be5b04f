"""The metrics. Each reduces its rows to sums for each cluster, from which `intervals` resamples it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import ClassVar, NamedTuple

import numpy as np

from behaviorkit.run.form import Label, Offered
from behaviorkit.run.results import CalibrationBin
from behaviorkit.run.split import Columns
from behaviorkit.score.intervals import RESAMPLES, Clusters, Draws, Scale, Statistic, resample


def ratio(totals: np.ndarray, rows: np.ndarray) -> Statistic:
    """A mean over rows, from each cluster's total and its number of rows."""
    return lambda weights: (weights @ totals) / (weights @ rows)


PerRow = Callable[[Columns, Columns], np.ndarray]
"""From the truth and the answers to a number for each row."""


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    bad_row: float = field(default=1, kw_only=True)
    """About what one bad row adds to the metric's sum, or 0 if that has no bound."""
    needs_probabilities: ClassVar[bool] = False

    def applies_to(self, truth: Columns) -> bool:
        return True

    @property
    def scale(self) -> Scale:
        return Scale.SHARE

    @property
    def higher_is_better(self) -> bool:
        return self.scale is Scale.SHARE

    @property
    def needs_numbers(self) -> bool:
        """Whether it is an error of the answer's number, such as the amount."""
        return not self.higher_is_better and not self.needs_probabilities

    @abstractmethod
    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic: ...

    def gains_by_no_answer(self, truth: Columns, ours: Columns, theirs: Columns) -> np.ndarray:
        """The rows that we did not answer, and on which their answer would have cost us more."""
        return np.zeros(len(truth["id"]), bool)

    def value(self, truth: Columns, answers: Columns) -> float:
        single = Clusters(np.zeros(len(truth["id"]), np.int8))
        return float(self.statistic(truth, answers, single)(np.ones((1, 1)))[0])


@dataclass(frozen=True)
class OfRows(Metric):
    """A metric that sums up a figure for each row."""

    per_row: PerRow
    is_error: bool = True

    @property
    def scale(self) -> Scale:
        return Scale.ERROR if self.is_error else Scale.SHARE

    def gains_by_no_answer(self, truth: Columns, ours: Columns, theirs: Columns) -> np.ndarray:
        if not self.is_error:
            return super().gains_by_no_answer(truth, ours, theirs)
        is_unanswered = ours["probability_count"] <= 0 if self.needs_probabilities else ours["lacks_number"]
        return is_unanswered & (self.per_row(truth, ours) < self.per_row(truth, theirs))


@dataclass(frozen=True)
class Mean(OfRows):
    def _sums(self, truth: Columns, answers: Columns, clusters: Clusters) -> np.ndarray:
        values = self.per_row(truth, answers)
        return clusters.sums([values, np.ones(len(values))]).T

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        return ratio(*self._sums(truth, answers, clusters))

    def per_cluster(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        """The mean of the clusters' means: a busy one counts no more than a quiet one."""
        totals, rows = self._sums(truth, answers, clusters)
        means = totals / rows
        return lambda weights: weights @ means / clusters.count


def accuracy(name: str, field: str) -> Mean:
    return Mean(name, lambda truth, answers: truth[field] == answers[field], is_error=False)


@dataclass(frozen=True)
class F1(Metric):
    """The mean of F1 over `labels`, and over `splits` if any are given. With nothing to find or found, F1 is 0."""

    field: str
    labels: tuple[str, ...]
    splits: tuple[str, ...] = ()

    def gains_by_no_answer(self, truth: Columns, ours: Columns, theirs: Columns) -> np.ndarray:
        """A wrong label is a false alarm as well as a miss, and no label is only a miss."""
        is_wrong = theirs[self.field].astype(bool) & (theirs[self.field] != truth[self.field])
        return is_wrong & ~ours[self.field].astype(bool)

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        hits, mentions = [], []
        for within in [truth["split"] == split for split in self.splits] or [np.True_]:
            for label in self.labels:
                true, given = (truth[self.field] == label) & within, (answers[self.field] == label) & within
                hits.append(true & given)
                mentions.append(true.astype(float) + given)
        sums = clusters.sums(hits + mentions)

        def f1(weights: np.ndarray) -> np.ndarray:
            hit, mentioned = np.hsplit(weights @ sums, 2)
            return (2 * hit / np.maximum(mentioned, 1)).mean(axis=1)

        return f1


@dataclass(frozen=True)
class BalancedAccuracy(Metric):
    """The mean recall of those of `labels` that occur. Rows with any other true label are left out."""

    field: str
    labels: tuple[str, ...]

    def applies_to(self, truth: Columns) -> bool:
        return not set(self.labels).isdisjoint(truth[self.field])

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        true = [truth[self.field] == label for label in self.labels]
        right = truth[self.field] == answers[self.field]
        sums = clusters.sums([*(rows & right for rows in true), *true])

        def mean_recall(weights: np.ndarray) -> np.ndarray:
            hits, rows = np.hsplit(weights @ sums, 2)
            present = (rows > 0).sum(axis=1)
            return (hits / np.maximum(rows, 1)).sum(axis=1) / np.where(present, present, np.nan)

        return mean_recall


@dataclass(frozen=True)
class MedianError(OfRows):
    def value(self, truth: Columns, answers: Columns) -> float:
        return float(np.median(self.per_row(truth, answers)))

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        # A median has no sums. Counts by cluster in stretches of the sorted errors lead to the one stretch to search.
        errors = self.per_row(truth, answers)
        order = np.argsort(errors)
        errors, owners = errors[order], clusters.of_row[order]
        size = max(math.isqrt(len(errors)), len(errors) * clusters.count >> 22, 1)
        stretches = range(0, len(errors), size)
        counts = np.stack([np.bincount(owners[at : at + size], minlength=clusters.count) for at in stretches], axis=1)
        counts = counts.astype(float)

        def ranked(weights: np.ndarray, reached: np.ndarray, rank: np.ndarray) -> np.ndarray:
            stretch = (reached <= rank).sum(axis=1, keepdims=True)
            before = np.where(stretch, np.take_along_axis(reached, stretch - 1, axis=1), 0)
            rows = np.minimum(stretch * size + np.arange(size), len(errors) - 1)
            inside = before + np.take_along_axis(weights, owners[rows], axis=1).cumsum(axis=1)
            return errors[stretch[:, 0] * size + (inside <= rank).sum(axis=1)]

        def median(weights: np.ndarray) -> np.ndarray:
            reached = (weights @ counts).cumsum(axis=1)
            total = reached[:, -1:]
            return (ranked(weights, reached, (total - 1) // 2) + ranked(weights, reached, total // 2)) / 2

        return median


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


def probability_terms(label: Label, truth: Columns, probabilities: np.ndarray) -> Columns:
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


def has_probabilities(answers: Columns) -> bool:
    return bool((answers["probability_count"] > 0).any())


@dataclass(frozen=True)
class ProbabilityMean(Mean):
    needs_probabilities = True


@dataclass(frozen=True)
class CalibrationError(Metric):
    """The gap between the likeliest label's probability and its accuracy, over bins of equal width.

    Only the rows that have probabilities count. Equal ones for the others would be perfectly calibrated.
    """

    needs_probabilities = True

    @property
    def scale(self) -> Scale:
        return Scale.BIASED

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        given, bins = answers["probability_count"] > 0, _bins(answers)
        gaps = (answers["top_probability"] - answers["top_is_true"]) * given
        sums, rows = clusters.sums([gaps * (bins == number) for number in range(BINS)]), clusters.sums([given])[:, 0]
        return lambda weights: np.abs(weights @ sums).sum(axis=1) / np.maximum(weights @ rows, 1)


def probability_metrics(label: str) -> list[Metric]:
    return [
        ProbabilityMean(
            f"{label}_log_loss", lambda _, given: -np.log(np.maximum(given["true_probability"], FLOOR)), bad_row=5
        ),
        ProbabilityMean(f"{label}_brier", lambda _, given: given["squared_error"], bad_row=2),
        CalibrationError(f"{label}_calibration_error"),
    ]


def calibration(answers: Columns) -> list[CalibrationBin]:
    """The points of a calibration plot."""
    bins = np.where(answers["probability_count"] > 0, _bins(answers), -1)
    return [
        CalibrationBin(
            rows=int(inside.sum()),
            probability=float(answers["top_probability"][inside].mean()),
            accuracy=float(answers["top_is_true"][inside].mean()),
        )
        for inside in (bins == number for number in np.unique(bins[bins >= 0]))
    ]


def _bins(answers: Columns) -> np.ndarray:
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], answers["top_probability"])


def measure(
    metrics: Sequence[Metric], truth: Columns, runs: Iterable[Columns], resamples: int = RESAMPLES
) -> list[dict[str, Draws]]:
    """For each run's answers to these rows, the draws of each metric."""
    clusters = Clusters(truth["cluster"])
    statistics = [[metric.statistic(truth, answers, clusters) for metric in metrics] for answers in runs]
    values = iter(resample(list(chain(*statistics)), clusters, resamples))
    rows, effective = len(clusters.of_row), clusters.effective_count
    return [
        {metric.name: Draws(next(values), metric.scale, rows, effective, metric.bad_row) for metric in metrics}
        for _ in statistics
    ]
