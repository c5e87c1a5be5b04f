"""A market's outcomes. Where the data lists none, they are those that other wallets chose, in train or in support.

The target's own wallet has no say in which outcomes are listed, in their order, or in whether any are, so the list
cannot give its answer away. One outcome alone is not listed, unless it is yes or no, which names the other.
"""

from collections import defaultdict

import pyarrow as pa

from behaviorkit.dataset.samples import table_of
from behaviorkit.polymarket.running_totals import Integers
from behaviorkit.polymarket.tasks.belief_and_trade import YES_OR_NO
from behaviorkit.polymarket.tasks.timeline import Timeline


def outcomes_of(timeline: Timeline, rows: Integers) -> list[list[str] | None]:
    def of_row(listed: tuple[str, ...] | None, market: str, wallet: str | None) -> list[str] | None:
        if listed:
            return list(listed)
        by_market = timeline.dataset.remembered(("chosen", timeline), lambda: _chosen(timeline))
        chosen = {label for label, only in by_market.get(market, ()) if only != wallet}
        if chosen and chosen <= {*YES_OR_NO}:
            return [*YES_OR_NO]
        return sorted(chosen) if len(chosen) > 1 else None

    columns = [timeline.values(role, rows) for role in ("outcomes", "market", "wallet")]
    return list(map(of_row, *columns))


def _chosen(timeline: Timeline) -> dict[str, list[tuple[str, str | None]]]:
    """For each market, the outcomes that were chosen, each with its wallet if just one chose it."""
    if not (timeline.has("market") and timeline.has("wallet")):
        return {}
    outcome = timeline.kind.held
    roles = ["market", outcome, "wallet"]
    train = timeline.in_split("train")
    tables = [{role: pa.array(timeline.values(role, train), pa.string()) for role in roles}]
    if support := table_of(timeline.dataset, f"{timeline.kind.name}-support", *roles):
        tables.append({role: support.filed(role) for role in roles})

    chosen = defaultdict(list)
    for columns in tables:
        choices = pa.table(columns).drop_null().group_by(["market", outcome])
        for choice in choices.aggregate([("wallet", "min"), ("wallet", "max")]).to_pylist():
            only = choice["wallet_min"] if choice["wallet_min"] == choice["wallet_max"] else None
            chosen[choice["market"]].append((choice[outcome], only))
    return chosen
