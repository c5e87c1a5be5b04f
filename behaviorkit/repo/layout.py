"""A config's files, and how the files of a known benchmark are recognised.

The published release's file names are not all known. So a file in a table's folder is recognised by the words in its
name and, where the name leaves a doubt, by its columns.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from behaviorkit.base.errors import FileError, unknown_name
from behaviorkit.files import tables
from behaviorkit.repo import names
from behaviorkit.repo.hub import HubUnreachableError
from behaviorkit.repo.settings import ConfigSettings
from behaviorkit.repo.spec import Config, Table
from behaviorkit.repo.tree import BUILD_RECORD, Tree

Paths = tuple[str, ...]
Clue = Literal["same", "mention", "none"]
"""Whether a file has a table's declared name, has that name among other words, or does not have it."""
_CLUES: tuple[Clue, ...] = ("same", "mention", "none")


@dataclass(frozen=True)
class Found:
    """A config's files in one tree."""

    tree: Tree = field(compare=False, repr=False)
    config: Config
    forms: Mapping[str, tuple[Paths, ...]]
    """Each split's files, once for each format that it is there in. The first form is the one that is read."""

    @classmethod
    def of(cls, tree: Tree, config: Config, files: Mapping[str, Iterable[str]]) -> "Found":
        order = [*(split for split in config.stems if split in files), *files]
        return cls(tree, config, {split: forms for split in order if (forms := by_format(files[split]))})

    @property
    def name(self) -> str:
        """The name that `load_dataset` takes."""
        return self.config.aliases[0] if self.config.aliases else self.config.name

    @property
    def is_declared(self) -> bool:
        """Whether this is a table of a known benchmark."""
        return bool(self.config.table.columns)

    @property
    def settings(self) -> ConfigSettings:
        return self.tree.settings.of(self.config.name, *self.config.aliases)

    @property
    def splits(self) -> list[str]:
        return list(self.forms)

    @property
    def paths(self) -> list[str]:
        """Every file, in every format."""
        return [path for forms in self.forms.values() for form in forms for path in form]

    @property
    def read_paths(self) -> list[str]:
        """The files that the splits are read from."""
        return [path for split in self.forms for path in self.files(split)]

    def files(self, split: str) -> Paths:
        return self.forms[split][0]

    def whole_files(self, split: str) -> Paths:
        """As `files`, for a split that a user names. One that is not there, or lacks a shard, is refused."""
        if split not in self.forms:
            raise unknown_name("split", split, self.splits, f"{self.tree.name}, {self.config.name}")
        for fault in names.shard_faults(map(self.tree.where, self.files(split))):
            raise fault
        return self.files(split)

    @property
    def declared_schema(self) -> pa.Schema:
        """The benchmark's columns, also under the names that metadata/dataset.yaml maps to them."""
        declared = self.config.table.schema
        mapped = {theirs: ours for theirs, ours in self.settings.rename.items() if ours in declared.names}
        return pa.schema([*declared, *(declared.field(ours).with_name(theirs) for theirs, ours in mapped.items())])

    def renamed(self, schema: pa.Schema) -> pa.Schema:
        """A file's columns under the benchmark's names for them. No name is taken from a column that has it."""
        rename = {theirs: ours for theirs, ours in self.settings.rename.items() if ours not in schema.names}
        return pa.schema(field.with_name(rename.get(field.name, field.name)) for field in schema) if rename else schema

    def split_of(self, path: str) -> str:
        return next(split for split, forms in self.forms.items() if any(path in form for form in forms))

    def stored_name(self, column: str, schema: pa.Schema) -> str:
        """What a file with this schema calls a column of the benchmark's."""
        return dict(zip(self.renamed(schema).names, schema.names, strict=True)).get(column, column)

    def schema(self, paths: Sequence[str]) -> pa.Schema:
        return self.tree.schema(paths, self.declared_schema)

    def read(self, split: str) -> pa.Table:
        """One split in memory."""
        schema = self.schema(paths := self.whole_files(split))
        return pa.Table.from_batches(self.tree.batches(paths, schema), schema)


def by_format(paths: Iterable[str]) -> tuple[Paths, ...]:
    groups: dict[str | None, set[str]] = defaultdict(set)
    for path in paths:
        groups[tables.format_of(path)].add(path)
    return tuple(names.in_order(groups[kind]) for kind in tables.FORMATS if kind in groups)


def undeclared(name: str, folder: str = "") -> Config:
    """A config of which nothing is known but where it is."""
    return Config(name, "", Table(name, "", ()), folder, {})


def columns_of(tree: Tree, path: str) -> frozenset[str] | None:
    """A file's columns, but for a pandas index. None if it cannot be read, which whoever reads it will be told."""
    try:
        return frozenset(name for name in tree.columns(path) if not tables.is_index_name(name))
    except tables.NotATableError:
        return frozenset()
    except (FileError, HubUnreachableError):
        return None


def groups_in(folder: str, paths: Iterable[str]) -> dict[str, list[str]]:
    """The tables in a benchmark's folder, by name. The files of a subfolder are one table, unless they name splits."""
    groups: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        name = names.table_name(path[len(folder) :].lstrip("/"))
        first, _, deeper = name.partition("/")
        if names.split_word(first)[0] or not names.split_word(deeper)[0]:
            name = "" if re.match(r"(?!split=)\w+=", first) else first
        groups[name].append(path)
    return groups


def recognise(tree: Tree, configs: Sequence[Config], paths: Sequence[str]) -> list[Found]:
    """Share out the files of one folder among the configs that a benchmark declares there."""
    groups = groups_in(configs[0].folder, (path for path in paths if _is_candidate(tree, configs, path)))
    one_family = len({names.split_word(name)[1] for name in groups}) == 1
    # Tables that go by name choose first, so that semantic_trades is not taken for the trades.
    wanted = [(one, split) for one in sorted(configs, key=lambda one: bool(one.table.required)) for split in one.stems]
    taken: dict[tuple[str, str], list[str]] = {}
    for clue in _CLUES:
        for config, split in (one for one in wanted if (one[0].name, one[1]) not in taken):
            has_splits = len(config.stems) > 1
            named = [name for name in groups if _clue(name, config.stems[split]) == clue]
            if has_splits and clue == "none":
                continue
            # A tree that was built here has the declared names, and in any tree a split's name is telling enough.
            if (has_splits and one_family) or (clue == "same" and (has_splits or tree.exists(BUILD_RECORD))):
                fits = dict.fromkeys(named, 1)
            else:
                fits = {name: _fit(tree, config, by_format(groups[name])[0][0], clue) for name in named}
            best = [name for name, fit in fits.items() if fit and fit == max(fits.values())]
            if len(best) == 1:
                taken[config.name, split] = groups.pop(best[0])
    found = [Found.of(tree, c, {s: taken[c.name, s] for s in c.stems if (c.name, s) in taken}) for c in configs]
    return [one for one in found if one.splits]


def _is_candidate(tree: Tree, configs: Sequence[Config], path: str) -> bool:
    """Whether a file could be one of these tables.

    A repo's root may hold anything, so a file there needs a table's name. CSV or JSON needs its columns.
    """
    stems = [stem for config in configs for stem in config.stems.values()]
    if not configs[0].folder and all(_clue(names.table_name(path), stem) == "none" for stem in stems):
        return False
    if names.is_benchmark_format(path):
        return True
    return bool(columns_of(tree, path)) and any(_fit(tree, config, path, "mention") for config in configs)


def _clue(name: str, stem: str) -> Clue:
    if name == stem:
        return "same"
    if stem in names.SPLIT_WORDS:
        return "mention" if names.SPLIT_WORDS.get(names.split_word(name)[0] or "") == stem else "none"
    return "mention" if f"-{names.words(stem)}-" in f"-{names.words(name)}-" else "none"


def _fit(tree: Tree, config: Config, path: str, clue: Clue) -> int:
    """How well a file fits the table: 0 for not at all, and more with each of its columns that the file has."""
    stored = columns_of(tree, path)
    if stored is None:
        return int(clue != "none")
    rename = tree.settings.of(config.name).rename
    have = {rename.get(name, name) for name in stored}
    if present := config.table.required_in(have):
        fits = any(present) if clue == "same" else all(present)
    else:
        fits = bool(have) and clue != "none"
    return 1 + len(have & set(config.table.schema.names)) if fits else 0


def leftovers(tree: Tree, folder: str, paths: Iterable[str]) -> Iterator[Found]:
    """Each other table in a benchmark's folder, named after the folder and the file."""
    for name, files in groups_in(folder, paths).items():
        config = undeclared(names.words(f"{folder.partition('/')[2]} {name}"), folder)
        yield Found.of(tree, config, {"train": files})
