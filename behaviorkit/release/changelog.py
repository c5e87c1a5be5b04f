"""The entry that a release drafts in its changelog, from its diff against the release before it."""

import re
from itertools import pairwise

from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.results import DiffResult
from behaviorkit.base.wording import markdown_text
from behaviorkit.base.work import Progress
from behaviorkit.dataset import versions
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.files.opening import with_line_feeds
from behaviorkit.release.diff import diff
from behaviorkit.release.diff_wording import summary
from behaviorkit.release.stage import Copy

CHANGELOG = "CHANGELOG.md"
_HEADING = re.compile(
    r"^(#{1,3}) +\[?(?:[Vv]ersion )?v?(\d+\.\d+(?:\.\d+)?(?:-[0-9A-Za-z]+(?:\.[0-9A-Za-z]+)*)?)", re.MULTILINE
)


def add_entry(copy: Copy, earlier: Dataset | None, is_named: bool, progress: Progress) -> DiffResult | None:
    """Compare the copy with the release before it, and draft the entry. Warnings join those of its description.

    If the user has named `earlier`, it is an error if that cannot be read, or has a higher version.
    """
    description = copy.description
    version = description.version
    try:
        if earlier is None or not earlier.configs:
            return None
        stated = versions.stated_in(earlier)
        if stated and versions.is_lower(version, stated):
            raise InputError(versions.lower_refusal(version, stated, earlier.name))
        changes = diff(earlier, copy.dataset, progress)
        _draft(copy.dataset, earlier, changes, version)
    except InputError as error:
        if is_named:
            raise
        # A push may be what mends a broken repo.
        description.warnings.append(f"What changed since the last release is not known. {error}")
        return None
    major = versions.major(version)
    if stated and versions.major(stated) == major and (changes["labels_changed"] or not changes["comparable"]):
        what = "Labels" if changes["comparable"] else "What scores may rest on"
        description.warnings.append(
            f"{what} changed since {stated}, and {version} is no new major version, so users will take scores on "
            f"the two for comparable. Pass --version {major + 1}.0.0."
        )
    return changes


def _draft(copy: Dataset, earlier: Dataset, changes: DiffResult, version: str) -> None:
    """Add an entry for this version to the copy's changelog, unless there is one.

    A release never changes its source, so the entries that earlier releases drafted are taken from `earlier`.
    """
    text = with_line_feeds(copy.text(CHANGELOG) or "# Changelog\n")
    own = _entries(text)
    missing = {name: entry for name, entry in _entries(earlier.text(CHANGELOG) or "").items() if name not in own}
    if version not in (*own, *missing, changes["old"]["version"]):
        level = first[1] if (first := _HEADING.search(text)) else "##"
        lines = "".join(f"- {markdown_text(line)}\n" for line in summary(changes))
        missing[version] = f"{level} {version}\n\n{lines}\n{markdown_text(changes['verdict'])}"
    for name in sorted(missing, key=versions.precedence):
        lower = [start for start, other in _headings(text).items() if versions.is_lower(other, name)]
        at = min(lower, default=len(text))
        text = f"{text[:at].rstrip()}\n\n{missing[name].strip()}\n\n{text[at:]}".strip() + "\n"
    if missing:
        output.write_text(copy.tree.root / CHANGELOG, text)
        copy.refresh(copy.tree.root, [CHANGELOG])


def _headings(text: str) -> dict[int, str]:
    """The version in each heading, by the heading's place."""
    return {found.start(): str(versions.completed(found[2])) for found in _HEADING.finditer(text)}


def _entries(text: str) -> dict[str, str]:
    text = with_line_feeds(text)
    headings = _headings(text)
    return {headings[start]: text[start:end] for start, end in pairwise([*headings, len(text)])}
