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
        self._of_fields = {name: name for name in ("question", "event", "label", "number", *kind.record_roles)}
        self._of_attributes = {"wallet": "wallet", "market_id": "market", "time": time_role}

    def records(self, rows: np.ndarray | range) -> list[Record]:
        places = _as_array(rows)
        records = list(map(Record, *(self.values(name, places) for name in self._of_fields)))
        attributes = (self.values(name, places) for name in self._of_attributes.values())
        for record, wallet, market_id, time in zip(records, *attributes, strict=True):
            record.wallet, record.market_id, record.time = wallet, market_id, time
        return records

    def arrow(self, rows: np.ndarray | range) -> pa.Table:
        places, columns = _as_array(rows), {}
        roles = self._of_fields | self._of_attributes
        for field in (*Record._fields, *self._of_attributes):
            name = roles.get(field, field)
            if field not in roles or not self.has(name):
                columns[field] = pa.nulls(len(places), pa.string() if name in _TEXTS else pa.float64())
            elif name in _TEXTS:
                columns[field] = pa.array(self.texts(name).at(places), pa.string())
            else:
                columns[field] = pa.array(self.numbers(name)[places], from_pandas=True)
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
        ties = () if self.is_ours else ("log_index", "wallet", "market", *self._of_fields)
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
