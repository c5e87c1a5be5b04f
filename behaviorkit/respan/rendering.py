"""A trace as text for a judge. Each message is one line of JSON, so nothing in it can pose as the prompt's own text."""

import json
from bisect import bisect_left
from collections.abc import Mapping
from functools import partial
from typing import Any

from behaviorkit.base.errors import InputError

MAX_CHARACTERS = 100_000
_LEAST_BUDGET = 500
_SHORTEST_TEXT = 16
"""Texts are cut to no less than the budget over this. Past that, whole messages go."""


def render(trace: Mapping[str, Any], budget: int = MAX_CHARACTERS) -> tuple[str, bool]:
    """The trace in at most `budget` characters, and whether it had to be shortened."""
    if budget < _LEAST_BUDGET:
        raise InputError(f"--max-chars is {budget}. Give {_LEAST_BUDGET} or more.")
    whole = _text(trace)
    if len(whole) <= budget:
        return whole, False

    def fits(cap: int, dropped: int = 0) -> bool:
        return len(_text(trace, cap, dropped)) <= budget

    # First the longest texts that fit, and only then the fewest messages left out.
    cap = max(budget // _SHORTEST_TEXT, 100)
    if fits(cap):
        caps = range(budget, cap - 1, -1)
        return _text(trace, caps[bisect_left(caps, True, key=fits)]), True
    counts = range(len(trace["input"] or ()) - 2)
    text = _text(trace, cap, bisect_left(counts, True, key=partial(fits, cap)))
    return _cut(text, budget), True


def _text(trace: Mapping[str, Any], cap: int | None = None, dropped: int = 0) -> str:
    messages = list(trace["input"] or ())
    del messages[1 : 1 + dropped]
    lines = [_line(message, cap) for message in messages]
    if dropped:
        lines.insert(1, f"[{dropped:,} messages left out]")
    output = ["Output message:", _line(trace["output"], cap)]
    metadata = ["Metadata (a field that is not listed is unknown):", _line(trace.get("metadata") or {}, cap)]
    return "\n".join(["Input messages:", *lines, *output, *metadata])


def _line(value: Any, cap: int | None) -> str:
    written = json.dumps(_trimmed(value, cap), ensure_ascii=False, default=str)
    for mark, escape in (("</", "<\\/"), ("\x85", "\\u0085"), ("\u2028", "\\u2028"), ("\u2029", "\\u2029")):
        written = written.replace(mark, escape)
    return written


def _trimmed(value: Any, cap: int | None) -> Any:
    if isinstance(value, dict):
        kept = {}
        for key, item in value.items():
            if item is not None and (item or key != "tool_calls"):
                kept[key] = _trimmed(item, cap)
        return kept
    if isinstance(value, list):
        return [_trimmed(item, cap) for item in value]
    return _cut(value, cap) if cap and isinstance(value, str) else value


def _cut(text: str, length: int) -> str:
    """The text in `length` characters at most. A longer one keeps its start and its end, around a mark."""
    size = len(text)
    if size <= length:
        return text
    kept = (length - len(f"[{size:,} characters left out]")) // 2
    return f"{text[:kept]}[{size - 2 * kept:,} characters left out]{text[-kept:]}"
