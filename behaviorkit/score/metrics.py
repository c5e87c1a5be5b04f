"""The metrics. Each reduces its rows to sums for each cluster, from which `intervals` resamples it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product, repeat
from typing import ClassVar, NamedTuple

import numpy as np

from behaviorkit.run.form import Label, Offered
from behaviorkit.run.results import CalibrationBin
from behaviorkit.run.split import Columns
from behaviorkit.score.intervals import RESAMPLES, Clusters, Draws, Scale, Statistic, resample

PerRow = Callable[[Columns, Columns], np.ndarray]
"""From the truth and the answers to a number for each row."""


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    largest: float = field(default=1, kw_only=True)
    """The most that the metric can be."""
    needs_probabilities: ClassVar[bool] = False

    def counts(self, truth: Columns) -> np.ndarray:
        """For each row, whether the metric looks at it."""
        return np.ones(len(truth["cluster"]), bool)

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
    by_cluster: bool = False
    """The mean of the clusters' means, in which a busy one counts no more than a quiet one."""

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        values = self.per_row(truth, answers)
        totals, rows = clusters.sums([values, np.ones(len(values))]).T
        if self.by_cluster:
            means = totals / rows
            return lambda weights: weights @ means / clusters.count
        return lambda weights: (weights @ totals) / (weights @ rows)


def accuracy(name: str, field: str) -> Mean:
    return Mean(name, lambda truth, answers: truth[field] == answers[field], is_error=False)


@dataclass(frozen=True)
class F1(Metric):
    """The mean of F1 over `labels`, and over `splits` if any are given. With nothing to find or found, F1 is 0."""

    field: str
    labels: tuple[str, ...]
    splits: tuple[str, ...] = ()

    def counts(self, truth: Columns) -> np.ndarray:
        return np.isin(truth["split"], self.splits) if self.splits else super().counts(truth)

    def gains_by_no_answer(self, truth: Columns, ours: Columns, theirs: Columns) -> np.ndarray:
        """A wrong label is a false alarm as well as a miss, and no label is only a miss."""
        given = theirs[self.field]
        return given.astype(bool) & (given != truth[self.field]) & ~ours[self.field].astype(bool)

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        parts = [truth["split"] == split for split in self.splits] or [True]
        hits = []
        mentions = []
        for within, label in product(parts, self.labels):
            true = (truth[self.field] == label) & within
            given = (answers[self.field] == label) & within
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

    def counts(self, truth: Columns) -> np.ndarray:
        return np.isin(truth[self.field], self.labels)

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
class Tokens(Metric):
    """The mean count of the rows that state one."""

    scale = Scale.ERROR
    needs_numbers = False

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        counts = answers[self.name]
        sums = clusters.sums([np.nan_to_num(counts), ~np.isnan(counts)])

        def mean(weights: np.ndarray) -> np.ndarray:
            totals, rows = (weights @ sums).T
            return totals / np.where(rows, rows, np.nan)

        return mean


TOKENS = {name: Tokens(name, largest=math.inf) for name in ("prompt_tokens", "completion_tokens")}


class MedianError(OfRows):
    def value(self, truth: Columns, answers: Columns) -> float:
        return float(np.median(self.per_row(truth, answers)))

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        # A median has no sums. Counts by cluster in stretches of the sorted errors lead to the one stretch to search.
        errors = self.per_row(truth, answers)
        order = errors.argsort()
        errors = errors[order]
        owners = clusters.of_row[order]
        length = len(errors)
        size = max(math.isqrt(length), length * clusters.count >> 22)
        stretches = np.split(owners, range(size, length, size))
        counts = np.stack([np.bincount(stretch, minlength=clusters.count) for stretch in stretches], 1, dtype=float)

        def ranked(weights: np.ndarray, reached: np.ndarray, rank: np.ndarray) -> np.ndarray:
            is_passed = reached <= rank
            start = is_passed.sum(axis=1) * size
            before = (reached * is_passed).max(axis=1, keepdims=True)
            rows = np.add.outer(start, np.arange(size))
            inside = before + np.take_along_axis(weights, owners.take(rows, mode="clip"), axis=1).cumsum(axis=1)
            return errors[start + (inside <= rank).sum(axis=1)]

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


def probability_terms(label: Label, truth: Columns, probabilities: Iterable[Mapping[str, float] | None]) -> Columns:
    """Each row's `Terms`, as columns."""
    allowed = map(label.allowed, offers(truth))
    return as_columns(map(row_terms, truth[label.name], allowed, probabilities))


def as_columns(rows: Iterable[Terms]) -> Columns:
    table = np.fromiter(rows, (float, len(Terms._fields)))
    return dict(zip(Terms._fields, table.T, strict=True))


def offers(truth: Columns) -> Iterable[tuple[str, ...] | None]:
    """Each row's own labels. If the data lists none, it gives None without end."""
    return truth.get("offered", repeat(None))


def row_terms(true: str, allowed: Offered, shares: Mapping[str, float] | None) -> Terms:
    if not shares:
        uniform = 1 / (len(allowed) if allowed else 2)
        return Terms(uniform, 1 - uniform, uniform, uniform)
    values = list(shares.values())
    given = shares.get(true, 0)
    top = max(values)
    # A market whose outcomes are unknown has two: the true label, and all the rest.
    others = (1 - given) ** 2 if allowed is None else math.hypot(*values) ** 2 - given * given
    return Terms(given, (1 - given) ** 2 + max(others, 0), top, (given == top) / values.count(top))


def has_probabilities(answers: Columns) -> bool:
    return bool((answers["probability_count"] > 0).any())


class ProbabilityMean(Mean):
    needs_probabilities = True


class CalibrationError(Metric):
    """The gap between the likeliest label's probability and its accuracy, over bins of equal width.

    Only the rows that have probabilities count. Equal ones for the others would be perfectly calibrated.
    """

    needs_probabilities = True

    @property
    def scale(self) -> Scale:
        return Scale.BIASED

    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic:
        bins = _bins(answers)
        gaps = answers["top_probability"] - answers["top_is_true"]
        sums = clusters.sums(gaps * (bins == number) for number in range(BINS))
        rows = clusters.sums([bins >= 0])[:, 0]
        return lambda weights: np.abs(weights @ sums).sum(axis=1) / np.maximum(weights @ rows, 1)


def probability_metrics(label: str) -> list[Metric]:
    return [
        ProbabilityMean(
            f"{label}_log_loss",
            lambda _, given: -np.log(np.maximum(given["true_probability"], FLOOR)),
            largest=-math.log(FLOOR),
        ),
        ProbabilityMean(f"{label}_brier", lambda _, given: given["squared_error"], largest=2),
        CalibrationError(f"{label}_calibration_error"),
    ]


def calibration(answers: Columns) -> list[CalibrationBin]:
    """The points of a calibration plot."""
    bins = _bins(answers)
    points = []
    for number in np.unique(bins[bins >= 0]):
        inside = bins == number
        probability = float(answers["top_probability"][inside].mean())
        accuracy = float(answers["top_is_true"][inside].mean())
        points.append(CalibrationBin(rows=int(inside.sum()), probability=probability, accuracy=accuracy))
    return points


def _bins(answers: Columns) -> np.ndarray:
    """Each row's bin, or -1 if it has no probabilities."""
    edges = np.linspace(0, 1, BINS + 1)[1:-1]
    return np.where(answers["probability_count"] > 0, edges.searchsorted(answers["top_probability"]), -1)


def measure(
    metrics: Sequence[Metric], truth: Columns, runs: Sequence[Columns], resamples: int = RESAMPLES
) -> list[dict[str, Draws]]:
    """For each run's answers to these rows, the draws of each metric."""
    clusters = Clusters(truth["cluster"])
    statistics = [metric.statistic(truth, answers, clusters) for answers, metric in product(runs, metrics)]
    drawn = resample(statistics, clusters, resamples)
    measured: list[dict[str, Draws]] = [{} for _ in runs]
    for (draws, metric), values in zip(product(measured, metrics), drawn, strict=True):
        is_counted = metric.counts(truth)
        is_by_cluster = isinstance(metric, Mean) and metric.by_cluster
        effective = clusters.count if is_by_cluster else clusters.effective_count(is_counted)
        draws[metric.name] = Draws(values, metric.scale, int(is_counted.sum()), effective, metric.largest)
    return measured
