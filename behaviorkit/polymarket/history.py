"""Which of a wallet's rows count as earlier than another. The build, examples and audit all use this one rule."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from behaviorkit.polymarket.running_totals import (
    Flags,
    Integers,
    changes,
    first_row,
    prefix_sums,
    running_max,
    spans,
    timeline,
)
from behaviorkit.polymarket.schema import HISTORY_LIMIT


@dataclass(frozen=True)
class Earlier:
    """The rows that each row may look back on are `order[start:end]`. Rows are sorted by wallet and then by time."""

    wallet: np.ndarray
    start: Integers
    end: Integers
    order: Integers | slice
    blocks: tuple[Integers, Integers] | None = None
    """Each row's first and last block, where only rows that have ended count."""

    @classmethod
    def in_order(cls, wallet: np.ndarray) -> "Earlier":
        """Every row before this one: Belief's rolling history."""
        return cls(wallet, first_row(changes(wallet)), np.arange(len(wallet)), slice(None))

    @classmethod
    def by_block(cls, wallet: np.ndarray, clock: Integers) -> "Earlier":
        """The rows of earlier blocks: Trade's history."""
        return cls(wallet, first_row(changes(wallet)), first_row(changes(wallet, clock)), slice(None))

    @classmethod
    def ended(cls, wallet: np.ndarray, first: Integers, last: Integers) -> "Earlier":
        """The rows whose last block is before this row's first: Belief's settled history."""
        endings = timeline(wallet, last)
        order = np.argsort(endings, kind="stable")
        end = np.searchsorted(endings[order], timeline(wallet, first))
        return cls(wallet, first_row(changes(wallet)), end, order, (first, last))

    @cached_property
    def count(self) -> Integers:
        return self.end - self.start

    def total(self, values: np.ndarray) -> Integers:
        sums = prefix_sums(values[self.order])
        return sums[self.end] - sums[self.start]

    def mean(self, values: np.ndarray) -> NDArray[np.float64]:
        """The mean over each row's earlier rows, or 0 where there are none."""
        return self.total(values) / np.maximum(self.count, 1)

    def largest(self, values: Integers) -> Integers:
        return np.where(self.count > 0, running_max(values[self.order], changes(self.wallet))[self.end - 1], 0)

    def distinct(self, ids: np.ndarray) -> Integers:
        _, firsts = np.unique(timeline(self.wallet, ids[self.order]), return_index=True)
        is_first = np.zeros(len(ids), bool)
        is_first[np.arange(len(ids))[self.order][firsts]] = True
        return self.total(is_first)

    def include(self, ids: np.ndarray) -> Flags:
        """Whether an earlier row has the same id as the row itself."""
        keys = timeline(self.wallet, ids)
        distinct, firsts = np.unique(keys[self.order], return_index=True)
        return firsts[np.searchsorted(distinct, keys)] < self.end

    def latest(self, targets: Integers, limit: int = HISTORY_LIMIT) -> tuple[Integers, Integers]:
        """The latest earlier rows of each target, oldest first and end to end, and how many each target has."""
        counts = np.minimum(self.count[targets], min(limit, len(self.wallet)))
        if self.blocks is None:
            return spans(self.end[targets], counts), counts
        # Any number of open positions may lie between the rows that have ended, so they are skipped in halving steps.
        ends = prefix_sums(counts)[1:]
        picks = np.empty(counts.sum(), np.int64)
        at = targets.copy()
        for back in range(counts.max(initial=0)):
            wanting = np.flatnonzero(counts > back)
            row, began = at[wanting] - 1, self.blocks[0][targets[wanting]]
            for level in reversed(range(len(self._soonest_endings))):
                row -= (self._soonest_endings[level][row] >= began) << level
            at[wanting] = picks[ends[wanting] - 1 - back] = row
        return picks, counts

    def latest_of_each(self, targets: Integers, limit: int = HISTORY_LIMIT) -> list[Integers]:
        picks, counts = self.latest(targets, limit)
        return [picks[start:end] for start, end in pairwise(prefix_sums(counts).tolist())]

    def all_of(self, target: int) -> Integers:
        """All the earlier rows of one target, oldest first."""
        start, end = self.start[target], self.end[target]
        return np.arange(start, end) if isinstance(self.order, slice) else np.sort(self.order[start:end])

    @cached_property
    def _soonest_endings(self) -> list[Integers]:
        """Item i of level k is the first ending among the 2**k rows up to row i."""
        assert self.blocks
        levels = [self.blocks[1]]
        while 1 << len(levels) <= (np.arange(len(self.start)) - self.start).max(initial=0):
            step = 1 << len(levels) - 1
            levels.append(np.concatenate([levels[-1][:step], np.minimum(levels[-1][step:], levels[-1][:-step])]))
        return levels
