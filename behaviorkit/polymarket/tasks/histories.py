"""The rows of a target's history: its wallet's own, or those that a control puts in their place."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from behaviorkit.polymarket import running_totals
from behaviorkit.polymarket.running_totals import CLOCK_BITS, Integers, changes
from behaviorkit.polymarket.schema import HISTORY_LIMIT
from behaviorkit.polymarket.tasks.timeline import Timeline
from behaviorkit.run import controls
from behaviorkit.run.controls import Control

Picker = Callable[[Integers, Sequence[str]], list[Integers]]
"""From some targets' rows and ids to each one's history, oldest first."""

_FIRST_DRAW = 32


def picker(timeline: Timeline, control: Control | None, seed: int) -> Picker:
    """Choose how histories are picked under a control. Raises NotShownError if the rows lack what the control needs."""
    purpose = f"--control {control}" if control else "A history"
    if control and control.kind == controls.NONE:
        return lambda rows, ids: [rows[:0]] * len(rows)
    timeline.require_history(purpose)
    if control and control.kind == controls.SWAPPED:
        donors = _Donors(timeline, _markets(timeline, purpose), seed)
        return lambda rows, ids: list(map(donors.history, rows, ids))
    if control and control.kind == controls.OTHER_MARKETS:
        return _outside(timeline, _markets(timeline, purpose))
    if control and control.kind == controls.OTHER_EVENTS:
        timeline.require(purpose, "event")
        return _outside(timeline, timeline.ranks("event"))
    limit = HISTORY_LIMIT if control is None or control.count is None else control.count
    return lambda rows, ids: timeline.earlier.latest_of_each(rows, limit)


def _markets(timeline: Timeline, purpose: str) -> Integers:
    """A number for each row's market. Leaving out a question's rows leaves out its market's too, so that can serve."""
    role = "question" if timeline.has("question") and not timeline.has("market") else "market"
    timeline.require(purpose, role)
    return timeline.ranks(role)


def _outside(timeline: Timeline, groups: Integers) -> Picker:
    """Picks the latest earlier rows that are not in the target's group."""
    return lambda rows, ids: [_latest_other(timeline.earlier.all_of(row), groups, row, HISTORY_LIMIT) for row in rows]


def _latest_other(rows: Integers, groups: Integers, target: int, count: int) -> Integers:
    """The last `count` of these rows that are not in the target's group."""
    other = rows[groups[rows] != groups[target]]
    return other[max(len(other) - count, 0) :]


class _Donors:
    """Other wallets' histories. A row serves if it is of another market, and earlier than the target by the clock."""

    def __init__(self, timeline: Timeline, market: Integers, seed: int) -> None:
        assert timeline.blocks
        self._timeline, self._seed, self._market = timeline, seed, market
        self._first = timeline.blocks[0]
        self._known_from = timeline.blocks[1] if timeline.is_settled else timeline.blocks[0]
        self._starts = np.append(np.flatnonzero(changes(timeline.wallet)), len(timeline.wallet))
        self._by_wallet = np.sort(running_totals.timeline(timeline.wallet, self._known_from))
        self._positions, position = np.unique(
            running_totals.timeline(timeline.wallet, self._market), return_inverse=True
        )
        self._by_position = np.sort(running_totals.timeline(position, self._known_from))

    def history(self, target: int, id: str) -> Integers:
        """A donor's history for this target. The draw depends on the seed and the target's id alone."""
        length, wallets = min(self._timeline.earlier.count[target], HISTORY_LIMIT), len(self._starts) - 1
        random = np.random.default_rng(int.from_bytes(hashlib.sha256(f"{self._seed}:{id}".encode()).digest()[:8]))
        drawn = random.integers(wallets, size=_FIRST_DRAW)
        lengths = self._lengths(drawn, target)
        if lengths.max() < length:
            drawn = random.permutation(wallets)
            lengths = self._lengths(drawn, target)
        best = np.argmax(np.minimum(lengths, length))
        rows = np.arange(self._starts[drawn[best]], self._starts[drawn[best] + 1])
        earlier = rows[self._known_from[rows] < self._first[target]]
        return _latest_other(earlier, self._market, target, max(min(lengths[best], length), 0))

    def _lengths(self, wallets: Integers, target: int) -> Integers:
        """How many of each wallet's rows would serve. It is -1 for the target's own wallet."""

        def earlier(keys: Integers, groups: Integers) -> Integers:
            starts = groups << CLOCK_BITS
            return np.searchsorted(keys, starts | self._first[target]) - np.searchsorted(keys, starts)

        wanted = running_totals.timeline(wallets, self._market[target])
        position = np.searchsorted(self._positions, wanted).clip(max=len(self._positions) - 1)
        in_market = np.where(self._positions[position] == wanted, earlier(self._by_position, position), 0)
        return np.where(wallets == self._timeline.wallet[target], -1, earlier(self._by_wallet, wallets) - in_market)
