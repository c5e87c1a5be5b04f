"""A trace as text for a judge. Each message is one line of JSON, so nothing in it can pose as the prompt's own text."""

import json
from bisect import bisect_left
from collections.abc import Mapping, Sequence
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

    caps = range(budget, max(budget // _SHORTEST_TEXT, 100) - 1, -1)
    cap, dropped = caps[-1], 0
    if len(_text(trace, cap)) <= budget:
        cap = caps[bisect_left(caps, True, key=lambda cap: len(_text(trace, cap)) <= budget)]
    else:
        counts = range(max(len(trace["input"] or ()) - 2, 0))
        dropped = bisect_left(counts, True, key=lambda count: len(_text(trace, cap, count)) <= budget)
    text = _text(trace, cap, dropped)
    return text if len(text) <= budget else _cut(text, budget), True


def _text(trace: Mapping[str, Any], cap: int | None = None, dropped: int = 0) -> str:
    messages: Sequence[Any] = trace["input"] or ()
    gap = [f"[{dropped:,} messages left out]"] if dropped else []
    return "\n".join(
        [
            "Input messages:",
            *(_line(message, cap) for message in messages[:1]),
            *gap,
            *(_line(message, cap) for message in messages[1 + dropped :]),
            "Output message:",
            _line(trace["output"], cap),
            "Metadata (a field that is not listed is unknown):",
            _line(trace.get("metadata") or {}, cap),
        ]
    )


def _line(value: Any, cap: int | None) -> str:
    written = json.dumps(_trimmed(value, cap), ensure_ascii=False, default=str)
    for mark, escape in (("</", "<\\/"), ("\x85", "\\u0085"), ("\u2028", "\\u2028"), ("\u2029", "\\u2029")):
        written = written.replace(mark, escape)
    return written


def _trimmed(value: Any, cap: int | None) -> Any:
    if isinstance(value, dict):
        return {
            key: _trimmed(one, cap) for key, one in value.items() if one is not None and (one or key != "tool_calls")
        }
    if isinstance(value, list):
        return [_trimmed(one, cap) for one in value]
    return _cut(value, cap) if cap and isinstance(value, str) and len(value) > cap else value


def _cut(text: str, length: int) -> str:
    """The start and the end of the text, around a mark: `length` characters at most in all."""
    kept = (length - len(f"[{len(text):,} characters left out]")) // 2
    return f"{text[:kept]}[{len(text) - 2 * kept:,} characters left out]{text[-kept:]}"
