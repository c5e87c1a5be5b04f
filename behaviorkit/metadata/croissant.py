"""croissant.json: Croissant 1.1 with the RAI and provenance keys. `record_sets` gives its files and fields."""

from collections.abc import Mapping
from typing import Any

from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.files.documents import as_list, as_objects
from behaviorkit.metadata import statements, texts

Node = dict[str, Any]
CONFORMS_TO = ("http://mlcommons.org/croissant/1.1", "http://mlcommons.org/croissant/RAI/1.0")
RAI_PREFIXES = {"prov": "http://www.w3.org/ns/prov#", "rai": "http://mlcommons.org/croissant/RAI/"}
_TERMS = (
    "arrayShape citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace "
    "samplingRate separator source subField transform"
)
CONTEXT: Node = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "dct": "http://purl.org/dc/terms/",
    **RAI_PREFIXES,
    "sc": "https://schema.org/",
    **{term: f"cr:{term}" for term in _TERMS.split()},
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
}
_SPDX = ("Apache-2.0", "MIT", "CC0-1.0", "CC-BY-4.0", "CC-BY-SA-4.0", "CC-BY-NC-4.0", "CC-BY-NC-SA-4.0", "BSD-3-Clause")


def context(earlier: Any) -> Node:
    """Ours, with any further terms of an earlier file."""
    terms = dict(CONTEXT)
    for part in as_objects(earlier):
        terms |= part
    return terms | CONTEXT


def document(
    dataset: Dataset,
    card: Mapping[str, Any],
    release: Mapping[str, Any],
    rai: Mapping[str, Any],
    provenance: str,
    url: str | None,
) -> Node:
    """All but the files and fields. Keys of the earlier file that nothing here speaks for are kept.

    A dataset that has no address yet gets that of its card, relative like those of its files.
    """
    description = release.get("description")
    earlier = dataset.json(CROISSANT)
    theirs = texts.owners_json(dataset, CROISSANT)
    head = {
        "@context": context(earlier.get("@context")),
        "@type": "sc:Dataset",
        "conformsTo": list(CONFORMS_TO),
        "dct:provenance": f"{texts.MARK} from the data files, {statements.RELEASE} and {statements.RAI}.",
        "name": release["name"],
        "description": f"{description} {provenance}".strip() if isinstance(description, str) else description,
        "url": url or release.get("url") or earlier.get("url") or CARD,
        "version": release["version"],
        "datePublished": str(release["date"])[:10],
        "creator": list(map(_creator, release.get("creators") or ())),
        "citeAs": release.get("citation"),
        "license": _licenses(release.get("license") or card.get("license"), card),
        "keywords": theirs.get("keywords") or card.get("tags"),
        "inLanguage": theirs.get("inLanguage") or card.get("language"),
    }
    spoken_for = {*head, "distribution", "recordSet", *(key.partition(":")[2] for key in rai)}
    kept = {key: value for key, value in earlier.items() if key not in spoken_for and not statements.is_rai(key)}
    return texts.filled(head | entities({**kept, **rai}))


def entities(value: Any) -> Any:
    """Type every inner dataset as a prov:Entity, since mlcroissant takes any sc:Dataset for the one described."""
    if isinstance(value, list):
        return list(map(entities, value))
    if not isinstance(value, dict):
        return value
    node = {key: entities(item) for key, item in value.items()}
    if is_dataset(node):
        node["@type"] = "prov:Entity"
    return node


def is_dataset(node: Mapping[str, Any]) -> bool:
    names = ("Dataset", "sc:Dataset", "schema:Dataset", "https://schema.org/Dataset")
    return any(kind in names for kind in as_list(node.get("@type")))


def _creator(creator: str | Node) -> Node:
    node = {"name": creator} if isinstance(creator, str) else dict(creator)
    return {"@type": f"sc:{str(node.pop('type', 'Organization')).capitalize()}", **node}


def _licenses(stated: Any, card: Mapping[str, Any]) -> Any:
    """Each licence as a URL where one is known, and else as a CreativeWork. Croissant takes no bare name."""
    urls = {name.lower(): f"https://spdx.org/licenses/{name}.html" for name in _SPDX}
    licenses = []
    for name in as_list(stated or None):
        if name == "other":
            link = str(card.get("license_link"))
            name = link if is_url(link) else card.get("license_name", name)
        if isinstance(name, dict) or is_url(name):
            licenses.append(name)
        else:
            licenses.append(urls.get(str(name).lower()) or {"@type": "sc:CreativeWork", "name": str(name)})
    return licenses[0] if len(licenses) == 1 else licenses


def is_url(text: Any) -> bool:
    return str(text).lower().startswith(("http://", "https://"))
