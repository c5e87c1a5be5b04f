"""Each wallet's rows in order across the splits, to tell what came before a row."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import NotShownError
from behaviorkit.dataset.dataset import Config
from behaviorkit.dataset.samples import Part, objects
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.running_totals import CLOCK_BITS, Integers
from behaviorkit.polymarket.schema import SPLITS
from behaviorkit.polymarket.tasks.belief_and_trade import TaskKind
from behaviorkit.polymarket.tasks.joins import JOINS
from behaviorkit.polymarket.tasks.rows import WalletRows
from behaviorkit.run.examples import Record
from behaviorkit.run.split import ALL, Data


class Timeline(WalletRows):
    """A task's samples of all splits, sorted by wallet and then by time."""

    def __init__(self, kind: TaskKind, tables: Sequence[Config]) -> None:
        """Each split's rows are those of the first of `tables` that has the split. The others lend what it lacks."""
        parts = []
        for split in SPLITS:
            if table := next((table for table in tables if split in table.splits), None):
                parts.append(Part.of(table.split(split)))
        super().__init__(kind, parts, tables, "clock")
        self.options = self.dataset.recorded("options")
        if not self.is_ours:
            self.sort(self.config.spec.table.order)

        wallet = self._wallet_numbers()
        clocks = self._clocks()
        order = np.lexsort([*reversed(clocks), wallet])  # which is stable, so ties keep the order that they have
        self.reorder(order)
        self.wallet = wallet[order]
        self.blocks = (clocks[0][order], clocks[-1][order]) if clocks else None
        """Each row's first and last block, or None if there is no clock."""

    @classmethod
    def of(cls, kind: TaskKind, data: Data) -> "Timeline":
        """The timeline of this data. It is made once for each open dataset."""
        splits = data.dataset.declared(f"{kind.name}-splits")
        direct = data.dataset.declared(f"{kind.name}-direct")
        if data.origin == "published":  # of the publishers' tables, direct is the best known
            key, tables = data.found.name, [direct, data.found, splits]
        else:  # our own splits are far smaller to fetch than the prompts
            key, tables = kind.name, [splits or direct, data.found]
        return data.dataset.remembered(("timeline", key), lambda: cls(kind, list(filter(None, tables))))

    def _wallet_numbers(self) -> Integers:
        """Wallets are numbered as they first come. With no wallets, each row is one."""
        if not self.has("wallet"):
            return np.arange(len(self))
        return pa.array(self.ranks("wallet")).dictionary_encode().indices.to_numpy()

    def _clocks(self) -> list[Integers]:
        """The rows' times, or their ranks unless they are whole numbers that `Earlier` can take."""
        if not all(self.has(name) and not self.is_faulty(name).any() for name in self.kind.clock):
            return []
        clocks = np.stack([self.numbers(name) for name in self.kind.clock])
        if clocks.dtype.kind == "f" or (clocks >> CLOCK_BITS).any():
            clocks = np.unique(clocks, return_inverse=True)[1].reshape(clocks.shape)
        return list(clocks)

    def has(self, name: str) -> bool:
        return super().has(name) or self._from_source_tables(name) is not None

    def filed(self, name: str) -> pa.ChunkedArray:
        return super().filed(name) if super().has(name) else self._from_source_tables(name)

    def _from_source_tables(self, name: str) -> pa.ChunkedArray | None:
        join = JOINS.get((self.kind.name, name))
        return self.dataset.remembered((self, name), lambda: join(self)) if join and self.is_ours else None

    def require_splits(self, purpose: str, splits: Sequence[str] = ("train",)) -> None:
        """Raise NotShownError unless these splits have rows, and every row has its answer."""
        for split in splits:
            if not len(self.in_split(split)):
                raise NotShownError(
                    f"{purpose} needs the {split} split of {self.config.spec.name}, which {self.dataset.name} lacks. "
                    "Fetch it."
                )
        self.require_sound(purpose, "label", "number")

    def require_history(self, purpose: str) -> None:
        """Raise NotShownError unless each row's earlier rows can be told. Without a clock there is no history."""
        spec = self.config.spec
        due = self.dataset.recorded("rows", spec.name) if self.is_ours else spec.published_rows
        earlier = SPLITS[: SPLITS.index(self.splits[-1])]
        self.require_splits(purpose, ["train", *(split for split in earlier if due.get(split))])
        self.require_sound(purpose, "wallet", *self.kind.clock)

    def places_of(self, data: Data, ids: Sequence[str]) -> Integers:
        """Where some rows of a split stand here."""
        return self.rows_of(ids, None if data.split == ALL else self.in_split(data.split))

    @property
    def is_settled(self) -> bool:
        return self.options.get("history") == "settled"

    @cached_property
    def earlier(self) -> Earlier:
        """What counts as earlier in this tree's prompts."""
        assert self.blocks
        if len(self.kind.clock) == 1:
            return Earlier.by_block(self.wallet, self.blocks[0])
        return Earlier.ended(self.wallet, *self.blocks) if self.is_settled else Earlier.in_order(self.wallet)

    def histories(self, picks: Sequence[Integers]) -> list[list[Record]]:
        """Each list of rows as records. A row that several lists hold is made only once."""
        coded = pa.array(np.concatenate(picks)).dictionary_encode()
        records = objects(self.records(coded.dictionary.to_numpy()))
        listed = iter(records[coded.indices].tolist())
        return [list(islice(listed, len(rows))) for rows in picks]
