"""Samples that can be given as records, and the support set as such."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import NotShownError
from behaviorkit.dataset import settings
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.dataset.samples import Part, Samples, parts_of
from behaviorkit.polymarket.history import last_of
from behaviorkit.polymarket.running_totals import Integers
from behaviorkit.polymarket.tasks.belief_and_trade import TaskKind
from behaviorkit.run.examples import Record, Records

_NUMBERS = ("number", "price", "time")
_ROLES = {field.name: field.name for field in fields(Record)} | {"market_id": "market"}


class WalletRows(Samples):
    def __init__(self, kind: TaskKind, parts: Sequence[Part], lenders: Sequence[Config], time_role: str) -> None:
        super().__init__(parts, lenders)
        self.kind = kind
        self._roles = _ROLES | {"time": time_role}
        """The role of each field of a `Record`, in order."""

    def records(self, rows: np.ndarray | range) -> list[Record]:
        places = np.asarray(rows, np.int64)
        columns = [self.values(role, places) for role in self._roles.values()]
        return list(map(Record, *columns))

    def arrow(self, rows: np.ndarray | range) -> pa.Table:
        places = np.asarray(rows, np.int64)
        columns = {}
        for field, role in self._roles.items():
            if field not in _NUMBERS:
                columns[field] = pa.array(self.values(role, places), pa.string())
            elif self.has(role):
                columns[field] = pa.array(self.numbers(role)[places], from_pandas=True)
            else:
                columns[field] = pa.nulls(len(places), pa.float64())
        return pa.table(columns)


class Support(WalletRows):
    """The rows of wallets outside the experiment, in the order in which they became known."""

    def __init__(self, kind: TaskKind, config: Config, purpose: str) -> None:
        time_role = kind.clock[-1]
        super().__init__(kind, parts_of(config), (), time_role)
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
        rows = self._by_event.get(event or "", np.arange(0))
        end = rows.searchsorted(len(self.before(time)))
        return self.records(last_of(rows[:end], count))

    @cached_property
    def _by_event(self) -> dict[str, Integers]:
        return self.texts("event").rows_by_value()
