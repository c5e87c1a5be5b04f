"""Two methods on the same rows: their paired difference, and whether one may be called better."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from statistics import fmean
from typing import Literal

import numpy as np

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.samples import objects
from behaviorkit.run.results import ComparedRun, ComparedSlice, CompareResult, Difference
from behaviorkit.run.split import Columns
from behaviorkit.score.intervals import Draws, P
from behaviorkit.score.metrics import Metric
from behaviorkit.score.notes import about_answers, about_data
from behaviorkit.score.sides import Side, measure_sides, shared_metrics
from behaviorkit.score.slices import groups
from behaviorkit.score.summary import resampled

_BETTER: dict[int, Literal["first", "second"]] = {1: "first", -1: "second"}


def pair(ours: Side, theirs: Side) -> tuple[Side, Side, list[str]]:
    """Both on the rows that all their runs were graded on, with notes. Only a run file or a limit makes a sample."""
    for first, *others in (ours, theirs):
        for run in others:
            if run.is_run and first.is_run and (run.data.config, run.control) != (first.data.config, first.control):
                raise InputError(
                    f"{first.name} and {run.name} differ in config or control, so they are not repeats of one method. "
                    "Compare one of them at a time."
                )
    first, *others = runs = [*ours, *theirs]
    shared = set(first.ids)
    for run in others:
        if run.fingerprint != first.fingerprint:
            raise InputError(
                f"{first.name} is for {first.data.where}, and {run.name} for {run.data.where}: their rows or labels "
                "differ. Compare two runs on the same task, split and data."
            )
        shared &= set(run.ids)
        if not shared:
            raise InputError(f"{first.name} and {run.name} share no row. Run both with the same --limit and --seed.")
    notes = []
    if any(run.rows > len(shared) for run in runs):
        notes.append(f"Only the {len(shared):,} rows of the sample that was run are compared.")
    ids = objects(sorted(shared))
    return [run.only(ids) for run in ours], [run.only(ids) for run in theirs], notes


def compare(ours: Side, theirs: Side, slices: Columns, about_rows: Sequence[str]) -> CompareResult:
    """Ours minus theirs, for what `pair` gives."""
    runs = [*ours, *theirs]
    first = ours[0]
    notes = [*about_rows]
    for run in runs:
        notes += [f"{run.name}: {note}" for note in about_answers(run)]
    differences = _differences(shared_metrics(runs), ours, theirs)
    for name, gap in differences.items():
        if gap["p"] is not None and gap["p"] < P and not gap["better"]:
            notes.append(f"Neither is called better in {name}: the lead is owed to rows that were not answered.")
    sliced: dict[str, dict[str, ComparedSlice]] = {}
    for name, values in slices.items():
        sliced[name] = {}
        for group, parts in groups(values, [ours, theirs]):
            sliced[name][group] = ComparedSlice(rows=parts[0][0].rows, metrics=_differences(first.headline, *parts))
    we_are_right = np.mean([run.is_right for run in ours], axis=0)
    they_are_right = np.mean([run.is_right for run in theirs], axis=0)
    return CompareResult(
        split=first.data.split,
        rows=first.rows,
        metrics=differences,
        slices=sliced,
        wins=round(we_are_right @ (1 - they_are_right)),
        losses=round(they_are_right @ (1 - we_are_right)),
        first=_compared(ours),
        second=_compared(theirs),
        **resampled(first),
        notes=[*notes, *dict.fromkeys([*about_data(first), *about_data(theirs[0])])],
    )


def _differences(metrics: Sequence[Metric], ours: Side, theirs: Side) -> dict[str, Difference]:
    our_draws, their_draws = measure_sides(metrics, [ours, theirs])
    differences = {}
    for metric in metrics:
        first, second = our_draws[metric.name], their_draws[metric.name]
        gap = first - second
        better = _BETTER.get(verdict(metric, gap, ours, theirs))
        differences[metric.name] = Difference(
            **gap.estimate(), first=first.value, second=second.value, p=gap.p_value(), better=better
        )
    return differences


def verdict(metric: Metric, gap: Draws, ours: Side, theirs: Side) -> int:
    """1 if our repeats are surely better, -1 if theirs are, and otherwise 0. `gap` is ours minus theirs.

    The leader must still lead when it gets the other's answer wherever giving none served it better.
    """
    direction = 1 if metric.higher_is_better else -1
    lead = gap.sign() * direction
    if not lead:
        return 0
    leaders, others = (ours, theirs) if lead > 0 else (theirs, ours)
    filled = []
    has_gained = False
    for leader, other in zip(leaders, cycle(others)):
        led, given = leader.answers, other.answers
        gains = metric.gains_by_no_answer(leader.truth, led, given)
        if gains.any():
            has_gained = True
        answers = {name: np.where(gains, given[name], led[name]) for name in led if name in given}
        filled.append(replace(ours[0], answers=answers))
    if not has_gained:
        return lead
    fair, other_draws = measure_sides([metric], [filled, others])
    return lead if (fair[metric.name] - other_draws[metric.name]).sign() == direction else 0


def _compared(side: Side) -> ComparedRun:
    run = side[0]
    compared = ComparedRun(
        file=", ".join(repeat.name for repeat in side),
        repeats=len(side),
        config=run.data.config,
        answered=round(fmean(repeat.answered for repeat in side)),
        **run.provenance,
    )
    if len(side) > 1:
        compared["repeat"] = None
    return compared
