"""`respan label`: models vote on each pair of a trace and a behaviour, and the labelled pairs become a tree."""

import heapq
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress
from behaviorkit.chat import Endpoint
from behaviorkit.dataset.declarations import BUILD_RECORD, FORMAT_VERSION, mark
from behaviorkit.files.opening import sha256
from behaviorkit.files.writing import write_shards
from behaviorkit.metadata.installing import install
from behaviorkit.respan import judge
from behaviorkit.respan.behaviors import Behavior, read_behaviors
from behaviorkit.respan.schema import BENCHMARK, CELLS, CONFIG, CORE, LABELS, MULTILINGUAL, SUITES
from behaviorkit.respan.traces import Trace, digest, read_traces
from behaviorkit.respan.voting import DROPPED, Pair, agreement, pair_up, start_from, vote

AGREEMENT = "metadata/agreement.json"
REPLIES = "replies"
"""No release ships this folder."""
_BATCH_ROWS = 512
_MENDS = {"failed": " Run the same command to ask again.", "cut_off": " Raise --max-tokens."}


def label(
    trace_files: Sequence[Path],
    behavior_file: Path,
    out: Path,
    teachers: Sequence[Endpoint],
    *,
    limit: int | None,
    seed: int,
    max_chars: int,
    encoding: str | None,
    progress: Progress,
) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """Label traces, and write them as a tree. Return its build record, the report on the votes, and all warnings.

    `teachers` is the two teachers and then the tie-breaker. Behaviours that all have rules need none.
    """
    behaviors = read_behaviors(behavior_file, encoding)
    if all(behavior.rule for behavior in behaviors):
        teachers = ()
    elif len(teachers) != 3 or len({teacher.model for teacher in teachers}) != 3:
        raise InputError(
            "Behaviours without a rule need three different models. Give --teacher twice, and --tie-breaker once."
        )
    progress("Reading traces", 0, None)
    traces: Iterable[Trace] = read_traces(trace_files)
    if limit is not None:
        traces = heapq.nsmallest(limit, traces, key=lambda trace: digest(seed, trace["task_id"]))
    pairs = list(pair_up(traces, behaviors))

    with output.replacing(out, AGREEMENT, resumable=True) as replacement:
        new, logs = replacement.new, replacement.work / REPLIES
        for earlier in (out / REPLIES).glob("*.jsonl"):
            start_from(earlier, logs / earlier.name)
        votes = _hold_votes(teachers, pairs, logs, max_chars, progress)
        warnings = list(_warnings(votes))
        kept = [pair for pair in pairs if pair.label]
        if not kept:
            raise InputError(" ".join(["No pair has a majority, so nothing was written.", *warnings]))

        progress("Writing rows", 0, None)
        files = []
        for suite in SUITES:
            batches = _batches([pair for pair in kept if _suite_of(pair) == suite])
            files += write_shards(new, suite, CELLS.schema, batches, CELLS.distinct, footer=mark("rebuilt"))
        inputs = [_file_record(path, "traces") for path in trace_files]
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "generator": f"behaviorbench {__version__}",
            "origin": "rebuilt",
            "teachers": [teacher.model for teacher in teachers],
            "options": {
                "limit": limit,
                "seed": seed,
                "max_chars": max_chars,
                "prompt": judge.NAME,
                "teachers": [teacher.identity for teacher in teachers],
            },
            "inputs": [*inputs, _file_record(behavior_file, "behaviors")],
            **_contents(kept, behaviors),
            "dropped": {DROPPED: len(pairs) - len(kept)},
            "warnings": warnings,
            "files": files,
        }
        report = _report(pairs, behaviors, votes)
        output.write_json(new / BUILD_RECORD, record)
        output.write_json(new / AGREEMENT, report)
        if logs.exists():
            shutil.copytree(logs, new / REPLIES, ignore=shutil.ignore_patterns(".*"))
        described = install(replacement, BENCHMARK)
    return record, report, [*warnings, *described]


def _hold_votes(
    teachers: Sequence[Endpoint], pairs: Sequence[Pair], logs: Path, max_chars: int, progress: Progress
) -> dict[str, dict[str, int]]:
    """Ask each model in turn about the pairs that are still open. Return how often each gave each answer."""
    votes = {}
    try:
        for teacher in teachers:
            pairs = [pair for pair in pairs if not pair.label]
            if pairs:
                votes[teacher.model] = _tally(vote(teacher, pairs, logs, max_chars, progress))
    finally:
        with suppress(OSError):
            logs.rmdir()  # only if empty: with no reply there is nothing to resume from
    return votes


def _tally(values: Iterable[Any]) -> dict[Any, int]:
    return dict(sorted(Counter(values).items()))


def _warnings(votes: dict[str, dict[str, int]]) -> Iterator[str]:
    for model, answers in votes.items():
        for answer, count in answers.items():
            if answer not in LABELS:
                yield f"{model} gave no label for {count:,} pairs ({answer}).{_MENDS.get(answer, '')}"


def _report(pairs: Sequence[Pair], behaviors: Sequence[Behavior], votes: dict[str, dict[str, int]]) -> dict[str, Any]:
    by_behavior = {}
    for index, behavior in enumerate(behaviors):
        by_behavior[behavior.def_id] = {
            "definition": behavior.behavior_definition,
            "rule": behavior.rule and behavior.rule.written,
            **agreement(pairs[index :: len(behaviors)]),  # each trace has its pairs in the behaviours' order
        }
    return {"format_version": 1, **agreement(pairs), "votes": votes, "behaviors": by_behavior}


def _file_record(path: Path, role: str) -> dict[str, Any]:
    return {"name": path.name, "role": role, "bytes": path.stat().st_size, "sha256": sha256(path)}


def _contents(kept: Sequence[Pair], behaviors: Sequence[Behavior]) -> dict[str, Any]:
    """What the card and the Responsible AI text say of the rows."""
    traces = [pair.trace for pair in kept]
    sources = _tally((trace["source_dataset"], trace["source_license"]) for trace in traces)
    return {
        "counts": {
            "traces": len({trace["task_id"] for trace in traces}),
            "behaviors": len(behaviors),
            "shortened": sum(pair.shortened for pair in kept),
        },
        "languages": sorted({trace["language"] for trace in traces}),
        "sources": [{"dataset": name, "license": terms, "rows": count} for (name, terms), count in sources.items()],
        "rows": {CONFIG.name: _tally(map(_suite_of, kept))},
    }


def _suite_of(pair: Pair) -> str:
    return CORE if pair.trace["language"] == "en" else MULTILINGUAL


def _batches(pairs: Sequence[Pair]) -> Iterator[pa.Table]:
    for start in range(0, len(pairs), _BATCH_ROWS):
        yield pa.Table.from_pylist(list(map(_row, pairs[start : start + _BATCH_ROWS])), CELLS.schema)


def _row(pair: Pair) -> dict[str, Any]:
    return {
        **pair.trace,
        **vars(pair.behavior),
        "cell_id": f"{pair.trace['task_id']}:{pair.behavior.def_id}",
        "suite": _suite_of(pair),
        "label": pair.label,
        "label_method": pair.method,
        "label_votes": pair.votes,
        "label_shortened": pair.shortened,
    }
