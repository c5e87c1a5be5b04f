"""Checks of what people and the Hub read: links, the licence and eval.yaml.

The viewer's limits are the defaults in its source. Its limit on row groups is checked with the files.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from urllib.parse import unquote

from markdown_it import MarkdownIt

from behaviorkit.checks.card import readable_card
from behaviorkit.checks.findings import ABSENT, Finding, Outcome, Severity, Skipped, metadata_check
from behaviorkit.dataset import links
from behaviorkit.dataset.card import CARD, split_front
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.files.documents import as_list
from behaviorkit.metadata import texts
from behaviorkit.metadata.leaderboards import EVAL
from behaviorkit.metadata.observing import LICENCES, licence_file, licences_in


def _pages(dataset: Dataset) -> list[str]:
    paths = (path for path, file in dataset.files.items() if links.is_page(path) and not file.fault)
    return [path for path in paths if not path.startswith(f"{texts.ORIGINALS}/")]


def _links(dataset: Dataset) -> Iterator[tuple[str, str, str]]:
    """Each link's page, URL and place."""
    for page in _pages(dataset):
        text = dataset.files[page].text
        for url in dict.fromkeys(links.urls(split_front(text)[1])):
            at = re.search(rf"""(?:[(<"']|: +)(?:{re.escape(url)}|{re.escape(unquote(url))})""", text)
            yield page, url, f"line {len(text[: at.end()].splitlines())}: {url}" if at else url


@metadata_check("link-dead", "Correct the link or remove it, or add the file.")
def link_dead(dataset: Dataset) -> Iterator[Finding]:
    for page, url, place in _links(dataset):
        path = links.resolve(url, page) or "."
        # Other documents at the root, such as CONTRIBUTING.md, are often written for the code beside the data.
        severity: Severity = "own rule" if "/" in page or page in (CARD, "CHANGELOG.md") else "warning"
        if path.split("/")[0] == "..":
            yield Finding(page, "a link leads out of the tree", place, severity=severity)
        elif path != "." and not dataset.tree.has(path):
            yield Finding(page, "a link leads to no file", place, severity=severity)


def _anchors(page: str) -> set[str]:
    """As GitHub and the Hub name headings."""
    prose = split_front(page)[1]
    anchors = {"top", *re.findall(r"""\b(?:id|name)\s*=\s*["']([^"']+)""", prose.lower())}
    seen: Counter[str] = Counter()
    for opening, heading in pairwise(MarkdownIt().parse(prose)):
        if opening.type == "heading_open":
            title = "".join(part.content for part in heading.children or () if part.type in ("text", "code_inline"))
            name = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            anchors.add(f"{name}-{seen[name]}" if seen[name] else name)
            seen[name] += 1
    return anchors


@metadata_check("link-anchor", "Correct the part of the link after #.", "warning")
def link_anchor(dataset: Dataset) -> Iterator[Finding]:
    anchors_of = cache(lambda page: _anchors(dataset.files[page].text))
    pages = _pages(dataset)
    for page, url, place in _links(dataset):
        target = page if url.startswith("#") else links.resolve(url, page)
        anchor = unquote(url.partition("#")[2]).lower()
        if anchor and target in pages and anchor not in anchors_of(target):
            yield Finding(page, "a link leads to no heading", place)


@metadata_check("license-missing", "Add the licence's text as LICENSE.", "warning")
def license_missing(dataset: Dataset) -> Iterator[Outcome]:
    if licence_file(dataset) not in dataset.files:
        is_bare = dataset.recorded("options").get("tables_only")
        yield Skipped("LICENSE", ABSENT) if is_bare else Finding("LICENSE", "is not there")


@metadata_check("license-differs", "Make the card's `license` name the licence that LICENSE holds.", needs=CARD)
def license_differs(dataset: Dataset) -> Iterator[Outcome]:
    stated = {str(name).lower() for name in as_list(readable_card(dataset).keys.get("license") or None)}
    file = dataset.files.get(licence_file(dataset))
    held = licences_in(file.text) if file and not file.fault else set()
    if not stated:
        mend = "Set `license` in the card's YAML, such as `license: cc-by-4.0`."
        severity: Severity = "error" if dataset.benchmark.is_known else "warning"
        yield Finding(CARD, "its YAML names no licence", "license", severity=severity, mend=mend)
    elif file is None or file.fault:
        yield Skipped(licence_file(dataset), ABSENT)
    elif not held & stated and ("other" in stated or not (held or stated & set(LICENCES))):
        yield Skipped(file.path, "the card's licence has no text known to this check")
    elif not held & stated:
        message = f"names the licence {', '.join(sorted(stated))}, and {file.path} holds "
        message += ", ".join(sorted(held)) or "another text"
        yield Finding(CARD, message, "license", severity="error" if held else "own rule")


@metadata_check("eval-invalid", "Name a framework that is on the Hub's list, or exclude the file.", "warning")
def eval_invalid(dataset: Dataset) -> Iterator[Finding]:
    """One that an earlier `describe` wrote is left out of a release, and needs no warning."""
    is_owners = EVAL in dataset.files and not dataset.files[EVAL].fault and not texts.is_generated(dataset, EVAL)
    if is_owners and not re.search(r"^evaluation_framework: *\S", dataset.files[EVAL].text, re.MULTILINE):
        yield Finding(EVAL, "names no evaluation_framework, so the Hub may refuse a push", "evaluation_framework")
