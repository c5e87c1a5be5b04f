"""From graded answers to a score, and to the files that are written beside it."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from behaviorkit import __version__
from behaviorkit.base import output
from behaviorkit.base.errors import HubError, InputError
from behaviorkit.dataset.samples import objects
from behaviorkit.files.writing import csv_text, yaml_text
from behaviorkit.run import runfile
from behaviorkit.run.answer_key import constants
from behaviorkit.run.form import FAILURES, PROBABILITIES, Offered
from behaviorkit.run.results import (
    Bootstrap,
    DataInfo,
    Estimate,
    Provenance,
    Resampled,
    ScoreResult,
    Slice,
)
from behaviorkit.run.split import Columns, Data, take
from behaviorkit.run.task import Task
from behaviorkit.score.intervals import RESAMPLES, SEED, Clusters, Draws, resample
from behaviorkit.score.matching import Graded, about_answers, about_data, published_hashes
from behaviorkit.score.metrics import Mean, Metric, calibration, has_probabilities, measure, probability_terms

FORMAT_VERSION = 1
ROW_SUFFIXES = (".csv", ".jsonl", ".parquet")
_CONFUSION_LABELS = 5
_NO_ANSWER, _OTHER = "(no answer)", "(other)"
_SETTINGS = ("limit", "seed", "max_tokens", "temperature", "max_chars", "system", "structured", "extra_body", "headers")


class Slicing(NamedTuple):
    groups: Columns
    """For each way to slice, the group of every row of the data."""
    notes: list[str]

    def rows(self, graded: Graded) -> dict[str, dict[str, np.ndarray]]:
        """For each way to slice, the positions of each group's rows among the graded ones."""
        found: dict[str, dict[str, np.ndarray]] = {}
        for name, values in take(self.groups, graded.truth["row"]).items():
            for group in sorted(set(values) - {None}, key=_natural):
                found.setdefault(name, {})[group] = np.flatnonzero(values == group)
        return found


def _natural(text: str) -> list[Any]:
    """A key that sorts 5-9 before 10-29, and "under 0.6" before "0.6 to 0.9"."""
    parts = re.split(r"(\d{1,9})", text)
    return [not text.startswith(("under", "<")), *(int(part) if at % 2 else part for at, part in enumerate(parts))]


def slicing(task: Task, data: Data) -> Slicing:
    """The task's slices, or a note on why there are none: they may need files that a score does not."""
    try:
        return Slicing(task.slices(data), [])
    except (InputError, HubError) as error:
        return Slicing({}, [f"There are no slices. {error}"])


def estimates(metrics: Sequence[Metric], truth: Columns, answers: Columns) -> dict[str, Estimate]:
    [draws] = measure(metrics, truth, [answers])
    return {name: one.estimate() for name, one in draws.items()}


def score(graded: Graded, sliced: Slicing) -> ScoreResult:
    truth, answers, metrics = graded.truth, graded.answers, graded.metrics
    clusters = Clusters(truth["cluster"])
    means = [metric for metric in metrics if isinstance(metric, Mean)]
    statistics = [metric.statistic(truth, answers, clusters) for metric in metrics]
    statistics += [metric.per_cluster(truth, answers, clusters) for metric in means]
    values = iter(resample(statistics, clusters))

    def estimates_of(some: Sequence[Metric], effective_clusters: float) -> dict[str, Estimate]:
        return {
            metric.name: Draws(next(values), metric.scale, graded.rows, effective_clusters, metric.bad_row).estimate()
            for metric in some
        }

    missing = {one.name: int(np.isnan(answers[one.name]).sum()) for one in graded.task.form.numbers}
    if has_probabilities(answers):
        missing[PROBABILITIES] = int((answers["probability_count"] <= 0).sum())
    return {
        "config": graded.data.config,
        "split": graded.data.split,
        "rows": graded.rows,
        "answered": graded.answered,
        "metrics": estimates_of(metrics, clusters.effective_count),
        "per_cluster": estimates_of(means, clusters.count),
        "best_constant": best_constants(graded, metrics),
        "failures": failures(graded),
        "missing_numbers": missing,
        "calibration": calibration(answers) if has_probabilities(answers) else [],
        "slices": {name: _slice(graded, groups) for name, groups in sliced.rows(graded).items()},
        "confusion": confusion(graded),
        "tokens": dict(graded.replies.tokens),
        **provenance(graded),
        **resampled(graded, clusters),
        "notes": [*about_answers(graded), *about_data(graded), *sliced.notes],
    }


def provenance(graded: Graded) -> Provenance:
    info, data = graded.run_info, graded.data
    served = graded.replies.served_by
    result = Provenance(
        model=info.get("model") or (served[0] if len(served) == 1 else None),
        name=info.get("name"),
        prompt=info.get("prompt"),
        control=info.get("control"),
        prepare=info.get("prepare"),
        repeat=info.get("repeat"),
        settings={key: info[key] for key in _SETTINGS if key in info},
        data=DataInfo(
            name=data.dataset.name,
            revision=data.revision,
            origin=data.origin,
            fingerprint=graded.fingerprint,
            published_hashes=published_hashes(data),
        ),
    )
    if "sample_seed" in info:
        result["settings"]["seed"] = info["sample_seed"]
    if graded.task.form.threshold:
        result["threshold"] = graded.threshold
    return result


def resampled(graded: Graded, clusters: Clusters) -> Resampled:
    how = Bootstrap(by=graded.task.resampled_by(graded.data), clusters=clusters.count, resamples=RESAMPLES, seed=SEED)
    return Resampled(bootstrap=how, version=__version__, format_version=FORMAT_VERSION)


def failures(graded: Graded) -> dict[str, int]:
    counts = Counter(graded.answers["failure"])
    return {reason: counts[reason] for reason in FAILURES if counts[reason]}


def best_constants(graded: Graded, metrics: Sequence[Metric]) -> dict[str, float]:
    """Each metric's best value for an answer that depends on nothing but the row's outcomes."""
    fixed = list(constants(graded.task.form, graded.truth, _outcomes(graded)))
    rates = [_base_rates(graded)] if any(metric.needs_probabilities for metric in metrics) else []
    best = {}
    for metric in metrics:
        values = [metric.value(graded.truth, answers) for answers in (rates if metric.needs_probabilities else fixed)]
        best[metric.name] = max(values) if metric.higher_is_better else min(values)
    return best


def _outcomes(graded: Graded) -> list[tuple[str, ...] | None]:
    """Each row's outcomes as a method is shown them. Where the data lists none, the task works them out."""
    truth, shown = graded.truth, {}
    if "offered" in truth and all(truth["offered"]):
        return list(truth["offered"])
    if graded.task.form.label.open:
        with suppress(InputError, HubError):
            shown = {example.id: tuple(example.outcomes or ()) for example in graded.examples()}
    return [shown.get(id) for id in truth["id"]]


def _base_rates(graded: Graded) -> Columns:
    """The terms of giving every row its labels' shares among all these rows."""
    label, truth = graded.task.form.label, graded.truth
    counts = Counter(truth[label.name])
    # The terms depend only on a row's label and offer, so they are worked out once for each pair of those.
    pairs: dict[tuple[str, Offered], int] = {}
    rows = zip(truth[label.name], truth.get("offered", repeat(None)), strict=False)
    places = np.array([pairs.setdefault(pair, len(pairs)) for pair in rows])
    shares = []
    for _, offered in pairs:
        names = label.allowed(offered) or counts
        total = sum(counts[name] for name in names) or 1
        shares.append({name: counts[name] / total for name in names})
    distinct = dict(zip((label.name, "offered"), map(objects, zip(*pairs, strict=True)), strict=True))
    return take(probability_terms(label, distinct, objects(shares)), places) | {
        "probability_count": np.ones(len(places))
    }


def _slice(graded: Graded, groups: Mapping[str, np.ndarray]) -> dict[str, Slice]:
    headline = [metric for metric in graded.metrics if metric.name in graded.task.headline]
    return {
        group: Slice(rows=len(rows), metrics=estimates(headline, take(graded.truth, rows), take(graded.answers, rows)))
        for group, rows in groups.items()
    }


def confusion(graded: Graded) -> dict[str, dict[str, int]]:
    label = graded.task.form.label
    true, given = graded.truth[label.name], graded.answers[label.name]
    labels = list(label.values)
    if label.open:
        commonest = sorted(Counter(true).items(), key=lambda item: (-item[1], item[0]))
        labels = [name for name, _ in commonest[:_CONFUSION_LABELS]]
    names = {None: _NO_ANSWER} | {name: name for name in labels}
    counts: Counter[tuple[str, str]] = Counter()
    for (true_label, given_label), count in Counter(zip(true, given, strict=True)).items():
        counts[names.get(true_label, _OTHER), names.get(given_label, _OTHER)] += count
    rows, columns = list(labels), list(labels)
    if any(true_label == _OTHER for true_label, _ in counts):
        rows.append(_OTHER)
    if any(_OTHER in pair for pair in counts):
        columns.append(_OTHER)
    columns.append(_NO_ANSWER)
    return {
        true_label: {given_label: counts[true_label, given_label] for given_label in columns} for true_label in rows
    }


def write_rows(columns: Columns, path: Path) -> None:
    """Write a table in the format that the path's suffix names."""
    runfile.refuse_to_replace(path)
    table = pa.table({name: _arrow(values) for name, values in columns.items()})
    if path.suffix.lower() == ".parquet":
        with output.whole_file(path) as scratch:
            pq.write_table(table, scratch)
    elif path.suffix.lower() == ".csv":
        output.write_text(path, csv_text([table.column_names, *(row.values() for row in table.to_pylist())]))
    else:
        output.write_text(path, "".join(json.dumps(row) + "\n" for row in table.to_pylist()))


def scored_rows(graded: Graded, groups: Columns) -> Columns:
    """Each row's truth, answer, errors, failure and slices."""
    return _truth_columns(graded) | _answer_columns(graded) | take(groups, graded.truth["row"])


def differing_rows(first: Graded, second: Graded) -> Columns:
    """The rows to which the two give different labels, each with its question."""
    label = first.task.form.label.name
    columns = _truth_columns(first)
    for name, side in (("first", first), ("second", second)):
        columns |= {f"{name}_{column}": values for column, values in _answer_columns(side).items()}
    columns = take(columns, np.flatnonzero(first.answers[label] != second.answers[label]))
    ids = columns.pop(first.task.id_column)
    examples = first.only(ids).examples() if len(ids) else ()
    questions = {example.id: example.question or example.behavior for example in examples}
    return {first.task.id_column: ids, "question": objects([questions[id] for id in ids]), **columns}


def _truth_columns(graded: Graded) -> Columns:
    task, truth = graded.task, graded.truth
    rows, role = graded.data.samples, task.cluster_role
    return {
        task.id_column: truth["id"],
        **({role: rows.texts(role).at(truth["row"])} if rows.has(role) else {}),
        "split": truth["split"],
        **{f"label_{name}": truth[name] for name in task.form.names if name in truth},
    }


def _answer_columns(graded: Graded) -> Columns:
    form, answers = graded.task.form, graded.answers
    errors = [metric for metric in graded.metrics if isinstance(metric, Mean) and metric.is_error]
    return {
        **{name: answers[name] for name in form.names if name in answers},
        "correct": graded.is_right,
        **{metric.name.replace("_mae", "_error"): metric.per_row(graded.truth, answers) for metric in errors},
        **({"true_probability": answers["true_probability"]} if "true_probability" in answers else {}),
        "failure": answers["failure"],
    }


def _arrow(values: np.ndarray) -> pa.Array:
    if values.dtype != object:
        return pa.array(values, from_pandas=True)
    # A reply can hold half a surrogate pair, which Arrow cannot.
    return pa.array([text and text.encode(errors="replace").decode() for text in values], pa.string())


def hub_result(graded: Graded) -> str:
    """The text of a model's `.eval_results/NAME.yaml`: the first headline metric, for each leaderboard covered."""
    data, run_info = graded.data, graded.run_info
    boards = {split: id for split, id in data.found.spec.leaderboards.items() if split in data.splits}
    if not boards or run_info.get("limit"):
        raise InputError(
            f"{graded.name}: a leaderboard takes the whole of {' or '.join(data.found.spec.leaderboards)}. "
            "Run on that split without --limit, or leave --hub-result out."
        )
    if run_info.get("control") or run_info.get("prepare") or data.derived:
        raise InputError(
            f"{graded.name} is not on the data's own prompts, so it has no leaderboard. Leave --hub-result out."
        )
    repo_id, revision = data.dataset.name, data.revision
    if revision is None:
        if data.origin != "published":
            raise InputError(
                f"{data.dataset.name} is {data.origin} data in a folder, so it has no leaderboard. "
                "Release it to the Hub, and score with --data OWNER/NAME."
            )
        repo_id = data.benchmark.repo_id
    entries = []
    for split, id in boards.items():
        part = graded.only(graded.truth["id"][graded.truth["split"] == split])
        metric = next(one for one in part.metrics if one.name == graded.task.headline[0])
        figure = estimates([metric], part.truth, part.answers)[metric.name]
        interval = "" if figure["low"] is None else f", 95% interval {figure['low']:.4f} to {figure['high']:.4f}"
        threshold = "" if part.threshold is None else f"; threshold {part.threshold}"
        notes = (
            f"{metric.name}{interval}; {part.answered} of {part.rows} rows answered; "
            f"prompt {run_info.get('prompt') or 'not given'}{threshold}; behaviorbench {__version__}"
        )
        dataset = {"id": repo_id, "task_id": id} | ({"revision": revision} if revision else {})
        entries.append({"dataset": dataset, "value": round(figure["value"], 6), "notes": notes})
    return yaml_text(entries)
