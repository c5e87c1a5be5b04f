"""What a method is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, overload

from behaviorkit.base.errors import NotShownError

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

_RECORDS_AT_ONCE = 512


@dataclass(frozen=True, slots=True)
class Record:
    """An earlier row: one of the wallet's own, or another wallet's. A part that the data lacks is None."""

    question: str | None
    event: str | None
    label: str
    """The choice or the direction, in lower case."""
    number: float
    """The confidence, or the amount in USDC."""
    outcome: str | None = None
    """For a trade, the outcome that was traded, in lower case."""
    price: float | None = None
    """For a trade, the USDC per share."""
    wallet: str | None = None
    market_id: str | None = None
    time: float | None = None
    """On the data's clock: when the wallet's own row began, or when another wallet's row became known."""


class RecordTable(Protocol):
    """Rows that can be given as records, by their numbers."""

    def records(self, rows: "np.ndarray | range") -> list[Record]: ...

    def arrow(self, rows: "np.ndarray | range") -> "pa.Table": ...


class Records(Sequence[Record]):
    """A sequence of records that are made only when they are read. A slice of it is such a sequence too."""

    def __init__(self, table: RecordTable, rows: "np.ndarray | range") -> None:
        self._table, self._rows = table, rows

    def to_arrow(self) -> "pa.Table":
        """The same rows as a table, with a column for each field of a record."""
        return self._table.arrow(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, place: int) -> Record: ...

    @overload
    def __getitem__(self, place: slice) -> "Records": ...

    def __getitem__(self, place: int | slice) -> "Record | Records":
        if isinstance(place, slice):
            return Records(self._table, self._rows[place])
        row = self._rows[place]
        return self._table.records(range(row, row + 1))[0]

    def __iter__(self) -> Iterator[Record]:
        for start in range(0, len(self), _RECORDS_AT_ONCE):
            yield from self._table.records(self._rows[start : start + _RECORDS_AT_ONCE])

    def __reversed__(self) -> Iterator[Record]:
        return iter(self[::-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self):,} records>"


class Known:
    """What was known when an example began. Asking for a part that its interface may not use raises an error."""

    def __init__(self, past: Callable[[], Records], support: Callable[[], Records]) -> None:
        self._past, self._support = past, support

    @property
    def past(self) -> Records:
        """All of the wallet's earlier rows, oldest first. Under a control, it is that control's history."""
        return self._past()

    @property
    def support(self) -> Records:
        """The support rows known by then, in the order in which they became known. Only `retrieval` has them."""
        return self._support()


class Lacking:
    """Stands for a part that the interface shows and the data lacks. It can be copied and printed, but not read."""

    def __init__(self, part: str, reason: str) -> None:
        self._part, self._reason, self._was_read = part, reason, False

    def _refuse(self, *arguments: Any) -> NoReturn:
        self._was_read = True
        raise NotShownError(self._reason)

    __bool__ = __len__ = __iter__ = __reversed__ = __getitem__ = __setitem__ = __delitem__ = _refuse
    __contains__ = __str__ = __format__ = __add__ = __radd__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and (hasattr(str, name) or hasattr(list, name)):
            self._refuse()
        raise AttributeError(name)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<no {self._part} in this data>"

    def require_unread(self) -> None:
        """Stop a method that read this and caught the error. Its answer would pass for one that used the part."""
        if self._was_read:
            self._refuse()


@dataclass(slots=True)
class Example:
    """One row to predict. A part that its interface does not show, or that the data cannot give, is None.

    But if the interface shows `history`, `profile` or `retrieved` and the data lacks it, reading that part is an error.
    """

    id: str
    messages: list[dict[str, str]]
    """What a chat model is sent."""
    answer: dict[str, Any] | None = None
    """The right answer, in the form that a predictor returns. Only `fit` and `examples(labels=True)` get it."""

    wallet: str | None = None
    """It is None in `nohistory`, and under the controls `none` and `swapped`."""
    question: str | None = None
    """The question of the target's market."""
    event: str | None = None
    """The event that groups it with related markets."""
    outcomes: list[str] | None = None
    """The market's outcomes, in lower case."""
    history: list[Record] | None = None
    """The wallet's earlier rows, oldest first."""
    retrieved: list[Record] | None = None
    """Other wallets' rows, oldest first."""
    profile: str | None = None
    """The summary of the wallet's past that the prompt shows."""
    profile_figures: dict[str, float] | None = None
    """The figures that a computed profile states."""
    outcome: str | None = None
    """For Trade, the outcome that is traded."""
    last_price: float | None = None
    """For Trade, that outcome's last price before the target's block."""
    holding: float | None = None
    """For Trade, the shares of it that the wallet held before the target's block."""

    trace: dict[str, Any] | None = None
    """For Respan, the call's `input`, `output` and `metadata`."""
    behavior: str | None = None
    """For Respan, the behaviour's definition."""

    note: str | None = None
    """What had to be changed to make the messages, such as that a trace was shortened."""

    config: str | None = None
    market_id: str | None = None
    time: float | None = None
    """When the row began, on the data's clock: a block number, or Unix seconds."""


Prediction = Mapping[str, Any] | str | None
"""The answer's fields, or a model's raw text."""
Predictor = Callable[[Example], Prediction]
BatchPredictor = Callable[[list[Example]], Sequence[Prediction]]
Prepare = Callable[[Example, Known], Example]
Fit = Callable[[Iterable[Example], Iterable[Example], int], Predictor | BatchPredictor]
