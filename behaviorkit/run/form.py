"""What an answer consists of, and when each of its fields is usable."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from types import MappingProxyType
from typing import Any, NamedTuple

from behaviorkit.base.wording import grouped
from behaviorkit.files.spellings import MISSING, parse_number

FAILURES = {
    "missing": "the file has no answer for the row",
    "unreadable": "no answer could be found in the reply",
    "cut_off": "the reply ended before its answer did",
    "not_an_outcome": "the label is not one of those offered",
    "conflicting": "the reply gives two different labels",
    "empty": "the reply has no text",
    "refused": "the model or its provider refused",
    "failed": "the request or the predictor failed",
}
PROBABILITIES = "probabilities"

Offered = Collection[str] | None
"""A row's own labels, folded, or None where they are not known."""
Pairs = list[tuple[str, Any]]
"""The keys and values that a reply gives, in order. A key may come more than once."""

_ROUNDING = 1e-6
"""A number this far outside its range is taken as the bound."""
_UNIT = r"(?:us\$|\$|usdc|usd|dollars)?"
_NUMBER = re.compile(rf"[~≈]?{_UNIT}\+?([\d.,]*\d\.?(?:e[-+]?\d+)?)(%|k)?{_UNIT}", re.ASCII)
_SPACE = re.compile(r"(?<!\d) | (?!\d)| (?=\d{3}(?!\d))")
"""Any space but one that parts two numbers."""
_NO_VALUE = frozenset(("...", *map(str.lower, MISSING)))
_DECORATION = " .!*_`\"'“”‘’$[]"
_PLAIN_MARKS = str.maketrans("’‘“”–—‐‑øłđı", "''\"\"----oldi")
_REMARK = re.compile(r"""[*_`"'”’]*+(?: ?[(,;:|—–]| - |[.!]\W* | (?=(?:because|since|with|given|based on)\b))""")
"""What parts a label from a remark after it."""
_EITHER = re.compile(r"""["'] ?(?:or|/|\|) ?["']|^(?:yes|no) ?(?:or|/|\|) ?(?:yes|no)$""")


def fold(label: Any) -> str:
    text = str(label)
    return _fold(text) if len(text) < 100 else _fold.__wrapped__(text)


@lru_cache(maxsize=1 << 14)
def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def _without_accents(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.translate(_PLAIN_MARKS))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@dataclass(frozen=True)
class Label:
    """The answer's field that names a class."""

    name: str
    values: tuple[str, ...]
    open: bool = False
    """The values are only the usual ones: each row has its own, or any label may be right."""
    aliases: tuple[str, ...] = ()
    """Other keys that models give it."""

    def allowed(self, offered: Offered) -> Offered:
        """The labels that a row may have, or None if any may be right."""
        return offered if offered is not None or self.open else self.values

    def read(self, given: Any, offered: Offered) -> str | None:
        """The label as offered, or None if it is not on offer. A remark may follow it, unless it offers another."""
        text = fold(given)
        allowed = self.allowed(offered)
        known = self.values if allowed is None else allowed
        label = text if text in known else self.match(text, known)
        if label:
            return label
        for remark in _REMARK.finditer(text[:200]):
            start = remark.start()
            if label := self.match(text[:start], known):
                others = [other for other in known if other != label]
                return None if _hedges(text[start:], others) else label
        return text if allowed is None and not _EITHER.search(text) else None

    @staticmethod
    def match(text: str, known: Collection[str]) -> str | None:
        """The known label that the whole of a folded text stands for. Accents may differ if just one label fits."""
        if len(text) > 300:
            return None
        plain = text.strip(_DECORATION)
        for form in (text, plain, re.sub("[ -]", "_", plain)):
            if form in known:
                return form
        plain = _without_accents(plain)
        alike = {label for label in known if _without_accents(label).strip(_DECORATION) == plain}
        return alike.pop() if len(alike) == 1 and plain else None


def _hedges(remark: str, others: Collection[str]) -> bool:
    """Whether a remark takes the label back, or offers another one beside it."""
    names = "|".join(re.escape(label).replace("_", "[ _]") for label in others) or r"\Z."
    doubt = r"(?:\b(?:or|actually|maybe|perhaps|possibly|rather|mean)\b[^.]{0,25}?|/\W*)"
    return bool(re.search(rf"^\W*wait\b|^\W*(?:{names})\W*$|{doubt}(?<!\w)(?:{names})(?!\w)", remark[:300]))


@dataclass(frozen=True)
class Number:
    """A field from 0 to `maximum`. Anything outside that is no answer: 85 may or may not mean 85%."""

    name: str
    maximum: float = 1e15
    aliases: tuple[str, ...] = ()

    def read(self, given: Any, point: str = ".") -> float | None:
        value = _number(given, point, may_be_percent=self.maximum == 1)
        is_in_range = -_ROUNDING <= value <= self.maximum + _ROUNDING
        return float(min(max(value, 0), self.maximum)) if is_in_range else None


def _number(given: Any, point: str, may_be_percent: bool) -> float:
    if isinstance(given, int | float) and not isinstance(given, bool):
        return given
    text = _SPACE.sub("", fold(given)).strip("*`\"'")
    match = _NUMBER.fullmatch(text) if len(text) < 100 else None
    if not match:
        return math.nan
    digits, suffix = match.groups()
    value = parse_number(digits, point)
    if suffix == "%":
        return value / 100 if may_be_percent else math.nan
    return value * 1000 if suffix == "k" else value


@dataclass(frozen=True)
class Threshold:
    """A probability that may stand in for the label: `above` from the threshold up, else `below`."""

    name: str
    above: str
    below: str
    default: float = 0.5


class Answer(NamedTuple):
    label: str | None = None
    numbers: Mapping[str, float] = MappingProxyType({})
    failure: str | None = None
    """Why there is no label: a key of FAILURES."""
    probabilities: Mapping[str, float] | None = None
    """By label, adding up to 1. They are empty if some were given and could not be used."""


@dataclass(frozen=True)
class Form:
    """The fields that a task asks for. One without a `threshold` also takes probabilities for its labels."""

    label: Label
    numbers: tuple[Number, ...] = ()
    threshold: Threshold | None = None

    @cached_property
    def all_numbers(self) -> tuple[Number, ...]:
        return (*self.numbers, Number(self.threshold.name, 1)) if self.threshold else self.numbers

    @cached_property
    def names(self) -> list[str]:
        return [self.label.name, *(number.name for number in self.all_numbers)]

    def json_schema(self, offered: Offered) -> dict[str, Any]:
        """The schema of one row's answer, in the strict form that structured output needs."""
        allowed = self.label.allowed(offered)
        label: dict[str, Any] = {"type": "string"}
        if allowed:
            label["enum"] = [*allowed]
        properties = {self.label.name: label}
        for number in self.all_numbers:
            bounds = {"minimum": 0, "maximum": 1} if number.maximum == 1 else {"minimum": 0}
            properties[number.name] = {"type": "number", **bounds}
        return {"type": "object", "properties": properties, "required": self.names, "additionalProperties": False}

    def settle(self, pairs: Collection[tuple[str, Any]], offered: Offered, point: str = ".") -> Answer:
        """One answer from keys and values. A field that is given twice counts only if both say the same."""
        if point == "." and (plain := self._plain(pairs, offered)):
            return plain
        given = grouped(pairs)
        numbers = {}
        for number in self.all_numbers:
            values = {number.read(value, point) for value in _values(given, number, None)}
            if len(values) == 1 and (value := values.pop()) is not None:
                numbers[number.name] = value
        labels = {self.label.read(value, offered) for value in _values(given, self.label, offered)}
        if len(labels) > 1:
            return Answer(failure="conflicting")
        shares = None
        if PROBABILITIES in given and not self.threshold:
            shares, *again = [self._probabilities(value, offered, point) for value in given[PROBABILITIES]]
            if any(other != shares for other in again):
                shares = {}
        if not labels:
            return Answer(None, numbers, "missing", shares)
        label = labels.pop()
        return Answer(label, numbers, None if label else "not_an_outcome", shares)

    def _plain(self, pairs: Collection[tuple[str, Any]], offered: Offered) -> Answer | None:
        """The usual answer, which needs no rule: each field once, a label as offered, and numbers that are in range."""
        given = dict(pairs)
        label = given.get(self.label.name)
        if len(given) < len(pairs) or type(label) is not str or label not in (offered or self.label.values):
            return None
        numbers = {}
        for number in self.all_numbers:
            value = given.get(number.name)
            if not (isinstance(value, float) or type(value) is int) or not 0 <= value <= number.maximum:
                return None
            numbers[number.name] = float(value)
        if PROBABILITIES in given and not self.threshold:
            return Answer(label, numbers, None, self._probabilities(given[PROBABILITIES], offered, "."))
        return Answer(label, numbers)

    def _probabilities(self, given: Any, offered: Offered, point: str) -> dict[str, float] | None:
        """Those of the row's labels, normalised. Others are passed over, since a table has columns for all rows."""
        if not isinstance(given, Mapping):
            return {} if is_given(given) else None
        allowed = self.label.allowed(offered)
        shares = {}
        for key, value in given.items():
            label: str | None
            if allowed is None:
                label = None if value in (None, "") else fold(key)
            elif key in allowed:
                label = key
            else:
                label = Label.match(fold(key), allowed) or Label.match(fold(key).replace("_", " "), allowed)
            if label is not None:
                shares[label] = value if type(value) is float else _number(value, point, may_be_percent=True)
        total = sum(shares.values())  # NaN if any of them is
        if not 0 < total < 1e300 or min(shares.values()) < -_ROUNDING:
            return None if all(value in (None, "") for value in given.values()) else {}
        return {label: max(share, 0) / total for label, share in shares.items()}


def _values(given: Mapping[str, list[Any]], wanted: Label | Number, offered: Offered) -> Iterable[Any]:
    values = given.get(wanted.name) or chain(*(given.get(alias, ()) for alias in wanted.aliases))
    return [value for value in values if is_given(value, offered)]


def is_given(value: Any, offered: Offered = None) -> bool:
    """Whether a value is neither blank nor a placeholder that the model copied from the format."""
    if value is None or isinstance(value, int | float):
        return value is not None and value == value
    text = fold(value)
    if offered is not None and text in offered:
        return True
    return text not in _NO_VALUE and not (text.startswith("<") and text.endswith(">"))
