"""A column that a user asks for by name. It needs no role, since its values are passed on and never interpreted."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from behaviorkit.dataset.samples import Part, Samples


def names(rows: Samples) -> list[str]:
    """The columns that can be asked for."""
    found: set[str] = set()
    for table in _tables(rows, rows.parts[0]):
        found.update(table.files[0].columns or ())
    return sorted(found)


def values(rows: Samples, name: str) -> list[Any] | None:
    """Each row's value, or None if neither its table nor another of the same ids has the column."""
    in_files: list[Any] = []
    for part in rows.parts:
        for table in _tables(rows, part):
            if name not in (table.files[0].columns or ()):
                continue
            places = part.places_in(table)
            if places is not None:
                cells = _read(table, name)
                in_files += [cells[place] for place in places.to_pylist()]
                break
        else:
            return None
    return [in_files[place] for place in rows.order.tolist()]


def _tables(rows: Samples, part: Part) -> Iterator[Part]:
    """This part, and then the same split of the task's other tables."""
    yield part
    for config in rows.lenders:
        if part.split.name in config.splits:
            other = Part.of(config.split(part.split.name))
            if other.may_have("id"):
                yield other


def _read(part: Part, name: str) -> list[Any]:
    schema = pa.schema([part.config.schema_of(part.files).field(name)])
    cells: list[Any] = []
    for file in part.files:
        for batch in file.batches(schema):
            cells += batch[name].to_pylist()
    return cells
