"""The one loop that runs a method: see what the run file already holds, ask for the rest, and save each reply."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any

from behaviorkit.base import output
from behaviorkit.base.errors import InputError, OutputError
from behaviorkit.base.work import Progress
from behaviorkit.chat import Reply, log
from behaviorkit.run import runfile
from behaviorkit.run.answerers import answerer
from behaviorkit.run.method import BASELINE, Method
from behaviorkit.run.questions import Questions
from behaviorkit.run.results import RunResult

CHARACTERS_A_TOKEN = 4
_ROWS_FOR_AN_ESTIMATE = 10
_MEND = "pass --fresh or write to another file"


def run(
    method: Method, questions: Questions, out: Path, fresh: bool, resume: bool, dry_run: bool, progress: Progress
) -> RunResult:
    """Ask for the answers that cannot be reused. With `dry_run`, only say how many those are."""
    if out.suffix.lower() in (".gz", ".csv", ".tsv", ".parquet", ".xlsx"):
        raise OutputError(f"{out}: a run is written as plain JSON Lines. Give a name that ends in .jsonl.")
    if fresh and resume:
        raise InputError("--fresh reuses no saved answer, and --resume reuses them. Give one of the two.")
    kind = method.kind
    id_column = questions.task.id_column
    identity, ask = answerer(method, questions)
    model = identity["model"]
    prompts = _Prompts(questions, progress)
    header = {**questions.settings, "source": runfile.source_of(questions.data, out), **identity}
    if method.name:
        header["name"] = method.name
    header["prompt"] = "none (a baseline)" if kind == "baseline" else prompts.describe()

    with nullcontext() if dry_run else log.locked(out):
        earlier = log.read_header(out)
        # Nothing can tell whether a function was retrained, so only the user can vouch for its saved answers.
        is_asked_anew = kind == "baseline" or (kind == "function" and not resume)
        is_replaced = fresh or (is_asked_anew and _kind_of(earlier) == kind)
        replies, end = ({}, 0) if is_replaced else _resumed(out, earlier, header, id_column, resume)
        saved = {id: reply for id, reply in replies.items() if reply.status != "failed"}
        prompts.require_same(saved, out)
        left = [id for id in questions.ids if id not in saved]
        result = RunResult(
            out=str(out),
            config=header["config"],
            split=header["split"],
            model=model,
            name=method.name or model,
            rows=len(questions.ids),
            reused=len(saved),
            asked=0 if dry_run else len(left),
            prompt_tokens=0,
            completion_tokens=0,
            notes=dict(prompts.notes),
        )
        if dry_run:
            result["to_ask"] = 0 if kind == "baseline" else len(left)
            if kind == "chat model":
                result["prompt_tokens"] = prompts.characters(left) // CHARACTERS_A_TOKEN
                result["completion_tokens"] = method.max_tokens and len(left) * method.max_tokens
            return result

        kept = _set_aside(out, earlier) if earlier and not replies else None
        done = count(1)

        def save(id: str, reply: Reply) -> None:
            append(id, reply)
            progress(f"running {model}", next(done), len(left))

        try:
            with log.appending(out, header, id_column, replies, end, flush=kind != "baseline") as append:
                if left:
                    ask(left, save)
        finally:
            if kept and not out.exists():  # the new run stopped before its first answer
                kept.rename(out)
    if kept:
        result["kept"] = str(kept)
    return _with_totals(result, replies.values())


def _resumed(
    out: Path, earlier: Mapping[str, Any], header: Mapping[str, Any], id_column: str, resume: bool
) -> tuple[dict[str, Reply], int]:
    """The file's replies, as `log.read` gives them. Raises OutputError if they are those of another run."""
    if not (earlier and log.has_replies(out)):
        return {}, 0
    logged = log.read(out, header, id_column, runfile.may_change(out, earlier, header), _MEND)
    if "address" in earlier and earlier["address"] != header.get("address") and not resume:
        raise OutputError(
            f"{out} holds the replies of a server at another address. "
            f"If this is the same model, pass --resume. If not, {_MEND}."
        )
    return logged


class _Prompts:
    """What a run must know of its prompts. Those of `prepare` may be dear, so only the ones that matter are made."""

    def __init__(self, questions: Questions, progress: Progress) -> None:
        self._questions = questions
        self._progress = progress
        self._digests: dict[str, str] = {}
        self._sizes: dict[str, int] = {}
        self.notes: Counter[str] = Counter()

    def describe(self) -> str:
        """What the header says of them."""
        questions = self._questions
        if questions.prepare:
            return f"{questions.prompt_name}, prepared by {questions.prepare.name}"
        for done, prompt in enumerate(questions.prompts(), 1):
            self._digests[prompt.id] = prompt.digest
            self._sizes[prompt.id] = prompt.characters
            if prompt.note:
                self.notes[prompt.note] += 1
            self._progress("reading prompts", done, len(questions.ids))
        digest = hashlib.sha256("".join(self._digests.values()).encode()).hexdigest()[:16]
        return f"{questions.prompt_name} ({digest})"

    def require_same(self, saved: Mapping[str, Reply], out: Path) -> None:
        if self._questions.prepare:
            for done, prompt in enumerate(self._questions.prompts(saved)):
                self._progress("comparing prompts", done, len(saved))
                self._digests[prompt.id] = prompt.digest
        for id, reply in saved.items():
            if reply.prompt != self._digests.get(id):
                raise OutputError(f"{out} holds a reply to another prompt for {id}. To go on, {_MEND}.")

    def characters(self, ids: Sequence[str]) -> int:
        """In these rows' prompts. With `prepare`, it is an estimate from a few of them."""
        if not (self._questions.prepare and ids):
            return sum(self._sizes[id] for id in ids)
        few = ids[:: len(ids) // _ROWS_FOR_AN_ESTIMATE or 1][:_ROWS_FOR_AN_ESTIMATE]
        return len(ids) * sum(prompt.characters for prompt in self._questions.prompts(few)) // len(few)


def _kind_of(header: Mapping[str, Any]) -> str:
    """The kind of method that wrote a run file."""
    if str(header.get("model")).startswith(BASELINE):
        return "baseline"
    return "function" if "code" in header else "chat model"


def _set_aside(out: Path, header: Mapping[str, Any]) -> Path | None:
    """Make room for a new run. Answers that cost something are kept, under a name that `*.jsonl` does not match."""
    with output.writing(out):
        if _kind_of(header) == "baseline" or not log.has_replies(out):
            out.unlink()
            return None
        names = (Path(f"{out}.old-{number}") for number in count(1))
        return out.rename(next(name for name in names if not name.exists()))


def _with_totals(result: RunResult, replies: Collection[Reply]) -> RunResult:
    errors = Counter(str(reply.detail) for reply in replies if reply.status == "failed")
    result["statuses"] = dict(Counter(reply.status for reply in replies))
    result["notes"] = dict(Counter(reply.note for reply in replies if reply.note))
    result["errors"] = dict(errors.most_common(3))
    result["prompt_tokens"] = sum(reply.prompt_tokens or 0 for reply in replies)
    result["completion_tokens"] = sum(reply.completion_tokens or 0 for reply in replies)
    return result
