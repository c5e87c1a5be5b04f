"""Checks of the Croissant file against the data. Whether NeurIPS would accept it is another command's question."""

import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import filter as matching
from typing import Any
from urllib.parse import unquote

from behaviorkit.checks.findings import (
    DESCRIBE,
    RESTORE,
    Check,
    Finding,
    Outcome,
    Severity,
    Skipped,
    metadata_check,
    severity_if_unlisted,
)
from behaviorkit.checks.manifest import held_to, parsed
from behaviorkit.dataset.checksums import Claim
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.files.documents import as_list, objects_in
from behaviorkit.files.values import kinds
from behaviorkit.metadata import owners, record_sets, statements, texts

_KINDS = {"Text": "string", "Boolean": "bool", "Integer": "number", "Float": "number", "Int": "number"}


def _croissant(dataset: Dataset) -> tuple[dict[str, Any], Severity]:
    """The document, and how grave its faults are: a release writes the publishers' one anew."""
    is_ours = texts.is_generated(dataset, CROISSANT) or not dataset.is_published
    return parsed(dataset, CROISSANT)[0], "error" if is_ours else "warning"


def _nodes(document: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    return [node for node in objects_in(document.get("distribution")) if str(node.get("@type")).endswith(kind)]


def _path_of(node: dict[str, Any]) -> str:
    """The place in the tree of a FileObject with a relative URL, or one in a Hub repo. Any other has none."""
    url = str(node.get("contentUrl") or "")
    if served := re.fullmatch(r"https?://.*?/datasets/[^/]+/[^/]+/resolve/[^/]+/([^?#]+).*", url):
        return unquote(served[1])
    return "" if re.match(r"[\w+.-]+:", url) else url.removeprefix("./")


@metadata_check("croissant-invalid", RESTORE, needs=CROISSANT)
def croissant_invalid(dataset: Dataset) -> Iterator[Finding]:
    if fault := parsed(dataset, CROISSANT)[1]:
        yield fault
        return
    document, severity = _croissant(dataset)
    needs_records = severity != "error" or any(map(record_sets.gets_record_set, dataset.files.values()))
    for key in ("@context", "distribution", "recordSet"):
        if not document.get(key) and (needs_records or key != "recordSet"):
            yield Finding(CROISSANT, f"has no {key}", severity=severity)
    nodes = list(objects_in([document.get("distribution"), document.get("recordSet")]))
    given = Counter(str(node.get("@id", node.get("name"))) for node in nodes if len(node) > 1)
    for node in nodes:
        name = str(node.get("@id"))
        if "@id" in node and "@type" in node and given[name] > 1:
            yield Finding(CROISSANT, "an @id is given twice", name, severity=severity)
        elif list(node) == ["@id"] and name not in given and ":" not in name:
            yield Finding(CROISSANT, "an @id is referred to, and given to nothing", name, severity=severity)


@metadata_check("croissant-differs", DESCRIBE, needs=CROISSANT)
def croissant_differs(dataset: Dataset) -> Iterator[Outcome]:
    document, severity = _croissant(dataset)
    claims = {}
    for node in _nodes(document, "FileObject"):
        if path := _path_of(node):
            size = re.fullmatch(r"(\d{1,18})(?: ?B| bytes)?", str(node.get("contentSize")))
            claims[path] = Claim.of({"bytes": size and int(size[1]), "sha256": node.get("sha256")})
            if severity == "error" and not claims[path].sha256:
                yield Finding(path, f"has no sha256 in {CROISSANT}")
    due = record_sets.described_files(dataset) if severity == "error" else None
    yield from held_to(dataset, CROISSANT, claims, severity, due)


@metadata_check("croissant-fields", DESCRIBE, needs=CROISSANT)
def croissant_fields(dataset: Dataset) -> Iterator[Outcome]:
    document, severity = _croissant(dataset)
    columns = {path: kinds(file.schema, exact=False) for path, file in dataset.files.items() if file.rows}
    read = set()
    for field, name, path in _columns_read(document, list(columns)):
        read.add(path)
        place = str(field.get("@id", ""))
        stated = _KINDS.get(re.sub(r".*[:/]U?|\d+$", "", str(field.get("dataType"))))
        kind = columns[path].get(name)
        if kind is None:
            yield Finding(CROISSANT, f"a field reads {name}, which {path} lacks", place, severity=severity)
        elif stated and kind in _KINDS.values() and kind != stated and "transform" not in field["source"]:
            yield Finding(CROISSANT, f"{name} is {stated} here and {kind} in {path}", place, severity=severity)
    if severity == "error":
        for path, file in dataset.files.items():
            if path not in read and record_sets.gets_record_set(file):
                unlisted = severity_if_unlisted(dataset, path)
                yield Finding(CROISSANT, "no RecordSet reads a Parquet file", path, severity=unlisted)
    elif not read:
        yield Skipped(CROISSANT, "none of its fields reads a column of a file in this tree")


def _columns_read(document: dict[str, Any], tables: list[str]) -> Iterator[tuple[dict[str, Any], str, str]]:
    """Each field that reads a column of one of these tables, with the column's name and the table's path."""
    paths_of: dict[str, list[str]] = {}
    for node in _nodes(document, "FileObject"):
        if _path_of(node) in tables:
            paths_of[str(node.get("@id"))] = [_path_of(node)]
    for node in _nodes(document, "FileSet"):
        if not node.keys() & {"excludes", "cr:excludes"}:
            for glob in as_list(node.get("includes") or node.get("cr:includes")):
                paths_of.setdefault(str(node.get("@id")), []).extend(matching(tables, str(glob)))
    for field in objects_in(document.get("recordSet")):
        match field.get("source"):
            case {"extract": {"column": str(name)}, **source}:
                origin = source.get("fileObject") or source.get("fileSet")
                for path in paths_of.get(str(origin.get("@id") if isinstance(origin, dict) else origin), ()):
                    yield field, name, path


@metadata_check("croissant-lacks", "Describe it under `columns` in metadata/dataset.yaml, or waive this.", "warning")
def croissant_lacks(dataset: Dataset) -> Iterator[Finding]:
    """What our Croissant file does not carry over from the tables, or from the file that it replaced."""
    if not texts.is_generated(dataset, CROISSANT):
        return
    for file in dataset.files.values():
        if file.rows and file.is_parquet and dataset.is_published:
            for name in record_sets.unread_fields(file):
                mend = "Arrow and `datasets` read it. For mlcroissant, flatten it or store it as JSON text."
                yield Finding(CROISSANT, "has no field for what mlcroissant cannot read", name, mend=mend)
    original = texts.original_of(CROISSANT)
    ours = "\n".join({str(node.get("description")) for node in objects_in(parsed(dataset, CROISSANT)[0])})
    for field in owners.owners_fields(dataset):
        if field.description not in ours:
            yield Finding(CROISSANT, f"lacks a field's description that {original} has", field.name)
    for node in _nodes(owners.owners_croissant(dataset), "FileSet"):
        mend = "Each table's file is listed by itself instead. If that is enough, waive this."
        yield Finding(CROISSANT, f"lacks a FileSet that {original} has", str(node.get("@id", "")), mend=mend)


def _gap_check(code: str) -> Check:
    """The check for one kind of statement that our Croissant file lacks."""

    def find(dataset: Dataset) -> Iterator[Finding]:
        if texts.is_generated(dataset, CROISSANT):
            for gap in statements.gaps(parsed(dataset, CROISSANT)[0]):
                if gap.code == code:
                    yield Finding(gap.file, gap.message)

    return metadata_check(code, statements.GAP_MENDS[code], "warning")(find)


creator_missing, rai_missing, rai_draft = map(_gap_check, statements.GAP_MENDS)
