"""Putting a dataset's RAI and provenance statements into the Croissant file that the Hub generates."""

import re
from pathlib import Path
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.dataset import hub
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.dataset.tree import REPO_ID
from behaviorkit.files.documents import parse_object, read_text
from behaviorkit.files.opening import InputFile
from behaviorkit.metadata import croissant, statements, texts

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
    if not isinstance(document.get("@context"), dict) or not croissant.is_dataset(document):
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
    return parse_object(response.text, url)


def merge(document: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    """The tree's statements replace the document's. Its licence, citation, version and date only fill gaps."""
    ours = dataset.json(CROISSANT)
    # What `describe` wrote says which statements are drafts; only an edit that it has not seen yet wins over it.
    edited = statements.read(dataset, statements.RAI)
    unseen = {key: value for key, value in edited.items() if statements.as_draft(value) != ours.get(key)}
    rai = statements.rai_in(ours | unseen)
    if missing := [key for key in statements.REQUIRED if key not in rai]:
        raise InputError(f"{dataset.name} does not state {', '.join(missing)}. {statements.ANSWER_THEM}")
    # Only prefixes are added: the other terms mean different things in Croissant 1.0 and 1.1.
    terms = croissant.context(ours.get("@context"))
    prefixes = {term: url for term, url in terms.items() if isinstance(url, str) and url.endswith(("/", "#"))}
    context = prefixes | document["@context"] | croissant.RAI_PREFIXES
    gaps = {key: ours[key] for key in _GAPS if key in ours and not document.get(key)}
    return document | {"@context": context} | gaps | croissant.entities(rai)


def write(document: dict[str, Any], out: Path) -> None:
    """Save a merged Croissant file.

    A file is replaced only if it is Croissant, and not the one that describes a tree.
    """
    try:
        is_spare = not out.exists() or texts.MARK not in str(read_croissant(str(out)).get("dct:provenance"))
    except InputError:
        is_spare = False
    if not is_spare:
        raise OutputError(f"{out} exists, and is not a Croissant file from the Hub. Choose another --out.")
    output.write_text(out, texts.to_json(document))
