"""What differs between the two tasks' samples: their labels, and the values that fill their prompts."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.polymarket import habits, prompts
from behaviorkit.polymarket.building import text
from behaviorkit.polymarket.building.lookups import Lookup
from behaviorkit.polymarket.building.scratch import Names, Rows
from behaviorkit.polymarket.earlier import Earlier
from behaviorkit.polymarket.spec import DIRECTIONS, MICRO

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
    def earlier(self) -> Earlier:
        """All the rows that each sample may know of."""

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
    def habits(self) -> dict[str, habits.Figure]:
        """Each figure in the profile, for every sample."""

    def _choice(self, rows: Rows) -> pa.Array:
        return self.names.outcome("shown_choices", rows["market"], rows["outcome"])


class Stances(Samples):
    wording = prompts.BELIEF

    @cached_property
    def earlier(self) -> Earlier:
        if self.settled:
            return Earlier.ended(self.rows["wallet"], self.rows["clock"], self.rows["last_clock"])
        return Earlier.in_order(self.rows["wallet"])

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
            "stake_usdc": rows["stake"] / MICRO,
        }

    def line_words(self, rows: Rows) -> Words:
        return {
            **self.market_words(rows),
            "choice": self._choice(rows),
            "confidence": text.fixed(rows["confidence"], 2),
        }

    def habits(self) -> dict[str, habits.Figure]:
        rows = self.rows
        yes, no = (pc.equal(self._choice(rows), word).to_numpy(zero_copy_only=False) for word in ("yes", "no"))
        return habits.of_stances(
            self.earlier,
            event=rows["event"],
            is_yes=yes,
            is_no=no,
            is_first_outcome=rows["outcome"] == 0,
            confidence=rows["confidence"],
            held=rows["held"],
            total_held=rows["total"],
            is_one_block=rows["clock"] == rows["last_clock"],
        )


class Trades(Samples):
    wording = prompts.TRADE

    @cached_property
    def earlier(self) -> Earlier:
        return Earlier.by_block(self.rows["wallet"], self.rows["clock"])

    def facts(self, rows: Rows) -> Columns:
        return {
            "outcome": self.names.outcome("outcomes", rows["market"], rows["outcome"]),
            "direction": directions(rows),
            "amount_usdc_est": rows["usdc"] / MICRO,
            "price": rows["price"],
        }

    def labels(self, rows: Rows) -> Columns:
        facts, last_price = self.facts(rows), self.prices.last_price(rows)
        return {
            "outcome": facts["outcome"],
            "label_direction": facts["direction"],
            "label_amount_usdc_est": facts["amount_usdc_est"],
            "block_number": rows["clock"],
            "unbacked": rows["unbacked"],
            "resting": rows.arrow("resting"),
            "price": facts["price"],
            "outcomes": self.names.market("choices", rows["market"]),
            "last_price": pa.array(last_price, mask=np.isnan(last_price)),
            "holding": rows["holding_before_block"] / MICRO,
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

    def habits(self) -> dict[str, habits.Figure]:
        rows = self.rows
        return habits.of_trades(
            self.earlier,
            market=rows["market"],
            event=rows["event"],
            direction=rows["direction"],
            usdc=rows["usdc"],
            price=rows["price"],
            is_first_outcome=rows["outcome"] == 0,
        )


SAMPLES: dict[str, type[Samples]] = {"belief": Stances, "trade": Trades}
