"""`respan label`: models vote on each pair of a trace and a behaviour, and the labelled pairs become a tree.

Two teachers label each pair, and a third model is asked wherever they do not agree.
"""

import heapq
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from behaviorkit import __version__, chat
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress, silent
from behaviorkit.chat import Endpoint, Prompt
from behaviorkit.dataset.declarations import BUILD_RECORD, FORMAT_VERSION, mark
from behaviorkit.files import opening
from behaviorkit.files.writing import write_shards
from behaviorkit.metadata.describe import install
from behaviorkit.respan import judge, rendering
from behaviorkit.respan.behaviors import Behavior, read_behaviors
from behaviorkit.respan.schema import (
    AGREED,
    BENCHMARK,
    CELLS,
    CONFIG,
    CONSTRUCTED,
    CORE,
    LABELS,
    METHODS,
    MULTILINGUAL,
    SUITES,
    TIE_BROKEN,
)
from behaviorkit.respan.traces import Trace, digest, read_traces
from behaviorkit.score import replies
from behaviorkit.score.matching import decide

AGREEMENT = "metadata/agreement.json"
REPLIES = "replies"
"""No release ships this folder."""
DROPPED = "no_majority"
_BATCH_ROWS = 512


@dataclass(slots=True)
class Pair:
    trace_index: int
    behavior: Behavior
    votes: list[str]
    """Each model's label, or why it gave none."""
    label: str | None = None
    shortened: bool = False

    @property
    def method(self) -> str:
        if self.behavior.rule:
            return CONSTRUCTED
        if self.label is None:
            return DROPPED
        return AGREED if len(self.votes) == 2 else TIE_BROKEN


@dataclass(frozen=True)
class LabelledTree:
    record: dict[str, Any]
    agreement: dict[str, Any]
    warnings: list[str]


def label(
    trace_files: Sequence[Path],
    behavior_file: Path,
    out: Path,
    teachers: Sequence[Endpoint] = (),
    *,
    limit: int | None = None,
    seed: int = 0,
    max_chars: int = rendering.MAX_CHARACTERS,
    encoding: str | None = None,
    progress: Progress = silent,
) -> LabelledTree:
    """Label traces, and write them as a tree.

    `teachers` is the two teachers and then the tie-breaker. Behaviours that all have rules need none.
    """
    behaviors = read_behaviors(behavior_file, encoding)
    teachers = _teachers_needed(teachers, behaviors)
    progress("Reading traces", 0, None)
    if limit is None:
        traces = list(read_traces(trace_files))
    else:
        traces = heapq.nsmallest(limit, read_traces(trace_files), key=lambda trace: digest(seed, trace["task_id"]))

    with output.replacing(out, AGREEMENT, resumable=True) as replacement:
        logs = replacement.work / REPLIES
        _copy_earlier_replies(out / REPLIES, logs)
        try:
            pairs = _vote(traces, behaviors, teachers, logs, max_chars, progress)
        finally:
            with suppress(OSError):
                logs.rmdir()  # only if empty: with no reply there is nothing to resume from
        report = _report(pairs, behaviors, teachers)
        kept = [pair for pair in pairs if pair.label]
        if not kept:
            raise InputError(f"No pair has a majority, so nothing was written. {' '.join(_warnings(report))}".strip())

        progress("Writing rows", 0, None)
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
            "inputs": [
                *(_file_record(path, "traces") for path in trace_files),
                _file_record(behavior_file, "behaviors"),
            ],
            **_contents(traces, behaviors, kept),
            "dropped": {DROPPED: len(pairs) - len(kept)},
            "warnings": list(_warnings(report)),
            "files": [name for suite in SUITES for name in _write_split(replacement.new, suite, traces, kept)],
        }
        output.write_json(replacement.new / BUILD_RECORD, record)
        output.write_json(replacement.new / AGREEMENT, report)
        if logs.exists():
            shutil.copytree(logs, replacement.new / REPLIES, ignore=shutil.ignore_patterns(".*"))
        described = install(replacement, BENCHMARK)
    return LabelledTree(record, report, [*record["warnings"], *described])


def _teachers_needed(teachers: Sequence[Endpoint], behaviors: Sequence[Behavior]) -> Sequence[Endpoint]:
    if all(behavior.rule for behavior in behaviors):
        return ()
    if len(teachers) != 3 or len({teacher.model for teacher in teachers}) != 3:
        raise InputError(
            "Behaviours without a rule need three different models. Give --teacher twice, and --tie-breaker once."
        )
    return teachers


def _copy_earlier_replies(earlier: Path, logs: Path) -> None:
    """The replies in the tree that is being replaced need not be asked for again."""
    for log in earlier.glob("*.jsonl"):
        if not (logs / log.name).exists():
            with output.whole_file(logs / log.name) as scratch:
                shutil.copyfile(log, scratch)


# Voting.


def _vote(
    traces: Sequence[Trace],
    behaviors: Sequence[Behavior],
    teachers: Sequence[Endpoint],
    logs: Path,
    max_chars: int,
    progress: Progress,
) -> list[Pair]:
    pairs = [
        Pair(index, behavior, [], behavior.rule.label(trace) if behavior.rule else None)
        for index, trace in enumerate(traces)
        for behavior in behaviors
    ]
    rendered = lru_cache(maxsize=1)(lambda index: rendering.render(traces[index], max_chars))
    for teacher in teachers:
        undecided = [pair for pair in pairs if pair.label is None]
        for pair, answer in zip(undecided, _ask(teacher, undecided, rendered, logs, progress), strict=True):
            if answer in LABELS and answer in pair.votes:
                pair.label = answer
            pair.votes.append(answer)
    return pairs


def _ask(
    teacher: Endpoint,
    pairs: Sequence[Pair],
    rendered: Callable[[int], tuple[str, bool]],
    logs: Path,
    progress: Progress,
) -> list[str]:
    """Ask one model for its votes.

    A reply is filed under its prompt's hash, so it still serves after traces or behaviours are added or changed.
    """
    ids = []

    def prompts() -> Iterator[Prompt]:
        for pair in pairs:
            trace, pair.shortened = rendered(pair.trace_index)
            asked = judge.prompt("", trace, pair.behavior.behavior_definition)
            ids.append(asked.digest)
            yield Prompt(ids[-1], asked.messages)

    log = logs / f"{re.sub(r'[^A-Za-z0-9]+', '-', teacher.model)[:60]}-{digest(teacher.identity)[:8]}.jsonl"
    given = chat.ask(teacher, prompts(), log, total=len(pairs), stage=f"Asking {teacher.model}", progress=progress)
    return [_vote_in(given[id]) for id in ids]


def _vote_in(reply: chat.Reply) -> str:
    """The label in a reply, or why it has none."""
    is_cut = reply.status in ("cut_off", "refused")
    answer, _ = decide(judge.FORM, replies.read(judge.FORM, reply.response or "", cut_off=is_cut))
    return answer.label or (str(answer.failure) if reply.status == "ok" else reply.status)


# The report on the votes.


def agreement(pairs: Iterable[Pair]) -> dict[str, Any]:
    """How the labels were reached, and how far the two teachers agree where both gave one."""
    methods: Counter[str] = Counter()
    labels: Counter[str | None] = Counter()
    first_votes: Counter[str] = Counter()
    second_votes: Counter[str] = Counter()
    same = 0
    for pair in pairs:
        methods[pair.method] += 1
        labels[pair.label] += 1
        if pair.votes and pair.votes[0] in LABELS and pair.votes[1] in LABELS:
            first_votes[pair.votes[0]] += 1
            second_votes[pair.votes[1]] += 1
            same += pair.votes[0] == pair.votes[1]
    total = first_votes.total()
    chance = sum(first_votes[label] * second_votes[label] for label in LABELS)  # out of total squared
    return {
        "methods": {method: methods[method] for method in (*METHODS, DROPPED)},
        "labels": {label: labels[label] for label in LABELS},
        "both_answered": total,
        "agreement": same / total if total else None,
        "kappa": (same * total - chance) / (total**2 - chance) if chance < total**2 else None,
    }


def _report(pairs: Sequence[Pair], behaviors: Sequence[Behavior], teachers: Sequence[Endpoint]) -> dict[str, Any]:
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pair in pairs:
        for teacher, answer in zip(teachers, pair.votes, strict=False):
            votes[teacher.model][answer] += 1
    return {
        "format_version": 1,
        **agreement(pairs),
        "votes": {model: dict(sorted(counts.items())) for model, counts in votes.items()},
        "behaviors": {
            behavior.def_id: {
                "definition": behavior.behavior_definition,
                "rule": str(behavior.rule) if behavior.rule else None,
                **agreement(pairs[index :: len(behaviors)]),  # each trace has its pairs in the behaviours' order
            }
            for index, behavior in enumerate(behaviors)
        },
    }


def _warnings(report: dict[str, Any]) -> Iterator[str]:
    mends = {"failed": " Run the same command to ask again.", "cut_off": " Raise --max-tokens."}
    for model, votes in report["votes"].items():
        for reason, count in votes.items():
            if reason not in LABELS:
                yield f"{model} gave no label for {count:,} pairs ({reason}).{mends.get(reason, '')}"


# Writing the tree.


def _file_record(path: Path, role: str) -> dict[str, Any]:
    return {"name": path.name, "role": role, "bytes": path.stat().st_size, "sha256": opening.sha256(path)}


def _contents(traces: Sequence[Trace], behaviors: Sequence[Behavior], kept: Sequence[Pair]) -> dict[str, Any]:
    """What the card and the Responsible AI text say of the rows."""
    rows = [traces[pair.trace_index] for pair in kept]
    sources = Counter((trace["source_dataset"], trace["source_license"]) for trace in rows)
    return {
        "counts": {
            "traces": len({pair.trace_index for pair in kept}),
            "behaviors": len(behaviors),
            "shortened": sum(pair.shortened for pair in kept),
        },
        "languages": sorted({trace["language"] for trace in rows}),
        "sources": [
            {"dataset": name, "license": terms, "rows": count} for (name, terms), count in sorted(sources.items())
        ],
        "rows": {CONFIG.name: dict(sorted(Counter(map(_suite_of, rows)).items()))},
    }


def _suite_of(trace: Trace) -> str:
    return CORE if trace["language"] == "en" else MULTILINGUAL


def _write_split(folder: Path, suite: str, traces: Sequence[Trace], kept: Sequence[Pair]) -> list[str]:
    def row(pair: Pair) -> dict[str, Any]:
        trace = traces[pair.trace_index]
        return {
            **trace,
            **vars(pair.behavior),
            "cell_id": f"{trace['task_id']}:{pair.behavior.def_id}",
            "suite": suite,
            "label": pair.label,
            "label_method": pair.method,
            "label_votes": pair.votes,
            "label_shortened": pair.shortened,
        }

    pairs = [pair for pair in kept if _suite_of(traces[pair.trace_index]) == suite]
    batches = (
        pa.Table.from_pylist([row(pair) for pair in pairs[start : start + _BATCH_ROWS]], CELLS.schema)
        for start in range(0, len(pairs), _BATCH_ROWS)
    )
    return write_shards(folder, suite, CELLS.schema, batches, CELLS.distinct, footer=mark("rebuilt"))
