"""Each task's samples: what they may know of other wallets, their labels, and the values that fill their prompts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.polymarket import habits, prompts, running_totals
from behaviorkit.polymarket.building import scratch, text
from behaviorkit.polymarket.building.experiment import Experiment
from behaviorkit.polymarket.building.runner import Attempt
from behaviorkit.polymarket.building.scratch import Frame, Names
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.running_totals import CLOCK_BITS
from behaviorkit.polymarket.schema import DIRECTIONS, MICRO

Arrays = dict[str, pa.Array | np.ndarray]
Words = dict[str, pa.Array]
_TRADE_ORDER = "log_index NULLS LAST, sell, tx, market, outcome_rank, wallet"
_TRADE_COLUMNS = ["wallet", "market", "event", "outcome", "clock", "log_index", "sell", "tx", "outcome_rank", "price"]
_IN_SUPPORT = "wallet NOT IN (FROM experiment) AND market NOT IN (FROM unnamed) AND NOT unbacked"

_QUERIES = {
    "price": (
        _TRADE_COLUMNS,
        f"""SELECT (market::BIGINT * 2 + outcome) << {CLOCK_BITS} | clock AS key, price
            FROM rows ORDER BY key, {_TRADE_ORDER}""",
    ),
    "trade": (
        [*_TRADE_COLUMNS, "direction", "usdc", "unbacked"],
        f"""SELECT event::BIGINT << {CLOCK_BITS} | clock AS key, wallet, market, outcome, direction, usdc, price
            FROM rows WHERE {_IN_SUPPORT} ORDER BY key, {_TRADE_ORDER}""",
    ),
    "belief": (
        ["wallet", "market", "event", "outcome", "last_clock", "confidence", "unbacked"],
        f"""SELECT event::BIGINT << {CLOCK_BITS} | last_clock AS key, wallet, market, outcome, confidence
            FROM rows WHERE {_IN_SUPPORT} ORDER BY key, wallet, market""",
    ),
}


def index(
    attempt: Attempt, name: str, files: Sequence[str], names: Names, experiment: Experiment
) -> dict[str, list[str]]:
    """Sort one lookup. Gives each column's file and NumPy type."""
    columns, query = _QUERIES[name]
    with attempt.connect() as db, ExitStack() as stack:
        db.register("rows", scratch.stream(files, columns))
        db.register("experiment", pa.table({"wallet": pa.array(experiment.wallets, pa.int32())}))
        db.register("unnamed", pa.table({"market": np.flatnonzero(~names.markets["named"])}))
        reader = db.sql(query).to_arrow_reader(1 << 17)
        outputs = {column: stack.enter_context((attempt.folder / column).open("wb")) for column in reader.schema.names}
        for batch in reader:
            for column, file in outputs.items():
                file.write(batch[column].to_numpy())
    empty = Frame(reader.schema.empty_table())
    return {column: [file.name, empty[column].dtype.str] for column, file in outputs.items()}


class Lookup:
    """What a row may know of other wallets: the last price, or the latest support rows in its event.

    It is a table sorted by (group, clock) that lies on disk, a column to a file. Every shard maps it and searches it,
    so no task holds it in memory, and a crowded event costs no more than a quiet one.
    """

    def __init__(self, columns: dict[str, list[str]]) -> None:
        self._columns = {
            name: np.asarray(np.memmap(path, kind, "r")) if Path(path).stat().st_size else np.empty(0, kind)
            for name, (path, kind) in columns.items()
        }

    def latest(self, group: np.ndarray, clock: np.ndarray, limit: int) -> tuple[Frame, running_totals.Integers]:
        """For each query, its group's last `limit` rows before `clock`, oldest first; and how many each got."""
        keys = self._columns["key"]
        wanted = running_totals.timeline(group, clock)
        order = np.argsort(wanted)  # sorted queries walk the file in one direction, which is several times faster
        start, end = np.empty_like(wanted), np.empty_like(wanted)
        end[order] = np.searchsorted(keys, wanted[order])
        start[order] = np.searchsorted(keys, wanted[order] >> CLOCK_BITS << CLOCK_BITS)
        counts = np.minimum(end - start, limit)
        picks = running_totals.spans(end, counts)
        found = {name: column[picks] for name, column in self._columns.items()}
        return Frame(pa.table({"clock": found.pop("key") % (1 << CLOCK_BITS), **found})), counts

    def last_price(self, trades: Frame) -> np.ndarray:
        """NaN where the outcome has no earlier trade."""
        found, counts = self.latest(trades["market"].astype(np.int64) * 2 + trades["outcome"], trades["clock"], 1)
        prices = np.full(len(trades), np.nan)
        prices[counts > 0] = found["price"]
        return prices


def directions(rows: Frame) -> pa.Array:
    return pa.array(DIRECTIONS).take(rows["direction"])


class Samples(ABC):
    """One shard's experiment rows for one task."""

    wording: prompts.Wording

    def __init__(self, rows: Frame, names: Names, settled: bool, prices: Lookup) -> None:
        self.rows = rows
        self.names = names
        self.settled = settled
        self.prices = prices

    @property
    @abstractmethod
    def earlier(self) -> Earlier:
        """All the rows that each sample may know of."""

    @abstractmethod
    def facts(self, rows: Frame) -> Arrays:
        """What a stance or a trade was: the columns of `target` and `retrieved`."""

    @abstractmethod
    def labels(self, rows: Frame) -> Arrays:
        """The task's own columns in its splits table."""

    def market_words(self, rows: Frame) -> Words:
        return {name: self.names.market(f"shown_{name}", rows["market"]) for name in ("question", "event", "outcomes")}

    @abstractmethod
    def line_words(self, rows: Frame) -> Words:
        """The values for a history line or a retrieved one."""

    def target_words(self, rows: Frame) -> Words:
        return self.market_words(rows)

    @abstractmethod
    def habits(self) -> dict[str, habits.Habit]:
        """Each figure in the profile, for every sample."""

    def _choice(self, rows: Frame) -> pa.Array:
        return self.names.outcome("shown_choices", rows["market"], rows["outcome"])


class StanceSamples(Samples):
    wording = prompts.BELIEF

    @cached_property
    def earlier(self) -> Earlier:
        if self.settled:
            return Earlier.ended(self.rows["wallet"], self.rows["clock"], self.rows["last_clock"])
        return Earlier.in_order(self.rows["wallet"])

    def facts(self, rows: Frame) -> Arrays:
        return {
            "choice": self.names.outcome("choices", rows["market"], rows["outcome"]),
            "confidence": rows["confidence"],
        }

    def labels(self, rows: Frame) -> Arrays:
        return {
            "outcomes": self.names.market("choices", rows["market"]),
            **{f"label_{name}": values for name, values in self.facts(rows).items()},
            "stance_first_block": rows["clock"],
            "stance_last_block": rows["last_clock"],
            "stake_usdc": rows["stake"] / MICRO,
        }

    def line_words(self, rows: Frame) -> Words:
        return {
            **self.market_words(rows),
            "choice": self._choice(rows),
            "confidence": text.fixed(rows["confidence"], 2),
        }

    def habits(self) -> dict[str, habits.Habit]:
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


class TradeSamples(Samples):
    wording = prompts.TRADE

    @cached_property
    def earlier(self) -> Earlier:
        return Earlier.by_block(self.rows["wallet"], self.rows["clock"])

    def facts(self, rows: Frame) -> Arrays:
        return {
            "outcome": self.names.outcome("outcomes", rows["market"], rows["outcome"]),
            "direction": directions(rows),
            "amount_usdc_est": rows["usdc"] / MICRO,
            "price": rows["price"],
        }

    def labels(self, rows: Frame) -> Arrays:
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

    def line_words(self, rows: Frame) -> Words:
        return {
            "question": self.names.market("shown_question", rows["market"]),
            "outcome": self._choice(rows),
            "direction": directions(rows),
            "amount": text.fixed(rows["usdc"] / MICRO, 2),
            "price": text.fixed(rows["price"], 3),
        }

    def target_words(self, rows: Frame) -> Words:
        price = self.prices.last_price(rows)
        return {
            **self.market_words(rows),
            "outcome": self._choice(rows),
            "last_price": pc.if_else(np.isnan(price), prompts.UNKNOWN_PRICE, text.fixed(np.nan_to_num(price), 3)),
            "holding": text.fixed(rows["holding_before_block"] / MICRO, 2),
        }

    def habits(self) -> dict[str, habits.Habit]:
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


SAMPLES: dict[str, type[Samples]] = {"belief": StanceSamples, "trade": TradeSamples}
