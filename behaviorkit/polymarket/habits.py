"""The figures of a computed profile, for every row at once, over the wallet's earlier rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.running_totals import Flags, Integers, changes
from behaviorkit.polymarket.schema import DIRECTIONS, MICRO


class Habit(NamedTuple):
    values: np.ndarray
    places: int = 0
    """The decimal places that a profile shows."""


def of(
    task: str,
    earlier: Earlier,
    labels: pa.Array,
    numbers: np.ndarray,
    is_first_outcome: Flags | None,
    column: Callable[[str], Any],
) -> dict[str, Habit]:
    """Each figure, by its name in the profile's wording.

    `column` gives any other role as an array of numbers. Where that is None, the figures that need it are left out.
    """

    def percent(flags: Flags | pa.Array) -> Habit:
        return Habit(100 * earlier.mean(np.asarray(flags)))

    def mean(values: np.ndarray) -> np.ndarray:
        return earlier.mean(_millionths(values)) / MICRO

    def typical(amounts: np.ndarray) -> Habit:
        """The mean on a log scale, since amounts have a heavy tail."""
        return Habit(np.expm1(mean(np.log1p(amounts))), 2)

    def largest(amounts: np.ndarray) -> Habit:
        return Habit(earlier.largest(_millionths(amounts)) / MICRO, 2)

    figures = {"rows": Habit(earlier.count), "events": Habit(earlier.distinct(column("event")))}
    if is_first_outcome is not None:
        figures["first"] = percent(is_first_outcome)
    for label in DIRECTIONS if task == "trade" else ("yes", "no"):
        figures[label] = percent(pc.equal(labels, label))

    if task == "trade":
        figures["markets"] = Habit(earlier.distinct(column("market")))
        figures["stayed"] = percent(~changes(earlier.wallet, column("market")))
        figures["amount"] = typical(numbers)
        figures["largest"] = largest(numbers)
        if (price := column("price")) is not None:
            figures["price"] = Habit(mean(price), 2)
            figures["long_shots"] = percent(price < 0.2)
            figures["favourites"] = percent(price > 0.8)
    else:
        figures["other"] = percent(pc.index_in(labels, pa.array(["yes", "no"])).is_null())
        figures["confidence"] = Habit(mean(numbers), 2)
        figures["at_once"] = percent(column("clock") == column("end"))
        if (held := column("stance_hold_amt")) is not None:
            figures["one_sided"] = percent(held == column("total_hold_amt"))
            figures["shares"] = typical(held)
            figures["largest"] = largest(held)
    return figures


def _millionths(amounts: np.ndarray) -> Integers:
    return np.rint(amounts * MICRO).astype(np.int64)
