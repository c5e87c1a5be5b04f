"""Finds the records in users' logs: a file's rows, a batch's two halves, or a run's messages gathered into one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from behaviorkit.base.errors import InputError
from behaviorkit.base.log_values import JsonObject, as_object, first
from behaviorkit.base.work import Progress
from behaviorkit.chat import shapes
from behaviorkit.dataset.tree import input_files
from behaviorkit.files import Broken, InputFile, fold, open_rows
from behaviorkit.files.documents import json_members
from behaviorkit.respan.formats import chat, inspect_log, langfuse, otlp, sharegpt
from behaviorkit.respan.schema import METADATA

FORMATS = (inspect_log.FORMAT, langfuse.FORMAT, otlp.FORMAT, chat.SWE_AGENT, sharegpt.FORMAT, chat.FORMAT)
"""A record gets the first that recognises it. The last takes any."""

_SUFFIXES = (".csv", ".eval", ".json", ".jsonl", ".ndjson", ".parquet", ".traj", ".tsv", ".xlsx")
_RUN_IDS = ("conversation_id", "session_id", "thread_id", "run_id")
_KNOWN_KEYS = (
    *(key for format in FORMATS for key in format.keys),
    *_RUN_IDS,
    *("role", "content", "tool_calls", "tool_call_id", "language", "metadata", "tools", "custom_id"),
    *(column.name for column in METADATA),
)


class Logged(NamedTuple):
    path: Path
    place: str
    record: JsonObject
    fault: str = ""
    """Why the line could not be read. The record is then empty, which no format can read."""


def list_logs(paths: Sequence[Path], out: Path) -> list[Path]:
    def is_left_out(path: Path) -> bool:
        is_log = path.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and path.resolve() != out.resolve()
        return path.name.startswith((".", "~$")) or not (is_log or path.is_dir())

    files = []
    for given in paths:
        inside = sorted(input_files(given, is_left_out)) if given.is_dir() else [given]
        if not inside:
            raise InputError(f"{given} holds no logs. Give files that end in {', '.join(_SUFFIXES)}.")
        files += inside
    return files


def read_logs(
    files: Sequence[InputFile], message_keys: tuple[str, ...], notes: Counter[str], progress: Progress
) -> Iterator[Logged]:
    """The records of all files. The Batch API's requests and responses are joined by their custom_id."""
    waiting: dict[str, Logged] = {}
    for done, file in enumerate(files):
        progress("Importing", done, len(files))
        for logged in _read_eval(file) if file.path.suffix.lower() == ".eval" else _read_rows(file, message_keys):
            record = logged.record
            if not _is_half_of_batch(record, message_keys):
                yield logged
                continue
            id = str(record["custom_id"])
            earlier = waiting.setdefault(id, logged)
            if ("body" in record) != ("body" in earlier.record):
                del waiting[id]
                request = logged if "body" in record else earlier
                yield request._replace(record={**earlier.record, **record})
            elif earlier.record != record:
                raise InputError(
                    f"{file}, {logged.place}: another record has this custom_id. "
                    "Give each batch's requests and then its responses, before the next batch."
                )
    notes["batch requests or responses without their other half, left out"] += len(waiting)


def _is_half_of_batch(record: JsonObject, message_keys: tuple[str, ...]) -> bool:
    if "custom_id" not in record or record.keys() & {"request", *message_keys}:
        return False
    return ("body" in record) != ("response" in record)


def _read_eval(log: InputFile) -> Iterator[Logged]:
    """Each sample of a .eval file, as a log of its own in Inspect's JSON form."""
    _, header = next(json_members(log, lambda name: name in ("header.json", "_journal/start.json")), ("", {}))
    for name, sample in json_members(log, lambda name: name.startswith("samples/") and name.endswith(".json")):
        yield Logged(log.path, name, {"eval": {}, **as_object(header), "samples": [sample]})


def _read_rows(log: InputFile, message_keys: tuple[str, ...]) -> Iterator[Logged]:
    """Rows that are bare messages are gathered into runs: by a run's id, else by their line, else all as one."""
    known = {fold(name): name for name in (*_KNOWN_KEYS, *message_keys)}
    file = open_rows(log, known)
    runs: dict[str, tuple[int, list[JsonObject]]] = {}
    for count, row in enumerate(file.records(), 1):
        if isinstance(row, Broken):
            yield Logged(log.path, f"line {row.line}", {}, row.reason)
            continue
        line, cells = row
        record = {known.get(fold(key), key): value for key, value in cells.items()}
        is_message = "role" in record or shapes.is_message(record)
        if is_message and not record.keys() & {*chat.REQUEST_KEYS, *message_keys}:
            run = str(first(record, _RUN_IDS) or (line if file.unit == "row" else ""))
            _, messages = runs.setdefault(run, (line, []))
            messages.append(record)
        else:
            yield Logged(log.path, f"line {line}" if file.unit == "line" else f"{file.unit} {count}", record)
    for line, messages in runs.values():
        yield Logged(log.path, f"the run from line {line}", {message_keys[0]: messages})
