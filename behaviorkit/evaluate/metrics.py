"""Metrics in the form that the bootstrap needs: a function of how often each cluster is drawn."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from behaviorkit.evaluate.bootstrap import Clusters, Statistic, ratio
from behaviorkit.evaluate.data import Columns

PerRow = Callable[[Columns, Columns], np.ndarray]
"""From the truth and the answers to a number for each row."""


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    needs_probabilities: ClassVar[bool] = False

    def applies_to(self, truth: Columns) -> bool:
        return True

    @property
    def higher_is_better(self) -> bool:
        return True

    @abstractmethod
    def statistic(self, truth: Columns, answers: Columns, clusters: Clusters) -> Statistic: ...

    def value(self, truth: Columns, answers: Columns) -> float:
        single = Clusters(np.zeros(len(truth["id"]), np.int8))
        return float(self.statistic(truth, answers, single)(np.ones((1, 1)))[0])


@dataclass(frozen=True)
class Mean(Metric):
    per_row: PerRow
    is_error: bool = True

    @property
    def higher_is_better(self) -> bool:
        return not self.is_error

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
class MedianError(Metric):
    per_row: PerRow

    @property
    def higher_is_better(self) -> bool:
        return False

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
