"""Running totals within groups of adjacent rows: SQL's window functions, in one linear pass each.

Sums are taken in integers, so a wallet's figures do not depend on which other wallets share its shard.
"""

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


def spans(ends: Integers, counts: Integers) -> Integers:
    """The `counts[i]` rows before each `ends[i]`, end to end."""
    return np.repeat(ends - prefix_sums(counts)[1:], counts) + np.arange(counts.sum())


CLOCK_BITS = 34
"""Enough for Unix seconds until the year 2514."""


def timeline(group: np.ndarray, clock: np.ndarray | int) -> Integers:
    """One integer that sorts by `group`, then by `clock`."""
    return group.astype(np.int64) << CLOCK_BITS | clock
