"""Two methods on the same rows: their paired difference, and whether one may be called better."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Literal

import numpy as np

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.samples import objects
from behaviorkit.run.results import ComparedRun, CompareResult, Difference
from behaviorkit.score.intervals import Draws
from behaviorkit.score.matching import Graded
from behaviorkit.score.metrics import Metric
from behaviorkit.score.notes import about_answers, about_data
from behaviorkit.score.sides import Side, measure_sides, shared_metrics
from behaviorkit.score.summary import resampled

_BETTER: dict[int, Literal["first", "second"]] = {1: "first", -1: "second"}


def pair(ours: Side, theirs: Side) -> tuple[Side, Side, list[str]]:
    """Both on the rows that all their runs were graded on, with notes. Only a run file or a limit makes a sample."""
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


def compare(ours: Side, theirs: Side, about_rows: Sequence[str]) -> CompareResult:
    """Ours minus theirs, for what `pair` gives. Rows are counted on each side's first repeat."""
    runs = [*ours, *theirs]
    notes = [*about_rows]
    for run in runs:
        notes += [f"{run.name}: {note}" for note in about_answers(run)]
    metrics = shared_metrics(runs)
    our_draws, their_draws = measure_sides(metrics, [ours, theirs])
    differences = {}
    for metric in metrics:
        name = metric.name
        gap = our_draws[name] - their_draws[name]
        better = _BETTER.get(verdict(metric, gap, ours, theirs))
        differences[name] = Difference(
            **gap.estimate(), first=our_draws[name].value, second=their_draws[name].value, better=better
        )
        if gap.sign() and not better:
            notes.append(f"Neither is called better in {name}: the lead is owed to rows that were not answered.")
    first, second = ours[0], theirs[0]
    return CompareResult(
        split=first.data.split,
        rows=first.rows,
        metrics=differences,
        wins=int((first.is_right > second.is_right).sum()),
        losses=int((first.is_right < second.is_right).sum()),
        first=_compared(first),
        second=_compared(second),
        **resampled(first),
        notes=[*notes, *dict.fromkeys([*about_data(first), *about_data(second)])],
    )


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


def _compared(run: Graded) -> ComparedRun:
    return ComparedRun(file=run.name, config=run.data.config, answered=run.answered, **run.provenance)
