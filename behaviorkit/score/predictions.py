"""Read a predictions file: one that `run` wrote, a batch's output, or any table of ids and answers."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from math import isnan
from pathlib import Path
from typing import Any

from behaviorkit.base.errors import InputError, unknown_name
from behaviorkit.base.log_values import Unreadable
from behaviorkit.chat import log, messages, shapes
from behaviorkit.files import InputFile, read_records
from behaviorkit.files.spellings import own_mark
from behaviorkit.run import runfile
from behaviorkit.run.form import PROBABILITIES, Answer, Form, Offered, fold
from behaviorkit.run.split import Columns
from behaviorkit.run.task import Task
from behaviorkit.score import replies, reply_parts
from behaviorkit.score.metrics import offers

Row = dict[str, Any]
"""Its `line`, and what it gives of `response`, the answer's `fields` and the facts of a reply."""

_MISSING = Answer(failure="missing")
_BATCH_ID = "custom_id"
_ABOUT_A_REPLY = ("status", "note", "served_by", "prompt_tokens", "completion_tokens")
_OF_A_RUN = frozenset((*_ABOUT_A_REPLY, "response", "prompt", "detail"))
_PROBABILITY = re.compile(r"p[ _.:-]+(.+)|p ?\((.+)\)", re.IGNORECASE)
"""The name of a column of one label's probability: `p_yes`, `P Yes` or `P(yes)`."""


def read(file: InputFile, task: Task, truth: Columns, answer_column: str | None, by: str | None) -> dict[str, Row]:
    """Every row of a file, by id. `answer_column` names the column to take the label from, in place of `response`.

    The cell of the column `by` is kept as it is, under "by".
    """
    form = task.form
    meaningful = [
        answer_column or "response",
        form.label.name,
        form.threshold.name if form.threshold else PROBABILITIES,
    ]
    expected = [*meaningful, *form.names, *(f"p_{label}" for label in form.label.values)]
    rows: dict[str, Row] = {}
    columns: dict[str, None] = {}
    for line, id, record in _identified(file, task.id_column, expected):
        if id in rows and rows[id].get("status") != "failed":
            raise InputError(
                f"{file}, line {line}: {task.id_column} {id[:80]} is also on line {rows[id]['line']}. "
                "Keep one answer for each row."
            )
        kept = {"line": line}
        if by in record:
            kept["by"] = record[by]
        if not answer_column and _is_plain_reply(record):
            columns["response"] = None
        else:
            columns |= dict.fromkeys(record)
            record = _row(form, record, answer_column, file, line)
        record.update(kept)
        rows[id] = record
    if not rows:
        raise InputError(f"{file} has no rows, and so no score. Give a file with an answer for each row.")
    if answer_column and answer_column not in columns:
        raise unknown_name("column", answer_column, columns, f"{file}, --answer-column")
    if labels := _labels_with_columns(form, truth, columns):
        for row in rows.values():
            shares = {label: share for label, share in row.pop("shares", {}).items() if label in labels}
            if shares:
                others = [pair for pair in row.get("fields", ()) if pair[0] != PROBABILITIES]
                row["fields"] = [*others, (PROBABILITIES, shares)]
    elif columns.keys().isdisjoint([*meaningful, "error"]):
        raise InputError(
            f"{file}: no column holds an answer. It has {', '.join(columns)[:300]}. Give response, or "
            f"{' and '.join(form.names)}, or name the column of replies with --answer-column."
        )
    return rows


def answers(rows: Mapping[str, Row], form: Form, truth: Columns) -> Iterator[Answer]:
    """The file's answer to each row of the truth."""
    point = _decimal_mark(form, rows)
    for id, offered in zip(truth["id"], offers(truth), strict=False):
        yield _answer(rows[id], form, offered, point) if id in rows else _MISSING


def _answer(row: Row, form: Form, offered: Offered, point: str) -> Answer:
    status = row.get("status")
    if status == "failed":
        return Answer(failure=status)
    is_cut_off = status in ("cut_off", "refused")
    response = row.get("response")
    answer = replies.read(form, response, offered, is_cut_off) if response else _MISSING
    if "fields" in row:
        answer = _merged(form.settle(row["fields"], offered, point), answer)
    if (is_cut_off or status == "empty") and answer.failure in ("missing", "empty", "unreadable", "cut_off"):
        return answer._replace(failure=status)
    return answer


def _merged(in_columns: Answer, in_reply: Answer) -> Answer:
    label, numbers, failure, shares = in_columns
    if label and in_reply.label not in (None, label):
        return Answer(failure="conflicting")
    if shares is None:
        shares = in_reply.probabilities
    if failure == "missing":
        label, failure = in_reply.label, in_reply.failure
    if failure == "missing" and shares == {}:
        failure = "unreadable"
    return Answer(label, {**in_reply.numbers, **numbers}, failure, shares)


def refuse_right_answers(file: InputFile, rows: Mapping[str, Row], form: Form, truth: Columns) -> None:
    """Stop if the label's column is right in every row and the replies beside it are not. It is then the data's."""
    name = form.label.name
    has_other_reply = False
    for id, true, offered in zip(truth["id"], truth[name], offers(truth), strict=False):
        if row := rows.get(id):
            if form.settle(row.get("fields", ()), offered).label != true:
                return
            if row.get("response") and replies.read(form, row["response"], offered).label != true:
                has_other_reply = True
    if has_other_reply:
        raise InputError(
            f"{file}: the column {name} is right in every row and response is not, so it looks like the data's own "
            f"labels. Say which one holds the answers: --answer-column response, or --answer-column {name}."
        )


def _labels_with_columns(form: Form, truth: Columns, columns: Iterable[str]) -> set[str]:
    """The labels whose probabilities have columns. A column such as `p_value` names no label."""
    if form.threshold:
        return set()
    named = set(filter(None, map(_probability_label, columns)))

    def among(known: Collection[str]) -> set[str]:
        found = set()
        for label in named:
            text = fold(label)
            if form.label.match(text, known) or form.label.match(text.replace("_", " "), known):
                found.add(label)
        return found

    usual = among(form.label.values)
    if named == usual or not form.label.open:
        return usual
    if "offered" in truth:
        return among(set(chain.from_iterable(filter(None, truth["offered"])))) | usual
    # With no outcomes listed, keeping only the labels that are somewhere true would favour the true one.
    return named if among(set(truth[form.label.name])) - usual else usual


def _is_plain_reply(record: Row) -> bool:
    """Whether the record is a line of a run file whose reply is text, and so is a row as it stands."""
    response = record.get("response")
    if type(response) is not str or len(record.keys() - _OF_A_RUN) != 1:
        return False
    # What `run` recorded is the model's own words, even if they look like an envelope.
    return ("prompt" in record and "status" in record) or not shapes.may_be_wrapped(response)


def first_row(file: InputFile, id_column: str) -> tuple[str, str]:
    """The id in a plain file's first row, and what that row says of its interface or config. Either may be empty."""
    for _, record in read_records(file, [id_column, _BATCH_ID, "interface", "config"]):
        return _id_of(record, id_column), str(record.get("interface") or record.get("config") or "")
    return "", ""


def save_table(table: Any, path: Path) -> InputFile:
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
    return InputFile(path, name="The table of predictions")


def _as_json(value: Any) -> Any:
    """NumPy's and PyTorch's values know their plain form."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _identified(file: InputFile, id_column: str, expected: Collection[str]) -> Iterator[tuple[int, str, Row]]:
    """Each record but a run's header, with its line and its id."""
    records: Iterable[tuple[int, Row]]
    if runfile.is_untouched(file.path):
        records = ((line, record) for line, record, _ in log.lines(file.path))
    else:
        records = read_records(file, [id_column, _BATCH_ID, "finish_reason", *expected])
    for index, (line, record) in enumerate(records):
        if log.HEADER in record:
            if index:
                raise InputError(f"{file}, line {line}: a second run starts here. Score each run's file by itself.")
        elif id := _id_of(record, id_column):
            yield line, id, record
        else:
            found = "it is empty" if id_column in record else f"the row has {', '.join(map(str, record))[:200]}"
            raise InputError(f"{file}, line {line}: no {id_column}; {found}. Give each answer its row's id.")


def _id_of(record: Row, id_column: str) -> str:
    id = record.get(id_column, record.get(_BATCH_ID))
    if isinstance(id, float) and id.is_integer():
        id = int(id)
    return "" if id is None else str(id).strip()


def _row(form: Form, record: Row, answer_column: str | None, file: InputFile, line: int) -> Row:
    row = {name: record[name] for name in _ABOUT_A_REPLY if name in record}
    row["response"] = response = record.get(answer_column or "response")
    if response is None:
        if error := record.get("error"):
            row["status"] = messages.ProviderError.of(error).reply().status
    elif not isinstance(response, str) or shapes.may_be_wrapped(response):
        row |= _unwrapped(form, response, f"{file}, line {line}")
    if "finish_reason" in record:
        ending = messages.status_of(record["finish_reason"])
        if ending != "ok":
            row["status"] = ending

    shares = {}
    fields = []
    for name, cell in record.items():
        if name == PROBABILITIES and isinstance(cell, str):
            fields += reply_parts.scan(f"{{{name}: {cell}}}").closed
        elif name == PROBABILITIES and cell is not None:
            fields += reply_parts.pairs_of({name: cell})
        elif name in form.names:
            if not (answer_column and name == form.label.name):
                fields.append((name, cell))
        elif label := _probability_label(name):
            shares[label] = cell
    if shares:
        row["shares"] = shares
    if fields:
        row["fields"] = fields
    return row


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
    """The mark for a number such as 1,200 that does not show its own: a comma, if the others show only that."""
    marks = set()
    for row in rows.values():
        for name, value in row.get("fields", ()):
            cells = value.values() if isinstance(value, dict) else [value]
            for cell in cells:
                if isinstance(cell, str) and name != form.label.name:
                    marks.add(own_mark(cell))
    return "," if marks - {None} == {","} else "."
