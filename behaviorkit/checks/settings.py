"""The check that each line of metadata/dataset.yaml applies to something."""

from collections.abc import Iterator

from behaviorkit.base.errors import unknown_name
from behaviorkit.checks.findings import Finding, dataset_check
from behaviorkit.dataset import settings
from behaviorkit.dataset.config import Config
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.files.values import kinds
from behaviorkit.metadata.leaderboards import EVAL


@dataset_check("setting-unused", f"Correct it in {settings.PATH}, or remove it.", "warning")
def setting_unused(dataset: Dataset) -> Iterator[Finding]:
    for message, place in _unused(dataset):
        yield Finding(settings.PATH, message.rstrip("."), place)


def _unused(dataset: Dataset) -> Iterator[tuple[str, str]]:
    stated = dataset.settings
    configs = list(dataset.configs.values())
    for message in stated.unknown_keys():
        yield message, ""
    yield from _absent_columns(stated.of(), configs, "", *stated.types)
    by_name = {config.spec.name: config for config in configs} | dataset.configs
    for name, own in stated.configs.items():
        if name in by_name:
            yield from _absent_columns(own, [by_name[name]], f"configs, {name}")
        else:
            yield str(unknown_name("config", name, by_name)), ""
    text_tables = [path for path in dataset.stored_tables if not dataset.file(path).is_parquet]
    for pattern in (*stated.header, *stated.unquoted):
        if not any(settings.covers([pattern], path) for path in text_tables):
            yield f'"{pattern}" matches no text table', "header" if pattern in stated.header else "unquoted"
    for pattern in (*stated.exclude, *stated.include):
        if not is_in_use(dataset, pattern):
            yield f'"{pattern}" matches no file', "exclude" if pattern in stated.exclude else "include"


def is_in_use(dataset: Dataset, pattern: str) -> bool:
    """Whether a pattern of `exclude` or `include` names anything here, or did so in the source of this release."""
    is_hidden = "/." in f"/{pattern.removeprefix('./')}"  # hidden files are not listed, and never ship
    was_applied = pattern in dataset.staged.get("excluded", ())
    return is_hidden or was_applied or any(settings.covers([pattern], path) for path in (*dataset.tree.entries, EVAL))


def _absent_columns(
    stated: settings.ConfigSettings, configs: list[Config], place: str, *more: str
) -> Iterator[tuple[str, str]]:
    files = [file for config in configs for file in config.files]
    named = dict.fromkeys((*stated.key, *stated.columns, *stated.rename, *more))
    if named and not any(file.fault for file in files):
        present = {name.replace("[]", "") for file in files for name in kinds(file.schema)}
        for column in named:
            is_key_in_json = column in stated.rename and column.partition(".")[0] in present
            if column.replace("[]", "") not in present and not is_key_in_json:
                yield f"no file has a column {column}", place
    for name in stated.rename.values():
        if not any(config.spec.table.column(name) for config in configs):
            yield f"`rename` gives {name}, which is no column of the benchmark's", place
