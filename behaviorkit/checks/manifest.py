"""Checks of the files against what the manifest, and the owners' own lists of checksums, say of them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from behaviorkit.base.errors import FileError
from behaviorkit.checks.findings import (
    ABSENT,
    DESCRIBE,
    RESTORE,
    Finding,
    Outcome,
    Severity,
    Skipped,
    dataset_check,
    metadata_check,
    severity_if_unlisted,
)
from behaviorkit.dataset import checksums
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.checksums import Claim
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import BUILD_RECORD, CROISSANT, MANIFEST
from behaviorkit.dataset.file import File
from behaviorkit.dataset.layout import is_table
from behaviorkit.files.documents import parse_json
from behaviorkit.metadata import texts
from behaviorkit.metadata.manifest import is_in_manifest


def parsed(dataset: Dataset, path: str) -> tuple[dict, Finding | None]:
    """A JSON record, parsed once for all checks, and what is wrong with its syntax. It is empty if it is no object."""

    def parse() -> tuple[dict, Finding | None]:
        try:
            value = parse_json(dataset.text(path) or "", path)
        except FileError as error:
            return {}, Finding(path, error.reason, error.place)
        return value if isinstance(value, dict) else {}, None

    return dataset.remembered(("record", path), parse)


def held_to(
    dataset: Dataset, source: str, claims: Mapping[str, Claim], severity: Severity, due: Iterable[File] | None = None
) -> Iterator[Outcome]:
    """Hold the files against what the record `source` says of them.

    A record of ours must list the files that are `due`, and no others. Other people's may list any.
    """
    for path, claim in claims.items():
        file = dataset.files.get(path)
        gone = f"is in {source}, and not in the tree"
        if file is None:
            if due is not None:
                yield Finding(path, gone, severity=severity_if_unlisted(dataset, path))
            elif is_table(path) and not dataset.benchmark.excludes(path) and not re.search(r"[*?{]", path):
                yield Finding(path, gone, severity="warning")
        elif not file.is_hashed:
            yield Skipped(path)
        elif is_in_manifest(file) and (wrong := "; ".join(_departures(file, claim))):
            yield Finding(path, f"{wrong} as {source} says", severity=severity)
    for file in due or ():
        if file.path not in claims:
            yield Finding(file.path, f"is not in {source}", severity=severity_if_unlisted(dataset, file.path))
    if due is None and not any(claim != Claim() and path in dataset.files for path, claim in claims.items()):
        yield Skipped(source, "it states no size, row count or sha256 of a file here, in a form that is known")


def _departures(file: File, claim: Claim) -> Iterator[str]:
    if claim.size is not None and claim.size != file.size:
        yield f"has {file.size:,} bytes, not {claim.size:,}"
    if claim.rows is not None and file.is_table and not file.fault and claim.rows != file.rows:
        yield f"has {file.rows:,} rows, not {claim.rows:,}"
    if claim.sha256 and claim.sha256 != file.sha256:
        yield f"has the sha256 {file.sha256[:12]}…, not {claim.sha256[:12]}…"


@metadata_check("metadata-missing", "Run `behaviorbench describe`.", "own rule")
def metadata_missing(dataset: Dataset) -> Iterator[Outcome]:
    for path in (CARD, CROISSANT, MANIFEST):
        if path not in dataset.files:
            is_optional = dataset.recorded("options").get("tables_only") or (dataset.is_published and path == MANIFEST)
            yield Skipped(path, ABSENT) if is_optional else Finding(path, "is not there")


def _is_ours(dataset: Dataset) -> bool:
    return MANIFEST in dataset.files and (not dataset.is_published or texts.is_generated(dataset, MANIFEST))


def _claims(dataset: Dataset, path: str) -> dict[str, Claim]:
    """What a manifest says. One that cannot be read says nothing, and `manifest-invalid` reports it."""
    with suppress(FileError):
        return checksums.read(dataset.file(path).table) if dataset.tree.exists(path) else {}
    return {}


@metadata_check("manifest-invalid", RESTORE, needs=MANIFEST)
def manifest_invalid(dataset: Dataset) -> Iterator[Finding]:
    manifest, fault = parsed(dataset, MANIFEST)
    if fault:
        yield fault
    elif _is_ours(dataset):
        if not isinstance(manifest.get("files"), dict):
            yield Finding(MANIFEST, "has no object called files")
            return
        claims = _claims(dataset, MANIFEST)
        for path in manifest["files"]:
            claim = claims.get(path, Claim())
            if claim.size is None or claim.sha256 is None:
                yield Finding(MANIFEST, "an entry lacks its bytes or its sha256", path)


@metadata_check("manifest-differs", DESCRIBE)
def manifest_differs(dataset: Dataset) -> Iterator[Outcome]:
    lists = [path for path in (MANIFEST, texts.original_of(MANIFEST), *dataset.checksum_lists) if path in dataset.files]
    if not lists:
        yield Skipped(MANIFEST, ABSENT)
    if not _is_ours(dataset):
        for path in lists:
            yield from held_to(dataset, path, _claims(dataset, path), "error")
        return
    manifest, fault = parsed(dataset, MANIFEST)
    if fault:
        raise Skipped(MANIFEST)
    due = filter(is_in_manifest, dataset.files.values())
    yield from held_to(dataset, MANIFEST, _claims(dataset, MANIFEST), "error", due)
    # The files are now held to our manifest. The owners' own may be of an earlier state, or of files that we rewrote.
    for path in lists[1:]:
        for outcome in held_to(dataset, path, _claims(dataset, path), "warning"):
            if isinstance(outcome, Finding) and outcome.file not in dataset.staged.get("rewritten", ()):
                yield outcome
    origin = manifest.get("origin")
    if origin in ("simulated", "rebuilt") and not dataset.has_record and "origin_from" not in manifest:
        message = f"is not there, and {MANIFEST} says that the rows are {origin}"
        yield Finding(BUILD_RECORD, message, mend="Restore the file.", waivable=False)


def _changed_since_manifest(dataset: Dataset) -> Iterator[Finding]:
    is_ours = texts.is_generated(dataset, MANIFEST)
    for source in [MANIFEST] if is_ours else [MANIFEST, *dataset.checksum_lists]:
        for path, claim in _claims(dataset, source).items():
            if file := dataset.files.get(path):
                is_changed = file.is_hashed and is_in_manifest(file) and file.sha256 != claim.sha256
            else:
                is_changed = is_ours and severity_if_unlisted(dataset, path) == "error"
            if is_changed and claim.sha256 and not dataset.benchmark.excludes(path):
                yield Finding(path, f"has changed or gone since the source's {source} was written")


SOURCE_CHECKS = [
    dataset_check(
        "manifest-differs", "Restore the file. If you meant the change, run `behaviorbench describe` on the source."
    )(_changed_since_manifest)
]
"""Only for the source of a release, whose new manifest would vouch for whatever has happened to a file since."""
