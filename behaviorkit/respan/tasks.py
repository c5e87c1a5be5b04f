"""How a judge is run and scored."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.samples import objects
from behaviorkit.respan import judge, rendering, runs
from behaviorkit.respan.schema import ABSENT, PRESENT, PUBLISHED_TEACHERS, SUITES
from behaviorkit.run.controls import Control
from behaviorkit.run.examples import Example, Known
from behaviorkit.run.split import ALL, Data
from behaviorkit.run.task import Baseline, Task, View
from behaviorkit.score.metrics import F1, Metric

_HOST = re.compile(r"^(.*/)?((\w+\.)?(anthropic|openai|meta|mistral)\.|openai:|anthropic:)?")
_SNAPSHOT = re.compile(r"(-(\d{8}|\d{4}-\d\d-\d\d|latest|v\d-\d|thinking|minimal|low|x?high))+$")
_FAMILIES = {"chatgpt": "gpt", "o": "gpt", "opus": "claude", "sonnet": "claude", "haiku": "claude"}
_TRACE = ("input", "output", "metadata")


def _always(label: str) -> Baseline:
    return Baseline(lambda view: lambda examples: [{"label": label}] * len(examples))


class _TraceView(View):
    def rows(self, ids: Sequence[str]) -> Iterator[tuple[Example, Known]]:
        known = Known(self.refuse_known, self.refuse_known)
        rows = self.data.samples
        for id, row in zip(ids, rows.cells(("id", "behavior_definition", *_TRACE), rows.rows_of(ids)), strict=True):
            trace = {name: row.get(name) for name in _TRACE} if {"input", "output"} <= row.keys() else None
            yield Example(id, [], config=self.data.config, trace=trace, behavior=row.get("behavior_definition")), known

    def render(self, example: Example, is_own_retrieval: bool = False) -> None:
        if not (example.behavior and example.trace):
            raise InputError(f"Row {example.id} lacks its behaviour or its trace. Fetch or label the data again.")
        budget = self.max_chars or rendering.MAX_CHARACTERS
        text, is_shortened = rendering.render(example.trace, budget)
        example.messages = list(map(dict, judge.prompt(example.id, text, example.behavior).messages))
        example.note = f"the trace was shortened to {budget:,} characters (--max-chars)" if is_shortened else None


class Judge(Task):
    name = "respan"
    form = judge.FORM
    headline = ("f1_pooled",)
    id_column = "cell_id"
    cluster_role = "task_id"
    shows_answers = False
    default_split = ALL
    slice_roles = ("language", "behavior_type", "source")
    wording = judge.NAME
    max_chars = rendering.MAX_CHARACTERS
    reference_baselines = (ABSENT, PRESENT)
    baselines = {label: _always(label) for label in reference_baselines}  # noqa: RUF012

    def metrics(self, splits: Sequence[str]) -> Sequence[Metric]:
        splits_of: dict[str, tuple[str, ...]] = {split: (split,) for split in splits}
        splits_of["pooled"] = ()
        if set(splits) == set(SUITES):
            splits_of["mean"] = SUITES
        return [F1(f"f1_{name}", "label", (PRESENT,), within) for name, within in splits_of.items()]

    def view(self, data: Data, control: Control | None, seed: int, max_chars: int | None) -> View:
        return _TraceView(data, control, seed, max_chars)

    def resampled_by(self, data: Data) -> str:
        """The publishers resample their own rows by trace. `respan import` makes many traces of one run."""
        is_imported = data.samples.is_ours and all(map(data.samples.has, ("task_id", "input", "output")))
        return "run" if is_imported else super().resampled_by(data)

    def clusters(self, data: Data) -> np.ndarray:
        if self.resampled_by(data) != "run":
            return super().clusters(data)
        _, firsts, trace_of_row = np.unique(data.samples.ranks("task_id"), return_index=True, return_inverse=True)
        cells = data.samples.cells(("input", "output"), np.sort(firsts))
        names = objects(runs.of_traces((cell["input"] or [], cell["output"] or {}) for cell in cells))
        return names[np.argsort(np.argsort(firsts))][trace_of_row]

    def notes(self, model: str, data: Data) -> list[str]:
        teachers = PUBLISHED_TEACHERS if data.origin == "published" else data.dataset.record.get("teachers", ())
        if _bare_name(model) in map(_bare_name, teachers):
            return [f"Unfair to score: {model} helped make these labels."]
        kin = [teacher for teacher in teachers if _family(teacher) == _family(model)]
        if kin:
            return [f"{model} may have an edge: {' and '.join(kin)}, of its family, helped make these labels."]
        return []


def _bare_name(model: str) -> str:
    """A model's name without its host, its snapshot's date or its reasoning effort."""
    words = re.findall(r"[^\W_]+", _HOST.sub("", model.strip().lower()))
    return _SNAPSHOT.sub("", "-".join(words))


def _family(model: str) -> str:
    word = re.split(r"[\d-]", _bare_name(model))[0] or model
    return _FAMILIES.get(word, word)


TASKS = {"respan": Judge()}
