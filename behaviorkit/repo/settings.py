"""metadata/dataset.yaml: what a dataset's owners say of its tables, and which findings they accept."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml
from fsspec.utils import glob_translate

from behaviorkit.base.errors import FileError, InputError, unknown_name
from behaviorkit.files.documents import as_list, parse_mapping
from behaviorkit.files.opening import require_encoding

PATH = "metadata/dataset.yaml"
FORMAT_VERSION = 1
_KEYS = (
    "format_version",
    "configs",
    "columns",
    "rename",
    "exclude",
    "include",
    "encoding",
    "header",
    "unquoted",
    "short_card",
    "waive",
)
_CONFIG_KEYS = ("data_files", "description", "key", "columns", "rename")
_WAIVER_KEYS = ("code", "path", "reason")


@dataclass(frozen=True)
class ConfigSettings:
    patterns: Mapping[str, list[str]] = field(default_factory=dict)
    """Each split's globs. With none, the config's files are found as if nothing were said of it."""
    description: str = ""
    key: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    """What each column means."""
    rename: Mapping[str, str] = field(default_factory=dict)
    """A column's name in the files, to the name that the benchmark has for it."""


@dataclass(frozen=True)
class Waiver:
    code: str
    path: str
    """A glob, or empty for every file."""
    reason: str


@dataclass(frozen=True)
class Settings:
    configs: Mapping[str, ConfigSettings] = field(default_factory=dict)
    shared: ConfigSettings = ConfigSettings()
    """The `columns` and `rename` that hold for every config."""
    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    encoding: str | None = None
    header: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Globs of CSV files that have no header, to the names of their columns."""
    unquoted: tuple[str, ...] = ()
    short_card: bool = False
    """The card's YAML is to hold only what loading needs."""
    waivers: tuple[Waiver, ...] = ()
    ignored: tuple[str, ...] = ()
    """A message for each key that means nothing here. In someone else's dataset, this file may serve another end."""

    def of(self, *names: str) -> ConfigSettings:
        """What holds for the config that goes by these names."""
        own = next((self.configs[name] for name in names if name in self.configs), ConfigSettings())
        columns, rename = {**self.shared.columns, **own.columns}, {**self.shared.rename, **own.rename}
        return ConfigSettings(own.patterns, own.description, own.key, columns, rename)


def matching(pattern: str, paths: Iterable[str]) -> list[str]:
    """The paths that a glob matches, as `datasets` reads globs: * stays inside one folder, and ** does not."""
    try:
        return list(filter(re.compile(glob_translate(pattern)).match, paths))
    except (ValueError, re.error):
        return []


def covers(patterns: Iterable[str], path: str) -> bool:
    """Whether a glob matches the path, or a folder above it."""
    parts = path.split("/")
    places = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
    cleaned = (posixpath.normpath(pattern) for pattern in patterns)
    return any(pattern in places or matching(pattern, places) for pattern in cleaned)


def split_patterns(data_files: Any, data_dir: Any = None) -> dict[str, list[str]]:
    """Each split's globs, from any of the forms that `data_files` may take in a card."""
    if isinstance(data_files, dict):
        pairs = list(data_files.items())
    else:
        items = as_list(data_files)
        pairs = [(one.get("split"), one.get("path")) if isinstance(one, dict) else ("train", one) for one in items]
    patterns: dict[str, list[str]] = {}
    for split, paths in pairs:
        joined = (posixpath.join(str(data_dir or ""), str(path)) for path in as_list(paths))
        patterns.setdefault(str(split), []).extend(map(posixpath.normpath, joined))
    return patterns


class _Loader(yaml.BaseLoader):
    """Every value is text, so that a config may be called `no`. A key that is given twice gets both its values,
    so that lines can be pasted at the end of the file."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[Any, Any] = {}
        for key, value in node.value:
            mapping = _merged(mapping, {str(self.construct_object(key, True)): self.construct_object(value, True)})
        return mapping


def _merged(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
    return earlier + later if isinstance(earlier, list) and isinstance(later, list) else later


def read_values(text: str, name: str) -> dict[str, Any]:
    return parse_mapping(text, name, loader=_Loader)


def parse(text: str, name: str) -> Settings:
    return _Parser(name).settings(read_values(text, name))


class _Parser:
    def __init__(self, name: str) -> None:
        self._name = name
        self._ignored: list[str] = []

    def settings(self, values: dict[str, Any]) -> Settings:
        self._mapping(values, "", _KEYS)
        if self._text(values.get("format_version"), "format_version") not in ("", str(FORMAT_VERSION)):
            raise FileError(self._name, "its format is newer than this release reads", "Upgrade behaviorbench.")
        configs = self._mapping(values.get("configs"), "configs")
        headers = self._mapping(values.get("header"), "header")
        waivers = enumerate(as_list(values.get("waive") or None), 1)
        return Settings(
            {name: self._config(name, stated) for name, stated in configs.items()},
            ConfigSettings(
                columns=self._texts_by_name(values, "columns"), rename=self._texts_by_name(values, "rename")
            ),
            self._texts(values.get("exclude"), "exclude"),
            self._texts(values.get("include"), "include"),
            self._encoding(self._text(values.get("encoding"), "encoding")),
            {pattern: self._texts(names, f"header, {pattern}") for pattern, names in headers.items()},
            self._texts(values.get("unquoted"), "unquoted"),
            self._text(values.get("short_card"), "short_card").lower() in ("true", "yes"),
            tuple(self._waiver(stated, f"waive, item {number}") for number, stated in waivers),
            tuple(self._ignored),
        )

    def _encoding(self, name: str) -> str | None:
        try:
            require_encoding(name)
        except InputError:
            raise FileError(
                self._name, f'"{name}" is not an encoding', "Give one such as cp1250.", "encoding"
            ) from None
        return name or None

    def _config(self, name: str, stated: Any) -> ConfigSettings:
        place = f"configs, {name}"
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise FileError(self._name, "that is no name for a config", "Use letters, digits, - and _.", place)
        stated = self._mapping(stated, place, _CONFIG_KEYS)
        patterns = split_patterns(stated.get("data_files") or None)
        for split in patterns:
            if not re.fullmatch(r"\w+", split) or split == "all":
                raise FileError(self._name, f'"{split}" is no name for a split', "Use letters, digits and _.", place)
        return ConfigSettings(
            patterns,
            self._text(stated.get("description"), f"{place}, description"),
            self._texts(stated.get("key"), f"{place}, key"),
            self._texts_by_name(stated, "columns", f"{place}, "),
            self._texts_by_name(stated, "rename", f"{place}, "),
        )

    def _waiver(self, stated: Any, place: str) -> Waiver:
        stated = self._mapping(stated, place, _WAIVER_KEYS)
        waiver = Waiver(*(self._text(stated.get(key), f"{place}, {key}").strip() for key in _WAIVER_KEYS))
        if not waiver.code or not waiver.reason or stated.keys() - set(_WAIVER_KEYS):
            mend = 'Write it as: {code: CODE, path: "GLOB", reason: "WHY"}. Text with a comma needs the quotes.'
            raise FileError(self._name, "a waiver has a code, a reason and perhaps a path", mend, place)
        return waiver

    def _mapping(self, value: Any, place: str, known: tuple[str, ...] = ()) -> dict[str, Any]:
        if not isinstance(value or {}, dict):
            raise FileError(self._name, "this is not a mapping", "Write it as indented `key: value` lines.", place)
        unknown = (key for key in value or {} if known and key not in known)
        self._ignored += [str(unknown_name("key", key, known, place)) for key in unknown]
        return value or {}

    def _text(self, value: Any, place: str) -> str:
        if not isinstance(value or "", str):
            raise FileError(self._name, "this is not text", "Put it in quotes.", place)
        return value or ""

    def _texts(self, value: Any, place: str) -> tuple[str, ...]:
        return tuple(self._text(item, place) for item in as_list(value or None))

    def _texts_by_name(self, stated: dict[str, Any], key: str, prefix: str = "") -> dict[str, str]:
        values = self._mapping(stated.get(key), prefix + key)
        return {name: self._text(value, f"{prefix}{key}, {name}") for name, value in values.items()}
