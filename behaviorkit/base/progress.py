"""How library functions report progress without printing."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, the steps done, and the steps in all (None when unknown)."""


def silent(stage: str, done: int, total: int | None) -> None:
    """The default: report nothing."""
