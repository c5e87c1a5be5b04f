"""Samples that can be given as records, and the support set as such."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import NotShownError
from behaviorkit.dataset import settings
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.samples import Part, Samples
from behaviorkit.polymarket.running_totals import Integers
from behaviorkit.polymarket.tasks.belief_and_trade import TaskKind
from behaviorkit.run.examples import Record, Records

_TEXTS = ("question", "event", "label", "outcome", "wallet", "market")


class WalletRows(Samples):
    def __init__(self, kind: TaskKind, parts: Sequence[Part], lenders: Sequence[Config], time_role: str) -> None:
        super().__init__(parts, lenders)
        self.kind = kind
        self._roles = {name: name for name in ("question", "event", "label", "number", "outcome", "price", "wallet")}
        """The role of each field of a `Record`, in order."""
        self._roles |= {"market_id": "market", "time": time_role}

    def records(self, rows: np.ndarray | range) -> list[Record]:
        places = _as_array(rows)
        columns = [self.values(role, places) for role in self._roles.values()]
        return list(map(Record, *columns))

    def arrow(self, rows: np.ndarray | range) -> pa.Table:
        places = _as_array(rows)
        columns = {}
        for field, role in self._roles.items():
            if role in _TEXTS:
                columns[field] = pa.array(self.values(role, places), pa.string())
            elif self.has(role):
                columns[field] = pa.array(self.numbers(role)[places], from_pandas=True)
            else:
                columns[field] = pa.nulls(len(places), pa.float64())
        return pa.table(columns)


def _as_array(rows: np.ndarray | range) -> np.ndarray:
    return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows


class Support(WalletRows):
    """The rows of wallets outside the experiment, in the order in which they became known."""

    def __init__(self, kind: TaskKind, config: Config, purpose: str) -> None:
        time_role = kind.clock[-1]
        super().__init__(kind, [Part.of(config.split(name)) for name in config.splits], (), time_role)
        self.require(purpose, time_role, "label", "number")
        has_gap = self.is_faulty(time_role) | np.isnan(self.numbers("number"))
        self.reorder(np.flatnonzero(~has_gap & self.texts("label").at().astype(bool)))
        self.require_sound(purpose, "label", "number")
        ties = () if self.is_ours else ("log_index", "wallet", "market", *self._roles.values())
        self.sort([time_role, *ties])
        self.times = self.numbers(time_role)

    @classmethod
    def of(cls, kind: TaskKind, dataset: Dataset, purpose: str) -> "Support":
        """A dataset's support set. It is read once."""
        config = dataset.declared(f"{kind.name}-support")
        if config is None:
            raise NotShownError(
                f"{purpose} needs the table {kind.name}-support, which {dataset.name} lacks. "
                f"If a file holds it, list that under `configs` in {settings.PATH}."
            )
        return dataset.remembered(("support", kind.name), lambda: cls(kind, config, purpose))

    def before(self, time: float) -> Records:
        """The rows that had ended before this time. A row of the same block is not among them."""
        return Records(self, range(self.times.searchsorted(time)))

    def latest_of_event(self, event: str | None, time: float, count: int) -> list[Record]:
        rows = self._by_event.get(event, self.order[:0])
        end = np.searchsorted(rows, len(self.before(time)))
        return self.records(rows[max(end - count, 0) : end])

    @cached_property
    def _by_event(self) -> dict[str | None, Integers]:
        events = self.texts("event")
        ends = np.cumsum(np.bincount(events.codes, minlength=len(events.values)))
        groups = np.split(np.argsort(events.codes, kind="stable"), ends[:-1])
        return {event: rows for event, rows in zip(events.values, groups, strict=True) if event}
