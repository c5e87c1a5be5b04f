"""The figures of a computed profile, for every row at once, over the wallet's earlier rows."""

from typing import NamedTuple

import numpy as np

from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.running_totals import changes
from behaviorkit.polymarket.schema import DIRECTIONS, MICRO


class Habit(NamedTuple):
    values: np.ndarray
    places: int = 0
    """The decimal places that a profile shows."""


def of_stances(
    earlier: Earlier,
    *,
    event: np.ndarray,
    is_yes: np.ndarray,
    is_no: np.ndarray,
    is_first_outcome: np.ndarray,
    confidence: np.ndarray,
    held: np.ndarray,
    total_held: np.ndarray,
    is_one_block: np.ndarray,
) -> dict[str, Habit]:
    """The figures of a Belief profile. `held` and `total_held` are in millionths of a share."""
    return {
        "rows": Habit(earlier.count),
        "events": Habit(earlier.distinct(event)),
        "yes": _percent(earlier, is_yes),
        "no": _percent(earlier, is_no),
        "other": _percent(earlier, ~is_yes & ~is_no),
        "first": _percent(earlier, is_first_outcome),
        "confidence": Habit(_mean(earlier, confidence), 2),
        "one_sided": _percent(earlier, held == total_held),
        "shares": _typical(earlier, held),
        "largest": Habit(earlier.largest(held) / MICRO, 2),
        "at_once": _percent(earlier, is_one_block),
    }


def of_trades(
    earlier: Earlier,
    *,
    market: np.ndarray,
    event: np.ndarray,
    direction: np.ndarray,
    usdc: np.ndarray,
    price: np.ndarray,
    is_first_outcome: np.ndarray,
) -> dict[str, Habit]:
    """The figures of a Trade profile. `direction` is a place in DIRECTIONS, and `usdc` is in millionths."""
    return {
        "rows": Habit(earlier.count),
        "markets": Habit(earlier.distinct(market)),
        "events": Habit(earlier.distinct(event)),
        **{name: _percent(earlier, direction == place) for place, name in enumerate(DIRECTIONS)},
        "amount": _typical(earlier, usdc),
        "largest": Habit(earlier.largest(usdc) / MICRO, 2),
        "price": Habit(_mean(earlier, price), 2),
        "long_shots": _percent(earlier, price < 0.2),
        "favourites": _percent(earlier, price > 0.8),
        "first": _percent(earlier, is_first_outcome),
        "stayed": _percent(earlier, ~changes(earlier.wallet, market)),
    }


def _percent(earlier: Earlier, flags: np.ndarray) -> Habit:
    return Habit(100 * earlier.mean(flags))


def _mean(earlier: Earlier, values: np.ndarray) -> np.ndarray:
    return earlier.mean(np.rint(values * MICRO).astype(np.int64)) / MICRO


def _typical(earlier: Earlier, millionths: np.ndarray) -> Habit:
    """The mean on a log scale, since amounts have a heavy tail."""
    return Habit(np.expm1(_mean(earlier, np.log1p(millionths / MICRO))), 2)
