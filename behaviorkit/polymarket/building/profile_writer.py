"""`build --profile-model`: profiles that a chat model writes."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from behaviorkit import chat
from behaviorkit.base import output
from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress
from behaviorkit.dataset.tree import Source
from behaviorkit.polymarket import prompts
from behaviorkit.polymarket.building import scratch, text
from behaviorkit.polymarket.building.interfaces import Prompter
from behaviorkit.score.reply_parts import without_reasoning

_ENDING = "-profiles"


@dataclass
class ProfileWriter:
    """Has a model write the profiles. It sees a wallet's earlier rows only, and nothing of the target."""

    endpoint: chat.Endpoint
    cache: Source | None
    progress: Progress

    @property
    def log(self) -> Path:
        """The file of the model's replies.

        It lies outside the output, so that it serves later builds too. A reply is found by its prompt's hash.
        """
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "behaviorbench/profiles")
        return Path(self.cache or home) / f"{_hash(repr(self.endpoint.identity))}.{self.endpoint.address_hash}.jsonl"

    def _adopt_earlier_log(self) -> None:
        """Releases up to 0.3.0 left the server out of the name. Such a log goes to the first server that is asked."""
        earlier = self.log.with_stem(_hash(repr(self.endpoint.identity)))
        if earlier.exists() and not self.log.exists():
            with output.writing(self.log):
                earlier.rename(self.log)

    def write(self, prompter: Prompter, shard: str, stage: str) -> Counter[str]:
        """Save each sample's profile beside the shard's file. Count those written and those left computed."""
        self._adopt_earlier_log()
        ids = {row: id for row, id, _ in _requests(prompter)}  # the texts are too large to keep, and are made again
        total = len(set(ids.values()))
        asked = (chat.Prompt(id, [{"role": "user", "content": request}]) for _, id, request in _requests(prompter))
        replies = chat.ask(self.endpoint, asked, self.log, total=total, stage=stage, progress=self.progress)
        failed = [reply for reply in replies.values() if reply.status == "failed"]
        if failed:
            raise chat.EndpointError(
                f"{len(failed):,} profile requests failed ({failed[0].detail}). Run again to send only those."
            )
        written = {id: _prose(reply) for id, reply in replies.items()}
        if written and not any(written.values()):
            raise InputError(
                f"{self.endpoint.model} wrote no usable profile (its replies are in {self.log}). "
                "Raise --profile-max-tokens, or choose another model."
            )
        profiles = {row: written[id] for row, id in ids.items()}
        column = pa.array(map(profiles.get, range(len(prompter.rows))), pa.large_string())
        with output.whole_file(Path(shard + _ENDING)) as path:
            scratch.save(path, {"profile": column})
        return Counter("written" if profile else "computed" for profile in profiles.values())


def read_profiles(shard: str) -> pa.Array:
    """Each sample's profile, or null where the model gave none."""
    return scratch.read(shard + _ENDING).arrow("profile")


def _requests(prompter: Prompter) -> Iterator[tuple[int, str, str]]:
    """Each sample that has a history: its row, its request's hash, and the request."""
    for targets in prompter.batches(np.flatnonzero(prompter.has_history)):
        words = {"figures": prompter.profile(targets), "rows": prompter.history(targets)}
        requests = text.fill(prompts.PROFILE_REQUEST, words.get)
        for row, request in zip(targets, requests.to_pylist(), strict=True):
            yield row, _hash(request), request


def _prose(reply: chat.Reply) -> str | None:
    """The reply as one line, flattened like a market's text. None if it is not a whole profile."""
    prose, _ = without_reasoning(reply.response or "")
    words = prose.replace("|", "/").split()
    if not words or reply.status != "ok":
        return None
    return " ".join(words).encode(errors="replace").decode()


def _hash(words: str) -> str:
    return hashlib.sha256(words.encode()).hexdigest()[:32]
