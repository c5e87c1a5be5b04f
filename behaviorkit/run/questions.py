"""The rows that a method is asked about, as examples or as prompts. Runs, exports and harnesses all take them here."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from behaviorkit.base.errors import InputError, NotShownError
from behaviorkit.chat.messages import Prompt, Reply, without_none
from behaviorkit.run.answer_key import fingerprint, read_truth
from behaviorkit.run.controls import SWAPPED, Control
from behaviorkit.run.examples import Example
from behaviorkit.run.functions import Function
from behaviorkit.run.preparing import prepared
from behaviorkit.run.split import Columns, Data, sample, take
from behaviorkit.run.task import Task, View
from behaviorkit.run.templating import Template

SYSTEM_COLUMN = "system_prompt"
IDLE_SEED = (
    "--seed only chooses the rows of a sample, so here it would change nothing. "
    "For another seed of the method, pass --repeat N (to evaluate, --repeats)."
)
Messages = list[dict[str, str]]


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
    weigh: Callable[..., Reply] | None = None
    """What reads probabilities from a reply's tokens, if they are wanted. It takes the form and the outcomes first."""

    def __post_init__(self) -> None:
        config = self.data.config
        interfaces = self.task.controlled_interfaces
        if self.max_chars is not None and self.task.max_chars is None:
            raise InputError(f"The prompts of {config} are fixed, and cannot be shortened. Leave --max-chars out.")
        if self.weigh and (threshold := self.task.form.threshold):
            raise InputError(f"An answer to {config} states its own {threshold.name}. Leave --probabilities out.")
        if self.control and self.data.interface not in interfaces:
            mend = f"Use the {' or '.join(interfaces)} interface" if interfaces else "Leave --control out"
            raise NotShownError(f"A control replaces the history, which {config} does not list. {mend}.")

    @cached_property
    def _rows(self) -> np.ndarray:
        return sample(read_truth(self.task, self.data)["id"], self.limit, self.seed)

    @cached_property
    def truth(self) -> Columns:
        return take(read_truth(self.task, self.data), self._rows)

    @cached_property
    def ids(self) -> list[str]:
        """In the data's order."""
        return self.truth["id"].tolist()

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
        if not self._is_rendered:
            return "input_text"
        return self.task.wording or "this project's wording"

    @property
    def is_sample(self) -> bool:
        return len(self._rows) < len(self.data.samples)

    @property
    def uses_seed(self) -> bool:
        return self.is_sample or (self.control == Control(SWAPPED) and self.repeat is None)

    def refuse_idle_seed(self) -> None:
        if self.seed and not self.uses_seed:
            raise InputError(IDLE_SEED)

    @property
    def settings(self) -> dict[str, Any]:
        """What a run file records of these questions. A choice that was not made is left out."""
        data = self.data
        choices = {
            "control": self.control and str(self.control),
            "repeat": self.repeat,
            "prepare": self.prepare and self.prepare.name,
            "prepare_code": self.prepare and self.prepare.version,
            "max_chars": self.view.max_chars,
            "template": self.template and self.template.text,
            "system": self.system,
            "structured": self.structured or None,
            "probabilities": self.weigh and True,
            SYSTEM_COLUMN: (self.system is None and data.samples.has(SYSTEM_COLUMN)) or None,
        }
        return {
            "config": data.config,
            "split": data.split,
            "limit": self.limit if self.is_sample else None,
            "seed": self.seed if self.uses_seed else 0,
            "data": fingerprint(self.task, data),
            **without_none(choices),
        }

    def in_order(self, ids: Collection[str]) -> list[str]:
        """Some of the rows' ids, in the data's order."""
        wanted = set(ids)
        return [id for id in self.ids if id in wanted]

    def examples(self, ids: Sequence[str]) -> Iterator[Example]:
        """These rows as the method gets them, without their answers."""
        if not ids:
            return
        stored = self._stored(ids)
        for example, known in self.view.rows(ids):
            if self._is_rendered:
                self.view.render(example)
            else:
                example.messages = next(stored)
            if self.prepare:
                example = prepared(self.prepare, example, known, self.view)
            if self.template:
                example.messages = [*example.messages[:-1], *as_messages(None, self.template.render(example))]
            example.messages = self._with_system(example.messages)
            yield example

    def prompts(self, ids: Collection[str] | None = None) -> Iterator[Prompt]:
        """What a chat model is sent, in the data's order. Where the data's own prompts serve, nothing else is read."""
        is_open = self.task.form.label.open
        ordered = self.ids if ids is None else self.in_order(ids)
        needs_outcomes = is_open and (self.structured or self.weigh)
        if self._is_rendered or self.prepare or self.template or needs_outcomes:
            for example in self.examples(ordered):
                yield self._prompt(example.id, example.messages, example.note, example.outcomes if is_open else None)
        else:
            for id, messages in zip(ordered, self._stored(ordered), strict=False):
                yield self._prompt(id, self._with_system(messages), None, None)

    def _prompt(self, id: str, messages: Messages, note: str | None, outcomes: Sequence[str] | None) -> Prompt:
        form = self.task.form
        schema = form.json_schema(outcomes) if self.structured else None
        return Prompt(id, messages, note, schema, self.weigh and partial(self.weigh, form, outcomes))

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

    def answers(self) -> Iterator[dict[str, Any]]:
        """Each row's right answer, in the data's order and in the form that a predictor returns."""
        form = self.task.form
        roles = {form.label.name: "label"} | {number.name: "number" for number in form.numbers}
        columns = [self.data.samples.values(role, self._rows) for role in roles.values()]
        return (dict(zip(roles, values, strict=True)) for values in zip(*columns, strict=True))


class Labelled:
    """The examples of some questions with their answers. They are made anew at each pass, and never held together."""

    def __init__(self, questions: Questions) -> None:
        self._questions = questions

    def __len__(self) -> int:
        return len(self._questions.ids)

    def __iter__(self) -> Iterator[Example]:
        questions = self._questions
        for example, answer in zip(questions.examples(questions.ids), questions.answers(), strict=True):
            example.answer = answer
            yield example
