"""One shard's prompts, a batch of targets at a time, and the profiles that a model may write for them."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviorkit import chat
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress
from behaviorkit.polymarket import prompts, running_totals
from behaviorkit.polymarket.building import scratch, text
from behaviorkit.polymarket.building.samples import Arrays, Lookup, Samples
from behaviorkit.polymarket.building.scratch import Frame
from behaviorkit.polymarket.habits import Habit
from behaviorkit.polymarket.schema import BENCHMARK, HISTORY_LIMIT, RETRIEVAL_LIMIT
from behaviorkit.score.reply_parts import without_reasoning

_BATCH_BYTES = 16 << 20
_LINE_BYTES = 100
"""About what a line holds beside its market's text."""


class Prompter:
    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.wording = samples.wording

    def batches(self, targets: np.ndarray) -> Iterator[np.ndarray]:
        """`targets` in runs whose prompts fit in bounded memory, even if a market's text is long."""
        markets = self.samples.names.markets
        texts = (markets.arrow(f"shown_{name}") for name in ("question", "event", "outcomes"))
        size = np.sum([pc.binary_length(one).to_numpy() for one in texts], axis=0)
        longest = _LINE_BYTES + int(size[self.samples.rows["market"]].max(initial=0))
        step = max(1, 2 * _BATCH_BYTES // (longest * (HISTORY_LIMIT + RETRIEVAL_LIMIT)))
        return (targets[start : start + step] for start in range(0, len(targets), step))

    def rows(self, picks: np.ndarray) -> Frame:
        return Frame(self.samples.rows.table.take(picks))

    def history(self, targets: np.ndarray) -> pa.Array:
        """The numbered lines alone; empty for a target with no history."""
        picks, counts = self.samples.earlier.latest(targets)
        lowest = picks.min(initial=targets[0])
        listed = np.zeros(targets[-1] - lowest + 1, bool)
        listed[picks - lowest] = True
        lines = text.fill(
            self.wording.history_line, **self.samples.line_words(self.rows(np.flatnonzero(listed) + lowest))
        )
        return text.numbered(lines, np.cumsum(listed)[picks - lowest] - 1, counts)

    @cached_property
    def _habits(self) -> dict[str, Habit]:
        return self.samples.habits()

    @cached_property
    def has_history(self) -> np.ndarray:
        return self.samples.earlier.count > 0

    def profile(self, targets: np.ndarray) -> pa.Array:
        """The computed profile. It means nothing for a target with no history."""
        figures = {
            name: text.fixed(values[targets], places) if places else text.whole(values[targets])
            for name, (values, places) in self._habits.items()
        }
        counts = {
            name: text.counted(self._habits[name].values[targets], noun) for name, noun in self.wording.nouns.items()
        }
        return text.fill(self.wording.profile, **figures | counts)

    def interfaces(
        self, task: str, targets: np.ndarray, support: Lookup, written: pa.Array | None
    ) -> dict[str, Arrays]:
        """Each interface's own columns. `written` holds a model's profiles, null where it gave none."""
        wording, rows, known = self.wording, self.rows(targets), self.has_history[targets]
        words = self.samples.target_words(rows)
        heading = pc.if_else(known, wording.history_heading, wording.no_history)
        ending = text.join("\n", text.fill(wording.target, **words))
        direct = text.join(wording.task, heading, self.history(targets), ending)
        profile = self.profile(targets)
        if written is not None:
            profile = pc.coalesce(written.take(targets).cast(pa.string()), profile)
        profile = pc.if_else(known, profile, wording.no_history.strip())

        found, counts = support.latest(rows["event"], rows["clock"], RETRIEVAL_LIMIT)
        others = text.runs(text.fill(wording.retrieved_line, **self.samples.line_words(found)), counts)
        others_heading = pc.if_else(counts > 0, wording.retrieved_heading, wording.none_retrieved)
        schema = BENCHMARK.config(f"{task}-retrieval").table.schema
        facts = {**self.samples.names.identity(found), "block": found["clock"], **self.samples.facts(found)}
        retrieved = _struct(schema.field("retrieved").type.value_type, facts)

        target = {"target": _struct(schema.field("target").type, self.samples.facts(rows))}
        profiled = text.join(wording.task, prompts.PROFILE_HEADING, profile, "\n", ending, wording.answer)
        bare = text.join(wording.task, text.fill(wording.bare_target, **words), wording.answer)
        return {
            "direct": {**target, "input_text": text.join(direct, wording.answer)},
            "profile": {**target, "input_text": profiled, "profile": profile},
            "nohistory": {**target, "input_text": bare},
            "retrieval": {
                **target,
                "input_text": text.join(direct, others_heading, others, "\n", wording.answer),
                "retrieved": pa.ListArray.from_arrays(running_totals.prefix_sums(counts).astype(np.int32), retrieved),
            },
        }


def _struct(kind: pa.StructType, columns: Arrays) -> pa.Array:
    return pa.StructArray.from_arrays([columns[field.name] for field in kind], fields=list(kind))


@dataclass
class ProfileWriter:
    """Has a model write the profiles. It sees a wallet's earlier rows only, and nothing of the target."""

    endpoint: chat.Endpoint
    cache: Path | None
    progress: Progress

    @property
    def log(self) -> Path:
        """The file of the model's replies.

        It lies outside the output, so that it serves later builds too. A reply is found by its prompt's hash.
        """
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "behaviorbench" / "profiles"
        return (self.cache or home) / f"{_hash(repr(self.endpoint.identity))}.{self.endpoint.address_hash}.jsonl"

    def _adopt_earlier_log(self) -> None:
        """Releases up to 0.3.0 left the server out of the name. Such a log goes to the first server that is asked."""
        earlier = self.log.with_stem(_hash(repr(self.endpoint.identity)))
        if earlier.exists() and not self.log.exists():
            with output.writing(self.log):
                earlier.rename(self.log)

    def write(self, samples: Samples, out: Path, stage: str) -> Counter[str]:
        """Save a profile for each of the shard's samples. Count those written and those left computed."""
        self._adopt_earlier_log()
        prompter = Prompter(samples)
        ids = {row: id for row, id, _ in _requests(prompter)}  # the texts are too large to keep, and are made again
        total = len(set(ids.values()))
        asked = (chat.Prompt(id, [{"role": "user", "content": request}]) for _, id, request in _requests(prompter))
        replies = chat.ask(self.endpoint, asked, self.log, total=total, stage=stage, progress=self.progress)
        if failed := [reply for reply in replies.values() if reply.status == "failed"]:
            raise chat.EndpointError(
                f"{len(failed):,} profile requests failed ({failed[0].detail}). Run again to send only those."
            )
        written = {id: _prose(reply) for id, reply in replies.items()}
        if written and not any(written.values()):
            raise InputError(
                f"{self.endpoint.model} wrote no usable profile (its replies are in {self.log}). "
                "Raise --profile-max-tokens, or choose another model."
            )
        profiles: list[str | None] = [None] * len(prompter.has_history)
        for row, id in ids.items():
            profiles[row] = written[id]
        counts = Counter("computed" if profiles[row] is None else "written" for row in ids)
        with output.whole_file(out) as path:
            scratch.save(path, {"profile": pa.array(profiles, pa.large_string())})
        return counts


def _requests(prompter: Prompter) -> Iterator[tuple[int, str, str]]:
    """Each sample that has a history: its row, its request's hash, and the request."""
    for targets in prompter.batches(np.flatnonzero(prompter.has_history)):
        requests = text.fill(prompts.PROFILE_REQUEST, figures=prompter.profile(targets), rows=prompter.history(targets))
        for row, request in zip(targets, requests.to_pylist(), strict=True):
            yield row, _hash(request), request


def _prose(reply: chat.Reply) -> str | None:
    """The reply as one line, flattened like a market's text. None if it is not a whole profile."""
    prose, _ = without_reasoning(reply.response or "")
    words = prose.replace("|", "/").split()
    return " ".join(words).encode(errors="replace").decode() if words and reply.status == "ok" else None


def _hash(words: str) -> str:
    return hashlib.sha256(words.encode()).hexdigest()[:32]
