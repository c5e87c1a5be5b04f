"""What a dataset's own documents say of it: its name, a summary, its licence, its citation and its authors."""

import itertools
import re
from contextlib import suppress
from typing import Any

from markdown_it import MarkdownIt

from behaviorkit.base.errors import FileError
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.files.documents import as_objects

_BIBTEX = re.compile(r"@[A-Za-z]+\s*\{[^,{}\n]*,\s*\w+\s*=")
_CC = r"(?:creative commons )?attribution{} 4\.0 international"
LICENCES = {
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


def observe(dataset: Dataset) -> dict[str, str | None]:
    held = licences_in(dataset.text(licence_file(dataset)) or "")
    card = dataset.card.readable()
    return {
        "name": str(card.keys.get("pretty_name") or dataset.tree.title),
        "summary": _summary(card.prose),
        "citation": _citation(card.prose),
        "license": held.pop() if len(held) == 1 else None,
    }


def licence_file(dataset: Dataset) -> str:
    at_root = (path for path in dataset.shipped if re.fullmatch(r"(licen[cs]e|copying)(\.(md|txt|rst))?", path, re.I))
    return next(at_root, "LICENSE")


def licences_in(text: str) -> set[str]:
    text = " ".join(text.lower().split())
    return {name for name, words in LICENCES.items() if re.search(f"{words}|spdx-license-identifier: {name}", text)}


def _summary(prose: str) -> str:
    """The first paragraph of the owners' own prose."""
    prose = re.sub(r"(?s)<!-- describe:.*?<!-- /describe:\w+ -->", "", prose)
    tokens = MarkdownIt().enable("table").parse(prose)
    for opening, inline in itertools.pairwise(tokens):
        if opening.type == "paragraph_open" and opening.level == 0:
            kept = [part for part in inline.children or () if part.type in ("text", "code_inline", "softbreak")]
            if text := "".join(part.content or " " for part in kept).strip():
                return " ".join(text.split())
    return ""


def _citation(prose: str) -> str | None:
    """The first BibTeX entry after a heading such as Citation or, without such a heading, in the whole card."""
    heading = re.search(r"^#+ .*\b(cit(e|ing|ations?)|bibtex)\b", prose, re.IGNORECASE | re.MULTILINE)
    entry = _BIBTEX.search(prose, heading.end() if heading else 0)
    if not entry:
        return None
    text, depth = prose[entry.start() :], 0
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return " ".join(text[: brace.end()].split())
    return None


def cited_authors(dataset: Dataset) -> list[dict[str, Any]]:
    """The authors in CITATION.cff, as release.yaml lists creators."""
    creators = []
    with suppress(FileError):
        for author in as_objects(dataset.yaml("CITATION.cff").get("authors")):
            if parts := [author[key] for key in ("given-names", "name-particle", "family-names") if author.get(key)]:
                creators.append({"type": "Person", "name": " ".join(map(str, parts))})
            elif name := author.get("name"):
                creators.append({"type": "Organization", "name": str(name)})
    return creators
