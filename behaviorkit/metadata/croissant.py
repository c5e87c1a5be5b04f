"""croissant.json: Croissant 1.1 with the RAI and provenance keys."""

from collections.abc import Mapping
from typing import Any

from behaviorkit.files.documents import as_list, objects_in
from behaviorkit.metadata import statements, texts
from behaviorkit.metadata.recordsets import Node
from behaviorkit.repo.card import PATH as CARD

PATH = "croissant.json"
CONFORMS_TO = ("http://mlcommons.org/croissant/1.1", "http://mlcommons.org/croissant/RAI/1.0")
_GENERATOR = "dct:provenance"
_PREFIXES = {
    "cr": "http://mlcommons.org/croissant/",
    "dct": "http://purl.org/dc/terms/",
    "prov": "http://www.w3.org/ns/prov#",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "sc": "https://schema.org/",
}
_TERMS = (
    "arrayShape citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace "
    "samplingRate separator source subField transform"
)
CONTEXT: Node = {
    "@language": "en",
    "@vocab": _PREFIXES["sc"],
    **_PREFIXES,
    **{term: f"cr:{term}" for term in _TERMS.split()},
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
}
_SPDX = ("Apache-2.0", "MIT", "CC0-1.0", "CC-BY-4.0", "CC-BY-SA-4.0", "CC-BY-NC-4.0", "CC-BY-NC-SA-4.0", "BSD-3-Clause")


def is_ours(croissant: Mapping[str, Any]) -> bool:
    return texts.MARK in str(croissant.get(_GENERATOR))


def context(earlier: Any) -> Node:
    """Ours, with any further terms of an earlier file."""
    parts = as_list(earlier)
    return CONTEXT | {
        term: value for part in parts if isinstance(part, dict) for term, value in part.items() if term not in CONTEXT
    }


def document(
    earlier: Mapping[str, Any],
    theirs: Mapping[str, Any],
    card: Mapping[str, Any],
    release: Mapping[str, Any],
    rai: Mapping[str, Any],
    provenance: str,
    url: str | None,
) -> Node:
    """All but the files and fields. Keys of the `earlier` file that nothing here speaks for are kept.

    A dataset that has no address yet gets that of its card, relative like those of its files.
    """
    description = release.get("description")
    from_card = {"keywords": card.get("tags"), "inLanguage": card.get("language")}
    head = {
        "@context": context(earlier.get("@context")),
        "@type": "sc:Dataset",
        "conformsTo": list(CONFORMS_TO),
        _GENERATOR: f"{texts.MARK} from the data files, {statements.RELEASE} and {statements.RAI}.",
        "name": release["name"],
        "description": f"{description} {provenance}".strip() if isinstance(description, str) else description,
        "url": url or release.get("url") or earlier.get("url") or CARD,
        "version": release["version"],
        "datePublished": str(release["date"])[:10],
        "creator": [_creator(one) for one in release.get("creators") or ()],
        "citeAs": release.get("citation"),
        "license": release.get("license") or _license(card),
        **{key: theirs.get(key) or value for key, value in from_card.items()},
    }
    kept = {
        key: value
        for key, value in earlier.items()
        if key not in (*head, "distribution", "recordSet")
        and not statements.is_rai(key)
        and not {f"rai:{key}", f"prov:{key}"} & set(rai)
    }
    return {key: value for key, value in (head | entities(kept) | entities(rai)).items() if value not in (None, [])}


def entities(values: Mapping[str, Any]) -> Node:
    """Type every inner dataset as a prov:Entity, since mlcroissant takes any sc:Dataset for the one described."""

    def retype(value: Any) -> Any:
        if isinstance(value, list):
            return [retype(item) for item in value]
        if not isinstance(value, dict):
            return value
        return {
            key: "prov:Entity" if key == "@type" and is_dataset(item) else retype(item) for key, item in value.items()
        }

    return {key: retype(value) for key, value in values.items()}


def is_dataset(kind: Any) -> bool:
    names = ("Dataset", "sc:Dataset", "schema:Dataset", f"{_PREFIXES['sc']}Dataset")
    return any(name in names for name in as_list(kind))


def column_descriptions(croissant: Mapping[str, Any]) -> dict[str, str]:
    """What a Croissant file says of each column, where it says one thing only."""
    descriptions: dict[str, set[str]] = {}
    for field in objects_in(croissant.get("recordSet")):
        sources = [node["column"] for node in objects_in(field.get("source")) if isinstance(node.get("column"), str)]
        if sources and isinstance(field.get("description"), str) and "transform" not in field["source"]:
            descriptions.setdefault(sources[0], set()).add(field["description"].strip())
    return {column: min(found) for column, found in descriptions.items() if len(found) == 1}


def _creator(creator: str | Node) -> Node:
    node = {"name": creator} if isinstance(creator, str) else dict(creator)
    return {"@type": f"sc:{str(node.pop('type', 'Organization')).capitalize()}", **node}


def _license(card: Mapping[str, Any]) -> list[str] | str | None:
    if card.get("license") == "other":
        link = str(card.get("license_link", ""))
        return link if link.startswith("http") else card.get("license_name", "other")
    urls = {name.lower(): f"https://spdx.org/licenses/{name}.html" for name in _SPDX}
    names = [urls.get(str(name).lower(), str(name)) for name in as_list(card.get("license") or None)]
    return names[0] if len(names) == 1 else names
