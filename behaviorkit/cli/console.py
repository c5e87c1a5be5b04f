"""What every command prints with. Results go to stdout; progress, warnings and errors to stderr."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from behaviorkit.base.work import Progress

_LINE_SECONDS = 10
warned: set[str] = set()
"""A command gives each warning once."""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _printable(text: str) -> str:
    """Replace control characters. Text from users' files must not drive the terminal."""
    return _CONTROL.sub("?", text)


def say(text: str = "") -> None:
    print(_printable(text))


def _aside(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    if text not in warned:
        _aside(f"warning: {text}")
    warned.add(text)


def fail(text: str) -> None:
    _aside(f"error: {text}")


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, never cut to the terminal's width: the first to the left, the others to the right."""
    cells = [list(map(_cell, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip())


def _cell(value: object) -> str:
    return f"{value:,}" if type(value) is int else str(value)


@contextmanager
def progress(announce: bool = True) -> Iterator[Progress]:
    """One bar on a terminal; elsewhere a line every few seconds of a stage and, with `announce`, at its start."""
    if not sys.stderr.isatty():
        shown: dict[str, float] = {}

        def line(stage: str, done: int, total: int | None) -> None:
            now = time.monotonic()
            if stage not in shown and announce:
                _aside(stage)
            if now - shown.setdefault(stage, now) >= _LINE_SECONDS:
                _aside(f"{stage}: {done:,}" + (f" of {total:,}" if total else ""))
                shown[stage] = now

        yield line
        return

    from rich import progress as bars
    from rich.console import Console

    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn())
    with bars.Progress(*columns, bars.TimeElapsedColumn(), console=Console(stderr=True), transient=True) as display:
        task = display.add_task("", total=None)

        def bar(stage: str, done: int, total: int | None) -> None:
            display.update(task, description=_printable(stage), completed=done, total=total or 0)

        yield bar
