"""Each wallet's rows in order across the splits, to tell what came before a row."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.errors import InputError
from behaviorkit.evaluate.data import ALL, Columns, Data, objects, texts
from behaviorkit.polymarket.spec import BLOCK, FIRST_BLOCK, HISTORY_LIMIT, LAST_BLOCK
from behaviorkit.repo.inventory import Inventory

_USED = ("wallet", "market_id", "event_slug", BLOCK.name, FIRST_BLOCK.name, LAST_BLOCK.name)
_LABELS = ("label_choice", "label_direction", "target")
_LENGTHS = {0: "0", 1: "1-4", 5: "5-9", 10: "10-29", 30: "30-99", 100: "100+"}


def without_prompts(data: Data, split: str) -> Data:
    """The same rows from dataset/*/splits where those will do: the files are far smaller to fetch."""
    found = Inventory(data.tree, data.benchmark).table(f"{data.found.config.task}-splits")
    if found and set(found.splits) >= set(data.found.splits) | {"train"}:
        plain = Data(data.tree, data.benchmark, found, split, data.id_column)
        if all(map(plain.has, filter(data.has, (data.id_column, *_USED)))) and any(map(plain.has, _LABELS)):
            return plain
    if "train" not in data.found.splits:
        raise InputError(f"{data.tree.name} has no train split of {data.config}. Fetch it.")
    return data.with_split(split)


class Timeline:
    """Arrays over all splits, sorted by wallet and then by the split's order."""

    def __init__(self, data: Data) -> None:
        self.data = without_prompts(data, ALL)
        self.data.require("wallet")
        self.is_trade = data.found.config.task == "trade"
        clock = [BLOCK.name] if self.is_trade else [FIRST_BLOCK.name, LAST_BLOCK.name]
        table = self.data.read(_USED)
        self.has_clock = all(
            name in table.column_names and pa.types.is_integer(table[name].type) and not table[name].null_count
            for name in clock
        )
        # The sort is stable, so the files' order settles ties, and stands in for a clock that is not there.
        keys = ["wallet", *clock] if self.has_clock else ["wallet"]
        self.order = pc.sort_indices(table, [(key, "ascending") for key in keys]).to_numpy().astype(np.intp)
        self._table = table
        self.split = texts(table["split"])[self.order]
        self.wallet = self._numbered("wallet")
        self.market = self._numbered("market_id") if "market_id" in table.column_names else None
        self.event = self._numbered("event_slug") if "event_slug" in table.column_names else None
        self.rows = np.arange(table.num_rows)
        self.first = table[clock[0]].to_numpy()[self.order] if self.has_clock else self.rows
        self.last = table[clock[-1]].to_numpy()[self.order] if self.has_clock else self.rows
        self.start = np.searchsorted(self.wallet, self.wallet)
        options = (data.tree.record or {}).get("options") or {}
        self.settled = self.is_trade or options.get("history") == "settled"
        """Whether this tree's histories hold only rows that had ended. For trades, that is those of earlier blocks."""

    def _numbered(self, column: str) -> np.ndarray:
        values = self._table[column].cast(pa.large_string()).take(self.order).combine_chunks()
        return values.dictionary_encode(null_encoding="encode").indices.to_numpy().astype(np.int64)

    def positions(self, ids: pa.ChunkedArray) -> np.ndarray:
        found = pc.index_in(ids, self._table[self.data.id_column].take(self.order))
        if found.null_count:
            raise InputError(f"{self.data.where} lacks some rows of the prompts. Run `behaviorbench check` on it.")
        return found.to_numpy()

    @cached_property
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        first, last = np.unique(np.concatenate([self.first, self.last]), return_inverse=True)[1].reshape(2, -1)
        return first, last

    def earlier(self, group: np.ndarray) -> np.ndarray:
        """For each row, how many earlier rows of its group a history may draw on."""
        begins, ends = self._ranks if self.settled else (self.rows, self.rows)
        base = np.unique(group, return_inverse=True)[1] * 2 * len(group)
        ended = np.sort(base + ends)
        return np.searchsorted(ended, base + begins) - np.searchsorted(ended, base)

    @cached_property
    def length(self) -> np.ndarray:
        return self.earlier(self.wallet)

    def shown(self, row: int, settled: bool) -> np.ndarray:
        """The rows that the direct prompt lists."""
        start = self.start[row]
        if settled and not self.is_trade:
            return start + np.flatnonzero(self.last[start:row] < self.first[row])[-HISTORY_LIMIT:]
        end = start + self.length[row] if self.is_trade else row
        return self.rows[max(start, end - HISTORY_LIMIT) : end]


def slices(data: Data) -> Columns:
    timeline = Timeline(data)
    rows = timeline.positions(data.read([])[data.id_column])
    band = np.searchsorted(list(_LENGTHS), timeline.length[rows], side="right") - 1
    groups = {"history_length": objects(list(_LENGTHS.values()))[band]}
    if timeline.event is not None:
        seen = timeline.earlier(timeline.wallet * len(timeline.rows) + timeline.event)[rows] > 0
        groups["event_seen"] = objects(["no", "yes"])[seen.astype(int)]
    return groups
