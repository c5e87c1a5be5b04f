"""Writing README.md: the YAML that `load_dataset` reads, and the passages of prose that come from a template."""

import glob
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from behaviorkit.base.errors import FileError
from behaviorkit.dataset.card import CARD, Card, join_front, split_front
from behaviorkit.dataset.dataset import Config, Dataset
from behaviorkit.files import tables
from behaviorkit.files.documents import as_objects
from behaviorkit.files.parquetfile import unpacked_size
from behaviorkit.files.values import dtype
from behaviorkit.metadata import texts

_MEDIA = ("image", "audio", "video", "pdf")
_PASSAGE = re.compile(
    r"^<!-- describe:(?P<name>\w+)(?: (?P<stamp>\w+))? -->\n(?P<body>.*?)^<!-- /describe:(?P=name) -->",
    re.DOTALL | re.MULTILINE,
)


def with_passage(text: str, name: str) -> str:
    """The card, with an empty passage at the top of its prose unless it has that passage."""
    front, prose = split_front(text)
    if any(passage["name"] == name for passage in _PASSAGE.finditer(prose)):
        return text
    return join_front(front, f"<!-- describe:{name} -->\n<!-- /describe:{name} -->\n\n{prose}")


def update(dataset: Dataset, template: Card) -> tuple[Card, list[str]]:
    """The card, and a warning for each config that it lost and each edited passage whose template has changed.

    The template's keys fill gaps. Those that state facts about a built tree's rows are always taken.
    """
    card = dataset.card.readable() if dataset.tree.exists(CARD) else template
    facts = () if dataset.is_published else dataset.benchmark.card_facts
    gaps = {key: value for key, value in template.keys.items() if key not in card.keys or key in facts}
    listings = {key: rows for key, rows in _listings(dataset, card).items() if rows or key in card.keys}
    fresh = {passage["name"]: passage["body"] for passage in _PASSAGE.finditer(template.prose)}
    warnings = []

    def refresh(passage: re.Match[str]) -> str:
        name, body = passage["name"], passage["body"]
        if name not in fresh:
            return passage[0]
        stamp = texts.fingerprint(fresh[name])
        if not body.strip() or passage["stamp"] in (None, texts.fingerprint(body)):
            body = fresh[name]
        elif passage["stamp"] != stamp:
            warnings.append(f"README.md: the tree changed, and the edited passage `{name}` was kept. Read it again.")
        return f"<!-- describe:{name} {stamp} -->\n{body}<!-- /describe:{name} -->"

    text = join_front(texts.set_keys(card.front, gaps | listings), _PASSAGE.sub(refresh, card.prose))
    has_windows_ends = card.text.count("\r\n") * 2 > card.text.count("\n")
    updated = Card(text.replace("\n", "\r\n") if has_windows_ends else text)
    for name in card.configs:
        if name not in updated.configs and not card.content_hash(name):
            why = "since its files are gone or are in another config"
            warnings.append(f"README.md: the config {name} was taken out of the card, {why}.")
    return updated, warnings


def reader_of(config: Config) -> str | None:
    """The one reader of `datasets` that gives this config's rows, if there is one."""
    files = [file for file in config.read_files if file.rows]
    readers = {"json" if tables.is_json(file.path) else tables.format_of(file.path) for file in files}
    is_assumed = any(note.code == "file-assumed" for file in files for note in file.notes)
    is_plain = all(file.table.scan.is_plain for file in files) and not is_assumed
    return readers.pop() if len(readers) == 1 and is_plain else None


def loadable(dataset: Dataset) -> list[Config]:
    """The configs that the card can list, since `datasets` reads all of a repo's configs with one reader.

    It guesses the types in text files, so a benchmark's are never listed, and others only for want of Parquet.
    """
    readers = {config: reader for config in dataset.configs.values() if (reader := reader_of(config))}
    chosen = next(iter(readers.values()), None)
    if "parquet" in readers.values() or dataset.benchmark.is_known:
        chosen = "parquet"
    return [config for config, reader in readers.items() if reader == chosen]


def _listings(dataset: Dataset, card: Card) -> dict[str, texts.OnePerLine]:
    """`configs` and `dataset_info`. The owners' own entries stay for as long as a config has no Parquet files."""
    configs, infos, listable = texts.OnePerLine(), texts.OnePerLine(), loadable(dataset)
    for name, config in dataset.configs.items():
        is_parquet = reader_of(config) == "parquet"
        if is_parquet and card.reading(name).keys() & {"columns", "filters"}:
            reason = "it loads only a part of its Parquet files, and the card that is written here would load all"
            mend = "Save that part as Parquet, and remove `columns` and `filters`."
            raise FileError(dataset.tree.where(CARD), reason, mend, f"configs, {name}")
        is_theirs = name in card.configs and not card.content_hash(name)
        if config.filled and not is_parquet and (is_theirs or card.reading(name)):
            entry = card.configs.get(name, {})
            configs.append(entry if is_theirs else entry | _config(config, default=not configs))
            infos += [card.infos[name]] if name in card.infos else []
        elif config in listable:
            configs.append(_config(config, default=not configs))
            if is_parquet and not dataset.settings.short_card:
                infos.append(_info(config, card.infos.get(name, {})))
    return {"configs": configs, "dataset_info": infos}


def _config(config: Config, default: bool) -> dict[str, Any]:
    dataset, description = config.dataset, config.description
    if dataset.settings.short_card:
        description = ""
    elif not dataset.is_published:
        description += f" The rows are {dataset.origin}."
    data_files = []
    for split, files in config.filled.items():
        paths = [glob.escape(file.path) for file in files]
        data_files.append({"split": split, "path": paths if len(paths) > 1 else paths[0]})
    return {
        "config_name": config.name,
        **({"default": True} if default else {}),
        # `datasets` keys its cache of a folder on the card alone: without the hash it would serve an old build's rows.
        "description": f"{description} Content: {config.content_hash}.".strip(),
        "data_files": data_files,
    }


def _info(config: Config, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """A config's entry in `dataset_info`.

    Class labels and media are features that Arrow's types do not show, so what the owners gave for them is kept.
    """
    splits = []
    for split, rows in config.rows.items():
        size = sum(unpacked_size(file.table.scan.footer) for file in config.filled[split])
        splits.append({"name": split, "num_bytes": size, "num_examples": rows})
    theirs = {feature.get("name"): feature for feature in as_objects(earlier.get("features")) if _is_special(feature)}
    info: dict[str, Any] = {"config_name": config.name}
    schemas = [file.schema for file in config.filled_files]
    is_in_files = b"huggingface" in (schemas[0].metadata or {}) and all(map(schemas[0].equals, schemas))
    if theirs or not is_in_files:
        with suppress(_NoYamlForm):
            info["features"] = [theirs.get(feature["name"], feature) for feature in _features(config.schema)]
    return info | {"splits": splits}


def _is_special(feature: Mapping[str, Any]) -> bool:
    kind = feature.get("dtype")
    return "'class_label'" in str(feature) or isinstance(kind, dict) or kind in _MEDIA


class _NoYamlForm(Exception):
    """A type is not written out here. Without features in the card, `datasets` takes them from the files."""


def _features(fields: pa.Schema | pa.StructType) -> list[dict[str, Any]]:
    """What `datasets` would write. It is done here because importing `datasets` takes longer than all of `describe`."""
    return [{"name": field.name, **_feature(field.type)} for field in fields]


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if pa.types.is_dictionary(kind):
        return _feature(kind.value_type)
    if pa.types.is_struct(kind):
        return {"struct": _features(kind)}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        item = _feature(kind.value_type)
        return {"list" if pa.types.is_list(kind) else "large_list": item.get("dtype") or item.get("struct") or item}
    if pa.types.is_nested(kind) or pa.types.is_fixed_size_binary(kind) or isinstance(kind, pa.BaseExtensionType):
        raise _NoYamlForm
    return {"dtype": dtype(kind)}
