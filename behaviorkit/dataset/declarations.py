"""What a benchmark declares: columns, tables, the configs that place them in a tree, and the tree's own records."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import unknown_name
from behaviorkit.base.results import Origin

CROISSANT = "croissant.json"
MANIFEST = "metadata/manifest.json"
BUILD_RECORD = "metadata/build.json"
STAGED_RECORD = "metadata/staged.json"
SAMPLE_RECORD = "metadata/sample.json"
"""The record of a reviewers' sample."""
GENERATOR = "behaviorbench"
"""The first word of the `generator` in every record and manifest of ours."""
FORMAT_VERSION = 1
"""Of a built tree. Raise it only together with a reader for the older ones."""
_ORIGIN_KEY = b"behaviorbench.origin"
_SLACK = 1e-9

Type = Literal["string", "int64", "float64", "bool", "struct"]


@dataclass(frozen=True)
class Column:
    """A column or a struct's field. With `is_list`, each cell is a list of `type`."""

    name: str
    type: Type
    description: str
    values: tuple[str, ...] = ()
    """The allowed values; empty for any."""
    fields: tuple["Column", ...] = ()
    is_list: bool = False
    nullable: bool = False
    minimum: float | None = None
    maximum: float | None = None
    published: bool = False
    """The benchmark's publishers state this column; any other is this project's own."""
    stated: str = ""
    """What the publishers say of a published column, where `description` says more than they do."""
    distinct: bool = False
    """Values rarely repeat, so a Parquet dictionary or statistics would only cost time."""
    optional: bool = False
    """A tree that an earlier release built may lack it."""
    serves_as: str = ""
    """Its role, if that is not its name."""
    is_folded: bool = False
    """Case means nothing in it, so it is read in lower case."""
    is_answer: bool = False
    """It is a struct of the label and the number. Other people may store it as JSON text."""

    @property
    def role(self) -> str:
        return self.serves_as or self.name

    def is_under(self, values: np.ndarray) -> np.ndarray:
        return values < (-np.inf if self.minimum is None else self.minimum - _SLACK)

    def is_over(self, values: np.ndarray) -> np.ndarray:
        return values > (np.inf if self.maximum is None else self.maximum + _SLACK)

    @property
    def arrow(self) -> pa.DataType:
        item = pa.struct(arrow_schema(self.fields)) if self.type == "struct" else pa.type_for_alias(self.type)
        return pa.list_(item) if self.is_list else item


def flattened(columns: Iterable[Column], prefix: str = "") -> Iterator[tuple[str, Column]]:
    """Each column and all that is nested in it, by names such as `target.choice` and `retrieved[].wallet`."""
    for column in columns:
        yield prefix + column.name, column
        if column.is_list:
            yield from flattened([replace(column, name="[]", is_list=False)], prefix + column.name)
        else:
            yield from flattened(column.fields, f"{prefix}{column.name}.")


def arrow_schema(columns: Iterable[Column]) -> pa.Schema:
    # Every field is nullable in Arrow because `datasets` has no other kind; `check` enforces `Column.nullable`.
    return pa.schema([(column.name, column.arrow) for column in columns])


@dataclass(frozen=True)
class Table:
    """A kind of row. Several configs may share one."""

    name: str
    description: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    """The columns by which a file of any name is recognised as this table, where `a|b` stands for either.

    A table with none is recognised by its name alone.
    """
    named: tuple[str, ...] = ()
    """The columns that the publishers' tables of this kind are known to have under these names."""
    likely: tuple[str, ...] = ()
    """The roles that a column of other people's gets if it has this project's name and type."""
    unwritten: tuple[Column, ...] = ()
    """Columns that only other people's tables have."""
    order: tuple[str, ...] = ()
    """The roles by which other people's rows are sorted."""

    @property
    def distinct(self) -> list[str]:
        return [column.name for column in self.columns if column.distinct]

    @property
    def schema(self) -> pa.Schema:
        return arrow_schema(self.columns)

    def required_in(self, columns: Collection[str]) -> list[bool]:
        """Whether each of the required columns is among these."""
        return [any(name in columns for name in either.split("|")) for either in self.required]

    def column(self, name: str) -> Column | None:
        return next((column for column in (*self.columns, *self.unwritten) if column.name == name), None)

    def name_of(self, role: str) -> str:
        """The name that this project gives a role's column."""
        return next((column.name for column in (*self.columns, *self.unwritten) if column.role == role), role)


@dataclass(frozen=True)
class ConfigSpec:
    """A table's place in a tree, under the name that `load_dataset` takes."""

    name: str
    description: str
    table: Table
    folder: str
    stems: Mapping[str, str]
    """Each split's file name, without its ending."""
    task: str | None = None
    interface: str | None = None
    """Set on the configs that a model is run on."""
    aliases: tuple[str, ...] = ()
    published_rows: Mapping[str, int] = field(default_factory=dict)
    """The publishers' row count for each split, where they give one."""
    published_sha256: Mapping[str, str] = field(default_factory=dict)
    """The hash of each split's published .jsonl.gz file, where one is known."""
    stated: str = ""
    """What the publishers say of the config, in place of `description`, which holds for trees built here."""
    is_derivable: bool = False
    """In a tree that lacks it, its prompts can be written from the columns of another interface."""

    @property
    def leaderboards(self) -> dict[str, str]:
        """The splits that the Hub could keep a leaderboard for, each with its task's id."""
        if self.interface is None:
            return {}
        if "test" in self.stems:
            return {"test": self.name}
        return {split: f"{self.name}-{split}" for split in self.stems}

    def path(self, split: str, ending: str = ".parquet") -> str:
        """Where this project writes the split when it fits in one file."""
        return f"{self.folder}/{self.stems[split]}{ending}".lstrip("/")


@dataclass(frozen=True)
class Benchmark:
    """A dataset repo's declared contents. The first config is the default. `ANY_DATASET` declares nothing."""

    name: str
    repo_id: str
    configs: tuple[ConfigSpec, ...]
    templates: Path | None = None
    """A folder with origin.txt.j2, README.md.j2, rai.yaml.j2 and release.yaml.j2, and perhaps a LICENSE.

    `metadata.describe` says what they are given. Without one, the templates are those for any dataset.
    """
    schema_pages: Mapping[str, str | None] = field(default_factory=lambda: {"docs/schema.md": None})
    """Each page of schema tables, with the task whose configs it shows (None for all)."""
    card_facts: tuple[str, ...] = ()
    """Keys of the template's card that state facts about a built tree's rows, and so are written anew each time."""
    unit: str | None = None
    """The role that groups rows which belong together. A reviewers' sample takes whole groups."""
    excluded: tuple[str, ...] = ()
    """Lower-case words that mark a folder or a file, at any depth, as no part of the benchmark."""
    root_files: tuple[str, ...] = ()
    """Files at the tree's root that a release ships, beside those that every release does."""

    def spec(self, name: str) -> ConfigSpec | None:
        return next((spec for spec in self.configs if name in (spec.name, *spec.aliases)), None)

    def config(self, name: str) -> ConfigSpec:
        if spec := self.spec(name):
            return spec
        raise unknown_name("config", name, (spec.name for spec in self.configs))

    def excludes(self, path: str) -> bool:
        """Whether the path's name, or that of a folder above it, marks it as excluded. A page may be about anything."""
        named = path.rpartition("/")[0] if path.lower().endswith(".md") else path
        return any(word in named.lower() for word in self.excluded)

    @property
    def is_known(self) -> bool:
        return bool(self.configs)


ANY_DATASET = Benchmark("", "", ())


def undeclared(name: str, folder: str = "") -> ConfigSpec:
    """A config of which nothing is known but where it is."""
    return ConfigSpec(name, "", Table(name, "", ()), folder, {})


def mark(origin: Origin) -> dict[bytes, bytes]:
    """What a Parquet file's footer gets, to say that this project made its rows. It outlives the metadata/ folder."""
    return {} if origin == "published" else {_ORIGIN_KEY: origin.encode()}


def marked_origin(footers: Iterable[Mapping[bytes, bytes] | None]) -> Origin:
    """The origin that these files' footers show. One simulated file among others makes the whole simulated."""
    marks = {footer[_ORIGIN_KEY] for footer in footers if footer and _ORIGIN_KEY in footer}
    if b"simulated" in marks:
        return "simulated"
    return "rebuilt" if marks else "published"
