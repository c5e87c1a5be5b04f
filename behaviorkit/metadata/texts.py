"""Writing the text files that people also edit: some keys of a YAML file change, and the others are not touched.

The keys are spliced in as lines. A round-trip YAML library would drop the comment that follows a replaced value.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

from behaviorkit.base.errors import FileError
from behaviorkit.dataset.dataset import Dataset
from behaviorkit.dataset.declarations import GENERATOR
from behaviorkit.files.documents import YamlLoader
from behaviorkit.files.writing import yaml_text

MARK = "Written by `behaviorbench describe`"
"""In every generated text file. A file of the same name without it is someone else's."""
ORIGINALS = "metadata/original"
"""Where the owners' file goes when a generated one takes its place."""


def is_generated(dataset: Dataset, path: str) -> bool:
    """Whether there is a file here that `describe` wrote. One that cannot be read is someone else's."""
    with suppress(FileError):
        text = dataset.text(path) or ""
        return MARK in text or bool(re.search(rf'"generator":\s*"{GENERATOR}"', text))
    return False


def is_owners(dataset: Dataset, path: str) -> bool:
    return dataset.tree.exists(path) and not is_generated(dataset, path)


def original_of(path: str) -> str:
    return f"{ORIGINALS}/{path.removeprefix('metadata/')}"


def owners_json(dataset: Dataset, path: str) -> dict[str, Any]:
    """The owners' own file of this name: in its place, or where it was put aside. It is empty if there is none."""
    return dataset.json(path if is_owners(dataset, path) else original_of(path))


def filled(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that have a value."""
    return {key: value for key, value in values.items() if value not in (None, "", [])}


def to_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str) + "\n"


def fingerprint(value: Any) -> str:
    """Tells whether a value is still what a template gave. The letter keeps YAML from reading it as a number."""
    return "t" + hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:8]


class OnePerLine(list):
    """A list that is written with each item on one line."""


def _dump(key: str, value: Any) -> str:
    if isinstance(value, OnePerLine) and value:
        return f"{key}:\n" + "".join(f"- {yaml_text(row, on_one_line=True)}" for row in value)
    return yaml_text({key: value})


def set_keys(text: str, values: Mapping[str, Any]) -> str:
    """YAML `text` with these top-level keys set. Comments and the spelling of other keys stay."""
    before = yaml.load(text, YamlLoader) or {}
    changes = {key: value for key, value in values.items() if key not in before or before[key] != value}
    if not changes:
        return text
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
    end = len(lines)
    root = yaml.compose(text, YamlLoader)
    for key, _ in reversed(root.value if root else ()):
        start = key.start_mark.line
        if key.value in changes:
            while end > start + 1 and lines[end - 1][0] in "#\n":  # these lead up to the next key
                end -= 1
            lines[start:end] = [_dump(key.value, changes[key.value])]
        end = start
    spliced = "".join(lines + [_dump(key, value) for key, value in changes.items() if key not in before])
    with suppress(yaml.YAMLError):
        if yaml.load(spliced, YamlLoader) == before | changes:
            return spliced
    # Flow style, an indented root or a shared anchor: the keys cannot be cut apart by lines.
    return "".join(_dump(key, value) for key, value in (before | changes).items())
