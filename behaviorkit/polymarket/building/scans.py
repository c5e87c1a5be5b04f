"""Running totals within groups of adjacent rows: SQL's window functions, in one linear pass each.

Sums are taken in integers, so a wallet's figures do not depend on which other wallets share its shard.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def changes(*keys: np.ndarray) -> Flags:
    """Which rows begin a group of adjacent rows with equal keys."""
    begins = np.zeros(len(keys[0]), bool)
    begins[:1] = True
    for key in keys:
        begins[1:] |= key[1:] != key[:-1]
    return begins


def first_row(begins: Flags) -> Integers:
    """For each row, the first row of its group."""
    return np.maximum.accumulate(np.where(begins, np.arange(len(begins)), 0))


def group_size(begins: Flags) -> Integers:
    sizes = np.diff(np.flatnonzero(begins), append=len(begins))
    return np.repeat(sizes, sizes)


def prefix_sums(values: np.ndarray) -> Integers:
    """One longer than `values`: item i is the sum of the first i."""
    sums = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=sums[1:])
    return sums


def running_max(values: Integers, begins: Flags) -> Integers:
    """The largest so far in each row's group, or 0 if that is more."""
    if not len(values):
        return values
    values = np.maximum(values, 0)
    # Lifting each group above all earlier ones lets one pass serve them all.
    lift = prefix_sums(np.maximum.reduceat(values, np.flatnonzero(begins)))[np.cumsum(begins) - 1]
    return np.maximum.accumulate(values + lift) - lift


def balance(moves: Integers, begins: Flags) -> Integers:
    """The running sum in each group, where a sum never goes below zero."""
    sums = prefix_sums(moves)
    unfloored = sums[1:] - sums[first_row(begins)]
    return unfloored + running_max(-unfloored, begins)


@dataclass(frozen=True)
class Earlier:
    """The rows that each row may look back on: `order[start:end]`, all of its own wallet."""

    wallet: np.ndarray
    start: Integers
    end: Integers
    order: Integers | slice

    @classmethod
    def rows(cls, wallet: np.ndarray) -> "Earlier":
        return cls(wallet, first_row(changes(wallet)), np.arange(len(wallet)), slice(None))

    @classmethod
    def blocks(cls, wallet: np.ndarray, clock: Integers) -> "Earlier":
        return cls(wallet, first_row(changes(wallet)), first_row(changes(wallet, clock)), slice(None))

    @classmethod
    def ended(cls, wallet: np.ndarray, first: Integers, last: Integers) -> "Earlier":
        """The rows whose last block is before this row's first."""
        endings = timeline(wallet, last)
        order = np.argsort(endings, kind="stable")
        return cls(wallet, first_row(changes(wallet)), np.searchsorted(endings[order], timeline(wallet, first)), order)

    @property
    def count(self) -> Integers:
        return self.end - self.start

    def total(self, values: np.ndarray) -> Integers:
        sums = prefix_sums(values[self.order])
        return sums[self.end] - sums[self.start]

    def mean(self, values: np.ndarray) -> NDArray[np.float64]:
        """0 where there are no rows."""
        return self.total(values) / np.maximum(self.count, 1)

    def largest(self, values: Integers) -> Integers:
        return np.where(self.count > 0, running_max(values[self.order], changes(self.wallet))[self.end - 1], 0)

    def distinct(self, ids: np.ndarray) -> Integers:
        _, firsts = np.unique(timeline(self.wallet, ids[self.order]), return_index=True)
        is_first = np.zeros(len(ids), bool)
        is_first[np.arange(len(ids))[self.order][firsts]] = True
        return self.total(is_first)


CLOCK_BITS = 34
"""Enough for Unix seconds until the year 2514."""


def timeline(group: np.ndarray, clock: np.ndarray) -> Integers:
    """One integer that sorts by `group`, then by `clock`."""
    return group.astype(np.int64) << CLOCK_BITS | clock
