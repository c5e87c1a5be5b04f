"""Match a file's answers to the rows that they answer, and say what a reader of its score should know."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from behaviorkit.base.errors import InputError
from behaviorkit.base.work import Progress
from behaviorkit.dataset.samples import objects
from behaviorkit.files import InputFile
from behaviorkit.run import runfile
from behaviorkit.run.answer_key import fingerprint, read_truth
from behaviorkit.run.answerers import baseline_answers
from behaviorkit.run.examples import Example
from behaviorkit.run.form import FAILURES, Answer, Form
from behaviorkit.run.method import BASELINE
from behaviorkit.run.questions import IDLE_SEED, SYSTEM_COLUMN, Questions
from behaviorkit.run.split import Columns, Data, sample, take
from behaviorkit.run.task import Task
from behaviorkit.score import predictions
from behaviorkit.score.metrics import Metric, has_probabilities, probability_terms
from behaviorkit.score.predictions import Predictions, Row

LOPSIDED = 0.9
"""From this share of one label up, a constant answer scores nearly as well as any method."""
_MISTAKES = 4


class AnswerKey(NamedTuple):
    """A split's right answers, which all the files that answer it share."""

    task: Task
    data: Data
    truth: Columns
    """What `read_truth` gives, and `row`: the position in the data."""
    fingerprint: str

    @classmethod
    def read(cls, task: Task, data: Data) -> "AnswerKey":
        truth = read_truth(task, data)
        return cls(task, data, truth | {"row": np.arange(len(truth["id"]))}, fingerprint(task.form, truth))


class Mistake(NamedTuple):
    id: str
    label: str
    answer: str
    """The label that was given, or why there is none."""
    reply: Row


@dataclass(frozen=True)
class ReplySummary:
    """All that is kept of a file's replies. A report holds many runs, and their text would not fit in memory."""

    served_by: Sequence[str] = ()
    notes: Counter[str] = field(default_factory=Counter)
    tokens: Mapping[str, int] = field(default_factory=dict)
    mistakes: Sequence[Mistake] = ()


@dataclass(frozen=True)
class Graded:
    name: str
    """The file's name, for messages."""
    task: Task
    data: Data
    run_info: Mapping[str, Any]
    """The run's header, or what is known of a plain file. Its `limit` and `seed` are those of the rows graded."""
    fingerprint: str
    truth: Columns
    """These rows of the answer key."""
    answers: Columns
    """What `tabulate` gives, and `is_listed`: whether the file has the row."""
    replies: ReplySummary

    @property
    def is_run(self) -> bool:
        return "source" in self.run_info

    @property
    def rows(self) -> int:
        return len(self.truth["id"])

    @property
    def interface(self) -> str | None:
        """None for a plain file that does not say what its method was shown."""
        return self.data.interface if "config" in self.run_info else None

    @property
    def answered(self) -> int:
        return self.answers["failure"].tolist().count(None)

    @property
    def is_right(self) -> np.ndarray:
        return self.truth[self.task.form.label.name] == self.answers[self.task.form.label.name]

    @property
    def lacks_number(self) -> np.ndarray:
        return self.answers["lacks_number"]

    @property
    def threshold(self) -> float | None:
        return next((used for used in self.answers["threshold"] if used is not None), None)

    @cached_property
    def metrics(self) -> list[Metric]:
        """The task's metrics that these rows and answers allow."""
        present, with_probabilities = set(self.truth["split"]), has_probabilities(self.answers)
        return [
            metric
            for metric in self.task.metrics([split for split in self.data.splits if split in present])
            if metric.applies_to(self.truth) and (with_probabilities or not metric.needs_probabilities)
        ]

    def examples(self) -> Iterator[Example]:
        """These rows' parts, such as the question, in the data's order. No prompt is read."""
        ids = self.truth["id"][self.truth["row"].argsort()].tolist()
        return (example for example, _ in Questions(self.task, self.data).view.rows(ids))

    def only(self, ids: np.ndarray) -> "Graded":
        """These rows, in this order."""
        if np.array_equal(ids, self.truth["id"]):
            return self
        places = {id: place for place, id in enumerate(self.truth["id"])}
        rows = np.array([places[id] for id in ids])
        return replace(self, truth=take(self.truth, rows), answers=take(self.answers, rows))


@dataclass(frozen=True)
class Grading:
    """The user's choices of how to grade a file."""

    threshold: float | None = None
    limit: int | None = None
    seed: int | None = None
    """Of the sample that `limit` draws. Without it, a run file's own seed, or else 0."""
    answer_column: str | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold is {self.threshold}. Give one from 0 to 1.")
        if self.limit is not None and self.limit < 1:
            raise InputError(f"The limit is {self.limit}. Give 1 or more, or leave it out.")
        if self.seed and self.limit is None:
            raise InputError(IDLE_SEED)


def grade(key: AnswerKey, file: InputFile, run_info: Mapping[str, Any], grading: Grading) -> Graded:
    task, data, truth, found = key
    if run_info.get("data", found) != found:
        revision, way = runfile.made_on(run_info["source"], file.path)
        raise InputError(
            f"{file} was made for other data: {revision}, with the fingerprint {run_info['data']}. {data.where} has "
            f"other rows or labels ({found}). To score the run where it was made, {way}."
        )
    covered = sample(truth["id"], run_info.get("limit"), run_info.get("seed", 0))
    given = predictions.read(file, task, truth, None if "source" in run_info else grading.answer_column)
    _refuse_foreign(file, given, set(truth["id"][covered]), task, data)
    if grading.limit is not None and grading.limit < len(truth["id"]):
        seed = run_info.get("seed", 0) if grading.seed is None else grading.seed
        drawn = sample(truth["id"], grading.limit, seed)
        if not np.isin(drawn, covered).all():
            raise InputError(
                f"{file} is a run on the sample of --limit {run_info['limit']} --seed {run_info['seed']}, which does "
                "not hold the one asked for. Leave --limit and --seed out."
            )
        covered, run_info = drawn, {**run_info, "limit": grading.limit, "sample_seed": seed}
    if len(covered) < len(truth["id"]):
        truth = take(truth, covered)
    answers = tabulate(task.form, truth, given.answers(task.form, truth), grading.threshold)
    _require_an_answer(file, task, answers)
    given.refuse_right_answers(file, task.form, truth)
    replies = list(map(given.rows.get, truth["id"], repeat({})))
    answers["is_listed"] = np.fromiter(map(bool, replies), bool)
    summary = ReplySummary(
        served_by=sorted({str(reply["served_by"]) for reply in replies if reply.get("served_by")}),
        notes=Counter(str(reply["note"]) for reply in replies if reply.get("note")),
        tokens={
            kind: sum(reply[name] for reply in replies if name in reply and type(reply[name]) is int)
            for kind, name in (("prompt", "prompt_tokens"), ("completion", "completion_tokens"))
        },
        mistakes=_mistakes(task.form.label.name, truth, answers, replies),
    )
    return Graded(str(file), task, data, run_info, found, truth, answers, summary)


def _require_an_answer(file: InputFile, task: Task, answers: Columns) -> None:
    if answers["failure"].astype(bool).all():
        [(commonest, _)] = Counter(answers["failure"]).most_common(1)
        raise InputError(
            f"{file} has no score, since not one row has a usable {task.form.label.name}. In most, "
            f"{FAILURES[commonest]}. An answer for {task.name} has {' and '.join(task.form.names)}."
        )


def _mistakes(label: str, truth: Columns, answers: Columns, replies: Sequence[Row]) -> list[Mistake]:
    """A seeded few of the wrong rows, with one of each kind of failure first."""
    wrong = np.random.default_rng(0).permutation(np.flatnonzero(truth[label] != answers[label])).tolist()
    of_each_kind = dict(zip(answers["failure"][wrong], wrong, strict=True))
    return [
        Mistake(
            truth["id"][row], truth[label][row], answers[label][row] or FAILURES[answers["failure"][row]], replies[row]
        )
        for row in list(dict.fromkeys([*of_each_kind.values(), *wrong[:_MISTAKES]]))[:_MISTAKES]
    ]


def grade_baselines(like: Graded | AnswerKey, names: Sequence[str], progress: Progress) -> Iterator[Graded]:
    """Those of these baselines that can run on the rows of `like`, graded without a file."""
    task, data, truth = like.task, like.data, like.truth
    for name, given in baseline_answers(task, data, truth, names, progress).items() if names else ():
        answers = tabulate(task.form, truth, given) | {"is_listed": np.ones(len(truth["id"]), bool)}
        run_info = {"model": BASELINE + name, "config": data.config}
        yield Graded(BASELINE + name, task, data, run_info, like.fingerprint, truth, answers, ReplySummary())


def tabulate(form: Form, truth: Columns, answers: Iterable[Answer], threshold: float | None = None) -> Columns:
    """Each field, `lacks_number`, `failure`, `threshold` where one decided the label, and any probabilities' terms.

    `probability_count` is how many labels have a probability: 0 if they could not be used, and -1 if none was given.
    """
    decided, used = zip(*(decide(form, answer, threshold) for answer in answers), strict=True)
    labels, numbers, failures, shares = zip(*decided, strict=True)
    columns = {
        form.label.name: objects([label and sys.intern(str(label)) for label in labels]),
        "failure": objects(failures),
        "threshold": objects(used),
        "probability_count": np.array([-1 if one is None else len(one) for one in shares], np.int32),
    }
    columns["lacks_number"] = np.zeros(len(labels), bool)
    for number in form.numbers:
        columns[number.name] = np.array([given.get(number.name, np.nan) for given in numbers])
        columns["lacks_number"] |= np.isnan(columns[number.name])
    if any(shares):
        columns |= probability_terms(form.label, truth, objects(shares))
    return columns


def decide(form: Form, answer: Answer, threshold: float | None = None) -> tuple[Answer, float | None]:
    """The answer with the label that its probabilities give it, and the threshold if one was used.

    A label of its own stands, even one that is not on offer, unless a threshold is asked for.
    """
    if answer.label is not None and threshold is None:
        return answer, None
    names_no_label = answer.label is None and answer.failure not in ("not_an_outcome", "conflicting")
    if answer.probabilities and names_no_label:
        return answer._replace(
            label=max(answer.probabilities, key=answer.probabilities.__getitem__), failure=None
        ), None
    rule = form.threshold
    if rule is None or rule.name not in answer.numbers or (threshold is None and not names_no_label):
        return answer, None
    threshold = rule.default if threshold is None else threshold
    return Answer(rule.above if answer.numbers[rule.name] >= threshold else rule.below, answer.numbers), threshold


def _refuse_foreign(file: InputFile, given: Predictions, ids: set[str], task: Task, data: Data) -> None:
    if given.rows.keys() <= ids:
        return
    foreign = [id for id in given.rows if id not in ids]
    mend = "The file was made for other data or another task, or its ids were changed: check the config and --data."
    for split in data.found.splits:
        if data.with_split(split).holds(foreign[0]):
            mend = f"It is in the {split} split: pass --split {split}, or remove such rows."
            if split in data.splits:
                mend = "It is outside the sample that the run drew: remove such rows."
    raise InputError(
        f"{file}, line {given.rows[foreign[0]]['line']}: {task.id_column} {foreign[0][:80]} is not among the rows of "
        f"{data.where}; {len(foreign):,} of the file's {len(given.rows):,} ids are not. {mend}"
    )


def about_answers(graded: Graded) -> Iterator[str]:
    """The notes on how a file's answers were made, and on what it lacks."""
    info, served = graded.run_info, graded.replies.served_by
    names = [*filter(None, [info.get("model")]), *served]
    yield from dict.fromkeys(note for name in names for note in graded.task.notes(name, graded.data))
    if len(served) > 1:
        yield f"These replies came under {len(served)} names: {', '.join(served[:5])}."
    for note, count in graded.replies.notes.most_common(5):
        yield f"{count:,} rows: {note}"
    yield from about_gaps(graded)
    if info.get("prepare"):
        yield f"Its examples were changed by the function {info['prepare']}, so they are not the benchmark's own."
    if graded.is_run and runfile.lacks_system_prompt(info) and graded.data.samples.has(SYSTEM_COLUMN):
        yield f"The run did not send the rows' {SYSTEM_COLUMN}, so its model saw only a part of each prompt."
    if graded.is_run and runfile.is_other_revision(info["source"], graded.data):
        revision, way = runfile.made_on(info["source"], Path(graded.name))
        yield (
            f"The run was made on {revision}. This revision has the same rows and labels, and may have other prompts. "
            f"To score the run where it was made, {way}."
        )
    yield from _about_numbers(graded)


def about_gaps(graded: Graded) -> Iterator[str]:
    """The note on rows that the file lacks, if there are any."""
    ids, is_listed = graded.truth["id"], graded.answers["is_listed"]
    listed = int(is_listed.sum())
    if graded.is_run:
        if left := graded.rows - listed + graded.answers["failure"].tolist().count("failed"):
            how = "with --resume" if "code" in graded.run_info else "again"
            yield f"The run is unfinished: {left:,} rows have no reply, and count as wrong. Run its command {how}."
    elif listed < graded.rows:
        note = f"The file covers {listed:,} of {len(ids):,} rows, and the rest count as wrong."
        if "limit" not in graded.run_info and is_listed[sample(ids, listed, 0)].all():
            yield f"{note} It holds the sample that `run --limit {listed}` draws: pass --limit {listed}."
        else:
            yield f"{note} To score it on a sample, pass the --limit and --seed that drew its rows."


def _about_numbers(graded: Graded) -> Iterator[str]:
    numbers, lacks = " or ".join(number.name for number in graded.task.form.numbers), graded.lacks_number
    if lacks.all():
        yield f"No row has a usable {numbers}, so its errors say nothing about the method."
    elif (lacks & ~graded.answers["failure"].astype(bool)).any():
        yield f"Some answers have no usable {numbers}. Its errors cannot be ranked with those of complete answers."
    if unusable := int((graded.answers["probability_count"] == 0).sum()):
        yield (
            f"{unusable:,} rows have probabilities that cannot be used: they are negative, not numbers, all zero, or "
            "for none of the row's labels."
        )
    if lone := int((graded.answers["probability_count"] == 1).sum()):
        yield f"{lone:,} rows give a probability for one label alone, which is normalised to 1. Give one for each."


def about_data(graded: Graded) -> Iterator[str]:
    """The notes that hold for any answers to these rows."""
    data, by = graded.data, graded.task.cluster_role
    if data.origin != "published":
        yield f"The data is {data.origin}: these are not figures on the published data."
    elif published_hashes(data) == "differ":
        yield "The files do not have the hashes of the published ones: this is another revision, or other data."
    if not data.samples.has(by):
        yield f"The data has no {by} column, so it cannot be resampled, and there are no intervals."
    if graded.run_info.get("control"):
        yield from graded.task.control_notes(data)
    if data.derived:
        yield f"The data lacks {data.config}, so its prompts were rendered from columns, in this project's wording."
    if "train" in data.splits:
        yield "These rows include the train split, which methods and baselines learn from. Report a score on test."
    if "train" in data.found.splits:
        yield from filter(None, [lopsided_warning(Counter(graded.truth[graded.task.form.label.name]), "these rows")])


def lopsided_warning(labels: Counter[str], rows: str) -> str | None:
    for label, count in labels.most_common(1):
        if labels.total() >= 20 and (share := count / labels.total()) >= LOPSIDED:
            return f'{share:.0%} of {rows} have the label "{label}", so a constant answer scores {share:.2f} on them.'
    return None


def published_hashes(data: Data) -> Literal["match", "differ", "unknown"] | None:
    """Whether each split has a file with the hash of the published one. None for data that was built here."""
    if data.origin != "published":
        return None
    known = data.found.spec.published_sha256
    if not known.keys() >= set(data.splits):
        return "unknown"
    for split in data.splits:
        packed = [file for form in data.found.splits[split].forms for file in form if file.path.endswith(".jsonl.gz")]
        if [file.sha256 for file in packed] != [known[split]]:
            return "differ"
    return "match"
