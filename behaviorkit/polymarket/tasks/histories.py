"""The rows of a target's history: its wallet's own, or those that a control puts in their place."""

import hashlib
from collections.abc import Callable

import numpy as np

from behaviorkit.polymarket.history import last_of
from behaviorkit.polymarket.running_totals import Integers, changes
from behaviorkit.polymarket.schema import HISTORY_LIMIT
from behaviorkit.polymarket.tasks.timeline import Timeline
from behaviorkit.run import controls
from behaviorkit.run.controls import Control

Picker = Callable[[int, str], Integers]
"""From a target's row and id to the rows of its history, oldest first."""

_NO_ROWS = np.arange(0)
_FIRST_DRAW = 32


def picker(timeline: Timeline, control: Control | None, seed: int) -> Picker:
    """Choose how histories are picked under a control. Raises NotShownError if the rows lack what the control needs."""
    purpose = f"--control {control}" if control else "A history"
    kind = control and control.kind
    if kind == controls.NONE:
        return lambda row, id: _NO_ROWS
    timeline.require_history(purpose)
    if kind == controls.SWAPPED:
        return _Donors(timeline, _markets(timeline, purpose), seed).history
    if kind == controls.OTHER_MARKETS:
        return _outside(timeline, _markets(timeline, purpose))
    if kind == controls.OTHER_EVENTS:
        timeline.require(purpose, "event")
        return _outside(timeline, timeline.ranks("event"))
    limit = HISTORY_LIMIT if control is None or control.count is None else control.count
    return lambda row, id: timeline.earlier.of(row, limit)


def _markets(timeline: Timeline, purpose: str) -> Integers:
    """A number for each row's market. Leaving out a question's rows leaves out its market's too, so that can serve."""
    role = "question" if timeline.has("question") and not timeline.has("market") else "market"
    timeline.require(purpose, role)
    return timeline.ranks(role)


def _outside(timeline: Timeline, groups: Integers) -> Picker:
    """Picks the latest earlier rows that are not in the target's group."""

    def pick(row: int, id: str) -> Integers:
        earlier = timeline.earlier.of(row)
        return last_of(earlier[groups[earlier] != groups[row]], HISTORY_LIMIT)

    return pick


class _Donors:
    """Other wallets' histories. A row serves if it is of another market, and earlier than the target by the clock."""

    def __init__(self, timeline: Timeline, market: Integers, seed: int) -> None:
        assert timeline.blocks
        self._timeline = timeline
        self._market = market
        self._seed = seed
        self._first, last = timeline.blocks
        self._known_from = last if timeline.is_settled else self._first
        self._starts = np.append(np.flatnonzero(changes(timeline.wallet)), len(timeline))

    def history(self, target: int, id: str) -> Integers:
        """A donor's history for this target. The draw depends on the seed and the target's id alone."""
        length = min(self._timeline.earlier.count[target], HISTORY_LIMIT)
        wallets = len(self._starts) - 1
        random = np.random.default_rng(int.from_bytes(hashlib.sha256(f"{self._seed}:{id}".encode()).digest()[:8]))
        rows = self._longest(random.integers(wallets, size=_FIRST_DRAW), target, length)
        if len(rows) < length:
            rows = self._longest(random.permutation(wallets), target, length)
        return rows

    def _longest(self, wallets: Integers, target: int, length: int) -> Integers:
        """The history of the first of these wallets that has `length` rows that serve, or else of the one with most."""
        longest = _NO_ROWS
        for wallet in wallets[wallets != self._timeline.wallet[target]]:
            if len(longest) == length:
                break
            own = slice(self._starts[wallet], self._starts[wallet + 1])
            serves = (self._known_from[own] < self._first[target]) & (self._market[own] != self._market[target])
            longest = max(longest, own.start + last_of(np.flatnonzero(serves), length), key=len)
        return longest
