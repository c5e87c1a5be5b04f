"""Writing README.md: the YAML that `load_dataset` reads, and the passages of prose that come from a template."""

import glob
import re
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from behaviorkit.files.documents import as_list
from behaviorkit.files.parquetfile import unpacked_size
from behaviorkit.files.values import dtype
from behaviorkit.metadata import texts
from behaviorkit.metadata.contents import Contents, Described
from behaviorkit.repo.card import content_hash, entries, join, read_keys, split

_MEDIA = ("image", "audio", "video", "pdf")
_PASSAGE = re.compile(
    r"^<!-- describe:(?P<name>\w+)(?: (?P<stamp>\w+))? -->\n(?P<body>.*?)^<!-- /describe:(?P=name) -->",
    re.DOTALL | re.MULTILINE,
)


def with_passage(text: str, name: str) -> str:
    """The card, with an empty passage at the top of its prose unless it has that passage."""
    front, prose = split(text)
    if any(passage["name"] == name for passage in _PASSAGE.finditer(prose)):
        return text
    return join(front, f"<!-- describe:{name} -->\n<!-- /describe:{name} -->\n\n{prose}")


def update(
    current: str | None, template: str, contents: Contents, facts: Collection[str], where: str
) -> tuple[str, list[str]]:
    """The card, and a warning for each config that it lost and each edited passage whose template has changed.

    The template's keys fill gaps, but those in `facts` are always taken.
    """
    text = template if current is None else current
    present = read_keys(text, where)
    gaps = {key: value for key, value in read_keys(template, where).items() if key not in present or key in facts}
    generated = {key: rows for key, rows in _listings(contents, present).items() if rows or key in present}
    front, prose = split(text)
    fresh = {passage["name"]: passage["body"] for passage in _PASSAGE.finditer(template)}
    listed = entries(generated)
    warnings = [
        f"README.md: the config {name} was taken out of the card, since its files are gone or are in another config."
        for name, entry in entries(present).items()
        if name not in listed and not content_hash(entry)
    ]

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

    card = join(texts.set_keys(front, gaps | generated), _PASSAGE.sub(refresh, prose))
    return card.replace("\n", "\r\n") if text.count("\r\n") * 2 > text.count("\n") else card, warnings


def _listings(contents: Contents, present: Mapping[str, Any]) -> dict[str, texts.Rows]:
    """`configs` and `dataset_info`. The owners' own entries stay for as long as a config has no Parquet files."""
    configs, infos, loadable = texts.Rows(), texts.Rows(), contents.loadable
    their_configs, their_infos = entries(present), entries(present, "dataset_info")
    for config in contents.configs:
        if config.reader != "parquet" and config.name in their_configs and not content_hash(their_configs[config.name]):
            configs.append(their_configs[config.name])
            infos += [their_infos[config.name]] if config.name in their_infos else []
        elif config in loadable:
            configs.append(_config(config, default=not configs))
            if config.reader == "parquet" and not contents.survey.tree.settings.short_card:
                infos.append(_info(config, their_infos.get(config.name, {})))
    return {"configs": configs, "dataset_info": infos}


def _config(config: Described, default: bool) -> dict[str, Any]:
    def paths(split: str) -> str | list[str]:
        patterns = [glob.escape(file.path) for file in config.files[split]]
        return patterns[0] if len(patterns) == 1 else patterns

    description = config.description + f" The rows are {config.survey.origin}." * config.survey.built_here
    description *= not config.survey.tree.settings.short_card
    return {
        "config_name": config.name,
        **({"default": True} if default else {}),
        # `datasets` keys its cache of a folder on the card alone: without the hash it would serve an old build's rows.
        "description": f"{description} Content: {config.survey.content_hash(config.found)}.".strip(),
        "data_files": [{"split": split, "path": paths(split)} for split in config.files],
    }


def _info(config: Described, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """A config's entry in `dataset_info`.

    Class labels and media are features that Arrow's types do not show, so what the owners gave for them is kept.
    """
    splits = [
        {
            "name": split,
            "num_bytes": sum(unpacked_size(file.footer) for file in config.files[split]),
            "num_examples": rows,
        }
        for split, rows in config.rows.items()
    ]
    theirs = {
        feature.get("name"): feature
        for feature in as_list(earlier.get("features"))
        if isinstance(feature, dict) and ("'class_label'" in str(feature) or _is_media(feature.get("dtype")))
    }
    schemas = [file.schema for files in config.files.values() for file in files]
    if not theirs and b"huggingface" in (schemas[0].metadata or {}) and all(map(schemas[0].equals, schemas)):
        return {"config_name": config.name, "splits": splits}
    try:
        features = [theirs.get(feature["name"], feature) for feature in _features(config.schema)]
    except _NoYamlForm:
        return {"config_name": config.name, "splits": splits}
    return {"config_name": config.name, "features": features, "splits": splits}


def _is_media(kind: Any) -> bool:
    return isinstance(kind, dict) or kind in _MEDIA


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
