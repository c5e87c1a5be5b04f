"""The Belief and Trade tasks: their examples, slices and baselines. The metrics are this project's own."""

from collections.abc import Mapping, Sequence

import numpy as np

from behaviorkit.dataset.samples import objects
from behaviorkit.polymarket.running_totals import Integers
from behaviorkit.polymarket.tasks import baselines, boosted
from behaviorkit.polymarket.tasks.belief_and_trade import BELIEF, FLAGS, TRADE, TaskKind
from behaviorkit.polymarket.tasks.timeline import Timeline
from behaviorkit.polymarket.tasks.view import WITH_HISTORY, WalletView
from behaviorkit.run.controls import Control
from behaviorkit.run.method import BASELINE
from behaviorkit.run.split import Columns, Data
from behaviorkit.run.task import Task, View
from behaviorkit.score.metrics import Metric

_LENGTHS = {0: "0", 1: "1-4", 5: "5-9", 10: "10-29", 30: "30-99", 100: "100+"}
_ROWS_AT_ONCE = 50_000


class WalletTask(Task):
    controlled_interfaces = WITH_HISTORY
    reference_baselines = tuple(baselines.BY_RULE)

    def __init__(self, kind: TaskKind) -> None:
        self.kind = kind
        self.name = kind.name.title()
        self.form = kind.form
        self.headline = kind.headline
        self.baselines = {**baselines.BY_RULE, "boosted": boosted.BOOSTED}

    def metrics(self, splits: Sequence[str]) -> Sequence[Metric]:
        return self.kind.metrics

    def view(self, data: Data, control: Control | None, seed: int, max_chars: int | None) -> View:
        return WalletView(data, control, seed, max_chars, self.kind)

    def slices(self, data: Data) -> Columns:
        data.samples.require("Slicing", "wallet", *self.kind.clock)  # before the other splits are fetched in vain
        timeline = Timeline.of(self.kind, data)
        timeline.require_history("Slicing")
        rows = timeline.places_of(data, data.samples.texts("id").at().tolist())
        parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        groups = {
            "history_length": _bands(timeline.earlier.count[rows], _LENGTHS),
            "consistency": np.concatenate([_consistency(timeline, part) for part in parts]),
        }
        if timeline.has("event"):
            groups["event_seen"] = _bands(timeline.earlier.include(timeline.texts("event").codes)[rows], FLAGS)
        for name, (role, bands) in self.kind.slices.items():
            if timeline.has(role):
                groups[name] = _bands(timeline.numbers(role)[rows], bands)
        return groups

    def notes(self, model: str, data: Data) -> list[str]:
        notes = []
        if model == "baseline:crowd" and not data.samples.has("retrieved"):
            notes.append(f"The data has no retrieved column, so {model} took the support set's latest rows itself.")
        if model.startswith(BASELINE) and self.form.label.open and not data.samples.has("outcomes"):
            notes.append("The data lists no outcomes, so a baseline chose among those that other wallets chose.")
        return notes

    def control_notes(self, data: Data) -> list[str]:
        shown = ("question", "event", self.kind.held, *self.kind.target_roles)
        lacking = [name for name in dict.fromkeys(shown) if not (data.samples.is_ours or data.samples.has(name))]
        notes = [] if "holding" in lacking else list(self.kind.control_notes)
        if lacking:
            notes.append(f"A control's prompts show no {', '.join(lacking)}, which the data has no column for.")
        return notes


def _bands(values: np.ndarray, names: Mapping[int, str]) -> np.ndarray:
    """The name of each value's band, where a band starts at its key. NaN is in none."""
    band = np.searchsorted(list(names), values, side="right") - 1
    return objects([*names.values(), None])[np.where(np.isnan(values), -1, band)]


def _consistency(timeline: Timeline, rows: Integers) -> np.ndarray:
    """Each row's group by the share of the commonest label in its history. A row with no history is in none."""
    listed, lengths = timeline.earlier.latest(rows)
    labels = timeline.texts("label")
    owners = np.repeat(np.arange(len(rows)), lengths)
    pairs, counts = np.unique(owners * len(labels.values) + labels.codes[listed], return_counts=True)
    commonest = np.zeros(len(rows), np.int64)
    np.maximum.at(commonest, pairs // len(labels.values), counts)
    group = np.select([lengths == 0, 10 * commonest < 6 * lengths, 10 * commonest <= 9 * lengths], [3, 0, 1], 2)
    return objects(["under 0.6", "0.6-0.9", "over 0.9", None])[group]


TASKS = {kind.name: WalletTask(kind) for kind in (BELIEF, TRADE)}
