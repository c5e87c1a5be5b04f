"""Read the text files that people edit, and change some keys of a YAML file without touching the others."""

import hashlib
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

from behaviorkit.base.errors import InputError
from behaviorkit.repo.tree import Tree

MAX_BYTES = 32 << 20
MARK = "Written by `behaviorbench describe`"
"""In every generated text file. A file of the same name without it is someone else's."""
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_text(tree: Tree, path: str) -> str | None:
    """The file's text, however an editor saved it; None if there is no such file. UTF-8 keeps its line ends."""
    if not tree.exists(path):
        return None
    with tree.open(path) as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{tree.where(path)}: over {MAX_BYTES >> 20} MiB, which no metadata is. Restore the file.")
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode("utf-8-sig")
    from behaviorkit import files as userfiles

    return userfiles.read_text(tree.local(path))


def decode(content: bytes) -> str:
    """The text as best it can be read, for a caller that must not fail on it."""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return content.decode(encoding, errors="replace").replace("\r\n", "\n")


def read_json(tree: Tree, path: str) -> dict[str, Any]:
    text = read_text(tree, path)
    return {} if text is None else parse_json(text, tree.where(path))


def parse_json(text: str, where: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{where}, line {error.lineno}: not JSON ({error.msg}). Fix the line.") from None
    except RecursionError:
        raise InputError(f"{where}: nested too deeply to be read. Restore the file.") from None
    if not isinstance(value, dict):
        raise InputError(f"{where}: not a JSON object. Restore the file.")
    return value


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str) + "\n"


def parse_yaml(text: str, where: str, first_line: int = 1) -> dict[str, Any]:
    try:
        value = yaml.load(text, _LOADER)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{where}, line {mark.line + first_line}" if mark else where
        reason = str(getattr(error, "problem", None) or error).splitlines()[0]
        raise InputError(f"{place}: not YAML ({reason}). Fix it; text with a colon in it needs quotes.") from None
    if not isinstance(value, dict | None):
        raise InputError(f"{where}: the YAML is not a mapping. Write it as `key: value` lines.")
    return value or {}


def fingerprint(value: Any) -> str:
    """Tells whether a value is still what a template gave. The letter keeps YAML from reading it as a number."""
    return "t" + hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:8]


class Rows(list):
    """A list that is written with each item on one line."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=">" if len(text) > 90 else None)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Rows, _Dumper.represent_list)


def _dump(key: str, value: Any) -> str:
    options: dict[str, Any] = {"Dumper": _Dumper, "sort_keys": False, "allow_unicode": True}
    if isinstance(value, Rows) and value:
        return f"{key}:\n" + "".join(
            "- " + yaml.dump(row, default_flow_style=True, width=math.inf, **options) for row in value
        )
    return yaml.dump({key: value}, width=110, **options)


def set_keys(text: str, values: Mapping[str, Any]) -> str:
    """YAML `text` with these top-level keys set. Comments and the spelling of other keys stay."""
    before = yaml.load(text, _LOADER) or {}
    changes = {key: value for key, value in values.items() if key not in before or before[key] != value}
    if not changes:
        return text
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
    root = yaml.compose(text, _LOADER)
    keys = [key for key, _ in root.value] if isinstance(root, yaml.MappingNode) else []
    starts = [key.start_mark.line for key in keys]
    for key, start, end in reversed(list(zip(keys, starts, [*starts[1:], len(lines)], strict=False))):
        if key.value in changes:
            while end > start + 1 and lines[end - 1][0] in "#\n":
                end -= 1
            lines[start:end] = [_dump(key.value, changes[key.value])]
    spliced = "".join(lines + [_dump(key, value) for key, value in changes.items() if key not in before])
    with suppress(yaml.YAMLError):
        if yaml.load(spliced, _LOADER) == before | changes:
            return spliced
    # Flow style, an indented root or a shared anchor: the keys cannot be cut apart by lines.
    return "".join(_dump(key, value) for key, value in (before | changes).items())
