"""Checks of croissant.json against the bytes. Whether NeurIPS would accept it is another command's question."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote

from behaviorkit.checks.files import DESCRIBE
from behaviorkit.checks.findings import Finding, Severity, Skipped, tree_check
from behaviorkit.checks.kinds import kinds
from behaviorkit.checks.manifest import departures
from behaviorkit.checks.subject import File, Subject
from behaviorkit.metadata.croissant import PATH, is_ours, nodes
from behaviorkit.repo import layout

_KINDS = {"Text": "string", "Boolean": "bool", "Integer": "number", "Float": "number", "Int": "number"}


def _read(subject: Subject) -> tuple[dict[str, Any], Severity]:
    """The document, and how grave its faults are: a release writes the publishers' one anew."""
    document = subject.json(PATH)
    document = document if isinstance(document, dict) else {}
    return document, "error" if is_ours(document) else subject.own_rule


def _of_type(document: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    return [node for node in nodes(document.get("distribution")) if str(node.get("@type")).endswith(kind)]


def _path(node: dict[str, Any]) -> str | None:
    """The place in the tree of a FileObject with a relative URL, or with one that resolves in a Hub repo."""
    url = node.get("contentUrl")
    if not isinstance(url, str):
        return None
    if served := re.fullmatch(r"https?://.*?/datasets/[^/]+/[^/]+/resolve/[^/]+/([^?#]+).*", url):
        return unquote(served[1])
    return None if re.match(r"[\w+.-]+:", url) else url.removeprefix("./")


@tree_check("croissant-invalid", "Restore the file, or remove it and run `behaviorbench describe`.")
def croissant_invalid(subject: Subject) -> Iterator[Finding]:
    if fault := subject.json_fault(PATH):
        yield fault
        return
    document, severity = subject.once(_read)
    for key in ("@context", "distribution", "recordSet"):
        if not document.get(key):
            yield Finding(PATH, f"has no {key}", severity=severity)
    everything = list(nodes([document.get("distribution"), document.get("recordSet")]))
    seen = set()
    for name in (str(node["@id"]) for node in everything if "@id" in node and "@type" in node):
        if name in seen:
            yield Finding(PATH, "an @id is given twice", name, severity=severity)
        seen.add(name)
    known = {str(node.get("@id", node.get("name"))) for node in everything if len(node) > 1}
    for name in (str(node["@id"]) for node in everything if list(node) == ["@id"]):
        if name not in known and ":" not in name:
            yield Finding(PATH, "an @id is referred to, and given to nothing", name, severity=severity)


@tree_check("croissant-differs", DESCRIBE)
def croissant_differs(subject: Subject) -> Iterator[Finding | Skipped]:
    document, severity = subject.once(_read)
    objects = [(path, node) for node in _of_type(document, "FileObject") if (path := _path(node))]
    for path, node in objects:
        if (file := subject.files.get(path)) is None:
            if layout.is_data(path) and (severity == "error" or not subject.benchmark.excludes(path)):
                yield Finding(path, f"is in {PATH}, and not in the tree", severity=severity)
        elif file.sha256 is None:
            yield Skipped(path, "the file cannot be read")
        else:
            size = re.fullmatch(r"(\d{1,18})(?: ?B| bytes)?", str(node.get("contentSize")))
            stated = {"bytes": size and int(size[1]), "sha256": node.get("sha256")}
            if wrong := list(departures(file, subject.tree.size(path), stated)):
                yield Finding(path, f"{'; '.join(wrong)} as {PATH} says", severity=severity)
            elif severity == "error" and not re.fullmatch(r"[0-9a-f]{64}", str(node.get("sha256"))):
                yield Finding(path, f"has no sha256 in {PATH}")
    if severity == "error":
        listed = {path for path, _ in objects}
        for file in subject.files.values():
            if file.config.name and file.path not in listed:
                yield Finding(file.path, f"is not in {PATH}")
    elif not any(path in subject.files for path, _ in objects):
        yield Skipped(PATH, "it gives no file of this tree as a FileObject")


def _sources(subject: Subject, document: dict[str, Any]) -> dict[str, list[File]]:
    """The data files behind each FileObject and FileSet."""
    files = [file for file in subject.data() if file.rows]
    found = {str(n.get("@id")): [f for f in files if f.path == _path(n)] for n in _of_type(document, "FileObject")}
    for node in _of_type(document, "FileSet"):
        globs = [node.get("includes") or node.get("cr:includes")]
        globs = globs[0] if isinstance(globs[0], list) else globs
        chosen = [file for file in files if any(fnmatchcase(file.path, str(glob)) for glob in globs)]
        found[str(node.get("@id"))] = [] if "excludes" in node or "cr:excludes" in node else chosen
    return found


@tree_check("croissant-fields", DESCRIBE)
def croissant_fields(subject: Subject) -> Iterator[Finding | Skipped]:
    document, severity = subject.once(_read)
    yield from subject.broken_data()
    sources = _sources(subject, document)
    columns = {file.path: kinds(file.schema, exact=False) for file in subject.data()}
    read = set()
    for field in nodes(document.get("recordSet")):
        source = field.get("source")
        if not isinstance(source, dict) or not isinstance(extract := source.get("extract"), dict):
            continue
        origin, name = source.get("fileObject") or source.get("fileSet"), extract.get("column")
        origin = origin.get("@id") if isinstance(origin, dict) else origin
        for file in sources.get(str(origin), ()) if isinstance(name, str) else ():
            read.add(file.path)
            kind = columns[file.path].get(str(name))
            stated = _KINDS.get(re.sub(r".*[:/]U?|\d+$", "", str(field.get("dataType"))))
            place = str(field.get("@id", ""))
            if kind is None:
                yield Finding(PATH, f"a field reads {name}, which {file.path} lacks", place, severity=severity)
            elif stated and kind in _KINDS.values() and kind != stated and "transform" not in source:
                yield Finding(PATH, f"{name} is {stated} here and {kind} in {file.path}", place, severity=severity)
    if severity == "error":
        for file in subject.data():
            if file.config.name and file.rows and layout.is_parquet(file.path) and file.path not in read:
                yield Finding(PATH, "no RecordSet reads a Parquet file", file.path)
    elif not read:
        yield Skipped(PATH, "none of its fields reads a column of a file in this tree")


CHECKS = (croissant_invalid, croissant_differs, croissant_fields)
