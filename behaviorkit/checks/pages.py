"""Checks of what people read: the links in the card and the docs, and the licence."""

import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

from markdown_it import MarkdownIt

from behaviorkit.checks.card import read_keys
from behaviorkit.checks.findings import CannotCheck, Finding, Skipped, tree_check
from behaviorkit.checks.subject import Subject
from behaviorkit.metadata import card
from behaviorkit.metadata.describe import ORIGINALS
from behaviorkit.repo import links
from behaviorkit.repo.shipping import CARD

_CC = r"(?:creative commons )?attribution{} 4\.0 international"
_LICENCES = {
    "apache-2.0": r"apache license,? version 2\.0",
    "mit": r"permission is hereby granted, free of charge",
    "bsd-3-clause": r"redistribution and use in source and binary forms.*neither the name",
    "gpl-3.0": r"gnu general public license,? version 3",
    "mpl-2.0": r"mozilla public license,? version 2\.0",
    "cc0-1.0": r"cc0 1\.0 universal",
    "cc-by-4.0": _CC.format(""),
    "cc-by-sa-4.0": _CC.format("-sharealike"),
    "cc-by-nc-4.0": _CC.format("-noncommercial"),
    "cc-by-nc-sa-4.0": _CC.format("-noncommercial-sharealike"),
    "cc-by-nc-nd-4.0": _CC.format("-noncommercial-noderivatives"),
    "odc-by": r"odc attribution license",
}
"""The Hub's name for a licence, and words that its text has."""


def _links(subject: Subject) -> list[tuple[str, str, str]]:
    """Each link's page, URL and place."""
    found = []
    for page in _pages(subject):
        if not subject.files[page].fault:
            text = subject.text(page)
            for url in dict.fromkeys(links.urls(card.split(text)[1])):
                at = re.search(rf"""(?:[(<"']|: +)(?:{re.escape(url)}|{re.escape(unquote(url))})""", text)
                found.append((page, url, f"line {text.count(chr(10), 0, at.start()) + 1}: {url}" if at else url))
    return found


def _pages(subject: Subject) -> list[str]:
    return [path for path in subject.files if links.is_page(path) and not path.startswith(f"{ORIGINALS}/")]


@tree_check("link-dead", "Correct the link or remove it, or add the file.")
def link_dead(subject: Subject) -> Iterator[Finding | Skipped]:
    yield from subject.broken(_pages(subject))
    for page, url, place in subject.once(_links):
        if (path := links.resolve(url, page)) in (None, "."):
            continue
        if str(path).split("/")[0] == "..":
            yield Finding(page, "a link leads out of the tree", place, severity=subject.own_rule)
        elif not _is_there(subject, str(path)):
            yield Finding(page, "a link leads to no file", place, severity=subject.own_rule)


def _is_there(subject: Subject, path: str) -> bool:
    try:
        return subject.tree.exists(path) or bool(subject.tree.paths(path))
    except (OSError, ValueError):  # a name that no file could have
        return False


def _anchors(subject: Subject, page: str) -> set[str]:
    """As GitHub and the Hub name headings."""
    text = card.split(subject.text(page))[1]
    tokens = MarkdownIt().parse(text)
    headings = (tokens[index + 1].children or () for index, token in enumerate(tokens) if token.type == "heading_open")
    titles = ("".join(part.content for part in parts if part.type in ("text", "code_inline")) for parts in headings)
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    named = re.findall(r"""\b(?:id|name)\s*=\s*["']([^"']+)""", text.lower())
    return {"top", *named, *counts, *(f"{name}-{n}" for name, count in counts.items() for n in range(1, count))}


@tree_check("link-anchor", "Correct the part of the link after #.", "warning")
def link_anchor(subject: Subject) -> Iterator[Finding | Skipped]:
    yield from subject.broken(pages := _pages(subject))
    for page, url, place in subject.once(_links):
        target = page if url.startswith("#") else links.resolve(url, page)
        anchor = unquote(url.partition("#")[2]).lower()
        if (
            anchor
            and target in pages
            and not subject.files[target].fault
            and anchor not in subject.once(_anchors, target)
        ):
            yield Finding(page, "a link leads to no heading", place)


def _licence_file(subject: Subject) -> str:
    return next((path for path in subject.files if path.partition(".")[0] == "LICENSE"), "LICENSE")


@tree_check("license-missing", "Add the licence's text as LICENSE.", "warning")
def license_missing(subject: Subject) -> Iterator[Finding | Skipped]:
    if _licence_file(subject) not in subject.files:
        yield Skipped("LICENSE", "the file is not there") if subject.tables_only else Finding("LICENSE", "is not there")


@tree_check("license-differs", "Make the card's `license` name the licence that LICENSE holds.")
def license_differs(subject: Subject) -> Iterator[Finding]:
    given = read_keys(subject).get("license")
    if not given:
        yield Finding(CARD, "its YAML names no licence", "license")
        return
    stated = {str(name).lower() for name in (given if isinstance(given, list) else [given])}
    text = " ".join(subject.text(path := _licence_file(subject)).lower().split())
    held = {
        name
        for name, words in _LICENCES.items()
        if re.search(words, text) or re.search(rf"spdx-license-identifier: {name}", text)
    }
    if held & stated:
        return
    if "other" in stated or not (held or stated & set(_LICENCES)):
        raise CannotCheck(path, "the card's licence has no text known to this check")
    what = f"holds {', '.join(sorted(held))}" if held else "holds another text"
    severity = "error" if held else subject.own_rule
    yield Finding(
        CARD, f"names the licence {', '.join(sorted(stated))}, and {path} {what}", "license", severity=severity
    )


CHECKS = (link_dead, link_anchor, license_missing, license_differs)
