"""The rows that a method is asked about, as examples or as prompts. Runs, exports and harnesses all take them here."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from behaviorkit.base.errors import InputError
from behaviorkit.chat import Prompt
from behaviorkit.evaluate.controls import SWAPPED, Control
from behaviorkit.evaluate.data import Columns, Data, sample, take, texts
from behaviorkit.evaluate.examples import Example
from behaviorkit.evaluate.task import NotShownError, Task, View
from behaviorkit.evaluate.templating import Template
from behaviorkit.evaluate.truth import answer_columns, fingerprint, read_truth, right_answers

SYSTEM_COLUMN = "system_prompt"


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
    def ids(self) -> set[str]:
        return set(self.truth["id"])

    @property
    def view(self) -> View:
        return View(self.control, self.seed, self.max_chars or self.task.max_chars)

    @property
    def prompt_name(self) -> str:
        if self.template:
            return f"template {self.template.path.name}"
        return "this project's wording" if self.control or self.data.derived else self.task.prompt_name

    @property
    def settings(self) -> dict[str, Any]:
        """What a run file records of these questions. A choice that was not made is left out."""
        is_sample = len(self.ids) < len(self._whole_truth["id"])
        is_seeded = is_sample or (self.control is not None and self.control.kind == SWAPPED)
        choices = {
            "control": self.control and str(self.control),
            "max_chars": self.view.max_chars,
            "template": self.template and self.template.text,
            "system": self.system,
            "structured": self.structured or None,
            SYSTEM_COLUMN: (self.system is None and self.data.has(SYSTEM_COLUMN)) or None,
        }
        return {
            "config": self.data.config,
            "split": self.data.split,
            "limit": self.limit if is_sample else None,
            "seed": self.seed if is_seeded else 0,
            "data": fingerprint(self.task.form, self._whole_truth),
            **{name: value for name, value in choices.items() if value is not None},
        }

    def examples(self, ids: Collection[str] | None = None, wants_parts: bool = True) -> Iterator[Example]:
        view = replace(self.view, wants_parts=wants_parts or self.template is not None)
        for example in self.task.examples(self.data, self.ids if ids is None else ids, view):
            if self.template or self.system is not None:
                *system, user = example.messages
                if self.system is not None:
                    system = [{"role": "system", "content": self.system}] if self.system else []
                if self.template:
                    user = {"role": "user", "content": self.template.render(example)}
                example = replace(example, messages=[*system, user])
            yield example

    def prompts(self, ids: Collection[str] | None = None) -> Iterator[Prompt]:
        for example in self.examples(ids, wants_parts=self.structured and self.task.form.label.open):
            schema = self.task.form.json_schema(self.task.offered(example)) if self.structured else None
            yield Prompt(example.id, example.messages, example.note, schema)

    @cached_property
    def answers(self) -> dict[str, dict[str, Any]]:
        """Each row's right answer by id, in the form that a predictor returns."""
        form = self.task.form
        table = self.data.read(list(answer_columns(form, self.data).values()))
        table = table.take(sample(self._whole_truth["id"], self.limit, self.seed))
        fields = {
            name: texts(values, str.lower) if name == form.label.name else values.to_pylist()
            for name, values in right_answers(form, self.data, table).items()
        }
        rows = zip(self.truth["id"], *fields.values(), strict=True)
        return {id: dict(zip(fields, values, strict=True)) for id, *values in rows}
