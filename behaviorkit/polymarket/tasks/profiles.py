"""The figures behind a computed profile, worked out from a built tree's tables by the build's own rules."""

import numpy as np
import pyarrow as pa

from behaviorkit.polymarket import habits
from behaviorkit.polymarket.running_totals import Integers
from behaviorkit.polymarket.tasks.timeline import Timeline


def are_computed(timeline: Timeline) -> bool:
    """Whether the tree's profiles state figures. The published ones were written by a model."""
    return timeline.is_ours and not timeline.options.get("profile_model") and "train" in timeline.splits


def _habits(timeline: Timeline) -> dict[str, habits.Habit]:
    def column(role: str) -> np.ndarray | None:
        """Some roles come from a source table, which the tree may lack."""
        return np.nan_to_num(timeline.ranks(role)) if timeline.has(role) else None

    is_first_outcome = None
    if timeline.has("outcomes") and all((outcomes := timeline.texts("outcomes")).values):
        firsts = np.array([listed[0] for listed in outcomes.values], object)
        is_first_outcome = timeline.texts(timeline.kind.held).at() == firsts[outcomes.codes]
    labels = pa.array(timeline.texts("label").at())
    return habits.of(timeline.kind.name, timeline.earlier, labels, timeline.numbers("number"), is_first_outcome, column)


def figures(timeline: Timeline, rows: Integers) -> list[dict[str, float]]:
    """Each row's figures, rounded as its profile states them. With no earlier rows there is only their count."""
    of_all_rows = timeline.dataset.remembered(("habits", timeline), lambda: _habits(timeline))
    columns = {}
    for name, (values, places) in of_all_rows.items():
        columns[name] = np.rint(values[rows] * 10**places) / 10**places
    return [stated if stated["rows"] else {"rows": 0} for stated in pa.table(columns).to_pylist()]
