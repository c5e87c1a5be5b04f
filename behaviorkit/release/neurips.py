"""A Croissant file for NeurIPS: the steps of its checker, and the faults that it lets through."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import ByteSize, TypeAdapter, ValidationError

from behaviorkit.base.errors import InputError
from behaviorkit.base.wording import first_few
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.dataset.tree import Tree
from behaviorkit.files.documents import as_list, as_objects, objects_in, parse_object, read_text
from behaviorkit.metadata import croissant, statements
from behaviorkit.release.readback import CroissantReader, loose_file_sets

StepStatus = Literal["failed", "skipped", "warning", "passed"]
StepNote = tuple[StepStatus, str]
SAMPLE_ABOVE = 4 * 10**9
MEMORY_ABOVE = 8 * 10**9
"""Half of what a free Space on the Hub has."""
_MEMORY_PER_BYTE = 30
"""Bytes of the checker's memory for one of Parquet or of an archive: 24 MB of prompts took 740 MB."""
_FILLS = {"source", "value", "subField"}
_WORST_FIRST: tuple[StepStatus, ...] = ("failed", "skipped", "warning", "passed")
_HASH = re.compile(r"[0-9a-fA-F]{64}|[0-9a-fA-F]{32}|[A-Za-z0-9+/]{22,43}={1,2}")
_AT_A_BRANCH = re.compile(r"/(resolve|tree)/(main|refs(/|%2F)convert)")
_BYTES = TypeAdapter(ByteSize)


@dataclass(frozen=True)
class Step:
    name: str
    status: StepStatus
    notes: tuple[str, ...] = ()


def check(tree: Tree, path: str = CROISSANT, online: bool = False, progress: Progress = silent) -> list[Step]:
    """Check the Croissant file at `path`. Records come from the tree's files or, if `online`, from their URLs."""
    if not tree.exists(path):
        raise InputError(f"{tree.where(path)}: no such file. Run `behaviorbench release`, and check what it stages.")
    try:
        document = parse_object(read_text(tree.open(path)), tree.where(path))
    except InputError as error:
        others = ("schema", *_STATIC, "records")
        return [Step("json", "failed", (str(error),)), *(Step(name, "skipped") for name in others)]
    steps = [_step("json", _encoding(tree, path))]
    try:
        reader = CroissantReader(document, tree.local(path))
        steps.append(_step("schema", [*_schema_faults(document), *(("warning", text) for text in reader.warnings)]))
        records = _step("records", _records(reader, document, tree, online, progress))
    except InputError as error:
        steps.append(_step("schema", [("failed", f"{error}."), *_schema_faults(document)]))
        records = Step("records", "skipped", ("The schema is not valid.",))
    return [*steps, *(_step(name, find(document)) for name, find in _STATIC.items()), records]


def _step(name: str, notes: Iterable[StepNote]) -> Step:
    notes = list(notes)
    status: StepStatus = min((kind for kind, _ in notes), key=_WORST_FIRST.index, default="passed")
    return Step(name, status, tuple(text for _, text in notes))


def _files(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The files that are fetched by a URL of their own."""
    files = as_objects(document.get("distribution"))
    return {str(file.get("@id")): file for file in files if "contentUrl" in file and "containedIn" not in file}


def _encoding(tree: Tree, path: str) -> Iterator[StepNote]:
    with tree.open(path).open_stored() as file:
        if file.read(1) in (b"\xef", b"\xff", b"\xfe"):
            yield "failed", "The file starts with a byte order mark, which json.load refuses. Save it as plain UTF-8."


def _schema_faults(document: Mapping[str, Any]) -> Iterator[StepNote]:
    """What mlcroissant validates, and then reads wrongly."""
    stored = [records for records in as_objects(document.get("recordSet")) if "data" not in records]
    empty = []
    for node in objects_in(stored):
        if str(node.get("@type")).endswith("Field") and not any(key.removeprefix("cr:") in _FILLS for key in node):
            empty.append(str(node.get("@id", node.get("name"))))
    if empty:
        fault = f"No source, value or subField, so every record reads as null: {first_few(empty)}."
        yield "failed", f"{fault} Give each one."
    for key, value in document.items():
        if any(map(croissant.is_dataset, objects_in(value))):
            yield "failed", f"{key} holds an sc:Dataset, which mlcroissant may take for this one. Type it prov:Entity."


def _urls(document: Mapping[str, Any]) -> Iterator[StepNote]:
    files = _files(document)
    relative = [name for name, file in files.items() if not croissant.is_url(file["contentUrl"])]
    if relative := relative + loose_file_sets(document):
        mend = "The checker is given no folder. Submit the file that `behaviorbench release --repo OWNER/NAME` stages."
        yield "failed", f"Relative URLs: {first_few(relative)}. {mend}"
    loose = [name for name, file in files.items() if not _HASH.fullmatch(str(file.get("sha256") or file.get("md5")))]
    if loose:
        yield "warning", f"No real hash, so reviewers may get other bytes than you describe: {first_few(loose)}."
    if moved := [name for name, file in files.items() if _AT_A_BRANCH.search(str(file["contentUrl"]))]:
        yield "warning", f"URLs at a branch, which can move during the review: {first_few(moved)}. Point them at a tag."


def _rai(document: Mapping[str, Any]) -> Iterator[StepNote]:
    context = document.get("@context")
    for prefix, url in croissant.RAI_PREFIXES.items():
        if not isinstance(context, dict) or context.get(prefix) != url:
            yield "failed", f'@context lacks "{prefix}": "{url}", so those keys are not parsed.'
    missing = [key for key in statements.REQUIRED if not any(map(_says_something, as_list(document.get(key))))]
    if missing:
        mend = f"{statements.ANSWER_THEM} For the Hub's own file, then run `behaviorbench neurips merge`."
        yield "failed", f"Missing or empty: {', '.join(missing)}. {mend}"
    if "rai:hasSyntheticData" not in missing and not isinstance(document["rai:hasSyntheticData"], bool):
        yield "failed", "rai:hasSyntheticData is not a boolean. Write true or false, without quotes."


def _says_something(value: Any) -> bool:
    return isinstance(value, bool) or bool(value.strip() if isinstance(value, str) else value)


def _license(document: Mapping[str, Any]) -> Iterator[StepNote]:
    mend = "Set `license` in the card's YAML, with `license_name` if it is `other`, and describe the tree again."
    for stated in as_list(document.get("license")) or [""]:
        name = (stated.get("url") or stated.get("name") or "") if isinstance(stated, dict) else stated
        # The Hub's own file has a URL that ends in the card's word.
        if posixpath.basename(str(name).strip(" /")).lower() in ("", "unknown", "other"):
            yield "failed", f"The file names no licence, or an unknown one. {mend}"
        elif not isinstance(stated, dict) and not croissant.is_url(stated):
            yield "warning", f'The licence "{stated}" is neither a URL nor a CreativeWork, as Croissant asks.'


def _size(document: Mapping[str, Any]) -> Iterator[StepNote]:
    total = memory = 0
    are_all_stated = True
    for file in _files(document).values():
        try:
            size = _BYTES.validate_python(str(file.get("contentSize")).removesuffix("ytes"))
        except ValidationError:
            are_all_stated = False
            continue
        total += size
        if re.search("parquet|/zip|tar", str(file.get("encodingFormat"))):
            memory += _MEMORY_PER_BYTE * size
    if memory > MEMORY_ABOVE:
        risk = f"The online checker keeps every table in memory, perhaps {memory / 1e9:,.0f} GB, and may run out."
        yield "warning", f"{risk} If it does, release what `behaviorbench neurips sample` writes, and give it that."
    if total > SAMPLE_ABOVE:
        yield "warning", f"{total / 1e9:,.1f} GB, so reviewers need a sample. Run `behaviorbench neurips sample`."
    elif not are_all_stated:
        yield "skipped", "Not every file states its contentSize. Over 4 GB in all, reviewers need a sample."


_STATIC = {"urls": _urls, "rai": _rai, "license": _license, "size": _size}


def _records(
    reader: CroissantReader, document: Mapping[str, Any], tree: Tree, online: bool, progress: Progress
) -> Iterator[StepNote]:
    needs = {name: reader.urls(name) for name in reader.record_sets}
    beside = set(loose_file_sets(document))
    if not any(needs.values()) and not any(beside & reader.sources(name) for name in needs):
        yield "failed", "No RecordSet reads a data file. The checker would pass that, and nobody could load the data."
    remote, read = [], 0
    for done, (name, urls) in enumerate(needs.items(), 1):
        local, absent = {}, []
        for file, url in urls.items():
            if online and croissant.is_url(url):
                continue
            if path := _local(tree, url):
                local[file] = path
            else:
                absent.append(url)
        if lost := [url for url in absent if not croissant.is_url(url)]:
            yield "failed", f"The RecordSet {name} needs {lost[0]}, which is not in {tree.name}."
        elif absent:
            remote.append(name)
        else:
            try:
                reader.first_record(name, local, download=online)
                read += 1
            except InputError as error:
                yield "failed", f"{error}."
        progress("Reading RecordSets", done, len(needs))
    if remote:
        yield "skipped", f"Not read, as their files are not in {tree.name}: {first_few(remote)}. --online fetches them."
    source = "by URL" if online else "from local files, so no URL was tried"
    yield "passed", f"{read:,} of {len(needs):,} RecordSets gave a record, {source}."


def _local(tree: Tree, url: str) -> Path | None:
    """The tree's copy of a file: for a URL, the one whose path is the longest ending of the URL's."""
    parts = unquote(urlsplit(url).path).strip("/").split("/") if croissant.is_url(url) else [url]
    for start in range(len(parts)):
        path = posixpath.normpath("/".join(parts[start:]))
        if not path.startswith(("/", "..")) and tree.exists(path):
            return tree.local(path)
    return None
