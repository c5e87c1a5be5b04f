"""What a file's name promises: whether it is a table, and in which format."""

import re

FORMATS = ("parquet", "jsonl", "ndjson", "jsonlines", "json", "csv", "tsv")
"""Where a table is there in several of these, the first is the one that is read."""
ENDING = re.compile(r"\.(parquet)$|\.(jsonl|ndjson|jsonlines|json|csv|tsv)(?:\.gz)?$", re.IGNORECASE)
PART = re.compile(r"(?P<file>(?P<stem>.+)\.json(?:\.gz)?)#(?P<key>\w[\w -]*)", re.IGNORECASE)
"""The path of a table that is one key of a JSON file, such as data.json#train."""


def format_of(path: str) -> str | None:
    if ending := ENDING.search(path):
        return (ending[1] or ending[2]).lower()
    return "json" if PART.fullmatch(path) else None


def is_parquet(path: str) -> bool:
    return format_of(path) == "parquet"


def is_json(path: str) -> bool:
    return "json" in (format_of(path) or "")
