"""What a benchmark declares so that models can be run and scored on it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import InputError
from behaviorkit.chat import Prompt
from behaviorkit.evaluate.answers import Form, fold
from behaviorkit.evaluate.data import Columns, Data, objects, texts
from behaviorkit.evaluate.metrics import Metric

Baseline = Callable[[Data, Collection[str]], Iterable[tuple[str, Mapping[str, Any]]]]
"""From the data and a set of ids to each id with its answer's fields."""


class NotShownError(InputError):
    """A baseline needs something that this config does not show to a model."""


def constant(**answer: Any) -> Baseline:
    return lambda data, ids: ((id, answer) for id in sorted(ids))


class Task(ABC):
    """A benchmark's `tasks` module has TASKS: a dict from `Config.task` to one of these."""

    name: str
    form: Form
    headline: tuple[str, ...]
    """The metrics that slices and charts show. The first ranks a leaderboard."""
    id_column = "sample_id"
    cluster_column = "wallet"
    default_split = "test"
    offered_column: str | None = None
    """A list column of each row's own labels."""
    slice_columns: tuple[str, ...] = ()
    prompt_columns: tuple[str, ...] = ("input_text",)
    prompt_name = "input_text"
    max_chars: int | None = None
    """The default size limit of a prompt, for a task that can shorten one."""
    baselines: Mapping[str, Baseline] = {}
    reference_baselines: tuple[str, ...] = ()
    """The quick ones, which every report shows."""

    @abstractmethod
    def metrics(self, splits: Sequence[str]) -> Sequence[Metric]:
        """The metrics for rows of these splits, in the order to print them."""

    def prompt(self, row: Mapping[str, Any], max_chars: int | None) -> Prompt:
        """`row` has the id, `split`, and those of `prompt_columns` that exist."""
        if not row.get("input_text"):
            raise InputError(f"Row {row[self.id_column]} has no input_text. Fetch or build the data again.")
        return Prompt(row[self.id_column], [{"role": "user", "content": row["input_text"]}])

    def slices(self, data: Data) -> Columns:
        """For each way to slice, every row's group as text, in the data's order."""
        table = data.read(self.slice_columns)
        return {name: texts(table[name]) for name in self.slice_columns if name in table.column_names}

    def notes(self, model: str, data: Data) -> list[str]:
        """What a reader should know of this model's score."""
        return []

    def constants(self, truth: Columns) -> Iterator[dict[str, Any]]:
        """Answers that ignore the row. For every metric, one of them is the best such answer."""
        labels, counts = np.unique(truth[self.form.label.name], return_counts=True)
        for label in labels[np.argsort(-counts)[: len(self.form.label.values)]]:
            for centre in (np.median, _densest) if self.form.numbers else (np.median,):
                numbers = {number.name: centre(truth[number.name]) for number in self.form.numbers}
                yield {self.form.label.name: label, **numbers}

    def truth(self, data: Data) -> Columns:
        """`id`, `cluster`, `split`, each field's right answer, and `offered` where rows have their own labels."""
        label, names = self.form.label.name, [self.form.label.name, *(number.name for number in self.form.numbers)]
        direct = {name: next(filter(data.has, (f"label_{name}", name)), None) for name in names}
        wanted = [
            *direct.values(),
            self.cluster_column,
            self.offered_column,
            None if all(direct.values()) else "target",
        ]
        table = data.read([name for name in wanted if name])
        ids = texts(table[self.id_column])
        if len(set(ids) - {None}) < len(ids):
            raise InputError(f"{data.where}: {self.id_column} is empty or repeats. Run `behaviorbench check` on it.")
        clusters = texts(table[self.cluster_column]) if data.has(self.cluster_column) else ids
        truth = {"id": ids, "cluster": np.where(clusters.astype(bool), clusters, ids), "split": texts(table["split"])}
        for name, column in direct.items():
            try:
                values = table[column] if column else _target(table["target"], name)
                truth[name] = texts(values) if name == label else values.cast(pa.float64()).to_numpy()
                whole = not values.null_count and (
                    name == label or bool(np.all((truth[name] >= 0) & (truth[name] < np.inf)))
                )
            except (ValueError, LookupError, TypeError, pa.ArrowException):
                whole = False
            if not whole:
                raise InputError(
                    f"{data.where}: not every row has its {name}, in label_{name} or in target. "
                    "Fetch or build the data again."
                )
        folded = {value: fold(value) for value in set(truth[label])}
        truth[label] = objects([folded[value] for value in truth[label]])
        if self.offered_column and data.has(self.offered_column):
            lists = table[self.offered_column].to_pylist()
            truth["offered"] = objects([tuple(map(fold, one)) if isinstance(one, list) else None for one in lists])
        return truth

    def fingerprint(self, truth: Columns) -> str:
        """Of the ids and right answers: the same for every interface, file format and order of rows."""
        order = np.argsort(truth["id"])
        digest = hashlib.sha256()
        for name in ("id", self.form.label.name):
            digest.update("\0".join([*truth[name][order], ""]).encode())
        for number in self.form.numbers:
            digest.update(np.round(truth[number.name][order], 6).astype("<f8").tobytes())
        return digest.hexdigest()[:16]


def _target(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    if pa.types.is_struct(column.type):
        return column.flatten()[[field.name for field in column.type].index(name)]
    return pa.chunked_array([[json.loads(text.as_py())[name] for text in column]])


def _densest(values: np.ndarray) -> float:
    """The middle of the shortest range that holds over half the values. It has the least median error."""
    ordered, half = np.sort(values), len(values) // 2
    start = np.argmin(ordered[half:] - ordered[: len(ordered) - half])
    return float(ordered[start] + ordered[start + half]) / 2
