"""A config's rows as one typed table whose columns are roles. Checks, examples, baselines and scores all read this.

It is lazy: a role costs nothing until it is read.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.errors import InputError, NotShownError
from behaviorkit.base.work import cached
from behaviorkit.dataset import roles, settings
from behaviorkit.dataset.dataset import Config, Dataset, File, Split
from behaviorkit.dataset.roles import Role
from behaviorkit.files.tables import is_parquet
from behaviorkit.files.values import kind_of

_LONG_ROLES = ("prompt", "system_prompt", "profile", "retrieved", "input", "output", "metadata")
"""These are too large to be held in memory whole, and belong to one interface."""
_BATCH_ROWS = 2048
_WINDOW_ROWS = 32_768
"""How many rows' long cells are held at once, where they are wanted in another order than the files'."""
_JOINER = "\0"


class Texts(NamedTuple):
    """A column of text in which row i is `values[codes[i]]`. The values are sorted, with None last for a gap."""

    values: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Texts":
        """A list of texts becomes a tuple."""
        is_list = kind_of(column.type) == "list"
        if is_list:
            column = pc.utf8_lower(pc.binary_join(column.cast(pa.list_(pa.string())), _JOINER))
        coded = column.dictionary_encode(null_encoding="encode").combine_chunks()
        order = pc.sort_indices(coded.dictionary).to_numpy()
        values = coded.dictionary.take(order).to_numpy(zero_copy_only=False)
        if is_list:
            values = objects([tuple(text.split(_JOINER)) if text else None for text in values])
        return cls(values, np.argsort(order).astype(np.int32)[coded.indices.to_numpy()])

    def at(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.values[self.codes[rows]]

    def rows_by_value(self) -> dict[str, np.ndarray]:
        """The rows that have each value, in their order. Those with a gap are left out."""
        groups = np.split(np.argsort(self.codes, kind="stable"), np.bincount(self.codes).cumsum())
        return {value: rows for value, rows in zip(self.values, groups, strict=False) if value}


def objects(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(values, dtype=object, count=len(values))


class Part:
    """The files of one split, in one format and in their own order."""

    def __init__(self, split: Split, files: Sequence[File]) -> None:
        self.split = split
        self.config = split.config
        self.files = files

    @classmethod
    def of(cls, split: Split, files: Sequence[File] = ()) -> "Part":
        """The files that a split is read from, or these of its files. It is made once for each open dataset."""
        files = files or split.files
        return split.config.dataset.remembered((split, *files), lambda: cls(split, files))

    def __len__(self) -> int:
        return sum(file.table.scan.rows for file in self.files)

    @cached
    def is_ours(self) -> bool:
        return self.config.dataset.origin_of(self.files) != "published"

    @cached
    def roles(self) -> dict[str, Role]:
        return roles.assign(self.config.possible_roles(self.is_ours), self._schema)

    @cached
    def _schema(self) -> pa.Schema:
        return self.config.schema_of(self.files)

    def may_have(self, name: str) -> bool:
        """Whether the first file starts with a column for this role. Asking that first spares fetching the files."""
        stored = {role.stored for known, role in self.config.possible_roles(self.is_ours) if known == name}
        return bool(stored) and not stored.isdisjoint(self.files[0].columns or ()) and name in self.roles

    def batches(self, names: Sequence[str], rows: int = 65_536) -> Iterator[pa.RecordBatch]:
        """These roles, which must be there."""
        wanted = [self.roles[name] for name in names]
        schema = pa.schema(map(self._schema.field, dict.fromkeys(role.stored for role in wanted)))
        for file in self.files:
            for batch in file.batches(schema, rows):
                yield pa.record_batch([role.values(batch[role.stored]) for role in wanted], names)

    def column(self, name: str) -> pa.ChunkedArray:
        if name in _LONG_ROLES or all(is_parquet(file.path) or file.parquet for file in self.files):
            return self._table([name])[name]
        return self._parsed[name]

    @cached
    def _parsed(self) -> pa.Table:
        """A text file is parsed whole for any column, so all the short ones are taken at once."""
        return self._table([name for name in self.roles if name not in _LONG_ROLES])

    def _table(self, names: Sequence[str]) -> pa.Table:
        tables = [_decoded(batch) for batch in self.batches(names)]
        if not tables:
            return _decoded(pa.record_batch({name: pa.nulls(0, self.roles[name].column.arrow) for name in names}))
        return pa.concat_tables(tables, promote_options="permissive")

    def lender(self, name: str, others: Iterable[Config]) -> "Part | None":
        """This part if it has the role, or else the same split of the first other config that has it for every id."""
        if name in self.roles:
            return self
        if "id" not in self.roles or name in _LONG_ROLES:
            return None
        for config in others:
            if self.split.name in config.splits and config is not self.config:
                other = Part.of(config.split(self.split.name))
                if other.may_have(name) and other.may_have("id") and self.places_in(other) is not None:
                    return other
        return None

    def places_in(self, other: "Part") -> pa.ChunkedArray | None:
        """Where another table has each of these rows, by its id. None if it lacks one, or has one twice."""

        def match() -> pa.ChunkedArray | None:
            theirs = other.column("id")
            places = pc.index_in(self.column("id"), theirs)
            return None if places.null_count or pc.count_distinct(theirs).as_py() < len(theirs) else places

        return self.config.dataset.remembered((self, other), match)


def _decoded(batch: pa.RecordBatch) -> pa.Table:
    columns = [column.cast(pa.large_string()) if kind_of(column.type) == "string" else column for column in batch]
    return pa.table(columns, batch.schema.names)


class Samples:
    """Some parts, end to end. A role that a part lacks is taken from the first of the `lenders` that has it."""

    def __init__(self, parts: Sequence[Part], lenders: Sequence[Config] = ()) -> None:
        self.parts = parts
        self.lenders = lenders
        self.config = parts[-1].config
        self.dataset = self.config.dataset
        self.splits = [part.split.name for part in parts]
        self.is_ours = all(part.is_ours for part in parts)
        self.order = np.arange(sum(map(len, parts)))
        """Each row's place in the files."""
        self._sources: dict[str, Part | None] = {}
        self._in_memory: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self.order)

    # Which roles it has.

    def source(self, name: str) -> Part | None:
        """Where the last part's values of a role come from. None unless every part has the role."""
        if name not in self._sources:
            is_everywhere = all(part.lender(name, self.lenders) is not None for part in reversed(self.parts))
            self._sources[name] = self.parts[-1].lender(name, self.lenders) if is_everywhere else None
        return self._sources[name]

    def has(self, name: str) -> bool:
        return self.source(name) is not None

    def role(self, name: str) -> Role:
        source = self.source(name)
        assert source is not None, name
        return source.roles[name]

    def require(self, purpose: str, *names: str) -> None:
        """Raise NotShownError, with the line that would supply them, unless the rows have these roles."""
        if lacking := [self.config.spec.table.name_of(name) for name in names if not self.has(name)]:
            raise NotShownError(
                f"{purpose} needs {', '.join(lacking)}, which {self.config.spec.name} of {self.dataset.name} lacks. "
                f"If a column holds that, name it in {settings.PATH}, as in rename: {{COLUMN: {lacking[0]}}}."
            )

    def require_sound(self, purpose: str, *names: str) -> None:
        """Likewise, unless every row has a value for each of these roles that the benchmark allows."""
        self.require(purpose, *names)
        for name in names:
            if faulty := int(self.is_faulty(name).sum()):
                raise NotShownError(
                    f"{purpose} needs {self.role(name)}, which is empty or not allowed in {faulty:,} of the "
                    f"{len(self):,} rows of {self.config.spec.name}. `behaviorbench check` shows them."
                )

    def is_faulty(self, name: str) -> np.ndarray:
        """For each row, whether its value is missing or breaks the rule of its column."""
        declared, column = self.role(name).column, self._column(name)
        if not isinstance(column, Texts):
            return ~np.isfinite(column) | declared.is_under(column) | declared.is_over(column)
        is_allowed = np.isin(column.values, declared.values) if declared.values else column.values.astype(bool)
        return ~is_allowed[column.codes]

    # Their values.

    def filed(self, name: str) -> pa.ChunkedArray:
        """A role's values in the files' order."""
        tables = []
        for part in self.parts:
            source = part.lender(name, self.lenders)
            assert source is not None, name
            values = source.column(name) if source is part else source.column(name).take(part.places_in(source))
            tables.append(pa.table([values], [name]))
        return pa.concat_tables(tables, promote_options="permissive")[name]

    def _column(self, name: str) -> Any:
        """A role's values in the rows' order, kept in memory."""
        if name not in self._in_memory:
            column = self.filed(name)
            if kind_of(column.type) in ("string", "list"):
                values: Texts | np.ndarray = Texts.of(column)
            elif pa.types.is_integer(column.type) and not column.null_count and name != "number":
                values = column.to_numpy()
            else:
                values = column.cast(pa.float64(), safe=False).to_numpy()
            self._in_memory[name] = _taken(values, self.order)
        return self._in_memory[name]

    def texts(self, name: str) -> Texts:
        """A role that is text, or a list of texts."""
        return self._column(name)

    def numbers(self, name: str) -> np.ndarray:
        """A role that is a number or a flag, with NaN for a gap."""
        return self._column(name)

    def values(self, name: str, rows: np.ndarray) -> list[Any]:
        """These rows' values, with None for a gap, and for all of them if the role is not there."""
        if not self.has(name):
            return [None] * len(rows)
        column = self._column(name)
        if isinstance(column, Texts):
            return column.at(rows).tolist()
        return [None if number != number else number for number in column[rows].tolist()]

    def split_numbers(self) -> np.ndarray:
        """For each row, its place among the `splits`."""
        return np.repeat(np.arange(len(self.parts)), list(map(len, self.parts)))[self.order]

    def in_split(self, split: str) -> np.ndarray:
        is_that_split = np.array(self.splits) == split
        return np.flatnonzero(is_that_split[self.split_numbers()])

    def cells(self, names: Sequence[str], rows: np.ndarray) -> Iterator[dict[str, Any]]:
        """For each of these rows, those of these roles that are there. Long cells are read in bounded memory."""
        places = self.order[rows]
        names = list(filter(self.has, names))
        if (np.diff(places) > 0).all():
            for batch in self._batches_at(names, places):
                yield from batch.to_pylist()
            return
        for window in np.split(places, range(_WINDOW_ROWS, len(places), _WINDOW_ROWS)):
            ascending, wanted = np.unique(window, return_inverse=True)
            table = pa.concat_tables(self._batches_at(names, ascending), promote_options="permissive").combine_chunks()
            for start in range(0, len(window), _BATCH_ROWS):
                yield from table.take(wanted[start : start + _BATCH_ROWS]).to_pylist()

    def _batches_at(self, names: Sequence[str], places: np.ndarray) -> Iterator[pa.Table]:
        """The rows at these places in the files, which must ascend."""
        start = 0
        for batch in chain(*(part.batches(names, _BATCH_ROWS // 4) for part in self.parts)):
            first, end = places.searchsorted([start, start + len(batch)])
            if end > first:
                yield _decoded(batch if end - first == len(batch) else batch.take(places[first:end] - start))
            if end == len(places):
                return
            start += len(batch)

    # Their order.

    def reorder(self, rows: np.ndarray) -> None:
        """Keep these rows, in this order."""
        self.order = self.order[rows]
        self._in_memory = {name: _taken(column, rows) for name, column in self._in_memory.items()}

    def ranks(self, name: str) -> np.ndarray:
        """Numbers that sort as a role's values do."""
        column = self._column(name)
        return column.codes if isinstance(column, Texts) else column

    def sort(self, names: Sequence[str]) -> None:
        """Put each split's rows in the order of those of these roles that are there."""
        keys = [self.ranks(name) for name in reversed(names) if self.has(name)]
        self.reorder(np.lexsort([*keys, self.split_numbers()]))

    def rows_of(self, ids: Sequence[str], among: np.ndarray | None = None) -> np.ndarray:
        """Where the rows with these ids stand. `among` narrows the search to some rows, such as those of one split."""
        among = np.arange(len(self)) if among is None else among
        found = pc.index_in(pa.array(ids, pa.large_string()), self.filed("id").take(self.order[among]))
        if found.null_count:
            raise InputError(
                f"{self.dataset.name}: {self.config.spec.name} lacks rows that the task's other tables have. "
                "Run `behaviorbench check` on it."
            )
        return among[found.to_numpy()]


def _taken(column: Texts | np.ndarray, rows: np.ndarray) -> Texts | np.ndarray:
    return Texts(column.values, column.codes[rows]) if isinstance(column, Texts) else column[rows]


def parts_of(config: Config) -> list[Part]:
    return [Part.of(config.split(name)) for name in config.splits]


def table_of(dataset: Dataset, name: str, *needed: str) -> Samples | None:
    """All the rows of one of the benchmark's tables in the files' order, if it is there and has the `needed` roles."""
    config = dataset.declared(name)
    if config is None:
        return None
    rows = Samples(parts_of(config))
    return rows if all(map(rows.has, needed)) else None


def samples(config: Config, splits: Iterable[str]) -> Samples:
    """Some splits of a config, with the roles that its task's other tables give for the same ids.

    Rows that were built here keep their written order. Anyone else's are sorted, so that no result depends on theirs.
    """
    lenders = []
    if len(config.spec.stems) > 1:  # the tables of samples are those that have splits
        lenders = [config.dataset.declared(f"{config.spec.task}-{name}") for name in ("splits", "direct")]
    made = Samples([Part.of(config.split(name)) for name in splits], list(filter(None, lenders)))
    if not made.is_ours:
        made.sort(config.spec.table.order)
    return made
