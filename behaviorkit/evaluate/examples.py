"""What a method is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Record(NamedTuple):
    """An earlier row: one of the wallet's own, or one that was retrieved from another wallet."""

    question: str | None
    event: str | None
    label: str
    """The choice or the direction, in lower case."""
    number: float
    """The confidence, or the amount in USDC."""
    outcome: str | None = None
    """For a trade, the outcome traded, in lower case."""
    price: float | None = None


@dataclass(slots=True)
class Example:
    """One row to predict. A part that its interface does not show, or that the data cannot give, is None."""

    id: str
    messages: list[dict[str, str]]
    """What a chat model is sent."""
    answer: dict[str, Any] | None = None
    """The right answer, in the form that a predictor returns. Only `examples(labels=True)` sets it."""

    wallet: str | None = None
    question: str | None = None
    event: str | None = None
    outcomes: list[str] | None = None
    """The market's outcomes, in lower case."""
    history: list[Record] | None = None
    """The wallet's earlier rows, oldest first."""
    retrieved: list[Record] | None = None
    """Other wallets' rows, oldest first."""
    profile: str | None = None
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


Prediction = Mapping[str, Any] | str | None
"""The answer's fields, or a model's raw text."""
Predictor = Callable[[Example], Prediction]
