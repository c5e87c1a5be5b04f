"""Checks of the manifest against the bytes. The publishers' manifest may have any shape."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from behaviorkit.checks.files import DESCRIBE
from behaviorkit.checks.findings import Finding, Severity, Skipped, tree_check
from behaviorkit.checks.subject import File, Subject
from behaviorkit.metadata.contents import GENERATOR, MANIFEST
from behaviorkit.metadata.croissant import nodes
from behaviorkit.metadata.describe import ORIGINALS
from behaviorkit.repo import layout
from behaviorkit.repo.shipping import DATA_FOLDERS
from behaviorkit.repo.tree import BUILD_RECORD

_NAMES = {
    "path": ("path", "file", "relative_path", "filename", "file_path", "name"),
    "bytes": ("bytes", "size_bytes", "file_size"),
    "rows": ("rows", "num_rows", "n_rows", "row_count", "num_examples"),
    "sha256": ("sha256", "checksum", "hash"),
}


def departures(file: File, size: int, stated: Mapping[str, Any]) -> Iterator[str]:
    """How a file differs from the `bytes`, `rows` and `sha256` stated for it. What is not such a figure is ignored."""
    if type(stated.get("bytes")) is int and stated["bytes"] != size:
        yield f"has {size:,} bytes, not {stated['bytes']:,}"
    if type(stated.get("rows")) is int and file.parquet and not file.fault and stated["rows"] != file.rows:
        yield f"has {file.rows:,} rows, not {stated['rows']:,}"
    digest = str(stated.get("sha256")).lower().removeprefix("sha256:")
    if re.fullmatch(r"[0-9a-f]{64}", digest) and digest != file.sha256:
        yield f"has the sha256 {str(file.sha256)[:12]}…, not {digest[:12]}…"


def is_listable(file: File) -> bool:
    """Whether `describe` lists the file in the manifest."""
    return bool(file.config.name) or file.path.split("/")[0] in DATA_FOLDERS


def entries(manifest: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Whatever looks like a path with figures: an object that names one, or a key that is one."""
    for node in nodes(manifest):
        keyed = [(key, {"sha256": value} if isinstance(value, str) else value) for key, value in node.items()]
        named = [(node[key], node) for key in _NAMES["path"] if isinstance(node.get(key), str)]
        for path, about in (*keyed, *named[:1]):
            if isinstance(about, dict) and "." in path:
                figures = {name: next((about[k] for k in keys if k in about), None) for name, keys in _NAMES.items()}
                yield path.replace("\\", "/").removeprefix("./"), figures


def _is_ours(subject: Subject, manifest: Any) -> bool:
    return not subject.published or (isinstance(manifest, dict) and manifest.get("generator") == GENERATOR)


@tree_check("manifest-invalid", "Restore the file, or remove it and run `behaviorbench describe`.")
def manifest_invalid(subject: Subject) -> Iterator[Finding]:
    if fault := subject.json_fault(MANIFEST):
        yield fault
    elif _is_ours(subject, manifest := subject.json(MANIFEST)):
        files = manifest.get("files") if isinstance(manifest, dict) else None
        if not isinstance(files, dict):
            yield Finding(MANIFEST, "has no object called files")
            return
        for path, about in files.items():
            whole = isinstance(about, dict) and type(about.get("bytes")) is int
            if not whole or not re.fullmatch(r"[0-9a-f]{64}", str(about.get("sha256"))):
                yield Finding(MANIFEST, "an entry lacks its bytes or its sha256", path)


@tree_check("manifest-differs", DESCRIBE)
def manifest_differs(subject: Subject) -> Iterator[Finding | Skipped]:
    if (original := f"{ORIGINALS}/manifest.json") in subject.files and not subject.json_fault(original):
        yield from (one for one in _compare(subject, original, "warning") if isinstance(one, Finding))
    ours = _is_ours(subject, manifest := subject.json(MANIFEST))
    yield from _compare(subject, MANIFEST, "error", ours)
    if subject.published and ours and manifest.get("origin") in ("simulated", "rebuilt"):
        mend = "Restore the file: without it, the rows are taken for the publishers'."
        yield Finding(
            BUILD_RECORD, f"is not there, and {MANIFEST} says that the rows are {manifest['origin']}", mend=mend
        )
    listed = _files(manifest)
    for file in subject.files.values() if ours else ():
        if is_listable(file) and file.path not in listed:
            yield Finding(file.path, f"is not in {MANIFEST}")


def _files(manifest: Any) -> dict[str, Any]:
    files = manifest.get("files") if isinstance(manifest, dict) else None
    return {path: about for path, about in files.items() if isinstance(about, dict)} if isinstance(files, dict) else {}


def _compare(subject: Subject, source: str, severity: Severity, ours: bool = False) -> Iterator[Finding | Skipped]:
    manifest = subject.json(source)
    compared = False
    for path, stated in _files(manifest).items() if ours else entries(manifest):
        if (file := subject.files.get(path)) is None:
            theirs = (
                layout.is_data(path) and path.split("/")[0] in DATA_FOLDERS and not subject.benchmark.excludes(path)
            )
            if ours or (theirs and not re.search(r"[*?{]", path)):
                yield Finding(path, f"is in {source}, and not in the tree", severity=severity if ours else "warning")
        elif file.sha256 is None:
            yield Skipped(path, "the file cannot be read")
        elif is_listable(file) and any(stated.get(name) is not None for name in ("bytes", "rows", "sha256")):
            compared = True
            if wrong := list(departures(file, subject.tree.size(path), stated)):
                yield Finding(path, f"{'; '.join(wrong)} as {source} says", severity=severity)
    if not compared and not ours:
        yield Skipped(source, "it states no size, row count or sha256 of a data file in a form that is known")


CHECKS = (manifest_invalid, manifest_differs)
