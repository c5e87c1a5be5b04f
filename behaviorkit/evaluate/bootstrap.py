"""Intervals from resampling whole clusters, such as wallets, whose rows are not independent.

A resample is a vector of how often each cluster was drawn. A metric reduces its rows to sums for each cluster once,
and then all resamples are one matrix product.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.evaluate.results import Estimate

RESAMPLES = 2000
SEED = 0
_CELLS = 1 << 18
"""Weights drawn at a time: few enough to stay in the processor's cache."""

Statistic = Callable[[np.ndarray], np.ndarray]
"""From weights (resamples × clusters) to a value for each resample."""


class Clusters:
    def __init__(self, names: np.ndarray) -> None:
        # Numbered in sorted order, so that the order of rows does not change the draws.
        coded = pa.array(names).dictionary_encode()
        self.count = len(coded.dictionary)
        self.of_row = (pc.rank(coded.dictionary).to_numpy().astype(np.intp) - 1)[coded.indices.to_numpy()]

    @property
    def effective_count(self) -> float:
        """Kish's: far below `count` when a few clusters hold most rows."""
        return len(self.of_row) ** 2 / float((np.bincount(self.of_row) ** 2).sum())

    def sums(self, terms: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each cluster, and a column for each term."""
        return np.stack([np.bincount(self.of_row, term, self.count) for term in terms], axis=1)

    def weights(self, resamples: int, seed: int) -> Iterator[np.ndarray]:
        random = np.random.default_rng(seed)
        step = max(_CELLS // self.count, 1)
        for start in range(0, resamples, step):
            rows = min(step, resamples - start)
            drawn = random.integers(self.count, size=(rows, self.count))
            drawn += np.arange(rows)[:, None] * self.count
            yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def estimate(
    statistics: Sequence[Statistic], clusters: Clusters, resamples: int = RESAMPLES, seed: int = SEED
) -> list[Estimate]:
    """Each statistic with its 95% percentile interval. One cluster gives no interval.

    A statistic is NaN for a resample that has none of the rows that it is about.
    """
    values = [float(statistic(np.ones((1, clusters.count)))[0]) for statistic in statistics]
    if clusters.count < 2 or not statistics:
        return [Estimate(value=value, low=None, high=None) for value in values]
    drawn = np.hstack([[one(weights) for one in statistics] for weights in clusters.weights(resamples, seed)])
    lows, highs = np.nanquantile(drawn, [0.025, 0.975], axis=1).tolist()
    return [Estimate(value=value, low=low, high=high) for value, low, high in zip(values, lows, highs, strict=True)]


def ratio(totals: np.ndarray, rows: np.ndarray) -> Statistic:
    """A mean over rows, from each cluster's total and its number of rows."""
    return lambda weights: (weights @ totals) / (weights @ rows)


def difference(first: Statistic, second: Statistic) -> Statistic:
    """Paired: both see the same resamples."""
    return lambda weights: first(weights) - second(weights)
