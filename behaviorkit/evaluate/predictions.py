"""Read a predictions file: one that `run` wrote, or any table of ids and answers."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

from behaviorkit import files
from behaviorkit.base.errors import InputError
from behaviorkit.chat import log
from behaviorkit.evaluate.answers import FAILURES, Answer, Form
from behaviorkit.evaluate.data import Columns
from behaviorkit.evaluate.task import Task
from behaviorkit.files.numbers import own_mark

_KEPT = ("response", "status", "finish_reason", "note", "served_by", "prompt_tokens", "completion_tokens")
_HEADER_TYPES: dict[str, Any] = {
    "config": str,
    "split": str,
    "model": str,
    "data": str,
    "source": dict,
    "limit": int | None,
    "seed": int,
    "max_chars": int | None,
}


def _records(source: files.File, expected: Collection[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    if (path := source.path).is_file():
        with path.open("rb") as file:
            if file.read(64).startswith(f'{{"{log.HEADER}"'.encode()):
                return ((number, row) for number, row, _ in log.lines(path))
    return files.read_records(source, expected)


def run_header(file: files.File) -> dict[str, Any] | None:
    """What `run` recorded; None for a plain predictions file."""
    _, first = (0, {}) if file.kind() == "text" else next(_records(file, ()), (0, {}))
    if log.HEADER not in first:
        return None
    header = log.check_header(first[log.HEADER], file.path)
    for key, kind in _HEADER_TYPES.items():
        if not isinstance(header.get(key), kind):
            raise InputError(f"{file}, line 1: no usable {key}. Give a file that `behaviorbench run` wrote, unchanged.")
    return header


@dataclass(frozen=True)
class Predictions:
    rows: dict[str, dict[str, Any]]
    """By id. Each also has its `line`."""
    point: str
    """The decimal mark, for a number such as 1,200 that does not show its own."""

    def answers(self, form: Form, truth: Columns) -> Iterator[Answer]:
        return map(self._answer, truth["id"], repeat(form), truth.get("offered", repeat(None)))

    def _answer(self, id: str, form: Form, offered: Collection[str] | None) -> Answer:
        row = self.rows.get(id)
        if row is None:
            return Answer(failure="missing")
        given = form.settle([(name, row.get(name)) for name in form.names], offered, self.point)
        response = row.get("response")
        if isinstance(response, Mapping):
            said = form.settle([(str(key).lower(), value) for key, value in response.items()], offered)
        else:
            said = Answer(failure="missing") if response in (None, "") else form.parse(str(response), offered)
        if given.label and said.label and given.label != said.label:
            return Answer(failure="conflicting")
        answer = said if given.failure == "missing" else given
        answer = replace(answer, numbers={**said.numbers, **given.numbers})
        status = "cut_off" if row.get("finish_reason") == "length" else str(row.get("status"))
        if answer.failure in ("missing", "empty", "unreadable") and status in FAILURES:
            return replace(answer, failure=status)
        return answer


def read(file: files.File, task: Task) -> Predictions:
    path, names = file.path, task.form.names
    rows: dict[str, dict[str, Any]] = {}
    has_answers = False
    for index, (line, row) in enumerate(_records(file, [task.id_column, "response", *names])):
        if log.HEADER in row:
            if index:
                raise InputError(f"{path}, line {line}: a second run starts here. Score each run's file by itself.")
            continue
        id = row.get(task.id_column)
        id = str(int(id) if isinstance(id, float) and id.is_integer() else "" if id is None else id).strip()
        if not id:
            found = "it is empty" if task.id_column in row else f"the row has {', '.join(map(str, row))[:200]}"
            raise InputError(f"{path}, line {line}: no {task.id_column}; {found}. Give each answer its row's id.")
        if id in rows and rows[id].get("status") != "failed":
            raise InputError(
                f"{path}, line {line}: {task.id_column} {id[:80]} is also on line {rows[id]['line']}. "
                "Keep one answer for each row."
            )
        rows[id] = {"line": line} | {name: row[name] for name in (*names, *_KEPT) if row.get(name) is not None}
        has_answers = has_answers or any(name in row for name in ("response", *names))
    if rows and not has_answers:
        raise InputError(f"{path}: no answers. Beside {task.id_column}, give response, or {' and '.join(names)}.")
    cells = (row.get(number.name) for row in rows.values() for number in task.form.all_numbers)
    points = {own_mark(cell) for cell in cells if isinstance(cell, str)} - {None}
    return Predictions(rows, "," if points == {","} else ".")
