"""Reading built trees in tests."""

import hashlib

from behaviorkit.polymarket.spec import BENCHMARK
from behaviorkit.repo.tree import Tree


def rows(folder, config):
    """Every split's rows, end to end."""
    tree = Tree(folder)
    found = tree.find(BENCHMARK, config)
    return [row for split in found.splits for row in tree.read(found, split).to_pylist()]


def tables(folder):
    tree = Tree(folder)
    return {
        (name, split): tree.read(found, split)
        for name, found in tree.configs(BENCHMARK).items()
        for split in found.splits
    }


def hashes(folder):
    """Every file's hash, apart from a build's scratch space."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".behaviorbench-work" not in str(path))
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
