"""Match a file's answers to the rows that they answer."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from statistics import mode
from typing import Any, Literal, NamedTuple, Self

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
from behaviorkit.run.questions import IDLE_SEED, Questions
from behaviorkit.run.results import DataInfo, Provenance
from behaviorkit.run.split import Columns, Data, sample, take
from behaviorkit.run.task import Task
from behaviorkit.score import predictions
from behaviorkit.score.metrics import TOKENS, Metric, has_probabilities, probability_terms
from behaviorkit.score.predictions import Row

LOPSIDED = 0.9
"""From this share of one label up, a constant answer scores nearly as well as any method."""
_MISTAKES = 4
_SETTINGS = (
    *("limit", "seed", "max_tokens", "temperature", "max_chars"),
    *("system", "structured", "probabilities", "extra_body", "headers"),
)


@dataclass(frozen=True)
class AnswerKey:
    """The right answers to a split's rows, or to some of them."""

    task: Task
    data: Data
    fingerprint: str
    """Of the whole split."""
    truth: Columns
    """What `read_truth` gives, and `row`: the position in the data."""

    @property
    def ids(self) -> np.ndarray:
        return self.truth["id"]

    @property
    def rows(self) -> int:
        return len(self.ids)

    @property
    def labels(self) -> np.ndarray:
        return self.truth[self.task.form.label.name]

    def at(self, rows: np.ndarray) -> Self:
        """The rows at these positions, or those of this mask."""
        return replace(self, truth=take(self.truth, rows))

    def only(self, ids: np.ndarray) -> Self:
        """The rows with these ids, in this order."""
        if np.array_equal(ids, self.ids):
            return self
        places = {id: place for place, id in enumerate(self.ids)}
        return self.at(np.array([places[id] for id in ids]))

    def examples(self) -> Iterator[Example]:
        """These rows' parts, such as the question, in the data's order. No prompt is read."""
        ids = self.ids[self.truth["row"].argsort()].tolist()
        for example, _ in Questions(self.task, self.data).view.rows(ids):
            yield example


def answer_key(task: Task, data: Data) -> AnswerKey:
    truth = read_truth(task, data)
    return AnswerKey(task, data, fingerprint(task, data), truth | {"row": np.arange(len(truth["id"]))})


class Mistake(NamedTuple):
    id: str
    label: str
    answer: str
    """The label that was given, or why there is none."""
    reply: Row


@dataclass(frozen=True)
class Graded(AnswerKey):
    """Rows with one run's answers. Little is kept of its replies: the text of a report's runs would fill the memory."""

    name: str
    """The file's name, for messages."""
    run_info: Mapping[str, Any]
    """The run's header, or what is known of a plain file. Its `limit` is that of the rows graded."""
    answers: Columns
    """What `tabulate` gives, and `is_listed`: whether the file has the row. Where the file has them, also each row's
    TOKENS, and those of `by` and `response` that were asked for."""
    served_by: Sequence[str] = ()
    reply_notes: Sequence[tuple[str, int]] = ()
    """The commonest, each with its number of rows."""
    mistakes: Sequence[Mistake] = ()

    def at(self, rows: np.ndarray) -> Self:
        return replace(super().at(rows), answers=take(self.answers, rows))

    @property
    def is_run(self) -> bool:
        return "source" in self.run_info

    @property
    def interface(self) -> str | None:
        """None for a plain file that does not say what its method was shown."""
        return self.data.interface if "config" in self.run_info else None

    @property
    def control(self) -> str | None:
        return self.run_info.get("control")

    @property
    def given_labels(self) -> np.ndarray:
        return self.answers[self.task.form.label.name]

    @property
    def is_right(self) -> np.ndarray:
        return self.labels == self.given_labels

    @cached_property
    def failures(self) -> dict[str, int]:
        """The rows without a label, by reason."""
        counts = Counter(self.answers["failure"])
        return {reason: counts[reason] for reason in FAILURES if counts[reason]}

    @property
    def answered(self) -> int:
        return self.rows - sum(self.failures.values())

    def has_counted(self, tokens: str) -> bool:
        """Whether every answer has its count of these tokens. The mean of a few would pass for that of all."""
        if tokens not in self.answers:
            return False
        is_counted = ~np.isnan(self.answers[tokens])
        return any(is_counted) and all(self.answers["failure"][~is_counted])

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The task's metrics that these rows and answers allow."""
        present = set(self.truth["split"])
        allowed = {}
        for metric in self.task.metrics([split for split in self.data.splits if split in present]):
            if metric.counts(self.truth).any() and (not metric.needs_probabilities or has_probabilities(self.answers)):
                allowed[metric.name] = metric
        return allowed

    @property
    def headline(self) -> list[Metric]:
        return [self.metrics[name] for name in self.task.headline]

    @cached_property
    def provenance(self) -> Provenance:
        info, data = self.run_info, self.data
        settings = {key: info[key] for key in _SETTINGS if key in info}
        if "sample_seed" in info:
            settings["seed"] = info["sample_seed"]
        result = Provenance(
            model=info.get("model") or (self.served_by[0] if len(self.served_by) == 1 else None),
            name=info.get("name"),
            prompt=info.get("prompt"),
            control=self.control,
            prepare=info.get("prepare"),
            repeat=info.get("repeat"),
            settings=settings,
            data=DataInfo(
                name=data.dataset.name,
                revision=data.revision,
                origin=data.origin,
                fingerprint=self.fingerprint,
                published_hashes=published_hashes(data),
            ),
        )
        if self.task.form.threshold:
            result["threshold"] = next((used for used in self.answers["threshold"] if used is not None), None)
        return result


@dataclass(frozen=True)
class Grading:
    """The user's choices of how to grade a file."""

    threshold: float | None = None
    limit: int | None = None
    seed: int | None = None
    """Of the sample that `limit` draws. Without it, a run file's own seed, or else 0."""
    answer_column: str | None = None
    by: object = None
    """If it is text, the file's column of that name is kept."""
    keeps_replies: bool = False
    """A report on many runs has no room for them."""

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold is {self.threshold}. Give one from 0 to 1.")
        if self.seed and self.limit is None:
            raise InputError(IDLE_SEED)


def grade(file: InputFile, task: Task, data: Data, run_info: Mapping[str, Any], grading: Grading) -> Graded:
    key, form = answer_key(task, data), task.form
    made_for = run_info.get("data", key.fingerprint)
    if made_for != key.fingerprint:
        revision, way = runfile.made_on(run_info["source"], file.path)
        raise InputError(
            f"{file} was made for other data: {revision}, with the fingerprint {made_for}. {data.where} has "
            f"other rows or labels ({key.fingerprint}). To score the run where it was made, {way}."
        )
    run_limit, run_seed = run_info.get("limit"), run_info.get("seed", 0)
    covered = sample(key.ids, run_limit, run_seed)
    answer_column = None if "source" in run_info else grading.answer_column
    rows = predictions.read(file, task, key.truth, answer_column, grading.by if isinstance(grading.by, str) else None)
    _refuse_foreign(file, rows, set(key.ids[covered]), task, data)
    if grading.limit is not None and grading.limit < key.rows:
        seed = run_seed if grading.seed is None else grading.seed
        drawn = sample(key.ids, grading.limit, seed)
        if not np.isin(drawn, covered).all():
            raise InputError(
                f"{file} is a run on the sample of --limit {run_limit} --seed {run_seed}, which does "
                "not hold the one asked for. Leave --limit and --seed out."
            )
        covered = drawn
        run_info = dict(run_info, limit=grading.limit, sample_seed=seed)
    if len(covered) < key.rows:
        key = key.at(covered)

    answers = tabulate(form, key.truth, predictions.answers(rows, form, key.truth), grading.threshold)
    failures = answers["failure"]
    if all(failures):
        raise InputError(
            f"{file} has no score, since not one row has a usable {form.label.name}. In most, "
            f"{FAILURES[mode(failures)]}. An answer for {task.name} has {' and '.join(form.names)}."
        )
    predictions.refuse_right_answers(file, rows, form, key.truth)

    replies = list(map(rows.get, key.ids, repeat({})))
    answers["is_listed"] = np.fromiter(map(bool, replies), bool)

    def stated(fact: str) -> list[Any]:
        return [reply[fact] for reply in replies if reply.get(fact)]

    for name in TOKENS:
        counts = [reply.get(name) for reply in replies]
        if int in map(type, counts):
            answers[name] = np.array([count if type(count) is int else np.nan for count in counts], float)
    if grading.by is not None and any("by" in reply for reply in replies):
        answers["by"] = objects([reply.get("by") for reply in replies])
    if grading.keeps_replies:
        answers["response"] = objects([reply.get("response") for reply in replies])
    return Graded(
        task,
        data,
        key.fingerprint,
        key.truth,
        str(file),
        run_info,
        answers,
        served_by=sorted(set(map(str, stated("served_by")))),
        reply_notes=Counter(map(str, stated("note"))).most_common(5),
        mistakes=_mistakes(key, answers[form.label.name], failures, replies),
    )


def _refuse_foreign(file: InputFile, rows: Mapping[str, Row], ids: set[str], task: Task, data: Data) -> None:
    foreign = [id for id in rows if id not in ids]
    if not foreign:
        return
    id = foreign[0]
    mend = "The file was made for other data or another task, or its ids were changed: check the config and --data."
    for split in data.found.splits:
        if data.with_split(split).holds(id):
            mend = f"It is in the {split} split: pass --split {split}, or remove such rows."
            if split in data.splits:
                mend = "It is outside the sample that the run drew: remove such rows."
    raise InputError(
        f"{file}, line {rows[id]['line']}: {task.id_column} {id[:80]} is not among the rows of "
        f"{data.where}; {len(foreign):,} of the file's {len(rows):,} ids are not. {mend}"
    )


def _mistakes(key: AnswerKey, given: np.ndarray, failures: np.ndarray, replies: Sequence[Row]) -> list[Mistake]:
    """A seeded few of the wrong rows, with one of each kind of failure first."""
    wrong = np.random.default_rng(0).permutation(np.flatnonzero(key.labels != given)).tolist()
    of_each_kind = dict(zip(failures[wrong], wrong, strict=True))
    chosen = list(dict.fromkeys([*of_each_kind.values(), *wrong[:_MISTAKES]]))
    return [
        Mistake(key.ids[row], key.labels[row], given[row] or FAILURES[failures[row]], replies[row])
        for row in chosen[:_MISTAKES]
    ]


def grade_baselines(key: AnswerKey, names: Sequence[str], progress: Progress) -> Iterator[Graded]:
    """Those of these baselines that can run on the key's rows, graded without a file."""
    task, data, truth = key.task, key.data, key.truth
    for name, given in baseline_answers(task, data, truth, names, progress):
        model = BASELINE + name
        answers = tabulate(task.form, truth, given) | {"is_listed": np.ones(key.rows, bool)}
        yield Graded(task, data, key.fingerprint, truth, model, {"model": model, "config": data.config}, answers)


def tabulate(form: Form, truth: Columns, answers: Iterable[Answer], threshold: float | None = None) -> Columns:
    """Each field, `lacks_number`, `failure`, `threshold` where one decided the label, and any probabilities' terms.

    `probability_count` is how many labels have a probability: 0 if they could not be used, and -1 if none was given.
    """
    decided, thresholds = zip(*(decide(form, answer, threshold) for answer in answers), strict=True)
    labels, numbers, failures, probabilities = zip(*decided, strict=True)
    columns = {
        form.label.name: objects([label and sys.intern(str(label)) for label in labels]),
        "failure": objects(failures),
        "threshold": objects(thresholds),
        "probability_count": np.array([-1 if shares is None else len(shares) for shares in probabilities], np.int32),
        "lacks_number": np.zeros(len(labels), bool),
    }
    for number in form.numbers:
        columns[number.name] = values = np.array([given.get(number.name, np.nan) for given in numbers])
        columns["lacks_number"] |= np.isnan(values)
    if any(probabilities):
        columns |= probability_terms(form.label, truth, probabilities)
    return columns


def decide(form: Form, answer: Answer, threshold: float | None = None) -> tuple[Answer, float | None]:
    """The answer with the label that its probabilities give it, and the threshold if one was used.

    A label of its own stands, even one that is not on offer, unless a threshold is asked for.
    """
    label, numbers, failure, shares = answer
    names_a_label = label is not None or failure in ("not_an_outcome", "conflicting")
    if names_a_label and threshold is None:
        return answer, None
    if shares and not names_a_label:
        return Answer(max(shares, key=shares.__getitem__), numbers, probabilities=shares), None
    rule = form.threshold
    if rule is None or rule.name not in numbers:
        return answer, None
    if threshold is None:
        threshold = rule.default
    return Answer(rule.above if numbers[rule.name] >= threshold else rule.below, numbers), threshold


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
        files = chain(*data.found.splits[split].forms)
        if [file.sha256 for file in files if file.path.endswith(".jsonl.gz")] != [known[split]]:
            return "differ"
    return "match"
