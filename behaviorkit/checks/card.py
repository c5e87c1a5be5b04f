"""Checks of the card's YAML, which is all that `load_dataset` goes by, against the files."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from fsspec.utils import glob_translate

from behaviorkit.base.errors import InputError
from behaviorkit.checks.files import DESCRIBE
from behaviorkit.checks.findings import CannotCheck, Finding, Skipped, tree_check
from behaviorkit.checks.kinds import kinds
from behaviorkit.checks.subject import Subject, all_files
from behaviorkit.metadata import card, contents
from behaviorkit.repo import layout
from behaviorkit.repo.layout import Found
from behaviorkit.repo.shipping import CARD


def _parse(subject: Subject) -> dict[str, Any] | InputError:
    try:
        return card.read_keys(subject.text(CARD), "")
    except InputError as error:
        return error


def read_keys(subject: Subject) -> dict[str, Any]:
    if isinstance(keys := subject.once(_parse), InputError):
        raise CannotCheck(CARD, "its YAML cannot be read")
    return keys


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _entries(subject: Subject, key: str) -> dict[str, dict[str, Any]]:
    entries = [entry for entry in _items(read_keys(subject).get(key)) if isinstance(entry, dict)]
    return {str(entry.get("config_name", "default")): entry for entry in entries}


def _found(subject: Subject, name: str) -> Found | None:
    return next((one for one in subject.configs.values() if name in (one.config.name, *one.config.aliases)), None)


def _patterns(entry: dict[str, Any]) -> dict[str, list[str]]:
    """Each split's globs, from any of the forms that `data_files` may take."""
    given = entry.get("data_files")
    pairs = (
        given.items()
        if isinstance(given, dict)
        else ((one.get("split"), one.get("path")) if isinstance(one, dict) else ("train", one) for one in _items(given))
    )
    patterns: dict[str, list[str]] = {}
    for split, paths in pairs:
        joined = (posixpath.join(str(entry.get("data_dir") or ""), str(path)) for path in _items(paths))
        patterns.setdefault(str(split), []).extend(map(posixpath.normpath, joined))
    return patterns


def _loaded(subject: Subject) -> dict[str, dict[str, dict[str, list[str]]]]:
    """What `load_dataset` would read: the files of each config, split and glob."""
    paths = subject.tree.paths()

    def matches(pattern: str) -> list[str]:
        try:
            return list(filter(re.compile(glob_translate(pattern)).match, paths))
        except (ValueError, re.error):
            return []

    return {
        name: {split: {glob: matches(glob) for glob in globs} for split, globs in _patterns(entry).items()}
        for name, entry in _entries(subject, "configs").items()
    }


@tree_check("card-invalid", "Correct the YAML at the top of the card, and run `behaviorbench describe`.")
def card_invalid(subject: Subject) -> Iterator[Finding]:
    if isinstance(keys := subject.once(_parse), InputError):
        place, _, what = str(keys).partition(": ")
        yield Finding(CARD, what.partition(". ")[0], place.strip(", "))
        return
    if not keys:
        yield Finding(CARD, "has no YAML between two lines of --- at its top", "line 1", severity=subject.own_rule)
    names = [one.get("config_name") if isinstance(one, dict) else None for one in _items(keys.get("configs"))]
    for number, name in enumerate(names):
        if name is None or name in names[:number]:
            yield Finding(CARD, "a config has no config_name of its own", f"configs, item {number + 1}")
    if sum(entry.get("default") is True for entry in _entries(subject, "configs").values()) > 1:
        yield Finding(CARD, "more than one config is the default", "configs")


@tree_check("card-files", DESCRIBE)
def card_files(subject: Subject) -> Iterator[Finding | Skipped]:
    loaded = subject.once(_loaded)
    if not loaded and subject.published:
        raise CannotCheck(CARD, "its YAML has no configs")
    for found in subject.configs.values():
        if set(found.splits) <= set(found.parquet) and not {found.config.name, *found.config.aliases} & set(loaded):
            yield Finding(CARD, "a config is not listed", found.config.name, severity=subject.own_rule)
    readers: dict[bool, str] = {}
    for name, splits in loaded.items():
        if not splits:
            yield Skipped(CARD, f"its config {name} has no data_files")
        elif known := _found(subject, name):
            for split in (split for split in known.splits if split not in splits):
                yield Finding(CARD, "a split is not listed", f"{name}, {split}")
        for split, globs in splits.items():
            yield from _split_files(subject, name, split, globs)
            readers |= {
                layout.is_parquet(path): name for paths in globs.values() for path in paths if layout.is_data(path)
            }
    if len(readers) > 1:
        message = "the configs mix Parquet and JSON Lines, and `datasets` reads all with one reader"
        yield Finding(CARD, message, readers[False])


def _split_files(subject: Subject, name: str, split: str, globs: dict[str, list[str]]) -> Iterator[Finding]:
    caught = [path for paths in globs.values() for path in paths]
    for pattern in (pattern for pattern, paths in globs.items() if not paths):
        yield Finding(CARD, "a path matches no file", f"{name}, {split}: {pattern}")
    if not (found := _found(subject, name)):
        strays = [path for path in caught if path not in subject.files]
    else:
        kinds_of_file = (found.parquet.get(split, ()), found.jsonl.get(split, ()))
        wanted = next((paths for paths in kinds_of_file if set(paths) & set(caught)), kinds_of_file[0])
        strays = [path for index, path in enumerate(caught) if path not in wanted or path in caught[:index]]
        for path in (path for path in wanted if path not in caught):
            yield Finding(CARD, "a split's paths leave out a file of it", f"{name}, {split}: {path}")
    for path in strays:
        yield Finding(CARD, "a split's paths catch another file, or one twice", f"{name}, {split}: {path}")


def _described(subject: Subject) -> Iterator[tuple[str, dict[str, Any], Found]]:
    infos = [(name, info, _found(subject, name)) for name, info in _entries(subject, "dataset_info").items()]
    if not any(found for *_, found in infos):
        raise CannotCheck(CARD, "its YAML has no dataset_info on these configs")
    return ((name, info, found) for name, info, found in infos if found)


@tree_check("card-counts", DESCRIBE)
def card_counts(subject: Subject) -> Iterator[Finding | Skipped]:
    for name, info, found in _described(subject):
        yield from subject.broken(all_files(found))
        stated = {
            str(one.get("name")): one.get("num_examples") for one in _items(info.get("splits")) if isinstance(one, dict)
        }
        for split in dict.fromkeys((*stated, *found.splits)) if stated else ():
            paths = found.files(split) if split in found.splits else ()
            if not subject.broken(paths) and (rows := subject.count(paths)) != stated.get(split):
                place = f"{name}, {split}: {stated.get(split, 'none')} stated, {rows} found"
                yield Finding(CARD, "a row count is not that of the files", place)


@tree_check("card-features", DESCRIBE)
def card_features(subject: Subject) -> Iterator[Finding | Skipped]:
    for name, info, found in _described(subject):
        yield from subject.broken(all_files(found))
        stated = {
            str(one.get("name")): one.get("dtype") for one in _items(info.get("features")) if isinstance(one, dict)
        }
        files = [file for path in all_files(found) if not (file := subject.files[path]).fault]
        have: dict[str, set[str]] = {}
        for file in files:
            for column, kind in kinds(file.schema).items():
                if column in file.schema.names:
                    have.setdefault(column, set()).add(kind)
        for column in dict.fromkeys((*stated, *have)) if stated and files else ():
            dtype, place = str(stated.get(column)).removeprefix("large_"), f"{name}: {column}"
            if column not in stated or column not in have:
                yield Finding(CARD, "a column is only in the features, or only in the files", place)
            elif (
                re.fullmatch(r"string|bool|u?int\d+|float\d+", dtype)
                and len(have[column]) == 1
                and not have[column] & {dtype, "null"}
            ):
                yield Finding(
                    CARD, "a feature's type is not that of the files", f"{place} ({dtype}, {min(have[column])})"
                )


@tree_check("card-stale", DESCRIBE)
def card_stale(subject: Subject) -> Iterator[Finding | Skipped]:
    """`datasets` keys its cache on the card, so a stale hash there serves the rows of an earlier build."""
    for name, entry in _entries(subject, "configs").items():
        stated, found = re.search(r"Content: ([0-9a-f]{12})\b", str(entry.get("description"))), _found(subject, name)
        if stated and found:
            yield from (broken := subject.broken(all_files(found)))
            files = {
                split: tuple(
                    contents.File(path, 0, str(subject.files[path].sha256), None) for path in found.files(split)
                )
                for split in found.splits
            }
            if not broken and contents.Described(found, files, found.config.table.schema, ()).digest != stated[1]:
                yield Finding(CARD, "a config's content hash is not that of its files", name)


CHECKS = (card_invalid, card_files, card_counts, card_features, card_stale)
