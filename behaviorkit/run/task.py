"""What a benchmark declares so that methods can be run and scored on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from behaviorkit.base.errors import NotShownError
from behaviorkit.run.controls import Control
from behaviorkit.run.examples import Example, Known, Lacking
from behaviorkit.run.form import Form
from behaviorkit.run.split import Columns, Data

if TYPE_CHECKING:
    from behaviorkit.score.metrics import Metric


@dataclass(frozen=True)
class View(ABC):
    """One split as methods see it."""

    data: Data
    control: Control | None
    seed: int
    """Of a control that draws at random."""
    max_chars: int | None
    _lacking: dict[str, Lacking] = field(default_factory=dict, init=False, compare=False)

    @abstractmethod
    def rows(self, ids: Sequence[str]) -> Iterator[tuple[Example, Known]]:
        """These rows with all their parts, before they are put into words. `ids` are in the data's order."""

    @abstractmethod
    def render(self, example: Example, is_own_retrieval: bool = False) -> None:
        """Write an example's messages from its parts, in this project's wording."""

    def lacking(self, part: str, reason: NotShownError) -> Lacking:
        """What examples get in place of a part that the interface shows and the data lacks."""
        return self._lacking.setdefault(part, Lacking(part, str(reason)))

    def require_unread(self) -> None:
        """Raise NotShownError if anything has tried to read such a part."""
        for part in self._lacking.values():
            part.require_unread()

    def refuse_known(self) -> NoReturn:
        raise NotShownError(f"{self.data.config} shows no earlier rows, so it has no known.past and no known.support.")


BaselinePredictor = Callable[[list[Example]], Sequence[Mapping[str, Any]]]


class Baseline(NamedTuple):
    fit: Callable[[Any], BaselinePredictor]
    """It takes the task's own kind of View, and raises NotShownError if the data cannot serve. Slow work waits until
    the predictor is first called."""
    interfaces: tuple[str, ...] | None = None
    """Those that show what it needs, or None for all."""
    needs: str = ""

    def runs_on(self, interface: str | None) -> bool:
        return self.interfaces is None or interface in self.interfaces


class Task(ABC):
    """A benchmark's `tasks` module has TASKS: a dict from `Config.task` to one of these."""

    name: str
    form: Form
    headline: tuple[str, ...]
    """The metrics that slices and charts show. The first ranks a leaderboard."""
    id_column = "sample_id"
    """What a file of answers calls the id."""
    cluster_role = "wallet"
    shows_answers = True
    """An example may show the answers of its cluster's earlier rows."""
    default_split = "test"
    slice_roles: tuple[str, ...] = ()
    wording: str | None = None
    """The name of the task's own prompt, if the data holds no prompts."""
    max_chars: int | None = None
    """The default size limit of a prompt, for a task that can shorten one."""
    controlled_interfaces: tuple[str, ...] = ()
    """The interfaces that take a control."""
    baselines: Mapping[str, Baseline] = {}
    reference_baselines: tuple[str, ...] = ()
    """The quick ones, which every report shows."""

    @abstractmethod
    def metrics(self, splits: Sequence[str]) -> Sequence["Metric"]:
        """The metrics for rows of these splits, in the order to print them."""

    @abstractmethod
    def view(self, data: Data, control: Control | None, seed: int, max_chars: int | None) -> View:
        """The data as methods see it. Nothing is read until rows are asked for."""

    def resampled_by(self, data: Data) -> str:
        return self.cluster_role

    def clusters(self, data: Data) -> np.ndarray:
        """For each row, the name that it shares with the rows that are resampled with it."""
        rows = data.samples
        if not rows.has(self.cluster_role):
            return np.full(len(rows), "all", object)  # any rows may belong together
        names = rows.texts(self.cluster_role).at()
        return np.where(names.astype(bool), names, rows.texts("id").at())

    def slices(self, data: Data) -> Columns:
        """For each way to slice, every row's group as text, in the data's order."""
        return {name: data.samples.texts(name).at() for name in self.slice_roles if data.samples.has(name)}

    def notes(self, model: str, data: Data) -> list[str]:
        """What a reader should know of this model's score."""
        return []

    def control_notes(self, data: Data) -> list[str]:
        """What a reader should know of a score under any control."""
        return []
