"""Checks of the card's YAML: that it is true to the files, and that the Hub's viewer accepts it."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from behaviorkit.base.wording import counted
from behaviorkit.checks.findings import (
    DESCRIBE,
    Finding,
    Outcome,
    Skipped,
    dataset_check,
    metadata_check,
    severity_if_unlisted,
)
from behaviorkit.dataset import settings
from behaviorkit.dataset.card import CARD, Card
from behaviorkit.dataset.config import Config
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.files.documents import as_list, parse_mapping
from behaviorkit.files.tables import format_of, is_json
from behaviorkit.files.values import kind_of

MAX_CONFIGS = 4000
MAX_SPLITS = 30
MAX_COLUMNS = 1000
MAX_NAME = 500
"""Characters in a column's name."""
_OTHER_TYPE = "a feature's type is not that of the files"


def readable_card(dataset: Dataset) -> Card:
    if dataset.card.fault:
        raise Skipped(CARD, "its YAML cannot be read")  # card-invalid is then an error
    return dataset.card


def _config(dataset: Dataset, name: str) -> Config | None:
    return dataset.declared(name) or dataset.configs.get(name)


def _whole(dataset: Dataset, names: Iterable[str]) -> Iterator[tuple[str, Config]]:
    """The configs that the card calls by these names, where all their files can be read."""
    for name in names:
        config = _config(dataset, name)
        if config and config.is_readable:
            yield name, config


@metadata_check(
    "card-invalid", "Correct the YAML at the top of the card, and run `behaviorbench describe`.", needs=CARD
)
def card_invalid(dataset: Dataset) -> Iterator[Finding]:
    card = dataset.card
    if card.fault:
        yield Finding(CARD, card.fault.reason, card.fault.place)
    elif not card.keys:
        yield Finding(CARD, "has no YAML between two lines of --- at its top", "line 1", severity="own rule")
    taken = [None]
    for number, entry in enumerate(as_list(card.keys.get("configs")), 1):
        name = entry.get("config_name") if isinstance(entry, dict) else None
        if name in taken:
            yield Finding(CARD, "a config has no config_name of its own", f"configs, item {number}")
        taken.append(name)
    if len(card.defaults) > 1:
        yield Finding(CARD, "more than one config is the default", "configs")


@metadata_check("card-files", DESCRIBE, needs=CARD)
def card_files(dataset: Dataset) -> Iterator[Outcome]:
    card = readable_card(dataset)
    if not card.configs and dataset.is_published:
        raise Skipped(CARD, "its YAML has no configs")
    listed = [_config(dataset, name) for name in card.configs]
    for config in dataset.configs.values():
        files = config.filled_files
        if files and config not in listed and all(file.is_parquet for file in files):
            severity = "warning" if dataset.is_published else severity_if_unlisted(dataset, files[0].path)
            yield Finding(CARD, "a config is not listed", config.spec.name, severity=severity)
    readers = {}
    paths = dataset.tree.paths()
    for name, own in zip(card.configs, listed, strict=True):
        patterns = card.patterns(name)
        if not patterns:
            yield Skipped(CARD, f"its config {name} has no data_files")
        elif own:
            for split in own.rows:
                if split not in patterns:
                    yield Finding(CARD, "a split is not listed", f"{name}, {split}")
        for split, globs in patterns.items():
            caught = []
            for glob in globs:
                found = settings.matching(glob, paths)
                if not found:
                    yield Finding(CARD, "a path matches no file", f"{name}, {split}: {glob}")
                caught += found
            yield from _split_files(dataset, own, f"{name}, {split}", split, caught)
            for path in filter(format_of, caught):
                readers["json" if is_json(path) else str(format_of(path))] = name
    if len(readers) > 1:
        message = f"the configs mix {' and '.join(sorted(readers))}, and `datasets` reads all with one reader"
        yield Finding(CARD, message, readers[min(readers)])


def _split_files(
    dataset: Dataset, config: Config | None, place: str, split: str, caught: list[str]
) -> Iterator[Finding]:
    """Hold what a split's globs have `caught` against the split's files."""
    forms = config.splits[split].forms if config and split in config.splits else [[]]
    form = next((files for files in forms if any(file.path in caught for file in files)), forms[0])
    for file in form:
        if file.rows and file.path not in caught:
            yield Finding(CARD, "a split's paths leave out a file of it", f"{place}: {file.path}")
    allowed = [file.path for file in form] if config else dataset.files
    for number, path in enumerate(caught):
        if path not in allowed or path in caught[:number]:
            severity = "error" if config else severity_if_unlisted(dataset, path)
            yield Finding(
                CARD, "a split's paths catch another file, or one twice", f"{place}: {path}", severity=severity
            )


def _infos(dataset: Dataset, key: str, figure: str) -> Iterator[tuple[str, Config, dict[str, Any]]]:
    """Each config of `dataset_info` that lists `key`, with the `figure` of each item of that list by its name."""
    card = readable_card(dataset)
    if not any(_config(dataset, name) for name in card.infos) and not dataset.settings.short_card:
        raise Skipped(CARD, "its YAML has no dataset_info on these configs")
    for name, config in _whole(dataset, card.infos):
        if items := [item for item in as_list(card.infos[name].get(key)) if isinstance(item, dict)]:
            yield name, config, {str(item.get("name")): item.get(figure) for item in items}


@metadata_check("card-counts", DESCRIBE, needs=CARD)
def card_counts(dataset: Dataset) -> Iterator[Finding]:
    for name, config, stated in _infos(dataset, "splits", "num_examples"):
        for split in stated | config.rows:
            if (rows := config.rows.get(split, 0)) != stated.get(split):
                place = f"{name}, {split}: {stated.get(split, 'none')} stated, {rows} found"
                yield Finding(CARD, "a row count is not that of the files", place)


def _feature_faults(dataset: Dataset) -> Iterator[Finding]:
    for name, config, stated in _infos(dataset, "features", "dtype"):
        files = [file for file in config.filled_files if file.is_parquet]
        if not files:
            continue
        have = {field.name: kind_of(field.type) for field in config.schema_of(files)}
        for column in stated | have:
            dtype = str(stated.get(column)).removeprefix("large_")
            if column not in stated or column not in have:
                yield Finding(CARD, "a column is only in the features, or only in the files", f"{name}: {column}")
            elif re.fullmatch(r"string|bool|u?int\d+|float\d+", dtype) and have[column] not in (dtype, "null"):
                yield Finding(CARD, _OTHER_TYPE, f"{name}: {column} ({dtype}, {have[column]})")


def _owners_types(dataset: Dataset) -> Iterator[Finding]:
    card = dataset.card
    if card.infos and not any(map(card.content_hash, card.configs)):
        yield from (finding for finding in _feature_faults(dataset) if finding.message == _OTHER_TYPE)


card_features = metadata_check("card-features", DESCRIBE, needs=CARD)(_feature_faults)
_OWNERS_MEND = "Save the files with the card's types, or give the card those of the files."
SOURCE_CHECKS = [dataset_check("card-features", _OWNERS_MEND)(_owners_types)]
"""Only for the source of a release, whose new card would replace the owners' types."""


@metadata_check("card-stale", DESCRIBE, needs=CARD)
def card_stale(dataset: Dataset) -> Iterator[Finding]:
    """`datasets` keys its cache on the card, so a stale hash there serves the rows of an earlier build."""
    card = readable_card(dataset)
    for name, config in _whole(dataset, card.configs):
        if card.content_hash(name) not in (None, config.content_hash):
            yield Finding(CARD, "a config's content hash is not that of its files", name)


@metadata_check("viewer-fails", "Rename it in the card, or in metadata/dataset.yaml.", "warning")
def viewer_fails(dataset: Dataset) -> Iterator[Finding]:
    for config in dataset.configs.values():
        path = config.files[0].path
        columns = config.schema.names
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
    default = next((name for name in entries if name in (*dataset.card.defaults, "default")), None)
    main = next(filter(dataset.declared, entries), None)
    if not entries and len(dataset.configs) > 1:
        tables = counted(len(dataset.configs), "table")
        yield Finding(CARD, f"lists no configs, so the Hub's viewer will mix the {tables}, or show one alone")
    elif len(entries) > 1 and default is None:
        message = "marks no config as the default, so the Hub's viewer may open on any"
        yield Finding(CARD, message, "configs", mend="Add `default: true` to the main one.")
    elif default and main and not dataset.declared(default):
        yield Finding(CARD, f"the Hub's viewer will open on the side table {default}, and not on {main}", "configs")
