"""What differs between the two tasks' samples: their labels, and the values that fill their prompts."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.polymarket import prompts
from behaviorkit.polymarket.building import history, scans, text
from behaviorkit.polymarket.building.labels import CLOSE, DECREASE, INCREASE
from behaviorkit.polymarket.building.lookups import Lookup
from behaviorkit.polymarket.building.scratch import MICRO, Names, Rows
from behaviorkit.polymarket.spec import DIRECTIONS

Columns = dict[str, pa.Array | np.ndarray]
Words = dict[str, pa.Array]


def directions(rows: Rows) -> pa.Array:
    return pa.array(DIRECTIONS).take(rows["direction"])


class Samples(ABC):
    """One shard's experiment rows for one task."""

    wording: prompts.Wording

    def __init__(self, rows: Rows, names: Names, settled: bool, prices: Lookup) -> None:
        self.rows = rows
        self.names = names
        self.settled = settled
        self.prices = prices

    @property
    @abstractmethod
    def earlier(self) -> scans.Earlier:
        """All the rows that each sample may know of."""

    @cached_property
    def pick(self) -> history.Picker:
        return history.latest(self.earlier)

    @abstractmethod
    def facts(self, rows: Rows) -> Columns:
        """What a stance or a trade was: the columns of `target` and `retrieved`."""

    @abstractmethod
    def labels(self, rows: Rows) -> Columns:
        """The task's own columns in its splits table."""

    def market_words(self, rows: Rows) -> Words:
        return {name: self.names.market(f"shown_{name}", rows["market"]) for name in ("question", "event", "outcomes")}

    @abstractmethod
    def line_words(self, rows: Rows) -> Words:
        """The values for a history line or a retrieved one."""

    def target_words(self, rows: Rows) -> Words:
        return self.market_words(rows)

    @abstractmethod
    def habits(self) -> dict[str, tuple[np.ndarray, int]]:
        """Each figure in the profile, for every sample, and its decimal places."""

    def _choice(self, rows: Rows) -> pa.Array:
        return self.names.outcome("shown_choices", rows["market"], rows["outcome"])

    def _percent(self, flags: np.ndarray) -> tuple[np.ndarray, int]:
        return 100 * self.earlier.mean(flags), 0

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return self.earlier.mean(np.rint(values * MICRO).astype(np.int64)) / MICRO

    def _typical(self, millionths: np.ndarray) -> tuple[np.ndarray, int]:
        """The mean on a log scale, since amounts have a heavy tail."""
        return np.expm1(self._mean(np.log1p(millionths / MICRO))), 2


class Stances(Samples):
    wording = prompts.BELIEF

    @cached_property
    def earlier(self) -> scans.Earlier:
        if self.settled:
            return scans.Earlier.ended(self.rows["wallet"], self.rows["clock"], self.rows["last_clock"])
        return scans.Earlier.rows(self.rows["wallet"])

    @cached_property
    def pick(self) -> history.Picker:
        if self.settled:
            return history.latest_ended(self.earlier, self.rows["clock"], self.rows["last_clock"])
        return history.latest(self.earlier)

    def facts(self, rows: Rows) -> Columns:
        return {
            "choice": self.names.outcome("choices", rows["market"], rows["outcome"]),
            "confidence": rows["confidence"],
        }

    def labels(self, rows: Rows) -> Columns:
        return {
            "outcomes": self.names.market("choices", rows["market"]),
            **{f"label_{name}": values for name, values in self.facts(rows).items()},
            "stance_first_block": rows["clock"],
            "stance_last_block": rows["last_clock"],
        }

    def line_words(self, rows: Rows) -> Words:
        return {
            **self.market_words(rows),
            "choice": self._choice(rows),
            "confidence": text.fixed(rows["confidence"], 2),
        }

    def habits(self) -> dict[str, tuple[np.ndarray, int]]:
        rows, earlier = self.rows, self.earlier
        yes, no = (pc.equal(self._choice(rows), word).to_numpy(zero_copy_only=False) for word in ("yes", "no"))
        return {
            "rows": (earlier.count, 0),
            "events": (earlier.distinct(rows["event"]), 0),
            "yes": self._percent(yes),
            "no": self._percent(no),
            "other": self._percent(~yes & ~no),
            "first": self._percent(rows["outcome"] == 0),
            "confidence": (self._mean(rows["confidence"]), 2),
            "one_sided": self._percent(rows["held"] == rows["total"]),
            "shares": self._typical(rows["held"]),
            "largest": (earlier.largest(rows["held"]) / MICRO, 2),
            "at_once": self._percent(rows["clock"] == rows["last_clock"]),
        }


class Trades(Samples):
    wording = prompts.TRADE

    @cached_property
    def earlier(self) -> scans.Earlier:
        return scans.Earlier.blocks(self.rows["wallet"], self.rows["clock"])

    def facts(self, rows: Rows) -> Columns:
        return {
            "outcome": self.names.outcome("outcomes", rows["market"], rows["outcome"]),
            "direction": directions(rows),
            "amount_usdc_est": rows["usdc"] / MICRO,
            "price": rows["price"],
        }

    def labels(self, rows: Rows) -> Columns:
        facts = self.facts(rows)
        return {
            "outcome": facts["outcome"],
            "label_direction": facts["direction"],
            "label_amount_usdc_est": facts["amount_usdc_est"],
            "block_number": rows["clock"],
            "unbacked": rows["unbacked"],
        }

    def line_words(self, rows: Rows) -> Words:
        return {
            "question": self.names.market("shown_question", rows["market"]),
            "outcome": self._choice(rows),
            "direction": directions(rows),
            "amount": text.fixed(rows["usdc"] / MICRO, 2),
            "price": text.fixed(rows["price"], 3),
        }

    def target_words(self, rows: Rows) -> Words:
        price = self.prices.last_price(rows)
        return {
            **self.market_words(rows),
            "outcome": self._choice(rows),
            "last_price": pc.if_else(np.isnan(price), prompts.UNKNOWN_PRICE, text.fixed(np.nan_to_num(price), 3)),
            "holding": text.fixed(rows["holding_before_block"] / MICRO, 2),
        }

    def habits(self) -> dict[str, tuple[np.ndarray, int]]:
        rows, earlier = self.rows, self.earlier
        return {
            "rows": (earlier.count, 0),
            "markets": (earlier.distinct(rows["market"]), 0),
            "events": (earlier.distinct(rows["event"]), 0),
            "increase": self._percent(rows["direction"] == INCREASE),
            "decrease": self._percent(rows["direction"] == DECREASE),
            "close": self._percent(rows["direction"] == CLOSE),
            "amount": self._typical(rows["usdc"]),
            "largest": (earlier.largest(rows["usdc"]) / MICRO, 2),
            "price": (self._mean(rows["price"]), 2),
            "long_shots": self._percent(rows["price"] < 0.2),
            "favourites": self._percent(rows["price"] > 0.8),
            "first": self._percent(rows["outcome"] == 0),
            "stayed": self._percent(~scans.changes(rows["wallet"], rows["market"])),
        }


SAMPLES: dict[str, type[Samples]] = {"belief": Stances, "trade": Trades}
