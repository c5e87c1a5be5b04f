"""Runs arranged as leaderboards: one for each set of rows, with every run that covers them and the quick baselines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from behaviorkit.base.wording import counted, grouped
from behaviorkit.base.work import Progress
from behaviorkit.run.method import BASELINE
from behaviorkit.run.results import Estimate
from behaviorkit.run.split import take
from behaviorkit.run.task import Task
from behaviorkit.score import notation, summary
from behaviorkit.score.intervals import Clusters, Draws
from behaviorkit.score.matching import Graded, about_answers, about_data, grade_baselines
from behaviorkit.score.metrics import Metric, measure

HABIT = BASELINE + "frequency"
_VARY_BY_REPEAT = ("repeat", "prompt", "source", "version", "address")
"""The keys of a header in which the repeats of one method may differ."""


@dataclass(frozen=True, eq=False)
class Entry:
    """A line of a leaderboard: one method on one interface, under one control, with all its repeats."""

    name: str
    runs: list[Graded]
    is_given: bool
    """False for a baseline that the report added."""

    @property
    def interface(self) -> str | None:
        return self.runs[0].interface

    @property
    def control(self) -> str | None:
        return self.runs[0].run_info.get("control")

    @property
    def model(self) -> str:
        return _unchanged_model(self.runs[0])

    @property
    def is_baseline(self) -> bool:
        return self.model.startswith(BASELINE)

    @property
    def label(self) -> str:
        details = ", ".join(filter(None, (self.interface, self.control)))
        return f"{self.name} ({details})" if details else self.name

    @cached_property
    def answered(self) -> float:
        return sum(run.answered for run in self.runs) / len(self.runs)

    @cached_property
    def with_number(self) -> float:
        """The rows that have a usable number, as a mean over the repeats."""
        return sum(int((~run.lacks_number).sum()) for run in self.runs) / len(self.runs)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Those that every repeat has. A run that gave no number at all has no error of the number."""
        gave_numbers = not any(run.lacks_number.all() for run in self.runs)
        shared = set.intersection(*({metric.name for metric in run.metrics} for run in self.runs))
        metrics = [metric for metric in self.runs[0].metrics if gave_numbers or not metric.needs_numbers]
        return {metric.name: metric for metric in metrics if metric.name in shared}

    @cached_property
    def _by_repeat(self) -> list[dict[str, Draws]]:
        return measure(list(self.metrics.values()), self.runs[0].truth, [run.answers for run in self.runs])

    def draws(self, metric: str) -> Draws:
        return Draws.mean([repeat[metric] for repeat in self._by_repeat])

    def estimate(self, metric: str) -> Estimate:
        """The mean over the repeats, with its interval."""
        return self.draws(metric).estimate()

    def sd(self, metric: str) -> float | None:
        values = [repeat[metric].value for repeat in self._by_repeat]
        return float(np.std(values, ddof=1)) if len(values) > 1 else None

    def minus(self, other: "Entry", metric: str) -> Estimate | None:
        """The paired difference from another entry, if both have this metric."""
        if other is self or metric not in self.metrics or metric not in other.metrics:
            return None
        return (self.draws(metric) - other.draws(metric)).estimate()

    @cached_property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for run in self.runs for note in about_answers(run)))


def _unchanged_model(run: Graded) -> str:
    """The run's model, or nothing if `prepare` was used: a baseline with a user's retriever is that user's method."""
    return "" if run.run_info.get("prepare") else run.run_info.get("model", "")


class Group(NamedTuple):
    """One group of a slice."""

    name: str
    rows: int
    draws: dict[Entry, dict[str, Draws]]


@dataclass(frozen=True)
class Board:
    """Entries that all hold the same rows, in the same order."""

    task: Task
    entries: list[Entry]
    """In the order in which their files were given."""

    @property
    def first(self) -> Graded:
        """Any one run, for what all of them share: the rows and the data."""
        return self.entries[0].runs[0]

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.first.truth["cluster"])

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        return {metric.name: metric for entry in self.entries for metric in entry.runs[0].metrics}

    @cached_property
    def ranked(self) -> list[Entry]:
        lead = self.metrics[self.task.headline[0]]
        return sorted(self.entries, key=lambda entry: entry.draws(lead.name).value, reverse=lead.higher_is_better)

    @cached_property
    def notes(self) -> list[str]:
        """The notes that hold for the whole board."""
        notes = list(dict.fromkeys(note for entry in self.entries for note in about_data(entry.runs[0])))
        present = {entry.model for entry in self.entries if not entry.control}
        for name in self.task.baselines:
            if name not in self.task.reference_baselines and BASELINE + name not in present:
                notes.append(f"{BASELINE}{name} is missing, and it can be far stronger than the other baselines.")
        return notes

    @property
    def entry_notes(self) -> list[str]:
        return with_names((entry.label, note) for entry in self.entries for note in entry.notes)

    @property
    def description(self) -> str:
        run = self.first
        return f"{counted(run.rows, 'row')} of {run.data.split} ({notation.origin(summary.provenance(run))})"

    def in_declared_order(self, entries: Sequence[Entry]) -> list[Entry]:
        """By the benchmark's order of interfaces. A file whose interface is not known comes last."""
        declared = [*(config.interface for config in self.first.data.benchmark.configs if config.interface), None]
        return sorted(entries, key=lambda entry: declared.index(entry.interface))

    @cached_property
    def habit(self) -> Entry | None:
        """The wallet's own commonest answer, which a method must beat to show that it knows more."""
        found = [entry for entry in self.entries if entry.model == HABIT and not entry.control]
        return self.in_declared_order(found)[0] if found else None

    @cached_property
    def sliced_entries(self) -> list[Entry]:
        """The entries that slices show. A baseline that ran on several interfaces is shown once."""
        shown: dict[object, Entry] = {}
        for entry in self.entries:
            if entry.is_given:
                shown.setdefault((entry.name, entry.control) if entry.is_baseline else entry, entry)
        return list(shown.values())

    @cached_property
    def slicing(self) -> summary.Slicing:
        return summary.slicing(self.task, self.first.data)

    @cached_property
    def slices(self) -> dict[str, dict[str, np.ndarray]]:
        return self.slicing.rows(self.first)

    def groups(self, slice_name: str, entries: Sequence[Entry]) -> Iterator[Group]:
        """Each group of a slice, with these entries' headline metrics. All of them share its resamples."""
        headline = [self.metrics[name] for name in self.task.headline]
        for name, rows in self.slices.get(slice_name, {}).items():
            answers = (take(run.answers, rows) for entry in entries for run in entry.runs)
            measured = iter(measure(headline, take(self.first.truth, rows), answers))
            draws = {}
            for entry in entries:
                repeats = [next(measured) for _ in entry.runs]
                shown = [metric for metric in self.task.headline if metric in entry.metrics]
                draws[entry] = {metric: Draws.mean([repeat[metric] for repeat in repeats]) for metric in shown}
            yield Group(name, len(rows), draws)


def with_names(notes: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a name and a note to each note once, after the names of all that it is about."""
    about = grouped((note, name) for name, note in dict.fromkeys(notes))
    return [f"{'; '.join(names)}: {note}" for note, names in about.items()]


def arrange(runs: Sequence[Graded], progress: Progress, baselines_on_each_interface: bool) -> list[Board]:
    runs = list(_on_their_samples(runs))
    row_sets: dict[tuple[Task, str, frozenset[str]], np.ndarray] = {}
    for run in runs:
        row_sets.setdefault((run.task, run.fingerprint, frozenset(run.truth["id"])), run.truth["id"])
    boards = []
    for (task, fingerprint, ids), ordered in row_sets.items():
        same_data = [run for run in runs if (run.task, run.fingerprint) == (task, fingerprint)]
        members = [run.only(ordered) for run in same_data if ids.issubset(run.truth["id"])]
        added = _quick_baselines(members, progress, baselines_on_each_interface)
        entries = [*_entries(members), *(Entry(run.name, [run], is_given=False) for run in added)]
        for done, entry in enumerate(entries):
            progress(f"scoring {task.name}", done, len(entries))
            entry.draws(task.headline[0])
        boards.append(Board(task, entries))
    return boards


def _on_their_samples(runs: Sequence[Graded]) -> Iterator[Graded]:
    """A plain file that holds just the rows of a run's sample was made for that sample."""
    samples = {frozenset(run.truth["id"]) for run in runs if run.run_info.get("limit")}
    for run in runs:
        listed = run.truth["id"][run.answers["is_listed"]]
        yield run.only(listed) if not run.is_run and frozenset(listed) in samples else run


def _entries(runs: Sequence[Graded]) -> list[Entry]:
    """Runs that differ only in `repeat` make one entry. Entries that would share a name get their files' too."""
    methods: list[list[Graded]] = []
    for run in runs:
        if repeats := next((repeats for repeats in methods if _is_another_repeat(run, repeats)), None):
            repeats.append(run)
        else:
            methods.append([run])
    choices = [_names(repeats[0]) for repeats in methods]
    uses = Counter(choice for names in choices for choice in set(names))
    unique = [next((choice for choice in names if uses[choice] == 1), names[-1]) for names in choices]
    return [Entry(name, repeats, is_given=True) for (name, *_), repeats in zip(unique, methods, strict=True)]


def _names(run: Graded) -> list[tuple[str, str | None, str | None]]:
    """What a run could be called, the shortest first, each with the run's interface and control."""
    method, file = run.run_info.get("name") or summary.provenance(run)["model"], Path(run.name).name
    names = [method, f"{method}, {file}", f"{method}, {run.name}"] if method else [file, run.name]
    return [(name, run.interface, run.run_info.get("control")) for name in names]


def _is_another_repeat(run: Graded, repeats: Sequence[Graded]) -> bool:
    ours, theirs = run.run_info, repeats[0].run_info
    is_same_method = all(ours.get(key) == theirs.get(key) for key in {*ours, *theirs} if key not in _VARY_BY_REPEAT)
    return is_same_method and all(ours.get("repeat") != other.run_info.get("repeat") for other in repeats)


def _quick_baselines(runs: Sequence[Graded], progress: Progress, on_each_interface: bool) -> Iterator[Graded]:
    """Those that are not among the runs: on each of the runs' interfaces, or on the first that shows what they need."""

    def place(run: Graded) -> str | None:
        return run.interface if on_each_interface else None

    present = {(_unchanged_model(run), place(run)) for run in runs if not run.run_info.get("control")}
    for run in {(run.data.config, place(run)): run for run in runs}.values():
        wanted = [name for name in run.task.reference_baselines if (BASELINE + name, place(run)) not in present]
        for baseline in grade_baselines(run, wanted, progress):
            present.add((baseline.name, place(run)))
            # A file of an unknown interface has a column of its own, which needs its baselines too.
            is_unknown = on_each_interface and run.interface is None
            yield replace(baseline, run_info={"model": baseline.name}) if is_unknown else baseline
