"""From graded answers to a result, and from two of them to their difference."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from behaviorkit import __version__
from behaviorkit.base.errors import HubError, InputError
from behaviorkit.evaluate import bootstrap
from behaviorkit.evaluate.answers import FAILURES
from behaviorkit.evaluate.bootstrap import Clusters, Estimate
from behaviorkit.evaluate.data import Columns, Data, take
from behaviorkit.evaluate.grading import Graded
from behaviorkit.evaluate.metrics import Mean, Metric
from behaviorkit.evaluate.task import Task

FORMAT_VERSION = 1
FEW_CLUSTERS = 30
_CONFUSION_LABELS = 5
_NO_ANSWER, _OTHER = "(no answer)", "(other)"


def metrics_of(graded: Graded) -> Sequence[Metric]:
    present = set(graded.truth["split"])
    return graded.task.metrics([split for split in graded.data.splits if split in present])


def _named(metrics: Sequence[Metric], figures: Sequence[Estimate]) -> dict[str, Estimate]:
    return {metric.name: one for metric, one in zip(metrics, figures, strict=True)}


def estimates(metrics: Sequence[Metric], truth: Columns, answers: Columns) -> dict[str, Estimate]:
    clusters = Clusters(truth["cluster"])
    return _named(metrics, bootstrap.estimate([one.statistic(truth, answers, clusters) for one in metrics], clusters))


def slicing(task: Task, data: Data) -> tuple[Columns, list[str]]:
    """The task's slices, or why there are none: they may need files that a score does not."""
    try:
        return task.slices(data), []
    except (InputError, HubError) as error:
        return {}, [f"There are no slices. {error}"]


def score(graded: Graded, sliced: tuple[Columns, list[str]] | None = None) -> dict[str, Any]:
    """What `score --json` prints. `sliced` is the result of `slicing`, if it is at hand."""
    groups, unsliced = sliced or slicing(graded.task, graded.data)
    truth, answers, metrics = graded.truth, graded.answers, metrics_of(graded)
    clusters = Clusters(truth["cluster"])
    means = [metric for metric in metrics if isinstance(metric, Mean)]
    failures = Counter(answers["failure"])
    replies = [graded.predictions.rows.get(id, {}) for id in truth["id"]]
    return {
        "config": graded.data.config,
        "split": graded.data.split,
        "rows": len(truth["id"]),
        "answered": graded.answered,
        "metrics": estimates(metrics, truth, answers),
        "per_cluster": _named(
            means, bootstrap.estimate([m.per_cluster(truth, answers, clusters) for m in means], clusters)
        ),
        "best_constant": _best_constants(graded, metrics),
        "failures": {reason: failures[reason] for reason in FAILURES if failures[reason]},
        "missing_numbers": {one.name: int(np.isnan(answers[one.name]).sum()) for one in graded.task.form.numbers},
        "slices": _slices(graded, metrics, groups),
        "confusion": _confusion(graded),
        "tokens": {
            kind: sum(count for reply in replies if type(count := reply.get(f"{kind}_tokens")) is int)
            for kind in ("prompt", "completion")
        },
        **_provenance(graded),
        **_method(graded, clusters),
        "notes": [*_run_notes(graded), *_data_notes(graded, clusters), *unsliced],
    }


def compare(first: Graded, second: Graded) -> dict[str, Any]:
    """First minus second, on the rows that both cover."""
    if (first.task, first.fingerprint) != (second.task, second.fingerprint):
        raise InputError(
            f"{first.name} is for {first.data.where}, and {second.name} for {second.data.where}: their rows or labels "
            "differ. Compare two runs on the same task, split and data."
        )
    shared = set(first.truth["id"]) & set(second.truth["id"])
    if not shared:
        raise InputError(f"{first.name} and {second.name} share no row. Run both with the same --limit and --seed.")
    notes = [
        f"{side.name} covers {len(side.truth['id']):,} rows; only the {len(shared):,} in both files are compared."
        for side in (first, second)
        if len(side.truth["id"]) > len(shared)
    ]
    sides = first.only(shared), second.only(shared)
    metrics, clusters = metrics_of(sides[0]), Clusters(sides[0].truth["cluster"])
    paired = [bootstrap.difference(*(m.statistic(s.truth, s.answers, clusters) for s in sides)) for m in metrics]
    results = {}
    for metric, gap in zip(metrics, bootstrap.estimate(paired, clusters), strict=True):
        low, high, better = gap["low"], gap["high"], None
        if low is not None and high is not None and (low > 0 or high < 0):
            better = "first" if (low > 0) == metric.higher_is_better else "second"
        values = [metric.value(side.truth, side.answers) for side in sides]
        results[metric.name] = {**gap, "first": values[0], "second": values[1], "better": better}
    return {
        "split": first.data.split,
        "rows": len(shared),
        "metrics": results,
        **{
            key: {"file": side.name, "config": side.data.config, "answered": side.answered} | _provenance(side)
            for key, side in zip(("first", "second"), sides, strict=True)
        },
        **_method(first, clusters),
        "notes": [
            *notes,
            *(f"{side.name}: {note}" for side in sides for note in _run_notes(side)),
            *_data_notes(first, clusters),
        ],
    }


def _provenance(graded: Graded) -> dict[str, Any]:
    """None stands for what was not given."""
    about, tree = graded.about, graded.data.tree
    return {
        "model": about.get("model"),
        "prompt": about.get("prompt"),
        **({"threshold": graded.threshold} if graded.task.form.probability else {}),
        "settings": {
            key: about[key] for key in ("limit", "seed", "max_tokens", "temperature", "max_chars") if key in about
        },
        "data": {
            "name": tree.name,
            "revision": graded.data.source["revision"],
            "origin": tree.origin,
            "fingerprint": graded.fingerprint,
        },
    }


def _method(graded: Graded, clusters: Clusters) -> dict[str, Any]:
    by = graded.task.cluster_column if graded.data.has(graded.task.cluster_column) else "row"
    return {
        "bootstrap": {"by": by, "clusters": clusters.count, "resamples": bootstrap.RESAMPLES, "seed": bootstrap.SEED},
        "version": __version__,
        "format_version": FORMAT_VERSION,
    }


def _run_notes(graded: Graded) -> Iterator[str]:
    replies = [graded.predictions.rows.get(id, {}) for id in graded.truth["id"]]
    served = sorted({str(reply["served_by"]) for reply in replies if "served_by" in reply})
    names = [graded.about["model"]] if graded.about.get("model") else []
    yield from dict.fromkeys(note for name in names + served for note in graded.task.notes(name, graded.data))
    if not graded.predictions.rows:
        yield f"{graded.name} has no rows."
    if len(served) > 1:
        yield f"The server gave these replies under {len(served)} names: {', '.join(served[:5])}."
    for note, count in Counter(str(reply["note"]) for reply in replies if reply.get("note")).most_common(5):
        yield f"{count:,} rows: {note}"
    if "source" in graded.about and (left := sum(not reply or reply.get("status") == "failed" for reply in replies)):
        yield f"The run is unfinished: {left:,} rows have no reply, and count as wrong. Run its command again."


def _data_notes(graded: Graded, clusters: Clusters) -> Iterator[str]:
    by = graded.task.cluster_column
    if graded.data.tree.origin != "published":
        yield f"The data is {graded.data.tree.origin}: these are not figures on the published data."
    if not graded.data.has(by):
        yield f"The data has no {by} column, so rows were resampled, and the intervals are likely too narrow."
    elif clusters.effective_count < FEW_CLUSTERS:
        yield (
            f"The intervals are likely too narrow: by {by}, the rows fall into {clusters.count:,} groups, "
            f"which weigh as {clusters.effective_count:.0f} of equal size."
        )


def _best_constants(graded: Graded, metrics: Sequence[Metric]) -> dict[str, float]:
    rows = len(graded.truth["id"])
    candidates = [
        {
            name: np.broadcast_to(np.array(value, object if isinstance(value, str) else float), rows)
            for name, value in one.items()
        }
        for one in graded.task.constants(graded.truth)
    ]
    return {
        metric.name: (max if metric.higher_is_better else min)(metric.value(graded.truth, one) for one in candidates)
        for metric in metrics
    }


def _slices(graded: Graded, metrics: Sequence[Metric], groups: Columns) -> dict[str, Any]:
    def natural(text: str) -> list[Any]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,9})", text))]

    headline = [metric for metric in metrics if metric.name in graded.task.headline]
    slices: dict[str, Any] = {}
    for name, values in take(groups, graded.truth["row"]).items():
        for value in sorted(set(values) - {None}, key=natural):
            rows = np.flatnonzero(values == value)
            figures = estimates(headline, take(graded.truth, rows), take(graded.answers, rows))
            slices.setdefault(name, {})[value] = {"rows": len(rows), "metrics": figures}
    return slices


def _confusion(graded: Graded) -> dict[str, dict[str, int]]:
    """True label -> answer -> rows."""
    label = graded.task.form.label
    true, said = graded.truth[label.name], graded.answers[label.name]
    labels = list(label.values)
    if label.open:
        commonest = sorted(Counter(true).items(), key=lambda item: (-item[1], item[0]))
        labels = [name for name, _ in commonest[:_CONFUSION_LABELS]]
    names = {None: _NO_ANSWER} | {name: name for name in labels}
    counts = Counter((names.get(one, _OTHER), names.get(other, _OTHER)) for one, other in zip(true, said, strict=True))
    rows = labels + [_OTHER] * any(one == _OTHER for one, _ in counts)
    columns = labels + [_OTHER] * any(_OTHER in pair for pair in counts) + [_NO_ANSWER]
    return {one: {other: counts[one, other] for other in columns} for one in rows}
