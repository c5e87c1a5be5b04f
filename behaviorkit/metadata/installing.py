"""Putting a newly built tree in the place of the earlier one, with what a maintainer added to that."""

import filecmp
import os
import shutil
from pathlib import Path

from behaviorkit.base import output
from behaviorkit.base.errors import OutputError
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import BUILD_RECORD, CROISSANT, Benchmark
from behaviorkit.dataset.layout import is_table
from behaviorkit.dataset.tree import Tree
from behaviorkit.metadata.describe import describe


def earlier_data(out: Path, benchmark: Benchmark) -> set[str]:
    """The data files that the last build here wrote. Another benchmark's tree is refused."""
    earlier = Dataset(Tree(out), [benchmark])
    if earlier.tree.exists(BUILD_RECORD) and not earlier.has_record:
        raise OutputError(f"{out} holds a dataset that was not built here. Choose another --out.")
    record = earlier.record
    if set(record.get("rows", ())) - {config.name for config in benchmark.configs}:
        raise OutputError(f"{out} holds another benchmark than {benchmark.name}. Choose another --out.")
    return set(filter(is_table, map(str, (*record.get("files", ()), record.get("bad_rows_file")))))


def install(replacement: output.Replacement, benchmark: Benchmark, bare: bool = False) -> list[str]:
    """Describe the files under `replacement.new` along with the kept ones, and commit them. Gives the warnings.

    A `bare` tree is described only if the earlier one was.
    """
    out, new = replacement.out, replacement.new
    old_tree = Tree(out)
    stale = earlier_data(out, benchmark)
    kept = [path for path in Dataset(old_tree, [benchmark]).shipped if not (path in stale or (new / path).exists())]
    for path in kept:
        link(out / path, new / path)
    warnings = []
    if CROISSANT in kept or not bare:
        warnings = describe(Dataset(Tree(new, like=old_tree), [benchmark])).warnings
    for path in kept:
        file = new / path
        if not file.exists():
            stale.add(path)
        elif filecmp.cmp(file, out / path):
            file.unlink()
    replacement.commit(stale)
    return warnings


def link(source: Path, target: Path) -> None:
    """A second name for the file, or a copy where the disk has no such thing."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), target)
    except OSError:
        shutil.copy2(source, target)
