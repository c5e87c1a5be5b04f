"""What a manifest says of each file. Other people's come in any shape: JSON, a table, or the output of sha256sum."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from behaviorkit.base.errors import FileError
from behaviorkit.dataset.file import File
from behaviorkit.files.documents import objects_in, read_json, read_text
from behaviorkit.files.tables import TableFile

_PATH_KEYS = ("path", "file", "relative_path", "filename", "file_path", "name")
_SIZE_KEYS = ("bytes", "size_bytes", "file_size")
_ROW_KEYS = ("rows", "num_rows", "n_rows", "row_count", "num_examples")
_HASH_KEYS = ("sha256", "checksum", "hash")
_LINE = re.compile(r"^([0-9a-fA-F]{64}) [ *]?(.+)$", re.MULTILINE)


class Claim(NamedTuple):
    """What a record says of one file. None stands for what it does not say, or says in no known form."""

    size: int | None = None
    rows: int | None = None
    sha256: str | None = None

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "Claim":
        sizes = [entry[key] for key in _SIZE_KEYS if type(entry.get(key)) is int]
        rows = [entry[key] for key in _ROW_KEYS if type(entry.get(key)) is int]
        digests = re.findall(r"\b[0-9a-f]{64}\b", str([entry.get(key) for key in _HASH_KEYS]).lower())
        return cls(*(next(iter(found), None) for found in (sizes, rows, digests)))


def is_list(file: File) -> bool:
    """Whether this is a further file of metadata that gives paths with their hashes."""
    if not re.fullmatch(r"metadata/[^/]+", file.path) or re.search(
        r"/(manifest|build)\.json$|\.(md|ya?ml)$", file.path
    ):
        return False
    with suppress(FileError):
        if file.table.format in ("", "json") or set(file.table.columns) & set(_HASH_KEYS):
            return any(claim.sha256 for claim in read(file.table).values())
    return False


def read(table: TableFile) -> dict[str, Claim]:
    """Whatever looks like a path with figures: an object that names one, or a key that is one."""
    if table.format == "json":
        manifest = read_json(table.file)
    elif table.format:
        manifest = [row for batch in table.batches(table.scan.schema) for row in batch.to_pylist()]
    else:
        manifest = {path: digest for digest, path in _LINE.findall(read_text(table.file))}
    claims = {}
    for node in objects_in(manifest):
        keyed = [(key, {"sha256": value} if isinstance(value, str) else value) for key, value in node.items()]
        named = [(node[key], node) for key in _PATH_KEYS if isinstance(node.get(key), str)]
        for path, entry in (*keyed, *named[:1]):
            if isinstance(entry, dict) and ("." in path or "/" in path):
                claims[path.replace("\\", "/").removeprefix("./").removeprefix("../")] = Claim.of(entry)
    return claims
