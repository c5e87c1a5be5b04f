"""Reading README.md: its YAML, its prose, and the configs that it lists."""

import re
from collections.abc import Mapping
from typing import Any

from behaviorkit.base.errors import FileError
from behaviorkit.files.documents import as_list, parse_mapping
from behaviorkit.files.opening import with_line_feeds

PATH = "README.md"
_FRONT = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)


def split(text: str) -> tuple[str, str]:
    """A card's YAML and its prose."""
    text = with_line_feeds(text)
    front = _FRONT.match(text)
    return (front[1], text[front.end() :]) if front else ("", text)


def join(front: str, prose: str) -> str:
    return f"---\n{front}---\n{prose}"


def read_keys(text: str, name: str) -> dict[str, Any]:
    front, prose = split(text)
    if not front and re.match(r"\s*---[ \t]*\n[\w-]+:", prose):
        raise FileError(name, "the YAML at the top has no end", "Put a line with --- after it.")
    return parse_mapping(front, name, first_line=2)


def entries(keys: Mapping[str, Any], key: str = "configs") -> dict[str, dict[str, Any]]:
    """The items of `configs` or `dataset_info`, by config name."""
    items = [item for item in as_list(keys.get(key)) if isinstance(item, dict)]
    return {str(item.get("config_name", "default")): item for item in items}


def content_hash(entry: Mapping[str, Any]) -> str | None:
    """The hash of its files that `describe` put in a config's description; None if someone else wrote the entry."""
    stated = re.search(r"Content: ([0-9a-f]{12})\b", str(entry.get("description")))
    return stated[1] if stated else None
