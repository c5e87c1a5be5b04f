"""Groups of rows: a task's own slices, and the one that the user gives as `by`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from behaviorkit.base.errors import HubError, InputError, unknown_name
from behaviorkit.base.log_values import text
from behaviorkit.dataset import cargo
from behaviorkit.dataset.samples import Texts, objects
from behaviorkit.run.split import Columns, Data
from behaviorkit.run.task import Task
from behaviorkit.score.intervals import Draws
from behaviorkit.score.matching import Graded
from behaviorkit.score.sides import Side, measure_sides

By = str | Mapping[Any, Any]
"""A column's name, or a mapping from id to group."""


def of_task(task: Task, data: Data) -> tuple[Columns, list[str]]:
    """For each of the task's slices, the group of every row of the data. Or else a note on why there are none."""
    try:
        return task.slices(data), []
    except (InputError, HubError) as error:  # slices may need files that a score does not
        return {}, [f"There are no slices. {error}"]


def of_user(by: By | None, runs: Sequence[Graded]) -> Columns:
    """The slice "by", if one is given: the group of each of these runs' rows, or None for a row in no group."""
    if by is None:
        return {}
    if not (isinstance(by, str) or hasattr(by, "items")):
        raise InputError(f"by is a {type(by).__name__}. Give a column's name, or a mapping from id to group.")
    run = runs[0]
    if isinstance(by, str):
        names = _of_column(by, runs)
    else:
        by_id = {str(id): group for id, group in by.items()}
        names = _names(map(by_id.get, run.ids))
    if not any(names):
        raise InputError(f"--by gives none of the rows of {run.data.where} a group. Check its ids and its values.")
    return {"by": names}


def _of_column(column: str, runs: Sequence[Graded]) -> np.ndarray:
    """The data's column also has the rows that a file lacks, which must count against it in their groups."""
    run = runs[0]
    in_data = cargo.values(run.data.samples, column)
    sources = [] if in_data is None else [_names(in_data)[run.truth["row"]]]
    sources += [_names(other.answers["by"]) for other in runs if "by" in other.answers]
    if not sources:
        raise unknown_name("column", column, cargo.names(run.data.samples), f"--by, in {run.name} and its data")
    names, *others = sources
    for given in others:
        names = np.where(names.astype(bool), names, given)
        if (given.astype(bool) & (given != names)).any():
            raise InputError(
                f"--by {column}: the files and the data do not all agree on this column. Give yours a name of its own."
            )
    return names


def _names(values: Iterable[Any]) -> np.ndarray:
    """A group's name is its value as text. An empty cell is in no group, however pandas writes it."""
    names = []
    for value in values:
        is_empty = not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
        names.append(None if is_empty else text(str(value)) or None)
    return objects(names)


def groups(names: np.ndarray, sides: Sequence[Side]) -> Iterator[tuple[str, list[Side]]]:
    """Each group's name, and the sides on its rows alone. `names` has a group or None for each of their rows."""
    rows_of = Texts.of(pa.chunked_array([names], pa.string())).rows_by_value()
    for name in sorted(rows_of, key=_natural):
        parts: list[Side] = []
        for side in sides:
            parts.append([run.at(rows_of[name]) for run in side])
        yield name, parts


class Group(NamedTuple):
    name: str
    rows: int
    sides: list[dict[str, Draws]]
    """The headline metrics of each side."""


def measure_groups(names: np.ndarray, sides: Sequence[Side]) -> list[Group]:
    headline = sides[0][0].headline
    return [Group(name, parts[0][0].rows, measure_sides(headline, parts)) for name, parts in groups(names, sides)]


def _natural(name: str) -> tuple[bool, list[Any]]:
    """A key that sorts 5-9 before 10-29, and "under 0.6" before "0.6 to 0.9"."""
    parts = re.split(r"(\d{1,9})", name)
    return not name.startswith(("under", "<")), [int(part) if part.isdecimal() else part for part in parts]
