"""Checks of what people and the Hub read: links, the licence, eval.yaml, and what the dataset viewer accepts.

The viewer's limits are the defaults in its source. Its limit on row groups is checked with the files.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from urllib.parse import unquote

import yaml
from markdown_it import MarkdownIt

from behaviorkit.base.wording import counted
from behaviorkit.checks.findings import DESCRIBE, Finding, Outcome, Severity, Skipped
from behaviorkit.checks.metadata import metadata_check, readable_card
from behaviorkit.dataset import links
from behaviorkit.dataset.card import CARD, split_front
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.files.documents import as_list, parse_mapping
from behaviorkit.metadata import texts
from behaviorkit.metadata.describe import EVAL
from behaviorkit.metadata.statements import LICENCES, licence_file, licences_in

MAX_CONFIGS = 4000
MAX_SPLITS = 30
MAX_COLUMNS = 1000
MAX_NAME = 500
"""Characters in a column's name."""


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
    tokens = MarkdownIt().parse(prose := split_front(page)[1])
    headings = (tokens[index + 1].children or () for index, token in enumerate(tokens) if token.type == "heading_open")
    titles = ("".join(part.content for part in parts if part.type in ("text", "code_inline")) for parts in headings)
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    named = re.findall(r"""\b(?:id|name)\s*=\s*["']([^"']+)""", prose.lower())
    return {"top", *named, *counts, *(f"{name}-{n}" for name, count in counts.items() for n in range(1, count))}


@metadata_check("link-anchor", "Correct the part of the link after #.", "warning")
def link_anchor(dataset: Dataset) -> Iterator[Finding]:
    anchors_of, pages = cache(lambda page: _anchors(dataset.files[page].text)), _pages(dataset)
    for page, url, place in _links(dataset):
        target = page if url.startswith("#") else links.resolve(url, page)
        anchor = unquote(url.partition("#")[2]).lower()
        if anchor and target in pages and anchor not in anchors_of(target):
            yield Finding(page, "a link leads to no heading", place)


@metadata_check("license-missing", "Add the licence's text as LICENSE.", "warning")
def license_missing(dataset: Dataset) -> Iterator[Outcome]:
    if licence_file(dataset) not in dataset.files:
        is_bare = dataset.recorded("options").get("tables_only")
        yield Skipped("LICENSE", "the file is not there") if is_bare else Finding("LICENSE", "is not there")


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
        yield Skipped(licence_file(dataset), "the file is not there")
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


@metadata_check("viewer-fails", "Rename it in the card, or in metadata/dataset.yaml.", "warning")
def viewer_fails(dataset: Dataset) -> Iterator[Finding]:
    for config in dataset.configs.values():
        path, columns = config.files[0].path, config.schema.names
        if len(columns) > MAX_COLUMNS:
            message = f"has over {MAX_COLUMNS:,} columns, which the Hub's viewer does not show"
            yield Finding(path, message, mend="Put the many columns in one list or struct.")
        if any(len(name) > MAX_NAME for name in columns):
            message = f"has a column's name of over {MAX_NAME} characters, which the Hub's viewer refuses"
            yield Finding(path, message, mend="Give the column a shorter name.")
        if len(config.splits) > MAX_SPLITS:
            message = f"a config has over {MAX_SPLITS} splits, which the Hub's viewer refuses"
            yield Finding(CARD, message, config.name, mend="Make several configs of it.")
    card = readable_card(dataset)
    if card.keys.get("viewer") is False:
        yield Finding(CARD, "turns the Hub's viewer off", "viewer", mend="Remove that line, unless it is meant.")
    if len(card.configs) > MAX_CONFIGS:
        yield Finding(CARD, f"has over {MAX_CONFIGS:,} configs, the viewer's limit", mend="Join some of them.")
    # The Hub reads the card by YAML's older rules, under which `no` is false and `007` is a number.
    as_the_hub_reads = parse_mapping(card.front, CARD, loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    for name, entry in zip(card.configs, as_list(as_the_hub_reads.get("configs")), strict=False):
        if isinstance(entry, dict) and not isinstance(entry.get("config_name", ""), str):
            yield Finding(CARD, "a config's name is not text to the Hub", name, mend="Put it in quotes.")
        if re.search(r"[<>:/\\|?*]", name):
            yield Finding(CARD, "a config's name has a character that the viewer refuses", name)


@metadata_check("viewer-table", DESCRIBE, "warning", needs=CARD)
def viewer_table(dataset: Dataset) -> Iterator[Finding]:
    entries = readable_card(dataset).configs
    default = next((name for name, entry in entries.items() if entry.get("default") is True or name == "default"), None)
    main = next(filter(dataset.declared, entries), None)
    if not entries and len(dataset.configs) > 1:
        tables = counted(len(dataset.configs), "table")
        yield Finding(CARD, f"lists no configs, so the Hub's viewer will mix the {tables}, or show one alone")
    elif len(entries) > 1 and default is None:
        message = "marks no config as the default, so the Hub's viewer may open on any"
        yield Finding(CARD, message, "configs", mend="Add `default: true` to the main one.")
    elif default and main and not dataset.declared(default):
        yield Finding(CARD, f"the Hub's viewer will open on the side table {default}, and not on {main}", "configs")
