"""Times as people write them. What cannot be read becomes NaN, for the caller to report."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser, tz

from behaviorkit.files.numbers import matches, numbers, whole_number

_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"
_ISO_ZONE = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)$"
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}
EARLIEST, LATEST = 1e9, 1e10
"""Unix seconds, 2001 to 2286. No count of milliseconds in these years is a count of seconds in them."""


def epoch_seconds(values: np.ndarray) -> np.ndarray:
    """Counts of seconds, milliseconds, microseconds or nanoseconds, as whole seconds."""
    seconds = np.full(len(values), np.nan)
    for scale in (1, 1e3, 1e6, 1e9):
        fits = (values >= EARLIEST * scale) & (values < LATEST * scale)
        seconds[fits] = np.floor(np.round(values[fits] / scale, 5))
    return seconds


def date_order(text: pa.Array) -> str | None:
    """The order that dates such as 25/12/2024 show, or None if they show neither or both."""
    day_first = matches(text, r"^(1[3-9]|[23]\d)[/-]\d\d?[/-]\d\d|^\d\d?\.\d\d?\.\d\d").any()
    month_first = matches(text, r"^\d\d?[/-](1[3-9]|[23]\d)[/-]\d\d").any()
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def needs_order(text: pa.Array) -> np.ndarray:
    return matches(text, r"^\d\d?[/.-]\d\d?[/.-]\d\d")


def times(text: pa.Array, order: str | None) -> np.ndarray:
    """Unix seconds. A time without a zone is in UTC."""
    seconds = np.full(len(text), np.nan)
    rest = np.ones(len(text), bool)
    for pattern, zone in ((_ISO, None), (_ISO_ZONE, "UTC")):
        if rest.any() and (chosen := matches(text, pattern)).any():
            try:
                stamps = pc.cast(text.filter(chosen), pa.timestamp("us", zone))
            except pa.ArrowInvalid:
                continue
            seconds[chosen] = stamps.cast(pa.int64()).to_numpy() // 1_000_000
            rest &= ~chosen
    if rest.any():
        counts = rest & matches(text, r"^\d{10,19}([.,]\d*)?$")
        seconds[counts] = epoch_seconds(numbers(pc.replace_substring(text.filter(counts), ",", "."), None))
        rest &= ~counts
        seconds[rest] = [_time(first, order) for first in text.filter(rest).to_pylist()]
    seconds[(seconds < EARLIEST) | (seconds >= LATEST)] = np.nan
    return seconds


def _zone(name: str | None, offset: int | None) -> tz.tzoffset:
    if offset is None and name and name not in _ZONE_HOURS:
        raise ValueError(name)
    return tz.tzoffset(None, _ZONE_HOURS.get(name or "UTC", 0) * 3600 if offset is None else offset)


def _time(text: str, order: str | None) -> float:
    if not np.isnan(count := whole_number(text)):
        return epoch_seconds(np.array([count], np.float64))[0]
    if len(text) > 80 or not text.isprintable():
        text = " ".join(text[:81].split())
    if found := _DAY_AND_MONTH.match(text):
        if order is None and int(found[1]) != int(found[3]):
            return np.nan
        day, month = (found[1], found[3]) if order == "dmy" else (found[3], found[1])
        text = f"{found[4] if len(found[4]) == 4 else '20' + found[4]}-{month:0>2}-{day:0>2}{text[found.end() :]}"
    text = re.sub(r"\s*(GMT|UTC)(?=[+-]\d)|\s*\(.*\)$", " ", text)  # dateutil would reverse the sign of GMT+1
    if len(text) > 80 or re.match(r"\d{4}[/.-](1[3-9]|[2-9]\d)", text):
        return np.nan
    try:
        # Two defaults show whether the text itself gives the whole date.
        first, other = (parser.parse(text, default=datetime(1990 + n, n, n), tzinfos=_zone) for n in (1, 3))
        return first.replace(tzinfo=first.tzinfo or UTC).timestamp() // 1 if first == other else np.nan
    except (ValueError, ArithmeticError):
        return np.nan
