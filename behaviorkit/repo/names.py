"""What a data file's path says: whether it is a table, its split, and whether it is one part of several."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from behaviorkit.base.errors import FileError
from behaviorkit.files import tables

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
"""The split that each word stands for. Where a table uses two words for one split, the first here gets it."""

_SPLIT = rf"(?<![a-z])({'|'.join(sorted(SPLIT_WORDS, key=len, reverse=True))})(?:[_-]?set)?(?![a-z])"
_SHARD = r"[-_.](\d+)[-_]of[-_](\d+)(?:-[0-9a-f]{16})?"
_PART = rf"(?:{_SHARD}|(?:^|[-_. ])(?:(?:part|shard|chunk)[-_. ]?\d+(?:-[0-9a-f-]{{36,}}.*)?|0\d\d+)|^\d+)+$"
_COMPRESSION = r"\.(snappy|zstd|gzip|gz|lz4)$"
_METADATA = r"(metadata|docs)/.*|(croissant|release_stats|dataset_infos?)\.json"


def is_table(path: str) -> bool:
    """Whether the name is that of a table. JSON among the metadata and the docs is not."""
    kind = tables.format_of(path)
    return kind is not None and not (kind == "json" and re.fullmatch(_METADATA, path))


def is_benchmark_format(path: str) -> bool:
    """Benchmarks keep their rows in Parquet and JSON Lines. CSV or JSON beside them is more often an extract."""
    return tables.format_of(path) in ("parquet", "jsonl")


def stem(path: str) -> str:
    return tables.ENDING.sub("", path)


def table_name(path: str) -> str:
    """The path without its ending, and without the number that makes the file one part of a table."""
    folder, slash, name = stem(stem(path)).rpartition("/")
    name = re.sub(_PART, "", re.sub(_COMPRESSION, "", name), flags=re.IGNORECASE)
    name = re.sub(rf"({_SPLIT})[-_. ]?\d+$", r"\1", name, flags=re.IGNORECASE)
    return folder + slash + name if name else folder


def copy_key(path: str) -> str:
    """Equal for a file and for its copies in other formats, be they whole or in shards."""
    return re.sub(rf"({_SHARD})+$", "", stem(stem(path)))


def split_word(name: str) -> tuple[str | None, str]:
    """The word in a `table_name` that names a split, and the name without it.

    A folder or a file that is called nothing else wins over a word in a longer name.
    """
    found = list(re.finditer(_SPLIT, name, re.IGNORECASE))
    if not found:
        return None, name
    parts = name.split("/")
    word = max(found, key=lambda match: (match[0] in parts, name.count("/", 0, match.start()), -match.start()))
    rest = re.sub(
        rf"(?i)(split=)?{_SPLIT}", lambda match: "-" if match[2].lower() == word[1].lower() else match[0], name
    )
    return word[1].lower(), "/".join(filter(None, (re.sub(r"^[\W_]+|[\W_]+$", "", part) for part in rest.split("/"))))


def words(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))


def in_order(paths: Iterable[str]) -> tuple[str, ...]:
    """Sorted so that part 2 comes before part 10."""
    return tuple(sorted(paths, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path), path)))


def shard_faults(paths: Iterable[str]) -> Iterator[FileError]:
    """Faults of one split's files: a shard is missing, or files of two shardings are mixed."""
    groups: dict[str, list[tuple[str, int | None]]] = defaultdict(list)
    for path in paths:
        shard = re.search(rf"{_SHARD}$", stem(path))
        groups[stem(path)[: shard.start()] if shard else stem(path)].append((path, int(shard[2]) if shard else None))
    for group in groups.values():
        counts = {count for _, count in group}
        if counts not in ({None}, {len(group)}):
            reason = (
                f"the names promise {max(filter(None, counts), default=0)} shards, and there are {len(group)} files"
            )
            yield FileError(group[0][0], reason, "Fetch the missing shards, or remove the files of another version.")
