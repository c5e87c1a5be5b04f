"""A user's file of behaviours, and the rules that settle some of them without a model."""

import operator
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from behaviorkit import files
from behaviorkit.base.errors import InputError
from behaviorkit.base.log_values import Unreadable, first, text
from behaviorkit.files.documents import parse_yaml
from behaviorkit.respan.call_metadata import metadata_value
from behaviorkit.respan.schema import ABSENT, METADATA, NOT_OBSERVABLE, PRESENT
from behaviorkit.respan.traces import Trace, digest, language_code

MAX_DEFINITION = 4000
_DEFINITION = ("behavior_definition", "behaviour_definition", "definition", "description", "behavior", "behaviour")
_ID = ("def_id", "id")
_TYPE = ("behavior_type", "behaviour_type", "type")
_RULE = ("rule",)
"""The names under which a table or an object may have each field."""
_FIELDS = {column.name: column for column in METADATA}
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_COMPARISON = re.compile(r"(?:metadata\.)?(\w+)\s*(>=|<=|>|<|!=|==?|(?<=\s)in\b)\s*(\S.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Rule:
    """Such as `latency_ms > 5000` or `language in es, pt`."""

    field: str
    comparison: str
    values: tuple[Any, ...]
    written: str

    def label(self, trace: Trace) -> str:
        value = trace["language"] if self.field == "language" else trace["metadata"][self.field]
        if value is None:
            return NOT_OBSERVABLE
        if isinstance(value, str):
            value = value.lower()
        if self.comparison in _ORDERS:
            holds = _ORDERS[self.comparison](value, self.values[0])
        elif self.comparison == "!=":
            holds = value not in self.values
        else:
            holds = value in self.values
        return PRESENT if holds else ABSENT


@dataclass(frozen=True)
class Behavior:
    def_id: str
    behavior_type: str
    behavior_definition: str
    rule: Rule | None


def read_behaviors(path: Path, encoding: str | None = None) -> list[Behavior]:
    behaviors: dict[str, Behavior] = {}
    for place, record in _records(files.InputFile(path, encoding)):
        try:
            behavior = _behavior(record)
        except Unreadable as fault:
            raise InputError(f"{path}, {place}: {fault}.") from None
        if behaviors.setdefault(behavior.def_id, behavior) != behavior:
            raise InputError(f'{path}, {place}: another behaviour has the id "{behavior.def_id}". Give each its own.')
    if not behaviors:
        raise InputError(
            f"{path} lists no behaviours. Write one on each line. In a table, name their column definition."
        )
    return list(behaviors.values())


def _records(file: files.InputFile) -> Iterator[tuple[str, Any]]:
    ending = file.path.suffix.lower()
    if ending in (".txt", ".md"):
        for number, line in enumerate(files.read_text(file).splitlines(), 1):
            if line.strip() and not line.lstrip().startswith("#"):
                yield f"line {number}", re.sub(r"^\s*([-*•]|\d+[.)])\s+", "", line)
    elif ending in (".json", ".yaml", ".yml"):
        if ending == ".json":
            listed = files.read_json(file)
        else:
            # BaseLoader keeps every value as text: 007, no.
            listed = parse_yaml(files.read_text(file), str(file), loader=yaml.BaseLoader)
        if isinstance(listed, dict):
            lists = [value for value in listed.values() if isinstance(value, list)]
            listed = lists[0] if len(lists) == 1 else [listed]
        if isinstance(listed, list):
            for number, record in enumerate(listed, 1):
                yield f"behaviour {number}", record
    else:
        for number, record in files.read_records(file, _DEFINITION + _ID + _TYPE + _RULE):
            yield f"line {number}", record


def _behavior(record: Any) -> Behavior:
    record = record if isinstance(record, dict) else {"definition": record}
    cells = {files.fold(str(key)): value for key, value in record.items()}

    def cell(names: tuple[str, ...]) -> str:
        value = first(cells, map(files.fold, names))
        if isinstance(value, list | dict):
            raise Unreadable(f"the {names[0]} is not text. Write it in plain words")
        return " ".join(unicodedata.normalize("NFC", text(value) or "").split())

    definition = cell(_DEFINITION)
    if not definition:
        found = ", ".join(map(str, list(record)[:8]))
        raise Unreadable(f'no definition among {found}. Write the behaviour under the name "definition"')
    if len(definition) > MAX_DEFINITION:
        raise Unreadable(f"the definition is over {MAX_DEFINITION:,} characters. Shorten it")
    rule = read_rule(cell(_RULE)) if cell(_RULE) else None
    kind = "content"
    if rule:
        kind = "language" if rule.field == "language" else "metadata"
    return Behavior(cell(_ID) or digest(definition)[:12], cell(_TYPE) or kind, definition, rule)


def read_rule(written: str) -> Rule:
    match = _COMPARISON.fullmatch(written)
    field, comparison, compared = map(str.lower, match.groups()) if match else ("", "", "")
    has_second_comparison = re.search(r"[<>=&|]|\s(and|or)\s", compared)
    if has_second_comparison or field not in (*_FIELDS, "language"):
        raise Unreadable(
            f'the rule "{written[:60]}" is not one comparison such as latency_ms > 5000. '
            f"Compare one of: language, {', '.join(_FIELDS)}"
        )
    column = _FIELDS.get(field)  # which the language lacks
    if comparison in _ORDERS and (not column or column.type in ("string", "bool")):
        raise Unreadable(f"{field} is not a number. Compare it with =, != or in")
    if comparison != "in" and "," in compared:
        raise Unreadable(f'the rule "{written[:60]}" has a comma. Write numbers as 5000 or 0.5, and lists after in')
    words = [word.strip(" \"'“”‘’[]()") for word in compared.split(",")]
    values = tuple(metadata_value(word, column) if column else language_code(word) for word in words)
    if None in values:
        raise Unreadable(f"a trace whose {field} is unknown is always not_observable. Compare it with a value")
    return Rule(field, comparison, values, written)
