"""Two methods on the same rows: their paired difference, and whether one may be called better."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from behaviorkit.base.errors import InputError
from behaviorkit.dataset.samples import objects
from behaviorkit.run.results import ComparedRun, CompareResult, Difference, Estimate
from behaviorkit.score import summary
from behaviorkit.score.intervals import Clusters, Draws, sign
from behaviorkit.score.matching import Graded, about_answers, about_data
from behaviorkit.score.metrics import Metric, measure


def pair(first: Graded, second: Graded) -> tuple[Graded, Graded, list[str]]:
    """Both on the rows that both were graded on, with notes. Only a run file or a limit makes that a sample."""
    if (first.task, first.fingerprint) != (second.task, second.fingerprint):
        raise InputError(
            f"{first.name} is for {first.data.where}, and {second.name} for {second.data.where}: their rows or labels "
            "differ. Compare two runs on the same task, split and data."
        )
    shared = objects(sorted(set(first.truth["id"]) & set(second.truth["id"])))
    if not len(shared):
        raise InputError(f"{first.name} and {second.name} share no row. Run both with the same --limit and --seed.")
    is_sample = len(shared) < max(first.rows, second.rows)
    notes = [f"Only the {len(shared):,} rows of the sample that was run are compared."] if is_sample else []
    return first.only(shared), second.only(shared), notes


def compare(first: Graded, second: Graded, notes: Sequence[str]) -> CompareResult:
    """First minus second, for what `pair` gives."""
    clusters, in_second = Clusters(first.truth["cluster"]), {metric.name for metric in second.metrics}
    metrics = [metric for metric in first.metrics if metric.name in in_second]
    draws = measure(metrics, first.truth, [first.answers, second.answers])
    notes = [*notes, *(f"{side.name}: {note}" for side in (first, second) for note in about_answers(side))]
    differences = {}
    for metric in metrics:
        ours, theirs = (side[metric.name] for side in draws)
        gap = (ours - theirs).estimate()
        difference = Difference(**gap, first=ours.value, second=theirs.value, better=None)
        if leader := verdict(metric, gap, [first], [second]):
            difference["better"] = "first" if leader > 0 else "second"
        elif sign(gap):
            notes.append(f"Neither is called better in {metric.name}: the lead is owed to rows that were not answered.")
        differences[metric.name] = difference
    return {
        "split": first.data.split,
        "rows": first.rows,
        "metrics": differences,
        "wins": int((first.is_right & ~second.is_right).sum()),
        "losses": int((second.is_right & ~first.is_right).sum()),
        "first": _compared(first),
        "second": _compared(second),
        **summary.resampled(first, clusters),
        "notes": [*notes, *dict.fromkeys([*about_data(first), *about_data(second)])],
    }


def verdict(metric: Metric, gap: Estimate, ours: Sequence[Graded], theirs: Sequence[Graded]) -> int:
    """1 if our repeats are surely better, -1 if theirs are, and otherwise 0. `gap` is ours minus theirs.

    The leader must still lead when it gets the other's answer wherever giving none served it better.
    """
    direction = 1 if metric.higher_is_better else -1
    lead = sign(gap) * direction
    if not lead:
        return 0
    leaders, others = (ours, theirs) if lead > 0 else (theirs, ours)
    truth, filled, has_gained = ours[0].truth, [], False
    for leader, other in zip(leaders, cycle(others)):
        gains = metric.gains_by_no_answer(truth, leader.answers, other.answers)
        has_gained = has_gained or bool(gains.any())
        shared = leader.answers.keys() & other.answers.keys()
        filled.append({name: np.where(gains, other.answers[name], leader.answers[name]) for name in shared})
    if not has_gained:
        return lead
    draws = [run[metric.name] for run in measure([metric], truth, [*filled, *(other.answers for other in others)])]
    fair_gap = Draws.mean(draws[: len(filled)]) - Draws.mean(draws[len(filled) :])
    return lead if sign(fair_gap.estimate()) == direction else 0


def _compared(graded: Graded) -> ComparedRun:
    about = summary.provenance(graded)
    return {"file": graded.name, "config": graded.data.config, "answered": graded.answered, **about}
