"""Checks of files as files."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from behaviorkit.base.errors import InputError
from behaviorkit.checks.findings import Check, Finding, Skipped, tree_check
from behaviorkit.checks.subject import Subject
from behaviorkit.metadata import croissant
from behaviorkit.metadata.contents import MANIFEST
from behaviorkit.metadata.texts import decode
from behaviorkit.repo import layout
from behaviorkit.repo.shipping import CARD, FOLDERS, leads_out
from behaviorkit.repo.tree import BUILD_RECORD, HubTree, Tree

DESCRIBE = "If the data files are as they should be, run `behaviorbench describe`. If not, restore them."
_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def _faults(subject: Subject, code: str) -> Iterator[Finding]:
    for file in subject.files.values():
        if file.fault and file.fault[0] == code:
            yield Finding(file.path, *file.fault[1:])


def _fault(code: str, mend: str) -> Check:
    """The check that reports one of the reasons why a file could not be read."""
    return tree_check(code, mend)(lambda subject: _faults(subject, code))


def folders(tree: Tree) -> list[str]:
    """All folders but the hidden, git-ignored and virtual-environment ones. Git's rules do not hide one that ships."""
    if isinstance(tree, HubTree):
        return sorted({str(folder) for path in tree.paths() for folder in PurePosixPath(path).parents[:-1]})
    found = []
    rules: dict[str, GitIgnoreSpec] = {}

    def ignored(path: str) -> bool:
        verdicts = [
            spec.check_file(f"{path.removeprefix(at)}/").include for at, spec in rules.items() if path.startswith(at)
        ]
        return path.split("/")[0] not in FOLDERS and next((one for one in reversed(verdicts) if one is not None), False)

    for parent, names, files in os.walk(tree.root):
        here = f"{Path(parent).relative_to(tree.root).as_posix()}/".removeprefix("./")
        if ".gitignore" in files and os.path.isfile(ignore := Path(parent, ".gitignore")):
            rules[here] = GitIgnoreSpec.from_lines(decode(ignore.read_bytes()).split("\n"))
        names[:] = [
            name
            for name in sorted(names)
            if not (name[0] == "." or name == "site-packages" or ignored(here + name))
            and not any(os.path.exists(Path(parent, name, mark)) for mark in _ENVIRONMENT)
        ]
        found += [here + name for name in names]
    return found


@tree_check("folder-excluded", "Remove the folder. `behaviorbench release` stages the tree without it.")
def folder_excluded(subject: Subject) -> Iterator[Finding]:
    benchmark = subject.benchmark
    for folder in folders(subject.tree) if benchmark.excluded else ():
        if benchmark.excludes(f"{folder}/") and not benchmark.excludes(folder):
            yield Finding(folder, f"this folder is no part of {benchmark.name}")


@tree_check("file-excluded", "Remove the file, or rename it if it does belong.")
def file_excluded(subject: Subject) -> Iterator[Finding]:
    for path in filter(layout.is_data, subject.files):
        if names := [name for name in subject.benchmark.excluded if name in PurePosixPath(path).name.lower()]:
            yield Finding(path, f"is named after {names[0]}, which is no part of {subject.benchmark.name}")


@tree_check("link-outside", "Put a copy of what it leads to in the link's place, or remove the link.")
def link_outside(subject: Subject) -> Iterator[Finding]:
    yield from _faults(subject, "link-outside")
    for folder in folders(subject.tree):
        if folder.split("/")[0] in FOLDERS and leads_out(subject.tree, folder):
            yield Finding(folder, "is a link to a folder outside the tree")


@tree_check("record-invalid", "Restore the file, or build the tree again.")
def record_invalid(subject: Subject) -> Iterator[Finding]:
    if subject.published:
        return
    subject.file(BUILD_RECORD)
    try:
        subject.tree.record  # noqa: B018
    except InputError as error:
        reason = str(error).removeprefix(f"{subject.tree.where(BUILD_RECORD)}: ")
        what, _, mend = reason.rpartition(". ")
        yield Finding(BUILD_RECORD, what, mend=mend)


@tree_check("metadata-missing", "Run `behaviorbench describe`.")
def metadata_missing(subject: Subject) -> Iterator[Finding | Skipped]:
    for path in (CARD, croissant.PATH, MANIFEST):
        if path in subject.files:
            continue
        if subject.tables_only or (subject.published and path == MANIFEST):
            yield Skipped(path, "the file is not there")
        else:
            yield Finding(path, "is not there", severity=subject.own_rule)


CHECKS = (
    _fault("lfs-pointer", "In the clone that it came from, run: git lfs install && git lfs pull"),
    _fault("file-unreadable", "Restore the file, and check its permissions."),
    _fault("parquet-broken", "Fetch or build the file again."),
    _fault("gzip-broken", "Fetch the file again, or compress it with gzip."),
    _fault("jsonl-broken", "Write one JSON object on each line, in UTF-8, or fetch the file again."),
    link_outside,
    folder_excluded,
    file_excluded,
    record_invalid,
    metadata_missing,
)
