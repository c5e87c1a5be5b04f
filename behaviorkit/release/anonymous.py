"""The card and the Croissant file for a blind review, which do not name their makers."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.dataset.card import CARD, Card, join_front
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import CROISSANT
from behaviorkit.dataset.layout import is_table
from behaviorkit.files.documents import as_list, objects_in
from behaviorkit.metadata import croissant, statements, texts
from behaviorkit.release import stage
from behaviorkit.release.plan import repo_url

RECORD = "anonymous.json"
NOBODY = "Anonymous"
_GONE = "WITHHELD"
_PEOPLE = re.compile(r"creator|author|publisher|maintainer|contact|fund|contributor|wasAssociatedWith|wasAttributedTo")
_CARD_KEYS = re.compile(rf"{_PEOPLE.pattern}|paperswithcode|homepage|citation|repository|doi|arxiv|extra_gated")
_CROISSANT_KEYS = ("@type", "conformsTo", "name", "description", "version", "license", "keywords", "inLanguage")
_TELLING_SITES = r"arxiv\.org|doi\.org|openreview\.net|github\.|gitlab\.|linkedin\.|twitter\.|//x\.com|orcid\.org"
_URL = r"(?:https?://|mailto:)[^\s<>()\[\]{}\"'`]*[^\s<>()\[\]{}\"'`.,;:]"
_REFERENCE = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|arxiv[: ]*\d{4}\.\d{4,5}(?:v\d+)?|\b10\.\d{4,9}/[^\s)\]}]+",
    re.IGNORECASE,
)
_BIBTEX = re.compile(r"^```[^\n]*\n\s*@\w+\s*\{.*?^```[^\n]*\n?", re.DOTALL | re.MULTILINE)
_AUTHORS = r"(?s)author\s*=\s*[{\"](.*?)[}\"]\s*(?:,\s*\w+\s*=|,?\s*})"
_SECTION = re.compile(
    r"(citation|cite|citing|bibtex|authors?|contact|acknowledge?ments?|funding|maintainers?|curators?|team)\b", re.I
)


@dataclass(frozen=True)
class Anonymous:
    names: list[str]
    """What was looked for."""
    links: list[str]
    """The URLs that are left, for a person to judge."""
    telling: list[str]
    """The files that still hold one of the names."""


def anonymize(source: Dataset, out: Path, repo_id: str | None = None, names: Iterable[str] = ()) -> Anonymous:
    """Write README.md and croissant.json in `out`. `repo_id` is the anonymous repo that will serve the data."""
    document, card, benchmark = source.json(CROISSANT), source.card.readable(), source.benchmark
    if not card.text or not texts.is_generated(source, CROISSANT):
        raise InputError(
            f"{source.name} has not been described. Run `behaviorbench describe` or `release` on it first."
        )
    repos = {benchmark.repo_id, *re.findall(r"/datasets/([\w.-]+/[\w.-]+)", str(document.get("url")))} - {repo_id, ""}
    owners = (repo.partition("/")[0] for repo in repos)
    found = {*names, *owners, *_makers(document, card.keys), *_authors(f"{document.get('citeAs')} {card.text}")}
    scrub = _Scrubber({name.strip() for name in found} - {"", NOBODY}, repos, repo_id)
    if repo_id and scrub.tells(repo_id):
        raise InputError(f"The repo {repo_id} names the dataset's makers. Give a repo of an anonymous account.")
    files = {CARD: _card(card, scrub), CROISSANT: texts.to_json(_croissant(document, scrub, repo_id))}
    with stage.drafting(source, out, RECORD) as draft:
        for path, text in files.items():
            output.write_text(draft.root / path, text)
    telling = [path for path, text in files.items() if scrub.tells(text)]
    others = [path for path in source.shipped if path not in files and not is_table(path)]
    telling += [path for path in others if scrub.tells(source.tree.local(path).read_bytes().decode(errors="replace"))]
    links = re.findall(_URL, files[CARD] + texts.to_json(scrub.value(statements.rai_in(document))))
    return Anonymous(sorted(scrub.names), sorted(set(links)), telling)


def _makers(document: Mapping[str, Any], keys: Mapping[str, Any]) -> Iterator[str]:
    """Whoever the Croissant file or the card's `keys` name as a maker, and their sites."""
    about = [value for key, value in document.items() if key not in ("@context", "distribution", "recordSet")]
    for node in (document, *objects_in(about), keys):
        for key, people in node.items():
            if _PEOPLE.search(str(key)) and not _is_kind_of_maker(key):
                yield from (name for name in as_list(people) if isinstance(name, str))
                for person in objects_in(people):
                    yield from (person[key] for key in ("name", "email") if isinstance(person.get(key), str))
                    yield from re.findall(r"^https?://(?:www\.)?([^/]+)/?$", str(person.get("url")))


def _is_kind_of_maker(key: object) -> bool:
    """A card's keys such as language_creators hold words such as crowdsourced, and no names."""
    return str(key).endswith("_creators")


def _authors(text: str) -> Iterator[str]:
    """The authors in any BibTeX, each as written and with the given name first."""
    for authors in re.findall(_AUTHORS, text):
        for author in " ".join(re.sub(r"[{}]", "", authors).split()).split(" and "):
            if author != "others":
                yield author
                yield " ".join(reversed(author.split(", ")))


class _Scrubber:
    def __init__(self, names: set[str], repos: set[str], repo_id: str | None) -> None:
        self.names = names
        self._repos = repos
        self._repo_id = repo_id
        spellings = (r"[\s_-]*".join(map(re.escape, name.split())) for name in sorted(names, key=len, reverse=True))
        self._pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(spellings) or '(?!)'})(?![^\W_])", re.IGNORECASE)

    def tells(self, text: str) -> bool:
        return bool(self._pattern.search(text) or _REFERENCE.search(text))

    def _is_telling(self, url: str) -> bool:
        return self.tells(unquote(url)) or bool(re.search(_TELLING_SITES, url, re.IGNORECASE))

    def text(self, text: str) -> str:
        link = rf"!?\[((?:[^\[\]]|\[[^\[\]]*\])*)\]\(({_URL})[^)]*\)"
        for _ in range(2):  # a badge is an image inside a link
            text = re.sub(link, lambda found: found[1] if self._is_telling(found[2]) else found[0], text)
        text = re.sub(_URL, lambda found: _GONE if self._is_telling(found[0]) else found[0], text)
        for repo in self._repos:
            text = text.replace(repo, self._repo_id or f"anonymous/{repo.partition('/')[2]}")
        return self._pattern.sub(NOBODY, _REFERENCE.sub(_GONE, text))

    def value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return self.text(value) if isinstance(value, str) else value
        scrubbed = {key: self.value(item) for key, item in value.items() if not _PEOPLE.search(str(key))}
        return {key: item for key, item in scrubbed.items() if key not in ("@id", "url") or item == value[key]}


def _card(card: Card, scrub: _Scrubber) -> str:
    kept: dict[str, Any] = {}
    for key, value in card.keys.items():
        if key in ("configs", "dataset_info") and isinstance(value, list):
            kept[key] = texts.OnePerLine(value)
        elif key == "tags" and isinstance(value, list):
            kept[key] = [tag for tag in value if not scrub.tells(str(tag))]
        elif _is_kind_of_maker(key) or not _CARD_KEYS.search(str(key)):
            kept[key] = scrub.value(value)
    prose = _BIBTEX.sub("", re.sub(r"<!--.*?-->\n?", "", card.prose, flags=re.DOTALL))
    return join_front(texts.set_keys("", kept), scrub.text("".join(_without_credits(prose))).rstrip() + "\n")


def _without_credits(prose: str) -> Iterator[str]:
    """The lines outside sections such as Citation and Authors."""
    skipping, fenced = 0, False
    for line in prose.splitlines(keepends=True):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        heading = None if fenced else re.match(r"(#{1,6}) +(.*)", line)
        if heading and (not skipping or len(heading[1]) <= skipping):
            skipping = len(heading[1]) if _SECTION.search(heading[2]) else 0
        if not skipping:
            yield line


def _croissant(document: Mapping[str, Any], scrub: _Scrubber, repo_id: str | None) -> dict[str, Any]:
    """Keys that are not known to be harmless are dropped."""
    base = repo_id and repo_url(repo_id)
    kept = {
        key: scrub.value(value) for key, value in document.items() if key in _CROISSANT_KEYS or statements.is_rai(key)
    }
    for node in objects_in(document["recordSet"]):
        if isinstance(node.get("description"), str):
            node["description"] = scrub.text(node["description"])
    for file in document["distribution"]:
        file["contentUrl"] = f"{base}/resolve/main/{quote(file['name'])}" if base else file["name"]
    withheld = {"url": base, "creator": {"@type": "sc:Organization", "name": NOBODY}, "citeAs": "Withheld for review."}
    files = {key: document[key] for key in ("datePublished", "distribution", "recordSet")}
    return {"@context": croissant.CONTEXT} | kept | texts.filled(withheld) | files
