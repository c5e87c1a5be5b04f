"""One HTML file that needs nothing else: no script, no font, no network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jinja2
import numpy as np

from behaviorkit import __version__
from behaviorkit.base.errors import InputError
from behaviorkit.base.progress import Progress, silent
from behaviorkit.evaluate import charts, scoring, wording
from behaviorkit.evaluate.answers import FAILURES
from behaviorkit.evaluate.data import sample
from behaviorkit.evaluate.grading import Graded, tabulate
from behaviorkit.evaluate.predictions import Predictions
from behaviorkit.evaluate.running import BASELINE, baseline_replies

EXAMPLES = 4
_SHOWN_CHARACTERS = 8000


@dataclass(frozen=True)
class Entry:
    """A line of a leaderboard."""

    model: str
    interface: str
    result: dict[str, Any]
    graded: Graded
    is_given: bool
    """False for a baseline that the report added."""

    @property
    def label(self) -> str:
        return f"{self.model} ({self.interface})"


def render(runs: Sequence[Graded], progress: Progress = silent) -> str:
    """A section for each set of rows. It holds every run that covers them, so that its figures compare."""
    covered = [((run.task, run.fingerprint), frozenset(run.truth["id"])) for run in runs]
    sections: list[dict[str, Any]] = []
    for data, ids in dict.fromkeys(covered):
        progress("scoring", len(sections), len(set(covered)))
        members = [run for run, (other, has) in zip(runs, covered, strict=True) if other == data and ids <= has]
        sections.append(_section([run.only(ids) for run in members]))
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    page = pages.get_template("report.html").render(sections=sections, say=wording, version=__version__)
    return page.encode(errors="backslashreplace").decode()


def _section(runs: list[Graded]) -> dict[str, Any]:
    task, metrics = runs[0].task, scoring.metrics_of(runs[0])
    sliced = {run.data.where: run.data for run in runs}
    slices = {where: scoring.slicing(task, data) for where, data in sliced.items()}
    entries: list[Entry] = []
    for index, run in enumerate([*runs, *_references(runs)]):
        model, interface = run.about.get("model") or run.name, str(run.data.found.config.interface)
        if any((model, interface) == (entry.model, entry.interface) for entry in entries):
            model = f"{model}, {run.name}"
        entries.append(Entry(model, interface, scoring.score(run, slices[run.data.where]), run, index < len(runs)))
    lead = next(metric for metric in metrics if metric.name == task.headline[0])
    entries.sort(key=lambda entry: entry.result["metrics"][lead.name]["value"], reverse=lead.higher_is_better)
    given = [entry for entry in entries if entry.is_given]
    return {
        "task": task,
        "metrics": metrics,
        "first": given[0].result,
        "entries": entries,
        "board": charts.intervals(
            [(entry.label, entry.model.startswith(BASELINE), entry.result["metrics"]) for entry in entries],
            task.headline,
        ),
        "interfaces": list(dict.fromkeys(str(run.data.found.config.interface) for run in runs)),
        "by_model": _side_by_side(given),
        "slices": {
            name: charts.slices(name, [(e.label, e.result["slices"].get(name, {})) for e in given], task.headline)
            for name in dict.fromkeys(name for entry in given for name in entry.result["slices"])
        },
        "details": [(entry, list(_examples(entry.graded))) for entry in given],
        "notes": [note for note in given[0].result["notes"] if all(note in one.result["notes"] for one in entries)],
    }


def _references(runs: Sequence[Graded]) -> Iterator[Graded]:
    """The task's quick baselines, each on the first of the runs' interfaces that shows what it needs."""
    task = runs[0].task
    for name in task.reference_baselines:
        if any(run.about.get("model") == BASELINE + name for run in runs):
            continue
        for run in {run.data.config: run for run in runs}.values():
            try:
                replies = baseline_replies(task, run.data, name, set(run.truth["id"]))
                given = Predictions({id: {"response": reply.response} for id, reply in replies}, ".")
            except InputError:
                continue
            answers = tabulate(task.form, given.answers(task.form, run.truth))
            yield replace(run, about={"model": BASELINE + name}, answers=answers, predictions=given)
            break


def _side_by_side(entries: Sequence[Entry]) -> dict[str, dict[str, Any]]:
    """For each model, each interface's metrics, and their paired difference from its first interface's."""
    declared = [config.interface for config in entries[0].graded.data.benchmark.configs]
    models: dict[str, dict[str, Any]] = {}
    firsts: dict[str, Entry] = {}
    for entry in sorted(entries, key=lambda entry: declared.index(entry.interface)):
        first = firsts.setdefault(entry.model, entry)
        gaps = None if first is entry else scoring.compare(entry.graded, first.graded)["metrics"]
        cell = {"metrics": entry.result["metrics"], "gaps": gaps, "against": first.interface}
        models.setdefault(entry.model, {})[entry.interface] = cell
    return models


def _examples(run: Graded) -> Iterator[dict[str, Any]]:
    """A seeded few of the wrong rows, with one of each kind of failure first."""
    task, truth, answers, label = run.task, run.truth, run.answers, run.task.form.label.name
    wrong = np.flatnonzero(truth[label] != answers[label])
    kinds = list({answers["failure"][row]: row for row in wrong}.values())
    drawn = wrong[sample(truth["id"][wrong], EXAMPLES, 0)].tolist()
    rows = {truth["id"][row]: row for row in list(dict.fromkeys(kinds + drawn))[:EXAMPLES]}
    for found in run.data.rows(task.prompt_columns, rows):
        id = found[task.id_column]
        row = rows[id]
        # Only a run file's model is known to have seen this prompt.
        messages = task.prompt(found, run.about.get("max_chars")).messages if "source" in run.about else ()
        yield {
            "id": id,
            "true": truth[label][row],
            "said": answers[label][row] or FAILURES[answers["failure"][row]],
            "response": _clipped(str(run.predictions.rows.get(id, {}).get("response", ""))),
            "prompt": _clipped("\n\n".join(message["content"] for message in messages)),
        }


def _clipped(text: str) -> str:
    half = _SHOWN_CHARACTERS // 2
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:half]}\n[…]\n{text[-half:]}"
