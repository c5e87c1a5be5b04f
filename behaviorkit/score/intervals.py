"""95% intervals, for rows that come in clusters such as wallets, and for methods whose seeds differ.

The standard error comes from resampling whole clusters. A resample is a vector of how often each cluster was drawn, so
a metric reduces its rows to sums for each cluster once, and then all resamples are one matrix product.
docs/scoring.md names the sources of the steps from there to an interval.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.run.results import Estimate

RESAMPLES = 2000
SEED = 0
_CELLS = 1 << 18
"""Weights drawn at a time: few enough to stay in the processor's cache."""
P = 0.05
_Z = 1.959964
_LEAST_P = 1e-9
_BAD_ROW = 5
"""The most that one bad row is taken to add to a sum. As a log loss, it is a probability of under 1%."""

Statistic = Callable[[np.ndarray], np.ndarray]
"""From weights (resamples × clusters) to a value for each resample."""


class Clusters:
    def __init__(self, names: np.ndarray) -> None:
        # Numbered in sorted order, so that the order of rows does not change the draws.
        coded = pa.array(names).dictionary_encode()
        self.count = len(coded.dictionary)
        self.of_row = (pc.rank(coded.dictionary).to_numpy().astype(np.intp) - 1)[coded.indices.to_numpy()]

    def effective_count(self, is_counted: np.ndarray) -> float:
        """Kish's, among these rows: far below `count` when a few clusters hold most of them."""
        sizes = np.bincount(self.of_row, is_counted)
        return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1))

    def sums(self, terms: Iterable[np.ndarray]) -> np.ndarray:
        """A row for each cluster, and a column for each term."""
        return np.column_stack([np.bincount(self.of_row, term) for term in terms])

    def weights(self, resamples: int) -> Iterator[np.ndarray]:
        random = np.random.default_rng(SEED)
        step = max(_CELLS // self.count, 1)
        for start in range(0, resamples, step):
            rows = min(step, resamples - start)
            drawn = random.integers(self.count, size=(rows, self.count))
            drawn += np.arange(rows)[:, None] * self.count
            yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def resample(statistics: Sequence[Statistic], clusters: Clusters, resamples: int = RESAMPLES) -> list[np.ndarray]:
    """Each statistic on the rows themselves, and then on the same resamples. One cluster gives only the value."""
    batches = chain([np.ones((1, clusters.count))], clusters.weights(resamples) if clusters.count > 1 else [])
    drawn = []
    for weights in batches:
        drawn.append([statistic(weights) for statistic in statistics])
    return list(np.hstack(drawn))


class Scale(Enum):
    """What kind of figure it is, which gives its interval its shape."""

    SHARE = auto()
    """From 0 to 1, as accuracy is."""
    ERROR = auto()
    """From 0 up."""
    BIASED = auto()
    """Chance alone raises it, so it has no honest interval."""


@dataclass(frozen=True)
class Draws:
    """A figure on the rows themselves, and then on each resample.

    The same clusters always give the same resamples. So the difference of two runs' draws is their paired difference,
    and the mean of several repeats' draws is the draws of their mean.
    """

    values: np.ndarray
    scale: Scale
    rows: int
    clusters: float
    """Their effective number."""
    largest: float
    """The most that the figure can be."""
    repeats: tuple[Sequence[float], ...] = ()
    """For each method that was run several times, the figure of each repeat."""
    is_difference: bool = False

    @classmethod
    def mean(cls, repeats: Sequence["Draws"]) -> "Draws":
        if len(repeats) == 1:
            return repeats[0]
        values = np.mean([repeat.values for repeat in repeats], axis=0)
        return replace(repeats[0], values=values, repeats=([repeat.value for repeat in repeats],))

    def __sub__(self, other: "Draws") -> "Draws":
        # A mean of equal repeats can be off in its last digit, and adding 0 turns -0.0 into 0.0.
        values = (self.values - other.values).round(10) + 0
        return replace(self, values=values, repeats=self.repeats + other.repeats, is_difference=True)

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def sd(self) -> float | None:
        """The standard deviation of one method's repeats, if it has several."""
        return float(np.std(self.repeats[0], ddof=1)) if self.repeats and not self.is_difference else None

    def sign(self) -> int:
        """1 if the interval is above 0, -1 if it is below, and otherwise 0."""
        low, high = self.interval() or (0, 0)
        return (low > 0) - (high < 0)

    def estimate(self) -> Estimate:
        low, high = self.interval() or (None, None)
        return Estimate(value=self.value, low=low, high=high)

    def interval(self) -> tuple[float, float] | None:
        """The 95% interval. An error that has no bound and shows no spread at all has none."""
        if len(self.values) == 1 or self.scale is Scale.BIASED:
            return None
        value = self.value
        margin = self._margin()
        if self.scale is Scale.SHARE and not self.is_difference:
            return self._of_share(margin)
        if margin < 1e-12:
            return None
        if self.is_difference:
            return max(value - margin, -self.largest), min(value + margin, self.largest)
        if value < 1e-12:
            return 0, min(value + margin, self.largest)
        # Errors are skewed, and their variance grows with their mean.
        lift = margin**2 / value / 2
        reach = math.sqrt(margin**2 + lift**2)
        return value + lift - reach, min(value + lift + reach, self.largest)

    def p_value(self) -> float | None:
        """Of a difference, two-sided: the interval that just reaches 0 is that of the confidence 1 - p."""
        from scipy.optimize import brentq

        size = abs(self.value)
        if self.interval() is None:
            return None
        if self._margin(_LEAST_P) <= size:
            return _LEAST_P
        return float(brentq(lambda p: self._margin(p) - size, _LEAST_P, 1)) if size else 1.0

    def _margin(self, p: float = P) -> float:
        """Half the width of a symmetric interval. The clusters and each method's seeds have their own Student's t."""
        clusters = max(self.clusters, 2)
        variance = np.nanvar(self.values[1:]) * clusters / (clusters - 1)  # a resample may lack a metric's rows
        # Rare mistakes may all be missing from the rows at hand, so each side is given one more.
        bad_row = min(self.largest, _BAD_ROW) if math.isfinite(self.largest) else 0
        if self.is_difference:
            variance += 2 * (bad_row / self.rows) ** 2
        elif self.scale is Scale.ERROR:
            variance += (bad_row / self.rows) ** 2
        margins = [_t(clusters - 1, p) * math.sqrt(variance)]
        for figures in self.repeats:
            margins.append(_t(len(figures) - 1, p) * np.std(figures, ddof=1) / math.sqrt(len(figures)))
        return math.hypot(*margins)

    def _of_share(self, margin: float) -> tuple[float, float]:
        """Wilson's interval, for the number of independent rows that would give this margin."""
        share = self.value
        spread = share * (1 - share)
        freedom = (_Z / _t(max(self.clusters, 2) - 1)) ** 2
        rows = self.clusters * freedom  # with no mistake at all, nothing shows how far a cluster's rows go together
        if spread > 1e-12:
            rows = min(spread * (_Z / max(margin, 1e-12)) ** 2, self.rows * freedom)
        pull = _Z**2 / rows
        centre = (share + pull / 2) / (1 + pull)
        reach = math.sqrt(spread * pull + pull**2 / 4) / (1 + pull)
        return max(min(centre - reach, share), 0), min(max(centre + reach, share), 1)


def _t(degrees_of_freedom: float, p: float = P) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 1 - p / 2))
