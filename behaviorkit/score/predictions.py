"""Read a predictions file: one that `run` wrote, a batch's output, or any table of ids and answers."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from math import isnan
from pathlib import Path
from typing import Any

from behaviorkit import files
from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.base.log_values import Unreadable
from behaviorkit.chat import log, messages, shapes
from behaviorkit.files.spellings import own_mark
from behaviorkit.run import runfile
from behaviorkit.run.form import PROBABILITIES, Answer, Form, Offered, fold
from behaviorkit.run.split import Columns
from behaviorkit.run.task import Task
from behaviorkit.score import replies, reply_parts

Row = dict[str, Any]

_MISSING = Answer(failure="missing")
_BATCH_ID = "custom_id"
_ABOUT_A_REPLY = ("status", "note", "served_by", "prompt_tokens", "completion_tokens")
_OF_A_RUN = frozenset((*_ABOUT_A_REPLY, "response", "prompt", "detail"))
_PROBABILITY = re.compile(r"p[ _.:-]+(.+)|p ?\((.+)\)", re.IGNORECASE)
"""The name of a column of one label's probability: `p_yes`, `P Yes` or `P(yes)`."""


@dataclass(frozen=True)
class Predictions:
    rows: dict[str, Row]
    """By id. Each has its `line`, and what it gives of `response`, the answer's fields and the facts of a reply."""
    point: str = "."
    """The decimal mark, for a number such as 1,200 that does not show its own."""

    def answers(self, form: Form, truth: Columns) -> Iterator[Answer]:
        return map(self._answer, truth["id"], repeat(form), truth.get("offered", repeat(None)))

    def refuse_right_answers(self, file: files.InputFile, form: Form, truth: Columns) -> None:
        """Stop if the label's column is right in every row and the replies beside it are not. It is then the data's."""
        name, has_other_reply = form.label.name, False
        for id, true, offered in zip(truth["id"], truth[name], truth.get("offered", repeat(None)), strict=False):
            if row := self.rows.get(id):
                if form.settle(row.get("fields", ()), offered).label != true:
                    return
                if row.get("response") and replies.read(form, row["response"], offered, False).label != true:
                    has_other_reply = True
        if has_other_reply:
            raise InputError(
                f"{file}: the column {name} is right in every row and response is not, so it looks like the data's own "
                f"labels. Say which one holds the answers: --answer-column response, or --answer-column {name}."
            )

    def _answer(self, id: str, form: Form, offered: Offered) -> Answer:
        row = self.rows.get(id)
        if row is None:
            return _MISSING
        status, response = row.get("status"), row.get("response")
        if status == "failed":
            return Answer(failure="failed")
        answer = replies.read(form, response, offered, status in ("cut_off", "refused")) if response else _MISSING
        if "fields" in row:
            answer = _merged(form.settle(row["fields"], offered, self.point), answer)
        if status in ("cut_off", "refused", "empty") and answer.failure in (
            "missing",
            "empty",
            "unreadable",
            "cut_off",
        ):
            return Answer(None, answer.numbers, status, answer.probabilities)
        return answer


def _merged(in_columns: Answer, in_reply: Answer) -> Answer:
    if in_columns.label and in_reply.label and in_columns.label != in_reply.label:
        return Answer(failure="conflicting")
    first = in_reply if in_columns.failure == "missing" else in_columns
    shares = in_reply.probabilities if in_columns.probabilities is None else in_columns.probabilities
    failure = "unreadable" if first.failure == "missing" and shares == {} else first.failure
    return Answer(first.label, {**in_reply.numbers, **in_columns.numbers}, failure, shares)


def read(file: files.InputFile, task: Task, truth: Columns, answer_column: str | None = None) -> Predictions:
    """Every row of a file. `answer_column` names the one column to take the label from, in place of `response`."""
    form = task.form
    rows: dict[str, Row] = {}
    columns: dict[str, None] = {}
    meaningful = [
        answer_column or "response",
        form.label.name,
        form.threshold.name if form.threshold else PROBABILITIES,
    ]
    for line, id, record in _identified(
        file, task, [*meaningful, *form.names, *(f"p_{one}" for one in form.label.values)]
    ):
        if id in rows and rows[id].get("status") != "failed":
            raise InputError(
                f"{file}, line {line}: {task.id_column} {id[:80]} is also on line {rows[id]['line']}. "
                "Keep one answer for each row."
            )
        if not answer_column and _is_plain_reply(record):
            record["line"], rows[id], columns["response"] = line, record, None
        else:
            columns |= dict.fromkeys(record)
            rows[id] = _row(form, file, line, record, answer_column)
    if not rows:
        raise InputError(f"{file} has no rows, and so no score. Give a file with an answer for each row.")
    if answer_column and answer_column not in columns:
        raise unknown_name("column", answer_column, columns, f"{file}, --answer-column")
    labels = _labels_with_columns(form, truth, columns)
    if not labels and columns.keys().isdisjoint([*meaningful, "error"]):
        raise InputError(
            f"{file}: no column holds an answer. It has {', '.join(columns)[:300]}. Give response, or "
            f"{' and '.join(form.names)}, or name the column of replies with --answer-column."
        )
    for row in rows.values() if labels else ():
        if shares := {label: share for label, share in row.pop("shares", {}).items() if label in labels}:
            row["fields"] = [
                *(pair for pair in row.get("fields", ()) if pair[0] != PROBABILITIES),
                (PROBABILITIES, shares),
            ]
    return Predictions(rows, _decimal_mark(form, rows))


def _labels_with_columns(form: Form, truth: Columns, columns: Iterable[str]) -> set[str]:
    """The labels whose probabilities have columns. A column such as `p_value` names no label."""
    named = set() if form.threshold else set(filter(None, map(_probability_label, columns)))

    def among(known: Collection[str]) -> set[str]:
        spellings = ((label, text) for label in named for text in (fold(label), fold(label).replace("_", " ")))
        return {label for label, text in spellings if form.label.match(text, known)}

    usual = among(form.label.values)
    if named == usual or not form.label.open:
        return usual
    if "offered" in truth:
        return among({label for offered in truth["offered"] for label in offered or ()}) | usual
    # With no outcomes listed, keeping only the labels that are somewhere true would favour the true one.
    return named if among(set(truth[form.label.name])) - usual else usual


def _is_plain_reply(record: Row) -> bool:
    """Whether the record is a line of a run file whose reply is text, and so is a row as it stands."""
    response = record.get("response")
    if type(response) is not str or len(record.keys() - _OF_A_RUN) != 1:
        return False
    # What `run` recorded is the model's own words, even if they look like an envelope.
    return ("prompt" in record and "status" in record) or not shapes.may_be_wrapped(response)


def first_row(file: files.InputFile, id_column: str) -> tuple[str, str]:
    """The id in a plain file's first row, and what that row says of its interface or config. Either may be empty."""
    for _, record in files.read_records(file, [id_column, _BATCH_ID, "interface", "config"]):
        return _id_of(record, id_column), str(record.get("interface") or record.get("config") or "")
    return "", ""


def save_table(table: Any, path: Path) -> files.InputFile:
    """Write a DataFrame, an Arrow table, a `datasets.Dataset` or a list of dicts, to be read as any file is."""
    if hasattr(table, "reset_index") and hasattr(table, "columns"):
        named_index = [name for name in table.index.names if name is not None and name not in table.columns]
        table = table.reset_index(named_index).to_dict("records")
    elif hasattr(table, "to_pylist"):
        table = table.to_pylist()
    with path.open("w") as file:
        for row in table if isinstance(table, Iterable) else [table]:
            if not isinstance(row, Mapping):
                raise InputError(
                    f"The predictions are a {type(table).__name__} that holds no rows. Give a file's path, a "
                    "DataFrame, an Arrow table, one split as a Dataset, or a list of dicts."
                )
            cells = {str(name): None if isinstance(cell, float) and isnan(cell) else cell for name, cell in row.items()}
            file.write(json.dumps(cells, default=_as_json) + "\n")
    return files.InputFile(path, name="The table of predictions")


def _as_json(value: Any) -> Any:
    """NumPy's and PyTorch's values know their plain form."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _identified(file: files.InputFile, task: Task, expected: Collection[str]) -> Iterator[tuple[int, str, Row]]:
    path = file.path
    if runfile.is_untouched(path):
        records: Iterator[tuple[int, Row]] = ((number, record) for number, record, _ in log.lines(path))
    else:
        records = files.read_records(file, [task.id_column, _BATCH_ID, "finish_reason", *expected])
    for index, (line, record) in enumerate(records):
        if log.HEADER in record:
            if index:
                raise InputError(f"{file}, line {line}: a second run starts here. Score each run's file by itself.")
        elif id := _id_of(record, task.id_column):
            yield line, id, record
        else:
            found = "it is empty" if task.id_column in record else f"the row has {', '.join(map(str, record))[:200]}"
            raise InputError(f"{file}, line {line}: no {task.id_column}; {found}. Give each answer its row's id.")


def _id_of(record: Row, id_column: str) -> str:
    id = record[id_column] if id_column in record else record.get(_BATCH_ID)
    if isinstance(id, str):
        return id.strip()
    return str(int(id) if isinstance(id, float) and id.is_integer() else "" if id is None else id)


def _row(form: Form, file: files.InputFile, line: int, record: Row, answer_column: str | None) -> Row:
    row = {name: record[name] for name in _ABOUT_A_REPLY if record.get(name) is not None}
    row["line"], row["response"] = line, record.get(answer_column or "response")
    if row["response"] is None and record.get("error"):
        row["status"] = messages.ProviderError.of(record["error"]).reply().status
    elif not isinstance(row["response"], str | None) or shapes.may_be_wrapped(row["response"] or ""):
        row |= _unwrapped(form, row["response"], f"{file}, line {line}")
    if "finish_reason" in record and (ending := messages.status_of(record["finish_reason"])) != "ok":
        row["status"] = ending
    names = [name for name in form.names if not (answer_column and name == form.label.name)]
    fields = [(name, record[name]) for name in names if name in record]
    if shares := {label: value for name, value in record.items() if (label := _probability_label(name))}:
        row["shares"] = shares
    if isinstance(cell := record.get(PROBABILITIES), str):
        fields += reply_parts.objects(f"{{{PROBABILITIES}: {cell}}}").closed
    elif cell is not None:
        fields += reply_parts.pairs_of({PROBABILITIES: cell})
    return row | {"fields": fields} if fields else row


@lru_cache(maxsize=1 << 14)
def _probability_label(column: str) -> str | None:
    found = _PROBABILITY.fullmatch(column)
    return found and (found[1] or found[2])


def _unwrapped(form: Form, response: Any, place: str) -> Row:
    """The reply in a value that is not plain text: a provider's response, messages, or the answer's fields."""
    if response != response:  # NaN, which pandas writes for an empty cell
        return {"response": None}
    try:
        reply = shapes.read_reply(response, answer_keys=(*form.names, *form.label.aliases, PROBABILITIES))
    except Unreadable as fault:
        raise InputError(f"{place}: {fault}. Give the text of the reply in its place.") from None
    facts = {name: getattr(reply, name) for name in _ABOUT_A_REPLY}
    return {"response": reply.response} | {name: value for name, value in facts.items() if value not in (None, "ok")}


def _decimal_mark(form: Form, rows: Mapping[str, Row]) -> str:
    values = (value for row in rows.values() for name, value in row.get("fields", ()) if name != form.label.name)
    cells = (cell for value in values for cell in (value.values() if isinstance(value, dict) else [value]))
    return "," if {own_mark(cell) for cell in cells if isinstance(cell, str)} - {None} == {","} else "."
