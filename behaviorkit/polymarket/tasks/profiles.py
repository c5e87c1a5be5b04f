"""The figures behind a computed profile, worked out from a built tree's tables by the build's own rules."""

import numpy as np

from behaviorkit.polymarket import habits
from behaviorkit.polymarket.scans import Integers
from behaviorkit.polymarket.spec import DIRECTIONS, MICRO
from behaviorkit.polymarket.tasks.timeline import Timeline

_NEEDS = {
    "stance_hold_amt": ("one_sided", "shares", "largest"),
    "price": ("price", "long_shots", "favourites"),
}
"""The figures that need each column which may come from a source table. Without that table, they are left out."""


def are_computed(line: Timeline) -> bool:
    """Whether the tree's profiles state figures. The published ones were written by a model."""
    return line.is_built_here and not line.options.get("profile_model") and "train" in line.samples.splits


class Figures:
    def __init__(self, line: Timeline) -> None:
        assert line.blocks
        is_trade, everyone = line.task == "trade", np.arange(len(line.order))
        chosen = np.array(line.values("outcome", everyone), object) if is_trade else line.labels.at(everyone)
        _, in_market, market = np.unique(line.codes("market_id"), return_index=True, return_inverse=True)
        firsts = np.array([listed and listed[0] for listed in line.values("outcomes", in_market)], object)
        shared = {"event": line.codes("event_slug"), "is_first_outcome": chosen == firsts[market]}

        def numbers(name: str) -> np.ndarray:
            values = line.numbers(name)
            return np.zeros(len(everyone)) if values is None else np.nan_to_num(values)

        if is_trade:
            direction = np.array(list(map(DIRECTIONS.index, line.labels.values)))[line.labels.codes]
            self._figures = habits.of_trades(
                line.earlier,
                market=market,
                direction=direction,
                usdc=_millionths(line.amounts),
                price=numbers("price"),
                **shared,
            )
        else:
            self._figures = habits.of_stances(
                line.earlier,
                is_yes=chosen == "yes",
                is_no=chosen == "no",
                confidence=line.amounts,
                held=_millionths(numbers("stance_hold_amt")),
                total_held=_millionths(numbers("total_hold_amt")),
                is_one_block=line.blocks[0] == line.blocks[1],
                **shared,
            )
        needed = "price" if is_trade else "stance_hold_amt"
        for name in [*([] if line.has(needed) else _NEEDS[needed]), *([] if all(firsts) else ["first"])]:
            del self._figures[name]

    def of(self, rows: Integers) -> list[dict[str, float]]:
        """Each row's figures, rounded as its profile states them. With no earlier rows there is only their count."""
        columns = [
            (np.rint(values[rows] * 10**places) / 10**places).tolist() for values, places in self._figures.values()
        ]
        stated = (dict(zip(self._figures, values, strict=True)) for values in zip(*columns, strict=True))
        return [figures if figures["rows"] else {"rows": 0} for figures in stated]


def _millionths(amounts: np.ndarray) -> Integers:
    return np.rint(amounts * MICRO).astype(np.int64)
