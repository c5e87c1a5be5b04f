"""`respan import`: write one trace for each LLM call in users' logs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.base.log_values import JsonObject, Unreadable, first, text
from behaviorkit.base.work import Progress, silent
from behaviorkit.files import InputFile
from behaviorkit.respan.formats import Format, chat, sharegpt
from behaviorkit.respan.logs import FORMATS, list_logs, read_logs
from behaviorkit.respan.traces import Trace, digest, is_traces_file, json_line, language_code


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


def import_logs(paths: Sequence[Path], out: Path, options: ImportOptions, progress: Progress = silent) -> Imported:
    _require_options(out, options)
    files = [InputFile(path, options.encoding) for path in list_logs(paths, out)]
    result = Imported()
    notes, key = result.notes, options.messages_key
    # If the user names the key of the messages, only the form of the messages is left to be told.
    candidates = (sharegpt.FORMAT, chat.FORMAT) if key else FORMATS
    seen: set[str] = set()
    with output.whole_file(out) as scratch, scratch.open("wb") as file:
        for path, place, whole, fault in read_logs(files, chat.message_keys(key), notes, progress):
            format = next(format for format in candidates if format.recognises(whole, key))
            records = format.split(whole, notes)
            for number, record in enumerate(records, 1):
                result.records += 1
                try:
                    for trace in _traces(record, format, path, options, seen, notes):
                        file.write(json_line(trace))
                        result.traces += 1
                except Unreadable as error:
                    part = f", part {number}" if len(records) > 1 else ""
                    message = f"{path}, {place}{part}: {fault or error}."
                    if not options.skip_bad_rows:
                        raise InputError(f"{message} Fix the record, or pass --skip-bad-rows.") from None
                    result.skipped.append(message)
        result.notes = +notes  # without those that were counted no times
        if not result.traces:
            reasons = "; ".join([*result.skipped[:1], *result.notes]) or "no records"
            raise InputError(f"{files[0]}: no LLM call found ({reasons}). Give logs that hold the model's replies.")
    return result


def _require_options(out: Path, options: ImportOptions) -> None:
    if not options.license.strip():
        raise InputError("--license is empty. Give the licence of the logs, such as MIT or proprietary.")
    if out.suffix != ".jsonl":
        raise InputError(f"--out is {out}. Give a file whose name ends in .jsonl.")
    if out.is_file() and out.stat().st_size and not is_traces_file(out):
        raise OutputError(f"{out} exists, and is not a file of traces. Choose another --out.")
    try:
        language_code(options.language or "en")
    except Unreadable as fault:
        raise InputError(f"--language: {fault}.") from None


def _traces(
    record: JsonObject, format: Format, path: Path, options: ImportOptions, seen: set[str], notes: Counter[str]
) -> Iterator[Trace]:
    changes: Counter[str] = Counter()  # these count only if the record is kept
    turns, replies, metadata, id = format.read(record, options.messages_key, changes)
    stated_language = options.language or text(first(record, ("language",)))
    language = language_code(stated_language or "en")
    if not replies:
        notes["records without a reply, left out"] += 1
        return
    messages = [turn.as_message() for turn in turns]
    run = digest(messages, metadata, id)
    if run in seen:
        notes["records that repeat another, left out"] += 1
        return
    seen.add(run)
    notes.update(changes)
    if not stated_language:
        notes["records with no language, taken as English (see --language)"] += 1
    source = text(options.source or Path(path.name.removesuffix(".gz")).stem)
    for number, index in enumerate(replies, 1):
        yield {
            "task_id": digest(run, number),
            "span_id": id if id and len(replies) == 1 else f"{id or run}-{number}",
            "source": source,
            "source_dataset": text(options.dataset) or source,
            "source_license": text(options.license.strip()),
            "language": language,
            "input": messages[:index],
            "output": messages[index],
            "metadata": metadata,
        }
