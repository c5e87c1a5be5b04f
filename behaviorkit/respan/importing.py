"""`respan import`: find the records in users' logs, and write one trace for each LLM call."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.base.log_values import JsonObject, Unreadable, as_object, first, text
from behaviorkit.base.work import Progress, silent
from behaviorkit.chat import shapes
from behaviorkit.dataset.tree import input_files
from behaviorkit.files import Broken, InputFile, fold, open_rows
from behaviorkit.files.documents import json_members
from behaviorkit.respan import traces
from behaviorkit.respan.formats import Format, chat, inspect_log, langfuse, otlp, sharegpt
from behaviorkit.respan.schema import METADATA

FORMATS = (inspect_log.FORMAT, langfuse.FORMAT, otlp.FORMAT, chat.SWE_AGENT, sharegpt.FORMAT, chat.FORMAT)
"""A record gets the first that recognises it. The last takes any."""

_LOG_SUFFIXES = {".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".parquet", ".traj", ".eval"}
_RUN_IDS = ("conversation_id", "session_id", "thread_id", "run_id")
_KNOWN_KEYS = (
    *(key for format in FORMATS for key in format.keys),
    *_RUN_IDS,
    *("role", "content", "tool_calls", "tool_call_id", "language", "metadata", "tools", "custom_id"),
    *(column.name for column in METADATA),
)


@dataclass(frozen=True)
class ImportOptions:
    license: str
    source: str | None = None
    """Without it, each file's name."""
    dataset: str | None = None
    language: str | None = None
    """Without it, each record's `language`, and then English."""
    messages_key: str | None = None
    skip_bad_rows: bool = False
    encoding: str | None = None


@dataclass
class Imported:
    records: int = 0
    traces: int = 0
    notes: Counter[str] = field(default_factory=Counter)
    """How often something was left out, changed or assumed."""
    skipped: list[str] = field(default_factory=list)
    """The place and the fault of each bad record."""


@dataclass(frozen=True)
class LogRecord:
    path: Path
    place: str
    record: JsonObject | Broken
    format: Format = chat.FORMAT


def import_logs(paths: Sequence[Path], out: Path, options: ImportOptions, progress: Progress = silent) -> Imported:
    _require_options(out, options)
    files = [InputFile(path, options.encoding) for path in _list_files(paths, out)]
    result = Imported()
    seen: set[str] = set()
    with output.whole_file(out) as scratch, scratch.open("wb") as file:
        for logged in _read_logs(files, options.messages_key, result.notes, progress):
            result.records += 1
            try:
                for trace in _traces(logged, options, seen, result.notes):
                    file.write(traces.json_line(trace))
                    result.traces += 1
            except Unreadable as fault:
                result.skipped.append(f"{logged.path}, {logged.place}: {fault}.")
                if not options.skip_bad_rows:
                    raise InputError(f"{result.skipped[0]} Fix the record, or pass --skip-bad-rows.") from None
        result.notes = Counter({note: count for note, count in result.notes.items() if count})
        if not result.traces:
            reasons = "; ".join([*result.skipped[:1], *result.notes]) or "no records"
            raise InputError(f"{files[0]}: no LLM call found ({reasons}). Give logs that hold the model's replies.")
    return result


def _require_options(out: Path, options: ImportOptions) -> None:
    if not options.license.strip():
        raise InputError("--license is empty. Give the licence of the logs, such as MIT or proprietary.")
    if out.suffix != ".jsonl":
        raise InputError(f"--out is {out}. Give a file whose name ends in .jsonl.")
    if out.is_file() and out.stat().st_size and not traces.is_traces_file(out):
        raise OutputError(f"{out} exists, and is not a file of traces. Choose another --out.")
    try:
        traces.language_code(options.language or "en")
    except Unreadable as fault:
        raise InputError(f"--language: {fault}.") from None


def _traces(logged: LogRecord, options: ImportOptions, seen: set[str], notes: Counter[str]) -> Iterator[traces.Trace]:
    record = logged.record
    if isinstance(record, Broken):
        raise Unreadable(record.reason)
    changes: Counter[str] = Counter()  # these count only if the record is kept
    calls = logged.format.read(record, options.messages_key, changes)
    stated_language = options.language or text(first(record, ("language",)))
    language = traces.language_code(stated_language or "en")
    messages = [turn.as_message() for turn in calls.turns]
    run = traces.digest(messages, calls.metadata, calls.id)
    if not calls.replies:
        notes["records without a reply, left out"] += 1
        return
    if run in seen:
        notes["records that repeat another, left out"] += 1
        return
    seen.add(run)
    notes.update(changes)
    if not stated_language:
        notes["records with no language, taken as English (see --language)"] += 1
    source = text(options.source or Path(logged.path.name.removesuffix(".gz")).stem)
    for number, index in enumerate(calls.replies, 1):
        yield {
            "task_id": traces.digest(run, number),
            "span_id": calls.id if calls.id and len(calls.replies) == 1 else f"{calls.id or run}-{number}",
            "source": source,
            "source_dataset": text(options.dataset) or source,
            "source_license": text(options.license.strip()),
            "language": language,
            "input": messages[:index],
            "output": messages[index],
            "metadata": calls.metadata,
        }


def _list_files(paths: Sequence[Path], out: Path) -> list[Path]:
    def is_left_out(path: Path) -> bool:
        is_log = Path(path.name.lower().removesuffix(".gz")).suffix in _LOG_SUFFIXES and path.resolve() != out.resolve()
        return path.name.startswith((".", "~$")) or not (is_log or path.is_dir())

    files = []
    for given in paths:
        inside = sorted(input_files(given, is_left_out)) if given.is_dir() else []
        if given.is_dir() and not inside:
            raise InputError(f"{given} holds no logs. Give files that end in {', '.join(sorted(_LOG_SUFFIXES))}.")
        files += inside or [given]
    return files


def _read_logs(
    files: Sequence[InputFile], messages_key: str | None, notes: Counter[str], progress: Progress
) -> Iterator[LogRecord]:
    """The records of all files, each with its format. One that holds others is split into those."""
    # If the user names the key of the messages, only the form of the messages is left to be told.
    candidates = (sharegpt.FORMAT, chat.FORMAT) if messages_key else FORMATS
    for logged in _with_batches_joined(files, chat.message_keys(messages_key), notes, progress):
        if isinstance(logged.record, Broken):
            yield logged
            continue
        format = next(format for format in candidates if format.recognises(logged.record, messages_key))
        inside = format.split(logged.record, notes)
        for number, record in enumerate(inside, 1):
            place = f"{logged.place}, part {number}" if len(inside) > 1 else logged.place
            yield LogRecord(logged.path, place, record, format)


def _with_batches_joined(
    files: Sequence[InputFile], message_keys: tuple[str, ...], notes: Counter[str], progress: Progress
) -> Iterator[LogRecord]:
    """The records of all files. The Batch API's requests and responses are joined by their custom_id."""
    waiting: dict[tuple[str, bool], tuple[LogRecord, JsonObject]] = {}
    for done, file in enumerate(files):
        progress("Importing", done, len(files))
        for logged in _read_eval(file) if file.path.suffix.lower() == ".eval" else _read_rows(file, message_keys):
            record = logged.record
            if isinstance(record, Broken) or not _is_half_of_batch(record, message_keys):
                yield logged
                continue
            id, is_request = str(record["custom_id"]), "body" in record
            if (id, not is_request) in waiting:
                other, other_record = waiting.pop((id, not is_request))
                yield replace(logged if is_request else other, record={**other_record, **record})
                continue
            _, first_seen = waiting.setdefault((id, is_request), (logged, record))
            if first_seen != record:
                raise InputError(
                    f"{file}, {logged.place}: another record has this custom_id. "
                    "Give each batch's requests and then its responses, before the next batch."
                )
    notes["batch requests or responses without their other half, left out"] += len(waiting)


def _is_half_of_batch(record: JsonObject, message_keys: tuple[str, ...]) -> bool:
    if "custom_id" not in record or record.keys() & {"request", *message_keys}:
        return False
    return ("body" in record) != ("response" in record)


def _read_eval(log: InputFile) -> Iterator[LogRecord]:
    """Each sample of a .eval file, as a log of its own in Inspect's JSON form."""
    headers = dict(json_members(log, lambda name: name in ("header.json", "_journal/start.json")))
    header = as_object(next(iter(headers.values()), None))
    for name, sample in json_members(log, lambda name: name.startswith("samples/") and name.endswith(".json")):
        yield LogRecord(log.path, name, {"eval": {}, **header, "samples": [sample]})


def _read_rows(log: InputFile, message_keys: tuple[str, ...]) -> Iterator[LogRecord]:
    """Rows that are bare messages are gathered into runs: by a run's id, else by their line, else all as one."""
    known = {fold(name): name for name in (*_KNOWN_KEYS, *message_keys)}
    file = open_rows(log, list(known.values()))
    runs: defaultdict[str, list[tuple[int, JsonObject]]] = defaultdict(list)
    for count, row in enumerate(file.records(), 1):
        if isinstance(row, Broken):
            yield LogRecord(log.path, f"line {row.line}", row)
            continue
        line, cells = row
        record = {known.get(fold(key), key): value for key, value in cells.items()}
        if ("role" in record or shapes.is_message(record)) and not record.keys() & {*chat.REQUEST_KEYS, *message_keys}:
            run = first(record, _RUN_IDS) or (line if file.unit == "row" else "")
            runs[str(run)].append((line, record))
        else:
            yield LogRecord(log.path, f"line {line}" if file.unit == "line" else f"{file.unit} {count}", record)
    for rows in runs.values():
        first_line, _ = rows[0]
        yield LogRecord(log.path, f"the run from line {first_line}", {message_keys[0]: [row for _, row in rows]})
