"""Checks of columns and their values: against the declaration, and against each other."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit.base.wording import grouped
from behaviorkit.checks.findings import Check, Finding, config_check, file_check, row_check, severity_of
from behaviorkit.checks.rows import Cells, Rows
from behaviorkit.dataset.config import Config
from behaviorkit.dataset.declarations import Column, flattened
from behaviorkit.dataset.file import File
from behaviorkit.dataset.roles import Role
from behaviorkit.dataset.samples import Part
from behaviorkit.files.rows import fold
from behaviorkit.files.tables import is_index_name
from behaviorkit.files.values import EXACT, is_number, kind_of, kinds

_REBUILD = "Correct the rows at their source, and make the table again."


def _about(file: File, column: str, message: str) -> Finding:
    return Finding(file.path, message, f"column {column}")


def _departure(file: File, name: str, have: Mapping[str, str], wanted: Mapping[str, str]) -> Finding:
    """A column that is not there, or is of another kind than the one declared."""
    message = f"{name} is {have[name]}, not {wanted[name]}" if name in have else f"has no column {name}"
    return _about(file, name, message)


@file_check("column-declared", "Build the tree again with this release.")
def column_declared(file: File) -> Iterator[Finding]:
    if file.dataset.is_published or not file.rows:
        return
    table = file.config.spec.table
    rename = file.config.settings.rename
    have = kinds(field.with_name(rename.get(field.name, field.name)) for field in file.schema)
    wanted = kinds(table.schema)
    reported: tuple[str, ...] = ()
    for name, column in flattened(table.columns):
        if have.get(name) != wanted[name] and not name.startswith(reported):
            reported += (f"{name}.", f"{name}[]")
            if name in have or not column.optional:
                yield _departure(file, name, have, wanted)


@file_check(
    "published-column",
    "If the column has another name here, add `rename: {THAT_NAME: THIS_NAME}` to metadata/dataset.yaml. "
    "If not, fetch the file again.",
    "warning",
)
def published_column(file: File) -> Iterator[Finding]:
    if not file.dataset.is_published or not file.rows:
        return
    table = file.config.spec.table
    roles = Part.of(file.split, [file]).roles
    have = kinds(file.schema, exact=False)
    for column in table.columns:
        name = column.name
        if not (column.published and name in table.named):
            continue
        if column.is_answer and all(field.role in roles for field in column.fields):
            continue
        if not column.is_answer and column.role in roles:
            yield from _nested_departures(file, roles[column.role], have)
            continue
        # Only the same name in another case or punctuation is sure to be the same column.
        alike = [other for other in file.schema.names if other != name and fold(other) == fold(name)]
        paste = f"rename:\n  {json.dumps(alike[0], ensure_ascii=False)}: {name}" if alike else ""
        message = f"{name} has another type" if name in have else f"has no column {name}"
        yield Finding(file.path, message, f"column {name}", paste=paste)


def _nested_departures(file: File, role: Role, have: Mapping[str, str]) -> Iterator[Finding]:
    """The published fields inside a column that are not there, or have another type."""
    stored = replace(role.column, name=role.stored)
    wanted = kinds([pa.field(stored.name, stored.arrow)], exact=False)
    for name, column in list(flattened([stored]))[1:]:
        outer = name.removesuffix("[]") if name.endswith("[]") else name.rpartition(".")[0]
        if column.published and have.get(outer) == wanted[outer] and have.get(name) not in (wanted[name], "null"):
            yield _departure(file, name, have, wanted)


@config_check("schema-differs", "Write all of the config's files with one schema.", "own rule")
def schema_differs(config: Config) -> Iterator[Finding]:
    """A text file has no types of its own, so only its columns are compared."""
    parquet, text = {}, {}
    for file in config.files:
        if file.rows and file.is_parquet:
            parquet[file.path] = kinds(file.schema)
        elif file.rows:
            text[file.path] = dict.fromkeys(file.schema.names, "text")
    yield from _minorities(parquet)
    yield from _minorities(text)


def _minorities(kinds_in: Mapping[str, Mapping[str, str]]) -> Iterator[Finding]:
    """Where a file's columns are not those of most files. What is nested in such a column is not named again."""
    reported: tuple[str, ...] = ()
    for name in dict.fromkeys(chain(*kinds_in.values())):
        if is_index_name(name) or name.startswith(reported):
            continue
        paths_with = grouped((have.get(name), path) for path, have in kinds_in.items())
        usual = max(paths_with, key=lambda kind: len(paths_with[kind]))
        other = paths_with.pop(usual)[0]
        for kind, paths in paths_with.items():
            reported += (f"{name}.", f"{name}[]")
            for path in paths:
                message = f"{name} is {kind or 'absent'} here and {usual or 'absent'} in {other}"
                yield Finding(path, message, f"column {name}")


@file_check("column-null-type", "Give the column a type, such as string, and write the file again.", "own rule")
def column_null_type(file: File) -> Iterator[Finding]:
    for name, kind in kinds(file.schema).items():
        if kind == "null":
            yield _about(file, name, f"{name} has the type null")


@file_check("column-index", "In pandas, pass index=False. `behaviorbench release` leaves the column out.", "own rule")
def column_index(file: File) -> Iterator[Finding]:
    for name in file.schema.names:
        if name in file.config.index_columns and file in file.split.files:
            yield _about(file, name, f"{name} only numbers the rows")


@config_check("classes-differ", "Cast every split to the same features, and save them again.")
def classes_differ(config: Config) -> Iterator[Finding]:
    """`datasets` stores a class as a number, and names the numbers of all splits as the first file does."""
    first: dict[tuple[str, int], tuple[str, str]] = {}
    for file in config.read_files:
        for column, classes in file.classes.items():
            for number, name in enumerate(classes):
                expected, other = first.setdefault((column, number), (name, file.path))
                if name != expected:
                    message = f"class {number} of {column} is {name} here and {expected} in {other}"
                    yield _about(file, column, message)
                    break


@row_check("croissant-rounds", "Store the column as text. Arrow and `datasets` read it exactly.", "warning")
def croissant_rounds(rows: Rows) -> Iterator[Finding]:
    """mlcroissant reads through pandas, which makes floats of whole numbers among which one is null."""
    for cells in rows.everything:
        if cells.stored.type in (pa.int64(), pa.uint64()):
            seen: set[str] = rows.file.dataset.remembered(("rounds", rows.file.path, cells.name), set)
            before = len(seen)
            if cells.stored.null_count:
                seen.add("null")
            if (np.abs(cells.numbers) >= EXACT).any():
                seen.add("large")
            if before < len(seen) == 2:
                message = "mlcroissant will round whole numbers of over 15 digits"
                yield _about(rows.file, cells.name, message)


@file_check("column-repeated", "Rename or drop one of the columns.")
def column_repeated(file: File) -> Iterator[Finding]:
    for name, count in Counter(file.schema.names).items():
        if count > 1:
            yield _about(file, name, f"has more than one column called {name}")


Masks = dict[str, Any]
"""For each message, which values are at fault."""


def _each_column(code: str, test: Callable[[Cells, Column], Masks], show: bool = True) -> Check:
    """The check of one kind of rule for values. It covers every role, and all that is nested in one."""

    def run(rows: Rows) -> Iterator[Finding]:
        for cells, column, role in rows.declared:
            for message, mask in test(cells, column).items():
                # Nothing says how the publishers write an answer as text, so one that is never there breaks no rule.
                is_unread = role.field and cells.stored.null_count == len(cells.stored)
                severity = severity_of([role], column.published and not is_unread)
                yield from rows.flag(mask, f"{cells.name} {message}", cells, show, severity)

    return row_check(code, _REBUILD, applies=lambda spec: spec.table.columns)(run)


def _nulls(cells: Cells, column: Column) -> Masks:
    if column.nullable or not cells.stored.null_count:
        return {}
    mask = cells.stored.is_null()
    if cells.parent and pa.types.is_struct(cells.parent.stored.type):
        mask = pc.and_(mask, cells.parent.stored.is_valid())
    return {"is null, or cannot be read": mask}


def _others(cells: Cells, column: Column) -> Masks:
    if not column.values or kind_of(cells.stored.type) != "string":
        return {}
    mask = cells.where(lambda values: pc.invert(pc.is_in(values, pa.array([*column.values, None], values.type))))
    return {f"is not one of {', '.join(column.values)}": mask}


def _out_of_range(cells: Cells, column: Column) -> Masks:
    is_bounded = column.type == "float64" or column.minimum is not None
    if not is_bounded or not is_number(cells.stored.type):
        return {}
    values = cells.numbers
    masks = {"is not a finite number": ~np.isfinite(values) & np.asarray(cells.stored.is_valid())}
    if column.minimum is not None:
        masks[f"is under {column.minimum:g}"] = column.is_under(values)
    if column.maximum is not None:
        masks[f"is over {column.maximum:g}"] = column.is_over(values)
    return masks


value_null = _each_column("value-null", _nulls, show=False)
value_not_allowed = _each_column("value-not-allowed", _others)
value_range = _each_column("value-range", _out_of_range)
