"""Checks of what the card, the manifest and the Croissant file say of the data, against the data itself.

Whether NeurIPS would accept the Croissant file is another command's question.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import Any
from urllib.parse import unquote

from behaviorkit.base.errors import FileError
from behaviorkit.checks.files import severity_if_unlisted
from behaviorkit.checks.findings import DESCRIBE, Check, Finding, Outcome, Severity, Skipped, dataset_check
from behaviorkit.dataset import checksums, settings
from behaviorkit.dataset.card import CARD, Card
from behaviorkit.dataset.checksums import Claim
from behaviorkit.dataset.dataset import Config, Dataset, File
from behaviorkit.dataset.declarations import BUILD_RECORD, CROISSANT, MANIFEST
from behaviorkit.dataset.layout import is_table
from behaviorkit.files.documents import as_list, objects_in, parse_json
from behaviorkit.files.tables import format_of, is_json, is_parquet
from behaviorkit.files.values import kinds
from behaviorkit.metadata import croissant, schemas, statements, texts
from behaviorkit.metadata.describe import is_in_manifest

metadata_check = partial(dataset_check, of_metadata=True)
_RESTORE = "Restore the file, or remove it and run `behaviorbench describe`."
_OTHER_TYPE = "a feature's type is not that of the files"
_KINDS = {"Text": "string", "Boolean": "bool", "Integer": "number", "Float": "number", "Int": "number"}


def _compare(
    dataset: Dataset, source: str, claims: Mapping[str, Claim], severity: Severity, due: Iterable[File] | None = None
) -> Iterator[Outcome]:
    """Hold the files against what the record `source` says of them.

    A record of ours must list the files that are `due`, and no others. Other people's may list any.
    """
    for path, claim in claims.items():
        file = dataset.files.get(path)
        if file is None and due is not None:
            yield Finding(path, f"is in {source}, and not in the tree", severity=severity_if_unlisted(dataset, path))
        elif file is None and is_table(path) and not dataset.benchmark.excludes(path) and not re.search(r"[*?{]", path):
            yield Finding(path, f"is in {source}, and not in the tree", severity="warning")
        elif file and not file.is_hashed:
            yield Skipped(path, "the file cannot be read")
        elif file and is_in_manifest(file) and (wrong := list(_departures(file, claim))):
            yield Finding(path, f"{'; '.join(wrong)} as {source} says", severity=severity)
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
    for path in (path for path in (CARD, CROISSANT, MANIFEST) if path not in dataset.files):
        if dataset.recorded("options").get("tables_only") or (dataset.is_published and path == MANIFEST):
            yield Skipped(path, "the file is not there")
        else:
            yield Finding(path, "is not there")


# The manifest, and other lists of checksums.


def _is_our_manifest(dataset: Dataset) -> bool:
    return MANIFEST in dataset.files and (not dataset.is_published or texts.is_generated(dataset, MANIFEST))


def _claims(dataset: Dataset, path: str) -> dict[str, Claim]:
    """What a manifest says. One that cannot be read says nothing, and `manifest-invalid` reports it."""
    try:
        return checksums.read(dataset.file(path).table) if dataset.tree.exists(path) else {}
    except FileError:
        return {}


@metadata_check("manifest-invalid", _RESTORE, needs=MANIFEST)
def manifest_invalid(dataset: Dataset) -> Iterator[Finding]:
    manifest, fault = _parsed(dataset, MANIFEST)
    if fault:
        yield fault
    elif _is_our_manifest(dataset) and not isinstance(manifest.get("files"), dict):
        yield Finding(MANIFEST, "has no object called files")
    elif _is_our_manifest(dataset):
        for path, entry in manifest["files"].items():
            claim = Claim.of(entry if isinstance(entry, dict) else {})
            if claim.size is None or claim.sha256 is None:
                yield Finding(MANIFEST, "an entry lacks its bytes or its sha256", path)


@metadata_check("manifest-differs", DESCRIBE)
def manifest_differs(dataset: Dataset) -> Iterator[Outcome]:
    lists = (MANIFEST, texts.original_of(MANIFEST), *dataset.checksum_lists)
    theirs = [path for path in lists if path in dataset.files]
    if not theirs:
        yield Skipped(MANIFEST, "the file is not there")
    if not _is_our_manifest(dataset):
        for path in theirs:
            yield from _compare(dataset, path, _claims(dataset, path), "error")
        return
    if dataset.files[MANIFEST].fault or _parsed(dataset, MANIFEST)[1]:
        raise Skipped(MANIFEST, "the file cannot be read")
    due = filter(is_in_manifest, dataset.files.values())
    yield from _compare(dataset, MANIFEST, _claims(dataset, MANIFEST), "error", due)
    # The files are now held to our manifest. The owners' own may be of an earlier state, or of files that we rewrote.
    rewritten = dataset.staged.get("rewritten", ())
    for path in theirs[1:]:
        earlier = _compare(dataset, path, _claims(dataset, path), "warning")
        yield from (one for one in earlier if isinstance(one, Finding) and one.file not in rewritten)
    manifest = _parsed(dataset, MANIFEST)[0]
    origin = manifest.get("origin")
    if origin in ("simulated", "rebuilt") and not dataset.has_record and "origin_from" not in manifest:
        message, mend = f"is not there, and {MANIFEST} says that the rows are {origin}", "Restore the file."
        yield Finding(BUILD_RECORD, message, mend=mend, waivable=False)


def _changed_since_manifest(dataset: Dataset) -> Iterator[Finding]:
    is_ours = texts.is_generated(dataset, MANIFEST)
    for source in [MANIFEST] if is_ours else [MANIFEST, *dataset.checksum_lists]:
        claims = {path: Claim(sha256=claim.sha256) for path, claim in _claims(dataset, source).items() if claim.sha256}
        kept = {path: claim for path, claim in claims.items() if not dataset.benchmark.excludes(path)}
        for one in _compare(dataset, source, kept, "error", [] if is_ours else None):
            if isinstance(one, Finding) and one.severity == "error":
                yield Finding(one.file, f"has changed or gone since the source's {source} was written")


def _parsed(dataset: Dataset, path: str) -> tuple[dict[str, Any], Finding | None]:
    """A JSON record, parsed once for all checks, and what is wrong with its syntax. It is empty if it is no object."""

    def parse() -> tuple[dict[str, Any], Finding | None]:
        try:
            value = parse_json(dataset.text(path) or "", path)
        except FileError as error:
            return {}, Finding(path, error.reason, error.place)
        return value if isinstance(value, dict) else {}, None

    return dataset.remembered(("record", path), parse)


# The Croissant file.


def _croissant(dataset: Dataset) -> tuple[dict[str, Any], Severity]:
    """The document, and how grave its faults are: a release writes the publishers' one anew."""
    is_ours = texts.is_generated(dataset, CROISSANT) or not dataset.is_published
    return _parsed(dataset, CROISSANT)[0], "error" if is_ours else "warning"


def _nodes(document: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    return [node for node in objects_in(document.get("distribution")) if str(node.get("@type")).endswith(kind)]


def _path_of(node: dict[str, Any]) -> str:
    """The place in the tree of a FileObject with a relative URL, or one in a Hub repo. Any other has none."""
    url = str(node.get("contentUrl") or "")
    if served := re.fullmatch(r"https?://.*?/datasets/[^/]+/[^/]+/resolve/[^/]+/([^?#]+).*", url):
        return unquote(served[1])
    return "" if re.match(r"[\w+.-]+:", url) else url.removeprefix("./")


@metadata_check("croissant-invalid", _RESTORE, needs=CROISSANT)
def croissant_invalid(dataset: Dataset) -> Iterator[Finding]:
    if fault := _parsed(dataset, CROISSANT)[1]:
        yield fault
        return
    document, severity = _croissant(dataset)
    needs_records = severity != "error" or any(map(croissant.gets_record_set, dataset.files.values()))
    for key in ("@context", "distribution", "recordSet"):
        if not document.get(key) and (needs_records or key != "recordSet"):
            yield Finding(CROISSANT, f"has no {key}", severity=severity)
    nodes = list(objects_in([document.get("distribution"), document.get("recordSet")]))
    for name, count in Counter(str(node["@id"]) for node in nodes if "@id" in node and "@type" in node).items():
        if count > 1:
            yield Finding(CROISSANT, "an @id is given twice", name, severity=severity)
    known = {str(node.get("@id", node.get("name"))) for node in nodes if len(node) > 1}
    for name in (str(node["@id"]) for node in nodes if list(node) == ["@id"]):
        if name not in known and ":" not in name:
            yield Finding(CROISSANT, "an @id is referred to, and given to nothing", name, severity=severity)


@metadata_check("croissant-differs", DESCRIBE, needs=CROISSANT)
def croissant_differs(dataset: Dataset) -> Iterator[Outcome]:
    (document, severity), claims = _croissant(dataset), {}
    for path, node in ((path, node) for node in _nodes(document, "FileObject") if (path := _path_of(node))):
        size = re.fullmatch(r"(\d{1,18})(?: ?B| bytes)?", str(node.get("contentSize")))
        claims[path] = Claim.of({"bytes": size and int(size[1]), "sha256": node.get("sha256")})
        if severity == "error" and not claims[path].sha256:
            yield Finding(path, f"has no sha256 in {CROISSANT}")
    due = croissant.described_files(dataset) if severity == "error" else None
    yield from _compare(dataset, CROISSANT, claims, severity, due)


@metadata_check("croissant-fields", DESCRIBE, needs=CROISSANT)
def croissant_fields(dataset: Dataset) -> Iterator[Outcome]:
    document, severity = _croissant(dataset)
    columns = {path: kinds(file.schema, exact=False) for path, file in dataset.files.items() if file.rows}
    sources = {str(node.get("@id")): {_path_of(node)} & columns.keys() for node in _nodes(document, "FileObject")}
    for node in _nodes(document, "FileSet"):
        has_exceptions = "excludes" in node or "cr:excludes" in node
        globs = [] if has_exceptions else as_list(node.get("includes") or node.get("cr:includes"))
        sources[str(node.get("@id"))] = {path for path in columns for glob in globs if fnmatchcase(path, str(glob))}
    read = set()
    for field in objects_in(document.get("recordSet")):
        source = field.get("source")
        if not isinstance(source, dict) or not isinstance(extract := source.get("extract"), dict):
            continue
        origin, name = source.get("fileObject") or source.get("fileSet"), extract.get("column")
        origin = origin.get("@id") if isinstance(origin, dict) else origin
        stated, place = _KINDS.get(re.sub(r".*[:/]U?|\d+$", "", str(field.get("dataType")))), str(field.get("@id", ""))
        for path in sorted(sources.get(str(origin), ())) if isinstance(name, str) else ():
            read.add(path)
            if (kind := columns[path].get(str(name))) is None:
                yield Finding(CROISSANT, f"a field reads {name}, which {path} lacks", place, severity=severity)
            elif stated and kind in _KINDS.values() and kind != stated and "transform" not in source:
                yield Finding(CROISSANT, f"{name} is {stated} here and {kind} in {path}", place, severity=severity)
    for path in columns if severity == "error" else ():
        if path not in read and croissant.gets_record_set(dataset.files[path]):
            unlisted = severity_if_unlisted(dataset, path)
            yield Finding(CROISSANT, "no RecordSet reads a Parquet file", path, severity=unlisted)
    if severity != "error" and not read:
        yield Skipped(CROISSANT, "none of its fields reads a column of a file in this tree")


@metadata_check("croissant-lacks", "Describe it under `columns` in metadata/dataset.yaml, or waive this.", "warning")
def croissant_lacks(dataset: Dataset) -> Iterator[Finding]:
    """What our Croissant file does not carry over from the tables, or from the file that it replaced."""
    if not texts.is_generated(dataset, CROISSANT):
        return
    for file in (file for file in dataset.files.values() if file.rows and is_parquet(file.path)):
        for name in croissant.unread_fields(file) if dataset.is_published else ():
            mend = "Arrow and `datasets` read it. For mlcroissant, flatten it or store it as JSON text."
            yield Finding(CROISSANT, "has no field for what mlcroissant cannot read", name, mend=mend)
    original = texts.original_of(CROISSANT)
    ours = "\n".join({str(node.get("description")) for node in objects_in(_parsed(dataset, CROISSANT)[0])})
    for field in schemas.owners_fields(dataset):
        if field.description not in ours:
            yield Finding(CROISSANT, f"lacks a field's description that {original} has", field.name)
    for node in _nodes(schemas.owners_croissant(dataset), "FileSet"):
        mend = "Each table's file is listed by itself instead. If that is enough, waive this."
        yield Finding(CROISSANT, f"lacks a FileSet that {original} has", str(node.get("@id", "")), mend=mend)


def _gap_check(code: str) -> Check:
    """The check for one kind of statement that our Croissant file lacks."""

    def find(dataset: Dataset) -> Iterator[Finding]:
        gaps = statements.gaps(_parsed(dataset, CROISSANT)[0]) if texts.is_generated(dataset, CROISSANT) else ()
        return (Finding(gap.file, gap.message) for gap in gaps if gap.code == code)

    return metadata_check(code, statements.GAP_MENDS[code], "warning")(find)


creator_missing, rai_missing, rai_draft = map(_gap_check, statements.GAP_MENDS)


# The card's YAML, which is all that `load_dataset` goes by.


def readable_card(dataset: Dataset) -> Card:
    if dataset.card.fault:
        raise Skipped(CARD, "its YAML cannot be read")  # card-invalid is then an error
    return dataset.card


def _whole(dataset: Dataset, names: Iterable[str]) -> dict[str, Config]:
    """The configs that the card calls by these names, where all their files can be read."""
    configs = {name: dataset.declared(name) or dataset.configs.get(name) for name in names}
    return {name: one for name, one in configs.items() if one and not any(file.fault for file in one.files)}


@metadata_check(
    "card-invalid", "Correct the YAML at the top of the card, and run `behaviorbench describe`.", needs=CARD
)
def card_invalid(dataset: Dataset) -> Iterator[Finding]:
    card = dataset.card
    if card.fault:
        yield Finding(CARD, card.fault.reason, card.fault.place)
    elif not card.keys:
        yield Finding(CARD, "has no YAML between two lines of --- at its top", "line 1", severity="own rule")
    names = [one.get("config_name") if isinstance(one, dict) else None for one in as_list(card.keys.get("configs"))]
    for number, name in enumerate(names):
        if name is None or name in names[:number]:
            yield Finding(CARD, "a config has no config_name of its own", f"configs, item {number + 1}")
    if sum(entry.get("default") is True for entry in card.configs.values()) > 1:
        yield Finding(CARD, "more than one config is the default", "configs")


@metadata_check("card-files", DESCRIBE, needs=CARD)
def card_files(dataset: Dataset) -> Iterator[Outcome]:
    card, paths = readable_card(dataset), dataset.tree.paths()
    if not card.configs and dataset.is_published:
        raise Skipped(CARD, "its YAML has no configs")
    for one in dataset.configs.values():
        filled = [file.path for file in one.read_files if file.rows]
        if filled and all(map(is_parquet, filled)) and not {one.spec.name, one.name} & set(card.configs):
            severity = "warning" if dataset.is_published else severity_if_unlisted(dataset, filled[0])
            yield Finding(CARD, "a config is not listed", one.spec.name, severity=severity)
    readers: dict[str | None, str] = {}
    for name in card.configs:
        patterns, config = card.patterns(name), dataset.declared(name) or dataset.configs.get(name)
        if not patterns:
            yield Skipped(CARD, f"its config {name} has no data_files")
        for split in config.filled if config and patterns else ():
            if split not in patterns:
                yield Finding(CARD, "a split is not listed", f"{name}, {split}")
        for split, globs in patterns.items():
            matches = {glob: settings.matching(glob, paths) for glob in globs}
            yield from _split_files(dataset, config, f"{name}, {split}", split, matches)
            caught = [path for some in matches.values() for path in some if format_of(path)]
            readers |= {"json" if is_json(path) else format_of(path): name for path in caught}
    if len(readers) > 1:
        message = f"the configs mix {' and '.join(sorted(map(str, readers)))}, and `datasets` reads all with one reader"
        yield Finding(CARD, message, next(name for reader, name in readers.items() if reader != "parquet"))


def _split_files(
    dataset: Dataset, config: Config | None, place: str, split: str, matches: Mapping[str, list[str]]
) -> Iterator[Finding]:
    """Hold what each of a split's globs `matches` against the split's files."""
    caught = [path for paths in matches.values() for path in paths]
    yield from (Finding(CARD, "a path matches no file", f"{place}: {glob}") for glob in matches if not matches[glob])
    forms = config.splits[split].forms if config and split in config.splits else [[]]
    form = next((files for files in forms if any(file.path in caught for file in files)), forms[0])
    for file in form:
        if file.rows and file.path not in caught:
            yield Finding(CARD, "a split's paths leave out a file of it", f"{place}: {file.path}")
    allowed = [file.path for file in form] if config else dataset.files
    for number, path in enumerate(caught):
        if path not in allowed or path in caught[:number]:
            severity = "error" if config else severity_if_unlisted(dataset, path)
            yield Finding(
                CARD, "a split's paths catch another file, or one twice", f"{place}: {path}", severity=severity
            )


def _infos(dataset: Dataset, key: str, figure: str) -> Iterator[tuple[str, Config, dict[str, Any]]]:
    """Each config of `dataset_info` that lists `key`, with the `figure` of each item of that list by its name."""
    card = readable_card(dataset)
    has_infos = any(dataset.declared(name) or name in dataset.configs for name in card.infos)
    if not has_infos and not dataset.settings.short_card:
        raise Skipped(CARD, "its YAML has no dataset_info on these configs")
    for name, config in _whole(dataset, card.infos).items():
        if items := [one for one in as_list(card.infos[name].get(key)) if isinstance(one, dict)]:
            yield name, config, {str(one.get("name")): one.get(figure) for one in items}


@metadata_check("card-counts", DESCRIBE, needs=CARD)
def card_counts(dataset: Dataset) -> Iterator[Finding]:
    for name, config, stated in _infos(dataset, "splits", "num_examples"):
        for split in stated | config.rows:
            if (rows := config.rows.get(split, 0)) != stated.get(split):
                place = f"{name}, {split}: {stated.get(split, 'none')} stated, {rows} found"
                yield Finding(CARD, "a row count is not that of the files", place)


def _feature_faults(dataset: Dataset) -> Iterator[Finding]:
    for name, config, stated in _infos(dataset, "features", "dtype"):
        if not (files := [file for file in config.read_files if file.rows and is_parquet(file.path)]):
            continue
        schema = config.schema_of(files)
        have = {column: kind for column, kind in kinds(schema).items() if column in schema.names}
        for column in stated | have:
            dtype, place = str(stated.get(column)).removeprefix("large_"), f"{name}: {column}"
            if column not in stated or column not in have:
                yield Finding(CARD, "a column is only in the features, or only in the files", place)
            elif re.fullmatch(r"string|bool|u?int\d+|float\d+", dtype) and have[column] not in (dtype, "null"):
                yield Finding(CARD, _OTHER_TYPE, f"{place} ({dtype}, {have[column]})")


card_features = metadata_check("card-features", DESCRIBE, needs=CARD)(_feature_faults)


@metadata_check("card-stale", DESCRIBE, needs=CARD)
def card_stale(dataset: Dataset) -> Iterator[Finding]:
    """`datasets` keys its cache on the card, so a stale hash there serves the rows of an earlier build."""
    card = readable_card(dataset)
    for name, config in _whole(dataset, card.configs).items():
        if card.content_hash(name) not in (None, config.content_hash):
            yield Finding(CARD, "a config's content hash is not that of its files", name)


# Only for the source of a release, whose new manifest and card would replace what these find.


def _owners_types(dataset: Dataset) -> Iterator[Finding]:
    with suppress(Skipped):
        if not any(map(dataset.card.content_hash, dataset.card.configs)):
            yield from (finding for finding in _feature_faults(dataset) if finding.message == _OTHER_TYPE)


SOURCE_CHECKS = [
    dataset_check(
        "manifest-differs", "Restore the file. If you meant the change, run `behaviorbench describe` on the source."
    )(_changed_since_manifest),
    dataset_check("card-features", "Save the files with the card's types, or give the card those of the files.")(
        _owners_types
    ),
]
