"""The figures behind a computed profile, worked out from a built tree's tables by the build's own rules."""

import numpy as np

from behaviorkit.polymarket import habits
from behaviorkit.polymarket.running_totals import Flags, Integers
from behaviorkit.polymarket.schema import DIRECTIONS, MICRO
from behaviorkit.polymarket.tasks.belief_and_trade import TRADE
from behaviorkit.polymarket.tasks.timeline import Timeline


def are_computed(timeline: Timeline) -> bool:
    """Whether the tree's profiles state figures. The published ones were written by a model."""
    return timeline.is_ours and not timeline.options.get("profile_model") and "train" in timeline.splits


class Figures:
    def __init__(self, timeline: Timeline) -> None:
        chosen = timeline.texts(timeline.kind.held).at()
        _, in_market, market = np.unique(timeline.texts("market").codes, return_index=True, return_inverse=True)
        firsts = np.array([listed and listed[0] for listed in timeline.values("outcomes", in_market)], object)
        figures_of = _of_trades if timeline.kind is TRADE else _of_stances
        self._figures = figures_of(timeline, is_first_outcome=chosen == firsts[market])
        if not all(firsts):
            del self._figures["first"]

    def of(self, rows: Integers) -> list[dict[str, float]]:
        """Each row's figures, rounded as its profile states them. With no earlier rows there is only their count."""
        columns = [
            (np.rint(values[rows] * 10**places) / 10**places).tolist() for values, places in self._figures.values()
        ]
        stated = (dict(zip(self._figures, values, strict=True)) for values in zip(*columns, strict=True))
        return [figures if figures["rows"] else {"rows": 0} for figures in stated]


def _of_stances(timeline: Timeline, is_first_outcome: Flags) -> dict[str, habits.Habit]:
    assert timeline.blocks
    labels = timeline.texts("label").at()
    figures = habits.of_stances(
        timeline.earlier,
        event=timeline.texts("event").codes,
        is_yes=labels == "yes",
        is_no=labels == "no",
        is_first_outcome=is_first_outcome,
        confidence=timeline.numbers("number"),
        held=_millionths(_or_zeros(timeline, "stance_hold_amt")),
        total_held=_millionths(_or_zeros(timeline, "total_hold_amt")),
        is_one_block=timeline.blocks[0] == timeline.blocks[1],
    )
    unknown = () if timeline.has("stance_hold_amt") else ("one_sided", "shares", "largest")
    return {name: figure for name, figure in figures.items() if name not in unknown}


def _of_trades(timeline: Timeline, is_first_outcome: Flags) -> dict[str, habits.Habit]:
    labels = timeline.texts("label")
    figures = habits.of_trades(
        timeline.earlier,
        market=timeline.texts("market").codes,
        event=timeline.texts("event").codes,
        direction=np.array(list(map(DIRECTIONS.index, labels.values)))[labels.codes],
        usdc=_millionths(timeline.numbers("number")),
        price=_or_zeros(timeline, "price"),
        is_first_outcome=is_first_outcome,
    )
    unknown = () if timeline.has("price") else ("price", "long_shots", "favourites")
    return {name: figure for name, figure in figures.items() if name not in unknown}


def _or_zeros(timeline: Timeline, column: str) -> np.ndarray:
    """A column that may come from a source table. Without that table, the figures that need it are left out."""
    return np.nan_to_num(timeline.numbers(column)) if timeline.has(column) else np.zeros(len(timeline))


def _millionths(amounts: np.ndarray) -> Integers:
    return np.rint(amounts * MICRO).astype(np.int64)
