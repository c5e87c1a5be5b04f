"""Stances and trades as tables and prompts show them. Each column, and each word of a prompt, is made here."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.polymarket import prompts
from behaviorkit.polymarket.building import text
from behaviorkit.polymarket.building.lookups import Lookup
from behaviorkit.polymarket.building.scratch import Frame, Names
from behaviorkit.polymarket.schema import DIRECTIONS, MICRO

_STORED_AS = {
    "sample_id": "id",
    "trade_id": "id",
    "transaction_hash": "tx",
    "amount": "usdc",
    "amount_usdc_est": "usdc",
    "block": "clock",
    "block_number": "clock",
    "stance_first_block": "clock",
    "stance_last_block": "last_clock",
    "end": "last_clock",
}
"""The columns that have another name in the stages' files."""
_IN_MILLIONTHS = (
    *("usdc", "shares", "holding", "holding_before", "holding_after"),
    *("stake_usdc", "stance_hold_amt", "total_hold_amt"),
)


class Rows(Frame):
    """Some rows of a stage's file. A column is made when it is first asked for, by its name in schema.py."""

    def __init__(self, table: pa.Table, names: Names, prices: Lookup) -> None:
        super().__init__(table)
        self.names = names
        self.prices = prices
        self.columns: dict[str, Any] = {}
        """Those made so far. One that cannot be made from a row alone, such as its prompt, is put here."""

    def like(self, table: pa.Table) -> "Rows":
        """Other rows of the same build."""
        return Rows(table, self.names, self.prices)

    def take(self, picks: np.ndarray) -> "Rows":
        return self.like(self.table.take(picks))

    def column(self, name: str) -> Any:
        """An Arrow array, or a NumPy one."""
        name = _STORED_AS.get(name, name)
        if name not in self.columns:
            self.columns[name] = self._make(name)
        return self.columns[name]

    def _make(self, name: str) -> pa.Array | np.ndarray:
        if name.startswith("label_"):
            return self.column(name.removeprefix("label_"))
        if name in _IN_MILLIONTHS:
            return self[name] / MICRO
        match name:
            case "wallet":
                return self.names.wallets.take(self[name])
            case "market_id" | "question" | "event_slug":
                return self.names.market(name, self)
            case "outcomes":
                return self.names.market("choices", self)
            case "outcome":
                return self.names.outcome("outcomes", self)
            case "choice":
                return self.names.outcome("choices", self)
            case "direction":
                return pa.array(DIRECTIONS).take(self[name])
            case "side":
                return pc.if_else(self["sell"], "sell", "buy")
            case "last_price":
                return self.prices.last_price(self)
        return self.arrow(name)

    def select(self, schema: pa.Schema) -> pa.RecordBatch:
        return pa.record_batch([self.column(name) for name in schema.names], schema=schema)

    def word(self, name: str) -> pa.Array:
        """What stands for `{name}` in a prompt."""
        if name in prompts.PLACES:
            numbers = np.asarray(self.column(name))
            words = text.fixed(np.nan_to_num(numbers), prompts.PLACES[name])
            return pc.if_else(np.isnan(numbers), prompts.UNKNOWN_PRICE, words) if name == "last_price" else words
        if name in ("choice", "outcome"):
            return self.names.outcome("shown_choices", self)
        if name == "direction":
            return self.column(name)
        return self.names.market(f"shown_{name}", self)
