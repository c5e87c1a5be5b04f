"""The rows that a method is asked about, as examples or as prompts. Runs, exports and harnesses all take them here."""

from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import Any

from behaviorkit.base.errors import InputError, NotShownError
from behaviorkit.chat import Prompt
from behaviorkit.run.answer_key import fingerprint, read_truth
from behaviorkit.run.controls import SWAPPED, Control
from behaviorkit.run.examples import Example, Known, Lacking, Record
from behaviorkit.run.functions import Function
from behaviorkit.run.split import Columns, Data, sample, take
from behaviorkit.run.task import Task, View
from behaviorkit.run.templating import Template

SYSTEM_COLUMN = "system_prompt"
IDLE_SEED = (
    "--seed only chooses the rows of a sample, so here it would change nothing. "
    "For another seed of the method, pass --repeat N (to evaluate, --repeats)."
)
Messages = list[dict[str, str]]

_ALL_PARTS = attrgetter(*(field.name for field in fields(Example)))
_WORDED_PARTS = attrgetter(
    *("history", "retrieved", "profile", "question", "event", "outcomes", "outcome", "last_price", "holding"),
    *("trace", "behavior"),
)
"""The parts of an example that a prompt shows."""


def as_messages(system: str | None, text: str) -> Messages:
    user = {"role": "user", "content": str(text)}
    return [{"role": "system", "content": str(system)}, user] if system else [user]


@dataclass(frozen=True)
class Questions:
    """A split or a sample of it, with all the choices that decide what a method is shown."""

    task: Task
    data: Data
    limit: int | None = None
    seed: int = 0
    control: Control | None = None
    max_chars: int | None = None
    template: Template | None = None
    system: str | None = None
    """In place of the row's own system message. Empty text leaves that out."""
    structured: bool = False
    prepare: Function | None = None
    repeat: int | None = None

    def __post_init__(self) -> None:
        config, interfaces = self.data.config, self.task.controlled_interfaces
        if self.limit is not None and self.limit < 1:
            raise InputError(f"The limit is {self.limit}. Give 1 or more, or leave it out.")
        if self.max_chars is not None and self.task.max_chars is None:
            raise InputError(f"The prompts of {config} are fixed, and cannot be shortened. Leave --max-chars out.")
        if self.control and self.data.interface not in interfaces:
            mend = f"Use the {' or '.join(interfaces)} interface" if interfaces else "Leave --control out"
            raise NotShownError(f"A control replaces the history, which {config} does not list. {mend}.")

    @cached_property
    def _whole_truth(self) -> Columns:
        return read_truth(self.task, self.data)

    @cached_property
    def truth(self) -> Columns:
        return take(self._whole_truth, sample(self._whole_truth["id"], self.limit, self.seed))

    @cached_property
    def ids(self) -> list[str]:
        """In the data's order."""
        return self.truth["id"].tolist()

    @property
    def split_rows(self) -> int:
        return len(self._whole_truth["id"])

    @cached_property
    def view(self) -> View:
        seed = self.seed if self.repeat is None else self.repeat
        return self.task.view(self.data, self.control, seed, self.max_chars or self.task.max_chars)

    @property
    def _is_rendered(self) -> bool:
        """Whether prompts are made from the rows' parts, and not read from the data."""
        return bool(self.task.wording or self.control or self.data.derived)

    @property
    def prompt_name(self) -> str:
        if self.template:
            return f"template {self.template.path.name}"
        return self.task.wording or ("this project's wording" if self._is_rendered else "input_text")

    @property
    def is_sample(self) -> bool:
        return len(self.ids) < self.split_rows

    @property
    def uses_seed(self) -> bool:
        return self.is_sample or (self.control is not None and self.control.kind == SWAPPED and self.repeat is None)

    def refuse_idle_seed(self) -> None:
        if self.seed and not self.uses_seed:
            raise InputError(IDLE_SEED)

    @property
    def settings(self) -> dict[str, Any]:
        """What a run file records of these questions. A choice that was not made is left out."""
        choices = {
            "control": self.control and str(self.control),
            "repeat": self.repeat,
            "prepare": self.prepare and self.prepare.name,
            "prepare_code": self.prepare and self.prepare.version,
            "max_chars": self.view.max_chars,
            "template": self.template and self.template.text,
            "system": self.system,
            "structured": self.structured or None,
            SYSTEM_COLUMN: (self.system is None and self.data.samples.has(SYSTEM_COLUMN)) or None,
        }
        return {
            "config": self.data.config,
            "split": self.data.split,
            "limit": self.limit if self.is_sample else None,
            "seed": self.seed if self.uses_seed else 0,
            "data": fingerprint(self.task.form, self._whole_truth),
            **{name: value for name, value in choices.items() if value is not None},
        }

    def in_order(self, ids: Collection[str] | None) -> list[str]:
        """Some of the rows' ids in the data's order, or all of them."""
        return self.ids if ids is None else list(filter(set(ids).__contains__, self.ids))

    def examples(self, ids: Collection[str] | None = None) -> Iterator[Example]:
        """The examples as the method gets them, in the data's order and without their answers."""
        return self.examples_in(self.in_order(ids))

    def examples_in(self, ordered: Sequence[str]) -> Iterator[Example]:
        """Likewise, in the order of these ids."""
        stored = self._stored(ordered)
        for example, known in self.view.rows(ordered) if ordered else ():
            if self._is_rendered:
                self.view.render(example)
            else:
                example.messages = next(stored)
            if self.prepare:
                example = self._prepared(self.prepare, example, known)
            if self.template:
                user = {"role": "user", "content": self.template.render(example)}
                example.messages = [*example.messages[:-1], user]
            example.messages = self._with_system(example.messages)
            yield example

    def prompts(self, ids: Collection[str] | None = None) -> Iterator[Prompt]:
        """What a chat model is sent. Where the data's own prompts serve, no other column or split is read."""
        form = self.task.form
        if self._is_rendered or self.prepare or self.template or (self.structured and form.label.open):
            for example in self.examples(ids):
                schema = form.json_schema(self.task.offered(example)) if self.structured else None
                yield Prompt(example.id, example.messages, example.note, schema)
        else:
            ordered, schema = self.in_order(ids), form.json_schema(form.label.values) if self.structured else None
            for id, messages in zip(ordered, self._stored(ordered), strict=False):
                yield Prompt(id, self._with_system(messages), schema=schema)

    def _stored(self, ids: Sequence[str]) -> Iterator[Messages]:
        rows = self.data.samples
        rows.require("A run", "prompt")
        for id, row in zip(ids, rows.cells(["prompt", SYSTEM_COLUMN], rows.rows_of(ids)), strict=True):
            if not row["prompt"]:
                raise InputError(f"{self.data.where}: row {id} has no input_text. Fetch or build the data again.")
            yield as_messages(row.get(SYSTEM_COLUMN), row["prompt"])

    def _with_system(self, messages: Messages) -> Messages:
        if self.system is None:
            return messages
        others = [message for message in messages if message["role"] != "system"]
        return [{"role": "system", "content": self.system}, *others] if self.system else others

    def _prepared(self, prepare: Function, example: Example, known: Known) -> Example:
        """What `prepare` makes of an example. It gets a copy, so that a change in place is seen as a change too."""
        given = _own_copy(example)
        given.messages, given.trace = [dict(message) for message in example.messages], deepcopy(example.trace)
        returned = prepare.or_stop(given, known, where=f" on row {example.id}")
        self.view.require_unread()
        if not isinstance(returned, Example) or returned.id != example.id:
            raise InputError(
                f"{prepare.name} did not return the example of row {example.id}. "
                "End it with `return example`, or with `return dataclasses.replace(example, ...)`."
            )
        prepared = _own_copy(returned)
        history, retrieved = _records(prepared.history), _records(prepared.retrieved)
        records = [*history, *retrieved]
        if not (all(map(isinstance, records, repeat(Record))) and all(map(_is_message, prepared.messages))):
            raise InputError(
                f"{prepare.name}, row {example.id}: history and retrieved must hold behaviorbench.Record objects, "
                "and messages must be a list of dicts with a role and a content."
            )
        if example.time is not None:
            # A wallet's own earlier stance may have begun in the target's block. Another wallet's row must be earlier.
            later = [row.time for row in history if row.time is not None and row.time > example.time]
            later += [row.time for row in retrieved if row.time is not None and row.time >= example.time]
            if later:
                raise InputError(
                    f"{prepare.name} gave row {example.id}, whose time is {example.time}, a record of time {later[0]}. "
                    "That could give the answer away: take records only from this row's own `known`."
                )
        if prepared.messages == example.messages and _WORDED_PARTS(prepared) != _WORDED_PARTS(example):
            self.view.render(prepared, is_own_retrieval=prepared.retrieved != example.retrieved)
        return prepared

    def answers(self) -> Iterator[dict[str, Any]]:
        """Each row's right answer, in the data's order and in the form that a predictor returns."""
        form, rows = self.task.form, sample(self._whole_truth["id"], self.limit, self.seed)
        roles = {form.label.name: "label"} | {number.name: "number" for number in form.numbers}
        columns = [self.data.samples.values(role, rows) for role in roles.values()]
        return (dict(zip(roles, values, strict=True)) for values in zip(*columns, strict=True))


def _own_copy(example: Example) -> Example:
    """An example that shares no list with this one, and whose records are in plain lists."""
    copied = Example(*_ALL_PARTS(example))
    for name in ("history", "retrieved", "outcomes"):
        part = getattr(example, name)
        if not isinstance(part, Lacking | None):
            setattr(copied, name, list(part))
    return copied


def _records(part: list[Record] | None) -> list[Record]:
    return [] if part is None or isinstance(part, Lacking) else part


def _is_message(message: Any) -> bool:
    return isinstance(message, dict) and all(isinstance(message.get(key), str) for key in ("role", "content"))


class Labelled:
    """The examples of some questions with their answers. They are made anew at each pass, and never held together."""

    def __init__(self, questions: Questions) -> None:
        self._questions = questions

    def __len__(self) -> int:
        return len(self._questions.ids)

    def __iter__(self) -> Iterator[Example]:
        for example, answer in zip(self._questions.examples(), self._questions.answers(), strict=True):
            example.answer = answer
            yield example
