"""Equal rows in a Data API dump, which may be separate fills or a page that was saved twice.

Within one unbroken run of a timestamp they are separate fills. A run that comes again is an overlapping page.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from behaviorkit.polymarket.sources.cells import AmbiguousError
from behaviorkit.polymarket.sources.options import DROP, KEEP

_SAME = ["wallet", "tx", "mention", "kind", "shares", "quoted", "run"]
_TOO_MANY = ((1 / 2, 3), (1 / 4, 20))
"""Shares of a file's fills, each with the distinct rows that they must repeat. A few orders that were filled in equal
parts can make up much of a small file, whereas a repeated page repeats all of its rows."""


class Runs:
    """Numbers a file's runs, batch by batch. To keep all equal rows the file is one run; to drop them, each row is."""

    def __init__(self, rule: str | None) -> None:
        self._rule = rule
        self._count = self._latest_time = 0

    def of(self, times: np.ndarray) -> np.ndarray:
        """Each row's run. A row that is no fill ends a run too, unless its time is unknown (0)."""
        if self._rule == KEEP:
            return np.zeros(len(times), np.int64)
        starts = np.full(len(times), self._rule == DROP)
        if len(known := np.flatnonzero(times)):
            starts[known] |= np.diff(times[known], prepend=self._latest_time) != 0
            self._latest_time = times[known[-1]]
        runs = self._count + np.cumsum(starts)
        self._count = runs[-1]
        return runs


@dataclass
class EqualRows:
    """How many of a file's fills equal another in their run."""

    fills: int = 0
    repeats: int = 0
    repeated: int = 0
    """The distinct rows that are repeated."""

    def count(self, fills: pa.Table) -> None:
        sizes = fills.group_by(_SAME, use_threads=False).aggregate([([], "count_all")])["count_all"].to_numpy()
        self.fills += len(fills)
        self.repeats += len(fills) - len(sizes)
        self.repeated += int((sizes > 1).sum())

    def require_few(self) -> None:
        """Sorting a dump joins its repeated pages into runs, where they would pass for separate fills."""
        if any(self.repeats >= share * self.fills and self.repeated >= rows for share, rows in _TOO_MANY):
            raise AmbiguousError(
                f"{self.repeats:,} of {self.fills:,} fills equal another in the same second. If pages were saved twice "
                "and then sorted, pass --equal-rows drop. If they are all separate fills, pass --equal-rows keep."
            )
