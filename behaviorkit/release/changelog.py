"""A diff in sentences, for the terminal and for the entry that a release drafts in its changelog."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.results import ConfigDetails, DiffResult, LabelShift, Revision, RowCounts, RowExample
from behaviorkit.base.wording import counted, first_few, grouped, markdown_text
from behaviorkit.dataset import versions
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.files.opening import with_line_feeds

_PARTS = {"card": "Card", "licence": "Licence", "rai": "Responsible AI"}
_SHOWN = 4


def revision_name(revision: Revision) -> str:
    commit = f"@{revision['commit'][:8]}" if revision["commit"] else ""
    return f"{revision['name']}{commit}" + (f" (version {revision['version']})" if revision["version"] else "")


def summary(result: DiffResult) -> list[str]:
    """A line for each change, without any row's content. Configs that changed alike share theirs."""
    configs = result["details"].items()
    alike = grouped((change, name) for name, one in configs for change in _config_changes(result["configs"][name], one))
    lines = [f"{', '.join(names)}: {change}." for change, names in alike.items()]
    for part, title in _PARTS.items():
        if names := [change["name"] for change in result["documents"] if change["part"] == part]:
            lines.append(f"{title}: {first_few(names, 8)} changed.")
    return lines


def in_full(result: DiffResult) -> Iterator[str]:
    """Every change, with examples. Configs that changed alike show the examples of the first."""
    for change in ("added", "removed", "changed"):
        if paths := result["files"][change]:
            yield f"{counted(len(paths), 'file')} {change}: {first_few(paths, _SHOWN)}"
    for name, details in result["details"].items():
        by = ", ".join(details["key"]) or "content, since no key is named"
        yield f"\n{name} (rows matched by {by})" if details["splits"] else f"\n{name}"
        yield from (f"  {change}" for change in _config_changes(result["configs"][name], details))
        for split, of_split in details["splits"].items():
            yield from (f"  {split}, {column}: {_shift(shift)}" for column, shift in of_split["labels"].items())
            yield from (f"    {_example(example)}" for example in of_split["examples"])
    yield from [""] if result["documents"] else []
    for document in result["documents"]:
        yield f"{_PARTS[document['part']]}, {document['name']}: {_value(document['old'])} -> {_value(document['new'])}"


def _config_changes(counts: Mapping[str, RowCounts], details: ConfigDetails) -> Iterator[str]:
    if (change := details["change"]) != "changed":
        yield f"the config was {change}, with {counted(sum(one[change] for one in counts.values()), 'row')}"
        return
    retyped = [f"{name} ({old} to {new})" for name, (old, new) in details["retyped_columns"].items()]
    for verb, names in (
        ("added", details["added_columns"]),
        ("removed", details["removed_columns"]),
        ("retyped", retyped),
        ("with other names for its classes", details["renamed_classes"]),
    ):
        if names:
            yield f"{'columns' if names[1:] else 'column'} {verb}: {first_few(names, 10)}"
    for split, rows in counts.items():
        changes = [f"{counted(rows[verb], 'row')} {verb}" for verb in ("added", "removed", "changed") if rows[verb]]
        columns = list(details["splits"][split]["columns"]) if split in details["splits"] else []
        if changes:
            yield f"{split} has {', '.join(changes)}" + (f" (in {first_few(columns, 10)})" if columns else "")
    for move in details["moved"]:
        yield f"{counted(move['rows'], 'row')} moved from {move['old_split']} to {move['new_split']}"


def _shift(shift: LabelShift) -> str:
    old, new = shift["old"], shift["new"]
    gains = {label: new.get(label, 0) - old.get(label, 0) for label in {**old, **new}}
    labels = sorted(filter(gains.get, gains), key=lambda label: -abs(gains[label]))

    def shares(label: str) -> str:
        before, after = (side.get(label, 0) / max(sum(side.values()), 1) for side in (old, new))
        return f" ({before:.1%} to {after:.1%})" if shift["is_whole_split"] else ""

    return first_few([f"{label[:40]} {gains[label]:+,}{shares(label)}" for label in labels], _SHOWN)


def _example(example: RowExample) -> str:
    old, new = example["old"], example["new"]
    where = ", ".join(f"{name} {value}" for name, value in example["key"].items())
    cells = [
        f"{name} {_value(old[name])} -> {_value(new[name])}" if old and new else f"{name} {_value((old or new)[name])}"
        for name in old or new
    ]
    return f"{example['change']} {where or f'''row {example['row']:,} of {example['file']}'''}: {first_few(cells, 2)}"


def _value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


# The changelog of a staged copy.

CHANGELOG = "CHANGELOG.md"
_HEADING = re.compile(r"^(#{1,3}) +\[?(?:[Vv]ersion )?v?(\d+\.\d+(?:\.\d+)?(?:-[0-9A-Za-z.]+)?)", re.MULTILINE)


def draft_changelog(copy: Dataset, earlier: Dataset, changes: DiffResult, version: str) -> None:
    """Add an entry for this version to the copy's changelog, unless there is one.

    A release never changes its source, so the entries that earlier releases drafted are taken from `earlier`.
    """
    original = with_line_feeds(copy.text(CHANGELOG) or "")
    own = _entries(original)
    missing = {name: entry for name, entry in _entries(earlier.text(CHANGELOG) or "").items() if name not in own}
    if version not in (*own, *missing, changes["old"]["version"]):
        level = first[1] if (first := _HEADING.search(original)) else "##"
        lines = "".join(f"- {markdown_text(line)}\n" for line in summary(changes) or ["No rows changed."])
        missing[version] = f"{level} {version}\n\n{lines}\n{markdown_text(changes['verdict'])}"
    text = original or "# Changelog\n"
    for name in sorted(missing, key=versions.precedence):
        lower = (found.start() for found in _headings(text) if versions.is_lower(_version(found), name))
        at = next(lower, len(text))
        text = f"{text[:at].rstrip()}\n\n{missing[name].strip()}\n\n{text[at:]}".strip() + "\n"
    if missing:
        output.write_text(copy.tree.root / CHANGELOG, text)


def _headings(text: str) -> list[re.Match[str]]:
    return [found for found in _HEADING.finditer(text) if versions.PATTERN.fullmatch(_version(found))]


def _version(heading: re.Match[str]) -> str:
    return versions.completed(heading[2]) or ""


def _entries(text: str) -> dict[str, str]:
    headings = _headings(text := with_line_feeds(text))
    ends = [*(found.start() for found in headings[1:]), len(text)]
    return {_version(found): text[found.start() : end] for found, end in zip(headings, ends, strict=False)}


def version_warnings(changes: DiffResult, version: str) -> Iterator[str]:
    earlier = changes["old"]["version"]
    if earlier and versions.major(version) == versions.major(earlier):
        what = "What scores may rest on" if not changes["comparable"] else "Labels" if changes["labels_changed"] else ""
        if what:
            yield (
                f"{what} changed since {earlier}, and {version} is no new major version, so users will take scores on "
                f"the two for comparable. Pass --version {versions.major(earlier) + 1}.0.0."
            )
