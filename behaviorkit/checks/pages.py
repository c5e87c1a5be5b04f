"""Checks of what people read: the links in the card and the docs, and the licence."""

import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

from markdown_it import MarkdownIt

from behaviorkit.checks.card import read_keys
from behaviorkit.checks.context import CheckContext
from behaviorkit.checks.findings import CannotCheck, Finding, Severity, Skipped, of_metadata, tree_check
from behaviorkit.files.documents import as_list
from behaviorkit.metadata.describe import ORIGINALS
from behaviorkit.metadata.observed import LICENCES, licence_file, licences_in
from behaviorkit.repo import card, links
from behaviorkit.repo.card import PATH as CARD


def _links(context: CheckContext) -> list[tuple[str, str, str]]:
    """Each link's page, URL and place."""
    found = []
    for page in _pages(context):
        if not context.files[page].fault:
            text = context.text(page)
            for url in dict.fromkeys(links.urls(card.split(text)[1])):
                at = re.search(rf"""(?:[(<"']|: +)(?:{re.escape(url)}|{re.escape(unquote(url))})""", text)
                found.append((page, url, f"line {text.count(chr(10), 0, at.start()) + 1}: {url}" if at else url))
    return found


def _pages(context: CheckContext) -> list[str]:
    return [path for path in context.files if links.is_page(path) and not path.startswith(f"{ORIGINALS}/")]


@tree_check("link-dead", "Correct the link or remove it, or add the file.")
def link_dead(context: CheckContext) -> Iterator[Finding | Skipped]:
    yield from context.broken(_pages(context))
    for page, url, place in context.once(_links):
        if (path := links.resolve(url, page)) in (None, "."):
            continue
        # Other documents at the root, such as CONTRIBUTING.md, are often written for the code beside the data.
        severity = context.own_rule if "/" in page or page in (CARD, "CHANGELOG.md") else "warning"
        if str(path).split("/")[0] == "..":
            yield Finding(page, "a link leads out of the tree", place, severity=severity)
        elif not context.tree.has(str(path)):
            yield Finding(page, "a link leads to no file", place, severity=severity)


def _anchors(context: CheckContext, page: str) -> set[str]:
    """As GitHub and the Hub name headings."""
    text = card.split(context.text(page))[1]
    tokens = MarkdownIt().parse(text)
    headings = (tokens[index + 1].children or () for index, token in enumerate(tokens) if token.type == "heading_open")
    titles = ("".join(part.content for part in parts if part.type in ("text", "code_inline")) for parts in headings)
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    named = re.findall(r"""\b(?:id|name)\s*=\s*["']([^"']+)""", text.lower())
    return {"top", *named, *counts, *(f"{name}-{n}" for name, count in counts.items() for n in range(1, count))}


@tree_check("link-anchor", "Correct the part of the link after #.", "warning")
def link_anchor(context: CheckContext) -> Iterator[Finding | Skipped]:
    yield from context.broken(pages := _pages(context))
    for page, url, place in context.once(_links):
        target = page if url.startswith("#") else links.resolve(url, page)
        anchor = unquote(url.partition("#")[2]).lower()
        if (
            anchor
            and target in pages
            and not context.files[target].fault
            and anchor not in context.once(_anchors, target)
        ):
            yield Finding(page, "a link leads to no heading", place)


@tree_check("license-missing", "Add the licence's text as LICENSE.", "warning")
def license_missing(context: CheckContext) -> Iterator[Finding | Skipped]:
    if licence_file(context.survey) not in context.files:
        yield Skipped("LICENSE", "the file is not there") if context.tables_only else Finding("LICENSE", "is not there")


@tree_check("license-differs", "Make the card's `license` name the licence that LICENSE holds.")
def license_differs(context: CheckContext) -> Iterator[Finding]:
    given = read_keys(context).get("license")
    if not given:
        mend = "Set `license` in the card's YAML, such as `license: cc-by-4.0`."
        severity: Severity = "error" if context.benchmark.is_known else "warning"
        yield Finding(CARD, "its YAML names no licence", "license", severity=severity, mend=mend)
        return
    stated = {str(name).lower() for name in as_list(given)}
    held = licences_in(context.text(path := licence_file(context.survey)))
    if held & stated:
        return
    if "other" in stated or not (held or stated & set(LICENCES)):
        raise CannotCheck(path, "the card's licence has no text known to this check")
    what = f"holds {', '.join(sorted(held))}" if held else "holds another text"
    severity = "error" if held else context.own_rule
    yield Finding(
        CARD, f"names the licence {', '.join(sorted(stated))}, and {path} {what}", "license", severity=severity
    )


CHECKS = of_metadata(link_dead, link_anchor, license_missing, license_differs)
