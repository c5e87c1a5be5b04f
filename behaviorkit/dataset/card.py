"""Reading README.md: its YAML, its prose, and the configs that it lists."""

import csv
import re
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

from behaviorkit.base.errors import FileError
from behaviorkit.dataset.settings import covers, split_patterns
from behaviorkit.files.documents import as_list, objects_in, parse_mapping
from behaviorkit.files.opening import with_line_feeds

CARD = "README.md"
BY_DATASETS = "datasets"
"""The key of a file's options under which stand those that only `datasets` can apply."""
_LISTING_KEYS = ("config_name", "data_files", "data_dir", "default", "description", "version")
_READING_OPTIONS = {
    "sep": "delimiter",
    "delimiter": "delimiter",
    "names": "header",
    "column_names": "header",
    "field": "field",
}
_FRONT = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)


class Card:
    """A card's text, taken apart. If its YAML cannot be read, `fault` says why, and it has no keys."""

    def __init__(self, text: str = "", name: str = CARD, fault: FileError | None = None) -> None:
        self.text = text
        self.fault = fault
        self.front, self.prose = split_front(text)
        self.keys: dict[str, Any] = {}
        try:
            if not self.front and re.match(r"\s*---[ \t]*\n[\w-]+:", self.prose):
                raise FileError(name, "the YAML at the top has no end", "Put a line with --- after it.")
            self.keys = parse_mapping(self.front, name, first_line=2)
        except FileError as error:
            self.fault = error
        self.configs = _by_config(self.keys.get("configs"))
        self.infos = _by_config(self.keys.get("dataset_info"))
        self.defaults = [name for name, entry in self.configs.items() if entry.get("default") is True]
        """The configs that it marks as the default."""

    def readable(self) -> "Card":
        if self.fault:
            raise self.fault
        return self

    def patterns(self, config: str) -> dict[str, list[str]]:
        """The globs of each of a config's splits."""
        entry = self.configs.get(config, {})
        return split_patterns(entry.get("data_files"), entry.get("data_dir"))

    def reading(self, config: str) -> dict[str, Any]:
        """All that it tells `datasets` of how to read a config: the options, and the features."""
        options = {key: value for key, value in self.configs.get(config, {}).items() if key not in _LISTING_KEYS}
        features = self.infos.get(config, {}).get("features")
        return options | {"dataset_info": {"features": features}} if features else options

    def reading_options(self, path: str, unlisted: Collection[str]) -> list[dict[str, Any]]:
        """How each config that has this file is read: under the names of `Reading`, or else by `datasets`.

        `unlisted` are the files that `datasets` takes for a config that lists none.
        """
        found = []
        for name, entry in (self.configs or {"default": {}}).items():
            if not (stated := self.reading(name)):
                continue
            globs = list(chain(*self.patterns(name).values())) or as_list(entry.get("data_dir"))
            if not (covers(globs, path) if globs else path in unlisted):
                continue
            options = {_READING_OPTIONS[key]: value for key, value in stated.items() if key in _READING_OPTIONS}
            if stated.get("quoting") == csv.QUOTE_NONE:
                options["quoted"] = False
            if "delimiter" in options:
                options["delimiter"] = str(options["delimiter"]).replace("\\t", "\t")
            is_ours = len(options) == len(stated) and len(options.get("delimiter", ",")) == 1
            found.append(options if is_ours else {BY_DATASETS: stated})
        return found

    def classes(self, config: str) -> dict[str, list[str]]:
        """The names of the classes in each column for which it gives some."""
        features = self.configs.get(config, {}).get("features") or self.infos.get(config, {}).get("features")
        return class_names({str(node.get("name")): node for node in as_list(features) if isinstance(node, dict)})

    def content_hash(self, config: str) -> str | None:
        """The hash of its files that `describe` put in a config's description. None if someone else wrote the entry."""
        stated = re.search(r"Content: ([0-9a-f]{12})\b", str(self.configs[config].get("description")))
        return stated[1] if stated else None


def class_names(features: Mapping[str, Any]) -> dict[str, list[str]]:
    """The names of each column's classes, from its features as a card or a Parquet file has them."""
    found: dict[str, list[str]] = {}
    for column, feature in features.items():
        for node in objects_in(feature):
            names = node.get("names")
            if isinstance(names, dict) and all(str(number).isdecimal() for number in names):
                names = [names[number] for number in sorted(names, key=int)]
            if isinstance(names, list):
                found.setdefault(column, []).extend(map(str, names))
    return found


def split_front(text: str) -> tuple[str, str]:
    """A Markdown page's YAML and its prose."""
    text = with_line_feeds(text)
    front = _FRONT.match(text)
    return (front[1], text[front.end() :]) if front else ("", text)


def join_front(front: str, prose: str) -> str:
    return f"---\n{front}---\n{prose}"


def _by_config(items: Any) -> dict[str, dict[str, Any]]:
    return {str(item.get("config_name", "default")): item for item in as_list(items) if isinstance(item, dict)}
