"""Numbers and times as people write them. What cannot be read becomes NaN, for the caller to report."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser, tz

MISSING = frozenset(("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None"))
"""What programs write in place of a number that is not known."""

_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({0}\d{{2,3}})*{0}\d{{3}}({1}\d*)?$"
_OTHER_MARK = {".": ",", ",": "."}
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def _bare(text: pa.Array) -> pa.Array:
    """Remove currency signs, and the spaces and apostrophes that group digits."""
    text = pc.replace_substring_regex(text, r"^\$\s*|[\s\x{a0}]*(\$|USDC?)$", "")
    return pc.replace_substring_regex(text, r"[ '’\x{a0}\x{202f}\x{2009}](\d{3})", r"\1")


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The mark that most of the numbers show, or None if all could be read with either."""
    votes = {".": 0, ",": 0}
    for text in columns:
        if not pc.any(pc.match_substring(text, ",")).as_py():
            text = text[:1000]
        text = _bare(text)
        text = text.filter(~matches(text, _EITHER))
        for mark, other in (".,", ",."):
            votes[mark] += int(matches(text, rf"^[^{mark}]*[{mark}]\d+([eE].*)?$|^\d+([{other}]\d{{3}}){{2,}}$").sum())
    return None if votes["."] == votes[","] else max(votes, key=lambda mark: votes[mark])


def own_mark(text: str) -> str | None:
    """The decimal mark that one number shows itself to use. 1,200 and 1.200 do not show it."""
    digits = re.sub(r"[^\d.,eE+-]", "", text[:100]).rstrip(".")
    marks = re.findall("[.,]", digits)
    if not marks or re.match(_EITHER, digits):
        return None
    return marks[-1] if marks.count(marks[-1]) == 1 else _OTHER_MARK[marks[-1]]


def parse_number(text: str, mark: str) -> float:
    """One number, as `numbers` reads a column. `mark` applies only if the number does not show its own."""
    mark = own_mark(text) or mark
    if re.match(_grouped(mark), text):
        text = text.replace(_OTHER_MARK[mark], "")
    text = text.replace(mark, ".")
    return float(text) if re.match(_PLAIN, text) else np.nan


def _grouped(mark: str) -> str:
    return _GROUPED.format(f"[{_OTHER_MARK[mark]}]", f"[{mark}]")


def with_point(text: pa.Array, mark: str | None) -> pa.Array:
    """Numbers that are written with this decimal mark, without their grouping and with a point for the mark."""
    if mark is None:
        return text
    is_grouped = pc.match_substring_regex(text, _grouped(mark))
    text = pc.if_else(is_grouped, pc.replace_substring(text, _OTHER_MARK[mark], ""), text)
    return pc.replace_substring(text, mark, ".")


def numbers(text: pa.Array, mark: str | None) -> np.ndarray:
    """Read a column of text as numbers. With no `mark`, "1.234" is taken as written and "1,234" is left unread."""
    if mark != ",":
        try:
            return pc.cast(text, pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass
    text = with_point(_bare(text), mark)
    return pc.cast(pc.if_else(matches(text, _PLAIN), text, "nan"), pa.float64()).to_numpy()


def could_be_either(text: pa.Array) -> np.ndarray:
    return matches(_bare(text), _EITHER)


def whole_numbers(text: pa.Array) -> np.ndarray:
    """Decimal or 0x text. A number in E notation counts only if it still has all its digits."""
    if pc.all(pc.ascii_is_decimal(text)).as_py():
        return pc.cast(text, pa.float64()).to_numpy()
    coded = text.dictionary_encode()
    values = np.array(list(map(whole_number, coded.dictionary.to_pylist())), np.float64)
    return values[coded.indices.to_numpy()]


def whole_number(text: str) -> float:
    if len(text) > 80:
        return np.nan
    if re.fullmatch(r"0[xX][0-9a-fA-F]+", text):
        return int(text, 16)
    if found := re.fullmatch(r"([0-9]+)([.,]0{1,2}|[.,]0{4,})?", text):
        return int(found[1])
    if found := re.fullmatch(r"([1-9][0-9]{0,2}([ ,.'’\xa0\u202f])[0-9]{3}(\2[0-9]{3})*)([.,]00?)?", text):
        return int(re.sub(r"\D", "", found[1]))
    if (found := re.fullmatch(r"[0-9][.,]([0-9]+)[eE]\+?([0-9]{1,2})", text)) and len(found[1]) >= int(found[2]):
        return float(text.replace(",", "."))
    return np.nan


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
    if day_first == month_first:
        return None
    return "dmy" if day_first else "mdy"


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
        seconds[rest] = [_time(written, order) for written in text.filter(rest).to_pylist()]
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
