"""Runs arranged as leaderboards: one for each set of rows, with every run that covers them and the quick baselines."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

from behaviorkit.base.wording import counted, grouped
from behaviorkit.base.work import Progress
from behaviorkit.run.method import BASELINE
from behaviorkit.run.split import ALL, Columns, take
from behaviorkit.score import notation, slices
from behaviorkit.score.intervals import Draws
from behaviorkit.score.matching import Graded, grade_baselines
from behaviorkit.score.metrics import TOKENS
from behaviorkit.score.notes import about_answers, about_data
from behaviorkit.score.sides import Side, measure_sides, shared_metrics

_VARY_BY_REPEAT = {"repeat", "prompt", "source", "version", "address"}
"""The keys of a header in which the repeats of one method may differ."""


class Entry:
    """A line of a leaderboard: one method on one interface, under one control, with all its repeats."""

    def __init__(self, name: str, runs: Side, is_given: bool) -> None:
        self.name = name
        self.runs = runs
        self.is_given = is_given
        """False for a baseline that the report added."""
        self.first = first = runs[0]
        self.interface = first.interface or ""
        self.config = first.data.config if first.interface else str(first.data.found.spec.task)
        """Only the task's name, for a plain file that does not say which interface it answers."""
        self.control = first.control
        self.model = _unchanged_model(first)
        self.is_baseline = self.model.startswith(BASELINE)
        details = ", ".join(filter(None, (self.interface, self.control)))
        self.label = notation.printable(f"{name} ({details})" if details else name)

        # Rows are counted as a mean over the repeats.
        self.answered = fmean(run.answered for run in runs)
        with_number = [(~run.answers["lacks_number"]).sum() for run in runs]
        self.with_number = fmean(with_number)
        self.lacks_numbers = self.with_number < first.rows

        # A run that gave no number at all has no error of the number.
        self.metrics = [metric for metric in shared_metrics(runs) if all(with_number) or not metric.needs_numbers]
        self.has_probabilities = any(metric.needs_probabilities for metric in self.metrics)
        for name, metric in TOKENS.items():
            if all(run.has_counted(name) for run in runs):
                self.metrics.append(metric)
        [self.draws] = measure_sides(self.metrics, [runs])

    def minus(self, other: "Entry | None", metric: str) -> Draws | None:
        """The paired difference from another entry, if both have this metric."""
        if other and other is not self and metric in self.draws and metric in other.draws:
            return self.draws[metric] - other.draws[metric]
        return None

    @cached_property
    def notes(self) -> list[str]:
        notes: list[str] = []
        for run in self.runs:
            notes += about_answers(run)
        return notes


def _unchanged_model(run: Graded) -> str:
    """The run's model, or nothing if `prepare` was used: a baseline with a user's retriever is that user's method."""
    return "" if run.run_info.get("prepare") else run.run_info.get("model", "")


class Board:
    """Entries that all hold the same rows, in the same order."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        """In the order in which their files were given."""
        self.first = first = entries[0].first
        """Any one run, for what all of them share: the rows and the data."""
        self.task = first.task
        self.size = counted(first.rows, "row" if first.data.split == ALL else f"{first.data.split} row")
        self.origin = _origin(first)
        self.source = notation.data(first.provenance)
        lead = first.headline[0]
        self.ranked = sorted(entries, key=lambda entry: entry.draws[lead.name].value, reverse=lead.higher_is_better)

        self.files = []
        given: dict[object, Entry] = {}
        for entry in entries:
            if entry.is_given:
                self.files += [run.name for run in entry.runs]
                given.setdefault((entry.name, entry.control) if entry.is_baseline else entry, entry)
        self.sliced_entries = list(given.values())
        """The entries that slices show. A baseline that ran on several interfaces is shown once."""

    @cached_property
    def notes(self) -> list[str]:
        """The notes that hold for the whole board."""
        notes: list[str] = []
        for entry in self.entries:
            notes += about_data(entry.first)
        present = {entry.model for entry in self.entries if not entry.control}
        for name in self.task.baselines:
            if name not in self.task.reference_baselines and BASELINE + name not in present:
                notes.append(f"{BASELINE}{name} is missing, and it can be far stronger than the other baselines.")
        return list(dict.fromkeys(notes))

    @property
    def entry_notes(self) -> list[str]:
        notes = []
        for entry in self.entries:
            notes += [(note, entry.label) for note in entry.notes]
        return with_names(notes)

    @cached_property
    def slicing(self) -> tuple[Columns, list[str]]:
        of_all_rows, notes = slices.of_task(self.task, self.first.data)
        return take(of_all_rows, self.first.truth["row"]), notes


def _origin(run: Graded) -> str:
    """What the data is, in a few words. Only its hashes, or its own repo, can show that it is the published data."""
    source = run.provenance["data"]
    is_own_repo = source["revision"] and source["name"] == run.data.benchmark.repo_id
    if source["published_hashes"] == "differ" or (source["published_hashes"] == "unknown" and not is_own_repo):
        return "data that is not verified as the published data"
    return f"{source['origin']} data"


def with_names(notes: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a note and a name to each note once, after the names of all that it is about."""
    return [f"{'; '.join(names)}: {note}" for note, names in grouped(dict.fromkeys(notes)).items()]


def arrange(given: Sequence[Graded], progress: Progress, baselines_on_each_interface: bool) -> Iterator[Board]:
    runs = list(_on_their_samples(given))
    row_sets: dict[tuple[str, frozenset[str]], Graded] = {}
    for run in runs:
        row_sets.setdefault((run.fingerprint, frozenset(run.ids)), run)
    for (fingerprint, ids), first in row_sets.items():
        members = [run.only(first.ids) for run in runs if run.fingerprint == fingerprint and ids.issubset(run.ids)]
        methods = _methods(members)
        for baseline in _quick_baselines(members, progress, baselines_on_each_interface):
            methods.append((baseline.name, [baseline], False))
        entries = []
        for done, method in enumerate(methods):
            progress(f"scoring {first.task.name}", done, len(methods))
            entries.append(Entry(*method))
        yield Board(entries)


def _on_their_samples(runs: Sequence[Graded]) -> Iterator[Graded]:
    """A plain file that holds just the rows of a run's sample was made for that sample."""
    samples = [set(run.ids) for run in runs if run.run_info.get("limit")]
    for run in runs:
        is_listed = run.answers["is_listed"]
        yield run.at(is_listed) if not run.is_run and set(run.ids[is_listed]) in samples else run


def _methods(runs: Sequence[Graded]) -> list[tuple[str, Side, bool]]:
    """Runs that differ only in `repeat` are one method. Methods that would share a name get their files' too."""
    sides: list[list[Graded]] = []
    for run in runs:
        for repeats in sides:
            if _is_another_repeat(run, repeats):
                repeats.append(run)
                break
        else:
            sides.append([run])
    uses: Counter[tuple[str | None, ...]] = Counter()
    for first, *_ in sides:
        uses.update({(name, first.interface, first.control) for name in _names(first)})
    methods: list[tuple[str, Side, bool]] = []
    for repeats in sides:
        first = repeats[0]
        for name in _names(first):
            if uses[name, first.interface, first.control] == 1:
                break
        methods.append((name, repeats, True))
    return methods


def _names(run: Graded) -> list[str]:
    """What a run could be called, the shortest first."""
    method = run.provenance["name"] or run.provenance["model"]
    if run.provenance["prepare"] and str(method).startswith(BASELINE):
        method = f"{str(method).removeprefix(BASELINE)} with {run.provenance['prepare']}"
    file = Path(run.name).name
    return [method, f"{method}, {file}", f"{method}, {run.name}"] if method else [file, run.name]


def _is_another_repeat(run: Graded, repeats: Side) -> bool:
    ours, theirs = run.run_info, repeats[0].run_info
    is_same_method = all(ours.get(key) == theirs.get(key) for key in {*ours, *theirs} - _VARY_BY_REPEAT)
    return is_same_method and all(ours.get("repeat") != other.run_info.get("repeat") for other in repeats)


def _quick_baselines(runs: Sequence[Graded], progress: Progress, on_each_interface: bool) -> Iterator[Graded]:
    """Those that are not among the runs: on each of the runs' interfaces, or on the first that shows what they need."""
    present = set()
    hosts = {}
    for run in runs:
        column = on_each_interface and run.interface
        hosts[run.data.config, column] = run
        if not run.control:
            present.add((_unchanged_model(run), column))
    for (_, column), run in hosts.items():
        wanted = [name for name in run.task.reference_baselines if (BASELINE + name, column) not in present]
        for baseline in grade_baselines(run, wanted, progress):
            present.add((baseline.name, column))
            # A file of an unknown interface has a column of its own, which needs its baselines too.
            yield replace(baseline, run_info={"model": baseline.name}) if column is None else baseline
