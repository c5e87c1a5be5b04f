"""A market's outcomes, for rows that do not list them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa

from behaviorkit.dataset.samples import table_of
from behaviorkit.polymarket.running_totals import Integers
from behaviorkit.polymarket.tasks.belief_and_trade import YES_OR_NO
from behaviorkit.polymarket.tasks.timeline import Timeline


class Outcomes:
    """Where the data lists none, the outcomes are those that other wallets chose, in train or in the support set.

    The target's own wallet has no say in which outcomes are listed, in their order, or in whether any are, so the
    list cannot give its answer away. One outcome alone is not listed, unless it is yes or no, which names the other.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def of(self, rows: Integers) -> list[list[str] | None]:
        outcomes = [list(one) if one else None for one in self._timeline.values("outcomes", rows)]
        if all(outcomes) or not (self._timeline.has("market") and self._timeline.has("wallet")):
            return outcomes
        owners = zip(self._timeline.values("market", rows), self._timeline.values("wallet", rows), strict=True)
        return [known or self._of_others(*owner) for known, owner in zip(outcomes, owners, strict=True)]

    def _of_others(self, market: str, wallet: str | None) -> list[str] | None:
        chosen = {label for label, only in self._chosen.get(market, ()) if only != wallet}
        if chosen and chosen <= {*YES_OR_NO}:
            return [*YES_OR_NO]
        return sorted(chosen) if len(chosen) > 1 else None

    @cached_property
    def _chosen(self) -> dict[str, list[tuple[str, str | None]]]:
        """For each market, the outcomes that were chosen, each with its wallet if just one chose it."""
        chosen = defaultdict(list)
        for rows in self._evidence():
            groups = rows.drop_null().group_by(["market", "label"]).aggregate([("wallet", "min"), ("wallet", "max")])
            for group in groups.to_pylist():
                only = group["wallet_min"] if group["wallet_min"] == group["wallet_max"] else None
                chosen[group["market"]].append((group["label"], only))
        return chosen

    def _evidence(self) -> Iterator[pa.Table]:
        """Tables of a market, an outcome and a wallet."""
        timeline, names = self._timeline, ["market", "label", "wallet"]
        roles = ["market", timeline.kind.held, "wallet"]
        train = timeline.in_split("train")
        yield pa.table([pa.array(timeline.values(role, train), pa.string()) for role in roles], names)
        if support := table_of(timeline.dataset, f"{timeline.kind.name}-support", *roles):
            yield pa.table(list(map(support.filed, roles)), names)
