"""A config and its splits."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa

from behaviorkit.base.errors import unknown_name
from behaviorkit.base.work import cached
from behaviorkit.dataset import layout, roles
from behaviorkit.dataset.declarations import ConfigSpec
from behaviorkit.dataset.file import File
from behaviorkit.dataset.layout import Placement
from behaviorkit.files import tables

if TYPE_CHECKING:
    from behaviorkit.dataset.dataset import Dataset


class Config:
    """A table with its splits."""

    def __init__(self, dataset: "Dataset", spec: ConfigSpec, placement: Placement) -> None:
        self.dataset = dataset
        self.spec = spec
        self.placement = placement
        self.name = spec.aliases[0] if spec.aliases else spec.name
        """The name that `load_dataset` takes."""
        self.is_declared = bool(spec.table.columns)
        """Whether it is one of a known benchmark's own tables."""
        self.settings = dataset.settings.of(spec.name, *spec.aliases)
        names = [name for name in (*spec.stems, *placement) if placement.get(name)]
        self.splits = {name: Split(self, name, placement[name]) for name in names}
        self.files = [file for split in self.splits.values() for file in split.all_files]
        """Every file, in every format."""

    def split(self, name: str) -> "Split":
        """A split that a user names. One that is not there, or lacks a shard, is refused."""
        if name not in self.splits:
            raise unknown_name("split", name, self.splits, f"{self.dataset.name}, {self.spec.name}")
        for fault in layout.shard_faults(self.dataset.tree.where(file.path) for file in self.splits[name].files):
            raise fault
        return self.splits[name]

    @property
    def is_readable(self) -> bool:
        """Whether `Dataset.read_all` met no fault in any of its files."""
        return not any(file.fault for file in self.files)

    @property
    def read_files(self) -> list[File]:
        """The files that the splits are read from, each once."""
        return list(dict.fromkeys(file for split in self.splits.values() for file in split.files))

    @property
    def filled(self) -> dict[str, list[File]]:
        """The files that each split is read from, without the files and the splits that have no rows."""
        return {name: [file for file in self.splits[name].files if file.rows] for name in self.rows}

    @property
    def filled_files(self) -> list[File]:
        return [file for file in self.read_files if file.rows]

    @property
    def rows(self) -> dict[str, int]:
        return {name: split.rows for name, split in self.splits.items() if split.rows}

    @cached
    def schema(self) -> pa.Schema:
        """One schema for all the splits."""
        return self.schema_of(self.filled_files)

    @cached
    def index_columns(self) -> list[str]:
        """The columns that are only row numbers, which a release leaves out."""
        return tables.index_columns([file.table for file in self.filled_files])

    def schema_of(self, files: Iterable[File]) -> pa.Schema:
        """One schema that holds every value in these files. The benchmark's types settle what text leaves open."""
        return tables.common_schema((file.table.scan for file in files), self.declared_schema)

    @property
    def declared_schema(self) -> pa.Schema:
        """The benchmark's type for each column that may have a role."""
        types: dict[str, pa.DataType] = {}
        for _, role in self.possible_roles(self.dataset.has_record):
            if not role.field:
                types.setdefault(role.stored, role.column.arrow)
            elif self.dataset.has_record and (answer := self.spec.table.column(role.stored)):
                types.setdefault(role.stored, answer.arrow)
        return pa.schema(types)

    def possible_roles(self, is_ours: bool) -> list[tuple[str, roles.Role]]:
        return roles.candidates(self.spec.table, self.settings.rename, is_ours)

    def roles_in(self, schema: pa.Schema) -> dict[str, roles.Role]:
        """The roles that its files have under this schema."""
        return roles.assign(self.possible_roles(not self.dataset.is_published), schema)

    def key_roles(self, schema: pa.Schema) -> list[roles.Role]:
        """The benchmark's key, if these columns have all of it."""
        found = self.roles_in(schema)
        wanted = [column.role for column in self.spec.table.columns if column.name in self.spec.table.key]
        return [found[name] for name in wanted] if found.keys() >= set(wanted) else []

    def key(self, schema: pa.Schema) -> tuple[str, ...]:
        """The columns that tell rows apart, as this schema names them.

        A key is never guessed: the owners name it in dataset.yaml, or else the benchmark declares it.
        """
        return self.settings.key or tuple(role.stored for role in self.key_roles(schema))

    @property
    def is_key_stated(self) -> bool:
        """Whether the makers of these rows vouch for the key. Otherwise it is only this project's rule."""
        key = self.key_roles(self.schema)
        return bool(self.settings.key) or roles.is_breach_an_error(key, all(role.column.published for role in key))

    @property
    def description(self) -> str:
        if self.settings.description:
            return self.settings.description
        if self.is_declared:
            return self.spec.stated if self.dataset.is_published else self.spec.description
        in_card = str(self.dataset.card.configs.get(self.name, {}).get("description") or "")
        return re.sub(r"(The rows are \w+\. )?Content: [0-9a-f]{12}\.$", "", in_card).strip()

    @property
    def content_hash(self) -> str:
        hashes = [f"{split} {file.sha256}" for split, files in self.filled.items() for file in files]
        return hashlib.sha256("\n".join(hashes).encode()).hexdigest()[:12]


class Split:
    def __init__(self, config: Config, name: str, paths: Iterable[str]) -> None:
        self.config = config
        self.name = name
        self.forms = [list(map(config.dataset.file, form)) for form in layout.by_format(paths)]
        """Its files, once for each format that it is there in."""
        self.files = self.forms[0]
        """The files that it is read from."""
        self.all_files = list(chain(*self.forms))

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    @cached
    def schema(self) -> pa.Schema:
        return self.config.schema_of(self.files)

    def batches(self, schema: pa.Schema, rows: int = 4096) -> Iterator[pa.RecordBatch]:
        return (batch for file in self.files for batch in file.table.batches(schema, rows))
