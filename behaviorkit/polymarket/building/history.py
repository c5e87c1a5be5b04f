"""Which of a wallet's earlier rows a prompt lists."""

from collections.abc import Callable

import numpy as np

from behaviorkit.polymarket.building.scans import Earlier, Integers, prefix_sums
from behaviorkit.polymarket.spec import HISTORY_LIMIT

Picker = Callable[[Integers], tuple[Integers, Integers]]
"""From some targets to the rows that they list, end to end and oldest first, and how many each lists."""


def latest(earlier: Earlier) -> Picker:
    def pick(targets: Integers) -> tuple[Integers, Integers]:
        end = earlier.end[targets]
        counts = np.minimum(end - earlier.start[targets], HISTORY_LIMIT)
        return np.repeat(end - prefix_sums(counts)[1:], counts) + np.arange(counts.sum()), counts

    return pick


def latest_ended(earlier: Earlier, first: Integers, last: Integers) -> Picker:
    """The latest rows whose last block is before the target's first.

    Any number of open positions may lie between them, so runs of those are skipped in steps that halve.
    """
    soonest = [last]  # soonest[k][i]: the first ending among the 2**k rows up to i
    while 1 << len(soonest) <= (np.arange(len(last)) - earlier.start).max(initial=0):
        step = 1 << len(soonest) - 1
        soonest.append(np.concatenate([soonest[-1][:step], np.minimum(soonest[-1][step:], soonest[-1][:-step])]))

    def pick(targets: Integers) -> tuple[Integers, Integers]:
        counts = np.minimum(earlier.end[targets] - earlier.start[targets], HISTORY_LIMIT)
        ends = prefix_sums(counts)[1:]
        picks = np.empty(counts.sum(), np.int64)
        at = targets.copy()
        for back in range(counts.max(initial=0)):
            wanting = np.flatnonzero(counts > back)
            row, began = at[wanting] - 1, first[targets[wanting]]
            for level in reversed(range(len(soonest))):
                row -= (soonest[level][row] >= began) << level
            at[wanting] = picks[ends[wanting] - 1 - back] = row
        return picks, counts

    return pick
