"""Copy what ships into a folder of its own, and describe it there. The source is only read."""

import datetime
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, LfsPointerError, OutputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.checks.files import folders
from behaviorkit.metadata import describe, statements, texts
from behaviorkit.metadata.contents import GENERATOR
from behaviorkit.metadata.describe import Description
from behaviorkit.metadata.publication import Publication
from behaviorkit.release import twins
from behaviorkit.repo import links, shipping
from behaviorkit.repo.spec import Benchmark
from behaviorkit.repo.tree import HubTree, Tree

RECORD = "metadata/staged.json"


@dataclass(frozen=True)
class Copy:
    description: Description
    twins: list[str]
    left_out: list[str]
    """The source's excluded folders."""


def stage(source: Tree, out: Path, publication: Publication, progress: Progress = silent) -> Copy:
    """A described copy with relative URLs. Nothing is checked: for that there is `release`."""
    with new_tree(source, out, RECORD) as tree:
        return fill(tree, source, out, publication, progress)


@contextmanager
def new_tree(source: Tree, out: Path, record: str, about: Mapping[str, Any] | None = None) -> Iterator[Tree]:
    """An empty tree, named as the source is, that becomes `out` if the block ends well. `record` lists its files."""
    _require_apart(source, out)
    header = {"format_version": 1, "generator": GENERATOR, **(about or {})}
    with output.replacing(out, record) as replacement:
        earlier = _earlier_files(out, record)
        output.write_json(replacement.new / record, header)
        tree = Tree(replacement.new, source.name)
        yield tree
        output.write_json(replacement.new / record, header | {"files": tree.paths()})
        replacement.commit(earlier)


def fill(
    tree: Tree, source: Tree, out: Path, publication: Publication, progress: Progress, repo_url: str | None = None
) -> Copy:
    benchmark = publication.benchmark
    copy_files(source, tree, [path for path in sound_paths(source, benchmark, progress) if path != RECORD], progress)
    added = twins.add_twins(tree, tree.require_configs(benchmark), progress)
    unlink_absent(tree, source, benchmark)
    description = describe.plan(tree, publication, progress, repo_url, _earlier_date(out))
    describe.apply(description, tree.root)
    return Copy(description, added, _excluded_folders(source, benchmark))


def sound_paths(source: Tree, benchmark: Benchmark, progress: Progress) -> list[str]:
    """What ships. Faults that a copy would hide, or that leave nothing to copy, are refused all at once."""
    source.require_configs(benchmark)
    paths = shipping.shipped(source, benchmark)
    if linked := [*_linked_folders(source, benchmark), *(path for path in paths if shipping.leads_out(source, path))]:
        raise InputError(
            f"{source.name}: these are symbolic links to a folder, or lead out of the tree:{_listed(linked)}\n"
            "Put a copy in the place of each link, or remove it."
        )
    pointers = []
    for done, path in enumerate(paths, 1):
        try:
            with source.open(path):
                progress("Reading the source", done, len(paths))
        except LfsPointerError:
            pointers.append(path)
    if pointers:
        raise LfsPointerError(
            f"{source.name}: these are Git LFS pointers, not the data:{_listed(pointers)}\n"
            "In the clone that they came from, run: git lfs install && git lfs pull"
        )
    return paths


def copy_files(source: Tree, tree: Tree, paths: list[str], progress: Progress) -> None:
    for done, path in enumerate(paths, 1):
        with output.whole_file(tree.root / path) as scratch:
            shutil.copyfile(source.local(path), scratch)
        progress("Copying", done, len(paths))


def unlink_absent(tree: Tree, source: Tree, benchmark: Benchmark) -> None:
    """Reduce to text the links to what the source has and the copy lacks. A link that was dead stays, for `check`."""

    def has(one: Tree, path: str) -> bool:
        with suppress(OSError, ValueError):
            return one.exists(path) or bool(one.paths(path))
        return False

    def gone(path: str) -> bool:
        inside = not path.startswith("../") and path != ".."
        return inside and not has(tree, path) and (benchmark.excludes(f"{path}/") or has(source, path))

    for page in filter(links.is_page, tree.paths()):
        with suppress(InputError):  # a page in some other encoding ships as it is
            text = texts.read_text(tree, page) or ""
            if (reduced := links.unlink(text, page, gone)) != text:
                output.write_text(tree.root / page, reduced)


def _listed(paths: Iterable[str]) -> str:
    return "".join(f"\n  {path}" for path in paths)


def _require_apart(source: Tree, out: Path) -> None:
    if isinstance(source, HubTree):
        return
    root, target = source.root.resolve(), out.resolve()
    if root.is_relative_to(target) or any(target.is_relative_to(root / folder) for folder in shipping.FOLDERS):
        raise OutputError(f"{out} overlaps the source, {source.name}, which is never changed. Choose another --out.")


def _earlier_files(out: Path, record: str) -> list[str]:
    """The last run's files. Any other would be taken for a part of the output, and is not ours to remove."""
    if not (out / record).is_file():
        return []
    tree = Tree(out)
    listed = texts.read_json(tree, record).get("files")
    present = tree.paths()
    if others := [path for path in present if not isinstance(listed, list) or path not in listed]:
        raise OutputError(
            f"{out} holds files that this command did not put there:{_listed(others[:20])}\n"
            "Move them into the source or elsewhere, or choose another --out."
        )
    return present


def _earlier_date(out: Path) -> datetime.date | None:
    """A source without a date would otherwise stage to other bytes each day."""
    with suppress(InputError):
        return statements.as_date(statements.read(Tree(out), statements.RELEASE).get("date"))
    return None


def _linked_folders(source: Tree, benchmark: Benchmark) -> list[str]:
    """Their files are not listed, so they would be missing from the copy without a word."""
    if isinstance(source, HubTree):
        return []
    found = [source.root / folder for folder in shipping.FOLDERS]
    found += [Path(parent, name) for top in found for parent, names, _ in os.walk(top) for name in names]
    linked = (path.relative_to(source.root).as_posix() for path in found if path.is_symlink())
    return sorted(path for path in linked if "/." not in path and not benchmark.excludes(f"{path}/"))


def _excluded_folders(source: Tree, benchmark: Benchmark) -> list[str]:
    if not benchmark.excluded:
        return []
    return sorted(one for one in folders(source) if benchmark.excludes(f"{one}/") and not benchmark.excludes(one))
