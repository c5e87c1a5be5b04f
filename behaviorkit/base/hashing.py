"""The hashes by which files are known."""

import hashlib
from pathlib import Path


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def git_id(path: Path, other_id: str) -> str:
    """The file's id in Git, by the algorithm that made the id `other_id`."""
    content = path.read_bytes()
    return hashlib.new("sha256" if len(other_id) == 64 else "sha1", b"blob %d\0" % len(content) + content).hexdigest()
