"""metadata/dataset.yaml: what a dataset's owners say of its tables, and which findings they accept."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import yaml
from fsspec.utils import glob_translate
from pydantic import AfterValidator, BaseModel, BeforeValidator, StringConstraints, ValidationError, model_validator

from behaviorkit.base.errors import FileError, unknown_name
from behaviorkit.dataset.tree import folders_above
from behaviorkit.files.documents import as_list, parse_mapping
from behaviorkit.files.opening import require_encoding

PATH = "metadata/dataset.yaml"
_MENDS = {
    "literal_error": ("its format is newer than this release reads", "Upgrade behaviorbench."),
    "string_type": ("this is not text", "Put it in quotes."),
    "string_pattern_mismatch": ("that is no name for a config", "Use letters, digits, - and _."),
    "bool_parsing": ("this is neither true nor false", "Write one of the two."),
    "dict_type": ("this is not a mapping", "Write it as indented `key: value` lines."),
    "model_type": ("this is not a mapping", "Write it as indented `key: value` lines."),
}
"""What to say for each kind of pydantic's errors."""
_WAIVER_MEND = (
    "a waiver has a code, a reason and perhaps a path",
    'Write it as: {code: CODE, path: "GLOB", reason: "WHY"}. Text with a comma needs the quotes.',
)


def matching(pattern: str, paths: Iterable[str]) -> list[str]:
    """The paths that a glob matches, as `datasets` reads globs: * stays inside one folder, and ** does not."""
    try:
        return list(filter(re.compile(glob_translate(pattern)).match, paths))
    except (ValueError, re.error):
        return []


def covers(patterns: Iterable[str], path: str) -> bool:
    """Whether a glob matches the path, or a folder above it."""
    places = [place.rstrip("/") for place in (*folders_above(path), path)]
    return any(pattern in places or matching(pattern, places) for pattern in map(posixpath.normpath, patterns))


def split_patterns(data_files: Any, data_dir: Any = None) -> dict[str, list[str]]:
    """Each split's globs, from any of the forms that `data_files` may take in a card."""
    if isinstance(data_files, dict):
        pairs = list(data_files.items())
    else:
        pairs = []
        for item in as_list(data_files):
            pairs.append((item.get("split"), item.get("path")) if isinstance(item, dict) else ("train", item))
    patterns: dict[str, list[str]] = {}
    for split, paths in pairs:
        joined = (posixpath.join(str(data_dir or ""), str(path)) for path in as_list(paths))
        patterns.setdefault(str(split), []).extend(map(posixpath.normpath, joined))
    return patterns


def _split_name(name: str) -> str:
    if not re.fullmatch(r"\w+", name) or name == "all":
        raise ValueError(f'"{name}" is no name for a split. Use letters, digits and _.')
    return name


def _one_of(*allowed: str) -> AfterValidator:
    def require(value: str) -> str:
        if value not in allowed:
            raise ValueError(f'"{value}" cannot stand here. Write {" or ".join(map(repr, allowed))}.')
        return value

    return AfterValidator(require)


_Texts = Annotated[tuple[str, ...], BeforeValidator(as_list)]
_SplitName = Annotated[str, AfterValidator(_split_name)]
_ConfigName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class _Section(BaseModel, extra="allow", frozen=True, defer_build=True):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values or {}
        return {key: value for key, value in values.items() if value or key not in cls.model_fields}


class ConfigSettings(_Section, frozen=True):
    data_files: Annotated[dict[_SplitName, list[str]], BeforeValidator(lambda value: split_patterns(value))] = {}
    """Each split's globs. With none, the config's files are found as if nothing were said of it."""
    description: str = ""
    key: _Texts = ()
    columns: dict[str, str] = {}
    """What each column means."""
    rename: dict[str, str] = {}
    """A column's name in the files, to the name that the benchmark has for it."""


class Waiver(_Section, extra="forbid", frozen=True, str_strip_whitespace=True):
    code: str
    path: str = ""
    """A glob, or empty for every file."""
    reason: str


class Settings(_Section, frozen=True):
    format_version: Literal["1"] = "1"
    configs: dict[_ConfigName, ConfigSettings] = {}
    columns: dict[str, str] = {}
    rename: dict[str, str] = {}
    """These two hold for every config."""
    exclude: _Texts = ()
    include: _Texts = ()
    encoding: Annotated[str | None, AfterValidator(require_encoding)] = None
    header: dict[str, _Texts] = {}
    """Globs of CSV files that have no header, or of JSON whose rows are lists, to the names of their columns."""
    unquoted: _Texts = ()
    decimal_mark: Annotated[str | None, _one_of(".", ",")] = None
    types: dict[str, Annotated[str, _one_of("string", "int64", "float64", "bool")]] = {}
    """The type of a column, in every text file that has it."""
    default_split: _SplitName | None = None
    """The split of a table whose files name none."""
    short_card: bool = False
    """The card's YAML is to hold only what loading needs."""
    waive: Annotated[tuple[Waiver, ...], BeforeValidator(as_list)] = ()

    def of(self, *names: str) -> ConfigSettings:
        """What holds for the config that goes by these names."""
        own = next((self.configs[name] for name in names if name in self.configs), ConfigSettings())
        return own.model_copy(update={"columns": self.columns | own.columns, "rename": self.rename | own.rename})

    def unknown_keys(self) -> Iterator[str]:
        """A message for each key that means nothing here. In someone else's dataset, the file may serve another end."""
        sections: dict[str, _Section] = {"": self}
        for name, config in self.configs.items():
            sections[f"configs, {name}"] = config
        for place, section in sections.items():
            for key in section.model_extra or ():
                yield str(unknown_name("key", key, type(section).model_fields, place))


class _Loader(yaml.BaseLoader):
    """Every value is text, so that a config may be called `no`.

    A key that is given twice gets both its values, so that lines can be pasted at the end of the file.
    """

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
    try:
        return Settings.model_validate(read_values(text, name))
    except ValidationError as errors:
        error = errors.errors()[0]
        steps = [f"item {step + 1}" if isinstance(step, int) else step for step in error["loc"] if step != "[key]"]
        own_words = error["msg"].removeprefix("Value error, ").partition(". ")[::2]
        reason, mend = _MENDS.get(error["type"], own_words)
        if steps[0] == "waive":
            (reason, mend), steps = _WAIVER_MEND, steps[:2]
        raise FileError(name, reason, mend, ", ".join(steps)) from None
