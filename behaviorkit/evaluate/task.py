"""What a benchmark declares so that methods can be run and scored on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from behaviorkit.base.errors import InputError
from behaviorkit.evaluate.answers import Form
from behaviorkit.evaluate.controls import Control
from behaviorkit.evaluate.data import Columns, Data, texts
from behaviorkit.evaluate.examples import Example
from behaviorkit.evaluate.metrics import Metric


@dataclass(frozen=True)
class View:
    """How rows are shown, and what of them is wanted. What is not wanted need not be read."""

    control: Control | None = None
    seed: int = 0
    max_chars: int | None = None
    wants_messages: bool = True
    wants_parts: bool = True
    """Whether the fields other than the id and the messages are wanted."""


BatchPredictor = Callable[[Sequence[Example]], Sequence[Mapping[str, Any]]]
Baseline = Callable[[Data, View], BatchPredictor]
"""Given the data that it will be asked about, it learns what it needs from the train split."""


class NotShownError(InputError):
    """A baseline or a control needs something that this config does not show, or that the data cannot give."""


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
    prompt_name = "input_text"
    max_chars: int | None = None
    """The default size limit of a prompt, for a task that can shorten one."""
    controlled_interfaces: tuple[str, ...] = ()
    """The interfaces that take a control."""
    derived_interfaces: tuple[str, ...] = ()
    """The interfaces that can be rendered from another one's columns, in a tree that lacks them."""
    baselines: Mapping[str, Baseline] = {}
    reference_baselines: tuple[str, ...] = ()
    """The quick ones, which every report shows."""

    @abstractmethod
    def metrics(self, splits: Sequence[str]) -> Sequence[Metric]:
        """The metrics for rows of these splits, in the order to print them."""

    @abstractmethod
    def examples(self, data: Data, ids: Collection[str], view: View) -> Iterator[Example]:
        """The rows with these ids, in the data's order and without their answers. `ids` should be a set."""

    def offered(self, example: Example) -> Sequence[str] | None:
        """The labels that an example may be answered with, or None if they are not known."""
        return self.form.label.values

    def slices(self, data: Data) -> Columns:
        """For each way to slice, every row's group as text, in the data's order."""
        table = data.read(self.slice_columns)
        return {name: texts(table[name]) for name in self.slice_columns if name in table.column_names}

    def notes(self, model: str, data: Data) -> list[str]:
        """What a reader should know of this model's score."""
        return []

    def control_notes(self) -> list[str]:
        """What a reader should know of a score under any control."""
        return []
