"""Checks that rows are unique, and that two copies of the same rows agree. Rows are compared by 64-bit hashes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.secrets import shown
from behaviorkit.checks.findings import PLACES, Finding, Outcome, Severity, Skipped, config_check
from behaviorkit.dataset.config import Config
from behaviorkit.dataset.file import File
from behaviorkit.dataset.samples import Part, Samples
from behaviorkit.files.comparing import (
    AS_PANDAS_READS,
    EXACTLY,
    Leeway,
    column_hashes,
    logical_type,
    mix,
    row_hashes,
)
from behaviorkit.files.tables import common_schema, index_columns, is_index_name


def as_filed(config: Config, *roles: str) -> Samples:
    """All of a config's rows in the files' order, with its own columns alone. Without `roles`, the check is skipped."""
    filled = [split for split in config.splits.values() if split.rows] or [config.files[0].split]
    rows = Samples(list(map(Part.of, filled)))
    for name in roles:
        if not rows.has(name):
            raise Skipped.without(config.files[0], name)
    return rows


class Places:
    """Says where some files' rows are, which are numbered through them from 0."""

    def __init__(self, files: Iterable[File]) -> None:
        self.files = list(files)
        self._ends = np.cumsum([file.rows for file in self.files])

    def file_of(self, rows: Any) -> Any:
        return np.searchsorted(self._ends, rows, side="right")

    def locate(self, row: int) -> tuple[File, int]:
        index = self.file_of(row)
        return self.files[index], int(row - self._ends[index] + self.files[index].rows)

    def values(self, row: int, columns: Sequence[str]) -> str:
        file, number = self.locate(row)
        schema = pa.schema(field for field in file.schema if field.name in columns)
        [values] = file.table.row(number, schema).to_pylist()
        return ", ".join(str(values.get(name)) for name in columns)

    def findings(
        self,
        rows: np.ndarray,
        message: str,
        show: Sequence[str] | Callable[[int], str],
        severity: Severity | None = None,
    ) -> Iterator[Finding]:
        """A finding for each file with some of these rows. `show` is the columns to quote, or describes a row."""
        files = self.file_of(rows)
        for index in np.unique(files):
            own = rows[files == index]
            places = []
            for row in own[:PLACES]:
                about = show(row) if callable(show) else self.values(row, show)
                places.append(f"row {self.locate(row)[1] + 1} ({shown(about)})")
            yield Finding(self.files[index].path, message, "; ".join(places), len(own), severity)


def hashes(
    batches: Iterable[pa.RecordBatch], is_key: bool, other: pa.Schema | None = None, leeway: Leeway = EXACTLY
) -> np.ndarray:
    """A hash of each row, for comparing it with a copy that has the schema `other`. A key with a null part has 0."""
    parts = [np.zeros(0, np.uint64)]
    for batch in batches:
        cells = column_hashes(batch, other or batch.schema, leeway)
        parts.append(row_hashes(cells, cells))
        if is_key:
            parts[-1] *= np.all(list(cells.values()), axis=0)
    return np.concatenate(parts)


def repeats(
    config: Config,
    columns: Sequence[str],
    across: bool,
    message: str,
    severity: Severity | None = None,
    is_key: bool = True,
) -> Iterator[Finding]:
    """Rows whose values in `columns` an earlier row has: in the same split or, with `across`, in an earlier split."""
    places = Places(config.filled_files)
    for name in columns:
        if name not in config.schema.names:
            raise Skipped(config.files[0].path, "it has no column", name)

    def find() -> tuple[np.ndarray, np.ndarray]:
        """The rows that have the values of another row, and their hashes."""
        schema = pa.schema(map(config.schema.field, dict.fromkeys(columns)))
        size = 65_536 if is_key else 16_384  # whole rows may be long
        of_rows = hashes((batch for file in places.files for batch in file.batches(schema, size)), is_key)
        ordered = np.sort(of_rows)
        again = ordered[1:][ordered[1:] == ordered[:-1]]
        rows = np.flatnonzero(np.isin(of_rows, again[again != 0]))
        return rows, of_rows[rows]

    rows, found = config.dataset.remembered(("repeats", config.name, *columns), find)
    split_of_file = np.array([list(config.splits).index(file.split.name) for file in places.files], np.uint64)
    splits = split_of_file[places.file_of(rows)]
    _, firsts, group = np.unique(found if across else mix(found, splits), return_index=True, return_inverse=True)
    first = firsts[group]
    is_repeat = splits > splits[first] if across else rows > rows[first]

    def earlier_place(row: int) -> str:
        file, number = places.locate(rows[first[rows.searchsorted(row)]])
        return f"{file.path}, row {number + 1}"

    return places.findings(rows[is_repeat], message, columns if is_key else earlier_place, severity)


@config_check("key-repeated", "Keep one row for each key.")
def key_repeated(config: Config) -> Iterator[Finding]:
    if key := config.key(config.schema):
        message = f"{' with '.join(key)} repeats that of an earlier row"
        yield from repeats(config, key, False, message, "error" if config.is_key_stated else "warning")
    elif "id" in config.schema.names and not config.is_declared:
        yield from repeats(config, ["id"], False, "id repeats that of an earlier row", "warning")


@config_check("splits-overlap", "Keep each row in one split.", "own rule")
def splits_overlap(config: Config) -> Iterator[Finding]:
    """Other people's ids may well start again in each split."""
    if (key := config.key(config.schema)) and max(len(config.splits), len(config.spec.stems)) > 1:
        message = f"{' with '.join(key)} is also in an earlier split"
        yield from repeats(config, key, True, message, None if config.is_declared else "warning")


def _equal_rows(config: Config, across: bool, message: str) -> Iterator[Finding]:
    """Compare all but the key or `id`, a pandas index and `split`, by which two copies of one row would differ."""
    if config.key_roles(config.schema):
        return  # key-repeated and splits-overlap find these, and sooner
    names = config.schema.names
    key = config.settings.key or [name for name in names if name == "id"]
    if compared := sorted(set(names) - {*key, "split", *filter(is_index_name, names)}):
        message += f", but for its {' and '.join(key)}" if key else ""
        yield from repeats(config, compared, across, message, is_key=False)


@config_check("rows-repeated", "Remove the repeats, unless they are separate observations.", "warning")
def rows_repeated(config: Config) -> Iterator[Finding]:
    return _equal_rows(config, False, "a row repeats an earlier one")


@config_check("rows-shared", "Keep each row in one split: a model that saw a test row scores too well.", "warning")
def rows_shared(config: Config) -> Iterator[Finding]:
    return _equal_rows(config, True, "a row is also in an earlier split")


def differences(copy: Part, model: Part, key: Sequence[str], compared: Mapping[str, Severity]) -> Iterator[Finding]:
    """How the rows of `copy` differ from those of `model`, when they are matched by the roles in `key`.

    `compared` says how grave it is if a role differs, be it one of the key. Rows built here must also be in one order.
    """
    path = copy.files[0].path
    model_path = model.files[0].path
    severity = compared[key[0]]
    here = _role_hashes(copy, compared)
    read_model = partial(_role_hashes, model, compared)
    # Other configs will be held against the same model. A split's copy in another format is the only one.
    is_twin = model.config is copy.config
    there = read_model() if is_twin else model.config.dataset.remembered((model, *compared), read_model)
    ours = row_hashes(here, key)
    theirs = row_hashes(there, key)

    def located(part: Part, is_wrong: np.ndarray, message: str, severity: Severity) -> Iterator[Finding]:
        columns = [part.roles[name].stored for name in key]
        return Places(part.files).findings(np.flatnonzero(is_wrong), message, columns, severity)

    partners = np.arange(len(ours))
    if not np.array_equal(ours, theirs):
        partners = pc.index_in(ours, pa.array(theirs)).fill_null(-1).to_numpy()
        key_name = " with ".join(str(copy.roles[name]) for name in key)
        yield from located(copy, partners < 0, f"{key_name} is not in {model_path}", severity)
        for absent in located(model, ~np.isin(theirs, ours), "", severity):
            yield Finding(path, f"lacks rows of {absent.file}", f"that file's {absent.place}", absent.count, severity)
        if len(ours) != len(theirs):
            message = f"the split has {len(ours):,} rows; that of {model_path}, {len(theirs):,}"
            yield Finding(path, message, severity=severity)
        elif copy.is_ours and partners.min() >= 0:
            yield from located(copy, ours != theirs, f"the rows are not in the order of {model_path}", severity)
    for name in compared if len(theirs) else ():
        is_wrong = (here[name] != there[name][partners]) & (partners >= 0)
        if is_wrong.any() and copy.roles[name].column.type == "float64":
            numbers, expected = (Samples([part]).numbers(name) for part in (copy, model))
            is_wrong &= are_apart(numbers, expected[partners], copy.is_ours)
        yield from located(copy, is_wrong, f"{copy.roles[name]} differs from that in {model_path}", compared[name])


def _role_hashes(part: Part, names: Collection[str]) -> dict[str, np.ndarray]:
    """A hash of each cell of these roles, from one pass over the files."""
    parts = {name: [np.zeros(0, np.uint64)] for name in names}
    for batch in part.batches(list(names), 4096 if "prompt" in names else 65_536):
        for name, cells in column_hashes(batch, batch.schema, EXACTLY).items():
            parts[name].append(cells)
    return {name: np.concatenate(parts.pop(name)) for name in names}


def are_apart(first: np.ndarray, second: np.ndarray, is_ours: bool) -> np.ndarray:
    """Where two copies of a number disagree. Publishers may have rounded one of them to two decimals."""
    relative, absolute = (1e-9, 1e-9) if is_ours else (1e-6, 0.00501)
    with np.errstate(invalid="ignore"):
        return (np.abs(first - second) > absolute + relative * np.abs(second)) | (np.isnan(first) != np.isnan(second))


@config_check("twins-differ", "Write both from the same rows, remove the stale one, or list each as its own config.")
def twins_differ(config: Config) -> Iterator[Outcome]:
    key = [role.column.role for role in config.key_roles(config.schema)]
    for split in config.splits.values():
        for form in split.forms[1:]:
            copy, model = Part.of(split, form), Part.of(split)
            shared = {role: name for name, role in copy.roles.items() if name in model.roles}
            plain = [name for role, name in shared.items() if not (role.column.fields or role.column.is_list)]
            if key and set(key) <= set(plain):
                yield from differences(copy, model, key, dict.fromkeys(plain, "error"))
            else:
                yield from _differences_without_key(form, split.files)


def _differences_without_key(copy: list[File], model: list[File]) -> Iterator[Finding]:
    """Compare two copies of a table by their rows alone, in any order."""
    path = copy[0].path
    loaded = f"{model[0].path}, which is what is loaded"
    rows, wanted = (sum(file.rows for file in files) for files in (copy, model))
    stored = compared_schema(model, pa.schema([]))
    written = compared_schema(copy, stored)
    # A Parquet copy has the columns and types of all its config's files: more columns, and text where they disagree.
    is_widened = any(file.path in file.dataset.staged.get("widened", ()) for file in copy)
    types = {field.name: field.type for field in written}
    for field in stored:
        kind = logical_type(field.type)
        if kind == pa.string() if field.name in types else is_widened:
            types[field.name] = kind
    written = pa.schema(types)

    def first_odd_row(leeway: Leeway) -> int | None:
        ours = hashes((batch for file in copy for batch in file.table.batches(written)), False, stored, leeway)
        theirs = hashes((batch for file in model for batch in file.table.batches(stored)), False, written, leeway)
        return None if np.array_equal(np.sort(ours), np.sort(theirs)) else int(np.argmin(np.isin(ours, theirs))) + 1

    if rows != wanted:
        severity: Severity = "warning" if copy[0].dataset.benchmark.is_known else "error"
        yield Finding(path, f"the split has {rows:,} rows here, and {wanted:,} in {loaded}", severity=severity)
    elif rows and (odd := sorted(set(stored.names) ^ set(written.names))):
        yield Finding(path, f"has other columns than {loaded}", f"column {odd[0]}")
    elif rows and (row := first_odd_row(Leeway.between(file.path for file in (*copy, *model)))):
        if stale := first_odd_row(AS_PANDAS_READS):
            yield Finding(path, f"has other values than {loaded}", f"row {stale}")
        else:
            message = f"differs in words such as NA, or in last digits, from {loaded}"
            yield Finding(path, message, f"row {row}", severity="warning")


def compared_schema(files: list[File], like: pa.Schema) -> pa.Schema:
    """The columns of these files, but for row numbers. Where text leaves a type open, it is that in `like`."""
    declared = pa.schema((field.name, logical_type(field.type)) for field in like)
    schema = common_schema((file.table.scan for file in files), declared)
    numbers = index_columns([file.table for file in files])
    return pa.schema(field for field in schema if field.name not in numbers)
