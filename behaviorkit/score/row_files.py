"""The files that `--rows` asks for: each row of a score, or the rows in which two methods differ."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit.base import output
from behaviorkit.dataset.samples import objects
from behaviorkit.files.writing import csv_text
from behaviorkit.run import runfile
from behaviorkit.run.split import Columns, take
from behaviorkit.score.matching import Graded
from behaviorkit.score.metrics import Mean

SUFFIXES = (".csv", ".jsonl", ".parquet")


def write_scored(path: Path, run: Graded, slices: Columns) -> None:
    """Each row's question, truth, reply, answer, errors, failure and slices."""
    _write(path, _truth_columns(run) | _answer_columns(run) | slices)


def write_differing(path: Path, first: Graded, second: Graded, slices: Columns) -> None:
    """The rows to which the two give different labels."""
    differs = first.given_labels != second.given_labels
    columns = _truth_columns(first.at(differs)) | take(slices, differs)
    for side, run in (("first", first), ("second", second)):
        for name, values in _answer_columns(run).items():
            columns[f"{side}_{name}"] = values[differs]
    _write(path, columns)


def _truth_columns(run: Graded) -> Columns:
    task, truth = run.task, run.truth
    questions = {example.id: example.question or example.behavior for example in run.examples()} if run.rows else {}
    columns = {task.id_column: run.ids, "question": objects([questions.get(id) for id in run.ids])}
    role = task.cluster_role
    if run.data.samples.has(role):
        columns[role] = run.data.samples.texts(role).at(truth["row"])
    columns["split"] = truth["split"]
    return columns | {f"label_{name}": truth[name] for name in task.form.names if name in truth}


def _answer_columns(run: Graded) -> Columns:
    answers = run.answers
    columns = {name: answers[name] for name in run.task.form.names if name in answers}
    columns["correct"] = run.is_right
    for name, metric in run.metrics.items():
        if isinstance(metric, Mean) and metric.is_error:
            columns[name.replace("_mae", "_error")] = metric.per_row(run.truth, answers)
    return columns | {name: answers[name] for name in ("true_probability", "failure", "response") if name in answers}


def _write(path: Path, columns: Columns) -> None:
    """Write a table in the format that the path's suffix names."""
    runfile.refuse_to_replace(path)
    table = pa.table({name: _arrow(values) for name, values in columns.items()})
    match path.suffix.lower():
        case ".parquet":
            with output.whole_file(path) as scratch:
                pq.write_table(table, scratch)
        case ".csv":
            output.write_text(path, csv_text([columns, *(row.values() for row in table.to_pylist())]))
        case _:
            output.write_text(path, "".join(json.dumps(row) + "\n" for row in table.to_pylist()))


def _arrow(values: np.ndarray) -> pa.Array:
    if values.dtype != object:
        return pa.array(values, from_pandas=True)
    # A reply can hold half a surrogate pair, which Arrow cannot.
    return pa.array([text and text.encode(errors="replace").decode() for text in values], pa.string())
