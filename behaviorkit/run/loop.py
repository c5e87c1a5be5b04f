"""The one loop that runs a method: see what the run file already holds, ask for the rest, and save each reply."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.base.work import Progress
from behaviorkit.chat import Reply, log
from behaviorkit.run import answerers, runfile
from behaviorkit.run.method import BASELINE, Method
from behaviorkit.run.questions import Questions
from behaviorkit.run.results import RunResult

CHARACTERS_A_TOKEN = 4
_ROWS_FOR_AN_ESTIMATE = 10
_NO_SETTINGS = {"name", "code", "prepare_code", "prompt", "address"}
"""Keys of the header that may change when a run resumes. The address and each row's prompt are compared apart."""
_MEND = "pass --fresh or write to another file"


class Run:
    """A method, its questions, and the file of its answers."""

    def __init__(self, method: Method, questions: Questions, out: Path, progress: Progress) -> None:
        if out.suffix.lower() in (".gz", ".csv", ".tsv", ".parquet", ".xlsx"):
            raise OutputError(f"{out}: a run is written as plain JSON Lines. Give a name that ends in .jsonl.")
        self._method, self._questions, self._out, self._progress = method, questions, out, progress
        self._answerer = answerers.answerer(method, questions)
        self._model = self._answerer.identity["model"]
        self._sizes: dict[str, int] = {}
        self._digests: dict[str, str] = {}
        self._notes = Counter[str]()
        self._may_change: set[str] = set()
        self._header = {
            **questions.settings,
            "source": runfile.source_of(questions.data, out),
            **self._answerer.identity,
            **({"name": method.name} if method.name else {}),
            "prompt": self._read_prompts(),
        }

    def _read_prompts(self) -> str:
        """What the header says of the prompts. Those of `prepare` may be dear, so they are not made twice."""
        questions = self._questions
        if self._method.kind == "baseline":
            return "none (a baseline)"
        if questions.prepare:
            return f"{questions.prompt_name}, prepared by {questions.prepare.name}"
        for prompt in questions.prompts():
            self._digests[prompt.id], self._sizes[prompt.id] = prompt.digest, prompt.characters
            if prompt.note:
                self._notes[prompt.note] += 1
            self._progress("reading prompts", len(self._sizes), len(questions.ids))
        digest = hashlib.sha256("".join(self._digests.values()).encode()).hexdigest()[:16]
        return f"{questions.prompt_name} ({digest})"

    def go(self, fresh: bool, resume: bool, dry_run: bool) -> RunResult:
        """Ask for the answers that cannot be reused. With `dry_run`, only say how many those are."""
        if fresh and resume:
            raise InputError("--fresh reuses no saved answer, and --resume reuses them. Give one of the two.")
        with nullcontext() if dry_run else log.locked(self._out):
            earlier, kind = log.read_header(self._out) or {}, self._method.kind
            # Nothing can tell whether a function was retrained, so only the user can vouch for its saved answers.
            is_asked_anew = kind == "baseline" or (kind == "function" and not resume)
            is_replaced = fresh or (is_asked_anew and _kind_of(earlier) == kind)
            saved = {} if is_replaced else self._saved(earlier, resume)
            left = [id for id in self._questions.ids if id not in saved]
            result = RunResult(
                out=str(self._out),
                config=self._questions.data.config,
                split=self._questions.data.split,
                model=self._model,
                name=self._method.name or self._model,
                rows=len(self._questions.ids),
                reused=len(saved),
                asked=0 if dry_run else len(left),
                prompt_tokens=0,
                completion_tokens=0,
                notes=dict(self._notes),
            )
            if dry_run:
                return self._with_estimate(result, left)
            kept = self._set_aside(earlier) if earlier and not saved else None
            try:
                replies = self._ask(left)
            finally:
                if kept and not self._out.exists():  # the new run stopped before its first answer
                    kept.rename(self._out)
            if kept:
                result["kept"] = str(kept)
            return _with_totals(result, replies)

    def _saved(self, earlier: Mapping[str, Any], resume: bool) -> dict[str, Reply]:
        """The file's answers, failed requests aside. Raises OutputError if they are to other questions."""
        questions, address = self._questions, self._header.get("address")
        self._may_change = runfile.may_change(self._out, self._header) | _NO_SETTINGS
        replies, _ = log.read(self._out, self._header, questions.task.id_column, self._may_change, _MEND)
        saved = {id: replies[id] for id in questions.ids if id in replies and replies[id].status != "failed"}
        if saved and earlier.get("address", address) != address and not resume:
            raise OutputError(
                f"{self._out} holds the replies of a server at another address. "
                f"If this is the same model, pass --resume. If not, {_MEND}."
            )
        for done, prompt in enumerate(questions.prompts(saved) if questions.prepare else ()):
            self._progress("comparing prompts", done, len(saved))
            self._digests[prompt.id] = prompt.digest
        for id, reply in saved.items():
            if reply.prompt != self._digests.get(id):
                raise OutputError(f"{self._out} holds a reply to another prompt for {id}. To go on, {_MEND}.")
        return saved

    def _set_aside(self, earlier: Mapping[str, Any]) -> Path | None:
        """Make room for a new run. Answers that cost something are kept, under a name that `*.jsonl` does not match."""
        with output.writing(self._out):
            if _kind_of(earlier) == "baseline" or not log.has_replies(self._out):
                self._out.unlink()
                return None
            names = (self._out.with_name(f"{self._out.name}.old-{number}") for number in count(1))
            return self._out.rename(next(name for name in names if not name.exists()))

    def _ask(self, left: list[str]) -> Mapping[str, Reply]:
        done = count(1)
        with log.appending(self._out, self._header, self._questions.task.id_column, self._may_change) as (replies, add):

            def save(id: str, reply: Reply) -> None:
                add(id, reply)
                self._progress(f"running {self._model}", next(done), len(left))

            if left:
                self._answerer.answer(left, replies, save)
        return replies

    def _with_estimate(self, result: RunResult, left: list[str]) -> RunResult:
        result["to_ask"] = 0 if self._method.kind == "baseline" else len(left)
        if self._method.kind == "chat model":
            if self._questions.prepare:
                spread = left[:: max(len(left) // _ROWS_FOR_AN_ESTIMATE, 1)][:_ROWS_FOR_AN_ESTIMATE]
                few = [prompt.characters for prompt in self._questions.prompts(spread)]
                characters = len(left) * sum(few) // max(len(few), 1)
            else:
                characters = sum(self._sizes[id] for id in left)
            result["prompt_tokens"] = characters // CHARACTERS_A_TOKEN
            result["completion_tokens"] = self._method.max_tokens and len(left) * self._method.max_tokens
        return result


def _kind_of(header: Mapping[str, Any]) -> str:
    """The kind of method that wrote a run file."""
    if str(header.get("model")).startswith(BASELINE):
        return "baseline"
    return "function" if "code" in header else "chat model"


def _with_totals(result: RunResult, replies: Mapping[str, Reply]) -> RunResult:
    errors = Counter(str(reply.detail) for reply in replies.values() if reply.status == "failed")
    result["statuses"] = dict(Counter(reply.status for reply in replies.values()))
    result["errors"] = dict(errors.most_common(3))
    result["prompt_tokens"] = sum(reply.prompt_tokens or 0 for reply in replies.values())
    result["completion_tokens"] = sum(reply.completion_tokens or 0 for reply in replies.values())
    return result
