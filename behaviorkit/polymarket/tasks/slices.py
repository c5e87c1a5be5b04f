"""The groups by which a Belief or a Trade score is broken down."""

from collections.abc import Mapping

import numpy as np

from behaviorkit.evaluate.data import Columns, Data, objects
from behaviorkit.polymarket.spec import RESTING, STAKE, UNBACKED
from behaviorkit.polymarket.tasks.timeline import Timeline

_LENGTHS = {0: "0", 1: "1-4", 5: "5-9", 10: "10-29", 30: "30-99", 100: "100+"}
_STAKES = {0: "0-1 USDC", 1: "1-10 USDC", 10: "10-100 USDC", 100: "100+ USDC"}
_FLAGS = {0: "no", 1: "yes"}


def slices(line: Timeline, data: Data) -> Columns:
    line.require_history("Slicing")
    rows = line.rows_of(data.read([])[data.id_column].to_pylist())
    groups = {"history_length": _bands(line.earlier.count[rows], _LENGTHS)}
    if line.has("event_slug"):
        groups["event_seen"] = _bands(line.earlier.include(line.codes("event_slug"))[rows], _FLAGS)
    by_column = {"stake": STAKE} if line.task == "belief" else {RESTING.name: RESTING, UNBACKED.name: UNBACKED}
    for name, column in by_column.items():
        if (values := line.numbers(column.name)) is not None:
            groups[name] = _bands(values[rows], _STAKES if column is STAKE else _FLAGS)
    return groups


def _bands(values: np.ndarray, names: Mapping[int, str]) -> np.ndarray:
    """The name of each value's band, where a band starts at its key. NaN is in none."""
    band = np.searchsorted(list(names), values, side="right") - 1
    return objects([*names.values(), None])[np.where(np.isnan(values), -1, band)]
