"""Which of a wallet's rows count as earlier than another. The build, examples and audit all use this one rule."""

from dataclasses import dataclass
from functools import cached_property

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
    end: Integers
    order: Integers | slice
    blocks: tuple[Integers, Integers] | None = None
    """Each row's first and last block, where only rows that have ended count."""

    @classmethod
    def in_order(cls, wallet: np.ndarray) -> "Earlier":
        """Every row before this one: Belief's rolling history."""
        return cls(wallet, np.arange(len(wallet)), slice(None))

    @classmethod
    def by_block(cls, wallet: np.ndarray, clock: Integers) -> "Earlier":
        """The rows of earlier blocks: Trade's history."""
        return cls(wallet, first_row(changes(wallet, clock)), slice(None))

    @classmethod
    def ended(cls, wallet: np.ndarray, first: Integers, last: Integers) -> "Earlier":
        """The rows whose last block is before this row's first: Belief's settled history."""
        endings = timeline(wallet, last)
        order = np.argsort(endings, kind="stable")
        end = np.searchsorted(endings[order], timeline(wallet, first))
        return cls(wallet, end, order, (first, last))

    @cached_property
    def start(self) -> Integers:
        return first_row(changes(self.wallet))

    @cached_property
    def count(self) -> Integers:
        return self.end - self.start

    def mean(self, values: np.ndarray) -> NDArray[np.float64]:
        """The mean of whole numbers over each row's earlier rows, or 0 where there are none."""
        sums = prefix_sums(values[self.order])
        return (sums[self.end] - sums[self.start]) / np.maximum(self.count, 1)

    def largest(self, values: Integers) -> Integers:
        """The largest among each row's earlier rows. It means nothing where there are none."""
        return running_max(values[self.order], changes(self.wallet))[self.end - 1]

    def distinct(self, ids: np.ndarray) -> Integers:
        _, firsts = np.unique(timeline(self.wallet, ids[self.order]), return_index=True)
        firsts.sort()
        return firsts.searchsorted(self.end) - firsts.searchsorted(self.start)

    def include(self, ids: np.ndarray) -> Flags:
        """Whether an earlier row has the same id as the row itself."""
        keys = timeline(self.wallet, ids)
        distinct, firsts = np.unique(keys[self.order], return_index=True)
        return firsts[np.searchsorted(distinct, keys)] < self.end

    def of(self, target: int, limit: int | None = None) -> Integers:
        """One target's earlier rows, oldest first: the latest `limit`, or else all."""
        start = self.start[target]
        if self.blocks is None:
            end = self.end[target]
            return np.arange(start if limit is None else max(start, end - limit), end)
        first, last = self.blocks
        return start + last_of(np.flatnonzero(last[start:target] < first[target]), limit)

    def latest(self, targets: Integers) -> tuple[Integers, Integers]:
        """The rows that each target's prompt lists, end to end, and how many each target has."""
        if self.blocks is None:
            counts = np.minimum(self.count[targets], HISTORY_LIMIT)
            return spans(self.end[targets], counts), counts
        picks = [self.of(target, HISTORY_LIMIT) for target in targets]
        return np.concatenate(picks), np.array(list(map(len, picks)))


def last_of(rows: Integers, count: int | None) -> Integers:
    """The last `count` rows, which may be none. Without a count, all."""
    return rows if count is None else rows[max(len(rows) - count, 0) :]
