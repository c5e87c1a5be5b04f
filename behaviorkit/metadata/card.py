"""README.md: the YAML that `load_dataset` reads, and the passages of prose that come from a template."""

import glob
import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from behaviorkit.base.errors import InputError
from behaviorkit.metadata import columns, texts
from behaviorkit.metadata.contents import Contents, Described

_FRONT = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_PASSAGE = re.compile(
    r"^<!-- describe:(?P<name>\w+)(?: (?P<stamp>\w+))? -->\n(?P<body>.*?)^<!-- /describe:(?P=name) -->",
    re.DOTALL | re.MULTILINE,
)


def split(text: str) -> tuple[str, str]:
    """A card's YAML and its prose."""
    text = re.sub(r"\r\n?", "\n", text)
    front = _FRONT.match(text)
    return (front[1], text[front.end() :]) if front else ("", text)


def read_keys(text: str, where: str) -> dict[str, Any]:
    front, prose = split(text)
    if not front and re.match(r"\s*---[ \t]*\n[\w-]+:", prose):
        raise InputError(f"{where}: the YAML at the top has no end. Put a line with --- after it.")
    return texts.parse_yaml(front, where, first_line=2)


def join(front: str, prose: str) -> str:
    return f"---\n{front}---\n{prose}"


def with_passage(text: str, name: str) -> str:
    """The card, with an empty passage at the top of its prose unless it has that passage."""
    front, prose = split(text)
    if any(passage["name"] == name for passage in _PASSAGE.finditer(prose)):
        return text
    return join(front, f"<!-- describe:{name} -->\n<!-- /describe:{name} -->\n\n{prose}")


def update(
    current: str | None, template: str, contents: Contents, facts: Collection[str], where: str
) -> tuple[str, list[str]]:
    """The card, and a warning for each edited passage whose template has changed since.

    The template's keys fill gaps, but those in `facts` are always taken.
    """
    text = template if current is None else current
    present = read_keys(text, where)
    gaps = {key: value for key, value in read_keys(template, where).items() if key not in present or key in facts}
    loadable = [one for one in contents.configs if one.loadable]
    generated = {
        "configs": texts.Rows(_config(one, contents.origin, one is loadable[0]) for one in loadable),
        "dataset_info": texts.Rows(map(_info, loadable)),
    }
    front, prose = split(text)
    fresh = {passage["name"]: passage["body"] for passage in _PASSAGE.finditer(template)}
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

    card = join(texts.set_keys(front, gaps | generated), _PASSAGE.sub(refresh, prose))
    return card.replace("\n", "\r\n") if text.count("\r\n") * 2 > text.count("\n") else card, warnings


def _config(one: Described, origin: str, default: bool) -> dict[str, Any]:
    def paths(split: str) -> str | list[str]:
        patterns = [glob.escape(file.path) for file in one.files[split]]
        return patterns[0] if len(patterns) == 1 else patterns

    rows = "" if origin == "published" else f" The rows are {origin}."
    return {
        "config_name": one.name,
        **({"default": True} if default else {}),
        # `datasets` keys its cache of a folder on the card alone: without the hash it would serve an old build's rows.
        "description": f"{one.config.description}{rows} Content: {one.digest}.",
        "data_files": [{"split": split, "path": paths(split)} for split in one.files],
    }


def _info(one: Described) -> dict[str, Any]:
    splits = [
        {"name": split, "num_bytes": sum(file.unpacked for file in one.files[split]), "num_examples": rows}
        for split, rows in one.rows.items()
    ]
    try:
        return {"config_name": one.name, "features": _features(one.schema), "splits": splits}
    except NotImplementedError:
        return {"config_name": one.name, "splits": splits}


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
        raise NotImplementedError  # `datasets` then takes the features from the files
    return {"dtype": columns.dtype(kind)}
