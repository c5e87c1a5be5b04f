"""Which files of a tree a release ships, and why each of the others stays behind."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from behaviorkit.base.errors import FileError
from behaviorkit.dataset import links, settings
from behaviorkit.dataset.card import CARD
from behaviorkit.dataset.declarations import SAMPLE_RECORD, STAGED_RECORD, Benchmark
from behaviorkit.dataset.layout import is_table
from behaviorkit.dataset.tree import Tree, folders_above

if TYPE_CHECKING:
    from behaviorkit.dataset.dataset import Dataset

DATA_FOLDERS = ("dataset", "benchmark")
FOLDERS = (*DATA_FOLDERS, "metadata", "docs")
CARD_OVERRIDES = (".huggingface.yaml", "dataset_infos.json")
"""`load_dataset` mixes these into the card."""
LINKED = "a symbolic link to a folder"

UNLISTED = "a folder that cannot be read"
_UNUSUAL = "not among the paths that"
ROOT_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|copying|notice|citation|changelog|changes|authors|contributors|contributing|codeowners"
    r"|code_of_conduct|security|terms|ethics|ai_ethics|acknowledge?ments|data(set)?[-_]?(card|sheet|statement))"
    r"([-_.][\w.-]*)?(\.(md|rst|txt|cff|bib|pdf))|(licen[cs]e|copying|notice|changelog|authors|codeowners|citation)"
    r"([-_]\w+)?|croissant\.json|eval\.yaml",
    re.IGNORECASE,
)
_ESSENTIAL = re.compile(
    r"README\.md|croissant\.json|metadata/((build|manifest|sample)\.json|(dataset|rai|release)\.yaml)"
)
_CODE = (".py", ".pyi", ".ipynb", ".sh", ".j2", "pyproject.toml", "setup.cfg", "Makefile", "Dockerfile")
_DATA_STORES = (".git/annex/", ".dvc/cache/")
"""Where git-annex and DVC keep the files that they replace by links."""


def reasons(dataset: "Dataset") -> dict[str, str | None]:
    """Why each file, and each link to a folder, stays behind. None stands for a file that ships.

    The tables that are claimed and the records that say what the rows are ship although Git ignores them, because
    data is often kept out of Git.
    """
    tree = dataset.tree
    benchmark = dataset.benchmark
    records = (f"/{STAGED_RECORD}", f"/{SAMPLE_RECORD}")
    outputs = tuple(path.rpartition("metadata/")[0] for path in tree.paths() if path.endswith(records))
    linked_folders = tuple(path for path in tree.entries if path.endswith("/") and tree.is_link(path))
    named = _named_in_card(dataset) if benchmark.is_known else set()

    def reason(path: str) -> str | None:
        if path in dataset.placer.claimed_paths or _ESSENTIAL.fullmatch(path):
            return None
        if path in tree.ignored:
            return "git-ignored"
        is_included = settings.covers(dataset.settings.include, path)
        in_scope = is_included or not benchmark.is_known or path in named or _is_usual(path, benchmark)
        if benchmark.excludes(path) and (in_scope or is_table(path)):
            return f"no part of {benchmark.name}"
        if settings.covers(dataset.settings.exclude, path):
            return f"excluded in {settings.PATH}"
        if path.startswith(outputs):
            return "an earlier output"
        if not in_scope:
            return f"{_UNUSUAL} {benchmark.name} ships; `include` in {settings.PATH} adds others"
        if path.startswith(linked_folders):
            return LINKED
        if path in tree.unlisted:
            return UNLISTED
        if path.rpartition("/")[2] == "bad_rows.jsonl":
            return "rows that a build skipped"
        if path in CARD_OVERRIDES:
            return "load_dataset would mix it into the card"
        if "/" not in path and path.endswith(".py") and not is_included:
            return "load_dataset may take a script at the root for a loader"
        return "a run file" if _is_run_file(tree, path) else None

    return {path: reason(path) for path in sorted([*tree.paths(), *linked_folders, *tree.unlisted])}


def is_withheld(path: str, reasons: Mapping[str, str | None]) -> bool:
    """Whether a file is hidden, ignored or excluded, so that a link to it may not bring it along."""
    reason = reasons.get(path, "hidden")
    return reason is not None and not reason.startswith(_UNUSUAL) and not path.startswith(_DATA_STORES)


def by_folder(reasons: Mapping[str, str | None]) -> dict[str, str]:
    """What stays behind, with a folder in place of its files where all of them stay for one reason.

    A benchmark's own top folders are never named, since it is what is inside them that stays behind.
    """
    inside: dict[str, set[str | None]] = {}
    for path, reason in reasons.items():
        for folder in folders_above(path):
            inside.setdefault(folder, set()).add(reason)
    left_out = {}
    for path, reason in reasons.items():
        if reason:
            whole = [
                folder for folder in folders_above(path) if len(inside[folder]) == 1 and folder[:-1] not in FOLDERS
            ]
            left_out[whole[0] if whole else path] = reason
    return left_out


def _is_usual(path: str, benchmark: Benchmark) -> bool:
    top, below, _ = path.partition("/")
    return top in FOLDERS if below else bool(ROOT_DOCUMENT.fullmatch(path)) or path in benchmark.root_files


def _is_run_file(tree: Tree, path: str) -> bool:
    if is_table(path) and path.lower().endswith((".jsonl", ".json")):
        with suppress(FileError), tree.open(path, peek=True).open_stored() as file:
            return file.read(32).startswith(b'{"behaviorbench"')
    return False


def _named_in_card(dataset: "Dataset") -> set[str]:
    """What the card links to, apart from code, and what someone else's card names under scripts/."""
    tree = dataset.tree
    named: set[str] = set()
    for url in links.urls(dataset.card.text):
        if target := links.resolve(url, CARD):
            paths = [target] if tree.exists(target) else tree.paths(target)
            if not any(path.endswith(_CODE) for path in paths):
                named.update(paths)
    if not dataset.has_record:
        scripts = re.findall(r"(?<![\w-])scripts/(?:[\w./-]*\w)?", dataset.card.text)
        named.update(path for path in tree.paths("scripts") if settings.covers(scripts, path))
    return named
