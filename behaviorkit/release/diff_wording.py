"""A diff in sentences, for the terminal and for a changelog."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from behaviorkit.base.results import ConfigDetails, DiffResult, LabelShift, Revision, RowCounts, RowExample
from behaviorkit.base.wording import counted, first_few, grouped

_PARTS = {"card": "Card", "licence": "Licence", "rai": "Responsible AI"}
_SHOWN = 4


def revision_name(revision: Revision) -> str:
    commit = f"@{revision['commit'][:8]}" if revision["commit"] else ""
    return f"{revision['name']}{commit}" + (f" (version {revision['version']})" if revision["version"] else "")


def summary(result: DiffResult) -> list[str]:
    """A line for each change, without any row's content. Configs that changed alike share theirs."""
    changes = []
    for name, details in result["details"].items():
        changes += [(change, name) for change in _config_changes(result["configs"][name], details)]
    lines = [f"{', '.join(names)}: {change}." for change, names in grouped(changes).items()]
    for part, title in _PARTS.items():
        if names := [change["name"] for change in result["documents"] if change["part"] == part]:
            lines.append(f"{title}: {first_few(names, 8)} changed.")
    return lines or ["No rows changed."]


def in_full(result: DiffResult) -> Iterator[str]:
    """Every change, with examples. Configs that changed alike show the examples of the first."""
    yield f"From {revision_name(result['old'])} to {revision_name(result['new'])}:"
    for change, paths in result["files"].items():
        if paths:
            yield f"{counted(len(paths), 'file')} {change}: {first_few(paths, _SHOWN)}"
    for name, details in result["details"].items():
        by = ", ".join(details["key"]) or "content, since no key is named"
        yield f"\n{name} (rows matched by {by})" if details["splits"] else f"\n{name}"
        for line in _config_changes(result["configs"][name], details):
            yield f"  {line}"
        for split, of_split in details["splits"].items():
            for column, shift in of_split["labels"].items():
                yield f"  {split}, {column}: {_shift(shift)}"
            for example in of_split["examples"]:
                yield f"    {_example(example)}"
    if result["documents"]:
        yield ""
    for document in result["documents"]:
        yield f"{_PARTS[document['part']]}, {document['name']}: {_value(document['old'])} -> {_value(document['new'])}"
    if not result["details"]:
        yield "No config, column or row differs."
    yield f"\n{result['verdict']}"


def _config_changes(counts: Mapping[str, RowCounts], details: ConfigDetails) -> Iterator[str]:
    if (change := details["change"]) != "changed":
        yield f"the config was {change}, with {counted(sum(rows[change] for rows in counts.values()), 'row')}"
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
    old, new = Counter(shift["old"]), Counter(shift["new"])
    shifts = []
    for label in sorted({**old, **new}, key=lambda label: -abs(new[label] - old[label])):
        if new[label] != old[label]:
            text = f"{label[:40]} {new[label] - old[label]:+,}"
            if shift["is_whole_split"] and old and new:
                text += f" ({old[label] / old.total():.1%} to {new[label] / new.total():.1%})"
            shifts.append(text)
    return first_few(shifts, _SHOWN)


def _example(example: RowExample) -> str:
    where = ", ".join(f"{name} {value}" for name, value in example["key"].items())
    where = where or f"row {example['row']:,} of {example['file']}"
    old, new = example["old"], example["new"]
    cells = []
    for name in old or new:
        cells.append(f"{name} {' -> '.join(_value(side[name]) for side in (old, new) if side)}")
    return f"{example['change']} {where}: {first_few(cells, 2)}"


def _value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
