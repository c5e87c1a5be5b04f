"""Methods on the same rows, measured together. Scores, comparisons and reports all come from here."""

from collections.abc import Sequence
from itertools import chain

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


def measure_sides(metrics: Sequence[Metric], sides: Sequence[Side]) -> list[dict[str, Draws]]:
    """For each side, the mean of its repeats in each metric."""
    measured = iter(measure(metrics, sides[0][0].truth, [run.answers for run in chain(*sides)]))
    means = []
    for side in sides:
        repeats = [next(measured) for _ in side]
        mean = {}
        for name in repeats[0]:
            mean[name] = Draws.mean([repeat[name] for repeat in repeats])
        means.append(mean)
    return means
