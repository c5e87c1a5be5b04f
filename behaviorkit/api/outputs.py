"""The guard on every option that names a file to write."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from behaviorkit import catalog
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.dataset import layout
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT, MANIFEST
from behaviorkit.dataset.tree import Source
from behaviorkit.files import tables
from behaviorkit.files.documents import read_json
from behaviorkit.files.opening import InputFile


def require_spare(out: Source | None, option: str, inputs: Iterable[Source | Dataset | None] = ()) -> None:
    """Refuse an output that is one of the command's inputs, or that is or would become a table of a dataset."""
    if out is None:
        return
    path = Path(out).resolve()
    for given in inputs:
        if isinstance(given, Dataset):
            if _is_read_from(given, path):
                raise OutputError(f"{out} is a file of the dataset {given.name}. Give {option} another name.")
        elif given is not None and path.exists() and Path(given).exists() and path.samefile(given):
            raise OutputError(f"{out} is an input, and is not written over. Give {option} another name.")
    for folder in path.parents:
        if _is_table_of(folder, path.relative_to(folder).as_posix()):
            raise OutputError(f"{out} is among the tables of the dataset in {folder}. Give {option} another name.")


def _is_read_from(dataset: Dataset, path: Path) -> bool:
    if dataset.commit:
        return False
    root = dataset.tree.root.resolve()
    if not path.is_file() or not path.is_relative_to(root):
        return False
    inside = path.relative_to(root).as_posix()
    return inside in (CARD, CROISSANT) or inside.startswith("metadata/") or dataset.file(inside).is_table


def _is_table_of(folder: Path, inside: str) -> bool:
    """Whether a benchmark would take this path for one of its tables, or the folder's manifest lists it."""
    if not tables.format_of(inside):
        return False
    for benchmark in catalog.benchmarks():
        for config in benchmark.configs:
            if config.folder:
                if inside.startswith(f"{config.folder}/"):
                    return True
            elif layout.stem(inside) in config.stems.values() and (folder / CARD).exists():
                return (folder / inside).exists()
    with suppress(InputError, LookupError, TypeError):
        return inside in read_json(InputFile(folder / MANIFEST))["files"]
    return False
