"""Which files of a tree a release ships."""

import os
from contextlib import suppress
from pathlib import Path

from behaviorkit.metadata import texts
from behaviorkit.repo import links
from behaviorkit.repo.spec import Benchmark
from behaviorkit.repo.tree import HubTree, Tree

CARD = "README.md"
DATA_FOLDERS = ("dataset", "benchmark")
FOLDERS = (*DATA_FOLDERS, "metadata", "docs")
_ROOT_FILES = (CARD, "croissant.json", "eval.yaml")
_ROOT_TEXTS = {name + ending for name in ("LICENSE", "CHANGELOG") for ending in ("", ".md", ".txt")}
_CODE = (".py", ".pyi", ".ipynb", ".sh", ".j2", "pyproject.toml", "setup.cfg", "Makefile", "Dockerfile")


def shipped(tree: Tree, benchmark: Benchmark) -> list[str]:
    """The paths that ship, sorted. Excluded folders are left out."""
    named = {*_ROOT_FILES, *_ROOT_TEXTS, *benchmark.root_files}
    paths = {path for path in tree.paths(recursive=False) if path in named}
    paths.update(path for folder in FOLDERS for path in tree.paths(folder))
    for found in tree.configs(benchmark).values():
        paths.update(path for files in (*found.parquet.values(), *found.jsonl.values()) for path in files)
    if CARD in paths:
        # A card that is broken, or an LFS pointer, still ships: whoever asked will name it with the other faults.
        with suppress(OSError):
            text = texts.decode(tree.local(CARD).read_bytes())
            paths.update(path for target in links.targets(text, CARD) for path in _linked(tree, target))
    return sorted(path for path in paths if not benchmark.excludes(path))


def _linked(tree: Tree, target: str) -> list[str]:
    """The files that a link from the card brings along: none if any is code."""
    if any(part.startswith(".") for part in target.split("/")):
        return []
    try:
        paths = [target] if tree.exists(target) else tree.paths(target)
    except (OSError, ValueError):  # no file could have such a name
        return []
    return [] if any(path.endswith(_CODE) for path in paths) else paths


def leads_out(tree: Tree, path: str) -> bool:
    """Whether the path is reached through a symbolic link that leaves the tree."""
    if isinstance(tree, HubTree):
        return False
    root = tree.root.resolve()
    target = Path(os.path.realpath(root / path))
    # A snapshot in the Hub client's cache is made of links to the blobs beside it.
    cached = root.parent.name == "snapshots" and "blobs" in target.parts and target.is_relative_to(root.parents[2])
    return not cached and not target.is_relative_to(root)
