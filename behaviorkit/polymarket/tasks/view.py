"""Belief and Trade rows as examples. Every part comes from columns, and only what the interface shows is filled in."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import repeat
from typing import Any

from behaviorkit.base.errors import NotShownError
from behaviorkit.dataset.samples import table_of
from behaviorkit.polymarket.history import Earlier
from behaviorkit.polymarket.running_totals import Integers
from behaviorkit.polymarket.tasks import histories, profiles, rendering
from behaviorkit.polymarket.tasks.belief_and_trade import TaskKind
from behaviorkit.polymarket.tasks.outcomes import outcomes_of
from behaviorkit.polymarket.tasks.rows import Support
from behaviorkit.polymarket.tasks.timeline import Timeline
from behaviorkit.run.controls import NONE, SWAPPED
from behaviorkit.run.examples import Example, Known, Lacking, Record, Records
from behaviorkit.run.questions import as_messages
from behaviorkit.run.task import View

WITH_HISTORY = ("direct", "retrieval")
_BATCH_ROWS = 2048
_FIELDS = [field.name for field in fields(Example)]


@dataclass(frozen=True)
class WalletView(View):
    kind: TaskKind

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.kind, self.data)

    def rows(self, ids: Sequence[str]) -> Iterator[tuple[Example, Known]]:
        places = self.timeline.places_of(self.data, ids)
        long_parts = {}
        if self.data.interface == "profile":
            long_parts["profile"] = self._cells("profile", ids)
        if self.data.interface == "retrieval":
            long_parts["retrieved"] = map(self._listed, self._cells("retrieved", ids))
        for start in range(0, len(ids), _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            rows = places[batch]
            parts: dict[str, Any] = self._parts(ids[batch], rows) | long_parts
            examples = map(Example, *(parts.get(name, repeat(None)) for name in _FIELDS))
            for example, row in zip(examples, rows.tolist(), strict=True):
                yield example, Known(partial(self._past, row, example.id), partial(self._support, example.time or 0))

    def _parts(self, ids: Sequence[str], rows: Integers) -> dict[str, Sequence[Any]]:
        """The fields of these examples that the timeline gives, as columns."""
        timeline = self.timeline
        interface = self.data.interface
        roles = {name: name for name in ("question", *self.kind.target_roles)}
        roles |= {"market_id": "market", "time": "clock"}
        if interface != "nohistory":
            roles["event"] = "event"
            # A method could look the wallet's past up in train, which these controls take away.
            if not (self.control and self.control.kind in (NONE, SWAPPED)):
                roles["wallet"] = "wallet"
        parts: dict[str, Sequence[Any]] = {name: timeline.values(role, rows) for name, role in roles.items()}
        parts |= {"id": ids, "messages": [[] for _ in ids], "config": [self.data.config] * len(ids)}
        parts["outcomes"] = outcomes_of(timeline, rows)
        if interface in WITH_HISTORY:
            if isinstance(self._picker, Lacking):
                parts["history"] = [self._picker] * len(ids)
            else:
                parts["history"] = timeline.histories(list(map(self._picker, rows.tolist(), ids)))
        if interface == "profile" and profiles.are_computed(timeline):
            parts["profile_figures"] = profiles.figures(timeline, rows)
        return parts

    def _cells(self, role: str, ids: Sequence[str]) -> Iterator[Any]:
        """Each row's value of a role that only one interface has."""
        rows = self.data.samples
        try:
            rows.require(f"Reading example.{role}", role)
        except NotShownError as error:
            return repeat(self.lacking(role, error))
        return (cell[role] for cell in rows.cells([role], rows.rows_of(ids)))

    @cached_property
    def _picker(self) -> Any:
        """A `histories.Picker`, or what stands for the histories if the data cannot give them."""
        try:
            return histories.picker(self.timeline, self.control, self.seed)
        except NotShownError as error:
            if self.control:
                raise
            return self.lacking("history", error)

    def _past(self, row: int, id: str) -> Records:
        if self.data.interface == "nohistory":
            self.refuse_known()
        if self.control:
            return Records(self.timeline, self._picker(row, id))
        return Records(self.timeline, self._earlier.of(row))

    @cached_property
    def _earlier(self) -> Earlier:
        self.timeline.require_history("known.past")
        return self.timeline.earlier

    def _support(self, time: float) -> Records:
        return self._support_rows.before(time)

    @cached_property
    def _support_rows(self) -> Support:
        if self.data.interface != "retrieval":
            raise NotShownError(
                f"{self.data.config} shows no other wallets' rows, so it has no known.support. "
                f"Use {self.kind.name}-retrieval."
            )
        self.timeline.require_sound("known.support", "clock")
        return Support.of(self.kind, self.data.dataset, "known.support")

    def _listed(self, cell: Any) -> Any:
        """A cell of the `retrieved` column as records."""
        if isinstance(cell, Lacking):
            return cell
        label = self.kind.form.label.name
        number = self.kind.form.numbers[0].name
        records = []
        for row in cell or ():
            if not (isinstance(row, dict) and isinstance(row.get(label), str) and row.get(number) is not None):
                raise NotShownError(f"{self.data.where}: not every retrieved row has its {label} and {number}.")
            record = Record(
                question=row.get("question") or self._questions.get(row.get("market_id")),
                event=row.get("event_slug"),
                label=row[label].lower(),
                number=row[number],
                outcome=row.get("outcome") and row["outcome"].lower(),
                price=row.get("price"),
                wallet=row.get("wallet"),
                market_id=row.get("market_id"),
                time=row.get("block"),
            )
            records.append(record)
        return records

    @cached_property
    def _questions(self) -> Mapping[str | None, str]:
        """Each market's question, which release 0.1.0 did not write in the `retrieved` column."""
        support = table_of(self.data.dataset, f"{self.kind.name}-support", "market", "question")
        if not support:
            return {}
        return dict(zip(support.texts("market").at(), support.texts("question").at(), strict=True))

    def render(self, example: Example, is_own_retrieval: bool = False) -> None:
        if self.data.interface == "nohistory":
            self.timeline.require(f"A prompt of {self.data.config}", "question", self.kind.held)
        text = rendering.render(self.kind.wording, example, is_own_retrieval)
        example.messages = as_messages(self._shared_system_prompt, text)

    @cached_property
    def _shared_system_prompt(self) -> str | None:
        """The system prompt, if all rows have the same one. One that differs may tell of the wallet's past."""
        if not self.data.samples.has("system_prompt"):
            return None
        distinct = self.data.samples.texts("system_prompt").values
        return distinct[0] if len(distinct) == 1 else None
