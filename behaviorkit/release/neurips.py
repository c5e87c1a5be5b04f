"""A Croissant file for NeurIPS: the steps of its checker, the faults that it lets through, and the keys it requires."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.base.wording import first_few
from behaviorkit.base.work import Progress, silent
from behaviorkit.dataset import hub
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.dataset.tree import REPO_ID, Tree
from behaviorkit.files.documents import as_list, objects_in, parse_json, parse_object, read_text
from behaviorkit.files.opening import InputFile
from behaviorkit.metadata import croissant, statements, texts
from behaviorkit.release.readback import CroissantReader, loose_file_sets

StepStatus = Literal["failed", "skipped", "warning", "passed"]
StepNote = tuple[StepStatus, str]
SAMPLE_ABOVE = 4 * 10**9
MEMORY_ABOVE = 8 * 10**9
"""Half of what a free Space on the Hub has."""
_MEMORY_PER_BYTE = 30
"""Bytes of the checker's memory for one of Parquet or of an archive: 24 MB of prompts took 740 MB."""
_ANSWER = f"Answer them in the source's {statements.RAI}, which `behaviorbench describe` writes, and release again."
_FILLS = {"source", "value", "subField"}
_WORST_FIRST: tuple[StepStatus, ...] = ("failed", "skipped", "warning", "passed")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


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
    status = min((kind for kind, _ in notes), key=_WORST_FIRST.index, default=_WORST_FIRST[-1])
    return Step(name, status, tuple(text for _, text in notes))


def _files(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The files that are fetched by a URL of their own."""
    files = [one for one in as_list(document.get("distribution")) if isinstance(one, dict)]
    return {str(one.get("@id")): one for one in files if "contentUrl" in one and "containedIn" not in one}


def _encoding(tree: Tree, path: str) -> Iterator[StepNote]:
    with tree.open(path).open_stored() as file:
        if file.read(1) in (b"\xef", b"\xff", b"\xfe"):
            yield "failed", "The file starts with a byte order mark, which json.load refuses. Save it as plain UTF-8."


def _schema_faults(document: Mapping[str, Any]) -> Iterator[StepNote]:
    """What mlcroissant validates, and then reads wrongly."""
    record_sets = [one for one in as_list(document.get("recordSet")) if isinstance(one, dict) and "data" not in one]
    fields = [node for node in objects_in(record_sets) if str(node.get("@type")).endswith("Field")]
    empty = [one for one in fields if not _FILLS & {key.removeprefix("cr:") for key in one}]
    if names := first_few([str(one.get("@id", one.get("name"))) for one in empty]):
        yield "failed", f"No source, value or subField, so every record reads as null: {names}. Give each one."
    for key, value in document.items():
        if any(croissant.is_dataset(node.get("@type")) for node in objects_in(value)):
            yield "failed", f"{key} holds an sc:Dataset, which mlcroissant may take for this one. Type it prov:Entity."


def _urls(document: Mapping[str, Any]) -> Iterator[StepNote]:
    files = _files(document)
    relative = [name for name, file in files.items() if not croissant.is_url(file["contentUrl"])]
    if relative := relative + loose_file_sets(document):
        mend = "The checker is given no folder. Submit the file that `behaviorbench release --repo OWNER/NAME` stages."
        yield "failed", f"Relative URLs: {first_few(relative)}. {mend}"
    hashed = r"[0-9a-fA-F]{64}|[0-9a-fA-F]{32}|[A-Za-z0-9+/]{22,43}={1,2}"
    hashes = {name: str(file.get("sha256") or file.get("md5")) for name, file in files.items()}
    if loose := [name for name in files if not re.fullmatch(hashed, hashes[name])]:
        yield "warning", f"No real hash, so reviewers may get other bytes than you describe: {first_few(loose)}."
    moving = r"/(resolve|tree)/(main|refs(/|%2F)convert)"
    if moved := [name for name, file in files.items() if re.search(moving, str(file["contentUrl"]))]:
        yield "warning", f"URLs at a branch, which can move during the review: {first_few(moved)}. Point them at a tag."


def _rai(document: Mapping[str, Any]) -> Iterator[StepNote]:
    context = document.get("@context")
    for prefix in ("rai", "prov"):
        if not isinstance(context, dict) or context.get(prefix) != croissant.CONTEXT[prefix]:
            yield "failed", f'@context lacks "{prefix}": "{croissant.CONTEXT[prefix]}", so those keys are not parsed.'
    missing = [key for key in statements.REQUIRED if not any(map(_says_something, as_list(document.get(key))))]
    if missing:
        mend = f"{_ANSWER} For the Hub's own file, then run `behaviorbench neurips merge`."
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
    pattern = r"(\d+(?:\.\d+)?)\s*([kmgt]?)i?b?(?:ytes)?"
    files = _files(document)
    stated = {name: re.fullmatch(pattern, str(file.get("contentSize")).lower()) for name, file in files.items()}
    sizes = {name: float(size[1]) * _UNITS[size[2]] for name, size in stated.items() if size}
    packed = [name for name in sizes if re.search("parquet|/zip|tar", str(files[name].get("encodingFormat")))]
    memory = _MEMORY_PER_BYTE * sum(sizes[name] for name in packed)
    if memory > MEMORY_ABOVE:
        risk = f"The online checker keeps every table in memory, perhaps {memory / 1e9:,.0f} GB, and may run out."
        yield "warning", f"{risk} If it does, release what `behaviorbench neurips sample` writes, and give it that."
    if (total := sum(sizes.values())) > SAMPLE_ABOVE:
        yield "warning", f"{total / 1e9:,.1f} GB, so reviewers need a sample. Run `behaviorbench neurips sample`."
    elif len(sizes) < len(files):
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
        fetched = {file for file, url in urls.items() if online and croissant.is_url(url)}
        local = {file: path for file, url in urls.items() if file not in fetched and (path := _local(tree, url))}
        absent = [url for file, url in urls.items() if file not in fetched and file not in local]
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
    endings = (posixpath.normpath("/".join(parts[start:])) for start in range(len(parts)))
    return next((tree.local(path) for path in endings if not path.startswith(("/", "..")) and tree.exists(path)), None)


# Putting a dataset's RAI and provenance statements into the Croissant file that the Hub generates.

_GAPS = ("license", "creator", "citeAs", "version", "datePublished")


def read_croissant(source: str) -> dict[str, Any]:
    """A Croissant file on this disk, or the Hub's own for a repo id."""
    path = Path(source).expanduser()
    if path.is_file():
        document = parse_object(read_text(InputFile(path)), source)
    elif re.fullmatch(REPO_ID, source) and not source.endswith((".json", ".jsonld")):
        document = _from_hub(source)
    else:
        raise InputError(
            f"{source}: no such file. Give the Hub's Croissant as a file, or a repo id such as owner/name."
        )
    if not isinstance(document.get("@context"), dict) or not croissant.is_dataset(document.get("@type")):
        raise InputError(
            f"{source}: not Croissant, which is an sc:Dataset with a written-out @context. Fetch it again."
        )
    return document


def _from_hub(repo_id: str) -> dict[str, Any]:
    from huggingface_hub import constants, get_session
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status

    with hub.reading(repo_id):
        url = f"{constants.ENDPOINT}/api/datasets/{repo_id}/croissant"
        response = get_session().get(url, headers=build_hf_headers(), timeout=60)
        if response.status_code == 400:
            raise InputError(f"{repo_id}: the Hub has made no Croissant for it. Try again once its viewer shows rows.")
        hf_raise_for_status(response)
    document = parse_json(response.text, url)
    return document if isinstance(document, dict) else {}


def merge(document: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    """The tree's statements replace the document's. Its licence, citation, version and date only fill gaps."""
    ours = dataset.json(CROISSANT)
    # What `describe` wrote says which statements are drafts; only an edit that it has not seen yet wins over it.
    edited = statements.read(dataset, statements.RAI)
    unseen = {key: value for key, value in edited.items() if statements.as_draft(value) != ours.get(key)}
    rai = {key: value for key, value in (ours | unseen).items() if statements.is_rai(key)}
    if missing := [key for key in statements.REQUIRED if key not in rai]:
        raise InputError(f"{dataset.name} does not state {', '.join(missing)}. {_ANSWER}")
    # Only prefixes are added: the other terms mean different things in Croissant 1.0 and 1.1.
    terms = croissant.context(ours.get("@context"))
    prefixes = {term: url for term, url in terms.items() if isinstance(url, str) and url.endswith(("/", "#"))}
    context = prefixes | document["@context"] | {prefix: croissant.CONTEXT[prefix] for prefix in ("rai", "prov")}
    gaps = {key: ours[key] for key in _GAPS if key in ours and not document.get(key)}
    return document | {"@context": context} | gaps | croissant.entities(rai)


def write(document: dict[str, Any], out: Path) -> None:
    """Save a merged Croissant file.

    A file is replaced only if it is Croissant, and not the one that describes a tree.
    """
    if out.exists():
        try:
            earlier = read_croissant(str(out))
        except InputError:
            earlier = None
        if earlier is None or texts.MARK in str(earlier.get("dct:provenance")):
            raise OutputError(f"{out} exists, and is not a Croissant file from the Hub. Choose another --out.")
    output.write_text(out, texts.to_json(document))
