"""The teachers' votes on each pair of a trace and a behaviour, and how far they agree.

Two teachers label each pair, and a third model is asked wherever they do not agree.
"""

import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from behaviorkit import chat
from behaviorkit.base import output
from behaviorkit.base.work import Progress
from behaviorkit.chat import Endpoint, Prompt
from behaviorkit.respan import judge
from behaviorkit.respan.behaviors import Behavior
from behaviorkit.respan.rendering import render
from behaviorkit.respan.schema import AGREED, CONSTRUCTED, LABELS, METHODS, TIE_BROKEN
from behaviorkit.respan.traces import Trace, digest
from behaviorkit.score import replies
from behaviorkit.score.matching import decide

DROPPED = "no_majority"


@dataclass(slots=True)
class Pair:
    trace: Trace
    behavior: Behavior
    votes: list[str]
    """Each model's label, or why it gave none."""
    label: str | None = None
    method: str = DROPPED
    """How the label was reached."""
    shortened: bool = False


def pair_up(traces: Iterable[Trace], behaviors: Sequence[Behavior]) -> Iterator[Pair]:
    """Each trace with each behaviour in turn. A rule sets its label at once."""
    for trace in traces:
        for behavior in behaviors:
            if behavior.rule:
                yield Pair(trace, behavior, [], behavior.rule.label(trace), CONSTRUCTED)
            else:
                yield Pair(trace, behavior, [])


def vote(teacher: Endpoint, pairs: Sequence[Pair], logs: Path, max_chars: int, progress: Progress) -> list[str]:
    """Add one model's vote to each pair, and return its votes. Two votes for a label settle a pair.

    A reply is filed under its prompt's hash, so it still serves after traces or behaviours are added or changed.
    """
    ids = []

    def prompts() -> Iterator[Prompt]:
        for trace, own_pairs in groupby(pairs, lambda pair: pair.trace):
            text, is_shortened = render(trace, max_chars)
            for pair in own_pairs:
                pair.shortened = is_shortened
                asked = judge.prompt("", text, pair.behavior.behavior_definition)
                ids.append(asked.digest)
                yield Prompt(ids[-1], asked.messages)

    log = _log_of(teacher, logs)
    given = chat.ask(teacher, prompts(), log, total=len(pairs), stage=f"Asking {teacher.model}", progress=progress)
    answers = [_vote_in(given[id]) for id in ids]
    for pair, answer in zip(pairs, answers, strict=True):
        if answer in LABELS and answer in pair.votes:
            pair.label = answer
            pair.method = AGREED if len(pair.votes) == 1 else TIE_BROKEN
        pair.votes.append(answer)
    return answers


def _log_of(teacher: Endpoint, logs: Path) -> Path:
    """The file of a model's replies, with these settings and from this server. Only a hash names the server."""
    name = f"{re.sub(r'[^A-Za-z0-9]+', '-', teacher.model)[:60]}-{digest(teacher.identity)[:8]}"
    log = logs / f"{name}-{teacher.address_hash}.jsonl"
    # An earlier release's file names no server, so it may serve for any. New replies never go into it.
    start_from(logs / f"{name}.jsonl", log)
    return log


def start_from(earlier: Path, log: Path) -> None:
    """Give a log that does not yet exist the replies of an earlier one, so that they are not asked for again."""
    if earlier.exists() and not log.exists():
        with output.whole_file(log) as scratch:
            shutil.copyfile(earlier, scratch)


def _vote_in(reply: chat.Reply) -> str:
    """The label in a reply, or why it has none."""
    is_cut = reply.status in ("cut_off", "refused")
    answer, _ = decide(judge.FORM, replies.read(judge.FORM, reply.response or "", cut_off=is_cut))
    if answer.label:
        return answer.label
    return str(answer.failure) if reply.status == "ok" else reply.status


def agreement(pairs: Sequence[Pair]) -> dict[str, Any]:
    """How the labels were reached, and how far the two teachers agree where both gave one."""
    methods = Counter(pair.method for pair in pairs)
    labels = Counter(pair.label for pair in pairs)
    firsts, seconds = [], []
    same = 0
    for pair in pairs:
        match pair.votes:
            case [first, second, *_] if first in LABELS and second in LABELS:
                firsts.append(first)
                seconds.append(second)
                same += first == second
    total = len(firsts)
    chance = sum(firsts.count(label) * seconds.count(label) for label in LABELS)  # out of total squared
    return {
        "methods": {method: methods[method] for method in (*METHODS, DROPPED)},
        "labels": {label: labels[label] for label in LABELS},
        "both_answered": total,
        "agreement": same / total if total else None,
        "kappa": (same * total - chance) / (total**2 - chance) if chance < total**2 else None,
    }
