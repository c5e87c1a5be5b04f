"""A survey as the metadata may state it: what was observed, and what the tree's owners or its builder have said."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from behaviorkit.files import tables
from behaviorkit.metadata import columns
from behaviorkit.metadata.columns import Shape
from behaviorkit.repo import shipping
from behaviorkit.repo.layout import Found
from behaviorkit.repo.spec import Config
from behaviorkit.repo.survey import FileFacts, Survey

MANIFEST = "metadata/manifest.json"
GENERATOR = "behaviorbench"


@dataclass(frozen=True, eq=False)
class Described:
    """A config as it is in one tree."""

    survey: Survey
    found: Found
    meanings: Mapping[str, str]
    """The owners' descriptions of columns."""

    @property
    def config(self) -> Config:
        return self.found.config

    @property
    def name(self) -> str:
        return self.found.name

    @cached_property
    def files(self) -> dict[str, list[FileFacts]]:
        return self.survey.filled(self.found)

    @property
    def rows(self) -> dict[str, int]:
        return self.survey.rows(self.found)

    @cached_property
    def schema(self) -> pa.Schema:
        return self.survey.schema(self.found)

    @cached_property
    def columns(self) -> tuple[Shape, ...]:
        return self.shapes(self.schema)

    def shapes(self, schema: pa.Schema) -> tuple[Shape, ...]:
        declared = {self.found.stored_name(column.name, schema): column for column in self.config.table.columns}
        return columns.shapes(schema, declared, self.meanings, self.survey.built_here)

    @property
    def description(self) -> str:
        if self.found.settings.description:
            return self.found.settings.description
        if self.found.is_declared:
            return self.config.description if self.survey.built_here else self.config.stated
        in_card = str(self.survey.inventory.card_entries.get(self.name, {}).get("description") or "")
        return re.sub(r"(The rows are \w+\. )?Content: [0-9a-f]{12}\.$", "", in_card).strip()

    @property
    def row_description(self) -> str:
        return self.config.table.description if self.survey.built_here else ""

    @property
    def key(self) -> tuple[str, ...]:
        """The config's key, if one is known.

        A key is never guessed: its owners name it, or the benchmark does for columns that are known to be its.
        """
        table = self.config.table
        stated = self.survey.built_here or all(one.published for one in table.columns if one.name in table.key)
        key = self.found.settings.key or tuple(self.found.stored_name(name, self.schema) for name in table.key * stated)
        return key if set(key) <= set(self.schema.names) else ()

    @property
    def reader(self) -> str | None:
        """The one reader of `datasets` that gives this config's rows, if there is one."""
        files = [file for some in self.files.values() for file in some]
        readers = {"json" if tables.is_json(file.path) else tables.format_of(file.path) for file in files}
        plain = all(file.is_plain and file.path not in self.survey.notes for file in files)
        return readers.pop() if len(readers) == 1 and plain else None


@dataclass(frozen=True)
class Contents:
    survey: Survey
    configs: tuple[Described, ...]

    @classmethod
    def of(cls, survey: Survey, meanings: Mapping[str, str]) -> "Contents":
        """Describe every config that has rows.

        `meanings` are those of the owners' own Croissant file. What they say in dataset.yaml wins over it.
        """
        configs = (Described(survey, one, {**meanings, **one.settings.columns}) for one in survey.configs.values())
        return cls(survey, tuple(one for one in configs if one.files))

    @property
    def loadable(self) -> list[Described]:
        """The configs that the card can list, since `datasets` reads all of a repo's configs with one reader.

        It guesses the types in text files, so a benchmark's are never listed, and others only for want of Parquet.
        """
        readers = [one.reader for one in self.configs if one.reader]
        reader = "parquet" if "parquet" in readers or self.survey.benchmark.is_known or not readers else readers[0]
        return [one for one in self.configs if one.reader == reader]

    def places(self) -> dict[str, Described]:
        """The config of each data file."""
        files = self.survey.files
        return {path: one for one in self.configs for path in one.found.paths if files[path].found == one.found}

    def manifest(self) -> dict[str, Any]:
        files: dict[str, dict[str, Any]] = {}
        for path, file in sorted(self.survey.files.items()):
            if is_in_manifest(file):
                place = {"rows": file.rows, "config": file.found.name, "split": file.split} if file.found else {}
                files[path] = {"bytes": file.bytes, "sha256": file.sha256, **place}
        # `check` asks for a build record that went missing, but not for one that was already gone at this point.
        marked = {"origin_from": "marks"} if self.survey.built_here and not self.survey.record else {}
        return {"format_version": 1, "generator": GENERATOR, "origin": self.survey.origin, **marked, "files": files}


def is_in_manifest(file: FileFacts) -> bool:
    return bool(file.found) or file.path.split("/")[0] in shipping.DATA_FOLDERS
