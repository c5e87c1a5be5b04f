"""A market's outcomes, for rows that do not list them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.polymarket.scans import Integers
from behaviorkit.polymarket.tasks.timeline import Timeline

YES_OR_NO = ("yes", "no")


@lru_cache(maxsize=1 << 14)
def _lower(name: object) -> str:
    return str(name).lower()


class Outcomes:
    """Where the data lists none, the outcomes are those that other wallets chose, in train or in the support set.

    The target's own wallet has no say in which outcomes are listed, in their order, or in whether any are, so the
    list cannot give its answer away. One outcome alone is not listed, unless it is yes or no, which names the other.
    """

    def __init__(self, line: Timeline) -> None:
        self._line = line

    def of(self, rows: Integers) -> list[list[str] | None]:
        outcomes = [[*map(_lower, one)] if one else None for one in self._line.values("outcomes", rows)]
        if all(outcomes) or not (self._line.has("market_id") and self._line.has("wallet")):
            return outcomes
        owners = zip(self._line.values("market_id", rows), self._line.values("wallet", rows), strict=True)
        return [known or self._of_others(*owner) for known, owner in zip(outcomes, owners, strict=True)]

    def _of_others(self, market: str, wallet: str | None) -> list[str] | None:
        chosen = {label for label, only in self._chosen.get(market, ()) if only != (wallet or "").lower()}
        if chosen and chosen <= {*YES_OR_NO}:
            return [*YES_OR_NO]
        return sorted(chosen) if len(chosen) > 1 else None

    @cached_property
    def _chosen(self) -> dict[str, list[tuple[str, str | None]]]:
        """For each market, the outcomes that were chosen, each with its wallet if just one chose it."""
        chosen = defaultdict(list)
        for rows in self._evidence():
            market, label, wallet = (column.cast(pa.string()) for column in rows.drop_null().columns)
            table = pa.table({"market": market, "label": label, "wallet": pc.utf8_lower(wallet)})
            groups = table.group_by(["market", "label"]).aggregate([("wallet", "min"), ("wallet", "max")])
            for group in groups.to_pylist():
                only = group["wallet_min"] if group["wallet_min"] == group["wallet_max"] else None
                chosen[group["market"]].append((group["label"].lower(), only))
        return chosen

    def _evidence(self) -> Iterator[pa.Table]:
        """Tables of a market, an outcome and a wallet."""
        line, train = self._line, self._line.in_split("train")
        column = "outcome" if line.task == "trade" else "choice"
        names = ["market_id", column, "wallet"]
        chosen = line.values(column, train) if line.task == "trade" else line.labels.at(train).tolist()
        yield pa.table([line.values("market_id", train), chosen, line.values("wallet", train)], names)
        support = line.samples.data.table(f"{line.task}-support")
        if support and all(map(support.has, names)):
            yield support.columns(names)
