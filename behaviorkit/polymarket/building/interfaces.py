"""One shard's prompts in each interface, a batch of targets at a time."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.polymarket import habits, prompts
from behaviorkit.polymarket.building import text
from behaviorkit.polymarket.building.columns import Rows
from behaviorkit.polymarket.building.lookups import Lookup
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.schema import BENCHMARK, HISTORY_LIMIT, RETRIEVAL_LIMIT

_BATCH_BYTES = 32 << 20
_LINE_BYTES = 100
"""About what a line holds beside its market's text."""


class Prompter:
    """`rows` are one shard's samples of a task, and a target is a place among them."""

    def __init__(self, task: str, rows: Rows, is_settled: bool) -> None:
        self.task = task
        self.rows = rows
        self.wording = prompts.WORDING[task]
        if task == "trade":
            self.earlier = Earlier.by_block(rows["wallet"], rows["clock"])
        elif is_settled:
            self.earlier = Earlier.ended(rows["wallet"], rows["clock"], rows["last_clock"])
        else:
            self.earlier = Earlier.in_order(rows["wallet"])
        self.has_history = self.earlier.count > 0

    def batches(self, targets: np.ndarray) -> Iterator[np.ndarray]:
        """`targets` in runs whose prompts fit in bounded memory, even if a market's text is long."""
        longest = _LINE_BYTES + int(self.rows.names.markets["shown_bytes"][self.rows["market"]].max(initial=0))
        step = max(1, _BATCH_BYTES // (longest * (HISTORY_LIMIT + RETRIEVAL_LIMIT)))
        for start in range(0, len(targets), step):
            yield targets[start : start + step]

    def history(self, targets: np.ndarray) -> pa.Array:
        """The numbered lines alone; empty for a target with no history. A row that several list is rendered once."""
        picks, counts = self.earlier.latest(targets)
        listed = pa.array(picks).dictionary_encode()
        lines = text.fill(self.wording.history_line, self.rows.take(listed.dictionary).word)
        return text.numbered(lines, listed.indices.to_numpy(), counts)

    @cached_property
    def _habits(self) -> dict[str, habits.Habit]:
        def numbers(name: str) -> np.ndarray:
            return np.asarray(self.rows.column(name))

        label, number = ("direction", "amount") if self.task == "trade" else ("choice", "confidence")
        is_first_outcome = self.rows["outcome"] == 0
        return habits.of(self.task, self.earlier, self.rows.word(label), numbers(number), is_first_outcome, numbers)

    def profile(self, targets: np.ndarray) -> pa.Array:
        """The computed profile. It means nothing for a target with no history."""

        def figure(name: str) -> pa.Array:
            values, places = self._habits[name]
            if name in self.wording.nouns:
                return text.counted(values[targets], self.wording.nouns[name])
            return text.fixed(values[targets], places)

        return text.fill(self.wording.profile, figure)

    def interfaces(self, targets: np.ndarray, support: Lookup, written: pa.Array | None) -> Iterator[tuple[str, Rows]]:
        """The targets with the columns of each interface in turn.

        `written` holds a model's profiles, null where it gave none.
        """
        wording = self.wording
        rows = self.rows.take(targets)
        has_history = self.has_history[targets]
        target = text.fill(wording.target, rows.word)
        history = pc.if_else(has_history, wording.history_heading, wording.no_history), self.history(targets)

        profile = self.profile(targets)
        if written is not None:
            profile = pc.coalesce(written.take(targets).cast(pa.string()), profile)
        profile = pc.if_else(has_history, profile, wording.no_history.strip())

        found, counts = support.latest(rows["event"], rows["clock"], RETRIEVAL_LIMIT)
        others = rows.like(found.table)
        heading = pc.if_else(counts > 0, wording.retrieved_heading, wording.none_retrieved)
        retrieved = heading, text.runs(text.fill(wording.retrieved_line, others.word), counts)

        types = BENCHMARK.config(f"{self.task}-retrieval").table.schema
        rows.columns["profile"] = profile
        rows.columns["target"] = _structs(rows, types.field("target").type)
        rows.columns["retrieved"] = text.lists(_structs(others, types.field("retrieved").type.value_type), counts)
        pieces = {
            "direct": wording.pieces(target, history=history),
            "profile": wording.pieces(target, profile=profile),
            "retrieval": wording.pieces(target, history=history, retrieved=retrieved),
            "nohistory": wording.pieces(text.fill(wording.bare_target, rows.word)),
        }
        for interface, prompt in pieces.items():
            rows.columns["input_text"] = text.join(*prompt)
            yield interface, rows


def _structs(rows: Rows, kind: pa.StructType) -> pa.Array:
    return rows.select(pa.schema(kind)).to_struct_array()
