"""metadata/manifest.json: the size, hash and rows of each data file."""

from typing import Any

from behaviorkit.dataset import shipping
from behaviorkit.dataset.dataset import Dataset, File
from behaviorkit.dataset.declarations import GENERATOR


def manifest(dataset: Dataset) -> dict[str, Any]:
    files: dict[str, dict[str, Any]] = {}
    for file in filter(is_in_manifest, dataset.files.values()):
        place = {"rows": file.rows, "config": file.config.name, "split": file.split.name} if file.is_table else {}
        files[file.path] = {"bytes": file.size, "sha256": file.sha256, **place}
    # `check` asks for a build record that went missing, but not for one that was already gone at this point.
    marked = {} if dataset.is_published or dataset.record else {"origin_from": "marks"}
    return {"format_version": 1, "generator": GENERATOR, "origin": dataset.origin, **marked, "files": files}


def is_in_manifest(file: File) -> bool:
    return file.path in file.dataset.stored_tables or file.path.split("/")[0] in shipping.DATA_FOLDERS
